"""Parsing text cells as dates, times of day and durations, in seconds."""

import functools
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from evolith.arrays import Floats
from evolith.data.columns import SECONDS_PER_DAY, ColumnKind
from evolith.data.tables.numbers import MISSING

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?P<hour>[0-9]{1,3})[:.](?P<minute>[0-5][0-9])(?:[:.](?P<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt|[a-z]{1,3}t)?(?:(?P<zone>[-+][0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?"
)
_DATE = (
    rf"{_WEEKDAY}(?P<a>[0-9]{{1,4}}|{_MONTH})[-/. ]+"
    rf"(?P<b>[0-9]{{1,4}}|{_MONTH})(?:[-/., ]+(?P<c>[0-9]{{1,4}}))?(?:[-t ,_]+{_TIME})?"
)
_DURATION = (
    r"(?P<sign>-)?p?(?:(?P<days>[0-9]+) ?(?:days?|d),? ?)?t?(?:(?P<hours>[0-9]+) ?h ?)?"
    r"(?:(?P<minutes>[0-9]+) ?m(?:in)? ?)?(?:(?P<seconds>[0-9]+(?:[.,][0-9]+)?) ?s)?"
)
_DATE_OR_TIME = re.compile(
    rf"(?=.*[-/:a-z]|.*\..*\.)(?:{_DATE})|[0-9]{{1,6}}:[0-9]{{2}}[0-9:.,]* ?([ap]m)?"
    rf"|(?=-?pt?[0-9]|.*[a-z] ?[0-9])(?:{_DURATION})"
)
_CLOCK_TIME = r"([0-9]+):([0-5][0-9]):([0-5][0-9](?:[.,][0-9]+)?)$"
_REWRITES = [
    (r"\s\s+|[^\S ]", " "),
    (r"^((?:[12][0-9])?[0-9]{2})([01][0-9])([0-3][0-9])[-t_ ]([0-2][0-9][-:.]?[0-5][0-9])", r"\1-\2-\3 \4"),
    (r"^([0-9]{4})[_:年]([0-9]{1,2})[_:月]([0-9]{1,2})日?", r"\1-\2-\3"),
    (r"^([0-9]+[-/.][0-9]+[-/.][0-9]+)[-t_ ]([0-2][0-9])[-_]?([0-5][0-9])[-_]?([0-5][0-9])", r"\1 \2:\3:\4"),
    (r"^([0-9]+[-/.][0-9]+[-/.][0-9]+)[-t_ ]([0-2][0-9])[-_]?([0-5][0-9])(z?)$", r"\1 \2:\3\4"),
    (rf"^{_WEEKDAY}({_MONTH} [0-9]+) ([0-9:.]+)(?: [a-z]+)? ([0-9]{{4}})$", r"\1 \3 \2"),
    (r"(:[0-9]{2}:[0-9]{2}):([0-9]{3})$", r"\1.\2"),
]
"""Patterns and replacements, in order, from compact, file-name and ctime stamps to `_DATE` and `_TIME`."""
_DURATION_REWRITES = [
    (rf"^([0-9]+)(?: ?days?,? ?| ?d ?|[-.]){_CLOCK_TIME}", r"\1d\2h\3m\4s"),
    (rf"^(-?){_CLOCK_TIME}", r"\1\2h\3m\4s"),
    (r"^([0-9]+):([0-5][0-9][.,][0-9]+)$", r"\1m\2s"),
]
_SLICE_ROWS = 50_000


def is_date_or_time(cell: str) -> bool:
    """Return whether `cell` is a date, a time of day or a duration."""
    if len(cell) >= 64:
        return False
    cell = cell.lower()
    return any(_DATE_OR_TIME.fullmatch(variant) for variant in _generate_variants(cell))


def parse_dates(cells: pl.Series) -> tuple[ColumnKind, Floats, bool]:
    """Return the kind of `cells`, their seconds, and whether the order of day and month is ambiguous."""
    filled = cells.filter(~cells.str.contains(MISSING))
    sample = pl.concat([filled.gather_every(len(filled) // 200 + 1), filled.tail(1)]).str.to_lowercase()
    # Only the rewrites that the sample needs are applied to every cell.
    rewrites = []
    for rewrite in _REWRITES:
        if sample.str.contains(rewrite[0]).any() or rewrite is _REWRITES[0]:
            rewrites.append(rewrite)
            sample = _rewrite_cells(sample, [rewrite])

    def evaluate_expressions(pattern: str, *expressions: pl.Expr) -> list[Floats]:
        # Slices bound the memory that the captured groups take.
        slices = (cells.slice(start, _SLICE_ROWS) for start in range(0, len(cells), _SLICE_ROWS))
        groups = (_extract_groups(_rewrite_cells(s.str.to_lowercase(), rewrites), pattern) for s in slices)
        named = {str(index): expression for index, expression in enumerate(expressions)}
        return list(pl.concat(frame.select(**named) for frame in groups).to_numpy().T)

    is_time_of_day = sample.str.contains(f"^{_TIME}$") & ~sample.str.contains(_DURATION_REWRITES[-1][0])
    is_duration = _rewrite_cells(sample, _DURATION_REWRITES).str.contains(f"^{_DURATION}$")
    if is_duration.sum() >= 0.8 * len(sample) and (is_duration & ~is_time_of_day).any():
        rewrites += _DURATION_REWRITES
        return "duration", evaluate_expressions(_DURATION, _build_duration())[0], False
    if is_time_of_day.sum() >= 0.8 * len(sample):
        (seconds,) = evaluate_expressions(_TIME, _build_time())
        return "duration" if (seconds > SECONDS_PER_DAY).any() else "time of day", seconds, False

    groups = _extract_groups(sample, _DATE)
    is_year_first = groups["a"].str.contains("^[0-9]{4}$").any()
    if 2 * groups["c"].count() < len(sample):
        orders = ["ab"] if is_year_first else ["ba"]
    elif is_year_first:
        orders = ["abc"]
    else:
        orders = ["cba", "cab"] if groups["c"].str.contains("^[0-9]{4}$").any() else ["cba", "cab", "abc"]
    seconds, is_ambiguous = _choose_date_order(evaluate_expressions(_DATE, *map(_build_date, orders)))
    # Without an order to compare steps by, 01/02 cannot be distinguished from 02/01.
    if np.isfinite(seconds).sum() < 0.8 * len(filled) or (is_ambiguous and _count_reversals(seconds)):
        return "text", np.full(len(cells), np.nan), False
    return "date", seconds, is_ambiguous


def _choose_date_order(candidates: list[Floats]) -> tuple[Floats, bool]:
    """Return the complete candidate with the most regular steps, and whether another is plausible."""
    max_count = max(np.isfinite(candidate).sum() for candidate in candidates)
    complete = [candidate for candidate in candidates if np.isfinite(candidate).sum() == max_count]
    if len(candidates) == 3 and len(complete) > 1 and complete[-1] is candidates[-1]:
        # Nearly every dd/mm/yy is also a valid yy/mm/dd, so year-first competes only if it is better.
        year_first = complete.pop()
        own, other = _measure_irregularity(year_first), min(map(_measure_irregularity, complete))
        if own < other and _count_reversals(year_first) <= 0.1 * max_count:
            return year_first, own[0] == other[0] and not _count_reversals(year_first)
    is_ambiguous = not np.array_equal(complete[0], complete[-1], equal_nan=True)
    return min(complete, key=_measure_irregularity), is_ambiguous


def _generate_variants(cell: str) -> Iterator[str]:
    yield cell
    if re.search("[0-9]", cell):
        for pattern, replacement in _REWRITES + _DURATION_REWRITES:
            cell = re.sub(pattern, replacement, cell)
        yield cell


def _rewrite_cells(cells: pl.Series, rewrites: list[tuple[str, str]]) -> pl.Series:
    for pattern, replacement in rewrites:
        cells = cells.str.replace_all(pattern, re.sub(r"\\(\d)", r"${\1}", replacement))
    return cells


def _extract_groups(cells: pl.Series, pattern: str) -> pl.DataFrame:
    return cells.str.extract_groups(f"^{pattern}$").struct.unnest()


def _parse_group(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


@functools.cache
def _build_duration() -> pl.Expr:
    scales = {"days": SECONDS_PER_DAY, "hours": 3600, "minutes": 60, "seconds": 1}
    terms = [_parse_group(name) * scale for name, scale in scales.items()]
    sign = pl.when(pl.col("sign").is_null()).then(1).otherwise(-1)
    return pl.when(pl.coalesce(terms).is_not_null()).then(sign * pl.sum_horizontal(terms))


@functools.cache
def _build_time() -> pl.Expr:
    hour, half = _parse_group("hour"), pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
    zone_sign = pl.when(pl.col("zone").str.starts_with("-")).then(-1).otherwise(1)
    zone = _parse_group("zone").fill_null(0) * 60 + zone_sign * _parse_group("zone_minute").fill_null(0)
    return (hour * 60 + _parse_group("minute") - zone) * 60 + _parse_group("second").fill_null(0)


@functools.cache
def _build_date(order: str) -> pl.Expr:
    """Return seconds since 1970, where `order` names the groups of the year, the month and the day."""
    year = pl.col(order[0]).cast(pl.Int32, strict=False)
    year = pl.when(year >= 100).then(year).otherwise((year + 31) % 100 + 1969)
    month = pl.col(order[1]).str.head(3).replace({name: str(n) for n, name in enumerate(_MONTHS, 1)})
    day = pl.col(order[2]) if order[2:] else pl.lit("1")
    date = pl.concat_str(year, month, day, separator="-").str.to_date("%Y-%m-%d", strict=False)
    return date.cast(pl.Float64) * SECONDS_PER_DAY + _build_time().fill_null(0)


def _count_reversals(seconds: Floats) -> int:
    steps = np.diff(seconds[np.isfinite(seconds)])
    return int(min((steps < 0).sum(), (steps > 0).sum()))


def _measure_irregularity(seconds: Floats) -> tuple[int, float]:
    """Return the count of steps that differ from the median step, and the total of all steps."""
    steps = np.abs(np.diff(seconds[np.isfinite(seconds)]))
    steps = steps[steps > 0]
    median = np.median(steps) if len(steps) else 0
    return int((np.abs(steps - median) > 0.15 * median).sum()), float(steps.sum())
