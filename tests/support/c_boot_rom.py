"""rp2040py's RP2040 with the real boot ROM: a check that shares no code with our own board model."""

from rp2040py.device.bootrom import BOOTROM_B1
from rp2040py.device.load_flash import load_uf2
from rp2040py.rp2040 import RP2040
from rp2040py.utils.logging import ConsoleLogger, LogLevel

_MAX_INSTRUCTIONS = 1_000_000


class BootRomPico:
    def __init__(self, artifact):
        self.chip = RP2040()
        self.chip.logger = ConsoleLogger(LogLevel.ERROR, True)
        self.chip.load_bootrom(BOOTROM_B1)
        load_uf2(artifact, self.chip)
        # The board pulls the flash's chip select up, unless BOOTSEL is held.
        self.chip.qspi[1].set_input_value(True)
        self._sent = bytearray()
        self.chip.uart[0].on_byte = self._sent.append
        self._run_until_asleep()

    @property
    def runs_from_flash(self):
        return self.chip.core.pc >> 28 == 1

    def exchange(self, data):
        for start in range(0, len(data), 16):
            for byte in data[start : start + 16]:
                self.chip.uart[0].feed_byte(byte)
            self._run_until_asleep()
        sent = bytes(self._sent)
        self._sent.clear()
        return sent

    def _run_until_asleep(self):
        core, clock = self.chip.core, self.chip.clock
        for _ in range(_MAX_INSTRUCTIONS):
            clock.tick(8 * core.execute_instruction())
            if core.waiting and self.runs_from_flash:
                return
