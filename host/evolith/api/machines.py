"""The part of `evolve` that handles counters and state machines."""

import os
import re
from pathlib import Path

import msgspec

from evolith.api.sources import select_read_options
from evolith.data.fsm.reader import read_machine
from evolith.errors import EvolithError, require
from evolith.execution import RunOptions
from evolith.model import CostModel, Evaluation, Machine, Model, Provenance
from evolith.options import EvolveOptions

_MAX_COUNTER_BITS = 256


def evolve_if_machine(
    options: EvolveOptions, task_name: str, provenance: Provenance, run_options: RunOptions
) -> Model | None:
    """Evolve the counter `task_name` or the state machine in `options`, or return None if it has data.

    `provenance` and `run_options` are passed to the search.
    """
    counter, machine = re.fullmatch(r"counter(\d{1,9})", task_name), options.sources[0]
    has_table_options = bool(options.table_option_names)
    if not has_table_options and isinstance(machine, str | os.PathLike) and Path(machine).is_file():
        machine = read_machine(Path(machine), select_read_options(options), run_options.progress)
    if not counter and not isinstance(machine, Machine):
        return None
    require(
        not has_table_options,
        f"a state machine has no columns and cannot be adapted; remove {options.format_table_options()}",
    )
    source_count = len(options.sources)
    require(source_count == 1, f"give one state machine at a time, got {source_count} sources")
    if options.unspecified and isinstance(machine, Machine):
        machine = msgspec.structs.replace(machine, unspecified=options.unspecified)
    from evolith.jit import announce_compilation

    with announce_compilation(run_options.progress):
        return _run_machine_search(int(counter[1]) if counter else machine, provenance, run_options)


def _run_machine_search(machine: int | Machine, provenance: Provenance, run_options: RunOptions) -> Model:
    """Evolve `machine`, which is a specification or the bit count of a counter."""
    if isinstance(machine, Machine):
        from evolith.subnets.guard import add_none_symbols

        add_none_symbols(machine)  # raises before the search if a port has no capacity for the symbol
    if provenance.method == "paper":
        from evolith.subnets.paper import evolution

        return evolution.evolve_by_paper_method(machine, provenance, run_options)
    if isinstance(machine, int):
        require(
            1 <= machine <= _MAX_COUNTER_BITS,
            f"a counter must have 1 to {_MAX_COUNTER_BITS} bits, got {machine}",
        )
        run_options.progress.log_message(f"evolving {machine} flip-flop subnets")
        from evolith.subnets.counter import evolve_counter

        return evolve_counter(machine, provenance.seed)
    run_options.progress.log_message(
        f"a machine of {len(machine.states):,} states and {len(machine.transitions):,} transitions, "
        f"which starts in {machine.states[0]}"
    )
    from evolith.subnets.evolution import evolve_machine

    return evolve_machine(machine, provenance, run_options)


def enforce_budget(model: Model, cost_model: CostModel) -> Model:
    """Return `model` with its cost under `cost_model`, or raise `EvolithError` if that exceeds the budget.

    A state machine must be exact, so it cannot trade accuracy for cost.
    """
    cost, limit = cost_model.measure_cost(model), cost_model.budget
    if cost_model.compute_utilization(cost) > 1:
        raise EvolithError(
            f"the exact network takes {cost.instructions:,} instructions or clocks and {cost.flash_bytes:,} "
            f"bytes on the {cost_model.name}, which is over the budget of {limit.instructions:,} and "
            f"{limit.flash_bytes:,}; try more `effort`, or another `optimize`"
        )
    timing = cost_model.measure_timing(model) if cost_model.measure_timing else None
    return msgspec.structs.replace(
        model, evaluation=Evaluation(cost_model.name, cost_model.optimize, cost, timing=timing)
    )
