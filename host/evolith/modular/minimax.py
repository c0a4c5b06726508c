"""Fitting for the largest error: Levenberg-Marquardt on a soft maximum that is no sharper than the noise.

The loss is `cosh(residual / scale)`. Additive noise only multiplies its expectation by a constant, so it
minimizes a soft maximum of the systematic error. With `scale` above the noise, it is close to least squares.
"""

from dataclasses import replace

import numpy as np

from evolith.modular.samples import ForwardPass, Samples, SoftMaximum
from evolith.modular.training import Hyperparameters, Trainer
from evolith.network.graph import Network

# The largest residual over the scale, in each round. Beyond the last, the weights exceed float32's precision.
_SHARPNESS_SCHEDULE = (4, 8, 14, 20)
_STEPS_PER_ROUND = 12
_TAIL_COUNT = 64
# The largest difference between two draws of normal noise is about this many standard deviations.
_NOISE_PEAK_RATIO = 3.5


def minimize_largest_error(network: Network, hyperparameters: Hyperparameters, samples: Samples) -> Network:
    """Return `network`, a least-squares fit with `hyperparameters`, refitted for the maximum on `samples`."""
    forward_pass = ForwardPass(network, samples)
    for sharpness in _SHARPNESS_SCHEDULE:
        residuals = forward_pass.residuals.astype(np.float64)
        largest = float(np.abs(residuals).max())
        if not largest > 0:
            break
        scale = max(largest / sharpness, _estimate_noise(forward_pass))
        gain = float(np.mean(np.cosh(residuals / (2 * scale)) ** 2) ** -0.5)
        trainer = Trainer(replace(samples, soft_maximum=SoftMaximum(scale, gain)))
        network = trainer.train_network(network, hyperparameters, _STEPS_PER_ROUND).network
        forward_pass = ForwardPass(network, samples)
    return network


def _estimate_noise(forward_pass: ForwardPass) -> float:
    """Return the scale of the part of the largest residuals that their nearest neighbors do not share."""
    network, residuals = forward_pass.network, forward_pass.residuals.reshape(forward_pass.predictions.shape)
    scored_count = len(residuals[0])
    points = forward_pass.features[:, -scored_count:][network.fan_out[: network.first_node] > 0]
    largest_difference = 0.0
    for index in np.argsort(-np.abs(residuals), axis=None, kind="stable")[:_TAIL_COUNT]:
        output, sample = divmod(int(index), scored_count)
        distances = np.square(points - points[:, sample, None]).sum(axis=0)
        differences = np.abs(residuals[output] - residuals[output, sample])
        # A copy of a row shares its noise, so it is not evidence of a systematic error.
        distances[(distances == 0) & (differences == 0)] = np.inf
        largest_difference = max(largest_difference, float(differences[distances.argmin()]))
    return largest_difference / _NOISE_PEAK_RATIO
