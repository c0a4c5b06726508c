"""From the Pareto front to integer models: lowered, measured, and pruned until they fit the budget."""

import contextlib
from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evolith.arrays import Floats
from evolith.errors import InputError
from evolith.model import Cost, CostModel, Model, Status
from evolith.model.monotonicity import prove_monotonicity
from evolith.modular import pruning
from evolith.modular.minimax import minimize_largest_error
from evolith.modular.problem import Problem
from evolith.modular.rollouts import RolloutWindows
from evolith.modular.samples import ForwardPass, Samples
from evolith.modular.space import SearchSpace
from evolith.modular.systems import System
from evolith.modular.training import Trainer

_MIN_COST_RATIO = 1.3
_CALIBRATION_ROW_COUNT = 2_000
# The largest error is in a few rows, which a small draw would miss.
_MAX_ERROR_ROW_COUNT = 30_000


@dataclass(frozen=True)
class LoweredSystem:
    """A system with its integer model."""

    system: System
    model: Model
    error: float
    """The system's expected error, plus the quantization error. For "max-error", the largest one squared."""


class Candidate(NamedTuple):
    """A compiled point of the Pareto front."""

    evaluated: LoweredSystem
    """The version from before the refit on the held-out rows, on which accuracy is reported."""
    final: LoweredSystem
    cost: Cost


def subsample_pareto_front(pareto_front: Sequence[System]) -> list[System]:
    """Return points of `pareto_front` that differ enough in cost, and the three most accurate ones.

    The selected model is usually among those three.
    """
    selected = [pareto_front[-1]]
    for system in reversed(pareto_front[:-1]):
        if len(selected) < 3 or system.instructions * _MIN_COST_RATIO < selected[-1].instructions:
            selected.append(system)
    return selected[::-1]


def predict_windows(model: Model, problem: Problem, windows: RolloutWindows) -> tuple[Floats, bool]:
    """Return the predictions of `model` for `windows` of `problem`, and whether an output was clamped.

    The predictions are [scored sample, target], in the user's units.
    """
    outputs, status = model.predictor.forecast(
        problem.features.batch, windows.first_rows, windows.step_count, last_only=windows.last_only
    )
    values = model.predictor.decode_outputs(outputs.transpose(0, 2, 1).reshape(len(outputs), -1))
    return values, bool((status & Status.OUTPUT_CLAMPED).any())


class CandidateCompiler:
    """Lowers systems to integer models and measures their cost."""

    def __init__(self, problem: Problem, space: SearchSpace, cost_model: CostModel) -> None:
        """Compile systems of `space` for the data of `problem` and the limits of `cost_model`."""
        self._problem, self._space, self.cost_model = problem, space, cost_model
        self._calibration_windows = problem.sample_windows(problem.search_rows, _CALIBRATION_ROW_COUNT)
        self._calibration_samples = problem.build_samples(self._calibration_windows)

    def lower_system(self, system: System) -> LoweredSystem | None:
        """Return `system` with its integer model, or None if that overflows or is not proved monotonic."""
        problem, forward_pass = self._problem, ForwardPass(system.network, self._calibration_samples)
        float_values = problem.features.to_user_units(forward_pass.predictions)
        stds = np.array([output.std for output in problem.features.output_formats])
        best = None
        # Clamps cost instructions, so `headroom` is reduced only while the quantization error matters.
        for headroom in (65_536, 1_024, 64, 8):
            try:
                model = problem.build_model(system, forward_pass, headroom)
            except InputError, OverflowError:
                continue
            if any(result.failure for result in prove_monotonicity(model, problem.provenance.monotonic)):
                continue
            values, is_clamped = predict_windows(model, problem, self._calibration_windows)
            quantization_error = float(np.mean(((values - float_values) / stds) ** 2))
            error = (system.error + quantization_error) * (
                4 if is_clamped and forward_pass.samples.rollout else 1
            )
            if best is None or error < 0.99 * best.error:
                best = LoweredSystem(system, model, error)
            if quantization_error < 0.03 * system.error:
                break
        if best and problem.provenance.metric == "max-error":
            return replace(best, error=self._estimate_largest_error(best, stds))
        return best

    def _estimate_largest_error(self, lowered: LoweredSystem, stds: Floats) -> float:
        """Return the largest squared error to expect of `lowered`, in units of the targets' `stds`.

        It is that of the search rows, times the ratio of the expected mean squared error to theirs.
        """
        problem = self._problem
        windows = problem.sample_windows(problem.search_rows, _MAX_ERROR_ROW_COUNT)
        targets = problem.dataset.targets[windows.scored_rows.ravel()]
        errors = np.square((predict_windows(lowered.model, problem, windows)[0] - targets) / stds)
        return max(float(errors.max() * max(lowered.error / (errors.mean() + 1e-30), 1)), lowered.error)

    def compile_unchanged(self, system: System) -> Candidate | None:
        """Lower and measure `system` without training it. Return None if it cannot be lowered."""
        lowered = self.lower_system(system)
        return Candidate(lowered, lowered, self.cost_model.measure_cost(lowered.model)) if lowered else None

    def compile_within_budget(
        self, system: System, samples: Samples, refit: Callable[[System], System]
    ) -> Candidate | None:
        """Prune `system` on `samples` until its measured cost is within the limit, or return None.

        `refit` gives the final weights of each pruned version.
        """
        with np.errstate(all="ignore"), contextlib.suppress(FloatingPointError):
            return self._prune_to_budget(system, samples, refit)
        return None

    def _prune_to_budget(
        self, system: System, samples: Samples, refit: Callable[[System], System]
    ) -> Candidate | None:
        trainer, rng = Trainer(samples), np.random.default_rng(0)
        while (evaluated := self.lower_system(system)) and (final := self.lower_system(refit(system))):
            cost = self.cost_model.measure_cost(final.model)
            utilization = self.cost_model.compute_utilization(cost)
            if utilization <= 1 or not system.network.fan_in.any():
                return Candidate(evaluated, final, cost)
            max_instructions = system.instructions / utilization
            while system.instructions > max_instructions and system.network.fan_in.any():
                fit = trainer.evaluate_network(system.network, system.hyperparameters)
                multiply_cost = self._space.cost_table.instructions.multiply
                count = 1 + int((system.instructions - max_instructions) / 2 / multiply_cost)
                pruned = [pruning.prune_edges(fit, rng, count), pruning.prune_signal(fit, rng)]
                children = [
                    System.from_fit(
                        trainer.train_network(n.canonicalize_graph(), system.hyperparameters, 8), self._space
                    )
                    for n in pruned
                ]
                system = min(children, key=lambda child: _compute_error_per_saving(system, child))
            if samples.objective.metric == "max-error":
                system = retrain_system(system, samples)
        return None


def _compute_error_per_saving(parent: System, child: System) -> float:
    saving = parent.instructions - child.instructions
    return (child.error - parent.error) / saving if saving > 0 else 1e9 + len(child.network.weight)


def retrain_system(system: System, samples: Samples, max_steps: int = 12) -> System:
    """Return `system` with the same structure and score, trained on `samples` for up to `max_steps`.

    Unless `max_steps` is 0, the result minimizes the metric of the samples' objective.
    """
    with np.errstate(all="ignore"), contextlib.suppress(FloatingPointError):
        fit = Trainer(samples).train_network(system.network, system.hyperparameters, max_steps)
        system = replace(system, network=fit.network)
        if max_steps and samples.objective.metric == "max-error":
            return replace(system, network=minimize_largest_error(fit.network, fit.hyperparameters, samples))
    return system
