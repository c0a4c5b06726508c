"""A guarded machine matches the interpreter in C and in Verilog, in both optimize modes."""

import pytest

import evolith
from evolith.link.verification import compare_replies
from evolith.model import Status, interpret_requests
from evolith.model.fsm.tour import generate_transition_tour
from evolith.model.stimulus import generate_stress_requests
from evolith_sim.benches.streams import simulate_streams
from support.c_devices import run_host_c
from support.machines import DOOR_TRANSITIONS


@pytest.fixture(scope="module")
def door():
    return evolith.evolve(evolith.Machine.from_transitions(DOOR_TRANSITIONS), effort=0.05)


@pytest.mark.parametrize("optimize", ["speed", "size"])
@pytest.mark.parametrize("language", ["C", "Verilog"])
def test_guarded_machine_matches_interpreter(door, language, optimize, tmp_path):
    requests = [*generate_transition_tour(door), *generate_stress_requests(door, 40)]
    flag = Status.UNSPECIFIED_TRANSITION
    assert {reply.status for reply in interpret_requests(door.program, requests)} == {
        0,
        flag,
        flag | Status.INPUT_CLAMPED,
    }
    if language == "C":
        replies = run_host_c(door, requests, optimize, tmp_path)
    else:
        replies = simulate_streams(door, requests, optimize=optimize)
    assert compare_replies(door.program, requests, replies).passed
