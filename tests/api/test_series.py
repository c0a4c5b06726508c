"""`predict`, `score` and `run` on a series: modes, sample periods, files and pipes."""

import io
import itertools
import subprocess

import msgspec
import numpy as np
import pytest

import evolith
from evolith.errors import InputError, LinkError
from evolith.link.client import Client
from evolith.model import Autoregressive
from support.cli import build_cli_command, run_cli
from support.logs import generate_tank_log, write_csv

MODES = [{}, {"horizon": 1}, {"horizon": 4}]


@pytest.fixture(scope="module")
def model(series_model):
    return msgspec.structs.replace(
        series_model, dynamics=Autoregressive(3, free_run=True, period_seconds=2.0)
    )


@pytest.fixture(scope="module")
def port(model):
    with evolith.emulate(model, "microbit") as url:
        yield url


def write_log(path, row_count=60, period=2):
    """Write a log with a jump in time, two missing values and a message from the logger."""
    log = {
        "seconds": np.arange(row_count) * period + 500 * (np.arange(row_count) >= 45),
        **generate_tank_log(row_count),
    }
    log["pump"][15] = log["level"][25] = np.nan
    lines = write_csv(path, log).read_text().splitlines(keepends=True)
    path.write_text("".join(["Tank logger 2.1\n", *lines[:36], "Sensor restarted\n", *lines[36:]]))
    return path


def collect_values(results):
    return np.array([values for values, _ in results])


@pytest.mark.parametrize("mode", MODES, ids=str)
@pytest.mark.parametrize("source_type", ["path", "bytes", "text", "generator"])
def test_run_equals_predict(model, port, mode, source_type, tmp_path):
    path = write_log(
        tmp_path / "log.csv", 60 if source_type == "generator" else 2_600 if source_type == "bytes" else 300
    )
    expected = evolith.predict(model, path, **mode).values
    assert np.isnan(expected[45:48]).all() and np.isfinite(expected[51:]).all()
    data = {
        "path": path,
        "bytes": io.BytesIO(path.read_bytes()),
        "text": io.StringIO(path.read_text()),
        "generator": (line for line in path.read_text().splitlines()),
    }[source_type]
    np.testing.assert_array_equal(collect_values(evolith.run(model, port, data, **mode)), expected)


def test_piped_run_in_another_dialect_equals_predict(model, port, tmp_path):
    model.save(tmp_path / "m.json")
    path = write_log(tmp_path / "log.csv")
    semicolon_text = path.read_text().replace(",", ";").replace(".", ",")
    piped = run_cli("run", tmp_path / "m.json", "--port", port, input=semicolon_text)
    assert piped.stdout == run_cli("predict", tmp_path / "m.json", path).stdout


def test_headerless_stream_has_inputs_then_targets(model, port):
    log = generate_tank_log(20)
    lines = (f"{pump},{level}" for pump, level in zip(*log.values(), strict=True))
    np.testing.assert_array_equal(collect_values(evolith.run(model, port, lines))[:, 0], model.predict(log))


def test_stream_error_gives_the_line_number(model, port, tmp_path):
    lines = write_csv(tmp_path / "log.csv", generate_tank_log(60)).read_text().splitlines()
    lines[50] = "ERR,1.5"
    with pytest.raises(InputError, match="line 51: 'ERR'"):
        list(evolith.run(model, port, (line for line in lines)))


def test_run_prints_each_result_before_reading_the_next_line(counter, tmp_path):
    counter.save(tmp_path / "m.json")
    with evolith.emulate(counter, "microbit") as url:
        arguments = build_cli_command("run", tmp_path / "m.json", "--port", url)
        with subprocess.Popen(
            arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        ) as process:
            for pulse, lines in [("1", ["C2,C1,C0", "0,0,1"]), ("0", ["0,0,1"]), ("1", ["0,1,0"])]:
                print(pulse, file=process.stdin)
                assert [process.stdout.readline().strip() for _ in lines] == lines
    assert process.returncode == 0


@pytest.mark.parametrize(("horizon", "row_count"), [(1, 30), (4, 11)])
def test_run_yields_results_received_before_a_link_failure(model, port, horizon, row_count, monkeypatch):
    send_requests = Client.send_requests

    def send_until_unplugged(self, requests):
        yield from send_requests(self, itertools.islice(requests, 60))
        raise LinkError("unplugged")

    monkeypatch.setattr(Client, "send_requests", send_until_unplugged)
    log, results = generate_tank_log(100), []
    with pytest.raises(LinkError):
        results += evolith.run(model, port, log, horizon=horizon)
    np.testing.assert_array_equal(
        collect_values(results)[:, 0], model.predict(log, horizon=horizon)[:row_count]
    )


@pytest.mark.parametrize("period", [1, 12])
def test_different_sample_period_is_rejected(model, port, period, tmp_path):
    path = write_log(tmp_path / "log.csv", period=period)
    for call in (
        lambda: evolith.predict(model, path),
        lambda: evolith.score(model, path),
        lambda: list(evolith.run(model, port, path)),
        lambda: list(evolith.run(model, port, io.StringIO(path.read_text()))),
    ):
        with pytest.raises(InputError, match=f"period is 2 s, but .* every {period} s"):
            call()
    assert np.isfinite(evolith.predict(model, path, time_column="none").values[45:]).all()


def test_score_uses_and_states_the_evolved_mode(model):
    log = generate_tank_log(80, seed=2)
    default = evolith.score(model, log)
    assert default == evolith.score(model, log, free_run=True) != evolith.score(model, log, horizon=1)
    assert default["mode"] == {"horizon": 1, "free_run": True}


def test_free_run_without_measurements_states_its_initial_value(model, tmp_path):
    model.save(tmp_path / "m.json")
    log = generate_tank_log(20)
    assert not evolith.predict(model, log).initial_values
    result = run_cli("predict", tmp_path / "m.json", write_csv(tmp_path / "log.csv", {"pump": log["pump"]}))
    register = model.program.registers[model.program.observed[0]]
    assert (
        f"begins from level = {model.outputs[0].decode_codes(np.array(register.initial)):.6g}"
        in result.stderr
    )
