"""Runs a bench in a simulator subprocess.

cocotb's runner cannot stop a simulation or read from it while it runs, so this module starts `vvp` itself.
"""

import json
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import IO, Any

import find_libpython
from cocotb_tools import config

from evolith.errors import EvolithError, InputError, MissingToolError
from evolith.files import write_tree
from evolith.programs import LIBPYTHON_COMMAND, ToolError, require_program, run_tool
from evolith_sim.benches.channel import JOB_FILE, MESSAGE_PREFIX

# The benches limit simulated time. This timeout detects a combinational loop, in which time does not advance.
_MESSAGE_TIMEOUT_SECONDS = 120


class Simulation:
    """Reads the messages of the simulator `process`, which runs in `directory`."""

    def __init__(self, process: subprocess.Popen[str], directory: Path) -> None:
        self.directory = directory
        self._messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        self.failure: str | None = None
        self.reader = threading.Thread(target=self._read_output, args=(process.stdout,), daemon=True)
        self.reader.start()

    def receive_message(self) -> dict[str, Any]:
        """Return the bench's next message. Raise `EvolithError` on a failure or a timeout."""
        try:
            message = self._messages.get(timeout=_MESSAGE_TIMEOUT_SECONDS)
        except queue.Empty:
            message = {"failure": f"it made no progress in {_MESSAGE_TIMEOUT_SECONDS} s"}
        if "failure" in message:
            raise EvolithError(f"the simulation failed: {message['failure']}")
        return message

    def _read_output(self, output: IO[str]) -> None:
        last_line = "no output"
        with (self.directory / "simulator.log").open("w", encoding="utf-8") as log:
            for line in output:
                if line.startswith(MESSAGE_PREFIX):
                    message = json.loads(line.removeprefix(MESSAGE_PREFIX))
                    self.failure = message.get("failure")
                    self._messages.put(message)
                elif line.strip():
                    log.write(line)
                    last_line = line.strip()
        self._messages.put({"failure": f"the simulator stopped early: {last_line}"})


def find_core_name(files: Mapping[str, str]) -> str:
    """Return the NAME for which `files` contains `NAME.v` and `NAME_uart.v`."""
    for path in files:
        if f"{path.removesuffix('.v')}_uart.v" in files:
            return Path(path).stem
    raise InputError(f"`files` must contain NAME.v and NAME_uart.v, got {list(files)}")


@contextmanager
def run_bench(
    bench: str, files: Mapping[str, str], defines: Mapping[str, object], job: Mapping[str, object]
) -> Iterator[Simulation]:
    """Run `{bench}_bench.py` on `{bench}_harness.v` and `files`, compiled with the macros `defines`.

    The bench reads its parameters from `job`.
    """
    require_program("iverilog", "Icarus Verilog")
    harness = resources.files(__package__).joinpath(f"{bench}_harness.v").read_text("utf-8")
    # The harness comes first, so that its timescale applies to the design too.
    sources = {"harness.v": harness} | {f"design/{n}": text for n, text in files.items() if n.endswith(".v")}
    with tempfile.TemporaryDirectory(prefix="evolith-bench-") as temporary:
        directory = Path(temporary)
        write_tree(directory, {**sources, JOB_FILE: json.dumps(job)})
        # As SystemVerilog, `always @*` blocks would not run at time 0 and would leave signals unknown.
        command = ["iverilog", "-g2005", "-s", "evolith$harness", "-o", "bench.vvp"]
        command += [f"-D{name}={value}" for name, value in defines.items()]
        try:
            run_tool("iverilog", [*command, *sources], directory)
        except ToolError as error:
            cause = error.log.strip().partition("\n")[0]
            raise EvolithError(f"Icarus Verilog cannot compile the design: {cause}") from error
        with subprocess.Popen(
            ["vvp", "-n", "-m", config.lib_entry("vpi", "icarus"), "bench.vvp"],
            cwd=directory,
            env=_build_environment(bench),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            simulation = Simulation(process, directory)
            try:
                yield simulation
            finally:
                process.kill()
                simulation.reader.join()


def _build_environment(bench: str) -> dict[str, str]:
    library = find_libpython.find_libpython()
    if library is None:
        raise MissingToolError("Python's shared library", LIBPYTHON_COMMAND)
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COCOTB_")}
    return inherited | {
        "GPI_USERS": f"{library};{config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "COCOTB_TOPLEVEL": "evolith$harness",
        "COCOTB_TEST_MODULES": f"{__package__}.{bench}_bench",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "COCOTB_LOG_LEVEL": "WARNING",
        "TOPLEVEL_LANG": "verilog",
    }
