"""The client against the real firmware, on the emulated board, over faulty serial lines."""

import errno
import os
from xml.etree import ElementTree

import pytest
import serial

import evolith
from evolith.errors import InputError, LinkError
from evolith.link.client import connect
from evolith.model import Operation, interpret_requests
from evolith.model.fsm.tour import generate_transition_tour
from evolith.model.stimulus import generate_stress_requests
from support.logs import generate_sensor_table
from support.relay import Relay


@pytest.fixture(scope="module")
def board(series_model):
    with evolith.emulate(series_model, "microbit") as url:
        yield url


def test_verify_passes_with_line_faults_and_boot_output(series_model, board):
    relay = Relay(fault_rate=0.001, boot_output=b"ets Jun  8 2016 rst:0x1\r\n\x7d\xff~boot")
    with relay.serve_port(board) as url:
        result = evolith.verify(series_model, port=url, vectors=5_000)
    assert (result.vectors, result.mismatches) == (5_000, 0)
    assert all(direction.fault_count > 30 for direction in relay.directions)


def test_disconnection_raises_link_error(series_model, board):
    relay = Relay()
    with relay.serve_port(board) as url, connect(url, series_model) as client:
        replies = client.send_requests(generate_stress_requests(series_model, 2_000))
        next(replies)
        relay.is_disconnected = True
        with pytest.raises(LinkError, match="unplugged"):
            list(replies)


def test_busy_port_and_timeout_raise_errors(series_model):
    master_fd, slave_fd = os.openpty()
    with (
        serial.Serial(os.ttyname(slave_fd), exclusive=True),
        pytest.raises(InputError, match="another program"),
    ):
        evolith.verify(series_model, port=os.ttyname(slave_fd))
    with (
        pytest.raises(LinkError, match="no answer"),
        connect(os.ttyname(slave_fd), series_model, timeout=0.2),
    ):
        pass
    os.close(master_fd)
    os.close(slave_fd)


def test_permission_error_suggests_dialout_group(series_model, monkeypatch):
    # The tests may run as root, which has permission for every port.
    def deny_access(path, *_):
        raise PermissionError(errno.EACCES, "Permission deny_access", path)

    monkeypatch.setattr(os, "open", deny_access)
    with pytest.raises(InputError, match="dialout"):
        evolith.verify(series_model, port="/dev/ttyEVOLITH")


def test_junit_records_pass_and_hash_mismatch(series_model, counter, board, tmp_path):
    evolith.verify(series_model, port=board, junit=tmp_path / "good.xml")
    with pytest.raises(LinkError):
        evolith.verify(counter, port=board, junit=tmp_path / "bad.xml")
    good, bad = (ElementTree.parse(tmp_path / name).find("testsuite") for name in ("good.xml", "bad.xml"))
    assert (good.get("failures"), good.get("errors"), bad.get("errors")) == ("0", "0", "1")
    assert "another model" in bad.find("testcase/error").text


def test_tour_covers_every_transition():
    model = evolith.evolve("counter8")
    requests = list(generate_transition_tour(model))
    states = [reply.state or (0,) * 8 for reply in interpret_requests(model.program, requests)]
    visited = {
        (s, r.values) for s, r in zip(states, requests[1:], strict=False) if r.operation == Operation.STEP
    }
    assert len(visited) == 512


def test_evolve_on_board_times_each_pareto_point():
    model = evolith.evolve(
        generate_sensor_table(200), target="flow", ignore=["loss"], on="microbit", effort=0.03, workers=1
    )
    timings = [point.evaluation.timing for point in model.front]
    assert all(timing.emulated for timing in timings)
    assert timings[0].step_seconds < timings[-1].step_seconds / 2
    # At 16 MHz, an instruction takes one to three clocks.
    assert 0.7 < timings[-1].step_seconds * 16e6 / model.front[-1].evaluation.cost.instructions < 3
