"""Small generated data with a known structure."""

import numpy as np
import polars as pl

QUICK_SEARCH = {"effort": 0.04, "workers": 1}


def generate_sensor_table(row_count, seed=0):
    rng = np.random.default_rng(seed)
    adc = rng.integers(0, 4096, row_count)
    celsius = rng.uniform(-10, 60, row_count)
    valve = rng.integers(0, 2, row_count)
    flow = np.sqrt(adc / 400) * (1 + celsius / 100) + 0.5 * valve
    return {
        "adc": adc,
        "noise": rng.normal(size=row_count),
        "celsius": celsius,
        "valve": valve,
        "flow": flow + rng.normal(0, 0.01, row_count),
        "loss": 1000 + 20 * flow * np.exp(-(((celsius - 25) / 30) ** 2)),
    }


def generate_tank_log(row_count, seed=0):
    rng = np.random.default_rng(seed)
    pump = np.repeat(rng.uniform(0.2, 1.0, row_count // 10 + 1), 10)[:row_count]
    level = np.ones(row_count)
    for t in range(1, row_count):
        level[t] = level[t - 1] + 0.5 * pump[t - 1] ** 2 - 0.2 * np.sqrt(level[t - 1])
    return {"pump": pump, "level": level + rng.normal(0, 0.01, row_count)}


def write_csv(path, columns):
    pl.DataFrame(columns).fill_nan(None).write_csv(path)
    return path


def compute_nrmse(predicted, measured):
    return np.sqrt(np.nanmean((predicted - measured) ** 2)) / np.std(measured)
