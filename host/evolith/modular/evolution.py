"""From a dataset to a model: run the search, compile the candidates and select one."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec

from evolith.data.dataset import Dataset
from evolith.execution import RunOptions, open_worker_pool
from evolith.jit import announce_compilation
from evolith.model import (
    CostModel,
    Dynamics,
    Evaluation,
    Model,
    ParetoPoint,
    Provenance,
    SearchHistory,
    Timing,
)
from evolith.modular import adaptation, cross_validation, distillation, initialization, monotonic, rehearsal
from evolith.modular.candidates import Candidate, CandidateCompiler, retrain_system, subsample_pareto_front
from evolith.modular.epochs import run_search
from evolith.modular.genome import build_design
from evolith.modular.holdout import HoldoutEvaluator
from evolith.modular.problem import Problem
from evolith.modular.search import MAX_ISLAND_COUNT, MAX_REFINEMENT_ROWS, Search, SearchState
from evolith.modular.selection import drop_unjustified_candidates, select_candidate, select_pareto_front
from evolith.modular.systems import System
from evolith.modular.training import use_single_thread

_MAX_FINAL_FIT_ROWS = 60_000


def evolve_model(
    dataset: Dataset,
    dynamics: Dynamics,
    cost_model: CostModel,
    provenance: Provenance,
    run_options: RunOptions,
    previous: Model | None = None,
    hold_out: bool = True,
) -> Model:
    """Return a model of `dataset` with `dynamics`, within the limits of `cost_model`.

    `provenance` gives the method, seed and effort, and `run_options` the workers, deadline and progress.
    `previous` is a model to adapt. If `hold_out`, rows are held out even when there is no test set.
    """
    if previous and provenance.rehearse:
        dataset = rehearsal.prepend_rehearsal_rows(dataset, previous, provenance.seed)
    with use_single_thread(), announce_compilation(run_options.progress):
        problem = Problem(
            dataset,
            dynamics,
            provenance.seed,
            hold_out,
            adaptation.create_warm_start(previous) if previous else None,
            provenance,
        )
        if glitch_count := problem.features.glitch_count:
            run_options.progress.log_message(
                f"glitches: {glitch_count:,} rows with an isolated extreme value are not fitted"
            )
        space = problem.build_space(cost_model.coefficients)
        compiler = CandidateCompiler(problem, space, cost_model)
        initial_population = adaptation.read_initial_population(previous) if previous else []
        is_recalibration = (
            provenance.method == "default"
            and bool(initial_population)
            and adaptation.has_too_few_rows(problem, initial_population)
            and monotonic.is_feasible(initial_population[-1].network, problem.objective.directions)
        )
        fold_problems = problem.build_fold_problems()
        search_options = cross_validation.reserve_time(run_options, len(fold_problems))
        history: SearchHistory = ()
        with open_worker_pool(run_options, MAX_ISLAND_COUNT) as pool:
            if provenance.method == "paper":
                from evolith.modular.paper import common

                systems, history = common.search(problem, space, provenance, search_options)
            elif not is_recalibration:
                search = Search(problem, space, provenance.seed, initial_population)
                state = run_search(search, compiler, provenance, search_options, pool)
            folds = cross_validation.search_folds(
                fold_problems, cost_model, initial_population, is_recalibration, run_options, pool
            )
        if provenance.method == "paper":
            candidates = list(map(compiler.compile_unchanged, subsample_pareto_front(systems)))
        elif is_recalibration:
            candidates = adaptation.recalibrate_systems(problem, compiler, initial_population)
        else:
            candidates, history = _compile_candidates(search, state, compiler, run_options), state.history
            candidates = drop_unjustified_candidates(problem, compiler, candidates)

        pareto_front = select_pareto_front(problem, compiler, candidates)
        timings = _measure_timings(
            [final.model.with_synthetic_vectors() for _, final, _ in pareto_front], cost_model, run_options
        )
        evaluator = HoldoutEvaluator(fold_problems or [problem], previous)
        is_refitted = provenance.method == "default" and len(problem.final_rows) > len(problem.search_rows)
        points = []
        for (evaluated, final, cost), timing in zip(pareto_front, timings, strict=True):
            accuracy, residuals = evaluator.evaluate_models(
                [fold.match_system(final.system) for fold in folds] or [evaluated]
            )
            evaluation = Evaluation(
                cost_model.name,
                cost_model.optimize,
                cost,
                accuracy,
                problem.holdout_method if accuracy else None,
                is_refitted or bool(folds),
                timing,
                residuals,
                folds=len(folds),
                held_out_units=evaluator.unit_count,
                training_rows=int((problem.final_rows >= dataset.rehearsal_row_count).sum()),
                glitch_rows=glitch_count,
                retention=rehearsal.measure_retention(previous, final.model, dataset) if previous else (),
            )
            design = build_design(final.system, problem, space, merged=provenance.method == "default")
            points.append(ParetoPoint(final.model.hash, final.model.program, design, evaluation))
    model = msgspec.structs.replace(
        pareto_front[0].final.model,
        origin=provenance,
        evaluation=points[0].evaluation,
        front=tuple(points),
        history=history,
    )
    return model.pick(select_candidate(problem, pareto_front, timings) + 1)


def _measure_timings(
    models: list[Model], cost_model: CostModel, run_options: RunOptions
) -> list[Timing | None]:
    if cost_model.measure_timing is None or run_options.is_stopped:
        return [None] * len(models)
    timings: list[Timing | None] = []
    with run_options.progress.create_bar(
        f"timing the candidates on the {cost_model.name}", len(models)
    ) as bar:
        for model in models:
            timings.append(cost_model.measure_timing(model))
            bar.update()
    return timings


def _compile_candidates(
    search: Search, state: SearchState, compiler: CandidateCompiler, run_options: RunOptions
) -> list[Candidate | None]:
    problem, samples = search.problem, search.get_samples(state)
    max_count = (
        MAX_REFINEMENT_ROWS
        if run_options.is_stopped
        else _MAX_FINAL_FIT_ROWS // len(problem.features.outputs)
    )
    has_extra_rows = len(problem.search_rows) > MAX_REFINEMENT_ROWS
    search_samples = (
        problem.build_samples(problem.sample_windows(problem.search_rows, max_count))
        if has_extra_rows
        else samples
    )
    final_samples = problem.build_samples(problem.sample_windows(problem.final_rows, max_count))
    needs_refit = len(problem.final_rows) > len(problem.search_rows)
    if needs_refit and samples.irreducible_error:
        ensemble = [retrain_system(member, final_samples) for member in state.ensemble]
        final_samples = distillation.build_distillation_set(final_samples, ensemble, seed=0)

    def compile_system(system: System) -> Candidate | None:
        refit = partial(retrain_system, samples=final_samples, max_steps=12 * needs_refit)
        candidate = compiler.compile_within_budget(retrain_system(system, search_samples), samples, refit)
        bar.update()
        return candidate

    pareto_front = [
        *subsample_pareto_front(state.compute_pareto_front()),
        *initialization.fit_linear_systems(search.space, samples, state.budget),
    ]
    with run_options.progress.create_bar("measuring the candidates", len(pareto_front)) as bar:
        with ThreadPoolExecutor(run_options.worker_count) as pool:
            return list(pool.map(compile_system, pareto_front))
