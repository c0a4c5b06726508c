"""Units that a file states are compared with those of the training data."""

import pytest

import evolith
from support.logs import QUICK_SEARCH


def write_log(path, name, unit):
    path.write_text(
        f"{name},lux\n" + "".join(f"{i * 7 % 40 / 10}{unit},{i * 7 % 40 * 3}\n" for i in range(40))
    )
    return path


def test_different_unit_is_rejected_and_unstated_unit_is_accepted(tmp_path):
    volts = write_log(tmp_path / "volts.csv", "sensor", " V")
    model = evolith.evolve(volts, target="lux", max_instructions=60, **QUICK_SEARCH)
    actual = evolith.score(model, write_log(tmp_path / "bare.csv", "sensor", ""))
    actual["files"][0]["file"] = volts.name
    assert actual == evolith.score(model, volts)
    for call in (
        lambda: evolith.predict(
            model, write_log(tmp_path / "a.csv", "ch1", " mV"), mapping={"sensor": "ch1"}
        ),
        lambda: evolith.evolve(write_log(tmp_path / "b.csv", "sensor", " mV"), adapt=model, **QUICK_SEARCH),
    ):
        with pytest.raises(evolith.InputError, match=r"'sensor' in 'V', but .* in 'mV'"):
            call()
