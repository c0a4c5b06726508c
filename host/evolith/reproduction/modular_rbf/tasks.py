"""The paper's tasks, the structures that it compares on them, and its metrics."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from evolith.arrays import Floats, Singles
from evolith.data.tasks import build_task_dataset, compute_subtask_targets
from evolith.metrics import normalize_rmse
from evolith.modular.paper.structures import Learner, Module, Structure
from evolith.modular.paper.trainers import Trainer
from evolith.modular.samples import ForwardPass, Samples
from evolith.network.graph import MODULE, UNIT

TASKS = ("average", "product", "square")
# Each source's lags 1, 2 and 3, as signals.
MACKEY_GLASS, LORENZ = (1, 2, 3), (4, 5, 6)
FIRST_NODE = 7


class TaskSplits(NamedTuple):
    """The training, validation and test samples of one task."""

    training: Samples
    validation: Samples
    test: Samples


@cache
def _load_features() -> Singles:
    """Return the constant feature and the six inputs, shifted from [0, 1] to [-0.5, 0.5]."""
    inputs = build_task_dataset("mglo-average").inputs
    return np.vstack([np.ones(len(inputs)), inputs.T - 0.5]).astype(np.float32, order="C")


def build_splits(target: Floats) -> TaskSplits:
    """Split the features and `target` into thirds, in time order."""
    signals = np.vstack([_load_features(), target]).astype(np.float32)
    return TaskSplits(*(Samples(part[:-1].copy(), part[-1:].copy()) for part in np.split(signals, 3, axis=1)))


@cache
def load_task_splits(task_name: str) -> TaskSplits:
    """Return the samples of the task `task_name`, which is one of `TASKS`."""
    return build_splits(build_task_dataset(f"mglo-{task_name}").targets[:, 0])


@cache
def load_subtask_splits() -> list[TaskSplits]:
    """Return each sub-task's samples, with the targets centered on 0 like an initial combiner's centers."""
    return [build_splits(target - 0.5) for target in compute_subtask_targets().T]


def get_combiner_units(task_name: str) -> int:
    """Return the number of RBF units in the combiner for `task_name`, or 0 for a linear combiner."""
    return 0 if task_name == "average" else 6


def build_structures(task_name: str) -> dict[str, Structure]:
    """Return the four structures compared on `task_name`, which have about equal parameter counts."""

    def build_modular(*groups: tuple[int, ...]) -> Structure:
        return Structure(
            FIRST_NODE, tuple(Module(group, 6) for group in groups), get_combiner_units(task_name)
        )

    pure = build_modular(MACKEY_GLASS, LORENZ)
    # A unit on all six inputs has a center, a width and an output weight: 8 parameters.
    fully_connected = Module(MACKEY_GLASS + LORENZ, round((pure.parameter_count - 1) / 8))
    return {
        "fully connected": Structure(FIRST_NODE, (fully_connected,)),
        "pure": pure,
        "impure": build_modular((1, 3, 5), (2, 4, 6)),
        "imbalanced": build_modular((1, 2, 3, 6), (4, 5)),
    }


def pretrain_modules(
    learners: Sequence[Learner], train: Trainer, epochs: int, rng: Generator
) -> list[Learner]:
    """Return the pure `learners` with each module trained on its own sub-task, and the combiners unchanged.

    The trainer `train` runs for `epochs` with `rng`.
    """
    pure, start = learners[0].structure, 0
    parameters = np.array([learner.parameters for learner in learners])
    for module, splits in zip(pure.modules, load_subtask_splits(), strict=True):
        module_structure = Structure(FIRST_NODE, (module,))
        part = parameters[:, start : start + module_structure.parameter_count]
        trained = train([Learner(module_structure, row) for row in part], splits.training, epochs, rng)
        part[:] = [learner.parameters for learner in trained]
        start += module_structure.parameter_count
    return [Learner(pure, row) for row in parameters]


def compute_learner_nrmse(learner: Learner, samples: Samples) -> float:
    """Return the NRMSE of `learner` on `samples`, or infinity if training diverged."""
    normalized = normalize_rmse(math.sqrt(learner.compute_mse(samples)), float(samples.targets.std()))
    return math.inf if normalized is None else normalized


def compute_module_outputs(learner: Learner, samples: Samples) -> Floats:
    """Return the outputs [module, row] of the modules of `learner` on `samples`."""
    network = learner.network
    return ForwardPass(network, samples).get_signals(network.select_signals(MODULE)).astype(np.float64)


def compute_modularity(learner: Learner) -> float:
    """Return the modularity index of `learner`: the mean of ||C_mg| - |C_lo|| over its hidden units.

    C is a unit's correlation with one source's latest value. The paper prints `|C_mg| - |C_lo|` and states
    that it is in [0, 1], which requires the outer absolute value.
    """
    network = learner.network
    signals = np.append([MACKEY_GLASS[0], LORENZ[0]], network.select_signals(UNIT))
    # Use all rows, because on a subset the two sources have a spurious correlation.
    values = ForwardPass.from_features(network, _load_features()).get_signals(signals)
    with np.errstate(invalid="ignore", divide="ignore"):
        # The correlation of a constant unit is NaN, and counts as 0.
        correlations = np.abs(np.nan_to_num(np.corrcoef(values)))
    ends = np.cumsum([module.units for module in learner.structure.modules])[:-1]
    return float(
        np.mean([units.mean() for units in np.split(np.abs(correlations[0, 2:] - correlations[1, 2:]), ends)])
    )
