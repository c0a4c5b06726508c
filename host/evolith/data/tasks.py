"""The built-in tasks: three lags each of Mackey-Glass and Lorenz z predict a mix of their next values."""

from collections.abc import Callable

import numpy as np

from evolith.arrays import Floats
from evolith.data.dataset import Dataset
from evolith.errors import InputError

_MIXES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "mglo-average": lambda mg, lo: (mg + lo) / 2,
    "mglo-product": lambda mg, lo: mg * lo,
    "mglo-square": lambda mg, lo: (mg + lo) ** 2,
}
TASK_NAMES = tuple(_MIXES)

_ROW_COUNT, _TEST_ROW_COUNT, _LAG_COUNT, _WARM_UP_SAMPLES = 1_500, 500, 3, 1_000
_SAMPLE_COUNT = _WARM_UP_SAMPLES + _LAG_COUNT + _ROW_COUNT


def build_task_dataset(name: str) -> Dataset:
    """Return the dataset of the built-in task `name`, one of `TASK_NAMES`."""
    if name not in _MIXES:
        raise InputError(f"there is no built-in task {name!r}; the tasks are {', '.join(TASK_NAMES)}")
    mg, lo = _build_lag_windows()
    return Dataset(
        input_names=tuple(f"{source}{lag}" for source in ("mg", "lo") for lag in range(1, _LAG_COUNT + 1)),
        target_names=(name.removeprefix("mglo-"),),
        inputs=np.hstack([mg[:, 1:], lo[:, 1:]]),
        targets=_MIXES[name](mg[:, :1], lo[:, :1]),
        segment_starts=np.arange(_ROW_COUNT) == 0,
        test_row_count=_TEST_ROW_COUNT,
    )


def compute_subtask_targets() -> Floats:
    """Return the next Mackey-Glass and Lorenz values for each row of any task. No search is given them."""
    return _build_lag_windows()[:, :, 0].T


def _build_lag_windows() -> Floats:
    """Return the values by source, row and lag, scaled to [0, 1]. Lag 0 is the next value."""
    series = np.array([_integrate_mackey_glass(), _integrate_lorenz_z()])[:, _WARM_UP_SAMPLES:]
    series = (series - series.min(axis=1, keepdims=True)) / np.ptp(series, axis=1, keepdims=True)
    return np.lib.stride_tricks.sliding_window_view(series, _LAG_COUNT + 1, axis=1)[:, :, ::-1]


def _integrate_mackey_glass() -> list[float]:
    """Integrate dx/dt = 0.2 x(t-17) / (1 + x(t-17)^10) - 0.1 x by RK4, interpolating the delayed value."""
    step, delay, steps_per_sample = 0.1, 170, 10

    def compute_derivative(x: float, delayed: float) -> float:
        return 0.2 * delayed / (1 + delayed**10) - 0.1 * x

    history = [1.2] * (delay + 1)
    for _ in range(_SAMPLE_COUNT * steps_per_sample):
        x, before, after = history[-1], history[-1 - delay], history[-delay]
        k1 = compute_derivative(x, before)
        k2 = compute_derivative(x + step / 2 * k1, (before + after) / 2)
        k3 = compute_derivative(x + step / 2 * k2, (before + after) / 2)
        k4 = compute_derivative(x + step * k3, after)
        history.append(x + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
    return history[delay::steps_per_sample][:_SAMPLE_COUNT]


def _integrate_lorenz_z() -> list[float]:
    step, steps_per_sample = 0.005, 4

    def compute_derivative(state: list[float], direction: list[float], step_size: float) -> list[float]:
        x, y, z = (
            state[0] + step_size * direction[0],
            state[1] + step_size * direction[1],
            state[2] + step_size * direction[2],
        )
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    state = [1.0, 1.0, 1.0]
    z_values = []
    for _ in range(_SAMPLE_COUNT * steps_per_sample):
        k1 = compute_derivative(state, state, 0)
        k2 = compute_derivative(state, k1, step / 2)
        k3 = compute_derivative(state, k2, step / 2)
        k4 = compute_derivative(state, k3, step)
        state = [state[i] + step / 6 * (k1[i] + 2 * k2[i] + 2 * k3[i] + k4[i]) for i in range(3)]
        z_values.append(state[2])
    return z_values[steps_per_sample - 1 :: steps_per_sample]
