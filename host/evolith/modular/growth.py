"""Growth mutations. Each draws many proposals and keeps those with the largest predicted loss reduction."""

import numpy as np
from numpy.random import Generator

from evolith.arrays import Floats, Indices, Singles
from evolith.modular.monotonic import MONOTONIC_KINDS, Polarities, compute_polarities
from evolith.modular.samples import ForwardPass
from evolith.modular.space import SearchSpace
from evolith.modular.training import Fit
from evolith.network import kernels
from evolith.network.graph import (
    COMBINER_UNIT,
    CONSTANT_SIGNAL,
    CURVE,
    FEATURE,
    GAUSSIAN,
    KNOT,
    LINEAR,
    MODULE,
    OUTPUT,
    RAMP,
    SQUARE,
    UNIT,
    Network,
)

_PROPOSAL_COUNT = 48


def _select_weights(
    fit: Fit, direct_gradients: Singles, layers: Indices, count: int, signs: Floats | None = None
) -> tuple[list[int], Floats]:
    """Select `count` new weights by forward selection, allowing for a refit of all the weights of `fit`.

    `direct_gradients[proposal, output]` is the derivative by a new weight into a node of the proposal's entry
    in `layers`. A proposal's gain is `g**2 / S`, where g is its gradient and S its Schur complement in the
    Gauss-Newton Hessian. Return the selected proposals, and each weight's optimum if it were added alone.
    A proposal with a non-zero entry in `signs` gains nothing from a weight of the opposite sign.
    """
    derivatives = fit.forward_pass.build_jacobian_rows(direct_gradients)
    projections = (derivatives @ fit.forward_pass.jacobian.T) @ fit.inverse_cholesky
    gram = (derivatives @ derivatives.T).astype(np.float64)
    decays = fit.hyperparameters.get_layer_decays(layers)
    schur_complement = gram - projections @ projections.T + np.diag(decays + 1e-5 * gram.diagonal())
    negative_gradient = derivatives @ fit.forward_pass.residuals - projections @ (
        fit.negative_gradient @ fit.inverse_cholesky
    )
    marginal_weights: Floats = negative_gradient / schur_complement.diagonal()
    selected: list[int] = []
    for _ in range(min(count, len(direct_gradients))):
        gains = negative_gradient**2 / np.maximum(schur_complement.diagonal(), decays)
        if signs is not None:
            gains[signs * negative_gradient < 0] = 0
        gains[selected] = -1
        best = int(np.argmax(gains))
        selected.append(best)
        if schur_complement[best, best] < decays[best] / 2:
            continue  # its Schur complement is rounding noise, so it must not update the others
        overlap = schur_complement[best] / schur_complement[best, best]
        negative_gradient = negative_gradient - overlap * negative_gradient[best]
        schur_complement = schur_complement - np.outer(overlap, schur_complement[best])
    return selected, marginal_weights


def _get_polarities(forward_pass: ForwardPass) -> Polarities | None:
    directions = forward_pass.samples.objective.directions
    return None if directions is None else compute_polarities(forward_pass.network, directions)


def _select_terms(
    fit: Fit, terms: Singles, targets: Indices, count: int, term_signs: Floats | None = None
) -> tuple[list[int], Floats]:
    """Apply `_select_weights` to new `terms` in the sums of the existing nodes `targets`.

    `term_signs` has the polarity of each term that depends on a monotonic feature, and 0 for the others.
    """
    direct_gradients = fit.forward_pass.output_gradients[targets - fit.network.first_node] * terms[:, None]
    signs = None
    if term_signs is not None and (polarities := _get_polarities(fit.forward_pass)):
        signs = term_signs * polarities.signs[targets]
        direct_gradients[(term_signs != 0) & (signs == 0)] = 0
    return _select_weights(fit, direct_gradients, fit.network.layer[targets], count, signs)


def _list_readable_signals(network: Network, layer: int) -> tuple[Indices, Floats]:
    """Return the signals of `network` that a new unit in `layer` may read, and their probabilities."""
    is_combiner = layer > MODULE
    signals = network.select_signals(FEATURE, CURVE, *((UNIT, MODULE) if is_combiner else ()))
    layers = network.layer[signals]
    # A feature that nothing reads yet costs a clamp, and in a wide table most are noise.
    is_unread = network.fan_out[signals] == 0
    probabilities = np.where(is_unread, min(1.0, 2 / max(is_unread.sum(), 1)), 1.0)
    probabilities[layers == CURVE] = 2.0
    if is_combiner:
        probabilities[layers == UNIT] = min(1.0, 6 / max(np.sum(layers == UNIT), 1))
        probabilities[layers == MODULE] = 6.0
    return signals, probabilities / probabilities.sum()


def sample_sources(
    rng: Generator, signals: Indices, probabilities: Floats, count: int, width: int
) -> Indices:
    """Return `count` draws by `rng` of `width` distinct `signals` each, weighted by `probabilities`."""
    keys = rng.exponential(size=(count, len(signals))) / probabilities
    return signals[np.argsort(keys, axis=1)[:, :width]]


