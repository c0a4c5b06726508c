"""The commands that list, build for, flash and detect boards."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import click

import evolith
from evolith.cli import options

if TYPE_CHECKING:
    from evolith.api.doctor import DoctorResult

_board_option = click.option(
    "--board", required=True, metavar="BOARD", help="One that `evolith boards` lists."
)


@click.command()
@options.json_option
def boards(as_json: bool) -> None:
    """List the boards that Evolith builds for."""
    descriptions = evolith.boards()
    lines = [
        f"{board['name']:<15}{board['description']}: {_format_resources(board)}" for board in descriptions
    ]
    options.print_result({"boards": descriptions}, lines, as_json)


@click.command()
@options.model_argument
@_board_option
@click.option("-o", "--output", required=True, metavar="DIR", help="The directory to write into.")
@options.optimize_option
@options.force_option
@options.json_option
def build(model: str, board: str, output: str, as_json: bool, **settings: Any) -> None:
    """Build the file to flash, and print its size and pins."""
    result = evolith.build(model, board, output, progress=True, **settings)
    lines = [result["artifact"], f"{result['board']}: {_format_resources(result)}", "pins:"]
    lines += [f"  {function}: {pin}" for function, pin in result["pins"].items()]
    options.print_result(dict(result), lines, as_json)


@click.command()
@options.model_argument
@_board_option
@click.option("--port", metavar="PORT", help="The board's serial port.  [default: by its USB identity]")
@click.option("--drive", metavar="DIR", help="The board's USB drive.  [default: by the files on it]")
@click.option("--wait", default=0.0, metavar="SECONDS", help="How long to wait for the board to appear.")
@options.optimize_option
@options.force_option
@options.json_option
def flash(model: str, board: str, as_json: bool, **settings: Any) -> None:
    """Put a model on a board, restart it, and check its hash over the link."""
    result = evolith.flash(model, board, progress=True, **settings)
    summary = {
        "board": result.board,
        "model_hash": result.model_hash,
        "port": result.port,
        "drive": result.drive and str(result.drive),
        "hash_checked": result.port is not None,
    }
    if result.port:
        lines = [f"the {result.board} on {result.port} holds model {result.model_hash}"]
    else:
        lines = [
            f"copied model {result.model_hash} to {result.drive}",
            "the hash was not checked, since no serial port was given or found",
        ]
        if result.wiring_instructions:
            lines.append(result.wiring_instructions)
        lines.append(f"to check it, run: evolith verify {model} --port PORT")
    options.print_result(summary, lines, as_json)


@click.command()
@options.json_option
def doctor(as_json: bool) -> None:
    """List the installed tools and the connected boards."""
    result = evolith.doctor()
    options.print_result(dict(result), _format_doctor_result(result), as_json)


def _format_resources(result: Mapping[str, object]) -> str:
    if "luts" not in result:
        return "{flash_bytes:,} bytes of flash, {ram_bytes:,} of RAM".format_map(result)
    template = "{luts:,} LUTs, {dsps} DSPs, {brams} block RAMs, at {clock_mhz:g} MHz"
    if "fmax_mhz" in result:
        template += " (Fmax {fmax_mhz:.1f} MHz); clocks from a step to its reply: {latency_cycles:,}"
    return template.format_map(result)


def _format_doctor_result(result: DoctorResult) -> Iterator[str]:
    yield f"Evolith {result['version']}, {result['system']}"
    width = max(len(tool["name"]) for tool in result["tools"]) + 2
    for tool in result["tools"]:
        missing = f"missing; needed for {tool['needed_for']}; install it with: {tool['install']}"
        yield f"  {tool['name']:<{width}}{tool['found'] or missing}"
    yield "USB serial ports:" + ("" if result["ports"] else " none")
    for port in result["ports"]:
        yield _format_device(port["port"], port["description"], port["board"], port["problem"])
    yield "boards' drives:" + ("" if result["drives"] else " none")
    for drive in result["drives"]:
        yield _format_device(drive["drive"], None, drive["board"], drive["problem"])


def _format_device(path: str, description: str | None, board: str | None, problem: str | None) -> str:
    identification = f"looks like the {board}" if board else "no board that Evolith knows"
    return f"  {path}: {'; '.join(filter(None, (description, identification, problem)))}"
