import random

import pytest

from evolith.errors import InputError, LinkError
from evolith.link.client import Client, connect
from evolith.link.protocol import Frame, FrameReader
from evolith.link.verification import compare_replies
from evolith.model import Reply, interpret_requests
from evolith.model.stimulus import generate_stress_requests
from support.random_models import generate_random_model
from support.reference_device import ReferenceDevice

MODEL = generate_random_model(1, "series")
REQUESTS = generate_stress_requests(MODEL, 300)


class FakePort:
    """A serial port connected to the reference device, with `add_noise` applied in both directions."""

    name = "fake port"

    def __init__(self, device, add_noise=lambda data: data):
        self.device, self.add_noise, self.rx_buffer, self.max_burst_frames = device, add_noise, b"", 0

    @property
    def in_waiting(self):
        return len(self.rx_buffer)

    def write(self, data):
        self.max_burst_frames = max(self.max_burst_frames, len(FrameReader().feed(data)))
        self.rx_buffer += self.add_noise(self.device.receive(self.add_noise(data)))

    def read(self, count):
        data, self.rx_buffer = self.rx_buffer[:count], self.rx_buffer[count:]
        return data


def test_frame_encoding_matches_protocol_page():
    assert Frame(0, 0).encode() == bytes.fromhex("00 00 1D 0F 7E")
    assert Frame(2, 1, b"\x7e\x00").encode() == bytes.fromhex("02 01 7D 5E 00 75 CE 7E")


def test_client_pipelines_requests():
    port = FakePort(ReferenceDevice(MODEL))
    assert list(Client(port, MODEL).send_requests(REQUESTS)) == interpret_requests(MODEL.program, REQUESTS)
    assert port.max_burst_frames >= 8


def test_line_faults_do_not_drop_or_repeat_steps():
    rng, faults = random.Random(0), []

    def add_noise(data):
        for index in reversed(range(len(data))):
            if rng.random() < 0.005:
                byte = data[index : index + 1]
                faults.append(rng.choice([b"", bytes([data[index] ^ 4]), byte * 2, b"\x7e" + byte]))
                data = data[:index] + faults[-1] + data[index + 1 :]
        return data

    client = Client(FakePort(ReferenceDevice(MODEL), add_noise), MODEL, timeout=1)
    assert list(client.send_requests(REQUESTS)) == interpret_requests(MODEL.program, REQUESTS)
    assert len(faults) > 30


def test_client_raises_link_error_on_hash_mismatch():
    with pytest.raises(LinkError, match=f"another model.*{MODEL.hash}"):
        Client(FakePort(ReferenceDevice(generate_random_model(2))), MODEL)


def test_connect_raises_link_error_on_timeout():
    with pytest.raises(LinkError, match="no answer"):
        Client(FakePort(ReferenceDevice(MODEL), lambda data: b""), MODEL, timeout=0.1)


def test_client_raises_link_error_on_device_restart():
    device = ReferenceDevice(MODEL)
    client = Client(FakePort(device), MODEL)
    device.power_up()
    with pytest.raises(LinkError, match="restarted"):
        list(client.send_requests(REQUESTS))


def test_connect_raises_input_error_for_missing_port(tmp_path):
    with pytest.raises(InputError, match="cannot open"), connect(str(tmp_path / "tty"), MODEL):
        pass


def test_comparison_reports_first_mismatch():
    replies = interpret_requests(MODEL.program, REQUESTS)
    steps = [index for index, reply in enumerate(replies) if reply != Reply()]
    for step in (7, 9):
        replies[steps[step]] = replies[steps[step]]._replace(status=replies[steps[step]].status ^ 1)
    result = compare_replies(MODEL.program, REQUESTS, replies)
    assert (result.vectors, result.mismatches, result.first_mismatch.vector) == (300, 2, 7)
    assert result.first_mismatch.inputs == REQUESTS[steps[7]].values
