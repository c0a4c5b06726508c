"""The supported CPUs. Each has an architecture module here and a cost table under `costs/`."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from evolith_firmware.architectures.base import Architecture


class Cpu(NamedTuple):
    """What building for a CPU, and estimating costs on it, depend on."""

    architecture: str
    """The module of this package that defines its `ARCHITECTURE`."""
    cost_table: str
    gcc_cost_ratios: tuple[float, float] | None = None
    """The largest measured ratios of gcc's instruction count and flash size to the bundled compiler's.

    They apply to `speed` mode, and are given only where they exceed 1.15.
    """

    @property
    def cost_table_path(self) -> Path:
        """The cost coefficients that tests/benchmarks/c_costs.py fitted."""
        return Path(__file__).parent / "costs" / f"{self.cost_table}.json"


# The keys are gcc's names.
CPUS = {
    "cortex-m0": Cpu("thumb", "cortex-m0"),
    # The Cortex-M0+ has the instruction set of the Cortex-M0.
    "cortex-m0plus": Cpu("thumb", "cortex-m0"),
    "cortex-m4": Cpu("thumb", "cortex-m4", gcc_cost_ratios=(1.22, 1.18)),
    "atmega328p": Cpu("avr", "atmega328p", gcc_cost_ratios=(1.30, 1.24)),
}


def get_architecture(cpu: str) -> Architecture:
    """Return the architecture of `cpu`. Its module is imported on first use, since emulators load slowly."""
    architecture: Architecture = import_module(f"{__name__}.{CPUS[cpu].architecture}").ARCHITECTURE
    return architecture
