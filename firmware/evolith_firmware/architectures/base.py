"""The interface that each instruction set architecture implements."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from evolith_firmware.boards import Board
from evolith_firmware.image import Image


class Instruction(NamedTuple):
    """The effect of one machine instruction on control flow and on the stack."""

    successors: tuple[int, ...]
    callee: int | None = None
    stack_bytes: int = 0
    """The bytes that it adds to its function's stack frame."""
    instruction_count: int = 1
    """More than 1 for a block of conditional instructions that is decoded as a unit."""


class FunctionCall(NamedTuple):
    """A call to one of a compiled model's functions."""

    entry_address: int | None
    """None if the model has no such function."""
    input_bytes: bytes


class Architecture(Protocol):
    """How to compile, analyze and execute code for one instruction set."""

    compiler_target: str
    """The bundled compiler's target triple."""
    is_harvard: bool
    """Whether flash has its own address space, so that ordinary constants must be copied to RAM."""
    ram_address_offset: int
    """The offset by which the linker distinguishes RAM addresses from flash addresses."""
    call_stack_bytes: int
    interrupt_stack_bytes: int
    gcc_link_flags: tuple[str, ...]
    has_data_dependent_gcc_code: bool
    """Whether the instruction count of gcc's `size` mode code depends on the inputs."""

    def read_support_sources(self) -> dict[str, str]:
        """Return the C files that the bundled compiler needs instead of a C library, by path."""

    def detect_address_overflow(self, compiler_log: str) -> int | None:
        """Return the size of the address space if `compiler_log` shows that the image exceeds it."""

    def decode_instruction(self, image: Image, address: int) -> Instruction:
        """Decode the instruction at `address` in `image`."""

    def read_vectors(self, image: Image) -> list[int]:
        """Return the address of the reset handler in `image`, then those of the interrupt handlers."""

    def count_instructions(
        self, image: Image, board: Board, calls: Sequence[FunctionCall], *, is_stateful: bool
    ) -> Iterator[int]:
        """Execute `calls` into `image` on the CPU of `board`, and yield the instruction count of each.

        If `is_stateful`, the first argument of each call is a pointer to the model's state.
        """


def allocate_arguments(ram_start: int, buffer_bytes: int, *, is_stateful: bool) -> tuple[int, list[int]]:
    """Return the input buffer's address and a call's pointer arguments, with the state if `is_stateful`.

    The buffers are consecutive from `ram_start`, and each has `buffer_bytes`.
    """
    state, inputs, outputs = (ram_start + index * buffer_bytes for index in range(3))
    return inputs, [state, inputs, outputs] if is_stateful else [inputs, outputs]
