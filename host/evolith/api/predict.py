"""`predict`: the integer model's outputs for each row of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

import numpy as np

from evolith.api.sources import PathName, ReadKeywords, bind_data, create_read_options, resolve_model
from evolith.arrays import Floats
from evolith.data.binding import BoundRows
from evolith.model import INT32, Model, Status
from evolith.model.dynamics import PredictionMode
from evolith.model.intervals import Interval


@dataclass(frozen=True)
class Predictions:
    """The result of `predict`."""

    names: tuple[str, ...]
    values: Floats
    """[data row, target], in the file's order. NaN where there is no prediction."""
    measured: Floats
    """The targets as the data gives them, or NaN."""
    clamped_inputs: dict[str, int]
    """For each input that exceeded the model's range, the number of such rows."""
    clamped_outputs: int
    """The number of rows with a clamped prediction."""
    unspecified_transitions: int = 0
    """The number of rows for which a state machine has no transition."""
    initial_values: dict[str, float] = field(default_factory=dict)
    """If a free run starts with no measurement, the value from which each target starts."""
    outside_training_range: int = 0
    """The number of rows with the status `OUTSIDE_TRAINING_RANGE`."""
    outside_inputs: dict[str, int] = field(default_factory=dict)
    """For each input that was outside its training range, the number of such rows."""


def predict(
    model: Model | PathName,
    data: Any,
    *,
    horizon: int | None = None,
    free_run: bool | None = None,
    mapping: Mapping[str, str] | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Predictions:
    """Return what the device computes for each row of `data`, which is read with `read_options`.

    Without `horizon` or `free_run`, a series runs in the mode that `model` was evolved for. `mapping` gives
    the data's name for a model's column.
    """
    model = resolve_model(model)
    mode = model.resolve_mode(horizon, free_run)
    return predict_rows(model, bind_data(model, data, mapping, create_read_options(**read_options)), mode)


def predict_rows(model: Model, bound_rows: BoundRows, mode: PredictionMode) -> Predictions:
    """Return the predictions of `model` in `mode` for `bound_rows`."""
    values, status = model.predictor.predict(*bound_rows.get_ordered_rows(), mode=mode)
    values[bound_rows.time_order] = values.copy()
    is_outside = status & Status.OUTSIDE_TRAINING_RANGE != 0
    clamp_limits = {index: model.inputs[index].limits for index in model.program.clamped_inputs}
    return Predictions(
        tuple(column.name for column in model.outputs),
        values,
        bound_rows.targets,
        _count_values_outside(model, bound_rows.inputs, clamp_limits),
        int(np.count_nonzero(status & (Status.OUTPUT_CLAMPED | Status.WARMING_UP) == Status.OUTPUT_CLAMPED)),
        int(np.count_nonzero(status & Status.UNSPECIFIED_TRANSITION)),
        find_initial_values(model, bound_rows, mode),
        int(np.count_nonzero(is_outside)),
        count_outside_inputs(model, bound_rows.inputs[bound_rows.time_order[is_outside]]),
    )


def count_outside_inputs(model: Model, inputs: Floats) -> dict[str, int]:
    """Return, for each input of `model` that is outside its training range in `inputs`, the row count."""
    ranges = {index: c.training_range for index, c in enumerate(model.inputs) if c.training_range}
    return _count_values_outside(model, inputs, ranges)


def _count_values_outside(model: Model, inputs: Floats, ranges: Mapping[int, Interval]) -> dict[str, int]:
    """Count the values in `inputs` whose codes are outside the `ranges` of some inputs of `model`."""
    row_counts = {}
    for index, code_range in ranges.items():
        column, values = model.inputs[index], inputs[:, index]
        codes = column.encode_values(values[np.isfinite(values)], INT32)
        if count := int(np.count_nonzero(codes != np.clip(codes, *code_range))):
            row_counts[column.name] = count
    return row_counts


def find_initial_values(model: Model, bound_rows: BoundRows, mode: PredictionMode) -> dict[str, float]:
    """Return the targets' reset values if `model` runs free in `mode` on `bound_rows` with no measurement."""
    if not mode.free_run:
        return {}
    inputs, targets, segment_starts = bound_rows.get_ordered_rows()
    batch = model.predictor.build_batch(inputs, targets, segment_starts, free_run=True)
    if (batch.observes | ~np.isfinite(inputs).all(axis=1))[batch.resets].all():
        return {}
    return {
        column.name: model.program.registers[index].initial * column.scale + column.offset
        for column, index in zip(model.outputs, model.program.observed, strict=True)
    }
