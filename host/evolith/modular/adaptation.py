"""Warm starts: adapting a previous model to new data."""

from copy import replace

import numpy as np

from evolith.model import Model
from evolith.modular.candidates import Candidate, CandidateCompiler
from evolith.modular.features import WarmStart
from evolith.modular.genome import read_genome
from evolith.modular.problem import Problem
from evolith.modular.samples import Samples
from evolith.modular.search import MAX_REFINEMENT_ROWS
from evolith.modular.systems import System
from evolith.modular.training import Trainer

# With fewer rows per weight than this, a new search would be less accurate than a refit of the old structure.
_MIN_ROWS_PER_WEIGHT = 6


def create_warm_start(previous_model: Model) -> WarmStart:
    """Return the column formats and standardization to keep from `previous_model`."""
    return WarmStart(previous_model, read_genome(previous_model, previous_model.design).standardization)


def read_initial_population(previous_model: Model) -> list[System]:
    """Return the cheaper systems on the Pareto front of `previous_model`, then its own system."""
    saved_system = read_genome(previous_model, previous_model.design).system
    pareto_systems = [read_genome(previous_model, point.design).system for point in previous_model.front]
    return [
        *(system for system in pareto_systems if system.instructions < saved_system.instructions),
        saved_system,
    ]


def has_too_few_rows(problem: Problem, systems: list[System]) -> bool:
    """Return whether `problem` has too few rows for a search that starts from the last of `systems`."""
    measured_count = int(np.count_nonzero(problem.search_rows >= problem.dataset.rehearsal_row_count))
    return measured_count < _MIN_ROWS_PER_WEIGHT * len(systems[-1].network.trainable_edges)


def recalibrate_systems(
    problem: Problem, compiler: CandidateCompiler, systems: list[System]
) -> list[Candidate | None]:
    """Refit `systems` to `problem` without changing their structure, and compile them with `compiler`.

    Weight decay is centered on the old weights, so they move only as far as the new rows justify.
    """
    search_samples, final_samples = (
        problem.build_samples(problem.sample_windows(rows, MAX_REFINEMENT_ROWS))
        for rows in (problem.search_rows, problem.final_rows)
    )

    def refit_with_prior(system: System, samples: Samples) -> System:
        network = system.network
        hyperparameters = replace(
            system.hyperparameters,
            decays=np.append(np.full(len(system.hyperparameters.decays) - 1, 10.0), 1e-6),
            anchor=network.weight[network.trainable_edges],
        )
        fit = Trainer(samples).train_with_evidence_updates(network, hyperparameters, rounds=6)
        return replace(
            system,
            network=fit.network,
            error=system.error + fit.forward_pass.squared_error / samples.targets.size,
        )

    return [
        compiler.compile_within_budget(
            refit_with_prior(system, search_samples),
            search_samples,
            lambda evaluated: refit_with_prior(evaluated, final_samples),
        )
        for system in systems
    ]
