"""The cost model that a search uses for a board, limited by the user's budgets."""

import math
from dataclasses import replace
from functools import partial

from evolith.api.targets import get_target
from evolith.model import Cost, CostModel, OptimizeMode, Provenance


def create_cost_model(
    board: str,
    optimize: OptimizeMode | None,
    provenance: Provenance,
    *,
    timed: bool = False,
    port: str | None = None,
    reserve_gcc_margin: bool = True,
    progress: bool = False,
) -> CostModel:
    """Return the cost model of `board` in mode `optimize`, limited by the budgets in `provenance`.

    With `timed`, candidates are timed on the board at `port`, or on an emulated one, and `progress` shows
    the flashing. With `reserve_gcc_margin`, the budgets are reduced to allow for gcc's larger code.
    """
    target = get_target(board)
    cost_model = target.get_cost_model(optimize)
    optimize = cost_model.optimize
    fractions = target.compute_budget_fractions(optimize) if reserve_gcc_margin else (1, 1)
    budgets = (provenance.max_instructions, provenance.max_flash)
    limits = (
        min(math.ceil(budget * fraction), capacity) if budget else capacity
        for budget, fraction, capacity in zip(budgets, fractions, cost_model.budget, strict=True)
    )
    measure_timing = None
    if timed:
        from evolith.api.timing import measure_board_timing

        measure_timing = partial(
            measure_board_timing, board=target.name, port=port, optimize=optimize, progress=progress
        )
    return replace(cost_model, budget=Cost(*limits), measure_timing=measure_timing)
