"""Modules, the parts of a system that feed its combiner, and the pool through which islands share them.

A module is a subset of the features, with the curves, units and sums that read only those.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from evolith.arrays import Flags, Indices
from evolith.modular.samples import ForwardPass
from evolith.modular.systems import System
from evolith.network.graph import (
    COMBINER_UNIT,
    CONSTANT_SIGNAL,
    FEATURE,
    GAUSSIAN,
    LINEAR,
    MODULE,
    OUTPUT,
    Network,
)

_MODULE_POOL_SIZE = 24


def compute_feature_dependencies(network: Network) -> Flags:
    """Return [signal, feature]: whether the signal of `network` depends on the feature."""
    dependencies = np.eye(len(network.layer), network.first_node, dtype=bool)
    dependencies[CONSTANT_SIGNAL] = False
    for layer in range(FEATURE + 1, OUTPUT + 1):
        edges = network.layer[network.target] == layer
        np.logical_or.at(dependencies, network.target[edges], dependencies[network.source[edges]])
    return dependencies


def find_combiner_edges(network: Network) -> Flags:
    """Return a mask of the edges of `network` that enter the combiner."""
    is_crossing: Flags = (network.layer[network.target] > MODULE) & (network.layer[network.source] <= MODULE)
    return is_crossing


def find_combiner_inputs(network: Network) -> Indices:
    """Return the signals that the combiner of `network` reads, except the constant."""
    return np.setdiff1d(network.source[find_combiner_edges(network)], CONSTANT_SIGNAL)


def partition_modules(network: Network, dependencies: Flags, is_related: Flags) -> list[Indices]:
    """Return the signals that the combiner of `network` reads, grouped by module.

    A signal joins the first module that, by `dependencies`, already reads each of its features or one that
    `is_related` to it. The remaining features that the combiner reads directly form one linear module.
    """
    signals = find_combiner_inputs(network)
    modules: list[list[int]] = []
    for signal in signals[np.argsort(-dependencies[signals].sum(axis=1), kind="stable")]:
        related_features = is_related[dependencies[signal]]
        matches = (m for m in modules if (related_features & dependencies[m].any(axis=0)).any(axis=1).all())
        if match := next(matches, None):
            match.append(signal)
        else:
            modules.append([signal])
    singletons = [module for module in modules if len(module) == 1 and module[0] < network.first_node]
    groups = [module for module in modules if module not in singletons] + [[s for (s,) in singletons]]
    return [np.array(group) for group in groups if group]


@dataclass(frozen=True)
class PooledModule:
    """A member of the module pool: a network whose one output is the module's."""

    network: Network
    fitness: int


def _extract_module(network: Network, terms: Flags) -> Network:
    """Return the sum of the edges `terms` of `network`, as a separate network."""
    inner = network.layer[network.target] <= MODULE
    grown, output = network.filter_edges(inner).with_nodes(OUTPUT, LINEAR)
    layer = np.where(np.isin(np.arange(len(grown.layer)), network.outputs), COMBINER_UNIT, grown.layer)
    grown = Network(layer, grown.kind, grown.source, grown.target, grown.weight)
    return grown.with_edges(network.source[terms], output, network.weight[terms]).canonicalize_graph()


def build_module_pool(systems: Sequence[System], is_related: Flags) -> list[PooledModule]:
    """Return the fittest modules of `systems`, whose features are grouped by `is_related`.

    As in CoMMoN, fitness is the number of systems that use a module on those features.
    """
    usage_counts: Counter[bytes] = Counter()
    best_sources: dict[bytes, tuple[Network, Flags]] = {}
    # Worst first, so that each module's weights come from the best system that has it.
    for system in sorted(systems, key=lambda system: -system.error * system.instructions**0.3):
        network = system.network
        dependencies = compute_feature_dependencies(network)
        sums = [network.target == node for node in network.select_signals(MODULE)]
        into_output = network.target == network.outputs[0]
        sums += [
            into_output & np.isin(network.source, signals)
            for signals in partition_modules(network, dependencies, is_related)
        ]
        for terms in sums:
            if terms.sum() > 1:
                feature_set = dependencies[network.source[terms]].any(axis=0).tobytes()
                usage_counts[feature_set] += 1
                best_sources[feature_set] = (network, terms)
    return [
        PooledModule(_extract_module(*best_sources[feature_set]), count)
        for feature_set, count in usage_counts.most_common(_MODULE_POOL_SIZE)
    ]


def _copy_module(network: Network, module: Network, scale: float, offset: float) -> tuple[Network, int]:
    """Copy `module` into `network` with output `scale * y + offset`. Return the result and that signal."""
    module = module.with_weights(np.where(module.target == module.outputs[0], scale, 1) * module.weight)
    nodes = slice(module.first_node, None)
    grown, copies = network.with_nodes(
        np.minimum(module.layer[nodes], MODULE), module.kind[nodes], len(module.kind[nodes])
    )
    renumbered = np.append(np.arange(module.first_node), copies)
    grown = grown.with_edges(renumbered[module.source], renumbered[module.target], module.weight)
    return grown.with_edges(CONSTANT_SIGNAL, copies[-1], offset), int(copies[-1])


def insert_module(forward_pass: ForwardPass, rng: Generator, module_pool: Sequence[PooledModule]) -> Network:
    """Insert a module of `module_pool`, drawn by fitness with `rng`, into the network of `forward_pass`.

    It replaces a module whose output correlates with its own above 0.9, or else is added.
    """
    network = forward_pass.network
    fitness = np.array([pooled.fitness for pooled in module_pool], float)
    module = module_pool[rng.choice(len(module_pool), p=fitness / fitness.sum())].network
    values = ForwardPass.from_features(module, forward_pass.features).values[-1].astype(np.float64)
    mean, std = values.mean(), values.std() + 1e-9
    standardized = (values - mean) / std
    for node in rng.permutation(network.select_signals(MODULE)):
        old = forward_pass.values[node - network.first_node]
        gain = float(old @ standardized) / len(old)
        if abs(gain) > 0.9 * old.std():
            grown, new = _copy_module(network, module, gain / std, old.mean() - gain * mean / std)
            return grown.redirect_readers(node, new)
    grown, new = _copy_module(network, module, 1 / std, -mean / std)
    return grown.with_edges(new, _find_summing_nodes(network), 0.0)


def _find_summing_nodes(network: Network) -> Indices:
    readers = network.select_signals(COMBINER_UNIT, OUTPUT)
    return np.extract(network.kind[readers] != GAUSSIAN, readers)


def group_terms_into_module(forward_pass: ForwardPass, rng: Generator) -> Network:
    """Move terms of a sum that read related features into a new module, preserving the function.

    The sum and the terms are drawn with `rng` from the network of `forward_pass`.
    """
    network = forward_pass.network
    reader = rng.choice(_find_summing_nodes(network))
    terms = (
        (network.target == reader)
        & (network.source != CONSTANT_SIGNAL)
        & (network.layer[network.source] < MODULE)
    )
    if terms.sum() < 2:
        return network
    dependencies = compute_feature_dependencies(network)[network.source]
    feature_set = dependencies[rng.choice(np.flatnonzero(terms), int(rng.integers(1, 5)))].any(axis=0)
    terms &= ~(dependencies & ~feature_set).any(axis=1)
    std = float((network.weight[terms] @ forward_pass.get_signals(network.source[terms])).std()) + 1e-6
    grown, (module,) = network.filter_edges(~terms).with_nodes(MODULE, LINEAR)
    grown = grown.with_edges(network.source[terms], module, network.weight[terms] / std)
    return grown.with_edges(module, reader, std).sort_topologically()
