"""Which rows are held out from the search, and the folds for cross-validation around it and within it."""

from dataclasses import dataclass

import numpy as np

from evolith.arrays import Flags, Indices, Singles
from evolith.data.dataset import Dataset
from evolith.model.metadata import HoldoutMethod
from evolith.modular import duplicates
from evolith.modular.duplicates import MIN_REDUNDANCY, count_units, label_by_first_row

_HELD_OUT_FRACTION = 0.15
_MAX_HELD_OUT_ROWS = 20_000
_FOLD_COUNT = 5
_MIN_ROWS = 7
# With fewer units than these, one held-out part is too small, and the search is cross-validated.
_MIN_INDEPENDENT_UNITS = 600
_MIN_NAMED_UNITS = 200
_MIN_TIME_ORDERED_UNITS = 200
# Without a file that has more of the rows than this, too few would remain to train on.
_MAX_FILE_FRACTION = 0.9
# Two files or groups are one unit if this fraction of the rows of one have a duplicate in the other.
_MIN_SHARED_FRACTION = 0.25
_SWEEP_BLOCK_COUNT = 40
_MAX_SWEEP_INPUTS = 3
_INTERVAL_BLOCK_COUNT = 8


@dataclass(frozen=True)
class Split:
    """The usable rows of a dataset, by purpose."""

    search_rows: Indices
    held_out_rows: Indices
    """Empty under cross-validation."""
    final_rows: Indices
    """The rows that the final weights are fitted to: all but those of a test set."""
    method: HoldoutMethod | None
    """What is held out as a whole, or None if nothing is."""
    folds: tuple[Indices, ...]
    """Under cross-validation, the rows that each fold holds out."""
    units: Indices
    """For each row of the dataset, its file, group or set of duplicates."""
    has_named_units: bool
    """Whether `units` are files or groups."""
    redundancy: float
    """The number of repeated readings that are equivalent to one independent row."""

    @property
    def evaluated_rows(self) -> Indices:
        """The sorted rows on which errors are reported."""
        return np.sort(np.concatenate([self.held_out_rows, *self.folds]))


def split_rows(
    dataset: Dataset, rows: Indices, is_series: bool, is_time_ordered: bool, hold_out: bool, seed: int
) -> Split:
    """Split `rows` of `dataset`, holding out its test rows if it has any.

    Otherwise, if `hold_out`, hold out whole units: groups, files, stretches of time if `is_time_ordered`, or
    sets of duplicates drawn with `seed`. If `is_series`, equal rows differ in history and are no duplicates.
    """
    is_test = rows >= len(dataset.targets) - dataset.test_row_count
    final_rows = rows[~is_test]
    measured = final_rows[final_rows >= dataset.rehearsal_row_count]
    method, units, redundancy = _find_units(dataset, measured, is_series)
    has_named_units = method in ("groups", "files")
    all_units = np.arange(len(dataset.targets))
    all_units[measured] = measured[units]
    held_out_rows, folds = rows[is_test], list[Indices]()

    if dataset.test_row_count:
        method = "test"
        test_units = _find_units(dataset, held_out_rows, is_series)[1]
        all_units[held_out_rows] = held_out_rows[test_units]
    elif hold_out and len(measured) >= _MIN_ROWS:
        count = min(int(len(measured) * _HELD_OUT_FRACTION), _MAX_HELD_OUT_ROWS)
        is_repeated = redundancy >= MIN_REDUNDANCY
        if is_time_ordered and not has_named_units and (dataset.is_chronological or not is_repeated):
            # A log revisits its states, so a set of duplicates moves as a whole only if it is a repetition.
            times = units if is_repeated else np.arange(len(measured))
            is_sweep = not is_series and _is_sweep(dataset, measured)
            if is_sweep or (not is_series and count_units(times) < _MIN_TIME_ORDERED_UNITS):
                blocks = _assign_blocks(times, _SWEEP_BLOCK_COUNT if is_sweep else _FOLD_COUNT)
                method, folds = "blocks", _collect_folds(measured, blocks % _FOLD_COUNT)
            else:
                method, held_out_rows = "latest", measured[times >= min(len(times) - count, int(times.max()))]
        elif count_units(units) >= (_MIN_NAMED_UNITS if has_named_units else _MIN_INDEPENDENT_UNITS):
            if has_named_units or is_repeated:
                count = int(len(measured) * _HELD_OUT_FRACTION)  # a cap on rows would leave few units
            held_out_rows = measured[np.random.default_rng(seed).permutation(len(measured))[units] < count]
        elif not has_named_units and dataset.inputs.shape[1] == 1 and _is_sweep(dataset, measured):
            folds = _collect_folds(measured, _interleave_sweep(dataset, measured, units))
        else:
            folds = _collect_folds(measured, _balance_folds(units, seed))
    return Split(
        np.setdiff1d(final_rows, held_out_rows, assume_unique=True),
        held_out_rows,
        final_rows,
        method if len(held_out_rows) or folds else None,
        tuple(folds),
        all_units,
        has_named_units,
        redundancy,
    )


