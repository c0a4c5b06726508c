"""Finding a model's columns in a table, to predict or to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from evolith.arrays import Flags, Floats, Indices
from evolith.data.columns import Table, TableColumn
from evolith.data.fsm.symbols import parse_symbol_rows
from evolith.data.mapping import resolve_mapping, validate_mapping
from evolith.data.tables.records import read_lines, translate_read_errors
from evolith.data.timeline import find_timeline
from evolith.errors import InputError
from evolith.model import CategoricalColumn, Model
from evolith.model.columns import select_columns
from evolith.model.frames import gather_columns
from evolith.model.sources import MissingCodes, ReadOptions


@dataclass(frozen=True)
class BoundRows:
    """A model's inputs and targets for each data row, in file order, with NaN where a value is missing."""

    inputs: Floats
    targets: Floats
    is_target_present: tuple[bool, ...]
    """For each target, whether the table has its column."""
    segment_starts: Flags
    """The rows that, in time order, begin the file or follow a jump in time."""
    time_order: Indices
    """The row indices, oldest first. File order unless the rows are a series."""
    step_seconds: float | None = None
    """For a series, the median time between rows, if the clock has a known unit."""

    def get_ordered_rows(self) -> tuple[Floats, Floats, Flags]:
        """Return the inputs, the targets and the segment starts in time order."""
        rows = self.time_order if (np.diff(self.time_order) < 0).any() else slice(None)
        return self.inputs[rows], self.targets[rows], self.segment_starts[rows]


def bind_model(table: Table, model: Model, mapping: Mapping[str, str], min_period_rows: int = 0) -> BoundRows:
    """Find the columns of `model` in `table`, where `mapping` renames them.

    Raise `InputError` if a series of at least `min_period_rows` rows has another sample period.
    """
    time_column = model.origin.read_options.time_column
    if (
        table.time_column is None
        and time_column
        and (time_column.lower() == "none" or table.find_column(time_column))
    ):
        table = replace(table, time_column=time_column)
    validate_units(table, model, mapping)
    period = model.dynamics.period_seconds
    bound_rows = bind_columns(
        table,
        inputs=[column.name for column in model.inputs],
        targets=[column.name for column in model.outputs],
        mapping=mapping,
        missing=model.origin.missing,
        series=bool(model.program.observed),
        period_seconds=period,
        group=model.origin.group,
    )
    if len(table) >= min_period_rows:
        validate_period(period, bound_rows.step_seconds, table.source)
    return bound_rows


def validate_units(table: Table, model: Model, mapping: Mapping[str, str]) -> None:
    """Raise `InputError` if `table` states another unit for a column of `model`, as `mapping` renames it."""
    renamed = resolve_mapping(mapping, [column.name for column in (*model.inputs, *model.outputs)])
    for name, expected in model.origin.units:
        column = table.find_column(renamed.get(name, name))
        if column and column.unit not in (None, expected):
            raise InputError(
                f"the model has {name!r} in {expected!r}, but {table.source} has it in {column.unit!r}; "
                "convert the column"
            )


def validate_period(model_seconds: float | None, data_seconds: float | None, source: str) -> None:
    """Raise `InputError` for `source` if `data_seconds` is over 10% from `model_seconds`.

    An unknown period, None, matches any other.
    """
    if model_seconds and data_seconds and abs(data_seconds / model_seconds - 1) > 0.1:
        raise InputError(
            f"the model's sample period is {model_seconds:g} s, but {source} has a row every "
            f"{data_seconds:g} s; resample the data, or give `time_column='none'` to ignore its clock"
        )


def bind_columns(
    table: Table,
    *,
    inputs: Sequence[str],
    targets: Sequence[str],
    mapping: Mapping[str, str],
    missing: MissingCodes,
    series: bool,
    period_seconds: float | None = None,
    group: str | None = None,
) -> BoundRows:
    """Return the columns of `table` named by `inputs` and `targets`, as `mapping` renames them.

    The codes in `missing` become NaN. If `series`, the rows are ordered and segmented by the table's clock,
    and gaps are measured against `period_seconds`. A change in the column `group`, if there is one, is a gap.
    """
    names = [*inputs, *targets]
    validate_mapping(mapping, names)
    columns = {name: table.find_column(name) for name in names}
    columns |= {
        name: table.get_column(data_name) for name, data_name in resolve_mapping(mapping, names).items()
    }
    for name in inputs:
        columns[name] = columns[name] or table.get_column(
            name, f"; say which it is with `mapping` {name + '=COLUMN'!r}"
        )

    def gather_values(selected_columns: Sequence[TableColumn | None]) -> Floats:
        matrix = np.full((len(table), len(selected_columns)), np.nan)
        for i, column in enumerate(selected_columns):
            if column:
                matrix[:, i] = table.get_numbers(column, missing)
        return matrix

    target_columns = [columns[name] for name in targets]
    order = np.arange(len(table))
    starts, step_seconds = order == 0, None
    if series:
        measured = [column.name for column in target_columns if column]
        group_column = table.find_column(group) if group else None
        timeline = find_timeline(table, measured, series, period_seconds=period_seconds, group=group_column)
        order, step_seconds = timeline.order, timeline.step_seconds
        starts[order] = timeline.segment_starts
    return BoundRows(
        inputs=gather_values([columns[name] for name in inputs]),
        targets=gather_values(target_columns),
        is_target_present=tuple(column is not None for column in target_columns),
        segment_starts=starts,
        time_order=order,
        step_seconds=step_seconds,
    )


def split_symbol_columns(model: Model) -> tuple[Sequence[CategoricalColumn], Sequence[CategoricalColumn]]:
    """Return the categorical inputs and outputs of `model`."""
    return select_columns(model.inputs, CategoricalColumn), select_columns(model.outputs, CategoricalColumn)


def bind_symbols(
    data: Any,
    inputs: Sequence[CategoricalColumn],
    outputs: Sequence[CategoricalColumn],
    mapping: Mapping[str, str],
    options: ReadOptions,
) -> BoundRows:
    """Return the codes of a state machine's `inputs` and `outputs` in `data`, as `mapping` renames them.

    `data` is a path, which is read under `options`, or a frame, a mapping or an array.
    """
    if isinstance(data, str | PathLike):
        with translate_read_errors(data):
            rows = np.array(
                list(parse_symbol_rows(read_lines(Path(data), options), inputs, outputs, mapping, options))
            )
    else:
        names = [column.name for column in (*inputs, *outputs)]
        validate_mapping(mapping, names)
        renamed = resolve_mapping(mapping, names)
        data_inputs, data_outputs = (
            [structs.replace(c, name=renamed.get(c.name, c.name)) for c in side] for side in (inputs, outputs)
        )
        rows = np.hstack(gather_columns(data, data_inputs, data_outputs))
    return split_symbol_codes(rows, len(inputs), len(outputs))


def split_symbol_codes(rows: ArrayLike, input_count: int, output_count: int) -> BoundRows:
    """Split `rows` of codes into `input_count` inputs and `output_count` targets, as one segment."""
    inputs, targets = np.split(np.reshape(rows, (-1, input_count + output_count)), [input_count], axis=1)
    order = np.arange(len(inputs))
    return BoundRows(
        inputs, targets, tuple(map(bool, np.isfinite(targets).any(axis=0).flat)), order == 0, order
    )
