import re
import threading

import numpy as np
import psutil
import pytest

import evolith
from evolith.data.tasks import build_task_dataset
from evolith.errors import EvolithError, InputError
from evolith.modular.checkpoint import Checkpoint
from evolith_firmware.cost import measure_firmware_cost
from support.boards import MICROBIT
from support.logs import QUICK_SEARCH, compute_nrmse, generate_sensor_table, generate_tank_log, write_csv

FLOW_OPTIONS = {"target": "flow", "ignore": ["loss"], **QUICK_SEARCH}


def test_product_task_is_accurate_after_quantization():
    model = evolith.evolve("mglo-product", effort=0.1, workers=1, max_instructions=400)
    dataset, [errors] = build_task_dataset("mglo-product"), model.evaluation.accuracy
    assert compute_nrmse(model.predict(dataset.inputs[-500:]), dataset.targets[-500:, 0]) == pytest.approx(
        errors.nrmse
    )
    assert errors.nrmse <= 0.009
    assert errors.rmse == pytest.approx(errors.float_rmse, rel=0.05)


def test_multiple_targets_generalize_to_new_rows(table_model):
    new_rows = generate_sensor_table(500, seed=9)
    for predicted, name in zip(table_model.predict(new_rows).T, ["flow", "loss"], strict=True):
        assert compute_nrmse(predicted, new_rows[name]) < 0.04
    assert all(errors.rmse < errors.linear_rmse / 3 for errors in table_model.evaluation.accuracy)


def test_integer_inputs_are_unscaled_and_unused_columns_keep_their_index(table_model):
    assert [column.name for column in table_model.inputs] == ["adc", "noise", "celsius", "valve"]
    assert (table_model.inputs[0].scale, table_model.inputs[0].offset) == (1, 0)


def test_free_run_outperforms_baselines(series_model):
    new_rows = generate_tank_log(500, seed=9)
    assert compute_nrmse(series_model.predict(new_rows, free_run=True), new_rows["level"]) < 0.05
    [errors] = series_model.evaluation.accuracy
    assert errors.rmse < errors.linear_rmse / 2 < errors.persistence_rmse
    assert series_model.evaluation.held_out == "latest"


def test_horizon_is_learned_from_several_logs():
    model = evolith.evolve(
        [generate_tank_log(200, seed) for seed in range(3)],
        target="level",
        lags=2,
        horizon=5,
        effort=0.12,
        workers=1,
    )
    new_rows = generate_tank_log(500, seed=9)
    assert compute_nrmse(model.predict(new_rows, horizon=5), new_rows["level"]) < 0.05


@pytest.mark.parametrize(
    "budget", [{"max_instructions": 90}, {"max_flash": 500}, {"max_instructions": 600, "optimize": "size"}]
)
def test_every_pareto_point_is_within_budget(budget):
    model = evolith.evolve(generate_sensor_table(300), **budget, **FLOW_OPTIONS)
    assert len(model.front) > 2
    for point in range(1, len(model.front) + 1):
        cost = measure_firmware_cost(model.pick(point), MICROBIT, budget.get("optimize", "speed"))
        assert cost.instructions <= budget.get("max_instructions", np.inf)
        assert cost.flash_bytes <= budget.get("max_flash", np.inf)


def test_infeasible_budget_raises_with_exit_status_1():
    with pytest.raises(EvolithError, match=r"no model fits.*the smallest takes") as raised:
        evolith.evolve(generate_sensor_table(50), max_instructions=1, **FLOW_OPTIONS)
    assert raised.value.exit_status == 1


def test_model_file_is_independent_of_worker_count_and_resuming(tmp_path, monkeypatch):
    options = FLOW_OPTIONS | {"max_instructions": 300, "effort": 0.25, "source": generate_sensor_table(200)}
    evolith.evolve(**options, output=tmp_path / "one.json")
    evolith.evolve(**options | {"workers": 2}, output=tmp_path / "two.json")

    stop, save, epochs = threading.Event(), Checkpoint.save, []

    def save_and_stop(self, state):
        save(self, state)
        epochs.append(state.epoch)
        if state.epoch in (1, 3):
            stop.set()

    monkeypatch.setattr(Checkpoint, "save", save_and_stop)
    for _ in range(3):
        stop.clear()
        evolith.evolve(**options, output=tmp_path / "resumed.json", resume=True, stop=stop)
        if stop.is_set():
            with pytest.raises(InputError, match="other data or options"):
                evolith.evolve(**options, seed=1, output=tmp_path / "resumed.json", resume=True)
    assert epochs == list(range(1, len(epochs) + 1))
    (tmp_path / "resumed.interrupted.json").unlink()
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_interrupted_search_saves_beside_an_existing_model(tmp_path, counter, capsys):
    counter.save(tmp_path / "m.json")
    stop = threading.Event()
    stop.set()
    for name in ("m.interrupted.json", "m.interrupted-2.json"):
        options = {"output": tmp_path / "m.json", "stop": stop, "force": True, "progress": True}
        model = evolith.evolve(generate_sensor_table(50), **FLOW_OPTIONS, **options)
        assert evolith.load(tmp_path / name) == model
        assert name in capsys.readouterr().err
    assert evolith.load(tmp_path / "m.json") == counter


