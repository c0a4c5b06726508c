"""Arithmetic and memory primitives of the cores. An `add_*` function adds logic to the module `m`."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import data
from amaranth.lib.memory import Memory

from evolith.model import Interval

# A shallower ROM is cheaper in LUTs than in a block RAM.
_MIN_BLOCK_RAM_DEPTH = 17
MULTIPLY_CLOCKS = 2


def compute_signed_shape(numbers: Iterable[int]) -> Shape:
    """Return the narrowest signed shape that represents all of `numbers`."""
    numbers = [0, *numbers]
    return signed(Interval(min(numbers), max(numbers)).signed_bits)


def add_wire(m: Module, name: str, value: Value, shape: Shape | None = None) -> Signal:
    """Add to `m` a signal `name` of `shape` driven by `value`, so that all readers share its logic."""
    result = Signal(shape or value.shape(), name=name)
    m.d.comb += result.eq(value)
    return result


def add_register(m: Module, name: str, value: Value, shape: Shape | None = None) -> Signal:
    """Add to `m` a register `name` of `shape` that delays `value` by one clock.

    It has no reset, so that a DSP block can absorb it.
    """
    result = Signal(shape or value.shape(), name=name, reset_less=True)
    m.d.sync += result.eq(value)
    return result


def build_mux_tree(index: Value, choices: Sequence[Value | None]) -> Value:
    """Return `choices[index]` as a tree of multiplexers.

    If `index` selects None or is out of range, the result is an arbitrary choice.
    """
    if len(choices) == 1:
        return choices[0]
    bit = (len(choices) - 1).bit_length() - 1
    halves = (choices[1 << bit :], choices[: 1 << bit])
    subtrees = [build_mux_tree(index, half) for half in halves if any(choice is not None for choice in half)]
    return Mux(index[bit], *subtrees) if len(subtrees) == 2 else subtrees[0]


def add_multiplier(m: Module, left: Value, right: Value) -> Signal:
    """Add to `m` the int16 product of `left` and `right`, registered on both sides (two clocks)."""
    factors = add_register(m, "left", left, signed(16)), add_register(m, "right", right, signed(16))
    return add_register(m, "product", factors[0] * factors[1])


def build_less_than(value: Value, limit: int) -> Value:
    """Return `value < limit` as gates, which take a third of the LUTs of a carry chain.

    `limit` must be representable in the shape of `value`.
    """
    if value.shape().signed:
        value, limit = Cat(value[:-1], ~value[-1]), limit + (1 << len(value) - 1)
    below = Const(0)
    for limit_bit, run in groupby(range(len(value)), key=lambda bit: limit >> bit & 1):
        first, *remaining_bits = run
        bits = value[first : first + 1 + len(remaining_bits)]
        below = ~bits.all() | below if limit_bit else ~bits.any() & below
    return below


def encode_limits(value_range: Interval, limits: Interval) -> dict[str, int]:
    """Return the word with which `add_clamp` restricts a value in `value_range` to `limits`.

    A limit that cannot be exceeded is omitted, which keeps the words narrow and few. The others are inverted,
    so that each comparison is a bare carry chain.
    """
    has_low, has_high = value_range.low < limits.low, value_range.high > limits.high
    return {
        "has_low": has_low,
        "has_high": has_high,
        "not_low": ~limits.low if has_low else -1,
        "not_high": ~limits.high if has_high else -1,
    }


def add_clamp(m: Module, value: Value, limits: Any) -> tuple[Value, Value]:
    """Add to `m` a clamp of `value` to `limits`, a word from `encode_limits`.

    Return the result and whether it differs from `value`.
    """
    not_low, not_high = (
        add_wire(m, end, limits[end], signed(len(limits[end]) + 1)) for end in ("not_low", "not_high")
    )
    # The extra low bits carry in a one: value + ~low + 1 is value - low.
    below = add_wire(
        m, "below", limits.has_low & (Cat(1, value).as_signed() + Cat(1, not_low).as_signed())[-1]
    )
    above = add_wire(m, "above", limits.has_high & ~(value + not_high)[-1])
    is_clamped = add_wire(m, "is_clamped", below | above)
    return Mux(is_clamped, ~Mux(below, not_low, not_high), value), is_clamped


def compute_word_layout(words: Sequence[Mapping[str, int]]) -> data.StructLayout:
    """Return the layout with the narrowest fields that represent all of `words`."""
    columns = {field: [int(word[field]) for word in words] for field in words[0]}
    return data.StructLayout(
        {
            field: compute_signed_shape(column) if min(column) < 0 else max(max(column).bit_length(), 1)
            for field, column in columns.items()
        }
    )


def count_memory_bits(words: Sequence[Mapping[str, int]]) -> int:
    """Return the size in bits of a ROM that contains `words`."""
    return int(len(words) * compute_word_layout(words).size) if words else 0


def add_ram(m: Module, name: str, shape: Shape | int, depth: int) -> Memory:
    """Add to `m` a block RAM `name` with `depth` words of `shape`.

    Reading a word while it is written is undefined, which saves the bypass logic.
    """
    memory = Memory(shape=shape, depth=depth, init=[], attrs={"ram_style": "block", "no_rw_check": 1})
    m.submodules[name] = memory
    return memory


def add_rom(m: Module, name: str, words: Sequence[Mapping[str, int]], address: Value) -> Any:
    """Add to `m` a ROM `name`, and return a view of `words[address]` with a latency of one clock."""
    layout = compute_word_layout(words)
    style = {"rom_style": "block"} if len(words) >= _MIN_BLOCK_RAM_DEPTH else {}
    memory = m.submodules[name] = Memory(shape=layout, depth=max(len(words), 2), init=words, attrs=style)
    port = memory.read_port()
    m.d.comb += port.addr.eq(address)
    return port.data
