"""The proof's interval arithmetic, on each member of the `Stage` union."""

import itertools
import typing

import numpy as np
import pytest

from evolith.errors import InputError
from evolith.model import (
    Clamp,
    Distance,
    DistanceRow,
    Interpreter,
    Interval,
    LookupTable,
    ProgramBuilder,
    Relu,
    Stage,
    Sum,
    SumRow,
    Threshold,
)
from evolith.subnets.intervals import IntervalArithmetic

# Slots 0 and 1 are the inputs, and slots 2 and 3 the clamped inputs.
SUPPORTED_STAGES = [
    Sum("sum", (SumRow((2, 3), (3, -2), 1, 1),)),
    Threshold("threshold", (2, 3)),
    Clamp("clamp", (2, 3), (Interval(-1, 2), Interval(0, 1)), 0),
    LookupTable("table", (2, 3), (4, -1, 7), 1, False),
]
UNSUPPORTED_STAGES = [
    LookupTable("interpolated", (2,), (4, -1, 7), 1, True),
    Distance("distance", (DistanceRow((2, 3), (1, 0)),)),
    Relu("relu", (2,)),
]


def build_program(stage):
    builder = ProgramBuilder(2, "int16")
    builder.add(Clamp("inputs", builder.inputs, (Interval(-8, 8),) * 2, 0))
    return builder.build(builder.add(stage))


def test_each_stage_type_is_supported_or_rejected():
    stage_types = typing.get_args(getattr(Stage, "__value__", Stage))
    assert {type(stage) for stage in SUPPORTED_STAGES + UNSUPPORTED_STAGES} == set(stage_types)


@pytest.mark.parametrize("stage", SUPPORTED_STAGES, ids=lambda stage: stage.name)
def test_bounds_are_exact_on_points_and_enclose_a_box(stage):
    program = build_program(stage)
    arithmetic, slots = IntervalArithmetic(program), list(program.outputs)
    points = np.array(list(itertools.product(range(-3, 7), repeat=2)))
    expected = np.array([Interpreter(program).step(point).outputs for point in points.tolist()]).T
    for bound in arithmetic.compute_bounds(points, points):
        np.testing.assert_array_equal(bound[slots], expected)
    low, high = arithmetic.compute_bounds(points[:1], points[-1:])
    assert (low[slots] <= expected).all() and (expected <= high[slots]).all()


@pytest.mark.parametrize("stage", UNSUPPORTED_STAGES, ids=lambda stage: stage.name)
def test_unsupported_stage_raises_input_error(stage):
    point = np.zeros((1, 2), np.int64)
    with pytest.raises(InputError, match=f"stage '{stage.name}' is .* no state machine has"):
        IntervalArithmetic(build_program(stage)).compute_bounds(point, point)
