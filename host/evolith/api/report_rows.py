"""The rows that a report plots, and whether the saved weights were fitted to them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from evolith.api.sources import bind_data
from evolith.api.training_files import find_training_files, identify_files
from evolith.arrays import Flags, Floats, Indices
from evolith.data.binding import BoundRows
from evolith.data.tasks import TASK_NAMES
from evolith.model import Model, Operation
from evolith.model.dynamics import compute_segment_offsets
from evolith.model.sources import ReadOptions, name_sources
from evolith.report.formatting import join_names

if TYPE_CHECKING:
    from evolith.data.dataset import Dataset

_FITTED_NOTE = "The saved weights were fitted to {}, so the plots understate the error on new rows."
_NOT_FITTED_NOTE = "The saved weights were not fitted to these rows."


class PlottedRows(NamedTuple):
    """The rows of some tables, each of which restarts a series."""

    names: Sequence[str]
    parts: Sequence[BoundRows]
    description: str
    fit_note: str
    """A sentence that says whether the saved weights were fitted to these rows."""
    all_rows: BoundRows | None = None
    """The whole dataset, if `parts` has only its held-out rows."""

    def concatenate_parts(self) -> BoundRows:
        """Return all `parts` as one table, each in time order."""
        if len(self.parts) == 1:
            return self.parts[0]
        ordered = (part.get_ordered_rows() for part in self.parts)
        return _create_bound_rows(*map(np.concatenate, zip(*ordered, strict=True)))


def _create_bound_rows(inputs: Floats, targets: Floats, segment_starts: Flags) -> BoundRows:
    return BoundRows(inputs, targets, (True,) * targets.shape[1], segment_starts, np.arange(len(inputs)))


def bind_sources(
    model: Model, sources: Sequence[Any], mapping: Mapping[str, str] | None, read_options: ReadOptions
) -> PlottedRows:
    """Return every row of `sources` for `model`, read with `mapping` and `read_options`."""
    names = name_sources(sources)
    parts = [bind_data(model, source, mapping, read_options) for source in sources]
    digests = [{file.sha256 for file in identify_files([source])} for source in sources]
    training_digests, test_digests = (
        {file.sha256 for file in files} for files in (model.origin.training_files, model.origin.test_files)
    )
    if fitted_names := [name for name, d in zip(names, digests, strict=True) if d & training_digests]:
        fit_note = _FITTED_NOTE.format(join_names(fitted_names))
    elif all(digest & test_digests for digest in digests):
        fit_note = _NOT_FITTED_NOTE
    else:
        fit_note = (
            "This is not a recorded training file, but any rows that it shares with the training data "
            "understate the error."
        )
    return PlottedRows(names, parts, join_names(names), fit_note)


def find_recorded_rows(model: Model, directories: Sequence[Path]) -> PlottedRows | None:
    """Return the held-out rows of `model` from its task, or from its files if `directories` have them.

    If the held-out rows cannot be identified, return all rows of the files that are found.
    """
    origin = model.origin
    paths, test_paths = (
        find_training_files(f, directories) for f in (origin.training_files, origin.test_files)
    )
    has_dataset = origin.task in TASK_NAMES or (paths and len(test_paths) == len(origin.test_files))
    # A model from a version 1 file has no row count, and its rows were selected by other rules.
    is_split_known = origin.task or (model.evaluation and model.evaluation.training_rows)
    if has_dataset and is_split_known and not model.program.shows_state:
        from evolith.api.datasets import reload_dataset

        return _select_held_out_rows(model, reload_dataset(model, paths, test_paths))
    sources = test_paths or paths
    return bind_sources(model, sources, None, origin.read_options) if sources else None


def _select_held_out_rows(model: Model, dataset: Dataset) -> PlottedRows:
    """Return the rows of `dataset` on which `model` was evaluated, or all rows if none were held out."""
    from evolith.modular.problem import find_held_out_rows

    names = dataset.file_names or (model.origin.task or "the data",)
    rows = find_held_out_rows(model, dataset)
    is_held_out = bool(len(rows))
    rows = _add_history_rows(model, dataset, rows) if is_held_out else np.arange(len(dataset.targets))
    segment_starts = dataset.segment_starts[rows]
    if model.program.observed:
        segment_starts |= np.diff(rows, prepend=-2) > 1
    file_indices = np.zeros_like(rows) if dataset.file_indices is None else dataset.file_indices[rows]
    order = np.argsort(file_indices, kind="stable")
    indices, first_rows = np.unique(file_indices[order], return_index=True)
    parts = [
        _create_bound_rows(dataset.inputs[rows[part]], dataset.targets[rows[part]], segment_starts[part])
        for part in np.split(order, first_rows[1:])
    ]
    names = tuple(names[index] for index in indices)
    if not is_held_out:
        return PlottedRows(names, parts, join_names(names), _FITTED_NOTE.format("these rows"))
    is_refitted = model.evaluation and model.evaluation.refitted
    fit_note = _FITTED_NOTE.format("these rows after their evaluation") if is_refitted else _NOT_FITTED_NOTE
    all_rows = _create_bound_rows(dataset.inputs, dataset.targets, dataset.segment_starts)
    return PlottedRows(names, parts, f"the held-out record in {join_names(names)}", fit_note, all_rows)


def _add_history_rows(model: Model, dataset: Dataset, rows: Indices) -> Indices:
    """Return `rows` of `dataset`, and the earlier rows that `model` reads to predict them."""
    mode = model.resolve_mode()
    lengths = np.minimum(
        compute_segment_offsets(dataset.segment_starts)[rows], model.dynamics.lags + mode.horizon - 1
    )
    row_count = len(dataset.targets) + 1
    changes = np.bincount(rows - lengths, minlength=row_count) - np.bincount(rows + 1, minlength=row_count)
    return np.flatnonzero(np.cumsum(changes))


def decode_test_vectors(model: Model) -> BoundRows:
    """Return the test vectors of `model` as rows in the user's units."""
    rows: list[Floats] = []
    segment_starts, was_reset = [], True
    for operation, codes in (vector.request for vector in model.vectors):
        if operation == Operation.STEP:
            rows.append(np.append(codes, np.full(len(model.outputs), np.nan)))
            segment_starts.append(was_reset)
        elif operation == Operation.OBSERVE and rows:
            rows[-1][len(model.inputs) :] = codes
        was_reset = operation == Operation.RESET
    columns = (*model.inputs, *model.outputs)
    values = np.reshape(rows, (-1, len(columns)))
    for column, column_values in zip(columns, values.T, strict=True):
        is_present = np.isfinite(column_values)
        column_values[is_present] = column.decode_codes(column_values[is_present].astype(np.int64))
    inputs, targets = np.hsplit(values, [len(model.inputs)])
    return _create_bound_rows(inputs, targets, np.array(segment_starts, bool))
