"""CoMMoN: a population of modules, and a population of systems that point to them.

Trained parameters are not inherited. Each generation trains every system from random parameters, so evolution
selects only the structure.
"""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from evolith.arrays import Indices
from evolith.modular.paper.incremental import train_incremental
from evolith.modular.paper.simd import LANES
from evolith.modular.paper.structures import MAX_MODULES, Learner, Module, Structure
from evolith.modular.samples import Samples

_FITNESS_WINDOW = 10
_POINTER_MUTATION_RATE = 0.3
_SHAPE_MUTATION_RATE = 0.2
_MAX_COMBINER_UNITS = 16
# A stage has stagnated if its median error has not fallen by this fraction in `max_stalled_generations`.
_MIN_IMPROVEMENT = 0.02


@dataclass(frozen=True)
class Settings:
    """The hyperparameters of CoMMoN."""

    module_population: int = 32
    system_population: int = LANES
    generations: int = 30
    epochs: int = 100
    units: int = 6
    """The number of RBF units in each module."""
    combiner: int = 6
    """The number of Gaussian units in the combiner, or 0 for a linear combiner."""
    modules: int = 2
    """The initial number of modules in each system."""
    module_count: Literal["fixed", "stages", "mixed"] = "fixed"
    """`stages` changes the count in all systems at once, on stagnation. `mixed` evolves it per system."""
    max_stalled_generations: int = 5
    evolve_combiner: bool = False


class SystemGenome(NamedTuple):
    """A member of the system population: indices into the module population, and the combiner's units."""

    pointers: tuple[int, ...]
    combiner: int


class ScoredLearner(NamedTuple):
    """A trained system and its validation error."""

    learner: Learner
    error: float
    """The mean squared error on the validation rows."""


