"""The epoch loop of a search, with progress, cancellation and checkpoints."""

from copy import replace
from functools import partial

from evolith.errors import WorkerError
from evolith.execution import RunOptions, WorkerPool, run_jobs
from evolith.model import CostModel, Provenance
from evolith.modular.candidates import CandidateCompiler
from evolith.modular.checkpoint import Checkpoint
from evolith.modular.island import run_epoch
from evolith.modular.search import Search, SearchPlan, SearchState
from evolith.modular.systems import Budget

# The maximum cost of a network, in units of one multiply: without a budget, and with any budget.
_DEFAULT_MAX_MULTIPLIES = 750
_MAX_MULTIPLIES = 3_000
# The work of a search with `_DEFAULT_MAX_MULTIPLIES` at an effort of 1.
_BASE_WORK = 40.0
_ROWS_FOR_FULL_WORK = 400
# With less work than this, a search often finds no nonlinear system.
_MIN_SHORTENED_WORK = 0.4


def _get_remaining_worker_seconds(run_options: RunOptions) -> float | None:
    seconds = run_options.get_remaining_seconds()
    return None if seconds is None else seconds * min(run_options.worker_count, 4)


def run_search(
    search: Search,
    compiler: CandidateCompiler,
    provenance: Provenance,
    run_options: RunOptions,
    pool: WorkerPool | None,
    work_fraction: float = 1.0,
) -> SearchState:
    """Run `search` until it ends or is stopped, and return its last state.

    `compiler` calibrates the budget, `provenance` gives the effort and the limits, and `run_options` the
    deadline and the checkpoint. The jobs run in `pool`, if there is one. `work_fraction` shortens the
    search, unless it is already brief.
    """
    cost_model, progress = compiler.cost_model, run_options.progress
    multiply_cost = cost_model.coefficients.instructions.multiply
    max_multiplies = min(
        cost_model.budget.instructions / multiply_cost,
        _MAX_MULTIPLIES if provenance.max_instructions else _DEFAULT_MAX_MULTIPLIES,
    )
    work = _BASE_WORK * provenance.effort * (max_multiplies / _DEFAULT_MAX_MULTIPLIES) ** 0.35
    work *= min(len(search.problem.search_rows) / _ROWS_FOR_FULL_WORK, 1)
    work = max(work * work_fraction, min(work, _MIN_SHORTENED_WORK))
    options = [provenance, cost_model.name, cost_model.optimize, cost_model.coefficients]
    checkpoint = run_options.checkpoint_path and Checkpoint.from_problem(
        run_options.checkpoint_path, search.problem, options
    )
    state = checkpoint.load() if checkpoint and run_options.resume else None
    if run_options.resume:
        progress.log_message(
            f"resuming at {state.progress:.0%}" if state else "nothing to resume; starting a new search"
        )

    with progress.create_bar("evolving", 1.0) as bar:
        plan = SearchPlan.from_work(
            work if (seconds := _get_remaining_worker_seconds(run_options)) is None else seconds
        )
        state = state or search.create_initial_state(
            plan, Budget(max_multiplies * multiply_cost, cost_model.budget.flash_bytes)
        )
        plan = state.plan
        if plan.island_count == 1 and not run_options.scheduler:
            pool = None
        while state.epoch < plan.epoch_count and not run_options.is_stopped:
            bar.update(state.progress - bar.n)
            if (seconds := _get_remaining_worker_seconds(run_options)) is not None:
                if not seconds:
                    break
                work = seconds / (1 - state.progress)
            if state.is_at_exploration_end:
                state = _calibrate_budget(state, compiler, cost_model)
            epoch_fraction = plan.compute_progress(state.epoch + 1) - state.progress
            next_state, jobs = search.plan_epoch(
                state, work * epoch_fraction, use_wall_clock=seconds is not None
            )
            advance_bar = partial(bar.update, 0.999 * epoch_fraction / len(jobs))
            try:
                pareto_fronts = run_jobs(pool, run_epoch, jobs, run_options.stop, advance_bar)
            except WorkerError as error:
                run_options.failures.append(error)
                break
            if pareto_fronts is None:
                break
            state = next_state.with_pareto_fronts(pareto_fronts)
            if checkpoint:
                checkpoint.save(state)
            bar.set_postfix_str(f"NRMSE near {state.history[-1][1]:.2g}", refresh=False)
    return state


def _calibrate_budget(state: SearchState, compiler: CandidateCompiler, cost_model: CostModel) -> SearchState:
    """If a limit is nearly reached, scale the budget by the best system's estimated / measured cost."""
    pareto_front = state.compute_pareto_front()
    lowered = compiler.lower_system(pareto_front[-1])
    if lowered is None or pareto_front[-1].compute_utilization(Budget(*cost_model.budget)) < 0.5:
        return state
    estimates = pareto_front[-1].instructions, pareto_front[-1].flash_bytes
    cost = cost_model.measure_cost(lowered.model)
    budget = [
        limit * estimate / measured if estimate > limit / 2 else old_limit
        for old_limit, limit, estimate, measured in zip(
            state.budget, cost_model.budget, estimates, cost, strict=True
        )
    ]
    return replace(state, budget=Budget(*budget).expand_to_fit(pareto_front[0]))
