import copy

import msgspec
import numpy as np
import pandas as pd
import pytest

from evolith.errors import InputError
from evolith.model import INT16, Autoregressive, Interpreter
from evolith.model.prediction import encode_columns
from support.logs import generate_sensor_table, generate_tank_log


def test_predict_is_equal_for_dataframe_mapping_and_array(table_model):
    table = generate_sensor_table(50, seed=1)
    expected = table_model.predict(np.column_stack([table[column.name] for column in table_model.inputs]))
    assert expected.shape == (50, 2)
    np.testing.assert_array_equal(table_model.predict(table), expected)
    shuffled = pd.DataFrame(table).iloc[:, ::-1].rename(columns=str.upper)
    np.testing.assert_array_equal(table_model.predict(shuffled), expected)


def test_missing_input_predicts_nan(table_model):
    table = generate_sensor_table(3)
    table["celsius"][1] = np.nan
    assert np.isnan(table_model.predict(table)).any(axis=1).tolist() == [False, True, False]


def test_chunked_prediction_matches_unchunked(table_model):
    table = generate_sensor_table(70_000)
    tail = {name: values[-100:] for name, values in table.items()}
    np.testing.assert_array_equal(table_model.predict(table)[-100:], table_model.predict(tail))


@pytest.mark.parametrize(
    ("data", "message"), [({"adc": [1]}, "no column 'noise'"), (np.ones((2, 3)), "shape")]
)
def test_predict_reports_invalid_columns(table_model, data, message):
    with pytest.raises(InputError, match=message):
        table_model.predict(data)


@pytest.mark.parametrize("horizon", [1, 4])
def test_forecast_matches_stepping_a_state_copy(series_model, horizon):
    log = generate_tank_log(40, seed=3)
    inputs = encode_columns(series_model.inputs, log["pump"][:, None], INT16).T.tolist()
    measured = encode_columns(series_model.outputs, log["level"][:, None], INT16).T.tolist()
    interpreter, expected = Interpreter(series_model.program), np.full(40, np.nan)
    for t in range(41 - horizon):
        forecaster = copy.copy(interpreter)
        replies = [forecaster.step(row) for row in inputs[t : t + horizon]]
        if t >= 3:
            expected[t + horizon - 1] = series_model.outputs[0].decode_codes(np.array(replies[-1].outputs[0]))
        interpreter.step(inputs[t])
        interpreter.observe(measured[t])
    np.testing.assert_array_equal(series_model.predict(log, horizon=horizon), expected)


def test_free_run_reads_only_initial_targets(series_model):
    log = generate_tank_log(60, seed=3)
    expected = series_model.predict(log, free_run=True)
    log["level"][3:] = 0
    np.testing.assert_array_equal(series_model.predict(log, free_run=True), expected)
    assert np.isfinite(series_model.predict({"pump": log["pump"]}, free_run=True)[3:]).all()
    with pytest.raises(InputError, match="free run"):
        series_model.predict({"pump": log["pump"]}, horizon=1)


def test_gap_resets_lags(series_model):
    log = generate_tank_log(20)
    log["pump"][10] = np.nan
    assert np.flatnonzero(np.isnan(series_model.predict(log, horizon=1))).tolist() == [
        0,
        1,
        2,
        10,
        11,
        12,
        13,
    ]


def test_default_mode_is_the_evolved_one(series_model):
    log = generate_tank_log(40, seed=3)
    free, one_step = (series_model.predict(log, **mode) for mode in ({"free_run": True}, {"horizon": 1}))
    assert not np.array_equal(free, one_step, equal_nan=True)
    np.testing.assert_array_equal(series_model.predict(log), free)
    np.testing.assert_array_equal(series_model.predict(log, free_run=False), one_step)
    forecaster = msgspec.structs.replace(series_model, dynamics=Autoregressive(3, horizon=4))
    np.testing.assert_array_equal(forecaster.predict(log), series_model.predict(log, horizon=4))


def test_horizon_predicts_every_row_with_measurements(series_model):
    log = generate_tank_log(40, seed=3)
    expected = series_model.predict(log, horizon=4)
    log["level"][[15, *range(30, 40)]] = np.nan
    # Row t reads the targets t-6 to t-4.
    expected[[19, 20, 21, *range(34, 40)]] = np.nan
    np.testing.assert_array_equal(series_model.predict(log, horizon=4), expected)
    assert np.isnan(series_model.predict(log, horizon=10**9)).all()


def test_columns_match_as_on_the_command_line(table_model):
    table = generate_sensor_table(5)
    columns = [msgspec.structs.replace(c, name=f"{c.name} C") for c in table_model.inputs]
    model = msgspec.structs.replace(table_model, inputs=tuple(columns))
    renamed = {f" {name.upper()}\u00a0 c": values for name, values in table.items()}
    np.testing.assert_array_equal(model.predict(renamed), table_model.predict(table))


def test_machine_rejects_unknown_symbol(counter):
    with pytest.raises(InputError, match="row 2: 'pulse' takes 0, 1, not '2'"):
        counter.predict([1, 2])
