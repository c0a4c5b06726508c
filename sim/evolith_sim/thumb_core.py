"""A Cortex-M core on Unicorn, with a clock that advances by one for each instruction."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite.binding import add_symbol
from numba.np.numpy_support import carray
from unicorn import UC_HOOK_BLOCK, UC_PROT_ALL, UC_PROT_EXEC, UC_PROT_READ, UC_PROT_WRITE, UcError
from unicorn.arm_const import UC_ARM_REG_LR, UC_ARM_REG_PC, UC_ARM_REG_PRIMASK, UC_ARM_REG_SP
from unicorn.unicorn_py3.unicorn import MMIO_READ_CFUNC, MMIO_WRITE_CFUNC, uclib

from evolith.errors import EvolithError
from evolith.jit import decorate_cached
from evolith_firmware.architectures.thumb import create_unicorn_engine
from evolith_firmware.boards import Board

# The words that the block hook shares with Python. A copy of the flash follows them.
_CYCLE_COUNT, _DEADLINE, _STOPPED_AT, _FLASH_START, _FLASH_BYTES, _SHARED_WORDS = range(6)
_PAGE_BYTES = 0x1000
_EXCEPTION_FRAME_BYTES = 32
_WFI = b"\x30\xbf"
_MAX_HANDLER_CYCLES = 100_000

add_symbol("uc_emu_stop", ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p).value)
_stop_engine: Any = numba.types.ExternalFunction("uc_emu_stop", numba.int32(numba.types.voidptr))

# These hold the GIL. Each access to a peripheral would otherwise wait for the client's thread.
_start_engine, _save_context, _restore_context, _read_register, _write_register = (
    ctypes.PYFUNCTYPE(ctypes.c_int, *function.argtypes)(ctypes.cast(function, ctypes.c_void_p).value or 0)
    for function in (
        uclib.uc_emu_start,
        uclib.uc_context_save,
        uclib.uc_context_restore,
        uclib.uc_reg_read,
        uclib.uc_reg_write,
    )
)


def _on_block(engine: Any, address: Any, size: Any, shared: Any) -> None:
    words = carray(shared, _SHARED_WORDS, np.int64)
    if words[_CYCLE_COUNT] >= words[_DEADLINE]:
        words[_STOPPED_AT] = address
        _stop_engine(engine)
        return
    words[_CYCLE_COUNT] += size // 2
    offset = address - words[_FLASH_START]
    if 0 <= offset < words[_FLASH_BYTES]:
        index = 4 * _SHARED_WORDS + offset // 2
        end = index + size // 2
        halfwords = carray(shared, end, np.uint16)
        while index < end:
            is_wide = halfwords[index] >= 0xE800
            words[_CYCLE_COUNT] -= is_wide
            index += 1 + is_wide


# A Python hook would make the board a hundred times slower.
_BLOCK_HOOK = decorate_cached(
    lambda cache: numba.cfunc("void(voidptr, int64, uint32, voidptr)", cache=cache)(_on_block)
)


class ThumbCore:
    """The CPU of `board`, with the program `flash`.

    Unicorn has no interrupt controller, so a handler runs to completion between two basic blocks. Code that
    runs for every byte calls Unicorn's C library directly, since its Python wrappers are slow.
    """

    def __init__(self, board: Board, flash: bytes) -> None:
        self._engine = engine = create_unicorn_engine(board)
        self._handle = engine._uch
        engine.mem_map(board.flash_start, board.flash_bytes, UC_PROT_READ | UC_PROT_EXEC)
        engine.mem_write(board.flash_start, flash)
        # Unicorn looks for changed code at each store to memory that may be executed.
        engine.mem_map(board.ram_start, board.ram_bytes, UC_PROT_READ | UC_PROT_WRITE)
        # Real RAM does not power up as zeros.
        engine.mem_write(board.ram_start, b"\xa5" * board.ram_bytes)
        self._handler_exit = board.flash_start + board.flash_bytes - 2
        # A handler returns to a WFI. An address to stop at would be translated anew for every run.
        engine.mem_write(self._handler_exit, _WFI)
        self._handler_context, self._interrupted_context = engine.context_save(), engine.context_save()
        self._value = ctypes.c_uint32()
        self._pointer = ctypes.byref(self._value)
        self._callbacks: list[object] = []

        memory = bytearray(8 * _SHARED_WORDS) + flash + bytes(_PAGE_BYTES)
        self._shared = memoryview(memory)[: 8 * _SHARED_WORDS].cast("q")
        self._shared[_FLASH_START], self._shared[_FLASH_BYTES] = board.flash_start, len(flash)
        hook, shared = ctypes.byref(ctypes.c_size_t()), ctypes.addressof(ctypes.c_char.from_buffer(memory))
        uclib.uc_hook_add(self._handle, hook, UC_HOOK_BLOCK, _BLOCK_HOOK.address, shared, 1, 0)
        self._read_vector = cache(self.read_word)
        self.program_counter = 0
        self.is_asleep = self.is_in_handler = False

    @property
    def cycle_count(self) -> int:
        """The cycles since reset."""
        return self._shared[_CYCLE_COUNT]

    def read_word(self, address: int) -> int:
        """Return the 32-bit word at `address`."""
        return int.from_bytes(self._engine.mem_read(address, 4), "little")

    def load_ram_code(self, address: int, content: bytes) -> None:
        """Write `content` to RAM at `address`, within one page, and make that page executable."""
        self._engine.mem_protect(address - address % _PAGE_BYTES, _PAGE_BYTES, UC_PROT_ALL)
        self._engine.mem_write(address, content)

    def set_entry_point(self, address: int, stack_pointer: int) -> None:
        """Start the next run at `address`, with `stack_pointer`."""
        self.program_counter = address
        self._write_cpu_register(UC_ARM_REG_SP, stack_pointer)

    def attach_peripherals(
        self, base: int, read: Callable[[int], int], write: Callable[[int, int], None]
    ) -> None:
        """Route accesses to the page at `base` to `read` and `write`, by address. Neither may raise."""
        reader = MMIO_READ_CFUNC(lambda _engine, offset, _size, _data: read(base + offset))
        writer = MMIO_WRITE_CFUNC(lambda _engine, offset, _size, value, _data: write(base + offset, value))
        self._callbacks += [reader, writer]
        uclib.uc_mmio_map(self._handle, base, _PAGE_BYTES, reader, 0, writer, 0)

    def idle_until(self, deadline: int) -> None:
        """Advance the clock to `deadline`, but not beyond the end of the current run."""
        shared = self._shared
        shared[_CYCLE_COUNT] = max(
            shared[_CYCLE_COUNT], deadline if self.is_asleep else min(deadline, shared[_DEADLINE])
        )

    def run_until(self, deadline: int, until_interruptible: bool = False) -> None:
        """Run to cycle `deadline` or a WFI.

        With `until_interruptible`, run one basic block, since unmasking interrupts ends a block.
        """
        stopped_at = self._run_from(
            self.program_counter, self.cycle_count + 1 if until_interruptible else deadline
        )
        self.program_counter, self.is_asleep = (
            stopped_at or self._read_cpu_register(UC_ARM_REG_PC),
            not stopped_at,
        )

    def enter_interrupt(self, vector: int) -> bool:
        """Run the handler whose address is at `vector`, and return False instead if interrupts are masked."""
        self.is_asleep = False
        if self._read_cpu_register(UC_ARM_REG_PRIMASK):
            return False
        stack_pointer = self._read_cpu_register(UC_ARM_REG_SP)
        _save_context(self._handle, self._interrupted_context.context)
        _restore_context(self._handle, self._handler_context.context)
        self._write_cpu_register(UC_ARM_REG_SP, (stack_pointer - _EXCEPTION_FRAME_BYTES) & ~7)
        self._write_cpu_register(UC_ARM_REG_LR, self._handler_exit | 1)
        self.is_in_handler = True
        stopped_at = self._run_from(self._read_vector(vector), self.cycle_count + _MAX_HANDLER_CYCLES)
        self.is_in_handler = False
        if stopped_at:
            raise EvolithError(f"the emulated firmware hangs in an interrupt, near {stopped_at:#x}")
        _restore_context(self._handle, self._interrupted_context.context)
        return True

    def _run_from(self, start: int, deadline: int) -> int:
        """Run from `start`, and return the address at which `deadline` was reached, or 0 after a WFI."""
        self._shared[_DEADLINE], self._shared[_STOPPED_AT] = deadline, 0
        if error := _start_engine(self._handle, start | 1, 0, 0, 0):
            address = self._read_cpu_register(UC_ARM_REG_PC)
            raise EvolithError(f"the emulated firmware crashed near {address:#x}: {UcError(error)}")
        return self._shared[_STOPPED_AT]

    def _read_cpu_register(self, register: int) -> int:
        _read_register(self._handle, register, self._pointer)
        return self._value.value

    def _write_cpu_register(self, register: int, value: int) -> None:
        self._value.value = value
        _write_register(self._handle, register, self._pointer)
