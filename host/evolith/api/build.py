"""`build`: a model's firmware or bitstream."""

from pathlib import Path

from evolith.api.sources import PathName, resolve_model
from evolith.api.targets import get_target
from evolith.api.targets.results import BuildResult
from evolith.model import Model, OptimizeMode
from evolith.progress import Progress


def build(
    model: Model | PathName,
    board: str,
    directory: PathName,
    *,
    optimize: OptimizeMode | None = None,
    force: bool = False,
    progress: bool = False,
) -> BuildResult:
    """Build `model` for `board` into `directory`, and return what `evolith build --json` prints.

    `optimize` defaults to the mode that the model was evolved for. Replacing a file that Evolith did not
    build requires `force`. With `progress`, messages are printed to standard error.
    """
    return get_target(board).build_image(
        resolve_model(model), Path(directory), optimize, Progress(progress), force=force, input_paths=[model]
    )
