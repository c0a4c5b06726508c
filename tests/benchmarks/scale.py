"""Time and memory on large tables, and bulk prediction's speed: `python -m benchmarks.scale`.

The tables are generated, so no data directory is needed. Wall times need an idle machine.
"""

import argparse
import contextlib
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

import evolith
from support.c_networks import generate_network
from support.cli import build_cli_command
from support.logs import QUICK_SEARCH

# Rows and columns, the target included.
SIZES = ((10_000, 8), (1_000_000, 20))
SMOKE_SIZES = ((500, 8), (2_000, 20))
POLL_SECONDS = 0.03


def generate_table(row_count, column_count):
    """Return Friedman's first function plus a Gaussian. Seven inputs matter, and any others are noise."""
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(column_count - 1, row_count))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    y += 8 * np.exp(-12 * ((x[5] - 0.4) ** 2 + (x[6] - 0.6) ** 2)) + rng.normal(0, 0.1, row_count)
    return {f"x{index}": values for index, values in enumerate(x)} | {"y": y}


def measure_tree_memory(root):
    """Return the resident bytes of `root` and its descendants. Shared pages count once per process."""
    total = 0
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


def measure_process(arguments, log):
    """Run `arguments` with output to `log`. Return the wall time and the process tree's peak memory."""
    start_time, peak = time.perf_counter(), 0
    with log.open("w") as file:
        process = psutil.Popen(arguments, stdout=file, stderr=subprocess.STDOUT)
        while process.poll() is None:
            peak = max(peak, measure_tree_memory(process))
            time.sleep(POLL_SECONDS)
    if process.returncode:
        raise SystemExit(log.read_text())
    return time.perf_counter() - start_time, peak


def evolve_table(directory, row_count, column_count, extra_arguments):
    table, output = directory / "table.csv", directory / "model.json"
    pl.DataFrame(generate_table(row_count, column_count)).write_csv(table, float_precision=6)
    seconds, peak = measure_process(
        build_cli_command("evolve", table, "--target", "y", "-o", output, *extra_arguments),
        directory / "log.txt",
    )
    model = evolith.load(output)
    print(
        f"{row_count:,} x {column_count}, {table.stat().st_size / 1e6:.1f} MB: {seconds:.1f} s, "
        f"peak {peak / 1e9:.2f} GB, {count_multiplies(model)} multiplies",
        flush=True,
    )


def count_multiplies(model):
    return evolith.inspect(model)["multiplies"]


def time_prediction(row_count):
    model = generate_network(4, 22, ["tanh"])
    rng = np.random.default_rng(0)
    table = {c.name: c.decode_codes(rng.uniform(*c.limits, row_count)) for c in model.inputs}
    # The first call compiles.
    model.predict(table)
    timings = []
    for _ in range(5):
        wall, cpu = time.perf_counter(), time.process_time()
        model.predict(table)
        timings.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = row_count / np.median(timings, axis=0) / 1e6
    print(
        f"Model.predict, {count_multiplies(model)} multiplies, {row_count:,} rows: "
        f"{wall:.1f} million rows a second, {cpu:.1f} million a CPU second"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--smoke", action="store_true", help="small tables, a short search and one worker")
    smoke = parser.parse_args().smoke
    # Fills numba's cache, which only a user's very first run has to do.
    evolith.evolve(generate_table(*SMOKE_SIZES[0]), target="y", **QUICK_SEARCH)
    extra_arguments = [f"--{option}={value}" for option, value in QUICK_SEARCH.items()] if smoke else []
    with TemporaryDirectory() as directory:
        for size in SMOKE_SIZES if smoke else SIZES:
            evolve_table(Path(directory), *size, extra_arguments)
    time_prediction(200_000 if smoke else 2_000_000)


if __name__ == "__main__":
    main()