def test_dead_worker_raises_and_the_search_resumes(tmp_path, monkeypatch):
    options = FLOW_OPTIONS | {
        "max_instructions": 100,
        "effort": 0.3,
        "workers": 2,
        "output": tmp_path / "m.json",
    }
    save = Checkpoint.save

    def save_and_kill(self, state):
        save(self, state)
        workers = [child for child in psutil.Process().children() if "LokyProcess" in str(child.cmdline())]
        workers[0].kill()

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "save", save_and_kill)
        with pytest.raises(EvolithError, match=r"worker process died.*m\.json.*resume") as raised:
            evolith.evolve(generate_sensor_table(200), **options)
    assert evolith.load(tmp_path / "m.json") == raised.value.model
    evolith.evolve(generate_sensor_table(200), **options, resume=True)
    assert [path.name for path in tmp_path.iterdir()] == ["m.json"]


def test_numpy_and_float_options_are_converted_and_nothing_is_printed(tmp_path, capfd):
    table = generate_sensor_table(60)
    table["celsius"][[3, 9]], table["adc"][[4, 20]] = -127, 65535
    options = {"max_instructions": 200.0, "max_flash": np.int32(900), "seed": np.int64(3), "workers": 1.0}
    options |= {"effort": np.float32(0.03125), "missing": np.array([65535, -127]), "ignore": "noise"}
    model = evolith.evolve(table, target=np.array(["flow", "loss"]), output=tmp_path / "m.json", **options)
    assert evolith.load(tmp_path / "m.json") == model
    assert (model.origin.max_instructions, model.origin.missing) == (200, (-127, 65535))
    assert [column.name for column in model.inputs] == ["adc", "celsius", "valve"]
    assert np.flatnonzero(np.isnan(model.predict(table)[:, 0])).tolist() == [3, 4, 9, 20]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_instructions", 200.5),
        ("max_flash", "1k"),
        ("seed", -1),
        ("seed", float("nan")),
        ("lags", True),
        ("effort", float("inf")),
        ("free_run", "no"),
        ("missing", "low"),
        ("optimize", "fast"),
        ("board", 3),
        ("delimiter", ",,"),
        ("encoding", "rot13"),
        ("output", ""),
        ("stop", True),
    ],
)
def test_invalid_option_is_rejected_before_the_source_is_read(name, value):
    with pytest.raises(InputError, match=f"`{name}` must be .*, got {re.escape(repr(value))}"):
        evolith.evolve("absent.csv", **{name: value})


def test_outlier_does_not_set_the_scale():
    table = generate_sensor_table(300)
    table["celsius"][5], table["flow"][9] = 7000, -500
    model, new_rows = evolith.evolve(table, **FLOW_OPTIONS), generate_sensor_table(300, seed=9)
    assert evolith.inspect(model)["inputs"][2]["high"] < 100
    assert compute_nrmse(model.predict(new_rows), new_rows["flow"]) < 0.04


@pytest.mark.parametrize("row_count", [30, 1500])
def test_adapt_keeps_the_interface_and_reduces_the_error(table_model, row_count):
    def apply_drift(table):
        return table | {"flow": 1.05 * table["flow"] + 0.2}

    reordered = dict(reversed(apply_drift(generate_sensor_table(row_count, seed=5)).items()))
    model, new_rows = (
        evolith.evolve(reordered, adapt=table_model, **QUICK_SEARCH),
        apply_drift(generate_sensor_table(500, seed=9)),
    )
    for new, old in zip(model.inputs + model.outputs, table_model.inputs + table_model.outputs, strict=True):
        assert (new.name, new.scale, new.offset) == (old.name, old.scale, old.offset)
    assert model.program.output_bytes == table_model.program.output_bytes
    assert model.evaluation.accuracy[0].rmse < model.evaluation.accuracy[0].previous_rmse / 3
    assert compute_nrmse(model.predict(new_rows)[:, 0], new_rows["flow"]) < 0.06


def test_adapt_rejects_data_outside_the_old_formats(table_model):
    table = generate_sensor_table(100)
    with pytest.raises(InputError, match="'celsius' now runs from"):
        evolith.evolve(table | {"celsius": table["celsius"] + 1000}, adapt=table_model, **QUICK_SEARCH)


def test_output_cannot_overwrite_the_source(tmp_path):
    path = write_csv(tmp_path / "log.csv", generate_sensor_table(50))
    with pytest.raises(InputError, match="overwrite its own source"):
        evolith.evolve(path, output=path, **FLOW_OPTIONS)


def test_series_too_short_for_its_lags_is_rejected():
    with pytest.raises(InputError, match="too little data"):
        evolith.evolve(generate_tank_log(30), target="level", lags=40, **QUICK_SEARCH)


def test_paper_method_models_pass_verification():
    table = evolith.evolve("mglo-average", method="paper", effort=0.1)
    assert table.evaluation.accuracy[0].nrmse < 0.3
    assert all(set(module.units) == {"gaussian"} for module in table.design.modules)
    for model in (table, evolith.evolve("counter3", method="paper")):
        assert model.origin.method == "paper"
        assert evolith.verify(model, emulate="microbit", vectors=200).passed
