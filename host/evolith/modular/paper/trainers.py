"""The five trainers of the paper's Table 2, with one interface. An epoch of a batch trainer is one step."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize

from evolith.arrays import Floats
from evolith.modular.paper.incremental import LEARNING_RATE, train_incremental
from evolith.modular.paper.structures import Learner, Structure
from evolith.modular.samples import Samples

Trainer = Callable[[Sequence[Learner], Samples, int, Generator], list[Learner]]
"""Takes the learners, the samples, the number of epochs and a random generator."""


def _map_over_learners(train: Callable[[Structure, Floats, Samples, int, Generator], Floats]) -> Trainer:
    def train_all(
        learners: Sequence[Learner], samples: Samples, epochs: int, rng: Generator
    ) -> list[Learner]:
        return [
            Learner(structure, train(structure, start, samples, epochs, rng)) for structure, start in learners
        ]

    return train_all


@_map_over_learners
def train_batch(
    structure: Structure, parameters: Floats, samples: Samples, epochs: int, _rng: Generator
) -> Floats:
    """Return the `parameters` of `structure` after `epochs` steps of gradient descent on all `samples`."""
    for _epoch in range(epochs):
        parameters = parameters - LEARNING_RATE * structure.compute_loss_and_gradient(parameters, samples)[1]
    return parameters


@_map_over_learners
def train_irprop(
    structure: Structure, parameters: Floats, samples: Samples, epochs: int, _rng: Generator
) -> Floats:
    """Return the `parameters` of `structure` after `epochs` steps of iRprop+ on `samples`.

    As in Igel and Hüsken, a step is reverted where its derivative changed sign and the loss increased.
    """
    step_sizes = np.full(len(parameters), 0.0125)
    step, last_signs, last_loss = np.zeros(len(step_sizes)), np.zeros(len(step_sizes)), np.inf
    for _epoch in range(epochs):
        loss, gradient = structure.compute_loss_and_gradient(parameters, samples)
        signs = np.sign(gradient)
        flipped = signs * last_signs < 0
        step_sizes = np.minimum(
            step_sizes * np.where(flipped, 0.5, np.where(signs * last_signs > 0, 1.2, 1)), 50
        )
        step = np.where(flipped, -step * (loss > last_loss), -signs * step_sizes)
        parameters, last_signs, last_loss = parameters + step, signs * ~flipped, loss
    return parameters


@_map_over_learners
def train_bfgs(
    structure: Structure, parameters: Floats, samples: Samples, epochs: int, _rng: Generator
) -> Floats:
    """Return the `parameters` of `structure` after `epochs` iterations of SciPy's BFGS on `samples`.

    If the line search fails early, BFGS restarts with the identity as its inverse Hessian.
    """
    while epochs > 0:
        options = {"maxiter": epochs, "gtol": 0}
        result = minimize(
            structure.compute_loss_and_gradient, parameters, samples, "BFGS", jac=True, options=options
        )
        if not result.nit:
            break
        parameters, epochs = result.x, epochs - result.nit
    return parameters


@_map_over_learners
def train_evolution_strategy(
    structure: Structure, parameters: Floats, samples: Samples, epochs: int, rng: Generator
) -> Floats:
    """Return the `parameters` of `structure` after `epochs` generations of a (1+1)-ES on `samples`.

    `rng` draws the mutations, and the step size follows the one-fifth success rule.
    """
    step_size, error = 0.05, structure.compute_mse(parameters, samples)
    for _epoch in range(epochs):
        child = parameters + rng.normal(0, step_size, len(parameters))
        if (child_error := structure.compute_mse(child, samples)) <= error:
            parameters, error, step_size = child, child_error, step_size * 1.5
        else:
            step_size *= 1.5**-0.25
    return parameters


TRAINERS: dict[str, Trainer] = {
    "incremental": train_incremental,
    "batch": train_batch,
    "iRprop": train_irprop,
    "BFGS": train_bfgs,
    "(1+1)-ES": train_evolution_strategy,
}
