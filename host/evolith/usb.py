"""Enumeration and selection of USB serial ports, for microcontrollers and FPGAs."""

from collections.abc import Sequence

from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from evolith.errors import InputError


def list_usb_ports() -> list[ListPortInfo]:
    """Return the serial ports that have a USB vendor and product ID, sorted by device name."""
    return [port for port in sorted(comports()) if port.vid is not None and port.pid is not None]


def select_unique(candidates: Sequence[str], board_name: str, parameter: str = "port") -> str | None:
    """Return the only port or drive in `candidates`, or None if there is none.

    If several could be the board `board_name`, raise `InputError`, which asks for `parameter`.
    """
    if len(candidates) > 1:
        raise InputError(f"the {board_name} could be at {' or '.join(candidates)}; choose with `{parameter}`")
    return candidates[0] if candidates else None
