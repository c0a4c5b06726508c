"""A dataset prepared for the search: its features, its split, and the samples that follow from them."""

import copy

import numpy as np

from evolith.arrays import Indices
from evolith.data.dataset import Dataset
from evolith.errors import InputError
from evolith.model import CostTable, Dynamics, Model, Provenance
from evolith.modular import losses, rollouts, splits
from evolith.modular.duplicates import MIN_REDUNDANCY
from evolith.modular.features import FeatureTable, WarmStart
from evolith.modular.rollouts import RolloutWindows
from evolith.modular.samples import ForwardPass, Objective, Samples
from evolith.modular.space import SearchSpace, find_feature_clusters
from evolith.modular.systems import System
from evolith.modular.training import use_single_thread
from evolith.quantization.lowering import lower_network


class Problem:
    """Everything about the data that a search needs."""

    def __init__(
        self,
        dataset: Dataset,
        dynamics: Dynamics,
        seed: int,
        hold_out: bool,
        warm_start: WarmStart | None = None,
        provenance: Provenance | None = None,
    ) -> None:
        """Prepare `dataset` for a model with `dynamics`, in the column formats of `warm_start` if given.

        If `hold_out`, some rows are held out even with no test set. `seed` selects them if they are random.
        `provenance` has the metric and the constraints on columns.
        """
        self.dataset, self.dynamics = dataset, dynamics
        self.provenance = provenance or Provenance(seed)
        self.objective = Objective.from_provenance(self.provenance, dataset.input_names, dynamics.lags)
        self.features = features = FeatureTable(dataset, dynamics.lags, warm_start, self.provenance)
        usable_rows = np.flatnonzero(features.history_lengths >= dynamics.lags)
        train_rows = usable_rows[usable_rows < len(dataset.targets) - dataset.test_row_count]
        train_rows = train_rows[train_rows >= dataset.rehearsal_row_count]
        self._is_autocorrelated = not dynamics.lags and splits.is_autocorrelated(
            features.standardized[:, train_rows[:50_000]]
        )
        self.is_time_ordered = dynamics.lags > 0 or dataset.is_chronological or self._is_autocorrelated
        self.split = split = splits.split_rows(
            dataset, usable_rows, dynamics.lags > 0, self.is_time_ordered, hold_out, seed
        )
        self.search_rows, self.held_out_rows = split.search_rows, split.held_out_rows
        self.final_rows, self.holdout_method = split.final_rows, split.method
        if not self._has_enough_rows():
            horizon = dynamics.default_mode.horizon
            raise InputError(
                f"too little data: `lags={dynamics.lags}` and `horizon={horizon}` need well over "
                f"{dynamics.lags + horizon} consecutive rows, and the longest segment has "
                f"{features.history_lengths.max() + 1}"
            )

    def _has_enough_rows(self) -> bool:
        return not self.dynamics.lags or (
            len(self.search_rows) > 0 and self.sample_windows(self.search_rows, 100).scored_rows.size >= 8
        )

    def build_fold_problems(self) -> list[Problem]:
        """Return, for each fold of the cross-validation that can be trained and scored, a copy without it."""
        problems = []
        for rows in self.split.folds:
            fold = copy.copy(self)
            fold.held_out_rows = rows
            fold.search_rows = fold.final_rows = np.setdiff1d(self.search_rows, rows, assume_unique=True)
            if fold._has_enough_rows() and fold.build_evaluation_windows(rows):
                problems.append(fold)
        return problems

    def sample_windows(self, rows: Indices, max_count: int, seed: int = 0) -> RolloutWindows:
        """Return training windows in `rows` with about `max_count` scored steps at most, drawn by `seed`."""
        horizon, free_run = self.dynamics.default_mode
        if free_run:
            return rollouts.sample_free_run_windows(rows, max_count, seed)
        has_history = self.features.history_lengths[rows] >= self.dynamics.lags + horizon - 1
        return rollouts.sample_horizon_windows(rows[has_history], horizon, max_count, seed)

    def build_evaluation_windows(self, rows: Indices) -> list[RolloutWindows]:
        """Return the windows in `rows` on which errors are reported. A free run covers a whole segment."""
        if self.dynamics.default_mode.free_run:
            return [
                RolloutWindows(segment[:1], len(segment), False)
                for segment in rollouts.split_into_segments(rows)
            ]
        windows = self.sample_windows(rows, len(rows))
        return [windows] if len(windows.first_rows) else []

    def build_samples(self, windows: RolloutWindows) -> Samples:
        """Return the features and targets of `windows`."""
        first_rows, steps, last_only = windows
        rows, scored_rows = (np.arange(steps)[:, None] + first_rows).ravel(), windows.scored_rows.ravel()
        features, targets = self.features.build_features(rows), self.features.build_targets(scored_rows)
        folds = self._assign_folds(scored_rows)
        if steps == 1:
            redundancy = losses.estimate_one_step_redundancy(scored_rows, self._is_autocorrelated)
            # A sparse draw has fewer rows of each repeated reading.
            drawn_fraction = min(len(scored_rows) / len(self.search_rows), 1)
            if self.split.redundancy >= MIN_REDUNDANCY:
                redundancy = max(redundancy, 1 + (self.split.redundancy - 1) * drawn_fraction)
            return Samples(features, targets, None, folds, redundancy, objective=self.objective)
        rollout = self.features.build_rollout(len(first_rows), len(rows) - len(scored_rows))
        redundancy = losses.estimate_rollout_redundancy(last_only)
        return Samples(features, targets, rollout, folds, redundancy, objective=self.objective)

    def _assign_folds(self, rows: Indices) -> Indices | None:
        """Return the fold of each of `rows` within the search. Synthetic rows are spread over all folds."""
        is_measured = rows >= self.dataset.rehearsal_row_count
        measured_folds = splits.assign_search_folds(self.split, rows[is_measured], self.is_time_ordered)
        if measured_folds is None:
            return None
        folds: Indices = rows % (measured_folds.max() + 1)
        folds[is_measured] = measured_folds
        return folds

    def build_one_step_samples(self, rows: Indices, max_count: int) -> Samples:
        """Return one-step-ahead samples for at most `max_count` evenly spaced `rows`."""
        return self.build_samples(RolloutWindows(rows[:: len(rows) // max_count + 1]))

    def build_curriculum(self) -> list[Samples]:
        """Return rollouts shorter than the real ones. From random weights, a long one usually saturates."""
        first_rows, steps, _ = self.sample_windows(self.search_rows, 1_000)
        curriculum = []
        for length in (1, 6):
            if length < steps:
                starts = np.unique(first_rows[:, None] + np.arange(0, steps - length + 1, length))
                windows = RolloutWindows(starts[:: len(starts) * length // 1_500 + 1], length, False)
                curriculum.append(self.build_samples(windows))
        return curriculum

    def build_space(self, coefficients: CostTable) -> SearchSpace:
        """Return the search space for these features, with costs estimated by `coefficients`."""
        samples, formats = self.build_one_step_samples(self.search_rows, 4_000), self.features.formats
        signals = np.vstack([samples.features, samples.targets])
        signals -= signals.mean(axis=1, keepdims=True)
        signals /= np.linalg.norm(signals, axis=1, keepdims=True) + 1e-9
        correlation = np.abs(signals @ signals.T).astype(np.float64)
        count = len(samples.features)
        return SearchSpace(
            feature_column=self.features.layout.column,
            feature_lag=self.features.layout.lag,
            input_count=self.features.input_count,
            is_widened=np.array([column_format.gain > 1 for column_format in formats]),
            knots=tuple(column_format.knots for column_format in formats),
            curve_entry_counts=np.array([len(column_format.grid) for column_format in formats]),
            correlation=correlation[:count, :count],
            feature_clusters=None
            if self.dynamics.lags
            else find_feature_clusters(correlation[:count, :count]),
            relevance=correlation[count:, :count].max(axis=0) + 0.05,
            cost_table=coefficients,
        )

    def build_model(self, system: System, calibration: ForwardPass, headroom: float) -> Model:
        """Lower `system` with `headroom`, calibrated on the features of its forward pass `calibration`."""
        features = self.features
        program = lower_network(
            system.network,
            features.input_formats,
            features.output_formats,
            calibration.features,
            self.dynamics,
            is_interpolated=system.is_interpolated,
            initial_values=features.compute_steady_state(self.search_rows) if self.dynamics.lags else None,
            headroom=headroom,
        )
        return Model(
            inputs=features.inputs, outputs=features.outputs, program=program, dynamics=self.dynamics
        )


def find_held_out_rows(model: Model, dataset: Dataset) -> Indices:
    """Return the sorted rows of `dataset`, the training data of `model`, that its errors are from."""
    with use_single_thread():
        problem = Problem(dataset, model.dynamics, model.origin.seed, True, provenance=model.origin)
    return problem.split.evaluated_rows
