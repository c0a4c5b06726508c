"""The paper's genetic algorithm: one real-valued chromosome encodes every subnet's topology and weights.

A subnet's genes are its hidden count, the input and output weights of its hidden units, and then the hidden
and the output biases. Each subnet has genes for `MAX_HIDDEN` units; those beyond its hidden count are
inactive.
"""

import math
from typing import NamedTuple

import numpy as np

from evolith.arrays import Floats, Integers
from evolith.jit import kernel, subroutine, to_int64

MAX_HIDDEN = 8
# Saturated sigmoids can make the objective exactly zero.
MIN_OBJECTIVE = 1e-12


class GeneticSettings(NamedTuple):
    """The paper gives `population_size` and `generations`; the other defaults were tuned on the counter."""

    gain: float = 8.0
    """The sigmoids' slope factor."""
    initial_range: float = 10.0
    crossover_rate: float = 1.0
    mutation_rate: float = 0.3
    non_isomorphic_rate: float = 1.0
    elitism: bool = False
    """Whether the best chromosome survives unchanged. In the paper it does not."""
    population_size: int = 20
    generations: int = 200


class Patterns(NamedTuple):
    """The training patterns of all subnets."""

    inputs: Floats
    """[pattern, input], the same for every subnet."""
    targets: Floats
    """[subnet, pattern, output]: 0, 1, or NaN for a don't-care."""


class GeneticResult(NamedTuple):
    """The result of one run."""

    subnets: list[tuple[Floats, Floats]]
    """The hidden and output layers of the run's best chromosome, as rows of weights and a bias."""
    objectives: Floats
    """[generation, chromosome]."""


def run_genetic_algorithm(patterns: Patterns, settings: GeneticSettings, seed: int) -> GeneticResult:
    """Evolve subnets for `patterns`, with the hyperparameters `settings` and the random `seed`."""
    (subnet_count, _, output_count), input_count = patterns.targets.shape, patterns.inputs.shape[1]
    rng, units = np.random.default_rng(seed), np.arange(MAX_HIDDEN)
    gene_units = np.concatenate(
        [[-1], units.repeat(input_count), np.tile(units, output_count), units, [-1] * output_count]
    )
    population = (
        rng.uniform(-1, 1, (settings.population_size, subnet_count, len(gene_units))) * settings.initial_range
    )
    population[:, :, 0] = rng.integers(1, MAX_HIDDEN + 1, population.shape[:2])
    best, objectives = (
        np.empty(population.shape[1:]),
        np.empty((settings.generations, settings.population_size)),
    )
    mating_pool, hidden = np.empty_like(population), np.empty(MAX_HIDDEN)
    _evolve_population(
        int(rng.integers(2**32)),
        settings,
        *patterns,
        gene_units,
        population,
        mating_pool,
        hidden,
        best,
        objectives,
    )

    subnets = []
    for genes in best:
        offsets = 1 + MAX_HIDDEN * np.cumsum([0, input_count, output_count, 1])
        _, input_weights, output_weights, biases, output_biases = np.split(genes, offsets)
        active_units = slice(int(genes[0] + 0.5))
        subnets.append(
            (
                np.c_[input_weights.reshape(MAX_HIDDEN, -1), biases][active_units],
                np.c_[output_weights.reshape(output_count, -1)[:, active_units], output_biases],
            )
        )
    return GeneticResult(subnets, objectives)


@subroutine
def _get_hidden_count(genes: Floats) -> int:
    return int(genes[0] + 0.5)


@subroutine
def _compute_objective(
    chromosome: Floats, inputs: Floats, targets: Floats, gain: float, hidden: Floats
) -> float:
    """Return the squared error of `chromosome`, summed over the subnets and their patterns."""
    input_count, output_count = inputs.shape[1], targets.shape[2]
    output_offset = 1 + MAX_HIDDEN * input_count
    bias_offset = output_offset + MAX_HIDDEN * output_count
    total = 0.0
    for subnet in range(len(chromosome)):
        genes = chromosome[subnet]
        for pattern in range(len(inputs)):
            for unit in range(_get_hidden_count(genes)):
                net_input = genes[bias_offset + unit]
                for i in range(input_count):
                    net_input += genes[1 + unit * input_count + i] * inputs[pattern, i]
                hidden[unit] = 1 / (1 + math.exp(-gain * net_input))
            for output in range(output_count):
                net_input = genes[bias_offset + MAX_HIDDEN + output]
                for unit in range(_get_hidden_count(genes)):
                    net_input += genes[output_offset + output * MAX_HIDDEN + unit] * hidden[unit]
                if not math.isnan(targets[subnet, pattern, output]):
                    total += (targets[subnet, pattern, output] - 1 / (1 + math.exp(-gain * net_input))) ** 2
    return max(total, MIN_OBJECTIVE)