class Coevolution:
    """The two populations of one run of CoMMoN."""

    def __init__(
        self,
        training: Samples,
        validation: Samples,
        settings: Settings,
        rng: Generator,
        compute_utilization: Callable[[Structure], float] = lambda _: 0.0,
    ) -> None:
        """Draw both populations with `rng`, for `settings` and the `training` and `validation` samples.

        `compute_utilization` returns the fraction of a budget that a structure uses. Those above 1 rank last.
        """
        self._training, self._validation, self._compute_utilization = (
            training,
            validation,
            compute_utilization,
        )
        self._settings, self._rng = settings, rng
        self._features = np.arange(1, len(training.features))
        self.modules = [self._create_random_module() for _ in range(settings.module_population)]
        self.systems = [
            SystemGenome(
                tuple(self._sample_module_index() for _ in range(settings.modules)), settings.combiner
            )
            for _ in range(settings.system_population)
        ]
        self._appearances: deque[Indices] = deque(maxlen=_FITNESS_WINDOW)
        self._stage_errors: list[float] = []
        self._last_stage_error, self._direction = np.inf, 1

    @property
    def module_fitness(self) -> Indices:
        """How often each module appeared in a system during the last ten generations."""
        return sum(self._appearances, np.zeros(len(self.modules), np.int64))

    def run_generation(self) -> list[ScoredLearner]:
        """Train and score the systems, breed both populations, and return the scores, fittest first."""
        learners = [
            Learner.create_random(self._build_structure(system), self._rng) for system in self.systems
        ]
        trained = train_incremental(learners, self._training, self._settings.epochs, self._rng)
        scored = [ScoredLearner(learner, learner.compute_mse(self._validation)) for learner in trained]
        ranks = np.lexsort(
            ([s.error for s in scored], [max(self._compute_utilization(s.structure), 1) for s in trained])
        )
        pointers = [pointer for system in self.systems for pointer in system.pointers]
        self._appearances.append(np.bincount(pointers, minlength=len(self.modules)))

        parents = [self.systems[rank] for rank in ranks[: (len(ranks) + 1) // 2]]
        parent_by_child = self._breed_modules({pointer for system in parents for pointer in system.pointers})
        self.systems = parents + [
            self._create_child(parents, parent_by_child) for _ in range(len(ranks) - len(parents))
        ]
        if self._settings.module_count == "stages":
            self._update_stage(float(np.median([s.error for s in scored])))
        return [scored[rank] for rank in ranks]

    def _build_structure(self, system: SystemGenome) -> Structure:
        modules = sorted(self.modules[pointer] for pointer in system.pointers)
        return Structure(
            len(self._features) + 1, tuple(modules), system.combiner, len(self._training.targets)
        )

    def _create_module(self, features: set[int]) -> Module:
        return Module(
            tuple(sorted(features or {int(self._rng.choice(self._features))})), self._settings.units
        )

    def _create_random_module(self) -> Module:
        count = self._rng.integers(len(self._features)) + 1
        return self._create_module(set(self._rng.choice(self._features, count, replace=False).tolist()))

    def _sample_module_index(self) -> int:
        return int(self._rng.integers(len(self.modules)))

    def _breed_modules(self, in_use: set[int]) -> dict[int, int]:
        """Replace the least fit quarter, except the modules `in_use`. Return each child's first parent."""
        rng, fitness, previous_modules = self._rng, self.module_fitness, list(self.modules)
        unused = [slot for slot in np.argsort(fitness, kind="stable").tolist() if slot not in in_use]
        parent_by_child = {}
        for slot in unused[: len(previous_modules) // 4]:
            first_parent, second_parent = rng.choice(
                len(previous_modules), 2, p=fitness / fitness.sum()
            ).tolist()
            features = set(previous_modules[first_parent].features)
            if rng.random() < 0.5:
                differing = sorted(features ^ set(previous_modules[second_parent].features))
                features ^= {feature for feature in differing if rng.random() < 0.5}
            else:
                features ^= {int(rng.choice(self._features))}
            self.modules[slot], parent_by_child[slot] = self._create_module(features), first_parent
            for counts in self._appearances:
                counts[slot] = 0
        return parent_by_child

    def _create_child(self, parents: list[SystemGenome], parent_by_child: dict[int, int]) -> SystemGenome:
        rng, settings = self._rng, self._settings
        # Binary tournament: `parents` is sorted by fitness, so the lower of two indices wins.
        first_parent, second_parent = (
            parents[rank] for rank in rng.integers(len(parents), size=(2, 2)).min(axis=1)
        )
        pointers, combiner = list(first_parent.pointers), first_parent.combiner
        if rng.random() < 0.5:
            index = int(rng.integers(min(len(pointers), len(second_parent.pointers))))
            pointers[index] = second_parent.pointers[index]
        for index, pointer in enumerate(pointers):
            if rng.random() < _POINTER_MUTATION_RATE:
                offspring = [slot for slot, parent in parent_by_child.items() if parent == pointer]
                pointers[index] = int(rng.choice(offspring)) if offspring else self._sample_module_index()
        if settings.evolve_combiner and rng.random() < _SHAPE_MUTATION_RATE:
            combiner = int(np.clip(combiner + rng.choice([-2, -1, 1, 2]), 0, _MAX_COMBINER_UNITS))
        child = SystemGenome(tuple(pointers), combiner)
        if settings.module_count == "mixed" and rng.random() < _SHAPE_MUTATION_RATE:
            return self._resize_system(child, int(rng.choice([-1, 1])))
        return child

    def _resize_system(self, system: SystemGenome, change: int) -> SystemGenome:
        pointers = list(system.pointers)
        if change > 0 and len(pointers) < MAX_MODULES:
            pointers.append(self._sample_module_index())
        elif change < 0 and len(pointers) > 1:
            del pointers[self._rng.integers(len(pointers))]
        return SystemGenome(tuple(pointers), system.combiner)

    def _update_stage(self, error: float) -> None:
        """On stagnation, change the module count: in the same direction if the last one reduced `error`."""
        errors, max_stalled = self._stage_errors, self._settings.max_stalled_generations
        errors.append(error)
        if len(errors) <= max_stalled or min(errors[-max_stalled:]) < (1 - _MIN_IMPROVEMENT) * min(
            errors[:-max_stalled]
        ):
            return
        if min(errors) >= (1 - _MIN_IMPROVEMENT) * self._last_stage_error:
            self._direction *= -1
        if not 1 <= len(self.systems[0].pointers) + self._direction <= MAX_MODULES:
            self._direction *= -1
        self.systems = [self._resize_system(system, self._direction) for system in self.systems]
        self._last_stage_error, self._stage_errors = min(errors), []


def find_most_common_structure(scored: list[ScoredLearner]) -> Structure:
    """Return the most frequent structure in `scored`. A single system's score has a high variance."""
    return Counter(entry.learner.structure for entry in scored).most_common(1)[0][0]
