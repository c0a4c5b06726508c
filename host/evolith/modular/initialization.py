"""Initialization: the linear and random networks from which a search starts."""

import contextlib

import numpy as np
from numpy.random import Generator

from evolith.arrays import Floats, Indices
from evolith.modular.growth import UnitProposals, sample_sources
from evolith.modular.samples import ForwardPass, Samples
from evolith.modular.space import SearchSpace
from evolith.modular.systems import Budget, System
from evolith.modular.training import Hyperparameters, Trainer
from evolith.network.graph import COMBINER_UNIT, LINEAR, MODULE, SQUARE, UNIT, Network

_MAX_FEATURE_COUNT = 12
_MAX_LINEAR_FEATURE_COUNT = 128


def create_linear_network(space: SearchSpace, samples: Samples, features: Indices) -> Network:
    """Return a network of `space` with zero weights from `features` to each target of `samples`."""
    network = Network.create_constant(len(space.feature_column) - 1, len(samples.targets))
    return network.with_edges(features, network.outputs[:, None], 0.0)


def fit_linear_systems(space: SearchSpace, samples: Samples, budget: Budget) -> list[System]:
    """Return the constant system of `space` on `samples`, then the best linear one that fits `budget`."""
    trainer, systems = Trainer(samples), []
    features, targets = samples.features.astype(np.float64), samples.targets.astype(np.float64)
    if samples.rollout:
        features = features[:, samples.rollout.first_scored :]
    gram, moments = features @ features.T, features @ targets.T
    ranked = _rank_features(gram, moments)
    counts = {*range(8), *np.geomspace(8, _MAX_LINEAR_FEATURE_COUNT, 13).round().astype(int).tolist()}
    for count in sorted({min(count, len(ranked)) for count in counts}):
        selected = np.append(0, ranked[:count])
        weights = np.linalg.lstsq(gram[np.ix_(selected, selected)], moments[selected], rcond=1e-9)[0]
        network = Network.create_constant(len(features) - 1, len(targets))
        network = network.with_edges(selected[:, None], network.outputs, weights).canonicalize_graph()
        # One-step weights are the starting point of a rollout, in which they may diverge.
        with contextlib.suppress(FloatingPointError):
            fit = trainer.train_with_evidence_updates(network, Hyperparameters.create_default(), rounds=2)
            system = System.from_fit(fit, space)
            if count and system.compute_utilization(budget) > 1:
                break
            systems.append(system)
    return systems[:1] + sorted(systems[1:], key=lambda system: system.error)[:1]


def _rank_features(gram: Floats, moments: Floats) -> Indices:
    """Return features in the order of forward selection, from their `gram` and `moments` with the targets."""
    variances, moments = gram.diagonal().copy(), moments.copy()
    factors, ranked = np.zeros((0, len(gram))), [0]
    while len(ranked) <= _MAX_LINEAR_FEATURE_COUNT:
        # One step of a pivoted Cholesky factorization removes the last feature from all the others.
        pivot = ranked[-1]
        norm = np.sqrt(variances[pivot])
        factor = (gram[pivot] - factors[:, pivot] @ factors) / norm
        moments -= np.outer(factor, moments[pivot] / norm)
        variances -= factor**2
        factors = np.vstack([factors, factor])
        independent = np.flatnonzero(variances > 1e-7 * gram[0, 0])
        if not len(independent):
            break
        gains = np.square(moments[independent]).sum(axis=1) / variances[independent]
        ranked.append(int(independent[gains.argmax()]))
    return np.array(ranked[1:], np.int64)


def group_correlated_features(
    space: SearchSpace, rng: Generator, features: Indices, count: int
) -> list[Indices]:
    """Partition `features` around up to `count` centers drawn with `rng`, by their correlation in `space`."""
    centers = [rng.choice(features)]
    for _ in range(count - 1):
        distances = (1.001 - space.correlation[centers][:, features].max(axis=0)) ** 2
        centers.append(rng.choice(features, p=distances / distances.sum()))
    affinity = space.correlation[centers][:, features] + rng.normal(0, 0.1, (count, len(features)))
    groups = [features[affinity.argmax(axis=0) == index] for index in range(count)]
    return [group for group in groups if len(group)]


def create_random_network(
    space: SearchSpace, samples: Samples, rng: Generator, kind: int, weight_count: int
) -> Network:
    """Return a network of `space` with about `weight_count` weights and units of `kind`.

    Its structure is drawn with `rng`, and its units are centered on `samples`.
    """
    all_features = np.arange(1, len(space.feature_column))
    features = sample_sources(
        rng, all_features, space.relevance[1:] ** 2, 1, min(_MAX_FEATURE_COUNT, max(weight_count // 2, 1))
    )[0]
    network = create_linear_network(space, samples, features[:0]).canonicalize_graph()
    outputs = network.outputs

    def add_units(
        network: Network, forward_pass: ForwardPass, kind: int, sources: Indices, layer: int, count: int
    ) -> tuple[Network, list[int]]:
        width = min(len(sources), int(rng.integers(2, 9)))
        unit_sources = sample_sources(rng, sources, np.ones(len(sources)), count, width)
        proposals = UnitProposals(
            forward_pass, rng, kind, unit_sources, rng.integers(0, forward_pass.features.shape[1], count)
        )
        units = []
        for index in range(count):
            network, unit = proposals.attach_unit(network, index, layer)
            units.append(unit)
        return network, units

    forward_pass = ForwardPass(network, samples)
    topology_draw = rng.random()
    if topology_draw < 0.3:
        network, units = add_units(
            network, forward_pass, kind, features, UNIT, max(weight_count // (len(features) + 2), 1)
        )
        return network.with_edges(np.append(units, features), outputs[:, None], 0.0)

    count = int(rng.integers(2, 5))
    is_overlapping = topology_draw < 0.6
    groups = [features] * count if is_overlapping else group_correlated_features(space, rng, features, count)
    for group in groups:
        units = []
        unit_count = rng.binomial(max(2 * weight_count // (3 * len(groups) * (len(group) + 2)), 1), 0.75)
        if unit_count:
            network, units = add_units(network, forward_pass, kind, group, UNIT, unit_count)
        network, module = network.with_nodes(MODULE, LINEAR)
        terms = np.append(group, units).astype(np.int64)
        network = network.with_edges(terms, module, rng.normal(0, len(terms) ** -0.5, len(terms)))
        network = network.with_edges(module, outputs, 0.0)
    # Only sorted: canonicalizing would inline the modules, which have only one reader so far.
    network = network.sort_topologically()
    modules = network.select_signals(MODULE)
    combiner_kind = SQUARE if rng.random() < 0.3 else kind
    unit_count = len(modules) if combiner_kind == SQUARE else max(weight_count // (3 * (len(modules) + 2)), 2)
    outputs = network.outputs
    network, units = add_units(
        network, ForwardPass(network, samples), combiner_kind, modules, COMBINER_UNIT, unit_count
    )
    return network.with_edges(units, outputs[:, None], rng.normal(0, 0.05, (len(outputs), unit_count)))
