"""One island for one epoch: short chains of mutations, each child trained from its parent's weights."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from evolith.modular import growth, initialization, modules, monotonic, pruning
from evolith.modular.constraints import FeatureConstraints
from evolith.modular.modules import PooledModule
from evolith.modular.samples import Samples
from evolith.modular.space import SearchSpace
from evolith.modular.systems import Budget, Population, System
from evolith.modular.training import Fit, Hyperparameters, Trainer, use_single_thread
from evolith.network.graph import COMBINER_UNIT, CONSTANT_SIGNAL, GAUSSIAN, UNIT, Network

_CHILD_TRAINING_STEPS = 5
# A mutation chain ends after this many consecutive children fail to reach the Pareto front.
_MAX_STALLED_STEPS = 3
_PARENT_LOG_COST_SCALE = 0.4
_MAX_INITIAL_WEIGHTS = 120


@dataclass(frozen=True)
class IslandJob:
    """All that a worker needs. The result depends on nothing else, unless `use_wall_clock` is set."""

    space: SearchSpace
    samples: Samples
    budget: Budget
    kinds: tuple[int, ...]
    seed: tuple[int, ...]
    work: float
    use_wall_clock: bool = False
    """Whether `work` is in wall-clock seconds rather than in the units that `Trainer` counts."""
    restart_probability: float = 0.0
    """The probability that a mutation chain starts from a new random system."""
    parent_cost_fraction: float = 1.0
    """Most parents cost about this fraction of the most expensive system on the Pareto front."""
    curriculum: Sequence[Samples] = ()
    """If `samples` are rollouts, shorter ones on which new random systems train first."""
    constraints: FeatureConstraints = field(default_factory=FeatureConstraints)
    population: Sequence[System] = ()
    migrants: Sequence[System] = ()
    """Systems that were scored on other samples."""
    module_pool: Sequence[PooledModule] = ()


def run_epoch(job: IslandJob) -> list[System]:
    """Run `job` and return the island's Pareto front."""
    with use_single_thread():
        return Island(job).run()


