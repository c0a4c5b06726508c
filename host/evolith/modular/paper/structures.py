"""The paper's two-level networks, as `Network`s with tied weights.

A classic RBF unit, `exp(-sharpness**2 * |x - center|**2)`, is a DECAY node whose axes share one width. So a
structure has fewer parameters than its network has weights: one for each source of each node, and one more,
which is a Gaussian's sharpness or any other node's bias.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolith.arrays import Floats, Indices
from evolith.modular.samples import ForwardPass, Samples
from evolith.network.graph import (
    AXIS,
    COMBINER_UNIT,
    CONSTANT_SIGNAL,
    FEATURE,
    GAUSSIAN,
    LINEAR,
    MODULE,
    OUTPUT,
    SQUARE,
    TANH,
    UNIT,
    Network,
)

MAX_MODULES = 8
# A node's label encodes (module index, kind, unit), so it is equal across structures.
# A feature's label is its index.
_KINDS = (GAUSSIAN, TANH, LINEAR)
_LABEL_BLOCK_SIZE = 1 << 12


def _build_labels(module_index: int, kind: int, count: int) -> Indices:
    return (1 + module_index * len(_KINDS) + _KINDS.index(kind)) * _LABEL_BLOCK_SIZE + np.arange(count)


def get_label_kinds(labels: Indices) -> Indices:
    """Return the node kind that each of `labels` encodes."""
    return np.take(_KINDS, (labels // _LABEL_BLOCK_SIZE - 1) % len(_KINDS))


class Module(NamedTuple):
    """One hidden layer of `units` nodes of `kind`, on a subset of the features."""

    features: tuple[int, ...]
    """In ascending order."""
    units: int
    kind: int = GAUSSIAN


@dataclass(frozen=True)
class Structure:
    """The topology of a system: its modules and their combiner."""

    first_node: int
    modules: tuple[Module, ...]
    combiner: int | None = None
    """The number of Gaussian units, or 0 if it is linear. With None, the one module is the whole network."""
    outputs: int = 1

    @property
    def parameter_count(self) -> int:
        """The number of trainable parameters."""
        return len(build_wiring(self).source)

    def sample_parameters(self, rng: Generator) -> Floats:
        """Draw initial parameters with `rng`, for inputs in about [-0.5, 0.5]."""
        source, target = build_wiring(self)
        parameters = rng.uniform(-0.5, 0.5, len(source))
        starts = np.flatnonzero(source == CONSTANT_SIGNAL)
        gaussian = get_label_kinds(target[starts]) == GAUSSIAN
        fan_in = np.diff(starts, append=len(source))[gaussian] - 1
        parameters[starts[gaussian]] = (2.5 + parameters[starts[gaussian]]) / np.sqrt(fan_in)
        return parameters

    def build_network(self, parameters: Floats) -> Network:
        """Return the network whose tied weights are computed from `parameters`."""
        shape, first, second, sign = _build_weight_tying(self)
        factors = np.append(parameters, 1.0)
        return shape.with_weights(sign * factors[first] * factors[second])

    def compute_mse(self, parameters: Floats, samples: Samples) -> float:
        """Return the mean squared error of `parameters` on `samples`, or infinity if training diverged."""
        error = ForwardPass(self.build_network(parameters), samples).squared_error / samples.targets.size
        return error if np.isfinite(error) else np.inf

    def compute_loss_and_gradient(self, parameters: Floats, samples: Samples) -> tuple[float, Floats]:
        """Return the mean over `samples` of half the squared error, and its gradient at `parameters`."""
        shape, first, second, sign = _build_weight_tying(self)
        forward_pass, row_count = (
            ForwardPass(self.build_network(parameters), samples),
            samples.targets.shape[1],
        )
        weight_gradient = np.zeros(len(sign))
        weight_gradient[shape.trainable_edges] = forward_pass.jacobian @ forward_pass.residuals / -row_count
        weight_gradient *= sign
        factors = np.append(parameters, 1.0)
        gradient = np.bincount(first, weight_gradient * factors[second], len(factors))
        gradient += np.bincount(second, weight_gradient * factors[first], len(factors))
        return forward_pass.squared_error / row_count / 2, gradient[:-1].astype(np.float64)


class Wiring(NamedTuple):
    """For each parameter, the labels of its source signal and of its node. Sorted by node."""

    source: Indices
    target: Indices


@lru_cache(4_096)
def build_wiring(structure: Structure) -> Wiring:
    """Return the source and target labels of each parameter of `structure`."""
    sources, targets = [], []

    def connect_nodes(inputs: Indices, nodes: Indices) -> Indices:
        sources.append(np.tile(np.append(CONSTANT_SIGNAL, inputs), len(nodes)))
        targets.append(np.repeat(nodes, len(inputs) + 1))
        return nodes

    terms = []
    for module_index, (features, count, kind) in enumerate(structure.modules):
        units = connect_nodes(np.array(features), _build_labels(module_index, kind, count))
        terms.append(
            units
            if structure.combiner is None
            else connect_nodes(units, _build_labels(module_index, LINEAR, 1))
        )
    last = np.concatenate(terms)
    if structure.combiner:
        last = connect_nodes(last, _build_labels(MAX_MODULES, GAUSSIAN, structure.combiner))
    connect_nodes(last, _build_labels(MAX_MODULES, LINEAR, structure.outputs))
    return Wiring(np.concatenate(sources), np.concatenate(targets))


def number_signals(wiring: Wiring, first_node: int) -> tuple[Indices, Wiring]:
    """Return the nodes' labels, and `wiring` with signal indices. Nodes are numbered from `first_node`."""
    labels = np.unique(wiring.target)
    signals = np.append(np.arange(first_node), labels)
    return labels, Wiring(np.searchsorted(signals, wiring.source), np.searchsorted(signals, wiring.target))


