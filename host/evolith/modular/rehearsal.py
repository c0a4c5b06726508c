"""Rehearsal: synthetic rows that keep what an adapted model knew where the new rows are absent."""

from copy import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import betainc, betaincinv

from evolith.arrays import Flags, Floats
from evolith.data.dataset import Dataset
from evolith.model import Model
from evolith.model.columns import NumericColumn, select_columns
from evolith.model.dynamics import PredictionMode
from evolith.model.metadata import Retention
from evolith.modular.genome import read_genome

# An interval without new rows is a gap if it held this fraction of the old rows, at an end or in between,
_MIN_END_GAP = 0.15
_MIN_INTERIOR_GAP = 0.4
# and if a sparse sample of the old distribution would leave it empty with at most this probability.
_GAP_SIGNIFICANCE = 0.01
# This fraction of a gap next to the new rows is not rehearsed, so that a drift is not a discontinuity.
_TRANSITION_FRACTION = 0.03
# A gap spans at least this fraction of the old range.
_MIN_GAP_SPAN = 0.02
_MAX_DISCRETE_LEVELS = 10
_MIN_ROW_COUNT = 200
_MAX_ROW_COUNT = 20_000
_RETENTION_ROW_COUNT = 2_000
_RUN_LENGTH = 300
_MIN_RUN_COUNT = 4
_WARM_UP_STEPS = 100


class _InputDistribution(NamedTuple):
    """A beta distribution over an input's training range, with its training mean and variance."""

    column: NumericColumn
    low_code: float
    high_code: float
    alpha: float
    beta: float

    def compute_probabilities(self, codes: Floats) -> Floats:
        """Return the cumulative probability at each of `codes`."""
        fractions = (codes - self.low_code) / (self.high_code - self.low_code)
        return np.asarray(betainc(self.alpha, self.beta, np.clip(fractions, 0, 1)))

    def compute_quantiles(self, probabilities: Floats) -> Floats:
        """Return the value at each of the cumulative `probabilities`."""
        codes = self.low_code + betaincinv(self.alpha, self.beta, probabilities) * (
            self.high_code - self.low_code
        )
        return self.column.decode_codes(np.round(codes).astype(np.int64))


class _Gap(NamedTuple):
    """An interval of one input's old distribution, in cumulative probability, that has no new row."""

    input_index: int
    low: float
    high: float


class _SyntheticRows(NamedTuple):
    inputs: Floats
    targets: Floats
    segment_starts: Flags


def prepend_rehearsal_rows(dataset: Dataset, previous: Model, seed: int) -> Dataset:
    """Return `dataset` after rows that `previous` labels, drawn with `seed` where `dataset` has none."""
    row_count = min(max(len(dataset.targets) - dataset.test_row_count, _MIN_ROW_COUNT), _MAX_ROW_COUNT)
    rows = _generate_rows(previous, dataset, row_count, np.random.default_rng([seed, 1]))
    if rows is None:
        return dataset
    count, files, groups = len(rows.targets), dataset.file_indices, dataset.group_indices
    return replace(
        dataset,
        inputs=np.vstack([rows.inputs, dataset.inputs]),
        targets=np.vstack([rows.targets, dataset.targets]),
        segment_starts=np.r_[rows.segment_starts, True, dataset.segment_starts[1:]],
        file_indices=None if files is None else np.r_[np.zeros(count, np.int64), files],
        group_indices=None if groups is None else np.r_[groups.max() + 1 + np.arange(count), groups],
        rehearsal_row_count=count,
    )


def measure_retention(previous: Model, model: Model, dataset: Dataset) -> tuple[Retention, ...]:
    """Return how far `model` is from `previous` on the old range where `dataset` has no measured row.

    The result is empty if `dataset` covers that range. A series is compared in the mode of `model`.
    """
    rows = _generate_rows(previous, dataset, _RETENTION_ROW_COUNT, np.random.default_rng(0))
    if rows is None:
        return ()
    changes = model.predictor.predict(*rows, mode=model.dynamics.default_mode).values - rows.targets
    changes = np.abs(changes[np.isfinite(changes).all(axis=1)])
    return tuple(
        Retention(name, len(change), float(np.sqrt(np.mean(change**2))), float(change.max()))
        for name, change in zip(dataset.target_names, changes.T, strict=True)
        if len(change)
    )


