"""The report's plots, as SVG elements."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from evolith.arrays import Floats, Indices
from evolith.metrics import compute_rmse
from evolith.model import Histogram, Machine, Model, SearchHistory
from evolith.model.dynamics import PredictionMode
from evolith.model.fsm.transitions import ANY
from evolith.model.prediction import select_plot_rows
from evolith.report.formatting import get_cost_units, truncate_label
from evolith.report.images import MEASURED_COLOUR, MODULE_COLOURS, PREDICTED_COLOUR, render_svg
from evolith.summaries import ColumnSummary, ModelSummary

_STYLE: dict[Any, Any] = {
    # Column names are neither parsed as formulas nor converted to paths.
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "evolith",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_SCATTER_STYLE: dict[str, Any] = {
    "marker": ".",
    "linestyle": "",
    "markersize": 6,
    "markeredgewidth": 0,
    "alpha": 0.7,
}
_WIDTH_INCHES = 9.6
MAX_PLOTTED_ROWS = 800
"""More points than this in a scatter plot would only increase the file's size."""
# A trace keeps the extremes of this many intervals, which is about one for each pixel.
_TRACE_INTERVAL_COUNT = 800
_MAX_LABELLED_FILES = 12
_CURVE_POINT_COUNT, _SURFACE_POINT_COUNT = 1_000, 48
_MARK_COLOUR = "#525c6b"


class PredictionComparison(NamedTuple):
    """Measured and predicted values, as [row, target], oldest first."""

    measured: Floats
    predicted: Floats
    file_starts: Mapping[str, int]
    """The index of each file's first row."""
    gaps: Indices
    """The rows that follow a gap within a file."""


class ModuleOutputs(NamedTuple):
    """A model and its modules on some `rows` of a record. Each other array is [row, column]."""

    rows: Indices
    inputs: Floats
    outputs: Floats
    module_outputs: Sequence[Floats]


class QuantizationErrors(NamedTuple):
    """The integer model's outputs minus its float network's, as [row, target], when both run in `mode`."""

    errors: Floats
    mode: PredictionMode | None
    """None if the program observes no measured target, and so has only one mode."""


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's matplotlib settings in place of the user's. Every chart needs this context."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        yield


def _create_panels(count: int, column_count: int, height: float = 2.7) -> tuple[Figure, list[Axes]]:
    row_count = -(-count // column_count)
    figure = Figure(figsize=(_WIDTH_INCHES, height * row_count), layout="tight")
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(count)]


def draw_predictions(model: Model, comparison: PredictionComparison) -> Iterator[str]:
    """Yield charts of the predictions in `comparison`, and their residuals, for each target of `model`."""
    for column, measured, predicted in zip(
        model.outputs, comparison.measured.T, comparison.predicted.T, strict=True
    ):
        name, residuals = truncate_label(column.name), predicted - measured
        is_smooth = np.square(np.diff(measured)).sum() < 0.5 * len(measured) * measured.var()
        if model.program.observed or is_smooth or len(comparison.file_starts) > 1:
            yield _draw_trace(name, measured, predicted, comparison)
        figure, (scatter_axes, residual_axes, histogram_axes) = _create_panels(3, 3)
        rows = _select_scatter_rows(residuals)
        scatter_axes.plot(*[(measured.min(), measured.max())] * 2, color=MEASURED_COLOUR)
        scatter_axes.plot(measured[rows], predicted[rows], color=PREDICTED_COLOUR, **_SCATTER_STYLE)
        scatter_axes.set(title=name, xlabel="measured", ylabel="predicted")
        residual_axes.axhline(0, color=MEASURED_COLOUR)
        residual_axes.plot(predicted[rows], residuals[rows], color=PREDICTED_COLOUR, **_SCATTER_STYLE)
        residual_axes.set(title="residuals", xlabel="predicted", ylabel="predicted minus measured")
        _draw_histogram(histogram_axes, Histogram.from_values(residuals), "predicted minus measured")
        yield render_svg(figure)


def _select_scatter_rows(residuals: Floats) -> Indices:
    """Return evenly spaced indices of `residuals`, and those of the largest."""
    evenly_spaced = np.arange(len(residuals))[select_plot_rows(len(residuals), MAX_PLOTTED_ROWS, False)]
    largest_count = min(len(residuals), 20)
    return np.union1d(evenly_spaced, np.argpartition(np.abs(residuals), -largest_count)[-largest_count:])


