import numpy as np
import pytest
from scipy.optimize import least_squares

from evolith.modular.paper.incremental import draw_row_order, train_incremental
from evolith.modular.paper.structures import Learner, Module, Structure
from evolith.modular.paper.trainers import TRAINERS
from evolith.modular.samples import ForwardPass, Samples
from evolith.network.graph import TANH
from evolith.reproduction.modular_rbf import tasks

SAMPLES = tasks.load_task_splits("product").training
STRUCTURES = [
    *tasks.build_structures("product").values(),
    tasks.build_structures("average")["pure"],
    Structure(7, (Module((1, 2, 4), 3, TANH),)),
    Structure(7, (Module((1,), 2), Module((2, 5), 1, TANH), Module((1, 6), 3)), 2),
]


def estimate_gradient(learner, samples):
    structure, start = learner
    perturbations = np.eye(len(start)) * 3e-3
    return (
        np.array(
            [
                structure.compute_mse(start + n, samples) - structure.compute_mse(start - n, samples)
                for n in perturbations
            ]
        )
        / 12e-3
    )


def test_unit_computes_gaussian_rbf(rng):
    learner = Learner.create_random(Structure(7, (Module((2, 5), 1),)), rng)
    sharpness, *center, bias, weight = learner.parameters
    distances = np.square(SAMPLES.features[[2, 5]].T - center).sum(axis=1)
    expected = bias + weight * np.exp(-(sharpness**2) * distances)
    np.testing.assert_allclose(ForwardPass(learner.network, SAMPLES).predictions[0], expected, atol=1e-4)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_batch_step_matches_finite_differences(structure, rng):
    learner = Learner.create_random(structure, rng)
    (stepped,) = TRAINERS["batch"]([learner], SAMPLES, 1, rng)
    step = stepped.parameters - learner.parameters
    np.testing.assert_allclose(step / -0.1, estimate_gradient(learner, SAMPLES), atol=3e-4)


def test_incremental_steps_of_mixed_structures_match_finite_differences(rng):
    samples = Samples(SAMPLES.features[:, :300:100].copy(), SAMPLES.targets[:, :300:100].copy())
    learners = [Learner.create_random(structure, rng) for structure in STRUCTURES]
    ring, order = draw_row_order(3, 2, np.random.default_rng(1))
    for lane, trained in enumerate(train_incremental(learners, samples, 2, np.random.default_rng(1))):
        structure, expected = learners[lane]
        for row in ring[order + lane]:
            row_sample = Samples(samples.features[:, [row]].copy(), samples.targets[:, [row]].copy())
            expected = expected - 0.1 * estimate_gradient(Learner(structure, expected), row_sample)
        np.testing.assert_allclose(trained.parameters, expected, atol=2e-4)


def test_more_systems_than_lanes_train_on_each_row_once_per_epoch(rng):
    ring, order = draw_row_order(10, 2, rng)
    assert all(sorted(ring[order[10:] + lane]) == list(range(10)) for lane in range(64))
    learners = [Learner.create_random(STRUCTURES[1], rng) for _ in range(70)]
    errors = [
        tasks.compute_learner_nrmse(learner, SAMPLES)
        for learner in train_incremental(learners, SAMPLES, 30, rng)
    ]
    assert len(set(errors)) == 70 and max(errors) < 0.3


@pytest.mark.parametrize(
    ("name", "epochs"),
    [("incremental", 1500), ("batch", 6000), ("iRprop", 400), ("BFGS", 100), ("(1+1)-ES", 3000)],
)
def test_trainer_converges_to_least_squares_minimum(name, epochs, rng):
    structure, features = Structure(2, (Module((1,), 1),)), np.float32([np.ones(40), np.linspace(-1, 1, 40)])
    targets = 0.2 + 0.7 * np.exp(-4 * (features[1:] - 0.1) ** 2) + rng.normal(0, 0.01, 40)
    start = np.array([1.5, 0.0, 0.0, 0.5])

    def compute_residuals(p):
        return p[2] + p[3] * np.exp(-((p[0] * (features[1] - p[1])) ** 2)) - targets[0]

    (trained,) = TRAINERS[name](
        [Learner(structure, start)], Samples(features, np.float32(targets)), epochs, rng
    )
    np.testing.assert_allclose(trained.parameters, least_squares(compute_residuals, start).x, atol=0.02)


def test_compared_structures_have_similar_parameter_counts():
    for name in tasks.TASKS:
        sizes = [structure.parameter_count for structure in tasks.build_structures(name).values()]
        assert max(sizes) < 1.05 * min(sizes)


def test_modularity_is_high_only_if_units_correlate_with_one_source():
    structure = Structure(7, (Module((1, 4), 2, TANH),))
    modular, mixed = ([0, *a, 0, *b, 0, 1, 1] for a, b in ([(1, 0), (0, -1)], [(1, 1), (1, -1)]))
    # The sources correlate a little, which keeps the index below 1.
    assert tasks.compute_modularity(Learner(structure, np.array(modular, float))) > 0.85
    assert tasks.compute_modularity(Learner(structure, np.array(mixed, float))) < 0.25


def test_pretrained_modules_predict_their_subtasks(rng):
    (learner,) = tasks.pretrain_modules(
        [Learner.create_random(STRUCTURES[1], rng)], train_incremental, 20, rng
    )
    expected = np.vstack([rows.training.targets for rows in tasks.load_subtask_splits()])
    assert np.abs(tasks.compute_module_outputs(learner, SAMPLES) - expected).mean() < 0.03
