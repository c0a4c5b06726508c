import itertools
import threading

import msgspec
import numpy as np
import pytest

import evolith
from evolith.data.fsm.kiss2 import parse_kiss2
from evolith.model import Interpreter, Operation, Sum, interpret_requests
from evolith.model.fsm.tour import generate_transition_tour
from evolith.model.fsm.transitions import ANY
from evolith.subnets.proof import find_counterexample
from support.cli import run_cli
from support.machines import find_violations, generate_kiss2


def is_exact_by_enumeration(model):
    machine, interpreter = model.dynamics.machine, Interpreter(model.program)
    if machine.specification.unspecified == "hold":
        return not find_violations(model)
    register_count = len(interpreter.state)
    for state, inputs, next_state, outputs in machine.specification.transitions:
        choices = [
            range(c.limits.high + 1) if v == ANY else [v] for c, v in zip(model.inputs, inputs, strict=True)
        ]
        for values in itertools.product(*choices):
            interpreter.state = list(machine.encode_state(state, register_count))
            reply = interpreter.step(values)
            if next_state != ANY and reply.state != machine.encode_state(next_state, register_count):
                return False
            if any(
                expected not in (ANY, actual) for expected, actual in zip(outputs, reply.outputs, strict=True)
            ):
                return False
    return True


def iterate_weight_corruptions(model):
    replace, stages = msgspec.structs.replace, model.program.stages
    for s, stage in enumerate(stages):
        for r, row in enumerate(stage.rows if isinstance(stage, Sum) else ()):
            for w, weight in [(w, new) for w, old in enumerate(row.weights) for new in (old + 1 or -2, -old)]:
                changed = replace(row, weights=(*row.weights[:w], weight, *row.weights[w + 1 :]))
                rows = (*stage.rows[:r], changed, *stage.rows[r + 1 :])
                yield replace(
                    model,
                    program=replace(
                        model.program, stages=(*stages[:s], replace(stage, rows=rows), *stages[s + 1 :])
                    ),
                )


@pytest.mark.parametrize("seed", range(6))
def test_random_machine_is_exact_with_weights_within_seven(seed):
    model = evolith.evolve(
        parse_kiss2(generate_kiss2(3 + 5 * seed, 3 + seed % 3, 1 + seed, seed)), effort=0.05
    )
    assert is_exact_by_enumeration(model)
    assert max(abs(weight) for row in model.program.stages[0].rows for weight in row.weights) <= 7


def test_stopped_search_is_exact_and_longer_search_is_smaller():
    machine, stop = parse_kiss2(generate_kiss2(20, 4, 3)), threading.Event()
    stop.set()
    stopped_model = evolith.evolve(machine, stop=stop)
    assert is_exact_by_enumeration(stopped_model)
    assert evolith.evolve(machine, effort=0.2).design.hidden_units < 0.9 * stopped_model.design.hidden_units


def test_model_is_independent_of_worker_count():
    machine = parse_kiss2(generate_kiss2(10, 3, 2))
    assert evolith.evolve(machine, effort=0.1, workers=1) == evolith.evolve(machine, effort=0.1, workers=2)


@pytest.mark.parametrize("rows", [[("a", "x", "a", "y")], [("a", None, "b", 0), ("b", None, None, 0)]])
def test_trivial_machine_is_exact(rows):
    assert is_exact_by_enumeration(evolith.evolve(evolith.Machine.from_transitions(rows)))


@pytest.mark.parametrize("fixture", ["counter", "bit_machine", "vending"])
def test_proof_agrees_with_enumeration_on_corrupted_weights(fixture, request):
    results = [
        (find_counterexample(m) is None, is_exact_by_enumeration(m))
        for m in iterate_weight_corruptions(request.getfixturevalue(fixture))
    ]
    assert all(proved == exact for proved, exact in results)
    assert sum(not proved for proved, _ in results) > len(results) / 3


def test_proof_checks_next_state_when_outputs_are_constant(tmp_path):
    model = evolith.evolve(evolith.Machine.from_transitions([(n, 1, (n + 1) % 6, 0) for n in range(6)]))
    corrupted = next(changed for changed in iterate_weight_corruptions(model) if find_counterexample(changed))
    corrupted.with_vectors([]).save(tmp_path / "m.json")
    assert "THE PROOF FAILS: in state" in run_cli("inspect", tmp_path / "m.json", expected_status=1).stdout


def test_machine_too_wide_to_enumerate_is_proved():
    model = evolith.evolve(parse_kiss2(generate_kiss2(8, 60, 2)), effort=0.05)
    assert evolith.inspect(model)["machine"]["proved"]


def test_tour_covers_every_transition(bit_machine):
    requests, machine = list(generate_transition_tour(bit_machine)), bit_machine.dynamics.machine
    start = machine.encode_state(0, len(bit_machine.program.registers))
    states = [
        machine.get_state_name(reply.state or start)
        for reply in interpret_requests(bit_machine.program, requests)
    ]
    visited = [
        (s, r.values) for s, r in zip(states, requests[1:], strict=False) if r.operation == Operation.STEP
    ]
    for state, inputs, _, _ in machine.specification.transitions:
        assert any(
            name == machine.specification.states[state]
            and all(a in (ANY, b) for a, b in zip(inputs, values, strict=True))
            for name, values in visited
        )


def test_predict_reads_and_prints_symbol_names(vending, tmp_path):
    np.testing.assert_array_equal(
        vending.predict(["dime", "Dime", "cancel"]), ["wait", "vend", "refund five"]
    )
    vending.save(tmp_path / "m.json")
    (tmp_path / "in.csv").write_text("Coins\n\ntime;INPUT\n1;dime\n2;nickel\n")
    assert run_cli("predict", "m.json", "in.csv", cwd=tmp_path).stdout == "output\nwait\nvend\n"
    (tmp_path / "in.csv").write_text("dime\npenny\n")
    assert (
        "line 2: 'input' takes nickel, dime, cancel"
        in run_cli("predict", "m.json", "in.csv", cwd=tmp_path, expected_status=2).stderr
    )


def test_predict_accepts_bits_without_separators(bit_machine, tmp_path):
    (tmp_path / "in.txt").write_text("010\n111\n")
    np.testing.assert_array_equal(
        evolith.predict(bit_machine, tmp_path / "in.txt").values, bit_machine.predict([[0, 1, 0], [1, 1, 1]])
    )


def test_evolve_raises_if_exact_network_exceeds_budget():
    with pytest.raises(evolith.EvolithError, match="over the budget"):
        evolith.evolve("counter3", max_instructions=10)
