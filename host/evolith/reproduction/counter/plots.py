"""Figures 7 and 8 of the counter paper, drawn from the reproduced results."""

import polars as pl
from matplotlib.figure import Figure

from evolith.report.images import render_png


def plot_history(history: pl.DataFrame, measure: str, extreme: str, y_scale: str) -> bytes:
    """Return a PNG of the average and the `extreme` of `measure` in each generation of `history`.

    `extreme` is "minimum" or "maximum", and `y_scale` is the name of a Matplotlib axis scale.
    """
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    for axes, run in zip(figure.subplots(1, 2), history.partition_by("settings"), strict=True):
        for statistic in ("average", extreme):
            axes.plot(run["generation"], run[f"{statistic}_{measure}"], label=statistic)
        title = f"{run['settings'][0]} settings, seed {run['seed'][0]}"
        axes.set(title=title, xlabel="generation", ylabel=measure, yscale=y_scale)
        axes.legend(frameon=False)
    return render_png(figure)
