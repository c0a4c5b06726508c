"""Prediction of rows in the user's units: encode, run the integer program, decode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolith.arrays import Codes, Flags, Floats
from evolith.errors import require
from evolith.model.batch import Batch, BatchResult, run_batch
from evolith.model.columns import Column
from evolith.model.dynamics import ONE_STEP, Dynamics, EncodedRows, PredictionMode, compute_segment_offsets
from evolith.model.intervals import Interval
from evolith.model.program import Program
from evolith.model.status import Status

# Steps per chunk: few enough that the arrays stay in the processor's cache.
_CHUNK_SIZE = 1 << 16
_NO_OUTPUT = int(Status.WARMING_UP | Status.UNSPECIFIED_TRANSITION)


class PredictionJob(NamedTuple):
    """The steps that predict some consecutive rows, on the host or on a device."""

    batch: Batch
    is_complete: Flags
    """For each row, whether its inputs and its history are complete."""
    steps_per_row: int
    """1 if each row is one step. Otherwise each complete row has this many, and the last gives its result."""


class Prediction(NamedTuple):
    """The predicted values and the status of each row."""

    values: Floats
    """[row, target], NaN where there is no prediction."""
    status: Codes
    """The `Status` flags of each row, or 0 where an input or the history is missing."""


def select_plot_rows(row_count: int, max_count: int, is_series: bool) -> slice:
    """Select at most `max_count` of `row_count` rows: the latest if `is_series`, else evenly spaced."""
    return slice(-max_count, None) if is_series else slice(None, None, max(-(-row_count // max_count), 1))


def _find_complete_rows(rows: Floats) -> Flags:
    finite = np.isfinite(rows)
    # Reducing along short rows is slow, and rarely needed.
    return np.ones(len(rows), bool) if finite.all() else np.asarray(finite.all(axis=1))


def encode_columns(columns: Sequence[Column], values: Floats, code_range: Interval) -> Codes:
    """Return `values`, as [row, column], as codes of `columns` within `code_range`, as [column, row]."""
    codes = np.empty((len(columns), len(values)), np.int32)
    for index, column in enumerate(columns):
        codes[index] = column.encode_values(values[:, index], code_range)
    return codes


@dataclass(frozen=True)
class Predictor:
    """Runs rows of data through a program, according to its columns and dynamics."""

    program: Program
    inputs: tuple[Column, ...]
    outputs: tuple[Column, ...]
    dynamics: Dynamics

    @property
    def lags(self) -> int:
        """The number of earlier rows that a prediction reads."""
        return self.dynamics.lags

    def predict(
        self,
        inputs: Floats,
        targets: Floats,
        segment_starts: Flags | None = None,
        *,
        mode: PredictionMode = ONE_STEP,
    ) -> Prediction:
        """Predict each row of `inputs` in `mode`. NaN is a missing value.

        Only a series reads `targets` and `segment_starts`, the rows that follow a gap.
        """
        self.require_measurements(mode.free_run or not len(inputs) or bool(np.isfinite(targets).any()))
        jobs = self.plan_jobs(inputs, targets, segment_starts, mode)
        parts = [self.decode_results(job, run_batch(self.program, job.batch)) for job in jobs]
        return parts[0] if len(parts) == 1 else Prediction(*map(np.concatenate, zip(*parts, strict=True)))

    def plan_jobs(
        self,
        inputs: Floats,
        targets: Floats,
        segment_starts: Flags | None,
        mode: PredictionMode,
        first_row: int = 0,
    ) -> Iterator[PredictionJob]:
        """Yield the jobs that predict the rows from `first_row` on, in order.

        `inputs`, `targets`, `segment_starts` and `mode` are as for `predict`. A device has already run the
        earlier rows, which only supply the history of the later ones.
        """
        if not self.program.stateful:
            for start in range(first_row, max(len(inputs), first_row + 1), _CHUNK_SIZE):
                rows = slice(start, start + _CHUNK_SIZE)
                yield PredictionJob(
                    self.build_batch(inputs[rows], targets[rows]), _find_complete_rows(inputs[rows]), 1
                )
            return
        is_complete = _find_complete_rows(inputs)
        if mode.horizon == 1:
            batch = self.build_batch(inputs, targets, segment_starts, free_run=mode.free_run)
            yield PredictionJob(
                Batch._make(part[..., first_row:] for part in batch), is_complete[first_row:], 1
            )
            return
        # A forecast needs unbroken inputs throughout, but measurements only for the lags before it starts.
        batch = self.build_batch(inputs, targets, segment_starts)
        input_resets = self.build_batch(inputs, targets, segment_starts, free_run=True).resets
        is_complete &= compute_segment_offsets(input_resets) >= self.lags + mode.horizon - 1
        candidates = np.flatnonzero(is_complete)
        is_complete[candidates] = (
            compute_segment_offsets(batch.resets)[candidates - (mode.horizon - 1)] >= self.lags
        )
        steps_per_row = self.lags + mode.horizon
        row_count = max(16 * _CHUNK_SIZE // steps_per_row, 1)
        for start in range(first_row, max(len(inputs), first_row + 1), row_count):
            selected = is_complete[start : start + row_count]
            first_rows = start + np.flatnonzero(selected) - (mode.horizon - 1)
            yield PredictionJob(self._build_replay(batch, first_rows, mode.horizon), selected, steps_per_row)

    def decode_results(self, job: PredictionJob, results: BatchResult) -> Prediction:
        """Turn the `results` of the steps of `job` into a prediction for each of its rows."""
        outputs, status = results
        if job.steps_per_row > 1:
            last_steps = slice(job.steps_per_row - 1, None, job.steps_per_row)
            outputs = np.zeros((len(self.outputs), len(job.is_complete)), np.int32)
            status = np.zeros(len(job.is_complete), np.int32)
            outputs[:, job.is_complete] = results.outputs[:, last_steps]
            status[job.is_complete] = results.status[last_steps]
        values = self.decode_outputs(outputs)
        values[~job.is_complete | (status & _NO_OUTPUT != 0)] = np.nan
        return Prediction(values, np.where(job.is_complete, status, 0))

    def require_measurements(self, has_measurements: bool) -> None:
        """Raise `InputError` if the model is a series and `has_measurements` is false."""
        require(
            has_measurements or not self.lags,
            f"a series model needs the measured {', '.join(repr(c.name) for c in self.outputs)} to predict "
            "ahead; to predict without them, give `free_run=True` for a free run",
        )

    def decode_outputs(self, outputs: Codes) -> Floats:
        """Return the codes `outputs`, as [output, ...], in the user's units, as [..., output]."""
        return np.stack(
            [c.decode_codes(codes) for c, codes in zip(self.outputs, outputs, strict=True)], axis=-1
        )

    def build_batch(
        self, inputs: Floats, targets: Floats, segment_starts: Flags | None = None, *, free_run: bool = False
    ) -> Batch:
        """Return the batch that a device runs for the rows of `inputs` and `targets`.

        `segment_starts` marks the rows that follow a gap. With `free_run`, only the first rows of a segment
        are observed.
        """
        program = self.program
        observed = self.outputs if program.observed else ()
        rows = EncodedRows(
            encode_columns(self.inputs, inputs, program.input_range),
            encode_columns(observed, targets, program.measurement_range),
            _find_complete_rows(inputs),
            _find_complete_rows(targets[:, : len(observed)]),
            np.zeros(len(inputs), bool) if segment_starts is None else segment_starts,
        )
        return self.dynamics.build_batch(rows, PredictionMode(free_run=free_run))

    def forecast(
        self, batch: Batch, first_rows: NDArray[np.int64], step_count: int, *, last_only: bool = False
    ) -> BatchResult:
        """Free-run `step_count` steps of `batch` from each of `first_rows`.

        The results are [..., first row, step]. With `last_only`, they hold only the last step.
        """
        length, result_steps = self.lags + step_count, slice(-1 if last_only else self.lags, None)
        parts = []
        for group in np.array_split(first_rows, len(first_rows) * length // (16 * _CHUNK_SIZE) + 1):
            results = run_batch(self.program, self._build_replay(batch, group, step_count))
            parts.append(
                [a.reshape(*a.shape[:-1], len(group), length)[..., result_steps].copy() for a in results]
            )
        return BatchResult(*(np.concatenate(part, axis=-2) for part in zip(*parts, strict=True)))

    def _build_replay(self, batch: Batch, first_rows: NDArray[np.int64], step_count: int) -> Batch:
        # The delay line is the whole state, so replaying the last rows restores it.
        offsets = np.arange(-self.lags, step_count if len(first_rows) else 0)
        rows, phase = (first_rows[:, None] + offsets).ravel(), np.tile(offsets, len(first_rows))
        return Batch(phase == -self.lags, batch.inputs[:, rows], phase < 0, batch.measured[:, rows])
