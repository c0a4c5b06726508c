"""The `evolith` command. A subcommand imports the library only when it runs, so that `--help` is fast."""

import gc
import io
import os
import re
import shlex
import sys

import click

from evolith.cli import devices, evolution, hardware, models, reproduce
from evolith.errors import EvolithError
from evolith.progress import escape_unprintable, use_message_formatter


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="evolith")
def commands() -> None:
    """Evolve small networks, and run them bit for bit on microcontrollers and FPGAs."""
    click.get_current_context().with_resource(use_message_formatter(format_parameters_as_options))


for _module in (evolution, models, hardware, devices, reproduce):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command):
            commands.add_command(_command)


def format_parameters_as_options(message: str) -> str:
    """Rewrite each `name` or `name=value` in a library's `message` as the command-line option."""
    flags = {
        parameter.name: max(parameter.opts, key=len)
        for command in commands.commands.values()
        for parameter in command.params
        if isinstance(parameter, click.Option)
    }

    def format_option(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in flags:
            return match[0]
        if value == "False":
            return flags[name].replace("--", "--no-", 1)
        return flags[name] if value in (None, "True") else f"{flags[name]} {shlex.quote(value.strip("'"))}"

    return re.sub(r"`(\w+)(?:=([^`]*))?`", format_option, message)


def main() -> None:
    """Run the command in `sys.argv` and exit. An expected failure is printed as one line."""
    # The search limits BLAS to one thread anyway, and idle threads busy-wait in every process.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports allocate many long-lived objects, which the default threshold would scan repeatedly.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A redirected stream would otherwise take the system's code page, which lacks many characters.
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        sys.exit(commands(prog_name="evolith", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        cause, status = error.format_message(), 2
    except click.Abort:
        cause, status = "interrupted", 1
    except EvolithError as error:
        cause, status = format_parameters_as_options(str(error)), error.exit_status
    except OSError as error:
        cause, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 2
    click.echo(f"evolith: {escape_unprintable(' '.join(cause.split()))}", err=True)
    sys.exit(status)
