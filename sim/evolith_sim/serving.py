"""Runs an emulator in this process, or in a subprocess so that it and its client each have a CPU core."""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from evolith.errors import EvolithError

type EmulatorFactory = Callable[[], AbstractContextManager[str]]


def serve_emulator(start: EmulatorFactory, *, in_subprocess: bool) -> AbstractContextManager[str]:
    """Return a context manager that runs the emulator created by `start` and yields its `socket://` URL.

    With `in_subprocess`, `start` must be picklable.
    """
    return _serve_in_subprocess(start) if in_subprocess else start()


@contextmanager
def _serve_in_subprocess(start: EmulatorFactory) -> Iterator[str]:
    # The subprocess exits when its standard input closes, so it never outlives this process.
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        assert process.stdin and process.stdout
        pickle.dump(start, process.stdin)
        process.stdin.flush()
        first_line = process.stdout.readline().decode().strip()
        if not first_line.startswith("socket://"):
            raise EvolithError(first_line or "the emulator did not start")
        try:
            yield first_line
        finally:
            if failure := process.communicate()[0].decode().strip():
                raise EvolithError(failure)


if __name__ == "__main__":
    try:
        with pickle.load(sys.stdin.buffer)() as url:
            print(url, flush=True)
            sys.stdin.buffer.read()
    except EvolithError as error:
        sys.stdout.buffer.write(str(error).encode())
