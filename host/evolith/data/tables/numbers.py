"""Parsing text cells as numbers, with either decimal separator and an optional unit."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from evolith.arrays import Flags

type DecimalSeparator = Literal[".", ",", "ambiguous"]

MISSING = (
    r"(?i)^(|-+|[–—.?]|n\.?/?a\.?|<na>|[-+]?nan|nat|null|none|nil|missing|\\n|ovf|[-+]?(inf|infinity|∞)"  # noqa: RUF001
    r"|#(n/a|nv|name\?|getting_data|(div/0|value|ref|num|null|spill|calc|field|blocked|connect|busy)!))$"
)
UNCALCULATED = "=uncalculated formula"
"""The cell text that the workbook reader substitutes for a formula with no cached value."""
KNOWN_UNIT = (
    r"[pnuµμmckMG]?(?i:m|s|g|v|a|w|wh|ah|j|n|nm|l|pa|hz|bar|ohm|Ω|k|c|f|b)|(?:[°º*]|deg) ?[CF]?|%"
    r"|(?i:sec|seconds?|min|h|rpm|pp[mb]|dbm?|lux|lx|psi|lbs?|oz|ft|rad|volts?|amps?|amperes?)"
)

_MISSING = re.compile(MISSING)
_EXPONENT = r"([eE][-+]?[0-9]+)?"
_FORMATS = {
    ".": rf"^[-+]?(([0-9]+|[1-9][0-9]{{0,2}}([, '][0-9]{{3}})+)(\.[0-9]*)?|\.[0-9]+){_EXPONENT}$",
    ",": rf"^[-+]?([0-9]+|[1-9][0-9]{{0,2}}([. '][0-9]{{3}})+)(,[0-9]+)?{_EXPONENT}$",
}
_HEXADECIMAL = "^0[xX]([0-9a-fA-F]{1,13})$"  # 52 bits are exact in a float64
_NUMBER = re.compile("|".join([*_FORMATS.values(), _HEXADECIMAL, "^(?i:true|false)$"]))
_QUANTITY = re.compile(
    r"-?(?P<currency>[$€£¥]) ?(?P<amount>.+)|(?P<number>.*?[0-9])\s?"
    r"(?P<unit>(?:[°º*] ?|deg )?(?:[^\W\d_]|[%‰°$€£¥℃℉\ufffd])[^\d\s,;:|]{0,11}[23]?)"
)
_TYPOGRAPHY = {"\u2212": "-", "\u2019": "'"}
_BOOLEANS = {"true": "1", "false": "0"}


def is_number(cell: str) -> bool:
    """Return whether `cell` is a decimal or hexadecimal number, or a Boolean, with no unit."""
    return _NUMBER.match(cell) is not None


def is_missing(cell: str) -> bool:
    """Return whether `cell` is empty or is a marker such as `NA`."""
    return _MISSING.match(cell) is not None


def format_float(text: str) -> str:
    """Return the float literal `text` in a form that cannot be read as having a thousands separator."""
    return f"{text}e0" if text[-4:-3] == "." and text[-3:].isdecimal() else text


def get_unit(cell: str) -> str | None:
    """Return the unit of a `cell` such as `12 kg`, `45%` or `$3`, or None for any other text."""
    match = None if len(cell) > 64 or is_number(cell) else _QUANTITY.fullmatch(cell.replace("\u2212", "-"))
    if match and is_number(match["amount"] or match["number"]):
        return match["currency"] or match["unit"]
    return None


def find_column_unit(cells: Sequence[str]) -> str | None:
    """Return the most frequent unit of the non-missing `cells`, unless they are identifiers or text."""
    units = Counter(filter(None, map(get_unit, cells)))
    if 2 * units.total() <= len(cells):
        return None
    unit, count = units.most_common(1)[0]
    return unit if count > 0.8 * units.total() or all(re.fullmatch(KNOWN_UNIT, u) for u in units) else None


def strip_unit(cells: pl.Series, unit: str) -> pl.Series:
    """Return `cells` without `unit`. A non-missing cell that lacks `unit` becomes an invalid number."""
    escaped = pl.escape_regex(unit)
    stripped = cells.str.replace(rf"^(-?){escaped}\s?|\s?{escaped}$", "${1}")
    return stripped.set((stripped == cells) & ~cells.str.contains(MISSING), "no unit")


def find_decimal_separators(columns: Sequence[pl.Series], delimiter: str) -> list[DecimalSeparator]:
    """Return the decimal separator of each of `columns`.

    The evidence is its own cells, else the other columns, else `delimiter`.
    """
    if delimiter == "," and not pl.concat(columns).str.contains(r",|\.\d{3}\b").any():
        return ["."] * len(columns)
    evident = [_find_evident_separator(_normalize_cells(cells)) for cells in columns]
    seen = {separator for separator in evident if separator}
    default: DecimalSeparator = "ambiguous"
    if len(seen) == 1:
        (default,) = seen
    elif delimiter == "," or not (
        seen or delimiter == ";" or any(cells.str.contains(",").any() for cells in columns)
    ):
        default = "."
    return [
        separator or ("ambiguous" if _may_group_thousands(cells, default) else default)
        for separator, cells in zip(evident, columns, strict=True)
    ]


def parse_numbers(cells: pl.Series, decimal: DecimalSeparator) -> tuple[pl.Series, Flags]:
    """Return the values of `cells` under `decimal`, and which cells are neither a number nor missing."""
    if decimal == "." or (decimal == "," and not cells.str.contains(".", literal=True).any()):
        pointed = cells if decimal == "." else cells.str.replace(",", ".", literal=True)
        values = pointed.cast(pl.Float64, strict=False)
        if not values.has_nulls() or cells.filter(values.is_null()).str.contains(MISSING).all():
            return values, np.zeros(len(values), bool)
    cells = _normalize_cells(cells).str.to_lowercase().replace(_BOOLEANS)
    if decimal == "ambiguous":
        point, comma = _parse_decimals(cells, "."), _parse_decimals(cells, ",")
        values = point.fill_null(comma).set((point != comma).fill_null(False), None)
    else:
        values = _parse_decimals(cells, decimal)
    values = values.fill_null(cells.str.extract(_HEXADECIMAL).str.to_integer(base=16).cast(pl.Float64))
    return values, (values.is_null() & ~cells.str.contains(MISSING).fill_null(True)).to_numpy()


def _normalize_cells(cells: pl.Series) -> pl.Series:
    """Replace no-break spaces, full-width digits and typographic signs with their ASCII forms."""
    if (cells.str.len_bytes() == cells.str.len_chars()).all():
        return cells
    # NFKC would also turn a superscript into one more digit.
    return cells.str.replace_all(r"\p{No}", "^").str.normalize("NFKC").str.replace_many(_TYPOGRAPHY)


def _find_evident_separator(cells: pl.Series) -> DecimalSeparator | None:
    point_count, comma_count = (int(cells.str.contains(_FORMATS[mark]).sum()) for mark in ".,")
    # A text column is no evidence, even if a few of its cells are numbers.
    if point_count == comma_count or 2 * max(point_count, comma_count) < (~cells.str.contains(MISSING)).sum():
        return None
    return "." if point_count > comma_count else ","


def _may_group_thousands(cells: pl.Series, decimal: DecimalSeparator) -> bool:
    """Return whether `decimal` may group thousands in `cells`: 1,360 beside 955 is probably 1360."""
    return cells.str.contains(decimal, literal=True).any() and cells.str.contains("^-?[0-9]{3}$").any()


def _parse_decimals(cells: pl.Series, decimal: str) -> pl.Series:
    digits = cells.str.replace_many({" ": "", "'": "", "," if decimal == "." else ".": "", decimal: "."})
    is_valid = cells.str.contains(_FORMATS[decimal]).fill_null(False)
    return digits.cast(pl.Float64, strict=False).set(~is_valid, None)
