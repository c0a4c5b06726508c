"""Test vectors that depend only on a model's program and column limits, never on its training rows."""

import random
from collections.abc import Iterator, Sequence

from evolith.model.columns import Column
from evolith.model.interpreter import RESET, Interpreter, Operation, Request
from evolith.model.program import Program

_STEP_COUNT = 64
# A series holds each input for this many steps, so that its state moves through a realistic range.
_HOLD_STEPS = 8
_MEASUREMENT_NOISE = 0.002


def synthesize_requests(
    program: Program, inputs: Sequence[Column], outputs: Sequence[Column]
) -> Iterator[Request]:
    """Yield a reset and random steps of `program` within the training range of `inputs`.

    A series observes its own prediction, plus noise in proportion to the range of `outputs`.
    """
    rng, interpreter = random.Random(0), Interpreter(program)
    yield RESET
    for step in range(_STEP_COUNT):
        if step % _HOLD_STEPS == 0 or not program.stateful:
            # The training range is about the middle half of the limits.
            codes = tuple(
                program.input_range.clamp(round(low + (high - low) * rng.uniform(0.25, 0.75)))
                for low, high in (column.limits for column in inputs)
            )
        yield Request(Operation.STEP, codes)
        if program.observed:
            measured = tuple(
                program.measurement_range.clamp(
                    code + round((c.limits.high - c.limits.low) * _MEASUREMENT_NOISE * rng.uniform(-1, 1))
                )
                for c, code in zip(outputs, interpreter.step(codes).outputs, strict=True)
            )
            interpreter.observe(measured)
            yield Request(Operation.OBSERVE, measured)