class UnitProposals:
    """Random units of one kind, each centered on a sample."""

    def __init__(
        self, forward_pass: ForwardPass, rng: Generator, kind: int, sources: Indices, center_samples: Indices
    ) -> None:
        """Draw with `rng` a unit of `kind` for each row of `sources`.

        Each is centered on its entry of `center_samples`, which index the samples of `forward_pass`.
        """
        self.kind, self.sources = kind, sources
        inputs = forward_pass.get_signals(sources)
        count, width = sources.shape
        sharpness = np.exp(rng.uniform(-1.0, 0.9, (count, 1))) / np.sqrt(width)
        shape = rng.uniform(0.4, 1.4, sources.shape) if kind == GAUSSIAN else rng.normal(size=sources.shape)
        std = inputs[:, :, :: max(inputs.shape[2] // 128, 1)].std(axis=2)
        self.weights = shape * sharpness / (std + 0.05)
        self.signs: Floats | None = None
        """With monotonic features, the polarity of each unit that depends on one, and 0 for the others."""
        if polarities := _get_polarities(forward_pass):
            source_signs = polarities.constrained_signs[sources]
            is_constrained = source_signs.any(axis=1) & (kind in MONOTONIC_KINDS)
            self.signs = np.where(is_constrained, rng.choice([-1.0, 1.0], count), 0.0)
            signed_weights = np.abs(self.weights) * source_signs * self.signs[:, None]
            self.weights = np.where(source_signs == 0, self.weights, signed_weights)
        self.biases = -self.weights * inputs[np.arange(count), :, center_samples]
        inputs *= self.weights[:, :, None].astype(np.float32)
        inputs += self.biases[:, :, None].astype(np.float32)
        self.values = kernels.compute_activation(
            kind, (np.square(inputs) if kind == GAUSSIAN else inputs).sum(axis=1)
        )

    def attach_unit(self, network: Network, index: int, layer: int) -> tuple[Network, int]:
        """Return `network` with proposal `index` added to `layer`, and the new unit, which has no reader."""
        network, (unit,) = network.with_nodes(layer, self.kind)
        sums = np.array([unit])
        if self.kind == GAUSSIAN:
            network, sums = network.with_nodes(layer - 1, SQUARE, self.sources.shape[1])
            network = network.with_edges(sums, unit, 1.0)
        network = network.with_edges(self.sources[index], sums, self.weights[index])
        return network.with_edges(CONSTANT_SIGNAL, sums, self.biases[index]), int(unit)


def _sample_by_residual(forward_pass: ForwardPass, rng: Generator, count: int) -> Indices:
    """Return `count` sample indices, drawn in proportion to their absolute residuals."""
    errors = np.cumsum(np.abs(forward_pass.residuals) + 1e-12, dtype=np.float64)
    scored: Indices = (
        np.searchsorted(errors, rng.uniform(0, errors[-1], count)) % forward_pass.predictions.shape[1]
    )
    rollout = forward_pass.samples.rollout
    return scored + (rollout.first_scored if rollout else 0)


def add_units(fit: Fit, rng: Generator, kind: int, layer: int, count: int) -> Network:
    """Add to `fit` the best `count` of the units of `kind` in `layer` that `rng` proposes."""
    network = fit.network
    signals, probabilities = _list_readable_signals(network, layer)
    width = min(len(signals), int(rng.choice([1, 2, 2, 3, 3, 4, 5, 8])))
    sources = sample_sources(rng, signals, probabilities, _PROPOSAL_COUNT, width)
    proposals = UnitProposals(
        fit.forward_pass, rng, kind, sources, _sample_by_residual(fit.forward_pass, rng, _PROPOSAL_COUNT)
    )
    readers = rng.choice(network.outputs, _PROPOSAL_COUNT)
    inner = network.select_signals(MODULE, COMBINER_UNIT)
    inner = inner[network.kind[inner] != GAUSSIAN]
    if layer == UNIT and len(inner):
        readers = np.where(rng.random(_PROPOSAL_COUNT) < 0.6, rng.choice(inner, _PROPOSAL_COUNT), readers)
    for index in _select_terms(fit, proposals.values, readers, count, proposals.signs)[0]:
        network, unit = proposals.attach_unit(network, index, layer)
        network = network.with_edges(unit, readers[index], 0.0)
    return network


def add_edges(fit: Fit, rng: Generator, count: int) -> Network:
    """Add to `fit` the best `count` of the absent edges that `rng` proposes."""
    network = fit.network
    sources, probabilities = _list_readable_signals(network, OUTPUT)
    targets = np.flatnonzero((network.layer > CURVE) & (network.kind != GAUSSIAN))
    if len(network.outputs) > 1:
        sources = np.append(sources, network.select_signals(COMBINER_UNIT))
        probabilities = np.pad(
            probabilities, (0, len(sources) - len(probabilities)), constant_values=probabilities.mean()
        )
    # An edge must lead to a higher layer, so a unit cannot feed the axes or units beside it.
    is_absent = np.zeros((len(network.layer), len(network.layer) - network.first_node), bool)
    is_absent[sources[:, None], targets - network.first_node] = (
        network.layer[sources, None] < network.layer[targets]
    )
    is_absent[network.source, network.target - network.first_node] = False
    row, node = np.nonzero(is_absent[sources])
    if not len(row):
        return network
    sampled = sample_sources(rng, np.arange(len(row)), probabilities[row], 1, 2 * _PROPOSAL_COUNT)[0]
    sources, targets = sources[row[sampled]], node[sampled] + network.first_node
    polarities = _get_polarities(fit.forward_pass)
    signs = polarities.constrained_signs[sources] if polarities else None
    selected = _select_terms(fit, fit.forward_pass.get_signals(sources), targets, count, signs)[0]
    return network.with_edges(sources[selected], targets[selected], 0.0)


def add_axes(fit: Fit, rng: Generator, count: int) -> Network:
    """Add to the Gaussian units of `fit` the best `count` of the axes that `rng` proposes."""
    network = fit.network
    gaussians = np.flatnonzero(network.kind == GAUSSIAN)
    layer = int(network.layer[rng.choice(gaussians)])
    readers = rng.choice(gaussians[network.layer[gaussians] == layer], _PROPOSAL_COUNT)
    sources = sample_sources(rng, *_list_readable_signals(network, layer), _PROPOSAL_COUNT, 1)
    proposals = UnitProposals(
        fit.forward_pass, rng, SQUARE, sources, _sample_by_residual(fit.forward_pass, rng, _PROPOSAL_COUNT)
    )
    ranking, marginal_weights = _select_terms(fit, proposals.values, readers, 4 * count)
    # An axis can only add to the distance.
    for index in [index for index in ranking if marginal_weights[index] > 0][:count]:
        scale = np.sqrt(min(marginal_weights[index], 0.3))
        proposals.weights[index] *= scale
        proposals.biases[index] *= scale
        network, axis = proposals.attach_unit(network, index, layer - 1)
        network = network.with_edges(axis, readers[index], 1.0)
    return network


def split_unit(network: Network, rng: Generator) -> Network:
    """Replace a unit of `network`, drawn with `rng`, by two perturbed copies with half its output weights."""
    unit = rng.choice(np.flatnonzero(network.is_unit))
    unit_nodes = np.append(network.source[(network.target == unit) & network.is_axis[network.source]], unit)
    inner, outgoing = np.isin(network.target, unit_nodes), network.source == unit
    perturbation = rng.normal(0, 0.15, len(inner)) * (inner & (network.kind[network.target] != GAUSSIAN))
    weight = np.where(outgoing, network.weight / 2, network.weight)
    grown, copies = network.with_weights(weight - perturbation).with_nodes(
        network.layer[unit_nodes], network.kind[unit_nodes], len(unit_nodes)
    )
    copy_index = np.arange(len(network.layer))
    copy_index[unit_nodes] = copies
    is_copied = inner | outgoing
    return grown.with_edges(
        copy_index[network.source[is_copied]],
        copy_index[network.target[is_copied]],
        (weight + perturbation)[is_copied],
    )


def add_knots(fit: Fit, space: SearchSpace, rng: Generator, count: int) -> Network:
    """Add the best `count` knots of `space` to the curve of a feature of `fit`, drawn with `rng`.

    If the feature has no curve, it gets one, and its readers then read the curve.
    """
    network, forward_pass = fit.network, fit.forward_pass
    features = np.flatnonzero(network.fan_out[1 : network.first_node]) + 1
    features = features[[len(space.knots[column]) > 2 for column in space.feature_column[features]]]
    if not len(features):
        return network
    feature = int(rng.choice(features))
    knots = space.knots[space.feature_column[feature]]
    widths = np.maximum((len(knots) - 1) >> rng.integers(1, 6, _PROPOSAL_COUNT), 1)
    first = rng.integers(0, len(knots) - widths)
    low, high = knots[first], knots[first + widths]
    slopes, biases = 2 / (high - low), -(high + low) / (high - low)
    ramps = np.clip(forward_pass.features[feature] * slopes[:, None] + biases[:, None], -1, 1).astype(
        np.float32
    )

    curve = _find_curve(network, feature)
    if curve is None:
        network, (curve,) = network.with_nodes(CURVE, LINEAR)
        network = network.redirect_readers(feature, curve).with_edges(feature, curve, 1.0)
        (curve_gradient,) = forward_pass.compute_feature_gradients(np.array([feature]))
        count += 1
    else:
        curve_gradient = forward_pass.output_gradients[curve - network.first_node]
    selected = _select_weights(fit, curve_gradient * ramps[:, None], np.full(_PROPOSAL_COUNT, CURVE), count)[
        0
    ]
    network, nodes = network.with_nodes(KNOT, RAMP, len(selected))
    network = network.with_edges(feature, nodes, slopes[selected]).with_edges(
        CONSTANT_SIGNAL, nodes, biases[selected]
    )
    return network.with_edges(nodes, curve, 0.0)


def _find_curve(network: Network, feature: int) -> int | None:
    knots = network.target[(network.source == feature) & (network.layer[network.target] == KNOT)]
    return int(network.target[network.source == knots[0]][0]) if len(knots) else None
