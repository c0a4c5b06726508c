"""State machines for tests, and a check of their models by enumeration."""

import itertools
import random

from evolith.model import Interpreter, Status
from evolith.model.fsm.transitions import ANY

UNSPECIFIED_FLAG = Status.UNSPECIFIED_TRANSITION

# 8 of its 12 pairs of a state and an input are unspecified, and one of its 4 state codes is unused.
DOOR_TRANSITIONS = [
    ("shut", "pull", "open", "unlatch"),
    ("open", "push", "shut", "latch"),
    ("shut", "lock", "locked", "bolt"),
    ("locked", "unlock", "shut", "latch"),
]


def generate_kiss2(state_count, input_count, output_count, seed=0, rows_per_state=5):
    """Return a random KISS2 machine. Each state's rows partition its inputs; some results are don't-cares."""
    rng, lines = random.Random(seed), [f".i {input_count}", f".o {output_count}"]
    for state in range(state_count):
        cubes = ["-" * input_count]
        while len(cubes) < rows_per_state:
            cube = rng.choice([cube for cube in cubes if "-" in cube])
            position = rng.choice([index for index, bit in enumerate(cube) if bit == "-"])
            cubes.remove(cube)
            cubes += [cube[:position] + bit + cube[position + 1 :] for bit in "01"]
        for index, cube in enumerate(cubes):
            next_state = f"s{rng.randrange(state_count) if index else (state + 1) % state_count}"
            next_state = "*" if index and rng.random() < 0.02 else next_state
            lines.append(
                f"{cube} s{state} {next_state} {''.join(rng.choices('01-', [6, 3, 1], k=output_count))}"
            )
    return "\n".join(lines) + "\n"


def list_named_rows(machine):
    """Return the transitions of a 1-input, 1-output `machine` as (state, input, next, output) names."""
    inputs, outputs = (ports[0].symbols or "01" for ports in (machine.inputs, machine.outputs))
    return [
        (machine.states[t.state], inputs[t.inputs[0]], machine.states[t.next], outputs[t.outputs[0]])
        for t in machine.transitions
    ]


def find_violations(model):
    """Return the kinds of step in which `model` differs from its "hold" machine, found by enumeration."""
    machine, interpreter, violations = model.dynamics.machine, Interpreter(model.program), set()
    specification, register_count = machine.specification, len(interpreter.state)
    codes = [machine.encode_state(state, register_count) for state in range(len(machine.codes))]
    no_output = tuple(
        (*map(str.lower, port.symbols), "none").index("none") if port.symbols else 0
        for port in specification.outputs
    )
    extremes = [] if model.program.input_kind == "bit" else [-32768, -1, 32767]
    choices = [[*range(port.value_count + bool(extremes)), *extremes] for port in specification.inputs]
    for code, inputs in itertools.product(
        itertools.product((0, 1), repeat=register_count), itertools.product(*choices)
    ):
        interpreter.state = list(code)
        reply = interpreter.step(inputs)
        actual = (reply.state, reply.outputs, reply.status & UNSPECIFIED_FLAG)
        if code not in codes:
            kind, is_correct = "unused code", actual == (codes[0], no_output, UNSPECIFIED_FLAG)
        elif any(not 0 <= v < port.value_count for v, port in zip(inputs, specification.inputs, strict=True)):
            kind, is_correct = "out of range", actual == (code, no_output, UNSPECIFIED_FLAG)
        else:
            transitions = specification.outgoing_transitions[codes.index(code)]
            matches = [
                t for t in transitions if all(a in (ANY, b) for a, b in zip(t.inputs, inputs, strict=True))
            ]
            kind, is_correct = "unspecified", actual == (code, no_output, UNSPECIFIED_FLAG)
            if matches:
                kind = "specified"
                is_correct = not reply.status and all(
                    (t.next == ANY or codes[t.next] == reply.state)
                    and all(a in (ANY, b) for a, b in zip(t.outputs, reply.outputs, strict=True))
                    for t in matches
                )
        if not is_correct:
            violations.add(kind)
    return violations
