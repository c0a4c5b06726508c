"""Builds three models for every FPGA board, and checks them on the virtual FPGA and as iCE40 netlists.

Run `python -m benchmarks.fpga_boards`.
CPU seconds include the tools'. Any mismatch, misfit or missed clock ends it with an error.
"""

import os
import sys
import tempfile
import time

import evolith
from benchmarks.hdl_tools import print_header, print_row
from evolith_hdl.fpga.boards import FPGAS
from support.logs import QUICK_SEARCH, generate_sensor_table, generate_tank_log

VECTOR_COUNT = 50_000


def time_call(call, *arguments, **options):
    """Return the result of `call`, its wall seconds and its CPU seconds."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    result = call(*arguments, **options)
    return result, time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def benchmark_simulations(models):
    print_header(
        "model", "multiplies", "virtual FPGA: vectors", "mismatches", "a second", "a CPU second",
        "netlist: vectors", "mismatches", "seconds", "CPU seconds",
    )  # fmt: skip
    for name, model in models.items():
        evolith.verify(model, emulate="icebreaker")
        virtual, wall, cpu = time_call(evolith.verify, model, emulate="icebreaker", vectors=VECTOR_COUNT)
        rates = (round(virtual.vectors / seconds) for seconds in (wall, cpu))
        netlist, *seconds = time_call(evolith.sim, model, netlist=True)
        print_row(
            name, model.program.multiply_count, virtual.vectors, virtual.mismatches, *rates,
            netlist.vectors, netlist.mismatches, *map(round, seconds),
        )  # fmt: skip
        if not (virtual.passed and netlist.passed):
            sys.exit(str(virtual.first_mismatch or netlist.first_mismatch))


def benchmark_bitstreams(models):
    print_header(
        "board", "model", "LUTs", "DSPs", "block RAMs", "Fmax, MHz", "clocks", "seconds", "CPU seconds"
    )
    for board in FPGAS:
        for name, model in models.items():
            with tempfile.TemporaryDirectory() as directory:
                summary, *seconds = time_call(evolith.build, model, board, directory)
            sizes = (summary[key] for key in ("luts", "dsps", "brams"))
            print_row(
                board,
                name,
                *sizes,
                round(summary["fmax_mhz"]),
                summary["latency_cycles"],
                *map(round, seconds),
            )


if __name__ == "__main__":
    evolved = {
        "counter": evolith.evolve("counter3"),
        "table": evolith.evolve(
            generate_sensor_table(500), target=["flow", "loss"], max_instructions=700, **QUICK_SEARCH
        ),
        "series": evolith.evolve(
            generate_tank_log(700),
            target="level",
            lags=3,
            free_run=True,
            max_instructions=400,
            **QUICK_SEARCH,
        ),
    }
    benchmark_simulations(evolved)
    print()
    benchmark_bitstreams(evolved)
