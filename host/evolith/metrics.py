"""Every error measure. The type of the target column selects which ones apply."""

from typing import NamedTuple

import numpy as np

from evolith.arrays import Floats
from evolith.errors import InputError
from evolith.model import CategoricalColumn, Column
from evolith.model.fsm.transitions import NONE_SYMBOL


class NumericMetrics(NamedTuple):
    """The errors for a numeric target, in its own units. The field names are `--json` keys."""

    rows: int
    rmse: float
    nrmse: float | None
    mae: float
    max_error: float


class CategoricalMetrics(NamedTuple):
    """The errors for a categorical target. The field names are `--json` keys."""

    rows: int
    errors: int
    error_rate: float


type Metrics = NumericMetrics | CategoricalMetrics


def compute_column_rmses(residuals: Floats) -> list[float]:
    """Return the root mean square of each column of `residuals`, which is [row, column]."""
    return [float(value) for value in np.sqrt(np.mean(residuals**2, axis=0))]


def compute_rmse(residuals: Floats) -> float:
    """Return the root mean square of all `residuals`."""
    return compute_column_rmses(residuals.reshape(-1, 1))[0]


def normalize_rmse(rmse: float, std: float) -> float | None:
    """Return the NRMSE, `rmse / std`, or None if the target's standard deviation `std` is zero."""
    return rmse / std if std else None


def compute_max_error(residuals: Floats) -> float:
    """Return the largest absolute value in `residuals`."""
    return float(np.abs(residuals).max())


def compute_metrics(column: Column, predicted: Floats, measured: Floats) -> Metrics:
    """Compare `predicted` with `measured` by the metrics for the type of `column`. NaN is a missing value."""
    if isinstance(column, CategoricalColumn):
        return _compute_categorical_metrics(column, predicted, measured)
    is_scored = np.isfinite(predicted) & np.isfinite(measured)
    if not is_scored.any():
        raise InputError(f"no row has both a prediction and a measurement of {column.name!r}")
    errors = np.abs(predicted - measured)[is_scored]
    rmse = compute_rmse(errors)
    return NumericMetrics(
        rows=len(errors),
        rmse=rmse,
        nrmse=normalize_rmse(rmse, float(measured[is_scored].std())),
        mae=float(errors.mean()),
        max_error=compute_max_error(errors),
    )


def _compute_categorical_metrics(
    column: CategoricalColumn, predicted: Floats, measured: Floats
) -> CategoricalMetrics:
    """Count a row with no prediction as an error, unless `measured` has the symbol "none" there."""
    is_scored = np.isfinite(measured)
    none_code = column.symbols.index(NONE_SYMBOL) if NONE_SYMBOL in column.symbols else -1
    is_error = np.nan_to_num(predicted, nan=none_code)[is_scored] != measured[is_scored]
    return CategoricalMetrics(len(is_error), int(is_error.sum()), float(is_error.mean()))
