"""The inner loops of training. Arrays are [signal, sample], so that loops over samples vectorize."""

import numpy as np

from evolith.arrays import Indices, Singles
from evolith.jit import kernel, subroutine
from evolith.network.graph import GAUSSIAN, RAMP, RELU, SQUARE, TANH, Network

# Beyond these arguments the activations are constant, here and in the device's lookup tables.
TANH_SATURATION = 4.0
GAUSSIAN_SATURATION = 8.0

_F = np.float32


@subroutine
def _make_unsigned_range(start: int, stop: int) -> range:
    """Return a range of unsigned indices, which need no sign test. Slices cost more to create."""
    return range(np.uint64(start), np.uint64(stop))


@subroutine
def _tanh(x: np.float32) -> np.float32:
    """Return tanh(`x`) within 2e-5 by Lambert's continued fraction. Unlike libm's tanh, it vectorizes."""
    x = min(max(x, _F(-TANH_SATURATION)), _F(TANH_SATURATION))
    s = x * x
    numerator = x * (_F(135135) + s * (_F(17325) + s * (_F(378) + s)))
    return numerator / (_F(135135) + s * (_F(62370) + s * (_F(3150) + s * _F(28))))


@kernel
def activate_in_place(kind: int, values: Singles, slopes: Singles, row: int, start: int, stop: int) -> None:
    """Apply `kind` to samples `start` to `stop` of `row` in `values`; write the derivatives to `slopes`."""
    one, columns = _F(1), _make_unsigned_range(start, stop)
    if kind == RELU:
        for i in columns:
            slopes[row, i] = values[row, i] > 0
            values[row, i] = max(values[row, i], _F(0))
    elif kind == TANH:
        for i in columns:
            t = _tanh(values[row, i])
            values[row, i], slopes[row, i] = t, one - t * t
    elif kind == SQUARE:
        for i in columns:
            z = values[row, i]
            values[row, i], slopes[row, i] = z * z, z + z
    elif kind == GAUSSIAN:
        for i in columns:
            t = _tanh(values[row, i] * _F(0.5))
            exponential = (one - t) / (one + t)
            values[row, i], slopes[row, i] = exponential, -exponential
    elif kind == RAMP:
        for i in columns:
            slopes[row, i] = abs(values[row, i]) < one
            values[row, i] = min(max(values[row, i], -one), one)
    else:
        for i in columns:
            slopes[row, i] = one


def compute_activation(kind: int, sums: Singles) -> Singles:
    """Return activation `kind` of each of `sums`."""
    values = sums.reshape(1, -1).copy()
    activate_in_place(kind, values, np.empty_like(values), 0, 0, sums.size)
    return values.reshape(sums.shape)


@kernel
def run_forward(
    kind: Indices,
    source: Indices,
    target: Indices,
    weight: Singles,
    features: Singles,
    values: Singles,
    slopes: Singles,
    start: int,
    stop: int,
) -> None:
    """Fill samples `start` to `stop` of each node's `values` and activation `slopes` from `features`.

    `kind`, `source`, `target` and `weight` are the arrays of a canonical `Network`.
    """
    first_node = len(features)
    edge = 0
    columns = _make_unsigned_range(start, stop)
    for node in range(len(values)):
        for i in columns:
            values[node, i] = 0
        while edge < len(target) and target[edge] == first_node + node:
            signal, w = source[edge], weight[edge]
            if signal < first_node:
                for i in columns:
                    values[node, i] += w * features[signal, i]
            else:
                for i in columns:
                    values[node, i] += w * values[signal - first_node, i]
            edge += 1
        activate_in_place(kind[first_node + node], values, slopes, node, start, stop)


def compute_node_values(network: Network, features: Singles) -> Singles:
    """Return [node, sample], the value of each node of `network` for `features`, [feature, sample]."""
    shape = (len(network.layer) - network.first_node, features.shape[1])
    values, slopes = np.empty(shape, np.float32), np.empty(shape, np.float32)
    weight = network.weight.astype(np.float32)
    run_forward(network.kind, network.source, network.target, weight, features, values, slopes, 0, shape[1])
    return values


