"""Lowers evolved subnets to the integer program of a `Model`."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evolith.arrays import Integers
from evolith.model import (
    BIT,
    CategoricalColumn,
    Clamp,
    Column,
    Design,
    Interval,
    LookupTable,
    Model,
    Module,
    ProgramBuilder,
    StateMachine,
    Status,
    Sum,
    SumRow,
    Threshold,
)
from evolith.model.fsm.machine import EncodedMachine, Machine
from evolith.model.fsm.transitions import MachinePort
from evolith.subnets.guard import add_none_symbols, build_guard, mask_next_state, mask_outputs
from evolith.subnets.search import Subnets


def add_threshold_layer(
    builder: ProgramBuilder, name: str, inputs: Sequence[int], units: Integers
) -> tuple[int, ...]:
    """Add to `builder` a layer `name` of threshold units on the slots `inputs`, and return its slots.

    Each row of `units` is a weight for each input, and then a bias.
    """
    slots = np.array(inputs, np.int64)
    rows = [
        SumRow(tuple(slots[row[:-1] != 0].tolist()), tuple(row[:-1][row[:-1] != 0].tolist()), int(row[-1]))
        for row in units
    ]
    return builder.add(Threshold(name, builder.add(Sum(f"{name} sums", tuple(rows)))))


def build_port_columns(ports: Sequence[MachinePort]) -> tuple[Column, ...]:
    """Return a categorical column for each of `ports`."""
    return tuple(CategoricalColumn(port.name, port.symbols) for port in ports)


def lower_subnets(machine: Machine, subnets: Subnets, state_bits: int) -> Model:
    """Return the model of `machine` that `subnets` compute, with `state_bits` registers."""
    # OR: (number of true literals) - 1 >= 0. NOR is the complement: -sum - 1 >= 0.
    links = subnets.links.T.astype(np.int64)
    gates = np.c_[links, (links < 0).sum(axis=1) - 1] * subnets.polarity[:, None]
    gates[:, -1] -= subnets.polarity < 0
    return lower_layers(machine, subnets.codes, subnets.weights.astype(np.int64), gates, state_bits)


def lower_layers(
    machine: Machine, codes: Integers, weights: Integers, gates: Integers, state_bits: int
) -> Model:
    """Return the two-layer model of `machine`, with the state `codes` in `state_bits` registers.

    `weights` has a row for each hidden unit, and `gates` a row for each next-state and output bit.
    """
    encoded = EncodedMachine(add_none_symbols(machine), tuple(codes[: len(machine.states)].tolist()))
    has_symbols = any(port.symbols for port in machine.inputs)
    registers = [(bit, BIT) for bit in encoded.encode_state(0, state_bits)]
    builder = ProgramBuilder(len(machine.inputs), "int16" if has_symbols else "bit", registers)
    input_bits = _decode_symbols(builder, machine.inputs) if has_symbols else builder.inputs
    hidden = add_threshold_layer(builder, "hidden", [*input_bits, *builder.registers], weights)
    results = add_threshold_layer(builder, "results", hidden, gates)
    next_state = results[:state_bits]
    outputs = _encode_symbols(builder, machine.outputs, results[state_bits:])
    modules = _describe_modules(machine, weights, gates[:, :-1] != 0, state_bits)
    if guard := build_guard(builder, encoded, input_bits):
        next_state = mask_next_state(builder, guard, encoded, next_state)
        outputs = mask_outputs(builder, guard, encoded.specification.outputs, outputs)
        modules += (guard.module,)
    return Model(
        inputs=build_port_columns(machine.inputs),
        outputs=build_port_columns(encoded.specification.outputs),
        program=builder.build(outputs, next_state, shows_state=True),
        dynamics=StateMachine(encoded),
        design=Design(modules),
    )


def _decode_symbols(builder: ProgramBuilder, ports: Sequence[MachinePort]) -> list[int]:
    limits = tuple(Interval(0, port.value_count - 1) for port in ports)
    code_slots = builder.add(Clamp("inputs", builder.inputs, limits, int(Status.INPUT_CLAMPED)))
    bits: list[int] = []
    for port, code_slot in zip(ports, code_slots, strict=True):
        for bit in reversed(range(port.bit_count)):
            entries = tuple(index & 1 for index in range(1 << (port.bit_count - bit)))
            bits += (
                builder.add(LookupTable(f"bit {bit}", (code_slot,), entries, bit, False))
                if port.bit_count > 1
                else [code_slot]
            )
    return bits


def _encode_symbols(builder: ProgramBuilder, ports: Sequence[MachinePort], bits: Sequence[int]) -> list[int]:
    remaining = iter(bits)
    outputs: list[int] = []
    for port in ports:
        slots = tuple(next(remaining) for _ in range(port.bit_count))
        if port.bit_count > 1:
            slots = builder.add(
                Sum("symbol", (SumRow(slots, tuple(1 << bit for bit in reversed(range(port.bit_count)))),))
            )
        if port.value_count < 1 << port.bit_count:
            # Clamp the code, so that the output is a valid symbol on unspecified inputs too.
            slots = builder.add(Clamp("known symbol", slots, (Interval(0, port.value_count - 1),), 0))
        outputs += slots
    return outputs


def _describe_modules(
    machine: Machine, weights: Integers, links: NDArray[np.bool_], state_bits: int
) -> tuple[Module, ...]:
    """Return one `Module` per function. A shared unit is counted in the first function that reads it."""
    inputs = np.array([port.name for port in machine.inputs for _ in range(port.bit_count)])
    widths = [("the next state", state_bits), *((port.name, port.bit_count) for port in machine.outputs)]
    function_names = [
        f"bit {function_name} of {name}" if width > 1 else name
        for name, width in widths
        for function_name in range(width)[::-1]
    ]
    unit_counts = np.bincount(links.argmax(axis=0), minlength=len(function_names)).tolist()
    modules = []
    for bit, count, linked in zip(function_names, unit_counts, links, strict=True):
        used_inputs = inputs[weights[linked, : len(inputs)].any(axis=0)]
        modules.append(Module(tuple(dict.fromkeys(used_inputs.tolist())), {"threshold": count}, computes=bit))
    return tuple(modules)
