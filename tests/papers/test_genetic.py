import numpy as np
import pytest

from evolith.data.fsm.kiss2 import parse_kiss2
from evolith.errors import EvolithError, InputError
from evolith.execution import RunOptions
from evolith.model import Machine, Provenance
from evolith.subnets.paper import genetic
from evolith.subnets.paper.evolution import build_counter_patterns, evolve_by_paper_method
from support.machines import generate_kiss2

# Each subnet has its hidden count, and then one gene for each of eight units.
GENE_UNITS = np.arange(-1, 8)


def build_chromosome(counts, fill):
    genes = fill + np.zeros((len(counts), 9)) + np.arange(len(counts))[:, None]
    genes[:, 0] = counts
    return genes


def cross_parents(first_counts, second_counts):
    parents = build_chromosome(first_counts, 100), build_chromosome(second_counts, 200)
    offspring = [parent.copy() for parent in parents]
    genetic.cross_chromosomes(*offspring, GENE_UNITS, 0.01)
    return parents, offspring


def test_roulette_probability_is_inverse_to_objective():
    selections = [genetic.select_by_roulette(np.array([1.0, 2.0, 4.0])) for _ in range(20_000)]
    np.testing.assert_allclose(np.bincount(selections) / 20_000, np.array([4, 2, 1]) / 7, atol=0.03)


def test_matching_subnets_cross_at_one_point_at_different_indices():
    (first_parent, second_parent), (first_child, second_child) = cross_parents([2, 5, 3], [6, 7, 5])
    crossover_point = int(np.argmax(first_child[1] != first_parent[1]))
    assert 1 <= crossover_point <= 5
    first_parent[1, crossover_point:], second_parent[2, crossover_point:] = (
        second_parent[2, crossover_point:].copy(),
        first_parent[1, crossover_point:].copy(),
    )
    np.testing.assert_array_equal([first_child, second_child], [first_parent, second_parent])


def test_isomorphic_parents_cross_at_one_point():
    crossover_subnets = set()
    for _ in range(300):
        (first_parent, second_parent), (first_child, second_child) = cross_parents([2, 5, 3], [2, 5, 3])
        crossover_point = int(np.argmax(first_child != first_parent))
        np.testing.assert_array_equal(
            first_child.ravel(),
            np.append(first_parent.flat[:crossover_point], second_parent.flat[crossover_point:]),
        )
        np.testing.assert_array_equal(first_child + second_child, first_parent + second_parent)
        crossover_subnets.add(crossover_point // 9)
    assert crossover_subnets == {0, 1, 2}


def test_parents_without_matching_subnets_both_mutate():
    for parent, child in zip(*cross_parents([2, 2, 2], [6, 7, 5]), strict=True):
        assert 0 < np.abs(child - parent).max() <= 1


def test_mutation_changes_active_genes_by_at_most_one_including_topology():
    before = build_chromosome([4] * 400, 0)
    after = before.copy()
    genetic.mutate_chromosome(after, GENE_UNITS, 1.0)
    deltas = after - before
    assert -1 <= deltas.min() < -0.9 and 0.9 < deltas.max() <= 1
    assert set(after[:, 0].round()) == {3, 4, 5} and not deltas[:, 6:].any()


def test_returned_subnets_have_minimum_objective():
    patterns, settings = build_counter_patterns(3), genetic.GeneticSettings(gain=0.5, generations=20)
    subnets, objectives = genetic.run_genetic_algorithm(patterns, settings, 0)

    def evaluate_layer(inputs, units):
        return 1 / (1 + np.exp(-0.5 * (inputs @ units[:, :-1].T + units[:, -1])))

    outputs = [evaluate_layer(evaluate_layer(patterns.inputs, hidden), output) for hidden, output in subnets]
    assert np.square(outputs - patterns.targets).sum() == pytest.approx(objectives.min())


def test_evolved_counter_counts_and_depends_on_seed():
    model, repeated, other = (
        evolve_by_paper_method(3, Provenance(seed, "paper"), RunOptions()) for seed in (0, 0, 1)
    )
    pulses = np.tile([0, 1], 9)
    np.testing.assert_array_equal(model.predict(pulses) @ [4, 2, 1], np.cumsum(pulses) % 8)
    assert model.hash == repeated.hash != other.hash and model.origin.method == "paper"


def test_small_machine_with_symbols_and_dont_cares_is_exact():
    rows = [("locked", "coin", "open", "release"), ("locked", "push", "locked", "hold")]
    rows += [
        ("open", "push", "locked", "hold"),
        ("open", "coin", "open", None),
        (None, "kick", "locked", "alarm"),
    ]
    model = evolve_by_paper_method(Machine.from_transitions(rows), Provenance(), RunOptions())
    assert np.ravel(model.predict(["push", "coin", "push", "kick"])).tolist() == [
        "hold",
        "release",
        "hold",
        "alarm",
    ]


def test_evolve_raises_on_oversized_or_unsolved_machine():
    for source in (9, parse_kiss2(generate_kiss2(9, 3, 2))):
        with pytest.raises(InputError, match="`method='paper'` takes"):
            evolve_by_paper_method(source, Provenance(), RunOptions())
    with pytest.raises(EvolithError, match="no exact network") as failure:
        evolve_by_paper_method(parse_kiss2(generate_kiss2(8, 3, 4)), Provenance(effort=1e-3), RunOptions())
    assert failure.value.exit_status == 1
