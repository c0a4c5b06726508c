"""The FPGA cost model: "instructions" are the clocks of the schedule, and "flash" is memory."""

from evolith.model import Cost, CostCoefficients, CostTable, Model, OptimizeMode
from evolith_hdl.core import plan_core

_ZERO_COEFFICIENTS = CostCoefficients(*[0.0] * len(CostCoefficients._fields))

# The small core spends a clock and a word on each term, and its schedule fills most stall clocks.
_SMALL_CORE_COSTS = CostTable(
    _ZERO_COEFFICIENTS._replace(call=12, clamp=1, row=0.05, multiply=1, add=0.5, square=1, interpolation=1),
    _ZERO_COEFFICIENTS._replace(
        clamp=19,
        register=14,
        row=7,
        multiply=4,
        add=4,
        square=4,
        look_up=6,
        interpolation=14,
        table_entry=1.9,
    ),
)
# A pipeline's latency depends on its depth, which a linear cost model only approximates.
_FAST_CORE_COSTS = CostTable(
    _ZERO_COEFFICIENTS._replace(
        call=10, clamp=0.3, multiply=0.02, add=0.02, square=0.02, look_up=0.2, table_entry=0.005
    ),
    _ZERO_COEFFICIENTS._replace(call=40, look_up=190, table_entry=2.1),
)


def prices(optimize: OptimizeMode) -> CostTable:
    """Return the coefficients that estimate clocks and memory bytes for the core that `optimize` selects."""
    return _FAST_CORE_COSTS if optimize == "speed" else _SMALL_CORE_COSTS


def measure(model: Model, optimize: OptimizeMode) -> Cost:
    """Return the clocks of a step plus an observe, and the memory bytes, of `model` under `optimize`."""
    plan = plan_core(model, optimize)
    return Cost(plan.latency + plan.observe_clocks, -(-plan.memory_bits // 8))
