"""The reported error is close to the error on new data."""

import numpy as np
import pytest

import evolith
from evolith.api.datasets import reload_dataset
from evolith.modular.problem import find_held_out_rows
from support.logs import compute_nrmse, write_csv

SEARCH_OPTIONS = {"target": "y", "effort": 0.03, "workers": 1}


def generate_specimens(count, seed):
    rng, specimens = np.random.default_rng(seed), np.repeat(np.arange(count), 4)
    rows = rng.normal(size=(count, 4))[specimens] + rng.normal(0, 0.01, (len(specimens), 4))
    return dict(zip("abcy", rows.T, strict=True)) | {"specimen": [f"S{index}" for index in specimens]}


def generate_device(offset, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, 60))
    return {"a": a, "b": b, "y": 3 * a - b + offset + rng.normal(0, 0.02, 60)}


@pytest.mark.parametrize(("group", "expected"), [(None, "duplicates"), ("specimen", "groups")])
def test_noise_in_repeated_specimens_is_not_memorized(group, expected):
    model = evolith.evolve(generate_specimens(45, 0), group=group, **SEARCH_OPTIONS)
    evaluation, new_rows = model.evaluation, generate_specimens(300, 1)
    assert (evaluation.held_out, evaluation.folds, evaluation.held_out_units) == (expected, 5, 45)
    assert 0.8 < evaluation.accuracy[0].nrmse < 1.25
    assert 0.8 < compute_nrmse(model.predict(new_rows), new_rows["y"]) < 1.25


def test_each_file_is_scored_by_a_model_that_never_saw_it(tmp_path):
    offsets = {"first.csv": 0, "second.csv": 0, "shifted.csv": 1}
    paths = [
        write_csv(tmp_path / name, generate_device(offset, seed))
        for seed, (name, offset) in enumerate(offsets.items())
    ]
    model = evolith.evolve(paths, **SEARCH_OPTIONS)
    [accuracy] = model.evaluation.accuracy
    assert (model.evaluation.held_out, model.evaluation.training_rows, accuracy.rows) == ("files", 180, 180)
    assert {each.file: each.rmse for each in accuracy.files} == pytest.approx(
        {"first.csv": 0.5, "second.csv": 0.5, "shifted.csv": 1}, abs=0.1
    )
    assert accuracy.max_error == max(each.max_error for each in accuracy.files)
    assert accuracy.rmse_interval[0] < accuracy.rmse < accuracy.rmse_interval[1]
    assert find_held_out_rows(model, reload_dataset(model, paths, [])).tolist() == list(range(180))


def test_test_rows_are_reported_and_do_not_change_the_model():
    training, tests = generate_device(0, 0), [generate_device(0, 1), generate_device(2, 2)]
    models = [evolith.evolve(training, test=[table], **SEARCH_OPTIONS) for table in tests]
    assert models[0].hash == models[1].hash
    assert [model.evaluation.accuracy[0].rmse for model in models] == pytest.approx([0.02, 2], rel=0.3)
    expected = np.sqrt(np.mean((tests[0]["y"] - training["y"].mean()) ** 2))
    assert models[0].evaluation.accuracy[0].mean_rmse == pytest.approx(expected)
