"""`write_report`: collects the content of a model's HTML page."""

import itertools
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from evolith.api.costs import measure_board_costs
from evolith.api.inspect import inspect
from evolith.api.predict import predict_rows
from evolith.api.report_rows import PlottedRows, bind_sources, decode_test_vectors, find_recorded_rows
from evolith.api.score import score_predictions
from evolith.api.sources import PathName, ReadKeywords, create_read_options, resolve_model
from evolith.arrays import Floats, Indices
from evolith.converters import convert_option, convert_tables
from evolith.data.binding import BoundRows
from evolith.files import write_atomically
from evolith.model import Model
from evolith.model.dynamics import ONE_STEP, PredictionMode
from evolith.model.prediction import select_plot_rows
from evolith.outputs import OutputKind, validate_output_path
from evolith.progress import Progress
from evolith.report import page
from evolith.report.charts import MAX_PLOTTED_ROWS, ModuleOutputs, PredictionComparison, QuantizationErrors
from evolith.summaries import ScoreSummary

# The float network is run on at most this many feature values, and this many free runs.
_MAX_FLOAT_FEATURE_VALUES = 4_000_000
_MAX_FREE_RUNS = 50
_MAX_TIMING_DIAGRAM_REQUESTS = 40


def write_report(
    model: Model | PathName,
    output: PathName,
    *,
    data: Any = None,
    mapping: Mapping[str, str] | None = None,
    force: bool = False,
    progress: bool = False,
    **read_options: Unpack[ReadKeywords],
) -> Path:
    """Write one self-contained page about `model` to `output`, and return its path.

    The plots show `data`, a table or a list of tables that is read with `mapping` and `read_options`. By
    default they show the held-out rows of the test and training files, if those are found unchanged near the
    model or in the working directory. Unless `force`, an existing file must be an Evolith report. `progress`
    enables messages on standard error.
    """
    destination, options = Path(output), create_read_options(**read_options)
    sources = () if data is None else convert_option("data", data, convert_tables)
    validate_output_path(destination, OutputKind.REPORT, force=force, input_paths=[model, *sources])
    directories = [Path.cwd()] if isinstance(model, Model) else [Path(model).parent, Path.cwd()]
    model, reporter = resolve_model(model), Progress(progress)
    plotted = (
        bind_sources(model, sources, mapping, options) if sources else find_recorded_rows(model, directories)
    )
    reporter.log_message("compiling the model for each board")
    context = page.PageContext(
        model=model,
        summary=inspect(model),
        version=version("evolith"),
        costs=measure_board_costs(model),
        source_name=plotted.description if plotted else None,
        fit_note=plotted.fit_note if plotted else "",
    )
    bound_rows = plotted.concatenate_parts() if plotted else None
    reporter.log_message("drawing the report")
    if model.program.shows_state:
        data_requests = (
            model.predictor.build_batch(*bound_rows.get_ordered_rows()).iterate_requests()
            if bound_rows
            else None
        )
        requests = data_requests or (vector.request for vector in model.vectors)
        html = page.render_machine_page(
            context, list(itertools.islice(requests, _MAX_TIMING_DIAGRAM_REQUESTS))
        )
    else:
        score, comparison = _compare_predictions(model, plotted, bool(sources)) if plotted else (None, None)
        float_rows = bound_rows or decode_test_vectors(model)
        has_genome = model.design.genome is not None
        html = page.render_regression_page(
            context,
            score=score,
            predictions=comparison,
            observations=(plotted.all_rows or bound_rows) if plotted else None,
            modules=_compute_module_outputs(model, float_rows) if has_genome else None,
            quantization=(
                _measure_quantization(model, float_rows, model.resolve_mode())
                # The test vectors may have no run that is long enough for the evolved mode.
                or _measure_quantization(model, float_rows, ONE_STEP)
                if has_genome
                else None
            ),
        )
    write_atomically(destination, html)
    return destination


