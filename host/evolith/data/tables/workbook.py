"""Reading the table of an .xlsx workbook as text cells."""

import datetime
import io
import re
import zipfile
import zlib
from pathlib import PurePosixPath
from typing import BinaryIO
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from evolith.data.columns import format_names
from evolith.data.tables.numbers import UNCALCULATED, format_float
from evolith.data.tables.shapes import FIELD_SEPARATOR, is_value
from evolith.errors import InputError
from evolith.model.column_names import match_name

MAX_UNPACKED_BYTES = 100 << 20
MAX_SHEET_CELLS = 5_000_000

_FORMAT_ERRORS = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
    *(EOFError, RuntimeError, ValueError, OverflowError, LookupError),
)
_FORMULA_CELL = (
    r'<(?:\w+:)?c r="[A-Z]+[0-9]+"[^>]*>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^<]*</[\w:]+>)\s*(?:<[\w:]*v>[^<]*)?'
)


def read_sheet(file: BinaryIO, sheet_name: str | None = None) -> list[list[str]]:
    """Return the rows of sheet `sheet_name` in `file`, by default those of the visible sheet with a table."""
    content = file.read(MAX_UNPACKED_BYTES + 1)
    try:
        archive = _open_archive(content)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name = _choose_sheet(workbook, sheet_name)
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        rows = [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
        _mark_uncalculated(rows, archive, name)
        _fill_merged_ranges(rows, sheet.merged_cell_ranges or [])
    except InputError:
        raise
    except _FORMAT_ERRORS as error:
        raise InputError(f"it is not a readable workbook ({str(error)!r})") from None
    return rows


def _choose_sheet(workbook: CalamineWorkbook, sheet_name: str | None) -> str:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if sheet_name is not None:
        if (name := match_name(sheet_name, names)) is None:
            raise InputError(
                f"it has no sheet {sheet_name!r} for `sheet`; its sheets are {format_names(names)}"
            )
        return name
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if not visible:
        raise InputError(f"it has no visible sheet; name one of {format_names(names)} with `sheet`")
    if len(visible) == 1:
        return visible[0]
    sizes = {name: _measure_sheet(workbook, name) for name in visible}
    tables = [name for name, size in sizes.items() if size[0]]
    if len(tables) > 1:
        raise InputError(f"the sheets {format_names(tables)} each hold a table; choose one with `sheet`")
    return max(sizes, key=sizes.__getitem__)


def _measure_sheet(workbook: CalamineWorkbook, name: str) -> tuple[bool, int, int]:
    """Return whether sheet `name` starts with a table, and its counts of rows with a value and of rows."""
    rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=300)
    filled = [
        [_format_cell(cell) for cell in row if cell != "" and not isinstance(cell, bool)] for row in rows
    ]
    counts = [(sum(is_value(cell, True) for cell in row), len(row)) for row in filled]
    # A cover sheet's settings are one value beside a label.
    table_row_count = sum(value_count > 1 or value_count == width == 1 for value_count, width in counts)
    value_row_count = sum(value_count > 0 for value_count, _ in counts)
    return table_row_count >= 3 or value_row_count >= 30, value_row_count, len(rows)


def _open_archive(content: bytes) -> zipfile.ZipFile:
    """Return `content` as an archive, after checking the size limits.

    calamine would allocate the whole rectangle up to a sheet's farthest cell.
    """
    _validate_limits(byte_count=len(content))
    archive = zipfile.ZipFile(io.BytesIO(content))
    _validate_limits(byte_count=sum(part.file_size for part in archive.infolist()))
    for part in archive.infolist():
        if "worksheets/" in part.filename:
            xml = pl.Series([archive.read(part).decode(errors="replace")])
            filled = xml.str.extract_all(r'c r="[A-Za-z]+[0-9]+"[^>/]*>').explode().drop_nulls()
            columns = filled.str.extract('"([A-Za-z]+)').unique()
            rows = filled.str.extract("([0-9]+)").cast(pl.Float64).unique()
            _validate_limits(cell_count=max(map(_parse_column, columns), default=0) * max([1.0, *rows]))
    return archive


def _validate_limits(byte_count: int = 0, cell_count: float = 0) -> None:
    if byte_count > MAX_UNPACKED_BYTES or cell_count > MAX_SHEET_CELLS:
        actual = f"{byte_count:,} bytes" if byte_count else f"{cell_count:,.0f} cells"
        raise InputError(
            f"it is past the limit of {MAX_UNPACKED_BYTES >> 20} MiB unpacked or {MAX_SHEET_CELLS:,} cells "
            f"a sheet, with at least {actual}; save it as CSV"
        )


def _mark_uncalculated(rows: list[list[str]], archive: zipfile.ZipFile, sheet_name: str) -> None:
    """Put `UNCALCULATED` in each cell of `rows` whose formula has no stored result."""
    if "xl/workbook.xml" not in archive.namelist():  # calamine also reads .ods and .xlsb
        return
    workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    sheet = {element.get("name"): element for element in workbook.iterfind(".//{*}sheet")}[sheet_name]
    target = targets[{key.rpartition("}")[2]: value for key, value in sheet.items()}["id"]]
    xml = pl.Series([archive.read(str(PurePosixPath("xl", target)).lstrip("/")).decode(errors="replace")])
    formulas = xml.str.extract_all(_FORMULA_CELL).explode().drop_nulls()
    # XlsxWriter stores 0 for every formula, and requests a calculation on load.
    is_stale = workbook.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    if not (is_stale and formulas.str.ends_with("v>0").all()):
        formulas = formulas.filter(~formulas.str.contains(r'<[\w:]*v>[^<]+$|^[^>]* t="str"'))
    width = max(map(len, rows), default=0)
    for letters, number in formulas.str.extract_groups('"([A-Z]+)([0-9]+)"').struct.unnest().iter_rows():
        width = max(width, column := _parse_column(letters))
        _validate_limits(cell_count=width * max(len(rows), int(number)))
        rows.extend([] for _ in range(len(rows), int(number)))
        row = rows[int(number) - 1]
        row.extend([""] * (column - len(row)))
        row[column - 1] = UNCALCULATED


def _fill_merged_ranges(rows: list[list[str]], ranges: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Copy the top-left cell of each of `ranges` to its other cells in `rows`."""
    cell_count = 0
    for (top, left), (bottom, right) in ranges:
        for row in rows[top : bottom + 1]:
            width = len(row[left : right + 1]) if left < len(rows[top]) else 0
            _validate_limits(cell_count=(cell_count := cell_count + max(width, 1)))
            row[left : left + width] = rows[top][left : left + 1] * width


def _parse_column(letters: str) -> int:
    """Return the 1-based number of the column that `letters` names."""
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters.upper()[:-9:-1]))


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return format_float(repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime.timedelta):
        return re.sub(r"^(-?)", r"\1PT", f"{cell.total_seconds():f}S")
    return str(cell).replace(FIELD_SEPARATOR, "")
