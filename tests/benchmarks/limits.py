"""Time to refuse a file past a stated limit, in 1 GB of memory: `python -m benchmarks.limits` (Linux)."""

import gzip
import json
import resource
import subprocess
import time
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from support.cli import build_cli_command

MEMORY_LIMIT = 10**9
RELEASED = Path(__file__).parents[1] / "model/released/v1-table.json"


def write_sparse(start, size):
    def write(path):
        with path.open("wb") as file:
            file.write(start.encode() * (2**17 // len(start)))
            file.truncate(size)

    return write


def write_workbook(sheet):
    def write(path):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("xl/worksheets/sheet1.xml", sheet())

    return write


def write_gzip(pattern, count):
    return lambda path: path.write_bytes(gzip.compress(pattern.encode() * (2**24 // len(pattern))) * count)


def write_parquet(row_count, column_count):
    columns = {str(n): pl.repeat(n % 2, row_count, dtype=pl.Int8) for n in range(column_count)}
    return lambda path: pl.select(**columns).write_parquet(path)


def write_text(create_text):
    return lambda path: path.write_text(create_text())


def write_model(change):
    def create_text():
        file = json.loads(RELEASED.read_bytes())
        change(file["model"])
        return json.dumps(file, separators=(",", ":"))

    return write_text(create_text)


def create_relu(slots):
    return {"kind": "relu", "name": "wide", "inputs": [0] * slots}


CASES = {
    "bytes.csv": write_sparse("1,2\n", 600 << 20),
    "lines.csv": write_text(lambda: "x,y\n" + "1,2\n3,5\n" * 60_000_000),
    "cells.csv": write_text(lambda: ("1," * 999 + "2\n") * 60_000),
    "columns.csv": write_text(lambda: ("1," * 40_000 + "2\n") * 1_000),
    "line length.csv": write_text(lambda: "1," * 100_000_000),
    "lines.csv.gz": write_gzip("1,2\n", 600),
    "bytes.csv.gz": write_gzip("1," * 999 + "2\n", 600),
    "line length.csv.gz": write_gzip("1,", 600),
    "lines.parquet": write_parquet(50_000_000, 1),
    "cells.parquet": write_parquet(1_000_000, 100),
    "bytes.parquet": lambda path: pl.DataFrame({"x": [f"{n:01000000}" for n in range(600)]}).write_parquet(
        path
    ),
    "unpacked.xlsx": write_workbook(lambda: " " * (200 << 20)),
    "cells.xlsx": write_workbook(lambda: '<c r="XFD1048576"><v>1</v></c>'),
    "transitions.csv": write_text(lambda: "state,input,next,output\n" + "a,b,a,c\n" * 5_000_000),
    "bytes.kiss2": write_sparse("0 a b 1\n", 600 << 20),
    "transitions.kiss2": write_text(lambda: "0 a b 1\n" * 500_000),
    "states.kiss2": write_text(lambda: "".join(f"0 a{n} b{n} 1\n" for n in range(29_000))),
    "bits.kiss2": write_text(lambda: f"{'0' * 90_000} a b 1\n" * 40),
    "bytes.dot": write_sparse("a -> b;\n", 600 << 20),
    "transitions.dot": write_text(lambda: "digraph {\n" + 'a->b[label="x/y"]\n' * 200_000 + "}"),
    "states.dot": write_text(lambda: "digraph {\n" + "".join(f"s{n}\n" for n in range(400_000)) + "}"),
    "symbols.dot": write_text(
        lambda: "digraph {\n" + "".join(f'a->b[label="x{n}/y"]\n' for n in range(29_000)) + "}"
    ),
    "bytes.json": write_sparse("[", 2 << 30),
    "nesting.json": write_text(lambda: '{"a":' + "[" * 50_000_000),
    "slots.json": write_model(lambda model: model["program"]["stages"].append(create_relu(20_000_000))),
    "vectors.json": write_model(lambda model: model.update(vectors=model["vectors"] * 3_000)),
}


def limit_memory():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))


def main():
    with TemporaryDirectory() as directory:
        for name, write in CASES.items():
            write(path := Path(directory, name))
            arguments = ["inspect", name] if path.suffix == ".json" else ["evolve", name, "-o", "model"]
            started = time.perf_counter()
            result = subprocess.run(
                build_cli_command(*arguments),
                cwd=directory,
                preexec_fn=limit_memory,
                capture_output=True,
                text=True,
            )
            seconds = time.perf_counter() - started
            print(
                f"{name}: {seconds:.2f} s, status {result.returncode}, {result.stderr.strip()[-130:]}",
                flush=True,
            )
            path.unlink()


if __name__ == "__main__":
    main()
