"""A memetic search over state codes: each child repairs and minimizes the units that it inherits."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evolith.arrays import Integers
from evolith.execution import RunOptions
from evolith.model import Provenance
from evolith.subnets.construction import complete_cover, inherit_units, reduce_weights
from evolith.subnets.cover import Cover, Int16, Int16Array, create_empty_cover
from evolith.subnets.encoding import Cubes
from evolith.subnets.minimization import create_workspace, minimize_cover

_INITIAL_POPULATION_SIZE = 8
_GENERATION_COUNT = 40
_INITIALIZATION_FRACTION = 0.2
_STEPS_PER_UNIT = 5_000
# The time of a step is linear in the row count. This limits rows * steps to about 30 s on two cores.
_MAX_ROW_STEPS = 7e8
_STEPS_PER_CHILD = 500
_MAX_UNSHARED_UNITS = 6_000


@dataclass(frozen=True)
class Subnets:
    """An individual of the search: an exact network with its state assignment."""

    codes: Integers
    """A permutation of all codes, whose first entries are the states' codes."""
    polarity: Int16Array
    """[function]: 1 if it is an OR of its literals, -1 if a NOR."""
    weights: Int16Array
    links: Int16Array

    @property
    def unit_count(self) -> int:
        """The number of hidden units, which the search minimizes."""
        return len(self.weights)


def search_subnets(cubes: Cubes, provenance: Provenance, run_options: RunOptions) -> Subnets:
    """Return a small exact network for `cubes`, with the seed and effort of `provenance`.

    Every individual is exact, so the time limit or the stop event of `run_options` may end the search at any
    time.
    """
    operators, root_rng = SearchOperators(cubes), np.random.default_rng(provenance.seed)
    with (
        run_options.progress.create_bar("evolving", 1.0) as bar,
        ThreadPoolExecutor(run_options.worker_count) as pool,
    ):
        best = operators.create_individual(root_rng)
        step_budget = provenance.effort * min(
            _STEPS_PER_UNIT * best.unit_count, _MAX_ROW_STEPS / (len(cubes.state) + 300)
        )
        initialization_steps = int(
            min(step_budget, 1e6) * _INITIALIZATION_FRACTION / _INITIAL_POPULATION_SIZE
        )
        # More effort adds generations, not longer ones, because the stop event is checked between them.
        # Each begins with `update_coverage` on every unit, so a large network gets few generations.
        generation_count = (
            int(min(_GENERATION_COUNT * max(provenance.effort, 1), step_budget / best.unit_count / 4 + 1))
            if best.unit_count
            else 1
        )
        step_count = int(step_budget * (1 - _INITIALIZATION_FRACTION) / generation_count / 2)

        def initialize_individual(rng: Generator) -> Subnets:
            return operators.minimize_individual(operators.create_individual(rng), rng, initialization_steps)

        def minimize_best(rng: Generator) -> Subnets:
            return operators.minimize_individual(
                best, rng, step_count, max_repair_steps=int(rng.choice([100, 400, 2_000]))
            )

        def mutate_best(rng: Generator) -> Subnets:
            return (
                operators.climb_by_mutation(best, rng, step_count)
                if best.unit_count < step_count / 8
                else minimize_best(rng)
            )

        initialization_rounds = (
            _INITIAL_POPULATION_SIZE // 2 if initialization_steps > 4 * best.unit_count else 0
        )
        for round_index in itertools.count():
            remaining_seconds = run_options.get_remaining_seconds()
            completed_fraction = (
                round_index / (initialization_rounds + generation_count)
                if remaining_seconds is None
                else 1 - remaining_seconds / (run_options.time_limit or 1)
            )
            if completed_fraction >= 1 or run_options.stop.is_set() or not best.unit_count:
                break
            bar.set_postfix_str(f"{best.unit_count:,} hidden units", refresh=False)
            bar.update(max(completed_fraction - bar.n, 0))
            jobs = (
                (initialize_individual, initialize_individual)
                if round_index < initialization_rounds
                else (mutate_best, minimize_best)
            )
            futures = [pool.submit(job, rng) for job, rng in zip(jobs, root_rng.spawn(2), strict=True)]
            best = min(
                [*(future.result() for future in futures), best], key=lambda subnets: subnets.unit_count
            )
    return operators.simplify_weights(best)


