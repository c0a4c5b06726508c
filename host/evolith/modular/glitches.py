"""Isolated extreme values, which must neither set a column's scale nor steer the fit.

A value is a suspect if it, or its row's residual in a robust regression, is an outlier of the tail that the
other rows follow. A suspect is a glitch unless it persists in time or the other columns explain it.
"""

import numpy as np

from evolith.arrays import Flags, Floats, Indices
from evolith.data.dataset import Dataset

_MIN_ROW_COUNT = 20
# If more of the rows than this fraction are extreme, they are part of the distribution.
_MAX_OUTLIER_FRACTION = 0.03
# An outlier is this improbable in a power-law tail, and this many times as far out as the farthest inlier.
_TAIL_PROBABILITY = 0.003
_MIN_GAP_RATIO = 2.0
_MIN_TAIL_LENGTH, _MAX_TAIL_LENGTH = 8, 100
_MAX_DISCRETE_LEVELS = 10
# A residual below this fraction of the target's range does not matter to the fit.
_MIN_RESIDUAL_FRACTION = 0.1
# Another row supports a suspect if it deviates in the same direction by this fraction as much.
_SUPPORT_FRACTION = 0.2
_MIN_EVENT_ROWS = 3
# At the end of an input's range, a residual of up to this many ranges of the target may be real.
_MAX_END_RESIDUAL = 5
_MAX_FIT_ROWS = 10_000
_MAX_TERM_COUNT = 100


def find_glitches(dataset: Dataset, lags: int) -> Flags:
    """Return a mask of the training rows of `dataset`, a series if it has `lags`, that hold a glitch."""
    is_glitch = np.zeros(len(dataset.targets), bool)
    rows = slice(dataset.rehearsal_row_count, len(is_glitch) - dataset.test_row_count)
    if rows.stop - rows.start >= _MIN_ROW_COUNT:
        detector = _GlitchDetector(
            [*dataset.inputs[rows].T, *dataset.targets[rows].T],
            len(dataset.input_names),
            lags,
            lags > 0 or dataset.is_chronological,
        )
        is_glitch[rows] = detector.find_glitches()
    return is_glitch


def _find_outliers(distances: Floats) -> Flags:
    """Return a mask of the `distances` that lie beyond both a gap and the extrapolated tail of the others."""
    ranked = np.sort(distances[distances > 0])[::-1]
    max_count = max(int(_MAX_OUTLIER_FRACTION * len(ranked)), 2)
    gaps = np.flatnonzero(ranked[:-1] >= _MIN_GAP_RATIO * ranked[1:])
    for gap in gaps[gaps < max_count][::-1]:
        tail = ranked[gap + 1 : gap + 1 + min(max(len(ranked) // 5, _MIN_TAIL_LENGTH), _MAX_TAIL_LENGTH)]
        if len(tail) < _MIN_TAIL_LENGTH:
            continue
        # Hill's estimate of the tail's exponent, plus two standard errors.
        exponent = np.log(tail[:-1] / tail[-1]).mean() * (1 + 2 * len(tail) ** -0.5)
        if np.log(ranked[gap] / tail[0]) > -exponent * np.log(_TAIL_PROBABILITY):
            return np.asarray(distances >= ranked[gap])
    return np.zeros(len(distances), bool)


def _find_extremes(values: Floats, is_time_ordered: bool) -> Flags:
    """Return a mask of the outliers of the column `values`. A rare level of a discrete column is not one."""
    distances = np.abs(values - np.median(values))
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) > _MAX_DISCRETE_LEVELS:
        return _find_outliers(distances) | (is_time_ordered and _find_spikes(values))
    repeated = levels[counts > 1]
    if len(repeated) < 2:
        return np.zeros(len(values), bool)
    return np.asarray(distances > 20 * np.ptp(repeated))


def _find_spikes(values: Floats) -> Flags:
    """Return a mask of the brief outliers of the log `values`, which a long real event can mask."""
    smoothed = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(values, 2, "reflect"), 5), axis=1)
    is_spike = _find_outliers(np.abs(values - smoothed))
    low, high = values[~is_spike].min(), values[~is_spike].max()
    return np.asarray(np.abs(values - (low + high) / 2) > _MIN_GAP_RATIO * (high - low) / 2)


