"""Readers of tables, series and state machines, and the preparation of their rows for a search."""
