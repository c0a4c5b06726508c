"""The order of a table's rows, its gaps and its sample period, from its clock."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from evolith.arrays import Flags, Floats, Indices
from evolith.data.clocks import Clock, find_clock
from evolith.data.columns import SECONDS_PER_DAY, Table, TableColumn


@dataclass(frozen=True)
class Timeline:
    """The time order, segments and sample period of a table's rows."""

    order: Indices
    """The table's row indices, oldest first."""
    segment_starts: Flags
    """In that order: the rows that begin a segment without gaps."""
    is_chronological: bool = False
    """That order is chronological throughout."""
    calendar_seconds: Floats | None = None
    """In that order: seconds since 1970, if the clock gives them."""
    period_seconds: float | None = None
    """The sample period, if the clock has a known unit and regular steps."""
    step_seconds: float | None = None
    """The median step, if the clock has a known unit, however irregular the steps are."""


def find_timeline(
    table: Table,
    measured: Collection[str],
    series: bool,
    *,
    period_seconds: float | None = None,
    group: TableColumn | None = None,
) -> Timeline:
    """Return the timeline of `table`, whose columns in `measured` are not candidates for the clock.

    If `series`, rows are not sorted across a clock reset. If `period_seconds` is given and the clock has a
    known unit, gaps are judged against it instead of the median step.
    A change in the column `group` is a gap.
    """
    if group is None:
        return _follow_clock(table, find_clock(table, measured), series, period_seconds, may_sort=True)
    clock = find_clock(table, [*measured, group.name])
    # Sorting would interleave the recordings of a series that overlap in time.
    timeline = _follow_clock(table, clock, series, period_seconds, may_sort=not series)
    labels = group.labels[timeline.order]
    labelled_rows = np.flatnonzero(~np.isnan(labels))
    timeline.segment_starts[labelled_rows[1:]] |= np.diff(labels[labelled_rows]) != 0
    return timeline


def _follow_clock(
    table: Table, clock: Clock | None, series: bool, period_seconds: float | None, *, may_sort: bool
) -> Timeline:
    order = np.arange(len(table))
    if clock is None:
        return Timeline(order, table.restarts | (order == 0))

    is_known = np.isfinite(clock.ticks)
    # A row with no stamp stays beside the one above it.
    ticks = clock.ticks[np.maximum.accumulate(np.where(is_known, order, is_known.argmax()))]
    steps = np.diff(ticks)
    if (steps < 0).sum() > (steps > 0).sum() and (series or not clock.is_counter):
        order = order[::-1]
    # Sorting would interleave concatenated segments, or the hour that the end of summer time repeats.
    if may_sort and clock.is_calendar and (not series or len(np.unique(ticks)) == is_known.sum()):
        order = order[np.argsort(ticks[order], kind="stable")]

    steps = np.diff(clock.ticks[order])
    model_step = period_seconds / clock.tick_seconds if period_seconds and clock.tick_seconds else None
    if clock.is_calendar:
        steps = _remove_weekends(clock.ticks[order], steps, model_step or _get_median_step(steps))
    median_step = _get_median_step(steps)
    is_coarse = (steps == 0).sum() > 0.1 * len(steps)  # the clock ticks more slowly than rows arrive
    is_continuous = (steps <= 1.5 * (model_step or median_step)) & (
        (steps >= 0) if is_coarse else (steps > 0)
    )
    regular = steps[np.abs(steps - median_step) <= 0.25 * median_step]
    period = step = None
    if clock.tick_seconds and median_step:
        step = median_step * clock.tick_seconds
        if not is_coarse and len(regular) > 0.8 * len(steps):
            seconds = float(f"{regular.mean() * clock.tick_seconds:.5g}")
            period = (
                seconds if seconds < 28 * SECONDS_PER_DAY else None
            )  # months and years have no fixed length
    is_chronological = not clock.is_counter and bool((np.diff(ticks[order]) >= 0).all())
    segment_starts = np.concatenate([[True], ~is_continuous])
    return Timeline(
        order, segment_starts, is_chronological, ticks[order] if clock.is_calendar else None, period, step
    )


def _get_median_step(steps: Floats) -> float:
    return float(np.quantile(steps[steps > 0], 0.5, method="lower")) if (steps > 0).any() else 0.0


def _remove_weekends(seconds: Floats, steps: Floats, typical_step: float) -> Floats:
    """Return `steps` without Saturdays and Sundays, if `seconds` never falls on one."""
    weeks, weekdays = np.divmod(seconds // SECONDS_PER_DAY + 3, 7)  # 1 January 1970 was a Thursday
    weekend_counts = np.diff(weeks)
    # In data with several rows a day, one absent weekend is as likely an outage.
    min_count = 1 if typical_step > 0.9 * SECONDS_PER_DAY else 2
    if (
        typical_step > 1.1 * SECONDS_PER_DAY
        or (weekdays >= 5).any()
        or (weekend_counts > 0).sum() < min_count
    ):
        return steps
    return steps - 2 * SECONDS_PER_DAY * weekend_counts
