"""A UART and its serial line, in emulated time."""

from collections import deque
from typing import Protocol

from evolith.link.protocol import BAUD

NEVER = 1 << 62
_BITS_PER_BYTE = 10


class Clock(Protocol):
    """The cycle counter of an emulated CPU."""

    @property
    def cycle_count(self) -> int:
        """The cycles since reset."""

    def idle_until(self, deadline: int) -> None:
        """Advance the clock to `deadline`, but not beyond the end of the current run."""


class Uart:
    """A UART timed by `clock`, which runs at `hertz`.

    Bytes arrive at the link's baud rate, and are lost while the FIFO holds `depth` bytes. The interrupt is
    raised when the FIFO holds `trigger` bytes, or the last byte of a burst.
    """

    def __init__(self, clock: Clock, hertz: int, depth: int, trigger: int) -> None:
        self.depth, self.trigger = depth, trigger
        self.fifo: deque[int] = deque()
        self.overrun_count = 0
        self.sent = bytearray()
        self._clock = clock
        self._cycles_per_byte = round(hertz * _BITS_PER_BYTE / BAUD)
        self._incoming: deque[int] = deque()
        self._next_arrival_cycle = NEVER
        self._transmit_end_cycle = 0

    def queue_received_bytes(self, data: bytes) -> None:
        """Queue `data` to arrive at the baud rate."""
        if data and not self._incoming:
            self._next_arrival_cycle = self._clock.cycle_count + self._cycles_per_byte
        self._incoming += data

    def update_fifo(self) -> None:
        """Move the bytes that have arrived by the current cycle into the FIFO."""
        cycle_count = self._clock.cycle_count
        while self._next_arrival_cycle <= cycle_count:
            byte = self._incoming.popleft()
            if len(self.fifo) < self.depth:
                self.fifo.append(byte)
            else:
                self.overrun_count += 1
            self._next_arrival_cycle = (
                self._next_arrival_cycle + self._cycles_per_byte if self._incoming else NEVER
            )

    def is_interrupt_pending(self) -> bool:
        """Return whether the receive interrupt is raised."""
        return len(self.fifo) >= (self.trigger if self._incoming else 1)

    def get_next_interrupt_cycle(self) -> int:
        """Return the cycle of the next receive interrupt, or `NEVER` if no byte is queued."""
        missing_byte_count = min(self.trigger - len(self.fifo), len(self._incoming))
        return self._next_arrival_cycle + max(missing_byte_count - 1, 0) * self._cycles_per_byte

    def has_byte(self) -> bool:
        """Return whether the FIFO holds a byte."""
        if not self.fifo:
            self.update_fifo()
        return bool(self.fifo)

    def pop_byte(self) -> int:
        """Remove and return the oldest byte in the FIFO, or 0 if it is empty."""
        self.update_fifo()
        return self.fifo.popleft() if self.fifo else 0

    def send_byte(self, byte: int, buffer_bytes: int) -> None:
        """Transmit `byte`, or drop it if the transmit buffer of `buffer_bytes` is full."""
        cycle_count = self._clock.cycle_count
        if self._transmit_end_cycle - cycle_count <= buffer_bytes * self._cycles_per_byte:
            self._transmit_end_cycle = max(self._transmit_end_cycle, cycle_count) + self._cycles_per_byte
            self.sent.append(byte & 0xFF)

    def can_send(self, buffer_bytes: int, polling: bool = True) -> bool:
        """Return whether a transmit buffer of `buffer_bytes` has space.

        If the firmware is `polling`, the clock skips its busy-wait.
        """
        ready_cycle = self._transmit_end_cycle - buffer_bytes * self._cycles_per_byte
        if polling:
            self._clock.idle_until(ready_cycle)
        return self._clock.cycle_count >= ready_cycle
