"""Coverage-guided fuzzing of a file reader: `python -m benchmarks.fuzz_readers READER [SECONDS]`.

READER is table, workbook, parquet, kiss2, dot or model. A file must be read or refused with an `InputError`
within 10 s. A file that causes any other exception, or a timeout, is saved in the current directory. It needs
atheris.
"""

import contextlib
import datetime
import gzip
import io
import json
import random
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import msgspec
import numpy as np
import openpyxl
import polars as pl

with atheris.instrument_imports(include=["evolith"], enable_loader_override=False):
    import evolith
    from evolith.data.dataset import prepare_dataset
    from evolith.data.fsm.reader import read_machine
    from evolith.data.tables.reader import read_table
    from evolith.model.fsm.coverage import count_unspecified
    from evolith.model.model import encode_model_file

from evolith.cli import summary
from evolith_firmware.codegen.export import generate_c_files
from support.machines import generate_kiss2
from support.random_models import MODEL_KINDS, generate_random_model

TESTS = Path(__file__).parents[1]
ROWS = [
    (f"2024-01-{day:02} 12:00", day, 20.5 + day % 7, f"site {day % 2}", 1.5 * day**2) for day in range(1, 13)
]
HEADER = ("time", "id", "T (°C)", "site", "y")
EDGE_VALUES = [
    0,
    1,
    -1,
    2,
    31,
    32,
    255,
    2**15,
    2**31,
    -(2**31),
    2**64,
    0.5,
    1e308,
    "",
    "x",
    None,
    True,
    [],
    {},
]


def create_table_seeds():
    text = "".join(",".join(map(str, row)) + "\n" for row in (HEADER, *ROWS))
    variants = [
        text,
        "Logger 7\n# started\n" + text.replace(",", ";").replace(".", ",") + "Total;;;;9\n",
        text.replace(" ", "_").replace(",", "  ").replace("\n", "\r\n"),
        "".join('"' + line.replace(",", '"\t"') + '"\n' for line in text.splitlines()),
        "t_ms,y\n" + "".join(f"{1_700_000_000_000 + 250 * n},{n * n % 7}\n" for n in range(12)),
        "date,time,y\n" + "".join(f"{n}/02/24,{n}:30 pm,{n * n % 7}e2\n" for n in range(1, 12)),
        "1.5\n\nNA\n-200\n2,5\n-200\n3\n",
        "".join(f"10:00:{n:02}.500 -> a:{n} kg, b=0x{n * 7:X} c:{n % 3}%\n" for n in range(9)),
        "".join(f'I ({n * 50}) app: {{"a": {n % 4}, "b": {n}.125, "c": null}}\n' for n in range(9)),
        "x-axis,1,2\ns,Volt,Volt\n0,1,2\n1,3,2\n\nrst:0x1,boot:0x13\n2,5,1\n3,0,4\n\na,b,c\n1,2,3\n",
        "stamp d y\n" + "".join(f"25/03/{n}_0800 PT{n}H {n % 5} mV\n" for n in range(10, 19)),
        "".join(f'"{n} days, 0:00:00;20250304_08{n}00;{n % 5}"\n' for n in range(10, 19)),
        (TESTS.parent / "examples/vending-machine/vending.csv").read_text("utf-8"),
    ]
    return [*(variant.encode() for variant in variants), text.encode("utf-16"), gzip.compress(text.encode())]


def create_workbook_seeds():
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for index, row in enumerate((HEADER, *ROWS)):
        workbook.active.append([datetime.timedelta(hours=9 * index), "=A2*2", *row])
    workbook.active.merge_cells("E3:E5")
    workbook.create_sheet("Cover").append(["Approved", True])
    workbook.create_sheet("Old").sheet_state = "hidden"
    workbook.save(content)
    return [content.getvalue()]


def mutate_workbook(data, max_bytes, seed):
    """Mutate the XML inside the archive, since most mutations of the archive only break a checksum."""
    rng, content = random.Random(seed), io.BytesIO()
    try:
        source = zipfile.ZipFile(io.BytesIO(data))
        parts = {name: source.read(name) for name in source.namelist()}
        name = rng.choice([name for name in parts if "sheet" in name or "workbook" in name or "Str" in name])
    except Exception:
        return create_workbook_seeds()[0]
    if rng.random() < 0.1:
        return atheris.Mutate(data, max_bytes)
    index = rng.randrange(len(parts[name]) + 1)
    chunk = parts[name][index : index + 8]
    parts[name] = parts[name][:index] + atheris.Mutate(chunk, 16) + parts[name][index + 8 :]
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)
    return content.getvalue()


def create_parquet_seeds():
    frame = pl.DataFrame(ROWS, HEADER, orient="row").with_columns(
        date=pl.col("time").str.to_datetime(), elapsed=pl.duration(seconds="id"), tags=[1, 2]
    )
    seeds = []
    for compression in ("uncompressed", "zstd", "snappy"):
        frame.select(reversed(frame.columns)).write_parquet(content := io.BytesIO(), compression=compression)
        seeds.append(content.getvalue())
    return seeds


