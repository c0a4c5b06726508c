import numpy as np
import pytest

import evolith
from evolith.model import Operation
from evolith.model.analysis import count_operations
from evolith.model.stimulus import generate_stress_requests
from evolith_firmware.boards import BOARDS
from evolith_firmware.cost import measure_firmware_cost, read_cost_table
from evolith_firmware.harness import CompiledModel
from support.boards import MICROBIT, NUCLEO_F411RE, PICO, UNO, is_avr
from support.c_networks import UNIT_KINDS, generate_network, generate_threshold_machine
from support.compilers import count_instructions, get_gcc_command
from support.logs import QUICK_SEARCH, generate_sensor_table
from support.random_models import MODEL_KINDS, generate_random_model

MODELS = [
    *(generate_random_model(1, kind) for kind in MODEL_KINDS),
    generate_network(1, 60),
    generate_network(4, 12, lags=4),
    generate_threshold_machine(0, 32),
]


def compute_step_costs(requests, counts):
    """Return each step's entry of `counts` plus the maximum for an observe."""
    by_operation = {operation: [] for operation in Operation}
    for request, count in zip(requests, counts, strict=True):
        by_operation[request.operation].append(count)
    return [count + max(by_operation[Operation.OBSERVE], default=0) for count in by_operation[Operation.STEP]]


@pytest.mark.parametrize("model", MODELS)
def test_longest_path_is_tight_upper_bound(model):
    requests = generate_stress_requests(model, 100)
    max_count = max(compute_step_costs(requests, count_instructions(model, MICROBIT, "speed", requests)))
    assert max_count <= measure_firmware_cost(model, MICROBIT, "speed").instructions <= 1.15 * max_count


@pytest.mark.parametrize("compiler", [None, get_gcc_command(MICROBIT)])
@pytest.mark.parametrize("model", MODELS)
def test_size_mode_instruction_count_is_constant(model, compiler):
    requests = generate_stress_requests(model, 30)
    counts = CompiledModel(model, MICROBIT, "size", compiler).count_instructions(requests)
    [step_cost] = set(compute_step_costs(requests, counts))
    assert step_cost <= measure_firmware_cost(model, MICROBIT, "size", compiler).instructions <= step_cost + 4


@pytest.mark.parametrize("unit", UNIT_KINDS)
def test_gcc_cost_is_within_15_percent_of_bundled_compiler(unit):
    model = generate_network(7, 30, [unit])
    bundled_cost, gcc_cost = (
        measure_firmware_cost(model, MICROBIT, "speed", compiler)
        for compiler in (None, get_gcc_command(MICROBIT))
    )
    assert gcc_cost.instructions <= 1.15 * bundled_cost.instructions
    assert gcc_cost.flash_bytes <= 1.15 * bundled_cost.flash_bytes


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("board", [NUCLEO_F411RE, UNO, PICO], ids=lambda board: board.name)
def test_cost_is_tight_upper_bound_on_other_boards(board, optimize):
    for model in (
        generate_random_model(1, "table"),
        generate_network(4, 12, lags=4),
        generate_threshold_machine(0, 16),
    ):
        requests = generate_stress_requests(model, 40)
        max_count = max(compute_step_costs(requests, count_instructions(model, board, optimize, requests)))
        assert max_count <= measure_firmware_cost(model, board, optimize).instructions <= 1.15 * max_count


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("board", [NUCLEO_F411RE, UNO], ids=lambda board: board.name)
def test_cost_model_and_gcc_approximate_measured_cost(board, optimize):
    model = generate_network(1001, 24)
    cost = measure_firmware_cost(model, board, optimize)
    assert np.dot(read_cost_table(board, optimize), count_operations(model.program)) == pytest.approx(
        cost, rel=0.25
    )
    # avr-gcc shifts and compares 32-bit values less well than the bundled compiler.
    max_ratio = 1.3 if is_avr(board) else 1.15
    assert (
        max(np.divide(measure_firmware_cost(model, board, optimize, get_gcc_command(board)), cost))
        <= max_ratio
    )


@pytest.mark.parametrize("board", ["uno", "nucleo-f411re"])
def test_budget_reserves_margin_for_gcc(board):
    budget = {"uno": 1_500, "nucleo-f411re": 200}[board]
    model = evolith.evolve(
        generate_sensor_table(300), target="flow", board=board, max_instructions=budget, **QUICK_SEARCH
    )
    assert (
        measure_firmware_cost(model, BOARDS[board], "speed", get_gcc_command(BOARDS[board])).instructions
        <= 1.15 * budget
    )
    assert model.evaluation.cost.instructions > budget / 2
