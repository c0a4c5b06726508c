"""Cross-validation of the whole search: each fold has a short search that never sees the fold's rows."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import msgspec

from evolith.errors import EvolithError
from evolith.execution import RunOptions, WorkerPool
from evolith.model import CostModel
from evolith.modular import adaptation, initialization
from evolith.modular.candidates import CandidateCompiler, LoweredSystem, retrain_system
from evolith.modular.epochs import run_search
from evolith.modular.problem import Problem
from evolith.modular.samples import Samples
from evolith.modular.search import MAX_REFINEMENT_ROWS, Search
from evolith.modular.systems import System
from evolith.progress import SILENT

# The effort of each fold's search, relative to that of the search on all rows.
_FOLD_EFFORT = 0.25
# A fold's system stands for a final one if it costs at most this many times as much.
_COST_TOLERANCE = 1.15
# A more expensive one never does if its expected squared error is below this fraction of the final one's.
_MIN_ERROR_RATIO = 0.8


class FoldModels:
    """The systems that one fold's search found."""

    def __init__(
        self, compiler: CandidateCompiler, systems: Sequence[System], samples: Samples | None = None
    ) -> None:
        """Keep `systems` for `compiler` to lower, after a last fit to `samples` if there are any."""
        self._systems = sorted(systems, key=lambda system: system.error)

        @cache
        def lower_system(index: int) -> LoweredSystem | None:
            system = self._systems[index]
            return compiler.lower_system(retrain_system(system, samples) if samples else system)

        self._lower_system = lower_system

    def match_system(self, final: System) -> LoweredSystem:
        """Return the best system, by the fold's training rows, that is no more complex than `final`.

        A short search may need more instructions for the same fit. If that system's expected error is above
        that of a nonlinear `final`, return the one whose expected error is nearest instead.
        """

        def compute_excess(index: int) -> tuple[bool, float]:
            system = self._systems[index]
            return (
                final.network.is_linear and not system.network.is_linear,
                max(system.instructions - _COST_TOLERANCE * final.instructions, 0),
            )

        indices = sorted(range(len(self._systems)), key=compute_excess)
        ratios = [system.error / final.error for system in self._systems]
        if indices and not final.network.is_linear and ratios[indices[0]] > 1:
            indices.sort(key=lambda index: (ratios[index] < _MIN_ERROR_RATIO, abs(math.log(ratios[index]))))
        for index in indices:
            if lowered := self._lower_system(index):
                return lowered
        raise EvolithError(f"none of the {len(self._systems)} models of a fold can be lowered to integers")


def reserve_time(run_options: RunOptions, fold_count: int) -> RunOptions:
    """Return `run_options` with a deadline that leaves time for `fold_count` folds."""
    return _limit_time(run_options, 1 / (1 + _FOLD_EFFORT * fold_count))


def _limit_time(run_options: RunOptions, fraction: float) -> RunOptions:
    """Return `run_options` with `fraction` of the remaining time, if that is limited."""
    seconds = run_options.get_remaining_seconds() or 0
    return replace(run_options, start_time=run_options.start_time - (1 - fraction) * seconds)


def search_folds(
    problems: Sequence[Problem],
    cost_model: CostModel,
    initial_population: list[System],
    is_recalibration: bool,
    run_options: RunOptions,
    pool: WorkerPool | None,
) -> list[FoldModels]:
    """Return the models of each of `problems` within `cost_model`, searched in `pool` with `run_options`.

    A search starts from `initial_population`, which is only refitted if `is_recalibration`. A fold that is
    stopped still has its linear models, so the errors are then too high, never too low.
    """
    if not problems:
        return []
    folds, is_out_of_time = [], False
    quiet_options = replace(run_options, checkpoint_path=None, resume=False, progress=SILENT)
    with run_options.progress.create_bar("cross-validating", len(problems)) as bar:
        for index, problem in enumerate(problems):
            options = _limit_time(quiet_options, 1 / (len(problems) - index))
            is_out_of_time |= options.get_remaining_seconds() == 0
            folds.append(
                _search_fold(problem, cost_model, initial_population, is_recalibration, options, pool)
            )
            bar.update()
    if (run_options.is_stopped or is_out_of_time) and not is_recalibration:
        run_options.progress.log_message("cross-validation ended early, so it overstates the error")
    return folds


def _search_fold(
    problem: Problem,
    cost_model: CostModel,
    initial_population: list[System],
    is_recalibration: bool,
    run_options: RunOptions,
    pool: WorkerPool | None,
) -> FoldModels:
    provenance = problem.provenance
    space = problem.build_space(cost_model.coefficients)
    compiler = CandidateCompiler(problem, space, cost_model)
    if provenance.method == "paper":
        from evolith.modular.paper import common

        provenance = msgspec.structs.replace(provenance, effort=_FOLD_EFFORT * provenance.effort)
        return FoldModels(compiler, common.search(problem, space, provenance, run_options)[0])
    if is_recalibration:
        candidates = adaptation.recalibrate_systems(problem, compiler, initial_population)
        return FoldModels(compiler, [c.evaluated.system for c in candidates if c])
    search = Search(problem, space, provenance.seed, initial_population)
    state = run_search(search, compiler, provenance, run_options, pool, _FOLD_EFFORT)
    samples = search.get_samples(state)
    systems = [
        *state.compute_pareto_front(),
        *initialization.fit_linear_systems(space, samples, state.budget),
    ]
    if len(problem.search_rows) > MAX_REFINEMENT_ROWS:
        samples = problem.build_samples(problem.sample_windows(problem.search_rows, 2 * MAX_REFINEMENT_ROWS))
    return FoldModels(compiler, systems, samples)
