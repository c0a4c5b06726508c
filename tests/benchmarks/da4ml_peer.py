"""Our two cores beside da4ml: `python -m benchmarks.da4ml_peer SHARED`.

A ReLU MLP is trained on standardised data and traced by da4ml with 10-bit weights, 10-bit inputs and
activations of 6 fractional bits. Its error is that of da4ml's own interpreter. Ours is the point of the
Pareto front with the fewest multiplies whose test error is no higher. All use `synth_ecp5` with no link.
da4ml's design has a register after each adder, as our fast core does, but no clamps and no handshake.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from da4ml.codegen import RTLModel
from da4ml.trace import FixedVariableArrayInput, comb_trace
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits

import evolith
from benchmarks.hdl_tools import count_ecp5_luts, implement_design, print_header, print_row
from benchmarks.tasks import load_task
from evolith_hdl.core import plan_core
from evolith_hdl.export import generate_core_verilog

TASKS = ("mglo_product", "airfoil")
SHAPES = ((16,), (16, 16))
BITS = 10
FRACTION_BITS = 6


def standardize_task(task):
    """Return the training and test rows of `task`, each as features and targets."""
    target = task.options["target"]
    names = [*(name for name in task.train if name != target), target]
    train, test = (np.column_stack([rows[name] for name in names]) for rows in (task.train, task.test))
    scaled = ((rows - train.mean(axis=0)) / train.std(axis=0) for rows in (train, test))
    return [(rows[:, :-1], rows[:, -1]) for rows in scaled]


def count_integer_bits(values):
    return int(np.floor(np.log2(np.abs(values).max()))) + 1


def round_to_fixed_point(values, fraction_bits):
    return np.round(values * 2.0**fraction_bits) / 2.0**fraction_bits


def compile_with_da4ml(task, shape):
    """Return the test error and the Verilog of an MLP with hidden layers `shape`, trained on `task`."""
    (features, targets), (test_features, test_targets) = standardize_task(task)
    mlp = MLPRegressor(hidden_layer_sizes=shape, solver="lbfgs", alpha=0.01, max_iter=1_000, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), threadpool_limits(1):
        mlp.fit(features, targets)

    inputs, integer_bits = FixedVariableArrayInput(features.shape[1]), count_integer_bits(features)
    values = inputs.quantize(1, integer_bits, BITS - 1 - integer_bits)
    test_features = round_to_fixed_point(test_features, BITS - 1 - integer_bits)
    for layer, (weights, biases) in enumerate(zip(mlp.coefs_, mlp.intercepts_, strict=True)):
        values = values @ round_to_fixed_point(
            weights, BITS - 1 - count_integer_bits(weights)
        ) + round_to_fixed_point(biases, BITS)
        if layer < len(shape):
            features = np.maximum(features @ weights + biases, 0)
            values = values.relu(i=count_integer_bits(features), f=FRACTION_BITS)
    logic = comb_trace(inputs, values)
    errors = logic.predict(np.ascontiguousarray(test_features), n_threads=1)[:, 0] - test_targets
    with TemporaryDirectory() as directory:
        RTLModel(logic, "net", directory, flavor="verilog", latency_cutoff=1).write()
        files = {path.name: path.read_text() for path in Path(directory, "src").rglob("*.v")}
    # Neither is used, and the second names a file that does not exist.
    del files["net_wrapper.v"], files["lookup_table.v"]
    return np.sqrt(np.mean(errors**2)) / test_targets.std(), files


def report_design(task, design, error, files, clocks, peer_luts=None):
    cells, _ = implement_design(files, "net", "ecp5")
    luts = count_ecp5_luts(cells)
    lut_fraction = f"{luts / (peer_luts or luts):.2f}"
    print_row(task, design, f"{error:.4f}", luts, lut_fraction, cells["MULT18X18D"], cells["DP16KD"], clocks)
    return luts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--effort", type=float, default=0.3)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    print_header(
        "task", "design", "test NRMSE", "LUT4", "LUT fraction", "DSPs", "block RAMs", "clocks a sample"
    )
    for name in options.tasks:
        task = load_task(options.shared, name)
        model = evolith.evolve(
            task.train, **task.options, max_instructions=1_000, effort=options.effort, workers=1
        )
        pareto_front = [model.pick(point + 1) for point in range(len(model.front))]
        for shape in SHAPES:
            error, files = compile_with_da4ml(task, shape)
            luts = report_design(name, f"da4ml, {'x'.join(map(str, shape))} ReLU", error, files, 1)
            accurate_points = [point for point in pareto_front if task.compute_nrmse(point) <= error]
            if not accurate_points:
                print_row(
                    name,
                    "no Pareto point is as accurate",
                    f"{min(map(task.compute_nrmse, pareto_front)):.4f}",
                )
                continue
            selected = min(accurate_points, key=lambda point: point.program.multiply_count)
            for optimize in ("speed", "size"):
                design = f"`{optimize}`, {selected.program.multiply_count} multiplies"
                files = {"net.v": generate_core_verilog(selected, "net", optimize)}
                report_design(
                    name,
                    design,
                    task.compute_nrmse(selected),
                    files,
                    plan_core(selected, optimize).interval,
                    luts,
                )


if __name__ == "__main__":
    main()
