"""Reading a stream one line at a time."""

import numpy as np

import evolith
from evolith.data.stream import read_stream
from evolith.data.tables import reader
from evolith.model.sources import ReadOptions
from support.outputs import SERIES


def test_format_is_not_inferred_for_every_line(monkeypatch):
    model, calls, find_dialect = evolith.load(SERIES), [], reader.find_dialect
    monkeypatch.setattr(reader, "find_dialect", lambda *args: calls.append(1) or find_dialect(*args))
    names = [column.name for column in (*model.inputs, *model.outputs)]
    expected = np.random.default_rng(0).integers(100, size=(80, len(names)))
    lines = (",".join(map(str, row)) for row in [names, *expected])
    batches = list(read_stream(lines, model, {}, ReadOptions()))
    np.testing.assert_array_equal(np.vstack([np.hstack([b.inputs, b.targets]) for b in batches]), expected)
    assert len(calls) < 30


def test_label_that_first_appears_late_is_read():
    model = evolith.load(SERIES)
    inputs = " ".join(f"{column.name}=1.5" for column in model.inputs)
    lines = (f"{inputs} x=2" + f" {model.outputs[0].name}={index}" * (index >= 40) for index in range(42))
    batches = list(read_stream(lines, model, {}, ReadOptions()))
    assert [batch.targets[0, 0] for batch in batches[40:]] == [40, 41]
