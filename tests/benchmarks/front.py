"""Accuracy by Cortex-M0 instruction budget, against the peers: `python -m benchmarks.front SHARED`."""

import argparse
import csv
import itertools
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import geometric_mean, median

import evolith
from benchmarks.tasks import TASKS, load_task
from evolith_firmware.cost import measure_firmware_cost
from support.boards import MICROBIT
from support.compilers import get_gcc_command

BUDGETS = (400, 1_000, 2_500)
MAX_FLASH_BYTES = 16 * 1024
UNMATCHED_COST_RATIO = 2.0


def run_search(shared_directory, name, budget, seed):
    """Return the test NRMSE, the budget utilization with gcc, and each Pareto point's cost and NRMSE."""
    task = load_task(shared_directory, name)
    model = evolith.evolve(
        task.train, **task.options, max_instructions=budget, max_flash=MAX_FLASH_BYTES, seed=seed, workers=1
    )
    points = [model.pick(point + 1) for point in range(len(model.front))]
    gcc_cost = measure_firmware_cost(model, MICROBIT, "speed", get_gcc_command(MICROBIT))
    gcc_utilization = max(gcc_cost.instructions / budget, gcc_cost.flash_bytes / MAX_FLASH_BYTES)
    return (
        task.compute_nrmse(model),
        gcc_utilization,
        [(p.evaluation.cost.instructions, task.compute_nrmse(p)) for p in points],
    )


def find_best_peer(peers, name, budget):
    allowed = [
        p
        for p in peers
        if p["task"] == name
        and int(p["m0_instructions"]) <= 2 * budget
        and int(p["m0_flash_bytes"]) <= MAX_FLASH_BYTES
    ]
    return min(allowed, key=lambda peer: float(peer["nrmse"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    seeds = range(options.seeds)
    with (options.shared / "peers/cortex-m.csv").open() as file:
        peers = list(csv.DictReader(file))
    jobs = list(itertools.product(TASKS, BUDGETS, seeds))
    error_ratios, cost_ratios = [], []
    with ProcessPoolExecutor(options.workers) as pool:
        runs = {job: pool.submit(run_search, options.shared, *job) for job in jobs}
        for name in TASKS:
            best_peers = {}
            for budget in BUDGETS:
                peer = find_best_peer(peers, name, budget)
                errors = [runs[name, budget, seed].result()[0] for seed in seeds]
                error_ratios.append(median(errors) / float(peer["nrmse"]))
                per_seed = " ".join(f"{error:.4f}" for error in errors)
                print(
                    f"{name} {budget}: {median(errors):.4f} ({per_seed}), ratio {error_ratios[-1]:.2f}",
                    flush=True,
                )
                if not peer["model"].startswith(("RF1d", "ET1d")):
                    best_peers[peer["peer"], peer["model"]] = (
                        float(peer["nrmse"]),
                        int(peer["m0_instructions"]),
                    )
            for peer_key, (error, instructions) in best_peers.items():
                pareto_fronts = [
                    [p for budget in BUDGETS for p in runs[name, budget, seed].result()[2]] for seed in seeds
                ]
                min_costs = [
                    min((cost for cost, point_error in pareto_front if point_error <= error), default=None)
                    for pareto_front in pareto_fronts
                ]
                cost_ratios.append(
                    median(
                        UNMATCHED_COST_RATIO if cost is None else cost / instructions for cost in min_costs
                    )
                )
                print(
                    f"  {' '.join(peer_key)}: {error} in {instructions}; "
                    f"ours {min_costs}, {cost_ratios[-1]:.2f}"
                )
    print(f"front score {geometric_mean(error_ratios):.3f}, worst cell {max(error_ratios):.2f}")
    print(f"cost ratio {geometric_mean(cost_ratios):.3f}")
    gcc_utilization = max(run.result()[1] for run in runs.values())
    print(f"gcc -Os takes at most {gcc_utilization:.2f} of a budget")


if __name__ == "__main__":
    main()
