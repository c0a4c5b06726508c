"""A table written in any supported form reads back the same."""

import gzip
import io
import json

import numpy as np
import openpyxl
import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

NAMES = ["temp", "load_N", "ch1", "Größe", "flow", "rpm2"]
NUMBERS = st.integers(-(10**7), 10**7).map(lambda hundredths: hundredths / 100)
MESSAGES = ["Logger ready", "# paused", "", "rst:0x1 (POWERON_RESET),boot:0x13", "E (512) wifi: timeout"]


@st.composite
def draw_table(draw):
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=5, unique=True))
    row = st.lists(NUMBERS, min_size=len(names), max_size=len(names))
    return names, draw(st.lists(row, min_size=4, max_size=12))


def write_text(draw, names, rows):
    form = draw(st.sampled_from(["delimited", "quoted cells", "quoted rows", "labelled", "json"]))
    delimiter = draw(st.sampled_from([",", ";", "\t", "|", " ", ", "]))
    decimal = "." if "," in delimiter else draw(st.sampled_from(".,"))
    units = [draw(st.sampled_from(["", "", "%", " kg", "°C"])) for _ in names]
    number_format = draw(st.sampled_from([".2f", "+.2f", ".9e"]))
    cells = [
        [
            format(value, number_format).replace(".", decimal) + unit
            for value, unit in zip(row, units, strict=True)
        ]
        for row in rows
    ]
    if form == "json":
        lines = [json.dumps(dict(draw(st.permutations(list(zip(names, row, strict=True)))))) for row in rows]
    elif form == "labelled":
        sign = draw(st.sampled_from([":", "=", ": "]))
        lines = [delimiter.join(map(sign.join, zip(names, row, strict=True))) for row in cells]
    else:
        quote = '"' * (form == "quoted cells")
        lines = [delimiter.join(quote + cell + quote for cell in row) for row in [names, *cells]]
        lines[1:] = [line + draw(st.shared(st.sampled_from(["", delimiter]))) for line in lines[1:]]
    prefix = draw(st.sampled_from(["", "", "10:00:{:02}.000 -> ", "[2025-01-31 10:00:{:02}] "]))
    template = '"{}"' if form == "quoted rows" else "{}"
    lines = [template.format(prefix.format(index) + line) for index, line in enumerate(lines)]
    for _ in range(draw(st.integers(0, 2))):
        lines.insert(draw(st.integers(0, len(lines))), draw(st.sampled_from(MESSAGES)))
    text = draw(st.sampled_from(["\n", "\r\n", "\r"])).join([*lines, ""])
    content = text.encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    return gzip.compress(content) if draw(st.booleans()) else content


def write_workbook(draw, names, rows):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    margin = [None] * draw(st.integers(0, 2))
    for row in [*[["Bench log"], []] * draw(st.booleans()), names, *rows]:
        workbook.active.append(margin + row)
    workbook.save(content)
    return content.getvalue()


def write_parquet(draw, names, rows):
    compression = draw(st.sampled_from(["zstd", "snappy", "uncompressed"]))
    pl.DataFrame(rows, names, orient="row").write_parquet(content := io.BytesIO(), compression=compression)
    return content.getvalue()


@settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(table=draw_table(), data=st.data())
def test_table_reads_back_the_same(read_content, table, data):
    names, rows = table
    write = data.draw(st.sampled_from([*[write_text] * 8, write_workbook, write_parquet]))
    content = write(data.draw, names, rows)
    actual = read_content(content)
    assert set(actual.names) - {"monitor time"} == set(names), content
    assert np.column_stack([actual.get_numbers(actual.get_column(n), ()) for n in names]).tolist() == rows, (
        content
    )