class _WeightTying(NamedTuple):
    """Each weight of `shape` is a sign times two parameters. The index after the last parameter means 1."""

    shape: Network
    first: Indices
    second: Indices
    sign: Floats


@lru_cache(4_096)
def _build_weight_tying(structure: Structure) -> _WeightTying:
    first_node = structure.first_node
    labels, (source, target) = number_signals(build_wiring(structure), first_node)
    kind, is_combiner = get_label_kinds(labels), labels >= _build_labels(MAX_MODULES, GAUSSIAN, 1)
    layer = np.where(
        kind == LINEAR, np.where(is_combiner, OUTPUT, MODULE), np.where(is_combiner, COMBINER_UNIT, UNIT)
    )
    layer, kind = np.append([FEATURE] * first_node, layer), np.append([LINEAR] * first_node, kind)

    linear_edges = np.flatnonzero(kind[target] != GAUSSIAN)
    center_edges = np.flatnonzero((kind[target] == GAUSSIAN) & (source != CONSTANT_SIGNAL))
    units, axes, constant_index = target[center_edges], len(layer) + np.arange(len(center_edges)), len(source)
    sharpness = np.searchsorted(target, units)
    groups = [
        np.broadcast_arrays(*group)
        for group in (
            (source[linear_edges], target[linear_edges], linear_edges, constant_index, 1),
            (source[center_edges], axes, sharpness, constant_index, 1),
            (CONSTANT_SIGNAL, axes, sharpness, center_edges, -1),
            (axes, units, constant_index, constant_index, 1),
        )
    ]
    source, target, first, second, sign = np.hstack(groups)
    layer, kind = np.append(layer, layer[units] - UNIT + AXIS), np.append(kind, [SQUARE] * len(axes))
    # Use each edge's index as its weight, to recover the permutation that sorting applies.
    shape = Network(
        layer, kind.astype(np.int64), source, target, np.arange(float(len(source)))
    ).sort_topologically()
    order = shape.weight.astype(np.int64)
    return _WeightTying(shape, first[order], second[order], sign[order].astype(np.float64))


class Learner(NamedTuple):
    """A structure with its parameter values."""

    structure: Structure
    parameters: Floats

    @staticmethod
    def create_random(structure: Structure, rng: Generator) -> Learner:
        """Return a learner of `structure` with initial parameters drawn with `rng`."""
        return Learner(structure, structure.sample_parameters(rng))

    @property
    def network(self) -> Network:
        """The equivalent network with untied weights."""
        return self.structure.build_network(self.parameters)

    def compute_mse(self, samples: Samples) -> float:
        """Return the mean squared error on `samples`, or infinity if training diverged."""
        return self.structure.compute_mse(self.parameters, samples)
