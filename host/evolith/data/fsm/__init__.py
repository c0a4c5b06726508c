"""Readers of state machines (KISS2, DOT, transition tables) and of their input sequences."""
