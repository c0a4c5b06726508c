"""Use counts, liveness and operation counts of a program, shared by every back end and cost model."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, assert_never

from evolith.model.program import Program
from evolith.model.stages import Clamp, Distance, LookupTable, Relu, Stage, Sum, Threshold
from evolith.model.status import Status


class OperationCounts(NamedTuple):
    """The operations of one step. The fields are those of the cost coefficients, in the same order."""

    call: int = 0
    clamp: int = 0
    range_check: int = 0
    register: int = 0
    row: int = 0
    multiply: int = 0
    add: int = 0
    square: int = 0
    relu: int = 0
    look_up: int = 0
    interpolation: int = 0
    table_entry: int = 0


def map_slot_definitions(program: Program) -> dict[int, tuple[Stage, int]]:
    """Return, for each computed slot of `program` in order, its stage and its index in that stage."""
    return {
        first_slot + index: (stage, index)
        for first_slot, stage in program.enumerate_stages()
        for index in range(len(stage))
    }


def count_uses(program: Program) -> Counter[int]:
    """Return how often each slot of `program` is read by a stage, an output or a register."""
    use_counts = Counter(
        slot
        for stage in program.stages
        for index in range(len(stage))
        for slot in stage.get_input_slots(index)
    )
    use_counts.update([*program.outputs, *(register.next for register in program.registers)])
    return use_counts


def find_status_slots(program: Program) -> list[int]:
    """Return the slots of `program` that can set a status bit. They are live even if nothing reads them."""
    return [
        slot
        for slot, (stage, index) in map_slot_definitions(program).items()
        if isinstance(stage, Clamp)
        and stage.flag
        and not stage.limits[index].contains(program.ranges[stage.inputs[index]])
    ]


def find_range_checks(program: Program) -> dict[int, int]:
    """Map each slot of `program` that clamps an input to the slot that checks that input's training range.

    The check has limits within the clamp's and no reader, so a back end can fuse the two.
    """
    use_counts, clamps, checks = count_uses(program), {}, {}
    for slot, (stage, index) in map_slot_definitions(program).items():
        if isinstance(stage, Clamp) and (source := stage.inputs[index]) < program.input_count:
            if stage.flag == Status.INPUT_CLAMPED:
                clamps[source] = (slot, stage.limits[index])
            elif stage.flag == Status.OUTSIDE_TRAINING_RANGE and source in clamps and not use_counts[slot]:
                clamp_slot, limits = clamps[source]
                if program.input_range.contains(limits) and limits.contains(stage.limits[index]):
                    checks[clamp_slot] = slot
    return checks


def select_live_nodes[Node: Hashable](
    nodes: Sequence[Node], roots: Iterable[Node], get_operands: Callable[[Node], Iterable[Node]]
) -> list[Node]:
    """Return those of `nodes` that `roots` reach through `get_operands`.

    `nodes` are slots or a back end's own operations, in topological order. The result keeps that order.
    """
    live = set(roots)
    for node in reversed(nodes):
        if node in live:
            live.update(get_operands(node))
    return [node for node in nodes if node in live]


def list_distinct_tables(program: Program) -> list[tuple[int, ...]]:
    """Return the entries of each distinct lookup table of `program`, in order of first use."""
    return list(dict.fromkeys(stage.entries for stage in program.stages if isinstance(stage, LookupTable)))


def count_operations(program: Program) -> OperationCounts:
    """Return the operations that one step of `program` executes, including those of dead slots."""
    counts = Counter(
        call=1, register=len(program.registers), table_entry=sum(map(len, list_distinct_tables(program)))
    )
    for stage in program.stages:
        match stage:
            case Sum():
                multiply_count = stage.count_multiplies()
                term_count = sum(len(row.inputs) for row in stage.rows)
                counts.update(row=len(stage), multiply=multiply_count, add=term_count - multiply_count)
            case Distance():
                counts.update(square=stage.count_multiplies())
            case LookupTable():
                counts.update(look_up=len(stage), interpolation=stage.count_multiplies())
            case Relu():
                counts.update(relu=len(stage))
            case Clamp():
                counts.update(clamp=len(stage))
            case Threshold():
                pass  # Only state machines have thresholds, and their search uses no cost coefficients.
            case _:
                assert_never(stage)
    check_count = len(find_range_checks(program))
    counts.update(clamp=-check_count, range_check=check_count)
    return OperationCounts(**counts)
