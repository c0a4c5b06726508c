import datetime
import random

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from evolith.data.dataset import prepare_dataset
from evolith.data.tables import records
from evolith.data.tables.reader import create_table, read_table
from evolith.errors import InputError

HEADER = "temp,load,out\n"
BODY = "20.5,1200,-0.25\n21,950,0.5\n19.75,13400,1.125\n22.5,800,2\n"
CLEAN = HEADER + BODY
VALUES = [[20.5, 1200, -0.25], [21, 950, 0.5], [19.75, 13400, 1.125], [22.5, 800, 2]]
DECIMAL_COMMA = CLEAN.replace(",", ";").replace(".", ",")


def get_numbers(table):
    return np.column_stack([table.get_numbers(column, ()) for column in table.columns])


VARIANTS = {
    "clean": CLEAN,
    "cr": CLEAN.replace("\n", "\r"),
    "double-spaced": CLEAN.replace("\n", "\r\r\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "pipes": CLEAN.replace(",", " | "),
    "padded": "  " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "padded, decimal commas": DECIMAL_COMMA.replace(";", "  "),
    "colons": CLEAN.replace(",", ":"),
    "underlined": HEADER + "----,----,---\n" + BODY,
    "comma and tab": CLEAN.replace(",", ",\t"),
    "decimal commas": DECIMAL_COMMA,
    "thousands points": DECIMAL_COMMA.replace("1200", "1.200").replace("13400", "13.400"),
    "thousands spaces": DECIMAL_COMMA.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("1200", '"1,200"'),
    "typeset minus": CLEAN.replace("-", "\u2212"),
    "quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "sep line": "sep=;\n" + DECIMAL_COMMA,
    "title": "Bench 4, run 2, left, cold\n\nExported,2024-01-31\nRows,4\n" + CLEAN,
    "group row": "in,in,result\n" + CLEAN,
    "units": HEADER + "°C,N,V\n" + BODY,
    "comments": "# made by a logger\n" + CLEAN.replace("21,", "# paused, 5, 6\n21,"),
    "numpy": "# " + CLEAN.replace(",", " "),
    "empty rows": CLEAN.replace("21,", "\n,,\n21,") + ",,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separator": HEADER + BODY.replace("\n", ",\n"),
    "footers": CLEAN + "\nTotal,16350,3.375\n4 rows exported\n",
    "restart": CLEAN.replace("19.75", "Logger ready\n" + HEADER + "19.75"),
    "padding after a power cut": CLEAN + "\0" * 500,
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_format_variants_give_same_values(read_content, variant):
    table = read_content(VARIANTS[variant])
    assert table.names == ("temp", "load", "out")
    assert get_numbers(table).tolist() == VALUES


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["T °C", "Größe", "µs", "Température (°C)", "cost €"])
def test_names_are_decoded(read_content, encoding, name):
    assert read_content(CLEAN.replace("temp", name).encode(encoding)).names[0] == name


@pytest.mark.parametrize(
    ("preamble", "names"),
    [
        ("", ("1", "2", "3")),
        ("Bench log\n", ("1", "2", "3")),
        ("# three sensors on a bench\n", ("1", "2", "3")),
        ("x,x,x_2\n", ("x", "x_3", "x_2")),
        (",a,b\n", ("1", "a", "b")),
        ("0,1,2\n", ("0", "1", "2")),
        ("out,400,410\n", ("out", "400", "410")),
        ("T,V,A\n", ("T", "V", "A")),
    ],
)
def test_column_names(read_content, preamble, names):
    table = read_content(preamble + BODY)
    assert table.names == names
    assert get_numbers(table).tolist() == VALUES


@pytest.mark.parametrize(
    "marker", ["", "NA", "n/a", "NaN", "null", "?", "-", "#N/A", "#DIV/0!", "inf", "1e999"]
)
@pytest.mark.parametrize(("row", "cell"), [(0, "20.5"), (3, "22.5")])
def test_missing_markers(read_content, marker, row, cell):
    values = get_numbers(read_content(CLEAN.replace(cell, marker)))
    assert np.argwhere(np.isnan(values)).tolist() == [[row, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("950", "ERR"), "line 3: 'ERR' in column 'load' is not a number"),
        (CLEAN.replace("20.5", "ERR"), "line 2: 'ERR'"),
        (CLEAN.replace("22.5", "ERR"), "line 5: 'ERR'"),
        (CLEAN.replace("950", "9²"), "line 3"),
        (CLEAN.replace("950", "1e39"), "line 3: 1e.39 .* beyond float32"),
        (CLEAN.replace("13400", "13,400"), "line 4 has more cells"),
        (CLEAN.replace("950", '"950'), "line 3 opens a quote"),
        ("a;b\n1,200;1\n2,500;2\n", "line 2: '1,200' .* decimal mark or a thousands separator"),
        ("a;b\n1,360;2,5\n955;3,5\n", "line 2: '1,360' .* decimal mark or a thousands separator"),
        (HEADER, "no rows"),
        ("", "no rows"),
        (bytes(range(256)) * 9, "not text"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        ("1," * 3_000, "limit of 2,000 columns"),
        (CLEAN + "1" * 200_000, "line 6 is longer"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_error_message_names_cause(read_content, content, message):
    with pytest.raises(InputError, match=message):
        get_numbers(read_content(content))


@pytest.mark.parametrize(
    ("module", "limit"), [(records, "MAX_BYTES"), (records, "MAX_LINES"), (records, "MAX_CELLS")]
)
def test_size_limits(read_content, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(InputError, match="limit"):
        read_content(CLEAN)


def test_absent_file_or_directory_is_rejected(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(InputError, match="cannot read"):
            read_table(path)


@pytest.mark.parametrize("after", ["", "\n" + CLEAN])
def test_truncated_line_is_missing(read_content, after):
    values = get_numbers(read_content(CLEAN + "23.5,12" + after))
    assert values[:4].tolist() == VALUES
    assert np.isnan(values[4]).all()


def test_padded_files_with_blanks_inside_names_and_stamps(read_content):
    table = read_content("stamp  T (°C)\n2024-01-01 10:00  1.5\n2024-01-01 10:01  4\n2024-01-01 10:02  3\n")
    dataset = prepare_dataset([table], series=True)
    assert (dataset.target_names, dataset.period_seconds) == (("T (°C)",), 60)
    assert dataset.targets[:, 0].tolist() == [1.5, 4, 3]


def test_one_column(read_content):
    np.testing.assert_array_equal(
        get_numbers(read_content("y\n1\n2\n\n4\n5\n\n"))[:, 0], [1, 2, np.nan, 4, 5]
    )
    assert get_numbers(read_content("y\n\n1\n\n2\n\n4\n\n"))[:, 0].tolist() == [1, 2, 4]
    assert get_numbers(read_content("y\n1,5\n2\n4,25\n"))[:, 0].tolist() == [1.5, 2, 4.25]
    assert get_numbers(read_content("  86 \n 141 \n  95 \n"))[:, 0].tolist() == [86, 141, 95]


def test_blocks_keep_line_numbers(read_content, monkeypatch):
    monkeypatch.setattr(records, "_BLOCK_SIZE", 5_000)
    text = "a,note,b\n" + "".join(f'{i}.5,"two\nlines",{i}\n' for i in range(3_000)) + "Total,,7\n"
    table = read_content(text)
    assert table.get_column("b").values.tolist() == list(range(3_000))
    assert table.line_numbers.tolist() == list(range(2, 6_002, 2))


def test_workbook_is_read(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes about the run"])
    sheet = workbook.create_sheet()
    sheet.append(["Bench log"])
    sheet.append(["when", "temp", "load", "out"])
    for i, row in enumerate(VALUES):
        sheet.append([datetime.datetime(2024, 1, 31, 6 * i), *row])
    workbook.save(tmp_path / "log.xlsx")
    dataset = prepare_dataset([read_table(tmp_path / "log.xlsx")], targets=["out"])
    assert np.hstack([dataset.inputs, dataset.targets]).tolist() == VALUES
    assert dataset.period_seconds == 6 * 3_600


@pytest.mark.parametrize("wrap", [dict, pd.DataFrame, pl.DataFrame])
def test_python_columns(wrap):
    days = [datetime.datetime(2024, 1, day) for day in (1, 2, 3)]
    table = create_table(wrap({"day": days, "x": [1.5, None, 3], "on": [True, False, True], "s": [*"abc"]}))
    assert [column.kind for column in table.columns] == ["date", "number", "number", "text"]
    np.testing.assert_array_equal(table.get_column("x").values, [1.5, np.nan, 3])
    assert table.get_column("day").values[0] == 1_704_067_200


def test_python_arrays():
    table = create_table(np.array(VALUES))
    assert (table.names, get_numbers(table).tolist()) == (("1", "2", "3"), VALUES)
    for invalid_data in ({}, {"a": [1], "b": [1, 2]}, np.zeros((2, 2, 2)), [[1], [1, 2]], 5, {"a": []}):
        with pytest.raises(InputError):
            create_table(invalid_data)


def mutate_sample(rng):
    dated = "Date;Time;v\n" + "".join(f"0{i}/02/2024;1{i}:00:00;{i * i},5\n" for i in range(1, 6))
    sample = rng.choice([*VARIANTS.values(), *[dated] * 5])
    data = bytearray(sample.encode() if isinstance(sample, str) else sample)
    for _ in range(rng.choice([1, 3, 20])):
        index = rng.randrange(len(data) + 1)
        replacement = rng.choice(
            [rng.randbytes(1), bytes([rng.choice(b'\n\n",;. \t#-:/09e')]), b"", b"9" * 12]
        )
        data[index : index + rng.choice([0, 0, 1, 9])] = replacement
    return bytes(data)


def test_mutated_files_parse_or_raise_input_error(read_content):
    rng = random.Random(1)
    rejected_count = 0
    for _ in range(200):
        try:
            table = read_content(mutate_sample(rng))
            prepare_dataset([table], targets=table.names[-1:], series=rng.random() < 0.5)
        except InputError as error:
            assert "\n" not in str(error)
            rejected_count += 1
    assert 0 < rejected_count < 200


def test_workbook_past_cell_limit_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["Z400000"] = 1
    workbook.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="5,000,000 cells"):
        read_table(tmp_path / "far.xlsx")
