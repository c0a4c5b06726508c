"""The interface that the commands use for every kind of board."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from evolith.api.targets.results import BoardDescription, BuildResult
from evolith.model import CostModel, Model, OptimizeMode, Request
from evolith.progress import Progress
from evolith_firmware.flashing.connection import Connection

if TYPE_CHECKING:
    from evolith.link.client import Client


class Target(Protocol):
    """A board. Implementations import their tools on first use, so that commands start quickly."""

    name: str
    image_noun: str
    """What messages call the file that is flashed."""
    wiring_instructions: str | None
    """How to connect the link, if the board's USB port does not carry it."""

    def describe_board(self) -> BoardDescription:
        """Return the board's entry in `evolith boards`."""

    def get_cost_model(self, optimize: OptimizeMode | None) -> CostModel:
        """Return the cost model for mode `optimize` or the default mode, limited by the board's capacity."""

    def compute_budget_fractions(self, optimize: OptimizeMode) -> tuple[float, ...]:
        """Return the fractions of the instruction and flash budgets to use in mode `optimize`.

        The remainder is a margin for users who compile the exported model with another compiler.
        """

    def build_image(
        self,
        model: Model,
        output_directory: Path,
        optimize: OptimizeMode | None,
        progress: Progress,
        *,
        force: bool = False,
        input_paths: Sequence[object] = (),
    ) -> BuildResult:
        """Build `model` in mode `optimize` into `output_directory`, reporting to `progress`.

        Replace a foreign file only with `force`, and never one of `input_paths`.
        """

    def validate_connection(self, connection: Connection, timeout: float, *, force: bool) -> None:
        """Raise, before the build, what can already be known to fail in `flash_image`.

        `connection`, `timeout` and `force` are the arguments that it will receive.
        """

    def flash_image(
        self, image: Path, connection: Connection, timeout: float, progress: Progress, *, force: bool
    ) -> Connection:
        """Write `image` to the board and start it, reporting to `progress`. Return the connection used.

        Wait up to `timeout` seconds to detect what `connection` omits. With `force`, overwrite a foreign
        file on the board's drive.
        """

    def start_emulator(
        self, model: Model, optimize: OptimizeMode | None, progress: Progress, *, in_subprocess: bool = False
    ) -> AbstractContextManager[str]:
        """Build `model` in mode `optimize`, reporting to `progress`, and yield the emulated board's URL.

        With `in_subprocess`, the emulator runs in its own process.
        """

    def measure_step_time(
        self, model: Model, optimize: OptimizeMode, client: Client, steps: Sequence[Request]
    ) -> float:
        """Return the maximum time in seconds of `steps` on the board behind `client`.

        The board runs `model`, built in mode `optimize`.
        """
