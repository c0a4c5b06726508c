"""Emulated microcontroller boards, which boot the same image file that a user flashes."""

from contextlib import AbstractContextManager
from pathlib import Path

from evolith_firmware.artifacts import read_artifact
from evolith_firmware.boards import Board
from evolith_sim.bridge import serve_device
from evolith_sim.chip import Chip
from evolith_sim.chips import create_chip


def boot_firmware(artifact: Path, board: Board) -> Chip:
    """Return an emulated `board` that has booted the image file `artifact`."""
    chip = create_chip(board, read_artifact(artifact, board))
    chip.boot()
    return chip


def serve_firmware(artifact: Path, board: Board) -> AbstractContextManager[str]:
    """Boot `artifact` on `board`. The context manager yields a `socket://` URL for sequential clients."""
    return serve_device(boot_firmware(artifact, board).exchange)
