from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolith.errors import InputError
from evolith.model import (
    BIT,
    INT16,
    Clamp,
    Distance,
    DistanceRow,
    Interpreter,
    Interval,
    LookupTable,
    Program,
    ProgramBuilder,
    Register,
    Relu,
    Reply,
    Stage,
    Status,
    Sum,
    SumRow,
    Threshold,
    compiled,
)
from support.random_models import MODEL_KINDS, generate_random_model


def build_interpreter(stage, input_count=1):
    builder = ProgramBuilder(input_count)
    return Interpreter(builder.build(builder.add(stage)))


@pytest.mark.parametrize(
    ("stage", "cases"),
    [
        (Sum("s", (SumRow((0,), (3,), 2, 2),)), {1: 1, 2: 2, -1: -1, -2: -1, -3: -2}),
        (Distance("d", (DistanceRow((0,), (0,), 1),)), {3: 4, -3: 4, -32768: 2**29}),
        (LookupTable("t", (0,), (10, 20, -20), 2, False), {-5: 10, 3: 10, 4: 20, 11: -20, 999: -20}),
        (LookupTable("t", (0,), (10, 20, -21), 2, True), {-5: 10, 1: 12, 4: 20, 5: 9, 999: -11}),
        (Relu("r", (0,)), {-1: 0, 0: 0, 7: 7}),
        (Threshold("s", (0,)), {-1: 0, 0: 1, 7: 1}),
    ],
)
def test_stage_matches_precomputed_results(stage, cases):
    assert {value: build_interpreter(stage).step([value]).outputs[0] for value in cases} == cases


def test_clamp_sets_flag_only_on_saturation():
    interpreter = build_interpreter(Clamp("c", (0,), (Interval(-2, 5),), int(Status.INPUT_CLAMPED)))
    assert [interpreter.step([x]) for x in (-3, -2, 5, 6)] == [
        Reply((-2,), 1),
        Reply((-2,)),
        Reply((5,)),
        Reply((5,), 1),
    ]


def test_registers_update_simultaneously_and_observe_and_reset_overwrite_them():
    registers = (Register(1, 1, Interval(0, 9)), Register(2, 0, Interval(0, 9)))
    interpreter = Interpreter(Program(0, "int16", registers, (), (0,), observed=(0,)))
    assert [interpreter.step(()).outputs[0] for _ in range(3)] == [1, 2, 1]
    interpreter.observe([100])
    assert interpreter.step(()).outputs == (9,)
    interpreter.reset()
    assert interpreter.state == [1, 2]


@pytest.mark.parametrize("kind", MODEL_KINDS)
def test_random_models_contain_every_stage_type(kind):
    """The equality suite runs these models, so a new stage fails it until every back end has it."""
    assert {type(stage) for stage in generate_random_model(0, kind).program.stages} == set(get_args(Stage))


def test_every_stage_type_has_a_distinct_explicit_tag():
    tags = [stage_type.__struct_config__.tag for stage_type in get_args(Stage)]
    assert len(set(tags)) == len(tags)
    # Without an explicit tag, msgspec would use the class name.
    assert all(tag.islower() for tag in tags)


@given(st.integers(0, 40), st.sampled_from(MODEL_KINDS), st.data())
def test_values_stay_within_analysed_ranges(seed, kind, data):
    program = generate_random_model(seed, kind).program
    values = [
        data.draw(st.sampled_from(value_range) | st.integers(*value_range))
        for value_range in program.ranges[: program.first_stage_slot]
    ]
    for stage in program.stages:
        values += stage.evaluate(values)
    assert all(
        value_range.low <= value <= value_range.high
        for value, value_range in zip(values, program.ranges, strict=True)
    )


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([Sum("s", (SumRow((0, 0, 0), (32767,) * 3),))], "overflow"),
        ([Sum("s", (SumRow((0,), (2,)),)), Sum("t", (SumRow((1,), (2,)),))], "must fit int16"),
        ([Sum("s", (SumRow((1,), (1,)),))], "not yet computed"),
        ([Sum("s", (SumRow((-1,), (1,)),))], "not yet computed"),
        ([Distance("d", (DistanceRow((0,), (1,)),))], "must fit int16"),
        ([Distance("d", (DistanceRow((0, 0), (0, 0)),))], "overflow"),
        ([LookupTable("t", (0,), tuple(INT16), 4, True)], "difference between interpolated entries"),
    ],
)
def test_program_rejects_possible_overflow(stages, message):
    with pytest.raises(InputError, match=message):
        Program(1, "int16", (), tuple(stages), (0,))


def test_register_range_must_contain_next_value():
    with pytest.raises(
        InputError, match=r"register 0: next value range \[-32768, 32767\] exceeds declared range \[0, 1\]"
    ):
        Program(1, "int16", (Register(0, 0, BIT),), (), (0,))


def test_compiled_kernel_rejects_unknown_opcode(monkeypatch):
    rows, pool = np.array([[99, 0, 0, 0, 0, 0]], np.int32), np.zeros(0, np.int32)
    monkeypatch.setattr(compiled, "_encode_program", lambda _: (rows, pool))
    flags, codes = np.zeros(1, bool), np.zeros((1, 1), np.int32)
    with pytest.raises(NotImplementedError, match="opcode"):
        compiled.run_compiled(build_interpreter(Relu("r", (0,))).program, flags, codes, flags, codes)
