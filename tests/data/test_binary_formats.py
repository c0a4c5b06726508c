"""Workbooks and Parquet files."""

import datetime
import io
import zipfile

import numpy as np
import openpyxl
import polars as pl
import pytest

from evolith.data.dataset import prepare_dataset
from evolith.data.tables import records
from evolith.errors import InputError

ROWS = [[1.5 + i * 3 % 7, 10 + i * 5 % 11] for i in range(12)]
TABLE = [["x", "y"], *ROWS]


def save_workbook(sheets, hidden=(), merged=()):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cell_range in merged:
            sheet.merge_cells(cell_range)
    workbook.save(content)
    return content.getvalue()


def replace_xml(content, old, new):
    source, result = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    with zipfile.ZipFile(result, "w") as archive:
        for name in source.namelist():
            archive.writestr(name, source.read(name).replace(old, new))
    return result.getvalue()


def save_parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def get_rows(table):
    return np.column_stack([table.get_numbers(table.get_column(name), ()) for name in "xy"]).tolist()


def test_hidden_and_cover_sheets_are_skipped(read_content):
    cover = [["Approved", True, True], ["Rate", 10], ["Channels", 2], ["Date", datetime.date(2025, 1, 1)]]
    content = save_workbook({"Old": [["x", "y"], *[[0, 1]] * 40], "Cover": cover, "Log": TABLE}, ["Old"])
    assert get_rows(read_content(content)) == ROWS
    assert get_rows(read_content(content, sheet="old")) == [[0, 1]] * 40


def test_several_tables_need_a_sheet(read_content):
    content = save_workbook({"Run 1": TABLE[:6], "Run 2": TABLE})
    with pytest.raises(InputError, match=r"'Run 1', 'Run 2' each hold a table.*`sheet`"):
        read_content(content)
    with pytest.raises(InputError, match=r"no sheet 'Run 3'.*'Run 1', 'Run 2'"):
        read_content(content, sheet="Run 3")
    assert get_rows(read_content(content, sheet="Run 2")) == ROWS


def test_merged_range_repeats_its_value(read_content):
    table = read_content(save_workbook({"Log": [["Bench 4"], *TABLE]}, merged=["A1:B1", "A3:A6"]))
    assert get_rows(table) == [[1.5 if i < 4 else x, y] for i, (x, y) in enumerate(ROWS)]


@pytest.mark.parametrize("formula_rows", [range(12), [5]])
def test_uncalculated_formula_is_rejected_if_used(read_content, formula_rows):
    rows = [[*row, "=A2*2" if i in formula_rows else i * i] for i, row in enumerate(ROWS)]
    content = save_workbook({"Log": [["x", "y", "z"], *rows]})
    for stale in (content, replace_xml(content, b"</f><v />", b"</f><v>0</v>")):
        with pytest.raises(InputError, match=rf"line {formula_rows[0] + 2}: .* 'z' has no stored result"):
            prepare_dataset([read_content(stale)], targets=["y"])
    assert prepare_dataset([read_content(content)], targets=["y"], ignore=["z"]).input_names == ("x",)
    calculated = replace_xml(content, b"</f><v />", b"</f><v>3</v>")
    assert read_content(calculated).get_column("z").values[5] == 3


def test_error_values_are_missing(read_content):
    for content in (save_workbook({"Log": [*TABLE, ["#SPILL!", 1], [2, 3]]}), "x,y\n1,2\n#SPILL!,1\n2,3\n"):
        np.testing.assert_array_equal(get_rows(read_content(content))[-2], [np.nan, 1])


def test_workbook_durations_are_a_clock(read_content):
    rows = [[datetime.timedelta(hours=6 * i), *row] for i, row in enumerate(ROWS)]
    dataset = prepare_dataset(
        [read_content(save_workbook({"Log": [["d", "x", "y"], *rows]}))], targets=["y"], series=True
    )
    assert (dataset.excluded_columns, dataset.period_seconds, dataset.segment_starts.sum()) == (
        {"d": "duration"},
        21_600,
        1,
    )


@pytest.mark.parametrize(
    "clock",
    [
        [datetime.datetime(2025, 1, 1, i, tzinfo=datetime.UTC) for i in range(12)],
        [datetime.timedelta(hours=i) for i in range(12)],
        [datetime.time(i) for i in range(12)],
        [f"2025-01-01 {i:02}:00" for i in range(12)],
    ],
)
def test_parquet_types(read_content, clock):
    frame = pl.DataFrame(ROWS, {"x": pl.Float32, "y": pl.UInt8}, orient="row").with_columns(
        pl.col("y").cast(pl.Decimal(9, 2)), d=pl.Series(clock), site=pl.lit("a", pl.Categorical), tags=[1, 2]
    )
    table = read_content(save_parquet(frame))
    dataset = prepare_dataset([table], targets=["y"])
    assert (get_rows(table), dataset.input_names, dataset.period_seconds) == (ROWS, ("x",), 3_600)


def test_invalid_parquet_is_rejected(read_content, monkeypatch, tmp_path):
    content = save_parquet(pl.DataFrame({"x": range(100), "y": range(100)}))
    with pytest.raises(InputError, match="not a readable Parquet file"):
        read_content(content[:-9])
    with pytest.raises(InputError, match=r"not a readable Parquet file \(status"):
        read_content(content[:8] + b"\xff" * 60 + content[68:])
    assert list(records.read_lines(tmp_path / "log0.csv")) == []
    monkeypatch.setattr(records, "MAX_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_content(save_parquet(pl.DataFrame({"x": [f"{n:0100000}" for n in range(20)]})))
    monkeypatch.setattr(records, "MAX_CELLS", 199)
    with pytest.raises(InputError, match="199 cells"):
        read_content(content)
