"""The commands that run a model on a board or a simulator."""

import contextlib
import time
from pathlib import Path
from typing import Any

import click

import evolith
from evolith.cli import options, summary
from evolith.progress import Progress
from evolith.report import formatting


@click.command()
@options.model_argument
@click.option("--board", required=True, metavar="BOARD")
@options.optimize_option
def emulate(model: str, board: str, optimize: Any) -> None:
    """Start the model on an emulated board or the virtual FPGA, and print its port's URL."""
    with (
        evolith.emulate(model, board, optimize=optimize, progress=True) as url,
        contextlib.suppress(KeyboardInterrupt),
    ):
        click.echo(url)
        options.print_warning(f"emulating the {board}; Ctrl-C stops it")
        while True:
            time.sleep(60)


@click.command()
@options.model_argument
@click.option("--port", metavar="PORT", help="A serial port, or any URL that pyserial opens.")
@click.option("--baud", default=115_200, show_default=True)
@click.option("--emulate", metavar="BOARD", help="Check an emulated board instead.")
@options.data_option
@options.create_vectors_option(1_000)
@click.option("--junit", metavar="FILE", help="Also write the result as JUnit XML.")
@options.optimize_option
@options.reader_options
@options.force_option
@options.json_option
def verify(model: str, as_json: bool, **keywords: Any) -> None:
    """Check over the serial link that a board matches the host, bit for bit."""
    result = evolith.verify(model, progress=True, **keywords)
    device = f"emulated {keywords['emulate']}" if keywords["emulate"] else keywords["port"]
    payload = summary.serialize_verification(result) | {"device": device}
    options.print_result(payload, summary.format_verification(device, result), as_json, result.passed)


@click.command()
@options.model_argument
@click.argument("data", default="-")
@click.option("--port", required=True, metavar="PORT", help="A serial port, or any URL that pyserial opens.")
@click.option("--baud", default=115_200, show_default=True)
@options.mode_options
@options.mapping_option
@options.reader_options
def run(
    model: str,
    data: str,
    port: str,
    baud: int,
    horizon: int | None,
    free_run: bool | None,
    mapping: dict[str, str],
    **read_options: Any,
) -> None:
    """Send rows through a board, and print its outputs as CSV.

    With no DATA, lines of standard input are processed as they arrive.
    """
    from evolith.api.run import run_blocks
    from evolith.api.sources import create_read_options
    from evolith.cli.csv_output import write_header, write_rows
    from evolith.model import Status

    loaded_model = evolith.load(model)
    mode, reader = loaded_model.resolve_mode(horizon, free_run), create_read_options(**read_options)
    is_stream = data == "-" or Path(data).is_fifo() or Path(data).is_char_device()
    clamped_row_count = unspecified_row_count = 0
    with click.open_file(data, "rb") if is_stream else contextlib.nullcontext() as stream:
        blocks = run_blocks(
            loaded_model,
            port,
            iter(stream) if stream else data,
            baud=baud,
            mode=mode,
            mapping=mapping,
            read_options=reader,
            progress=Progress(True),
        )
        for index, (values, status) in enumerate(blocks):
            if index == 0:
                write_header(loaded_model)
            write_rows(loaded_model, values)
            clamped_row_count += (status & (Status.INPUT_CLAMPED | Status.OUTPUT_CLAMPED) != 0).sum()
            unspecified_row_count += (status & Status.UNSPECIFIED_TRANSITION != 0).sum()
    if clamped_row_count:
        rows = formatting.format_row_count(clamped_row_count)
        options.print_warning(f"clamped: a value was beyond the model's range in {rows}")
    for line in formatting.describe_unspecified(unspecified_row_count):
        options.print_warning(line)


@click.command()
@options.model_argument
@options.data_option
@options.create_vectors_option(300)
@click.option("--waves", metavar="FILE", help="Write the waveforms as VCD.")
@click.option("--netlist", is_flag=True, help="Synthesise it for the iCE40 first, and run those cells.")
@options.optimize_option
@options.reader_options
@options.force_option
@options.json_option
def sim(model: str, as_json: bool, **keywords: Any) -> None:
    """Check under cocotb that the exported Verilog matches the host, bit for bit."""
    result = evolith.sim(model, progress=True, **keywords)
    device = "simulated iCE40 netlist" if keywords["netlist"] else "simulated Verilog"
    options.print_result(
        summary.serialize_verification(result),
        summary.format_verification(device, result),
        as_json,
        result.passed,
    )
