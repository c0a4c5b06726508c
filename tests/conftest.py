from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import evolith
from evolith.data.fsm.kiss2 import parse_kiss2
from support.logs import QUICK_SEARCH, generate_sensor_table, generate_tank_log
from support.machines import generate_kiss2

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def counter():
    return evolith.evolve("counter3")


@pytest.fixture(scope="session")
def bit_machine():
    return evolith.evolve(parse_kiss2(generate_kiss2(7, 3, 2)), effort=0.2)


@pytest.fixture(scope="session")
def vending():
    return evolith.evolve(Path(__file__).parent.parent / "examples/vending-machine/vending.csv")


@pytest.fixture(scope="session")
def table_model():
    return evolith.evolve(
        generate_sensor_table(500), target=["flow", "loss"], max_instructions=700, **QUICK_SEARCH
    )


@pytest.fixture(scope="session")
def series_model():
    return evolith.evolve(
        generate_tank_log(700), target="level", lags=3, free_run=True, max_instructions=400, **QUICK_SEARCH
    )


@pytest.fixture
def rng():
    return np.random.default_rng(0)
