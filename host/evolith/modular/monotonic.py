"""Linear constraints on a network's weights that make its outputs monotonic in some features.

A signal that depends on a constrained feature has a polarity: 1 if the outputs rise with it, -1 if they fall.
Each weight from it has the sign of the product of its two ends' polarities, and no square or Gaussian reads
it. A curve is constrained by the slope of each segment instead. Rounding preserves all these signs.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from evolith.arrays import Flags, Floats, Indices
from evolith.network.graph import AXIS, CONSTANT_SIGNAL, CURVE, KNOT, OUTPUT, RELU, SQUARE, TANH, Network

MONOTONIC_KINDS = (TANH, RELU)
# A segment has at least this fraction of its curve's mean slope, so that float32 errors cannot reverse it.
_MIN_RELATIVE_SLOPE = 1e-4
_TOLERANCE = 1e-9


class Polarities(NamedTuple):
    """Both arrays are indexed by signal."""

    signs: Floats
    """The sign of the signal's effect on the outputs, or 0 if it may not read a constrained signal."""
    is_constrained: Flags
    """Whether the signal depends on a constrained feature."""

    @property
    def constrained_signs(self) -> Floats:
        """`signs`, with 0 for each signal that is not constrained."""
        return self.signs * self.is_constrained


def compute_polarities(network: Network, directions: Indices) -> Polarities:
    """Return the polarities that best match the weights of `network`, given the features' `directions`."""
    source, target, weight, count = network.source, network.target, network.weight, len(network.layer)
    signs = np.zeros(count)
    signs[: len(directions)] = directions
    for curve in network.select_signals(CURVE):
        feature, edges, slopes = _compute_segment_slopes(network, curve)
        signs[curve] = signs[feature] * (1 if slopes.sum(axis=0) @ weight[edges] >= 0 else -1)
    is_constrained = signs != 0
    target_layer, is_readable = network.layer[target], network.kind[target] != SQUARE
    layers = [layer for layer in range(AXIS, OUTPUT) if layer in network.layer]
    for layer in layers:
        edges = np.flatnonzero((target_layer == layer) & is_readable & is_constrained[source])
        is_constrained[target[edges]] = True
        signs += np.sign(np.bincount(target[edges], weight[edges] * signs[source[edges]], count))
    signs[network.outputs] = 1
    # A node whose inputs leave its polarity open takes it from its readers, if they agree.
    for layer in reversed(layers):
        edges = np.flatnonzero(network.layer[source] == layer)
        effects = np.sign(weight[edges]) * signs[target[edges]]
        votes = np.bincount(source[edges], effects, count)
        is_open = (network.layer == layer) & (signs == 0) & (network.kind != SQUARE)
        signs += is_open * np.where(
            is_constrained, np.where(votes < 0, -1, 1), np.sign(votes) * (np.abs(votes) == network.fan_out)
        )
    return Polarities(signs, is_constrained)


def _compute_segment_slopes(network: Network, curve: int) -> tuple[int, Indices, Floats]:
    """Return the feature of `curve`, its edges, and each edge's slope per unit weight as [segment, edge]."""
    source, target, weight = network.source, network.target, network.weight
    edges = np.flatnonzero((target == curve) & (source != CONSTANT_SIGNAL))
    is_bias, is_ramp = source == CONSTANT_SIGNAL, network.layer[source[edges]] == KNOT
    gains, biases = (
        np.bincount(target, weight * mask, len(network.layer))[source[edges[is_ramp]]]
        for mask in (~is_bias, is_bias)
    )
    ends = np.unique(np.round([(-1 - biases) / gains, (1 - biases) / gains], 6))
    midpoints = np.append((ends[:-1] + ends[1:]) / 2, np.inf)
    slopes = np.ones((len(midpoints), len(edges)))
    slopes[:, is_ramp] = gains * (np.abs(midpoints[:, None] * gains + biases) < 1)
    feature = source[~is_bias & (target == source[edges[is_ramp][0]])][0]
    return int(feature), edges, slopes[slopes.any(axis=1)]


class WeightConstraints:
    """The inequalities `rows @ parameters >= 0` for one network, at the polarities of its current weights."""

    def __init__(self, network: Network, directions: Indices) -> None:
        """Constrain the canonical `network` to follow the `directions` of its features."""
        signs, is_constrained = compute_polarities(network, directions)
        source, target = network.source, network.target
        bounded = np.flatnonzero(is_constrained[source] & (network.layer[target] > CURVE))
        edge_signs = signs[source[bounded]] * signs[target[bounded]]
        # An edge into a square has both signs, which fixes its weight at 0.
        fixed = bounded[edge_signs == 0]
        bounded = np.append(bounded, fixed)
        edge_signs = np.append(np.where(edge_signs == 0, 1, edge_signs), np.full(len(fixed), -1))
        blocks = [np.zeros((len(bounded), len(source)))]
        blocks[0][np.arange(len(bounded)), bounded] = edge_signs
        for curve in np.flatnonzero((network.layer == CURVE) & is_constrained).tolist():
            feature, edges, slopes = _compute_segment_slopes(network, curve)
            blocks.append(np.zeros((len(slopes), len(source))))
            blocks[-1][:, edges] = (
                signs[feature] * signs[curve] * (slopes - _MIN_RELATIVE_SLOPE * slopes.mean(axis=0))
            )
        self._rows = np.vstack(blocks)[:, network.trainable_edges]
        self._bounded = np.searchsorted(network.trainable_edges, bounded)

    def is_satisfied(self, parameters: Floats, tolerance: float = 0.0) -> bool:
        """Return whether `parameters` violate no inequality by more than `tolerance`."""
        return not (self._rows @ parameters < -tolerance).any()

    def project_parameters(self, parameters: Floats, cholesky: Floats | None = None) -> Floats:
        """Return the feasible point nearest to `parameters`, in the norm of the upper factor `cholesky`.

        With the damped Hessian's factor, this turns a Levenberg-Marquardt step into the constrained optimum.
        """
        if self.is_satisfied(parameters):
            return parameters
        from scipy.optimize import nnls  # Slow to import, and only needed here.

        factor = np.eye(len(parameters)) if cholesky is None else cholesky
        normals = lapack.dtrtrs(factor, self._rows.T, trans=1)[0]
        normals /= np.linalg.norm(normals, axis=0)
        try:
            multipliers = nnls(normals, -factor @ parameters, maxiter=20 * len(self._rows))[0]
        except (RuntimeError, ValueError) as error:
            raise FloatingPointError(f"the constrained step failed: {error}") from error
        projected: Floats = parameters + lapack.dtrtrs(factor, normals @ multipliers)[0]
        count = len(self._bounded)
        is_active = (multipliers[:count] > 0) | (self._rows[:count] @ projected < _TOLERANCE)
        projected[self._bounded[is_active]] = 0
        return projected


def is_feasible(network: Network, directions: Indices | None) -> bool:
    """Return whether the weights of `network` satisfy the constraints for `directions`, if there are any."""
    return directions is None or WeightConstraints(network, directions).is_satisfied(
        network.weight[network.trainable_edges], _TOLERANCE
    )


def select_unit_kinds(kinds: tuple[int, ...], directions: Indices | None) -> tuple[int, ...]:
    """Return `kinds` with at least one kind that can read each feature, given the features' `directions`."""
    if directions is None:
        return kinds
    monotonic = tuple(kind for kind in kinds if kind in MONOTONIC_KINDS) or (TANH,)
    return monotonic if directions[1:].all() else tuple(dict.fromkeys(kinds + monotonic))
