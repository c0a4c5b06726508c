"""The microcontroller boards. Each is a subdirectory of its name that holds `board.toml` and `port.c`."""

import tomllib
from pathlib import Path
from typing import Literal

from msgspec import Struct, convert

_BOARDS_DIRECTORY = Path(__file__).parent


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of `board.toml`."""


class DriveFlashing(_Table, frozen=True, tag_field="method", tag="drive"):
    """The image is copied to the board's USB drive."""

    mount_instructions: str
    """How the user makes the drive appear."""
    has_interface_chip: bool
    """Whether a second chip provides the drive and the serial port, which then persist across a reset."""


class Stk500Flashing(_Table, frozen=True, tag_field="method", tag="stk500"):
    """The image is sent to an Arduino bootloader over the serial port."""


class BoardIdentity(_Table, frozen=True):
    """How a connected board is recognized."""

    usb_ids: tuple[tuple[int, int], ...] = ()
    """The vendor and product IDs of its serial port."""
    mbed_codes: tuple[str, ...] = ()
    """The first four digits of the unique ID that DAPLink or ST-LINK reports."""
    uf2_board_ids: tuple[str, ...] = ()
    """The `Board-ID` in its drive's INFO_UF2.TXT."""


class Board(_Table, frozen=True):
    """The contents of a `board.toml`, and the name of its directory."""

    name: str
    description: str
    cpu: str
    """A key of `architectures.CPUS`."""
    clock_hertz: int
    timer_hertz: int
    """The frequency of the timer that measures a step."""
    flash_start: int
    flash_bytes: int
    ram_start: int
    ram_bytes: int
    image_format: Literal["hex", "bin", "uf2"]
    pins: tuple[tuple[str, str], ...]
    """Pairs of a function and a description of its pins."""
    fingerprints: tuple[str, ...]
    """Machine code from `port_start` in hexadecimal, which identifies an image as Evolith's.

    That code is the same for every model and is never exported. When the port or the compiler changes,
    add the new code and keep the old.
    """
    flashing: DriveFlashing | Stk500Flashing
    identity: BoardIdentity
    sort_key: int = 1_000
    """Boards are listed in order of this key, and then by name."""
    uf2_family_id: int = 0
    has_boot2: bool = False
    """Whether flash starts with an RP2040 second-stage bootloader, which needs a checksum."""
    wiring_instructions: str | None = None
    """How to connect the link, if the board's USB port does not carry it."""

    def read_port_source(self) -> str:
        """Return the text of the board's `port.c`."""
        return (_BOARDS_DIRECTORY / self.name / "port.c").read_text("utf-8")


def _read_boards() -> dict[str, Board]:
    boards = [
        convert(tomllib.loads(path.read_text("utf-8")) | {"name": path.parent.name}, Board)
        for path in _BOARDS_DIRECTORY.glob("*/board.toml")
    ]
    return {board.name: board for board in sorted(boards, key=lambda board: (board.sort_key, board.name))}


BOARDS = _read_boards()
