"""Detects connected boards by their USB IDs and the files on their drives."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import psutil

from evolith.errors import InputError
from evolith.usb import list_usb_ports, select_unique
from evolith_firmware.boards import BOARDS

_DAPLINK_USB_ID = (0x0D28, 0x0204)
# Each table starts with unsupported boards that resemble supported ones, so that errors can name them.
_BOARDS_BY_MBED_CODE = {f"990{digit}": "micro:bit v2" for digit in range(2, 8)} | {
    code: name for name, board in BOARDS.items() for code in board.identity.mbed_codes
}
_BOARDS_BY_UF2_ID = {"RP2350": "Pico 2 (RP2350)"} | {
    uf2_id: name for name, board in BOARDS.items() for uf2_id in board.identity.uf2_board_ids
}
# The names on Linux, macOS, Windows and WSL. Accessing other mounts could block on a network drive.
_FAT_FILE_SYSTEM = re.compile("v?fat|msdos|drvfs", re.IGNORECASE)
_MAX_MARKER_BYTES = 4096


@dataclass(frozen=True)
class UsbSerialPort:
    """A serial port of a USB device."""

    device: str
    description: str
    board_names: tuple[str, ...]
    """The boards that have its USB identity, which may include an unsupported one."""
    unique_id: str | None = None
    """Set if the board's drive reports the same ID."""

    @property
    def is_accessible(self) -> bool:
        """Whether this user may read and write the port."""
        # On Windows a port has no device file.
        return not Path(self.device).exists() or os.access(self.device, os.R_OK | os.W_OK)


@dataclass(frozen=True)
class Drive:
    """A board's mounted USB drive."""

    path: Path
    board_name: str
    unique_id: str | None = None


def list_ports() -> list[UsbSerialPort]:
    """Return every USB serial port, with the boards that it may belong to."""
    ports = []
    for port in list_usb_ports():
        usb_id, unique_id = (port.vid, port.pid), None
        names = tuple(name for name, board in BOARDS.items() if usb_id in board.identity.usb_ids)
        if usb_id == _DAPLINK_USB_ID and port.serial_number:
            name, unique_id = _BOARDS_BY_MBED_CODE.get(port.serial_number[:4]), port.serial_number.lower()
            names = (name,) if name else ()
        description = f"{port.description} ({port.vid:04x}:{port.pid:04x})"
        ports.append(UsbSerialPort(port.device, description, names, unique_id))
    return ports


def list_drives() -> list[Drive]:
    """Return the mounted drives that belong to boards."""
    # Keyed by device, since one drive may be mounted twice.
    mount_points = {
        partition.device: partition.mountpoint
        for partition in psutil.disk_partitions(all=True)
        if _FAT_FILE_SYSTEM.match(partition.fstype)
    }
    return [drive for path in sorted(mount_points.values()) if (drive := identify_drive(Path(path)))]


def identify_drive(path: Path) -> Drive | None:
    """Identify the drive at `path` by its files, since a micro:bit v1 and a v2 have the same label."""
    if match := re.search(r"Board-ID: *(\S+)", read_marker(path / "INFO_UF2.TXT")):
        return Drive(path, _BOARDS_BY_UF2_ID.get(match[1], match[1]))
    details = read_marker(path / "DETAILS.TXT")
    if "Daplink Mode: Bootloader" in details:
        # A file copied now would replace the USB interface's own firmware.
        return Drive(path, "board in maintenance mode")
    pages = read_marker(path / "MBED.HTM") + read_marker(path / "MICROBIT.HTM")
    id_match = re.search(r"Unique ID: *(\w{4,})", details)
    if match := id_match or re.search(r"(?:code|auth|id)=([0-9A-Fa-f]{4})", pages):
        code = match[1][:4]
        board_name = _BOARDS_BY_MBED_CODE.get(code, f"board with code {code}")
        return Drive(path, board_name, id_match[1].lower() if id_match else None)
    return None


def read_marker(path: Path) -> str:
    """Return the start of the file at `path`, or "" if it is absent, as all are while a drive remounts."""
    try:
        with path.open(encoding="ascii", errors="replace") as file:
            return file.read(_MAX_MARKER_BYTES)
    except OSError:
        return ""


def require_drive(board_name: str, path: Path) -> Drive:
    """Return the drive at `path`, or raise `InputError` unless it belongs to the board `board_name`."""
    drive = identify_drive(path)
    if drive is None:
        raise InputError(f"{path} is no board's drive: no DETAILS.TXT, MBED.HTM or INFO_UF2.TXT names one")
    if drive.board_name != board_name:
        raise InputError(
            f"{path} is the drive of a {drive.board_name}, and this firmware is for the {board_name}"
        )
    return drive


def find_drive(board_name: str, port: str | None) -> Drive | None:
    """Return the only drive of a board `board_name`, excluding those whose ID differs from `port`'s."""
    device = os.path.realpath(port) if port else None
    expected_id = next((p.unique_id for p in list_ports() if os.path.realpath(p.device) == device), None)
    drives = [d for d in list_drives() if d.board_name == board_name and _may_match(d.unique_id, expected_id)]
    return drives[0] if select_unique([str(drive.path) for drive in drives], board_name, "drive") else None


def find_port(board_name: str, unique_id: str | None = None) -> str | None:
    """Return the only port of a board `board_name`, excluding those whose ID differs from `unique_id`."""
    ports = [p for p in list_ports() if board_name in p.board_names and _may_match(p.unique_id, unique_id)]
    return select_unique([port.device for port in ports], board_name)


def _may_match(first_id: str | None, second_id: str | None) -> bool:
    return None in (first_id, second_id) or first_id == second_id
