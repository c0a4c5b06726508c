"""Logarithmic and unscaled codes, the training range, and bounded outputs."""

import re

import numpy as np
import pytest
from msgspec.structs import replace

import evolith
from evolith.errors import InputError
from evolith.model import INT16, Interpreter, Interval, NumericColumn, Status
from evolith.model.logarithm import compute_log2
from evolith.quantization.formats import bound_column, extend_column, fit_input_column, fit_output_column
from evolith.quantization.logarithmic import select_logarithmic_inputs, spans_decades
from evolith_firmware.codegen.export import generate_c_files
from evolith_hdl.export import generate_verilog_files
from support.c_ranges import build_range_model, list_range_cases

SEARCH = {"effort": 0.03, "workers": 1, "seed": 1}
RNG = np.random.default_rng(0)
CLAMPED = Status.INPUT_CLAMPED | Status.OUTSIDE_TRAINING_RANGE
CELSIUS = np.arange(-30.0, 121, 5)
UNIFORM = RNG.uniform(0.001, 10, 500)
LOG_UNIFORM = 10 ** RNG.uniform(-1, 3, 500)
RARE_EVENTS = np.r_[RNG.uniform(0.5, 1.5, 480), RNG.uniform(100, 400, 20)]


def compute_ohms(celsius, nominal_ohms=10_000, beta=3950):
    return nominal_ohms * np.exp(beta * (1 / (celsius + 273.15) - 1 / 298.15))


def predict_status(model, values):
    inputs = np.array(values, float).reshape(len(values), -1)
    return model.predictor.predict(inputs, np.zeros((len(inputs), 0))).status.tolist()


def test_log2_is_monotonic_and_accurate():
    bits = np.arange(np.float32(0.5).view(np.int32), np.float32(2.1).view(np.int32), 15, np.int32)
    values = np.r_[np.float32(1.2e-38), bits.view(np.float32), np.float32(3.4e38)]
    logarithms = compute_log2(values)
    assert (np.diff(logarithms) >= 0).all()
    assert np.abs(logarithms - np.log2(values.astype(float))).max() < 5e-5


@pytest.mark.parametrize(
    ("values", "targets", "expected"),
    [
        pytest.param(compute_ohms(CELSIUS), CELSIUS, True, id="thermistor"),
        pytest.param(compute_ohms(CELSIUS[4:-3], 100, 3435), CELSIUS[4:-3], True, id="narrow thermistor"),
        pytest.param(5e4 * UNIFORM**-0.7, UNIFORM, True, id="photoresistor"),
        pytest.param(LOG_UNIFORM, LOG_UNIFORM**-1.4, True, id="gas sensor"),
        pytest.param(np.r_[0, 0, LOG_UNIFORM], np.log1p(np.r_[0, 0, LOG_UNIFORM]), True, id="few zeros"),
        pytest.param(LOG_UNIFORM, 3 * LOG_UNIFORM + RNG.normal(size=500), False, id="linear law"),
        pytest.param(UNIFORM, np.log(UNIFORM), False, id="uniform"),
        pytest.param(np.arange(1.0, 4096), np.arange(4095.0) ** 0.5, False, id="counts"),
        pytest.param(RARE_EVENTS, 2 * RARE_EVENTS, False, id="rare events"),
        pytest.param(LOG_UNIFORM - 1, np.log(LOG_UNIFORM), False, id="negative"),
    ],
)
def test_logarithmic_code_is_selected_only_where_it_helps(values, targets, expected):
    assert select_logarithmic_inputs([values], [targets]) == ({0} if expected else set())


@pytest.mark.parametrize("values", [RARE_EVENTS, np.r_[UNIFORM, 9999], np.r_[np.zeros(99), LOG_UNIFORM]])
def test_extremes_alone_do_not_span_decades(values):
    assert not spans_decades(values)


def test_thermistor_is_accurate_between_rows_and_flags_a_short_circuit(tmp_path):
    table = {"ohm": compute_ohms(CELSIUS), "celsius": CELSIUS}
    evolved = evolith.evolve(table, target="celsius", max_instructions=150, **SEARCH)
    evolved.save(tmp_path / "model.json")
    model, sweep = evolith.load(tmp_path / "model.json"), np.linspace(-30, 120, 2000)
    assert np.abs(model.predict({"ohm": compute_ohms(sweep)}) - sweep).max() <= 0.1
    assert model.evaluation.cost.instructions <= 150
    assert not any(predict_status(model, compute_ohms(CELSIUS)))
    statuses = predict_status(model, [compute_ohms(-31), compute_ohms(121), 0, -5, 1e30])
    assert [status & CLAMPED for status in statuses] == [Status.OUTSIDE_TRAINING_RANGE] * 2 + [CLAMPED] * 3


