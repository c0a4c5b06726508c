"""The bench's side of the message channel to the process that started the simulator."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

JOB_FILE = "job.json"
MESSAGE_PREFIX = "evolith-bench "
# The clock period of the harnesses.
CLOCK_NS = 10


def send_message(**message: object) -> None:
    """Send `message` to the parent process as one line of JSON."""
    print(f"\n{MESSAGE_PREFIX}{json.dumps(message)}", flush=True)


@contextmanager
def report_failures() -> Iterator[None]:
    """Send the first line of any exception in the block to the parent process, and re-raise it."""
    try:
        yield
    except Exception as error:
        send_message(failure=str(error).partition("\n")[0] or type(error).__name__)
        raise


def start_job() -> Any:
    """Return the job's parameters, and make the simulator exit when its parent process does."""

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    return json.loads(Path(JOB_FILE).read_bytes())
