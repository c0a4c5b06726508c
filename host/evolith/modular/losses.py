"""The data term of the training loss, and how many independent samples it represents."""

import numpy as np

from evolith.arrays import Indices, Singles

# A free run's errors persist from step to step, and each row is scored twice.
_FREE_RUN_REDUNDANCY = 8.0
_AUTOCORRELATED_REDUNDANCY = 2.0


def compute_residuals(targets: Singles, predictions: Singles) -> Singles:
    """Return `targets` minus `predictions` as one vector, whose squared norm training minimizes."""
    return (targets - predictions).ravel()


def compute_squared_error(residuals: Singles) -> float:
    """Return the sum of the squares of `residuals`."""
    return float(residuals @ residuals)


def estimate_one_step_redundancy(rows: Indices, is_autocorrelated: bool) -> float:
    """Return how many one-step errors on `rows` are equivalent to one independent error.

    If the data `is_autocorrelated`, adjacent rows have correlated errors. A sparse draw has few such rows.
    """
    adjacent_fraction = float(np.mean(np.diff(rows, prepend=-2) == 1))
    return 1 + (_AUTOCORRELATED_REDUNDANCY - 1) * is_autocorrelated * adjacent_fraction


def estimate_rollout_redundancy(last_only: bool) -> float:
    """Return how many rollout errors are equivalent to one independent error: 1 if `last_only` is scored."""
    return 1.0 if last_only else _FREE_RUN_REDUNDANCY
