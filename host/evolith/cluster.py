"""A connection to a Dask cluster, with health checks so that a lost scheduler or worker causes no hang."""

import contextlib
import logging
import time
from collections.abc import Iterator
from concurrent.futures import Executor
from typing import Any

from evolith.errors import InputError, MissingToolError, WorkerError

_SCHEDULER_TIMEOUT_SECONDS = 5
_FIRST_WORKER_TIMEOUT_SECONDS = 120
_UNHEALTHY_TIMEOUT_SECONDS = 20
_POLL_SECONDS = 1


class Cluster:
    """An executor on the workers of the scheduler at `address`, to which the Dask `client` is connected."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._last_poll = self._last_healthy = time.monotonic()
        self.executor: Executor = client.get_executor(pure=False)

    def check_health(self) -> None:
        """Raise `WorkerError` if the scheduler has been unreachable, or without workers, for too long."""
        now, client = time.monotonic(), self._client
        if now - self._last_poll < _POLL_SECONDS:
            return
        if now - self._last_poll > _UNHEALTHY_TIMEOUT_SECONDS:
            # The caller was busy, so the interval since the last poll does not count as unhealthy.
            self._last_healthy = now
        try:
            workers = client.sync(client.scheduler.ncores, callback_timeout=_SCHEDULER_TIMEOUT_SECONDS)
            cause = None if workers else "has had no workers"
        except OSError, AttributeError, RuntimeError:
            # A client that has lost its scheduler sets that attribute to None, or closes its event loop.
            cause = "has been unreachable"
        self._last_poll = time.monotonic()
        if cause is None:
            self._last_healthy = self._last_poll
        elif self._last_poll - self._last_healthy > _UNHEALTHY_TIMEOUT_SECONDS:
            raise WorkerError(
                f"the Dask scheduler at {self._address} {cause} for {_UNHEALTHY_TIMEOUT_SECONDS} s"
            )


@contextlib.contextmanager
def connect_cluster(address: str) -> Iterator[Cluster]:
    """Connect to the scheduler at `address`, and wait until it has a worker."""
    try:
        import distributed
    except ImportError:
        raise MissingToolError("Dask", 'pip install ".[dask]" in a clone of Evolith') from None
    with _silence_logger("distributed"):
        try:
            client = distributed.Client(address, timeout=_SCHEDULER_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
        try:
            try:
                client.wait_for_workers(1, timeout=_FIRST_WORKER_TIMEOUT_SECONDS)
            except OSError as error:
                raise InputError(f"the Dask scheduler at {address} has no workers: {error}") from error
            yield Cluster(client, address)
        finally:
            with contextlib.suppress(OSError):
                client.close(timeout=_SCHEDULER_TIMEOUT_SECONDS)


@contextlib.contextmanager
def _silence_logger(name: str) -> Iterator[None]:
    """Disable the logger `name`: Dask logs tracebacks for failures that `WorkerError` reports in one line."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        logger.setLevel(level)
