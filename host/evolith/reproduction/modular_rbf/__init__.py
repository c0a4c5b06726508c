"""The experiments of Khare, Yao and Sendhoff (2006) on modular RBF systems."""
