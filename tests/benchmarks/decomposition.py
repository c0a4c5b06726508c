"""How often the default search finds the hidden sources: `python -m benchmarks.decomposition [options]`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import numpy as np

import evolith
from evolith.data.tasks import TASK_NAMES, build_task_dataset, compute_subtask_targets
from evolith.modular.explanation import Explanation

BUDGET = 1_000
THREE_SOURCES = "three-sources"


def generate_three_source_table(seed):
    """Return the product task plus a logistic map, shuffled among six noise columns, and their sources."""
    rng, product = np.random.default_rng(seed), build_task_dataset("mglo-product")
    logistic = [0.3]
    for _ in range(len(product.inputs) + 2):
        logistic.append(3.8 * logistic[-1] * (1 - logistic[-1]))
    lags = np.lib.stride_tricks.sliding_window_view(logistic, 4)
    columns = np.hstack([product.inputs, lags[:, :3], rng.uniform(size=(len(lags), 6))])
    sources = np.repeat(["mg", "lo", "logistic", "noise"], [3, 3, 3, 6])
    order = rng.permutation(len(sources))
    table = {f"c{index}": columns[:, column] for index, column in enumerate(order)}
    return table | {"y": product.targets[:, 0] + 0.5 * lags[:, 3]}, dict(
        zip(table, sources[order].tolist(), strict=True)
    )


def run_search(name, seed, effort):
    options = {"max_instructions": BUDGET, "seed": seed, "effort": effort, "workers": 1}
    if name == THREE_SOURCES:
        table, source_of = generate_three_source_table(seed)
        model, correlation = evolith.evolve(table, target="y", **options), np.nan
    else:
        model, dataset = evolith.evolve(name, **options), build_task_dataset(name)
        source_of = {column: column[:2] for column in dataset.input_names}
        columns = np.hstack([dataset.inputs, dataset.targets])
        modules = Explanation(model, columns, np.arange(len(columns))[-500:]).compute_module_outputs()
        outputs = [module[:, 0] for module in modules]
        correlations = np.abs(np.corrcoef(compute_subtask_targets()[-500:].T, outputs))
        correlation = correlations[:2, 2:].max(axis=1).min()
    module_sources = sorted(
        sorted({source_of[column] for column in module.inputs}) for module in model.design.modules
    )
    is_pure = module_sources == [[source] for source in sorted(set(source_of.values()) - {"noise"})]
    print(
        name,
        seed,
        is_pure,
        module_sources,
        f"{correlation:.4f}",
        model.evaluation.cost.instructions,
        f"{model.evaluation.accuracy[0].nrmse:.4f}",
        flush=True,
    )
    return is_pure, correlation, model.evaluation.accuracy[0].nrmse


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=[*TASK_NAMES, THREE_SOURCES])
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.workers) as pool:
        for name in options.tasks:
            seeds = range(min(options.seeds, 10) if name == THREE_SOURCES else options.seeds)
            results = list(pool.map(run_search, [name] * len(seeds), seeds, [options.effort] * len(seeds)))
            print(f"{name}: pure in {sum(is_pure for is_pure, _, _ in results)} of {len(seeds)}")
            print(f"  both sub-tasks correlate at 0.99 in {sum(r >= 0.99 for _, r, _ in results)}")
            for label, expected in (("pure", True), ("mixed", False)):
                if errors := [error for is_pure, _, error in results if is_pure == expected]:
                    print(f"  median NRMSE of the {label}: {median(errors):.4f}")


if __name__ == "__main__":
    main()
