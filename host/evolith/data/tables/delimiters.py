"""Delimiter detection, and splitting lines into cells, for every reader of delimited text."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from evolith.data.tables.shapes import is_value

BLANKS = " "
"""As a delimiter: any run of spaces and tabs."""
NO_DELIMITER = "\x1e"
"""As a delimiter: each line is one cell."""

_RARE_DELIMITERS = ":~^"
# Both are in order of preference. Between numbers a comma ranks low, because it may be a decimal separator.
_TEXT_DELIMITERS = (",", ";", "\t", "|", BLANKS)
_VALUE_DELIMITERS = (";", "\t", "|", ",", BLANKS, NO_DELIMITER, *_RARE_DELIMITERS)


def split_lines(
    lines: Iterable[str], delimiter: str, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the count of `lines` read so far and the cells of each record, split at `delimiter`.

    If `strict`, an unclosed quote raises `csv.Error`.
    """
    if delimiter == BLANKS:
        lines = (line.replace("\t", " ").strip() for line in lines)
    terminated = (line + "\n" for line in lines)
    reader = csv.reader(terminated, delimiter=delimiter, skipinitialspace=True, strict=strict)
    return ((reader.line_num, cells) for cells in reader)


def split_cells(line: str, delimiter: str) -> list[str]:
    """Return the stripped cells of `line`, split at `delimiter`."""
    return [cell.strip() for cell in next(split_lines([line], delimiter))[1]]


def has_cells(line: str, delimiter: str | None) -> bool:
    """Return whether `line` holds more than `delimiter` and the common delimiters."""
    return bool(line.strip("".join(_TEXT_DELIMITERS) + (delimiter or "")))


def match_delimiter(line: str, predicate: Callable[[list[str]], bool], delimiter: str | None) -> str | None:
    """Return the first delimiter under which the cells of `line` satisfy `predicate`, or None.

    Only `delimiter` is tried, unless it is None.
    """
    return next((d for d in delimiter or _TEXT_DELIMITERS if predicate(split_cells(line, d))), None)


def infer_delimiter(lines: Sequence[str]) -> tuple[str, int]:
    """Return the delimiter that puts the most text of `lines` in values, and the count of such rows.

    Between blanks, only rows of one width count.
    """
    scores = {}
    for delimiter in _VALUE_DELIMITERS:
        lengths, row_counts = Counter[int](), Counter[int]()
        for line in lines:
            if delimiter in line or delimiter in (BLANKS, NO_DELIMITER):
                cells = split_cells(line, delimiter)
                values = [cell for cell in cells if is_value(cell, True)]
                is_row = len(values) == len(cells) if delimiter in _RARE_DELIMITERS else bool(values)
                if is_row and (len(cells) > 1 or delimiter == NO_DELIMITER):
                    width = len(cells) if delimiter == BLANKS else 0
                    lengths[width] += sum(len(value) + 1 for value in values)
                    row_counts[width] += 1
        for width, length in lengths.most_common(1):
            scores[delimiter] = length, row_counts[width]
    threshold = 0.7 * max(scores.values(), default=(0, 0))[0]
    candidates = ((delimiter, count) for delimiter, (length, count) in scores.items() if length >= threshold)
    return next(candidates, (NO_DELIMITER, 0))
