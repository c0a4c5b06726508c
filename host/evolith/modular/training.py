"""Levenberg-Marquardt with evidence-based weight decay, and the estimate of generalization error."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from evolith.arrays import Floats, Indices, Singles
from evolith.modular.monotonic import WeightConstraints
from evolith.modular.samples import ForwardPass, Samples
from evolith.network.graph import CONSTANT_SIGNAL, CURVE, MODULE, OUTPUT, Network

# Weights into curves, units, module outputs, combiner units and outputs each have a separate decay.
_GROUP_OF_LAYER = np.array([0, 0, 0, 1, 1, 2, 3, 3, 4])
_LINEAR_GROUP = 5  # from a feature or curve to an output: in a series, far larger than a unit's weights
_BIAS_GROUP = 6  # the biases of linear nodes, whose decay is almost zero
DECAY_GROUP_COUNT = 7

# The Gram matrix is summed in float32. Adding this fraction of its diagonal keeps it positive definite.
_DIAGONAL_JITTER = 1e-6
_CONVERGENCE_TOLERANCE = 2e-3
_MIN_NOISE_VARIANCE = 1e-9
_MAX_GRAM_TRACE = 1e12
# Selection among many structures also overfits, by about as much as fitting the weights does.
_SELECTION_PENALTY = 2.0


@dataclass(frozen=True)
class Hyperparameters:
    """The settings that training adapts, and that a child inherits. The field names are stored keys."""

    decays: Floats
    damping: float = 1.0
    anchor: Floats | None = None
    """The mean of the prior on the parameters, if it is not zero."""

    @staticmethod
    def create_default() -> Hyperparameters:
        """Return the hyperparameters for a new network."""
        return Hyperparameters(np.array([0.05] * (DECAY_GROUP_COUNT - 1) + [1e-6]))

    def get_layer_decays(self, layers: Indices) -> Floats:
        """Return the weight decay of an edge into each of `layers`."""
        return self.decays.take(_GROUP_OF_LAYER[layers])


def _assign_decay_groups(network: Network, source: Indices, target: Indices) -> Indices:
    """Return the decay group of each edge of `network` from `source` to `target`."""
    layer = network.layer[target]
    is_linear_bias = (source == CONSTANT_SIGNAL) & ((layer == OUTPUT) | (layer == MODULE) | (layer == CURVE))
    is_skip_edge = (layer == OUTPUT) & (network.layer[source] <= CURVE)
    return np.where(
        is_linear_bias, _BIAS_GROUP, np.where(is_skip_edge, _LINEAR_GROUP, _GROUP_OF_LAYER[layer])
    )


class Fit:
    """A network at its current weights, with the quadratic model of its error around them."""

    def __init__(self, forward_pass: ForwardPass, hyperparameters: Hyperparameters) -> None:
        """Regularize the network of `forward_pass` with `hyperparameters`."""
        self.forward_pass, self.hyperparameters, self.network = (
            forward_pass,
            hyperparameters,
            forward_pass.network,
        )
        trained = self.network.trainable_edges
        self.parameters = self.network.weight[trained]
        self.groups = _assign_decay_groups(
            self.network, self.network.source[trained], self.network.target[trained]
        )
        self.decays = hyperparameters.decays[self.groups]
        self._offsets = (
            self.parameters if hyperparameters.anchor is None else self.parameters - hyperparameters.anchor
        )

    @property
    def loss(self) -> float:
        """The squared error plus the weight decay term."""
        return self.forward_pass.squared_error + float(self.decays @ self._offsets**2)

    @cached_property
    def gram(self) -> Floats:
        """J J^T; only its upper triangle is filled."""
        gram: Floats = blas.ssyrk(1.0, self.forward_pass.jacobian.T, trans=1).astype(np.float64)
        return gram

    @property
    def is_diverging(self) -> bool:
        """Whether the derivatives have exploded, as in an unstable free run."""
        return not self.gram.trace() < _MAX_GRAM_TRACE

    @cached_property
    def negative_gradient(self) -> Floats:
        """`J r - decays * (w - anchor)`: half the negative gradient of the loss."""
        negative_gradient: Floats = (
            self.forward_pass.jacobian @ self.forward_pass.residuals - self.decays * self._offsets
        )
        # A new unit's input weights have a zero Jacobian. Weight decay alone must not drive them to zero.
        negative_gradient[self.gram.diagonal() == 0] = 0
        return negative_gradient

    def factorize_hessian(self, damping: float, excluded_gram: Singles | None = None) -> Floats:
        """Return the upper Cholesky factor of the Hessian, plus `damping` times I, minus `excluded_gram`."""
        diagonal, jitter = self.gram.diagonal(), _DIAGONAL_JITTER
        while True:
            hessian = self.gram.copy(order="F")
            np.fill_diagonal(hessian, diagonal * (1 + jitter) + self.decays + damping)
            if excluded_gram is not None:
                hessian -= excluded_gram
            factor, failed = lapack.dpotrf(hessian, overwrite_a=True)
            if not failed:
                return np.asarray(factor)
            if jitter > 1:
                raise FloatingPointError(f"the Hessian is not positive definite: dpotrf returned {failed}")
            jitter *= 10

    @cached_property
    def inverse_cholesky(self) -> Floats:
        """The upper triangular W for which W W^T is the inverse Hessian."""
        return np.asarray(lapack.dtrtri(self.factorize_hessian(0.0), overwrite_c=True)[0])

    @cached_property
    def effective_parameters(self) -> Floats:
        """MacKay's gamma for each parameter: 1 if the data determine it, 0 if only weight decay does."""
        variance = np.einsum("ij,ij->i", self.inverse_cholesky, self.inverse_cholesky)
        effective: Floats = np.clip(
            1 - (self.decays + _DIAGONAL_JITTER * self.gram.diagonal()) * variance, 0, 1
        )
        return effective

    @cached_property
    def expected_error(self) -> float:
        """The mean squared error to expect on new rows."""
        samples, count = self.forward_pass.samples, len(self.forward_pass.residuals)
        parameter_fraction = min(self.effective_parameters.sum() * samples.redundancy / count, 10.0)
        if samples.folds is None:
            # Generalized cross-validation.
            error = self.forward_pass.squared_error / count / max(1 - parameter_fraction, 0.02) ** 2
        else:
            error = (
                self._estimate_cross_validation_error(np.tile(samples.folds, len(samples.targets))) / count
            )
        return (error + _MIN_NOISE_VARIANCE) * math.exp(
            _SELECTION_PENALTY * parameter_fraction
        ) + samples.irreducible_error

    def _estimate_cross_validation_error(self, folds: Indices) -> float:
        """Return the total squared error on `folds`, each after one Newton step of refitting without it."""
        total = 0.0
        for fold in range(folds.max() + 1):
            fold_indices = np.flatnonzero(folds == fold)
            jacobian, residuals = (
                self.forward_pass.jacobian.take(fold_indices, axis=1),
                self.forward_pass.residuals[fold_indices],
            )
            factor = self.factorize_hessian(0.0, excluded_gram=blas.ssyrk(1.0, jacobian.T, trans=1))
            step = lapack.dpotrs(factor, jacobian @ residuals)[0].astype(np.float32)
            total += float(np.square(residuals + step @ jacobian).sum())
        return total

    def update_hyperparameters(self) -> Hyperparameters:
        """Apply MacKay's update: each group's decay is the noise variance over its weights' variance."""
        effective = np.bincount(self.groups, self.effective_parameters, DECAY_GROUP_COUNT)
        squared_norms = np.bincount(self.groups, self._offsets**2, DECAY_GROUP_COUNT)
        degrees_of_freedom = max(
            len(self.forward_pass.residuals) / self.forward_pass.samples.redundancy - effective.sum(), 1.0
        )
        noise = self.forward_pass.squared_error / degrees_of_freedom + _MIN_NOISE_VARIANCE
        # A hyperprior of two pseudo-weights with `prior_variance` bounds the estimate for a small group.
        prior_variance = 0.1 if self.hyperparameters.anchor is None else 1e-4
        decays = noise * (effective + 2) / (squared_norms + 2 * prior_variance)
        decays[_BIAS_GROUP] = 1e-3 * noise
        return replace(self.hyperparameters, decays=decays)


