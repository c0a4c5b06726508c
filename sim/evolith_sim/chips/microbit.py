"""The micro:bit's nRF51822: the crystal, the UART, two timers, one row of LEDs and button A."""

from typing import override

from evolith_firmware.boards import Board
from evolith_sim.cortex_m import CortexM

_CLOCK, _UART, _TIMER0, _TIMER1, _GPIO = 0x4000_0000, 0x4000_2000, 0x4000_8000, 0x4000_9000, 0x5000_0000
_HFCLKSTART, _HFCLKSTARTED = _CLOCK, _CLOCK + 0x100
_STARTRX, _STARTTX, _RXDRDY, _TXDRDY = (_UART + offset for offset in (0x000, 0x008, 0x108, 0x11C))
_ENABLE, _PSELTXD, _PSELRXD, _RXD, _TXD = (_UART + offset for offset in (0x500, 0x50C, 0x514, 0x518, 0x51C))
_BAUDRATE, _CONFIG = _UART + 0x524, _UART + 0x56C
_CLEAR, _CAPTURE, _INTENSET, _BITMODE, _PRESCALER, _CC = 0x00C, 0x040, 0x304, 0x508, 0x510, 0x540
_OUT, _OUTSET, _OUTCLR, _IN, _PIN_CNF = (_GPIO + offset for offset in (0x504, 0x508, 0x50C, 0x510, 0x700))
_TX_PIN, _RX_PIN, _ROW_PIN, _COLUMN_PINS, _BUTTON_PIN = 24, 25, 13, range(4, 12), 17
_UART_IRQ, _TIMER1_IRQ = 2, 9
_RXDRDY_INTERRUPT, _COMPARE0_INTERRUPT = 1 << 2, 1 << 16
_TIMER_BITS = (16, 8, 24, 32)
_FIFO_BYTES = 6


class Microbit(CortexM):
    """The nRF51822 of `board`, with the program `flash`."""

    def __init__(self, board: Board, flash: bytes) -> None:
        # The real chip interrupts at the first byte. Interrupting at the last is as strict, and much faster.
        super().__init__(board, flash, [_CLOCK, _UART, _TIMER0, _TIMER1, _GPIO], _FIFO_BYTES, _FIFO_BYTES)
        registers, uart = self.registers, self.uart
        registers.update({_TIMER0 + _PRESCALER: 4, _TIMER1 + _PRESCALER: 4, _RXDRDY: 1})
        registers.update({_PIN_CNF + 4 * pin: 2 for pin in range(32)})
        self.read_handlers = {
            _HFCLKSTARTED: lambda: registers[_HFCLKSTART],
            _RXDRDY: lambda: registers[_RXDRDY] and uart.has_byte(),
            _TXDRDY: lambda: registers[_TXDRDY] and uart.can_send(0),
            _RXD: self._read_rxd,
            _IN: lambda: (self._get_pin_mode(_BUTTON_PIN) == 0 and not self.is_button_pressed) << _BUTTON_PIN,
        }
        self.write_handlers |= {
            _TXD: self._write_txd,
            _OUTSET: lambda pins: self.write_register(_OUT, registers[_OUT] | pins),
            _OUTCLR: lambda pins: self.write_register(_OUT, registers[_OUT] & ~pins),
            _TIMER0: self._clear_timer,
            _TIMER0 + _CLEAR: self._clear_timer,
            _TIMER0 + _CAPTURE: self._capture_timer,
        }
        self._timer_zero = 0

    @override
    def check_configuration(self) -> dict[str, bool]:
        registers = self.registers
        return {
            "start the crystal": registers[_HFCLKSTART] == 1,
            "route TXD to an output on P0.24": registers[_PSELTXD] == _TX_PIN
            and self._get_pin_mode(_TX_PIN) & 1 == 1,
            "route RXD to an input on P0.25": registers[_PSELRXD] == _RX_PIN
            and self._get_pin_mode(_RX_PIN) == 0,
            "set 115,200 baud, 8N1": registers[_BAUDRATE] == 0x01D7_E000 and not registers[_CONFIG],
            "start the UART": (registers[_ENABLE], registers[_STARTRX], registers[_STARTTX]) == (4, 1, 1),
        }

    @override
    def read_output_pins(self) -> list[bool]:
        return [self._is_driving(_ROW_PIN, 1) and self._is_driving(pin, 0) for pin in _COLUMN_PINS]

    @override
    def get_uart_vector(self) -> int | None:
        is_raised = self.registers[_RXDRDY] and self.registers[_UART + _INTENSET] & _RXDRDY_INTERRUPT
        return self.get_irq_vector(_UART_IRQ) if is_raised else None

    @override
    def get_tick_interrupt(self) -> tuple[int, int] | None:
        registers, vector = self.registers, self.get_irq_vector(_TIMER1_IRQ)
        if (
            vector is None
            or not registers[_TIMER1]
            or not registers[_TIMER1 + _INTENSET] & _COMPARE0_INTERRUPT
        ):
            return None
        return vector, 1 << _TIMER_BITS[registers[_TIMER1 + _BITMODE] & 3] + registers[_TIMER1 + _PRESCALER]

    def _get_pin_mode(self, pin: int) -> int:
        return self.registers[_PIN_CNF + 4 * pin] & 3

    def _is_driving(self, pin: int, level: int) -> bool:
        return self._get_pin_mode(pin) & 1 == 1 and self.registers[_OUT] >> pin & 1 == level

    def _read_rxd(self) -> int:
        # This arms the event, which is raised as soon as another byte arrives.
        self.registers[_RXDRDY] = 1
        return self.uart.pop_byte()

    def _write_txd(self, byte: int) -> None:
        self.registers[_TXDRDY] = 1
        self.uart.send_byte(byte, 0)

    def _clear_timer(self, _: int) -> None:
        self._timer_zero = self.core.cycle_count

    def _capture_timer(self, _: int) -> None:
        registers = self.registers
        ticks = (
            registers[_TIMER0] * (self.core.cycle_count - self._timer_zero) >> registers[_TIMER0 + _PRESCALER]
        )
        registers[_TIMER0 + _CC] = ticks % (1 << _TIMER_BITS[registers[_TIMER0 + _BITMODE] & 3])


CHIP = Microbit
