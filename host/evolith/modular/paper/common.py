"""CoMMoN on a user's table or series: `method="paper"`."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator

from evolith.arrays import Indices
from evolith.errors import InputError
from evolith.execution import RunOptions
from evolith.model import Provenance, SearchHistory
from evolith.modular.duplicates import label_by_first_row
from evolith.modular.paper.coevolution import Coevolution, ScoredLearner, Settings
from evolith.modular.paper.structures import Module, Structure
from evolith.modular.problem import Problem
from evolith.modular.rollouts import RolloutWindows
from evolith.modular.samples import Samples
from evolith.modular.space import SearchSpace
from evolith.modular.systems import Budget, Population, System
from evolith.modular.training import Hyperparameters
from evolith.network.graph import CONSTANT_SIGNAL, GAUSSIAN, OUTPUT, Network

MAX_FEATURES = 24
_MAX_ROWS = 3_000
# `Settings.epochs` assumes the paper's training row count. Other tables get the same number of updates.
_PAPER_ROW_COUNT = 500
# The standard deviation of the paper's series, to which its learning rate is suited.
_PAPER_STD = 0.25
# The cost model is an estimate, and a system whose measured cost exceeds the budget must be pruned.
_USABLE_BUDGET_FRACTION = 0.9
_UNLIMITED = 1e9
_PUBLISHED_SETTINGS = Settings()


def search(
    problem: Problem,
    space: SearchSpace,
    provenance: Provenance,
    run_options: RunOptions,
    settings: Settings = _PUBLISHED_SETTINGS,
) -> tuple[list[System], SearchHistory]:
    """Return the Pareto front of all trained systems, cheapest first, and the history of the best error.

    The systems for `problem` are scored by validation error and by the cost model of `space`. `provenance`
    gives the seed, effort and budgets, `run_options` the time limit, and `settings` CoMMoN's hyperparameters.
    """
    horizon, free_run = problem.dynamics.default_mode
    if free_run or horizon > 1:
        option = "`free_run=True`" if free_run else f"`horizon={horizon}`"
        raise InputError(f"`method='paper'` trains only one step ahead, got {option}")
    if len(problem.search_rows) < 3:
        raise InputError(
            f"`method='paper'` needs at least 3 rows to train and to validate, got {len(problem.search_rows)}"
        )
    rng = np.random.default_rng(provenance.seed)
    ranked = np.argsort(-space.relevance[1:], kind="stable") + 1
    features = np.append(CONSTANT_SIGNAL, np.sort(ranked[:MAX_FEATURES]))
    if len(ranked) > MAX_FEATURES:
        run_options.progress.log_message(
            f"using the {MAX_FEATURES} features that correlate best with the targets"
        )
    training, validation = (
        _build_scaled_samples(problem, rows, features) for rows in split_rows(problem, rng)
    )
    limits = (provenance.max_instructions, provenance.max_flash)
    budget = Budget(*(_USABLE_BUDGET_FRACTION * (limit or _UNLIMITED) for limit in limits))

    def build_system(network: Network, error: float) -> System:
        gaussian = network.kind == GAUSSIAN
        cost = space.estimate_cost(network, int(gaussian.sum()))
        return System(network, Hyperparameters.create_default(), gaussian, error / _PAPER_STD**2, *cost)

    @cache
    def estimate_utilization(structure: Structure) -> float:
        network = _unscale_network(
            structure.build_network(np.ones(structure.parameter_count)), features, space
        )
        return build_system(network, 0).compute_utilization(budget)

    # Reduce the unit counts until a system that reads each feature once fits the budget.
    feature_groups = [
        tuple(part.tolist()) for part in np.array_split(np.arange(1, len(features)), settings.modules)
    ]
    while settings.units > 1:
        modules = tuple(Module(group, settings.units) for group in feature_groups if group)
        structure = Structure(len(features), modules, settings.combiner, len(training.targets))
        if estimate_utilization(structure) <= 1:
            break
        settings = replace(settings, units=settings.units - 1, combiner=max(settings.combiner - 1, 0))
    epochs = math.ceil(settings.epochs * _PAPER_ROW_COUNT / training.targets.shape[1])
    evolution = Coevolution(training, validation, replace(settings, epochs=epochs), rng, estimate_utilization)
    best, history = _run_coevolution(
        evolution, max(round(settings.generations * provenance.effort), 1), run_options
    )

    # The constant model is always included, so that any budget or early stop still gives a model.
    mean = build_system(
        Network.create_constant(len(ranked), len(training.targets)), float(np.mean(validation.targets**2))
    )
    systems = [build_system(_unscale_network(s.learner.network, features, space), s.error) for s in best]
    return Population(budget.expand_to_fit(mean), [mean, *systems]).compute_pareto_front(), history


def _run_coevolution(
    evolution: Coevolution, max_generations: int, run_options: RunOptions
) -> tuple[list[ScoredLearner], SearchHistory]:
    """Return the best score of each structure, and the history. A time limit overrides `max_generations`."""
    best: dict[Structure, ScoredLearner] = {}
    history = []
    time_limit, generation_count, completed_fraction = run_options.get_remaining_seconds(), 0, 0.0
    with run_options.progress.create_bar("evolving", 1.0) as bar:
        while completed_fraction < 1 and not run_options.stop.is_set():
            for scored in evolution.run_generation():
                structure = scored.learner.structure
                if scored.error < (best[structure].error if structure in best else math.inf):
                    best[structure] = scored
            generation_count, remaining_seconds = generation_count + 1, run_options.get_remaining_seconds()
            completed_fraction = (
                generation_count / max_generations
                if remaining_seconds is None
                else 1 - remaining_seconds / (time_limit or 1)
            )
            bar.update(0.999 * completed_fraction - bar.n)
            if best:
                min_mse = min(scored.error for scored in best.values())
                history.append((completed_fraction, math.sqrt(min_mse) / _PAPER_STD))
    return list(best.values()), tuple(history)


def split_rows(problem: Problem, rng: Generator) -> tuple[Indices, Indices]:
    """Split the search rows of `problem` into two thirds for training and one third for validation.

    Time-ordered rows are validated on the latest third; others are shuffled with `rng`, in whole units.
    """
    rows = problem.sample_windows(problem.search_rows, _MAX_ROWS).first_rows
    count = 2 * len(rows) // 3
    if problem.split.has_named_units or not problem.is_time_ordered:
        rows = rng.permutation(rows)
        units = label_by_first_row(problem.split.units[rows])
        order = np.argsort(units, kind="stable")
        rows, units = rows[order], units[order]
        if len(boundaries := np.flatnonzero(np.diff(units)) + 1):
            count = int(boundaries[np.abs(boundaries - count).argmin()])
    return rows[:count], rows[count:]


def _build_scaled_samples(problem: Problem, rows: Indices, features: Indices) -> Samples:
    samples = problem.build_samples(RolloutWindows(rows))
    scale = np.where(features == CONSTANT_SIGNAL, 1, _PAPER_STD).astype(np.float32)
    return Samples(samples.features[features] * scale[:, None], samples.targets * np.float32(_PAPER_STD))


def _unscale_network(network: Network, features: Indices, space: SearchSpace) -> Network:
    """Convert `network` from the selected, scaled `features` to all the standardized features of `space`."""
    unused_count = len(space.feature_column) - len(features)
    signals = np.append(features, np.arange(len(features), len(network.layer)) + unused_count)
    scale = np.where((network.source != CONSTANT_SIGNAL) & (network.source < len(features)), _PAPER_STD, 1.0)
    scale[network.layer[network.target] == OUTPUT] /= _PAPER_STD
    layer, kind = (np.pad(values, (unused_count, 0)) for values in (network.layer, network.kind))
    return Network(
        layer, kind, signals[network.source], signals[network.target], network.weight * scale
    ).canonicalize_graph()
