"""The cost of a model on a microcontroller: measured from compiled code, or estimated from coefficients."""

import json
from collections.abc import Sequence
from contextlib import suppress
from graphlib import CycleError

from evolith.model import Cost, CostCoefficients, CostTable, Model, Operation, OptimizeMode, Request
from evolith.model.stimulus import generate_stress_requests
from evolith_firmware.architectures import CPUS, get_architecture
from evolith_firmware.boards import Board
from evolith_firmware.control_flow import ControlFlowAnalysis
from evolith_firmware.harness import CompiledModel

_SAMPLED_STEP_COUNT = 50
_MAX_GCC_COST_RATIO = 1.15


def read_cost_table(board: Board, optimize: OptimizeMode) -> CostTable:
    """Return the cost coefficients for the CPU of `board` in mode `optimize`."""
    table = json.loads(CPUS[board.cpu].cost_table_path.read_bytes())[optimize]
    return CostTable(CostCoefficients(**table["instructions"]), CostCoefficients(**table["flash_bytes"]))


def compute_budget_fractions(board: Board, optimize: OptimizeMode) -> tuple[float, ...]:
    """Return the usable fractions of the instruction and flash budgets on `board` in mode `optimize`.

    They keep a build with gcc within 15% of each budget.
    """
    ratios = CPUS[board.cpu].gcc_cost_ratios if optimize == "speed" else None
    return tuple(_MAX_GCC_COST_RATIO / ratio for ratio in ratios) if ratios else (1, 1)


def measure_firmware_cost(
    model: Model, board: Board, optimize: OptimizeMode, compiler: Sequence[str] | None = None
) -> Cost:
    """Compile `model` for `board` in mode `optimize`, and return its cost.

    That is the longest path through a step plus its observe, and the flash size of the integer functions
    and tables. `compiler` is a gcc command that replaces the bundled compiler.
    """
    compiled = CompiledModel(model, board, optimize, compiler)
    architecture = get_architecture(board.cpu)
    analysis, entry_addresses = ControlFlowAnalysis(compiled.image, architecture), compiled.entry_addresses
    instruction_count = 0
    if optimize == "speed":
        # avr-gcc compiles some shifts to loops, and such code must be measured by execution.
        with suppress(CycleError):
            instruction_count = analysis.compute_longest_path(entry_addresses[Operation.STEP])
    if not instruction_count:
        # In `size` mode the path is independent of the inputs, except with avr-gcc, so one step suffices.
        steps = [Request(Operation.STEP, (0,) * len(model.inputs))]
        if compiler and architecture.has_data_dependent_gcc_code:
            requests = generate_stress_requests(model, _SAMPLED_STEP_COUNT)
            steps += [request for request in requests if request.operation == Operation.STEP]
        instruction_count = max(compiled.count_instructions(steps))
    if Operation.OBSERVE in entry_addresses:
        instruction_count += analysis.compute_longest_path(entry_addresses[Operation.OBSERVE])
    return Cost(instruction_count, len(compiled.image.flash))
