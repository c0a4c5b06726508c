"""Which compiled candidates form the Pareto front, and which of them is saved."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evolith.arrays import Floats
from evolith.errors import EvolithError
from evolith.model import Timing
from evolith.modular.candidates import Candidate, CandidateCompiler, predict_windows
from evolith.modular.problem import Problem
from evolith.modular.samples import Samples
from evolith.modular.search import MAX_REFINEMENT_ROWS
from evolith.modular.training import Trainer
from evolith.network.graph import CONSTANT_SIGNAL

# The selected model minimizes `squared_error * cost**exponent`. At the knee of the Pareto front, twice the
# cost reduces the RMSE by 5%.
_KNEE_EXPONENT = 0.15
_TIE_BREAK_EXPONENT = 0.01
# A timer may report zero ticks.
_MIN_STEP_SECONDS = 1e-7
# A squared error below this is smaller than the quantization noise of 16-bit inputs and outputs.
_ERROR_FLOOR = 1e-7
# With fewer held-out rows than this, their error is too uncertain to decide between two candidates.
_MIN_HELD_OUT_ROWS = 30
# Errors of adjacent rows are correlated, so a standard error is computed from the means of this many blocks.
_BLOCK_COUNT = 30
# A squared error below this fraction of another is a gain, however few rows account for it.
_DECISIVE_ERROR_RATIO = 0.25
# A worst error rests on one row, so its square must fall below this fraction of another to be a gain.
_MAX_ERROR_RATIO = 0.8
_CONSTANT, _LINEAR, _NONLINEAR = range(3)
# The search tries far more nonlinear structures than linear ones, so their gain must be clearer.
_REQUIRED_STANDARD_ERRORS = {_CONSTANT: 0.0, _LINEAR: 1.0, _NONLINEAR: 2.0}


class _Evidence(NamedTuple):
    """The squared errors of a candidate, in standardized units."""

    expected_error: float
    """The cross-validated error on the search rows, with the penalty for selecting each weight."""
    search_errors: Floats
    held_out_errors: Floats
    """Empty if only test rows are held out, or too few rows."""
    redundancy: float
    """The number of search rows that are equivalent to one independent row."""


def drop_unjustified_candidates(
    problem: Problem, compiler: CandidateCompiler, candidates: Sequence[Candidate | None]
) -> list[Candidate | None]:
    """Return `candidates` without those whose gain over a simpler class of model on `problem` may be noise.

    The classes are constant, linear and nonlinear. The best candidate of each class within the budget of
    `compiler` is the baseline for the next. A candidate that is only a cheaper alternative to it remains.
    """
    samples = problem.build_samples(problem.sample_windows(problem.search_rows, 4 * MAX_REFINEMENT_ROWS))
    kept: list[Candidate] = []
    for model_class in (_CONSTANT, _LINEAR, _NONLINEAR):
        members = [c for c in filter(None, candidates) if _classify_candidate(c) == model_class]
        affordable = [c for c in kept if compiler.cost_model.compute_utilization(c.cost) <= 1]
        if affordable:
            baseline = min(affordable, key=lambda candidate: candidate.final.error)
            baseline_evidence = _collect_evidence(problem, samples, baseline)
            members = [
                member
                for member in members
                if member.final.error > baseline.final.error
                or _is_gain_significant(
                    problem,
                    _collect_evidence(problem, samples, member),
                    baseline_evidence,
                    _REQUIRED_STANDARD_ERRORS[model_class],
                )
            ]
        kept += members
    return list(kept)


def _classify_candidate(candidate: Candidate) -> int:
    network = candidate.final.system.network
    if not network.is_linear:
        return _NONLINEAR
    return _LINEAR if (network.source != CONSTANT_SIGNAL).any() else _CONSTANT


def _collect_evidence(problem: Problem, samples: Samples, candidate: Candidate) -> _Evidence:
    """Score `candidate` on the measured targets of `samples`, and on held-out rows that are not test rows."""
    system = candidate.evaluated.system
    fit = Trainer(samples).evaluate_network(system.network, system.hyperparameters)
    try:
        expected_error = fit.expected_error
    except FloatingPointError:
        expected_error = np.inf
    search_errors = np.square(samples.targets - fit.forward_pass.predictions, dtype=np.float64).mean(axis=0)
    if rollout := samples.rollout:
        search_errors = search_errors.reshape(-1, rollout.window_count).T.ravel()
    held_out_errors = [np.zeros(0)]
    if problem.holdout_method not in (None, "test") and len(problem.held_out_rows) >= _MIN_HELD_OUT_ROWS:
        stds = np.array([output.std for output in problem.features.output_formats])
        for windows in problem.build_evaluation_windows(problem.held_out_rows):
            predictions = predict_windows(candidate.evaluated.model, problem, windows)[0]
            residuals = predictions - problem.dataset.targets[windows.scored_rows.ravel()]
            held_out_errors.append(np.square(residuals / stds).mean(axis=1))
    return _Evidence(expected_error, search_errors, np.concatenate(held_out_errors), samples.redundancy)


def _is_gain_significant(problem: Problem, candidate: _Evidence, baseline: _Evidence, margin: float) -> bool:
    """Return whether `candidate` beats `baseline` on `problem`, by `margin` standard errors."""
    if candidate.expected_error < _DECISIVE_ERROR_RATIO * baseline.expected_error:
        return True
    if problem.provenance.metric == "max-error":
        # The search has already minimized the worst error of its own rows, so other rows decide, if any.
        if len(candidate.held_out_errors):
            return bool(candidate.held_out_errors.max() < _MAX_ERROR_RATIO * baseline.held_out_errors.max())
        optimism = max(candidate.expected_error / max(candidate.search_errors.mean(), _ERROR_FLOOR), 1)
        return bool(
            optimism * candidate.search_errors.max() < _MAX_ERROR_RATIO * baseline.search_errors.max()
        )
    if len(gains := baseline.held_out_errors - candidate.held_out_errors):
        if gains.mean() <= 0:
            return False
        if gains.mean() > 2 * _estimate_standard_error(gains):
            return True
    gains = baseline.search_errors - candidate.search_errors
    # Repeated readings of one specimen need not be adjacent, so the blocks alone may miss their correlation.
    uncertainty = max(
        _estimate_standard_error(gains), gains.std() * math.sqrt(candidate.redundancy / len(gains))
    )
    return bool(baseline.expected_error - candidate.expected_error > margin * uncertainty)


def _estimate_standard_error(values: Floats) -> float:
    """Return the standard error of the mean of `values`, which may be correlated with their neighbors."""
    means = [block.mean() for block in np.array_split(values, min(_BLOCK_COUNT, len(values)))]
    return float(np.std(means) / np.sqrt(max(len(means) - 1, 1)))


def select_pareto_front(
    problem: Problem, compiler: CandidateCompiler, candidates: Sequence[Candidate | None]
) -> list[Candidate]:
    """Return the non-dominated `candidates` for `problem` within the budget of `compiler`, cheapest first."""
    cost_model = compiler.cost_model
    by_cost = sorted(filter(None, candidates), key=lambda candidate: (candidate.cost, candidate.final.error))
    pareto_front: list[Candidate] = []
    for candidate in by_cost:
        if cost_model.compute_utilization(candidate.cost) <= 1 and (
            not pareto_front or candidate.final.error < pareto_front[-1].final.error
        ):
            pareto_front.append(candidate)
    if not pareto_front:
        detail = "".join(
            f": the smallest takes {f.cost[0]} instructions and {f.cost[1]} bytes" for f in by_cost[:1]
        )
        raise EvolithError(f"no model fits the budget on the {cost_model.name}{detail}")
    return pareto_front


def select_candidate(
    problem: Problem, pareto_front: Sequence[Candidate], timings: Sequence[Timing | None]
) -> int:
    """Return the index in `pareto_front` of the model to save for `problem`, by any `timings`."""
    provenance = problem.provenance
    # On few rows, twice the cost must also reduce the squared error by more than its estimate's uncertainty.
    relative_uncertainty = math.sqrt(2 / len(problem.search_rows))
    exponent = max(_KNEE_EXPONENT, math.log2(1 + 2 * relative_uncertainty))
    if provenance.max_instructions or provenance.max_flash:
        exponent = _TIE_BREAK_EXPONENT
    objectives = [
        (final.error + _ERROR_FLOOR)
        * (max(timing.step_seconds, _MIN_STEP_SECONDS) if timing else cost.instructions) ** exponent
        for (_, final, cost), timing in zip(pareto_front, timings, strict=True)
    ]
    # The front is in order of accuracy, so a nonlinear model before a linear one is never the better one.
    classes = [_classify_candidate(candidate) for candidate in pareto_front]
    eligible = [
        index
        for index, model_class in enumerate(classes)
        if model_class != _NONLINEAR or _LINEAR not in classes[index:] or provenance.method == "paper"
    ]
    return min(eligible, key=objectives.__getitem__)
