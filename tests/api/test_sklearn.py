import numpy as np
import pandas as pd
from sklearn.utils.estimator_checks import parametrize_with_checks

from evolith.sklearn import ModularRBFRegressor
from support.logs import generate_sensor_table


@parametrize_with_checks([ModularRBFRegressor(effort=0.002, workers=1, max_instructions=150)])
def test_estimator_passes_scikit_learn_checks(estimator, check, monkeypatch):
    # Without this, the check of array API dispatch skips.
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    check(estimator)


def test_regressor_predicts_with_integer_model_and_frame_column_names():
    frame = pd.DataFrame(generate_sensor_table(300))
    inputs = frame[["adc", "celsius", "valve"]]
    regressor = ModularRBFRegressor(effort=0.04, workers=1).fit(inputs, frame["flow"])
    assert regressor.score(inputs, frame["flow"]) > 0.99
    np.testing.assert_array_equal(regressor.predict(inputs), regressor.model_.predict(frame))
