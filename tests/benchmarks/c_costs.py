"""Costs of generated C under the bundled compiler and gcc, and the cost coefficients fitted to them.

Run from tests/: python -m benchmarks.c_costs BOARD speed|size [MODELS] [--write]
"""

import json
import sys

import numpy as np
from scipy.optimize import lsq_linear

from evolith.model import CostCoefficients, CostTable, Interval
from evolith.model.analysis import count_operations
from evolith_firmware.architectures import CPUS
from evolith_firmware.boards import BOARDS
from evolith_firmware.cost import measure_firmware_cost, read_cost_table
from support.c_networks import UNIT_KINDS, generate_network
from support.compilers import get_gcc_command

_TRAINING_RANGES = (None, Interval(-8000, 8000), Interval(-8000, 8000), Interval(-7001, 8000))


def fit_coefficients(counts, costs, table_entry_cost):
    """Minimize the relative error of `costs` given operation `counts`, with `table_entry_cost` fixed."""
    remaining_costs = costs - table_entry_cost * counts[:, -1]
    # Of operations that always occur together, such as a ReLU and its addition, none may cost zero.
    solution = lsq_linear(counts[:, :-1] / costs[:, None], remaining_costs / costs, bounds=(1, np.inf)).x
    return CostCoefficients(*(round(float(coefficient), 2) for coefficient in solution), table_entry_cost)


def main(board_name, optimize, model_count="60", write=None):
    board = BOARDS[board_name]
    counts, costs, ratios = [], [], []
    for seed in range(int(model_count)):
        kinds = UNIT_KINDS if seed % 5 == 4 else [UNIT_KINDS[seed % 5]]
        model = generate_network(
            seed,
            [4, 8, 16, 30, 60, 12, 100][seed % 7],
            kinds,
            lags=(seed % 3 == 2) * (2 + seed % 11),
            training_range=_TRAINING_RANGES[seed // 2 % 4],
        )
        cost, gcc_cost = (
            measure_firmware_cost(model, board, optimize, compiler)
            for compiler in (None, get_gcc_command(board))
        )
        multiplies = model.program.multiply_count
        counts.append(count_operations(model.program))
        costs.append(cost)
        ratios.append(np.divide(gcc_cost, cost))
        print(
            f"{seed:3} {'+'.join(kinds)[:9]:9} {multiplies:4} multiplies {cost.instructions:6} instructions"
            f" {cost.flash_bytes:6} bytes   gcc -Os x{ratios[-1][0]:.2f} x{ratios[-1][1]:.2f}"
        )
    print("gcc -Os over bundled: median", np.median(ratios, 0).round(2), "worst", np.max(ratios, 0).round(2))
    counts, costs = np.array(counts, float), np.array(costs, float)
    path = CPUS[board.cpu].cost_table_path
    tables = json.loads(path.read_bytes())
    for column, current in enumerate(read_cost_table(board, optimize)):
        fitted = fit_coefficients(counts, costs[:, column], current.table_entry)
        print(fitted)
        tables[optimize][CostTable._fields[column]] = fitted._asdict()
        for label, table in (("fitted", fitted), ("current", current)):
            errors = np.abs(counts @ table / costs[:, column] - 1)
            print(f"  {label}: mean error {errors.mean():.1%}, worst {errors.max():.1%}")
    if write == "--write":
        path.write_text(json.dumps(tables, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
