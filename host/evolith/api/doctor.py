"""`doctor`: the installed tools and the connected boards."""

import os
import platform
import shutil
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict

from find_libpython import find_libpython

from evolith.programs import LIBPYTHON_COMMAND, get_install_command
from evolith_firmware.flashing.discovery import list_drives, list_ports
from evolith_hdl.fpga import loader
from evolith_hdl.fpga.boards import FPGAS
from evolith_hdl.fpga.families import FAMILIES
from evolith_hdl.fpga.tools import INSTALL_COMMAND, YOSYS

# Each program or package, and what needs it.
_PROGRAMS = {"iverilog": "sim, and the demo's HDL step", loader.LOADER_PROGRAM: "flashing an FPGA"}
_PACKAGES = {"ziglang": "building firmware, and evolve's measurements", "unicorn": "emulated Cortex-M boards"}
_FPGA_PACKAGES = {YOSYS.package: "bitstreams, the virtual FPGA and sim --netlist"} | {
    FAMILIES[board.family].router.package: f"the {name}'s bitstreams" for name, board in FPGAS.items()
}


class ToolStatus(TypedDict):
    """An external tool. `found` is its version or path, or None if it is missing."""

    name: str
    found: str | None
    needed_for: str
    install: str


class PortStatus(TypedDict):
    """A USB serial port, and the board that its USB identity suggests."""

    port: str
    description: str
    board: str | None
    problem: str | None


class DriveStatus(TypedDict):
    """A board's mounted drive."""

    drive: str
    board: str
    problem: str | None


class DoctorResult(TypedDict):
    """The installed tools and the connected boards."""

    version: str
    system: str
    tools: list[ToolStatus]
    ports: list[PortStatus]
    drives: list[DriveStatus]


def doctor() -> DoctorResult:
    """Return what `evolith doctor --json` prints. No port is opened, so no board is reset."""
    ports: list[PortStatus] = [
        {
            "port": port.device,
            "description": port.description,
            "board": " or ".join(port.board_names or _list_matching_fpgas(port.device)) or None,
            "problem": None if port.is_accessible else _describe_access_problem(port.device),
        }
        for port in list_ports()
    ]
    drives: list[DriveStatus] = [
        {
            "drive": str(drive.path),
            "board": drive.board_name,
            "problem": None if os.access(drive.path, os.W_OK) else "it is not writable; mount it as yourself",
        }
        for drive in list_drives()
    ]
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return {
        "version": version("evolith"),
        "system": system,
        "tools": _list_tools(),
        "ports": ports,
        "drives": drives,
    }


def _list_matching_fpgas(device: str) -> list[str]:
    """Return every FPGA board with the USB chip of `device`, since those cannot be distinguished."""
    return [name for name, board in FPGAS.items() if device in loader.list_link_ports(board)]


def _list_tools() -> list[ToolStatus]:
    rows = [
        (name, version(name) if find_spec(name) else None, purpose, f"pip install {name}")
        for name, purpose in _PACKAGES.items()
    ]
    rows += [
        (name.replace("_", "-"), version(name) if find_spec(name) else None, purpose, INSTALL_COMMAND)
        for name, purpose in _FPGA_PACKAGES.items()
    ]
    rows += [
        (name, shutil.which(name), purpose, get_install_command(name)) for name, purpose in _PROGRAMS.items()
    ]
    rows.append(("libpython", find_libpython(), "sim", LIBPYTHON_COMMAND))
    return [
        ToolStatus(name=name, found=found, needed_for=purpose, install=command)
        for name, found, purpose, command in rows
    ]


def _describe_access_problem(device: str) -> str:
    try:
        group = Path(device).group()
    except KeyError:
        return "permission denied, and the port's group has no name on this system"
    if group == "root":
        return "permission denied, and only root's group has it; add a udev rule"
    return f"permission denied; run `sudo usermod -aG {group} $USER` and log in again"
