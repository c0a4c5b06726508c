"""The shape that most rows of a file share, and the classification of every record against it."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from evolith.arrays import Indices
from evolith.data.columns import NoRowsError
from evolith.data.tables.dates import is_date_or_time
from evolith.data.tables.numbers import UNCALCULATED, find_column_unit, get_unit, is_missing, is_number
from evolith.errors import InputError

MAX_COLUMNS = 2_000

FIELD_SEPARATOR = "\x1f"
"""Separates the cells of a record, whatever delimiter the file has."""
COMMENT = r"^\s*(#+([^A-Z]|[A-Z][a-z]|$)|//|%|```)"
"""Does not match spreadsheet errors such as `#N/A`."""
NON_EMPTY = rf"[^\s{FIELD_SEPARATOR}]"

_SAMPLE_ROWS = 60
_NUMERIC_START = r" *[-+$]?[.,]?[0-9]"
_DIGITS_TO_ONES = str.maketrans("23456789", "1" * 8)

type Row = Sequence[str]


class RowKind(IntEnum):
    """The classification of a record against the table's shape."""

    REGULAR = 0
    """Has the table's width, and no word in a value column."""
    SHORT = 1
    LONG = 2
    INVALID = 3
    """A data row with a word in a value column."""
    MESSAGE = 4
    """A title, a header, or text that a logger printed."""
    COMMENT = 5
    EMPTY = 6


@dataclass(frozen=True)
class Shape:
    """The width and the value columns of a table's typical row."""

    width: int
    """The cell count of most rows."""
    min_width: int
    """`width` without trailing cells that are mostly empty."""
    max_width: int
    value_columns: tuple[int, ...]
    """The indices of the columns that hold numbers, dates or times."""
    unit_columns: frozenset[int]
    """Those of `value_columns` whose numbers have a unit."""
    probe_column: int
    """A value column whose cells start with a digit, if there is one."""

    def count_cells(self, row: Row) -> tuple[int, list[int]]:
        """Return how many value columns of `row` hold a value, and the indices of those that hold a word."""
        filled = [i for i in self.value_columns if i < len(row) and not is_missing(row[i])]
        words = [i for i in filled if not is_value(row[i], i in self.unit_columns)]
        return len(filled) - len(words), words

    def classify_row(self, row: Row) -> RowKind:
        """Return the kind of `row`, a list of stripped cells."""
        if not any(row):
            return RowKind.EMPTY
        is_short, is_long = len(row) < self.min_width, any(row[self.max_width :])
        if is_comment(row) and (is_short or is_long or 0 in self.value_columns):
            return RowKind.COMMENT
        if len(row) > 1 and all(re.fullmatch("(:?--+:?)?", cell) for cell in row):  # the header's underline
            return RowKind.MESSAGE
        value_count, words = self.count_cells(row)
        if not words:
            if is_short and not value_count and not all(map(is_missing, row)):
                return RowKind.MESSAGE
            return RowKind.SHORT if is_short else RowKind.LONG if is_long else RowKind.REGULAR
        if is_short or is_long:
            is_message = len(words) >= value_count
        elif len(self.value_columns) == 1:
            is_message = self.width == 1 and re.match(r"[^-+.\d].*[ :=]", row[0]) is not None
        else:
            is_message = len(words) > value_count and (not value_count or words[0] == self.value_columns[0])
            is_message &= len({row[i] for i in words}) > 1 or len(words) == 1  # ERR,ERR is a failed reading
        return RowKind.MESSAGE if is_message else RowKind.INVALID

    def classify_records(self, records: pl.Series) -> Indices:
        """Return the `RowKind` of each of `records`."""
        widths = records.str.count_matches(FIELD_SEPARATOR, literal=True).to_numpy() + 1
        probe = rf"^(?:[^{FIELD_SEPARATOR}]*{FIELD_SEPARATOR}){{{self.probe_column}}}{_NUMERIC_START}"
        is_typical = (widths >= self.min_width) & (widths <= max(self.width, self.max_width))
        is_typical &= records.str.contains(probe).to_numpy()
        is_typical[0] = False
        # Only atypical records and their neighbours are examined cell by cell, once for each digit pattern.
        indices = np.flatnonzero(np.convolve(~is_typical, np.ones(5))[2:-2])
        patterns = records.gather(indices).str.replace_all("[2-9]", "1").to_list()
        kind_of = {pattern: self.classify_row(split_record(pattern)) for pattern in set(patterns)}
        kinds = np.zeros(len(records), np.intp)
        kinds[indices] = [kind_of[pattern] for pattern in patterns]
        return kinds


