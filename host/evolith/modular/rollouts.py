"""Which predictions are scored: windows of rows over which a model runs on its own outputs."""

from typing import NamedTuple

import numpy as np

from evolith.arrays import Indices

_MAX_FREE_RUN_STEPS = 200


class RolloutWindows(NamedTuple):
    """Windows of `steps` rows in which the model reads no measured target."""

    first_rows: Indices
    step_count: int = 1
    last_only: bool = True
    """Whether only the last step is scored."""

    @property
    def scored_rows(self) -> Indices:
        """The rows whose errors count, as [scored step, window]."""
        return (
            np.arange(self.step_count - 1 if self.last_only else 0, self.step_count)[:, None]
            + self.first_rows
        )


def split_into_segments(rows: Indices) -> list[Indices]:
    """Split `rows` into segments of consecutive indices."""
    return np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)


def sample_horizon_windows(rows: Indices, horizon: int, max_count: int, seed: int) -> RolloutWindows:
    """Return windows of `horizon` steps that end at `rows`: at most `max_count`, drawn with `seed`."""
    max_count = min(max_count, max(5 * max_count // horizon, 100))
    return RolloutWindows(_subsample(rows - (horizon - 1), max_count, seed), horizon, True)


def sample_free_run_windows(rows: Indices, max_count: int, seed: int) -> RolloutWindows:
    """Return fully scored windows in `rows`, with about `max_count` steps at most, drawn with `seed`."""
    segments = split_into_segments(rows)
    lengths = [len(segment) for segment in segments]
    median_length = np.median(np.repeat(lengths, lengths)) if len(rows) else 1
    steps = int(max(min(_MAX_FREE_RUN_STEPS, median_length / 3), 1))
    # Windows overlap by half, so that each row is also scored far from a measured start.
    starts = [
        np.linspace(segment[0], segment[-1] + 1 - steps, 2 * len(segment) // steps - 1)
        for segment in segments
        if len(segment) >= steps
    ]
    first_rows = np.concatenate(starts).round().astype(np.int64)
    return RolloutWindows(_subsample(first_rows, max(max_count // steps, 4), seed), steps, False)


def _subsample(rows: Indices, max_count: int, seed: int) -> Indices:
    if len(rows) <= max_count:
        return rows
    return np.sort(np.random.default_rng(seed).choice(rows, max_count, replace=False))
