"""The "hold" policy: unspecified pairs, inputs out of range and unused state codes."""

import itertools
import random
import re

import msgspec
import pytest

import evolith
from evolith import Machine
from evolith.data.fsm.kiss2 import parse_kiss2
from evolith.model import Clamp, Interpreter, Interval, Operation, Status, Sum, interpret_requests
from evolith.model.fsm.tour import generate_transition_tour
from evolith.model.fsm.transitions import ANY, MachinePort, Transition
from evolith.subnets.proof import find_counterexample
from support.machines import DOOR_TRANSITIONS, find_violations, generate_kiss2

UNSPECIFIED_FLAG = Status.UNSPECIFIED_TRANSITION
replace = msgspec.structs.replace


def evolve_with_hold_policy(machine):
    return evolith.evolve(replace(machine, unspecified="hold"), effort=0.02, workers=1)


@pytest.fixture(scope="module")
def door():
    return evolith.evolve(Machine.from_transitions(DOOR_TRANSITIONS), effort=0.05)


def replace_stage(model, index, stage):
    stages = model.program.stages
    return replace(
        model, program=replace(model.program, stages=(*stages[:index], stage, *stages[index + 1 :]))
    )


def iterate_corruptions(model, stage_names=None):
    """Yield copies of `model` with one sum's bias changed by 1."""
    for index, stage in enumerate(model.program.stages):
        if isinstance(stage, Sum) and (stage_names is None or stage.name in stage_names):
            for (r, row), change in itertools.product(enumerate(stage.rows), (-1, 1)):
                rows = (*stage.rows[:r], replace(row, bias=row.bias + change), *stage.rows[r + 1 :])
                yield replace_stage(model, index, replace(stage, rows=rows))


def build_overlapping_machine(pair_count):
    """Return a machine whose state a specifies an OR of `pair_count` ANDs: 2**pair_count cubes remain."""
    rows = "".join(f"{'--' * n}11{'--' * (pair_count - 1 - n)} a b 1\n" for n in range(pair_count))
    return parse_kiss2(f"{rows}0{'-' * (2 * pair_count - 1)} b a 1\n")


def test_unspecified_input_keeps_state_and_outputs_none(door):
    assert door.outputs[0].symbols == ("unlatch", "latch", "bolt", "none")
    interpreter, column = Interpreter(door.program), door.inputs[0]
    replies = [interpreter.step([column.find_code(symbol)]) for symbol in ("unlock", "pull", "lock", "push")]
    assert [(door.dynamics.machine.get_state_name(r.state), r.outputs[0], r.status) for r in replies] == [
        ("shut", 3, UNSPECIFIED_FLAG),
        ("open", 0, 0),
        ("open", 3, UNSPECIFIED_FLAG),
        ("shut", 1, 0),
    ]
    assert find_violations(door) == set()


@pytest.mark.parametrize("seed", range(12))
def test_random_partial_machine_satisfies_hold_policy(seed):
    rng = random.Random(seed)
    inputs = tuple(
        MachinePort(f"in{i}", tuple("abcde"[: rng.choice([0, 1, 3, 5])])) for i in range(1 + seed % 3)
    )
    outputs = (
        MachinePort("bit"),
        MachinePort("symbol", tuple(rng.sample(["x", "y", "z", "None"], rng.randint(1, 4)))),
    )
    state_count = rng.randint(1, 6)
    transitions = [
        Transition(
            state, values, rng.randrange(state_count), tuple(rng.randrange(p.value_count) for p in outputs)
        )
        for state in range(state_count)
        for values in itertools.product(
            *([ANY] if rng.random() < 0.2 else range(p.value_count) for p in inputs)
        )
        if rng.random() < (1, 0.2, 0.8)[state % 3]
    ]
    machine = Machine(inputs, outputs, tuple(f"s{n}" for n in range(state_count)), tuple(transitions))
    assert find_violations(evolve_with_hold_policy(machine)) == set()


def test_existing_none_symbol_keeps_its_code():
    model = evolve_with_hold_policy(
        Machine.from_transitions([("a", "x", "b", "on"), ("b", "y", "a", "none"), ("b", "x", "b", "off")])
    )
    assert model.outputs[0].symbols == ("on", "none", "off")
    assert Interpreter(model.program).step([1]).outputs == (1,)


