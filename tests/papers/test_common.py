import threading
from dataclasses import replace

import numpy as np
import pytest

from evolith.data.dataset import prepare_dataset
from evolith.data.tables.reader import create_table
from evolith.errors import InputError
from evolith.execution import RunOptions
from evolith.model import Autoregressive, CostModel, Provenance, Stateless
from evolith.modular.candidates import CandidateCompiler
from evolith.modular.paper import common
from evolith.modular.paper.coevolution import Coevolution, Settings
from evolith.modular.problem import Problem
from evolith.modular.rollouts import RolloutWindows
from evolith.modular.samples import ForwardPass
from evolith.reproduction.modular_rbf.tasks import load_task_splits
from evolith_firmware.cost import read_cost_table
from support.boards import MICROBIT
from support.logs import generate_sensor_table, generate_tank_log

COST_TABLE = read_cost_table(MICROBIT, "speed")
SHORT_SETTINGS = Settings(generations=3, epochs=20)


def build_table_problem(noise_columns=0):
    noise = {f"n{i}": np.random.default_rng(i).random(300) for i in range(noise_columns)}
    return Problem(
        prepare_dataset([create_table(noise | generate_sensor_table(300))], targets=["flow", "loss"]),
        Stateless(),
        0,
        True,
    )


def build_series_problem(**options):
    dataset = prepare_dataset([create_table(generate_tank_log(300))], targets=["level"], series=True)
    return Problem(dataset, Autoregressive(2, **options), 0, True)


def run_search(problem, run_options=None, **search_options):
    space = problem.build_space(COST_TABLE)
    return common.search(
        problem, space, Provenance(**search_options), run_options or RunOptions(), SHORT_SETTINGS
    )[0]


@pytest.mark.parametrize("problem", [build_table_problem(), build_table_problem(30), build_series_problem()])
def test_pareto_front_is_scored_on_validation_rows_and_lowers_to_integers(problem):
    pareto_front = run_search(problem)
    validation = problem.build_samples(
        RolloutWindows(common.split_rows(problem, np.random.default_rng(0))[1])
    )
    for system in pareto_front:
        error = ForwardPass(system.network, validation).squared_error / validation.targets.size
        assert system.error == pytest.approx(error, rel=1e-3)
    assert [s.instructions for s in pareto_front] == sorted(s.instructions for s in pareto_front)
    assert pareto_front[-1].error < 0.5 * pareto_front[0].error
    compiler = CandidateCompiler(
        problem, problem.build_space(COST_TABLE), CostModel("microbit", "speed", COST_TABLE, None, None)
    )
    assert compiler.lower_system(pareto_front[-1]).error < 1.05 * pareto_front[-1].error


def test_seed_determines_result():
    errors = [run_search(build_table_problem(), seed=seed)[-1].error for seed in (1, 1, 2)]
    assert errors[0] == errors[1] != errors[2]


def test_pareto_front_respects_instruction_budget():
    pareto_front = run_search(build_table_problem(), max_instructions=500)
    assert len(pareto_front) > 1 and pareto_front[-1].instructions <= 500


def test_stop_returns_constant_model_and_time_limit_overrides_effort():
    stop = threading.Event()
    stop.set()
    assert [s.network.fan_in.sum() for s in run_search(build_table_problem(), RunOptions(stop=stop))] == [0]
    assert len(run_search(build_table_problem(), RunOptions(time_limit=0.01), effort=1e6)) > 1


def test_series_validates_on_latest_rows_and_rejects_multistep_modes(rng):
    training, validation = common.split_rows(build_series_problem(), rng)
    assert training.max() < validation.min() <= validation.max() < build_series_problem().held_out_rows.min()
    for options in ({"horizon": 3}, {"free_run": True}):
        with pytest.raises(InputError, match="one step"):
            run_search(build_series_problem(**options))


def create_coevolution(rng, **settings):
    rows = load_task_splits("product")
    return Coevolution(rows.training, rows.validation, replace(SHORT_SETTINGS, epochs=1, **settings), rng)


def test_module_fitness_counts_appearances_in_last_ten_generations(rng):
    # With so few modules all stay in use, so none is replaced and loses its count.
    evolution, history = create_coevolution(rng, module_population=3), []
    for _ in range(12):
        history.append([pointer for system in evolution.systems for pointer in system.pointers])
        scored = evolution.run_generation()
    np.testing.assert_array_equal(evolution.module_fitness, np.bincount(np.ravel(history[-10:]), minlength=3))
    assert [s.error for s in scored] == sorted(s.error for s in scored)


def test_selection_reduces_median_error(rng):
    evolution = create_coevolution(rng)
    medians = [np.median([s.error for s in evolution.run_generation()]) for _ in range(12)]
    assert medians[-1] < 0.85 * medians[0]


@pytest.mark.parametrize(
    ("settings", "varies_within_generation", "varies_across_generations", "varies_combiner"),
    [
        ({}, False, False, False),
        ({"module_count": "stages", "max_stalled_generations": 1}, False, True, False),
        ({"module_count": "mixed"}, True, True, False),
        ({"evolve_combiner": True}, False, False, True),
    ],
)
def test_each_setting_varies_only_its_own_gene(
    rng, settings, varies_within_generation, varies_across_generations, varies_combiner
):
    evolution = create_coevolution(rng, **settings)
    generations = [[s.learner.structure for s in evolution.run_generation()] for _ in range(12)]
    counts = [{len(structure.modules) for structure in generation} for generation in generations]
    assert any(len(module_counts) > 1 for module_counts in counts) == varies_within_generation
    assert (len(set.union(*counts)) > 1) == varies_across_generations
    assert (len({structure.combiner for structure in generations[-1]}) > 1) == varies_combiner
