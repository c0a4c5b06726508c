"""Counts the instructions that a compiled model executes on an emulated CPU."""

from collections.abc import Sequence

from msgspec.structs import replace

from evolith.link.protocol import PayloadCodec
from evolith.model import Model, Operation, OptimizeMode, Request
from evolith_firmware.architectures import get_architecture
from evolith_firmware.architectures.base import FunctionCall
from evolith_firmware.boards import Board
from evolith_firmware.codegen.export import generate_c_files
from evolith_firmware.toolchain import link_image


class CompiledModel:
    """The integer functions of `model`, compiled for `board` in mode `optimize` without the firmware.

    `compiler` is a gcc command that replaces the bundled compiler.
    """

    def __init__(
        self, model: Model, board: Board, optimize: OptimizeMode, compiler: Sequence[str] | None = None
    ) -> None:
        self._program = program = model.program
        self._board = board
        function_names = {Operation.STEP: "model_step" if program.stateful else "model_predict"}
        if program.stateful:
            function_names[Operation.RESET] = "model_reset"
        if program.observed:
            function_names[Operation.OBSERVE] = "model_observe"
        sources = generate_c_files(replace(model, vectors=()), "model", optimize)
        self.image = link_image(sources, board, list(function_names.values()), compiler)
        addresses = self.image.function_addresses
        self.entry_addresses = {operation: addresses[name] for operation, name in function_names.items()}

    def count_instructions(self, requests: Sequence[Request]) -> list[int]:
        """Return the instruction count of each of `requests`, executed in order after a reset."""
        codec = PayloadCodec(self._program)
        calls = [
            FunctionCall(self.entry_addresses.get(request.operation), codec.encode_request(request))
            for request in (Request(Operation.RESET), *requests)
        ]
        counts = get_architecture(self._board.cpu).count_instructions(
            self.image, self._board, calls, is_stateful=self._program.stateful
        )
        return list(counts)[1:]
