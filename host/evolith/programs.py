"""External tools: finding them, the commands that install them, and running them with a timeout."""

import platform
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from evolith.errors import EvolithError, MissingToolError

_INSTALL_COMMANDS = {
    "iverilog": {
        "Linux": "sudo apt-get install iverilog",
        "Darwin": "brew install icarus-verilog",
        "Windows": "choco install iverilog",
    },
    "openFPGALoader": {
        "Linux": "sudo apt-get install openfpgaloader",
        "Darwin": "brew install openfpgaloader",
        "Windows": "pacman -S mingw-w64-ucrt-x86_64-openFPGALoader (in MSYS2)",
    },
}
LIBPYTHON_COMMAND = "sudo apt-get install libpython3-dev"
# Sized for the slowest tool, an FPGA router, which does not terminate on an unroutable design.
_DEFAULT_TIMEOUT_SECONDS = 3_600


class ToolError(EvolithError):
    """An external tool failed or timed out. The message quotes one line of `log`, its whole output."""

    def __init__(self, tool: str, log: str) -> None:
        lines = log.strip().splitlines() or ["it gave no reason"]
        cause = next((line for line in lines if "error:" in line.lower()), lines[-1])
        super().__init__(f"{tool} failed: {cause.strip()}")
        self.log = log


def get_install_command(program: str) -> str:
    """Return the command that installs `program` on this operating system."""
    commands = _INSTALL_COMMANDS[program]
    return commands.get(platform.system(), commands["Linux"])


def require_program(program: str, title: str | None = None) -> str:
    """Return the absolute path of `program`, or raise `MissingToolError`, which calls it `title`."""
    if (path := shutil.which(program)) is None:
        raise MissingToolError(title or program, get_install_command(program))
    return str(Path(path).absolute())


def run_tool(
    name: str,
    command: Sequence[str],
    directory: Path,
    environment: Mapping[str, str] | None = None,
    *,
    timeout: float = _DEFAULT_TIMEOUT_SECONDS,
    start_new_session: bool = False,
) -> None:
    """Run `command` in `directory` with `environment`, which defaults to that of this process.

    Raise `ToolError`, which calls the tool `name`, if it fails or runs for more than `timeout` seconds.
    With `start_new_session`, the tool does not receive the terminal's Ctrl-C.
    """
    try:
        result = subprocess.run(
            command,
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            start_new_session=start_new_session,
        )
    except subprocess.TimeoutExpired:
        raise ToolError(name, f"it had not finished after {timeout / 60:g} minutes") from None
    if result.returncode:
        raise ToolError(name, result.stdout)
