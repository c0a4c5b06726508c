"""Behaviour that a refactoring must not change. `python -m pins` in `tests/` records it again."""
