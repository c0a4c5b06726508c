"""`emulate`: runs a model on an emulated board."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from evolith.api.sources import PathName, resolve_model
from evolith.api.targets import get_target
from evolith.model import Model, OptimizeMode
from evolith.progress import Progress


def emulate(
    model: Model | PathName, board: str, *, optimize: OptimizeMode | None = None, progress: bool = False
) -> AbstractContextManager[str]:
    """Return a context manager that runs `model` on an emulated `board` and yields its port's URL.

    `optimize` defaults to the mode that the model was evolved for. With `progress`, messages are printed
    to standard error.
    """
    return _start_emulator(resolve_model(model), board, optimize, Progress(progress))


@contextmanager
def _start_emulator(
    model: Model, board: str, optimize: OptimizeMode | None, progress: Progress
) -> Iterator[str]:
    with get_target(board).start_emulator(model, optimize, progress) as url:
        yield url
