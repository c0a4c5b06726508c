"""The speed of the search: `python -m benchmarks.search_speed SHARED [pyoperon|cores]`.

`pyoperon` finds, for it and for Evolith, the smallest budget at which the median of three seeds reaches
`TARGET_NRMSE` on `mglo_product`, and compares their CPU times there. `cores` compares one worker with two by
the wall clock, and needs an idle machine.
"""

import argparse
import os
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import evolith
from benchmarks.tasks import load_task
from evolith.metrics import compute_rmse

TARGET_NRMSE = 0.0075
SEEDS = range(3)
# Both budgets grow by a factor of sqrt(2). Coarser steps would penalize a tool that just misses the target.
EVALUATIONS = [round(62_500 * 2 ** (index / 2)) for index in range(11)]
EFFORTS = [round(0.00125 * 2 ** (index / 2), 5) for index in range(21)]


class Run(NamedTuple):
    nrmse: float
    own_seconds: float
    child_seconds: float


def get_cpu_seconds():
    times = os.times()
    return np.array([times.user + times.system, times.children_user + times.children_system])


def run_pyoperon(task, evaluations, seed):
    from pyoperon.sklearn import SymbolicRegressor

    target = task.options["target"]
    train, test = (
        np.column_stack([values for name, values in table.items() if name != target])
        for table in (task.train, task.test)
    )
    regressor = SymbolicRegressor(
        optimizer_iterations=10, max_evaluations=evaluations, n_threads=1, random_state=seed
    )
    before = get_cpu_seconds()
    regressor.fit(train, task.train[target])
    elapsed = get_cpu_seconds() - before
    measured = task.test[target]
    return Run(compute_rmse(regressor.predict(test) - measured) / measured.std(), *elapsed)


def run_evolith(task, effort, seed):
    before = get_cpu_seconds()
    model = evolith.evolve(
        task.train, **task.options, max_instructions=400, workers=1, effort=effort, seed=seed
    )
    elapsed = get_cpu_seconds() - before
    return Run(task.compute_nrmse(model), *elapsed)


def find_min_budget(label, run, budgets):
    """Return the medians of `run` at the first of `budgets` that reaches `TARGET_NRMSE`, or None."""
    for budget in budgets:
        runs = [run(budget, seed) for seed in SEEDS]
        medians = Run(*map(median, zip(*runs, strict=True)))
        per_seed = " ".join(f"{result.nrmse:.4f}" for result in runs)
        print(
            f"{label} {budget:,}: NRMSE {medians.nrmse:.5f} ({per_seed}), {medians.own_seconds:.2f} CPU s, "
            f"and {medians.child_seconds:.2f} in child processes",
            flush=True,
        )
        if medians.nrmse <= TARGET_NRMSE:
            return medians
    print(f"{label}: no budget reaches {TARGET_NRMSE}")
    return None


def compare_with_pyoperon(shared_directory):
    task = load_task(shared_directory, "mglo_product")
    # Compiles the numba kernels, or loads them from the cache.
    run_evolith(task, 0.04, seed=len(SEEDS))
    with threadpool_limits(1):
        ours = find_min_budget("evolith, effort", partial(run_evolith, task), EFFORTS)
        theirs = find_min_budget("pyoperon, evaluations", partial(run_pyoperon, task), EVALUATIONS)
    if ours and theirs:
        print(
            f"evolith takes {ours.own_seconds / theirs.own_seconds:.3f} of pyoperon's CPU time, or "
            f"{(ours.own_seconds + ours.child_seconds) / theirs.own_seconds:.3f} with the C compiler"
        )


def compare_worker_counts(shared_directory):
    task = load_task(shared_directory, "airfoil")
    evolve = partial(evolith.evolve, task.train, **task.options)
    # Warm up with one worker, so that the timed run includes starting its processes, as a user's does.
    evolve(effort=0.04, workers=1)
    seconds = {}
    for workers in (1, 2):
        start_time = time.perf_counter()
        model = evolve(workers=workers)
        seconds[workers] = time.perf_counter() - start_time
        print(f"workers={workers}: {seconds[workers]:.1f} s, model {model.hash}", flush=True)
    print(f"two cores give {seconds[1] / seconds[2]:.2f} times one")


def main():
    parts = {"pyoperon": compare_with_pyoperon, "cores": compare_worker_counts}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("part", nargs="?", choices=parts, default="pyoperon")
    options = parser.parse_args()
    parts[options.part](options.shared)


if __name__ == "__main__":
    main()
