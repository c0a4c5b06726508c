"""Fakes for a micro:bit's drive and for openFPGALoader."""

import threading
from contextlib import contextmanager

from evolith_firmware.flashing import discovery
from evolith_firmware.flashing.connection import wait_until

MICROBIT_V1_ID, OTHER_MICROBIT_V1_ID, MICROBIT_V2_ID = (
    code + "0" * 36 + "97969901" for code in ("9900", "9901", "9904")
)


def build_daplink_files(unique_id, mode="Interface"):
    return {"DETAILS.TXT": f"# DAPLink Firmware\r\nUnique ID: {unique_id}\r\nDaplink Mode: {mode}\r\n"}


@contextmanager
def run_interface_chip(drive, error_message=None, images=1):
    """Accept `images` images as DAPLink does: remove each from `drive`, and report any `error_message`."""

    def accept_images():
        for _ in range(images):
            if not wait_until(lambda: discovery.read_marker(drive / "firmware.hex"), 60):
                return
            (drive / "FAIL.TXT").unlink(missing_ok=True)
            if error_message:
                (drive / "FAIL.TXT").write_text(error_message)
            (drive / "firmware.hex").unlink()

    (thread := threading.Thread(target=accept_images)).start()
    yield
    thread.join()


@contextmanager
def serve_microbit_drive(directory, images=1):
    directory.mkdir(exist_ok=True)
    (directory / "DETAILS.TXT").write_text(build_daplink_files(MICROBIT_V1_ID)["DETAILS.TXT"])
    with run_interface_chip(directory, images=images):
        yield directory


def write_fake_fpga_loader(directory):
    """Write a script into `directory` that records its arguments and copies the file that it is given."""
    path = directory / "openFPGALoader"
    path.write_text(
        f'#!/bin/sh\necho "$@" > {directory}/arguments\nfor last; do :; done\ncp $last {directory}/flash\n'
    )
    path.chmod(0o755)
    return path
