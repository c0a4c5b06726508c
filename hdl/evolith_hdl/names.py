"""The values of a model's Verilog macros: each column's bit range, and the codes of symbols and states."""

from collections.abc import Iterable
from typing import NamedTuple

from evolith.model import Column, Model
from evolith.model.identifiers import NamedCode, NamedColumn, derive_macro_names


class MacroConstant(NamedTuple):
    """The macro for the code of a symbol or a state."""

    macro: str
    value: str
    """A sized Verilog literal."""
    text: str
    """The user's spelling."""


class StreamField(NamedTuple):
    """A column's bits in the data port of a stream."""

    macro: str
    port: str
    low_bit: int
    width: int
    column: Column
    symbols: list[MacroConstant]

    @property
    def bit_range(self) -> str:
        """The field as a Verilog part-select, without brackets."""
        return f"{self.low_bit + self.width - 1}:{self.low_bit}"


class VerilogMacros:
    """The macros of `model` when it is exported as `name`."""

    def __init__(self, model: Model, name: str) -> None:
        program, names = model.program, derive_macro_names(model, name)
        self.prefix = names.prefix
        input_bits, output_bits = 8 * program.input_bytes, 8 * program.output_bytes
        self.measured = _build_fields(names.measured, "s_axis_tdata", output_bits)
        self.fields = [
            *_build_fields(names.inputs, "s_axis_tdata", input_bits),
            *self.measured,
            *_build_fields(names.outputs, "m_axis_tdata", output_bits),
        ]
        state_count = len(program.registers) if program.shows_state else 0
        first_bit = output_bits * len(model.outputs)
        self.state_bits = [first_bit + 8 * program.state_bytes * index for index in range(state_count)]
        """The bit offset of each register in a reply. The first is the highest bit of a state's code."""
        self.states = _build_constants(names.states, state_count) if state_count else []


def _build_fields(columns: Iterable[NamedColumn], port: str, width: int) -> list[StreamField]:
    return [
        StreamField(macro, port, index * width, width, column, _build_constants(symbols, width))
        for index, (macro, column, symbols) in enumerate(columns)
    ]


def _build_constants(codes: Iterable[NamedCode], width: int) -> list[MacroConstant]:
    return [MacroConstant(macro, f"{width}'d{code}", text) for macro, code, text in codes]
