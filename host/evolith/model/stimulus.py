"""Requests that cover a program's boundary values, which typical data does not reach."""

import random
from collections.abc import Sequence

from evolith.model.interpreter import RESET, Operation, Request
from evolith.model.intervals import Interval
from evolith.model.model import Model


def generate_stress_requests(model: Model, step_count: int, seed: int = 0) -> list[Request]:
    """Return a reset and `step_count` steps for `model`, generated from `seed`.

    Boundary values come first, then random inputs with observes and occasional resets.
    """
    program = model.program
    rng = random.Random(seed)

    def list_boundary_values(limits: Interval, code_range: Interval) -> list[int]:
        boundaries = (*code_range, *limits, limits.low - 1, limits.high + 1, 0, -1)
        return [code_range.clamp(end) for end in boundaries]

    def draw_values(limits: Sequence[Interval], code_range: Interval) -> tuple[int, ...]:
        selector = rng.random()
        if selector < 0.15:
            return tuple(
                rng.choice(list_boundary_values(column_limits, code_range)) for column_limits in limits
            )
        if selector < 0.25:
            return tuple(rng.randint(*code_range) for _ in limits)
        return tuple(code_range.clamp(rng.randint(*column_limits)) for column_limits in limits)

    input_limits = [column.limits for column in model.inputs]
    output_limits = [column.limits for column in model.outputs]
    extremes = list(
        zip(
            *(list_boundary_values(column_limits, program.input_range) for column_limits in input_limits),
            strict=True,
        )
    )
    if any(column.training_range for column in model.inputs):
        training_ranges = [column.training_range or column.limits for column in model.inputs]
        extremes += [
            tuple(program.input_range.clamp(ends[side] + step) for ends in training_ranges)
            for side, step in ((0, 0), (0, -1), (1, 0), (1, 1))
        ]
    requests = [RESET]
    for index in range(step_count):
        inputs = extremes[index] if index < len(extremes) else draw_values(input_limits, program.input_range)
        requests.append(Request(Operation.STEP, inputs))
        # Alternate 32 steps with observes and 32 without, so that free-running is covered too.
        if program.observed and index % 64 < 32:
            requests.append(Request(Operation.OBSERVE, draw_values(output_limits, program.measurement_range)))
        if program.stateful and rng.random() < 0.004:
            requests.append(RESET)
    return requests
