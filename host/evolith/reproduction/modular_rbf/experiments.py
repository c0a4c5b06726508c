"""The paper's experiments, as seeded jobs that any worker can run. Each returns rows of a table."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from evolith.data.tasks import compute_subtask_targets
from evolith.modular.paper.coevolution import Coevolution, Settings, find_most_common_structure
from evolith.modular.paper.incremental import train_incremental
from evolith.modular.paper.structures import Learner, Structure
from evolith.modular.paper.trainers import TRAINERS, Trainer, train_batch
from evolith.modular.samples import ForwardPass
from evolith.modular.training import use_single_thread
from evolith.network.graph import TANH
from evolith.reproduction.claims import Job, Rows
from evolith.reproduction.modular_rbf.tasks import (
    FIRST_NODE,
    LORENZ,
    MACKEY_GLASS,
    TASKS,
    build_splits,
    build_structures,
    compute_learner_nrmse,
    compute_modularity,
    compute_module_outputs,
    get_combiner_units,
    load_subtask_splits,
    load_task_splits,
    pretrain_modules,
)

EPOCHS = 100
_CURVE_POINT_COUNT = 10
_ADAPTATION_EPOCHS = 50
_TRAINING_MODES: dict[str, Trainer] = {
    **{
        f"incremental {10.0**-power:g}": partial(train_incremental, learning_rate=10.0**-power)
        for power in range(1, 5)
    },
    "batch 0.1": train_batch,
}
_CHANGED_TASKS = {
    "sub-task": lambda mg, lo: mg * (1 - lo),
    "combining function": lambda mg, lo: (mg + lo) / 2,
}
_COLUMN_NAMES = dict(zip(MACKEY_GLASS + LORENZ, ("mg1", "mg2", "mg3", "lo1", "lo2", "lo3"), strict=True))


def build_jobs(run_count: int) -> list[Job]:
    """Return the jobs for `run_count` runs, each with its result table's name and an independent seed."""
    jobs_by_table: dict[str, list[Callable[[Generator], Rows]]] = {
        "figure2": [
            partial(measure_learning_curves, kind, mode, run_count)
            for kind in ("RBF", "MLP")
            for mode in _TRAINING_MODES
        ],
        "figure5": [partial(measure_specialization, task_name, run_count) for task_name in TASKS[:2]],
        "table2_runs": [
            partial(compare_structures, trainer, task_name, run_count)
            for trainer in TRAINERS
            for task_name in TASKS
        ],
        "figure7": [
            partial(run_coevolution, task_name, run) for run in range(run_count) for task_name in TASKS
        ],
        "race": [partial(measure_adaptation, change, run_count) for change in _CHANGED_TASKS],
    }
    return [
        (table, partial(_run_seeded, job, (table_index, index)))
        for table_index, (table, table_jobs) in enumerate(jobs_by_table.items())
        for index, job in enumerate(table_jobs)
    ]


def _run_seeded(job: Callable[[Generator], Rows], seed: tuple[int, int]) -> Rows:
    with use_single_thread():
        return job(np.random.default_rng(seed))


def _create_learners(structure: Structure, run_count: int, rng: Generator) -> list[Learner]:
    return [Learner.create_random(structure, rng) for _ in range(run_count)]


def measure_learning_curves(kind: str, mode: str, run_count: int, rng: Generator) -> Rows:
    """Return the data of Figure 2: the modularity and error of a fully connected network per epoch.

    `run_count` networks of `kind` ("RBF" or "MLP"), drawn with `rng`, learn the averaging task in the
    training `mode`.
    """
    splits, (module,) = load_task_splits("average"), build_structures("average")["fully connected"].modules
    structure = Structure(FIRST_NODE, (module._replace(kind=TANH) if kind == "MLP" else module,))
    learners, table = _create_learners(structure, run_count, rng), []
    for point in range(_CURVE_POINT_COUNT + 1):
        if point:
            learners = _TRAINING_MODES[mode](learners, splits.training, EPOCHS, rng)
        table += [
            {"network": kind, "training": mode, "run": run, "epoch": point * EPOCHS}
            | {
                "modularity": compute_modularity(learner),
                "nrmse": compute_learner_nrmse(learner, splits.test),
            }
            for run, learner in enumerate(learners)
        ]
    return table


