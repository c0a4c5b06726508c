"""No artifact holds a training row, in the user's units or as the device's integers."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import evolith
from evolith.model import INT16, Operation, Request
from evolith.model.prediction import encode_columns
from evolith.modular.checkpoint import Checkpoint
from evolith.modular.genome import read_genome
from evolith.network.graph import CONSTANT_SIGNAL, FEATURE, GAUSSIAN
from support.logs import QUICK_SEARCH, write_csv

RELEASED = Path(__file__).parents[1] / "model/released"


def make_columns(row_count=80):
    rng = np.random.default_rng(5)
    age, weight, dose = rng.uniform([20, 50, 1], [90, 120, 9], (row_count, 3)).round(4).T
    response = np.exp(-(((age - 50) / 20) ** 2) - ((weight - 80) / 25) ** 2) + dose / 20
    return {"age": age, "weight": weight, "dose": dose, "response": response.round(6)}


def write_artifacts(model, directory):
    model.pick(1).save(directory / "picked.json")
    model.save(directory / "saved.json")
    for export_format in ("c", "arduino", "verilog"):
        evolith.export(model, export_format, directory / export_format, name="net")
    evolith.build(model, "nucleo-f411re", directory / "firmware")
    return [path for path in directory.rglob("*") if path.is_file()]


def find_rows(paths, rows, codes):
    """Return the names of the files that hold one of `rows` as text, or of `codes` in any form."""
    file_names = set()
    for path in paths:
        content = path.read_bytes()
        numbers = [float(text) for text in re.findall(rb"-?\d{1,18}(?:\.\d+)?", content)]
        # C arrays hold 16-bit words without their sign.
        words = np.array([number if number.is_integer() else 0 for number in numbers], np.int64)
        # A bench holds a whole request as one little-endian hexadecimal number.
        packed = b"".join(
            int(text, 16).to_bytes(128, "little") for text in re.findall(rb"0x([0-9a-f]+)", content)
        )
        binary = b"".join([content, words.astype("<u2").tobytes(), packed])
        is_encoded = any(row.astype("<i2").tobytes() in binary for row in codes)
        if is_encoded or (len(rows) and np.isin(rows, numbers).all(axis=1).any()):
            file_names.add(path.name)
    return file_names


@pytest.mark.parametrize("options", [{}, {"lags": 2}, {"method": "paper"}], ids=str)
def test_no_artifact_contains_a_training_row(options, tmp_path, monkeypatch):
    columns, directory = make_columns(), tmp_path / "out"
    save = Checkpoint.save

    def save_and_copy(self, state):
        save(self, state)
        (directory / "checkpoint").write_bytes(self.path.read_bytes())

    monkeypatch.setattr(Checkpoint, "save", save_and_copy)
    path = write_csv(tmp_path / "patients.csv", columns)
    model = evolith.evolve(path, target="response", output=directory / "m.json", **options, **QUICK_SEARCH)
    rows = np.column_stack([columns[column.name] for column in model.inputs])
    codes = encode_columns(model.inputs, rows, INT16).T
    assert not find_rows(write_artifacts(model, directory), rows, codes)
    # A series' reset state is stored column by column, so the search above would not see a row in it.
    initial = [register.initial for register in model.program.registers]
    targets = encode_columns(model.outputs, columns["response"][:, None], INT16).T
    assert np.isin(np.hstack([codes, targets]), initial).sum(axis=1).max() < 2
    assert count_centred_rows(model, rows) == 0


def count_centred_rows(model, rows):
    """Count the Gaussian units on several inputs whose centre is a row, to the resolution of the codes."""
    count = 0
    for point in model.front:
        genome = read_genome(model, point.design)
        network, (mean, std) = genome.system.network, np.array(genome.standardization)[: rows.shape[1]].T
        for unit in np.flatnonzero(network.kind == GAUSSIAN) if not model.program.observed else ():
            matches, axis_count = np.ones(len(rows), bool), 0
            for axis in network.source[(network.target == unit) & (network.source != CONSTANT_SIGNAL)]:
                edges = network.target == axis
                weights = dict(zip(network.source[edges], network.weight[edges], strict=True))
                bias = weights.pop(CONSTANT_SIGNAL, 0)
                if len(weights) == 1 and network.layer[feature := next(iter(weights))] == FEATURE:
                    centre = mean[feature - 1] - std[feature - 1] * bias / weights[feature]
                    matches &= np.abs(rows[:, feature - 1] - centre) <= 2 * model.inputs[feature - 1].scale
                    axis_count += 1
            count += axis_count > 1 and matches.any()
    return count


def test_export_of_released_model_contains_no_stored_row(tmp_path):
    vectors = json.loads((RELEASED / "v1-table.json").read_text())["model"]["vectors"]
    codes = np.array([values for (operation, values), _ in vectors if operation == Operation.STEP])
    assert find_rows([RELEASED / "v1-table.json"], [], codes) == {"v1-table.json"}
    assert not find_rows(write_artifacts(evolith.load(RELEASED / "v1-table.json"), tmp_path), [], codes)


def test_find_rows_detects_rows_stored_as_vectors(table_model, tmp_path):
    codes = np.array([[1234, -4321, 2345, 1]])
    leaking_model = table_model.with_vectors([Request(Operation.STEP, tuple(codes[0].tolist()))])
    file_names = find_rows(write_artifacts(leaking_model, tmp_path), [], codes)
    assert {"saved.json", "net.c", "net_vectors.json"} <= file_names
