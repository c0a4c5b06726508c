"""Writes an image to a board, by a copy to its drive or through its serial bootloader."""
