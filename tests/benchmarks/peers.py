"""The same MLPs through emlearn and through our C generator: `python -m benchmarks.peers SHARED`.

No search runs, so any difference comes from the generated code. Each cell is test NRMSE, Cortex-M0
instructions and bytes of flash. Ours is the longest path from the bundled compiler, including clamps and a
series' delay line. The peers' is the mean path from gcc -O2, excluding scaling. The plain-C column is quoted
from the peers' table: the same shape, but trained separately.
"""

import argparse
import csv
import itertools
import warnings
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.tree import DecisionTreeRegressor
from threadpoolctl import threadpool_limits

from benchmarks import peers_emlearn
from benchmarks.tasks import TASKS, load_task
from evolith.api.cost_models import create_cost_model
from evolith.api.sources import load_table
from evolith.data.dataset import prepare_dataset
from evolith.metrics import compute_rmse
from evolith.model import Autoregressive, Provenance, Stateless
from evolith.modular.candidates import CandidateCompiler
from evolith.modular.problem import Problem
from evolith.modular.systems import System
from evolith.modular.training import Hyperparameters, Trainer
from evolith.network.graph import COMBINER_UNIT, CONSTANT_SIGNAL, RELU, TANH, UNIT, Network
from support.boards import MICROBIT

KINDS = {"relu": RELU, "tanh": TANH}
SHAPES = ((8,), (16,), (16, 16))
TREE_DEPTH = 9
# Codes in one standard deviation of a tree's int16 inputs.
TREE_SCALE = 2048


class PeerBenchmark:
    """One task, with its features standardized as lowering expects."""

    def __init__(self, task):
        self.task = task
        target, lags = task.options["target"], task.options.get("lags")
        dataset = prepare_dataset([load_table(task.train)], targets=[target], series=bool(lags))
        self.problem = problem = Problem(
            dataset, Autoregressive(lags) if lags else Stateless(), seed=0, hold_out=False
        )
        self.samples = problem.build_one_step_samples(problem.search_rows, len(dataset.targets) + 1)
        self.features, self.targets = self.samples.features[1:].T.astype(float), self.samples.targets[0]

        test = [(task.test[c.column.name] - c.mean) / c.std for c in problem.features.formats]
        rows = np.arange(problem.dynamics.lags, len(test[0]))
        features = zip(problem.features.layout.column[1:], problem.features.layout.lag[1:], strict=True)
        self.test_features = np.column_stack([test[column][rows - lag] for column, lag in features])
        self.test_targets = test[-1][rows]

    def compute_nrmse(self, predictions):
        return compute_rmse(predictions - self.test_targets) / self.test_targets.std()

    def train_mlp(self, activation, shape):
        mlp = MLPRegressor(
            hidden_layer_sizes=shape,
            activation=activation,
            solver="lbfgs",
            alpha=0.01,
            max_iter=1_000,
            tol=1e-7,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return mlp.fit(self.features, self.targets.astype(float))

    def measure_with_evolith(self, mlp):
        cost_model = create_cost_model(MICROBIT.name, "speed", Provenance())
        space = self.problem.build_space(cost_model.coefficients)
        fit = Trainer(self.samples).evaluate_network(
            convert_mlp_to_network(mlp), Hyperparameters.create_default()
        )
        model = (
            CandidateCompiler(self.problem, space, cost_model).lower_system(System.from_fit(fit, space)).model
        )
        cost = cost_model.measure_cost(model)
        return self.task.compute_nrmse(model), cost.instructions, cost.flash_bytes

    def measure_with_emlearn(self, mlp):
        predictions, *cost = peers_emlearn.run_mlp(mlp, self.test_features)
        return self.compute_nrmse(predictions), *cost

    def measure_tree(self):
        train, test = (
            np.clip(np.round(features * TREE_SCALE), -32768, 32767)
            for features in (self.features, self.test_features)
        )
        tree = DecisionTreeRegressor(max_depth=TREE_DEPTH, random_state=0).fit(train, self.targets)
        predictions, *cost = peers_emlearn.run_tree(tree, test)
        return self.compute_nrmse(predictions), *cost


def convert_mlp_to_network(mlp):
    network = Network.create_constant(mlp.n_features_in_, 1)
    layers, outputs = [np.arange(1, network.first_node)], network.outputs
    for layer, count in zip((UNIT, COMBINER_UNIT), mlp.hidden_layer_sizes, strict=False):
        network, units = network.with_nodes(layer, KINDS[mlp.activation], count)
        layers.append(units)
    steps = itertools.pairwise([*layers, outputs])
    for (sources, targets), weights, biases in zip(steps, mlp.coefs_, mlp.intercepts_, strict=True):
        network = network.with_edges(sources[:, None], targets, weights).with_edges(
            CONSTANT_SIGNAL, targets, biases
        )
    return network.canonicalize_graph()


def format_cell(nrmse, instructions, flash_bytes):
    return f"{nrmse:.4f} {instructions:7} {flash_bytes:6}"


def print_row(*cells):
    print(" | ".join(f"{text:21}" for text in cells).rstrip(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    options = parser.parse_args()
    with (options.shared / "peers/cortex-m.csv").open() as file:
        plain_c = {
            (p["task"], p["model"]): (float(p["nrmse"]), int(p["m0_instructions"]), int(p["m0_flash_bytes"]))
            for p in csv.DictReader(file)
            if p["peer"] == "plain-c-int16-mlp"
        }
    ratios = defaultdict(list)
    for name in options.tasks:
        benchmark = PeerBenchmark(load_task(options.shared, name))
        print_row(name, "our C", "emlearn", "plain C")
        for activation, shape in itertools.product(KINDS, SHAPES):
            label = activation + "x".join(map(str, shape))
            mlp = benchmark.train_mlp(activation, shape)
            ours, emlearn, plain = (
                benchmark.measure_with_evolith(mlp),
                benchmark.measure_with_emlearn(mlp),
                plain_c[name, label],
            )
            print_row(f"  {label}", format_cell(*ours), format_cell(*emlearn), format_cell(*plain))
            ratios[f"emlearn, {activation}"].append(np.divide(ours, emlearn))
            ratios[f"plain C, {activation}"].append(np.divide(ours, plain))
        print_row(f"  tree of depth {TREE_DEPTH}", "", format_cell(*benchmark.measure_tree()))
    for peer, peer_ratios in sorted(ratios.items()):
        error, instructions, flash = map(geometric_mean, np.transpose(peer_ratios))
        print(f"ours over {peer}: NRMSE {error:.3f}, instructions {instructions:.3f}, flash {flash:.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
