"""Glitches are found, and real extremes are not called glitches."""

import numpy as np
import pytest

import evolith
from evolith.data.dataset import Dataset
from evolith.data.sentinels import find_sentinels
from evolith.modular.glitches import find_glitches

EVENT_ROWS = [50, 200, 333, 610, 800]


def find_glitch_rows(inputs, target, lags=0):
    names = tuple(f"x{index}" for index in range(inputs.shape[1]))
    dataset = Dataset(names, ("y",), inputs, target[:, None], np.arange(len(target)) == 0)
    return np.flatnonzero(find_glitches(dataset, lags)).tolist()


def generate_table(rng, row_count=1000):
    inputs = rng.uniform(1, 3, (row_count, 3))
    return inputs, 4 * inputs[:, 0] + inputs[:, 1] ** 2 + rng.normal(0, 0.05, row_count)


def simulate_lag(rng, drive, pole=0.8):
    response = np.zeros(len(drive))
    for step in range(1, len(drive)):
        response[step] = pole * response[step - 1] + drive[step - 1] + rng.normal(0, 0.02)
    return response


@pytest.mark.parametrize("size", [-6, 30, 1e9])
@pytest.mark.parametrize("row_count", [60, 1000])
def test_glitch_in_a_target_or_an_input_is_found(rng, size, row_count):
    inputs, target = generate_table(rng, row_count)
    inputs[[7, 21]] = 2 + rng.normal(0, 0.2, (2, 3))
    target[[7, 21]] = 4 * inputs[[7, 21], 0] + inputs[[7, 21], 1] ** 2
    target[7] += size
    inputs[21, 0] += size
    assert find_glitch_rows(inputs, target) == [7, 21]


def test_glitches_of_many_sizes_do_not_mask_each_other(rng):
    inputs, target = generate_table(rng)
    target[EVENT_ROWS] += [10, -40, 300, 5e3, 1e6]
    assert find_glitch_rows(inputs, target) == EVENT_ROWS


@pytest.mark.parametrize("law", [lambda x: 4 * x, np.square, np.sqrt, np.tanh, lambda x: np.exp(x / 2)])
def test_rare_events_that_follow_the_law_are_real(rng, law):
    inputs = rng.uniform(0, 2, (1000, 2))
    inputs[EVENT_ROWS, 0] = rng.uniform(8, 12, 5)
    target = law(inputs[:, 0]) + 0.2 * inputs[:, 1] + rng.normal(0, 0.02, 1000)
    assert find_glitch_rows(inputs, target) == []


@pytest.mark.parametrize("count", [1, 2, 5])
def test_rare_level_of_a_flag_is_real(rng, count):
    inputs, target = generate_table(rng)
    inputs[:, 2] = np.isin(np.arange(1000), EVENT_ROWS[:count])
    assert find_glitch_rows(inputs, target + 100 * inputs[:, 2]) == []


def test_rare_corner_of_the_inputs_is_real(rng):
    inputs = rng.random((2000, 6))
    is_corner = (inputs[:, :2] > 0.94).all(axis=1)
    assert find_glitch_rows(inputs, inputs[:, 2] + 20 * is_corner + rng.normal(0, 0.02, 2000)) == []


@pytest.mark.parametrize("row_count", [25, 100, 3000])
def test_heavy_tails_are_real(rng, row_count):
    for _ in range(5):
        inputs = np.c_[rng.lognormal(0, 2, row_count), rng.standard_t(2, row_count)]
        assert find_glitch_rows(inputs, np.log(inputs[:, 0]) + rng.standard_t(2, row_count)) == []
        assert find_glitch_rows(inputs, inputs[:, 0] * rng.lognormal(0, 0.3, row_count)) == []


def test_series_keeps_explained_and_persistent_extremes(rng):
    drive = rng.uniform(-1, 1, 1000)
    drive[300] = 40
    response = simulate_lag(rng, drive)
    response[500:506] += 60
    assert find_glitch_rows(drive[:, None], response, lags=2) == []
    drive[100], response[700] = 30, 500
    assert find_glitch_rows(drive[:, None], response, lags=2) == [100, 700]


def test_spike_within_the_range_of_a_series_is_found(rng):
    response = np.sin(np.arange(1000) / 30) + rng.normal(0, 0.01, 1000)
    response[424] = -0.5
    assert find_glitch_rows(np.empty((1000, 0)), response, lags=3) == [424]


def test_rare_events_are_learned(rng):
    load = rng.uniform(0, 1, 1000)
    load[EVENT_ROWS] = rng.uniform(15, 20, 5)
    table = {"load": load, "heat": 3 * load + rng.normal(0, 0.05, 1000)}
    model = evolith.evolve(table, target="heat", effort=0.03, workers=1)
    assert model.predict({"load": np.array([16.0, 19.0])}) == pytest.approx([48, 57], abs=0.5)


def test_repeated_extreme_that_another_column_explains_is_not_a_missing_code(rng):
    load = rng.uniform(0, 1, 1000)
    load[EVENT_ROWS] = 20
    heat, unrelated = 3 * load + rng.normal(0, 0.05, 1000), rng.random(1000)
    assert find_sentinels(load, [load, heat]) == {}
    assert find_sentinels(load, [load, unrelated]) == {20: 5}


def test_rare_level_of_a_count_target_is_real(rng):
    assert find_glitch_rows(rng.random((1000, 2)), rng.poisson(0.02, 1000).astype(float)) == []
