"""Time and peak memory of every command and public call: `python -m benchmarks.commands [NAME...]`.

Each runs on a small input with numba's cache empty, and then, with it full, on that, the usual size and ten
times that.
A command is timed as a whole process. Of the calls, only the cold one includes the imports.
Memory is the peak of the process and its children. It needs an idle machine.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

import evolith
from benchmarks.scale import generate_table, measure_process
from support.cli import build_cli_command
from support.fakes import serve_microbit_drive
from support.logs import generate_tank_log, write_csv
from support.machines import generate_kiss2

# A model has that fraction of the largest one's multiplies.
SIZES = {
    "small": {"rows": 200, "states": 4, "vectors": 100, "fraction": 0.02},
    "usual": {"rows": 10_000, "states": 20, "vectors": 1_000, "fraction": 0.1},
    "large": {"rows": 100_000, "states": 200, "vectors": 10_000, "fraction": 1},
}
SCRIPT_PREAMBLE = """
import collections, sys, time, evolith
def consume_results(results): collections.deque(results, 0)
def enter_and_exit(context): context.__enter__(); context.__exit__(None, None, None)
"""
# The command, and the call. With no field in braces, the input has no size.
CASES = {
    "--help": ("--help", None),
    "boards": ("boards", "evolith.boards()"),
    "doctor": ("doctor", "evolith.doctor()"),
    "inspect": ("inspect {model}", "evolith.inspect('{model}')"),
    "inspect, machine": ("inspect {machine}", "evolith.inspect('{machine}')"),
    "pick": ("pick {model} 1 -o out.json", "evolith.load('{model}').pick(1).save('out.json')"),
    "predict": ("predict {model} {table}", "evolith.predict('{model}', '{table}')"),
    "predict, series": ("predict series.json {log}", "evolith.predict('series.json', '{log}')"),
    "Model.predict": (None, "evolith.load('{model}').predict(__import__('polars').read_csv('{table}'))"),
    "score": ("score {model} {table}", "evolith.score('{model}', '{table}')"),
    "export, C": ("export {model} --to c -o out", "evolith.export('{model}', 'c', 'out')"),
    "export, Arduino": ("export {model} --to arduino -o out", "evolith.export('{model}', 'arduino', 'out')"),
    "export, Verilog": ("export {model} --to verilog -o out", "evolith.export('{model}', 'verilog', 'out')"),
    "report": (
        "report {model} --data {table} -o out.html",
        "evolith.write_report('{model}', 'out.html', data='{table}')",
    ),
    "build": ("build {model} --board microbit -o out", "evolith.build('{model}', 'microbit', 'out')"),
    "build, FPGA": (
        "build {model} --board icebreaker -o out",
        "evolith.build('{model}', 'icebreaker', 'out')",
    ),
    "flash": (
        "flash {model} --board microbit --drive drive --port {port}",
        "evolith.flash('{model}', 'microbit', drive='drive', port='{port}')",
    ),
    "emulate": ("emulate {model} --board microbit", "enter_and_exit(evolith.emulate('{model}', 'microbit'))"),
    "verify": (
        "verify usual.json --emulate microbit --vectors {vectors}",
        "evolith.verify('usual.json', emulate='microbit', vectors={vectors})",
    ),
    "verify, Uno": (
        "verify usual.json --emulate uno --vectors {vectors}",
        "evolith.verify('usual.json', emulate='uno', vectors={vectors})",
    ),
    "sim": ("sim {model}", "evolith.sim('{model}')"),
    "run": (
        "run small.json --port {small} {table}",
        "consume_results(evolith.run('small.json', '{small}', '{table}'))",
    ),
    "evolve": ("evolve {table} --target y -o out.json", "evolith.evolve('{table}', target='y')"),
    "evolve, machine": ("evolve {kiss2} -o out.json", "evolith.evolve('{kiss2}')"),
    "evolve counter3": ("evolve counter3 -o out.json", "evolith.evolve('counter3')"),
    "demo": ("demo -o out", "evolith.demo('out')"),
    "reproduce counter": ("reproduce counter -o out", "evolith.reproduce('counter', 'out')"),
}


def generate_complex_table():
    """Return the usual columns, with a target whose error keeps falling with more units."""
    table, rng = generate_table(4_000, 8), np.random.default_rng(1)
    inputs = np.column_stack(list(table.values())[:-1])
    waves = np.sin(inputs @ rng.normal(0, 2, (7, 60)) + rng.uniform(0, 6, 60))
    return table | {"y": waves.sum(axis=1)}


def prepare_inputs(stack):
    """Return the format fields of `CASES` for each size. The models are points of one Pareto front."""
    evolved = evolith.evolve(generate_complex_table(), target="y", max_instructions=5_000, effort=0.5)
    points = [evolved.pick(point + 1) for point in range(len(evolved.front))]
    max_multiplies = max(point.program.multiply_count for point in points)
    evolith.evolve(generate_tank_log(700), target="level", lags=3, effort=0.05, output="series.json")
    fields = {}
    for size, quantities in SIZES.items():
        model = min(
            points,
            key=lambda point: abs(point.program.multiply_count - quantities["fraction"] * max_multiplies),
        )
        model.save(f"{size}.json")
        Path(f"{size}.kiss2").write_text(generate_kiss2(quantities["states"], 3, 2))
        evolith.evolve(f"{size}.kiss2", effort=0.01, output=f"{size}-machine.json")
        fields[size] = quantities | {
            "model": f"{size}.json",
            "machine": f"{size}-machine.json",
            "kiss2": f"{size}.kiss2",
            "table": write_csv(f"{size}.csv", generate_table(quantities["rows"], 8)),
            "log": write_csv(f"{size}-log.csv", generate_tank_log(quantities["rows"])),
            "port": stack.enter_context(evolith.emulate(model, "microbit")),
        }
        fields[size]["small"] = fields["small"]["port"]
        print(f"{size}: {quantities}, {model.program.multiply_count} multiplies")
    return fields


@contextmanager
def use_empty_cache():
    with TemporaryDirectory() as cache, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache):
        yield


def time_command(arguments):
    if arguments[0] == "emulate":
        start_time = time.perf_counter()
        with subprocess.Popen(
            build_cli_command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as board:
            assert board.stdout.readline().startswith(b"socket://")
            board.terminate()
        return time.perf_counter() - start_time, 0
    with serve_microbit_drive(Path("drive"), images=int(arguments[0] == "flash")):
        return measure_process(build_cli_command(*arguments), Path("log.txt"))


def time_calls(calls):
    timed_calls = (
        f"{call}; print(time.perf_counter() - started); started = time.perf_counter()" for call in calls
    )
    script = "\n".join(["import time; started = time.perf_counter()", SCRIPT_PREAMBLE, *timed_calls])
    with serve_microbit_drive(Path("drive"), images=len(calls) * ("flash" in calls[0])):
        _, peak = measure_process([sys.executable, "-c", script], Path("log.txt"))
    return list(map(float, Path("log.txt").read_text().split())), peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=CASES)
    names = parser.parse_args().names
    with ExitStack() as stack:
        os.chdir(stack.enter_context(TemporaryDirectory()))
        fields = prepare_inputs(stack)
        # Only a job this large compiles the bulk kernel.
        evolith.predict("large.json", "large.csv")
        times = "cold | warm | usual | ten times"
        print(f"| | {times} | MB, usual | MB, ten times | call: {times} | MB |")
        for name in names:
            line, call = CASES[name]
            sizes = ["small", "small", *(["usual", "large"] if "{" in (line or call) else [])]
            cells, empty_cells = [""] * 6, [""] * (4 - len(sizes))
            if line:
                lines = [line.format_map(fields[size]).split() for size in sizes]
                with use_empty_cache():
                    runs = list(map(time_command, lines[:2]))
                seconds, peaks = zip(*runs, *map(time_command, lines[2:]), strict=True)
                megabytes = [f"{peak / 1e6:.0f}" if peak else "" for peak in peaks[2:] or (peaks[1], 0)]
                cells = [*(f"{s:.2f}" for s in seconds), *empty_cells, *megabytes]
            if call:
                calls = [call.format_map(fields[size]) for size in sizes]
                with use_empty_cache():
                    seconds, peak = time_calls(calls[:2])
                if calls[2:]:
                    # The small input goes first again, so that the larger ones exclude the imports.
                    larger, peak = time_calls(calls[1:])
                    seconds += larger[1:]
                cells += [*(f"{s:.2f}" for s in seconds), *empty_cells, f"{peak / 1e6:.0f}"]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
