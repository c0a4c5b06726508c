import numpy as np
import pytest

from evolith.model import Interpreter
from evolith.modular import growth, initialization, modules, pruning
from evolith.modular.candidates import predict_windows
from evolith.modular.samples import ForwardPass
from evolith.modular.systems import System
from evolith.modular.training import Hyperparameters, Trainer
from evolith.network.graph import COMBINER_UNIT, CONSTANT_SIGNAL, GAUSSIAN, RELU, SQUARE, TANH, UNIT

pytestmark = pytest.mark.parametrize("kind", [GAUSSIAN, TANH, RELU, SQUARE])


@pytest.fixture
def fit(problem, space, samples, rng, kind):
    """Return a trained network with module units, combiner units and a curve."""
    trainer = Trainer(samples)
    network = initialization.create_linear_network(
        space, samples, np.arange(1, len(space.feature_column))
    ).canonicalize_graph()
    for stage_samples in [*problem.build_curriculum(), samples]:
        fit = Trainer(stage_samples).train_network(network, Hyperparameters.create_default(), 10)
        network = fit.network
    for mutate in (
        lambda fit: growth.add_units(fit, rng, kind, UNIT, 2),
        lambda fit: growth.add_units(fit, rng, kind, COMBINER_UNIT, 2),
        lambda fit: growth.add_knots(fit, space, rng, 2),
    ):
        fit = trainer.train_network(mutate(fit).canonicalize_graph(), fit.hyperparameters, 8)
    return fit


def test_jacobian_matches_finite_differences(fit, samples, rng):
    network, direction = fit.network, rng.normal(size=len(fit.parameters))
    step = np.zeros(len(network.weight))
    step[network.trainable_edges] = 2e-4 * direction
    plus, minus = (
        ForwardPass(network.with_weights(network.weight + s), samples).predictions for s in (step, -step)
    )
    expected = direction @ fit.forward_pass.jacobian
    assert np.median(np.abs((plus - minus).ravel() / 4e-4 - expected)) < 0.01 * expected.std()


def test_training_reduces_squared_error(fit, samples):
    assert fit.forward_pass.squared_error < 0.05 * np.sum(samples.targets**2)


def test_growth_mutations_preserve_predictions(fit, space, samples, rng, kind):
    children = [
        growth.add_units(fit, rng, kind, UNIT, 2),
        growth.add_edges(fit, rng, 3),
        growth.add_knots(fit, space, rng, 2),
        modules.group_terms_into_module(fit.forward_pass, rng),
    ]
    for child in children:
        np.testing.assert_allclose(
            ForwardPass(child.canonicalize_graph(), samples).predictions,
            fit.forward_pass.predictions,
            atol=1e-3,
        )
    assert len(children[0].canonicalize_graph().weight) > len(fit.network.weight)


def test_prune_edges_beats_median_single_edge_removal(fit, samples, rng):
    network = fit.network
    pruned = pruning.prune_edges(fit, rng, 1).canonicalize_graph()
    assert len(pruned.weight) < len(network.weight)
    edges = np.arange(len(network.weight))
    single_removal_errors = [
        ForwardPass(network.filter_edges(edges != e).canonicalize_graph(), samples).squared_error
        for e in edges[network.source != CONSTANT_SIGNAL]
    ]
    assert ForwardPass(pruned, samples).squared_error < np.median(single_removal_errors)


def test_insert_module_reduces_error_of_constant_network(fit, space, samples, rng):
    module_pool = modules.build_module_pool([System.from_fit(fit, space)], space.is_related)
    parent = Trainer(samples).train_network(
        initialization.create_linear_network(space, samples, np.array([], int)).canonicalize_graph(),
        Hyperparameters.create_default(),
        3,
    )
    child = Trainer(samples).train_network(
        modules.insert_module(parent.forward_pass, rng, module_pool).canonicalize_graph(),
        parent.hyperparameters,
        10,
    )
    assert child.forward_pass.squared_error < 0.9 * parent.forward_pass.squared_error


@pytest.mark.parametrize("headroom", [8, 256])
def test_lowered_program_matches_float_network(fit, problem, space, headroom):
    system = System.from_fit(fit, space)
    model = problem.build_model(system, fit.forward_pass, headroom)
    integers, _ = predict_windows(model, problem, problem.sample_windows(problem.search_rows, 1000))
    floats = problem.features.to_user_units(fit.forward_pass.predictions)
    assert ((integers - floats).std(axis=0) < 0.01 * floats.std(axis=0)).all()
    extreme = Interpreter(model.program).step([32767] * len(model.inputs))
    assert extreme.status & 1
