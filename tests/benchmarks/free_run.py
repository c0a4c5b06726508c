"""Free-run simulation of three plants, against the better peer: `python -m benchmarks.free_run SHARED`."""

import sys
from pathlib import Path
from statistics import geometric_mean, median

import evolith
from benchmarks.tasks import read_columns, select_rows
from evolith.metrics import compute_rmse

# The lags for every plant, and the number of test samples that the peers' figures skip.
LAGS = 10
# The lower free-run RMSE of a linear ARX model and of sysidentpy's polynomial NARX.
PEERS = {"cascaded_tanks": 0.444, "gas_furnace": 1.49, "heat_exchanger": 0.130}


def load_train_and_test(shared_directory, name):
    table = read_columns(shared_directory / f"data/series/{name}.csv")
    if name == "cascaded_tanks":
        return [{"u": table["u" + part], "y": table["y" + part]} for part in ("Est", "Val")]
    u, y, end = ("InputGasRate", "CO2", 200) if name == "gas_furnace" else ("q", "th", 3000)
    return [select_rows({"u": table[u], "y": table[y]}, part) for part in (slice(end), slice(end, None))]


def main(shared_directory):
    ratios = []
    for name, peer_rmse in PEERS.items():
        train, test = load_train_and_test(shared_directory, name)
        errors, clamped_count = [], 0
        for seed in range(3):
            model = evolith.evolve(train, target="y", lags=LAGS, free_run=True, seed=seed)
            predictions = evolith.predict(model, test, free_run=True)
            errors.append(compute_rmse((predictions.values[:, 0] - test["y"])[LAGS:]))
            clamped_count += predictions.clamped_outputs
        ratios.append(median(errors) / peer_rmse)
        per_seed = " ".join(f"{error:.3f}" for error in errors)
        print(
            f"{name}: {median(errors):.3f} ({per_seed}), peer {peer_rmse}, {clamped_count} clamped outputs",
            flush=True,
        )
    print(f"geometric mean of the ratios: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
