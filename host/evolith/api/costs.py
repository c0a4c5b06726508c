"""The cost of one model on every board, for the report."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NotRequired, TypedDict

from evolith.api.optimize import resolve_c_optimize, resolve_hdl_optimize
from evolith.caches import configure_caches
from evolith.errors import InputError
from evolith.model import Cost, Model, OptimizeMode
from evolith_firmware import cost
from evolith_firmware.boards import BOARDS, Board
from evolith_firmware.build import Firmware, build_firmware
from evolith_hdl import cost as hdl_cost
from evolith_hdl.fpga.boards import FPGAS, Fpga

# The report imports this module before matplotlib, which chooses its cache directory on import.
configure_caches()


class MicrocontrollerCost(TypedDict):
    """A model's cost on a microcontroller, or in `refusal` the reason that it cannot be built."""

    board: Board
    refusal: str | None
    firmware: NotRequired[Firmware]
    cost: NotRequired[Cost]


class FpgaCost(TypedDict):
    """A model's cost on an FPGA, in clock cycles and bytes of block RAM."""

    board: Fpga
    optimize: OptimizeMode
    cost: Cost


class BoardCosts(TypedDict):
    """A model's cost on each board."""

    microcontrollers: list[MicrocontrollerCost]
    fpgas: list[FpgaCost]


def measure_board_costs(model: Model) -> BoardCosts:
    """Return the cost of `model` on each board, in the mode that `build` would choose.

    Firmware is compiled, and an FPGA core's cost is read from its schedule.
    """
    with ThreadPoolExecutor(len(BOARDS)) as pool:
        microcontrollers = pool.map(partial(_measure_on_microcontroller, model), BOARDS.values())
        optimize = resolve_hdl_optimize(model, None)
        core_cost = hdl_cost.measure(model, optimize)
        fpgas: list[FpgaCost] = [
            {"board": board, "optimize": optimize, "cost": core_cost} for board in FPGAS.values()
        ]
        return {"microcontrollers": list(microcontrollers), "fpgas": fpgas}


def _measure_on_microcontroller(model: Model, board: Board) -> MicrocontrollerCost:
    try:
        with TemporaryDirectory(prefix="evolith-") as directory:
            firmware = build_firmware(model, board, Path(directory), resolve_c_optimize(model, None))
    except InputError as error:
        return {"board": board, "refusal": str(error)}
    model_cost = cost.measure_firmware_cost(model, board, firmware.optimize)
    return {"board": board, "refusal": None, "firmware": firmware, "cost": model_cost}
