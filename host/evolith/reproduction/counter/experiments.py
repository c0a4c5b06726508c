"""The paper's experiment on the 3-bit counter, as seeded jobs that any worker can run."""

from functools import partial

from evolith.reproduction.claims import Job, Rows
from evolith.subnets.paper.evolution import build_counter_patterns, convert_to_threshold_units
from evolith.subnets.paper.genetic import GeneticSettings, run_genetic_algorithm

_PLAIN_SETTINGS = GeneticSettings(
    gain=1.0, initial_range=1.0, crossover_rate=0.7, mutation_rate=0.05, non_isomorphic_rate=0.15
)
_VARIANTS = {
    "plain": _PLAIN_SETTINGS,
    "searched": GeneticSettings(),
    "plain, elitist": _PLAIN_SETTINGS._replace(elitism=True),
    "searched, elitist": GeneticSettings(elitism=True),
    "plain, longer": _PLAIN_SETTINGS._replace(generations=2_000),
    "searched, longer": GeneticSettings(generations=2_000),
}


def build_jobs(run_count: int) -> list[Job]:
    """Return the jobs for `run_count` seeds of each variant, each with the name of its result table."""
    return [
        *(("runs", partial(run_seeds, variant, run_count)) for variant in _VARIANTS),
        *(("figures7_8", partial(record_history, variant, run_count)) for variant in ("plain", "searched")),
    ]


def run_seeds(variant: str, run_count: int) -> Rows:
    """Run the settings `variant` with `run_count` seeds, and return one row per seed."""
    patterns, settings, table = build_counter_patterns(3), _VARIANTS[variant], []
    for seed in range(run_count):
        subnets, objectives = run_genetic_algorithm(patterns, settings, seed)
        table.append(
            {
                "settings": variant,
                "generations": settings.generations,
                "seed": seed,
                "exact": convert_to_threshold_units(subnets, patterns) is not None,
                "objective": float(objectives.min()),
                "best_generation": int(objectives.min(axis=1).argmin()) + 1,
                "hidden_units": "+".join(str(len(hidden)) for hidden, _ in subnets),
            }
        )
    return table


def record_history(variant: str, run_count: int) -> Rows:
    """Return the data of Figures 7 and 8 for one of `run_count` runs of the settings `variant`.

    The paper shows a successful run, so this is the first exact run, or else the one with the lowest
    objective.
    """
    selected = min(run_seeds(variant, run_count), key=lambda row: 0 if row["exact"] else row["objective"])
    objectives = run_genetic_algorithm(
        build_counter_patterns(3), _VARIANTS[variant], selected["seed"]
    ).objectives
    return [
        {
            "settings": variant,
            "seed": selected["seed"],
            "generation": generation,
            "average_objective": float(scores.mean()),
            "minimum_objective": float(scores.min()),
            "average_fitness": float((1 / scores).mean()),
            "maximum_fitness": float(1 / scores.min()),
        }
        for generation, scores in enumerate(objectives, 1)
    ]
