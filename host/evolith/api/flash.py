"""`flash`: writes a model to a connected board."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from evolith.api.sources import PathName, resolve_model
from evolith.api.targets import get_target
from evolith.errors import EvolithError, LinkError, require
from evolith.link.client import connect
from evolith.model import Model, OptimizeMode
from evolith.progress import Progress
from evolith_firmware.flashing.connection import Connection


@dataclass(frozen=True)
class FlashResult:
    """Which model was written to which board."""

    board: str
    model_hash: str
    port: str | None
    """The port on which the board reported that hash, or None if the hash was not checked."""
    drive: Path | None
    wiring_instructions: str | None = None
    """How to connect the link, if the board's USB port does not carry it."""


def flash(
    model: Model | PathName,
    board: str,
    *,
    port: str | None = None,
    drive: PathName | None = None,
    wait: float = 0,
    optimize: OptimizeMode | None = None,
    force: bool = False,
    progress: bool = False,
) -> FlashResult:
    """Build `model` in mode `optimize`, write it to `board`, restart it, and check its hash over the link.

    `port` and `drive` are detected, within `wait` seconds, unless they are specified. Replacing a foreign
    file on the drive requires `force`. With `progress`, messages are printed to standard error.
    """
    require(wait >= 0, f"`wait` must be 0 or more seconds, got {wait}")
    target, model, reporter = get_target(board), resolve_model(model), Progress(progress)
    connection = Connection(port, None if drive is None else Path(drive))
    # A bitstream takes minutes to build, so other errors are reported first.
    target.validate_connection(connection, wait, force=force)
    with TemporaryDirectory(prefix="evolith-") as directory:
        image = Path(target.build_image(model, Path(directory), optimize, reporter)["artifact"])
        connection = target.flash_image(image, connection, wait, reporter, force=force)
    if connection.port:
        try:
            with connect(connection.port, model):
                pass
        except EvolithError as error:
            raise LinkError(f"the {target.image_noun} was written, but {error}") from error
    return FlashResult(target.name, model.hash, connection.port, connection.drive, target.wiring_instructions)
