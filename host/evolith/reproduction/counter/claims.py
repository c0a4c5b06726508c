"""The counter paper's claims, evaluated on the reproduced results."""

import polars as pl

from evolith.reproduction.claims import Claim, Findings, Tables
from evolith.reproduction.counter.plots import plot_history


def evaluate_claims(tables: Tables) -> Findings:
    """Evaluate the paper's claims on the experiments' `tables`, and render its figures."""
    runs, history = tables["runs"], tables["figures7_8"]
    rates = runs.group_by("settings", "generations", maintain_order=True).agg(
        runs=pl.len(), exact=pl.col("exact").sum(), median_objective=pl.col("objective").median()
    )
    exact_counts = dict(rates.select("settings", "exact").iter_rows())
    claims = [
        Claim(
            "Section 7",
            "20 chromosomes can evolve a working counter in 200 generations",
            f"{settings} settings: {exact_counts[settings]} of {rates['runs'][0]} seeds; "
            f"{exact_counts[f'{settings}, elitist']} with elitism; "
            f"{exact_counts[f'{settings}, longer']} in 2,000",
            exact_counts[settings] > 0,
        )
        for settings in ("plain", "searched")
    ]
    searched_history = history.filter(settings="searched")
    average, fitness = (
        searched_history["average_objective"].to_numpy(),
        searched_history["maximum_fitness"].to_numpy(),
    )
    early_fraction = (average[0] - average[19]) / (average[0] - average.min())
    exact_topologies = runs.filter(settings="searched", exact=True)["hidden_units"]
    sizes = [int(count) for units in exact_topologies for count in units.split("+")]
    claims += [
        Claim(
            "Figure 7",
            "the objective converges rapidly in the first 20 generations",
            f"they bring {early_fraction:.0%} of the average objective's fall",
            bool(early_fraction > 0.5),
        ),
        Claim(
            "Figure 8",
            "raw fitness rises steeply, and is highest late in the run (generation 198)",
            f"from {fitness[0]:.2g} to {fitness.max():.2g}, first in generation {fitness.argmax() + 1}",
            bool(fitness.argmax() >= 140),
        ),
        Claim(
            "Sections 7 and 8",
            "the subnets, of 6, 4 and 5 hidden units, are an optimal set",
            (
                f"working subnets have {sum(sizes) / len(sizes):.1f} units on average"
                if sizes
                else "none works"
            )
            + "; 2 are enough",
            set(sizes) == {2},
        ),
    ]
    files: dict[str, bytes | str] = {
        "success_rates.csv": rates.write_csv(),
        "figure7.png": plot_history(history, "objective", "minimum", "linear"),
        "figure8.png": plot_history(history, "fitness", "maximum", "log"),
    }
    return Findings(claims, files)
