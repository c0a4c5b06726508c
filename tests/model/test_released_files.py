"""Files that a released Evolith saved, and what it computed from them. They are never regenerated."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest

import evolith
from evolith.model import NumericColumn, hashing
from support.logs import QUICK_SEARCH, compute_nrmse, generate_sensor_table
from support.random_models import generate_random_model

DIRECTORY = Path(__file__).parent / "released"
EXPECTED = json.loads((DIRECTORY / "expected.json").read_text())
# The migration from version 1 rewrites these, and the tests below check how.
MIGRATED_KEYS = ("vectors", "scatter", "missing")

parametrize_files = pytest.mark.parametrize("name", EXPECTED)


def contains_json(new, old):
    if isinstance(old, dict):
        return all(key in MIGRATED_KEYS or contains_json(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains_json, new, old, strict=True))
    return new == old


def read_json(path):
    return json.loads(path.read_text())["model"]


@parametrize_files
def test_released_file_loads_with_all_fields_and_same_hashes(name, tmp_path):
    model = evolith.load(DIRECTORY / f"{name}.json")
    assert model.hash == EXPECTED[name]["hash"]
    assert [model.pick(n).hash for n, _ in enumerate(model.front, 1)] == EXPECTED[name]["front"]
    model.save(tmp_path / "again.json")
    assert evolith.load(tmp_path / "again.json") == model
    assert contains_json(read_json(tmp_path / "again.json"), read_json(DIRECTORY / f"{name}.json"))


@parametrize_files
def test_predictions_are_unchanged(name):
    model = evolith.load(DIRECTORY / f"{name}.json")
    for run in EXPECTED[name]["predictions"]:
        actual = model.predict(EXPECTED[name]["data"], **run["options"])
        np.testing.assert_array_equal(actual, np.array(run["values"], actual.dtype))


def test_missing_code_is_migrated():
    model = evolith.load(DIRECTORY / "v1-table-missing.json")
    assert model.origin.missing_codes == (-127,)
    assert np.isnan(model.predict([[100, -127, 1], [100, 20, 1]])).tolist() == [True, False]


@pytest.mark.parametrize("name", ["v1-table", "v1-series"])
def test_stored_rows_become_synthetic_vectors_and_a_histogram(name):
    model, old = evolith.load(DIRECTORY / f"{name}.json"), read_json(DIRECTORY / f"{name}.json")
    old_steps = {tuple(values) for (operation, values), _ in old["vectors"] if operation == 2}
    assert len(model.vectors) > 60
    assert not old_steps & {vector.request.values for vector in model.vectors}
    residuals = np.subtract(*(old["evaluation"]["scatter"][key][0] for key in ("predicted", "measured")))
    assert sum(model.evaluation.residuals[0].counts) == len(residuals)
    assert model.evaluation.residuals[0].limit == np.abs(residuals).max() * model.outputs[0].scale


def test_genome_can_still_be_adapted():
    table = generate_sensor_table(30, seed=4)
    model = evolith.evolve(table, adapt=DIRECTORY / "v1-table.json", **QUICK_SEARCH)
    assert compute_nrmse(model.predict(table)[:, 0], table["flow"]) < 0.1


def test_every_field_of_a_program_or_column_is_hashed():
    stage_fields = {
        type(stage): hashing.get_stage_fields(stage) for stage in generate_random_model(0).program.stages
    }
    for record, names in (hashing.HASHED_FIELDS | stage_fields).items():
        assert {*names, *hashing.ADDED_FIELDS.get(record, ())} >= set(record.__struct_fields__)


def test_added_field_changes_the_hash_only_when_it_is_set(monkeypatch):
    class FutureColumn(NumericColumn, frozen=True):
        unit: str = ""

    monkeypatch.setitem(hashing.HASHED_FIELDS, FutureColumn, hashing.HASHED_FIELDS[NumericColumn])
    monkeypatch.setitem(hashing.ADDED_FIELDS, FutureColumn, ("unit",))
    model = evolith.load(DIRECTORY / "v1-series.json")
    for unit in ("", "V"):
        inputs = [FutureColumn(**msgspec.structs.asdict(column), unit=unit) for column in model.inputs]
        assert (hashing.compute_hash(model.program, inputs, model.outputs) == model.hash) == (not unit)
