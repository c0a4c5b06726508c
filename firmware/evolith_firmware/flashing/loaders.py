"""Writes an image to a microcontroller by the flashing method in its `board.toml`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import assert_never

from intelhex import IntelHex

from evolith.errors import InputError
from evolith.link.ports import open_port
from evolith.link.protocol import BAUD
from evolith.progress import Progress
from evolith_firmware.boards import Board, DriveFlashing, Stk500Flashing
from evolith_firmware.flashing import stk500
from evolith_firmware.flashing.connection import Connection, resolve_serial_port, wait_until
from evolith_firmware.flashing.discovery import Drive, find_drive, find_port, list_drives, require_drive
from evolith_firmware.flashing.drives import copy_to_drive, validate_drive_file


def flash_firmware(
    board: Board,
    artifact: Path,
    connection: Connection,
    timeout: float,
    progress: Progress,
    *,
    force: bool = False,
) -> Connection:
    """Write `artifact` to `board` and start it, reporting to `progress`. Return the connection used.

    Wait up to `timeout` seconds to detect what `connection` omits. With `force`, overwrite a foreign file
    on the board's drive.
    """
    match method := board.flashing:
        case Stk500Flashing():
            port = resolve_serial_port(board.name, connection, lambda: find_port(board.name), timeout)
            stk500.upload_image(port, IntelHex(str(artifact)).tobinstr(start=0), progress)
            return Connection(port)
        case DriveFlashing():
            drive = _resolve_drive(board.name, method, connection, timeout, progress)
            if not force:
                validate_drive_file(drive.path / artifact.name)
            link_port = connection.port or find_port(board.name, drive.unique_id)
            _flash_through_drive(method, artifact, drive, link_port, progress)
            return Connection(link_port, drive.path)
        case _:
            assert_never(method)


def _resolve_drive(
    board_name: str, method: DriveFlashing, connection: Connection, timeout: float, progress: Progress
) -> Drive:
    if connection.drive:
        return require_drive(board_name, connection.drive)
    drive = find_drive(board_name, connection.port)
    if drive is None and timeout:
        progress.log_message(f"waiting for the {board_name}: {method.mount_instructions}")
        drive = wait_until(lambda: find_drive(board_name, connection.port), timeout)
    if drive is None:
        other_drives = "".join(f"; {other.path} is a {other.board_name}" for other in list_drives())
        raise InputError(
            f"found no drive of a {board_name}: {method.mount_instructions}, "
            f"or give its `drive`{other_drives}"
        )
    return drive


def _flash_through_drive(
    method: DriveFlashing, artifact: Path, drive: Drive, port: str | None, progress: Progress
) -> None:
    progress.log_message(f"copying {artifact.name} to {drive.path}")
    if not copy_to_drive(drive, artifact, remounts=method.has_interface_chip):
        progress.log_message(
            f"warning: {artifact.name} is still on the drive; a board removes an image that it accepts"
        )
    if port and method.has_interface_chip:
        _reset_board(port)


def _reset_board(url: str) -> None:
    """Send a serial break to the interface chip, which may be configured not to reset after a copy."""
    # If the port does not support a break, the hash check shows whether a reset was needed.
    with open_port(url, BAUD, 1.0) as port, suppress(OSError):
        port.break_condition = True
        time.sleep(0.1)
        port.break_condition = False
