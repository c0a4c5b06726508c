"""`run`: sends rows to a board, and yields its outputs as they arrive."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Unpack

import numpy as np

from evolith.api.predict import count_outside_inputs, find_initial_values
from evolith.api.sources import PathName, ReadKeywords, bind_data, create_read_options, resolve_model
from evolith.arrays import Floats
from evolith.data.binding import BoundRows
from evolith.data.stream import read_stream
from evolith.errors import LinkError
from evolith.link.client import Client, connect
from evolith.link.protocol import BAUD
from evolith.model import Model, Reply, Status
from evolith.model.batch import BatchResult, collect_results
from evolith.model.dynamics import PredictionMode
from evolith.model.prediction import Prediction, PredictionJob
from evolith.model.sources import ReadOptions
from evolith.progress import SILENT, Progress
from evolith.report.formatting import describe_extrapolation, describe_initial_values

# Results are yielded in blocks of this many rows, so that a long file shows progress.
_BLOCK_ROW_COUNT = 256


def run(
    model: Model | PathName,
    port: str,
    data: Any,
    *,
    baud: int = BAUD,
    horizon: int | None = None,
    free_run: bool | None = None,
    mapping: Mapping[str, str] | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Iterator[tuple[Floats, Status]]:
    """Yield each row's outputs from the board on `port`, in the user's units or NaN, and its status.

    The board must hold `model`, and `baud` is its serial rate. `data` is a table as `predict` takes it, or an
    open file or an iterator of text lines, which are processed as they arrive. `horizon`, `free_run`,
    `mapping` and `read_options` are as for `predict`.
    """
    model = resolve_model(model)
    mode, options = model.resolve_mode(horizon, free_run), create_read_options(**read_options)
    for values, status in run_blocks(
        model, port, data, baud=baud, mode=mode, mapping=mapping or {}, read_options=options
    ):
        yield from zip(values, map(Status, status.tolist()), strict=True)


def run_blocks(
    model: Model,
    port: str,
    data: Any,
    *,
    baud: int,
    mode: PredictionMode,
    mapping: Mapping[str, str],
    read_options: ReadOptions,
    progress: Progress = SILENT,
) -> Iterator[Prediction]:
    """Yield the results of `run` for `model`, `port` and `data`, in blocks of consecutive rows.

    `baud`, `mode`, `mapping` and `read_options` are its resolved options. Notes go to `progress`.
    """
    if isinstance(data, Iterator):
        with connect(port, model, baud=baud) as client:
            yield from _send_rows(
                client, model, read_stream(data, model, mapping, read_options), mode, progress
            )
        return
    bound_rows = bind_data(model, data, mapping, read_options)
    model.predictor.require_measurements(all(bound_rows.is_target_present) or mode.free_run)
    with connect(port, model, baud=baud) as client:
        blocks = _send_rows(client, model, [bound_rows], mode, progress)
        if (np.diff(bound_rows.time_order) < 0).any():
            # A file that is not oldest first still gets its results in file order.
            parts = (
                np.concatenate(part)[np.argsort(bound_rows.time_order)] for part in zip(*blocks, strict=True)
            )
            yield Prediction(*parts)
        else:
            yield from blocks


def _send_rows(
    client: Client, model: Model, batches: Iterable[BoundRows], mode: PredictionMode, progress: Progress
) -> Iterator[Prediction]:
    """Send consecutive `batches` of rows. Each block is planned with the rows before it as its history."""
    predictor, history = model.predictor, None
    outside_row_count, outside_inputs = 0, Counter[str]()
    for bound_rows in batches:
        predictor.require_measurements(all(bound_rows.is_target_present) or mode.free_run)
        if history is None and (initial_values := find_initial_values(model, bound_rows, mode)):
            progress.log_message(describe_initial_values(initial_values))
        rows = bound_rows.get_ordered_rows()
        for start in range(0, len(bound_rows.time_order), _BLOCK_ROW_COUNT):
            block: list[Any] = [part[start : start + _BLOCK_ROW_COUNT] for part in rows]
            if history:
                block = list(map(np.concatenate, zip(history, block, strict=True)))
            inputs, targets, segment_starts = block
            row = len(history[0]) if history else 0
            for job in predictor.plan_jobs(inputs, targets, segment_starts, mode, row):
                for prediction in _run_job(client, model, job):
                    yield prediction
                    if len(outside_rows := np.flatnonzero(prediction.status & Status.OUTSIDE_TRAINING_RANGE)):
                        outside_row_count += len(outside_rows)
                        outside_inputs.update(count_outside_inputs(model, inputs[row + outside_rows]))
                    row += len(prediction.status)
            history = [part[-(predictor.lags + mode.horizon) :] for part in block]
    for line in describe_extrapolation(outside_row_count, outside_inputs):
        progress.log_message(line)


def _run_job(client: Client, model: Model, job: PredictionJob) -> Iterator[Prediction]:
    """Yield the results of `job`. If the link fails, those already received are yielded first."""
    replies: list[Reply] = []
    try:
        replies += client.send_requests(job.batch.iterate_requests())
    except LinkError:
        outputs, status = collect_results(model.program, replies)
        step_counts = np.cumsum(job.is_complete | (job.steps_per_row == 1)) * job.steps_per_row
        if row_count := int(np.searchsorted(step_counts, len(status), "right")):
            steps = slice(step_counts[row_count - 1])
            completed_job = job._replace(is_complete=job.is_complete[:row_count])
            yield model.predictor.decode_results(completed_job, BatchResult(outputs[:, steps], status[steps]))
        raise
    yield model.predictor.decode_results(job, collect_results(model.program, replies))
