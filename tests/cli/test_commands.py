import csv
import io
import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import evolith
from support.cli import build_cli_command, run_cli
from support.logs import generate_sensor_table, generate_tank_log, write_csv


@pytest.fixture(scope="module")
def directory(tmp_path_factory, table_model, series_model, counter):
    directory = tmp_path_factory.mktemp("cli")
    for name, model in {"table": table_model, "series": series_model, "counter": counter}.items():
        model.save(directory / f"{name}.json")
    write_csv(directory / "table.csv", generate_sensor_table(200, seed=1))
    write_csv(directory / "series.csv", generate_tank_log(50, seed=1))
    text = (directory / "table.json").read_text()
    (directory / "cut.json").write_text(text[:500])
    (directory / "newer.json").write_text(text.replace('"version":2', '"version":99'))
    return directory


def parse_csv(text):
    return list(csv.reader(io.StringIO(text)))


def test_help_imports_neither_numpy_nor_tqdm():
    probe = "import sys, evolith.cli; sys.exit('numpy' in sys.modules or 'tqdm' in sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)
    assert "evolve" in run_cli("--help").stdout


def test_evolve_logs_its_columns_and_prints_one_json_object(tmp_path):
    path = write_csv(
        tmp_path / "log.csv", {"row": np.arange(200), "site": ["a"] * 200, **generate_sensor_table(200)}
    )
    result = run_cli(
        "evolve",
        path,
        "--target",
        "flow",
        "--ignore",
        "loss,noise",
        "--effort",
        0.02,
        "-o",
        tmp_path / "m.json",
        "--json",
    )
    assert "inputs: adc, celsius, valve" in result.stderr
    assert "set aside: row (row counter)" in result.stderr
    summary = json.loads(result.stdout)
    assert summary["multiplies"] == evolith.load(tmp_path / "m.json").program.multiply_count
    assert {name for module in summary["modules"] for name in module["inputs"]} == {"adc", "celsius", "valve"}


def test_ctrl_c_saves_the_best_model_so_far(directory, tmp_path):
    arguments = build_cli_command(
        "evolve", directory / "table.csv", "--target", "flow", "--effort", 3, "-o", tmp_path / "m.json"
    )
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
    ) as process:
        while not (tmp_path / "m.json.checkpoint").exists() and process.poll() is None:
            time.sleep(0.1)
        # A terminal signals the whole group, workers included.
        os.killpg(process.pid, signal.SIGINT)
        stdout, errors = process.communicate()
    assert "best so far" in stdout
    assert "Traceback" not in errors
    model = evolith.load(tmp_path / "m.json")
    [fresh_errors] = evolith.score(model, generate_sensor_table(500, seed=9))["targets"]
    assert fresh_errors["nrmse"] < 0.1
    # The folds were not searched, so the reported error is an upper bound, and the command says so.
    assert fresh_errors["rmse"] < model.evaluation.accuracy[0].rmse
    assert "overstates the error" in errors


def test_predict_prints_integer_model_values_and_reports_clamping(directory, table_model, tmp_path):
    table = generate_sensor_table(5)
    table["celsius"][[1, 3]] = np.nan, 900
    expected = table_model.predict(table)
    table["temp"] = table.pop("celsius")
    result = run_cli(
        "predict", directory / "table.json", write_csv(tmp_path / "new.csv", table), "--map", "celsius=temp"
    )
    header, *values = parse_csv(result.stdout)
    assert header == ["flow", "loss"]
    np.testing.assert_array_equal([[float(cell or "nan") for cell in row] for row in values], expected)
    assert "celsius is beyond the model's range in 1 row\n" in result.stderr


def test_series_has_empty_cells_during_warm_up(directory):
    result = run_cli("predict", "series.json", "series.csv", cwd=directory)
    assert [row == [""] for row in parse_csv(result.stdout)[1:]] == [True] * 3 + [False] * 47
    assert not result.stderr


def test_score_agrees_with_predict(directory, series_model):
    [errors] = json.loads(run_cli("score", "series.json", "series.csv", "--json", cwd=directory).stdout)[
        "targets"
    ]
    log = generate_tank_log(50, seed=1)
    assert errors["rmse"] == pytest.approx(
        np.sqrt(np.nanmean((series_model.predict(log, free_run=True) - log["level"]) ** 2))
    )


