"""Scored systems, and the population that keeps the best one in each niche of cost."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np

from evolith.arrays import Flags, Floats
from evolith.modular.space import SearchSpace
from evolith.modular.training import Fit, Hyperparameters
from evolith.network.graph import GAUSSIAN, MODULE, SQUARE, TANH, Network
from evolith.network.kernels import GAUSSIAN_SATURATION, TANH_SATURATION
from evolith.quantization.scales import TABLE_ENTRIES

_NICHE_COST_RATIO = 1.1
# A unit's table is interpolated if its steps would add more than this fraction to the squared error.
_MAX_TABLE_NOISE_FRACTION = 0.004
# Typical data use about this many of an int16's codes. The rest are headroom for extreme inputs.
_TYPICAL_CODE_COUNT = 5_000
_TABLE_STEP = np.zeros(GAUSSIAN + 2)
_TABLE_STEP[[TANH, GAUSSIAN]] = np.array([2 * TANH_SATURATION, GAUSSIAN_SATURATION]) / (TABLE_ENTRIES - 1)


class Budget(NamedTuple):
    """The maximum estimated cost of a system."""

    instructions: float
    flash_bytes: float

    def expand_to_fit(self, system: System) -> Budget:
        """Return the smallest budget that covers both this one and `system`."""
        return Budget(max(self.instructions, system.instructions), max(self.flash_bytes, system.flash_bytes))


class System(msgspec.Struct, frozen=True):
    """A trained network with its expected error and estimated cost. Explicit field names are stored keys."""

    network: Network
    hyperparameters: Hyperparameters = msgspec.field(name="tuning")
    is_interpolated: Flags = msgspec.field(name="interpolated")
    """For each signal, whether the device interpolates its table."""
    error: float
    """The mean squared error to expect on the device, in standardized units."""
    instructions: float
    flash_bytes: float

    @staticmethod
    def from_fit(fit: Fit, space: SearchSpace) -> System:
        """Score `fit`, adding its quantization noise to its error, with the cost estimate of `space`."""
        network = fit.network
        gradients = fit.forward_pass.output_gradients.reshape(len(fit.forward_pass.output_gradients), -1)
        gains = np.append(
            np.zeros(network.first_node), np.einsum("ij,ij->i", gradients, gradients) / gradients.shape[1]
        )
        # Rounding to steps of size s adds a variance of s**2 / 12.
        noise = gains * _TABLE_STEP[network.kind] ** 2 / 12
        is_interpolated = noise > _MAX_TABLE_NOISE_FRACTION * fit.expected_error
        error = fit.expected_error + float(
            noise[~is_interpolated].sum() + gains @ _compute_squared_steps(fit) / 12
        )
        return System(
            network,
            fit.update_hyperparameters(),
            is_interpolated,
            error,
            *space.estimate_cost(network, int(is_interpolated.sum())),
        )

    def compute_utilization(self, budget: Budget) -> float:
        """Return the largest fraction of a limit of `budget` that the system uses."""
        return max(self.instructions / budget.instructions, self.flash_bytes / budget.flash_bytes)


def _compute_squared_steps(fit: Fit) -> Floats:
    """Return the squared quantization step of each sum of `fit` that the device rounds to 16 bits.

    Without this term, the search would favor large squares that nearly cancel, which lose precision in
    integers.
    """
    network, values = fit.network, fit.forward_pass.values
    sizes = np.zeros(len(network.layer))
    squares, modules = np.flatnonzero(network.kind == SQUARE), network.select_signals(MODULE)
    sizes[squares] = values[squares - network.first_node].max(axis=1)
    sizes[modules] = np.square(values[modules - network.first_node]).max(axis=1)
    return sizes / _TYPICAL_CODE_COUNT**2


class Population:
    """An archive of the best system in each logarithmic niche of cost."""

    def __init__(self, budget: Budget, systems: Iterable[System] = ()) -> None:
        """Start with the best of `systems` that fit `budget`."""
        self.budget = budget
        self._niches: dict[int, System] = {}
        for system in systems:
            self.add_system(system)

    def add_system(self, system: System) -> bool:
        """Keep `system` if it is the best in its niche. Return whether no member dominates it."""
        if system.compute_utilization(self.budget) > 1 or not math.isfinite(system.error):
            return False
        is_nondominated = all(
            s.error > system.error for s in self._niches.values() if s.instructions <= system.instructions
        )
        niche = int(math.log(self.budget.instructions / system.instructions, _NICHE_COST_RATIO))
        incumbent = self._niches.get(niche)
        if (
            incumbent is None
            or system.error * (system.instructions / incumbent.instructions) ** 0.1 < incumbent.error
        ):
            self._niches[niche] = system
        return is_nondominated

    def compute_pareto_front(self) -> list[System]:
        """Return the systems that are more accurate than every cheaper one, cheapest first."""
        pareto_front: list[System] = []
        for system in sorted(self._niches.values(), key=lambda system: system.instructions):
            if not pareto_front or system.error < pareto_front[-1].error:
                pareto_front.append(system)
        return pareto_front
