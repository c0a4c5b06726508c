"""Text and tables that the command line and the report share, made from `inspect` and `score` results."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evolith.progress import escape_unprintable

if TYPE_CHECKING:
    from evolith.summaries import (
        ColumnSummary,
        EvaluationSummary,
        MachineSummary,
        ModelSummary,
        ModeSummary,
        ModuleSummary,
        ScoreSummary,
    )

_MAX_LISTED_NAMES = 8
_METRIC_TITLES = {
    "rmse": "RMSE",
    "nrmse": "NRMSE",
    "mae": "mean absolute error",
    "max_error": "largest error",
    "error_rate": "error rate",
}
type TableRows = list[list[object]]
"""A table's rows, with the header first."""


class CostUnits(NamedTuple):
    """The names of what `instructions` and `flash_bytes` measure on a board."""

    time: str
    memory: str


def format_cell(value: object) -> str:
    """Return `value` as a table cell: four significant digits for a float, and "-" for None."""
    return f"{value:.4g}" if isinstance(value, float) else "-" if value is None else str(value)


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular `noun` or its plural, as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_row_count(row_count: int) -> str:
    """Return `row_count` with its noun."""
    return format_count(row_count, "row")


def join_names(names: Sequence[str]) -> str:
    """Return the first of `names` as a comma-separated list, with the number of any others."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + f" and {omitted_count:,} more" * (omitted_count > 0)


def truncate_label(label: str, max_length: int = 28) -> str:
    """Return `label` with control characters escaped, cut to `max_length` characters with an ellipsis."""
    label = escape_unprintable(label)
    return label if len(label) <= max_length else label[: max_length - 1] + "…"


def format_unit_counts(counts: Mapping[str, int] | None) -> str:
    """Return the `counts` of hidden units by type as a comma-separated list."""
    if not counts:
        return "linear"
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "no unit of its own"


def format_module_inputs(module: ModuleSummary) -> str:
    """Return the inputs of `module`, each with its lags, as a comma-separated list."""

    def format_input(name: str) -> str:
        lags = (module["lags"] or {}).get(name)
        return f"{name}[{' '.join(f't-{lag}' if lag else 't' for lag in lags)}]" if lags else name

    return ", ".join(map(format_input, module["inputs"])) or "the state alone"


def format_unspecified_count(machine: MachineSummary) -> str:
    """Return the number of pairs of a state and an input for which `machine` has no transition."""
    count = machine["unspecified_transitions"]
    return "not counted, since the rows overlap in too many ways" if count is None else f"{count:,}"


def get_cost_units(evaluation: EvaluationSummary) -> CostUnits:
    """Return the units of cost on the board of `evaluation`."""
    return CostUnits("clocks", "block RAM") if evaluation["fpga"] else CostUnits("instructions", "flash")


def format_mode_suffix(mode: ModeSummary | None) -> str:
    """Return `mode` as the last clause of a sentence, or "" if it is None."""
    return "" if not mode else ", running free" if mode["free_run"] else f", {mode['horizon']} ahead"


def build_pareto_table(summary: ModelSummary) -> TableRows:
    """Return the cost and the errors of each point of the Pareto front in `summary`."""
    error_titles = [f"RMSE {accuracy['target']}" for accuracy in summary["accuracy"]]
    rows: TableRows = [
        [
            f"{point['point']}{'*' * point['saved']}",
            point["instructions"],
            point["flash_bytes"],
            point["multiplies"],
            *(accuracy["rmse"] for accuracy in point["accuracy"]),
        ]
        for point in summary["front"]
    ]
    return [["point", *get_cost_units(summary), "multiplies", *error_titles], *rows]


def has_only_categorical_columns(summary: ModelSummary) -> bool:
    """Return whether every input and output in `summary` is categorical."""
    return all(column["categorical"] for column in summary["inputs"] + summary["outputs"])


def build_column_table(summary: ModelSummary) -> TableRows:
    """Return the symbols, or the range and integer format, of each column in `summary`."""
    columns = [("input", c) for c in summary["inputs"]] + [("output", c) for c in summary["outputs"]]
    rows: TableRows
    if has_only_categorical_columns(summary):
        rows = [[role, column["name"], ", ".join(column["symbols"]) or "a bit"] for role, column in columns]
        return [["role", "name", "values, numbered from 0"], *rows]
    keys = ("low", "high", "scale", "offset")
    rows = [[role, column["name"], *(f"{column.get(key):.9g}" for key in keys)] for role, column in columns]
    table: TableRows = [["role", "name", "from", "to", "scale", "offset"], *rows]
    if any(column["training_range"] for _, column in columns):
        additions = [["code", "trained on"]] + [_describe_code_and_range(column) for _, column in columns]
        return [[*row, *addition] for row, addition in zip(table, additions, strict=True)]
    return table


def build_training_range_table(inputs: Sequence[ColumnSummary]) -> TableRows:
    """Return the code and the training range of each of `inputs`."""
    rows: TableRows = [[column["name"], *_describe_code_and_range(column)] for column in inputs]
    return [["input", "code", "trained on"], *rows]


def _describe_code_and_range(column: ColumnSummary) -> list[str]:
    code = "logarithmic" if column["logarithmic"] else "linear"
    if not (bounds := column["training_range"]):
        return [code, "-"]
    # The bounds are decoded codes, which resolve about four digits of the range.
    width, magnitude = bounds[1] - bounds[0], max(map(abs, bounds))
    digit_count = 4 + max(int(math.log10(magnitude / width)), 0) if width else 9
    return [code, " to ".join(f"{float(f'{bound:.{digit_count}g}'):.12g}" for bound in bounds)]


def build_score_table(score: ScoreSummary) -> TableRows:
    """Return each target's pooled metrics in `score`."""
    return [
        [_METRIC_TITLES.get(key, key) for key in score["targets"][0]],
        *(list(target.values()) for target in score["targets"]),
    ]


