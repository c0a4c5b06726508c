"""The constructed layers that give an evolved network the "hold" behaviour.

The search treats whatever is unspecified as don't-care. The guard detects an unspecified pair, an input out
of range or an unused state code, sets the status bit, and overrides the network's results.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from evolith.errors import InputError
from evolith.model import Clamp, Interval, Module, ProgramBuilder, Status, Sum, SumRow, Threshold
from evolith.model.fsm.coverage import Cube, count_unspecified, get_cubes, iterate_unspecified
from evolith.model.fsm.machine import EncodedMachine, Machine
from evolith.model.fsm.transitions import MAX_SYMBOLS, NONE_SYMBOL, MachinePort

# The proof must enumerate the inputs of a unit that spans several transitions, so wider ones are not merged.
_MAX_MERGED_INPUT_BITS = 10


class Guard(NamedTuple):
    """The result slots of the guard, and its description for the model's design."""

    flag_slot: int
    """1 in a step that has no specified transition."""
    unused_code_slot: int | None
    """1 if the registers contain an unused state code. None if every code is used."""
    module: Module


class _Term(NamedTuple):
    """An AND of the variables set in `mask`. The state bits are the least significant, then the inputs."""

    mask: int
    value: int


def add_none_symbols(machine: Machine) -> Machine:
    """Return `machine` with "none" appended to each symbolic output that lacks it.

    The machine is unchanged unless its policy is "hold" and it has an unspecified (state, input) pair.
    """
    ports_without_none = [
        port for port in machine.outputs if port.symbols and port.none_code == port.value_count
    ]
    if machine.unspecified != "hold" or not ports_without_none or count_unspecified(machine) == 0:
        return machine
    for port in ports_without_none:
        if port.value_count >= MAX_SYMBOLS:
            raise InputError(
                f"output {port.name!r} has {port.value_count:,} symbols, the limit of {MAX_SYMBOLS:,}, and "
                f"unspecified inputs need one more for {NONE_SYMBOL!r}; specify them, or use "
                "`unspecified='dont-care'`"
            )
    outputs = (
        MachinePort(p.name, (*p.symbols, NONE_SYMBOL)) if p in ports_without_none else p
        for p in machine.outputs
    )
    return msgspec.structs.replace(machine, outputs=tuple(outputs))


def build_guard(builder: ProgramBuilder, encoded: EncodedMachine, input_bits: Sequence[int]) -> Guard | None:
    """Add to `builder` the guard of the machine `encoded`, which reads the slots `input_bits`.

    Return None if the policy is "dont-care", or if every possible step of the program is specified.
    """
    machine, state_bits = encoded.specification, len(builder.registers)
    if machine.unspecified != "hold":
        return None
    variables = [*input_bits, *builder.registers][::-1]
    merged_bits = len(variables) if len(input_bits) <= _MAX_MERGED_INPUT_BITS else state_bits
    added, subtracted = (_merge_terms(terms, merged_bits) for terms in _list_terms(encoded, state_bits))
    unused_codes = set(range(1 << state_bits)) - set(encoded.codes)
    unused = _merge_terms([_Term((1 << state_bits) - 1, code) for code in unused_codes], state_bits)
    range_checks = [
        row
        for slot, port in zip(builder.inputs, machine.inputs, strict=True)
        if builder.ranges[slot].low < 0
        for row in (SumRow((slot,), (-1,), -1), SumRow((slot,), (1,), -port.value_count))
    ]
    rows = [*(_build_and_row(term, variables) for term in (*added, *subtracted, *unused)), *range_checks]
    if not rows:
        return None

    slots = iter(_add_units(builder, "guard", rows))
    added_slots, subtracted_slots, unused_slots, range_slots = (
        tuple(itertools.islice(slots, len(group))) for group in (added, subtracted, unused, range_checks)
    )
    causes = [*added_slots, *unused_slots, *range_slots]
    if subtracted:
        weights = (1,) * len(added) + (-1,) * len(subtracted)
        unmatched = _add_units(builder, "unmatched", [SumRow(added_slots + subtracted_slots, weights, -1)])
        causes = [*unmatched, *unused_slots, *range_slots]
    unused_code_slot = _add_or_gate(builder, "unused code", unused_slots) if unused else None
    flag_slot = _add_or_gate(builder, "unspecified", causes)
    builder.add(
        Clamp("unspecified flag", (flag_slot,), (Interval(0, 0),), int(Status.UNSPECIFIED_TRANSITION))
    )
    names = tuple(port.name for port in machine.inputs)
    return Guard(flag_slot, unused_code_slot, Module(names, {"threshold": len(rows)}, computes="the guard"))


