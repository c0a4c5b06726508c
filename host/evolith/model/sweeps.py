"""Sweeps of a stateless program over every code of one input, and the largest steps that they show."""

from collections.abc import Sequence
from typing import Any, NamedTuple, assert_never

import numpy as np

from evolith.arrays import Indices
from evolith.model.columns import NumericColumn, select_columns
from evolith.model.model import Model
from evolith.model.program import Program
from evolith.model.stages import Clamp, Distance, LookupTable, Relu, Stage, Sum, Threshold

# With two inputs, one is swept at this many evenly spaced codes of the other.
_SWEEP_COUNT = 9


class LargestStep(NamedTuple):
    """The largest change of an output between adjacent codes of an input, in the user's units."""

    input_name: str
    output_name: str
    size: float
    input_value: float
    """The input's value at the lower of the two codes."""


def evaluate_slots(program: Program, inputs: Sequence[Indices]) -> list[Indices]:
    """Return the values of every slot of the stateless `program` for `inputs`, arrays that broadcast.

    A slot has only the axes of the inputs that it depends on. Unlike `run_batch`, this needs no compiler.
    """
    values = list(inputs)
    for stage in program.stages:
        values += [np.asarray(result) for result in _evaluate_stage(stage, values)]
    return values


def _evaluate_stage(stage: Stage, values: Sequence[Indices]) -> list[Any]:
    match stage:
        case Sum():
            return [
                sum((w * values[slot] for slot, w in zip(row.inputs, row.weights, strict=True)), row.bias)
                >> row.shift
                for row in stage.rows
            ]
        case Distance():
            return [
                sum((values[slot] - c) ** 2 for slot, c in zip(row.inputs, row.centres, strict=True))
                >> row.shift
                for row in stage.rows
            ]
        case LookupTable():
            entries = np.array(stage.entries)
            slopes = np.diff(entries, append=0) * stage.interpolate
            positions = (np.clip(values[slot], *stage.domain) for slot in stage.inputs)
            shift, mask = stage.shift, (1 << stage.shift) - 1
            return [entries[p >> shift] + (slopes[p >> shift] * (p & mask) >> shift) for p in positions]
        case Relu():
            return [np.maximum(values[slot], 0) for slot in stage.inputs]
        case Threshold():
            return [(values[slot] >= 0).astype(np.int64) for slot in stage.inputs]
        case Clamp():
            return [
                np.clip(values[slot], *limit) for slot, limit in zip(stage.inputs, stage.limits, strict=True)
            ]
        case _:
            assert_never(stage)


def compute_largest_steps(model: Model) -> list[LargestStep]:
    """Return the largest step within the training range for each input and output of `model`.

    The list is empty unless `model` is stateless and has one or two inputs. Every code of an input is
    visited, at evenly spaced codes of the other input.
    """
    inputs = select_columns(model.inputs, NumericColumn)
    if model.program.stateful or len(inputs) != len(model.inputs) or len(inputs) > 2:
        return []
    ranges = [column.estimate_training_range() for column in inputs]
    steps = []
    for index, (column, (low, high)) in enumerate(zip(inputs, ranges, strict=True)):
        codes = [np.linspace(*ends, _SWEEP_COUNT).round().astype(np.int64) for ends in ranges]
        codes[index] = np.arange(low, max(high, low + 1) + 1)[:, None]
        values = evaluate_slots(model.program, codes)
        for output, slot in zip(model.outputs, model.program.outputs, strict=True):
            decoded = output.decode_codes(values[slot] + np.zeros_like(codes[index]))
            sizes = np.abs(np.diff(decoded, axis=0)).max(axis=1)
            input_value = column.decode_codes(codes[index][sizes.argmax()]).item()
            steps.append(LargestStep(column.name, output.name, float(sizes.max()), input_value))
    return steps