def find_shape(records: pl.Series) -> Shape:
    """Return the shape whose rows hold the most values in a sample of `records`."""
    rows = [split_record(record) for record in sample_evenly(records)]
    validate_column_count(max(map(len, rows), default=0))
    value_counts = Counter[int]()
    rows = [row for row in rows if not is_comment(row) and any(is_value(cell, True) for cell in row)]
    for row in reversed(rows):
        value_count = sum(is_value(cell, True) for cell in row)
        is_setting = value_count == 1 and any(row[1:]) and not is_value(row[0], True)
        value_counts[len(row)] += value_count if is_setting else 4 * value_count
    if not rows:
        raise NoRowsError("it has no rows of numbers; if it does, give `delimiter` or `encoding`")
    width = value_counts.most_common(1)[0][0]
    rows = [row for row in rows if len(row) == width]
    rows = rows[(len(rows) + 1) // 3 :]  # the first may be settings of the same width
    columns = [[cell for cell in cells if not is_missing(cell)] for cells in zip(*rows, strict=True)]
    unit_columns = frozenset(i for i, cells in enumerate(columns) if find_column_unit(cells))
    counts = [sum(is_value(cell, i in unit_columns) for cell in cells) for i, cells in enumerate(columns)]
    value_columns = [i for i, count in enumerate(counts) if 2 * count > len(columns[i])]
    value_columns = [i for i in value_columns if 2 * counts[i] > len(rows)] or value_columns
    if not value_columns:
        raise NoRowsError("it has no column of numbers; if it does, give `delimiter` or `header_line`")
    probes = (
        i
        for i in value_columns
        if sum(bool(re.match(_NUMERIC_START, c)) for c in columns[i]) > 0.8 * len(rows)
    )
    dense = (i for i in range(width) if 2 * sum(bool(row[i]) for row in rows) > len(rows))
    min_width = max(value_columns[-1], max(dense, default=0)) + 1
    return Shape(width, min_width, width, tuple(value_columns), unit_columns, next(probes, value_columns[0]))


def sample_evenly(lines: pl.Series) -> list[str]:
    """Return evenly spaced elements of those `lines` that can hold a value."""
    lines = lines.filter(lines.str.contains(r"\d|(?i:true|false)|=") & ~lines.str.contains(COMMENT))
    # The golden ratio keeps the sample from aliasing with lines that alternate.
    fractions = np.sort(np.arange(_SAMPLE_ROWS) * 0.6180339887 % 1)
    sample = lines.gather((fractions * len(lines)).astype(int)) if len(lines) > _SAMPLE_ROWS else lines
    return sample.to_list()


def validate_column_count(column_count: int) -> None:
    """Raise `InputError` if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"it has more than the limit of {MAX_COLUMNS:,} columns, with at least {column_count:,}"
        )


def split_record(record: str) -> list[str]:
    """Return the stripped cells of `record`."""
    return [cell.strip() for cell in record.split(FIELD_SEPARATOR, MAX_COLUMNS + 1)]


def is_comment(row: Row) -> bool:
    """Return whether the first cell of `row` starts a comment."""
    return re.match(COMMENT, row[0]) is not None


def is_value(cell: str, allow_unit: bool = False) -> bool:
    """Return whether `cell` is a number, date or time, or with `allow_unit` a number with a unit."""
    return len(cell) < 64 and _is_value_pattern(cell.translate(_DIGITS_TO_ONES), allow_unit)


@functools.lru_cache(maxsize=4_096)
def _is_value_pattern(cell: str, allow_unit: bool) -> bool:
    if allow_unit and get_unit(cell):
        return True
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return is_number(cell) or is_date_or_time(cell) or cell == UNCALCULATED
