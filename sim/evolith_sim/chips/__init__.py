"""The emulated chips: one module for each board, named as the board is with `_` for `-`.

Each module sets `CHIP` to a subclass of `Chip` whose constructor takes the board and the flash contents.
"""

from importlib import import_module

from evolith_firmware.boards import Board
from evolith_sim.chip import Chip


def create_chip(board: Board, flash: bytes) -> Chip:
    """Return the emulated chip of `board` in its reset state, with `flash` in its flash memory."""
    chip: Chip = import_module(f"{__name__}.{board.name.replace('-', '_')}").CHIP(board, flash)
    return chip
