"""Pruning mutations, by Optimal Brain Surgeon: the remaining weights compensate for each removal."""

import numpy as np
from numpy.random import Generator
from scipy.linalg import lapack

from evolith.arrays import Floats
from evolith.modular.training import Fit
from evolith.network.graph import CONSTANT_SIGNAL, CURVE, FEATURE, KNOT, OUTPUT, Network

# Saliencies are estimates, so log-normal noise varies the order of removals between children.
_SALIENCY_LOG_STD = 0.7


def _compute_inverse_hessian(fit: Fit) -> Floats:
    # The Levenberg-Marquardt damping keeps the compensation within the quadratic model's trust region.
    upper: Floats = lapack.dpotri(fit.factorize_hessian(fit.hyperparameters.damping), overwrite_c=True)[0]
    return upper + np.triu(upper, 1).T


def prune_edges(fit: Fit, rng: Generator, count: int) -> Network:
    """Remove the `count` weights of `fit` with the least saliency `w**2 / inverse_hessian[w, w]`.

    `rng` perturbs the saliencies. A node's last input and last reader are never removed.
    """
    network = fit.network
    source, target = network.source[network.trainable_edges], network.target[network.trainable_edges]
    fan_in, fan_out = network.fan_in.copy(), network.fan_out.copy()
    is_source_optional = network.layer[source] <= KNOT
    is_target_optional = network.layer[target] == OUTPUT
    # A weight inside a curve costs nothing on the device, so its saliency is tripled.
    saliency_factors = np.exp(rng.normal(0, _SALIENCY_LOG_STD, len(source))) * np.where(
        network.layer[target] == CURVE, 3, 1
    )
    inverse, parameters = _compute_inverse_hessian(fit), fit.parameters.copy()
    is_kept = np.ones(len(source), bool)
    for _ in range(count):
        allowed = is_kept & (source != CONSTANT_SIGNAL) & ((fan_in[target] > 1) | is_target_optional)
        choices = np.flatnonzero(allowed & ((fan_out[source] > 1) | is_source_optional))
        if not len(choices):
            break
        edge = choices[np.argmin((parameters**2 * saliency_factors)[choices] / inverse.diagonal()[choices])]
        response = inverse[edge] / inverse[edge, edge]
        parameters -= response * parameters[edge]
        inverse -= np.outer(response, inverse[edge])
        is_kept[edge] = False
        fan_in[target[edge]] -= 1
        fan_out[source[edge]] -= 1
    is_edge_kept = np.ones(len(network.weight), bool)
    is_edge_kept[network.trainable_edges] = is_kept
    return network.with_parameters(parameters).filter_edges(is_edge_kept)


def prune_signal(fit: Fit, rng: Generator) -> Network:
    """Remove the unit, axis, module or feature of `fit` with the least saliency per weight.

    `rng` selects the signals to compare and perturbs their saliencies.
    """
    network = fit.network
    source, target = network.source[network.trainable_edges], network.target[network.trainable_edges]
    owner = np.arange(len(network.layer))
    from_axis = network.is_axis[network.source]
    owner[network.source[from_axis]] = network.target[from_axis]
    signals = np.flatnonzero((network.fan_out > 0) & (network.layer != KNOT))[1:]
    inverse = _compute_inverse_hessian(fit)
    best = (np.inf, 0, fit.parameters)
    for signal in rng.permutation(signals)[:24]:
        if network.is_axis[signal]:
            zeroed = involved = target == signal
        else:
            # The signal's input weights are held fixed: with a zero output weight they have no effect.
            zeroed = source == signal
            involved = zeroed | (owner[target] == signal)
        if not zeroed.any():
            continue
        group = np.flatnonzero(involved)
        change = -(fit.parameters * zeroed)[group]
        _, multipliers, failed = lapack.dposv(inverse[group[:, None], group], change)
        loss = change @ multipliers / (len(group) + 2) * np.exp(rng.normal(0, _SALIENCY_LOG_STD))
        if not failed and loss < best[0]:
            best = (loss, signal, fit.parameters + multipliers @ inverse[group])
    _, signal, parameters = best
    return network.with_parameters(parameters).filter_edges(
        (network.source != signal) | (signal == CONSTANT_SIGNAL)
    )


def linearize_curve(fit: Fit, rng: Generator) -> Network:
    """Replace a curve of `fit`, drawn with `rng`, by its least-squares line."""
    network = fit.network
    curves = network.select_signals(CURVE)
    if not len(curves):
        return network
    curve = rng.choice(curves)
    feature = np.flatnonzero(network.find_ancestors(curve) & (network.layer == FEATURE))[-1]
    curve_input, curve_output = fit.forward_pass.get_signals(np.array([feature, curve])).astype(np.float64)
    centered = curve_input - curve_input.mean()
    slope = centered @ curve_output / (centered @ centered + 1e-9)
    line = [slope, curve_output.mean() - slope * curve_input.mean()]
    return network.filter_edges(network.target != curve).with_edges([feature, CONSTANT_SIGNAL], curve, line)
