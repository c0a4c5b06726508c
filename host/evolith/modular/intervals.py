"""The uncertainty of a held-out RMSE."""

import numpy as np
from scipy.special import stdtrit

from evolith.arrays import Floats, Indices
from evolith.model.metadata import INTERVAL_COVERAGE

# All of these are on the natural logarithm of the RMSE.
# The saved model is not the one that was scored: it was refitted, or comes from a search of its own.
_MODEL_SPREAD = 0.05
# The errors of folds are correlated through their training rows, which their spread does not show.
_FOLD_INFLATION = 1.2
# The saved model had more rows and a longer search than those of the folds.
_FOLD_PESSIMISM = 0.15
# Conditions drift beyond those of the held-out stretch.
_DRIFT_SPREAD = 0.2
_MAX_HALF_WIDTH = 1.5


def estimate_rmse_interval(
    residuals: Floats, units: Indices, is_cross_validated: bool, is_time_ordered: bool
) -> tuple[float, float] | None:
    """Return the interval for the RMSE on new data, or None if `residuals` are from fewer than two `units`.

    It is a Student interval on the jackknife over units. Heavy tails reduce its degrees of freedom. It is
    wider if the residuals come from folds (`is_cross_validated`) or from a log (`is_time_ordered`).
    """
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    sums, count = np.bincount(units, np.square(residuals)), len(sizes)
    if count < 2:
        return None
    rmse = float(np.sqrt(sums.sum() / len(residuals)))
    if not rmse:
        return 0.0, 0.0
    estimates = 0.5 * np.log(np.maximum((sums.sum() - sums) / (len(residuals) - sizes) / rmse**2, 1e-6))
    squares = np.square(estimates - estimates.mean())
    standard_error = np.sqrt((count - 1) * squares.mean())
    # Satterthwaite's approximation, from the variance of the variance.
    freedom = min(count - 1, max(2 * count * squares.mean() ** 2 / (squares.var() + 1e-300), 3))
    margin = stdtrit(freedom, (1 + INTERVAL_COVERAGE) / 2) * standard_error
    margin *= _FOLD_INFLATION if is_cross_validated else 1
    half_width = min(
        np.linalg.norm([margin, _MODEL_SPREAD, _DRIFT_SPREAD * is_time_ordered]), _MAX_HALF_WIDTH
    )
    lower_width = half_width + _FOLD_PESSIMISM * is_cross_validated
    return rmse * float(np.exp(-lower_width)), rmse * float(np.exp(half_width))
