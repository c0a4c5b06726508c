"""Recognition of the firmware files that Evolith built, whose names other toolchains also use."""

from pathlib import Path

from evolith.errors import InputError
from evolith_firmware.artifacts import encode_artifact, read_artifact
from evolith_firmware.boards import BOARDS

_MAX_FILE_BYTES = 64 * 2**20
# From the linker script, the main loop and the link. A user's firmware can hold only the last.
_ELF_SYMBOLS = (b"boot2_end\0", b"firmware_main\0", b"link_receive\0")


def is_evolith_firmware(path: Path) -> bool:
    """Return whether `path` is an ELF file or an image that Evolith built, for any model and board."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        return False
    content = path.read_bytes()
    if path.suffix == ".elf":
        return content.startswith(b"\x7fELF") and all(symbol in content for symbol in _ELF_SYMBOLS)
    if path.suffix == ".hex":
        content = content.replace(b"\r\n", b"\n")
    for board in BOARDS.values():
        if path.suffix != f".{board.image_format}":
            continue
        try:
            flash = read_artifact(path, board)
        except InputError:
            continue
        # An image that was merged with a bootloader or other data does not encode to the same bytes.
        if any(bytes.fromhex(code) in flash for code in board.fingerprints):
            return encode_artifact(flash, board) == content
    return False
