"""The phases of the search: islands explore independently, then refine together by distillation."""

import math
from collections.abc import Sequence
from copy import replace

import msgspec
import numpy as np

from evolith.model import SearchHistory
from evolith.modular import distillation, initialization
from evolith.modular.constraints import FeatureConstraints, select_constraints
from evolith.modular.island import IslandJob
from evolith.modular.modules import build_module_pool
from evolith.modular.problem import Problem
from evolith.modular.samples import Samples
from evolith.modular.space import SearchSpace
from evolith.modular.systems import Budget, Population, System
from evolith.modular.training import Hyperparameters, Trainer
from evolith.network.graph import GAUSSIAN, RELU, SQUARE, TANH

# Islands differ in their kinds of unit: one mixed population converges to the kind that improves first.
_ALL_KINDS = (GAUSSIAN, TANH, RELU, SQUARE)
_ISLAND_KINDS: tuple[tuple[int, ...], ...] = (_ALL_KINDS, (GAUSSIAN, SQUARE), (TANH, SQUARE), (RELU, SQUARE))
_ISLAND_KINDS += (_ALL_KINDS, (GAUSSIAN,), (TANH,), (RELU, TANH))
# Refining islands share one Pareto front. Each samples a different part, to avoid duplicate work.
_PARENT_COST_FRACTIONS = (1.0, 0.6, 1.0, 0.25)
_EXPLORATION_FRACTION = 0.5
_MAX_EXPLORATION_ROWS = 4_000
MAX_REFINEMENT_ROWS = 8_000
# A job shorter than this would be mostly start-up overhead.
_MIN_JOB_WORK = 0.25
MAX_ISLAND_COUNT = len(_ISLAND_KINDS)


class SearchPlan(msgspec.Struct, frozen=True):
    """The number of islands and of epochs in each phase. The stored field names are checkpoint keys."""

    island_count: int = msgspec.field(name="islands")
    exploring_epochs: int
    refining_epochs: int

    @staticmethod
    def from_work(work: float) -> SearchPlan:
        """Return the plan for a total of `work`, in roughly seconds on one core."""
        job_count = work / _MIN_JOB_WORK
        if job_count < 4:
            return SearchPlan(1, 1, 0)
        island_count = 2 if job_count < 10 else 4 if job_count < 32 else MAX_ISLAND_COUNT
        exploring = _EXPLORATION_FRACTION * job_count / island_count
        refining = (1 - _EXPLORATION_FRACTION) * job_count / min(island_count, len(_PARENT_COST_FRACTIONS))
        # However long the search, a checkpoint and an exchange of modules come every few seconds.
        return SearchPlan(
            island_count, *(int(max(min(count, 8), count / 8, 1)) for count in (exploring, refining))
        )

    @property
    def epoch_count(self) -> int:
        """The number of epochs in both phases."""
        return self.exploring_epochs + self.refining_epochs

    def compute_progress(self, epoch: int) -> float:
        """Return the fraction of the total work that precedes `epoch`."""
        if not self.refining_epochs:
            return epoch / self.epoch_count
        phase_boundaries = [0, self.exploring_epochs, self.epoch_count]
        return float(np.interp(epoch, phase_boundaries, [0, _EXPLORATION_FRACTION, 1]))


class SearchState(msgspec.Struct, frozen=True):
    """The state between two epochs: all that a resumed search needs. Explicit names are checkpoint keys."""

    plan: SearchPlan
    budget: Budget
    """In the cost model's estimates."""
    pareto_fronts: list[list[System]] = msgspec.field(name="fronts")
    epoch: int = 0
    ensemble: list[System] = msgspec.field(default_factory=list, name="committee")
    constraints: FeatureConstraints = msgspec.field(default_factory=FeatureConstraints, name="confinement")
    """The constraints on the refining islands."""
    history: SearchHistory = ()

    @property
    def progress(self) -> float:
        """The fraction of the total work that is complete."""
        return self.plan.compute_progress(self.epoch)

    @property
    def is_at_exploration_end(self) -> bool:
        """Whether the last epoch was the last one of exploration."""
        return self.epoch == self.plan.exploring_epochs

    def compute_pareto_front(self) -> list[System]:
        """Return the Pareto front of all islands together."""
        return Population(
            self.budget, (system for pareto_front in self.pareto_fronts for system in pareto_front)
        ).compute_pareto_front()

    def with_pareto_fronts(self, pareto_fronts: list[list[System]]) -> SearchState:
        """Return a copy with the islands' `pareto_fronts`, and their best NRMSE appended to the history."""
        state = replace(self, pareto_fronts=pareto_fronts)
        return replace(
            state, history=(*self.history, (self.progress, math.sqrt(state.compute_pareto_front()[-1].error)))
        )