def _compare_predictions(
    model: Model, plotted: PlottedRows, is_scored: bool
) -> tuple[ScoreSummary | None, PredictionComparison | None]:
    """Run `model` on `plotted` in its evolved mode. Return its errors if `is_scored`, and its record."""
    mode = model.resolve_mode()
    predictions = [predict_rows(model, part, mode) for part in plotted.parts]
    score = score_predictions(model, plotted.names, predictions, mode) if is_scored else None
    orders = [part.time_order for part in plotted.parts]
    predicted = np.concatenate([p.values[order] for p, order in zip(predictions, orders, strict=True)])
    _, measured, segment_starts = plotted.concatenate_parts().get_ordered_rows()
    rows = np.flatnonzero(np.isfinite((predicted + measured).sum(axis=1)))
    if not len(rows):
        return score, None
    file_starts = np.searchsorted(rows, np.cumsum([0, *map(len, orders[:-1])]))
    gaps = np.flatnonzero((np.diff(rows) > 1) | (np.diff(np.cumsum(segment_starts)[rows]) > 0)) + 1
    return score, PredictionComparison(
        measured[rows],
        predicted[rows],
        dict(zip(plotted.names, file_starts.tolist(), strict=True)),
        np.setdiff1d(gaps, file_starts),
    )


def _subsample_rows(rows: Indices, max_count: int = MAX_PLOTTED_ROWS) -> Indices:
    return rows[select_plot_rows(len(rows), max_count, is_series=False)]


def _compute_module_outputs(model: Model, bound_rows: BoundRows) -> ModuleOutputs | None:
    """Return the output of each module of `model`, one step ahead, on rows from all of `bound_rows`."""
    from evolith.modular.explanation import Explanation

    inputs, targets, segment_starts = bound_rows.get_ordered_rows()
    outputs = model.predictor.predict(inputs, targets, segment_starts).values
    rows = _subsample_rows(np.flatnonzero(np.isfinite(outputs[:, 0])))
    if not (len(rows) and model.design.modules):
        return None
    explanation = Explanation(model, np.hstack([inputs, targets]), rows)
    return ModuleOutputs(rows, inputs[rows], outputs[rows], explanation.compute_module_outputs())


def _measure_quantization(
    model: Model, bound_rows: BoundRows, mode: PredictionMode
) -> QuantizationErrors | None:
    """Run `model` and its float network on `bound_rows` in `mode`. Return None if no row has both results."""
    from evolith.modular.explanation import FloatNetwork
    from evolith.modular.rollouts import split_into_segments

    inputs, targets, segment_starts = bound_rows.get_ordered_rows()
    outputs = model.predictor.predict(inputs, targets, segment_starts, mode=mode).values
    rows = np.flatnonzero(np.isfinite(outputs[:, 0]))
    if not len(rows):
        return None
    network, columns = FloatNetwork(model), np.hstack([inputs, targets])
    max_step_count = _MAX_FLOAT_FEATURE_VALUES // network.network.first_node
    errors: Floats
    if mode.free_run:
        runs = split_into_segments(rows)
        runs = runs[select_plot_rows(len(runs), _MAX_FREE_RUNS, is_series=False)]
        runs = [run[: max_step_count // len(runs) + 1] for run in runs]
        errors = np.concatenate(
            [outputs[run] - network.run_windows(columns, run[:1], len(run))[:, 0] for run in runs]
        )
    else:
        rows = _subsample_rows(rows, min(MAX_PLOTTED_ROWS, max_step_count // mode.horizon + 1))
        errors = outputs[rows] - network.run_windows(columns, rows - (mode.horizon - 1), mode.horizon)[-1]
    # A free run that starts from the reset state has no measured history for the float network.
    errors = errors[np.isfinite(errors).all(axis=1)]
    return QuantizationErrors(errors, mode if model.program.observed else None) if len(errors) else None
