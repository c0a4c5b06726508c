"""State machines: their specification, its assembly from names, coverage and transition tours."""
