"""The reported error against the error on fresh data: `python -m benchmarks.validation SHARED`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import evolith
from benchmarks.tasks import TABLES, load_task, read_columns, select_rows
from evolith.metrics import compute_rmse
from support.logs import generate_tank_log


class Split(NamedTuple):
    sources: list
    fresh: list
    options: dict


def load_table_task(name, shared, rng):
    task = load_task(shared, name)
    return Split([task.train], [task.test], task.options)


def draw_table_subset(file, target, row_count, shared, rng):
    """Train on `row_count` random rows; all the others are fresh."""
    table = read_columns(shared / "data/tables" / file)
    is_training = rng.permutation(len(table[target])) < row_count
    table = {name: values for name, values in table.items() if np.isfinite(values).any()}
    return Split([select_rows(table, is_training)], [select_rows(table, ~is_training)], {"target": target})


def load_air_quality(shared, rng):
    """Train on the first 70% of a year's hourly readings of drifting gas sensors."""
    table = read_columns(shared / "data/tables/AirQualityUCI.csv")
    names = ["CO(GT)", "T", "RH", *(name for name in table if name.startswith("PT08"))]
    table = {"hours": np.arange(len(table["T"]))} | {name: table[name] for name in names}
    cut = int(0.7 * len(table["T"]))
    parts = ([select_rows(table, rows)] for rows in (slice(cut), slice(cut, None)))
    return Split(*parts, {"target": "CO(GT)", "missing": (-200, "none")})


def load_battery(temperature, shared, rng):
    """Train on four drive cycles as a table; the other cycles at that `temperature` are fresh."""
    paths = sorted((shared / "data/battery").glob(f"*_{temperature}_*.csv"))
    training = [path for path in paths if "cycle" in path.name]
    return Split(training, [path for path in paths if path not in training], {"target": "soc"})


def compute_response(x):
    return np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + 0.5 * x[:, 1]


def make_table(x, y):
    return {"a": x[:, 0], "b": x[:, 1], "c": x[:, 2], "y": y}


def draw_rows(rng, count, draw_noise):
    x = rng.uniform(-1.5, 1.5, (count, 3))
    return make_table(x, compute_response(x) + draw_noise(rng, x))


def generate_independent(row_count, draw_noise, shared, rng):
    return Split(*([draw_rows(rng, count, draw_noise)] for count in (row_count, 5_000)), {"target": "y"})


def generate_specimens(specimen_count, signal, is_named, shared, rng):
    """Each specimen has an error of its own, and six nearly equal readings."""

    def draw_specimens(count):
        x = rng.uniform(-1.5, 1.5, (count, 3))
        y = signal * compute_response(x) + rng.normal(0, 0.4, count)
        specimens = rng.permutation(np.repeat(np.arange(count), 6))
        table = make_table(
            x[specimens] + rng.normal(0, 0.02, (len(specimens), 3)),
            y[specimens] + rng.normal(0, 0.02, len(specimens)),
        )
        return table | {"specimen": [f"S{index}" for index in specimens]}

    options = {"target": "y", "group": "specimen" if is_named else None}
    return Split([draw_specimens(specimen_count)], [draw_specimens(1_000)], options)


def generate_devices(device_count, as_files, shared, rng):
    """Each device has an offset of its own, and works in a region of its own."""

    def draw_device(index):
        x = rng.uniform(-1, 1, 3) + rng.uniform(-0.5, 0.5, (150, 3))
        table = make_table(x, compute_response(x) + rng.normal(0, 0.2) + rng.normal(0, 0.05, len(x)))
        return table | {"device": np.full(len(x), f"unit {index}")}

    training, fresh = list(map(draw_device, range(device_count))), list(map(draw_device, range(40)))
    if as_files:
        return Split(training, fresh, {"target": "y"})
    joined = {name: np.concatenate([table[name] for table in training]) for name in training[0]}
    return Split([joined], fresh, {"target": "y", "group": "device"})


def generate_duplicates(row_count, shared, rng):
    """Rows drawn with replacement, as from merged exports."""
    draw_noise = partial(draw_normal_noise, 0.3)
    training = select_rows(draw_rows(rng, row_count, draw_noise), rng.integers(0, row_count, 4 * row_count))
    return Split([training], [draw_rows(rng, 5_000, draw_noise)], {"target": "y"})


def generate_drift(draw_drift, is_dated, shared, rng):
    """A log of slowly varying inputs and a drifting sensor. The next fifth of its length is fresh."""
    steps = np.arange(3_600)
    periods, phases = rng.uniform(60, 400, (2, 3)), rng.uniform(0, 6, (2, 3))
    x = 0.75 * np.sin(2 * np.pi * steps[:, None, None] / periods + phases).sum(axis=1)
    table = make_table(x, compute_response(x) + draw_drift(rng, steps) + rng.normal(0, 0.05, len(steps)))
    table |= {"seconds": 60 * steps} if is_dated else {}
    return Split(
        [select_rows(table, slice(3_000))], [select_rows(table, slice(3_000, None))], {"target": "y"}
    )


