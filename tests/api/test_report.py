"""The HTML report, as headless Chromium builds it."""

import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import msgspec
import numpy as np
import pytest

import evolith
from evolith.data.fsm.kiss2 import parse_kiss2
from evolith.model import Autoregressive, Evaluation, StateMachine
from evolith.modular.explanation import Explanation
from evolith.report import charts
from evolith.report.timing_diagram import TimingDiagram
from support.cli import run_cli
from support.logs import QUICK_SEARCH, generate_sensor_table, generate_tank_log, write_csv
from support.machines import generate_kiss2

MARKUP_NAMES = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=f()>',
    r"$\bad{ & 温度 $",
    "</svg></style>{{7*7}}",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)

    def count_elements(self, tag):
        return sum(name == tag for name, _ in self.elements)


def load_in_browser(path):
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    )
    arguments = [shutil.which("chromium"), *flags.split(), f"--user-data-dir={path.parent / 'profile'}"]
    arguments += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    result = subprocess.run(
        [*arguments, "--dump-dom", path.as_uri()], capture_output=True, check=True, timeout=120
    )
    page = Page(result.stdout.decode())
    assert (
        not page.count_elements("script")
        and not page.count_elements("img")
        and not page.count_elements("link")
    )
    for _, attributes in page.elements:
        for name, value in attributes.items():
            assert not name.startswith("on")
            assert not name.endswith(("href", "src")) or value.startswith(("#", "data:"))
    return page


def render_report(model, directory, **options):
    return Page(evolith.write_report(model, directory / "report.html", **options).read_text("utf-8"))


def test_table_report_needs_no_data_and_escapes_names(tmp_path):
    table = generate_sensor_table(200)
    columns = dict(
        zip(MARKUP_NAMES, (table[name] for name in ("adc", "celsius", "valve", "flow")), strict=True)
    )
    model = evolith.evolve(columns, target=MARKUP_NAMES[-1], **QUICK_SEARCH)
    page = load_in_browser(evolith.write_report(model, tmp_path / "report.html"))
    assert all(name in page.texts for name in MARKUP_NAMES)
    for part in (
        "predicted minus measured",
        "module 1",
        "integer minus float",
        "progress",
        "Pareto front",
        "offset",
    ):
        assert part in page.texts
    assert all(f"{board['name']}, " in page.text for board in evolith.boards())
    assert f"{model.evaluation.accuracy[0].rmse:.4g}" in page.texts
    assert f"speed {model.evaluation.cost.instructions:,} " in page.text


def test_machine_report_shows_proof_and_diagrams_and_escapes_names(tmp_path):
    first, second, symbol, output = MARKUP_NAMES
    rows = [(first, symbol, second, output), (second, symbol, first, "no"), (None, "stop", first, "no")]
    model = evolith.evolve(evolith.Machine.from_transitions(rows), effort=0.1)
    page = load_in_browser(evolith.write_report(model, tmp_path / "report.html"))
    assert {first, second, f"{symbol} / {output}", "Proved exact."} <= set(page.texts)
    assert [a["aria-label"] for tag, a in page.elements if tag == "svg"] == [
        "State diagram",
        "Timing diagram",
    ]


def test_report_shows_failed_proof(counter, tmp_path):
    codes = counter.dynamics.machine.codes
    swapped = msgspec.structs.replace(
        counter.dynamics.machine, codes=(codes[0], codes[2], codes[1], *codes[3:])
    )
    page = render_report(msgspec.structs.replace(counter, dynamics=StateMachine(swapped)), tmp_path)
    assert "The proof fails" in page.text
    assert "Proved" not in page.text


def test_timing_diagram_shows_counter_states(counter):
    signals = TimingDiagram(counter, [vector.request for vector in counter.vectors]).signals
    assert [signal.name for signal in signals] == ["pulse", "state", "C2", "C1", "C0"]
    assert [level.value for level in signals[1].levels[:9]] == [
        f"{count_elements % 8:03b}" for count_elements in range(9)
    ]


def test_large_machine_gets_a_transition_matrix(tmp_path):
    page = render_report(evolith.evolve(parse_kiss2(generate_kiss2(30, 3, 1)), effort=0.01), tmp_path)
    assert "A dot joins a state" in page.text


def test_report_command_scores_series_in_its_evolved_mode(series_model, tmp_path):
    series_model.save(tmp_path / "m.json")
    log = write_csv(tmp_path / "new.csv", generate_tank_log(90, seed=3))
    result = run_cli("report", "m.json", "-o", "r.html", "--data", log, "--json", cwd=tmp_path)
    assert json.loads(result.stdout) == {"file": "r.html"}
    html = (tmp_path / "r.html").read_text("utf-8")
    [errors] = evolith.score(series_model, log, free_run=True)["targets"]
    assert "Errors on new.csv, running free." in Page(html).text
    assert f"{errors['rmse']:.4g}" in Page(html).texts
    assert str(tmp_path) not in html
    assert not re.search(r"\bnan\b", html)


def test_report_states_that_no_rows_were_held_out(table_model, tmp_path):
    evaluation = Evaluation("microbit", "speed", table_model.evaluation.cost)
    page = render_report(
        msgspec.structs.replace(table_model, evaluation=evaluation, front=(), history=()), tmp_path
    )
    assert "No rows were held out" in page.text


def test_report_cannot_overwrite_its_model(counter, tmp_path):
    counter.save(tmp_path / "m.json")
    with pytest.raises(evolith.InputError, match="overwrite"):
        evolith.write_report(tmp_path / "m.json", tmp_path / "m.json")


