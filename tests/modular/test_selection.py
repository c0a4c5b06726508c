"""The simplest class of model that is as accurate is the one that is saved."""

import numpy as np
import pytest

import evolith
from evolith.modular.genome import read_genome


def evolve_network(inputs, target, **options):
    table = {f"x{index}": column for index, column in enumerate(inputs.T)} | {"y": target}
    model = evolith.evolve(table, target="y", effort=0.03, workers=1, **options)
    return read_genome(model, model.design).system.network


def count_hidden_nodes(network):
    return len(network.layer) - network.first_node - len(network.outputs)


@pytest.mark.parametrize("seed", range(3))
def test_linear_law_gives_a_linear_model(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(150, 5))
    target = inputs @ [3, -2, 1, 1, 0] + rng.normal(size=150)
    network = evolve_network(inputs, target, max_instructions=2000)
    assert count_hidden_nodes(network) == 0
    assert network.fan_out[1:5].all()


def test_linear_model_reads_every_useful_input(rng):
    inputs = rng.normal(size=(800, 40))
    network = evolve_network(inputs, inputs.sum(axis=1) + rng.normal(0, 0.3, 800))
    assert (count_hidden_nodes(network), network.fan_in.sum()) == (0, 40)


@pytest.mark.parametrize("seed", range(3))
def test_noise_gives_the_constant(seed):
    rng = np.random.default_rng(seed)
    network = evolve_network(rng.normal(size=(120, 8)), rng.normal(size=120), max_instructions=2000)
    assert network.fan_in.sum() == 0


def test_small_nonlinear_gain_on_many_rows_is_kept(rng):
    inputs = rng.normal(size=(4000, 2))
    target = inputs.sum(axis=1) + 0.2 * inputs[:, 0] ** 2 + rng.normal(size=4000)
    assert count_hidden_nodes(evolve_network(inputs, target, max_instructions=1000)) > 0
