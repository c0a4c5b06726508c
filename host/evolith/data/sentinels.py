"""Detecting numbers, such as -200, that a logger writes in place of a reading."""

import itertools
import re
from collections.abc import Collection

import numpy as np

from evolith.arrays import Floats

_COMMON_CODES = re.compile(r"-?9{2,}(\.9+)?|-127|-?3276[78]|65535")
_MAX_CODES_PER_END = 4
_MIN_CONTINUOUS_LEVELS = 10


def find_sentinels(values: Floats, columns: Collection[Floats] = ()) -> dict[float, int]:
    """Return each repeated extreme of `values` that is far from the others, with its count.

    An extreme that one of `columns`, of the same rows, explains is a real reading and is not returned.
    """
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    outliers: set[int] = set()
    # Codes mask each other, so every split into low outliers, inliers and high outliers is tested.
    for low_count, high_count in itertools.product(range(_MAX_CODES_PER_END + 1), repeat=2):
        end = len(levels) - high_count
        indices = [*range(low_count), *range(end, len(levels))]
        if indices and end - low_count >= (2 if len(indices) == 1 else _MIN_CONTINUOUS_LEVELS):
            inliers = levels[low_count:end]
            if all(_is_outlier(float(levels[index]), inliers) for index in indices):
                outliers.update(indices)
    # Zero is a real "off" or "none" far more often than it is a code.
    repeated = {float(levels[i]): int(counts[i]) for i in sorted(outliers) if counts[i] > 1 and levels[i]}
    is_inlier = np.isfinite(values) & ~np.isin(values, levels[sorted(outliers)])
    return {
        level: count
        for level, count in repeated.items()
        if level < 0
        or _COMMON_CODES.fullmatch(f"{level:g}")
        or not any(_is_explained(column[values == level], column[is_inlier]) for column in columns)
    }


def _is_explained(readings: Floats, usual_readings: Floats) -> bool:
    """Return whether another column's `readings` all lie outside `usual_readings`, and are not a code too."""
    usual = usual_readings[np.isfinite(usual_readings)]
    if not len(usual) or not np.ptp(readings) > 0:
        return False
    margin = np.ptp(usual) / 2
    return bool(readings.min() > usual.max() + margin or readings.max() < usual.min() - margin)


def _is_outlier(level: float, inliers: Floats) -> bool:
    distance, value_range = max(inliers[0] - level, level - inliers[-1]), inliers[-1] - inliers[0]
    is_common = _COMMON_CODES.fullmatch(f"{level:g}") or (level < 0 <= inliers[0] and level.is_integer())
    # A few levels may be spaced by decades.
    factor = 0.1 if is_common else 2 if len(inliers) >= _MIN_CONTINUOUS_LEVELS else 20
    return bool(distance > factor * value_range and distance > 5 * np.median(np.diff(inliers)))
