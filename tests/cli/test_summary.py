"""The summary of a model, `score` on several files, and rows outside the training range."""

import json

import numpy as np
import pytest
from msgspec.structs import replace

import evolith
from evolith.cli.summary import format_model
from evolith.model.metadata import FileAccuracy, Retention
from support.cli import run_cli
from support.logs import QUICK_SEARCH, generate_sensor_table, generate_tank_log, write_csv

ACCURACY = {"rows": 400, "rmse": 1.0, "mean_rmse": 5.0, "linear_rmse": 2.0, "persistence_rmse": 3.0}


def format_with_evaluation(model, accuracy=(), **evaluation):
    fields = ACCURACY | {"rmse_interval": (0.92, 1.08)} | dict(accuracy)
    evaluation = replace(
        model.evaluation, accuracy=(replace(model.evaluation.accuracy[0], **fields),), **evaluation
    )
    return "\n".join(format_model(evolith.inspect(replace(model, evaluation=evaluation, front=()))))


@pytest.fixture(scope="module")
def calibration_model():
    lux = np.geomspace(1, 1e5, 120)
    table = {"lux": lux, "volts": 0.3 * np.log(lux)}
    return evolith.evolve(table, target="volts", monotonic="lux=increasing", **QUICK_SEARCH)


@pytest.mark.parametrize(
    ("accuracy", "expected"),
    [
        ({}, "series model"),
        ({"mean_rmse": 0.9}, "WARNING: nothing was learned about level"),
        ({"mean_rmse": 1.1}, "series model"),
        ({"mean_rmse": 1.1, "rmse_interval": (0.7, 1.4)}, "WARNING: nothing was learned"),
        ({"rmse_interval": (0.1, 9.0)}, "series model"),
        ({"mean_rmse": None, "rmse_interval": None, "nrmse": 0.99}, "WARNING: nothing was learned"),
        (
            {"linear_rmse": 0.8},
            "WARNING: a baseline wins on level: this model has an RMSE of 1, and a linear",
        ),
        ({"persistence_rmse": 0.99}, "WARNING: a baseline wins"),
        ({"previous_rmse": 0.5}, "WARNING: a baseline wins"),
    ],
)
def test_warnings_come_first(series_model, accuracy, expected):
    assert format_with_evaluation(series_model, accuracy).startswith(expected)


def test_summary_gives_the_evaluation(series_model):
    text = format_with_evaluation(
        series_model,
        {"max_error": 7.25, "files": (FileAccuracy("a.csv", 150, 0.5, 2.5),)},
        held_out="files",
        held_out_units=3,
        folds=3,
        glitch_rows=2,
        retention=(Retention("level", 100, 0.125, 0.75),),
    )
    for expected in (
        "RMSE on 400 held-out rows (3 whole files; cross-validation in 3 folds), running free:",
        "level 1 0.92 to 1.08 7.25",
        "a.csv level 150 0.5 2.5",
        "Glitches: 2 rows",
        "by 0.125 RMS and 0.75 at worst",
    ):
        assert expected in " ".join(text.split())


def test_pure_noise_is_reported_as_nothing_learned(tmp_path, rng):
    table = dict(zip("abcy", rng.normal(size=(4, 150)), strict=True))
    model = evolith.evolve(table, target="y", **QUICK_SEARCH)
    assert evolith.inspect(model)["warnings"][0].startswith("nothing was learned about y")
    html = evolith.write_report(model, tmp_path / "r.html").read_text("utf-8")
    assert html.index("nothing was learned") < html.index("has an RMSE of")


def test_calibration_summary_has_the_code_range_proof_and_step(calibration_model):
    summary = evolith.inspect(calibration_model)
    assert summary["warnings"] == []
    assert summary["inputs"][0]["training_range"] == pytest.approx([1, 1e5], rel=1e-2)
    assert 0 < summary["largest_steps"][0]["step"] < 0.01
    text = " ".join(" ".join(format_model(summary)).split())
    for expected in (
        "is the linear one",
        "proved monotonically increasing in lux",
        "lux logarithmic",
        "Largest step",
    ):
        assert expected in text


def test_inspect_fails_if_the_monotonicity_proof_fails(calibration_model, tmp_path):
    origin = replace(calibration_model.origin, monotonic=(("lux", "decreasing"),))
    replace(calibration_model, origin=origin).save(tmp_path / "m.json")
    assert "THE PROOF FAILS" in run_cli("inspect", tmp_path / "m.json", expected_status=1).stdout


def test_commands_count_rows_outside_the_training_range(calibration_model, tmp_path):
    calibration_model.save(tmp_path / "m.json")
    write_csv(
        tmp_path / "new.csv", {"lux": np.array([1, 50, 1e5, 1.3e5, 0, -3, np.nan]), "volts": np.ones(7)}
    )
    expected = "outside the training range: 3 rows (lux in 3)\n"
    result = run_cli("predict", "m.json", "new.csv", cwd=tmp_path)
    assert expected in result.stderr
    assert "clamped: lux" in result.stderr
    assert len(result.stdout.splitlines()) == 8
    result = run_cli("score", "m.json", "new.csv", "--json", cwd=tmp_path)
    assert result.stderr == expected
    assert json.loads(result.stdout)["outside_inputs"] == {"lux": 3}
    with evolith.emulate(calibration_model, "microbit") as port:
        assert expected in run_cli("run", "m.json", "new.csv", "--port", port, cwd=tmp_path).stderr


def test_only_the_input_outside_its_range_is_named(table_model):
    table = {name: values[:4] for name, values in generate_sensor_table(500).items()}
    assert evolith.predict(table_model, table).outside_training_range == 0
    table["celsius"][:2] = 70, -20
    predictions = evolith.predict(table_model, table)
    assert (predictions.outside_training_range, predictions.outside_inputs) == (2, {"celsius": 2})


def test_score_pools_files_and_restarts_a_series(series_model, tmp_path):
    series_model.save(tmp_path / "m.json")
    paths = [write_csv(tmp_path / f"{n}.csv", generate_tank_log(n, seed=n)) for n in (40, 90)]
    first, second = (evolith.score(series_model, path)["targets"][0] for path in paths)
    score = evolith.score(series_model, paths)
    assert [(file["file"], *file["targets"]) for file in score["files"]] == [
        ("40.csv", first),
        ("90.csv", second),
    ]
    [pooled] = score["targets"]
    assert pooled["rows"] == 37 + 87
    assert pooled["rmse"] ** 2 == pytest.approx((37 * first["rmse"] ** 2 + 87 * second["rmse"] ** 2) / 124)
    assert "90.csv" in run_cli("score", tmp_path / "m.json", *paths).stdout


def test_score_names_the_file_that_it_cannot_score(series_model, tmp_path):
    path = write_csv(tmp_path / "inputs.csv", {"pump": generate_tank_log(20)["pump"]})
    with pytest.raises(evolith.InputError, match=r"inputs\.csv: .* no values of 'level'"):
        evolith.score(series_model, [generate_tank_log(20), path])
    with pytest.raises(evolith.InputError, match="at least one table"):
        evolith.score(series_model, [])
