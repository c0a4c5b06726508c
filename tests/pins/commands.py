"""What the commands print and export for the released models."""

import contextlib
import json
import re
import shutil
from pathlib import Path

from click.testing import CliRunner

from evolith.cli import commands
from support.logs import write_csv

RELEASED = Path(__file__).parents[1] / "model/released"
EXPECTED_PATH = Path(__file__).parent / "expected.json"
TARGETS = {
    "v1-table-missing": {"flow": [0.5 + row / 4 for row in range(12)]},
    "v1-series-horizon": {},
    "v1-symbols": {"output": ["wait"] * 12},
}


def run_command(line):
    result = CliRunner().invoke(commands, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.stdout.splitlines()


def extract_interface(path, pattern):
    """Return the matches of `pattern` in the source file at `path`, without its comments."""
    return re.findall(pattern, re.sub(r" *(/\*(?s:.*?)\*/|//.*)", "", Path(path).read_text()), re.MULTILINE)


def record_model(name, directory):
    """Run the commands on the released model `name`, with `directory` as the working directory."""
    shutil.copy(RELEASED / f"{name}.json", directory / "m.json")
    data = json.loads((RELEASED / "expected.json").read_text())[name]["data"]
    write_csv(directory / "data.csv", data | TARGETS[name])
    lines = [
        "inspect m.json --json",
        "predict m.json data.csv",
        "score m.json data.csv --json",
        "build m.json --board microbit -o firmware --json",
        "build m.json --board uno --optimize size -o firmware-uno --json",
        "verify m.json --emulate microbit --vectors 200 --json",
        "sim m.json --vectors 100 --json",
        "export m.json --to c --optimize size --name net -o c --json",
        "export m.json --to arduino --name net -o arduino --json",
        "export m.json --to verilog --name net -o verilog --json",
    ]
    with contextlib.chdir(directory):
        return {line: run_command(line) for line in lines} | {
            "C header": extract_interface("c/net.h", r"^(?:#define NET_|typedef int|unsigned |void ).*"),
            "C stage functions": sorted(set(extract_interface("c/net.c", r"run_\w+_stage"))),
            "Verilog header": extract_interface("verilog/net.vh", r"^`define .*"),
            "Verilog ports": sorted(extract_interface("verilog/net.v", r"^ *(?:in|out)put.* [sm]_axis_\w+")),
        }