class SearchOperators:
    """The initialization, mutation and local search operators. Each returns an exact individual."""

    def __init__(self, cubes: Cubes) -> None:
        """Operate on the machine that `cubes` encodes."""
        self.cubes = cubes

    def create_individual(self, rng: Generator) -> Subnets:
        """Return an individual with a new state assignment drawn with `rng`, and no minimization."""
        codes = self.cubes.assign_state_codes(rng)
        functions = self.cubes.encode_functions(codes)
        # Cover the less frequent value of each function, which usually needs fewer units.
        polarity = np.where(functions.sum(axis=1) > 0, -1, 1).astype(Int16)
        width = len(self.cubes.inputs) + self.cubes.state_bits + 1
        empty = Subnets(codes, polarity, np.zeros((0, width), Int16), np.zeros((0, len(polarity)), Int16))
        return self.minimize_individual(empty, rng, 0)

    def climb_by_mutation(self, parent: Subnets, rng: Generator, step_count: int) -> Subnets:
        """Run a (1+1) evolutionary algorithm from `parent` for about `step_count` steps, with `rng`.

        A child of equal size replaces its parent, which allows neutral drift of the codes.
        """
        # Each child also costs one `update_coverage` per unit.
        for _ in range(step_count // (_STEPS_PER_CHILD + parent.unit_count)):
            child = self.create_child(parent, rng, _STEPS_PER_CHILD)
            parent = child if child.unit_count <= parent.unit_count else parent
        return parent

    def create_child(self, parent: Subnets, rng: Generator, step_count: int) -> Subnets:
        """Invert a polarity of `parent` or swap two codes, with `rng`; minimize for `step_count` steps."""
        codes, polarity = parent.codes.copy(), parent.polarity.copy()
        if rng.random() < 0.2:
            polarity[rng.integers(len(polarity))] *= -1
        else:
            state = rng.integers(self.cubes.state_count)
            adjacent_code = codes[state] ^ (1 << rng.integers(self.cubes.state_bits))
            other = np.argmax(codes == adjacent_code) if rng.random() < 0.7 else rng.integers(len(codes))
            codes[[state, other]] = codes[[other, state]]
        return self.minimize_individual(replace(parent, codes=codes, polarity=polarity), rng, step_count)

    def minimize_individual(
        self, individual: Subnets, rng: Generator, step_count: int, max_repair_steps: int = 100
    ) -> Subnets:
        """Make `individual` exact, then run `minimize_cover` for `step_count` steps, with `rng`.

        `max_repair_steps` limits the steps spent on each deleted unit.
        """
        cover, unit_count = self._build_exact_cover(individual, rng)
        if unit_count:
            minimize_cover(
                cover,
                create_workspace(cover),
                unit_count,
                step_count,
                max_repair_steps,
                int(rng.integers(2**31)),
            )
        return _extract_subnets(individual, cover)

    def simplify_weights(self, subnets: Subnets) -> Subnets:
        """Return `subnets` with each weight as near to zero as exactness allows."""
        cover, _ = self._build_exact_cover(subnets, np.random.default_rng(0))
        reduce_weights(cover, np.zeros_like(cover.links[0]), np.zeros_like(cover.contained[0]))
        return _extract_subnets(subnets, cover)

    def _build_exact_cover(self, individual: Subnets, rng: Generator) -> tuple[Cover, int]:
        variables = self.cubes.encode_variables(individual.codes)
        targets = self.cubes.encode_functions(individual.codes) * individual.polarity[:, None]
        on_pair_count, row_count = int(np.count_nonzero(targets > 0)), targets.shape[1]
        share_units = on_pair_count > _MAX_UNSHARED_UNITS or rng.random() < 0.5
        cover = create_empty_cover(
            variables, targets, individual.unit_count + (row_count if share_units else on_pair_count) + 1
        )
        inherit_units(cover, individual.weights, individual.links)
        selected_functions = np.zeros(len(targets), Int16)
        return cover, complete_cover(
            cover,
            individual.unit_count,
            rng.permutation(row_count),
            share_units,
            selected_functions,
            int(rng.integers(2**31)),
        )


def _extract_subnets(individual: Subnets, cover: Cover) -> Subnets:
    is_used = cover.links.any(axis=1)
    return replace(individual, weights=cover.weights[is_used], links=cover.links[is_used])
