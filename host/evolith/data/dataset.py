"""Selecting, cleaning and ordering the rows of tables for a search."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from evolith.arrays import Flags, Floats, Indices
from evolith.data.clocks import ROW_COUNTER, TIME_STAMP, find_index_columns, get_time_column
from evolith.data.columns import Table, TableColumn, format_names, mask_codes
from evolith.data.sentinels import find_sentinels
from evolith.data.timeline import Timeline, find_timeline
from evolith.errors import InputError
from evolith.model.column_names import match_name
from evolith.model.sources import MissingCodes, name_sources


@dataclass(frozen=True)
class Dataset:
    """The complete rows that a search trains on, and a record of what was excluded."""

    input_names: tuple[str, ...]
    target_names: tuple[str, ...]
    inputs: Floats
    targets: Floats
    segment_starts: Flags
    """The rows that begin a segment without gaps. No lag refers to a row of an earlier segment."""
    is_chronological: bool = False
    """The rows are in time order, so the last are the latest."""
    period_seconds: float | None = None
    excluded_columns: dict[str, str] = field(default_factory=dict)
    """The reason for each excluded column."""
    dropped_row_count: int = 0
    missing: MissingCodes = ()
    units: tuple[tuple[str, str], ...] = ()
    """Each used column whose unit the tables state, with that unit."""
    test_row_count: int = 0
    """How many of the last rows are a fixed test set."""
    group: str | None = None
    """The name of the group column."""
    file_names: tuple[str, ...] = ()
    file_indices: Indices | None = None
    """For each row, its index in `file_names`. None if there is one table."""
    group_indices: Indices | None = None
    """For each row, the number of its group, if a group column was named."""
    rehearsal_row_count: int = 0
    """How many of the first rows are synthetic, labelled by a model that is being adapted."""


def prepare_dataset(
    tables: Sequence[Table],
    *,
    targets: Sequence[str] = (),
    inputs: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    missing: MissingCodes = (),
    series: bool = False,
    group: str | None = None,
    test_tables: Sequence[Table] = (),
) -> Dataset:
    """Return the complete rows of `tables`, in time order.

    `targets`, `inputs` and `ignore` are column names; by default every usable column is an input. `missing`
    holds the codes of missing readings. If `series`, the rows keep their segments and need no input column.
    `group` names the column that identifies a specimen or a recording. The rows of `test_tables` come last,
    and do not affect which columns are used.
    """
    if not tables:
        raise InputError("at least one table is needed, got none")
    input_names, target_names, excluded = _choose_columns(
        tables, targets, inputs, ignore, missing, series, group
    )
    all_tables, training_count = [*tables, *test_tables], sum(map(len, tables))
    values = {name: _concatenate_column(tables, name, missing) for name in (*target_names, *input_names)}
    if "none" not in missing:
        _reject_sentinels(values)
    is_complete = _find_complete_rows(values)
    if not is_complete.any():
        sparsest = max(values, key=lambda name: np.isnan(values[name]).sum())
        raise InputError(
            f"no row has a value in every column used; {sparsest!r} has the most missing values, "
            f"{np.isnan(values[sparsest]).sum():,} of {len(is_complete):,}"
        )
    for name in list(values):
        if np.ptp(values[name][is_complete]) == 0:
            if name in target_names:
                raise InputError(
                    f"the target {name!r} never changes from {values[name][is_complete][0]:g}, so there is "
                    "nothing to learn"
                )
            if inputs is None:
                excluded[name] = "constant"
                input_names.remove(name)
    if not input_names and not series:
        reasons = "".join(f"; {name!r} was excluded ({reason})" for name, reason in excluded.items())
        raise InputError(f"there is no input column{reasons}; name one with `inputs`, or give `lags`")

    if test_tables:
        values = {name: _concatenate_column(all_tables, name, missing) for name in target_names + input_names}
        if "none" not in missing:
            _reject_sentinels(values)
        is_complete = _find_complete_rows(values)
        if not is_complete[training_count:].any():
            raise InputError(f"no row of `test`, {test_tables[0].source}, has a value in every column used")

    measured = target_names if series else target_names + input_names
    group_columns = [
        t.get_column(group, "; every file needs the `group` column") if group else None for t in tables
    ]
    group_columns += [table.find_column(group) if group else None for table in test_tables]
    timelines = [
        find_timeline(table, [table.get_column(name).name for name in measured], series, group=column)
        for table, column in zip(all_tables, group_columns, strict=True)
    ]
    order, segment_starts, is_chronological = _join_timelines(timelines[: len(tables)], series)
    if test_tables:
        test_order, test_starts, _ = _join_timelines(timelines[len(tables) :], series)
        order, segment_starts = np.r_[order, training_count + test_order], np.r_[segment_starts, test_starts]
    is_kept = is_complete[order]
    segment_starts[1:] |= ~is_kept[:-1]
    rows = order[is_kept]
    file_indices = np.repeat(np.arange(len(all_tables)), list(map(len, all_tables)))

    units = {name: unit for name in values for table in tables if (unit := table.get_column(name).unit)}

    def gather_columns(names: list[str]) -> Floats:
        matrix = np.empty((len(rows), len(names)))
        for i, name in enumerate(names):
            matrix[:, i] = values.pop(name)[rows]
        return matrix

    return Dataset(
        input_names=tuple(input_names),
        target_names=tuple(target_names),
        inputs=gather_columns(input_names),
        targets=gather_columns(target_names),
        segment_starts=segment_starts[is_kept],
        is_chronological=is_chronological,
        period_seconds=_find_common_period(timelines, series),
        excluded_columns=excluded,
        dropped_row_count=len(order) - len(rows),
        missing=missing,
        units=tuple(units.items()),
        test_row_count=int(is_complete[training_count:].sum()),
        group=group,
        file_names=name_sources([table.source for table in all_tables]),
        file_indices=file_indices[rows] if len(all_tables) > 1 else None,
        group_indices=_number_groups(all_tables, group_columns, rows) if group else None,
    )


def _find_complete_rows(values: dict[str, Floats]) -> Flags:
    is_complete: Flags = np.logical_and.reduce([np.isfinite(column) for column in values.values()])
    return is_complete


def _number_groups(tables: Sequence[Table], columns: Sequence[TableColumn | None], rows: Indices) -> Indices:
    """Return the group of each of `rows`, in order of appearance. A table with no column is one group."""
    labels, offset = [], 0
    is_used = np.zeros(sum(map(len, tables)), bool)
    is_used[rows] = True
    for index, (table, column) in enumerate(zip(tables, columns, strict=True)):
        labels.append(column.labels if column else np.full(len(table), -1e300 * (index + 1)))
        is_unlabelled = np.isnan(labels[-1]) & is_used[offset : offset + len(table)]
        if column and is_unlabelled.any():
            raise InputError(
                f"{table.source}, line {table.line_numbers[is_unlabelled.argmax()]}: the `group` column "
                f"{column.name!r} is empty; give every row its group"
            )
        offset += len(table)
    _, first_rows, indices = np.unique(np.concatenate(labels)[rows], return_index=True, return_inverse=True)
    group_indices: Indices = np.argsort(np.argsort(first_rows))[indices]
    return group_indices


def _choose_columns(
    tables: Sequence[Table],
    targets: Sequence[str],
    inputs: Sequence[str] | None,
    ignore: Sequence[str],
    missing: MissingCodes,
    series: bool,
    group: str | None,
) -> tuple[list[str], list[str], dict[str, str]]:
    names = list(tables[0].names)
    for table in tables[1:]:
        names += [name for name in table.names if match_name(name, names) is None]

    def resolve_names(requested: Sequence[str]) -> list[str]:
        return list(
            dict.fromkeys(match_name(name, names) or tables[0].get_column(name).name for name in requested)
        )

    targets, ignore, chosen = resolve_names(targets), resolve_names(ignore), resolve_names(inputs or ())
    groups = resolve_names([group] if group else [])
    if groups and groups[0] in targets + chosen:
        raise InputError(f"the `group` column {groups[0]!r} cannot also be in `target` or `inputs`")
    for name in names:
        if (name in targets) + (name in chosen) + (name in ignore) > 1:
            raise InputError(f"column {name!r} may appear in only one of `target`, `inputs` and `ignore`")

    indices = [find_index_columns(table) for table in tables]
    excluded = {}
    for name in names:
        if name in groups:
            excluded[name] = "group"
        elif name in ignore:
            excluded[name] = "ignored"
        elif name not in targets + chosen and (
            reason := _find_exclusion_reason(tables, indices, name, missing)
        ):
            excluded[name] = reason
    candidates = [name for name in names if name not in (*excluded, *targets, *chosen)]
    if not targets:
        if len(candidates) != 1:
            columns = ", ".join(f"{n!r} ({excluded[n]})" if n in excluded else repr(n) for n in names)
            raise InputError(
                f"name the column to predict with `target`; the columns are {columns}{tables[0].header_hint}"
            )
        targets, candidates = candidates, []
    if inputs is not None:
        excluded |= dict.fromkeys(candidates, "not in `inputs`")
        return [name for name in names if name in chosen], targets, excluded
    index_names = [name for name, reason in excluded.items() if reason in (ROW_COUNTER, TIME_STAMP)]
    if not candidates and not series and index_names and not get_time_column(tables[0]):
        # With no other input, a monotonic column is the independent variable of a calibration table.
        candidates = index_names[-1:]
        del excluded[index_names[-1]]
    return candidates, targets, excluded


def _find_exclusion_reason(
    tables: Sequence[Table], indices: Sequence[dict[str, str]], name: str, missing: MissingCodes
) -> str | None:
    columns = [column for table in tables if (column := table.find_column(name))]
    kinds = [c.kind for c in columns if c.kind != "number" or np.isfinite(c.values).any() or c.error_message]
    if not kinds:
        return "empty"
    if "number" not in kinds:
        return kinds[0]
    values = mask_codes(np.concatenate([column.values for column in columns]), missing)
    present = values[np.isfinite(values)]
    missing_count = len(values) - len(present) - sum(column.invalid_count for column in columns)
    if 2 * missing_count > len(values):
        return f"mostly missing ({missing_count:,} of {len(values):,} rows)"
    if any(column.error_message for column in columns):
        return None  # using it raises the error, with the line
    if present.min() == present.max():
        return "constant"
    reasons = [
        index.get(c.name) for t, index in zip(tables, indices, strict=True) if (c := t.find_column(name))
    ]
    return reasons[0] if all(reasons) else None


def _concatenate_column(tables: Sequence[Table], name: str, missing: MissingCodes) -> Floats:
    hint = "; every file needs the columns that are used, so add it or leave it out with `ignore`"
    parts = [table.get_numbers(table.get_column(name, hint), missing) for table in tables]
    units = {unit: table.source for table in tables if (unit := table.get_column(name).unit)}
    if len(units) > 1:
        sources = " and ".join(f"in {unit!r} in {source}" for unit, source in units.items())
        raise InputError(
            f"column {name!r} is {sources}; convert it to one unit, or leave it out with `ignore`"
        )
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _reject_sentinels(values: dict[str, Floats]) -> None:
    counts: dict[str, dict[str, int]] = {}
    for name, column in values.items():
        for code, count in find_sentinels(column, values.values()).items():
            counts.setdefault(repr(code).removesuffix(".0"), {})[name] = count
    if counts:
        found = " and ".join(
            f"column {name!r} holds {code} in {count:,} rows"
            + (f" (also in {format_names(list(columns)[1:])})" if len(columns) > 1 else "")
            for code, columns in counts.items()
            for name, count in list(columns.items())[:1]
        )
        options = " ".join(f"`missing={code}`" for code in counts)
        raise InputError(
            f"{found}, far from the other values; give {options} if that means no reading, or "
            "`missing='none'` to keep every value that no other `missing` names"
        )


def _join_timelines(timelines: Sequence[Timeline], series: bool) -> tuple[Indices, Flags, bool]:
    """Return the order of all rows, the segment starts in that order, and whether it is chronological."""
    offsets = np.cumsum([0, *(len(timeline.order) for timeline in timelines)])
    order = np.concatenate([t.order + offset for t, offset in zip(timelines, offsets, strict=False)])
    segment_starts = np.concatenate([timeline.segment_starts for timeline in timelines])
    calendars = [timeline.calendar_seconds for timeline in timelines if timeline.calendar_seconds is not None]
    if len(timelines) == 1 or len(calendars) < len(timelines):
        return order, segment_starts, len(timelines) == 1 and timelines[0].is_chronological
    times = np.concatenate(calendars)
    # The files of a series are not interleaved, even if their time ranges overlap.
    keys = np.repeat([calendar[0] for calendar in calendars], np.diff(offsets)) if series else times
    time_order = np.argsort(keys, kind="stable")
    segment_starts = segment_starts[time_order] | (np.diff(time_order, prepend=-2) != 1)
    return order[time_order], segment_starts, bool((np.diff(times[time_order]) >= 0).all())


def _find_common_period(timelines: Sequence[Timeline], series: bool) -> float | None:
    periods = [timeline.period_seconds for timeline in timelines if timeline.period_seconds]
    if periods and max(periods) > 1.1 * min(periods):
        if series:
            raise InputError(
                f"one file has a row every {min(periods):g} s and another every {max(periods):g} s; "
                "resample them to one period"
            )
        return None
    return periods[0] if len(periods) == len(timelines) else None
