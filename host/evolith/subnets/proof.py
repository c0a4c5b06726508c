"""Proves that an integer program implements its machine. It shares no code with the search or the guard.

A claim is a box of inputs in one state, with the expected results. Interval arithmetic on the program either
determines each result, or the box is bisected (branch and bound). No irrelevant input is enumerated.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolith.errors import InputError
from evolith.model import INT16, Clamp, Interpreter, Model, Status, Threshold
from evolith.model.frames import format_value
from evolith.model.fsm.machine import EncodedMachine
from evolith.model.fsm.transitions import ANY, MAX_STATES
from evolith.subnets.intervals import Boxes, IntervalArithmetic

_MAX_BATCH_VALUES = 4_000_000
_MAX_BATCH_CLAIMS = 256
_SAMPLED_BOX_COUNT = 16
_MAX_SPLITS_PER_LITERAL = 4


@dataclass(frozen=True)
class Counterexample:
    """A state and an input on which the model's results differ from the machine's."""

    state: str
    inputs: tuple[str, ...]
    expected: str
    actual: str

    def __str__(self) -> str:
        """Return a one-line description with the expected and the actual results."""
        case = f"in state {self.state} with input {' '.join(self.inputs)}"
        return f"{case}, the machine {self.expected}, but the model {self.actual}"


class _Claim(NamedTuple):
    low: Sequence[int]
    high: Sequence[int]
    """The inputs, and then the registers."""
    expected: Sequence[int]
    """The next registers, the outputs, and 1 if `UNSPECIFIED_TRANSITION` is set. ANY is no constraint."""


class _Region(NamedTuple):
    """A box of inputs, and the inputs of the transitions that overlap it, as [transition, port]."""

    low: tuple[int, ...]
    high: tuple[int, ...]
    cubes: Boxes


def find_counterexample(model: Model) -> Counterexample | None:
    """Return a step in which `model` differs from its machine, or None if there is none.

    None proves the reset state and the results of each specified transition. With the "hold" policy it also
    proves those of each unspecified pair, input out of range and unused code.
    """
    machine, program = model.dynamics.machine, model.program
    if machine is None:
        raise InputError(
            f"the proof needs a model that stores its state machine, got a {model.kind} model with none"
        )
    initial = tuple(register.initial for register in program.registers)
    if initial != machine.encode_state(0, len(initial)):
        reset_state = machine.specification.states[0]
        return Counterexample(
            "(reset)", (), f"starts in {reset_state}", f"starts in {machine.get_state_name(initial)}"
        )
    prover = _Prover(model, machine)
    claims = prover.iterate_transition_claims()
    if machine.specification.unspecified == "hold":
        claims = itertools.chain(claims, prover.iterate_invalid_claims(), prover.iterate_unspecified_claims())
    return prover.check_claims(claims)


class _Prover:
    def __init__(self, model: Model, machine: EncodedMachine) -> None:
        self._model, self._machine, self._program = model, machine, model.program
        self._specification = machine.specification
        self._register_count = len(model.program.registers)
        self._codes = [
            machine.encode_state(state, self._register_count) for state in range(len(machine.codes))
        ]
        self._max_inputs = tuple(port.value_count - 1 for port in self._specification.inputs)
        self._no_output = (*(port.none_code for port in self._specification.outputs), 1)
        self._arithmetic = IntervalArithmetic(model.program)
        self._batch_size = max(_MAX_BATCH_VALUES // model.program.slot_count, 1)

    def iterate_transition_claims(self) -> Iterator[_Claim]:
        for state, inputs, next_state, outputs in self._specification.transitions:
            low = [max(value, 0) for value in inputs]
            high = [end if v == ANY else v for v, end in zip(inputs, self._max_inputs, strict=True)]
            code, next_code = (
                self._codes[state],
                (ANY,) * self._register_count if next_state == ANY else self._codes[next_state],
            )
            yield _Claim((*low, *code), (*high, *code), (*next_code, *outputs, 0))

    def iterate_invalid_claims(self) -> Iterator[_Claim]:
        """Yield claims that an unused code returns to reset, and an input out of range keeps the state."""
        if 1 << self._register_count > MAX_STATES:
            raise InputError(
                f"a state machine must have at most {MAX_STATES.bit_length() - 1} registers, "
                f"got {self._register_count}"
            )
        input_range, port_count = self._program.input_range, len(self._max_inputs)
        low, high = ((end,) * port_count for end in input_range)
        for code in sorted(set(itertools.product((0, 1), repeat=self._register_count)) - set(self._codes)):
            yield _Claim((*low, *code), (*high, *code), (*self._codes[0], *self._no_output))
        for port, max_input in enumerate(self._max_inputs):
            for start, end in ((input_range.low, -1), (max_input + 1, input_range.high)):
                for code in self._codes if start <= end else ():
                    yield self._build_hold_claim(
                        code, _replace_item(low, port, start), _replace_item(high, port, end)
                    )

    def iterate_unspecified_claims(self) -> Iterator[_Claim]:
        """Yield a hold claim for each box of a partition of each state's unspecified inputs.

        There can be exponentially many boxes. So after a limited number of splits, the units that fire only
        inside a transition are assumed to be 0, as they are on every unspecified input, and a box that this
        decides is not split further.
        """
        for code, transitions in zip(self._codes, self._specification.outgoing_transitions, strict=True):
            cubes = np.array([t.inputs for t in transitions], np.int64).reshape(-1, len(self._max_inputs))
            cubes[:, np.array(self._max_inputs) == 0] = ANY
            full_region = _Region((0,) * len(self._max_inputs), self._max_inputs, cubes)
            pending, zero_slots = [full_region], None
            remaining_splits = _MAX_SPLITS_PER_LITERAL * (int(np.count_nonzero(cubes != ANY)) + 1)
            while pending:
                region = pending.pop()
                claim = self._build_hold_claim(code, region.low, region.high)
                if not len(region.cubes):
                    yield claim
                elif (region.cubes == ANY).all(axis=1).any():
                    continue
                elif zero_slots is None and not remaining_splits:
                    pending, zero_slots = [full_region], self._find_confined_units(code, cubes)
                elif zero_slots is None or not self._is_decided(claim, zero_slots):
                    pending += _split_region(region)
                    remaining_splits -= 1

    def check_claims(self, claims: Iterable[_Claim]) -> Counterexample | None:
        rng = np.random.default_rng(0)
        for batch in itertools.batched(claims, min(self._batch_size, _MAX_BATCH_CLAIMS), strict=False):
            low, high, expected = (np.array(field, np.int64) for field in zip(*batch, strict=True))
            pending = [(low, high, expected)]
            while pending:
                low, high, expected = pending.pop()
                if len(low) > self._batch_size:
                    parts = (slice(self._batch_size, None), slice(self._batch_size))
                    pending += [(low[part], high[part], expected[part]) for part in parts]
                    continue
                lower, upper = self._compute_result_bounds(low, high)
                refuted = ((expected != ANY) & ((expected < lower) | (expected > upper))).any(axis=1)
                if refuted.any():
                    return self._build_counterexample(
                        low[refuted.argmax()].tolist(), expected[refuted.argmax()].tolist()
                    )
                undecided = ((expected != ANY) & (lower < upper)).any(axis=1)
                if undecided.any():
                    low, high, expected = low[undecided], high[undecided], expected[undecided]
                    # Random points usually find a counterexample long before bisection isolates one.
                    points = rng.integers(low[:_SAMPLED_BOX_COUNT], high[:_SAMPLED_BOX_COUNT] + 1)
                    pending += [
                        _bisect_boxes(low, high, expected),
                        (points, points, expected[:_SAMPLED_BOX_COUNT]),
                    ]
        return None

    def _build_hold_claim(self, code: tuple[int, ...], low: Sequence[int], high: Sequence[int]) -> _Claim:
        return _Claim((*low, *code), (*high, *code), (*code, *self._no_output))

    def _is_decided(self, claim: _Claim, zero_slots: NDArray[np.bool_]) -> bool:
        bounds = self._compute_result_bounds(np.array([claim.low]), np.array([claim.high]), zero_slots)
        return all((bound == claim.expected).all() for bound in bounds)

    def _compute_result_bounds(
        self, box_low: Boxes, box_high: Boxes, zero_slots: NDArray[np.bool_] | None = None
    ) -> tuple[Boxes, Boxes]:
        """Return the lower and upper bounds of the results in `_Claim.expected`, as [box, result]."""
        low, high = self._arithmetic.compute_bounds(box_low, box_high, zero_slots)
        must_flag, may_flag = np.zeros((2, len(box_low)), bool)
        for stage in self._program.stages:
            if isinstance(stage, Clamp) and stage.flag == Status.UNSPECIFIED_TRANSITION:
                for slot, limits in zip(stage.inputs, stage.limits, strict=True):
                    must_flag |= (high[slot] < limits.low) | (low[slot] > limits.high)
                    may_flag |= (low[slot] < limits.low) | (high[slot] > limits.high)
        slots = [*(register.next for register in self._program.registers), *self._program.outputs]
        return np.vstack([low[slots], must_flag]).T, np.vstack([high[slots], may_flag]).T

    def _find_confined_units(self, code: tuple[int, ...], cubes: Boxes) -> NDArray[np.bool_]:
        """Return a mask of the slots of units that, in state `code`, fire only inside one of `cubes`."""
        stages = self._program.enumerate_stages()
        units = np.array(
            [first + i for first, s in stages if isinstance(s, Threshold) for i in range(len(s))], int
        )
        # For each unit and port, the only value with which the unit can fire, or ANY.
        required = np.full((len(units), len(self._max_inputs)), ANY)
        for port in np.flatnonzero((cubes != ANY).any(axis=0)):
            firing_counts, firing_values = np.zeros((2, len(units)), np.int64)
            for values in itertools.batched(
                range(self._max_inputs[port] + 1), self._batch_size, strict=False
            ):
                low = np.tile([*(0,) * len(self._max_inputs), *code], (len(values), 1))
                high = np.tile([*self._max_inputs, *code], (len(values), 1))
                low[:, port] = high[:, port] = values
                can_fire = self._arithmetic.compute_bounds(low, high)[1][units]
                firing_counts += can_fire.sum(axis=1)
                firing_values += can_fire @ np.array(values)
            required[:, port] = np.where(firing_counts == 1, firing_values, ANY)
        specified = {cube.tobytes() for cube in cubes}
        confined = np.zeros(self._program.slot_count, bool)
        confined[units] = [cube.tobytes() in specified for cube in required]
        return confined

    def _build_counterexample(self, point: list[int], expected: list[int]) -> Counterexample:
        model, interpreter = self._model, Interpreter(self._program)
        inputs, registers = point[: len(model.inputs)], point[len(model.inputs) :]
        interpreter.state = list(registers)
        reply = interpreter.step(inputs)

        def format_results(code: Sequence[int], outputs: Sequence[int], flag: int) -> str:
            state = "any state" if ANY in code else self._machine.get_state_name(code)
            names = (
                "-" if v == ANY else format_value(c, v) for c, v in zip(model.outputs, outputs, strict=True)
            )
            return f"goes to {state} with output {' '.join(names)}" + " and flags it as unspecified" * bool(
                flag
            )

        return Counterexample(
            self._machine.get_state_name(registers),
            tuple(format_value(column, value) for column, value in zip(model.inputs, inputs, strict=True)),
            format_results(
                expected[: self._register_count], expected[self._register_count : -1], expected[-1]
            ),
            format_results(interpreter.state, reply.outputs, reply.status & Status.UNSPECIFIED_TRANSITION),
        )


def _replace_item(values: tuple[int, ...], index: int, value: int) -> tuple[int, ...]:
    return (*values[:index], value, *values[index + 1 :])


def _split_region(region: _Region) -> list[_Region]:
    """Split `region` on the port that most cubes fix. The part with the fewest cubes comes last."""
    port = int((region.cubes != ANY).sum(axis=0).argmax())
    values, remainders = region.cubes[:, port], region.cubes.copy()
    remainders[:, port] = ANY
    fixed_values = set(values.tolist()) - {ANY}
    starts = sorted({0, *fixed_values, *(value + 1 for value in fixed_values), region.high[port] + 1})
    parts = [
        _Region(
            _replace_item(region.low, port, start),
            _replace_item(region.high, port, stop - 1),
            remainders[(values == ANY) | (values == start)],
        )
        for start, stop in itertools.pairwise(starts)
    ]
    return sorted(parts, key=lambda part: -len(part.cubes))


def _bisect_boxes(low: Boxes, high: Boxes, expected: Boxes) -> tuple[Boxes, Boxes, Boxes]:
    """Split each box's widest range at its highest differing bit, which fixes that bit in both halves."""
    boxes, widest = np.arange(len(low)), (high - low).argmax(axis=1)
    start, end = low[boxes, widest] - INT16.low, high[boxes, widest] - INT16.low
    bit = np.frexp(start ^ end)[1] - 1
    split_point = (end >> bit << bit) + INT16.low
    lower_high, upper_low = high.copy(), low.copy()
    lower_high[boxes, widest], upper_low[boxes, widest] = split_point - 1, split_point
    return np.vstack([low, upper_low]), np.vstack([lower_high, high]), np.tile(expected, (2, 1))
