"""Synthesis, and place and route, on the YoWASP programs, for the benchmarks that count logic."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

SYNTHESIS = {"ice40": "synth_ice40 -dsp", "ecp5": "synth_ecp5"}
PARTS = {"ice40": ["--up5k", "--package", "sg48"], "ecp5": ["--85k", "--package", "CABGA381", "--speed", "6"]}


def implement_design(files, top, family, mhz=None):
    """Return the count of each cell type and, if a clock of `mhz` is given, nextpnr's report."""
    sources = [name for name in files if name.endswith(".v")]
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        for name, text in files.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text(text)
        script = f"read_verilog -sv {' '.join(sources)}; {SYNTHESIS[family]} -top {top} -json netlist.json"
        _run_yowasp(directory, "yosys", "-q", "-p", script)
        netlist = json.loads((directory / "netlist.json").read_bytes())
        cells = Counter(cell["type"] for cell in netlist["modules"][top]["cells"].values())
        if mhz is None:
            return cells, None
        options = ["--json", "netlist.json", "--freq", str(mhz), "--report", "report.json", "--seed", "1"]
        _run_yowasp(directory, f"nextpnr-{family}", *PARTS[family], *options, "--timing-allow-fail")
        return cells, json.loads((directory / "report.json").read_bytes())


def get_fmax(report):
    return min(clock["achieved"] for clock in report["fmax"].values())


def count_ecp5_luts(cells):
    """Count the LUT4 of `cells`: two for a carry cell, and six for a distributed RAM with its write port."""
    return cells["LUT4"] + 2 * cells["CCU2C"] + 6 * cells["TRELLIS_DPR16X4"]


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_header(*titles):
    print_row(*titles)
    print("|" + "---|" * len(titles))


def _run_yowasp(directory, tool, *arguments):
    program = Path(sys.executable).with_name(f"yowasp-{tool}")
    process = subprocess.run(
        [program, *arguments], cwd=directory, capture_output=True, text=True, check=False
    )
    if process.returncode:
        sys.exit(f"{tool} failed:\n{process.stderr[-2000:]}")
