"""Numbering and validation of transitions whose states and symbols are given by name."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from evolith.errors import InputError, require
from evolith.model.fsm.transitions import ANY, MAX_TRANSITIONS, MachinePort, Transition


class NamedRow(NamedTuple):
    """A transition by name. None is every state or input, or a don't-care next state or output."""

    source_location: str
    """Where the source has this row, for error messages."""
    state: str | None
    inputs: Sequence[str | None]
    next: str | None
    outputs: Sequence[str | None]


def validate_transition_count(transition_count: int) -> None:
    """Raise `InputError` if `transition_count` exceeds the limit. Readers call it as they parse."""
    if transition_count > MAX_TRANSITIONS:
        raise InputError(
            f"it has over the limit of {MAX_TRANSITIONS:,} transitions, got at least {transition_count:,}"
        )


def validate_state_names(mentions: Iterable[tuple[str, str]]) -> None:
    """Raise `InputError` if two of `mentions`, each a name and its location, differ only in case."""
    first_mentions: dict[str, tuple[str, str]] = {}
    for name, location in mentions:
        first_name, first_location = first_mentions.setdefault(name.casefold(), (name, location))
        if name != first_name:
            raise InputError(
                f"the states {first_name!r} ({first_location}) and {name!r} ({location}) differ only in "
                "case; use one spelling if they are one state, or else rename one"
            )


def list_states(rows: Sequence[NamedRow], reset: str | None, reset_location: str) -> list[str]:
    """Return the states of `rows` in order of first mention, but with `reset` first if it is given.

    `reset_location` is where the source names `reset`, for the error message.
    """
    require(bool(rows), "it has no transitions; a machine needs at least 1")
    mentions = [row.state for row in rows[:1]] + [name for row in rows for name in (row.state, row.next)]
    states = [name for name in dict.fromkeys(mentions) if name is not None]
    validate_state_names(
        (name, row.source_location) for row in rows for name in (row.state, row.next) if name is not None
    )
    if reset is not None:
        require(reset in states, f"{reset_location} names {reset!r}, a state that no transition mentions")
        states.insert(0, states.pop(states.index(reset)))
    return states


def number_transitions(
    rows: Sequence[NamedRow], states: Sequence[str], input_names: Sequence[str], output_names: Sequence[str]
) -> tuple[tuple[MachinePort, ...], tuple[MachinePort, ...], dict[Transition, str]]:
    """Return the ports `input_names` and `output_names`, and each transition of `rows` with its location.

    A state's number is its index in `states`. A port whose values are all 0 or 1 is a bit. Other symbols are
    numbered in order of first appearance.
    """
    validate_transition_count(sum(len(states) if row.state is None else 1 for row in rows))
    inputs, input_codes = _build_ports(input_names, [row.inputs for row in rows])
    outputs, output_codes = _build_ports(output_names, [row.outputs for row in rows])
    indices: dict[str | None, int] = {name: index for index, name in enumerate(states)}
    locations: dict[Transition, str] = {}
    for row, row_inputs, row_outputs in zip(rows, input_codes, output_codes, strict=True):
        next_state = indices.get(row.next, ANY)
        for state in range(len(states)) if row.state is None else [indices[row.state]]:
            locations.setdefault(Transition(state, row_inputs, next_state, row_outputs), row.source_location)
    return inputs, outputs, locations


def find_conflict(transitions: Sequence[Transition]) -> tuple[Transition, Transition] | None:
    """Return two of one state's `transitions` that match the same input but differ in their result."""
    return next(filter(None, map(_find_first_conflict, _group_overlapping(transitions))), None)


def _build_ports(
    names: Sequence[str], rows: Sequence[Sequence[str | None]]
) -> tuple[tuple[MachinePort, ...], list[tuple[int, ...]]]:
    ports, columns = [], []
    for name, cells in zip(names, zip(*rows, strict=True), strict=True):
        symbols = tuple(cell for cell in dict.fromkeys(cells) if cell is not None)
        ports.append(MachinePort(name, () if set(symbols) <= {"0", "1"} else symbols))
        codes: dict[str | None, int] = {symbol: i for i, symbol in enumerate(ports[-1].symbols or "01")}
        columns.append([codes.get(cell, ANY) for cell in cells])
    return tuple(ports), list(zip(*columns, strict=True)) or [()] * len(rows)


def _group_overlapping(transitions: Sequence[Transition]) -> list[list[Transition]]:
    """Group `transitions` that may overlap. A full truth table has no group, so no pair is compared."""
    is_fixed = [ANY not in values for values in zip(*(t.inputs for t in transitions), strict=True)]
    groups = defaultdict(list)
    for transition in transitions:
        groups[tuple(itertools.compress(transition.inputs, is_fixed))].append(transition)
    return [group for group in groups.values() if len(group) > 1]


def _find_first_conflict(transitions: Sequence[Transition]) -> tuple[Transition, Transition] | None:
    inputs = np.array([transition.inputs for transition in transitions], np.int16).T.copy()
    results = np.array([(transition.next, *transition.outputs) for transition in transitions], np.int16)
    for later, transition in enumerate(transitions):
        overlapping = np.ones(later, bool)
        for port, value in zip(inputs, transition.inputs, strict=True):
            if value != ANY:
                overlapping &= (port[:later] == value) | (port[:later] == ANY)
        earlier = np.flatnonzero(overlapping)
        differing = (results[earlier] != results[later]) & (results[earlier] != ANY) & (results[later] != ANY)
        if differing.any():
            return transitions[earlier[differing.any(axis=1).argmax()]], transition
    return None
