"""The instruction set of the 8-bit AVR CPUs."""

from collections.abc import Iterator, Sequence

from evolith.errors import EvolithError, InputError
from evolith_firmware.architectures.base import Architecture, FunctionCall, Instruction, allocate_arguments
from evolith_firmware.boards import Board
from evolith_firmware.image import Image
from evolith_firmware.runtime import read_runtime_sources

_RET, _RETI, _IJMP, _ICALL, _IN_R29_SPH, _CALL_NEXT = 0x9508, 0x9518, 0x9409, 0x9509, 0xB7DE, 0xD000
_SLEEP = b"\x88\x95"
_ADDRESS_SPACE_BYTES = 1 << 16
_BUFFER_BYTES = 1 << 12
_ARGUMENT_REGISTERS = (24, 22, 20)


class Avr(Architecture):
    """Decodes opcodes directly and executes on `AvrCore`."""

    compiler_target = "avr-freestanding-none"
    is_harvard = True
    ram_address_offset = 0x80_0000
    call_stack_bytes = 2
    interrupt_stack_bytes = 2
    gcc_link_flags = ("-lgcc",)
    has_data_dependent_gcc_code = True

    def read_support_sources(self) -> dict[str, str]:
        """Return the flash access macros and the multiplication routines."""
        return read_runtime_sources("avr/pgmspace.h", "multiply.c", subdirectory="avr")

    def detect_address_overflow(self, compiler_log: str) -> int | None:
        """Return 65,536 if `compiler_log` reports an address that does not fit in 16 bits."""
        return _ADDRESS_SPACE_BYTES if "out of range" in compiler_log else None

    def decode_instruction(self, image: Image, address: int) -> Instruction:
        """Decode the instruction at `address` in `image`."""
        return _decode_instruction(image, address)

    def read_vectors(self, image: Image) -> list[int]:
        """Return the targets of the jumps in the vector table of `image`."""
        return [_decode_instruction(image, address).successors[0] for address in image.vector_table[::4]]

    def count_instructions(
        self, image: Image, board: Board, calls: Sequence[FunctionCall], *, is_stateful: bool
    ) -> Iterator[int]:
        """Execute `calls` into `image` for `board`, with a state if `is_stateful`, and yield each count."""
        from evolith_firmware.architectures.avr_core import AvrCore

        return_address = flash_bytes = len(image.flash)
        if flash_bytes >= _ADDRESS_SPACE_BYTES:
            raise InputError(
                f"the model takes {flash_bytes:,} bytes, which is more than an AVR can address "
                f"({_ADDRESS_SPACE_BYTES - 1:,})"
            )
        input_address, arguments = allocate_arguments(board.ram_start, _BUFFER_BYTES, is_stateful=is_stateful)
        core = AvrCore(image.flash + _SLEEP, 15 * _BUFFER_BYTES)
        memory = core.data.data
        for entry_address, input_bytes in calls:
            if entry_address is None:
                yield 0
                continue
            memory[input_address : input_address + len(input_bytes)] = input_bytes
            memory[1] = 0
            for register, value in zip(_ARGUMENT_REGISTERS, arguments, strict=False):
                memory[register : register + 2] = value.to_bytes(2, "little")
            baseline_count = core.instruction_count + 1  # excludes the SLEEP
            core.call_function(entry_address, return_address)
            core.run_until(core.cycle_count + 10**9)
            yield core.instruction_count - baseline_count


def _is_two_words(opcode: int) -> bool:
    """Return whether `opcode` is LDS, STS, JMP or CALL."""
    return opcode & 0xFC0F == 0x9000 or opcode & 0xFE0C == 0x940C


def _decode_instruction(image: Image, address: int) -> Instruction:
    opcode, next_address = _read_word(image, address), _get_next_address(image, address)
    if opcode in (_RET, _RETI):
        return Instruction(())
    if opcode in (_IJMP, _ICALL):
        raise EvolithError(f"cannot follow the computed jump at {address:#x} in the compiled code")
    if opcode == _CALL_NEXT:  # gcc's idiom for allocating two bytes
        return Instruction((next_address,), stack_bytes=2)
    if opcode & 0xFE0C == 0x940C:  # JMP, CALL
        target = 2 * (_read_word(image, address + 2) | (opcode & 1) << 16)
        return Instruction((next_address,), target) if opcode & 2 else Instruction((target,))
    if opcode & 0xE000 == 0xC000:  # RJMP, RCALL
        target = next_address + 2 * ((opcode & 0x7FF) - (opcode & 0x800))
        return Instruction((next_address,), target) if opcode & 0x1000 else Instruction((target,))
    if opcode & 0xF800 == 0xF000:  # BRBS, BRBC
        return Instruction((next_address, next_address + 2 * ((opcode >> 3 & 0x3F) - (opcode >> 3 & 0x40))))
    if opcode & 0xFC00 in (0x1000, 0xFC00) or opcode & 0xFD00 == 0x9900:  # CPSE, SBRC, SBRS, SBIC, SBIS
        return Instruction((next_address, _get_next_address(image, next_address)))
    if opcode == _IN_R29_SPH:
        return Instruction((next_address,), stack_bytes=_decode_frame_bytes(image, next_address))
    return Instruction((next_address,), stack_bytes=int(opcode & 0xFE0F == 0x920F))  # PUSH


def _decode_frame_bytes(image: Image, address: int) -> int:
    """Return the value that the prologue at `address` subtracts from Y, its copy of the stack pointer."""
    first, second = _read_word(image, address), _read_word(image, address + 2)
    if first & 0xFF30 == 0x9720:  # SBIW r28
        return first >> 2 & 0x30 | first & 0xF
    low = _decode_immediate(first) if first & 0xF0F0 == 0x50C0 else 0  # SUBI r28
    high = second if low else first
    if high & 0xE0F0 == 0x40D0:  # SBCI or SUBI r29
        return _decode_immediate(high) << 8 | low
    return low + 256 * (high == 0x95DA)  # DEC r29


def _decode_immediate(opcode: int) -> int:
    return opcode >> 4 & 0xF0 | opcode & 0xF


def _get_next_address(image: Image, address: int) -> int:
    return address + (4 if _is_two_words(_read_word(image, address)) else 2)


def _read_word(image: Image, address: int) -> int:
    return int.from_bytes(image.flash[address : address + 2], "little")


ARCHITECTURE = Avr()