class Search:
    """Creates the jobs of each epoch from the state before it."""

    def __init__(
        self, problem: Problem, space: SearchSpace, seed: int, initial_population: Sequence[System] = ()
    ) -> None:
        """Prepare a search of `space` for `problem` with `seed`, starting from `initial_population`."""
        self.problem, self.space = problem, space
        self._seed, self._initial_population = seed, initial_population
        self._curriculum = problem.build_curriculum()
        self._distillation_set: Samples | None = None

    def create_initial_state(self, plan: SearchPlan, budget: Budget) -> SearchState:
        """Return the first state for `plan` and `budget`.

        It has constant and linear systems, so that there is a model however soon the search stops.
        """
        trainer = Trainer(self._draw_samples(_MAX_EXPLORATION_ROWS))
        ranked = np.argsort(-self.space.relevance[1:], kind="stable") + 1
        networks = [
            initialization.create_linear_network(self.space, trainer.samples, ranked[:count])
            for count in (0, 1, 3, 24)
        ]
        fits = [
            trainer.train_with_evidence_updates(
                network.canonicalize_graph(), Hyperparameters.create_default(), rounds=2
            )
            for network in networks
        ]
        systems = [System.from_fit(fit, self.space) for fit in fits]
        # The constant system is always kept: only compiling it shows whether it fits the limit.
        budget = budget.expand_to_fit(systems[0])
        return SearchState(plan, budget, []).with_pareto_fronts(
            [Population(budget, systems).compute_pareto_front()] * plan.island_count
        )

    def get_samples(self, state: SearchState) -> Samples:
        """Return the samples that the systems of `state` were last trained on, or an equivalent draw."""
        if not state.ensemble:
            return self._draw_samples(MAX_REFINEMENT_ROWS)
        if self._distillation_set is None:
            self._distillation_set = distillation.build_distillation_set(
                self._draw_samples(MAX_REFINEMENT_ROWS), state.ensemble, self._seed
            )
        return self._distillation_set

    def plan_epoch(
        self, state: SearchState, work: float, use_wall_clock: bool
    ) -> tuple[SearchState, list[IslandJob]]:
        """Return the state after `state`, with its Pareto fronts not yet updated, and the epoch's jobs.

        The jobs divide `work`, which is in wall-clock seconds if `use_wall_clock`.
        """
        epoch, pareto_fronts = state.epoch, state.pareto_fronts
        next_state = replace(state, epoch=epoch + 1)
        if state.is_at_exploration_end:
            next_state = self._start_refinement(next_state)
        count = (
            min(len(pareto_fronts), len(_PARENT_COST_FRACTIONS))
            if next_state.ensemble
            else len(pareto_fronts)
        )
        module_pool = build_module_pool(
            [system for pareto_front in pareto_fronts for system in pareto_front[::-2]], self.space.is_related
        )
        jobs = []
        for island in range(count):
            job = IslandJob(
                self.space,
                self.get_samples(next_state)
                if next_state.ensemble
                else self._draw_samples(_MAX_EXPLORATION_ROWS, island),
                state.budget,
                _ALL_KINDS if next_state.ensemble else _ISLAND_KINDS[island],
                (self._seed, epoch, island),
                work / count,
                use_wall_clock,
                curriculum=self._curriculum,
                constraints=next_state.constraints
                if next_state.ensemble
                else self._get_island_constraints(island),
                module_pool=module_pool,
            )
            if state.is_at_exploration_end:
                job = replace(
                    job,
                    migrants=[
                        s
                        for pareto_front in pareto_fronts[island::count]
                        for s in pareto_front[::-2] + pareto_front[:1]
                    ],
                )
            elif next_state.ensemble:
                job = replace(
                    job,
                    population=state.compute_pareto_front(),
                    parent_cost_fraction=_PARENT_COST_FRACTIONS[island],
                )
            elif epoch:
                job = replace(job, population=pareto_fronts[island], restart_probability=0.03)
            else:
                job = replace(
                    job,
                    population=pareto_fronts[island],
                    restart_probability=0.7,
                    migrants=self._initial_population[island::count],
                )
            jobs.append(job)
        return next_state, jobs

    def _get_island_constraints(self, island: int) -> FeatureConstraints:
        """Return the constraints of `island`. Half the islands keep any feature clusters separate."""
        return FeatureConstraints(self.space.feature_clusters if island % 4 in (0, 1) else None)

    def _start_refinement(self, state: SearchState) -> SearchState:
        pareto_fronts = state.pareto_fronts
        clustered_fronts = [
            f
            for island, f in enumerate(pareto_fronts)
            if self._get_island_constraints(island).feature_clusters is not None
        ]
        trainer = Trainer(self._draw_samples(_MAX_EXPLORATION_ROWS))
        constraints = select_constraints(
            [f[-1] for f in pareto_fronts], [f[-1] for f in clustered_fronts], self.space, trainer
        )
        ensemble = distillation.select_ensemble(
            pareto_fronts if constraints.feature_clusters is None else clustered_fronts
        )
        return replace(state, ensemble=ensemble, constraints=constraints)

    def _draw_samples(self, max_count: int, island: int = 0) -> Samples:
        """Return search rows with about `max_count` residuals at most, drawn separately for each `island`."""
        max_count = max(max_count // len(self.problem.features.outputs), max_count // 4)
        return self.problem.build_samples(
            self.problem.sample_windows(self.problem.search_rows, max_count, self._seed + island)
        )
