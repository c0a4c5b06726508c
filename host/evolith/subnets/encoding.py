"""The binary encoding of a machine: its transitions as cubes, and a heuristic state assignment."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evolith.arrays import Integers
from evolith.jit import kernel
from evolith.model.fsm.machine import Machine
from evolith.model.fsm.transitions import ANY, MachinePort
from evolith.subnets.cover import Int16, Int16Array

_MAX_COMPARED_ROWS = 3_000


def encode_signed_bits(values: Integers, width: int) -> Int16Array:
    """Return `width` bits of `values` as [bit, value], most significant first: 1, -1 for 0, and 0 for ANY."""
    bits = (values >> np.arange(width)[::-1, None]) & 1
    return np.where(values == ANY, 0, 2 * bits - 1).astype(Int16)


def _encode_port_bits(ports: Sequence[MachinePort], rows: Sequence[tuple[int, ...]]) -> Int16Array:
    return np.vstack(
        [
            encode_signed_bits(values, port.bit_count)
            for port, values in zip(ports, np.array(rows).T, strict=True)
        ]
    )


class Cubes:
    """A machine's transitions as rows of signed bits.

    The variables are the input bits, then the state bits. The functions are the next-state bits, then the
    output bits.
    """

    def __init__(self, machine: Machine) -> None:
        """Encode the inputs and outputs of each transition of `machine`."""
        self.state_count = len(machine.states)
        self.state_bits = max((self.state_count - 1).bit_length(), 1)
        self.state, self.next_state = np.array([(t.state, t.next) for t in machine.transitions]).T
        self.inputs = _encode_port_bits(machine.inputs, [t.inputs for t in machine.transitions])
        self.outputs = _encode_port_bits(machine.outputs, [t.outputs for t in machine.transitions])

    def encode_variables(self, codes: Integers) -> Int16Array:
        """Return the signed bits [variable, row] for the state `codes`."""
        return np.vstack([self.inputs, encode_signed_bits(codes[self.state], self.state_bits)])

    def encode_functions(self, codes: Integers) -> Int16Array:
        """Return the signed bits [function, row] for the state `codes`."""
        return np.vstack(
            [
                encode_signed_bits(
                    np.where(self.next_state == ANY, ANY, codes[self.next_state]), self.state_bits
                ),
                self.outputs,
            ]
        )

    def assign_state_codes(self, rng: Generator) -> Integers:
        """Return a permutation of all codes, drawn with `rng`, whose first entries are the states' codes.

        States with similar outgoing or incoming transitions get codes at a small Hamming distance.
        """
        codes = rng.permutation(1 << self.state_bits)
        rows = rng.permutation(np.flatnonzero(self.next_state != ANY))[:_MAX_COMPARED_ROWS]
        inputs, outputs = self.inputs[:, rows].astype(np.float32), self.outputs[:, rows].astype(np.float32)
        state, next_state = self.state[rows], self.next_state[rows]
        input_distance = (np.abs(inputs.T) @ np.abs(inputs) - inputs.T @ inputs) / 2
        shared_outputs = np.maximum(outputs, 0).T @ np.maximum(outputs, 0)
        source_affinity = (input_distance == 0) * (
            self.state_bits * (next_state[:, None] == next_state) + rng.random() * shared_outputs
        )
        target_affinity = (
            (state[:, None] == state)
            * 0.5 ** np.maximum(input_distance - 1, 0)
            * self.state_bits
            * 2
            * rng.random()
        )
        affinity = np.zeros((self.state_count, self.state_count), np.float32)
        for states, row_affinity in ((state, source_affinity), (next_state, target_affinity)):
            first, second = np.nonzero(row_affinity)
            np.add.at(affinity, (states[first], states[second]), row_affinity[first, second])
        np.fill_diagonal(affinity, 0)
        signs = encode_signed_bits(codes[: self.state_count], self.state_bits)[::-1]
        _anneal_codes(
            affinity,
            codes,
            -signs.astype(np.float32) @ affinity,
            float(affinity.sum()) / self.state_count / 2,
            min(1_500 * self.state_count, 400_000_000 // self.state_count),
            int(rng.integers(2**31)),
        )
        return codes


@kernel
def _anneal_codes(
    affinity: NDArray[np.float32],
    codes: Integers,
    flip_costs: NDArray[np.float32],
    initial_temperature: float,
    step_count: int,
    seed: int,
) -> None:
    """Minimize the sum of `affinity` times Hamming distance by simulated annealing over swaps of `codes`.

    `flip_costs[bit, state]` is the state's affinity to states with that bit clear, minus its affinity to
    those with it set. The temperature falls geometrically to 2% of `initial_temperature`.
    """
    np.random.seed(seed)
    bit_count, state_count = flip_costs.shape
    for step in range(step_count):
        a, b = np.random.randint(state_count), np.random.randint(len(codes))
        cost_delta = 0.0
        for bit in range(bit_count):
            bit_delta = ((codes[b] >> bit) & 1) - ((codes[a] >> bit) & 1)
            cost_delta += bit_delta * flip_costs[bit, a]
            if b < state_count:
                cost_delta += 2 * abs(bit_delta) * affinity[a, b] - bit_delta * flip_costs[bit, b]
        if cost_delta <= -initial_temperature * 0.02 ** (step / step_count) * np.log(1 - np.random.random()):
            for bit in range(bit_count):
                doubled_delta = np.float32(2 * (((codes[b] >> bit) & 1) - ((codes[a] >> bit) & 1)))
                for state in range(state_count if doubled_delta else 0):
                    flip_costs[bit, state] -= doubled_delta * (
                        affinity[a, state] - (affinity[b, state] if b < state_count else 0)
                    )
            codes[a], codes[b] = codes[b], codes[a]