def measure_specialization(task_name: str, run_count: int, rng: Generator) -> Rows:
    """Return the data of Figure 5: the test outputs of the pure structure and its modules for `task_name`.

    It uses the median of `run_count` runs drawn with `rng`. A module's scale and sign are arbitrary, so its
    output is fitted to its sub-task by linear regression.
    """
    splits = load_task_splits(task_name)
    learners = train_incremental(
        _create_learners(build_structures(task_name)["pure"], run_count, rng), splits.training, EPOCHS, rng
    )
    median = sorted(learners, key=lambda learner: learner.compute_mse(splits.test))[run_count // 2]
    signals = {"system": (splits.test.targets[0], ForwardPass(median.network, splits.test).predictions[0])}
    outputs = compute_module_outputs(median, splits.test)
    for source, output, subtask in zip(
        ("Mackey-Glass", "Lorenz"), outputs, load_subtask_splits(), strict=True
    ):
        target = subtask.test.targets[0]
        signals[source] = target, np.polyval(np.polyfit(output, target, 1), output)
    return [
        {"task": task_name, "signal": signal, "row": row, "target": float(target), "output": float(output)}
        for signal, pair in signals.items()
        for row, (target, output) in enumerate(zip(*pair, strict=True))
    ]


def compare_structures(trainer: str, task_name: str, run_count: int, rng: Generator) -> Rows:
    """Return one cell of Table 2: each structure's test error after `trainer` has trained it on `task_name`.

    There are `run_count` runs per structure, drawn with `rng`.
    """
    splits, train = load_task_splits(task_name), TRAINERS[trainer]
    initial_learners = {
        label: _create_learners(structure, run_count, rng)
        for label, structure in build_structures(task_name).items()
    }
    initial_learners["pre-trained"] = pretrain_modules(
        _create_learners(build_structures(task_name)["pure"], run_count, rng), train, EPOCHS, rng
    )
    return [
        {
            "trainer": trainer,
            "task": task_name,
            "structure": label,
            "run": run,
            "nrmse": compute_learner_nrmse(learner, splits.test),
        }
        for label, learners in initial_learners.items()
        for run, learner in enumerate(train(learners, splits.training, EPOCHS, rng))
    ]


def classify_structure(structure: Structure) -> str:
    """Return the outcome class of `structure` in Figure 7, from the features that its modules read."""
    feature_sets = [set(module.features) for module in structure.modules]
    if sorted(module.features for module in structure.modules) == [MACKEY_GLASS, LORENZ]:
        return "pure"
    if len(feature_sets) == 2 and all(
        any(r <= set(source) for r in feature_sets) for source in (MACKEY_GLASS, LORENZ)
    ):
        return "pure, fewer lags"
    if all({MACKEY_GLASS[0], LORENZ[0]} <= features for features in feature_sets):
        return "ensemble"
    return "other"


def run_coevolution(task_name: str, run: int, rng: Generator) -> Rows:
    """Return row `run` of Figure 7: the fittest system of CoMMoN's last generation on `task_name`.

    `rng` draws the populations.
    """
    splits, settings = load_task_splits(task_name), Settings(combiner=get_combiner_units(task_name))
    evolution = Coevolution(splits.training, splits.validation, settings, rng)
    for _ in range(settings.generations):
        scored = evolution.run_generation()
    best = scored[0].learner
    modules = " | ".join(
        " ".join(_COLUMN_NAMES[f] for f in module.features) for module in best.structure.modules
    )
    return [
        {"task": task_name, "run": run, "modules": modules, "outcome": classify_structure(best.structure)}
        | {
            "commonest_outcome": classify_structure(find_most_common_structure(scored)),
            "nrmse": compute_learner_nrmse(best, splits.test),
        }
    ]


def measure_adaptation(change: str, run_count: int, rng: Generator) -> Rows:
    """Train systems on the product task, apply `change` to it, and return their error at each later epoch.

    There are `run_count` systems per structure, drawn with `rng`. Epoch -1 is before the change.
    """
    before, after = (
        load_task_splits("product"),
        build_splits(_CHANGED_TASKS[change](*compute_subtask_targets().T)),
    )
    table = []
    for label in ("pure", "fully connected"):
        learners = _create_learners(build_structures("product")[label], run_count, rng)
        learners = train_incremental(learners, before.training, EPOCHS, rng)
        for epoch in range(-1, _ADAPTATION_EPOCHS + 1):
            if epoch > 0:
                learners = train_incremental(learners, after.training, 1, rng)
            test = (before if epoch < 0 else after).test
            table += [
                {
                    "change": change,
                    "structure": label,
                    "run": run,
                    "epoch": epoch,
                    "nrmse": compute_learner_nrmse(learner, test),
                }
                for run, learner in enumerate(learners)
            ]
    return table
