"""Sets of equal or nearly equal rows, such as repeated readings of one specimen."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from evolith.arrays import Floats, Indices

_PROBE_COUNT = 300
_MAX_PROBED_NEIGHBORS = 128
_LINKED_NEIGHBORS = 8
# Pairs of a ratio between consecutive neighbor distances and the fraction of rows that must show it. Random
# points on a curve, the worst case, reach about 0.31, 0.55 and 0.05.
_GAP_TESTS = ((4.0, 0.6), (2.5, 0.8), (20.0, 0.15))
# In standard deviations per column.
_MAX_SET_DIAMETER = 0.25
_MIN_DISTANCE = 1e-4
# Fewer or larger sets are the operating states of a table, which new rows will repeat.
_MIN_SET_COUNT = 8
_MAX_SET_FRACTION = 0.2
# A column with fewer distinct values is a factor of a design, not noise.
_MIN_NOISE_LEVELS = 25
_MAX_PROJECTED_VALUES = 5_000_000
_MAX_PILOT_UNITS = 400
MIN_REDUNDANCY = 1.3
"""With a lower redundancy, rows count as independent."""


def find_duplicate_sets(inputs: Floats, targets: Floats) -> Indices:
    """Return the set of each row of `inputs` and `targets`, [row, column], as the index of its first row.

    Rows are near-duplicates if they are far closer to each other than to any other row, in every column but
    at most one input or the targets.
    """
    points = _standardize_columns(np.hstack([inputs, targets]))
    keys = np.ascontiguousarray(points).view(f"V{points.itemsize * points.shape[1]}").ravel()
    _, distinct_rows, exact_sets = np.unique(keys, return_index=True, return_inverse=True)
    best = _dissolve_large_sets(exact_sets)
    points = points[distinct_rows]
    for columns in _list_projections(points, inputs.shape[1]):
        if (clusters := _find_tight_clusters(points[:, columns])) is None:
            continue
        sets = _dissolve_large_sets(clusters[exact_sets])
        if len(columns) == points.shape[1]:
            best = min(best, sets, key=count_units)
        elif (
            count_units(sets) < 0.7 * count_units(best)
            and not _is_swept_in_each_set(np.delete(inputs, columns[columns < inputs.shape[1]], axis=1), sets)
            and estimate_redundancy(inputs, targets, sets) >= MIN_REDUNDANCY
        ):
            best = sets
    return best


def count_units(units: Indices) -> int:
    """Return the number of distinct values in `units`, which are not negative."""
    return int(np.count_nonzero(np.bincount(units)))


def label_by_first_row(labels: Indices) -> Indices:
    """Return, for each of `labels`, the index of its first occurrence."""
    _, first_rows, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first_rows[inverse]


def connect_pairs(first: Indices, second: Indices, count: int) -> Indices:
    """Return the connected component of each of `count` vertices, with edges from `first` to `second`."""
    graph = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


def estimate_redundancy(inputs: Floats, targets: Floats, units: Indices) -> float:
    """Return how many rows of `inputs` and `targets` equal one independent row, if `units` repeat a reading.

    This is the design effect: the unit size if the rows of a unit share their error, and 1 if they do not.
    It is also 1 if the units span a range of the inputs, where only cross-validation can show overfitting.
    """
    _, units, sizes = np.unique(units, return_inverse=True, return_counts=True)
    size, input_count = len(units) / len(sizes), inputs.shape[1]
    if size < MIN_REDUNDANCY or len(sizes) < 3 or not input_count:
        return 1.0
    points = _standardize_columns(np.hstack([inputs, targets]))
    means = np.stack([np.bincount(units, column) / sizes for column in points.T], axis=1)
    variances = np.square(points - means[units]).sum(axis=0) / (len(units) - len(sizes))
    within = float(variances[input_count:].mean())
    is_constant = variances[:input_count] < 0.1
    if not (is_constant.all() or (is_constant.any() and within < 0.3)):
        return 1.0
    means = means[:: len(means) // _MAX_PILOT_UNITS + 1]
    between = _estimate_pilot_error(means[:, :input_count][:, is_constant], means[:, input_count:])
    return float(np.clip(size * between / (between + within * (1 - 1 / size) + 1e-12), 1, size))


def _estimate_pilot_error(inputs: Floats, targets: Floats) -> float:
    """Return the lowest leave-one-out squared error of a kernel ridge regression of `targets` on `inputs`."""
    distances, errors = cdist(inputs, inputs, "sqeuclidean") / inputs.shape[1], []
    for width in (0.3, 2.0, 15.0):
        eigenvalues, basis = np.linalg.eigh(np.exp(-distances / width) + 1)
        for ridge in (1e-6, 1e-4, 1e-2, 0.3, 10.0):
            scaled = basis / (eigenvalues + ridge)
            residuals = scaled @ (basis.T @ targets) / (scaled * basis).sum(axis=1, keepdims=True)
            errors.append(float(np.square(residuals).mean()))
    return min(errors)


def _standardize_columns(points: Floats) -> Floats:
    stds = points.std(axis=0)
    standardized: Floats = (points - points.mean(axis=0)) / np.where(stds > 0, stds, 1)
    return standardized


def _list_projections(points: Floats, input_count: int) -> Iterator[Indices]:
    """Yield all columns of `points`, the first `input_count`, and all but each input that may be noise."""
    columns = np.arange(points.shape[1])
    yield columns
    if input_count:
        yield columns[:input_count]
    if input_count > 1 and points.size * input_count <= _MAX_PROJECTED_VALUES:
        for column in range(input_count):
            if len(np.unique(points[:, column])) >= _MIN_NOISE_LEVELS:
                yield np.delete(columns, column)


def _is_swept_in_each_set(values: Floats, sets: Indices) -> bool:
    """Return whether each of `sets` has most of the distinct `values`, as in a designed grid."""
    return 0 < len(np.unique(values)) < 2 * len(sets) / count_units(sets)


def _find_tight_clusters(points: Floats) -> Indices | None:
    """Return the cluster of each of `points`, or None if the distances to their neighbors show no gap."""
    if len(points) < 2 * _MIN_SET_COUNT:
        return None
    tree = KDTree(points, balanced_tree=False)
    probes = points[np.random.default_rng(0).permutation(len(points))[:_PROBE_COUNT]]
    neighbor_count = min(_MAX_PROBED_NEIGHBORS, len(points) // 4)
    distances = np.maximum(tree.query(probes, neighbor_count + 1)[0][:, 1:], _MIN_DISTANCE)
    is_close = distances[:, :-1] < _MAX_SET_DIAMETER * np.sqrt(points.shape[1])
    ratios = distances[:, 1:] / distances[:, :-1] * is_close
    for min_ratio, min_fraction in _GAP_TESTS:
        is_gap = ratios >= min_ratio
        rows = np.flatnonzero(is_gap.any(axis=1))
        if len(rows) >= max(min_fraction * len(probes), 2 * _MIN_SET_COUNT):
            # The outermost gap encloses the whole cluster.
            last = is_gap.shape[1] - 1 - is_gap[rows, ::-1].argmax(axis=1)
            radius = min(
                2 * np.quantile(distances[rows, last], 0.75), np.median(distances[rows, last + 1]) / 2
            )
            return _link_neighbors(points, float(radius))
    return None


def _link_neighbors(points: Floats, radius: float) -> Indices:
    """Return the single-linkage cluster of each of `points` at `radius`."""
    # One point for each cell of a fine grid bounds the work inside a dense cluster.
    cells = np.floor(points * (2 * np.sqrt(points.shape[1]) / radius))
    _, first_rows, inverse = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    points = points[first_rows]
    neighbors = KDTree(points).query(points, _LINKED_NEIGHBORS + 1, distance_upper_bound=radius)[1]
    rows, ranks = np.nonzero(neighbors < len(points))
    return connect_pairs(rows, neighbors[rows, ranks], len(points))[inverse.ravel()]


def _dissolve_large_sets(sets: Indices) -> Indices:
    """Return `sets` labelled by first row, with each row of an operating state in a set of its own."""
    sizes, rows = np.bincount(sets), np.arange(len(sets))
    if np.count_nonzero(sizes) < _MIN_SET_COUNT:
        return rows
    return np.where(sizes[sets] > max(_MAX_SET_FRACTION * len(sets), 2), rows, label_by_first_row(sets))
