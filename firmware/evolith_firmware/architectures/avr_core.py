"""An ATmega328P's processor and memories, with the cycle counts of the AVR instruction set manual."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from evolith.errors import EvolithError
from evolith.jit import kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint16]
Counters = NDArray[np.int64]

_PC, _CYCLES, _INSTRUCTIONS, _PORT = range(4)
_DONE, _SLEEP, _READ, _WROTE, _ILLEGAL_OPCODE, _INVALID_ADDRESS = range(6)
_X, _Y, _Z, _PORTS, _SP, _SREG, _RAM = 26, 28, 30, 0x20, 0x5D, 0x5F, 0x100
_C, _ZERO, _N, _V, _S, _H, _T, _I = (1 << bit for bit in range(8))


class AvrCore:
    """An AVR CPU with the program `flash` and `ram_bytes` of RAM."""

    def __init__(self, flash: bytes, ram_bytes: int) -> None:
        self._flash = np.frombuffer(flash + b"\xff" * (4 + len(flash) % 2), "<u2").copy()
        self.data = np.full(_RAM + ram_bytes, 0xA5, np.uint8)
        """The registers, the ports and RAM, which does not power up as zeros."""
        self.data[_PORTS:_RAM] = 0
        _write_pair(self.data, _SP, len(self.data) - 1)
        self._state = np.zeros(4, np.int64)
        self._read: Callable[[int], int] = lambda _: 0
        self._write: Callable[[int, int], None] = lambda _address, _value: None
        self._deadline = 0
        self.is_asleep = False

    @property
    def cycle_count(self) -> int:
        """The cycles since reset."""
        return self._state.item(_CYCLES)

    @property
    def instruction_count(self) -> int:
        """The instructions executed since reset."""
        return self._state.item(_INSTRUCTIONS)

    @property
    def program_counter(self) -> int:
        """The byte address of the next instruction."""
        return 2 * self._state.item(_PC)

    def attach_peripherals(self, read: Callable[[int], int], write: Callable[[int, int], None]) -> None:
        """Route accesses to the I/O registers to `read` and `write`, by data address."""
        self._read, self._write = read, write

    def idle_until(self, deadline: int) -> None:
        """Advance the clock to `deadline`, but not beyond the end of the current run."""
        self._state[_CYCLES] = max(
            self.cycle_count, deadline if self.is_asleep else min(deadline, self._deadline)
        )

    def run_until(self, deadline: int, until_interruptible: bool = False) -> None:
        """Run to cycle `deadline` or a SLEEP, or with `until_interruptible`, until interrupts are on."""
        self._deadline, is_port_loaded = deadline, False
        while True:
            reason = _execute_until(
                self._flash, self.data, self._state, deadline, until_interruptible, is_port_loaded
            )
            port, is_port_loaded = self._state.item(_PORT), reason == _READ
            if reason == _READ:
                self.data[port] = self._read(port)
            elif reason == _WROTE:
                self._write(port, self.data.item(port))
            elif reason in (_ILLEGAL_OPCODE, _INVALID_ADDRESS):
                cause = "illegal instruction" if reason == _ILLEGAL_OPCODE else "invalid address"
                raise EvolithError(f"the emulated firmware crashed near {self.program_counter:#x}: {cause}")
            else:
                self.is_asleep = reason == _SLEEP
                return

    def enter_interrupt(self, vector: int) -> bool:
        """Enter the handler of `vector`, and return False instead if interrupts are disabled."""
        if not self.data[_SREG] & _I:
            self.is_asleep = False
            return False
        self.data[_SREG] ^= _I
        self._state[_CYCLES] += 8 if self.is_asleep else 4
        self.call_function(4 * vector, self.program_counter)
        return True

    def call_function(self, address: int, return_address: int) -> None:
        """Push `return_address` and jump to `address`."""
        _push_return_address(self.data, return_address // 2)
        self._state[_PC], self.is_asleep = address // 2, False


@kernel
def _read_element(memory: Bytes | Words, index: int) -> int:
    # Widened, since numba turns mixed signed and unsigned arithmetic into floats.
    return int(np.int64(memory[index]))


@kernel
def _read_pair(data: Bytes, index: int) -> int:
    return _read_element(data, index) | _read_element(data, index + 1) << 8


@kernel
def _write_pair(data: Bytes, index: int, value: int) -> None:
    data[index], data[index + 1] = value & 0xFF, value >> 8 & 0xFF


@kernel
def _push_return_address(data: Bytes, pc: int) -> None:
    stack_pointer = _read_pair(data, _SP)
    data[stack_pointer], data[stack_pointer - 1] = pc & 0xFF, pc >> 8 & 0xFF
    _write_pair(data, _SP, stack_pointer - 2)


@kernel
def _sign_extend(value: int, bits: int) -> int:
    return (value & (1 << bits - 1) - 1) - (value & 1 << bits - 1)


@kernel
def _compute_flags(sreg: int, result: int, overflow: int, carry: int) -> int:
    """Return SREG after the 8-bit `result`. `overflow` and `carry` are 0 or 1."""
    negative = result >> 7 & 1
    status = carry | (result & 0xFF == 0) * _ZERO | negative * _N | overflow * _V | (negative ^ overflow) * _S
    return sreg & (_H | _T | _I) | status


@kernel
def _add_with_flags(sreg: int, a: int, b: int, sign: int, with_carry: bool) -> tuple[int, int]:
    """Return `a + sign * b` and SREG. With `with_carry`, the carry flag is added to `b`."""
    result = a + sign * (b + (sreg & _C if with_carry else 0))
    carries = a ^ b ^ result
    flags = _compute_flags(
        sreg & ~_H | (carries & 0x10) << 1, result, (carries >> 7 ^ carries >> 8) & 1, result >> 8 & 1
    )
    # A chain of subtractions is zero only if every byte is.
    return result & 0xFF, flags & (sreg | ~_ZERO) if with_carry and sign < 0 else flags


@kernel
def _execute_alu(data: Bytes, opcode: int) -> int:
    """Execute `opcode` if it accesses only registers, and return its cycles. Otherwise return 0."""
    sreg, group, cycles = _read_element(data, _SREG), opcode >> 10, 1
    d, b = opcode >> 4 & 31, _read_element(data, opcode & 15 | opcode >> 5 & 16)
    if 3 <= opcode >> 12 <= 7 or opcode >> 12 == 14:
        d, b = d | 16, opcode >> 4 & 0xF0 | opcode & 15
        # CPI, SBCI, SUBI, ORI, ANDI and LDI work as their two-register forms do.
        group = 11 if opcode >> 12 == 14 else (5, 2, 6, 10, 8)[(opcode >> 12) - 3]
    a = result = _read_element(data, d)
    unary = opcode & 15 if opcode >> 9 == 0x4A else -1
    if group in (3, 7):  # ADD, ADC
        result, sreg = _add_with_flags(sreg, a, b, 1, group == 7)
    elif group in (1, 2, 5, 6):  # CPC, SBC, CP, SUB
        difference, sreg = _add_with_flags(sreg, a, b, -1, group < 3)
        result = a if group & 1 else difference
    elif group in (8, 9, 10):  # AND, EOR, OR
        result = a & b if group == 8 else a ^ b if group == 9 else a | b
        sreg = _compute_flags(sreg, result, 0, sreg & _C)
    elif group == 11:  # MOV
        result = b
    elif opcode >> 8 == 1:  # MOVW
        _write_pair(data, opcode >> 3 & 30, _read_pair(data, opcode << 1 & 30))
        return 1
    elif group == 0x27 or opcode >> 8 == 2 or opcode & 0xFF88 == 0x0300:  # MUL, MULS, MULSU
        if group != 0x27:
            a, b = (
                _sign_extend(_read_element(data, 16 | opcode >> 4 & 15), 8),
                _read_element(data, 16 | opcode & 15),
            )
        product = a * (_sign_extend(b, 8) if opcode >> 8 == 2 else b)
        _write_pair(data, 0, product)
        data[_SREG] = sreg & ~(_C | _ZERO) | product >> 15 & 1 | (product == 0) * _ZERO
        return 2
    elif opcode >> 9 == 0x4B:  # ADIW, SBIW
        d, constant = 24 | opcode >> 3 & 6, opcode >> 2 & 0x30 | opcode & 15
        a = _read_pair(data, d)
        wide = a - constant if opcode & 0x100 else a + constant
        _write_pair(data, d, wide)
        carry, result, cycles = wide >> 16 & 1, wide & 0xFF, 2
        sreg = _compute_flags(sreg, wide >> 8 | (result != 0), (a ^ wide) >> 15 & 1 ^ carry, carry)
    elif unary == 0:  # COM
        result = a ^ 0xFF
        sreg = _compute_flags(sreg, result, 0, 1)
    elif unary == 1:  # NEG
        result, sreg = _add_with_flags(sreg, 0, a, -1, False)
    elif unary == 2:  # SWAP
        result = (a << 4 | a >> 4) & 0xFF
    elif unary in (3, 10):  # INC, DEC
        result = (a + (1 if unary == 3 else -1)) & 0xFF
        sreg = _compute_flags(sreg, result, 1 * (result == (0x80 if unary == 3 else 0x7F)), sreg & _C)
    elif unary in (5, 6, 7):  # ASR, LSR, ROR
        result = a >> 1 | (a & 0x80 if unary == 5 else (sreg & _C) << 7 if unary == 7 else 0)
        sreg = _compute_flags(sreg, result, result >> 7 ^ a & 1, a & 1)
    elif opcode & 0xFF0F == 0x9408:  # BSET, BCLR
        sreg = sreg & ~(1 << (d & 7)) | (d < 8) << (d & 7)
    elif opcode & 0xFE08 == 0xF800:  # BLD
        result = a & ~(1 << (opcode & 7)) | (sreg >> 6 & 1) << (opcode & 7)
    elif opcode & 0xFE08 == 0xFA00:  # BST
        sreg = sreg & ~_T | (a >> (opcode & 7) & 1) * _T
    elif opcode:  # opcode 0 is NOP
        return 0
    data[d], data[_SREG] = result, sreg
    return cycles


@kernel
def _decode_memory_operand(data: Bytes, opcode: int, next_word: int) -> tuple[int, int, int, int]:
    """Return the data address of `opcode` or -1, its cycles, and its pointer register and increment."""
    mode, store = opcode & 15, opcode & 0x200
    if opcode >> 12 == 0xB:  # IN, OUT
        return _PORTS + (opcode >> 5 & 0x30 | mode), 1, 0, 0
    if opcode >> 10 == 0x26:  # CBI, SBIC, SBI, SBIS
        return _PORTS + (opcode >> 3 & 31), 1 if opcode & 0x100 else 2, 0, 0
    if opcode & 0xD000 == 0x8000:  # LDD, STD
        return (
            _read_pair(data, _Y if opcode & 8 else _Z)
            + (opcode >> 8 & 0x20 | opcode >> 7 & 0x18 | opcode & 7),
            2,
            0,
            0,
        )
    if opcode >> 10 != 0x24 or mode in (3, 4, 5, 6, 7, 8, 11):
        return -1, 0, 0, 0
    if mode == 0:  # LDS, STS
        return next_word, 2, 0, 0
    if mode == 15:  # POP, PUSH
        return _read_pair(data, _SP) + (0 if store else 1), 2, _SP, -1 if store else 1
    pointer, pointer_increment = _X if mode >= 12 else _Y if mode >= 8 else _Z, (0, 1, -1)[mode & 3]  # LD, ST
    return _read_pair(data, pointer) + min(pointer_increment, 0) & 0xFFFF, 2, pointer, pointer_increment


@kernel
def _execute_until(
    flash: Words, data: Bytes, state: Counters, deadline: int, until_interruptible: bool, is_port_loaded: bool
) -> int:
    """Run until the caller must act, and return the reason.

    `is_port_loaded` means that `data` already holds the I/O register that the next instruction reads.
    """
    must_continue = is_port_loaded
    while must_continue or (state[_CYCLES] < deadline and not (until_interruptible and data[_SREG] & _I)):
        pc = int(state[_PC]) + 1
        if not (0 < pc < len(flash) and _RAM <= _read_pair(data, _SP) < len(data)):
            return _INVALID_ADDRESS
        opcode, next_word = _read_element(flash, pc - 1), _read_element(flash, pc)
        d, were_interrupts_disabled, skip, reason = opcode >> 4 & 31, not data[_SREG] & _I, False, _DONE
        address, cycles, pointer, pointer_increment = _decode_memory_operand(data, opcode, next_word)
        if address >= len(data):
            return _INVALID_ADDRESS
        if address >= 0:
            is_bit_operation, is_port = (
                opcode >> 10 == 0x26,
                _PORTS <= address < _RAM and not _SP <= address <= _SREG,
            )
            store = (
                not opcode & 0x100
                if is_bit_operation
                else bool(opcode & (0x800 if opcode >> 12 == 0xB else 0x200))
            )
            state[_PORT] = address
            if is_port and (is_bit_operation or not store) and not is_port_loaded:
                return _READ
            value, bit, level = _read_element(data, address), opcode & 7, opcode >> 9 & 1
            if store:
                data[address] = (
                    value & ~(1 << bit) | level << bit if is_bit_operation else _read_element(data, d)
                )
                reason = _WROTE if is_port else _DONE
            elif is_bit_operation:
                skip = value >> bit & 1 == level
            else:
                data[d] = value
            if pointer_increment:
                _write_pair(data, pointer, _read_pair(data, pointer) + pointer_increment)
            pc += opcode & 0xFC0F == 0x9000
        elif opcode >> 11 == 0x1E:  # BRBS, BRBC
            taken = data[_SREG] >> (opcode & 7) & 1 != opcode >> 10 & 1
            pc, cycles = pc + taken * _sign_extend(opcode >> 3, 7), 1 + taken
        elif opcode >> 13 == 6:  # RJMP, RCALL
            if opcode & 0x1000:
                _push_return_address(data, pc)
            pc, cycles = pc + _sign_extend(opcode, 12), 2 + (opcode >> 12 & 1)
        elif opcode & 0xFFFC == 0x940C:  # JMP, CALL
            if opcode & 2:
                _push_return_address(data, pc + 1)
            pc, cycles = next_word | (opcode & 1) << 16, 3 + (opcode >> 1 & 1)
        elif opcode & 0xFEFF == 0x9409:  # IJMP, ICALL
            if opcode & 0x100:
                _push_return_address(data, pc)
            pc, cycles = _read_pair(data, _Z), 2 + (opcode >> 8 & 1)
        elif opcode & 0xFFEF == 0x9508:  # RET, RETI
            stack_pointer = _read_pair(data, _SP) + 2
            if stack_pointer >= len(data):
                return _INVALID_ADDRESS
            _write_pair(data, _SP, stack_pointer)
            pc, cycles = _read_element(data, stack_pointer - 1) << 8 | _read_element(data, stack_pointer), 4
            data[_SREG] |= opcode << 3 & _I
        elif opcode & 0xFE0E == 0x9004 or opcode == 0x95C8:  # LPM
            source, cycles = _read_pair(data, _Z), 3
            word = _read_element(flash, source >> 1) if source >> 1 < len(flash) else 0xFFFF
            data[0 if opcode == 0x95C8 else d] = word >> 8 * (source & 1) & 0xFF
            if opcode & 1:
                _write_pair(data, _Z, source + 1)
        elif opcode >> 10 == 4:  # CPSE
            skip, cycles = data[d] == data[opcode & 15 | opcode >> 5 & 16], 1
        elif opcode & 0xFC08 == 0xFC00:  # SBRC, SBRS
            skip, cycles = data[d] >> (opcode & 7) & 1 == opcode >> 9 & 1, 1
        elif opcode == 0x9588:  # SLEEP
            reason, cycles = _SLEEP, 1
        else:
            cycles = _execute_alu(data, opcode)
            if not cycles:
                return _ILLEGAL_OPCODE
        skipped_words = skip * (1 + (next_word & 0xFC0F == 0x9000 or next_word & 0xFE0C == 0x940C))
        state[_PC] = pc + skipped_words
        state[_CYCLES] += cycles + skipped_words
        state[_INSTRUCTIONS] += 1
        if reason != _DONE:
            return reason
        # One more instruction always runs after interrupts are enabled.
        must_continue, is_port_loaded = bool(were_interrupts_disabled and data[_SREG] & _I), False
    return _DONE
