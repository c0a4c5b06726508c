"""The float network: a sparse graph in which every node applies an activation to a weighted sum.

Signals are numbered: 0 is the constant 1, so a bias is an ordinary edge; then come the features, and then the
nodes in layer order. A Gaussian unit is a GAUSSIAN node, `exp(-sum)`, over SQUARE nodes, its axes:
`exp(-sum((w * x + b) ** 2))`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evolith.arrays import Flags, Floats, Indices

CONSTANT_SIGNAL = 0

# Activations. Plain integers, because the kernels read them.
LINEAR, RELU, TANH, SQUARE, GAUSSIAN, RAMP = range(6)
KIND_NAMES = ("linear", "relu", "tanh", "squared", "gaussian", "ramp")

# Layers. An edge always leads to a higher one.
FEATURE = 0
KNOT = 1  # a fixed ramp between two quantiles of one feature
CURVE = 2  # a feature plus its ramps: a piecewise-linear function, one lookup table on the device
AXIS = 3
UNIT = 4
MODULE = 5  # a module's output
COMBINER_AXIS = 6
COMBINER_UNIT = 7
OUTPUT = 8


@dataclass(frozen=True)
class Network:
    """`layer` and `kind` are indexed by signal, the other arrays by edge. The field names are stored keys."""

    layer: Indices
    kind: Indices
    source: Indices
    target: Indices
    weight: Floats

    @staticmethod
    def create_constant(feature_count: int, output_count: int) -> Network:
        """Return a network with `feature_count` features whose `output_count` outputs have only a bias."""
        layer = np.repeat([FEATURE, OUTPUT], [1 + feature_count, output_count])
        outputs = np.flatnonzero(layer == OUTPUT)
        return Network(layer, np.zeros_like(layer), np.zeros_like(outputs), outputs, np.zeros(output_count))

    @cached_property
    def first_node(self) -> int:
        """The index of the first signal after the constant and the features."""
        return int(np.count_nonzero(self.layer == FEATURE))

    @cached_property
    def outputs(self) -> Indices:
        """The output signals."""
        return np.flatnonzero(self.layer == OUTPUT)

    @cached_property
    def trainable_edges(self) -> Indices:
        """The edges whose weights are parameters."""
        return np.flatnonzero(self.kind[self.target] < GAUSSIAN)

    @cached_property
    def fan_in(self) -> Indices:
        """For each signal, the number of signals that it reads, excluding the constant."""
        return np.bincount(self.target[self.source != CONSTANT_SIGNAL], minlength=len(self.layer))

    @cached_property
    def fan_out(self) -> Indices:
        """For each signal, the number of edges that read it."""
        return np.bincount(self.source, minlength=len(self.layer))

    @cached_property
    def is_unit(self) -> Flags:
        """For each signal, whether it is a hidden unit of a module or of the combiner."""
        flags: Flags = (self.layer == UNIT) | (self.layer == COMBINER_UNIT)
        return flags

    @cached_property
    def is_axis(self) -> Flags:
        """For each signal, whether it is an axis of a Gaussian unit."""
        flags: Flags = (self.layer == AXIS) | (self.layer == COMBINER_AXIS)
        return flags

    @cached_property
    def is_folded(self) -> Flags:
        """For each signal, whether its one output weight folds into its input weights, saving a multiply."""
        flags: Flags = self.is_unit & ((self.kind == RELU) | (self.kind == SQUARE)) & (self.fan_out == 1)
        return flags

    @property
    def is_linear(self) -> bool:
        """Whether every node is linear, so that the outputs are affine in the features."""
        return bool((self.kind[self.first_node :] == LINEAR).all())

    def select_signals(self, *layers: int) -> Indices:
        """Return the signals in `layers`, excluding the constant."""
        is_selected = np.zeros(OUTPUT + 1, bool)
        is_selected[list(layers)] = True
        return np.flatnonzero(is_selected[self.layer[1:]]) + 1

    def find_ancestors(self, signals: ArrayLike) -> Flags:
        """Return a mask of `signals` and of all the signals that they depend on."""
        reached = np.zeros(len(self.layer), bool)
        reached[np.asarray(signals)] = True
        while not reached[needed := self.source[reached[self.target]]].all():
            reached[needed] = True
        return reached

    def with_weights(self, weight: Floats) -> Network:
        """Return a copy with the edge weights `weight`."""
        copy = replace(self)
        # The structure is the same, so the cached properties remain valid.
        copy.__dict__.update(self.__dict__, weight=weight)
        return copy

    def with_parameters(self, parameters: Floats) -> Network:
        """Return a copy with `parameters` as the weights of the trainable edges."""
        weight = self.weight.copy()
        weight[self.trainable_edges] = parameters
        return self.with_weights(weight)

    def with_nodes(self, layer: ArrayLike, kind: ArrayLike, count: int = 1) -> tuple[Network, Indices]:
        """Return a non-canonical copy with `count` new nodes of `kind` in `layer`, and their indices."""
        grown = replace(
            self,
            layer=np.concatenate([self.layer, np.full(count, layer)]),
            kind=np.concatenate([self.kind, np.full(count, kind)]),
        )
        return grown, np.arange(len(self.layer), len(grown.layer))

    def with_edges(self, source: ArrayLike, target: ArrayLike, weight: ArrayLike) -> Network:
        """Return a non-canonical copy with new edges. `source`, `target` and `weight` broadcast."""
        added = np.broadcast_arrays(source, target, weight)
        old: tuple[NDArray[Any], ...] = (self.source, self.target, self.weight)
        return Network(self.layer, self.kind, *(np.append(a, b) for a, b in zip(old, added, strict=True)))

    def filter_edges(self, is_kept: Flags) -> Network:
        """Return a copy with only the edges in the mask `is_kept`."""
        return Network(
            self.layer, self.kind, self.source[is_kept], self.target[is_kept], self.weight[is_kept]
        )

    def redirect_readers(self, old: int, new: int) -> Network:
        """Return a copy in which the readers of signal `old` read signal `new`."""
        return replace(self, source=np.where(self.source == old, new, self.source))

    def inline_node(self, node: int) -> Network:
        """Return an equivalent network with the terms of the linear `node` moved into each of its readers."""
        incoming, outgoing = self.target == node, self.source == node
        return self.filter_edges(~(incoming | outgoing)).with_edges(
            self.source[incoming],
            self.target[outgoing, None],
            self.weight[incoming] * self.weight[outgoing, None],
        )

    def canonicalize_graph(self) -> Network:
        """Return the canonical form, which kernels need: sorted, with no dead or redundant nodes or edges."""
        network = self
        while True:
            network = network.sort_topologically()
            inner = (network.layer != FEATURE) & (network.layer != OUTPUT)
            is_dead = inner & ((network.fan_in == 0) | (network.fan_out == 0))
            if is_dead.any():
                network = network.filter_edges(~(is_dead[network.source] | is_dead[network.target]))
                continue
            has_knots = np.zeros(len(inner), bool)
            has_knots[network.target[network.layer[network.source] == KNOT]] = True
            is_linear_curve = (network.layer == CURVE) & ~has_knots
            is_trivial_module = (network.layer == MODULE) & ((network.fan_in == 1) | (network.fan_out == 1))
            redundant = np.flatnonzero(is_linear_curve | is_trivial_module)
            if not len(redundant):
                return network
            network = network.inline_node(int(redundant[0]))

    def sort_topologically(self) -> Network:
        """Drop unconnected nodes, sort nodes by layer and edges by target, and merge duplicate edges."""
        connected = (self.layer == FEATURE) | (self.layer == OUTPUT)
        connected[self.source] = connected[self.target] = True
        order = np.flatnonzero(connected)
        order = order[np.argsort(self.layer[order], kind="stable")]
        renumbered = np.zeros_like(self.layer)
        renumbered[order] = np.arange(len(order))
        keys = renumbered[self.target] * len(order) + renumbered[self.source]
        distinct, inverse = np.unique(keys, return_inverse=True)
        target, source = np.divmod(distinct, len(order))
        weight = np.bincount(inverse, self.weight).astype(np.float64)
        return Network(self.layer[order], self.kind[order], source, target, weight)
