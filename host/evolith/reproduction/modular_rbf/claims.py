"""The modular RBF paper's claims, evaluated on the reproduced results."""

import numpy as np
import polars as pl
from scipy import stats

from evolith.reproduction.claims import Claim, Findings, Tables
from evolith.reproduction.modular_rbf import plots as plots

SIGNIFICANCE_LEVEL = 0.05
# A module counts as specialized if its correlation with its sub-task is at least this.
_MIN_SPECIALIZED_CORRELATION = 0.95
_BASELINES = ("fully connected", "impure", "imbalanced")


def evaluate_claims(tables: Tables) -> Findings:
    """Evaluate the paper's claims on the experiments' `tables`, and render its figures."""
    # A diverged run counts as an NRMSE of 1, that of predicting the mean.
    runs = tables["table2_runs"].with_columns(pl.col("nrmse").replace(np.inf, 1.0))
    table2 = pl.DataFrame([compute_anova(cell) for cell in runs.partition_by("trainer", "task")])
    outcomes = tables["figure7"].group_by("task", "outcome").len("runs").sort("task", "outcome")
    claims = [
        *_evaluate_figure2(tables["figure2"]),
        *_evaluate_figure5(tables["figure5"]),
        *_evaluate_table2(table2),
        *_evaluate_figure7(tables["figure7"]),
        *(_evaluate_adaptation(change) for change in tables["race"].partition_by("change")),
    ]
    files: dict[str, bytes | str] = {
        "table2.csv": table2.write_csv(),
        "figure7_outcomes.csv": outcomes.write_csv(),
        "figure2.png": plots.plot_learning_curves(tables["figure2"]),
        "figure5.png": plots.plot_specialization(tables["figure5"]),
        "table2.png": plots.plot_structure_errors(runs),
        "figure7.png": plots.plot_solutions(tables["figure7"]),
        "race.png": plots.plot_adaptation(tables["race"]),
    }
    return Findings(claims, files)


def compute_anova(cell: pl.DataFrame) -> dict[str, str | float]:
    """Run a one-way ANOVA on the four structures of `cell`, then Tukey's test of pure against each other."""
    errors = {name: cell.filter(structure=name)["nrmse"].to_numpy() for name in ("pure", *_BASELINES)}
    overall, pairs = stats.f_oneway(*errors.values()), stats.tukey_hsd(*errors.values())
    is_pure_best = overall.pvalue < SIGNIFICANCE_LEVEL and all(
        pairs.statistic[0, baseline] < 0 and pairs.pvalue[0, baseline] < SIGNIFICANCE_LEVEL
        for baseline in range(1, len(errors))
    )
    trainer, task = cell["trainer"][0], cell["task"][0]
    means = cell.group_by("structure", maintain_order=True).agg(pl.col("nrmse").mean())
    return {
        "trainer": trainer,
        "task": task,
        "paper": "Pu" if trainer == "incremental" or task == "average" else "Fu",
        "ours": "Pu" if is_pure_best else "Fu",
        **dict(means.iter_rows()),
        "F": float(overall.statistic),
        "p": float(overall.pvalue),
        **{
            f"p against {name}": float(p_value)
            for name, p_value in zip(_BASELINES, pairs.pvalue[0, 1:], strict=True)
        },
    }


def _compute_mean(values: pl.Series) -> float:
    return float(np.mean(values.to_numpy()))


def _evaluate_figure2(curves: pl.DataFrame) -> list[Claim]:
    modes = curves["training"].unique(maintain_order=True).to_list()
    last = curves.filter(epoch=curves["epoch"].max())
    claims = []
    for network, description in (("RBF", "grows"), ("MLP", "does not grow")):
        before, after = (
            rows.filter(network=network, training=modes[0])["modularity"]
            for rows in (curves.filter(epoch=0), last)
        )
        p_value = float(stats.wilcoxon(after, before, alternative="greater").pvalue)
        claims.append(
            Claim(
                "Figure 2",
                f"an {network} network's modularity {description} with incremental training",
                f"from {_compute_mean(before):.2f} to {_compute_mean(after):.2f} (p = {p_value:.2g})",
                (p_value < SIGNIFICANCE_LEVEL) == (network == "RBF"),
            )
        )
    for measure, description, sign in (("modularity", "less modular", -1), ("nrmse", "less accurate", 1)):
        means = [_compute_mean(last.filter(network="RBF", training=mode)[measure]) for mode in modes]
        claims.append(
            Claim(
                "Figure 2",
                f"lower rates, and batch learning, leave an RBF network {description}",
                f"{measure} {', '.join(f'{mean:.2f}' for mean in means[:-1])} at rates 0.1 to 0.0001, "
                f"and {means[-1]:.2f} in batch",
                bool((sign * np.diff(means[:-1]) > 0).all() and sign * (means[-1] - means[0]) > 0),
            )
        )
    return claims


