"""The core as a netlist of iCE40 cells, which the cocotb bench runs instead of the exported Verilog."""

import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from evolith.files import write_tree
from evolith.progress import SILENT, Progress
from evolith_hdl.fpga.families import ICE40
from evolith_hdl.fpga.tools import FIRST_RUN_NOTE, YOSYS, get_yosys_data_path
from evolith_sim.benches.icarus import find_core_name


def substitute_ice40_netlist(files: Mapping[str, str], progress: Progress = SILENT) -> dict[str, str]:
    """Return the exported `files` with the core synthesised as `build` does it, plus the cell models.

    Report the synthesis to `progress`.
    """
    name, cells = find_core_name(files), _read_cell_models()
    progress.log_message(f"synthesising for the iCE40; {FIRST_RUN_NOTE}")
    # Single wires simulate much faster.
    script = (
        f"read_verilog core.v; {ICE40.synthesis_script}; "
        "splitnets; opt_clean -purge; write_verilog -noattr netlist.v"
    )
    with TemporaryDirectory(prefix="evolith-") as temporary:
        build_directory = Path(temporary)
        write_tree(build_directory, {"core.v": files[f"{name}.v"]})
        YOSYS.run(build_directory, "-q", "-p", script)
        netlist = (build_directory / "netlist.v").read_text("utf-8")
    return {**files, f"{name}.v": netlist, "ice40-cells.v": cells}


def _read_cell_models() -> str:
    """Return Yosys's cell models with zeroed RAM and DSP registers.

    Unknown initial bits would propagate through the gates indefinitely.
    """
    text = re.sub(
        r"^(\s*reg +\[\d+:0\]) ([\w, ]+);",
        lambda match: f"{match[1]} {match[2].replace(',', ' = 0,')} = 0;",
        get_yosys_data_path("ice40/cells_sim.v").read_text("utf-8"),
        flags=re.MULTILINE,
    )
    # Ports with default values are SystemVerilog.
    return f"`define NO_ICE40_DEFAULT_ASSIGNMENTS\n{text}"
