"""Flashing by a copy to the board's USB drive."""

import os
from pathlib import Path

from evolith.errors import EvolithError
from evolith.outputs.validation import reject_foreign_files
from evolith_firmware.fingerprints import is_evolith_firmware
from evolith_firmware.flashing.connection import wait_until
from evolith_firmware.flashing.discovery import Drive, identify_drive, read_marker

ACCEPT_TIMEOUT_SECONDS = 5.0
_REMOUNT_TIMEOUT_SECONDS = 10.0


def validate_drive_file(path: Path) -> None:
    """Raise `InputError` if `path` is a foreign file. Nothing is written, since a board acts on any write."""
    reject_foreign_files({path: is_evolith_firmware}, "firmware")


def copy_to_drive(drive: Drive, artifact: Path, *, remounts: bool) -> bool:
    """Copy `artifact` to `drive`, and return whether the board was seen to accept it.

    A board accepts an image by unmounting its drive. If it `remounts` the drive, it reports an error there
    in FAIL.TXT.
    """
    destination, report_path = drive.path / artifact.name, drive.path / "FAIL.TXT"
    old_report, image = read_marker(report_path), artifact.read_bytes()

    def is_unmounted() -> bool:
        return identify_drive(drive.path) is None

    # Not written atomically: the board acts on the sectors as they arrive, and depends on the file name.
    file = destination.open("wb")
    try:
        with file:
            file.write(image)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        # A Pico restarts at the last block, which can be before the system has closed the file.
        if remounts or not wait_until(is_unmounted, ACCEPT_TIMEOUT_SECONDS):
            raise EvolithError(f"cannot write to {drive.path}: {error.strerror}") from error
    is_accepted = wait_until(
        lambda: not read_marker(destination) or read_marker(report_path) != old_report, ACCEPT_TIMEOUT_SECONDS
    )
    if remounts:
        wait_until(lambda: not is_unmounted(), _REMOUNT_TIMEOUT_SECONDS)
    if error_message := read_marker(report_path):
        raise EvolithError(
            f"the {drive.board_name} rejected the firmware; {report_path} says: {error_message.strip()}"
        )
    return is_accepted
