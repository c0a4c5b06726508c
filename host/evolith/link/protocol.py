"""Frames and payloads of the link, as `docs/protocol.md` specifies them."""

import binascii
import re
import struct
from enum import IntEnum
from typing import NamedTuple

from evolith.errors import LinkError
from evolith.model import Operation, Program, Reply, Request

VERSION = 1
BAUD = 115_200

END = 0x7E
ESCAPE = 0x7D
ESCAPE_MASK = 0x20
FRAME_OVERHEAD = 5
CRC_INITIAL = 0xFFFF

HELLO = 0x00
TIME = 0x04
REPLY = 0x80
REJECT = 0xFF

MAX_WINDOW = 32
_REPLY_CACHE_BYTES = 128
_MAX_FRAME_BYTES = 32_768


class RejectReason(IntEnum):
    """The payload of a `REJECT` frame."""

    NOT_OPEN = 1
    OUT_OF_ORDER = 2


class Frame(NamedTuple):
    """One request or reply, without its CRC and escapes."""

    code: int
    sequence: int
    payload: bytes = b""

    def encode(self) -> bytes:
        """Return the frame's bytes on the wire: with its CRC, escaped, and terminated by `END`."""
        body = bytes([self.code, self.sequence]) + self.payload
        body += binascii.crc_hqx(body, CRC_INITIAL).to_bytes(2, "big")
        for special in (ESCAPE, END):
            body = body.replace(bytes([special]), bytes([ESCAPE, special ^ ESCAPE_MASK]))
        return body + bytes([END])


class FrameReader:
    """An incremental parser that extracts the frames with a valid CRC from a byte stream."""

    def __init__(self) -> None:
        """Start with no partial frame."""
        self._partial_frame = b""

    @property
    def pending_byte_count(self) -> int:
        """The number of bytes received of the next frame."""
        return len(self._partial_frame)

    def feed(self, data: bytes) -> list[Frame]:
        """Consume `data`, and return the valid frames that it completes."""
        *complete_frames, partial_frame = (self._partial_frame + data).split(bytes([END]))
        self._partial_frame = partial_frame[-_MAX_FRAME_BYTES:]
        bodies = (_ESCAPED.sub(_unescape_match, escaped) for escaped in complete_frames)
        return [
            Frame(body[0], body[1], body[2:-2])
            for body in bodies
            if len(body) >= 4 and binascii.crc_hqx(body, CRC_INITIAL) == 0
        ]


_ESCAPED = re.compile(re.escape(bytes([ESCAPE])) + b"(.?)", re.DOTALL)


def _unescape_match(match: re.Match[bytes]) -> bytes:
    return bytes(byte ^ ESCAPE_MASK for byte in match[1])


class HelloReply(NamedTuple):
    """The payload of the reply to a hello."""

    version: int
    model_hash: bytes
    window_size: int
    buffer_bytes: int

    def encode(self) -> bytes:
        """Return the payload's bytes."""
        return HELLO_REPLY_STRUCT.pack(*self)

    @staticmethod
    def decode(payload: bytes) -> HelloReply:
        """Parse `payload`, and clamp its window size. Raise `LinkError` for another protocol version."""
        if payload[0] != VERSION or len(payload) != HELLO_REPLY_STRUCT.size:
            raise LinkError(
                f"the device uses version {payload[0]} of the link and this Evolith uses "
                f"version {VERSION}; build and flash its firmware again"
            )
        reply = HelloReply(*HELLO_REPLY_STRUCT.unpack(payload))
        return reply._replace(window_size=min(max(reply.window_size, 1), MAX_WINDOW))


HELLO_REPLY_STRUCT = struct.Struct("<B8sBH")
TIME_REPLY_STRUCT = struct.Struct("<II")


class PayloadCodec:
    """The encoder and decoder of one program's request and reply payloads."""

    def __init__(self, program: Program) -> None:
        """Derive the payload layouts from `program`."""

        def format_array(count: int, size: int) -> str:
            return f"{count}{ {1: 'b', 2: 'h', 4: 'i'}[size] }"

        self._output_count = len(program.outputs)
        outputs = format_array(self._output_count, program.output_bytes)
        state = format_array(len(program.registers) if program.shows_state else 0, program.state_bytes)
        self.request_structs = {
            Operation.RESET: struct.Struct(""),
            Operation.STEP: struct.Struct("<" + format_array(program.input_count, program.input_bytes)),
        }
        if program.observed:
            self.request_structs[Operation.OBSERVE] = struct.Struct("<" + outputs)
        self.step_reply_struct = struct.Struct(f"<B{outputs}{state}")

    @property
    def window_size(self) -> int:
        """The number of replies that Evolith's devices cache: a power of two that fits a small RAM."""
        max_reply_count = max(_REPLY_CACHE_BYTES // self.step_reply_struct.size, 2)
        return min(1 << (max_reply_count.bit_length() - 1), MAX_WINDOW)

    def encode_request(self, request: Request) -> bytes:
        """Return the payload of `request`."""
        return self.request_structs[request.operation].pack(*request.values)

    def get_reply_size(self, operation: int) -> int:
        """Return the size in bytes of the reply payload for `operation`."""
        return self.step_reply_struct.size if operation == Operation.STEP else 0

    def decode_reply(self, payload: bytes) -> Reply:
        """Return the reply in `payload`, which is empty for every operation but a step."""
        if not payload:
            return Reply()
        status, *values = self.step_reply_struct.unpack(payload)
        return Reply(tuple(values[: self._output_count]), status, tuple(values[self._output_count :]))
