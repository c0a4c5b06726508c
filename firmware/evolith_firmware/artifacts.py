"""The files that boards are flashed with: Intel hex, plain binary and UF2."""

import io
import struct
import zlib
from pathlib import Path

from intelhex import IntelHex, IntelHexError

from evolith.errors import InputError
from evolith_firmware.boards import Board

BOOT2_BYTES = 256
_PAGE_BYTES = 256
# Two magic numbers, flags, address, length, index, count, family, data and a last magic number.
_UF2_BLOCK = struct.Struct("<8I476sI")
_UF2_START, _UF2_END = (0x0A32_4655, 0x9E5D_5157), 0x0AB1_6F30
_UF2_HAS_FAMILY = 0x2000


def append_boot2_crc(flash: bytes) -> bytes:
    """Return the first 252 bytes of `flash` followed by the CRC-32/MPEG-2 that the RP2040's ROM checks."""
    code = flash[: BOOT2_BYTES - 4]
    # zlib's CRC is the same one, bit-reflected and inverted.
    reflected_crc = zlib.crc32(bytes(_reverse_bits(byte, 8) for byte in code)) ^ 0xFFFF_FFFF
    return code + _reverse_bits(reflected_crc, 32).to_bytes(4, "little")


def encode_artifact(flash: bytes, board: Board) -> bytes:
    """Return the contents of `flash` in the image format of `board`."""
    if board.image_format == "bin":
        return flash
    if board.image_format == "hex":
        records, text = IntelHex(), io.StringIO()
        records.frombytes(flash, board.flash_start)
        records.write_hex_file(text)
        return text.getvalue().encode()
    offsets = range(0, len(flash), _PAGE_BYTES)
    blocks = []
    for index, offset in enumerate(offsets):
        header = (_UF2_HAS_FAMILY, board.flash_start + offset, _PAGE_BYTES, index, len(offsets))
        page = flash[offset : offset + _PAGE_BYTES]
        blocks.append(_UF2_BLOCK.pack(*_UF2_START, *header, board.uf2_family_id, page, _UF2_END))
    return b"".join(blocks)


def read_artifact(artifact: Path, board: Board) -> bytes:
    """Return the bytes that the file `artifact` writes to the flash of `board`, from its start address."""
    records = IntelHex()
    try:
        if board.image_format == "hex":
            records.loadhex(str(artifact))
        elif board.image_format == "bin":
            records.frombytes(artifact.read_bytes(), board.flash_start)
        else:
            for block in _UF2_BLOCK.iter_unpack(artifact.read_bytes()):
                *start, _, address, length, _, _, family, data, end = block
                if (*start, family, end) == (*_UF2_START, board.uf2_family_id, _UF2_END):
                    records.puts(address, data[:length])
    except (OSError, ValueError, IntelHexError, struct.error) as error:
        raise InputError(f"cannot read {artifact}: {error}") from error
    if records.minaddr() != board.flash_start or records.maxaddr() >= board.flash_start + board.flash_bytes:
        raise InputError(
            f"{artifact} is not an image for the {board.name}'s flash, "
            f"which has {board.flash_bytes:,} bytes from address {board.flash_start:#x}"
        )
    return bytes(records.tobinarray())


def _reverse_bits(value: int, bit_count: int) -> int:
    return int(f"{value:0{bit_count}b}"[::-1], 2)
