import json
import subprocess

import pytest

import evolith
from evolith_hdl.export import generate_verilog_files
from evolith_hdl.fpga.boards import ICEBREAKER
from evolith_hdl.fpga.design import Design
from evolith_sim import virtual_fpga
from support.cli import build_cli_command, run_cli
from support.fpga import MODEL_FIXTURES, verify_device, warm_up_fpga_tools
from support.hdl_corruption import corrupt_last_weight


@pytest.fixture(autouse=True)
def warm_up_tools():
    warm_up_fpga_tools()


@pytest.mark.parametrize(
    ("name", "optimize"), [*((name, None) for name in MODEL_FIXTURES), ("series_model", "speed")]
)
def test_virtual_fpga_matches_interpreter(name, optimize, request):
    result = evolith.verify(
        request.getfixturevalue(name), emulate="icebreaker", vectors=2000, optimize=optimize
    )
    assert result.vectors >= 2000
    assert result.mismatches == 0


def test_long_verification_runs_design_in_subprocess(counter, monkeypatch):
    monkeypatch.delattr(virtual_fpga.device, "serve_device")
    assert evolith.verify(counter, emulate="icebreaker", vectors=5000).passed


def test_corrupted_weight_causes_mismatch(series_model):
    files = corrupt_last_weight(series_model, generate_verilog_files(series_model, "network"))
    with virtual_fpga.serve_model(series_model, files=files) as url:
        assert verify_device(series_model, url, 100).mismatches > 0


def test_board_design_replies_at_its_baud_rate(series_model):
    with virtual_fpga.serve_top_module(
        {"top.v": Design(series_model, ICEBREAKER).generate_verilog()}, 104
    ) as url:
        assert verify_device(series_model, url, 100).passed


def test_emulate_serves_sequential_clients_and_caches_library(counter, tmp_path, monkeypatch, capsys):
    # Only Evolith's own cache starts empty.
    monkeypatch.setattr(virtual_fpga.compiler, "configure_caches", lambda: tmp_path / "cache")
    for builds in (True, False):
        with evolith.emulate(counter, "tangnano9k", progress=True) as url:
            assert verify_device(counter, url, 20).passed
            assert verify_device(counter, url, 20).passed
        assert ("building the virtual FPGA" in capsys.readouterr().err) == builds
    assert len(list((tmp_path / "cache/virtual-fpga").iterdir())) == 1


def test_verify_command_connects_to_emulate_command(counter, tmp_path):
    counter.save(path := tmp_path / "counter.json")
    with subprocess.Popen(
        build_cli_command("emulate", path, "--board", "ulx3s"), stdout=subprocess.PIPE, text=True
    ) as board:
        try:
            process = run_cli("verify", path, "--port", board.stdout.readline().strip(), "--json")
        finally:
            board.terminate()
    assert json.loads(process.stdout)["mismatches"] == 0