def test_headers_name_logarithmic_format():
    model = build_range_model()
    for header in (generate_c_files(model, "m")["m.h"], generate_verilog_files(model, "m")["m.vh"]):
        assert f"M_IN_OHM_LOG2_OFFSET ({model.inputs[0].offset}" in header
        assert "M_IN_OHM_SCALE" not in header


def test_hash_and_validation_cover_logarithmic_format():
    model = build_range_model()
    linear = replace(model.inputs[0], is_logarithmic=False)
    assert replace(model, inputs=(linear, *model.inputs[1:])).hash != model.hash
    with pytest.raises(InputError, match="only an input can be logarithmic"):
        replace(model, outputs=model.inputs[:1])
    with pytest.raises(InputError, match="logarithmic code needs"):
        NumericColumn("x", 1.0, 0.0, INT16, None, True)


def test_status_changes_exactly_at_training_range_and_limits():
    model = build_range_model()
    for codes, expected in list_range_cases(model):
        assert Interpreter(model.program).step(codes).status == expected


@pytest.mark.parametrize(
    ("values", "is_integer", "expected"),
    [
        ([0, 1], False, True),
        ([1, 5], False, False),
        ([1, 5], True, True),
        ([7, 262], False, False),
        ([7, 263], False, True),
        ([0, 40_000], False, False),
    ],
)
def test_whole_numbers_stay_unscaled_only_by_rule(values, is_integer, expected):
    column = fit_input_column("x", np.array(values, float), is_integer=is_integer)
    assert ((column.scale, column.offset) == (1, 0)) == expected


def test_small_whole_numbers_interpolate():
    volts = np.tile(np.arange(2.0, 8), 20)
    model = evolith.evolve({"volts": volts, "rpm": 500 * volts - 40}, target="rpm", **SEARCH)
    np.testing.assert_allclose(model.predict({"volts": [2.4, 5.5]}), [1160, 2710], atol=2)


@pytest.mark.parametrize("invalid", [2.5, 40_000])
def test_integer_option_refuses_other_values(invalid):
    values = np.r_[np.arange(50.0) * 600, invalid]
    with pytest.raises(InputError, match=rf"`integer` column 'x' must hold whole numbers .* got {invalid}"):
        evolith.evolve({"x": values, "y": 2 * values}, target="y", integer=["x"], **SEARCH)


@pytest.mark.parametrize("is_logarithmic", [False, True])
@pytest.mark.parametrize(("keep_training_range", "expected"), [(True, [1, 1200]), (False, [500, 1200])])
def test_adaptation_keeps_format_and_joins_training_ranges(is_logarithmic, keep_training_range, expected):
    old = fit_input_column("x", np.array([1.0, 1000.5]), is_logarithmic=is_logarithmic)
    new = extend_column(old, np.array([500.0, 1200.0]), keep_training_range)
    assert replace(new, limits=old.limits, training_range=old.training_range) == old
    np.testing.assert_allclose(new.decode_codes(np.array(new.training_range)), expected, rtol=2e-3, atol=0.15)


def test_bounds_round_inward_and_must_overlap_the_data():
    column = NumericColumn("y", 0.25, 10.0, Interval(-100, 100))
    assert bound_column(column, 0.1, 20.2).limits == (-39, 40)
    assert bound_column(column, 0, np.inf).limits == (-40, 100)
    with pytest.raises(InputError, match="`output_range` of 'y'"):
        bound_column(fit_output_column("y", np.array([0.0, 1.0])), 5, 6)


def test_free_run_stays_in_output_range_and_starts_from_header_constant():
    drive, level = np.repeat(np.random.default_rng(1).uniform(0, 1, 30), 15), np.full(450, 0.5)
    for step in range(1, 450):
        level[step] = 0.8 * level[step - 1] + 0.2 * drive[step]
    data = {"drive": drive, "level": level}
    model = evolith.evolve(data, target="level", lags=1, output_range={"level": (0.1, 0.9)}, **SEARCH)
    inputs = np.repeat([[1.3], [-0.3]], 40, axis=0)
    values, status = model.predictor.predict(
        inputs, np.full((80, 1), np.nan), mode=model.resolve_mode(None, True)
    )
    assert 0.1 <= np.nanmin(values) < 0.1001
    assert 0.8999 < np.nanmax(values) <= 0.9
    assert status[39] & status[79] & Status.OUTPUT_CLAMPED
    code = Interpreter(model.program).state[model.program.observed[0]]
    for header in (generate_c_files(model, "m")["m.h"], generate_verilog_files(model, "m")["m.vh"]):
        assert f"M_OUT_LEVEL_RESET_CODE ({code})" in header
        value = float(re.search(r"M_OUT_LEVEL_RESET_VALUE \(([-.\d]+)", header)[1])
        assert value == pytest.approx(model.outputs[0].decode_codes(code))
