"""The serial port and USB drive through which a board is flashed."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evolith.errors import InputError

_POLL_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class Connection:
    """A board's serial port and drive. A field that the user leaves as None is detected."""

    port: str | None = None
    drive: Path | None = None


def resolve_serial_port(
    board_name: str, connection: Connection, find_port: Callable[[], str | None], timeout: float
) -> str:
    """Return the port of `connection`, or else poll `find_port` for up to `timeout` seconds.

    The board `board_name` is flashed through that port, so `connection` must name no drive.
    """
    if connection.drive:
        raise InputError(f"the {board_name} has no drive, got {connection.drive}; give its `port`")
    if port := connection.port or wait_until(find_port, timeout):
        return port
    raise InputError(f"found no {board_name}: plug it in, or give its `port`; see `evolith doctor`")


def wait_until[Result](poll: Callable[[], Result], timeout: float) -> Result:
    """Return the first truthy result of `poll`, or its last result after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := poll()) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    return result