def generate_series(options, shared, rng):
    logs = ([generate_tank_log(count, int(rng.integers(2**31)))] for count in (900, 3_000))
    return Split(*logs, {"target": "level", "lags": 3, **options})


def draw_normal_noise(std, rng, x):
    return rng.normal(0, std, len(x))


def draw_student_noise(rng, x):
    return 0.15 * rng.standard_t(3, len(x))


def draw_skewed_noise(rng, x):
    return 0.1 * rng.lognormal(0, 1, len(x))


def draw_heteroscedastic_noise(rng, x):
    return 0.05 * np.exp(1.5 * x[:, 0]) * rng.normal(size=len(x))


def draw_linear_drift(rng, steps):
    return 0.3 * steps / len(steps)


def draw_wandering_drift(rng, steps):
    kernel = np.exp(-np.arange(1_000) / 200)
    return 0.02 * np.convolve(rng.normal(size=len(steps) + len(kernel) - 1), kernel, "valid")


SPLITS = {
    **{name: partial(load_table_task, name) for name in TABLES},
    "auto_mpg": partial(draw_table_subset, "auto_mpg.csv", "mpg", 280),
    "concrete, 150 rows": partial(draw_table_subset, *TABLES["concrete"], 150),
    "power_plant, 80 rows": partial(draw_table_subset, *TABLES["power_plant"], 80),
    "air quality": load_air_quality,
    **{f"battery {name}": partial(load_battery, name) for name in ("0C", "10C", "25C")},
    "60 rows": partial(generate_independent, 60, partial(draw_normal_noise, 0.1)),
    "Student's t noise": partial(generate_independent, 1_000, draw_student_noise),
    "log-normal noise": partial(generate_independent, 700, draw_skewed_noise),
    "heteroscedastic noise": partial(generate_independent, 400, draw_heteroscedastic_noise),
    "50 specimens": partial(generate_specimens, 50, 1, False),
    "50 specimens, named": partial(generate_specimens, 50, 1, True),
    "150 specimens": partial(generate_specimens, 150, 1, False),
    "50 specimens, no signal": partial(generate_specimens, 50, 0, False),
    "8 devices as files": partial(generate_devices, 8, True),
    "20 devices as groups": partial(generate_devices, 20, False),
    "exact duplicates": partial(generate_duplicates, 200),
    "linear drift": partial(generate_drift, draw_linear_drift, True),
    "wandering drift, undated": partial(generate_drift, draw_wandering_drift, False),
    "series, one step": partial(generate_series, {}),
    "series, free run": partial(generate_series, {"free_run": True}),
}


def run_split(arguments, name):
    """Return the model's evaluation for the split `name`, and its RMSE on all the fresh rows."""
    rng = np.random.default_rng([arguments.seed, list(SPLITS).index(name)])
    split = SPLITS[name](arguments.shared, rng)
    search_options = {"effort": arguments.effort, "seed": arguments.seed, "workers": 1}
    model = evolith.evolve(split.sources, **split.options, **search_options)
    predictions = [evolith.predict(model, data) for data in split.fresh]
    residuals = np.concatenate([(each.values - each.measured)[:, 0] for each in predictions])
    return model.evaluation, compute_rmse(residuals[np.isfinite(residuals)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--effort", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0, help="of the generated data and of the search")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", default="", help="run the splits whose name contains this")
    arguments = parser.parse_args()
    names = [name for name in SPLITS if arguments.only in name]
    ratios, covered_count = [], 0
    with ProcessPoolExecutor(arguments.workers) as pool:
        results = pool.map(partial(run_split, arguments), names)
        for name, (evaluation, fresh_rmse) in zip(names, results, strict=True):
            [accuracy] = evaluation.accuracy
            low, high = accuracy.rmse_interval or (np.nan, np.nan)
            ratios.append(fresh_rmse / accuracy.rmse)
            covered_count += low <= fresh_rmse <= high
            suffix = "" if low <= fresh_rmse <= high else ", outside"
            method = evaluation.held_out + f", {evaluation.folds} folds" * bool(evaluation.folds)
            print(
                f"{name:26} {method:20} reported {accuracy.rmse:.3g} ({low:.3g} to {high:.3g}), "
                f"fresh {fresh_rmse:.3g}, ratio {ratios[-1]:.2f}{suffix}",
                flush=True,
            )
    print(
        f"of {len(names)} splits, {sum(ratio <= 1.3 for ratio in ratios)} have a ratio of at most 1.3, and "
        f"{covered_count} are inside the interval; ratios range from {min(ratios):.2f} to {max(ratios):.2f}"
    )


if __name__ == "__main__":
    main()
