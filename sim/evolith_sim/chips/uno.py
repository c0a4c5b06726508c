"""The Uno's ATmega328P, started as its bootloader would: the USART, two timers, port B and a button."""

from typing import override

from evolith_firmware.architectures.avr_core import AvrCore
from evolith_firmware.boards import Board
from evolith_sim.chip import Chip, is_link_baud

_DDRB, _PORTB, _PIND, _PORTD, _TIFR1, _TCCR0B, _SMCR = 0x24, 0x25, 0x29, 0x2B, 0x36, 0x45, 0x53
_CLKPR, _PRR, _TIMSK0, _TCCR1B, _TCNT1L, _TCNT1H = 0x61, 0x64, 0x6E, 0x81, 0x84, 0x85
_UCSR0A, _UCSR0B, _UCSR0C, _UBRR0L, _UBRR0H, _UDR0 = 0xC0, 0xC1, 0xC2, 0xC4, 0xC5, 0xC6
_U2X, _UDRE, _RXC, _RXCIE, _UART_ENABLED, _FRAME_8N1 = 1 << 1, 1 << 5, 1 << 7, 1 << 7, 0x18, 6
_TIMER0_OVERFLOW, _USART_RX, _BUTTON_PIN = 16, 18, 2
_PRESCALERS = {1: 1, 2: 8, 3: 64, 4: 256, 5: 1024}


class Uno(Chip):
    """The ATmega328P of `board`, with the program `flash`."""

    def __init__(self, board: Board, flash: bytes) -> None:
        core = AvrCore(flash, board.ram_bytes)
        super().__init__(board, core, fifo_depth=2, fifo_trigger=1)
        core.attach_peripherals(self.read_register, self.write_register)
        registers, uart = self.registers, self.uart
        registers[_UCSR0C] = _FRAME_8N1
        self.read_handlers = {
            _UCSR0A: lambda: uart.can_send(1) * _UDRE | uart.has_byte() * _RXC | registers[_UCSR0A] & _U2X,
            _UDR0: uart.pop_byte,
            _TCNT1L: self._latch_timer,
            _TIFR1: lambda: self._get_timer_ticks() > 0xFFFF,
            _PIND: lambda: registers[_PORTD] & ~(self.is_button_pressed << _BUTTON_PIN),
        }
        self.write_handlers = {_UDR0: lambda byte: uart.send_byte(byte, 1), _TCNT1L: self._set_timer}
        self._timer_start_cycle = self._timer_start_value = 0

    @override
    def check_configuration(self) -> dict[str, bool]:
        registers = self.registers
        cycles_per_bit = 8 if registers[_UCSR0A] & _U2X else 16
        divisor = ((registers[_UBRR0H] << 8 | registers[_UBRR0L]) + 1) * cycles_per_bit
        is_8n1 = registers[_UCSR0C] == _FRAME_8N1
        return {
            "keep the 16 MHz clock on and undivided": not registers[_CLKPR] and not registers[_PRR],
            "set 115,200 baud, 8N1": is_link_baud(self.board.clock_hertz, divisor) and is_8n1,
            "start the UART on D0 and D1": registers[_UCSR0B] & _UART_ENABLED == _UART_ENABLED,
            "choose the idle sleep, the only one that the UART ends": registers[_SMCR] == 1,
        }

    @override
    def read_output_pins(self) -> list[bool]:
        high = self.registers[_DDRB] & self.registers[_PORTB]
        return [high >> pin & 1 == 1 for pin in reversed(range(6))]

    @override
    def get_uart_vector(self) -> int | None:
        return _USART_RX if self.registers[_UCSR0B] & _RXCIE else None

    @override
    def get_tick_interrupt(self) -> tuple[int, int] | None:
        prescaler = _PRESCALERS.get(self.registers[_TCCR0B])
        return (_TIMER0_OVERFLOW, 256 * prescaler) if prescaler and self.registers[_TIMSK0] & 1 else None

    def _get_timer_ticks(self) -> int:
        prescaler = _PRESCALERS.get(self.registers[_TCCR1B])
        elapsed_ticks = (self.core.cycle_count - self._timer_start_cycle) // prescaler if prescaler else 0
        return self._timer_start_value + elapsed_ticks

    def _latch_timer(self) -> int:
        self.registers[_TCNT1H], low = divmod(self._get_timer_ticks() & 0xFFFF, 256)
        return low

    def _set_timer(self, low: int) -> None:
        self._timer_start_cycle = self.core.cycle_count
        self._timer_start_value = self.registers[_TCNT1H] << 8 | low


CHIP = Uno
