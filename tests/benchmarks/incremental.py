"""Incremental training across SIMD lanes against a plain loop: `python -m benchmarks.incremental`.

Both train the same 64 pure two-level RBF systems on the product task, from the same parameters and in the
same orders of rows. Times are CPU time on one core, the best of five, and include each side's set-up.
"""

import math
import time

import numba
import numpy as np

from evolith.modular.paper.incremental import LEARNING_RATE, draw_row_order, train_incremental
from evolith.modular.paper.simd import LANES
from evolith.modular.paper.structures import Learner
from evolith.reproduction.modular_rbf.tasks import build_structures, compute_learner_nrmse, load_task_splits

EPOCHS = 20
MIN_SPEEDUP = 8


@numba.njit(inline="always")
def predict_row(x, units, weights, distances, hidden):
    """Return the output for `x`. A row of `units` is a sharpness and a center. `weights[0]` is the bias."""
    total = weights[0]
    for unit in range(len(units)):
        distance = 0.0
        for axis in range(len(x)):
            distance += (x[axis] - units[unit, axis + 1]) ** 2
        distances[unit], hidden[unit] = distance, math.exp(-distance * units[unit, 0] ** 2)
        total += weights[unit + 1] * hidden[unit]
    return total


@numba.njit(inline="always")
def update_parameters(x, units, weights, distances, hidden, step, input_gradients):
    weights[0] += step
    for unit in range(len(units)):
        sharpness = units[unit, 0]
        gradient = -2 * step * weights[unit + 1] * hidden[unit] * sharpness
        weights[unit + 1] += step * hidden[unit]
        units[unit, 0] += gradient * distances[unit]
        for axis in range(len(x)):
            delta = gradient * sharpness * (x[axis] - units[unit, axis + 1])
            units[unit, axis + 1] -= delta
            if input_gradients is not None:
                input_gradients[axis] += delta


@numba.njit(error_model="numpy")
def train_scalar(inputs, targets, order, units, weights, combiner_units, combiner_weights):
    distances, hidden = np.empty((2, len(units) + 1, units.shape[1]))
    outputs, steps = np.empty((2, len(units)))
    for row in order:
        for m in range(len(units)):
            outputs[m] = predict_row(inputs[row, m], units[m], weights[m], distances[m], hidden[m])
            steps[m] = 0
        error = targets[row] - predict_row(
            outputs, combiner_units, combiner_weights, distances[-1], hidden[-1]
        )
        update_parameters(
            outputs, combiner_units, combiner_weights, distances[-1], hidden[-1], LEARNING_RATE * error, steps
        )
        for m in range(len(units)):
            update_parameters(inputs[row, m], units[m], weights[m], distances[m], hidden[m], steps[m], None)


def train_sequentially(learners, samples, epochs, rng):
    inputs = samples.features[1:].T.reshape(-1, 2, 3).astype(np.float64, order="C")
    ring, order = draw_row_order(len(inputs), epochs, rng)
    trained = []
    for lane, (structure, parameters) in enumerate(learners):
        unit_count = structure.combiner
        modules, combiner = np.split(parameters.copy(), [len(parameters) - 4 * unit_count - 1])
        modules = modules.reshape(2, -1)
        units, weights = (
            modules[:, : 4 * unit_count].reshape(2, unit_count, 4).copy(),
            modules[:, 4 * unit_count :].copy(),
        )
        combiner_layers = combiner[: 3 * unit_count].reshape(unit_count, 3), combiner[3 * unit_count :]
        train_scalar(inputs, samples.targets[0], ring[order + lane], units, weights, *combiner_layers)
        trained.append(Learner(structure, np.append(np.c_[units.reshape(2, -1), weights], combiner)))
    return trained


def main():
    splits, rng = load_task_splits("product"), np.random.default_rng(0)
    learners = [Learner.create_random(build_structures("product")["pure"], rng) for _ in range(LANES)]
    seconds, errors = {train_sequentially: [], train_incremental: []}, {}
    for _ in range(6):
        for train, times in seconds.items():
            start = time.process_time()
            trained = train(learners, splits.training, EPOCHS, np.random.default_rng(1))
            times.append(time.process_time() - start)
            errors[train] = [compute_learner_nrmse(learner, splits.test) for learner in trained]
    for train, times in seconds.items():
        nanoseconds = min(times[1:]) / (LANES * EPOCHS * splits.training.targets.size) * 1e9
        print(
            f"{train.__name__}: {nanoseconds:.1f} ns per system and row, "
            f"median NRMSE {np.median(errors[train]):.4f}"
        )
    np.testing.assert_allclose(errors[train_incremental], errors[train_sequentially], rtol=0.05)
    ratio = min(seconds[train_sequentially][1:]) / min(seconds[train_incremental][1:])
    print(f"{ratio:.1f} times as fast; the goal is {MIN_SPEEDUP}")
    raise SystemExit(ratio < MIN_SPEEDUP)


if __name__ == "__main__":
    main()
