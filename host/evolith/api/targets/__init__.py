"""The boards that Evolith builds for, microcontrollers and FPGAs, behind the `Target` protocol."""

from evolith.api.targets.base import Target
from evolith.api.targets.fpga import FpgaTarget
from evolith.api.targets.microcontroller import MicrocontrollerTarget
from evolith.caches import configure_caches
from evolith.errors import InputError
from evolith_firmware.boards import BOARDS
from evolith_hdl.fpga.boards import FPGAS

# Targets run Yosys and compilers, which need writable caches.
configure_caches()

DEFAULT_BOARD = "microbit"
TARGETS: dict[str, Target] = {
    **{name: MicrocontrollerTarget(board) for name, board in BOARDS.items()},
    **{name: FpgaTarget(board) for name, board in FPGAS.items()},
}


def get_target(name: str) -> Target:
    """Return the target of the board `name`, which is case-insensitive."""
    if name.lower() not in TARGETS:
        raise InputError(f"there is no board {name!r}; the boards are {', '.join(TARGETS)}")
    return TARGETS[name.lower()]
