"""The Nucleo's STM32F411 on its internal oscillator: clock gates, USART2, TIM2, port A and the button."""

from typing import override

from evolith_firmware.boards import Board
from evolith_sim.chip import is_link_baud
from evolith_sim.cortex_m import CortexM

_CFGR, _AHB1ENR, _APB1ENR = 0x4002_3808, 0x4002_3830, 0x4002_3840
_TIM2, _USART2, _GPIOA, _GPIOC = 0x4000_0000, 0x4000_4400, 0x4002_0000, 0x4002_0800
_CNT = _TIM2 + 0x24
_SR, _DR, _BRR, _CR1, _CR2 = range(_USART2, _USART2 + 20, 4)
_MODER, _ODR, _BSRR, _AFRL, _IDR_C = _GPIOA, _GPIOA + 0x14, _GPIOA + 0x18, _GPIOA + 0x20, _GPIOC + 0x10
_CLOCK_GATES = {_TIM2: (_APB1ENR, 0), _USART2: (_APB1ENR, 17), _GPIOA: (_AHB1ENR, 0), _GPIOC: (_AHB1ENR, 2)}
_RXNE, _TXE, _RXNEIE, _UART_ENABLED, _NOT_8N1 = 1 << 5, 1 << 7, 1 << 5, 0x200C, 0x9400
_USART2_IRQ, _OUTPUT_PINS, _BUTTON_PIN = 38, range(5, 11), 13


class Nucleo(CortexM):
    """The STM32F411 of `board`, with the program `flash`."""

    def __init__(self, board: Board, flash: bytes) -> None:
        super().__init__(board, flash, [0x4000_0000, 0x4000_4000, 0x4002_0000, 0x4002_3000], 1, 1)
        self.read_handlers = {
            _SR: self._read_uart_status,
            _DR: self.uart.pop_byte,
            _CNT: lambda: self.registers[_TIM2] & 1 and self.core.cycle_count - self._timer_zero,
            _IDR_C: lambda: (self._is_clocked(_GPIOC) and not self.is_button_pressed) << _BUTTON_PIN,
        }
        self.write_handlers |= {
            _DR: lambda byte: self.uart.send_byte(byte, 1),
            _BSRR: lambda bits: self.write_register(
                _ODR, self.registers[_ODR] & ~(bits >> 16) | bits & 0xFFFF
            ),
            _CNT: self._set_timer,
        }
        self._timer_zero = 0

    @override
    def write_register(self, address: int, value: int) -> None:
        if self._is_clocked(address & ~0x3FF):
            super().write_register(address, value)

    @override
    def check_configuration(self) -> dict[str, bool]:
        registers = self.registers
        routed = [
            registers[_MODER] >> 2 * pin & 3 == 2 and registers[_AFRL] >> 4 * pin & 15 == 7 for pin in (2, 3)
        ]
        is_8n1 = not registers[_CR1] & _NOT_8N1 and not registers[_CR2]
        return {
            "run from the undivided 16 MHz clock": not registers[_CFGR],
            "turn on the clocks of port A, USART2 and TIM2": all(
                map(self._is_clocked, (_GPIOA, _USART2, _TIM2))
            ),
            "route USART2 to PA2 and PA3": all(routed),
            "set 115,200 baud, 8N1": is_link_baud(self.board.clock_hertz, registers[_BRR]) and is_8n1,
            "start the UART": registers[_CR1] & _UART_ENABLED == _UART_ENABLED,
        }

    @override
    def read_output_pins(self) -> list[bool]:
        registers = self.registers
        return [
            registers[_MODER] >> 2 * pin & 3 == 1 and registers[_ODR] >> pin & 1 == 1 for pin in _OUTPUT_PINS
        ]

    @override
    def get_uart_vector(self) -> int | None:
        return self.get_irq_vector(_USART2_IRQ) if self.registers[_CR1] & _RXNEIE else None

    def _is_clocked(self, peripheral: int) -> bool:
        if peripheral not in _CLOCK_GATES:
            return True
        register, bit = _CLOCK_GATES[peripheral]
        return bool(self.registers[register] >> bit & 1)

    def _read_uart_status(self) -> int:
        received = self.uart.has_byte()
        return received * _RXNE | self.uart.can_send(1, polling=not self.core.is_in_handler) * _TXE

    def _set_timer(self, count: int) -> None:
        self._timer_zero = self.core.cycle_count - count


CHIP = Nucleo
