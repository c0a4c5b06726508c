"""A binary counter: evolved flip-flop subnets, chained by their carries and lowered to a `Model`."""

from evolith.model import (
    BIT,
    RESET,
    Design,
    Model,
    Module,
    Operation,
    ProgramBuilder,
    Provenance,
    Request,
)
from evolith.model.dynamics import StateMachine
from evolith.model.fsm.machine import EncodedMachine, Machine
from evolith.model.fsm.transitions import MachinePort, Transition
from evolith.subnets.evolution import prove_model
from evolith.subnets.flip_flops import Genes, evolve_flip_flops
from evolith.subnets.lowering import add_threshold_layer, build_port_columns

# The whole transition table of a wider counter would exceed the limits of `Machine`.
_MAX_PROVED_BITS = 12


def evolve_counter(bit_count: int, seed: int) -> Model:
    """Evolve a counter of `bit_count` bits from the random `seed`."""
    return chain_flip_flops(evolve_flip_flops(bit_count, seed), Provenance(seed=seed))


def chain_flip_flops(subnets: list[tuple[Genes, Genes]], provenance: Provenance) -> Model:
    """Chain the flip-flop `subnets` by their carries into a counter model with `provenance`.

    Each subnet is a hidden layer and an output layer. The least significant bit comes first.
    """
    bit_count = len(subnets)
    names = [f"C{bit}" for bit in range(bit_count)]
    # Registers and outputs are ordered from the most significant bit.
    builder = ProgramBuilder(1, "bit", [(0, BIT)] * bit_count)
    carry = list(builder.inputs)
    next_bits: list[int] = []
    for name, register, (hidden, output) in zip(names, reversed(builder.registers), subnets, strict=True):
        units = add_threshold_layer(builder, f"{name} hidden", [*carry, register], hidden)
        bit, *carry = add_threshold_layer(builder, name, units, output[:1] if name == names[-1] else output)
        next_bits.insert(0, bit)
    inputs, outputs = (MachinePort("pulse"),), tuple(MachinePort(name) for name in reversed(names))
    model = Model(
        inputs=build_port_columns(inputs),
        outputs=build_port_columns(outputs),
        program=builder.build(next_bits, next_bits, shows_state=True),
        origin=provenance,
        dynamics=StateMachine(
            _build_counter_machine(inputs, outputs) if bit_count <= _MAX_PROVED_BITS else None
        ),
        design=Design(
            modules=tuple(
                Module(("pulse", *names[: bit + 1]), {"threshold": len(hidden)}, computes=names[bit])
                for bit, (hidden, _) in enumerate(subnets)
            ),
            genome={"subnets": [{"hidden": h.tolist(), "output": o.tolist()} for h, o in subnets]},
        ),
    )
    if model.dynamics.machine:
        return prove_model(model, model.origin)
    return model.with_vectors([RESET, *(Request(Operation.STEP, (pulse,)) for pulse in [0, 1] * 32)])


def _build_counter_machine(
    inputs: tuple[MachinePort, ...], outputs: tuple[MachinePort, ...]
) -> EncodedMachine:
    names = [f"{count:0{len(outputs)}b}" for count in range(1 << len(outputs))]
    transitions = [
        Transition(count, (pulse,), next_count, tuple(map(int, names[next_count])))
        for count in range(len(names))
        for pulse, next_count in enumerate([count, (count + 1) % len(names)])
    ]
    return EncodedMachine(
        Machine(inputs, outputs, tuple(names), tuple(transitions)), tuple(range(len(names)))
    )
