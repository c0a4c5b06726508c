"""The reference interpreter. It defines the results; every other implementation is compared with it."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from evolith.model.program import Program
from evolith.model.stages import Clamp


class Operation(IntEnum):
    """The operations of every device. The link protocol and the HDL core use the same numbers."""

    RESET = 1
    STEP = 2
    OBSERVE = 3


class Request(NamedTuple):
    """An operation and its arguments."""

    operation: Operation
    values: tuple[int, ...] = ()
    """The inputs of a step, or the measurements of an observe."""


class Reply(NamedTuple):
    """The result of a step. Reset and observe give the empty `Reply()`."""

    outputs: tuple[int, ...] = ()
    status: int = 0
    state: tuple[int, ...] = ()
    """The registers after the step, if the program shows them."""


RESET = Request(Operation.RESET)


class Interpreter:
    """Executes a program one request at a time, and holds its registers in `state`."""

    def __init__(self, program: Program) -> None:
        """Start `program` from reset."""
        self.program = program
        self.reset()

    def reset(self) -> None:
        """Set each register to its initial value."""
        self.state = [register.initial for register in self.program.registers]

    def step(self, inputs: Sequence[int]) -> Reply:
        """Evaluate every stage on `inputs`, update the registers and return the reply."""
        values = [*inputs, *self.state]
        status = 0
        for stage in self.program.stages:
            results = stage.evaluate(values)
            if isinstance(stage, Clamp) and results != [values[slot] for slot in stage.inputs]:
                status |= stage.flag
            values += results
        self.state = [values[register.next] for register in self.program.registers]
        outputs = tuple(values[slot] for slot in self.program.outputs)
        return Reply(outputs, status, tuple(self.state) if self.program.shows_state else ())

    def observe(self, measured: Sequence[int]) -> None:
        """Store each of `measured` in its observed register, clamped to that register's range."""
        for index, value in zip(self.program.observed, measured, strict=True):
            self.state[index] = self.program.registers[index].range.clamp(value)

    def handle_request(self, request: Request) -> Reply:
        """Execute `request` and return its reply."""
        if request.operation == Operation.STEP:
            return self.step(request.values)
        if request.operation == Operation.OBSERVE:
            self.observe(request.values)
        else:
            self.reset()
        return Reply()


def interpret_requests(program: Program, requests: Iterable[Request]) -> list[Reply]:
    """Return the replies of `program` to `requests`, starting from reset."""
    return list(map(Interpreter(program).handle_request, requests))