def build_file_score_table(score: ScoreSummary) -> TableRows:
    """Return the metrics in `score` for each file and target, or no rows if there is one file."""
    if len(score["files"]) < 2:
        return []
    rows: TableRows = [
        [file["file"], *target.values(), file["outside_training_range"]]
        for file in score["files"]
        for target in file["targets"]
    ]
    table: TableRows = [["file", *build_score_table(score)[0], "rows outside the training range"], *rows]
    return table if score["outside_training_range"] else [row[:-1] for row in table]


def describe_initial_values(values: Mapping[str, float]) -> str:
    """Return a line with the `values` from which a free run starts when the data has no measurement."""
    assignments = ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
    return f"note: a free run with no measured start begins from {assignments}"


def describe_unspecified(row_count: int) -> list[str]:
    """Return a line about `row_count` rows with no transition, or no line if there are none."""
    line = f"unspecified: {row_count:,} rows have no transition, so they keep the state and give no output"
    if row_count == 1:
        line = "unspecified: 1 row has no transition, so it keeps the state and gives no output"
    return [line] * bool(row_count)


def describe_extrapolation(row_count: int, input_row_counts: Mapping[str, int]) -> list[str]:
    """Return a line about `row_count` rows outside the training range, if any, with `input_row_counts`."""
    inputs = join_names([f"{name} in {count:,}" for name, count in input_row_counts.items()])
    line = f"outside the training range: {format_row_count(row_count)}{f' ({inputs})' if inputs else ''}"
    return [line] * bool(row_count)


def describe_clamping(input_row_counts: Mapping[str, int], output_row_count: int) -> list[str]:
    """Return a line for each clamped input in `input_row_counts`, and one for any `output_row_count`."""
    lines = [
        f"clamped: {name} is beyond the model's range in {format_row_count(row_count)}"
        for name, row_count in input_row_counts.items()
    ]
    if output_row_count:
        lines.append(
            f"clamped: a prediction is at the end of its range in {format_row_count(output_row_count)}"
        )
    return lines
