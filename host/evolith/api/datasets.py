"""The dataset and the dynamics that the sources and options of `evolve` describe."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from evolith.api.sources import load_table, select_read_options
from evolith.api.training_files import identify_files
from evolith.data.binding import validate_period, validate_units
from evolith.data.columns import Table
from evolith.data.dataset import Dataset, prepare_dataset
from evolith.data.tasks import TASK_NAMES, build_task_dataset
from evolith.errors import InputError, require
from evolith.model import Autoregressive, Model, Stateless
from evolith.model.sources import MissingCodes
from evolith.options import COLUMN_OPTIONS, EvolveOptions
from evolith.progress import Progress


def load_dataset(
    options: EvolveOptions, task_name: str | None, previous: Model | None
) -> tuple[Dataset, Stateless | Autoregressive]:
    """Read the sources in `options`, or generate `task_name`. The columns are those of any `previous`."""
    require(
        options.unspecified is None,
        f"`unspecified={options.unspecified!r}` applies to a state machine, but the source is a table",
    )
    series, read_options = _resolve_series(options, previous), select_read_options(options)
    if task_name:
        require(
            COLUMN_OPTIONS.isdisjoint(options.table_option_names),
            f"{task_name} is a built-in task, with fixed columns; got {options.format_table_options()}",
        )
        dataset = build_task_dataset(task_name)
    else:
        _reject_test_sources_in_training(options)
        tables, test_tables = (
            [load_table(s, read_options) for s in side] for side in (options.sources, options.test)
        )
        if previous:
            dataset = _prepare_for_adaptation(previous, tables, test_tables, options)
        else:
            dataset = prepare_dataset(
                tables,
                targets=options.target,
                inputs=options.inputs,
                ignore=options.ignore,
                missing=options.missing,
                series=series is not None,
                group=options.group,
                test_tables=test_tables,
            )
    if previous:
        expected = [column.name for column in (*previous.inputs, *previous.outputs)]
        actual = [*dataset.input_names, *dataset.target_names]
        require(actual == expected, f"`adapt` needs the old model's columns {expected}, got {actual}")
    _log_dataset(dataset, Progress(options.progress))
    if series is None:
        return dataset, Stateless()
    return dataset, msgspec.structs.replace(series, period_seconds=dataset.period_seconds)


def reload_dataset(model: Model, paths: Sequence[Path], test_paths: Sequence[Path] = ()) -> Dataset:
    """Return the dataset that `model` was evolved on, from `paths` and `test_paths`, or from its task."""
    origin = model.origin
    if origin.task in TASK_NAMES:
        return build_task_dataset(origin.task)
    tables, test_tables = (
        [load_table(path, origin.read_options) for path in side] for side in (paths, test_paths)
    )
    return _prepare_like(model, tables, test_tables, origin.missing, origin.group)


def _reject_test_sources_in_training(options: EvolveOptions) -> None:
    digests = (
        {file.sha256 for source in options.sources for file in identify_files([source])}
        if options.test
        else ()
    )
    for source in options.test:
        is_copy = any(file.sha256 in digests for file in identify_files([source]))
        if is_copy or any(source is other for other in options.sources):
            name = source if is_copy else "a table"
            raise InputError(f"`test` must be data that is not trained on, but {name} is also a source")


def _resolve_series(options: EvolveOptions, previous: Model | None) -> Autoregressive | None:
    lags, horizon, free_run = options.lags, options.horizon, options.free_run
    if previous:
        old_dynamics = previous.dynamics if isinstance(previous.dynamics, Autoregressive) else None
        require(
            lags in (None, old_dynamics and old_dynamics.lags),
            f"`adapt` keeps the old model's {previous.dynamics.lags} lags; remove `lags={lags}`",
        )
        if old_dynamics and not (horizon or free_run):
            return old_dynamics
        lags = old_dynamics.lags if old_dynamics else None
    if lags is None:
        mode = f"horizon={horizon}" if horizon else "free_run=True"
        require(not (horizon or free_run), f"`{mode}` applies to a series; give `lags` too")
        return None
    return Autoregressive(lags, horizon or 1, free_run)


def _prepare_for_adaptation(
    previous: Model, tables: Sequence[Table], test_tables: Sequence[Table], options: EvolveOptions
) -> Dataset:
    require(not previous.is_categorical, "`adapt` takes a table or series model, got a state machine")
    require(
        not (options.inputs or options.ignore),
        f"`adapt` keeps the old columns; remove `inputs` or `ignore`: {options.inputs or options.ignore}",
    )
    targets = [column.name for column in previous.outputs]
    if options.target and sorted(_find_names(tables[0], options.target)) != sorted(
        _find_names(tables[0], targets)
    ):
        raise InputError(f"`adapt` keeps the old model's targets, {', '.join(targets)}; remove `target`")
    for table in (*tables, *test_tables):
        validate_units(table, previous, {})
    old_group = previous.origin.group
    group = options.group or (
        old_group if old_group and all(t.find_column(old_group) for t in tables) else None
    )
    dataset = _prepare_like(previous, tables, test_tables, options.missing or previous.origin.missing, group)
    validate_period(previous.dynamics.period_seconds, dataset.period_seconds, "the data")
    return dataset


def _prepare_like(
    model: Model,
    tables: Sequence[Table],
    test_tables: Sequence[Table],
    missing: MissingCodes,
    group: str | None,
) -> Dataset:
    """Select the columns of `model`, in its order and under its names."""
    inputs, targets = (tuple(column.name for column in side) for side in (model.inputs, model.outputs))
    names_in_table = _find_names(tables[0], (*inputs, *targets))[: len(inputs)]
    dataset = prepare_dataset(
        tables,
        targets=targets,
        inputs=inputs,
        missing=missing,
        series=bool(model.program.observed),
        group=group,
        test_tables=test_tables,
    )
    order = [dataset.input_names.index(name) for name in names_in_table]
    return replace(dataset, input_names=inputs, target_names=targets, inputs=dataset.inputs[:, order])


def _find_names(table: Table, names: Sequence[str]) -> list[str]:
    return [table.get_column(name, "; `adapt` needs each of the old model's columns").name for name in names]


def _log_dataset(dataset: Dataset, progress: Progress) -> None:
    progress.log_message(f"targets: {', '.join(dataset.target_names)}")
    progress.log_message(f"inputs: {', '.join(dataset.input_names) or 'none but the past targets'}")
    for name, reason in dataset.excluded_columns.items():
        progress.log_message(f"set aside: {name} ({reason})")
    dropped = (
        f", after dropping {dataset.dropped_row_count:,} that miss a value"
        if dataset.dropped_row_count
        else ""
    )
    progress.log_message(f"rows: {len(dataset.targets):,}{dropped}")