def test_complete_machine_keeps_its_ports_and_rejects_invalid_symbols(vending):
    assert vending.outputs[0].symbols == ("wait", "vend", "refund five", "refund ten")
    reply = Interpreter(vending.program).step([3])
    assert (vending.dynamics.machine.get_state_name(reply.state), reply.outputs) == ("empty", (4,))
    assert reply.status == UNSPECIFIED_FLAG | Status.INPUT_CLAMPED
    assert find_violations(vending) == set()


def test_dont_care_adds_neither_symbol_nor_flag():
    model = evolith.evolve(Machine.from_transitions(DOOR_TRANSITIONS, unspecified="dont-care"), effort=0.05)
    assert model.outputs[0].symbols == ("unlatch", "latch", "bolt")
    assert not any(
        isinstance(stage, Clamp) and stage.flag == UNSPECIFIED_FLAG for stage in model.program.stages
    )
    assert evolith.inspect(model)["machine"]["unspecified"] == "dont-care"


def test_paper_method_satisfies_hold_policy():
    rows = [("a", 1, "b", 1), ("b", 1, "c", 0), ("c", 0, "a", 1)]
    assert find_violations(evolith.evolve(Machine.from_transitions(rows), method="paper")) == set()


def test_proof_agrees_with_enumeration_on_each_kind_of_corruption(door):
    sole_violations = set()
    for corrupted in iterate_corruptions(door):
        violations = find_violations(corrupted)
        assert (find_counterexample(corrupted) is None) == (not violations)
        if len(violations) == 1:
            sole_violations |= violations
    assert sole_violations == {"specified", "unspecified", "out of range", "unused code"}


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ((0, 1), "machine .* flags it as unspecified, but"),
        ((2, 2), "but the model .* flags it as unspecified"),
    ],
)
def test_proof_fails_if_only_the_status_bit_is_wrong(door, limits, message):
    index, stage = next((i, s) for i, s in enumerate(door.program.stages) if s.name == "unspecified flag")
    corrupted = replace_stage(door, index, replace(stage, limits=(Interval(*limits),)))
    assert re.search(message, str(find_counterexample(corrupted)))


def test_exponential_complement_needs_one_unit_per_transition():
    model = evolve_with_hold_policy(build_overlapping_machine(40))
    assert model.design.modules[-1].units["threshold"] <= 42
    interpreter = Interpreter(model.program)
    assert interpreter.step([1, 0] * 40).status == UNSPECIFIED_FLAG
    assert interpreter.step([1, 0] * 39 + [1, 1])[:2] == ((1,), 0)
    corruptions = list(iterate_corruptions(model, ["guard sums", "unmatched sums"]))
    assert all(map(find_counterexample, corruptions[2::27]))


def test_proof_by_confined_units_agrees_with_enumeration(monkeypatch):
    model = evolve_with_hold_policy(build_overlapping_machine(4))
    monkeypatch.setattr("evolith.subnets.proof._MAX_SPLITS_PER_LITERAL", 0)
    results = [(not find_counterexample(m), not find_violations(m)) for m in iterate_corruptions(model)]
    assert (False, False) in results and all(proved == exact for proved, exact in results)
    assert find_counterexample(model) is None


def test_wide_partial_machine_is_proved():
    lines = generate_kiss2(9, 60, 2, rows_per_state=8).splitlines()
    model = evolve_with_hold_policy(parse_kiss2("\n".join(lines[:2] + lines[2::2])))
    summary = evolith.inspect(model)["machine"]
    assert summary["proved"] and summary["unspecified_transitions"] > 2**59


def test_tour_covers_each_state_input_pair(door):
    requests = list(generate_transition_tour(door))
    states = [
        door.dynamics.machine.get_state_name(r.state) if r.state else "shut"
        for r in interpret_requests(door.program, requests)
    ]
    pairs = {
        (s, r.values) for s, r in zip(states, requests[1:], strict=False) if r.operation == Operation.STEP
    }
    assert pairs == set(itertools.product(("shut", "open", "locked"), [(0,), (1,), (2,), (3,)]))