def select_trace_rows(values: Floats) -> Indices:
    """Return the indices of the ends of `values`, and of the minimum and maximum in each short interval."""
    length = -(-len(values) // _TRACE_INTERVAL_COUNT)
    intervals = np.pad(values, (0, -len(values) % length), "edge").reshape(-1, length)
    starts = np.arange(0, len(values), length)
    return np.unique(np.r_[0, starts + intervals.argmin(1), starts + intervals.argmax(1), len(values) - 1])


def _draw_trace(name: str, measured: Floats, predicted: Floats, comparison: PredictionComparison) -> str:
    """Draw all of `measured` and `predicted` for the target `name`, with the marks of `comparison`."""
    figure, (axes,) = _create_panels(1, 1, 2.7)
    for values, colour, width, label in (
        (measured, MEASURED_COLOUR, 2.5, "measured"),
        (predicted, PREDICTED_COLOUR, 0.9, "predicted"),
    ):
        rows = select_trace_rows(values)
        axes.plot(rows, values[rows], color=colour, linewidth=width, label=label)
    transform = axes.get_xaxis_transform()
    if len(gaps := comparison.gaps):
        gaps = gaps[np.unique(gaps * _TRACE_INTERVAL_COUNT // len(measured), return_index=True)[1]]
        axes.plot(gaps, np.full(len(gaps), 0.03), "|", color=_MARK_COLOUR, transform=transform, label="gap")
    if len(starts := comparison.file_starts) > 1:
        style: dict[str, Any] = {"color": _MARK_COLOUR, "transform": transform}
        axes.vlines(
            list(starts.values()), 0, 1, linewidth=0.6, linestyle="--", label="start of a file", **style
        )
        for file_name, row in starts.items() if len(starts) <= _MAX_LABELLED_FILES else ():
            axes.text(
                row, 1, truncate_label(file_name, 20), rotation=90, ha="right", va="top", size=8, **style
            )
    axes.set(xlabel="row, oldest first", ylabel=name)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0)
    return render_svg(figure)


def draw_fit(
    model: Model, columns: Sequence[ColumnSummary], inputs: Floats, targets: Floats
) -> Iterator[str]:
    """Yield each target of `model` as a curve or a surface over its one or two input `columns`.

    `inputs` and `targets` are the data to draw with it, as [row, column], and may have no rows.
    """
    is_logarithmic = np.array([column["logarithmic"] for column in columns])
    is_drawn = np.isfinite(np.hstack([inputs, targets])).all(axis=1) & (inputs[:, is_logarithmic] > 0).all(
        axis=1
    )
    inputs, targets = inputs[is_drawn], targets[is_drawn]
    point_count = _CURVE_POINT_COUNT if len(columns) == 1 else _SURFACE_POINT_COUNT
    grid = np.meshgrid(*(_sweep_input(c, v, point_count) for c, v in zip(columns, inputs.T, strict=True)))
    points = np.vstack([np.column_stack([axis.ravel() for axis in grid]), inputs])
    values = model.predictor.predict(points, np.full((len(points), len(model.outputs)), np.nan)).values
    fitted, predicted = np.split(values, [grid[0].size])
    for index, output in enumerate(model.outputs):
        figure, (axes,) = _create_panels(1, 1, 3 if len(columns) == 1 else 4.2)
        rows = _select_scatter_rows(predicted[:, index] - targets[:, index]) if len(inputs) else slice(0)
        name, measured = truncate_label(output.name), targets[rows, index]
        if len(columns) == 1:
            style: dict[str, Any] = _SCATTER_STYLE | {"markersize": 10}
            axes.plot(inputs[rows, 0], measured, color=MEASURED_COLOUR, **style)
            axes.plot(grid[0], fitted[:, index], color=PREDICTED_COLOUR, linewidth=1)
            axes.set(ylabel=name)
        else:
            surface = axes.contourf(*grid, fitted[:, index].reshape(grid[0].shape), levels=14)
            (x, y), (low, high) = inputs[rows].T, surface.get_clim()
            axes.scatter(x, y, c=measured, vmin=low, vmax=high, s=18, edgecolors="w", linewidths=0.4)
            figure.colorbar(surface, label=name)
            axes.set(ylabel=truncate_label(columns[1]["name"]))
        axes.set(xlabel=truncate_label(columns[0]["name"]))
        for axis_name in np.array(["x", "y"])[: len(columns)][is_logarithmic]:
            _set_log_scale(axes, axis_name)
        yield render_svg(figure)


def _sweep_input(column: ColumnSummary, values: Floats, point_count: int) -> Floats:
    """Return `point_count` values over the training range of `column` and its `values`, within its limits."""
    known = np.append(values, column["training_range"] or [])
    low, high = column["low"], column["high"]
    if len(known) and np.ptp(known := np.clip(known, low, high)):
        low, high = known.min(), known.max()
    return (np.geomspace if column["logarithmic"] else np.linspace)(low, high, point_count)


def draw_residuals(model: Model, histograms: Sequence[Histogram]) -> str:
    """Draw the stored `histograms` of held-out residuals, one for each output of `model`."""
    figure, panels = _create_panels(len(model.outputs), 3 if len(model.outputs) > 2 else 2, 2.3)
    for axes, column, histogram in zip(panels, model.outputs, histograms, strict=True):
        _draw_histogram(axes, histogram, "predicted minus measured")
        axes.set(title=f"residuals of {truncate_label(column.name)}")
    return render_svg(figure)


def _draw_histogram(axes: Axes, histogram: Histogram, label: str) -> None:
    edges = np.linspace(-histogram.limit, histogram.limit, len(histogram.counts) + 1)
    axes.stairs(histogram.counts, edges, fill=True, color=PREDICTED_COLOUR)
    axes.set(xlabel=label, ylabel="rows")
    axes.locator_params(nbins=4, integer=False)


def draw_module_outputs(model: Model, modules: ModuleOutputs, columns: Sequence[ColumnSummary]) -> str:
    """Draw the output in `modules` of each module of `model`, for the target that it affects most.

    The x axis is the row for a series, and otherwise the input, of `columns`, on which that output depends
    most smoothly.
    """
    figure, panels = _create_panels(
        len(modules.module_outputs),
        min(len(modules.module_outputs), 2 if model.program.observed else 3),
        2.5,
    )
    names = [column.name for column in model.inputs]
    for number, (axes, module, outputs) in enumerate(
        zip(panels, model.design.modules, modules.module_outputs, strict=True)
    ):
        target = int(np.argmax(outputs.std(axis=0) / (modules.outputs.std(axis=0) + 1e-30)))
        values, colour = outputs[:, target], MODULE_COLOURS[number % len(MODULE_COLOURS)]
        axes.set(title=f"module {number + 1}", ylabel=truncate_label(model.outputs[target].name))
        input_indices = [index for index, name in enumerate(names) if name in module.inputs]
        if model.program.observed or not input_indices:
            axes.plot(modules.rows, values, color=colour, linewidth=1)
            axes.set(xlabel="row, oldest first")
        else:
            best_index = min(
                input_indices, key=lambda index: _compute_roughness(modules.inputs[:, index], values)
            )
            axes.plot(modules.inputs[:, best_index], values, color=colour, **_SCATTER_STYLE)
            axes.set(xlabel=truncate_label(names[best_index]))
            if columns[best_index]["logarithmic"] and (modules.inputs[:, best_index] > 0).any():
                _set_log_scale(axes, "x")
    return render_svg(figure)


def _compute_roughness(x: Floats, y: Floats) -> float:
    return float(np.square(np.diff(y[np.argsort(x, kind="stable")])).sum())


def draw_quantization_errors(model: Model, quantization: QuantizationErrors) -> str:
    """Draw a histogram of the errors in `quantization` for each target of `model`."""
    figure, panels = _create_panels(len(model.outputs), 3 if len(model.outputs) > 2 else 2, 2.3)
    for axes, column, errors in zip(panels, model.outputs, quantization.errors.T, strict=True):
        _draw_histogram(axes, Histogram.from_values(errors), "integer minus float")
        axes.set(title=truncate_label(column.name))
    return render_svg(figure)


def draw_search(history: SearchHistory, summary: ModelSummary) -> str:
    """Draw the search's `history`, and the Pareto front in `summary`.

    A point's error is the root mean square of its targets' NRMSEs.
    """
    points = [p for p in summary["front"] if p["accuracy"] and all(a["nrmse"] for a in p["accuracy"])]
    figure, panels = _create_panels(bool(history) + bool(points), 2, 3)
    if history:
        fractions, errors = np.array(history).T
        panels[0].plot(100 * fractions, errors, color=PREDICTED_COLOUR, marker=".")
        panels[0].set(title="progress", xlabel="% of the search", ylabel="lowest expected NRMSE")
        _set_log_scale(panels[0], "y")
    if points:
        axes, costs = panels[-1], np.array([point["instructions"] for point in points])
        errors = np.array([compute_rmse(np.array([a["nrmse"] for a in p["accuracy"]])) for p in points])
        is_saved = [point["saved"] for point in points]
        axes.plot(costs, errors, color=PREDICTED_COLOUR, marker=".")
        axes.plot(
            costs[is_saved], errors[is_saved], "*", color=MEASURED_COLOUR, markersize=14, label="this model"
        )
        label = f"{get_cost_units(summary).time} on the {truncate_label(summary['board'])}"
        axes.set(title="Pareto front", xlabel=label, ylabel="NRMSE on held-out rows")
        axes.legend()
        _set_log_scale(axes, "x")
        _set_log_scale(axes, "y")
    return render_svg(figure)


def _set_log_scale(axes: Axes, axis_name: str) -> None:
    """Use a logarithmic scale with plain tick labels, since the default labels are formulas."""
    axes.set(**{f"{axis_name}scale": "log"})
    axis = axes.xaxis if axis_name == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 3_000 * low else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def draw_transition_matrix(machine: Machine) -> str:
    """Draw a dot for each pair of states that a transition of `machine` joins."""
    pairs = np.array(sorted({(t.next, t.state) for t in machine.transitions if t.next != ANY})).reshape(-1, 2)
    figure = Figure(figsize=(6, 5.5), layout="tight")
    axes = figure.add_subplot(aspect="equal")
    size = np.clip(200 / len(machine.states), 1, 5)
    axes.plot(
        *pairs.T,
        "s",
        color=PREDICTED_COLOUR,
        markersize=size,
        markeredgewidth=0,
        rasterized=len(pairs) > 2_000,
    )
    axes.set(xlabel="next state", ylabel="state")
    axes.invert_yaxis()
    return render_svg(figure)
