"""Options and output that several commands share."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import click

from evolith.progress import escape_unprintable, format_message

model_argument = click.argument("model")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
optimize_option = click.option(
    "--optimize",
    type=click.Choice(["speed", "size"]),
    help="Unrolled C or a pipelined core; or the compact code or core.",
)
data_option = click.option("--data", metavar="FILE", help="Send these rows instead of the stored vectors.")


def _parse_mapping(
    _context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, str]:
    if invalid_pairs := [pair for pair in pairs if "=" not in pair]:
        raise click.BadParameter(f"expected MODEL_COL=FILE_COL, got {invalid_pairs[0]!r}")
    return dict(pair.split("=", 1) for pair in pairs)


mapping_option = click.option(
    "--map",
    "mapping",
    multiple=True,
    callback=_parse_mapping,
    metavar="MODEL_COL=FILE_COL",
    help="The file's name for a column of the model.",
)
force_option = click.option("--force", is_flag=True, help="Also replace files that Evolith did not write.")


def _compose_decorators(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: functools.reduce(
        lambda decorated, decorator: decorator(decorated), reversed(decorators), command
    )


mode_options = _compose_decorators(
    click.option("--horizon", type=int, metavar="H", help="For a series: forecast H steps ahead."),
    click.option(
        "--free-run", is_flag=True, default=None, help="For a series: read only the first measured targets."
    ),
)
reader_options = _compose_decorators(
    click.option("--delimiter", metavar="C", help="The cell delimiter: a character, tab or space."),
    click.option("--header-line", type=int, metavar="N", help="The line that names the columns; 0 if none."),
    click.option("--time-column", metavar="COL|none", help="The column of timestamps."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook to read."),
    click.option("--encoding", metavar="NAME", help="The text encoding, such as shift_jis."),
)


def create_vectors_option(default: int) -> Callable[[Any], Any]:
    """Return the `--vectors` option, with `default` as its default."""
    return click.option("--vectors", default=default, show_default=True, help="The minimum number to check.")


def print_result(
    payload: Mapping[str, object], lines: Iterable[str], as_json: bool, passed: bool = True
) -> None:
    """Print `payload` if `as_json`, and otherwise `lines`. Unless `passed`, exit with status 1."""
    click.echo(json.dumps(payload) if as_json else "\n".join(map(escape_unprintable, lines)))
    if not passed:
        click.get_current_context().exit(1)


def print_warning(message: str) -> None:
    """Print `message` on standard error, with its parameter names as options."""
    click.echo(format_message(message), err=True)
