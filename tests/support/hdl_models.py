"""Models with the structure of evolved ones, and edge cases of the HDL cores' optimisations."""

import math
import random

from evolith.model import (
    BIT,
    INT16,
    INT32,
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

LIMITS = Interval(-8000, 8000)
GAUSSIAN = tuple(round(16000 * math.exp(-index / 32)) for index in range(257))
TANH = tuple(round(8000 * math.tanh((index - 128) / 32)) for index in range(256))
UNITS = ("gaussian", "relu", "tanh", "smooth_tanh")


def layered_model(unit, modules, units, *, inputs=6, lags=0, fan_in=3):
    """Return `modules` modules of `units` hidden units, and a combiner. `unit` is in UNITS, or "mixed"."""
    rng = random.Random(0)
    delays = [(0, LIMITS)] * lags + [(lags, Interval(0, lags))] * bool(lags)
    builder = ProgramBuilder(inputs, "int16", delays)

    def generate_row(slots, bits=14, bias=0):
        max_weight = min(INT16.high, 2**30 // sum(builder.ranges[slot].max_magnitude for slot in slots))
        weights = tuple(rng.choice([-1, 1]) * rng.randint(max_weight // 4, max_weight) for _ in slots)
        excess_bits = SumRow(tuple(slots), weights).compute_range(builder.ranges).signed_bits - bits
        shift = max(excess_bits, 0)
        return SumRow(tuple(slots), weights, (bias << shift) + rng.randint(0, 999), shift)

    def add_sums(rows):
        return builder.add(Sum("sum", tuple(rows)))

    def add_module(kind, slots):
        if kind == "relu":
            hidden = builder.add(Relu("relu", add_sums(generate_row(slots, 25) for _ in range(units))))
            return add_sums([SumRow(hidden, tuple((-1) ** i for i in range(units)), 77, 16)])[0]
        if kind == "gaussian":
            scaled = add_sums(generate_row([slot], 13) for slot in slots)
            centres = [tuple(rng.randint(-4000, 4000) for _ in slots) for _ in range(units)]
            distances = builder.add(Distance("d", tuple(DistanceRow(scaled, c, 10) for c in centres)))
            hidden = builder.add(LookupTable("gaussian", distances, GAUSSIAN, 8, True))
        else:
            shift = 8 if kind == "smooth_tanh" else 0
            rows = [generate_row(slots, 9 + shift, 128 << shift) for _ in range(units)]
            hidden = builder.add(LookupTable("tanh", add_sums(rows), TANH, shift, bool(shift)))
        return add_sums([generate_row(hidden)])[0]

    clamped = builder.add(Clamp("inputs", builder.inputs, (LIMITS,) * inputs, int(Status.INPUT_CLAMPED)))
    features = clamped + builder.registers[:lags]
    kinds = UNITS if unit == "mixed" else [unit]
    results = [
        add_module(
            kinds[index % len(kinds)], [features[(index * fan_in + k) % len(features)] for k in range(fan_in)]
        )
        for index in range(modules)
    ]
    output = builder.add(
        Clamp("output", (add_module(kinds[0], results),), (LIMITS,), int(Status.OUTPUT_CLAMPED))
    )
    if not lags:
        return wrap_program(builder.build(output), "table", [LIMITS] * inputs)
    countdown = builder.add(Relu("countdown", add_sums([SumRow(builder.registers[-1:], (1,), -1)])))
    builder.add(Clamp("warm", builder.registers[-1:], (Interval(0, 0),), int(Status.WARMING_UP)))
    program = builder.build(output, output + builder.registers[: lags - 1] + countdown, observed=[0])
    return wrap_program(program, "series", [LIMITS] * inputs)


def build_shuffled_registers():
    """Return registers with a swap, a 3-cycle, a constant, a fan-out, an input and a shared next value."""
    builder = ProgramBuilder(1, "int16", [(100 * index - 300, INT16) for index in range(11)])
    r, [x] = builder.registers, builder.inputs
    [half] = builder.add(Sum("half", (SumRow((x, r[9]), (1, -1), 0, 1),)))
    next_values = [r[1], r[0], r[3], r[4], r[2], r[5], r[0], x, r[7], half, half]
    outputs = [r[0], r[3], x, half]
    return wrap_program(
        builder.build(outputs, next_values, observed=[0, 3, 8, 9], shows_state=True), "series"
    )


def build_widest_values():
    builder = ProgramBuilder(2)
    x, y = builder.inputs
    top = INT32.high - INT16.high
    high, low, empty = builder.add(
        Sum("wide", (SumRow((x,), (1,), top), SumRow((y,), (-1,), -top), SumRow((), (), -INT32.high, 31)))
    )
    steps = builder.add(
        Threshold("steps", builder.add(Sum("again", (SumRow((x,), (1,), top), SumRow((low,), (-1,))))))
    )
    negated = builder.add(Sum("negated", (SumRow((high,), (-1,)),)))
    return wrap_program(builder.build([high, low, empty, *steps, *negated]))


def build_stacked_activations():
    """Return chained clamps, chained tables, and flags on reduced rows and on unread values."""
    builder = ProgramBuilder(2)
    x, y = builder.inputs

    def add_clamp(slots, low, high, flag):
        return builder.add(Clamp("clamp", tuple(slots), (Interval(low, high),) * len(slots), flag))

    def add_rows(count):
        return builder.add(Sum("rows", tuple(SumRow((x, y), (i + 2, 3 - 7 * i), i, 2) for i in range(count))))

    def add_table(slots, entries, shift, interpolate):
        return builder.add(LookupTable("table", slots, entries, shift, interpolate))

    add_clamp(add_clamp([x], -30000, 30000, 1), -20000, 32000, 2)
    disjoint = add_clamp(add_clamp([y], 5, 9, 0), 20, 30, 0)
    stepped = builder.add(Threshold("step", builder.add(Relu("relu", add_rows(1)))))
    twice = add_table(
        add_table(add_table((x,), (3, 0, 2, 1, 9), 12, False), (7, -5, 0, 30), 1, True), (4, -4), 0, True
    )
    nearest = add_table((y,), (-9, 4, 8), 13, False)
    square = builder.add(Distance("square", (DistanceRow(nearest, (3,)),)))
    addends = add_clamp(add_rows(9), -150000, 150000, 4)
    reduced = builder.add(Sum("reduction", (SumRow((*addends, *nearest), (1, -1) * 5, 5, 1),)))
    return wrap_program(builder.build([*disjoint, *stepped, *twice, *nearest, *square, *reduced]))


def build_moving_average():
    """Return a series that reads only its input's lags, with a warm-up counter as evolved ones have."""
    builder = ProgramBuilder(1, "int16", [(5, LIMITS), (6, LIMITS), (0, LIMITS), (2, Interval(0, 2))])
    newer, older, _, remaining = builder.registers
    [x] = builder.add(Clamp("inputs", builder.inputs, (LIMITS,), int(Status.INPUT_CLAMPED)))
    mean = builder.add(Sum("mean", (SumRow((x, newer, older), (341, 342, 341), 0, 10),)))
    builder.add(Clamp("warm", (remaining,), (Interval(0, 0),), int(Status.WARMING_UP)))
    countdown = builder.add(Relu("left", builder.add(Sum("countdown", (SumRow((remaining,), (1,), -1),)))))
    return wrap_program(builder.build(mean, [x, newer, *mean, *countdown], observed=[2]), "series", [LIMITS])


def build_many_inputs():
    """Return a model whose inputs, some unread, share request words with 32-bit measurements."""
    builder = ProgramBuilder(21, "int16", [(0, Interval(-(2**24), 2**24))] * 2)
    read = [slot for slot in builder.inputs if slot not in (2, 3, 9)]
    rows = [
        SumRow((*read, r), (*(w * (s + 2) for s in read), 1), 0, 1)
        for w, r in zip((1, -2), builder.registers, strict=True)
    ]
    sums = builder.add(Sum("sums", tuple(rows)))
    return wrap_program(builder.build(sums, sums, observed=[0, 1]), "series")


def build_threshold_machine(unit_count):
    """Return a state machine of `unit_count` random threshold units, and gates that read them all."""
    rng = random.Random(0)
    builder = ProgramBuilder(8, "bit", [(0, BIT), (1, BIT)])

    def add_layer(rows):
        return builder.add(Threshold("units", builder.add(Sum("sums", tuple(rows)))))

    def generate_unit():
        slots = rng.sample([*builder.inputs, *builder.registers], 6)
        weights = tuple(rng.choice([-1, 1]) * rng.randint(1, 3) for _ in slots)
        highest = sum(weight for weight in weights if weight > 0)
        return SumRow(tuple(slots), weights, rng.randint(-1, 6) - highest)

    hidden = add_layer(generate_unit() for _ in range(unit_count))
    ones = (1,) * unit_count
    gates = [
        SumRow(hidden, ones, -1),
        SumRow(hidden, ones, -unit_count // 6),
        SumRow(hidden, (-1,) * unit_count, 0),
    ]
    return wrap_program(
        builder.build([*add_layer(gates), *hidden[:8]], hidden[-2:], shows_state=True), "machine"
    )


def build_small_threshold_machine():
    return build_threshold_machine(12)


def build_passthrough():
    builder = ProgramBuilder(1, "bit")
    return wrap_program(builder.build(builder.inputs))


EDGE_CASES = (
    build_shuffled_registers,
    build_widest_values,
    build_stacked_activations,
    build_moving_average,
    build_small_threshold_machine,
    build_passthrough,
)
