"""Runs the tools of the `fpga` extra from this interpreter's environment, regardless of PATH."""

import sys
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from evolith.errors import MissingToolError
from evolith.programs import run_tool

INSTALL_COMMAND = 'pip install ".[fpga]" in a clone of Evolith'
FIRST_RUN_NOTE = "the first run on a computer takes a minute or two more"


class Tool(NamedTuple):
    """A command-line tool that a Python package provides."""

    name: str
    package: str
    call: str
    """The call, relative to the module, that runs the tool with `sys.argv`."""
    module: str | None = None

    def require_installed(self) -> None:
        """Raise `MissingToolError` if the tool's package is not installed."""
        if find_spec(self.package) is None:
            raise MissingToolError(self.package.replace("_", "-"), INSTALL_COMMAND)

    def run(self, directory: Path, *arguments: str) -> None:
        """Run the tool with `arguments` in `directory`, and raise `ToolError` if it fails.

        Paths must be relative, since a WebAssembly program has its own temporary directory.
        """
        self.require_installed()
        module = self.module or self.package
        script = f"import sys, {module}; sys.exit({module}.{self.call})"
        run_tool(self.name, [sys.executable, "-c", script, *arguments], directory)


def declare_yowasp_tool(name: str, package: str | None = None) -> Tool:
    """Return the YoWASP tool `name` from `package`, which defaults to the package named after it."""
    identifier = name.replace("-", "_")
    return Tool(name, package or f"yowasp_{identifier}", f"run_{identifier}(sys.argv[1:])")


YOSYS = declare_yowasp_tool("yosys")


def get_yosys_data_path(path: str) -> Path:
    """Return the location of `path` in Yosys's data directory."""
    YOSYS.require_installed()
    return Path(str(files(YOSYS.package)), "share", path)
