"""A machine's inputs, state and outputs over its first steps, as the rows of a timing diagram."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from evolith.model import Column, Interpreter, Model, Operation, Request, Status
from evolith.model.frames import format_value
from evolith.report.formatting import truncate_label

_MAX_LABEL_LENGTH = 14
_CHARACTER_WIDTH = 7


class Level(NamedTuple):
    """A constant `value` from the x coordinate `start` to `end`."""

    start: float
    end: float
    value: str


class Signal(NamedTuple):
    """One row of the diagram."""

    name: str
    is_bit: bool
    levels: list[Level]


class TimingDiagram:
    """The signals of `model` over `requests`. A column shows a request's prior state, inputs and outputs."""

    width, left = 900, 130

    def __init__(self, model: Model, requests: Sequence[Request]) -> None:
        interpreter, steps = Interpreter(model.program), []
        for request in itertools.dropwhile(lambda first: first.operation == Operation.RESET, requests):
            state = (
                model.dynamics.machine.get_state_name(interpreter.state)
                if model.dynamics.machine
                else "".join(map(str, interpreter.state))
            )
            reply = interpreter.handle_request(request)
            reset = str(int(not reply.outputs))
            unspecified = str(int(bool(reply.status & Status.UNSPECIFIED_TRANSITION)))
            inputs, outputs = (
                _format_codes(model.inputs, request.values),
                _format_codes(model.outputs, reply.outputs),
            )
            steps.append([reset, *inputs, state, *outputs, unspecified])
        max_length = max(
            (len(truncate_label(value, _MAX_LABEL_LENGTH)) for step in steps for value in step), default=1
        )
        max_step_count = (self.width - self.left) // max(_CHARACTER_WIDTH * max_length + 14, 32)
        steps = steps[:max_step_count]
        self.step_count, self.step_width = len(steps), (self.width - self.left - 1) / max(len(steps), 1)
        ports = [[(c.name, not c.symbols) for c in side] for side in (model.inputs, model.outputs)]
        names = [("reset", True), *ports[0], ("state", False), *ports[1], ("unspecified", True)]
        self.signals = [
            Signal(name, is_bit, self._build_levels([step[index] for step in steps]))
            for index, (name, is_bit) in enumerate(names)
        ]
        if all(step[-1] == "0" for step in steps):
            del self.signals[-1]
        if len(self.signals[0].levels) < 2:
            del self.signals[0]

    def _build_levels(self, values: list[str]) -> list[Level]:
        levels, x = [], float(self.left)
        for value, run in itertools.groupby(values):
            start, x = x, x + self.step_width * len(list(run))
            levels.append(Level(round(start, 1), round(x, 1), value))
        return levels


def _format_codes(columns: Sequence[Column], codes: Sequence[int]) -> list[str]:
    """Return the `codes` of `columns` as text, or empty strings for a reset, which has none."""
    return [format_value(column, code) for column, code in zip(columns, codes, strict=False)] or [""] * len(
        columns
    )