def test_float_network_matches_integer_model_and_modules_match_terms():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 400))
    table = {"a": a, "b": b, "y": np.sin(3 * a) + b**2}
    model = evolith.evolve(table, target="y", max_instructions=150, **QUICK_SEARCH)
    explanation = Explanation(model, np.column_stack(list(table.values())), np.arange(400))
    np.testing.assert_allclose(explanation.compute_predictions()[:, 0], model.predict(table), atol=0.02)
    parts = {("a",): np.sin(3 * a), ("b",): b**2, ("a", "b"): table["y"]}
    for module, outputs in zip(model.design.modules, explanation.compute_module_outputs(), strict=True):
        assert np.corrcoef(outputs[:, 0], parts[module.inputs])[0, 1] > 0.95


def test_model_stores_search_history_and_residuals(table_model):
    fractions, errors = np.array(table_model.history).T
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert errors[-1] < errors[0] / 2
    histogram, accuracy = table_model.evaluation.residuals[0], table_model.evaluation.accuracy[0]
    centres = histogram.limit * np.linspace(-24 / 25, 24 / 25, 25)
    assert sum(histogram.counts) == accuracy.rows
    assert np.sqrt(np.average(centres**2, weights=histogram.counts)) == pytest.approx(accuracy.rmse, rel=0.1)


def test_plots_use_training_files_only_if_unchanged(tmp_path):
    (tmp_path / "logs").mkdir()
    path = write_csv(tmp_path / "logs/tank.csv", generate_tank_log(120))
    evolith.evolve(
        path, target="level", lags=2, output=tmp_path / "m.json", max_instructions=80, **QUICK_SEARCH
    )
    assert str(tmp_path) not in (tmp_path / "m.json").read_text()
    text = render_report(tmp_path / "m.json", tmp_path).text
    row_count = evolith.load(tmp_path / "m.json").evaluation.accuracy[0].rows
    assert (
        f"on {row_count} rows of the held-out record in tank.csv, 1 ahead. The saved weights were fitted"
        in text
    )
    assert "weights were fitted to tank.csv" in render_report(tmp_path / "m.json", tmp_path, data=path).text
    write_csv(path, generate_tank_log(120, seed=1))
    assert "training files were not found unchanged" in render_report(tmp_path / "m.json", tmp_path).text


def test_trace_keeps_every_peak_of_a_long_record(rng):
    values = rng.normal(size=1_000_003)
    peaks = [17, 500_000, 1_000_001]
    values[peaks] = 50, -50, 60
    rows = charts.select_trace_rows(values)
    assert {0, *peaks, len(values) - 1} <= set(rows)
    assert len(rows) < 1_700


def test_report_traces_whole_test_files_and_marks_gaps(tmp_path, monkeypatch):
    logs = [generate_tank_log(row_count, seed) for seed, row_count in enumerate((200, 1_500, 100))]
    logs[1]["pump"][700] = np.nan
    training, *tests = (write_csv(tmp_path / f"run{i}.csv", log) for i, log in enumerate(logs))
    model = evolith.evolve(
        training,
        test=tests,
        target="level",
        lags=2,
        max_instructions=80,
        output=tmp_path / "m.json",
        **QUICK_SEARCH,
    )
    comparisons, draw_predictions = [], charts.draw_predictions
    monkeypatch.setattr(
        charts,
        "draw_predictions",
        lambda *arguments: comparisons.append(arguments[1]) or draw_predictions(*arguments),
    )
    page, [accuracy] = render_report(tmp_path / "m.json", tmp_path), model.evaluation.accuracy
    [(measured, predicted, file_starts, gaps)] = comparisons
    assert (len(measured), file_starts, list(gaps)) == (1_593, {"run1.csv": 0, "run2.csv": 1_495}, [698])
    assert np.sqrt(np.mean((measured - predicted) ** 2)) == pytest.approx(accuracy.rmse)
    assert "The saved weights were not fitted to these rows." in page.text
    assert "On 1,593 held-out rows (the test set, run1.csv, run2.csv)" in page.text
    assert "90% interval {:.4g} to {:.4g})".format(*accuracy.rmse_interval) in page.text
    assert "run0.csv" in page.texts
    training.unlink()
    assert "on 1,593 rows of run1.csv, run2.csv" in render_report(tmp_path / "m.json", tmp_path).text


@pytest.mark.parametrize(
    ("dynamics", "expected"),
    [(Autoregressive(3, free_run=True), "running free, on 297"), (Autoregressive(3, 5), "5 ahead, on 293")],
)
def test_float_is_compared_with_integer_in_the_evolved_mode(series_model, tmp_path, dynamics, expected):
    log = generate_tank_log(300, seed=4)
    # With this measurement noise, a network that read the measured targets would differ by about 0.1.
    log["level"] += np.random.default_rng(0).normal(0, 0.1, 300)
    text = render_report(msgspec.structs.replace(series_model, dynamics=dynamics), tmp_path, data=log).text
    assert f"in a prediction, {expected} rows" in text
    assert float(re.search(r"largest difference level \S+ (\S+)", text)[1]) < 0.01


@pytest.mark.parametrize(("inputs", "expected"), [(["lux"], "curve"), (["lux", "volts"], "surface")])
def test_report_plots_the_fit_on_a_logarithmic_axis(tmp_path, rng, inputs, expected):
    table = {"lux": 10 ** rng.uniform(0, 5, 150), "volts": rng.uniform(1, 2, 150)}
    table["y"] = np.log(table["lux"]) + (len(inputs) - 1) * table["volts"]
    model = evolith.evolve(table, target="y", inputs=inputs, max_instructions=80, **QUICK_SEARCH)
    page = render_report(model, tmp_path, data=table)
    section = page.texts[page.texts.index(f"The fitted {expected}") :]
    assert {"10", "100", "1000", "10000"} <= set(section[: section.index("lux")])
    assert "logarithmic" in page.texts
