"""The monotonicity proof and the sweeps, on hand-written and random programs."""

import random

import msgspec
import numpy as np
import pytest

from evolith.model import (
    Clamp,
    Distance,
    DistanceRow,
    Interval,
    LookupTable,
    ProgramBuilder,
    Relu,
    Sum,
    SumRow,
    Threshold,
)
from evolith.model.interpreter import Interpreter
from evolith.model.monotonicity import prove_monotonicity
from evolith.model.sweeps import compute_largest_steps, evaluate_slots
from support.random_models import generate_random_model, wrap_program

LIMITS = Interval(0, 63)


def start_program(input_count):
    builder = ProgramBuilder(input_count)
    return builder, builder.add(Clamp("inputs", builder.inputs, (LIMITS,) * input_count, 0))


def finish_model(builder, outputs):
    return wrap_program(builder.build(outputs), input_limits=[LIMITS] * len(builder.inputs))


def build_model(weight=-3, entries=(0, 10, 10, 50, 90), centre=0):
    """Return `(table(x0) + x1 - centre)**2 + weight * relu(x1 - x0)`."""
    builder, (x0, x1) = start_program(2)
    (curve,) = builder.add(LookupTable("curve", (x0,), entries, 4, True))
    total, difference = builder.add(Sum("sums", (SumRow((curve, x1), (1, 1)), SumRow((x1, x0), (1, -1)))))
    (square,) = builder.add(Distance("square", (DistanceRow((total,), (centre,)),)))
    (hinge,) = builder.add(Relu("hinge", (difference,)))
    return finish_model(builder, builder.add(Sum("output", (SumRow((square, hinge), (1, weight)),))))


def find_failure(model, name="x0", direction="increasing"):
    return prove_monotonicity(model, [(name, direction)])[0].failure


def test_proof_accepts_only_the_true_direction():
    assert find_failure(build_model()) is None
    failure = find_failure(build_model(), direction="decreasing")
    assert "'y0' rises from 868 to 871 between codes 0 and 1 of 'x0'" in failure


@pytest.mark.parametrize("change", [{"weight": 3}, {"entries": (0, 10, 9, 50, 90)}, {"centre": 60}], ids=str)
def test_changed_weight_entry_or_centre_fails_with_counterexample(change):
    assert "'y0' falls from" in find_failure(build_model(**change))


def test_reversal_at_extreme_of_other_input_fails():
    builder, (x0, x1) = start_program(2)
    hinge = builder.add(Relu("hinge", builder.add(Sum("sum", (SumRow((x0, x1), (1, 1), -125),)))))
    model = finish_model(builder, builder.add(Sum("output", (SumRow((x0, *hinge), (1, -2)),))))
    assert "do not exclude that 'y0' falls" in find_failure(model)


@pytest.mark.parametrize(("weight", "is_proved"), [(126, True), (124, False)])
def test_function_of_one_input_is_decided_exactly(weight, is_proved):
    builder, (x0,) = start_program(1)
    (square,) = builder.add(Distance("square", (DistanceRow((x0,), (0,)),)))
    model = finish_model(builder, builder.add(Sum("output", (SumRow((x0, square), (weight, -1)),))))
    assert (find_failure(model) is None) == is_proved


def test_stateful_program_and_unknown_input_are_not_proved():
    assert "stateless" in find_failure(generate_random_model(1, "series"))
    assert "no input 'z'" in find_failure(build_model(), "z")


def generate_small_model(seed):
    rng = random.Random(seed)
    builder, slots = start_program(2)
    for _ in range(5):
        first, second = rng.choice(slots), slots[-1]
        entries = [rng.randint(-40, 40) for _ in range(5)]
        stage = rng.choice(
            [
                Sum("sum", (SumRow((first, second), tuple(rng.choices([-3, -1, 2], k=2)), 20, 1),)),
                Sum("mix", (SumRow((slots[0], second), tuple(rng.choices([-1, 1], k=2))),)),
                Distance("square", (DistanceRow((second,), (rng.randint(-70, 70),), 9),)),
                LookupTable("table", (second,), tuple(rng.choice([sorted, list])(entries)), 3, seed % 2 == 0),
                Relu("relu", (second,)),
                Threshold("step", (second,)),
            ]
        )
        slots += builder.add(stage)
    return finish_model(builder, slots[-1:])


def test_no_proved_random_program_has_a_reversal():
    codes, proved_count = np.arange(-1, 65), 0
    for seed in range(200):
        model = generate_small_model(seed)
        grid = evaluate_slots(model.program, [codes[:, None], codes])[-1] + np.zeros((66, 66), int)
        steps = np.diff(grid, axis=0)
        for direction, sign in (("increasing", 1), ("decreasing", -1)):
            if find_failure(model, direction=direction) is None:
                assert (sign * steps).min() >= 0, seed
                proved_count += steps.any()
    assert proved_count > 30


@pytest.mark.parametrize("seed", range(6))
def test_slot_values_match_interpreter(seed, rng):
    program = generate_random_model(seed).program
    inputs = rng.integers(-(2**15), 2**15, (program.input_count, 40))
    values = evaluate_slots(program, list(inputs))
    expected = [Interpreter(program).step(row).outputs for row in inputs.T.tolist()]
    outputs = [np.broadcast_to(values[slot], 40) for slot in program.outputs]
    assert np.array_equal(np.transpose(outputs), expected)


@pytest.mark.parametrize("high", [40, 63])
def test_largest_steps_match_all_pairs_of_codes_in_training_range(high):
    model, replace, codes = build_model(), msgspec.structs.replace, range(high + 1)
    inputs = tuple(replace(column, training_range=Interval(0, high)) for column in model.inputs)
    grid = np.array([[Interpreter(model.program).step((a, b)).outputs[0] for b in codes] for a in codes])
    expected = [(f"x{axis}", "y0", np.abs(np.diff(grid, axis=axis)).max()) for axis in (0, 1)]
    assert [step[:3] for step in compute_largest_steps(replace(model, inputs=inputs))] == expected


def test_series_has_no_largest_steps():
    assert compute_largest_steps(generate_random_model(1, "series")) == []
