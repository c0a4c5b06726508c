"""Every command that writes, against a foreign file, with `--force`, and against its own earlier output."""

from functools import cache, partial
from pathlib import Path

import pytest

import evolith
from evolith.api import demo
from evolith.cli import commands
from evolith_firmware.flashing import drives
from evolith_hdl.fpga import bitstream
from evolith_hdl.fpga.boards import Resources
from evolith_hdl.fpga.tools import Tool
from support.logs import QUICK_SEARCH
from support.outputs import ICE40_HEADER, MACHINE, TABLE, assert_refused

FOREIGN_CONTENT = b"time,level\n0,1.5\n"
# Each command line, and some of the files that it writes.
CASES = {
    "evolve counter3 --effort 0.05 --workers 1 -o m.json": ["m.json"],
    "pick TABLE 1 -o m.json": ["m.json"],
    "report MACHINE -o m.html": ["m.html"],
    "export MACHINE --to c -o .": ["model.c", "model.h", "model.evolith.cmake"],
    "export MACHINE --to arduino -o .": ["model/library.json", "model/examples/Predict/Predict.ino"],
    "export MACHINE --to verilog -o .": ["model.v", "model.md", "bench/test_model.py"],
    "build MACHINE --board uno -o .": ["firmware.hex", "firmware.elf"],
    "build MACHINE --board icebreaker -o .": ["icebreaker.bin", "icebreaker.bin.sha256"],
    "flash MACHINE --board pico --drive .": ["firmware.uf2"],
    "verify MACHINE --emulate uno --vectors 1 --junit r.xml": ["r.xml"],
    "sim MACHINE --vectors 1 --waves w.vcd": ["w.vcd"],
    "demo -o .": ["counter3.json", "mglo-product.json", "demo.png"],
    "reproduce counter --runs 2 --workers 1 -o .": ["claims.md", "runs.csv", "figure7.png"],
}


@cache
def evolve_once(task):
    return evolith.evolve(task, **QUICK_SEARCH)


@pytest.fixture(autouse=True)
def fake_slow_steps(monkeypatch):
    """Replace the FPGA tools, the demo's searches and devices, and the system's USB devices."""

    def pack_bitstream(_tool, directory, *_arguments):
        (directory / "bitstream").write_bytes(ICE40_HEADER)

    def save_model(task, output, force, **_options):
        evolve_once(task).save(output, force=force)
        return evolve_once(task)

    monkeypatch.setattr(bitstream, "_synthesize_netlist", lambda *_: Resources(1, 0, 0))
    monkeypatch.setattr(bitstream, "_place_and_route", lambda *_: 100.0)
    monkeypatch.setattr(Tool, "run", pack_bitstream)
    monkeypatch.setattr(demo, "evolve", save_model)
    monkeypatch.setattr(demo, "_DEVICE_SERVERS", {})
    monkeypatch.setattr("evolith.usb.comports", list)
    monkeypatch.setattr(drives, "ACCEPT_TIMEOUT_SECONDS", 0)


def run_command(command_line):
    """Run it in this process, so that its errors are raised, and return its exit status."""
    models = {"MACHINE": str(MACHINE), "TABLE": str(TABLE)}
    return commands([models.get(word, word) for word in command_line.split()], standalone_mode=False) or 0


@pytest.mark.parametrize("command_line", CASES)
def test_command_replaces_only_its_own_output_unless_forced(command_line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("INFO_UF2.TXT").write_text("Board-ID: RPI-RP2\n")
    paths = [Path(name) for name in CASES[command_line]]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(FOREIGN_CONTENT)
    assert_refused(partial(run_command, command_line), tmp_path, *paths)

    assert run_command(f"{command_line} --force") == 0
    assert FOREIGN_CONTENT not in [path.read_bytes() for path in paths]
    assert run_command(command_line) == 0
    assert not list(tmp_path.rglob("*.bak"))


def test_every_command_with_force_has_a_case():
    with_force = {
        name for name, command in commands.commands.items() if "force" in [p.name for p in command.params]
    }
    assert with_force == {command_line.split()[0] for command_line in CASES}