@kernel
def run_backward(
    source: Indices, target: Indices, weight: Singles, slopes: Singles, first_node: int, gradients: Singles
) -> None:
    """Set `gradients[node, output]`, zero on entry, to that output's derivative by that node's sum.

    `source`, `target`, `weight` and `first_node` describe the network, and `slopes` are from `run_forward`.
    """
    node_count, output_count, count = gradients.shape
    for output in range(output_count):
        for i in range(count):
            gradients[node_count - output_count + output, output, i] = 1
        edge = len(target) - 1
        for node in range(node_count - 1, -1, -1):
            gradient, slope = gradients[node, output], slopes[node]
            for i in range(count):
                gradient[i] *= slope[i]
            while edge >= 0 and target[edge] == first_node + node:
                if source[edge] >= first_node:
                    upstream, w = gradients[source[edge] - first_node, output], weight[edge]
                    for i in range(count):
                        upstream[i] += w * gradient[i]
                edge -= 1


@kernel
def compute_edge_gradients(
    source: Indices, target: Indices, features: Singles, values: Singles, gradients: Singles, result: Singles
) -> None:
    """Set `result[edge, output]` to that output's derivative by the weight from `source` to `target`.

    `features` and `values` are from `run_forward`, and `gradients` from `run_backward`.
    """
    first_node = len(features)
    for edge in range(len(source)):
        signal = source[edge]
        term = features[signal] if signal < first_node else values[signal - first_node]
        for output in range(gradients.shape[1]):
            gradient, row = gradients[target[edge] - first_node, output], result[edge, output]
            for i in range(len(row)):
                row[i] = gradient[i] * term[i]


@kernel
def run_rollout(
    kind: Indices,
    source: Indices,
    target: Indices,
    weight: Singles,
    features: Singles,
    values: Singles,
    slopes: Singles,
    feedback: Indices,
    limits: Singles,
    window_count: int,
) -> None:
    """Apply `run_forward` to one time step of `window_count` samples after another, feeding outputs back.

    Each row of `feedback` is a feature, the output that it repeats, and its lag. An output is clamped to its
    `limits`, as on the device. `kind`, `source`, `target`, `weight`, `features`, `values` and `slopes` are as
    for `run_forward`.
    """
    first_output = len(values) - len(limits)
    for start in range(0, features.shape[1], window_count):
        for row in range(len(feedback)):
            feature, output, offset = feedback[row, 0], feedback[row, 1], feedback[row, 2] * window_count
            if offset <= start:
                for i in range(start, start + window_count):
                    features[feature, i] = values[first_output + output, i - offset]
        run_forward(kind, source, target, weight, features, values, slopes, start, start + window_count)
        for output in range(len(limits)):
            for i in range(start, start + window_count):
                unclamped = values[first_output + output, i]
                clamped = min(max(unclamped, limits[output, 0]), limits[output, 1])
                values[first_output + output, i] = clamped
                slopes[first_output + output, i] = clamped == unclamped


@kernel
def propagate_through_time(
    derivatives: Singles, gains: Singles, feedback: Indices, window_count: int
) -> None:
    """Add to `derivatives`, [parameter, output, sample], the paths through earlier outputs.

    This is real-time recurrent learning over `window_count` windows. `gains[row, output]` is that output's
    derivative by the feature in that row of `feedback`.
    """
    parameter_count, output_count, count = derivatives.shape
    for p in range(parameter_count):
        for start in range(0, count, window_count):
            for row in range(len(feedback)):
                upstream, offset = feedback[row, 1], feedback[row, 2] * window_count
                for output in range(output_count if offset <= start else 0):
                    for i in _make_unsigned_range(start, start + window_count):
                        past = derivatives[p, upstream, i - np.uint64(offset)]
                        derivatives[p, output, i] += gains[row, output, i] * past
