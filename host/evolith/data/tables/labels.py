"""Parsing labelled lines: `name:value`, `name=value` and flat JSON objects."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence

from evolith.data.columns import format_names
from evolith.data.tables.numbers import KNOWN_UNIT, format_float
from evolith.data.tables.shapes import FIELD_SEPARATOR, is_value, validate_column_count
from evolith.errors import InputError

_PAIR = re.compile(
    r"""(?<![\w°*/])([^\W\d][^:=,;|\t{]{0,60}?)["']? *[:=]\s*["']?("""
    r"(?:\d[-\d/.]{5,9} (?=\d+:\d))?"  # the date before a time
    r"""[^\s,;|}"']*(?:,[-+.\d][^\s,;|:=]*(?![^\s,;|]))*"""  # the value, with any decimal comma
    rf"(?: (?:{KNOWN_UNIT})(?=\s)(?! *[:=])| [^\s,;|:=\d][^\s,;|:=]{{0,11}}(?= *(?:[,;|\t]|$)|  +\w))?)"
)
_JSON = json.JSONDecoder(parse_float=format_float, parse_int=str, parse_constant=str)


def parse_pairs(line: str) -> dict[str, str]:
    """Return the cells of `line` by name. The result is empty if `line` is not labelled."""
    if start := re.search(r'\{\s*"', line):
        try:
            members = _JSON.raw_decode(line, start.start())[0]
            return {_clean_text(name): _clean_text(str(value)) for name, value in members.items()}
        except ValueError, RecursionError:
            if "}" not in line:  # truncated, unlike an object that only holds a bare `nan`
                return {}
    leading, *parts = _PAIR.split(line)
    cells = [("", word) for word in _find_numeric_words(leading)]
    for name, value, rest in itertools.batched(parts, 3, strict=True):
        cells += [(name, word) for word in (value, *_find_numeric_words(rest))]
    # Values without a label take the previous one, unless they are so many that the line is plain CSV.
    label_count = len(parts) // 3
    if len(cells) > (2 * label_count if label_count > 1 else label_count):
        return {}
    pairs: dict[str, str] = {}
    counts = Counter[str]()
    for name, value in cells:
        counts[name] += 1
        pairs[(name if counts[name] == 1 else f"{name}_{counts[name]}") if name else str(counts[name])] = (
            value
        )
    return pairs


def has_labelled_value(line: str) -> bool:
    """Return whether `line` is labelled and holds a number, date or time."""
    return any(is_value(cell, True) for cell in parse_pairs(line).values())


def find_labels(lines: Sequence[str]) -> tuple[tuple[str, ...], int]:
    """Return the column names of the largest group of labelled `lines`, and that group's line count."""
    rows = [parse_pairs(line) for line in lines if has_labelled_value(line)]
    if not rows:
        return (), 0
    (typical, count), *others = Counter(frozenset(row) for row in reversed(rows)).most_common()
    for other, other_count in others:
        if other.isdisjoint(typical) and len(other) >= len(typical) and other_count >= max(5, count / 2):
            raise InputError(
                f"{format_names(sorted(typical))} and {format_names(sorted(other))} are on separate "
                "lines, so the start of a row is unknown; print all the values of a row on one line"
            )
    rows = [row for row in rows if 2 * len(typical.intersection(row)) > min(len(row), len(typical))]
    labels = tuple(dict.fromkeys(name for row in rows for name in row))
    validate_column_count(len(labels))
    return labels, len(rows)


def convert_line(line: str, labels: Sequence[str]) -> str:
    """Return `line` as a record with a cell for each of `labels`, or as a message if it is no such row."""
    pairs = parse_pairs(line)
    if 2 * sum(name in pairs for name in labels) <= min(len(pairs), len(labels)):
        return "logger message" if line.strip() and not line.startswith("#") else ""
    record = FIELD_SEPARATOR.join(pairs.get(name, "") or ("NA" if name in pairs else "") for name in labels)
    # A JSON object that parses is complete, but any other line that lacks its last cells may be truncated.
    return record if line.rstrip(" \t],").endswith("}") else record.rstrip(FIELD_SEPARATOR)


def _find_numeric_words(text: str) -> list[str]:
    return [word for word in re.split(r"[\s,;|]+", text) if re.search(r"\d", word)]


def _clean_text(text: str) -> str:
    """Remove what a JSON escape can add to `text` and a record cannot hold."""
    return text if text.isprintable() else re.sub(r"[\x00-\x1f\ud800-\udfff]", " ", text)
