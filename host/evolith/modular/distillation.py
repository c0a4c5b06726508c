"""Distillation: an ensemble of the islands' best systems labels synthetic samples for one system to fit.

On a few thousand rows or fewer, a search that tries thousands of structures overfits. The islands' errors are
only partly correlated, so their mean has a lower error, and it can label as many samples as the search needs.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from evolith.arrays import Singles
from evolith.modular.samples import ForwardPass, Samples
from evolith.modular.systems import System

_DISTILLATION_ROW_COUNT = 4_000
_NEIGHBOR_COUNT = 12
_INTERPOLATION_STD = 0.35
_TRIM_FRACTION = 0.15


def select_ensemble(pareto_fronts: Sequence[Sequence[System]]) -> list[System]:
    """Return the most accurate few systems of each of `pareto_fronts`, except those far behind the best."""
    ensemble = [system for pareto_front in pareto_fronts for system in pareto_front[::-2][:3]]
    min_error = min(system.error for system in ensemble)
    return [
        system
        for system in ensemble
        if system.error <= max(1.5 * min_error, np.quantile([s.error for s in ensemble], 0.3))
    ]


def _synthesize_samples(
    real_features: Singles, ensemble: Sequence[System], count: int, stride: int, rng: Generator
) -> Singles:
    """Return `count` windows, as [feature, step, window], near the manifold of `real_features`.

    Each is `x + a * (n1 - x) + b * (n2 - x)` for a real window x, two of its nearest neighbors n1 and n2, and
    normal a and b. Only one neighbor in `stride` counts, since the others repeat the same reading.
    """
    window_count = real_features.shape[2]
    # Distances weight each feature by the ensemble's use of it; otherwise noise columns would dominate.
    usage = np.mean([system.network.fan_out[: len(real_features)] > 0 for system in ensemble], axis=0)
    points = (real_features[:, 0] * usage[:, None])[np.argsort(-usage, kind="stable")[:16]].T
    ranks = [*range(stride + 1, max(min(_NEIGHBOR_COUNT * stride, window_count), stride + 1) + 1, stride)]
    neighbors = KDTree(points).query(points, ranks)[1] % window_count
    base_indices = rng.permutation(np.arange(count) % window_count)
    synthetic = real_features[:, :, base_indices]
    for _ in range(2):
        neighbor_indices = neighbors[base_indices, rng.integers(0, neighbors.shape[1], count)]
        synthetic += rng.normal(0, _INTERPOLATION_STD, count).astype(np.float32) * (
            real_features[:, :, neighbor_indices] - real_features[:, :, base_indices]
        )
    low, high = real_features.min(axis=(1, 2), keepdims=True), real_features.max(axis=(1, 2), keepdims=True)
    margin = 0.05 * (high - low)
    return np.clip(synthetic, low - margin, high + margin)


def build_distillation_set(samples: Samples, ensemble: Sequence[System], seed: int) -> Samples:
    """Return `samples` plus synthetic samples labelled by the trimmed mean of `ensemble`.

    `seed` selects the synthetic samples. There are none if `samples` are already numerous.
    """
    rollout, (output_count, scored_count) = samples.rollout, samples.targets.shape
    window_count = rollout.window_count if rollout else scored_count
    steps, scored_steps = samples.features.shape[1] // window_count, scored_count // window_count
    total_count = min(
        max(_DISTILLATION_ROW_COUNT, min(2 * scored_count, 2 * _DISTILLATION_ROW_COUNT)) // scored_steps,
        6 * _DISTILLATION_ROW_COUNT // steps,
        30 * window_count,
    )
    synthetic_count = total_count - window_count
    if synthetic_count < window_count // 2 or not ensemble:
        return samples
    real_features = samples.features.reshape(-1, steps, window_count)
    stride = 1 if rollout else int(samples.redundancy)
    features = np.concatenate(
        [
            real_features,
            _synthesize_samples(
                real_features, ensemble, synthetic_count, stride, np.random.default_rng(seed)
            ),
        ],
        axis=2,
    )
    if rollout:
        rollout = replace(
            rollout, window_count=total_count, first_scored=(steps - scored_steps) * total_count
        )
    zero_targets = np.zeros((output_count, scored_steps * total_count), np.float32)
    unlabelled = Samples(
        np.ascontiguousarray(features.reshape(len(real_features), -1)), zero_targets, rollout
    )
    predictions = np.sort(
        [ForwardPass(system.network, unlabelled).predictions for system in ensemble], axis=0
    )
    trim_count = int(_TRIM_FRACTION * len(predictions))
    targets = np.ascontiguousarray(predictions[trim_count : len(predictions) - trim_count].mean(axis=0))
    targets.reshape(output_count, scored_steps, total_count)[:, :, :window_count] = samples.targets.reshape(
        output_count, -1, window_count
    )
    irreducible_error = synthetic_count / total_count * min(system.error for system in ensemble)
    return replace(
        unlabelled,
        targets=targets,
        redundancy=samples.redundancy,
        irreducible_error=irreducible_error,
        objective=samples.objective,
    )
