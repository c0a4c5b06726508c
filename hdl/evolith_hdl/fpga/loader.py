"""Finds a board's USB serial port, and writes its flash memory with openFPGALoader."""

import os
from collections import defaultdict
from pathlib import Path

from evolith.errors import InputError
from evolith.programs import require_program, run_tool
from evolith.usb import list_usb_ports, select_unique
from evolith_hdl.fpga.boards import Fpga

LOADER_PROGRAM = "openFPGALoader"


def list_link_ports(board: Fpga) -> list[str]:
    """Return the link port of each USB chip with the ID of `board`.

    Of a chip's two ports, the first is the programmer's.
    """
    ports_by_chip = defaultdict(list)
    for port in list_usb_ports():
        if (port.vid, port.pid) == board.usb_id:
            ports_by_chip[(port.location or port.device).partition(":")[0]].append(port.device)
    return [ports[-1] for ports in ports_by_chip.values()]


def find_port(board: Fpga) -> str | None:
    """Return the link port of `board`, or None if it is absent. Raise `InputError` if several match."""
    return select_unique(list_link_ports(board), board.name)


def write_flash(board: Fpga, artifact: Path, port: str) -> None:
    """Write `artifact` to the flash memory of `board`, which runs it now and at each power-up.

    If several boards match, `port` selects one.
    """
    command = [require_program(LOADER_PROGRAM), "--board", board.loader_name, "--write-flash"]
    # By default the loader selects the first matching chip. Only its Linux build accepts `--device`.
    if len(ports := list_link_ports(board)) > 1:
        if (device := os.path.realpath(port)) not in map(os.path.realpath, ports):
            raise InputError(f"the {board.name} could be at {' or '.join(ports)}, and {port} is none of them")
        command += ["--device", device]
    run_tool(LOADER_PROGRAM, [*command, artifact.name], artifact.parent)
