import pytest

from evolith.data.dataset import prepare_dataset
from evolith.data.tables.reader import create_table
from evolith.model import Autoregressive, Stateless
from evolith.modular.problem import Problem
from evolith_firmware.cost import read_cost_table
from support.boards import MICROBIT
from support.logs import generate_sensor_table, generate_tank_log


@pytest.fixture(scope="module", params=["table", "horizon", "free run"])
def problem(request):
    if request.param == "table":
        return Problem(
            prepare_dataset([create_table(generate_sensor_table(300))], targets=["flow", "loss"]),
            Stateless(),
            0,
            True,
        )
    dataset = prepare_dataset([create_table(generate_tank_log(200))], targets=["level"], series=True)
    return Problem(
        dataset,
        Autoregressive(2, 3) if request.param == "horizon" else Autoregressive(2, free_run=True),
        0,
        True,
    )


@pytest.fixture(scope="module")
def samples(problem):
    return problem.build_samples(problem.sample_windows(problem.search_rows, 1000))


@pytest.fixture(scope="module")
def space(problem):
    return problem.build_space(read_cost_table(MICROBIT, "speed"))
