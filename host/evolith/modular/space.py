"""The search space: the features that a network may use, and the estimate of its cost on the device."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from evolith.arrays import Flags, Floats, Indices
from evolith.model import CostTable
from evolith.model.analysis import OperationCounts
from evolith.network.graph import (
    CONSTANT_SIGNAL,
    CURVE,
    FEATURE,
    GAUSSIAN,
    KNOT,
    RELU,
    SQUARE,
    TANH,
    Network,
)
from evolith.network.layout import FeatureLayout
from evolith.quantization.scales import TABLE_ENTRIES

_STRONG_CORRELATION = 0.9
_CLUSTER_CORRELATION = 0.4


def find_feature_clusters(correlation: Floats) -> Indices | None:
    """Return each feature's connected component by `correlation`, or None unless several are strong.

    A strong component has highly correlated features, like several readings of one source.
    """
    labels: Indices = connected_components(correlation > _CLUSTER_CORRELATION, directed=False)[1].astype(
        np.int64
    )
    has_strong_correlation = (correlation > _STRONG_CORRELATION).sum(axis=1) > 1
    return labels if len(set(labels[has_strong_correlation])) > 1 else None


@dataclass(frozen=True)
class SearchSpace:
    """Arrays over the features have an unused entry 0, for the constant, so that signals index them."""

    feature_column: Indices
    """The data column that each feature comes from: inputs first, then targets."""
    feature_lag: Indices
    input_count: int
    is_widened: Flags
    """For each column, whether the device must first widen its codes."""
    knots: tuple[Floats, ...]
    """For each column, the candidate knots of a curve, in standardized units."""
    curve_entry_counts: Indices
    """For each column, the size of a curve's table."""
    correlation: Floats
    """The absolute correlation between each two features."""
    feature_clusters: Indices | None
    """Each feature's cluster, if there are several."""
    relevance: Floats
    """Each feature's sampling weight: its largest correlation with a target, plus a constant."""
    cost_table: CostTable

    @cached_property
    def is_related(self) -> Flags:
        """[feature, feature]: whether the two belong in one module."""
        if self.feature_clusters is None:
            return (self.correlation > _STRONG_CORRELATION) | np.eye(len(self.correlation), dtype=bool)
        return np.equal.outer(self.feature_clusters, self.feature_clusters)

    def estimate_cost(self, network: Network, interpolated_count: int) -> tuple[float, float]:
        """Estimate the instructions and flash bytes of `network` with `interpolated_count` interpolations."""
        counts = self._count_operations(network, interpolated_count)
        return float(np.dot(counts, self.cost_table.instructions)), float(
            np.dot(counts, self.cost_table.flash_bytes)
        )

    def _count_operations(self, network: Network, interpolated_count: int) -> OperationCounts:
        """Estimate, without lowering `network`, the operations that its program would execute."""
        layer, kind = network.layer, network.kind
        layers, kinds = np.bincount(layer), np.bincount(kind, minlength=GAUSSIAN + 1)
        max_lags = FeatureLayout(self.feature_column, self.feature_lag).compute_max_lags(
            network, len(self.knots)
        )
        read_inputs = max_lags[: self.input_count] >= 0
        is_series, output_count = bool(self.feature_lag.any()), len(network.outputs)
        # A series stores each target, clamps it when observed, and counts down its warm-up.
        registers = np.maximum(max_lags, 0).sum() + is_series
        clamps = read_inputs.sum() + output_count + is_series * (output_count + 1)

        terms = (
            (network.source != CONSTANT_SIGNAL)
            & (layer[network.target] > CURVE)
            & (kind[network.target] != GAUSSIAN)
        )
        folded = network.is_folded.sum()
        widened = (self.is_widened[: self.input_count] & read_inputs).sum()
        curve_columns = np.unique(
            self.feature_column[
                network.source[(layer[network.target] == KNOT) & (network.source != CONSTANT_SIGNAL)]
            ]
        )
        return OperationCounts(
            call=1 + is_series,
            clamp=int(clamps),
            range_check=int(read_inputs.sum()),
            register=registers,
            row=len(layer) - layers[FEATURE] - layers[KNOT] - kinds[GAUSSIAN] + widened,
            multiply=terms.sum() - folded,
            add=folded + widened + layers[CURVE],
            square=kinds[SQUARE],
            relu=kinds[RELU],
            look_up=kinds[TANH] + kinds[GAUSSIAN] + layers[CURVE],
            interpolation=interpolated_count + layers[CURVE],
            table_entry=TABLE_ENTRIES * int(np.count_nonzero(kinds[[TANH, GAUSSIAN]]))
            + self.curve_entry_counts[curve_columns].sum(),
        )
