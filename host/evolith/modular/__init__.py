"""The evolutionary search for modular RBF systems."""
