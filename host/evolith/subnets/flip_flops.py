"""A genetic algorithm for a chain of T flip-flops: one subnet each, with its topology and integer weights.

A subnet maps (toggle, Q) to (next Q, carry) through one hidden layer. Its genes are the number of hidden
units, then three for each unit (two weights and a bias), then for each output one weight per unit and a bias.
"""

import numpy as np
from numpy.typing import NDArray

from evolith.jit import kernel, subroutine

Genes = NDArray[np.int64]

MAX_HIDDEN = 6
_HIDDEN_GENE_OFFSET = 1
_OUTPUT_GENE_OFFSET = _HIDDEN_GENE_OFFSET + 3 * MAX_HIDDEN
GENE_COUNT = _OUTPUT_GENE_OFFSET + 2 * (MAX_HIDDEN + 1)
_MAX_WEIGHT = 2
_POPULATION_SIZE = 6
# One incorrect output outweighs any number of hidden units.
_ERROR_PENALTY = MAX_HIDDEN + 1
# Next Q is an exclusive or, which no single threshold unit computes.
_MIN_HIDDEN = 2
_MAX_STALLED_GENERATIONS = 200


@subroutine
def _compute_penalty(genes: Genes) -> int:
    hidden_count = genes[0]
    error_count = 0
    for pattern in range(4):
        toggle, state = pattern >> 1, pattern & 1
        for output in range(2):
            row = _OUTPUT_GENE_OFFSET + output * (MAX_HIDDEN + 1)
            total = genes[row + MAX_HIDDEN]
            for unit in range(hidden_count):
                index = _HIDDEN_GENE_OFFSET + 3 * unit
                if genes[index] * toggle + genes[index + 1] * state + genes[index + 2] >= 0:
                    total += genes[row + unit]
            error_count += (total >= 0) != (toggle & state if output else toggle ^ state)
    # The size term has a lower bound, so that a subnet too small to be exact has no advantage.
    return int(error_count * _ERROR_PENALTY + max(hidden_count, _MIN_HIDDEN))


@subroutine
def _mutate_gene(genes: Genes, index: int) -> None:
    if index == 0:
        genes[0] = np.random.randint(1, MAX_HIDDEN + 1)
    else:
        genes[index] = np.random.randint(-_MAX_WEIGHT, _MAX_WEIGHT + 1)


@subroutine
def _select_by_tournament(penalties: Genes) -> int:
    first, second = np.random.randint(_POPULATION_SIZE), np.random.randint(_POPULATION_SIZE)
    return first if penalties[first] <= penalties[second] else second


@subroutine
def _breed_child(population: Genes, penalties: Genes, child: Genes) -> None:
    """Cross two tournament winners at one point if their topologies match, and mutate the `child`."""
    first_parent, second_parent = _select_by_tournament(penalties), _select_by_tournament(penalties)
    crossover_point = (
        np.random.randint(GENE_COUNT)
        if population[first_parent, 0] == population[second_parent, 0]
        else GENE_COUNT
    )
    for index in range(GENE_COUNT):
        child[index] = population[first_parent if index < crossover_point else second_parent, index]
    for _ in range(1 + np.random.randint(3)):
        # Genes of units beyond the hidden count are inactive, so only active genes are mutated.
        gene, index = np.random.randint(5 * child[0] + 3), 0
        if gene > 3 * child[0]:
            output, unit = divmod(gene - 3 * child[0] - 1, child[0] + 1)
            index = (
                _OUTPUT_GENE_OFFSET + output * (MAX_HIDDEN + 1) + (unit if unit < child[0] else MAX_HIDDEN)
            )
        _mutate_gene(child, index or gene)


@kernel
def _evolve_subnets(seed: int, best: Genes, population: Genes, penalties: Genes, child: Genes) -> None:
    np.random.seed(seed)
    for subnet in range(len(best)):
        best_penalty, stalled_generations = 1 << 30, _MAX_STALLED_GENERATIONS
        while best_penalty > _MIN_HIDDEN:
            if stalled_generations >= _MAX_STALLED_GENERATIONS:
                for member in range(_POPULATION_SIZE):
                    for index in range(GENE_COUNT):
                        _mutate_gene(population[member], index)
                    penalties[member] = _compute_penalty(population[member])
                best_penalty, stalled_generations = 1 << 30, 0
            stalled_generations += 1
            for member in range(_POPULATION_SIZE):
                _breed_child(population, penalties, child)
                penalty = _compute_penalty(child)
                # An equal child also replaces the member, which allows neutral drift across plateaus.
                if penalty <= penalties[member]:
                    penalties[member] = penalty
                    for index in range(GENE_COUNT):
                        population[member, index] = child[index]
                if penalty < best_penalty:
                    best_penalty, stalled_generations = penalty, 0
                    for index in range(GENE_COUNT):
                        best[subnet, index] = child[index]


def evolve_flip_flops(bit_count: int, seed: int) -> list[tuple[Genes, Genes]]:
    """Evolve `bit_count` flip-flops from `seed`, and return the hidden and the output layer of each.

    A row of a layer is one unit's weights and then its bias.
    """
    best, population = (
        np.zeros((bit_count, GENE_COUNT), np.int64),
        np.zeros((_POPULATION_SIZE, GENE_COUNT), np.int64),
    )
    _evolve_subnets(
        seed % 2**32, best, population, np.zeros(_POPULATION_SIZE, np.int64), np.zeros(GENE_COUNT, np.int64)
    )
    return [
        (
            genes[_HIDDEN_GENE_OFFSET:_OUTPUT_GENE_OFFSET].reshape(-1, 3)[: genes[0]],
            genes[_OUTPUT_GENE_OFFSET:].reshape(2, -1)[:, [*range(genes[0]), MAX_HIDDEN]],
        )
        for genes in best
    ]
