"""Places and routes a core: `python -m benchmarks.hdl_cores size|speed MODEL...`.

`size` is the small core with its link on the iCE40UP5K. `speed` is the fast core alone on the ECP5-85F.
"""

import argparse
from pathlib import Path

import evolith
from benchmarks.hdl_tools import count_ecp5_luts, get_fmax, implement_design, print_header, print_row
from evolith_hdl.core import plan_core
from evolith_hdl.export import generate_core_verilog, generate_verilog_files

MHZ = {"size": 24, "speed": 75}


def implement_small_core(model):
    files = generate_verilog_files(model, "net", clocks_per_bit=round(MHZ["size"] * 1e6 / 115_200))
    cells, report = implement_design(files, "net_uart", "ice40", MHZ["size"])
    placed = report["utilization"]["ICESTORM_LC"]["used"]
    return cells["SB_LUT4"], placed, cells["SB_MAC16"], cells["SB_RAM40_4K"], f"{get_fmax(report):.1f}"


def implement_fast_core(model):
    cells, report = implement_design(
        {"net.v": generate_core_verilog(model, "net", "speed")}, "net", "ecp5", MHZ["speed"]
    )
    return (
        count_ecp5_luts(cells),
        cells["TRELLIS_FF"],
        cells["MULT18X18D"],
        cells["DP16KD"],
        f"{get_fmax(report):.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("optimize", choices=MHZ)
    parser.add_argument("models", nargs="+", type=Path)
    options = parser.parse_args()
    build, cells = (
        (implement_small_core, "logic cells")
        if options.optimize == "size"
        else (implement_fast_core, "flip-flops")
    )
    print_header("model", "inputs", "multiplies", "latency", "LUT4", cells, "DSPs", "block RAMs", "MHz")
    for path in options.models:
        model = evolith.load(path)
        latency = plan_core(model, options.optimize).latency
        print_row(path.stem, len(model.inputs), model.program.multiply_count, latency, *build(model))


if __name__ == "__main__":
    main()
