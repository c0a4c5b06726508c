"""Converting the text cells of a column to a `TableColumn`."""

import itertools
from array import array
from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl

from evolith.arrays import Floats, Indices
from evolith.data.columns import TableColumn
from evolith.data.tables.dates import is_date_or_time, parse_dates
from evolith.data.tables.numbers import (
    UNCALCULATED,
    DecimalSeparator,
    find_column_unit,
    find_decimal_separators,
    get_unit,
    is_missing,
    is_number,
    parse_numbers,
    strip_unit,
)


class ColumnParser:
    """Parses one column, a block of cells at a time."""

    def __init__(self, name: str, sample: pl.Series) -> None:
        """Configure the parser of column `name` from `sample`, cells from throughout the first block."""
        cells = list(itertools.filterfalse(is_missing, sample.to_list()))
        cells = cells[:: len(cells) // 20 + 1]
        self.name = name
        self.decimal: DecimalSeparator = "."
        self._is_temporal = 2 * sum(not is_number(c) and is_date_or_time(c) for c in cells) > len(cells)
        self._unit = None if self._is_temporal else find_column_unit(cells)
        self._temporal_cells: list[pl.Series] = []
        self._values = array("d")
        self._text_blocks: list[tuple[Indices, Floats]] = []
        self._invalid_count = 0
        self._error_message: str | None = None
        self._is_numeric = self._unit is not None

    def remove_unit(self, cells: pl.Series) -> pl.Series:
        """Return `cells` without the column's unit."""
        return strip_unit(cells, self._unit) if self._unit else cells

    def add_cells(self, cells: pl.Series, lines: Indices) -> None:
        """Append `cells`, which are on `lines` of the source."""
        if self._is_temporal:
            self._temporal_cells.append(cells)
            return
        numbers = self.remove_unit(cells)
        values, is_invalid = parse_numbers(numbers, self.decimal)
        if len(text_rows := np.flatnonzero(is_invalid)):
            self._text_blocks.append((len(self._values) + text_rows, _hash_cells(cells.gather(text_rows))))
        self._values.frombytes(values.to_numpy().tobytes())
        self._invalid_count += int(is_invalid.sum())
        if self._error_message is None and self._invalid_count:
            row = int(is_invalid.argmax())
            cause = self._explain_cell(cells[row], numbers[row])
            self._error_message = f"line {lines[row]}: {cells[row][:40]!r} in column {self.name!r} {cause}"

    def build_column(self, header_unit: str | None = None) -> TableColumn:
        """Return the column, whose unit is `header_unit` unless its cells have one."""
        if self._is_temporal:
            cells = pl.concat(self._temporal_cells)
            kind, seconds, is_ambiguous = parse_dates(cells)
            hashes = _hash_cells(cells) if kind == "text" else None
            return TableColumn(
                self.name, kind, seconds, is_date_order_ambiguous=is_ambiguous, text_hashes=hashes
            )
        values = mask_infinities(np.frombuffer(self._values))
        is_text = self._invalid_count > np.isfinite(values).sum() and not self._is_numeric
        unit = self._unit or header_unit or None
        hashes = np.full(len(values), np.nan) if self._text_blocks else None
        for rows, block_hashes in self._text_blocks:
            np.put(cast(Floats, hashes), rows, block_hashes)
        kind = "text" if is_text else "number"
        return TableColumn(
            self.name, kind, values, self._error_message, self._invalid_count, unit, text_hashes=hashes
        )

    def _explain_cell(self, cell: str, number: str) -> str:
        if cell == UNCALCULATED:
            self._is_numeric = True
            return "has no stored result; open the workbook in a spreadsheet program and save it again"
        if self.decimal == "ambiguous" and is_number(number):
            self._is_numeric = True
            return (
                "may have a decimal mark or a thousands separator; save the file with decimal points and "
                "commas between cells, and no thousands separators"
            )
        if self._unit and (is_number(cell) or get_unit(cell) not in (None, self._unit)):
            return (
                f"is not in {self._unit!r} as other cells are; convert the column to one unit, or leave it "
                "out with `ignore`"
            )
        return "is not a number; correct or empty the cell, or leave the column out with `ignore`"


def _hash_cells(cells: pl.Series) -> Floats:
    """Return a 53-bit hash of each of `cells` that ignores letter case. It is valid only in this process."""
    hashes: Floats = (cells.str.to_lowercase().hash().to_numpy() >> 11).astype(np.float64)
    return hashes


def create_parsers(names: Sequence[str], columns: Sequence[pl.Series], delimiter: str) -> list[ColumnParser]:
    """Return a parser for each of `names`, configured from the first block's `columns` and `delimiter`."""
    samples = [cells[:: len(cells) // 5_000 + 1] if len(cells) > 5_000 else cells for cells in columns]
    parsers = list(map(ColumnParser, names, samples, strict=True))
    numbers = [parser.remove_unit(sample) for parser, sample in zip(parsers, samples, strict=True)]
    for parser, decimal in zip(parsers, find_decimal_separators(numbers, delimiter), strict=True):
        parser.decimal = decimal
    return parsers


def make_unique_names(names: Sequence[str], first_position: int = 1) -> list[str]:
    """Return `names` with an empty name as its position from `first_position`, and a second `x` as `x_2`."""
    unique: dict[str, None] = {}
    reserved = set(names)
    for position, name in enumerate(names, first_position):
        stem = " ".join(name.split()) or str(position)
        numbered = (other for n in itertools.count(2) if (other := f"{stem}_{n}") not in reserved)
        unique[next(other for other in itertools.chain([stem], numbered) if other not in unique)] = None
    return list(unique)


def mask_infinities(values: Floats) -> Floats:
    """Replace infinities in `values` with NaN, in place."""
    values[np.isinf(values)] = np.nan
    return values
