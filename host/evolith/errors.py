"""Expected failures. The command line prints each as one line, with no traceback.

A message names a Python parameter in backticks, as `seed` or `seed=3`. The command line shows its option.
"""


class EvolithError(Exception):
    """The base class of expected failures, such as a failed check or a budget that cannot be met."""

    exit_status = 1


class InputError(EvolithError, ValueError):
    """A file, a name or an option is invalid."""

    exit_status = 2


class MissingToolError(EvolithError):
    """The external `tool` is not installed. `install_command` installs it."""

    exit_status = 2

    def __init__(self, tool: str, install_command: str) -> None:
        super().__init__(f"{tool} is not installed; install it with: {install_command}")
        self.tool = tool
        self.install_command = install_command


class LinkError(EvolithError):
    """The device cannot be reached, or is not the expected one."""


class WorkerError(EvolithError):
    """A worker process or the scheduler of a cluster failed."""

    model: object = None
    """From `evolve`, the best `Model` that the search had found."""


def require(condition: bool, message: str) -> None:
    """Raise `InputError` with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)
