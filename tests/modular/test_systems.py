import numpy as np

from evolith.data.dataset import prepare_dataset
from evolith.data.tables.reader import create_table
from evolith.model import Stateless
from evolith.modular.problem import Problem
from evolith.modular.samples import ForwardPass, Samples
from evolith.modular.systems import System
from evolith.modular.training import Hyperparameters, Trainer
from evolith.network.graph import SQUARE, UNIT, Network
from evolith_firmware.cost import read_cost_table
from support.boards import MICROBIT


def test_system_error_includes_rounding_of_cancelling_squares(rng):
    x, y = rng.uniform(-1, 1, (2, 300))
    problem = Problem(
        prepare_dataset([create_table({"x": x, "y": y, "z": x * y})], targets=["z"]), Stateless(), 0, False
    )
    samples, space = (
        problem.build_one_step_samples(problem.search_rows, 300),
        problem.build_space(read_cost_table(MICROBIT, "speed")),
    )

    def estimate_error(scale):
        """Return the error of (a + b)**2 - (a - b)**2, which is unchanged by a * `scale` and b / `scale`."""
        network = Network.create_constant(2, 1)
        output = network.outputs
        network, squares = network.with_nodes(UNIT, SQUARE, 2)
        network = network.with_edges(1, squares, scale).with_edges(2, squares, np.array([1, -1]) / scale)
        network = network.with_edges(squares, output, [0.25, -0.25]).canonicalize_graph()
        exact = Samples(samples.features, ForwardPass(network, samples).predictions)
        return System.from_fit(
            Trainer(exact).evaluate_network(network, Hyperparameters.create_default()), space
        ).error

    assert estimate_error(30) > 1e-4 > 100 * estimate_error(1)
