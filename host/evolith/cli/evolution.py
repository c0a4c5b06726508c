"""The commands that create models."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import evolith
from evolith.cli import options, summary


def _parse_column_names(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> list[str]:
    import csv

    return [name.strip() for row in csv.reader(values) for name in row if name.strip()]


@contextmanager
def _stop_on_interrupt() -> Iterator[threading.Event]:
    """Yield an event that the first Ctrl-C sets. A second Ctrl-C raises `KeyboardInterrupt` as usual."""
    stop = threading.Event()

    def request_stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop.set()

    previous_handler = signal.signal(signal.SIGINT, request_stop)
    try:
        yield stop
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@click.command()
@click.argument("source", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--target", multiple=True, metavar="COL", help="A column to predict; repeat for several.")
@click.option(
    "--inputs",
    multiple=True,
    callback=_parse_column_names,
    metavar="COL,COL",
    help="Read only these columns.",
)
@click.option(
    "--ignore", multiple=True, callback=_parse_column_names, metavar="COL,COL", help="Exclude these columns."
)
@click.option(
    "--missing",
    multiple=True,
    metavar="VALUE|none",
    help="A value that means no reading; repeat for several.",
)
@options.reader_options
@click.option(
    "--test", multiple=True, metavar="FILE", help="Report the error on this file, and never fit it."
)
@click.option("--group", metavar="COL", help="The specimen, run or recording. A group is held out whole.")
@click.option(
    "--metric",
    type=click.Choice(["rmse", "max-error"], case_sensitive=False),
    default="rmse",
    show_default=True,
    help="The error to minimise.",
)
@click.option(
    "--monotonic", multiple=True, metavar="COL=increasing|decreasing", help="How the outputs follow an input."
)
@click.option("--output-range", multiple=True, metavar="COL=LOW:HIGH", help="Keep an output within bounds.")
@click.option("--integer", multiple=True, metavar="COL", help="Pass this input's whole numbers in unscaled.")
@click.option(
    "--unspecified",
    type=click.Choice(["hold", "dont-care"], case_sensitive=False),
    help="What a machine does where it has no transition.  [default: hold; KISS2: dont-care]",
)
@click.option("--lags", type=int, metavar="N", help="Treat the rows as a series, and look back up to N.")
@click.option("--horizon", type=int, metavar="H", help="Optimise the forecast H steps ahead.")
@click.option("--free-run", is_flag=True, help="Optimise running with no measured targets.")
@click.option("--board", metavar="BOARD", help="Selects the cost model.  [default: microbit]")
@click.option("--max-instructions", type=int, metavar="N", help="The longest path; clocks on an FPGA.")
@click.option(
    "--max-flash", type=int, metavar="BYTES", help="The model's code and tables; block RAM on an FPGA."
)
@options.optimize_option
@click.option("--on", metavar="BOARD", help="Load and time each candidate on this board, and choose by that.")
@click.option("--port", metavar="PORT", help="That board's serial port. With no port, it is emulated.")
@click.option(
    "--method",
    type=click.Choice(["default", "paper"]),
    default="default",
    help="Evolith's search, or the published one.",
)
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same file.")
@click.option("--effort", default=1.0, show_default=True, help="Scales how long the search is.")
@click.option("--time", type=float, metavar="SECONDS", help="Search for this long instead.")
@click.option("--workers", type=int, metavar="N", help="Processes to use.  [default: one a core, up to 8]")
@click.option("--scheduler", metavar="ADDRESS", help="Run the islands on the workers of this Dask scheduler.")
@click.option("--from", "adapt", metavar="MODEL", help="Adapt this model and keep its C interface.")
@click.option(
    "--rehearse/--no-rehearse", default=True, help="With --from: keep the old outputs where no new row is."
)
@click.option("--resume", is_flag=True, help="Continue a run that was killed or interrupted.")
@options.force_option
@options.json_option
def evolve(source: tuple[str, ...], inputs: list[str], as_json: bool, **keywords: Any) -> None:
    """Evolve a model from data files, a state machine or a built-in task.

    A machine is KISS2, DOT or a transition table. The tasks are counter3 (or any other width), mglo-average,
    mglo-product and mglo-square. Ctrl-C saves the best model so far.
    """
    from evolith.options import EvolveOptions

    if inputs and keywords["ignore"]:
        raise click.UsageError("give --inputs or --ignore, not both")
    with _stop_on_interrupt() as stop:
        arguments = EvolveOptions(source, inputs=inputs or None, stop=stop, progress=True, **keywords)
        from evolith.api.evolve import run_evolve

        result = run_evolve(arguments)
    model_summary = evolith.inspect(result.model)
    payload = {**model_summary, "file": str(result.path), "interrupted": result.is_interrupted}
    suffix = (
        ", the best so far" * result.is_interrupted + "; --resume continues the search" * result.is_resumable
    )
    options.print_result(
        payload, [*summary.format_model(model_summary), "", f"saved {result.path}{suffix}"], as_json
    )


@click.command()
@options.model_argument
@click.argument("point", type=int)
@click.option("-o", "--output", required=True, metavar="MODEL", help="The model file to write.")
@options.force_option
@options.json_option
def pick(model: str, point: int, output: str, force: bool, as_json: bool) -> None:
    """Save another point of a model's Pareto front of error against cost."""
    picked = evolith.load(model).pick(point)
    picked.save(output, force=force)
    model_summary = evolith.inspect(picked)
    options.print_result(
        model_summary, [*summary.format_model(model_summary), "", f"saved {output}"], as_json
    )


@click.command()
@click.option("-o", "--output", default="evolith-demo", show_default=True, metavar="DIR")
@options.force_option
@options.json_option
def demo(output: str, force: bool, as_json: bool) -> None:
    """Evolve two models and read them back from an emulated board and a simulated FPGA."""
    result = evolith.demo(output, force=force, progress=True)
    devices = {
        device_result.device: {
            "counter": summary.serialize_verification(device_result.counter),
            "mglo-product": summary.serialize_verification(device_result.regression),
        }
        for device_result in result.device_results
    }
    payload = {"devices": devices, "not_run": result.not_run, "files": [str(path) for path in result.files]}
    options.print_result(payload, summary.format_demo(result), as_json, result.passed)
