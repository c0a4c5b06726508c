"""The samples that a network is fitted to, and its residuals and derivatives on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evolith.arrays import Indices, Singles
from evolith.errors import require
from evolith.model.metadata import Metric, Provenance
from evolith.modular.losses import compute_residuals, compute_squared_error
from evolith.network import kernels
from evolith.network.graph import Network


@dataclass(frozen=True)
class Rollout:
    """Arranges samples as windows of time that run on their own predictions.

    Sample `step * window_count + window` is that step of that window.
    """

    window_count: int
    feedback: Indices
    """Rows of (feature, the output that it repeats, lag)."""
    limits: Singles
    first_scored: int
    """The index of the first sample whose error is scored."""


@dataclass(frozen=True)
class Objective:
    """What the user asked of every fit."""

    metric: Metric = "rmse"
    directions: Indices | None = None
    """For each feature, 1 or -1 if the outputs must increase or decrease with it, else 0. None if all 0."""

    @staticmethod
    def from_provenance(provenance: Provenance, input_names: Sequence[str], lags: int) -> Objective:
        """Return the objective in `provenance` for a model of `input_names` with `lags` lags."""
        if not provenance.monotonic:
            return Objective(provenance.metric)
        require(
            not lags,
            f"`monotonic` is proved only for a table, but this is a series with `lags={lags}`, whose outputs "
            "also depend on earlier steps; omit `monotonic`, or evolve a table",
        )
        signs = {name: 1 if direction == "increasing" else -1 for name, direction in provenance.monotonic}
        return Objective(provenance.metric, np.array([0, *(signs.get(name, 0) for name in input_names)]))


@dataclass(frozen=True)
class SoftMaximum:
    """Transforms residuals so that their squares are proportional to `cosh(residual / scale) - 1`."""

    scale: float
    gain: float
    """Normalizes the mean squared slope to 1, so that weight decay keeps its strength."""

    def transform_residuals(self, residuals: Singles) -> tuple[Singles, Singles]:
        """Return the transformed `residuals`, and their derivatives by the original ones."""
        halves = residuals / (2 * self.scale)
        amplitude, gain = np.float32(2 * self.scale * self.gain), np.float32(self.gain)
        return np.multiply(amplitude, np.sinh(halves)), np.multiply(gain, np.cosh(halves))


@dataclass(frozen=True)
class Samples:
    """The features and targets of a training set."""

    features: Singles
    """[signal, sample], standardized. Row 0 is all ones."""
    targets: Singles
    """[output, scored sample], standardized."""
    rollout: Rollout | None = None
    folds: Indices | None = None
    """For time-ordered data, the cross-validation fold of each scored sample."""
    redundancy: float = 1.0
    """The number of scored samples that are equivalent to one independent sample."""
    irreducible_error: float = 0.0
    """The mean squared error against real targets of a network that matches these targets exactly."""
    objective: Objective = field(default_factory=Objective)
    soft_maximum: SoftMaximum | None = None
    """If given, the loss in place of the squared error."""


class ForwardPass:
    """The values, residuals and derivatives of one network on one set of samples."""

    def __init__(self, network: Network, samples: Samples) -> None:
        """Run `network` on `samples`."""
        self.network, self.samples = network, samples
        self._weight = network.weight.astype(np.float32)
        shape = (len(network.layer) - network.first_node, samples.features.shape[1])
        self.values, self._slopes = np.empty(shape, np.float32), np.empty(shape, np.float32)
        graph = (network.kind, network.source, network.target, self._weight)
        if rollout := samples.rollout:
            self.features = samples.features.copy()
            self._feedback = rollout.feedback[network.fan_out[rollout.feedback[:, 0]] > 0]
            kernels.run_rollout(
                *graph,
                self.features,
                self.values,
                self._slopes,
                rollout.feedback,
                rollout.limits,
                rollout.window_count,
            )
            self.predictions = self.values[-len(samples.targets) :, rollout.first_scored :]
        else:
            self.features = samples.features
            kernels.run_forward(*graph, self.features, self.values, self._slopes, 0, shape[1])
            self.predictions = self.values[-len(samples.targets) :]
        self.residuals = compute_residuals(samples.targets, self.predictions)
        if samples.soft_maximum:
            self.residuals, self._residual_slopes = samples.soft_maximum.transform_residuals(self.residuals)
        self.squared_error = compute_squared_error(self.residuals)

    @staticmethod
    def from_features(network: Network, features: Singles) -> ForwardPass:
        """Run `network` on `features`, with no targets and no feedback."""
        return ForwardPass(
            network, Samples(features, np.zeros((len(network.outputs), features.shape[1]), np.float32))
        )

    def get_signals(self, signals: Indices) -> Singles:
        """Return the values of `signals`, with the samples as a new last axis."""
        first_node = len(self.features)
        is_node = signals >= first_node
        result = self.features[np.where(is_node, 0, signals)]
        result[is_node] = self.values[signals[is_node] - first_node]
        return result

    @cached_property
    def output_gradients(self) -> Singles:
        """[node, output, sample]: the derivative of the output by the node's sum."""
        network = self.network
        gradients = np.zeros((len(self.values), len(network.outputs), self.values.shape[1]), np.float32)
        kernels.run_backward(
            network.source, network.target, self._weight, self._slopes, network.first_node, gradients
        )
        return gradients

    @cached_property
    def jacobian(self) -> Singles:
        """[parameter, residual]: the derivative of the prediction by the parameter."""
        network = self.network
        result = np.empty((len(network.trainable_edges), *self.output_gradients.shape[1:]), np.float32)
        source, target = network.source[network.trainable_edges], network.target[network.trainable_edges]
        kernels.compute_edge_gradients(
            source, target, self.features, self.values, self.output_gradients, result
        )
        rows = self.build_jacobian_rows(result)
        return rows * self._residual_slopes if self.samples.soft_maximum else rows

    def build_jacobian_rows(self, direct_gradients: Singles) -> Singles:
        """Return Jacobian rows, adding the feedback paths to `direct_gradients`, which is overwritten.

        `direct_gradients` is [parameter, output, sample] with the features held fixed.
        """
        rollout = self.samples.rollout
        if rollout is None:
            return direct_gradients.reshape(len(direct_gradients), -1)
        kernels.propagate_through_time(
            direct_gradients, self._feedback_gains, self._feedback, rollout.window_count
        )
        return np.ascontiguousarray(direct_gradients[:, :, rollout.first_scored :]).reshape(
            len(direct_gradients), -1
        )

    def compute_feature_gradients(self, features: Indices) -> Singles:
        """Return [feature, output, sample]: the derivative of each output by each of `features`."""
        network = self.network
        feature_weights = np.zeros((len(features), len(self.values)), np.float32)
        row, edge = np.nonzero(features[:, None] == network.source)
        feature_weights[row, network.target[edge] - network.first_node] = self._weight[edge]
        gradients: Singles = np.tensordot(feature_weights, self.output_gradients, 1)
        return gradients

    @cached_property
    def _feedback_gains(self) -> Singles:
        return self.compute_feature_gradients(self._feedback[:, 0])