class Island:
    """A population that evolves independently for one epoch."""

    def __init__(self, job: IslandJob) -> None:
        """Start from the population and seed of `job`."""
        self._job = job
        self._rng = np.random.default_rng(job.seed)
        self._trainer = Trainer(job.samples)
        self._directions = job.samples.objective.directions
        self._kinds = monotonic.select_unit_kinds(job.kinds, self._directions)
        self._population = Population(job.budget, job.population)
        self._start_time = time.monotonic()

    def run(self) -> list[System]:
        """Retrain the migrants, mutate until the work is spent, and return the Pareto front."""
        for system in self._job.migrants:
            with contextlib.suppress(FloatingPointError):
                self._train_child(system.network, system.hyperparameters, _CHILD_TRAINING_STEPS)
        while self._has_work_left():
            # An overflow in a child only ends its mutation chain.
            with contextlib.suppress(FloatingPointError):
                self._run_mutation_chain()
        return self._population.compute_pareto_front()

    def _has_work_left(self) -> bool:
        spent = time.monotonic() - self._start_time if self._job.use_wall_clock else self._trainer.work
        return spent < self._job.work

    def _train_child(
        self, network: Network, hyperparameters: Hyperparameters, max_steps: int
    ) -> tuple[Fit, System, bool]:
        fit = self._trainer.train_network(
            self._job.constraints.constrain_network(network).canonicalize_graph(), hyperparameters, max_steps
        )
        if self._directions is not None:
            # A weight that a sign constraint holds at 0 must not count as a parameter or a multiply.
            is_kept = (fit.network.weight != 0) | (fit.network.source == CONSTANT_SIGNAL)
            if not is_kept.all():
                pruned = fit.network.filter_edges(is_kept).canonicalize_graph()
                fit = self._trainer.train_network(pruned, fit.hyperparameters, 2)
        system = System.from_fit(fit, self._job.space)
        return fit, system, self._population.add_system(system)

    def _run_mutation_chain(self) -> None:
        rng, budget = self._rng, self._job.budget
        pareto_front = self._population.compute_pareto_front()
        if not pareto_front or rng.random() < self._job.restart_probability:
            fit, system = self._create_random_system()
        else:
            distance = np.log(
                [
                    system.instructions / pareto_front[-1].instructions / self._job.parent_cost_fraction
                    for system in pareto_front
                ]
            )
            probabilities = np.exp(-np.abs(distance) / _PARENT_LOG_COST_SCALE)
            system = pareto_front[rng.choice(len(pareto_front), p=probabilities / probabilities.sum())]
            fit = self._trainer.evaluate_network(system.network, system.hyperparameters)
        base_utilization, steps_left = system.compute_utilization(budget), _MAX_STALLED_STEPS
        while steps_left and self._has_work_left():
            # Growth and pruning alternate, so that a chain can swap a poor part for a better one.
            utilization = system.compute_utilization(budget)
            growth_probability = (
                0.0 if utilization > 1.15 else 0.1 if utilization > min(1.03 * base_utilization, 1) else 0.8
            )
            network = (
                self._grow_network(fit) if rng.random() < growth_probability else self._prune_network(fit)
            )
            fit, system, is_nondominated = self._train_child(
                network, system.hyperparameters, _CHILD_TRAINING_STEPS
            )
            base_utilization, steps_left = (
                (system.compute_utilization(budget), _MAX_STALLED_STEPS)
                if is_nondominated
                else (base_utilization, steps_left - 1)
            )

    def _create_random_system(self) -> tuple[Fit, System]:
        job, rng = self._job, self._rng
        max_weights = job.budget.instructions / job.space.cost_table.instructions.multiply * 0.6
        weight_count = int(12 * max(min(max_weights, _MAX_INITIAL_WEIGHTS) / 12, 1) ** rng.random())
        samples = job.curriculum[0] if job.curriculum else job.samples
        network = initialization.create_random_network(
            job.space, samples, rng, int(rng.choice(self._kinds)), weight_count
        )
        network = job.constraints.constrain_network(network).canonicalize_graph()
        for stage_samples in job.curriculum:
            stage_trainer = Trainer(stage_samples)
            network = stage_trainer.train_network(network, Hyperparameters.create_default(), 8).network
            self._trainer.work += stage_trainer.work
        fit = self._trainer.train_with_evidence_updates(network, Hyperparameters.create_default(), rounds=2)
        return self._train_child(fit.network, fit.update_hyperparameters(), 12)[:2]

    def _grow_network(self, fit: Fit) -> Network:
        job, rng, network = self._job, self._rng, fit.network
        unit_kinds = network.kind[network.is_unit]
        kind = int(rng.choice(unit_kinds if len(unit_kinds) and rng.random() < 0.6 else self._kinds))

        def group_and_add_units() -> Network:
            grouped_fit = self._trainer.evaluate_network(
                modules.group_terms_into_module(fit.forward_pass, rng), fit.hyperparameters
            )
            return growth.add_units(grouped_fit, rng, kind, COMBINER_UNIT, 2)

        return self._apply_random_mutation(
            (22, lambda: growth.add_units(fit, rng, kind, UNIT, self._sample_mutation_count(fit, 60))),
            (
                15,
                lambda: growth.add_units(fit, rng, kind, COMBINER_UNIT, self._sample_mutation_count(fit, 80)),
            ),
            (25, lambda: growth.add_edges(fit, rng, self._sample_mutation_count(fit, 12))),
            (
                8 * (GAUSSIAN in unit_kinds),
                lambda: growth.add_axes(fit, rng, self._sample_mutation_count(fit, 40)),
            ),
            (6 * (len(unit_kinds) > 0), lambda: growth.split_unit(network, rng)),
            (16, lambda: growth.add_knots(fit, job.space, rng, self._sample_mutation_count(fit, 100))),
            (4, group_and_add_units),
            (
                4 * bool(job.module_pool),
                lambda: modules.insert_module(fit.forward_pass, rng, job.module_pool),
            ),
        )

    def _prune_network(self, fit: Fit) -> Network:
        return self._apply_random_mutation(
            (50, lambda: pruning.prune_edges(fit, self._rng, self._sample_mutation_count(fit, 10))),
            (47, lambda: pruning.prune_signal(fit, self._rng)),
            (3, lambda: pruning.linearize_curve(fit, self._rng)),
        )

    def _sample_mutation_count(self, fit: Fit, parameters_per_mutation: int) -> int:
        """Return a count that grows with the size of `fit`, so that all networks change at one rate."""
        return 1 + int(self._rng.poisson(len(fit.parameters) / parameters_per_mutation * self._rng.random()))

    def _apply_random_mutation(self, *mutations: tuple[int, Callable[[], Network]]) -> Network:
        weights = np.array([weight for weight, _ in mutations])
        return mutations[self._rng.choice(len(mutations), p=weights / weights.sum())][1]()
