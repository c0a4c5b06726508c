"""The specification of a Mealy machine. A model stores it, so that its proof can be repeated."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from evolith.errors import InputError, require
from evolith.model.fsm.naming import NamedRow, find_conflict, list_states, number_transitions
from evolith.model.fsm.transitions import (
    ANY,
    MAX_PORT_BITS,
    MAX_STATES,
    MAX_SYMBOLS,
    MAX_TRANSITIONS,
    MachinePort,
    Transition,
    UnspecifiedPolicy,
)
from evolith.model.records import Record


class Machine(Record, frozen=True, dict=True):
    """A Mealy machine: its ports, named states and transitions."""

    inputs: tuple[MachinePort, ...]
    outputs: tuple[MachinePort, ...]
    states: tuple[str, ...]
    """The first is the reset state."""
    transitions: tuple[Transition, ...]
    unspecified: UnspecifiedPolicy = "dont-care"
    """With "hold", a state and input that no transition matches keep the state, give no output and set
    `UNSPECIFIED_TRANSITION`. With "dont-care", as in files that predate this field, the result is arbitrary.
    """

    def __post_init__(self) -> None:
        require(
            self.unspecified in ("hold", "dont-care"),
            f"`unspecified` must be hold or dont-care, got {self.unspecified!r}",
        )
        require(
            0 < len(self.states) <= MAX_STATES,
            f"a machine must have 1 to {MAX_STATES:,} states, got {len(self.states):,}",
        )
        require(
            0 < len(self.transitions) <= MAX_TRANSITIONS,
            f"a machine must have 1 to {MAX_TRANSITIONS:,} transitions, got {len(self.transitions):,}",
        )
        for direction, ports in (("inputs", self.inputs), ("outputs", self.outputs)):
            bit_count = sum(port.bit_count for port in ports)
            require(
                0 < bit_count <= MAX_PORT_BITS,
                f"{direction} must take 1 to {MAX_PORT_BITS} bits, got {bit_count}",
            )
            for port in ports:
                require(
                    port.value_count <= MAX_SYMBOLS,
                    f"port {port.name!r} must have at most {MAX_SYMBOLS:,} symbols, got {port.value_count:,}",
                )
        sizes = [len(self.states)] * 2 + [port.value_count for port in (*self.inputs, *self.outputs)]
        for index, (state, inputs, next_state, outputs) in enumerate(self.transitions):
            values = (state, next_state, *inputs, *outputs)
            is_well_formed = len(inputs) == len(self.inputs) and len(values) == len(sizes) and state != ANY
            if not (is_well_formed and all(ANY <= v < size for v, size in zip(values, sizes, strict=True))):
                raise InputError(
                    f"transition {index} does not fit the ports: expected a state, a next state, "
                    f"{len(self.inputs)} inputs and {len(self.outputs)} outputs below {sizes!s:.80}, "
                    f"got {self.transitions[index]!s:.120}"
                )

    @staticmethod
    def from_transitions(
        rows: Iterable[Sequence[object]], reset: object = None, *, unspecified: UnspecifiedPolicy = "hold"
    ) -> Machine:
        """Return the machine with `rows` of (state, input, next state, output), in which None is any.

        `reset` is the reset state, by default the first. `unspecified` is the policy for a state and input
        that no row matches.
        """
        named_rows = []
        for number, row in enumerate(rows, 1):
            if len(row) != 4:
                raise InputError(
                    f"row {number} must be a state, an input, a next state and an output, "
                    f"got {len(row)} cells"
                )
            state, symbol, next_state, output = (None if cell is None else str(cell) for cell in row)
            named_rows.append(NamedRow(f"row {number}", state, (symbol,), next_state, (output,)))
        return assemble_machine(
            ["input"], ["output"], named_rows, None if reset is None else str(reset), unspecified=unspecified
        )

    @cached_property
    def outgoing_transitions(self) -> tuple[tuple[Transition, ...], ...]:
        """For each state, the transitions from it."""
        groups: list[list[Transition]] = [[] for _ in self.states]
        for transition in self.transitions:
            groups[transition.state].append(transition)
        return tuple(map(tuple, groups))


def assemble_machine(
    input_names: Sequence[str],
    output_names: Sequence[str],
    rows: Sequence[NamedRow],
    reset: str | None = None,
    reset_location: str = "the reset state",
    *,
    unspecified: UnspecifiedPolicy = "hold",
) -> Machine:
    """Return the deterministic machine that `rows` specify, with the ports `input_names` and `output_names`.

    `reset` names the reset state, by default the first, and `reset_location` is where the source names it.
    `unspecified` is the policy for a state and input that no row matches.
    """
    states = list_states(rows, reset, reset_location)
    inputs, outputs, locations = number_transitions(rows, states, input_names, output_names)
    machine = Machine(inputs, outputs, tuple(states), tuple(locations), unspecified)
    for name, transitions in zip(states, machine.outgoing_transitions, strict=True):
        if conflict := find_conflict(transitions):
            raise InputError(
                f"{locations[conflict[0]]} and {locations[conflict[1]]} conflict: in state {name!r} they "
                "take the same input but differ in the next state or an output, so the machine is not "
                "deterministic"
            )
    return machine


class EncodedMachine(Record, frozen=True):
    """A machine with its state assignment."""

    specification: Machine
    codes: tuple[int, ...]
    """For each state, the registers read as a binary number, highest bit first."""

    def __post_init__(self) -> None:
        count = len(self.specification.states)
        require(
            len(self.codes) == len(set(self.codes)) == count and min(self.codes) >= 0,
            f"each of {count} states needs a distinct non-negative code, "
            f"got {len(self.codes)} codes starting {self.codes[:8]}",
        )

    def encode_state(self, state: int, width: int) -> tuple[int, ...]:
        """Return the code of `state` as `width` register values, highest bit first."""
        return tuple(self.codes[state] >> bit & 1 for bit in reversed(range(width)))

    def get_state_name(self, registers: Sequence[int]) -> str:
        """Return the name of the state that `registers` encode, or describe an unused code."""
        code = sum(bit << bit_index for bit_index, bit in enumerate(reversed(registers)))
        return (
            self.specification.states[self.codes.index(code)] if code in self.codes else f"unused code {code}"
        )
