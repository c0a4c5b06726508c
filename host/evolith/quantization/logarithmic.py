"""Which inputs get a logarithmic code."""

from collections.abc import Sequence

import numpy as np

from evolith.arrays import Floats

_MAX_ZERO_FRACTION = 0.05
# The least ratio of the largest to the smallest value, and of the ends of the central 96% and 80%.
_MIN_RATIOS = (40.0, 10.0, 3.0)
# The lower half of the values occupies at most this fraction of a linear code's range.
_MAX_MEDIAN_POSITION = 0.2
# If the largest value is this many medians, the targets must favor a linear code; otherwise a logarithmic.
_SEVERE_SKEW = 10.0
_MAX_ERROR_RATIO_IF_SEVERE = 1.02
_MAX_ERROR_RATIO = 0.9
_MAX_REGRESSION_ROWS = 20_000


def spans_decades(values: Floats) -> bool:
    """Return whether `values` are positive, but for a few zeros, and crowd the low end of several decades."""
    positive = values[values > 0]
    if len(positive) < max((1 - _MAX_ZERO_FRACTION) * len(values), 5) or values.min() < 0:
        return False
    lows = np.quantile(positive, [0, 0.02, 0.1], method="higher")
    highs = np.quantile(positive, [1, 0.98, 0.9], method="lower")
    float32 = np.finfo(np.float32)
    return bool(
        float(float32.smallest_normal) <= lows[0] <= highs[0] <= float(float32.max)
        and (highs / lows >= _MIN_RATIOS).all()
        and np.median(positive) - lows[1] <= _MAX_MEDIAN_POSITION * (highs[1] - lows[1])
    )


def select_logarithmic_inputs(inputs: Sequence[Floats], targets: Sequence[Floats]) -> set[int]:
    """Return the indices of the `inputs` that span decades, unless `targets` are more linear in the value.

    One regression has both forms of each such input. Removing either form shows which one the targets need.
    """
    candidates = [index for index, values in enumerate(inputs) if spans_decades(values)]
    if not candidates:
        return set()
    rows = slice(None, None, len(targets[0]) // _MAX_REGRESSION_ROWS + 1)
    logarithms = [np.log(np.maximum(inputs[i][rows], inputs[i][inputs[i] > 0].min())) for i in candidates]
    features = _normalize_rows(np.array([*(values[rows] for values in inputs), *logarithms]))
    responses = _normalize_rows(np.array([values[rows] for values in targets]))
    inverse_gram = np.linalg.inv(features @ features.T + 1e-9 * np.eye(len(features)))
    weights = inverse_gram @ (features @ responses.T)
    error = np.square(responses - weights.T @ features).sum()
    errors_without = error + np.square(weights).sum(axis=1) / inverse_gram.diagonal()
    selected = set()
    for index, linear_error in zip(candidates, errors_without[len(inputs) :], strict=True):
        is_severe = inputs[index].max() >= _SEVERE_SKEW * np.median(inputs[index])
        max_ratio = _MAX_ERROR_RATIO_IF_SEVERE if is_severe else _MAX_ERROR_RATIO
        if errors_without[index] <= max_ratio * linear_error:
            selected.add(index)
    return selected


def _normalize_rows(rows: Floats) -> Floats:
    """Return `rows`, each with a mean of 0 and a norm of 1, or all zeros if it is constant."""
    centered = rows - rows.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(centered, axis=1, keepdims=True)
    return np.asarray(centered / np.where(norms > 0, norms, 1))
