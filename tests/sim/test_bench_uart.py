"""The exported link and core, on Icarus, at the UART pins."""

import pytest
import serial

from evolith.errors import InputError, LinkError
from evolith.link.client import connect
from evolith.link.verification import compare_replies
from evolith.model.stimulus import generate_stress_requests
from evolith_hdl.export import generate_verilog_files
from evolith_sim.benches.uart import serve_uart
from support.hdl_corruption import corrupt_last_weight
from support.hdl_models import (
    build_many_inputs,
    build_moving_average,
    build_passthrough,
    build_shuffled_registers,
    layered_model,
)
from support.protocol_transcripts import check_protocol_transcript
from support.random_models import MODEL_KINDS, generate_random_model
from support.relay import Relay

TIMEOUT_SECONDS = 60


def verify_device(url, model, steps):
    requests = generate_stress_requests(model, steps)
    with connect(url, model, timeout=TIMEOUT_SECONDS) as client:
        return compare_replies(model.program, requests, client.send_requests(requests))


@pytest.mark.parametrize(
    ("kind", "optimize"), [*((kind, "size") for kind in MODEL_KINDS), ("series", "speed")]
)
def test_link_matches_protocol_transcript(kind, optimize):
    model = generate_random_model(4, kind, stage_count=3)
    with (
        serve_uart(model, optimize=optimize) as url,
        serial.serial_for_url(url, timeout=TIMEOUT_SECONDS) as port,
    ):
        check_protocol_transcript(port, model)


def test_line_faults_and_boot_output_cause_no_mismatch():
    model, relay = build_moving_average(), Relay(fault_rate=0.003, boot_output=b"rst:0x1\r\n\x7d\xff~boot")
    with serve_uart(model) as device, relay.serve_port(device) as url:
        result = verify_device(url, model, 250)
    assert result.passed, str(result.first_mismatch)
    assert all(direction.fault_count > 5 for direction in relay.directions)


def test_many_inputs_and_wide_measurements_match_interpreter():
    model = build_many_inputs()
    with serve_uart(model) as url:
        assert verify_device(url, model, 12).passed


def test_port_serves_sequential_clients_until_closed():
    model = build_shuffled_registers()
    with serve_uart(model) as url:
        assert verify_device(url, model, 30).passed
        assert verify_device(url, model, 5).passed
    with pytest.raises(InputError, match="cannot open"):
        verify_device(url, model, 1)


@pytest.mark.parametrize("baud_error", [-0.02, 0.02])
def test_link_tolerates_baud_error_at_12_mhz(baud_error):
    model = build_passthrough()
    with serve_uart(model, clocks_per_bit=104, baud_error=baud_error) as url:
        assert verify_device(url, model, 4).passed


def test_corrupted_weight_causes_mismatch():
    model = layered_model("gaussian", 2, 2)
    with serve_uart(model, files=corrupt_last_weight(model, generate_verilog_files(model, "net"))) as url:
        result = verify_device(url, model, 20)
    assert result.mismatches > 0
    assert result.first_mismatch.host.outputs != result.first_mismatch.device.outputs


def test_unresponsive_design_raises_link_error():
    model = build_passthrough()
    files = generate_verilog_files(model, "net")
    files["net_uart.v"] = files["net_uart.v"].replace(".rx(rx)", ".rx(1'b1)", 1)
    with serve_uart(model, files=files) as url, pytest.raises(LinkError, match="no answer"):
        with connect(url, model, timeout=0.5):
            pass
