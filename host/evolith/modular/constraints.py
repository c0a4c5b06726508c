"""Constraints on what systems read: one cluster of features per module, and no rarely used features."""

import contextlib
import math
from collections.abc import Sequence

import msgspec
import numpy as np
from scipy.sparse.csgraph import connected_components

from evolith.arrays import Indices
from evolith.modular.space import SearchSpace
from evolith.modular.systems import System
from evolith.modular.training import Trainer
from evolith.network.graph import AXIS, CONSTANT_SIGNAL, CURVE, KNOT, MODULE, UNIT, Network

_MIN_USAGE_FRACTION = 0.75
# The reductions in squared error that a search can get by overfitting, in multiples of one row's error: with
# one more column, and by mixing clusters within modules.
_COLUMN_OVERFIT_ROWS = 60
_MIXING_OVERFIT_ROWS = 200
_MAX_ERROR_RATIO = 1.25


class FeatureConstraints(msgspec.Struct, frozen=True):
    """Restrictions on the edges of a network. The explicit field names are checkpoint keys."""

    feature_clusters: Indices | None = msgspec.field(default=None, name="families")
    """Each feature's cluster. If given, only the combiner may join features of different clusters."""
    excluded_features: list[int] = msgspec.field(default_factory=list, name="banned")

    def constrain_network(self, network: Network) -> Network:
        """Return `network` without the edges that violate the constraints. The result is not canonical."""
        if self.excluded_features:
            network = network.filter_edges(~np.isin(network.source, self.excluded_features))
        if self.feature_clusters is None:
            return network
        cluster = np.full(len(network.layer), -1)
        cluster[: len(self.feature_clusters)] = self.feature_clusters
        by_weight = np.argsort(np.abs(network.weight), kind="stable")
        by_weight = by_weight[network.source[by_weight] != CONSTANT_SIGNAL]
        for layer in (KNOT, CURVE, AXIS, UNIT, MODULE):
            # The last write to an index wins, so a node joins the cluster of its largest weight.
            edges = by_weight[network.layer[network.target[by_weight]] == layer]
            cluster[network.target[edges]] = cluster[network.source[edges]]
        is_unconstrained = (network.source == CONSTANT_SIGNAL) | (network.layer[network.target] > MODULE)
        return network.filter_edges(is_unconstrained | (cluster[network.source] == cluster[network.target]))


def select_constraints(
    best_systems: Sequence[System], clustered_systems: Sequence[System], space: SearchSpace, trainer: Trainer
) -> FeatureConstraints:
    """Return the constraints that raise the error of `best_systems` by no more than overfitting explains.

    `best_systems` has each island's best, and `clustered_systems` those among them that kept the clusters of
    `space` separate. `trainer` retrains systems to test an exclusion.
    """
    ranked = sorted(best_systems, key=lambda system: system.error)

    def is_within_tolerance(error: float, overfit_rows: float) -> bool:
        return error <= ranked[0].error * min(
            math.exp(min(overfit_rows / trainer.samples.targets.size, 1)), _MAX_ERROR_RATIO
        )

    clusters = (
        space.feature_clusters
        if any(is_within_tolerance(system.error, _MIXING_OVERFIT_ROWS) for system in clustered_systems)
        else None
    )
    top_networks = [system.network for system in ranked[: max(len(ranked) * 3 // 4, 4)]]
    exclusion = FeatureConstraints(
        None, _find_rarely_used_features(top_networks, space) if len(top_networks) >= 4 else []
    )
    # Islands also disagree where two columns are interchangeable, so the exclusion is tested first.
    overfit_rows = _COLUMN_OVERFIT_ROWS * (
        1 + int(np.count_nonzero(ranked[0].network.fan_out[exclusion.excluded_features]))
    )
    for system in ranked[:4] if exclusion.excluded_features else ():
        with contextlib.suppress(FloatingPointError):
            fit = trainer.train_with_evidence_updates(
                exclusion.constrain_network(system.network).canonicalize_graph(),
                system.hyperparameters,
                rounds=2,
            )
            if is_within_tolerance(fit.expected_error, overfit_rows):
                return FeatureConstraints(clusters, exclusion.excluded_features)
    return FeatureConstraints(clusters)


def _find_rarely_used_features(networks: Sequence[Network], space: SearchSpace) -> list[int]:
    """Return the features that several of `networks` omit, along with all related features.

    Independent islands seldom all overfit to the same noise column.
    """
    groups = connected_components(
        space.is_related | np.equal.outer(space.feature_column, space.feature_column)
    )[1]
    usage_counts = np.zeros(groups.max() + 1)
    for network in networks:
        usage_counts[np.unique(groups[np.flatnonzero(network.fan_out[1 : network.first_node]) + 1])] += 1
    return [f for f in range(1, len(groups)) if usage_counts[groups[f]] < _MIN_USAGE_FRACTION * len(networks)]
