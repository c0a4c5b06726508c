"""An adapted model keeps what the old one knew, only where the new rows are absent."""

import numpy as np
import pytest

import evolith
from evolith.data.dataset import Dataset
from evolith.metrics import compute_rmse
from evolith.modular.rehearsal import prepend_rehearsal_rows

SEARCH_OPTIONS = {"effort": 0.03, "workers": 1}


def generate_curve(low, high, row_count, offset=0.0):
    rng = np.random.default_rng(row_count)
    x = rng.uniform(low, high, row_count)
    return {"x": x, "y": np.sin(x) + 0.3 * x + offset + rng.normal(0, 0.02, row_count)}


def measure_error(model, table):
    return compute_rmse(model.predict(table).ravel() - table["y"])


def build_dataset(table):
    return Dataset(("x",), ("y",), table["x"][:, None], table["y"][:, None], np.arange(len(table["x"])) == 0)


@pytest.fixture(scope="module")
def old_model():
    return evolith.evolve(generate_curve(0, 10, 600), target="y", **SEARCH_OPTIONS)


def test_rehearsal_keeps_the_old_range(old_model):
    model = evolith.evolve(generate_curve(8, 14, 400), adapt=old_model, **SEARCH_OPTIONS)
    old_rows = generate_curve(0, 8, 500)
    assert measure_error(model, old_rows) < measure_error(old_model, old_rows) + 0.015
    assert measure_error(model, generate_curve(8, 14, 500)) < 0.05
    assert model.evaluation.retention[0].rms_change < 0.03


def test_loss_is_measured_without_rehearsal(old_model):
    model = evolith.evolve(generate_curve(8, 14, 400), adapt=old_model, rehearse=False, **SEARCH_OPTIONS)
    error = measure_error(model, generate_curve(0, 8, 500))
    assert error > 0.2
    assert model.evaluation.retention[0].rms_change == pytest.approx(error, rel=0.25)


@pytest.mark.parametrize("row_count", [3, 5, 8, 30, 500])
def test_sparse_rows_that_cover_the_range_are_not_rehearsed(old_model, row_count):
    dataset = build_dataset(generate_curve(0, 10, row_count, offset=0.5))
    assert prepend_rehearsal_rows(dataset, old_model, seed=0).rehearsal_row_count == 0


def test_interior_gap_is_rehearsed(old_model):
    table = generate_curve(0, 10, 500)
    table = {name: values[np.abs(table["x"] - 5) > 3] for name, values in table.items()}
    dataset = prepend_rehearsal_rows(build_dataset(table), old_model, seed=0)
    x = dataset.inputs[: dataset.rehearsal_row_count]
    assert (x.min(), x.max()) == pytest.approx((2.2, 7.8), abs=0.3)


def generate_log(low, high, seed):
    rng = np.random.default_rng(seed)
    x, y = np.repeat(rng.uniform(low, high, 120), 8), np.zeros(960)
    for step in range(1, len(x)):
        y[step] = 0.7 * y[step - 1] + np.sin(x[step] / 2) + rng.normal(0, 0.01)
    return {"x": x, "y": y}


def test_series_is_rehearsed_on_simulated_runs():
    old_model = evolith.evolve(generate_log(0, 10, 0), target="y", lags=1, **SEARCH_OPTIONS)
    kept, lost = (
        evolith.evolve(generate_log(8, 14, 1), adapt=old_model, rehearse=rehearse, **SEARCH_OPTIONS)
        for rehearse in (True, False)
    )
    assert kept.evaluation.retention[0].rms_change < 0.05 < lost.evaluation.retention[0].rms_change


@pytest.mark.parametrize("levels", [(0, 1), (2.5, 7.3), (1, 2, 3)])
def test_only_an_absent_level_of_a_discrete_input_is_rehearsed(rng, levels):
    x = rng.choice(levels, 90).astype(float)
    table = {"x": x, "y": 2 * x + rng.normal(0, 0.02, 90)}
    model = evolith.evolve(table, target="y", **SEARCH_OPTIONS)
    assert prepend_rehearsal_rows(build_dataset(table), model, seed=0).rehearsal_row_count == 0
    highest = {name: values[x == levels[-1]] for name, values in table.items()}
    assert prepend_rehearsal_rows(build_dataset(highest), model, seed=0).inputs.min() == pytest.approx(
        levels[0], abs=0.01
    )
