"""The Pico's RP2040: the start of boot2, the crystal, clocks, resets, UART0, the timer and pins."""

from typing import override

from evolith.errors import EvolithError
from evolith_firmware.artifacts import BOOT2_BYTES, append_boot2_crc
from evolith_firmware.boards import Board
from evolith_sim.chip import is_link_baud
from evolith_sim.cortex_m import VTOR, CortexM

_SSI, _CLOCKS, _RESETS, _IO, _PADS = 0x1800_0000, 0x4000_8000, 0x4000_C000, 0x4001_4000, 0x4001_C000
_XOSC, _UART, _TIMER, _WATCHDOG, _SIO = 0x4002_4000, 0x4003_4000, 0x4005_4000, 0x4005_8000, 0xD000_0000
_REF_CTRL, _REF_SELECTED, _SYS_CTRL, _PERI_CTRL = (_CLOCKS + offset for offset in (0x30, 0x38, 0x3C, 0x48))
_DR, _FR, _IBRD, _FBRD, _LCR_H, _CR, _IMSC = (
    _UART + offset for offset in (0, 0x18, 0x24, 0x28, 0x2C, 0x30, 0x38)
)
_RESET_DONE, _XOSC_STATUS, _TIMERAWL, _TICK = _RESETS + 8, _XOSC + 4, _TIMER + 0x28, _WATCHDOG + 0x2C
_IN, _OUT, _OE = _SIO + 4, _SIO + 0x10, _SIO + 0x20
_RESET_BITS, _ALL_RESETS = {_IO: 1 << 5, _PADS: 1 << 8, _TIMER: 1 << 21, _UART: 1 << 22}, 0x01FF_FFFF
_SERIAL_READ = {_SSI: 0x001F_0300, _SSI + 0x04: 0, _SSI + 0x08: 1, _SSI + 0xF4: 0x0300_0218}
_XOSC_ON, _RXFE, _TXFF, _RECEIVE_INTERRUPTS, _PULL_UP_INPUT = 0x00FA_BAA0, 1 << 4, 1 << 5, 0x50, 0x48
_UART_IRQ, _OUTPUT_PINS, _BUTTON_PIN, _FIFO_BYTES = 20, range(2, 10), 15, 32


class Pico(CortexM):
    """The RP2040 of `board`, with the program `flash`."""

    def __init__(self, board: Board, flash: bytes) -> None:
        if (actual := flash[:BOOT2_BYTES]) != (expected := append_boot2_crc(flash)):
            raise EvolithError(
                f"the emulated {board.name}'s boot ROM rejects the image: "
                f"boot2's checksum must be {expected[-4:].hex()}, got {actual[-4:].hex()}"
            )
        pages = [_SSI, _CLOCKS, _RESETS, _IO, _PADS, _XOSC, _UART, _TIMER, _WATCHDOG, _SIO]
        super().__init__(board, flash, pages, _FIFO_BYTES, _FIFO_BYTES // 2)
        # The state in which the boot ROM starts boot2.
        boot2 = board.ram_start + board.ram_bytes - BOOT2_BYTES
        self.core.load_ram_code(boot2, flash[:BOOT2_BYTES])
        self.core.set_entry_point(boot2, boot2)
        registers = self.registers
        registers.update({VTOR: 0, _RESETS: _ALL_RESETS})
        self.read_handlers = {
            _XOSC_STATUS: lambda: (registers[_XOSC] == _XOSC_ON) << 31,
            _REF_SELECTED: lambda: 1 << (registers[_REF_CTRL] & 3),
            _RESET_DONE: lambda: registers[_RESETS] ^ _ALL_RESETS,
            _DR: self.uart.pop_byte,
            _FR: self._read_uart_flags,
            _TIMERAWL: self._read_timer,
            _IN: self._read_input_pins,
        }
        self.write_handlers |= {
            _DR: lambda byte: self.uart.send_byte(byte, _FIFO_BYTES),
            _LCR_H: self._latch_divisor,
        }
        self._divisor = 0.0

    @override
    def write_register(self, address: int, value: int) -> None:
        if not self.registers[_RESETS] & _RESET_BITS.get(address & ~0xFFF, 0):
            super().write_register(address, value)

    @override
    def check_configuration(self) -> dict[str, bool]:
        registers = self.registers
        return {
            "map the flash in boot2": all(
                registers[offset] == expected for offset, expected in _SERIAL_READ.items()
            ),
            "move the vector table to flash": registers[VTOR] == self.board.flash_start + BOOT2_BYTES,
            "start the crystal": registers[_XOSC] == _XOSC_ON,
            "run from the crystal": (registers[_REF_CTRL], registers[_SYS_CTRL]) == (2, 0),
            "start the peripherals' clock": registers[_PERI_CTRL] == 1 << 11,
            "take the pins, timer and UART out of reset": not registers[_RESETS] & sum(_RESET_BITS.values()),
            "route UART0 to GP0 and GP1": self._get_pin_function(0) == self._get_pin_function(1) == 2,
            "set 115,200 baud, 8N1": is_link_baud(self.board.clock_hertz, self._divisor)
            and registers[_LCR_H] == 0x70,
            "start the UART": registers[_CR] == 0x301,
        }

    @override
    def read_output_pins(self) -> list[bool]:
        high = self.registers[_OUT] & self.registers[_OE]
        return [self._get_pin_function(pin) == 5 and high >> pin & 1 == 1 for pin in _OUTPUT_PINS]

    @override
    def get_uart_vector(self) -> int | None:
        unmasked = self.registers[_IMSC] & _RECEIVE_INTERRUPTS == _RECEIVE_INTERRUPTS
        return self.get_irq_vector(_UART_IRQ) if unmasked else None

    def _get_pin_function(self, pin: int) -> int:
        return self.registers[_IO + 8 * pin + 4]

    def _read_uart_flags(self) -> int:
        full = not self.uart.can_send(_FIFO_BYTES, polling=not self.core.is_in_handler)
        return (not self.uart.has_byte()) * _RXFE | full * _TXFF

    def _latch_divisor(self, _: int) -> None:
        self._divisor = 16 * self.registers[_IBRD] + self.registers[_FBRD] / 4

    def _read_timer(self) -> int:
        enabled, cycles = divmod(self.registers[_TICK], 1 << 9)
        return self.core.cycle_count // cycles if enabled and cycles else 0

    def _read_input_pins(self) -> int:
        pulled_up = self.registers[_PADS + 4 * _BUTTON_PIN + 4] & _PULL_UP_INPUT == _PULL_UP_INPUT
        return (pulled_up and not self.is_button_pressed) << _BUTTON_PIN


CHIP = Pico
