import json
import re

import pytest

from evolith_firmware.boards import BOARDS
from support.c_networks import generate_network
from support.cli import run_cli


@pytest.fixture
def working_directory(tmp_path, counter):
    counter.save(tmp_path / "counter.json")
    return tmp_path


def test_boards_lists_every_board():
    assert {board["name"] for board in json.loads(run_cli("boards", "--json").stdout)["boards"]} >= set(
        BOARDS
    )


def test_build_reports_artifact_sizes_and_pins(working_directory):
    command = ["build", "counter.json", "--board", "uno", "-o", "out"]
    summary = json.loads(run_cli(*command, "--json", cwd=working_directory).stdout)
    assert (working_directory / summary["artifact"]).read_text().startswith(":")
    assert 0 < summary["ram_bytes"] < summary["flash_bytes"]
    stdout = run_cli(*command, cwd=working_directory).stdout
    assert f"{summary['flash_bytes']:,} bytes of flash" in stdout
    assert summary["pins"]
    assert all(f"{function}: {pin}" in stdout for function, pin in summary["pins"].items())


def test_failed_build_writes_no_files(tmp_path):
    generate_network(1, 700).save(tmp_path / "big.json")
    process = run_cli("build", "big.json", "--board", "uno", "-o", "out", cwd=tmp_path, expected_status=2)
    assert re.search(rf"needs [\d,]+ bytes of flash .* has {BOARDS['uno'].flash_bytes:,}", process.stderr)
    assert not (tmp_path / "out").exists()


def test_flash_without_port_reports_unchecked_hash(working_directory):
    (working_directory / "INFO_UF2.TXT").write_text("Board-ID: RPI-RP2\n")
    process = run_cli("flash", "counter.json", "--board", "pico", "--drive", ".", cwd=working_directory)
    assert (working_directory / "firmware.uf2").read_bytes().startswith(b"UF2\n")
    assert re.search(r"hash was not checked.*UART0.*evolith verify counter.json", process.stdout, re.DOTALL)
    assert "still on the drive" in process.stderr


def test_doctor_prints_install_commands_for_missing_tools(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert re.search(r"iverilog +missing; needed for sim.*; install it with: \S+", run_cli("doctor").stdout)
