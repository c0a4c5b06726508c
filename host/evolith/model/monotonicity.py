"""The proof that a program's outputs are monotonic in an input, for all codes of all inputs.

Each slot gets a trend: how it can change when that input's code rises by one. A slot that depends on no other
input is evaluated at every code, so its trend is exact. Any other trend follows from those of the operands,
because shifts, clamps, ReLUs and thresholds never decrease. The proof reads only the program.
"""

from collections.abc import Iterable, Sequence
from enum import Flag, auto
from typing import NamedTuple, assert_never

import numpy as np

from evolith.arrays import Indices
from evolith.model.analysis import map_slot_definitions
from evolith.model.intervals import Interval
from evolith.model.metadata import Direction
from evolith.model.model import Model
from evolith.model.program import Program
from evolith.model.stages import Clamp, Distance, LookupTable, Relu, Stage, Sum, Threshold
from evolith.model.sweeps import evaluate_slots


class MonotonicityResult(NamedTuple):
    """The result of the proof for one input."""

    input_name: str
    direction: Direction
    failure: str | None
    """None if every output is proved monotonic. Otherwise a counterexample, or why there is no proof."""


class _Trend(Flag):
    """The changes that are possible. A constant has none."""

    CONSTANT = 0
    RISES = auto()
    FALLS = auto()

    @staticmethod
    def from_values(values: Indices) -> _Trend:
        """Return the changes between adjacent `values`."""
        steps = np.diff(np.atleast_1d(values))
        return _Trend(
            _Trend.RISES.value * bool((steps > 0).any()) + _Trend.FALLS.value * bool((steps < 0).any())
        )

    def compose(self, inner: _Trend) -> _Trend:
        """Return the trend of a function with this trend, applied to a value with the trend `inner`."""
        if not self or not inner:
            return _Trend.CONSTANT
        if _UNKNOWN in (self, inner):
            return _UNKNOWN
        return _Trend.RISES if self == inner else _Trend.FALLS


_UNKNOWN = _Trend.RISES | _Trend.FALLS


def prove_monotonicity(
    model: Model, constraints: Iterable[tuple[str, Direction]] | None = None
) -> list[MonotonicityResult]:
    """Return the result for each input name and direction in `constraints`, by default those of `model`."""
    return [
        MonotonicityResult(name, direction, _find_failure(model, name, direction))
        for name, direction in (model.origin.monotonic if constraints is None else constraints)
    ]


def _find_failure(model: Model, name: str, direction: Direction) -> str | None:
    program, names = model.program, [column.name for column in model.inputs]
    if name not in names:
        return f"the model has no input {name!r}"
    if program.stateful:
        return f"the proof needs a stateless program, got {len(program.registers)} registers"
    index = names.index(name)
    codes = np.arange(program.input_range.low, program.input_range.high + 1)
    inputs = [np.array(sum(column.limits) // 2) for column in model.inputs]
    inputs[index] = codes
    values = evaluate_slots(program, inputs)
    trends = _compute_trends(program, index, values)
    sign, forbidden = (1, _Trend.FALLS) if direction == "increasing" else (-1, _Trend.RISES)
    for output, slot in zip(model.outputs, program.outputs, strict=True):
        if forbidden not in trends[slot]:
            continue
        verb = "falls" if sign > 0 else "rises"
        reversals = np.flatnonzero(sign * np.diff(np.atleast_1d(values[slot])) < 0)
        if not len(reversals):
            return f"the signs of the weights and tables do not exclude that {output.name!r} {verb}"
        pair = reversals[0] + np.arange(2)
        (before, after), (start, end) = output.decode_codes(values[slot][pair]), codes[pair]
        return (
            f"{output.name!r} {verb} from {before:.7g} to {after:.7g} between codes {start} and {end} of "
            f"{name!r}" + ", with the other inputs at the middle of their limits" * (len(names) > 1)
        )
    return None


def _compute_trends(program: Program, input_index: int, values: Sequence[Indices]) -> list[_Trend]:
    """Return the trend of each slot of `program`, given its `values` in a sweep of input `input_index`."""
    is_exact = [slot == input_index for slot in range(program.input_count)]
    trends = [_Trend.RISES if is_swept else _Trend.CONSTANT for is_swept in is_exact]
    for slot, (stage, index) in map_slot_definitions(program).items():
        is_exact.append(all(is_exact[operand] for operand in stage.get_input_slots(index)))
        if is_exact[slot]:
            trends.append(_Trend.from_values(values[slot]))
            continue
        trend = _Trend.CONSTANT
        for position, operand in enumerate(stage.get_input_slots(index)):
            trend |= _get_partial_trend(stage, index, position, program.ranges[operand]).compose(
                trends[operand]
            )
        trends.append(trend)
    return trends


def _get_partial_trend(stage: Stage, index: int, position: int, operand_range: Interval) -> _Trend:
    """Return the trend of result `index` of `stage` in its operand at `position`, within `operand_range`."""
    match stage:
        case Sum():
            return _Trend.RISES if stage.rows[index].weights[position] > 0 else _Trend.FALLS
        case Distance():
            centre = stage.rows[index].centres[position]
            if centre <= operand_range.low:
                return _Trend.RISES
            return _Trend.FALLS if centre >= operand_range.high else _UNKNOWN
        case LookupTable():
            # An interpolated value moves monotonically from one entry to the next, and never passes it.
            return _Trend.from_values(np.array(stage.entries))
        case Relu() | Threshold() | Clamp():
            return _Trend.RISES
        case _:
            assert_never(stage)
