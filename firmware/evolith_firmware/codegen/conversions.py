"""The C floating-point type and the column constants of the exported `encode` and `decode`."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from evolith.model import Column, Interval, Model
from evolith.model.columns import FLOAT32, CategoricalColumn, select_columns
from evolith.model.identifiers import NamedCode, NamedColumn
from evolith_firmware.codegen import c_text
from evolith_firmware.codegen.c_text import RealType


class Constant(NamedTuple):
    """An integer macro, with the user's name for it as a comment."""

    macro: str
    value: int
    comment: str


class ColumnMacros(NamedTuple):
    """The macros and the C literals of one column."""

    definition: Column
    macro: str
    comment: str
    arithmetic_type: RealType
    """The type in which `Column.encode_values` computes. It may be narrower than `NAME_real_t`."""
    scale: str
    offset: str
    symbols: list[Constant]

    @property
    def has_numeric_symbols(self) -> bool:
        """Whether `encode` and `decode` convert between the symbols' own numbers and their codes."""
        return isinstance(self.definition, CategoricalColumn) and bool(self.definition.symbol_numbers)


def build_constants(codes: Iterable[NamedCode]) -> list[Constant]:
    """Return the C constant of each of `codes`."""
    return [Constant(macro, code, c_text.sanitize_comment(text)) for macro, code, text in codes]


def build_column_macros(columns: Iterable[NamedColumn]) -> list[ColumnMacros]:
    """Return the C constants of each of `columns`."""
    return [
        ColumnMacros(
            column,
            macro,
            c_text.sanitize_comment(column.name),
            "float" if column.fits_float32 else "double",
            *_format_scale_and_offset(column),
            build_constants(symbols),
        )
        for macro, column, symbols in columns
    ]


def _format_scale_and_offset(column: Column) -> tuple[str, str]:
    suffix = "f" if column.fits_float32 and _is_float32(column.offset) else ""
    return f"{float(column.scale)!r}{suffix}", f"({float(column.offset)!r}{suffix})"


def get_missing_codes(model: Model) -> tuple[float, ...]:
    """Return the missing codes of `model` that `encode` compares with. NaN is always missing."""
    return tuple(code for code in model.origin.missing_codes if np.isfinite(code))


def select_real_type(model: Model) -> RealType:
    """Return `float` if it carries every value of `model` as the host does, else `double`.

    The values are the inputs, the missing codes and the decoded outputs.
    """
    encoded_columns = (*model.inputs, *(model.outputs if model.program.observed else ()))
    output_ranges = (model.program.ranges[slot] for slot in model.program.outputs)
    symbol_numbers = (
        number
        for column in select_columns((*model.inputs, *model.outputs), CategoricalColumn)
        for number in column.symbol_numbers.values()
    )
    float_suffices = (
        all(column.fits_float32 for column in encoded_columns)
        and all(map(_decodes_to_float32, model.outputs, output_ranges, strict=True))
        and all(map(_is_in_float32_range, get_missing_codes(model)))
        and all(map(_round_trips_through_float32, symbol_numbers))
    )
    return "float" if float_suffices else "double"


def _is_in_float32_range(value: float) -> bool:
    with np.errstate(over="ignore"):
        return value == 0 or bool(FLOAT32.smallest_normal <= abs(np.float32(value)) <= FLOAT32.max)


def _is_float32(value: float) -> bool:
    return _is_in_float32_range(value) and float(np.float32(value)) == value


def _round_trips_through_float32(number: float) -> bool:
    """Return whether `number` is exact in float32, or a fraction such as 0.05 whose digits it keeps."""
    is_short_fraction = not number.is_integer() and float(f"{number:.{FLOAT32.precision}g}") == number
    return _is_float32(number) or (is_short_fraction and _is_in_float32_range(number))


def _decodes_to_float32(column: Column, code_range: Interval) -> bool:
    """Return whether `code * scale` and `code * scale + offset` are exact in float32 over `code_range`."""
    scale, offset = Fraction(column.scale), Fraction(column.offset)
    # Every value is a multiple of `quantum`, which is a power of two.
    quantum = scale / (offset / scale).denominator
    max_magnitude = max(abs(code * scale + term) for code in code_range for term in (0, offset))
    return (
        _is_float32(column.offset)
        and quantum >= float(FLOAT32.smallest_normal)
        and max_magnitude <= min(quantum * 2**24, Fraction(float(FLOAT32.max)))
    )
