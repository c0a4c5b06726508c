"""The HTML report. The templates escape every value from a user's file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import numpy as np
from markupsafe import Markup

from evolith.data.binding import BoundRows
from evolith.metrics import compute_max_error, compute_rmse
from evolith.model import Machine, Model, Request
from evolith.model.fsm.transitions import ANY
from evolith.progress import escape_unprintable
from evolith.report import assessment, charts, formatting, state_diagram
from evolith.report.charts import ModuleOutputs, PredictionComparison, QuantizationErrors
from evolith.report.formatting import TableRows
from evolith.report.module_diagram import ModuleDiagram
from evolith.report.state_diagram import StateDiagram
from evolith.report.timing_diagram import TimingDiagram
from evolith.summaries import ModelSummary, ScoreSummary

_MAX_LISTED_TRANSITIONS = 300


@dataclass(frozen=True, kw_only=True)
class PageContext:
    """The variables of `page.html.j2`, which every report extends."""

    model: Model
    summary: ModelSummary
    version: str
    costs: Mapping[str, object]
    """The model's `BoardCosts`, a type that is defined in `evolith.api`."""
    source_name: str | None
    """The name of the plotted data, or None if only the model's test vectors are available."""
    fit_note: str
    """A sentence that says whether the saved weights were fitted to the plotted data."""


@dataclass(frozen=True, kw_only=True)
class _RegressionContext:
    """The further variables of `regression.html.j2`. A chart that was not drawn is empty."""

    score: ScoreSummary | None
    diagram: ModuleDiagram
    residual_chart: Markup
    prediction_chart: Markup
    fit_chart: Markup
    module_chart: Markup
    quantization_chart: Markup
    search_chart: Markup
    prediction_row_count: int
    module_row_count: int
    quantization: QuantizationErrors | None
    quantization_table: TableRows | None


@dataclass(frozen=True, kw_only=True)
class _MachineContext:
    """The further variables of `machine.html.j2`."""

    machine: Machine | None
    diagram: StateDiagram | None
    transition_chart: Markup
    """Replaces `diagram` if the machine has too many states to draw."""
    transition_table: TableRows
    timing: TimingDiagram


def render_regression_page(
    context: PageContext,
    *,
    score: ScoreSummary | None,
    predictions: PredictionComparison | None,
    observations: BoundRows | None,
    modules: ModuleOutputs | None,
    quantization: QuantizationErrors | None,
) -> str:
    """Return the HTML for the model in `context`, with any `score`, `predictions` and `quantization`.

    The fitted curve or surface is drawn through `observations`, and `modules` has each module's output.
    """
    model, summary = context.model, context.summary
    residuals = model.evaluation.residuals if model.evaluation else ()
    has_fit = not model.program.observed and len(model.inputs) in (1, 2)
    inputs, targets = (
        (observations.inputs, observations.targets)
        if observations
        else (np.empty((0, len(model.inputs))), np.empty((0, len(model.outputs))))
    )
    has_search = model.history or summary.get("accuracy")
    # matplotlib escapes the text in its SVG, so the charts are marked as safe.
    with charts.use_report_style():
        page_context = _RegressionContext(
            score=score,
            diagram=ModuleDiagram(summary),
            residual_chart=Markup(charts.draw_residuals(model, residuals) if residuals else ""),
            prediction_chart=Markup(
                "".join(charts.draw_predictions(model, predictions) if predictions else ())
            ),
            fit_chart=Markup(
                "".join(charts.draw_fit(model, summary["inputs"], inputs, targets) if has_fit else ())
            ),
            module_chart=Markup(
                charts.draw_module_outputs(model, modules, summary["inputs"]) if modules else ""
            ),
            quantization_chart=Markup(
                charts.draw_quantization_errors(model, quantization) if quantization else ""
            ),
            search_chart=Markup(charts.draw_search(model.history, summary) if has_search else ""),
            prediction_row_count=len(predictions.measured) if predictions else 0,
            module_row_count=len(modules.rows) if modules else 0,
            quantization=quantization,
            quantization_table=_build_quantization_table(model, quantization) if quantization else None,
        )
    return _render_template("regression.html.j2", context, page_context)


def render_machine_page(context: PageContext, requests: Sequence[Request]) -> str:
    """Return the HTML for the state machine in `context`, with a timing diagram of `requests`."""
    encoded = context.model.dynamics.machine
    machine = encoded.specification if encoded else None
    is_drawable = machine is not None and len(machine.states) <= state_diagram.MAX_STATES
    with charts.use_report_style():
        transition_chart = charts.draw_transition_matrix(machine) if machine and not is_drawable else ""
    page_context = _MachineContext(
        machine=machine,
        diagram=StateDiagram(machine) if machine and is_drawable else None,
        transition_chart=Markup(transition_chart),
        transition_table=_build_transition_table(machine) if machine else [],
        timing=TimingDiagram(context.model, requests),
    )
    return _render_template("machine.html.j2", context, page_context)


def _build_transition_table(machine: Machine) -> TableRows:
    rows: TableRows = [
        [
            machine.states[transition.state],
            state_diagram.format_transition(machine, transition),
            "any" if transition.next == ANY else machine.states[transition.next],
        ]
        for transition in machine.transitions[:_MAX_LISTED_TRANSITIONS]
    ]
    return [["state", "input / output", "next state"], *rows]


def _build_quantization_table(model: Model, quantization: QuantizationErrors) -> TableRows:
    rows: TableRows = [
        [column.name, column.scale, compute_rmse(errors), compute_max_error(errors)]
        for column, errors in zip(model.outputs, quantization.errors.T, strict=True)
    ]
    return [["target", "one integer step", "RMS difference", "largest difference"], *rows]


def _render_template(
    template_name: str, context: PageContext, page_context: _RegressionContext | _MachineContext
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("evolith.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_unprintable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "format_cell": formatting.format_cell,
        "truncate_label": formatting.truncate_label,
        "format_count": "{:,}".format,
        "format_point": lambda point: f"{point.real:.1f} {point.imag:.1f}",
    }
    template = environment.get_template(template_name)
    return template.render(
        assessment=assessment, formatting=formatting, **vars(context), **vars(page_context)
    )
