"""The link on the emulated micro:bit: speed, a slow line and faults. Run `python -m benchmarks.link`."""

import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import evolith
from evolith.link.client import connect
from evolith.link.protocol import BAUD
from evolith.link.verification import compare_replies
from evolith.model.stimulus import generate_stress_requests
from support.cli import build_cli_command, run_cli
from support.logs import QUICK_SEARCH, generate_tank_log, write_csv
from support.relay import Relay


def time_verification(model, url, step_count):
    requests = generate_stress_requests(model, step_count)
    with connect(url, model) as client:
        started = time.perf_counter()
        result = compare_replies(model.program, requests, client.send_requests(requests))
        return result, time.perf_counter() - started


def time_piped_run(model, log):
    """Return the rows a second of `evolith run` on a pipe, including the start of the command."""
    with TemporaryDirectory() as directory:
        model.save(path := Path(directory) / "m.json")
        text = write_csv(Path(directory) / "log.csv", log).read_text()
        arguments = build_cli_command("emulate", path, "--board", "microbit")
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as board:
            url, started = board.stdout.readline().strip(), time.perf_counter()
            row_count = len(run_cli("run", path, "--port", url, input=text).stdout.splitlines()) - 1
            seconds = time.perf_counter() - started
            board.terminate()
    return row_count / seconds


def main():
    models = {
        "counter": evolith.evolve("counter3"),
        "table": evolith.evolve("mglo-product", max_instructions=600, **QUICK_SEARCH | {"effort": 0.2}),
        "series": evolith.evolve(generate_tank_log(700), target="level", lags=3, **QUICK_SEARCH),
    }
    log = {"seconds": np.arange(20_000), **generate_tank_log(20_000)}
    print(f"run, the series from a pipe: {time_piped_run(models['series'], log):,.0f} rows a second")
    for name, model in models.items():
        started = time.perf_counter()
        result = evolith.verify(model, emulate="microbit", vectors=100_000)
        rate = result.vectors / (time.perf_counter() - started)
        print(f"{name}, {model.program.multiply_count} multiplies: {rate:,.0f} a second, with the build")
        with evolith.emulate(model, "microbit") as board:
            result, seconds = time_verification(model, board, 10_000)
            print(f"  with the client and the board in one process, {result.vectors / seconds:,.0f}")
            relay = Relay(baud=BAUD, latency=0.008)
            with relay.serve_port(board) as url:
                _, seconds = time_verification(model, url, 2_000)
            max_byte_count = max(direction.byte_count for direction in relay.directions)
            print(f"  with a 16 ms round trip, utilization is {max_byte_count * 10 / BAUD / seconds:.0%}")
    relay = Relay(fault_rate=0.001)
    with evolith.emulate(models["series"], "microbit") as board, relay.serve_port(board) as url:
        result, seconds = time_verification(models["series"], url, 100_000)
    faults = sum(direction.fault_count for direction in relay.directions)
    print(f"{faults:,} faults: {result.vectors:,} steps, {result.mismatches} mismatches, {seconds:.0f} s")


if __name__ == "__main__":
    main()