def _evaluate_figure5(outputs: pl.DataFrame) -> list[Claim]:
    claims = []
    for task in outputs.partition_by("task"):
        first, second = (
            task.filter(signal=source).select(pl.corr("target", "output")).item()
            for source in ("Mackey-Glass", "Lorenz")
        )
        claims.append(
            Claim(
                "Figure 5",
                f"{task['task'][0]}: each module specialises in its sub-task",
                f"correlations of {first:.3f} with Mackey-Glass and {second:.3f} with Lorenz",
                min(first, second) >= _MIN_SPECIALIZED_CORRELATION,
            )
        )
    return claims


def _evaluate_table2(table2: pl.DataFrame) -> list[Claim]:
    claims = []
    for cell in table2.iter_rows(named=True):
        baseline = min(_BASELINES, key=cell.__getitem__)
        claims.append(
            Claim(
                "Table 2",
                f"{cell['trainer']}, {cell['task']}: {cell['paper']}",
                f"{cell['ours']}: pure {cell['pure']:.3f}, {baseline} {cell[baseline]:.3f} "
                f"(p = {cell[f'p against {baseline}']:.2g}); pre-trained {cell['pre-trained']:.3f}",
                cell["ours"] == cell["paper"],
            )
        )
    return claims


def _evaluate_figure7(solutions: pl.DataFrame) -> list[Claim]:
    expected = {
        "average": {"pure": "the pure structure"},
        "product": {
            "pure": "the pure structure",
            "pure, fewer lags": "a pure structure with fewer inputs (7a)",
            "ensemble": "two modules that both read the latest values (7b)",
        },
    }
    claims = []
    for task, outcomes in expected.items():
        runs = solutions.filter(task=task)
        for outcome, description in outcomes.items():
            count = len(runs.filter(outcome=outcome))
            claims.append(
                Claim(
                    "Figure 7",
                    f"{task}: CoMMoN finds {description}",
                    f"in {count} of {len(runs)} runs",
                    count > 0,
                )
            )
    return claims


def _evaluate_adaptation(change: pl.DataFrame) -> Claim:
    after = change.filter(pl.col("epoch") > 0)
    modular, fully_connected = (
        after.filter(structure=name).group_by("run", maintain_order=True).agg(pl.col("nrmse").mean())["nrmse"]
        for name in ("pure", "fully connected")
    )
    # Both structures share one threshold, so that a higher error before the change is no advantage.
    threshold = 1.1 * _compute_mean(change.filter(structure="fully connected", epoch=-1)["nrmse"])
    curves = after.group_by("structure", "epoch", maintain_order=True).agg(pl.col("nrmse").mean())
    recovery_epochs = [
        min(curves.filter(pl.col("nrmse") <= threshold, structure=name)["epoch"], default=np.inf)
        for name in ("pure", "fully connected")
    ]
    epoch_count = after["epoch"].n_unique()
    recovery_labels = [count if count <= epoch_count else f"over {epoch_count}" for count in recovery_epochs]
    return Claim(
        "Section 6.1",
        f"expected, not tested: a modular system adapts faster when the {change['change'][0]} changes",
        f"epochs to get under {threshold:.3f}: {recovery_labels[0]} against {recovery_labels[1]} "
        f"fully connected; mean NRMSE over {epoch_count} epochs "
        f"{_compute_mean(modular):.3f} against {_compute_mean(fully_connected):.3f}",
        recovery_epochs[0] < recovery_epochs[1],
    )
