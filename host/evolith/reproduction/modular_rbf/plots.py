"""The modular RBF paper's figures, drawn from the reproduced results."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evolith.report.images import MEASURED_COLOUR, PREDICTED_COLOUR, render_png

_OUTCOMES = ("pure", "pure, fewer lags", "ensemble", "other")
_INPUTS = ("mg1", "mg2", "mg3", "lo1", "lo2", "lo3")


def _draw_quartile_bands(axes: Axes, rows: pl.DataFrame, group_column: str, measure: str) -> None:
    """Plot the mean of `measure` over the runs against the epoch, with its interquartile range."""
    value = pl.col(measure)
    for group in rows.partition_by(group_column):
        curve = group.group_by("epoch", maintain_order=True).agg(
            mean=value.mean(), low=value.quantile(0.25), high=value.quantile(0.75)
        )
        axes.plot(curve["epoch"], curve["mean"], label=group[group_column][0])
        axes.fill_between(curve["epoch"], curve["low"], curve["high"], alpha=0.2)


def plot_learning_curves(curves: pl.DataFrame) -> bytes:
    """Return Figure 2 as a PNG: the modularity and the error of `curves` against the epoch."""
    figure = Figure(figsize=(10, 7), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey="row")
    for (top, bottom), network in zip(grid.T, curves.partition_by("network"), strict=True):
        _draw_quartile_bands(top, network, "training", "modularity")
        _draw_quartile_bands(bottom, network, "training", "nrmse")
        top.set(title=f"{network['network'][0]}, averaging task", ylabel="modularity index")
        bottom.set(xlabel="epoch", ylabel="test NRMSE", yscale="log")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return render_png(figure)


def plot_specialization(outputs: pl.DataFrame) -> bytes:
    """Return Figure 5 as a PNG: the `outputs` of the system and its modules, with their targets."""
    figure = Figure(figsize=(12, 7), layout="constrained")
    grid = figure.subplots(3, 2, sharex=True)
    for axes, rows in zip(grid.T.flat, outputs.partition_by("task", "signal"), strict=True):
        axes.plot(rows["target"], color=MEASURED_COLOUR, linewidth=3, label="target")
        axes.plot(
            rows["output"], color=PREDICTED_COLOUR, linewidth=1, label="output (a module's is rescaled)"
        )
        axes.set(title=f"{rows['task'][0]}: {rows['signal'][0]}")
    figure.supxlabel("test row")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return render_png(figure)


def plot_structure_errors(runs: pl.DataFrame) -> bytes:
    """Return Table 2 as a PNG: box plots of the test errors of `runs`."""
    figure = Figure(figsize=(14, 7), layout="constrained")
    grid = figure.subplots(runs["task"].n_unique(), runs["trainer"].n_unique(), sharex=True)
    for axes, cell in zip(grid.T.flat, runs.partition_by("trainer", "task"), strict=True):
        groups = cell.partition_by("structure")
        axes.boxplot([group["nrmse"].to_numpy() for group in groups], positions=range(len(groups)))
        axes.set_xticks(
            range(len(groups)), [group["structure"][0] for group in groups], rotation=45, ha="right"
        )
        axes.set(title=f"{cell['trainer'][0]}, {cell['task'][0]}")
    figure.supylabel("test NRMSE")
    return render_png(figure)


def plot_solutions(solutions: pl.DataFrame) -> bytes:
    """Return Figure 7 as a PNG: the outcome counts of `solutions`, and the product task's best of each."""
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    grid = figure.add_gridspec(2, 1)
    above, below = (figure.add_subfigure(half) for half in (grid[0], grid[1]))
    for axes, task in zip(
        above.subplots(1, 3, sharex=True, sharey=True), solutions.partition_by("task"), strict=True
    ):
        axes.bar_label(axes.barh(_OUTCOMES, [len(task.filter(outcome=outcome)) for outcome in _OUTCOMES]))
        axes.set(title=task["task"][0], xlabel="runs", xlim=(0, 1.1 * len(task)))
    best = solutions.filter(task="product").sort("nrmse").unique("outcome", keep="first", maintain_order=True)
    for axes, row in zip(
        below.subplots(1, len(best), squeeze=False)[0], best.iter_rows(named=True), strict=True
    ):
        _draw_structure(axes, [module.split() for module in row["modules"].split("|")])
        axes.set_title(f"product: {row['outcome']}, NRMSE {row['nrmse']:.3f}", fontsize="medium")
    return render_png(figure)


def _draw_structure(axes: Axes, modules: list[list[str]]) -> None:
    middle = (len(_INPUTS) - 1) / 2
    labels = [(float(x), 0, name) for x, name in enumerate(_INPUTS)] + [(middle, 2, "combiner")]
    x_positions = np.linspace(1, 4, len(modules)).tolist()
    for number, (x, inputs) in enumerate(zip(x_positions, modules, strict=True), 1):
        labels.append((x, 1, f"module {number}"))
        axes.plot([x, middle], [1, 2], color=f"C{number}")
        for name in inputs:
            axes.plot([_INPUTS.index(name), x], [0, 1], color=f"C{number}")
    for x, y, name in labels:
        axes.text(x, y, name, ha="center", va="center", bbox={"boxstyle": "round", "facecolor": "white"})
    axes.set(xlim=(-0.7, len(_INPUTS) - 0.3), ylim=(-0.3, 2.3))
    axes.set_axis_off()


def plot_adaptation(curves: pl.DataFrame) -> bytes:
    """Return a PNG of the test error in `curves` against the epochs since the task changed."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, change in zip(figure.subplots(1, 2, sharey=True), curves.partition_by("change"), strict=True):
        _draw_quartile_bands(axes, change, "structure", "nrmse")
        title = f"the {change['change'][0]} changes"
        axes.set(title=title, xlabel="epochs since the change", ylabel="test NRMSE", yscale="log")
        axes.legend(frameon=False)
    return render_png(figure)
