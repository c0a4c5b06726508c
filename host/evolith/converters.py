"""Converters for option values. Each returns a plain Python value, or raises `ValueError(constraint)`."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from evolith.errors import InputError

type Converter = Callable[[Any], Any]

MAX_LAGS = 256


def convert_option(name: str, value: object, converter: Converter) -> Any:
    """Return `converter(value)`, or raise `InputError` with `name`, the constraint and `value`."""
    try:
        return converter(value)
    except ValueError as error:
        raise InputError(f"`{name}` must be {error}, got {value!r:.80}") from None


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def make_integer_converter(minimum: int, maximum: int) -> Converter:
    """Return a converter for whole numbers of any numeric type from `minimum` to `maximum`."""

    def convert(value: Any) -> int:
        if not (_is_number(value) and minimum <= value <= maximum and value == int(value)):
            raise ValueError(f"an integer from {minimum:,} to {maximum:,}")
        return int(value)

    return convert


convert_count = make_integer_converter(1, 10**9)


def make_choice_converter(*choices: str) -> Converter:
    """Return a converter that accepts one of `choices`, in any letter case."""

    def convert(value: object) -> str:
        if not (isinstance(value, str) and value.lower() in choices):
            raise ValueError(" or ".join(map(repr, choices)))
        return choices[choices.index(value.lower())]

    return convert


def convert_positive_number(value: Any) -> float:
    """Accept a finite `value` above 0."""
    if not (_is_number(value) and 0 < value < 1e12):
        raise ValueError("a number above 0 and below 1e12")
    return float(value)


def convert_flag(value: Any) -> bool:
    """Accept a `value` that equals True or False, as numpy's booleans do."""
    if isinstance(value, Iterable) or value not in (True, False):
        raise ValueError("True or False")
    return bool(value)


def convert_text(value: object) -> str:
    """Accept a string `value`."""
    if not isinstance(value, str):
        raise ValueError("a string")
    return str(value)


def convert_path(value: object) -> Path:
    """Accept a non-empty string or a path-like `value`."""
    if not (isinstance(value, str | os.PathLike) and value and "\0" not in str(value)):
        raise ValueError("a path")
    return Path(value)


def convert_names(value: Any) -> tuple[str, ...]:
    """Accept one column name, or an iterable `value` of names. pandas also names columns by integers."""
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str) or _is_number(name) for name in names):
        raise ValueError("a column name or a list of names")
    return tuple(map(str, names))


def convert_sources(value: Any) -> tuple[Any, ...]:
    """Accept one table as `value`, or a list of tables."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def convert_tables(value: Any) -> tuple[Any, ...]:
    """Accept one table as `value`, which may be a list of rows, or a list of at least one table."""
    if not isinstance(value, list | tuple):
        return (value,)
    if not value:
        raise ValueError("a table or a list of at least one table")
    is_table = isinstance(value[0], str | os.PathLike | Mapping) or len(getattr(value[0], "shape", ())) == 2
    return tuple(value) if is_table else (value,)


def _split_assignments(value: Any) -> list[tuple[str, Any]]:
    """Accept a mapping `value`, or one or several texts `COLUMN=SETTING` or pairs."""
    items = value.items() if isinstance(value, Mapping) else [value] if isinstance(value, str) else value
    pairs = [item.rsplit("=", 1) if isinstance(item, str) else item for item in items]
    settings = [(str(name).strip(), setting) for name, setting in pairs]
    if len({name for name, _ in settings}) < len(settings):
        raise ValueError("a repeated column")
    return settings


def convert_directions(value: Any) -> tuple[tuple[str, str], ...]:
    """Accept as `value` a direction for each of some columns."""
    convert_direction = make_choice_converter("increasing", "decreasing")
    try:
        return tuple((name, convert_direction(text.strip())) for name, text in _split_assignments(value))
    except AttributeError, TypeError, ValueError:
        raise ValueError("COLUMN=increasing or COLUMN=decreasing, once for each column") from None


def convert_ranges(value: Any) -> tuple[tuple[str, float, float], ...]:
    """Accept as `value` a range, `LOW:HIGH` or a pair of numbers, for each of some columns."""
    constraint = "COLUMN=LOW:HIGH with finite LOW < HIGH, once for each column"
    ranges = []
    try:
        for name, bounds in _split_assignments(value):
            low, high = map(float, bounds.split(":") if isinstance(bounds, str) else bounds)
            ranges.append((name, low, high))
    except TypeError, ValueError, OverflowError:
        raise ValueError(constraint) from None
    if not all(-math.inf < low < high < math.inf for _, low, high in ranges):
        raise ValueError(constraint)
    return tuple(ranges)


def convert_missing_codes(value: Any) -> tuple[float | Literal["none"], ...]:
    """Accept a number, "none", or an iterable `value` of those. The result is sorted, with "none" last."""
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    try:
        numbers = {math.nan if str(item).lower() == "none" else float(item) for item in items}
    except TypeError, ValueError, OverflowError:
        raise ValueError("a number or 'none', or a list of those") from None
    codes = sorted(filter(math.isfinite, numbers))
    # NaN and the infinities are always missing, so naming one only states that there is no other code.
    return (*codes, "none") if len(codes) < len(numbers) else tuple(codes)


def convert_delimiter(value: object) -> str:
    r"""Accept one character as `value`, or `tab`, `\t` or `space`, which are easier to type."""
    delimiter = {"tab": "\t", r"\t": "\t", "space": " "}.get(str(value).lower(), value)
    if not (isinstance(delimiter, str) and len(delimiter) == 1 and delimiter not in '"\r\n'):
        raise ValueError("'tab', 'space', or one character other than a quote or a line end")
    return delimiter


def convert_encoding(value: Any) -> str:
    """Accept the name of a text encoding as `value`."""
    try:
        "a".encode(value)
    except LookupError, TypeError, ValueError:
        raise ValueError("the name of a text encoding, such as utf-8 or shift_jis") from None
    return str(value)
