"""The `Target` for FPGA boards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, override

from evolith.api.optimize import resolve_hdl_optimize
from evolith.api.targets.base import Target
from evolith.api.targets.results import BitstreamBuildResult, FpgaDescription
from evolith.model import Cost, CostModel, Model, OptimizeMode, Request
from evolith.progress import Progress
from evolith_firmware.flashing.connection import Connection, resolve_serial_port, wait_until
from evolith_hdl.fpga.boards import Fpga

if TYPE_CHECKING:
    from evolith.link.client import Client

# The link's three block RAMs, plus the unused parts of those that hold the core's memories.
_RESERVED_BRAM_COUNT = 15
_MAX_CYCLES = 10**9
_PORT_REAPPEARANCE_TIMEOUT_SECONDS = 5


class FpgaTarget(Target):
    """Builds, flashes and emulates a bitstream for `board`. `Target` documents the parameters."""

    image_noun = "bitstream"
    wiring_instructions: str | None = None

    def __init__(self, board: Fpga) -> None:
        self._board = board
        self.name = board.name

    @override
    def describe_board(self) -> FpgaDescription:
        """Return the board's entry in `evolith boards`."""
        resources = self._board.resources
        return {
            "name": self.name,
            "kind": "fpga",
            "description": self._board.description,
            "luts": resources.luts,
            "dsps": resources.dsps,
            "brams": resources.brams,
            "clock_mhz": self._board.clock_hertz / 1e6,
        }

    @override
    def get_cost_model(self, optimize: OptimizeMode | None) -> CostModel:
        """Return the cost model for mode `optimize`, which defaults to `size`.

        Its instructions are clock cycles, and its flash is block RAM.
        """
        from evolith_hdl import cost

        board, optimize = self._board, optimize or "size"
        capacity = Cost(_MAX_CYCLES, (board.resources.brams - _RESERVED_BRAM_COUNT) * board.bram_bytes)
        measure_model = partial(cost.measure, optimize=optimize)
        return CostModel(self.name, optimize, cost.prices(optimize), capacity, measure_model)

    @override
    def compute_budget_fractions(self, optimize: OptimizeMode) -> tuple[float, ...]:
        """Return the whole budgets for any `optimize`, since a core's cost does not depend on the tools."""
        return (1, 1)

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
    ) -> BitstreamBuildResult:
        """Synthesize, place and route `model`, and write the bitstream into `output_directory`."""
        from evolith_hdl.fpga.bitstream import build_bitstream

        optimize = resolve_hdl_optimize(model, optimize)
        bitstream = build_bitstream(
            model, self._board, output_directory, optimize, progress, force=force, input_paths=input_paths
        )
        result: BitstreamBuildResult = {
            "board": self.name,
            "model_hash": model.hash,
            "artifact": str(bitstream.artifact),
            "luts": bitstream.used_resources.luts,
            "dsps": bitstream.used_resources.dsps,
            "brams": bitstream.used_resources.brams,
            "fmax_mhz": bitstream.fmax_mhz,
            "clock_mhz": self._board.clock_hertz / 1e6,
            "latency_cycles": bitstream.latency_cycles,
            "pins": dict(bitstream.pins),
        }
        if bitstream.backup:
            result["backup"] = str(bitstream.backup)
        return result

    @override
    def validate_connection(self, connection: Connection, timeout: float, *, force: bool) -> None:
        """Raise if the loader is missing, or if `connection` has no port and none appears in `timeout`."""
        self._resolve_port(connection, timeout)

    @override
    def flash_image(
        self, image: Path, connection: Connection, timeout: float, progress: Progress, *, force: bool
    ) -> Connection:
        """Write `image` to the configuration flash of the board at `connection` with openFPGALoader."""
        from evolith_hdl.fpga import loader

        board, port = self._board, self._resolve_port(connection, timeout)
        port_count = len(loader.list_link_ports(board))
        progress.log_message(f"writing the {self.name}'s flash with {loader.LOADER_PROGRAM}")
        loader.write_flash(board, image, port)
        # The loader detaches the serial driver from the USB chip, and the port may return under another name.
        wait_until(
            lambda: len(loader.list_link_ports(board)) >= port_count, _PORT_REAPPEARANCE_TIMEOUT_SECONDS
        )
        return Connection(connection.port or loader.find_port(board) or port)

    @override
    @contextmanager
    def start_emulator(
        self, model: Model, optimize: OptimizeMode | None, progress: Progress, *, in_subprocess: bool = False
    ) -> Iterator[str]:
        """Run the Verilog of `model` on the virtual FPGA, and yield its URL."""
        from evolith_sim import virtual_fpga

        optimize = resolve_hdl_optimize(model, optimize)
        with virtual_fpga.serve_model(model, optimize, progress=progress, in_subprocess=in_subprocess) as url:
            yield url

    @override
    def measure_step_time(
        self, model: Model, optimize: OptimizeMode, client: Client, steps: Sequence[Request]
    ) -> float:
        """Return the latency of the core of `model` in mode `optimize`, which is the same for every step."""
        from evolith_hdl.core import plan_core

        return plan_core(model, optimize).latency / self._board.clock_hertz

    def _resolve_port(self, connection: Connection, timeout: float) -> str:
        from evolith.programs import require_program
        from evolith_hdl.fpga import loader

        require_program(loader.LOADER_PROGRAM)
        return resolve_serial_port(self.name, connection, lambda: loader.find_port(self._board), timeout)
