"""Seeded random models that use every stage kind, with sums near the limits of int32 and frequent ties."""

import random

from evolith.model import (
    BIT,
    INT16,
    INT32,
    Autoregressive,
    CategoricalColumn,
    Clamp,
    Distance,
    DistanceRow,
    Interval,
    LookupTable,
    Model,
    NumericColumn,
    ProgramBuilder,
    Relu,
    Stateless,
    StateMachine,
    Status,
    Sum,
    SumRow,
    Threshold,
)
from evolith.model.stimulus import generate_stress_requests

MODEL_KINDS = ("table", "series", "machine")


def generate_random_model(seed, kind="table", stage_count=14):
    rng = random.Random(f"{kind}{seed}")
    output_count = rng.randint(1, 3)
    if kind == "machine":
        register_ranges = [BIT] * rng.randint(1, 4)
        builder = ProgramBuilder(rng.randint(1, 4), "bit", [(rng.randint(0, 1), s) for s in register_ranges])
        limits = [BIT] * len(builder.inputs)
    else:
        register_count = output_count + rng.randint(1, 3) if kind == "series" else 0
        register_ranges = [_draw_range(rng, rng.choice([7, 15, 15, 20])) for _ in range(register_count)]
        input_count = seed % 4 if kind == "series" else rng.randint(1, 6)
        builder = ProgramBuilder(input_count, "int16", [(rng.randint(*s), s) for s in register_ranges])
        limits = [_draw_range(rng, 15) for _ in builder.inputs]
        builder.add(Clamp("inputs", builder.inputs, tuple(limits), int(Status.INPUT_CLAMPED)))
        if seed % 2:
            middle_halves = tuple(Interval(low // 2, high // 2) for low, high in limits)
            builder.add(
                Clamp("training range", builder.inputs, middle_halves, int(Status.OUTSIDE_TRAINING_RANGE))
            )

    generators = [
        _generate_sum,
        _generate_distance,
        _generate_sum,
        _generate_lookup_table,
        _generate_sum,
        _generate_relu,
        _generate_lookup_table,
        _generate_threshold,
        _generate_clamp,
    ]
    for index in range(stage_count):
        builder.add(generators[index % len(generators)](rng, builder.ranges, f"stage{index}"))

    def add_sum_stage(name, count, bits):
        rows = [_generate_sum_row(rng, builder.ranges, 8, bits) for _ in range(count)]
        return builder.add(Sum(name, tuple(rows)))

    if kind == "machine":
        outputs = builder.add(Threshold("outputs", add_sum_stage("votes", output_count, 20)))
        next_values = builder.add(Threshold("next", add_sum_stage("next_votes", len(register_ranges), 20)))
        # Set for one value of the first input, so that each run has steps with and without the bit.
        builder.add(Clamp("guard", builder.inputs[:1], (Interval(0, 0),), int(Status.UNSPECIFIED_TRANSITION)))
    else:
        outputs = add_sum_stage("outputs", output_count, rng.choice([7, 15, 31]))
        rows = [
            _generate_sum_row(rng, builder.ranges, 4, value_range.signed_bits)
            for value_range in register_ranges
        ]
        feedback = builder.add(Sum("feedback", tuple(rows)))
        next_values = builder.add(Clamp("next", feedback, tuple(register_ranges), int(Status.OUTPUT_CLAMPED)))
        if seed % 2:  # Machines never use the small HDL core, so only this covers the bit there.
            builder.add(
                Clamp("guard", outputs[:1], (Interval(INT32.low, 0),), int(Status.UNSPECIFIED_TRANSITION))
            )
    observed = range(output_count) if kind == "series" else ()
    program = builder.build(outputs, next_values, observed=observed, shows_state=kind == "machine")
    return wrap_program(program, kind, limits)


def wrap_program(program, kind="table", input_limits=None):
    """Return a model for `program`, with unscaled columns and stored vectors."""
    input_limits = input_limits or [program.input_range] * program.input_count
    dynamics = {"table": Stateless(), "series": Autoregressive(lags=1), "machine": StateMachine()}[kind]

    def build_column(name, limits):
        is_bit = kind == "machine" and limits == BIT
        return CategoricalColumn(name) if is_bit else NumericColumn(name, 1.0, 0.0, limits)

    model = Model(
        inputs=tuple(build_column(f"x{i}", limits) for i, limits in enumerate(input_limits)),
        outputs=tuple(build_column(f"y{i}", program.ranges[slot]) for i, slot in enumerate(program.outputs)),
        program=program,
        dynamics=dynamics,
    )
    return model.with_vectors(generate_stress_requests(model, 16))


def _draw_range(rng, bits):
    return Interval(-rng.randint(0, 2**bits), rng.randint(1, 2**bits - 1))


def _draw_slots(rng, ranges, count, predicate=lambda value_range: True):
    """Draw mostly recent slots, so that early stages reach the outputs through later ones."""
    slots = [slot for slot, value_range in enumerate(ranges) if predicate(value_range)]
    return tuple(rng.choice(slots[-6:] if rng.random() < 0.6 else slots) for _ in range(count))


def _generate_sum_row(rng, ranges, term_count, bits):
    max_term = INT32.high // (term_count + 1)
    inputs = _draw_slots(rng, ranges, term_count, lambda value_range: value_range.max_magnitude <= max_term)
    # Tiny weights and shifts make exact halves, the rounding ties, common.
    max_weight = rng.choice([3, 255, INT16.high, INT16.high])
    weights = tuple(
        rng.choice([-1, 1])
        * (
            rng.randint(1, min(max_weight, max_term // max(value_range.max_magnitude, 1)))
            if INT16.contains(value_range)
            else 1
        )
        for value_range in (ranges[slot] for slot in inputs)
    )
    middle = sum(w * (ranges[s].low + ranges[s].high) // 2 for s, w in zip(inputs, weights, strict=True))
    bias = Interval(-max_term, max_term).clamp(rng.randint(-9, 9) - middle)
    min_shift = SumRow(inputs, weights, bias).compute_range(ranges).signed_bits - 1 - bits
    return SumRow(inputs, weights, bias, max(min_shift, rng.choice([0, 0, 1, 2])))


def _generate_sum(rng, ranges, name):
    widths = [rng.choice([6, 13, 13, 15, 28]) for _ in range(rng.randint(1, 4))]
    rows = [_generate_sum_row(rng, ranges, rng.randint(0, 5), bits) for bits in [13, *widths]]
    return Sum(name, tuple(rows))


def _generate_distance(rng, ranges, name):
    rows = []
    for _ in range(rng.randint(1, 3)):
        inputs = _draw_slots(
            rng, ranges, rng.randint(1, 3), lambda value_range: value_range.max_magnitude <= 2**13
        )
        centres = tuple(rng.choice([0, rng.randint(-(2**14), 2**14)]) for _ in inputs)
        rows.append(DistanceRow(inputs, centres, rng.choice([0, 3, 16, 17])))
    return Distance(name, tuple(rows))


def _generate_lookup_table(rng, ranges, name):
    inputs = _draw_slots(rng, ranges, rng.randint(1, 3))
    size, interpolate = rng.choice([2, 5, 33, 256]), rng.random() < 0.6
    low = rng.choice([-(2**15), -(2**14), 0])
    entries = tuple(rng.randint(low, low + INT16.high) for _ in range(size))
    shift = max(ranges[inputs[0]].high.bit_length() - size.bit_length(), 0)
    return LookupTable(name, inputs, entries, min(shift, 15 if interpolate else 22), interpolate)


def _generate_relu(rng, ranges, name):
    return Relu(name, _draw_slots(rng, ranges, rng.randint(1, 3)))


def _generate_threshold(rng, ranges, name):
    return Threshold(name, _draw_slots(rng, ranges, rng.randint(1, 3)))


def _generate_clamp(rng, ranges, name):
    inputs = _draw_slots(rng, ranges, rng.randint(1, 3))
    limits = tuple(Interval(*sorted(rng.randint(*ranges[slot]) for _ in "ab")) for slot in inputs)
    return Clamp(name, inputs, limits, rng.choice([0, int(Status.WARMING_UP)]))