def mutate_parquet(data, max_bytes, seed):
    """Overwrite a few bytes, since a change of length only breaks the footer's offsets."""
    rng = random.Random(seed)
    content = bytearray(data if data.endswith(b"PAR1") else create_parquet_seeds()[seed % 3])
    for _ in range(rng.choice([1, 1, 2, 5])):
        content[rng.randrange(len(content))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
    return bytes(content[:max_bytes])


def load_table(path):
    """Read and prepare `path` as `evolve` does."""
    if read_machine(path) is None:
        table = read_table(path)
        for series in (False, True):
            with contextlib.suppress(evolith.InputError):
                prepare_dataset([table], targets=table.names[-1:], series=series)


def load_machine(path):
    count_unspecified(read_machine(path))


def exercise_model(path):
    model = evolith.load(path)
    metadata = evolith.inspect(model)
    json.dumps([metadata, *summary.format_model(metadata), *summary.format_columns(metadata)])
    generate_c_files(model, "model")
    columns = (*model.inputs, *model.outputs)
    model.predict({c.name: [c.get_symbol(0)] * 6 if c.is_categorical else np.arange(6.0) for c in columns})
    if model.front:
        model.pick(1)


def mutate_model(data, max_bytes, seed):
    """Mutate one value and keep the JSON and the hash valid, which most byte mutations would break."""
    rng = random.Random(seed)
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        if rng.random() < 0.8:
            file = json.loads(data)
            parent, key = file, "model"
            while isinstance(child := parent[key], dict | list) and child and rng.random() < 0.93:
                parent, key = (
                    child,
                    rng.choice(list(child) if isinstance(child, dict) else range(len(child))),
                )
            if rng.random() < 0.15:
                del parent[key]
            else:
                neighbors = [child + 1, child - 1, -child] if isinstance(child, int | float) else []
                parent[key] = rng.choice(neighbors if neighbors and rng.random() < 0.5 else EDGE_VALUES)
            with contextlib.suppress(msgspec.ValidationError):
                model = msgspec.convert(file["model"], evolith.Model)
                return encode_model_file(msgspec.structs.replace(model, vectors=()) if seed % 2 else model)
            return json.dumps(file, separators=(",", ":")).encode()
    return atheris.Mutate(data, max_bytes)


def create_model_seeds():
    released = [evolith.load(path) for path in sorted((TESTS / "model/released").glob("v1-*.json"))]
    short = [msgspec.structs.replace(m, front=m.front[:2], vectors=m.vectors[:4]) for m in released]
    return [
        encode_model_file(model)
        for model in (*short, *(generate_random_model(1, kind) for kind in MODEL_KINDS))
    ]


def create_kiss2_seeds():
    named = ".i 2\n.o 1\n.p 3\n.r b\n.ilb go stop\n.ob lamp\n1- a b 1 # note\n0- * a -\n1- b * 0\n.e\n"
    return [named.encode(), generate_kiss2(4, 3, 2).encode()]


def create_dot_seeds():
    return [
        b"digraph g { __start0 [shape=none]; __start0 -> a;"
        b' a -> b [label="x/1\\ny/0"]; b -> a -> c [label="z/"] }',
        b'strict digraph { node [shape=record]; /* Moore */ a [label="{a|0}"]; b [label=<b<br/>/1>]\n'
        b"subgraph s { a:n -> b [label=go, color=red] } rankdir=LR; b -> a [label=back] // end\n}",
    ]


READERS = {
    "table": (".csv", create_table_seeds, load_table, None),
    "workbook": (".xlsx", create_workbook_seeds, load_table, mutate_workbook),
    "parquet": (".parquet", create_parquet_seeds, load_table, mutate_parquet),
    "kiss2": (".kiss2", create_kiss2_seeds, load_machine, None),
    "dot": (".dot", create_dot_seeds, load_machine, None),
    "model": (".json", create_model_seeds, exercise_model, mutate_model),
}


def main(reader, seconds="600"):
    suffix, seeds, exercise, mutator = READERS[reader]
    with TemporaryDirectory() as directory:
        path, corpus = Path(directory, f"file{suffix}"), Path(directory, "corpus")
        corpus.mkdir()
        for number, seed in enumerate(seeds()):
            (corpus / str(number)).write_bytes(seed)
            # A seed that is refused would leave the fuzzer nothing to start from.
            path.write_bytes(seed)
            exercise(path)

        def test_input(data):
            path.write_bytes(data)
            with contextlib.suppress(evolith.InputError):
                exercise(path)

        limits = [
            f"-max_total_time={seconds}",
            "-max_len=100000" if mutator else "-max_len=8192",
            "-timeout=10",
            "-rss_limit_mb=1024",
            "-print_final_stats=1",
        ]
        atheris.Setup(
            [sys.argv[0], str(corpus), *limits],
            test_input,
            **({"custom_mutator": mutator} if mutator else {}),
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
