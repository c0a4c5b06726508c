"""The cost model through which a search sees its target."""

from collections.abc import Callable
from dataclasses import dataclass

from evolith.model.costs import Cost, CostTable
from evolith.model.metadata import OptimizeMode, Timing
from evolith.model.model import Model


@dataclass(frozen=True)
class CostModel:
    """A target's cost coefficients and budget in one optimize mode, and how to measure a model on it."""

    name: str
    optimize: OptimizeMode
    coefficients: CostTable
    budget: Cost
    measure_cost: Callable[[Model], Cost]
    measure_timing: Callable[[Model], Timing] | None = None
    """If set, the final candidates are compared by step time instead of by instruction count."""

    def compute_utilization(self, cost: Cost) -> float:
        """Return the larger of the fractions of the instruction and flash budgets that `cost` uses."""
        return max(cost.instructions / self.budget.instructions, cost.flash_bytes / self.budget.flash_bytes)
