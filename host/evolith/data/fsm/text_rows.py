"""Splitting a table whose cells are symbols, not numbers, into a header and rows."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from evolith.data.tables.delimiters import has_cells, match_delimiter, split_cells
from evolith.errors import InputError
from evolith.model.sources import ReadOptions

_MAX_PREAMBLE_LINES = 20

type NumberedLineIterator = Iterator[tuple[int, str]]


def select_lines(lines: Iterable[str], options: ReadOptions) -> NumberedLineIterator:
    """Yield the 1-based number and text of `lines` from `options.header_line` on.

    Comments and empty rows are skipped.
    """
    header_line = options.header_line or 0
    for number, raw_line in enumerate(lines, 1):
        line = raw_line.strip("\ufeff\r\n")
        if number == header_line:
            yield number, line.removeprefix("#")
        elif number > header_line and has_cells(line, options.delimiter) and not line.startswith("#"):
            yield number, line


def find_first_row(
    lines: NumberedLineIterator, predicate: Callable[[list[str]], bool], options: ReadOptions
) -> tuple[int, str, list[str]] | None:
    """Return the number, delimiter and cells of the first of `lines` whose cells satisfy `predicate`.

    Title lines are skipped unless `options` sets the header line. Return None if no line matches.
    """
    max_line_count = _MAX_PREAMBLE_LINES if options.header_line is None else 1
    for number, line in itertools.islice(lines, max_line_count):
        if delimiter := match_delimiter(line, predicate, options.delimiter):
            return number, delimiter, split_cells(line, delimiter)
    return None


def count_columns(header: Sequence[str]) -> int:
    """Return the length of `header` without its trailing unnamed columns."""
    return max((count for count, name in enumerate(header, 1) if name), default=0)


def validate_row_width(line_number: int, cells: Sequence[str], column_count: int) -> None:
    """Raise `InputError` for `line_number` if `cells` has too few cells, or text beyond `column_count`."""
    if len(cells) < column_count or any(cells[column_count:]):
        raise InputError(f"line {line_number} has {len(cells)} cells, but there are {column_count} columns")


def split_rows(
    lines: NumberedLineIterator, delimiter: str, header: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and cells of each of `lines`, split at `delimiter` and checked against `header`."""
    column_count = count_columns(header)
    for number, line in lines:
        cells = split_cells(line, delimiter) if len(header) > 1 or line.startswith('"') else [line.strip()]
        validate_row_width(number, cells, column_count)
        yield number, cells