@cache
def _get_thread_pool_controller() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit BLAS to one thread, since its order of summation depends on the thread count.

    Floating-point warnings are also off, because training detects overflow from its results.
    """
    with _get_thread_pool_controller().limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
        yield


class Trainer:
    """Trains networks on one set of samples, and counts the work done."""

    def __init__(self, samples: Samples) -> None:
        """Train on `samples`."""
        self.samples = samples
        self.work = 0.0
        """Roughly seconds on one core, from operation counts, so that a search is deterministic."""

    def evaluate_network(self, network: Network, hyperparameters: Hyperparameters) -> Fit:
        """Return the fit of `network` with `hyperparameters`, without training it."""
        self._count_work(network)
        return Fit(ForwardPass(network, self.samples), hyperparameters)

    def _count_work(self, network: Network) -> None:
        """Add to `work` one pass of `network` with its derivatives, Gram matrix and factorization."""
        columns = self.samples.features.shape[1] * len(self.samples.targets)
        parameter_count, per_edge = len(network.trainable_edges), 3e-9 if self.samples.rollout else 5e-10
        self.work += 1e-4 + columns * len(network.weight) * per_edge
        self.work += parameter_count**2 * (
            self.samples.targets.size * 1.1e-11 + 3e-9 + parameter_count * 1e-11
        )

    def train_with_evidence_updates(
        self, network: Network, hyperparameters: Hyperparameters, rounds: int
    ) -> Fit:
        """Train `network` for `rounds` rounds, updating `hyperparameters` by the evidence between them."""
        fit = self.train_network(network, hyperparameters, 10)
        for _ in range(rounds - 1):
            fit = self.train_network(fit.network, fit.update_hyperparameters(), 12)
        return fit

    def train_network(self, network: Network, hyperparameters: Hyperparameters, max_steps: int) -> Fit:
        """Train `network` with `hyperparameters` for up to `max_steps` Levenberg-Marquardt steps.

        If the samples' objective has directions, the result is monotonic even if `network` is not.
        Raise `FloatingPointError` if the network overflows or diverges.
        """
        constraints = None
        if (directions := self.samples.objective.directions) is not None:
            constraints = WeightConstraints(network, directions)
            parameters = constraints.project_parameters(network.weight[network.trainable_edges])
            network = network.with_parameters(parameters)
        fit = self.evaluate_network(network, hyperparameters)
        if not math.isfinite(fit.loss) or fit.is_diverging:
            raise FloatingPointError(f"the network overflows or diverges: loss is {fit.loss:g}")
        self.work += 8e-4  # the fixed overhead of a mutation and its training
        damping, slow_steps = hyperparameters.damping, 0
        for _ in range(max_steps):
            for _attempt in range(6):
                cholesky = fit.factorize_hessian(damping)
                step = lapack.dpotrs(cholesky, fit.negative_gradient)[0]
                parameters = fit.parameters + step
                if constraints:
                    parameters = constraints.project_parameters(parameters, cholesky)
                    step = parameters - fit.parameters
                trial = Fit(ForwardPass(network.with_parameters(parameters), self.samples), hyperparameters)
                if trial.loss < fit.loss and not trial.is_diverging:
                    break
                damping = max(damping * 5, 1e-8)
            else:
                break
            predicted_reduction = float(step @ (fit.negative_gradient + damping * step))
            actual_reduction = fit.loss - trial.loss
            damping *= (
                0.25
                if actual_reduction > 0.6 * predicted_reduction
                else 1.0
                if actual_reduction > 0.25 * predicted_reduction
                else 2.0
            )
            slow_steps += actual_reduction < _CONVERGENCE_TOLERANCE * fit.loss
            fit = trial
            self._count_work(network)
            if slow_steps == 2:
                break
        fit.hyperparameters = replace(hyperparameters, damping=min(damping, 10.0))
        return fit