def _generate_rows(
    previous: Model, dataset: Dataset, row_count: int, rng: Generator
) -> _SyntheticRows | None:
    """Return about `row_count` rows of `previous` in the gaps of `dataset`, or None if it has no gap."""
    distributions = _estimate_distributions(previous)
    new_inputs = dataset.inputs[dataset.rehearsal_row_count : len(dataset.inputs) - dataset.test_row_count]
    gaps = _find_gaps(distributions, new_inputs)
    if not gaps:
        return None
    lags = previous.dynamics.lags
    scored_length = _RUN_LENGTH + lags + previous.dynamics.default_mode.horizon
    run_length = _WARM_UP_STEPS + lags + scored_length if lags else 1
    run_count = max(row_count // scored_length, _MIN_RUN_COUNT) if lags else row_count

    # Each run has one input in one of its gaps, and the others anywhere in their old distribution.
    probabilities = rng.random((run_count, run_length, len(distributions)))
    if lags:
        probabilities = np.stack([_hold_levels(run, rng) for run in probabilities])
    widths = np.cumsum([gap.high - gap.low for gap in gaps])
    gap_indices = np.searchsorted(widths, (np.arange(run_count) + 0.5) / run_count * widths[-1])
    for gap_index, (input_index, low, high) in enumerate(gaps):
        selected = (gap_indices == gap_index, slice(None), input_index)
        probabilities[selected] = low + (high - low) * probabilities[selected]
    inputs = np.column_stack(
        [d.compute_quantiles(probabilities[..., index].ravel()) for index, d in enumerate(distributions)]
    )

    outputs = select_columns(previous.outputs, NumericColumn)
    low_outputs, high_outputs = np.transpose([c.decode_codes(np.array(c.limits)) for c in outputs])
    steps = np.tile(np.arange(run_length), run_count)
    initial_outputs = np.tile((low_outputs + high_outputs) / 2, (len(inputs), 1))
    targets = previous.predictor.predict(
        inputs, initial_outputs, steps == 0, mode=PredictionMode(free_run=lags > 0)
    ).values
    # An output outside its training range comes from a combination of inputs that was never trained on.
    is_kept = steps >= (run_length - scored_length if lags else 0)
    for column, values in zip(outputs, targets.T, strict=True):
        low_code, high_code = column.estimate_training_range()
        codes, margin = column.round_to_codes(values), 0.1 * (high_code - low_code)
        is_kept &= np.isfinite(values) & (codes >= low_code - margin) & (codes <= high_code + margin)
    if not is_kept.any():
        return None
    segment_starts = ~np.r_[False, is_kept[:-1]]
    return _SyntheticRows(inputs[is_kept], targets[is_kept], segment_starts[is_kept])


def _hold_levels(levels: Floats, rng: Generator) -> Floats:
    """Return `levels`, [step, input], each held for 1 to 60 steps, to excite fast and slow dynamics."""
    hold_steps = np.exp(rng.uniform(0, np.log(60), levels.shape)).astype(np.int64)
    return np.column_stack(
        [
            np.repeat(column, holds)[: len(levels)]
            for column, holds in zip(levels.T, hold_steps.T, strict=True)
        ]
    )


def _estimate_distributions(model: Model) -> list[_InputDistribution]:
    standardization = read_genome(model, model.design).standardization
    distributions = []
    for column, (mean, std) in zip(
        select_columns(model.inputs, NumericColumn), standardization, strict=False
    ):
        low, high = column.estimate_training_range()
        high = max(high, low + 1)
        center = float(np.clip(((mean - column.offset) / column.scale - low) / (high - low), 0.01, 0.99))
        concentration = max(center * (1 - center) / (std / column.scale / (high - low)) ** 2 - 1, 0.01)
        distributions.append(
            _InputDistribution(column, low, high, center * concentration, (1 - center) * concentration)
        )
    return distributions


def _find_gaps(distributions: list[_InputDistribution], new_inputs: Floats) -> list[_Gap]:
    """Return the intervals of `distributions` that `new_inputs`, [row, input], do not cover."""
    gaps, row_count = [], len(new_inputs)
    for input_index, (distribution, values) in enumerate(zip(distributions, new_inputs.T, strict=True)):
        # A value covers its whole code, and so a level of a flag covers all of that level's probability.
        codes = np.unique(distribution.column.round_to_codes(values))
        lows = np.r_[0, distribution.compute_probabilities(codes + 0.5)]
        highs = np.r_[distribution.compute_probabilities(codes - 0.5), 1]
        spans = np.diff(np.r_[distribution.low_code, codes, distribution.high_code]) / (
            distribution.high_code - distribution.low_code
        )
        for index in np.flatnonzero(highs - lows >= _MIN_END_GAP):
            low, high, is_interior = float(lows[index]), float(highs[index]), 0 < index < len(codes)
            width = high - low
            # Neither the space between a discrete column's levels nor the rounding of its range is a gap.
            if (is_interior and len(codes) <= _MAX_DISCRETE_LEVELS) or spans[index] < _MIN_GAP_SPAN:
                continue
            probability = (1 - width) ** row_count
            if is_interior:
                probability = row_count * (1 - width) ** (row_count - 1) if width >= _MIN_INTERIOR_GAP else 1
            if probability * len(distributions) <= _GAP_SIGNIFICANCE:
                margin = _TRANSITION_FRACTION * width
                gaps.append(
                    _Gap(input_index, low + margin * (index > 0), high - margin * (index < len(codes)))
                )
    return gaps
