"""Incremental steepest descent (stochastic gradient descent) on many systems at once, one per SIMD lane.

Each row's update depends on the previous one, so one system cannot be vectorized over its rows. Instead the
systems share the union of their wirings, and a mask excludes the parameters that a system does not have.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolith.arrays import Indices, Singles
from evolith.jit import kernel, subroutine, to_int64
from evolith.modular.paper.simd import LANES, load_row, load_window, splat, store_row
from evolith.modular.paper.structures import Learner, Wiring, build_wiring, get_label_kinds, number_signals
from evolith.modular.samples import Samples
from evolith.network.graph import GAUSSIAN
from evolith.network.kernels import activate_in_place

LEARNING_RATE = 0.1


def train_incremental(
    learners: Sequence[Learner],
    samples: Samples,
    epochs: int,
    rng: Generator,
    learning_rate: float = LEARNING_RATE,
) -> list[Learner]:
    """Return `learners` after `epochs` passes over `samples`, with one update per row.

    Each update is -`learning_rate` times the gradient of half the squared error. `rng` shuffles the rows.
    """
    trained = []
    for start in range(0, len(learners), LANES):
        ring, order = draw_row_order(samples.targets.shape[1], epochs, rng)
        shuffled = Samples(samples.features.take(ring, axis=1), samples.targets.take(ring, axis=1))
        trained += _train_lanes(learners[start : start + LANES], shuffled, order, learning_rate)
    return trained


def draw_row_order(row_count: int, epochs: int, rng: Generator) -> tuple[Indices, Indices]:
    """Return `ring` and `order`, drawn with `rng`: at step t, lane i trains on row `ring[order[t] + i]`.

    So each lane visits each of `row_count` rows once in each of `epochs`, in a different order, and one
    vector load still fills all lanes.
    """
    ring = np.resize(rng.permutation(row_count), row_count + LANES)
    return ring, rng.permuted(np.tile(np.arange(row_count), (epochs, 1)), axis=1).ravel()


class _Graph(NamedTuple):
    kind: Indices
    parameter_offsets: Indices
    """For each signal, the index of its first parameter: the bias or sharpness."""
    source: Indices
    """For each parameter, its source signal."""
    mask: Indices
    """For each parameter, its row of the masks."""


class _Lanes(NamedTuple):
    """The state of all systems. Each array is [row, lane]."""

    parameters: Singles
    masks: Singles
    values: Singles
    slopes: Singles
    distances: Singles
    output_gradients: Singles
    """-learning_rate * d(loss) / d(value) for each node."""


def _train_lanes(
    learners: Sequence[Learner], samples: Samples, order: Indices, learning_rate: float
) -> list[Learner]:
    keys = [
        wiring.target << 32 | wiring.source
        for wiring in (build_wiring(learner.structure) for learner in learners)
    ]
    union, first_node = np.unique(np.concatenate(keys)), len(samples.features)
    labels, (source, target) = number_signals(Wiring(union & 0xFFFFFFFF, union >> 32), first_node)
    lane_indices = [np.searchsorted(union, key) * LANES + lane for lane, key in enumerate(keys)]
    parameters, has_parameter = _allocate_aligned(len(union)), np.zeros((len(union), LANES), bool)
    for learner, indices in zip(learners, lane_indices, strict=True):
        parameters.flat[indices], has_parameter.flat[indices] = learner.parameters, True
    # Deduplicate the masks, most of which are equal, to reduce the cache footprint.
    distinct, mask_indices = np.unique(np.packbits(has_parameter).view(np.uint64), return_inverse=True)
    masks = _allocate_aligned(len(distinct))
    masks[:] = np.unpackbits(distinct.view(np.uint8)).reshape(masks.shape)

    kind = np.append(np.zeros(first_node, np.int64), get_label_kinds(labels))
    offsets = np.searchsorted(target, np.arange(len(kind) + 1))
    graph = _Graph(kind, offsets, source, mask_indices)
    lanes = _Lanes(parameters, masks, *(_allocate_aligned(len(kind)) for _ in range(4)))
    _run_descent(graph, lanes, samples.features, samples.targets, order, learning_rate)
    return [
        Learner(learner.structure, parameters.take(indices).astype(np.float64))
        for learner, indices in zip(learners, lane_indices, strict=True)
    ]


def _allocate_aligned(row_count: int) -> Singles:
    """Return zeros [row, lane], aligned to a 64-byte cache line."""
    buffer = np.zeros(row_count * LANES + 16, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][: row_count * LANES].reshape(row_count, LANES)


@subroutine
def _run_forward_pass(graph: _Graph, lanes: _Lanes, first_node: int) -> None:
    kind, offsets, source, mask = graph
    parameters, masks, values, slopes, distances, output_gradients = lanes
    for node in range(first_node, len(kind)):
        first_parameter = load_row(parameters, offsets[node])
        edges = range(offsets[node] + 1, offsets[node + 1])
        if kind[node] == GAUSSIAN:
            distance = splat(0.0)
            for edge in edges:
                difference = load_row(values, source[edge]) - load_row(parameters, edge)
                offset = difference * load_row(masks, mask[edge])
                distance = distance + offset * offset
            store_row(distances, node, distance)
            store_row(values, node, distance * first_parameter * first_parameter)
        else:
            total = first_parameter
            for edge in edges:
                total = total + load_row(parameters, edge) * load_row(values, source[edge])
            store_row(values, node, total)
        activate_in_place(kind[node], values, slopes, node, to_int64(0), to_int64(LANES))
        store_row(output_gradients, node, splat(0.0))


@subroutine
def _run_backward_pass(graph: _Graph, lanes: _Lanes, first_node: int) -> None:
    kind, offsets, source, mask = graph
    parameters, masks, values, slopes, distances, output_gradients = lanes
    for node in range(len(kind) - 1, first_node - 1, -1):
        first_parameter = load_row(parameters, offsets[node])
        edges = range(offsets[node] + 1, offsets[node + 1])
        gradient = load_row(output_gradients, node) * load_row(slopes, node)
        if kind[node] == GAUSSIAN:
            gradient = (gradient + gradient) * first_parameter
            store_row(parameters, offsets[node], first_parameter + gradient * load_row(distances, node))
            gradient = gradient * first_parameter
            for edge in edges:
                signal, center = source[edge], load_row(parameters, edge)
                delta = gradient * (load_row(values, signal) - center) * load_row(masks, mask[edge])
                store_row(parameters, edge, center - delta)
                if signal >= first_node:
                    store_row(output_gradients, signal, load_row(output_gradients, signal) + delta)
        else:
            store_row(parameters, offsets[node], first_parameter + gradient)
            for edge in edges:
                signal, weight = source[edge], load_row(parameters, edge)
                delta = gradient * load_row(values, signal) * load_row(masks, mask[edge])
                store_row(parameters, edge, weight + delta)
                if signal >= first_node:
                    store_row(
                        output_gradients, signal, load_row(output_gradients, signal) + gradient * weight
                    )


@kernel
def _run_descent(
    graph: _Graph, lanes: _Lanes, features: Singles, targets: Singles, order: Indices, learning_rate: float
) -> None:
    first_node = len(features)
    for row in order:
        for feature in range(1, first_node):
            store_row(lanes.values, feature, load_window(features[feature], row))
        _run_forward_pass(graph, lanes, first_node)
        for output in range(len(targets)):
            node = len(graph.kind) - len(targets) + output
            store_row(
                lanes.output_gradients,
                node,
                splat(learning_rate) * (load_window(targets[output], row) - load_row(lanes.values, node)),
            )
        _run_backward_pass(graph, lanes, first_node)
