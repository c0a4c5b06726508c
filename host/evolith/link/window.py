"""The sliding window: pipelined requests on a lossy line, each executed exactly once."""

import secrets
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import serial

from evolith.errors import LinkError
from evolith.link import protocol
from evolith.link.protocol import Frame, FrameReader, HelloReply, RejectReason

_MAX_HELLO_ATTEMPTS = 16
_POLL_SECONDS = 0.01
# Longer than the latency of the slowest USB adapters.
_MIN_RESEND_SECONDS = 0.03
# A single END terminates any partial frame that the device has received.
_FLUSH = bytes([protocol.END])


@dataclass(eq=False)
class _PendingRequest:
    """A request that has been numbered, and whose reply has not yet been delivered."""

    code: int
    sequence: int
    encoded: bytes
    reply_size: int
    send_time: float = 0.0
    is_resent: bool = False
    reply: bytes | None = None


class SlidingWindow:
    """Numbers, sends and retransmits requests, and delivers their replies in order."""

    def __init__(self, port: serial.Serial, timeout: float) -> None:
        """Use `port`. `timeout` is the maximum time in seconds without a reply before `LinkError`."""
        self._port, self._timeout = port, timeout
        self._port.timeout = _POLL_SECONDS
        self._resend_timeout = self._max_resend_timeout = timeout / _MAX_HELLO_ATTEMPTS
        self._reader = FrameReader()
        # A random initial value distinguishes this hello's reply from one left by an earlier client.
        self._sequence = secrets.randbelow(256)

    def perform_handshake(self) -> HelloReply:
        """Send hello requests until the device replies, and return the reply's payload."""
        hello = _FLUSH + Frame(protocol.HELLO, self._sequence).encode()
        for _ in range(_MAX_HELLO_ATTEMPTS):
            self._write_bytes(hello)
            deadline = time.monotonic() + self._max_resend_timeout
            while time.monotonic() < deadline:
                for code, sequence, payload in self._read_frames(protocol.HELLO_REPLY_STRUCT.size):
                    if (code, sequence) == (protocol.HELLO | protocol.REPLY, self._sequence) and payload:
                        self._hello_reply = HelloReply.decode(payload)
                        return self._hello_reply
        raise LinkError(
            f"no answer on {self._port.name} in {self._timeout:g} s; check the cable, "
            "the baud rate and that the board is flashed"
        )

    def exchange_messages(self, messages: Iterable[tuple[int, bytes, int]]) -> Iterator[bytes]:
        """Yield the reply payload for each of `messages`: a code, a payload and the reply's size."""
        unsent = (self._create_request(*message) for message in messages)
        next_request = next(unsent, None)
        in_flight: deque[_PendingRequest] = deque()
        last_reply_time = last_resend_time = time.monotonic()
        # After a resend, rejections of the frames sent before it are stale.
        resent_for: _PendingRequest | None = None
        replies: list[bytes] = []
        while next_request or in_flight:
            batch, now = b"", time.monotonic()
            free_bytes = self._hello_reply.buffer_bytes - sum(len(request.encoded) for request in in_flight)
            while next_request and len(in_flight) < self._hello_reply.window_size:
                free_bytes -= len(next_request.encoded)
                if in_flight and free_bytes < 0:
                    break
                batch, next_request.send_time = batch + next_request.encoded, now
                in_flight.append(next_request)
                next_request = next(unsent, None)
            self._write_bytes(batch)
            # Yield after the write, so that the device runs concurrently with the caller.
            if replies:
                yield from replies
                replies, last_reply_time = [], time.monotonic()

            matched = [
                self._match_frame(frame, in_flight) for frame in self._read_frames(in_flight[0].reply_size)
            ]
            while in_flight and (reply := in_flight[0].reply) is not None:
                self._update_resend_timeout(in_flight.popleft())
                replies.append(reply)
                last_reply_time = time.monotonic()
            if not in_flight:
                continue
            now = time.monotonic()
            if now - last_reply_time > self._timeout:
                raise LinkError(f"the device on {self._port.name} stopped answering for {self._timeout:g} s")
            is_overtaken = any(request in in_flight for request in matched) and resent_for is not in_flight[0]
            is_timed_out = now - max(last_reply_time, last_resend_time) > self._resend_timeout
            if is_timed_out:
                self._resend_timeout = min(2 * self._resend_timeout, self._max_resend_timeout)
            if is_timed_out or is_overtaken:
                unanswered = [request for request in in_flight if request.reply is None]
                self._write_bytes(_FLUSH + b"".join(request.encoded for request in unanswered))
                for request in unanswered:
                    request.is_resent = True
                resent_for, last_resend_time = in_flight[0], now
        yield from replies

    def _create_request(self, code: int, payload: bytes, reply_size: int) -> _PendingRequest:
        self._sequence = (self._sequence + 1) % 256
        return _PendingRequest(
            code, self._sequence, Frame(code, self._sequence, payload).encode(), reply_size
        )

    def _update_resend_timeout(self, answered: _PendingRequest) -> None:
        """Track three round-trip times. A resent request is ignored: the reply may be to either copy."""
        if not answered.is_resent:
            estimate = 3 * (time.monotonic() - answered.send_time) + _MIN_RESEND_SECONDS
            self._resend_timeout = min(max(estimate, 0.9 * self._resend_timeout), self._max_resend_timeout)

    def _match_frame(self, frame: Frame, in_flight: deque[_PendingRequest]) -> _PendingRequest | None:
        """Return the request of `in_flight` that `frame` answers or rejects, or None."""
        index = (frame.sequence - in_flight[0].sequence) % 256
        if index >= len(in_flight):
            return None
        request = in_flight[index]
        if frame.code == protocol.REJECT:
            if frame.payload == bytes([RejectReason.NOT_OPEN]):
                raise LinkError(
                    f"the device on {self._port.name} restarted during the run, or its button was used"
                )
            return request
        if frame.code != request.code | protocol.REPLY or len(frame.payload) != request.reply_size:
            return None
        request.reply = frame.payload
        return request

    def _write_bytes(self, data: bytes) -> None:
        if data:
            with self._translate_port_errors():
                self._port.write(data)

    def _read_frames(self, payload_size: int) -> list[Frame]:
        """Wait up to `_POLL_SECONDS` for the rest of a reply of `payload_size`, and return any frames."""
        missing_bytes = payload_size + protocol.FRAME_OVERHEAD - self._reader.pending_byte_count
        with self._translate_port_errors():
            return self._reader.feed(self._port.read(max(missing_bytes, self._port.in_waiting, 1)))

    @contextmanager
    def _translate_port_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LinkError(
                f"lost the connection to {self._port.name}; was it unplugged? ({error})"
            ) from error
