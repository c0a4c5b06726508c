"""The public regression tasks, split as the peers' figures were. `SHARED` holds `data/` and `peers/`."""

from typing import NamedTuple

import numpy as np

from evolith.data.tables.reader import read_table
from evolith.metrics import compute_rmse

TABLES = {
    "mglo_product": ("mglo_product.csv", "product"),
    "airfoil": ("airfoil_self_noise.dat", "TARGET"),
    "concrete": ("concrete.csv", "strength"),
    "power_plant": ("Folds5x2_pp.csv", "energy"),
}
TASKS = (*TABLES, "laser")
LASER_LAGS = 8


class Task(NamedTuple):
    train: dict
    test: dict
    """For a series it starts with the rows that fill the delay line, which have no prediction."""
    options: dict

    def compute_nrmse(self, model):
        predicted = model.predict(self.test)
        measured = self.test[self.options["target"]][np.isfinite(predicted)]
        return float(compute_rmse(predicted[np.isfinite(predicted)] - measured) / measured.std())


def read_columns(path):
    table = read_table(path)
    return {name: table.get_column(name).values for name in table.names}


def select_rows(table, selection):
    return {name: values[selection] for name, values in table.items()}


def load_task(shared_directory, name):
    if name == "laser":
        series = read_columns(shared_directory / "data/series/santafe_laser.txt")
        test = select_rows(series, slice(4000 - LASER_LAGS, 5000))
        return Task(select_rows(series, slice(4000)), test, {"target": "1", "lags": LASER_LAGS})
    file, target = TABLES[name]
    table = read_columns(shared_directory / "data/tables" / file)
    index = np.arange(len(table[target]))
    is_test = index >= 1000 if name == "mglo_product" else index % 5 == 4
    return Task(select_rows(table, ~is_test), select_rows(table, is_test), {"target": target})
