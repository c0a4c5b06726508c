"""How a column's values, in the user's units, map to the program's integers."""

import math
import re
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evolith.arrays import Codes, Floats
from evolith.errors import require
from evolith.model.intervals import INT16, INT32, Interval
from evolith.model.logarithm import compute_log2
from evolith.model.records import Record

FLOAT32 = np.finfo(np.float32)
NOT_A_NUMBER = 8
"""The status bit that the exported `encode` sets for a missing value. No program sets it."""

# At this scale, the error of `compute_log2` is under half a code.
_MIN_LOGARITHMIC_SCALE = 2.0**-13
_DECIMAL_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)


class NumericColumn(Record, frozen=True):
    """`value = code * scale + offset`, or `log2(value)` if logarithmic. The scale is a power of two."""

    is_categorical: ClassVar[bool] = False
    symbols: ClassVar[tuple[str, ...]] = ()

    name: str
    scale: float
    offset: float
    limits: Interval
    """The codes that the model accepts or outputs. It clamps any other."""
    training_range: Interval | None = None
    """The codes that cover the training rows. None in a file of format version 1."""
    is_logarithmic: bool = False

    def __post_init__(self) -> None:
        require(
            math.frexp(self.scale)[0] == 0.5 and 2.0**-120 <= self.scale <= 2.0**120,
            f"column {self.name!r}: scale must be a power of two in [2**-120, 2**120], got {self.scale}",
        )
        require(
            abs(self.offset) <= float(FLOAT32.max),
            f"column {self.name!r}: offset must be within the range of float32, got {self.offset}",
        )
        require(
            INT32.contains(self.limits),
            f"column {self.name!r}: limits must be in order and fit int32, got {list(self.limits)}",
        )
        require(
            self.training_range is None or self.limits.contains(self.training_range),
            f"column {self.name!r}: training range must be in order and within the limits "
            f"{list(self.limits)}, got {list(self.training_range or ())}",
        )
        require(
            not self.is_logarithmic
            or (
                _MIN_LOGARITHMIC_SCALE <= self.scale <= 2**-6
                and abs(self.offset) <= 128
                and self.offset % self.scale == 0
                and INT16.contains(self.limits)
            ),
            f"column {self.name!r}: a logarithmic code needs a scale in [2**-13, 2**-6], an offset in "
            f"[-128, 128] that is a multiple of it, and limits that fit int16, got {self.scale}, "
            f"{self.offset} and {list(self.limits)}",
        )

    def estimate_training_range(self) -> Interval:
        """Return `training_range`, or without one the middle half of the limits, which version 1 padded."""
        low, high = self.limits
        margin = min((high - low + 2) // 4, (high - low) // 2)
        return self.training_range or Interval(low + margin, high - margin)

    def transform_values(self, values: Floats) -> Floats:
        """Return what the codes are linear in, and a network standardizes: `values` or their log2.

        If logarithmic, a value that is not positive gives the logarithm of the lower limit.
        """
        if not self.is_logarithmic:
            return values
        logarithms = np.log2(np.where(values <= 0, 1.0, values))
        return np.where(values <= 0, self.limits.low * self.scale + self.offset, logarithms)

    @property
    def fits_float32(self) -> bool:
        """Whether adjacent codes have distinct float32 values."""
        return abs(self.offset) < self.scale * 2**23

    def round_to_codes(self, values: Floats) -> Floats:
        """Return `floor((values - offset) * (1 / scale) + 0.5)`, not saturated. NaN gives 0.

        The arithmetic is float32 if `fits_float32` and otherwise float64, as in the exported `encode`.
        If logarithmic, `compute_log2` is applied first, and the arithmetic is exact.
        """
        dtype: Any = np.float32 if self.fits_float32 else np.float64
        with np.errstate(over="ignore"):
            if self.is_logarithmic:
                values, dtype = compute_log2(values.astype(np.float32)), np.float64
            scaled = (values.astype(dtype) - dtype(self.offset)) * dtype(1 / self.scale) + dtype(0.5)
        scaled[np.isnan(scaled)] = 0
        rounded: Floats = np.floor(scaled, dtype=np.float64)
        return rounded

    def encode_values(self, values: Floats, code_range: Interval) -> Codes:
        """Return the nearest code to each of `values`, saturated to `code_range`. NaN gives 0."""
        codes: Codes = np.clip(self.round_to_codes(values), *code_range).astype(np.int32)
        return codes

    def decode_codes(self, codes: NDArray[np.integer] | Floats) -> Floats:
        """Return `codes` in the user's units."""
        transformed = codes * self.scale + self.offset
        return np.exp2(transformed) if self.is_logarithmic else transformed


class CategoricalColumn(Record, frozen=True):
    """A column of symbols. In arrays of numbers, a symbol's value is its code."""

    is_categorical: ClassVar[bool] = True
    scale: ClassVar[float] = 1.0
    offset: ClassVar[float] = 0.0
    fits_float32: ClassVar[bool] = True
    training_range: ClassVar[Interval | None] = None
    is_logarithmic: ClassVar[bool] = False

    name: str
    symbols: tuple[str, ...] = ()
    """The name of each code. A column with none is a bit."""

    @property
    def limits(self) -> Interval:
        """The valid codes."""
        return Interval(0, (len(self.symbols) or 2) - 1)

    def find_code(self, symbol: str) -> int | None:
        """Return the code of `symbol`, or None. Case is ignored unless that is ambiguous."""
        names = self.symbols or ("0", "1")
        if symbol in names:
            return names.index(symbol)
        normalized = {"false": "0", "true": "1"}.get(symbol.casefold(), symbol.casefold().removesuffix(".0"))
        matches = [
            code for code, name in enumerate(names) if name.casefold() in (normalized, symbol.casefold())
        ]
        return matches[0] if len(matches) == 1 else None

    def get_symbol(self, code: int) -> str:
        """Return the symbol of `code`, or `code` as text if it has none."""
        return self.symbols[code] if 0 <= code < len(self.symbols) else str(code)

    def format_symbol_error(self, symbol: str) -> str:
        """Return the error message for `symbol`, which is not one of this column's."""
        return f"{self.name!r} takes {', '.join(self.symbols[:12] or '01')}, not {symbol[:40]!r}"

    @property
    def symbol_numbers(self) -> dict[int, float]:
        """The value of each symbol that is a finite decimal number, by its code."""
        return {
            code: float(symbol)
            for code, symbol in enumerate(self.symbols)
            if _DECIMAL_NUMBER.fullmatch(symbol) and math.isfinite(float(symbol))
        }

    @property
    def codes_by_number(self) -> dict[float, int]:
        """The inverse of `symbol_numbers`. Of equal symbols, such as 1 and 01, the shortest is chosen."""
        numbers = self.symbol_numbers
        codes: dict[float, int] = {}
        for code in sorted(numbers, key=lambda code: len(self.symbols[code])):
            codes.setdefault(numbers[code], code)
        return codes

    def encode_values(self, values: Floats, code_range: Interval) -> Codes:
        """Return `values`, which are codes, as integers saturated to `code_range`. NaN gives 0."""
        codes: Codes = np.clip(np.nan_to_num(values), *code_range).astype(np.int32)
        return codes

    def decode_codes(self, codes: NDArray[np.integer]) -> Floats:
        """Return `codes` as floats, so that NaN can stand for no output."""
        return np.asarray(codes, np.float64)


type Column = NumericColumn | CategoricalColumn


def select_columns[Selected: (NumericColumn, CategoricalColumn)](
    columns: Iterable[Column], column_type: type[Selected]
) -> tuple[Selected, ...]:
    """Return those of `columns` that are of `column_type`."""
    return tuple(column for column in columns if isinstance(column, column_type))
