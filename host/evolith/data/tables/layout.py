"""Locating the table among a file's records: its header, and which records are its rows."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from evolith.arrays import Flags, Indices
from evolith.data.columns import NoRowsError
from evolith.data.tables.dates import is_date_or_time
from evolith.data.tables.delimiters import BLANKS
from evolith.data.tables.numbers import KNOWN_UNIT, is_missing
from evolith.data.tables.shapes import (
    FIELD_SEPARATOR,
    Row,
    RowKind,
    Shape,
    is_comment,
    is_value,
    split_record,
)
from evolith.errors import InputError

_MAX_HEADER_DISTANCE = 300
_MIN_TABLE_ROWS = 10
"""A smaller block under another header is a block of settings or a summary."""
_TAIL_ROWS = 30
_UNIT = re.compile(
    rf"(?i)[(\[].*[)\]]|.*[°%/²³].*|-|units?|[yhd]{{2,4}}[-:.].*|ts|rn|avg|smp|sequence|{KNOWN_UNIT}"
)
_SUMMARY = re.compile(r"(?i)(grand |sub)?(totals?|sum|summe|mean|average|avg|median|min|max|count|std\w*):?")


@dataclass(frozen=True)
class Layout:
    """The position, column names and row shape of the table in a file."""

    shape: Shape
    delimiter: str
    names: list[str]
    """One for each cell of a row, and empty where the header gives none."""
    first_row: int = 0
    """The index of the first data record."""
    units: Sequence[str] = ()
    continuations: Sequence[int] = ()
    """The indices of cells that a blank separated from the previous cell: a date's time, a number's unit."""
    header_records: Sequence[str] = ()
    """The records above the data, which a logger prints again when it restarts."""
    other_row_count: int = 0
    """How many rows of the same shape precede the header."""


def find_layout(records: pl.Series, shape: Shape, delimiter: str, header_line: int | None) -> Layout:
    """Return the layout of the largest table of `shape` in `records`, which were split at `delimiter`.

    If `header_line` is positive, `records` start with that line. If it is 0, there is no header.
    """
    kinds = shape.classify_records(records)
    if header_line:
        kinds[0] = RowKind.MESSAGE
    regular = np.flatnonzero(kinds == RowKind.REGULAR)
    if not len(regular):
        raise NoRowsError("it has no rows of numbers below its header")

    def read_layout(start: int, first: int) -> Layout:
        start = 0 if header_line else max(start, first - _MAX_HEADER_DISTANCE)
        rows = [split_record(record) for record in records[start : first + 1]]
        header = _find_header(rows, shape, delimiter) if header_line is None else 0 if header_line else None
        layout = _read_header(rows, header, shape, delimiter)
        above = records[start : start + layout.first_row].to_list()
        return replace(layout, first_row=start + layout.first_row, header_records=above)

    layout = read_layout(0, int(regular[0]))
    if header_line is None:
        # Each header starts a section, and the sections under equal names are one table.
        is_preamble = not any(layout.names)
        headers = list(_find_later_headers(records, kinds, layout, is_preamble))
        sections = [(0, int(regular[0]), layout.names), *headers]
        ends = np.searchsorted(regular, [*(start for start, _, _ in headers), len(records)])
        row_counts = Counter[tuple[str, ...]]()
        for (_, _, names), count in zip(sections, np.diff(ends, prepend=0), strict=True):
            row_counts[tuple(names)] += int(count)
        largest = list(row_counts.most_common(1)[0][0])
        start, first, _ = next(section for section in sections if section[2] == largest)
        if start:
            layout = replace(read_layout(start, first), other_row_count=int((regular < start).sum()))
    rows = [split_record(record) for record in records.gather(regular[regular >= layout.first_row][:60])]
    return _align_names(layout, rows) if rows else layout


def _read_header(rows: Sequence[Row], header: int | None, shape: Shape, delimiter: str) -> Layout:
    """Return the layout whose names are in `rows[header]`. The last of `rows` is regular."""
    first = len(rows) - 1
    if header is None:
        while first and len(rows[first - 1]) == shape.width and _is_data(rows[first - 1], shape):
            first -= 1
        return Layout(shape, delimiter, [""] * shape.width, first)
    below = range(header + 1, first)
    data = (i for i in below if _is_data(rows[i], shape) or (shape.width == 1 and not any(rows[i])))
    first = next(data, max(first, header + 1))
    units = next((row for row in rows[header + 1 : first] if _is_units(row[: shape.min_width])), ())
    names = _parse_names(rows[header], delimiter)
    return Layout(shape, delimiter, names, first, [unit.strip("()[]") for unit in units])


def _find_header(rows: Sequence[Row], shape: Shape, delimiter: str) -> int | None:
    """Return the index of the row that best names the columns. The last of `rows` is regular."""
    width, ranked = shape.width, []
    for index, row in enumerate(rows[:-1]):
        all_names = _parse_names(row, delimiter)
        names = [name for name in all_names[: shape.min_width] if name]
        fits = not (delimiter == BLANKS or is_comment(row)) or len(all_names) in (
            width,
            width - 1,
            width - len(_find_continuations([rows[-1]])),
        )
        if fits and names and 2 * len(row) >= width and not row[0].lower().startswith(("sep=", "```")):
            is_title = len(names) == 1 and len(shape.value_columns) > 1 and (bool(row[0]) or width > 2)
            is_adjacent = index == len(rows) - 2 and len(all_names) == width and "0x" not in "".join(names)
            is_setting = not is_adjacent and any(re.search(r"[:=] ?\d|0x\d", name) for name in names)
            if not is_title and not all(map(is_missing, names)) and (not is_setting or _is_named(names)):
                is_data, is_units = _is_data(row, shape), _is_units(names)
                ranked.append((not is_data, _is_named(names), len(set(names)), not is_units, index))
    if ranked and max(ranked)[0]:
        index = max(ranked)[-1]
        units, above = rows[index][: shape.min_width], rows[max(index - 1, 0)][: shape.min_width]
        # An oscilloscope numbers its channels above a row of units.
        is_numbered = len(above) == len(units) and all(re.fullmatch(r"\D.*|\d\d?", cell) for cell in above)
        is_symbols = all(len(unit) == 1 for unit in units) and len(set(units)) == len(units)
        has_numbers = any(cell.isdecimal() for cell in above) and len(set(above)) == len(above)
        return index - 1 if is_numbered and has_numbers and _is_units(units) and not is_symbols else index
    # Names may be numbers: wavelengths beside a word, or pandas' 0, 1, 2.
    for index, row in reversed(list(enumerate(rows))):
        value_count, words = shape.count_cells(row)
        if (
            len(row) == width
            and all(row[1 : shape.min_width])
            and not is_comment(row)
            and value_count
            and _is_named(row)
        ):
            cells = [cell for cell in row if cell]
            if any(re.fullmatch(r"\D+", row[i]) for i in words) or (
                width > 2 and cells == [str(n) for n in range(len(cells))]
            ):
                return index
    return None


def _find_later_headers(
    records: pl.Series, kinds: Indices, layout: Layout, is_preamble: bool = False
) -> Iterator[tuple[int, int, list[str]]]:
    """Yield the start, the next regular row's index and the names of each header between regular rows.

    A line of words is a header, not a message, if an empty line precedes it, if it has names from `layout`,
    or if `is_preamble` and only a few rows precede it.
    """
    regular = np.flatnonzero(kinds == RowKind.REGULAR)
    text_counts = np.cumsum((kinds == RowKind.MESSAGE) | (kinds == RowKind.INVALID))[regular]
    is_double_spaced, known_names = _is_double_spaced(kinds), set(layout.names) - {""}
    for position in map(int, np.flatnonzero(np.diff(text_counts))):
        first = int(regular[position + 1])
        start = max(int(regular[position]) + 1, first - _MAX_HEADER_DISTANCE)
        rows = [split_record(record) for record in records[start : first + 1]]
        is_separated = not is_double_spaced and RowKind.EMPTY in kinds[start:first]
        is_separated |= is_preamble and position + 1 < _MIN_TABLE_ROWS
        if not is_separated and not any(known_names.intersection(row) for row in rows):
            continue
        header = _find_header(rows, layout.shape, layout.delimiter)
        if header is None or _is_data(rows[header], layout.shape) or len(rows) - header > 5:
            continue
        names = _parse_names(rows[header], layout.delimiter)
        is_prose = f"{FIELD_SEPARATOR} " in records[start + header] and " " not in records[first]
        is_complete = (
            all(names[1 : len(list(filter(None, rows[-1])))]) and len(names) >= layout.shape.min_width
        )
        if (len(known_names.intersection(names)) > 1 and is_complete) or (
            is_separated and is_complete and len(names) > 1 and _is_named(names) and not is_prose
        ):
            yield start, first, names


def _align_names(layout: Layout, rows: Sequence[Row]) -> Layout:
    """Return `layout` with a name for each cell of `rows`, if the cause of a shorter header is evident."""
    names, shape = list(layout.names), layout.shape
    continuations = _find_continuations(rows) if layout.delimiter == BLANKS else []
    if not any(names):
        # Without a header each cell keeps its position, but units that vary must stay with their numbers.
        varying = [i for i in continuations if len({row[i] for row in rows if i < len(row)}) > 1]
        continuations = [i for i in varying if max(len(row[i]) for row in rows if i < len(row)) in (2, 3)]
    elif continuations and len(names) + len(continuations) == shape.min_width:
        for index in continuations:
            names.insert(index, "")
    else:
        continuations = []
        # R writes no name for its row numbers.
        numbers = [int(row[0]) for row in rows if row[0].isdecimal() and len(row[0]) < 10]
        if (
            len(names) == shape.min_width - 1
            and len(numbers) == len(rows) > 2
            and set(np.diff(numbers)) == {1}
        ):
            names.insert(0, "")
    value_columns = tuple(i for i in shape.value_columns if i < len(names)) or shape.value_columns
    shape = replace(shape, max_width=max(len(names), shape.min_width), value_columns=value_columns)
    return replace(layout, shape=shape, names=names, continuations=continuations)


def _find_continuations(rows: Sequence[Row]) -> list[int]:
    def is_continuation(previous: str, cell: str) -> bool:
        if is_date_or_time(previous):
            is_time = ":" not in previous and is_date_or_time(cell) and cell[0].isdecimal()
            return is_time or cell.upper() in ("AM", "PM")
        return is_value(previous) and re.fullmatch(KNOWN_UNIT, cell) is not None

    counts = Counter(
        index
        for row in rows
        for index, pair in enumerate(itertools.pairwise(row), 1)
        if is_continuation(*pair)
    )
    return sorted(index for index, count in counts.items() if count > 0.8 * len(rows))


def _is_data(row: Row, shape: Shape) -> bool:
    """Return whether `row`, which is near the header, is data, perhaps with missing or invalid cells."""
    cells = [row[i] for i in shape.value_columns if i < len(row) and row[i].strip("-")]
    is_invalid = len(shape.value_columns) == 1 and any(re.fullmatch(r"\w+ [-\d]+\.\d+", c) for c in cells)
    is_valid = shape.count_cells(row)[0] > 0 or (bool(cells) and all(map(is_missing, cells)))
    return (is_valid or is_invalid) and not is_comment(row)


def _is_units(row: Row) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _is_named(names: Row) -> bool:
    """Return whether most of `names` are column names rather than settings or sentences."""
    return 2 * sum(bool(re.search(r"[:=]( ?\w|$)|0x\d|\.\.|!", name)) for name in names) < len(names)


def _is_double_spaced(kinds: Indices) -> bool:
    return bool((kinds == RowKind.EMPTY).mean() > 0.45)


def _parse_names(row: Row, delimiter: str) -> list[str]:
    """Return the column names in `row`, without the comment marker that numpy and gnuplot write.

    If `delimiter` is blanks, `T (°C)` is still one name.
    """
    if delimiter != BLANKS:
        return [re.sub(r"^(#|//) *(?=.)", "", row[0]), *row[1:]]
    names: list[str] = []
    for word in filter(None, [re.sub(r"^(#|//)", "", row[0]), *row[1:]]):
        if names and word[0] in "([":
            names[-1] += f" {word}"
        else:
            names.append(word)
    return names


class RowSelector:
    """Separates the table's rows from what interrupts or follows them, one block of records at a time."""

    def __init__(self, layout: Layout, is_header_chosen: bool) -> None:
        """Select the rows of `layout`. If `is_header_chosen`, other tables of any size are skipped."""
        self._layout, self._is_header_chosen = layout, is_header_chosen
        self._is_own_section = self._is_own_run = True
        self._row_count = self._skipped_count = self._break_count = 0
        self._other_table_row_count = layout.other_row_count
        self._other_table_line: int | None = None

    def select_rows(self, block: pl.DataFrame, is_end: bool) -> tuple[pl.DataFrame, Indices]:
        """Return the data rows of `block`, and for each the count of breaks in the source up to it.

        `is_end` is whether the source ends with `block`.
        """
        layout, records = self._layout, block["record"]
        kinds = layout.shape.classify_records(records)
        is_repeated = records.is_in(list(layout.header_records)).to_numpy()
        kinds[is_repeated & (kinds != RowKind.EMPTY)] = RowKind.MESSAGE
        # Messages come in groups, and one of them may have the width of a row.
        previous = np.maximum.accumulate(np.where(kinds != RowKind.INVALID, np.arange(len(kinds)), 0))
        kinds[kinds[previous] == RowKind.MESSAGE] = RowKind.MESSAGE
        is_empty, is_double_spaced = kinds == RowKind.EMPTY, _is_double_spaced(kinds)
        is_break = kinds == RowKind.MESSAGE
        if is_empty.any():
            is_break |= is_empty & records.str.contains(FIELD_SEPARATOR, literal=True).to_numpy()
        if is_end:
            kinds[self._find_footer(records, kinds) :] = RowKind.COMMENT
        is_data = kinds <= RowKind.INVALID
        is_boundary = kinds == RowKind.MESSAGE
        if not is_double_spaced:
            if len(layout.names) == 1:  # a spreadsheet saves an empty cell as an empty line
                is_data |= (kinds == RowKind.EMPTY) & ~_find_message_neighbors(kinds)
            else:
                is_boundary |= is_empty

        # A run of records with no regular row has another shape, and is not part of the table.
        runs = np.cumsum(is_boundary)
        is_own_run = np.bincount(runs, kinds == RowKind.REGULAR) > 0
        is_own_run[0] |= self._is_own_run
        self._is_own_run = bool(is_own_run[-1])
        is_own = is_own_run[runs] & self._find_own_sections(block, kinds)
        self._skipped_count += int((~is_own & (kinds <= RowKind.LONG)).sum())
        is_data &= is_own
        self._row_count += int(is_data.sum())

        # A restart truncates the line before it, and between blanks a short row's missing cell is unknown.
        is_short = (kinds == RowKind.SHORT) & is_data
        is_interrupted = np.append(kinds[1:] == RowKind.MESSAGE, False)
        is_truncated = is_interrupted & (is_short | (kinds == RowKind.INVALID))
        is_truncated |= is_short & (layout.delimiter == BLANKS)
        tail = np.flatnonzero(is_data)[-_TAIL_ROWS:]
        if is_end and len(tail) > 1 and not is_short[tail[:-1]].any():
            is_truncated[tail[-1]] |= is_short[tail[-1]]
        if is_truncated.any():
            block = block.with_columns(record=records.set(pl.Series(is_truncated), ""))
        break_counts = self._break_count + is_break.cumsum()
        self._break_count = int(break_counts[-1])
        return block if is_data.all() else block.filter(is_data), break_counts[is_data]

    def validate_single_table(self, first_line: int) -> None:
        """Raise `InputError` if the file holds another table that competes with the one at `first_line`."""
        has_other_table = self._other_table_row_count >= _MIN_TABLE_ROWS
        if not self._is_header_chosen and (
            has_other_table or self._skipped_count > 2 * self._row_count + 100
        ):
            other = (
                f", and another from line {self._other_table_line}"
                if self._other_table_line
                else ", and another"
            )
            raise InputError(
                f"it holds a table of {self._row_count:,} rows from line {first_line}{other} under different "
                "names; give the line of the header to use with `header_line`"
            )

    def _find_own_sections(self, block: pl.DataFrame, kinds: Indices) -> Flags:
        """Return which records of `block` are not below the header of another table."""
        is_own = np.empty(len(block), bool)
        own_names, start = [name for name in self._layout.names if name], 0
        for end, first, names in _find_later_headers(block["record"], kinds, self._layout):
            is_own[start:end], start = self._is_own_section, end
            # A logger that was already running prints its header only after a restart.
            self._is_own_section = own_names in ([], [name for name in names if name])
            if not self._is_own_section:
                self._other_table_line = self._other_table_line or block["line"][first]
        is_own[start:] = self._is_own_section
        self._other_table_row_count += int((~is_own & (kinds == RowKind.REGULAR)).sum())
        return is_own

    def _find_footer(self, records: pl.Series, kinds: Indices) -> int:
        """Return the index at which the summaries and notes that end `records` begin."""
        filled = np.flatnonzero(kinds < RowKind.MESSAGE)[-_TAIL_ROWS:]
        rows = [split_record(record) for record in records.gather(filled)]
        labels = {cell for row in rows[:-5] for cell in row}
        footer = len(records)
        for index, row in zip(reversed(filled.tolist()), reversed(rows), strict=True):
            words = [cell for cell in row if not is_missing(cell) and not is_value(cell, True)]
            is_invalid = kinds[index] == RowKind.INVALID
            is_summary = bool(words) and _SUMMARY.fullmatch(words[0]) and words[0] not in labels
            if is_summary or (is_invalid and not self._layout.shape.count_cells(row)[0]):
                footer = index
            elif not is_invalid:
                break
        end = int(np.flatnonzero(kinds[:footer] != RowKind.EMPTY).max(initial=-1))
        return end + 1


def _find_message_neighbors(kinds: Indices) -> Flags:
    is_beside: Flags = np.convolve(kinds == RowKind.MESSAGE, np.ones(3))[1:-1] > 0
    return is_beside