def _find_units(dataset: Dataset, rows: Indices, is_series: bool) -> tuple[HoldoutMethod, Indices, float]:
    """Return the kind of unit in `rows`, the index in `rows` of each unit's first row, and the redundancy."""
    sets, redundancy = np.arange(len(rows)), 1.0
    if len(rows) < 2:
        return "random", sets, redundancy
    inputs, targets = dataset.inputs[rows], dataset.targets[rows]
    if not is_series:
        sets = duplicates.find_duplicate_sets(inputs, targets)
        redundancy = duplicates.estimate_redundancy(inputs, targets, sets)
    named: tuple[tuple[HoldoutMethod, Indices | None, float], ...] = (
        ("groups", dataset.group_indices, 1.0),
        ("files", dataset.file_indices, _MAX_FILE_FRACTION),
    )
    for method, labels, max_fraction in named:
        if labels is None:
            continue
        units = _merge_overlapping_units(label_by_first_row(labels[rows]), sets)
        if np.bincount(units).max() < max_fraction * len(rows):
            if not is_series:
                redundancy = max(redundancy, duplicates.estimate_redundancy(inputs, targets, units))
            return method, units, redundancy
    return "duplicates" if count_units(sets) < len(rows) else "random", sets, redundancy


def _merge_overlapping_units(units: Indices, sets: Indices) -> Indices:
    """Join those `units` that share duplicate `sets`, unless most do, as devices at the same setpoints."""
    pairs, counts = np.unique(units * len(units) + units[sets], return_counts=True)
    first, second = np.divmod(pairs, len(units))
    is_shared = counts >= _MIN_SHARED_FRACTION * np.bincount(units)[first]
    merged = duplicates.connect_pairs(first[is_shared], second[is_shared], len(units))[units]
    return label_by_first_row(merged) if count_units(merged) >= max(count_units(units) / 2, 2) else units


def _is_sweep(dataset: Dataset, rows: Indices) -> bool:
    """Return whether `dataset` has few inputs, one of which rises or falls throughout `rows`."""
    return dataset.inputs.shape[1] <= _MAX_SWEEP_INPUTS and any(
        abs(np.corrcoef(np.unique(column, return_inverse=True)[1], np.arange(len(rows)))[0, 1]) > 0.98
        for column in dataset.inputs[rows].T
        if np.ptp(column)
    )


def _interleave_sweep(dataset: Dataset, rows: Indices, units: Indices) -> Indices:
    """Return the fold of each of `rows`, or -1 for the two `units` at the ends of the only input's range."""
    ranks = np.unique(dataset.inputs[rows[units], 0], return_inverse=True)[1]
    is_end: Flags = ((ranks == 0) | (ranks == ranks.max())) & (ranks.max() >= _MIN_ROWS - 1)
    return np.where(is_end, -1, ranks % _FOLD_COUNT)


def _balance_folds(units: Indices, seed: int) -> Indices:
    """Return the fold of each row, dealing whole `units` by size, and in the order of `seed` among equals."""
    _, inverse, sizes = np.unique(units, return_inverse=True, return_counts=True)
    order = np.lexsort([np.random.default_rng(seed).permutation(len(sizes)), -sizes])
    return np.argsort(order)[inverse] % _FOLD_COUNT


def _collect_folds(rows: Indices, folds: Indices) -> list[Indices]:
    parts = [rows[folds == fold] for fold in range(_FOLD_COUNT)]
    return [part for part in parts if 0 < len(part) < len(rows)]


def _assign_blocks(times: Indices, block_count: int) -> Indices:
    """Return which of `block_count` consecutive blocks of about equal size each of `times` is in."""
    return np.searchsorted(np.sort(times), times) * min(block_count, len(times)) // len(times)


def assign_search_folds(split: Split, rows: Indices, is_time_ordered: bool) -> Indices | None:
    """Return the fold of each of the measured `rows` within the search, or None if they are independent.

    A fold has whole units of `split`, or else, if `is_time_ordered`, a stretch of time.
    """
    if split.has_named_units or split.redundancy >= MIN_REDUNDANCY:
        units = split.units[rows]
        if count_units(units) >= 3:
            is_blocked = is_time_ordered and not split.has_named_units
            folds = _assign_blocks(units, _FOLD_COUNT) if is_blocked else _balance_folds(units, 0)
            return np.unique(folds, return_inverse=True)[1]
    if not is_time_ordered or len(rows) < 10 * _FOLD_COUNT:
        return None
    return np.argsort(np.argsort(rows, kind="stable")) * _FOLD_COUNT // len(rows)


def assign_independent_units(split: Split, rows: Indices, is_time_ordered: bool) -> Indices:
    """Return labels for the held-out `rows` of `split`, such that errors with other labels are independent.

    If `is_time_ordered`, they are stretches of time, unless the rows are in several files or groups.
    """
    units = split.units[rows]
    unit_count = count_units(units)
    if split.method == "test":
        is_blocked = is_time_ordered and unit_count > len(rows) / 2
    else:
        is_blocked = split.method in ("latest", "blocks")
    return _assign_blocks(rows, _INTERVAL_BLOCK_COUNT) if is_blocked or unit_count < 2 else units


def is_autocorrelated(columns: Singles) -> bool:
    """Return whether all `columns`, [column, row], drift slowly up and down, as in an undated log.

    A sweep or a sorted table also changes slowly, but crosses its mean only a few times.
    """
    centered = columns - columns.mean(axis=1, keepdims=True)
    is_smooth = np.square(np.diff(centered)).sum(axis=1) < 0.2 * np.square(centered).sum(axis=1)
    return bool(is_smooth.all() and (np.diff(centered > 0).sum(axis=1) >= 10).all())
