"""The demo from an installed wheel, outside the checkout, and with a tool missing."""

import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

import evolith
from evolith.cli import commands
from support.logs import QUICK_SEARCH

ROOT = Path(__file__).parent.parent
COUNTER_SEQUENCE = "000 → 001 → 010 → 011 → 100 → 101 → 110 → 111 → 000"


def test_demo_runs_from_a_wheel(tmp_path):
    def run_uv(*arguments):
        subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], cwd=tmp_path, check=True)

    run_uv("build", "--wheel", "--out-dir", "dist", ROOT)
    run_uv("venv", "--python", sys.executable, "env")
    run_uv(
        "pip",
        "install",
        "--python",
        "env",
        "--constraint",
        ROOT / "requirements.lock",
        *(tmp_path / "dist").glob("*.whl"),
    )

    arguments = [tmp_path / "env/bin/evolith", "demo", "-o", "out"]
    stdout = subprocess.run(arguments, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert stdout.count(COUNTER_SEQUENCE) == stdout.count("500 vectors, 0 mismatches") == 2
    assert "NOT RUN" not in stdout
    assert (tmp_path / "out/demo.png").read_bytes().startswith(b"\x89PNG")


def test_demo_without_icarus_runs_the_microbit_and_reports_the_skipped_device(tmp_path, monkeypatch):
    def evolve_quickly(source, **options):
        return evolith.evolve(source, **options | QUICK_SEARCH)

    monkeypatch.setattr("evolith.api.demo.evolve", evolve_quickly)
    monkeypatch.setenv("PATH", str(tmp_path))
    result = CliRunner().invoke(commands, ["demo", "-o", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 0
    assert result.stdout.count(COUNTER_SEQUENCE) == result.stdout.count("500 vectors, 0 mismatches") == 1
    assert "NOT RUN: the simulated FPGA" in result.stdout
    assert "apt-get install iverilog" in result.stdout
