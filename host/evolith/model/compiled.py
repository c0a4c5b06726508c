"""A numba kernel that computes the same results as the interpreter."""

from typing import assert_never

import numpy as np
from numpy.typing import NDArray

from evolith.arrays import Codes
from evolith.jit import kernel, subroutine
from evolith.model.program import Program
from evolith.model.stages import Clamp, Distance, LookupTable, Relu, Sum, Threshold

_SUM, _DISTANCE, _TABLE, _RELU, _THRESHOLD, _CLAMP = range(6)
# Steps of a program with no state are independent, and run in parallel in SIMD lanes.
_LANE_COUNT = 256
_INT32 = np.int32


def _encode_program(program: Program) -> tuple[Codes, Codes]:
    """Return a row for each computed slot, as an opcode and five operands, and a pool of constants."""
    rows: list[tuple[int, ...]] = []
    pool: list[int] = []
    for stage in program.stages:
        match stage:
            case Sum():
                for row in stage.rows:
                    rows.append((_SUM, len(pool), len(row.inputs), row.shift, row.bias, 0))
                    pool += row.inputs + row.weights
            case Distance():
                for distance in stage.rows:
                    rows.append((_DISTANCE, len(pool), len(distance.inputs), distance.shift, 0, 0))
                    pool += distance.inputs + distance.centres
            case LookupTable():
                operands = (len(pool), stage.shift, stage.domain.high, stage.interpolate)
                rows += [(_TABLE, slot, *operands) for slot in stage.inputs]
                pool += stage.entries
            case Relu():
                rows += [(_RELU, slot, 0, 0, 0, 0) for slot in stage.inputs]
            case Threshold():
                rows += [(_THRESHOLD, slot, 0, 0, 0, 0) for slot in stage.inputs]
            case Clamp():
                pairs = zip(stage.inputs, stage.limits, strict=True)
                rows += [(_CLAMP, slot, *limits, stage.flag, 0) for slot, limits in pairs]
            case _:
                assert_never(stage)
    return np.array(rows, np.int32).reshape(-1, 6), np.array(pool, np.int32)


@subroutine
def _evaluate_slots(rows: Codes, pool: Codes, values: Codes, status: Codes) -> None:
    lane_count = len(status)
    first_slot = len(values) - len(rows)
    for index in range(len(rows)):
        # The operands a to e are in the order that `_encode_program` gives for each opcode.
        opcode, a, b, c, d, e = (
            rows[index, 0],
            rows[index, 1],
            rows[index, 2],
            rows[index, 3],
            rows[index, 4],
            rows[index, 5],
        )
        slot = first_slot + index
        if opcode in (_SUM, _DISTANCE):
            for i in range(lane_count):
                values[slot, i] = d
            for term in range(a, a + b):
                source, constant = pool[term], pool[term + b]
                if opcode == _SUM:
                    for i in range(lane_count):
                        values[slot, i] += _INT32(constant * values[source, i])
                else:
                    for i in range(lane_count):
                        offset = _INT32(values[source, i] - constant)
                        values[slot, i] += _INT32(offset * offset)
            for i in range(lane_count):
                values[slot, i] >>= c
        elif opcode == _TABLE:
            for i in range(lane_count):
                position = min(max(values[a, i], 0), d)
                entry_index = b + (position >> c)
                slope = pool[entry_index + e] - pool[entry_index]
                values[slot, i] = pool[entry_index] + ((slope * (position & ((1 << c) - 1))) >> c)
        elif opcode == _CLAMP:
            for i in range(lane_count):
                values[slot, i] = min(max(values[a, i], b), c)
                status[i] |= d * (values[slot, i] != values[a, i])
        elif opcode == _RELU:
            for i in range(lane_count):
                values[slot, i] = max(values[a, i], 0)
        elif opcode == _THRESHOLD:
            for i in range(lane_count):
                values[slot, i] = values[a, i] >= 0
        else:
            raise NotImplementedError("the compiled kernel has no branch for an opcode of `_encode_program`")


@kernel
def _run_steps(
    rows: Codes,
    pool: Codes,
    registers: Codes,
    output_slots: Codes,
    observed: Codes,
    resets: NDArray[np.bool_],
    inputs: Codes,
    observes: NDArray[np.bool_],
    measured: Codes,
    values: Codes,
    state: Codes,
    outputs: Codes,
    status: Codes,
) -> None:
    """Run a batch. Each row of `registers` is an initial value, a next slot, and a range's two limits."""
    for start in range(0, len(status), values.shape[1]):
        flags = status[start : start + values.shape[1]]
        for port in range(len(inputs)):
            for i in range(len(flags)):
                values[port, i] = inputs[port, start + i]
        for r in range(len(registers)):
            values[len(inputs) + r, 0] = registers[r, 0] if resets[start] else state[r]
        _evaluate_slots(rows, pool, values, flags)
        for port in range(len(output_slots)):
            for i in range(len(flags)):
                outputs[port, start + i] = values[output_slots[port], i]
        for r in range(len(registers)):
            state[r] = values[registers[r, 1], 0]
        if observes[start]:
            for port in range(len(observed)):
                r = observed[port]
                state[r] = min(max(measured[port, start], registers[r, 2]), registers[r, 3])


def run_compiled(
    program: Program, resets: NDArray[np.bool_], inputs: Codes, observes: NDArray[np.bool_], measured: Codes
) -> tuple[Codes, Codes]:
    """Return the outputs and status of each step of `program`, starting from reset.

    `resets`, `inputs`, `observes` and `measured` are the fields of a `Batch`.
    """
    registers = np.array([(r.initial, r.next, *r.range) for r in program.registers], np.int32).reshape(-1, 4)
    outputs = np.empty((len(program.outputs), len(resets)), np.int32)
    status = np.zeros(len(resets), np.int32)
    _run_steps(
        *_encode_program(program),
        registers,
        np.array(program.outputs, np.int32),
        np.array(program.observed, np.int32),
        np.ascontiguousarray(resets),
        np.ascontiguousarray(inputs),
        np.ascontiguousarray(observes),
        np.ascontiguousarray(measured),
        np.empty((program.slot_count, 1 if program.stateful else _LANE_COUNT), np.int32),
        registers[:, 0].copy(),
        outputs,
        status,
    )
    return outputs, status
