"""The base class of emulated chips, which runs the CPU, the UART and a periodic interrupt in lockstep."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from evolith.errors import EvolithError
from evolith.link.protocol import BAUD
from evolith_firmware.boards import Board
from evolith_sim.uart import NEVER, Clock, Uart

_BOOT_CYCLES = 200_000
# Far more than the largest model needs to process a full buffer of requests.
_HANG_TIMEOUT_CYCLES = 200_000_000
_BAUD_TOLERANCE = 0.025


class Core(Clock, Protocol):
    """An emulated CPU."""

    is_asleep: bool

    @property
    def program_counter(self) -> int:
        """The byte address of the next instruction."""

    def run_until(self, deadline: int, until_interruptible: bool = False) -> None:
        """Run to cycle `deadline` or a sleep, or with `until_interruptible`, until interrupts may be on."""

    def enter_interrupt(self, vector: int) -> bool:
        """Take the interrupt `vector`, and return False instead if interrupts are masked."""


class Chip(ABC):
    """The chip of `board`, with the CPU `core`.

    Its UART has a receive FIFO of `fifo_depth` bytes and interrupts at `fifo_trigger`. A register with no
    entry in `read_handlers` or `write_handlers` only stores its value.
    """

    def __init__(self, board: Board, core: Core, fifo_depth: int, fifo_trigger: int) -> None:
        self.board, self.core = board, core
        self.uart = Uart(core, board.clock_hertz, fifo_depth, fifo_trigger)
        self.is_button_pressed = False
        self.registers: defaultdict[int, int] = defaultdict(int)
        self.read_handlers: dict[int, Callable[[], int]] = {}
        self.write_handlers: dict[int, Callable[[int], None]] = {}
        self._next_tick = NEVER

    @abstractmethod
    def check_configuration(self) -> dict[str, bool]:
        """Return each step that firmware must take for the link to work, and whether it has been taken."""

    @abstractmethod
    def read_output_pins(self) -> list[bool]:
        """Return whether each of the board's output LEDs or pins is on."""

    @abstractmethod
    def get_uart_vector(self) -> int | None:
        """Return the vector of the receive interrupt, or None while it is disabled."""

    @abstractmethod
    def get_tick_interrupt(self) -> tuple[int, int] | None:
        """Return the vector and period in cycles of the periodic interrupt, or None while it is off."""

    def read_register(self, address: int) -> int:
        """Return the value of the peripheral register at `address`."""
        reader = self.read_handlers.get(address)
        return reader() if reader else self.registers[address]

    def write_register(self, address: int, value: int) -> None:
        """Store `value` in the peripheral register at `address`, and apply its side effect."""
        self.registers[address] = value
        if writer := self.write_handlers.get(address):
            writer(value)

    def boot(self) -> None:
        """Run the start-up code, and raise `EvolithError` if it misconfigures the chip."""
        self.core.run_until(_BOOT_CYCLES)
        for requirement, is_met in self.check_configuration().items():
            if not is_met:
                raise EvolithError(f"the emulated {self.board.name}'s firmware did not {requirement}")
        if tick := self.get_tick_interrupt():
            self._next_tick = self.core.cycle_count + tick[1]

    def exchange(self, data: bytes) -> bytes:
        """Send `data` to the UART, run until the firmware is idle, and return the bytes that it sent."""
        self.uart.queue_received_bytes(data)
        self.run_for(0)
        sent = bytes(self.uart.sent)
        self.uart.sent.clear()
        return sent

    def run_for(self, seconds: float) -> None:
        """Run for at least `seconds` of emulated time, and until the firmware is idle."""
        core, uart = self.core, self.uart
        end = core.cycle_count + round(seconds * self.board.clock_hertz)
        hang_deadline = end + _HANG_TIMEOUT_CYCLES
        while (now := core.cycle_count) < hang_deadline:
            uart.update_fifo()
            vector = self.get_uart_vector() if uart.is_interrupt_pending() else None
            if vector is None and now >= self._next_tick:
                tick = self.get_tick_interrupt()
                if tick is None or core.enter_interrupt(tick[0]):
                    self._next_tick = self._next_tick + tick[1] if tick else NEVER
                else:
                    core.run_until(hang_deadline, until_interruptible=True)
            elif vector is not None:
                if not core.enter_interrupt(vector):
                    core.run_until(hang_deadline, until_interruptible=True)
            elif not core.is_asleep:
                core.run_until(min(uart.get_next_interrupt_cycle(), self._next_tick, hang_deadline))
            elif uart.get_next_interrupt_cycle() < NEVER or now < end:
                core.idle_until(
                    min(uart.get_next_interrupt_cycle(), self._next_tick, end if now < end else NEVER)
                )
            elif uart.fifo:
                raise EvolithError(
                    f"the emulated {self.board.name} is asleep with {len(uart.fifo)} unread bytes in its UART"
                )
            else:
                return
        raise EvolithError(f"the emulated firmware hangs near {core.program_counter:#x}")


def is_link_baud(hertz: float, divisor: float) -> bool:
    """Return whether `hertz / divisor` is within tolerance of the link's baud rate."""
    return divisor > 0 and abs(hertz / divisor / BAUD - 1) <= _BAUD_TOLERANCE
