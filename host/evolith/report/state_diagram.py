"""A small machine's states on a circle, with one arrow for all the transitions between two of them.

Points are complex numbers, so that multiplication rotates them.
"""

import cmath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from evolith.model.fsm.machine import Machine
from evolith.model.fsm.transitions import ANY, MachinePort, Transition

MAX_STATES = 24
_MAX_LABELLED_ARROWS = 36
_NODE_RADIUS = 30
_MARGIN = 100 + 40j


class Arrow(NamedTuple):
    """The transitions from one state to another, with one label for each."""

    curve: tuple[complex, ...]
    """The four points of a Bézier curve."""
    label_position: complex
    labels: list[str]


def format_values(ports: Sequence[MachinePort], values: Sequence[int]) -> str:
    """Return the `values` of `ports` as text. Bits have no separator, as in KISS2."""
    tokens = [
        "-" if v == ANY else p.symbols[v] if p.symbols else str(v) for p, v in zip(ports, values, strict=True)
    ]
    return (" " if any(port.symbols for port in ports) else "").join(tokens)


def format_transition(machine: Machine, transition: Transition) -> str:
    """Return "inputs / outputs" for `transition` of `machine`."""
    inputs = format_values(machine.inputs, transition.inputs)
    return f"{inputs} / {format_values(machine.outputs, transition.outputs)}"


class StateDiagram:
    """The positions of the states and arrows of `machine`."""

    node_radius = _NODE_RADIUS

    def __init__(self, machine: Machine) -> None:
        state_count = len(machine.states)
        radius = max(20 * state_count, 240) * (state_count > 1)
        self._outward = [-1j * cmath.exp(2j * cmath.pi * index / state_count) for index in range(state_count)]
        self.centres = [radius * direction for direction in self._outward]
        pairs: defaultdict[tuple[int, int], list[str]] = defaultdict(list)
        for transition in machine.transitions:
            if transition.next != ANY:
                pairs[transition.state, transition.next].append(format_transition(machine, transition))
        self.arrows = [self._create_arrow(*pair, labels) for pair, labels in pairs.items()]
        points = [*self.centres, *(arrow.label_position for arrow in self.arrows)]
        self.corner = complex(min(p.real for p in points), min(p.imag for p in points)) - _MARGIN
        self.size = complex(max(p.real for p in points), max(p.imag for p in points)) + _MARGIN - self.corner
        self.is_labelled = len(pairs) <= _MAX_LABELLED_ARROWS

    def _create_arrow(self, state: int, next_state: int, labels: list[str]) -> Arrow:
        start, end = self.centres[state], self.centres[next_state]
        if state == next_state:
            left, right = (self._outward[state] * cmath.exp(angle * 1j) for angle in (-0.45, 0.45))
            loop = (
                _NODE_RADIUS * left,
                2.6 * _NODE_RADIUS * left,
                2.6 * _NODE_RADIUS * right,
                _NODE_RADIUS * right,
            )
            return Arrow(
                tuple(start + point for point in loop),
                start + 2.9 * _NODE_RADIUS * self._outward[state],
                labels,
            )
        # Each arrow curves to its left, to avoid the reverse arrow. One that passes other states also
        # curves inwards, to avoid them.
        direction, angle = (end - start) / abs(end - start), 0.35
        if 1 < (index_distance := (next_state - state) % len(self.centres)) < len(self.centres) - 1:
            angle = 0.13 - 0.85 * (1 - 2 * index_distance / len(self.centres))
        start_direction, end_direction = (
            direction * cmath.exp(-1j * angle),
            -direction * cmath.exp(1j * angle),
        )
        control_distance = _NODE_RADIUS + (abs(end - start) - 2 * _NODE_RADIUS) / 3
        curve = (
            start + _NODE_RADIUS * start_direction,
            start + control_distance * start_direction,
            end + control_distance * end_direction,
            end + _NODE_RADIUS * end_direction,
        )
        middle = (curve[0] + 3 * curve[1] + 3 * curve[2] + curve[3]) / 8
        return Arrow(curve, middle - 6j * direction, labels)