def test_unspecified_step_has_an_empty_cell_and_symbols_get_an_error_rate(tmp_path):
    rows = [("off", "start", "on", "run"), ("on", "stop", "off", "halt"), ("off", "tick", "off", "halt")]
    evolith.evolve(evolith.Machine.from_transitions(rows), effort=0.05, output=tmp_path / "m.json")
    steps = {"input": ["stop", "start", "tick", "stop"], "output": ["none", "run", "run", "run"]}
    write_csv(tmp_path / "steps.csv", steps)
    result = run_cli("predict", "m.json", "steps.csv", cwd=tmp_path)
    assert result.stdout.split() == ["output", '""', "run", '""', "halt"]
    assert "unspecified: 2 rows" in result.stderr
    [errors] = evolith.score(tmp_path / "m.json", steps)["targets"]
    assert errors == {"target": "output", "rows": 4, "errors": 2, "error_rate": 0.5}
    assert "error rate" in run_cli("score", "m.json", "steps.csv", cwd=tmp_path).stdout


def test_pick_saves_another_pareto_point(directory, tmp_path):
    pareto_front = json.loads(run_cli("inspect", directory / "table.json", "--json").stdout)["front"]
    assert "2*" in run_cli("pick", directory / "table.json", 2, "-o", tmp_path / "m.json").stdout
    assert evolith.load(tmp_path / "m.json").program.multiply_count == pareto_front[1]["multiplies"]


@pytest.mark.parametrize(("to", "file_name"), [("c", "pump.h"), ("verilog", "pump.v")])
def test_export_preserves_other_files(directory, tmp_path, to, file_name):
    (tmp_path / "main.c").write_text("mine")
    run_cli("export", directory / "counter.json", "--to", to, "-o", tmp_path, "--name", "pump")
    assert (tmp_path / file_name).exists()
    assert (tmp_path / "main.c").read_text() == "mine"


@pytest.mark.parametrize("subcommand", [["verify", "--emulate", "microbit"], ["sim"]])
def test_verification_sends_the_requested_vector_count(directory, subcommand):
    summary = json.loads(
        run_cli(
            *subcommand, "series.json", "--data", "series.csv", "--vectors", 400, "--json", cwd=directory
        ).stdout
    )
    assert (summary["vectors"], summary["mismatches"]) == (400, 0)


def test_emulate_serves_consecutive_clients(directory):
    arguments = build_cli_command("emulate", directory / "counter.json", "--board", "microbit")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as board:
        try:
            url = board.stdout.readline().strip()
            assert url.startswith("socket://127.0.0.1:")
            assert (
                "another model"
                in run_cli("verify", directory / "table.json", "--port", url, expected_status=1).stderr
            )
            assert " 0 mismatches" in run_cli("verify", directory / "counter.json", "--port", url).stdout
        finally:
            board.terminate()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("inspect cut.json", "damaged"),
        ("inspect newer.json", "newer"),
        ("inspect absent.json", "absent.json"),
        ("predict table.json absent.csv", "absent.csv"),
        ("predict table.json series.csv", "--map"),
        ("predict table.json table.csv --free-run", "only a series"),
        ("evolve table.csv -o m.json", "--target"),
        ("evolve table.csv --target flaw -o m.json", "flaw"),
        ("evolve table.csv --target flow --horizon 3 -o m.json", "--lags"),
        ("evolve table.csv --target flow -o table.csv/m.json", "cannot write"),
        ("evolve table.csv --max-flash 0 -o m.json", "--max-flash must be an integer from 1"),
        ("evolve table.csv --missing low -o m.json", "--missing must be a number"),
        ("evolve table.csv --port COM3 -o m.json", "--port COM3 needs --on"),
        ("evolve counter3 --board pdp11 -o m.json", "pdp11"),
        ("verify table.json --emulate pdp11", "microbit"),
        ("verify table.json", "--port or --emulate"),
        ("export table.json --to rust -o out", "rust"),
        ("export table.json --to c -o table.csv", "table.csv"),
        ("pick table.json 99 -o m.json", "points 1 to"),
    ],
)
def test_invalid_input_prints_one_line_and_exits_with_status_2(directory, arguments, cause):
    result = run_cli(*arguments.split(), cwd=directory, expected_status=2)
    [line] = result.stderr.splitlines()
    assert cause in line
    assert not result.stdout
