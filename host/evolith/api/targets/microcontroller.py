"""The `Target` for microcontroller boards."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, override

from evolith.api.optimize import resolve_c_optimize
from evolith.api.targets.base import Target
from evolith.api.targets.results import FirmwareBuildResult, MicrocontrollerDescription
from evolith.model import Cost, CostModel, Model, OptimizeMode, Request
from evolith.progress import Progress
from evolith_firmware.boards import Board
from evolith_firmware.flashing.connection import Connection

if TYPE_CHECKING:
    from evolith.link.client import Client

# The flash that the start-up code and the link need in addition to the model.
_RUNTIME_FLASH_BYTES = 3_000
_MAX_INSTRUCTIONS = 10**9


class MicrocontrollerTarget(Target):
    """Builds, flashes and emulates C firmware for `board`. `Target` documents the parameters."""

    image_noun = "firmware"

    def __init__(self, board: Board) -> None:
        self._board = board
        self.name = board.name
        self.wiring_instructions = board.wiring_instructions

    @override
    def describe_board(self) -> MicrocontrollerDescription:
        """Return the board's entry in `evolith boards`."""
        return {
            "name": self.name,
            "kind": "microcontroller",
            "description": self._board.description,
            "flash_bytes": self._board.flash_bytes,
            "ram_bytes": self._board.ram_bytes,
        }

    @override
    def get_cost_model(self, optimize: OptimizeMode | None) -> CostModel:
        """Return the cost model for mode `optimize`, which defaults to `speed`."""
        from evolith_firmware.cost import measure_firmware_cost, read_cost_table

        board, optimize = self._board, optimize or "speed"
        capacity = Cost(_MAX_INSTRUCTIONS, board.flash_bytes - _RUNTIME_FLASH_BYTES)
        measure_model = partial(measure_firmware_cost, board=board, optimize=optimize)
        return CostModel(self.name, optimize, read_cost_table(board, optimize), capacity, measure_model)

    @override
    def compute_budget_fractions(self, optimize: OptimizeMode) -> tuple[float, ...]:
        """Return the budget fractions that leave a margin for gcc in mode `optimize`."""
        from evolith_firmware.cost import compute_budget_fractions

        return compute_budget_fractions(self._board, optimize)

    @override
    def build_image(
        self,
        model: Model,
        output_directory: Path,
        optimize: OptimizeMode | None,
        progress: Progress,
        *,
        force: bool = False,
        input_paths: Sequence[object] = (),
    ) -> FirmwareBuildResult:
        """Write the ELF file and the image of `model` into `output_directory`."""
        from evolith.outputs import validate_output_paths
        from evolith_firmware.build import build_firmware, get_firmware_names
        from evolith_firmware.fingerprints import is_evolith_firmware

        paths = [output_directory / name for name in get_firmware_names(self._board)]
        recognizers = dict.fromkeys(paths, is_evolith_firmware)
        validate_output_paths(recognizers, "firmware", force=force, input_paths=input_paths)
        firmware = build_firmware(model, self._board, output_directory, resolve_c_optimize(model, optimize))
        return {
            "board": self.name,
            "model_hash": model.hash,
            "artifact": str(firmware.artifact),
            "elf": str(firmware.elf),
            "flash_bytes": firmware.flash_bytes,
            "ram_bytes": firmware.ram_bytes,
            "pins": dict(self._board.pins),
        }

    @override
    def validate_connection(self, connection: Connection, timeout: float, *, force: bool) -> None:
        """Unless `force` is set, raise if flashing would replace a foreign file on `connection`'s drive."""
        from evolith_firmware.build import get_firmware_names
        from evolith_firmware.flashing.drives import validate_drive_file

        if connection.drive and not force:
            validate_drive_file(connection.drive / get_firmware_names(self._board)[1])

    @override
    def flash_image(
        self, image: Path, connection: Connection, timeout: float, progress: Progress, *, force: bool
    ) -> Connection:
        """Write `image` through `connection` by the board's flashing method."""
        from evolith_firmware.flashing.loaders import flash_firmware

        return flash_firmware(self._board, image, connection, timeout, progress, force=force)

    @override
    @contextmanager
    def start_emulator(
        self, model: Model, optimize: OptimizeMode | None, progress: Progress, *, in_subprocess: bool = False
    ) -> Iterator[str]:
        """Boot the firmware of `model` on the emulated chip, and yield its URL."""
        from evolith_firmware.build import build_firmware
        from evolith_sim.serving import serve_emulator

        with ExitStack() as stack:
            with TemporaryDirectory(prefix="evolith-") as directory:
                firmware = build_firmware(
                    model, self._board, Path(directory), resolve_c_optimize(model, optimize)
                )
                start = partial(_serve_artifact, firmware.artifact, self._board)
                url = stack.enter_context(serve_emulator(start, in_subprocess=in_subprocess))
            yield url

    @override
    def measure_step_time(
        self, model: Model, optimize: OptimizeMode, client: Client, steps: Sequence[Request]
    ) -> float:
        """Send each of `steps` through `client`, and return the maximum time that the firmware reports."""
        durations = []
        for step in steps:
            list(client.send_requests([step]))
            durations.append(client.read_step_seconds())
        return max(durations)


def _serve_artifact(artifact: Path, board: Board) -> AbstractContextManager[str]:
    # Imported here so that only the process that runs the emulator loads it.
    from evolith_sim.emulator import serve_firmware

    return serve_firmware(artifact, board)
