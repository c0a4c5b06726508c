"""The Thumb instruction set of the Arm Cortex-M CPUs."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from capstone import CS_ARCH_ARM, CS_MODE_MCLASS, CS_MODE_THUMB, Cs
from unicorn import UC_ARCH_ARM, UC_HOOK_BLOCK, UC_MODE_THUMB, arm_const
from unicorn.unicorn_py3.unicorn import Uc

from evolith.errors import EvolithError
from evolith_firmware.architectures.base import Architecture, FunctionCall, Instruction, allocate_arguments
from evolith_firmware.boards import Board
from evolith_firmware.image import Image

_CONDITIONAL_BRANCH = re.compile("b(eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)|cbn?z")
_DISASSEMBLER = Cs(CS_ARCH_ARM, CS_MODE_THUMB | CS_MODE_MCLASS)
_UNICORN_CPU_MODELS = {
    "cortex-m0": arm_const.UC_CPU_ARM_CORTEX_M0,
    "cortex-m0plus": arm_const.UC_CPU_ARM_CORTEX_M0,
    "cortex-m4": arm_const.UC_CPU_ARM_CORTEX_M4,
}
_ARGUMENT_REGISTERS = (arm_const.UC_ARM_REG_R0, arm_const.UC_ARM_REG_R1, arm_const.UC_ARM_REG_R2)
# Large enough for any model, so that one that exceeds the board's memory can still be measured.
_FLASH_BYTES = 1 << 24
_BUFFER_BYTES = 1 << 20


class Thumb(Architecture):
    """Decodes with Capstone and executes on Unicorn."""

    compiler_target = "thumb-freestanding-eabi"
    is_harvard = False
    ram_address_offset = 0
    call_stack_bytes = 0
    # The CPU pushes eight registers, and up to one more word for alignment.
    interrupt_stack_bytes = 36
    gcc_link_flags = ()
    has_data_dependent_gcc_code = False

    def read_support_sources(self) -> dict[str, str]:
        """Return no files, since the generated code calls no library routine."""
        return {}

    def detect_address_overflow(self, compiler_log: str) -> int | None:
        """Return None for any `compiler_log`, since no model exceeds 32-bit addresses."""
        return None

    def decode_instruction(self, image: Image, address: int) -> Instruction:
        """Decode the instruction or IT block at `address` in `image`."""
        return _decode_instruction(image, address)

    def read_vectors(self, image: Image) -> list[int]:
        """Return the handler addresses in the vector table of `image`, after the initial stack pointer."""
        return [_read_word(image, address) & ~1 for address in image.vector_table[4::4]]

    def count_instructions(
        self, image: Image, board: Board, calls: Sequence[FunctionCall], *, is_stateful: bool
    ) -> Iterator[int]:
        """Execute `calls` into `image` for `board`, with a state if `is_stateful`, and yield each count."""
        input_address, arguments = allocate_arguments(board.ram_start, _BUFFER_BYTES, is_stateful=is_stateful)
        return_address, stack_top = board.flash_start + _FLASH_BYTES - 4, board.ram_start + 4 * _BUFFER_BYTES
        core = create_unicorn_engine(board)
        core.mem_map(board.flash_start, _FLASH_BYTES)
        core.mem_map(board.ram_start, stack_top - board.ram_start)
        core.mem_write(image.start_address, image.flash)
        # Whole blocks are counted, so that an instruction that IT skips counts too.
        blocks: list[tuple[int, int]] = []
        core.hook_add(UC_HOOK_BLOCK, lambda _core, address, size, _data: blocks.append((address, size)))

        @cache
        def count_block_instructions(block: tuple[int, int]) -> int:
            return sum(1 for _ in _DISASSEMBLER.disasm_lite(bytes(core.mem_read(*block)), 0))

        for entry_address, input_bytes in calls:
            blocks.clear()
            if entry_address is not None:
                core.mem_write(input_address, input_bytes)
                for register, value in zip(_ARGUMENT_REGISTERS, arguments, strict=False):
                    core.reg_write(register, value)
                core.reg_write(arm_const.UC_ARM_REG_SP, stack_top)
                core.reg_write(arm_const.UC_ARM_REG_LR, return_address | 1)
                core.emu_start(entry_address | 1, return_address)
            yield sum(map(count_block_instructions, blocks))


def create_unicorn_engine(board: Board) -> Uc:
    """Return a Unicorn engine for the CPU of `board`, with no memory mapped."""
    # UC_MODE_MCLASS would silently select a larger core.
    core = Uc(UC_ARCH_ARM, UC_MODE_THUMB)
    core.ctl_set_cpu_model(_UNICORN_CPU_MODELS[board.cpu])
    return core


def _decode_instruction(image: Image, address: int) -> Instruction:
    size, mnemonic, operands = _disassemble(image, address)
    fall_through = (address + size,)
    if re.fullmatch("it[te]*", mnemonic):
        # Up to four conditional instructions, which are counted even if skipped. Only the last may jump.
        last_address = address + size
        for _ in mnemonic[2:]:
            last_address += _disassemble(image, last_address)[0]
        last_instruction = _decode_instruction(image, last_address)
        successors = (*last_instruction.successors, last_address + _disassemble(image, last_address)[0])
        return last_instruction._replace(successors=successors, instruction_count=len(mnemonic))
    if mnemonic in ("b", "bl") or _CONDITIONAL_BRANCH.fullmatch(mnemonic):
        target = int(operands.rpartition("#")[2], 0)
        if mnemonic == "bl" and target in image.function_addresses.values():
            return Instruction(fall_through, target)
        # In a long function, `bl` also serves as a far jump.
        return Instruction((target,) if mnemonic in ("b", "bl") else (target, *fall_through))
    pops_pc = (mnemonic == "pop" and "pc" in operands) or operands.startswith("pc, [sp]")
    if mnemonic == "bx" or pops_pc:
        return Instruction(())
    if mnemonic in ("blx", "tbb", "tbh") or operands.startswith("pc,"):
        raise EvolithError(f"cannot follow the computed jump at {address:#x} in the compiled code")
    return Instruction(fall_through, stack_bytes=_compute_stack_bytes(image, address, mnemonic, operands))


def _compute_stack_bytes(image: Image, address: int, mnemonic: str, operands: str) -> int:
    if mnemonic == "push":
        return 4 * len(operands.split(","))
    if mnemonic in ("sub", "subw") and operands.startswith("sp,") and "#" in operands:
        return int(operands.partition("#")[2], 0)
    if store := re.search(r"\[sp, #-(\w+)\]!", operands):
        return int(store[1], 0)
    if mnemonic == "add" and (addition := re.fullmatch(r"sp, (?:sp, )?(r\d)", operands)):
        # A Cortex-M0 allocates a large frame by adding a negative constant, which it has just loaded.
        for load_address in (address - 2, address - 4):
            if load := re.fullmatch(rf"{addition[1]}, \[pc, #(\w+)\]", _disassemble(image, load_address)[2]):
                return max(-_read_word(image, ((load_address + 4) & ~3) + int(load[1], 0)), 0)
    return 0


def _disassemble(image: Image, address: int) -> tuple[int, str, str]:
    offset = address - image.start_address
    decoded = _DISASSEMBLER.disasm_lite(image.flash[offset : offset + 4], address, 1)
    _, size, mnemonic, operands = next(decoded, (address, 2, "", ""))
    return size, mnemonic.removesuffix(".w"), operands


def _read_word(image: Image, address: int) -> int:
    offset = address - image.start_address
    return int.from_bytes(image.flash[offset : offset + 4], "little", signed=True)


ARCHITECTURE = Thumb()
