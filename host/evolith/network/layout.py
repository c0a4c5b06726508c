"""Which data column and lag each feature of a network reads."""

from typing import NamedTuple

import numpy as np

from evolith.arrays import Indices
from evolith.network.graph import Network


class FeatureLayout(NamedTuple):
    """Both arrays are indexed by signal, so entry 0, for the constant, is unused."""

    column: Indices
    """The index of each feature's data column: the inputs first, then the targets."""
    lag: Indices

    def compute_max_lags(self, network: Network, column_count: int) -> Indices:
        """Return, for each of `column_count` columns, the largest lag that `network` reads, or -1 if none."""
        used = np.flatnonzero(network.fan_out[1 : network.first_node]) + 1
        max_lags = np.full(column_count, -1)
        np.maximum.at(max_lags, self.column[used], self.lag[used])
        return max_lags


def build_feature_layout(input_count: int, target_count: int, lags: int) -> FeatureLayout:
    """Lay out `input_count` inputs at lags 0 to `lags`, then `target_count` targets at lags 1 to `lags`."""
    features = [(0, 0)] + [
        (column, lag)
        for column in range(input_count + target_count)
        for lag in range(column >= input_count, lags + 1)
    ]
    return FeatureLayout(*np.array(features).T.copy())
