"""Time and peak memory of importing, reading and preparing a table, each in a new process (Linux)."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

READER = """
import re, sys, time
start = time.perf_counter()
from evolith.data.dataset import prepare_dataset
from evolith.data.tables.reader import read_table
prepare_dataset([read_table(sys.argv[1])], targets=["x0"])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1024
print(f"{time.perf_counter() - start:.2f} s, {time.process_time():.2f} CPU s, {peak} MiB")
"""

CSV_OPTIONS = {
    "plain": {},
    "decimal commas": {"separator": ";", "decimal_comma": True},
    "quoted": {"quote_style": "always"},
}


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "log.csv")
        for rows, variant in [(1_000, "plain"), *((1_000_000, variant) for variant in CSV_OPTIONS)]:
            when = (np.arange(rows) * 1_000 + 1_700_000_000_000).astype("datetime64[ms]")
            frame = pl.DataFrame({"when": when} | {f"x{i}": rng.normal(50, 9, rows) for i in range(20)})
            frame.write_csv(path, float_precision=5, **CSV_OPTIONS[variant])
            print(f"{rows:,} rows, {variant}, {path.stat().st_size >> 20} MiB: ", end="", flush=True)
            subprocess.run([sys.executable, "-c", READER, path], check=True)


if __name__ == "__main__":
    main()
