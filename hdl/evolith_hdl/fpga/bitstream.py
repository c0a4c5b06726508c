"""Builds a model's bitstream, and checks resource usage and timing against the board."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from evolith.errors import EvolithError, InputError
from evolith.files import write_tree
from evolith.model import Model, OptimizeMode
from evolith.programs import ToolError
from evolith.progress import SILENT, Progress
from evolith_hdl.cost import measure
from evolith_hdl.fpga.bitstream_files import remove_own_bitstream, validate_bitstream_path, write_bitstream
from evolith_hdl.fpga.boards import Fpga, Resources
from evolith_hdl.fpga.design import TOP_MODULE, Design
from evolith_hdl.fpga.families import FAMILIES
from evolith_hdl.fpga.tools import FIRST_RUN_NOTE, YOSYS


@dataclass(frozen=True)
class Bitstream:
    """A built bitstream, with its resource usage, timing and pin map."""

    artifact: Path
    used_resources: Resources
    fmax_mhz: float
    latency_cycles: int
    pins: Mapping[str, str]
    backup: Path | None = None
    """A copy of the replaced bitstream, if Evolith may not have built that one."""


def build_bitstream(
    model: Model,
    board: Fpga,
    directory: Path,
    optimize: OptimizeMode = "size",
    progress: Progress = SILENT,
    *,
    force: bool = False,
    input_paths: Iterable[object] = (),
) -> Bitstream:
    """Build `model` for `board` with the core that `optimize` selects, reporting to `progress`.

    Write `BOARD.SUFFIX` into `directory`. A failed build deletes Evolith's earlier bitstream, and no other.
    `force` allows overwriting a file that Evolith did not write, unless it is one of `input_paths`.
    """
    family = FAMILIES[board.family]
    artifact = directory / f"{board.name}{family.suffix}"
    validate_bitstream_path(artifact, force=force, input_paths=input_paths)
    for tool in (YOSYS, family.router, family.packer):
        tool.require_installed()
    # A stale bitstream could be mistaken for the result of a failed build.
    remove_own_bitstream(artifact)
    advice = "try `optimize='size'`" if optimize == "speed" else "try a smaller model or a larger board"
    required_bytes, capacity_bytes = (
        measure(model, optimize).flash_bytes,
        board.resources.brams * board.bram_bytes,
    )
    if required_bytes > capacity_bytes:
        raise _create_capacity_error(
            board, f"{required_bytes:,} bytes of block RAM", f"{capacity_bytes:,}", advice
        )

    progress.log_message(f"synthesising for the {board.name}; {FIRST_RUN_NOTE}")
    design = Design(model, board, optimize)
    pins = "".join(family.format_constraint(port, pin) for port, pin in design.pins.items())
    with TemporaryDirectory(prefix="evolith-") as temporary:
        build_directory = Path(temporary)
        write_tree(build_directory, {"top.v": design.generate_verilog(), "pins": pins})
        used = _synthesize_netlist(build_directory, board)
        if any(required > available for required, available in zip(used, board.resources, strict=True)):
            raise _create_capacity_error(board, used, board.resources, advice)
        progress.log_message(f"placing and routing {used}")
        fmax_mhz = _place_and_route(build_directory, board, advice)
        if fmax_mhz * 1e6 < board.clock_hertz:
            raise EvolithError(
                f"the design misses the {board.name}'s clock of {board.clock_hertz / 1e6:g} MHz: "
                f"it reaches {fmax_mhz:.2f} MHz with {used}; {advice}"
            )
        family.packer.run(build_directory, *family.packer_arguments)
        backup = write_bitstream(artifact, (build_directory / "bitstream").read_bytes(), force=force)
    if backup:
        progress.log_message(f"the previous {artifact.name} had no checksum file, so it was kept as {backup}")
    return Bitstream(artifact, used, round(fmax_mhz, 2), design.core.latency, design.describe_pins(), backup)


def _synthesize_netlist(build_directory: Path, board: Fpga) -> Resources:
    family = FAMILIES[board.family]
    YOSYS.run(
        build_directory, "-q", "-p", f"read_verilog top.v; {family.synthesis_script}; write_json netlist.json"
    )
    cells = json.loads((build_directory / "netlist.json").read_bytes())["modules"][TOP_MODULE][
        "cells"
    ].values()
    cell_resources = [
        family.cell_resources[cell["type"]] for cell in cells if cell["type"] in family.cell_resources
    ]
    return Resources(*map(sum, zip(*cell_resources, strict=True)))


def _place_and_route(build_directory: Path, board: Fpga, advice: str) -> float:
    """Place and route the netlist, and return its maximum clock frequency in MHz."""
    family = FAMILIES[board.family]
    timing = ["--freq", f"{board.clock_hertz / 1e6:g}", "--timing-allow-fail", "--report", "report.json"]
    try:
        family.router.run(
            build_directory,
            *board.part,
            *family.router_arguments,
            *timing,
            "--json",
            "netlist.json",
            "--seed",
            "1",
        )
    except ToolError as error:
        # Flip-flops and carries that cannot share a cell with a LUT are counted only in placement.
        for cell_type, required, available in re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", error.log):
            if int(required) > int(available):
                raise _create_capacity_error(
                    board, f"{int(required):,} {cell_type} cells", f"{int(available):,}", advice
                ) from error
        raise
    clocks = json.loads((build_directory / "report.json").read_bytes())["fmax"]
    return float(min(clock["achieved"] for clock in clocks.values()))


def _create_capacity_error(board: Fpga, required: object, available: object, advice: str) -> InputError:
    return InputError(
        f"the design does not fit: it needs {required}, and the {board.name} has {available}; {advice}"
    )
