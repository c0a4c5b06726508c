"""Errors on the held-out rows, for a model and for the baselines that it should beat."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from evolith.arrays import Floats
from evolith.metrics import compute_column_rmses, compute_max_error, compute_rmse, normalize_rmse
from evolith.model import Accuracy, Histogram, Model
from evolith.model.metadata import FileAccuracy
from evolith.modular import splits
from evolith.modular.candidates import LoweredSystem, predict_windows
from evolith.modular.duplicates import count_units
from evolith.modular.intervals import estimate_rmse_interval
from evolith.modular.problem import Problem
from evolith.modular.samples import ForwardPass
from evolith.network.graph import Network


class HoldoutEvaluator:
    """Scores models on the pooled held-out rows of one problem, or of the folds of a cross-validation."""

    def __init__(self, problems: Sequence[Problem], previous_model: Model | None) -> None:
        """Score the baselines for `problems`: the mean, a linear model, persistence and `previous_model`."""
        self._problems, problem = problems, problems[0]
        self._parts = [
            (index, windows)
            for index, fold in enumerate(problems)
            if len(fold.held_out_rows)
            for windows in fold.build_evaluation_windows(fold.held_out_rows)
        ]
        self.unit_count = 0
        """How many files, groups or sets of duplicates are held out."""
        if not self._parts:
            return
        self._samples = [problem.build_samples(windows) for _, windows in self._parts]
        self._rows = np.concatenate([windows.scored_rows.ravel() for _, windows in self._parts])
        self._units = splits.assign_independent_units(problem.split, self._rows, problem.is_time_ordered)
        if problem.holdout_method in ("files", "groups", "duplicates"):
            self.unit_count = count_units(self._units)
        targets, first_measured = problem.dataset.targets, problem.dataset.rehearsal_row_count
        self._measured = targets[self._rows]
        means = [targets[p.search_rows[p.search_rows >= first_measured]].mean(axis=0) for p in problems]
        predictions = {
            "linear_rmse": self._predict_with_floats(map(_fit_linear_baseline, problems)),
            "mean_rmse": np.concatenate([np.tile(means[i], (w.scored_rows.size, 1)) for i, w in self._parts]),
        }
        if problem.dynamics.lags:
            rows = [np.broadcast_to(w.first_rows - 1, w.scored_rows.shape).ravel() for _, w in self._parts]
            predictions["persistence_rmse"] = targets[np.concatenate(rows)]
        if previous_model:
            predictions["previous_rmse"] = self._predict_with_integers([previous_model] * len(problems))
        self._baselines = {key: self._compute_rmses(values) for key, values in predictions.items()}

    def evaluate_models(
        self, lowered: Sequence[LoweredSystem]
    ) -> tuple[tuple[Accuracy, ...], tuple[Histogram, ...]]:
        """Return each target's accuracy and residual histogram. `lowered` has a model for each problem."""
        if not self._parts:
            return (), ()
        problem = self._problems[0]
        baselines: dict[str, Any] = self._baselines | {
            "float_rmse": self._compute_rmses(self._predict_with_floats(s.system.network for s in lowered))
        }
        residuals = self._predict_with_integers([each.model for each in lowered]) - self._measured
        errors, stds = compute_column_rmses(residuals), self._measured.std(axis=0).tolist()
        accuracy = tuple(
            Accuracy(
                target=name,
                rows=len(self._measured),
                rmse=errors[index],
                nrmse=normalize_rmse(errors[index], stds[index]),
                max_error=compute_max_error(residuals[:, index]),
                rmse_interval=estimate_rmse_interval(
                    residuals[:, index], self._units, len(self._problems) > 1, problem.is_time_ordered
                ),
                files=self._score_files(residuals[:, index]),
                **{key: values[index] for key, values in baselines.items()},
            )
            for index, name in enumerate(problem.dataset.target_names)
        )
        return accuracy, tuple(map(Histogram.from_values, residuals.T))

    def _score_files(self, residuals: Floats) -> tuple[FileAccuracy, ...]:
        dataset = self._problems[0].dataset
        if dataset.file_indices is None:
            return ()
        files = dataset.file_indices[self._rows]
        order = np.argsort(files, kind="stable")
        indices, starts = np.unique(files[order], return_index=True)
        return tuple(
            FileAccuracy(dataset.file_names[index], len(part), compute_rmse(part), compute_max_error(part))
            for index, part in zip(indices, np.split(residuals[order], starts[1:]), strict=True)
        )

    def _predict_with_integers(self, models: Sequence[Model]) -> Floats:
        return np.concatenate(
            [
                predict_windows(models[index], self._problems[index], windows)[0]
                for index, windows in self._parts
            ]
        )

    def _predict_with_floats(self, networks: Iterable[Network]) -> Floats:
        by_problem = list(networks)
        predictions = [
            ForwardPass(by_problem[index], samples).predictions
            for (index, _), samples in zip(self._parts, self._samples, strict=True)
        ]
        return self._problems[0].features.to_user_units(np.hstack(predictions))

    def _compute_rmses(self, predictions: Floats) -> list[float]:
        return compute_column_rmses(predictions - self._measured)


def _fit_linear_baseline(problem: Problem) -> Network:
    """Return the least-squares linear model on every feature of `problem`, one step ahead."""
    samples = problem.build_one_step_samples(
        problem.search_rows, 20_000_000 // (100 + len(problem.features.layout.lag))
    )
    features = samples.features.astype(np.float64)
    weights = np.linalg.lstsq(features @ features.T, features @ samples.targets.T)[0]
    network = Network.create_constant(len(features) - 1, len(samples.targets))
    return network.with_edges(
        np.arange(len(features))[:, None], network.outputs, weights
    ).canonicalize_graph()
