"""The parts common to Arm chips: the vector table, the NVIC's enable bits and SysTick."""

from collections.abc import Iterable
from functools import partial

from evolith_firmware.boards import Board
from evolith_sim.chip import Chip
from evolith_sim.thumb_core import ThumbCore

_SYSTEM_CONTROL = 0xE000_E000
_SYST_CSR, _SYST_RVR, _ISER, _ICER, VTOR = (
    _SYSTEM_CONTROL + offset for offset in (0x10, 0x14, 0x100, 0x180, 0xD08)
)
_SYSTICK, _FIRST_INTERRUPT = 15, 16


class CortexM(Chip):
    """The Cortex-M chip of `board` with the program `flash` and peripherals at the addresses in `pages`.

    `fifo_depth` and `fifo_trigger` are as for `Chip`.
    """

    core: ThumbCore

    def __init__(
        self, board: Board, flash: bytes, pages: Iterable[int], fifo_depth: int, fifo_trigger: int
    ) -> None:
        super().__init__(board, ThumbCore(board, flash), fifo_depth, fifo_trigger)
        self._enabled_irqs = 0
        self.registers[VTOR] = board.flash_start
        self.core.set_entry_point(
            self.core.read_word(board.flash_start + 4), self.core.read_word(board.flash_start)
        )
        for page in (_SYSTEM_CONTROL, *pages):
            self.core.attach_peripherals(page, self.read_register, self.write_register)
        for bank in range(2):
            self.write_handlers[_ISER + 4 * bank] = partial(self._enable_irqs, 32 * bank)
            self.write_handlers[_ICER + 4 * bank] = partial(self._disable_irqs, 32 * bank)

    def get_irq_vector(self, irq: int) -> int | None:
        """Return the address of the vector of `irq`, or None while it is disabled."""
        return self.registers[VTOR] + 4 * (_FIRST_INTERRUPT + irq) if self._enabled_irqs >> irq & 1 else None

    def get_tick_interrupt(self) -> tuple[int, int] | None:
        """Return the vector and period of SysTick, or None while it is off."""
        if self.registers[_SYST_CSR] != 7:
            return None
        return self.registers[VTOR] + 4 * _SYSTICK, self.registers[_SYST_RVR] + 1

    def _enable_irqs(self, first_irq: int, bits: int) -> None:
        self._enabled_irqs |= bits << first_irq

    def _disable_irqs(self, first_irq: int, bits: int) -> None:
        self._enabled_irqs &= ~(bits << first_irq)
