"""The execution of a search: its time limit, its worker processes and its jobs."""

import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import loky

from evolith.errors import EvolithError, WorkerError
from evolith.progress import SILENT, Progress

_MAX_DEFAULT_WORKERS = 8


@dataclass(frozen=True)
class RunOptions:
    """How a search is executed. Only `time_limit`, in seconds, and `stop` change its result."""

    time_limit: float | None = None
    workers: int | None = None
    checkpoint_path: Path | None = None
    resume: bool = False
    stop: threading.Event = field(default_factory=threading.Event)
    """Once set, the search ends with the best model so far."""
    progress: Progress = SILENT
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers then run the jobs."""
    failures: list[WorkerError] = field(default_factory=list)
    """A search that loses its workers appends the cause, and ends as if it had been stopped."""
    start_time: float = field(default_factory=time.monotonic)

    @property
    def is_stopped(self) -> bool:
        """Whether the search must end early, on request or after a failure."""
        return self.stop.is_set() or bool(self.failures)

    @property
    def worker_count(self) -> int:
        """`workers`, or by default one for each core, up to 8."""
        return self.workers or min(int(loky.cpu_count()), _MAX_DEFAULT_WORKERS)

    def get_remaining_seconds(self) -> float | None:
        """Return the seconds left to search, if limited. Up to 4 s are reserved for compiling the model."""
        if self.time_limit is None:
            return None
        return max(self.start_time + self.time_limit - min(0.3 * self.time_limit, 4) - time.monotonic(), 0)


class WorkerPool(NamedTuple):
    """Worker processes, local or on a cluster."""

    executor: Executor
    check_health: Callable[[], None] = lambda: None
    """Raises `WorkerError` if submitted jobs can no longer finish."""


@contextmanager
def open_worker_pool(run_options: RunOptions, max_job_count: int) -> Iterator[WorkerPool | None]:
    """Yield the pool that `run_options` select, with at most `max_job_count` local workers.

    Yield None if the jobs are to run in this process.
    """
    if run_options.scheduler:
        from evolith.cluster import connect_cluster

        with connect_cluster(run_options.scheduler) as cluster:
            yield WorkerPool(cluster.executor, cluster.check_health)
    elif (workers := min(run_options.worker_count, max_job_count)) > 1:
        # Idle workers exit after the timeout, so none outlives a parent that was killed.
        local_executor = loky.ProcessPoolExecutor(workers, initializer=_ignore_interrupts, timeout=20)
        try:
            yield WorkerPool(local_executor)
        finally:
            local_executor.shutdown(kill_workers=True)
    else:
        yield None


def _ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def run_jobs[Job, Result](
    pool: WorkerPool | None,
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    stop: threading.Event,
    on_job_done: Callable[[], object],
) -> list[Result] | None:
    """Return the results of `function` in the order of `jobs`, or None if `stop` was set first.

    Call `on_job_done` after each job. Raise `WorkerError` if `pool` loses a worker or its scheduler.
    """
    with _translate_pool_errors():
        futures = [pool.executor.submit(function, job) if pool else None for job in jobs]
    results = []
    for job, future in zip(jobs, futures, strict=True):
        while pool and future and not stop.is_set() and not future.done():
            wait([future], timeout=0.1)
            pool.check_health()
        if stop.is_set():
            return None
        if future:
            with _translate_pool_errors():
                results.append(future.result())
        else:
            results.append(function(job))
        on_job_done()
    return results


@contextmanager
def _translate_pool_errors() -> Iterator[None]:
    try:
        yield
    except EvolithError:
        raise
    except BrokenExecutor as error:
        signals = "".join(f" ({name})" for name in sorted(set(re.findall(r"SIG[A-Z]+", str(error)))))
        raise WorkerError(f"a worker process died{signals}, perhaps for lack of memory") from error
    except CancelledError as error:
        raise WorkerError("the scheduler cancelled the jobs, or the connection to it was lost") from error
    except Exception as error:
        # A worker can raise anything: Dask's KilledWorker, a MemoryError, an ImportError of Evolith.
        raise WorkerError(f"a worker failed with {type(error).__name__}: {error!s:.200}") from error
