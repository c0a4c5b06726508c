"""The subset of STK500 version 1 (Atmel's AVR061) that Optiboot and the older Nano bootloader share."""

import time
from contextlib import suppress

import serial

from evolith.errors import InputError, LinkError
from evolith.link.ports import open_port
from evolith.progress import Progress

# Optiboot's, then the older Nano bootloader's.
_BAUD_RATES = (115_200, 57_600)
# The ATmega328P, and the 328 and 328PB that clones carry.
_SIGNATURES = ("1e950f", "1e9514", "1e9516")
_PAGE_BYTES = 128

_GET_SYNC, _ENTER, _LEAVE, _LOAD_ADDRESS = b"\x30", b"\x50", b"\x51", b"\x55"
_WRITE_PAGE, _READ_PAGE, _READ_SIGNATURE = b"\x64", b"\x74", b"\x75"
_END, _IN_SYNC, _OK = b"\x20", b"\x14", b"\x10"
_FLASH_PAGE = _PAGE_BYTES.to_bytes(2, "big") + b"F"

_MAX_STALE_BYTES = 65_536
_MAX_SYNC_ATTEMPTS = 4
# Longer than Optiboot blinks before it listens, since a second request would overrun its UART.
_SYNC_TIMEOUT_SECONDS = 0.5
_REPLY_TIMEOUT_SECONDS = 3.0


def upload_image(url: str, image: bytes, progress: Progress) -> None:
    """Write `image` from address 0 through the bootloader at `url`, verify it, and start it.

    Messages and a progress bar go to `progress`.
    """
    for baud in _BAUD_RATES:
        with open_port(url, baud, _REPLY_TIMEOUT_SECONDS) as port:
            try:
                if not _enter_bootloader(port):
                    continue
                progress.log_message(f"writing {len(image):,} bytes to {url} at {baud:,} baud")
                return _program_flash(port, image, progress)
            except OSError as error:
                raise LinkError(f"lost the connection to {url} while flashing: {error}") from error
    raise LinkError(
        f"no bootloader answers on {url} at 115,200 or 57,600 baud; free pins 0 and 1, "
        "and if the board does not reset by itself, press its button as flashing starts"
    )


def _enter_bootloader(port: serial.SerialBase) -> bool:
    # The board turns an edge on DTR, or with some adapters RTS, into a reset. Not every port has them.
    for level, seconds in ((False, 0.25), (True, 0.05)):
        with suppress(OSError):
            port.dtr = port.rts = level
        time.sleep(seconds)
    # Discard the previous program's output, which could be mistaken for a reply.
    port.timeout = 0
    port.read(_MAX_STALE_BYTES)
    port.timeout = _SYNC_TIMEOUT_SECONDS
    for _ in range(_MAX_SYNC_ATTEMPTS):
        port.write(_GET_SYNC + _END)
        if port.read_until(_IN_SYNC + _OK).endswith(_IN_SYNC + _OK):
            return True
    return False


def _program_flash(port: serial.SerialBase, image: bytes, progress: Progress) -> None:
    port.timeout = _REPLY_TIMEOUT_SECONDS
    _check_signature(port)
    _send_command(port, _ENTER)
    pages = {
        address: image[address : address + _PAGE_BYTES].ljust(_PAGE_BYTES, b"\xff")
        for address in range(0, len(image), _PAGE_BYTES)
    }
    with progress.create_bar("flashing", 2 * len(pages)) as bar:
        for address, page in pages.items():
            _set_address(port, address)
            _send_command(port, _WRITE_PAGE + _FLASH_PAGE + page)
            bar.update()
        for address, page in pages.items():
            _set_address(port, address)
            read_back = _send_command(port, _READ_PAGE + _FLASH_PAGE, _PAGE_BYTES)
            for offset, (expected, actual) in enumerate(zip(page, read_back, strict=True)):
                if expected != actual:
                    raise LinkError(
                        f"the read-back failed at address {address + offset:#06x}: wrote {expected:#04x} and "
                        f"read {actual:#04x}; flash again, and if it recurs the chip may be worn"
                    )
            bar.update()
    _send_command(port, _LEAVE)


def _check_signature(port: serial.SerialBase) -> None:
    port.write(_READ_SIGNATURE + _END)
    # Skip late replies to earlier synchronization attempts.
    for _ in range(_MAX_SYNC_ATTEMPTS):
        if (start := port.read(2)) != _IN_SYNC + _OK:
            break
    signature = _parse_reply(port, start + port.read(3), 3).hex()
    if signature not in _SIGNATURES:
        raise InputError(
            f"the chip on {port.name} has signature {signature}, and an ATmega328P has {_SIGNATURES[0]}; "
            "nothing was written"
        )


def _set_address(port: serial.SerialBase, address: int) -> None:
    _send_command(port, _LOAD_ADDRESS + (address // 2).to_bytes(2, "little"))


def _send_command(port: serial.SerialBase, command: bytes, payload_bytes: int = 0) -> bytes:
    port.write(command + _END)
    return _parse_reply(port, port.read(payload_bytes + 2), payload_bytes)


def _parse_reply(port: serial.SerialBase, reply: bytes, payload_bytes: int) -> bytes:
    if len(reply) != payload_bytes + 2 or reply[:1] + reply[-1:] != _IN_SYNC + _OK:
        raise LinkError(
            f"invalid STK500 response on {port.name}: expected 0x14, {payload_bytes} bytes and 0x10, "
            f"got {reply.hex(' ') or 'nothing'}; check the cable and flash again"
        )
    return reply[1:-1]