@kernel
def select_by_roulette(objectives: Floats) -> int:
    """Return a random index i, with a probability proportional to 1 / `objectives[i]`."""
    total = 0.0
    for objective in objectives:
        total += 1 / objective
    remaining = np.random.random() * total
    for member in range(len(objectives) - 1):
        remaining -= 1 / objectives[member]
        if remaining < 0:
            return member
    return len(objectives) - 1


@kernel
def mutate_chromosome(chromosome: Floats, gene_units: Integers, rate: float) -> int:
    """Add U(-1, 1) to each active gene of `chromosome` with probability `rate`; return how many changed.

    `gene_units` is the hidden unit that each gene belongs to, or -1.
    """
    changed_count = 0
    for subnet in range(len(chromosome)):
        genes = chromosome[subnet]
        for index in range(len(genes)):
            if gene_units[index] < _get_hidden_count(genes) and np.random.random() < rate:
                genes[index] += 2 * np.random.random() - 1
                genes[0] = min(max(genes[0], 1.0), float(MAX_HIDDEN))
                changed_count += 1
    return changed_count


@subroutine
def _swap_tails(first: Floats, second: Floats, crossover_point: int) -> None:
    for index in range(crossover_point, len(first)):
        first[index], second[index] = second[index], first[index]


@subroutine
def _sample_crossover_point(genes: Floats, gene_units: Integers) -> int:
    while True:
        index = np.random.randint(1, len(genes))
        if gene_units[index] < _get_hidden_count(genes):
            return index


@kernel
def cross_chromosomes(
    first_parent: Floats, second_parent: Floats, gene_units: Integers, non_isomorphic_rate: float
) -> None:
    """Replace `first_parent` and `second_parent`, each [subnet, gene], with their children.

    Only subnets with equal hidden counts are crossed. If there are none, both parents mutate at
    `non_isomorphic_rate`. `gene_units` is the hidden unit that each gene belongs to, or -1.
    """
    subnet_count, is_isomorphic, has_crossed = len(first_parent), True, False
    for subnet in range(subnet_count):
        is_isomorphic &= _get_hidden_count(first_parent[subnet]) == _get_hidden_count(second_parent[subnet])
    if is_isomorphic:
        first = np.random.randint(0, subnet_count)
        _swap_tails(
            first_parent[first],
            second_parent[first],
            _sample_crossover_point(first_parent[first], gene_units),
        )
        for subnet in range(first + 1, subnet_count):
            _swap_tails(first_parent[subnet], second_parent[subnet], to_int64(0))
        return
    for subnet in range(subnet_count):
        partner, match_count = 0, 0
        for other in range(subnet_count):
            if _get_hidden_count(first_parent[subnet]) == _get_hidden_count(second_parent[other]):
                match_count += 1
                # Reservoir sampling: each match is equally likely.
                if np.random.random() * match_count < 1:
                    partner = other
        if match_count:
            _swap_tails(
                first_parent[subnet],
                second_parent[partner],
                _sample_crossover_point(first_parent[subnet], gene_units),
            )
            has_crossed = True
    if not has_crossed:
        for parent in (first_parent, second_parent):
            while non_isomorphic_rate > 0 and not mutate_chromosome(parent, gene_units, non_isomorphic_rate):
                pass


@subroutine
def _copy_chromosome(source: Floats, target: Floats) -> None:
    for subnet in range(len(source)):
        for index in range(source.shape[1]):
            target[subnet, index] = source[subnet, index]


@kernel
def _evolve_population(
    seed: int,
    settings: GeneticSettings,
    inputs: Floats,
    targets: Floats,
    gene_units: Integers,
    population: Floats,
    mating_pool: Floats,
    hidden: Floats,
    best: Floats,
    objectives: Floats,
) -> None:
    np.random.seed(seed)
    best_objective, size = np.inf, len(population)
    for generation in range(len(objectives)):
        scores = objectives[generation]
        for member in range(size):
            scores[member] = _compute_objective(population[member], inputs, targets, settings.gain, hidden)
            if scores[member] < best_objective:
                best_objective = scores[member]
                _copy_chromosome(population[member], best)
        # The mating pool is in random order, so adjacent members are random pairs.
        for member in range(size):
            _copy_chromosome(population[select_by_roulette(scores)], mating_pool[member])
        for member in range(0, size - 1, 2):
            if np.random.random() < settings.crossover_rate:
                cross_chromosomes(
                    mating_pool[member], mating_pool[member + 1], gene_units, settings.non_isomorphic_rate
                )
        for member in range(size):
            mutate_chromosome(mating_pool[member], gene_units, settings.mutation_rate)
        if settings.elitism:
            _copy_chromosome(best, mating_pool[0])
        population, mating_pool = mating_pool, population