class _GlitchDetector:
    """Tests each suspect value of a table against its neighbors in time and against the other columns."""

    def __init__(self, columns: list[Floats], input_count: int, lags: int, is_time_ordered: bool) -> None:
        """Examine `columns`, `input_count` inputs and then the targets, each with `lags` earlier values."""
        self._input_count, self._row_count = input_count, len(columns[0])
        self._lags = min(lags, max(_MAX_TERM_COUNT // len(columns), 1), self._row_count // 10)
        self._is_extreme = np.array([_find_extremes(values, is_time_ordered) for values in columns])
        self._values = np.empty(self._is_extreme.shape)
        """[column, row], scaled so that the values that are not extreme span -1 to 1."""
        self._is_ordered = []
        for scaled, values, is_extreme in zip(self._values, columns, self._is_extreme, strict=True):
            low, high = values[~is_extreme].min(), values[~is_extreme].max()
            scaled[:] = (values - (low + high) / 2) / ((high - low) / 2 or 1.0)
            clipped = np.clip(scaled, -1, 1)
            self._is_ordered.append(is_time_ordered or np.mean(np.diff(clipped) ** 2) < 0.5 * clipped.var())
        sources = [(column, 0) for column in range(input_count)]
        sources += [(column, lag) for column in range(len(columns)) for lag in range(1, self._lags + 1)]
        self._source_columns, self._source_lags = np.array(sources).T
        is_usable = np.convolve(self._is_extreme.any(axis=0), np.ones(self._lags + 1))[: self._row_count] == 0
        usable_rows = np.flatnonzero(is_usable[self._lags :]) + self._lags
        self._fit_rows = usable_rows[:: len(usable_rows) // _MAX_FIT_ROWS + 1]

    def find_glitches(self) -> Flags:
        """Return a mask of the rows that hold a glitch."""
        has_extreme = self._is_extreme.any(axis=0)
        is_glitch = np.zeros(self._row_count, bool)
        if has_extreme.any():
            is_glitch = self._find_input_glitches()
        # A row that reads an extreme input is outside the domain of the regression.
        has_extreme_input = self._is_extreme[: self._input_count].any(axis=0)
        is_in_domain = np.convolve(has_extreme_input, np.ones(self._lags + 1))[: self._row_count] == 0
        for column in range(self._input_count, len(self._values)):
            is_glitch[self._find_target_glitches(column, is_in_domain)] = True
        return is_glitch

    def _gather_features(self, rows: Indices) -> Floats:
        """Return [row, feature] for `rows`: the inputs, and every column's earlier values."""
        source_rows = np.maximum(rows[:, None] - self._source_lags, 0)
        return np.asarray(self._values[self._source_columns, source_rows])

    def _build_terms(self, rows: Indices, is_polynomial: bool) -> Floats:
        """Return [row, term] for `rows`. If `is_polynomial`, add as many powers as the row count supports."""
        features = self._gather_features(rows)
        terms, clipped = [np.ones((len(rows), 1)), features], np.clip(features, -1, 1)
        count = features.shape[1]
        max_count = min(len(self._fit_rows) // 6, _MAX_TERM_COUNT) * is_polynomial
        if 3 * count <= max_count:
            terms += [clipped**2, clipped * clipped**2]
        if count * (count + 5) // 2 <= max_count:
            first, second = np.triu_indices(count, 1)
            terms.append(clipped[:, first] * clipped[:, second])
        return np.hstack(terms)

    def _fit_weights(self, column: int, is_polynomial: bool) -> Floats:
        """Return the weights of a regression of `column` with the Cauchy loss; zeros if rows are too few."""
        terms = self._build_terms(self._fit_rows, is_polynomial)
        targets, weights = self._values[column, self._fit_rows], np.zeros(terms.shape[1])
        row_weights = np.ones(len(terms))
        for _ in range(6 if len(terms) >= 3 * len(weights) else 0):
            weighted = terms.T * row_weights
            weights = np.linalg.solve(weighted @ terms + 1e-6 * np.eye(len(weights)), weighted @ targets)
            residuals = np.abs(targets - terms @ weights)
            row_weights = 1 / (1 + (residuals / (3 * np.quantile(residuals, 0.8) + 1e-4)) ** 2)
        return weights

    def _is_persistent(self, column: int, rows: Indices, deviations: Floats) -> Flags:
        """Return whether two rows close in time share the `deviations` of `column` at each of `rows`."""
        neighbors = rows[:, None] + np.array([-2, -1, 1, 2])
        values = self._values[column]
        fractions = 1 + (values.take(neighbors, mode="clip") - values[rows, None]) / deviations[:, None]
        is_supporting = (fractions > _SUPPORT_FRACTION) & (neighbors >= 0) & (neighbors < self._row_count)
        return np.asarray((is_supporting.sum(axis=1) >= 2) & self._is_ordered[column])

    def _find_input_glitches(self) -> Flags:
        """Return a mask of the rows with an extreme input that neither persists nor affects a target."""
        targets = range(self._input_count, len(self._values))
        regressions = [(target, self._fit_weights(target, is_polynomial=False)) for target in targets]
        is_glitch = np.zeros(self._row_count, bool)
        for column, values in enumerate(self._values[: self._input_count]):
            for sign in (-1, 1):
                rows = np.flatnonzero(self._is_extreme[column] & (sign * values > 1))
                if len(rows):
                    is_real = self._is_persistent(column, rows, values[rows] - sign)
                    for target, weights in regressions:
                        is_real |= self._has_effect(column, rows, target, weights)
                    is_glitch[rows[~is_real]] = True
        return is_glitch

    def _has_effect(self, column: int, rows: Indices, target: int, weights: Floats) -> Flags:
        """Return whether the extreme of `column` in each of `rows` shows in `target` or in another input.

        `weights` are the linear regression of `target`.
        """
        values = self._values[target]
        fit_residuals = values[self._fit_rows] - self._build_terms(self._fit_rows, False) @ weights
        noise = float(np.sqrt(np.mean(fit_residuals**2))) + 1e-4 if len(fit_residuals) else 1.0
        # In a series, the effect is measured at the lag with the largest weight.
        features = np.flatnonzero(self._source_columns == column)
        feature = features[np.abs(weights[1 + features]).argmax()]
        affected = np.minimum(rows + self._source_lags[feature], self._row_count - 1)
        extremes, center = self._values[column, rows], np.median(self._values[column])
        expected = weights[1 + feature] * (extremes - center)
        observed = values[affected] - self._build_terms(affected, False) @ weights + expected
        edge_effect = weights[1 + feature] * (np.sign(extremes) - center)

        # No input within its usual range would have an effect this large.
        is_large = np.abs(observed) > np.abs(weights[1 + feature]) * (1 + abs(center)) + 4 * noise
        has_effect = is_large & (0.02 * expected**2 < observed * expected) & (observed**2 < 900 * expected**2)
        # A repeated event may follow any law, or saturate, or show in another input.
        other_inputs = np.delete(self._is_extreme[: self._input_count, rows], column, axis=0).any(axis=0)
        for is_event in (is_large, other_inputs):
            if is_event.sum() >= max(_MIN_EVENT_ROWS, len(rows) / 2):
                has_effect |= is_event
        is_saturated = np.mean((observed - edge_effect) ** 2) < 0.3 * np.mean(observed**2) > 0.3 * noise**2
        return np.asarray(has_effect | (is_saturated and len(rows) >= _MIN_EVENT_ROWS))

    def _find_target_glitches(self, column: int, is_in_domain: Flags) -> Indices:
        """Return the rows, of those in `is_in_domain`, in which nothing explains the target `column`."""
        values, weights = self._values[column], self._fit_weights(column, is_polynomial=True)
        chunks = np.array_split(np.arange(self._row_count), self._row_count // _MAX_FIT_ROWS + 1)
        residuals = values - np.concatenate([self._build_terms(rows, True) @ weights for rows in chunks])
        residuals[~is_in_domain] = residuals[: self._lags] = 0
        is_extreme = self._is_extreme[column] & is_in_domain
        # The first rows of a series have no residual, and a glitch before a row corrupts that row's.
        if self._lags:
            residuals[is_extreme] = (values - np.clip(values, -1, 1))[is_extreme]
        is_suspect = is_extreme.copy()
        if len(np.unique(values)) > _MAX_DISCRETE_LEVELS:
            is_suspect |= _find_outliers(np.abs(residuals))
        rows = np.flatnonzero(is_suspect & (np.abs(residuals) > 2 * _MIN_RESIDUAL_FRACTION))
        rows = rows[~self._is_persistent(column, rows, residuals[rows])]
        if not len(rows) or not self._input_count:
            return rows
        return rows[~self._is_explained_by_inputs(rows, residuals)]

    def _is_explained_by_inputs(self, rows: Indices, residuals: Floats) -> Flags:
        """Return whether each of `rows` has unusual inputs, or similar inputs give similar `residuals`."""
        from scipy.spatial import KDTree

        is_input = self._source_columns < self._input_count
        reference_rows = np.union1d(self._fit_rows, rows[:: len(rows) // _MAX_FIT_ROWS + 1])
        reference, features = (self._gather_features(r)[:, is_input] for r in (reference_rows, rows))
        stds = reference.std(axis=0) + 1e-9
        # Among many suspects some are adjacent by chance, so more of the nearest rows must agree.
        suspect_fraction = min(len(rows) / len(reference_rows), 0.5)
        required = int(np.ceil(np.log(0.05 / len(rows)) / np.log(suspect_fraction)))
        ranks = list(range(1, min(required + 2, len(reference_rows)) + 1))
        neighbors = reference_rows[KDTree(reference / stds).query(features / stds, k=ranks, eps=0.5)[1]]
        fractions = np.where(neighbors == rows[:, None], 0, residuals[neighbors] / residuals[rows, None])
        is_supporting = (fractions > _SUPPORT_FRACTION) & (fractions < 1 / _SUPPORT_FRACTION)
        is_explained = is_supporting.sum(axis=1) >= required

        for feature, ranked in zip(features.T, np.sort(reference, axis=0).T, strict=True):
            low, high = (np.searchsorted(ranked, feature, side) / len(ranked) for side in ("left", "right"))
            # A law may change at the end of an input's range, and a rare level may have any effect.
            tail_fraction = 1.5 / len(ranked)
            is_continuation = np.abs(feature) < 1.5 * np.abs(ranked[[1, -2]]).max()
            is_at_end = (high <= tail_fraction) | (low >= 1 - tail_fraction)
            is_explained |= is_at_end & is_continuation & (np.abs(residuals[rows]) < 2 * _MAX_END_RESIDUAL)
            is_explained |= (ranked[1] == ranked[-2]) & (feature != ranked[1])
            # Glitches are independent of the inputs, so suspects in a narrow interval of one are an event.
            for is_member in (residuals[rows] > 0, residuals[rows] < 0):
                if (count := int(is_member.sum())) >= 2:
                    width = high[is_member].max() - low[is_member].min()
                    end_width = min(high[is_member].max(), 1 - low[is_member].min())
                    probability = min(count * width ** (count - 1), 2 * end_width**count)
                    is_explained |= is_member & (probability * features.shape[1] < 0.04)
        return np.asarray(is_explained)
