"""simavr's ATmega328P with the real Optiboot: a check that shares no code with our own board model."""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from intelhex import IntelHex

ARDUINO_HARDWARE = Path("/usr/share/arduino/hardware")
_OPTIBOOT_DIRECTORY = ARDUINO_HARDWARE / "arduino/avr/bootloaders/optiboot"


@contextmanager
def start_simavr_uno(build_directory, *, baud=115_200, signature=0x95, stuck_address=None):
    """Yield the port of a blank Uno. `baud` and the `signature`'s middle byte are its bootloader's."""
    flash = _build_optiboot(build_directory, baud, signature)
    (build_directory / "flash.bin").write_bytes(flash.tobinstr(start=0, size=0x8000))
    driver_source = Path(__file__).with_suffix(".c")
    subprocess.run(
        ["gcc", "-O1", driver_source, "-lsimavr", "-lelf", "-lutil", "-o", build_directory / "uno"],
        check=True,
    )
    command = [
        build_directory / "uno",
        build_directory / "flash.bin",
        *([] if stuck_address is None else [str(stuck_address)]),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as board:
        try:
            yield board.stdout.readline().strip()
        finally:
            board.kill()


def _build_optiboot(build_directory, baud, signature):
    # Debian's own build overflows the boot section. Without the blinking it fits.
    source = (
        (_OPTIBOOT_DIRECTORY / "optiboot.c").read_text().replace("putch(SIGNATURE_1)", f"putch({signature})")
    )
    (build_directory / "optiboot.c").write_text(source)
    command = ["avr-gcc", "-mmcu=atmega328p", "-Os", "-fno-inline-small-functions", "-fno-split-wide-types"]
    command += [
        "-w",
        "-DF_CPU=16000000L",
        "-DLED_START_FLASHES=0",
        f"-DBAUD_RATE={baud}",
        f"-I{_OPTIBOOT_DIRECTORY}",
    ]
    command += ["-Wl,--section-start=.text=0x7e00,--section-start=.version=0x7ffe,--relax,--gc-sections"]
    command += ["-nostartfiles", "-nostdlib", "optiboot.c", "-o", "optiboot.elf"]
    subprocess.run(command, cwd=build_directory, check=True)
    subprocess.run(
        ["avr-objcopy", "-O", "ihex", "optiboot.elf", "optiboot.hex"], cwd=build_directory, check=True
    )
    return IntelHex(str(build_directory / "optiboot.hex"))
