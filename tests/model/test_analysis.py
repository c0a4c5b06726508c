from evolith.model import (
    INT16,
    Clamp,
    Distance,
    DistanceRow,
    Interval,
    LookupTable,
    ProgramBuilder,
    Relu,
    Sum,
    SumRow,
)
from evolith.model.analysis import (
    OperationCounts,
    count_operations,
    count_uses,
    find_status_slots,
    select_live_nodes,
)


def build_example_program():
    builder = ProgramBuilder(2, "int16", [(0, INT16)])
    narrow, wide = builder.add(Clamp("clamp", builder.inputs, (Interval(-9, 9), INT16), 1))
    total = builder.add(Sum("sum", (SumRow((narrow, narrow, wide), (2, 3, -1)),)))
    squares = builder.add(Distance("distance", (DistanceRow((narrow,), (1,)),)))
    builder.add(LookupTable("interpolated", squares, (1, 2, 3), 1, True))
    builder.add(LookupTable("nearest", squares, (1, 2, 3), 1, False))
    return builder.build(builder.add(Relu("relu", total)), [narrow])


def test_operation_counts_match_manual_count():
    program = build_example_program()
    assert count_operations(program) == OperationCounts(
        call=1,
        clamp=2,
        register=1,
        row=1,
        multiply=2,
        add=1,
        square=1,
        relu=1,
        look_up=2,
        interpolation=1,
        table_entry=3,
    )
    assert program.multiply_count == 4


def test_use_counts_include_outputs_and_registers():
    assert count_uses(build_example_program()) == {0: 1, 1: 1, 3: 4, 4: 1, 5: 1, 6: 2, 9: 1}


def test_status_slots_exclude_clamp_that_cannot_saturate():
    assert find_status_slots(build_example_program()) == [3]


def test_live_nodes_are_reachable_from_roots_and_keep_their_order():
    operands = {"a": "", "b": "a", "c": "a", "d": "b", "e": "d"}
    assert select_live_nodes("abcde", "d", operands.get) == ["a", "b", "d"]
