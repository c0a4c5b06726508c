"""The commands that use a model on the host."""

from typing import Any

import click

import evolith
from evolith.cli import options, summary
from evolith.report import formatting


@click.command()
@options.model_argument
@click.argument("data")
@options.mode_options
@options.mapping_option
@options.reader_options
def predict(model: str, data: str, **keywords: Any) -> None:
    """Print what the device computes for each row, as CSV.

    By default a series runs in the mode that it was evolved for.
    """
    from evolith.cli.csv_output import write_header, write_rows

    loaded_model = evolith.load(model)
    predictions = evolith.predict(loaded_model, data, **keywords)
    if predictions.initial_values:
        options.print_warning(formatting.describe_initial_values(predictions.initial_values))
    for line in (
        *formatting.describe_extrapolation(predictions.outside_training_range, predictions.outside_inputs),
        *formatting.describe_clamping(predictions.clamped_inputs, predictions.clamped_outputs),
        *formatting.describe_unspecified(predictions.unspecified_transitions),
    ):
        options.print_warning(line)
    write_header(loaded_model)
    write_rows(loaded_model, predictions.values)


@click.command()
@options.model_argument
@click.argument("data", nargs=-1, required=True)
@options.mode_options
@options.mapping_option
@options.reader_options
@options.json_option
def score(model: str, data: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Print the model's errors on files that have the targets: pooled, and for each file."""
    result = evolith.score(model, data, **keywords)
    for line in formatting.describe_extrapolation(result["outside_training_range"], result["outside_inputs"]):
        options.print_warning(line)
    options.print_result(result, summary.format_score(result), as_json)


@click.command()
@options.model_argument
@options.json_option
def inspect(model: str, as_json: bool) -> None:
    """Describe a model: its columns, modules, errors and cost."""
    result = evolith.inspect(model)
    passed = all(proof["proved"] for proof in (result["machine"], *result["monotonicity"]) if proof)
    lines = [*summary.format_model(result, list_inputs=False), "", *summary.format_columns(result)]
    options.print_result(result, lines, as_json, passed)


@click.command()
@options.model_argument
@click.option("-o", "--output", required=True, metavar="FILE.html", help="The page to write.")
@click.option(
    "--data", multiple=True, metavar="FILE", help="Plot this file, not the held-out rows; repeat for several."
)
@options.mapping_option
@options.reader_options
@options.force_option
@options.json_option
def report(model: str, output: str, data: tuple[str, ...], as_json: bool, **keywords: Any) -> None:
    """Write one self-contained HTML page about a model, for a design review."""
    path = evolith.write_report(model, output, data=data or None, progress=True, **keywords)
    options.print_result({"file": str(path)}, [f"saved {path}"], as_json)


@click.command()
@options.model_argument
@click.option("--to", required=True, type=click.Choice(["c", "arduino", "verilog"], case_sensitive=False))
@click.option("-o", "--output", required=True, metavar="DIR", help="The output directory.")
@click.option("--name", default="model", show_default=True, help="Names the files, functions and module.")
@options.optimize_option
@options.force_option
@options.json_option
def export(model: str, to: str, output: str, as_json: bool, **keywords: Any) -> None:
    """Write a model as C, an Arduino library or Verilog."""
    files = [str(path) for path in evolith.export(model, to, output, **keywords)]
    options.print_result({"files": files}, files, as_json)
