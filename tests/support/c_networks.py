"""Seeded programs with the shapes that the searches emit, for tuning the C and fitting its costs."""

import math
import random
from itertools import islice

from evolith.model import (
    BIT,
    Clamp,
    Distance,
    DistanceRow,
    Interval,
    LookupTable,
    ProgramBuilder,
    Relu,
    Status,
    Sum,
    SumRow,
    Threshold,
)
from support.random_models import wrap_program

UNIT_KINDS = ("relu", "tanh", "gaussian", "square")
_LIMITS = Interval(-16001, 16003)


def _generate_row(rng, builder, inputs, bits=None, middle=0):
    """Draw weights, and the shift that leaves `bits` bits around `middle`. Without `bits`, the shift is 0."""
    max_magnitude = 2**29 if bits else 2**25
    weights = []
    for slot in inputs:
        max_weight = max(
            min(max_magnitude // len(inputs) // builder.ranges[slot].max_magnitude, 2**15 - 1), 2
        )
        weights.append(rng.choice([-1, 1]) * rng.randint(max_weight // 8 + 1, max_weight))
    row = SumRow(tuple(inputs), tuple(weights), rng.randint(-(2**22), 2**22))
    shift = max(row.compute_range(builder.ranges).signed_bits - bits, 0) if bits else 0
    return SumRow(row.inputs, row.weights, row.bias + (middle << shift), shift)


def _add_module(rng, builder, sources, unit, count, interpolate):
    """Add a module to `builder`, and return the slot of its output."""

    def sample_sources(max_count):
        return sorted(rng.sample(sources, rng.randint(1, min(max_count, len(sources)))))

    def add_sums(reads, bits=None, middle=0):
        return builder.add(Sum("sums", tuple(_generate_row(rng, builder, r, bits, middle) for r in reads)))

    def add_table(inputs, curve):
        entries = tuple(round(16000 * curve(i / 256)) for i in range(256 + interpolate))
        return builder.add(LookupTable("table", inputs, entries, 8 * interpolate, interpolate))

    if unit == "relu":
        units = builder.add(Relu("relu", add_sums([sample_sources(8) for _ in range(count)])))
        signs = tuple(rng.choice([-1, 1]) for _ in units)
        shift = max(SumRow(units, signs).compute_range(builder.ranges).signed_bits - 15, 0)
        return builder.add(Sum("module", (SumRow(units, signs, 123457, shift),)))[0]
    if unit == "tanh":
        levels = add_sums(
            [sample_sources(8) for _ in range(count)], 10 + 8 * interpolate, 128 << 8 * interpolate
        )
        units = add_table(levels, lambda x: math.tanh(8 * x - 4))
    elif unit == "square":
        levels = add_sums([sample_sources(8) for _ in range(count)], 15)
        units = builder.add(Distance("squares", tuple(DistanceRow((slot,), (0,), 14) for slot in levels)))
    else:
        reads = [sample_sources(5) for _ in range(count)]
        scaled = iter(add_sums([[slot] for slots in reads for slot in slots], 14))
        shift = 17 - 8 * interpolate
        rows = [DistanceRow(tuple(islice(scaled, len(slots))), (0,) * len(slots), shift) for slots in reads]
        units = add_table(builder.add(Distance("distances", tuple(rows))), lambda x: math.exp(-8 * x))
    return add_sums([units], 15)[0]


def generate_network(seed, unit_count=20, unit_kinds=UNIT_KINDS, lags=0, training_range=None):
    """Return a model with about `unit_count` hidden units in 1 to 3 modules, and sometimes a combiner.

    With a `training_range`, it checks each input against that.
    """
    rng = random.Random(seed)
    used_input_count = rng.randint(1, 2) if lags else rng.randint(4, 8)
    registers = [(0, _LIMITS)] * lags + [(lags, Interval(0, lags))] * bool(lags)
    builder = ProgramBuilder(used_input_count + 1, "int16", registers)
    input_limits = Interval(*(2 * end for end in training_range)) if training_range else _LIMITS
    inputs = builder.add(
        Clamp(
            "inputs",
            builder.inputs[:used_input_count],
            (input_limits,) * used_input_count,
            int(Status.INPUT_CLAMPED),
        )
    )
    if training_range:
        checked, flag = builder.inputs[:used_input_count], int(Status.OUTSIDE_TRAINING_RANGE)
        builder.add(Clamp("training range", checked, (training_range,) * used_input_count, flag))
    sources = [*inputs, *rng.sample(builder.registers[:lags], min(lags, 5))]
    interpolate = rng.random() < 0.4
    if rng.random() < 0.25:
        biased = builder.add(Sum("biased", (SumRow((sources[0],), (1,), 16384),)))
        entries = tuple(round(1000 * math.sqrt(i)) for i in range(257))
        [sources[0]] = builder.add(LookupTable("warp", biased, entries, 7, True))

    count = rng.randint(1, 3)
    modules = []
    for _ in range(count):
        reads = rng.sample(sources, rng.randint(min(3, len(sources)), len(sources)))
        modules.append(
            _add_module(rng, builder, reads, rng.choice(unit_kinds), -(-unit_count // count), interpolate)
        )
    if count > 1 and rng.random() < 0.5:
        modules.append(
            _add_module(rng, builder, modules, rng.choice(unit_kinds), unit_count // 5 + 1, interpolate)
        )
    total = builder.add(Sum("total", (_generate_row(rng, builder, [*modules, *sources[:2]], 16),)))
    output = builder.add(Clamp("output", total, (_LIMITS,), int(Status.OUTPUT_CLAMPED)))
    limits = [_LIMITS] * len(builder.inputs)
    if not lags:
        return wrap_program(builder.build(output), "table", limits)
    remaining_steps = builder.add(
        Relu("left", builder.add(Sum("count", (SumRow(builder.registers[-1:], (1,), -1),))))
    )
    builder.add(Clamp("warm", builder.registers[-1:], (Interval(0, 0),), int(Status.WARMING_UP)))
    next_values = [*output, *builder.registers[: lags - 1], *remaining_steps]
    return wrap_program(builder.build(output, next_values, observed=[0]), "series", limits)


def generate_threshold_machine(seed, unit_count):
    """Return a machine of `unit_count` threshold units with small weights, combined by ORs."""
    rng = random.Random(seed)
    builder = ProgramBuilder(12, "bit", [(0, BIT)] * 6)
    rows = [
        SumRow(tuple(rng.sample(range(18), 8)), tuple(rng.choices([-3, -2, -1, 1, 2], k=8)), -1)
        for _ in range(unit_count)
    ]
    activations = builder.add(Threshold("units", builder.add(Sum("levels", tuple(rows)))))
    votes = tuple(
        SumRow(activations[bit::16], (1,) * len(activations[bit::16]), -unit_count // 128)
        for bit in range(16)
    )
    bits = builder.add(Threshold("bits", builder.add(Sum("votes", votes))))
    return wrap_program(builder.build(bits[6:], bits[:6], shows_state=True), "machine")
