"""Detection of clock and row-counter columns. Both a column's name and its values must indicate it."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from evolith.arrays import Floats
from evolith.data.columns import SECONDS_PER_DAY, Table, TableColumn
from evolith.errors import InputError

ROW_COUNTER = "row counter"
TIME_STAMP = "time stamp"

_UNIT_SECONDS = {
    "s|secs?|seconds?": 1.0,
    "ms|msecs?|millis|milliseconds?": 1e-3,
    "[uµμ]s|usecs?|micros|microseconds?": 1e-6,
    "ns|nanos|nanoseconds?": 1e-9,
    "mins?|minutes?": 60.0,
    "h|hrs?|hours?": 3600.0,
    "days?": SECONDS_PER_DAY,
}
_CYCLE_LENGTHS = {1.0: 60, 60.0: 60, 3600.0: 24, SECONDS_PER_DAY: 366}
"""The maximum of a calendar field, by its unit in seconds."""
_TIME_WORD = re.compile(
    r"(up|date|run|test|step|total|unix|sys)?time(stamp)?|stamp|ts|zeit|unix|epoch|elapsed|ticks?|clock"
)
_DATE_WORD = re.compile("date|datum|datetime|timestamp|when|day|month")
_PARAMETER_WORD = re.compile(
    "of|per|delay|pulse|width|period|interval|duration|exposure|dwell|timeout|constant|rise|fall|dead|age|tau"
)
"""Words that name a measured or swept quantity whose unit is a time."""
_ID_NAME = re.compile(
    r"(?i)#|n[or]\.?|id|idx|index|unnamed: 0|__index_level_0__|(row|sample|record|seq)[ _]?(id|no|number)?"
)
_COUNTER_NAME = re.compile(
    r"(?i)[nik]|\d+|u[di]+|(data[ _]?)?(point|pt)s?|rec|rn|line|scan|sequence|frame|packet"
    r"|entry|obs|count(er)?|cnt|num(ber)?|rownames|.*(#|[ _.](id|idx|index|n[or]\.?|num|number|counter))"
)


@dataclass(frozen=True)
class Clock:
    """The time of each row, in ticks of `tick_seconds` if the unit is known."""

    ticks: Floats
    tick_seconds: float | None = None
    is_calendar: bool = False
    """The ticks are seconds since 1970, so files can be compared."""
    is_counter: bool = False


def find_index_columns(table: Table) -> dict[str, str]:
    """Return `ROW_COUNTER` or `TIME_STAMP` for each numeric column of `table` that only locates a row."""
    reasons = {
        name: ROW_COUNTER if clock.is_counter else TIME_STAMP
        for name, clock in _find_numeric_clocks(table).items()
    }
    for column in table.columns:
        is_id = table.time_column != "none" and _ID_NAME.fullmatch(column.name)
        if is_id and not (column.values % 1).any() and len(np.unique(column.values)) == len(table):
            reasons.setdefault(column.name, ROW_COUNTER)
    return reasons


def get_time_column(table: Table) -> TableColumn | None:
    """Return the column that `table.time_column` names, or None. Raise `InputError` if it holds no times."""
    if table.time_column in (None, "none"):
        return None
    column = table.get_column(str(table.time_column), "; name one of them with `time_column`")
    if column.kind == "text" or column.error_message:
        cause = column.error_message or "write its dates as 2024-01-31 18:00:00"
        raise InputError(f"{table.source}: `time_column` {column.name!r} does not hold times; {cause}")
    return column


def find_clock(table: Table, measured: Collection[str]) -> Clock | None:
    """Return the clock of `table`. A column in `measured` is the clock only if `time_column` names it."""
    if table.time_column == "none":
        return None
    chosen = get_time_column(table)
    columns = [c for c in table.columns if c.name not in measured and np.isfinite(c.values).mean() > 0.5]
    numeric = _find_numeric_clocks(table)
    clocks = {}
    for column in [chosen, *columns] if chosen else columns:
        if column.kind == "date":
            # 01/02 after 01/01 is a day or a month later.
            has_unit = not column.is_date_order_ambiguous or np.nansum(column.values % SECONDS_PER_DAY)
            clocks[column.name] = Clock(column.values, 1.0 if has_unit else None, is_calendar=True)
        elif column.kind in ("time of day", "duration"):
            ticks = _unwrap_days(column.values) if column.kind == "time of day" else column.values
            if column is chosen or _is_monotonic(ticks, strictly=False):
                clocks[column.name] = Clock(ticks, 1.0)
        elif column.name in numeric:
            clocks[column.name] = numeric[column.name]

    # A date with no time is completed by a column with the time of day.
    date = next((name for name, clock in clocks.items() if clock.is_calendar), None)
    time = next((c for c in [chosen, *columns] if c and c.kind == "time of day"), None)
    if (
        date
        and time
        and not np.nansum(clocks[date].ticks % SECONDS_PER_DAY)
        and (not chosen or chosen.name in (date, time.name))
    ):
        return Clock(clocks[date].ticks + time.values, 1.0, is_calendar=True)
    if chosen:
        return clocks[chosen.name] if np.isfinite(chosen.values).any() else None

    def rank_clock(name: str) -> tuple[bool, bool, int, bool, bool]:
        clock, steps = clocks[name], np.diff(clocks[name].ticks)
        reset_count = 0 if clock.is_calendar else int(min((steps < 0).sum(), (steps > 0).sum()))
        return not clock.is_calendar, clock.is_counter, reset_count, name in numeric, not clock.tick_seconds

    varying = (name for name, clock in clocks.items() if np.nanmax(clock.ticks) > np.nanmin(clock.ticks))
    return clocks.get(min(varying, key=rank_clock, default=""))


def _find_numeric_clocks(table: Table) -> dict[str, Clock]:
    if table.time_column == "none":
        return {}
    chosen = get_time_column(table)
    numeric = [column for column in table.columns if column.kind == "number"]
    clocks = {c.name: clock for c in numeric if (clock := _build_numeric_clock(c, is_chosen=c is chosen))}
    if not clocks and all(column.kind in ("number", "text") for column in table.columns):
        # With no other clock, the first unnamed column that rises in even steps is the time axis.
        for column in numeric:
            if column.name.isdecimal() and not column.unit and len(table) >= 10:
                steps = np.diff(column.values)
                if (steps > 0).all() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.25) >= 0.9:
                    return {column.name: Clock(column.values)}
    return clocks


def _build_numeric_clock(column: TableColumn, is_chosen: bool) -> Clock | None:
    values = column.values[np.isfinite(column.values)]
    words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", column.name).lower())
    unit_seconds = _parse_time_unit(column.unit or "") or _parse_time_unit("".join(words[-1:]))
    if not len(values) or np.abs(values).max() > 1e19:
        return Clock(column.values, unit_seconds) if is_chosen else None
    is_parameter = any(map(_PARAMETER_WORD.fullmatch, words))
    # Alone, these are as likely a height, a distance and a minimum.
    is_unit_name = len(words) == 1 and bool(unit_seconds) and words[0] not in ("h", "s", "min")
    is_time_name = is_chosen or (
        not is_parameter
        and (
            any(_TIME_WORD.fullmatch(re.sub("(?<=time)(ms|us|s|sec)$", "", word)) for word in words)
            or (
                re.match("t(?![a-z0-9])", column.name) is not None and (len(words) == 1 or bool(unit_seconds))
            )
            or column.name.lower() in ("x_value", "year")  # LabVIEW calls its time axis X_Value
        )
    )
    if len(words) == 1 and (joined := re.search("time(ms|us|s|sec)$", words[0])):
        is_time_name &= words[0] != "times" or is_chosen
        unit_seconds = unit_seconds or _parse_time_unit(joined[1])
    if len(values) < (1 if is_chosen else 2 if unit_seconds else 3):
        return None

    is_unnamed = column.name.isdecimal() and _is_monotonic(values)
    is_date_name = is_chosen or any(map(_DATE_WORD.fullmatch, words[-1:]))
    if is_time_name or is_unit_name or is_unnamed or is_date_name:
        has_days = is_date_name and "timestamp" not in words and (not is_chosen or "date" in words)
        if (seconds := _decode_calendar(column.values, unit_seconds, is_date_name, has_days)) is not None:
            return Clock(seconds, 1.0, is_calendar=True)
    if is_chosen:
        return Clock(column.values, unit_seconds)

    steps = np.diff(values)
    has_reset = bool((steps < 0).any() and (steps > 0).any())
    # A clock may tick more slowly than rows arrive, but a factor of an experiment has only a few levels.
    if not (
        _is_monotonic(values) or (np.count_nonzero(steps) >= 30 and _is_monotonic(values, strictly=False))
    ):
        return None
    if is_unit_name:
        is_cyclic = has_reset and values.max() <= _CYCLE_LENGTHS.get(unit_seconds or 0, 0)
        return None if is_cyclic else Clock(column.values, unit_seconds)
    if is_time_name and unit_seconds:
        return Clock(column.values, unit_seconds)
    is_count = (np.abs(steps) == 1).mean() >= 0.9 and not (values % 1).any()
    starts_at_origin = values.min() in (0, 1) and len(values) >= 10
    is_counter_name = _COUNTER_NAME.fullmatch(column.name) or (column.unit or "").lower() in (
        "rn",
        "sequence",
    )
    if is_count and (
        _ID_NAME.fullmatch(column.name)
        or (is_counter_name and (starts_at_origin or len(column.name) > 2))
        or (is_time_name and starts_at_origin)
    ):
        return Clock(column.values, is_counter=True)
    if is_time_name:
        return Clock(column.values)
    # A unit alone is weaker evidence, so it must be explicit and the values must only rise.
    bracketed = re.search(r"[(\[]\s*(\w+)\s*[)\]]$|[ _](secs?|seconds?|millis)$", column.name)
    unit = column.unit or (bracketed[1] or bracketed[2] if bracketed else "")
    if _parse_time_unit(unit) and not unit.endswith(("S", "H")) and not is_parameter and (steps >= 0).all():
        return Clock(column.values, _parse_time_unit(unit))
    return None


@functools.lru_cache(maxsize=4_096)
def _parse_time_unit(unit: str) -> float | None:
    return next((seconds for name, seconds in _UNIT_SECONDS.items() if re.fullmatch(name, unit, re.I)), None)


def _decode_calendar(
    values: Floats, unit_seconds: float | None, is_date: bool, has_days: bool
) -> Floats | None:
    """Return seconds since 1970 if `values` are Unix time, yyyymmdd[hhmm[ss]] or a spreadsheet's days."""
    low, high = np.nanmin(values), np.nanmax(values)
    for tick in (1.0, 1e-3, 1e-6, 1e-9):
        if low * tick > 1e9 and high * tick < 3e9 and unit_seconds in (None, tick):  # from 2001 to 2065
            return values * tick
    for scale in (1, 10**4, 10**6) if is_date else (10**4, 10**6):
        if low > 1e7 * scale and high < 3e7 * scale and (scale == 1 or unit_seconds is None):
            date, time = np.divmod(values, scale)
            time = time * (10**6 // scale) if scale > 1 else time * 0
            if not (((date - 1) % 100 > 30) | ((date // 100 - 1) % 100 > 11) | (time >= 240_000)).any():
                digits = np.nan_to_num(date).astype(np.int64)
                months = ((digits // 10_000 - 1970) * 12 + digits // 100 % 100 - 1).astype("datetime64[M]")
                days = months.astype("datetime64[D]").astype(np.int64) + date % 100 - 1
                seconds: Floats = (
                    days * SECONDS_PER_DAY + time // 10_000 * 3600 + time // 100 % 100 * 60 + time % 100
                )
                return seconds
    return (
        np.round((values - 25_569) * SECONDS_PER_DAY, 2)
        if has_days and low > 10_000 and high < 80_000
        else None
    )


def _unwrap_days(seconds: Floats) -> Floats:
    midnight_counts = np.nan_to_num(np.round(np.diff(seconds, prepend=seconds[0]) / SECONDS_PER_DAY)).cumsum()
    unwrapped: Floats = seconds - SECONDS_PER_DAY * midnight_counts
    return unwrapped


def _is_monotonic(values: Floats, strictly: bool = True) -> bool:
    """Return whether nearly every step of `values` has one sign. The others may be a logger's resets."""
    steps = np.diff(values[np.isfinite(values)])
    steps = steps if strictly else steps[steps != 0]
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= 0.9 * len(steps))