def mask_next_state(
    builder: ProgramBuilder, guard: Guard, encoded: EncodedMachine, next_state: Sequence[int]
) -> tuple[int, ...]:
    """Add to `builder` a multiplexer that selects `next_state` unless `guard` fires, and return its slots.

    If it fires, the result is the current state, or the reset state of `encoded` after an unused code.
    """
    flag, unused = guard.flag_slot, guard.unused_code_slot
    held_rows = []
    for register, reset_bit in zip(builder.registers, encoded.encode_state(0, len(next_state)), strict=True):
        if unused is None:
            held_rows.append(SumRow((register, flag), (1, 1), -2))
        else:
            held_rows.append(SumRow((register, flag, unused), (1, 1, 1 if reset_bit else -1), -2))
    pairs = zip(_add_units(builder, "held", held_rows), next_state, strict=True)
    return _add_units(builder, "next", [SumRow((held, bit, flag), (2, 1, -1), -1) for held, bit in pairs])


def mask_outputs(
    builder: ProgramBuilder, guard: Guard, ports: Sequence[MachinePort], outputs: Sequence[int]
) -> list[int]:
    """Add to `builder` a multiplexer that selects `outputs` unless `guard` fires, and return its slots.

    If it fires, the results are the `none_code` of each of `ports`.
    """
    flag, masked = guard.flag_slot, list[int]()
    for port, slot in zip(ports, outputs, strict=True):
        if not port.symbols:
            masked += _add_units(builder, "output", [SumRow((slot, flag), (1, -1), -1)])
            continue
        # Adding ±port.size * flag moves the code out of range, and the clamp saturates it.
        code = port.none_code
        if code >= port.value_count - 1:
            saturated = builder.add(Sum("pushed symbol", (SumRow((slot, flag), (1, port.value_count)),)))
            masked += builder.add(Clamp("output", saturated, (Interval(0, code),), 0))
            continue
        saturated = builder.add(Sum("pushed symbol", (SumRow((slot, flag), (1, -port.value_count)),)))
        result = builder.add(Clamp("zeroed symbol", saturated, (Interval(0, port.value_count - 1),), 0))
        if code:
            result = builder.add(Sum("symbol or none", (SumRow((*result, flag), (1, code)),)))
            result = builder.add(Clamp("output", result, (Interval(0, port.value_count - 1),), 0))
        masked += result
    return masked


def _list_terms(encoded: EncodedMachine, state_bits: int) -> tuple[list[_Term], list[_Term]]:
    """Return terms to add and to subtract, whose total is positive exactly on the unspecified pairs.

    Each state uses the shorter of two representations: its unspecified cubes, or the state minus its
    specified cubes. So there is at most one term per transition and one per state, however large the
    complement is.
    """
    machine = encoded.specification
    widths = [port.bit_count for port in machine.inputs]
    shifts = [state_bits + sum(widths[port + 1 :]) for port in range(len(widths))]

    def build_term(code: int, cube: Cube) -> _Term:
        mask = sum(((1 << widths[port]) - 1) << shifts[port] for port, _ in cube)
        return _Term(mask | (1 << state_bits) - 1, code | sum(value << shifts[port] for port, value in cube))

    added, subtracted = [], []
    for state, code in enumerate(encoded.codes):
        specified = get_cubes(machine.outgoing_transitions[state])
        complement = list(itertools.islice(iterate_unspecified(machine, state), len(specified) + 2))
        if len(complement) <= len(specified) + 1 and None not in complement:
            added += [build_term(code, cube) for cube in complement if cube is not None]
        else:
            added.append(build_term(code, ()))
            subtracted += [build_term(code, cube) for cube in specified]
    return added, subtracted


def _merge_terms(terms: Iterable[_Term], bit_count: int) -> list[_Term]:
    """Merge pairs of `terms` that differ in one of the lowest `bit_count` variables, preserving their sum."""
    counts = Counter(terms)
    for bit in (1 << index for index in range(bit_count)):
        for term in [term for term in counts if term.value & bit]:
            partner = _Term(term.mask, term.value ^ bit)
            pair_count = min(counts[term], counts[partner])
            if pair_count:
                counts.subtract({term: pair_count, partner: pair_count})
                counts[_Term(term.mask ^ bit, partner.value)] += pair_count
    return sorted(counts.elements())


def _build_and_row(term: _Term, variables: Sequence[int]) -> SumRow:
    indices = [index for index in reversed(range(len(variables))) if term.mask >> index & 1]
    weights = tuple(1 if term.value >> index & 1 else -1 for index in indices)
    return SumRow(tuple(variables[index] for index in indices), weights, -term.value.bit_count())


def _add_or_gate(builder: ProgramBuilder, name: str, slots: Sequence[int]) -> int:
    if len(slots) == 1:
        return slots[0]
    return _add_units(builder, name, [SumRow(tuple(slots), (1,) * len(slots), -1)])[0]


def _add_units(builder: ProgramBuilder, name: str, rows: Sequence[SumRow]) -> tuple[int, ...]:
    return builder.add(Threshold(name, builder.add(Sum(f"{name} sums", tuple(rows)))))
