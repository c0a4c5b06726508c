"""Runs the shell commands of a page of the manual, and checks the result of each `evolith` command.

Searches are shortened, and boards are emulated.
"""

import io
import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
import polars as pl

import evolith
from evolith.cli import commands
from support.fakes import serve_microbit_drive, write_fake_fpga_loader
from support.logs import QUICK_SEARCH

ROOT = Path(__file__).parents[2]
DOCUMENTED_PORT = "/dev/ttyACM0"
# tests/test_installed.py installs Evolith and runs the demo, and this suite is `make test`.
SKIPPED_COMMANDS = re.compile(r"(make|pip|python3\.14 -m venv|\. \.venv)\b")
ADDED_OPTIONS = {
    "evolith evolve": " ".join(f"--{option} {value}" for option, value in QUICK_SEARCH.items()),
    "evolith reproduce counter": "--runs 2",
    # tests/papers/test_reproduce.py runs it with fewer epochs, for which the command has no option.
    "evolith reproduce modular-rbf": "--help",
}
# The published genetic algorithm is exact only at its full effort.
UNSHORTENED_SEARCH = "counter3 --method paper"
# Predicting the mean gives an NRMSE of 1.
MAX_NRMSE = {"default": 0.1, "paper": 0.5}
# The fake `logger` program prints the header and this many rows of log.csv.
LOGGER_ROW_COUNT = 4


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_page_commands(page, directory):
    """Run and check each command of `page` in `directory`, and return their standard output."""
    lines = [line.partition(" #")[0] for line in "".join(extract_code_blocks(page, "sh")).splitlines()]
    outputs = []
    for line in (line for line in lines if line.strip() and not SKIPPED_COMMANDS.match(line)):
        line = _shorten_command(line).replace(" ~/", f" {directory}/")
        outputs.append(_run_command(line, directory))
        with chdir(directory):
            _check_result(line, outputs[-1])
    return "".join(outputs)


def _shorten_command(line):
    for prefix, options in ADDED_OPTIONS.items() if UNSHORTENED_SEARCH not in line else ():
        line = line.replace(prefix, f"{prefix} {options}")
    return line


def _run_command(line, directory):
    with ExitStack() as stack:
        flash = re.match(r"evolith flash \S+ --board (\S+)", line)
        if flash or DOCUMENTED_PORT in line:
            model = directory / re.search(r"\S+\.json", line)[0]
            url = stack.enter_context(evolith.emulate(model, flash[1] if flash else "microbit"))
            line = f"{line} --port {url}" if flash else line.replace(DOCUMENTED_PORT, url)
        if flash and flash[1] == "microbit":
            line += f" --drive {stack.enter_context(serve_microbit_drive(directory / 'MICROBIT'))}"
        elif flash:
            write_fake_fpga_loader(directory)
        path = os.pathsep.join([str(directory), str(Path(sys.executable).parent), os.environ["PATH"]])
        result = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            cwd=directory,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
    assert result.returncode == 0, f"{line}\n{result.stderr}"
    return result.stdout


def _check_result(line, stdout):
    """Pass `stdout` and the parsed arguments of an `evolith` command in `line` to its check."""
    match = re.search(r"(?:^|\| )evolith ([^>]*)(?:> (\S+))?", line)
    if not match or "--help" in line:
        return
    name, *arguments = shlex.split(match[1])
    parameters = commands.commands[name].make_context(name, arguments).params
    _CHECKS[name](Path(match[2]).read_text() if match[2] else stdout, **parameters)


def _check_evolve(stdout, output, max_instructions, max_flash, method, adapt, **_):
    summary = evolith.inspect(output)
    assert summary["hash"] in stdout
    assert stdout.endswith(f"saved {output}\n")
    if summary["machine"]:
        assert summary["machine"]["proved"]
    else:
        assert max(accuracy["nrmse"] for accuracy in summary["accuracy"]) < MAX_NRMSE[method]
    assert max_instructions is None or summary["instructions"] <= max_instructions
    assert max_flash is None or summary["flash_bytes"] <= max_flash
    if adapt:
        previous = evolith.load(adapt)
        assert summary["origin"]["adapted_from"] == previous.hash
        assert [column["name"] for column in summary["inputs"]] == [column.name for column in previous.inputs]


def _check_predictions(stdout, model, data, horizon, free_run, **_):
    model, is_piped = evolith.load(model), data == "-"
    expected = evolith.predict(model, "log.csv" if is_piped else data, horizon=horizon, free_run=free_run)
    actual = pl.read_csv(io.StringIO(stdout), infer_schema=False)
    assert tuple(actual.columns) == expected.names
    for column, values in zip(
        model.outputs, expected.values[: LOGGER_ROW_COUNT if is_piped else None].T, strict=True
    ):
        cells = actual[column.name].to_list()
        parse_cell = column.symbols.index if column.symbols else float
        assert np.isfinite(values).any()
        np.testing.assert_array_equal([parse_cell(cell) if cell else np.nan for cell in cells], values)


def _check_score(stdout, model, data, horizon, free_run, **_):
    parts = [evolith.predict(model, path, horizon=horizon, free_run=free_run) for path in data]
    values, measurements = np.vstack([p.values for p in parts]), np.vstack([p.measured for p in parts])
    for name, predicted, measured in zip(parts[0].names, values.T, measurements.T, strict=True):
        rmse = np.sqrt(np.nanmean((predicted - measured) ** 2))
        assert re.search(rf"^  {name} +\d+ +{re.escape(f'{rmse:.4g}')} ", stdout, re.MULTILINE)
        assert rmse < MAX_NRMSE["default"] * np.nanstd(measured)


def _check_verification(stdout, vectors, **_):
    vector_count = re.search(r": ([\d,]+) vectors, 0 mismatches$", stdout)[1]
    assert int(vector_count.replace(",", "")) >= vectors


def _check_report(stdout, model, output, data, **_):
    html = Path(output).read_text("utf-8")
    assert stdout == f"saved {output}\n"
    assert f"model {evolith.load(model).hash}</title>" in html
    assert not data or f"Errors on {', '.join(data)}" in html


def _check_export(stdout, model, output, name, **_):
    paths = [Path(line) for line in stdout.splitlines()]
    assert all(path.is_relative_to(output) and path.stat().st_size for path in paths)
    [header] = [path for path in paths if path.name in (f"{name}.h", f"{name}.vh")]
    assert evolith.load(model).hash in header.read_text("utf-8")


def _check_build(stdout, board, output, **_):
    artifact = Path(stdout.splitlines()[0])
    assert artifact.is_relative_to(output)
    assert artifact.stat().st_size
    assert f"\n{board}: " in stdout


def _check_flash(stdout, model, **_):
    assert f"holds model {evolith.load(model).hash}" in stdout


def _check_doctor(stdout, **_):
    assert stdout.startswith("Evolith ")
    assert "USB serial ports:" in stdout


def _check_reproduce(stdout, paper, output, **_):
    claim_count = int(re.search(r"\d+ of (\d+) agree", stdout)[1])
    claims = Path(output or f"reproduce-{paper}", "claims.md").read_text("utf-8")
    assert len(re.findall(r"\| (?:yes|\*\*no\*\*) \|$", claims, re.MULTILINE)) == claim_count > 0


_CHECKS = {
    "build": _check_build,
    "doctor": _check_doctor,
    "evolve": _check_evolve,
    "export": _check_export,
    "flash": _check_flash,
    "predict": _check_predictions,
    "report": _check_report,
    "reproduce": _check_reproduce,
    "run": _check_predictions,
    "score": _check_score,
    "sim": _check_verification,
    "verify": _check_verification,
}
