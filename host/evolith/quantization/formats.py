"""A column's three representations: the user's units, the device's codes, and standardized values."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from evolith.arrays import Floats
from evolith.errors import InputError
from evolith.model import INT16, Interval, NumericColumn

_MAX_INPUT_CODE = 16_000
_MAX_OUTPUT_CODE = 32_000
# A column with fewer codes than this would need a weight beyond int16 to count as much as the others.
_MIN_CODE_COUNT = 1024
_MIN_UNSCALED_STEPS = 256
_CURVE_SEGMENT_COUNT = 32


def _compute_padded_range(values: Floats) -> Floats:
    """Return the range of `values` plus half of it on each side, so that new extremes extrapolate first."""
    low, high = values.min(), values.max()
    margin = (high - low) / 2 or max(abs(low), 1.0) / 2
    return np.array([low - margin, high + margin])


def _join_intervals(*intervals: Interval | None) -> Interval:
    """Return the smallest interval that contains those of `intervals` that are not None."""
    ends = [end for interval in filter(None, intervals) for end in interval]
    return Interval(min(ends), max(ends))


def _cover_codes(codes: Floats) -> Interval:
    """Return the smallest interval of int16 that contains the unrounded `codes`."""
    return Interval(INT16.clamp(math.floor(codes.min())), INT16.clamp(math.ceil(codes.max())))


def _fit_limits(column: NumericColumn, values: Floats) -> NumericColumn:
    """Return `column` with the training range of `values`, and limits that pad it."""
    encodable = values[values > 0] if column.is_logarithmic else values
    extremes = np.array([encodable.min(), encodable.max()])
    transformed = column.transform_values(extremes)
    training_range = _cover_codes(
        np.append((transformed - column.offset) / column.scale, column.round_to_codes(extremes))
    )
    low, high = _cover_codes((_compute_padded_range(transformed) - column.offset) / column.scale)
    if column.is_logarithmic:
        # Zeros are trained on at the lower limit, so it stays within an octave of the other rows.
        if len(encodable) < len(values):
            low = max(low, training_range.low - round(1 / column.scale))
        # The program must clamp, and so flag, the codes to which `encode` saturates.
        low, high = max(low, INT16.low + 1), min(high, INT16.high - 1)
    limits = _join_intervals(Interval(low, high), training_range)
    return replace(column, limits=limits, training_range=training_range)


def _select_scale(values: Floats, max_code: int) -> float:
    low, high = _compute_padded_range(values)
    return float(2.0 ** math.ceil(math.log2((high - low) / 2 / max_code)))


def _find_non_int16_values(values: Floats) -> Floats:
    return np.extract(values != np.clip(np.round(values), *INT16), values)


def validate_integer_values(name: str, values: Floats) -> None:
    """Raise `InputError` unless the `values` of the column `name` can be its codes."""
    if len(invalid := _find_non_int16_values(values)):
        raise InputError(
            f"`integer` column {name!r} must hold whole numbers in [{INT16.low}, {INT16.high}], "
            f"got {invalid[0]:.10g}"
        )


def fit_input_column(
    name: str, values: Floats, *, is_integer: bool = False, is_logarithmic: bool = False
) -> NumericColumn:
    """Return an input called `name` whose codes cover `values`.

    They stay unscaled if `is_integer`. Otherwise the code is logarithmic if `is_logarithmic`, and whole
    numbers stay unscaled if they are a flag or have enough steps to be a converter's counts.
    """
    is_flag = values.min() >= 0 and values.max() <= 1
    is_count = not is_logarithmic and np.ptp(values) >= _MIN_UNSCALED_STEPS
    if is_integer or ((is_flag or is_count) and not len(_find_non_int16_values(values))):
        return _fit_limits(NumericColumn(name, 1.0, 0.0, INT16), values)
    transformed = np.log2(values[values > 0]) if is_logarithmic else values
    scale = _select_scale(transformed, _MAX_INPUT_CODE)
    offset = float(np.round((transformed.min() + transformed.max()) / 2 / scale) * scale)
    column = _fit_limits(NumericColumn(name, scale, offset, INT16, None, is_logarithmic), values)
    if not np.ptp(values) or (is_logarithmic and values.min() <= 0):
        return column
    # Ranges that are symmetric, in the ratio 1:2, take a single constant to check on the device.
    radius = column.estimate_training_range().max_magnitude
    return replace(column, limits=Interval(-2 * radius, 2 * radius), training_range=Interval(-radius, radius))


def fit_output_column(name: str, values: Floats) -> NumericColumn:
    """Return an output called `name` whose codes cover `values`."""
    scale = _select_scale(values, _MAX_OUTPUT_CODE)
    offset = float(np.round(_compute_padded_range(values).mean() / (256 * scale)) * 256 * scale)
    return _fit_limits(NumericColumn(name, scale, offset, INT16), values)


def bound_column(column: NumericColumn, low: float, high: float) -> NumericColumn:
    """Return the output `column` with only those of its codes that decode to a value in [`low`, `high`]."""
    codes = np.arange(column.limits.low, column.limits.high + 1)
    values = column.decode_codes(codes)
    allowed = codes[(values >= low) & (values <= high)]
    if len(allowed) < 2:
        raise InputError(
            f"`output_range` of {column.name!r} must include at least 2 of its values, which run from "
            f"{values[0]:g} to {values[-1]:g} in steps of {column.scale:g}, got {low:g} to {high:g}"
        )
    limits = _cover_codes(allowed.astype(np.float64))
    training_range = Interval(*map(limits.clamp, column.estimate_training_range()))
    return replace(column, limits=limits, training_range=training_range)


def extend_column(column: NumericColumn, values: Floats, keep_training_range: bool = True) -> NumericColumn:
    """Return `column` with the same scale and offset, and limits that also cover `values`.

    The training range is that of `values`, joined with the old one if `keep_training_range`.
    """
    codes = (column.transform_values(values) - column.offset) / column.scale
    has_no_logarithm = column.is_logarithmic and (values.min() < 0 or values.max() == 0)
    if codes.min() < INT16.low or codes.max() > INT16.high or has_no_logarithm:
        low, high = column.decode_codes(np.array(INT16))
        raise InputError(
            f"column {column.name!r} now runs from {values.min():g} to {values.max():g}, but the old model's "
            f"format holds only {low:g} to {high:g}; evolve a new model without `adapt`"
        )
    if (
        np.std(codes - np.round(codes)) > max(0.03 * np.std(codes), 1e-6)
        and column.limits.high - column.limits.low < _MIN_CODE_COUNT
    ):
        example = values[np.argmax(np.abs(codes - np.round(codes)))]
        raise InputError(
            f"column {column.name!r} now has fractions, such as {example:g}, but the old model's format "
            "holds only whole numbers; evolve a new model without `adapt`"
        )
    fitted = _fit_limits(column, values)
    old_range = column.estimate_training_range() if keep_training_range else None
    return replace(
        column,
        limits=_join_intervals(fitted.limits, column.limits),
        training_range=_join_intervals(fitted.training_range, old_range),
    )


@dataclass(frozen=True)
class ColumnFormat:
    """A column with its statistics. The program computes with working codes, `(code - center) * gain`.

    The statistics are those of `column.transform_values`, so of log2 for a logarithmic column.
    """

    column: NumericColumn
    mean: float
    std: float
    quantiles: Floats
    is_output: bool = False

    @staticmethod
    def from_values(
        column: NumericColumn,
        values: Floats,
        standardization: tuple[float, float] | None = None,
        *,
        is_output: bool = False,
    ) -> ColumnFormat:
        """Return the format of `column` with the statistics of `values`.

        `standardization` overrides the mean and standard deviation, for a network whose weights assume them.
        `is_output` marks a target.
        """
        values = column.transform_values(values)
        mean, std = standardization or (float(values.mean()), max(float(values.std()), column.scale / 8))
        return ColumnFormat(
            column, mean, std, np.quantile(values, np.linspace(0, 1, _CURVE_SEGMENT_COUNT + 1)), is_output
        )

    @cached_property
    def gain(self) -> int:
        """The power of two that makes an input with few codes fill most of int16."""
        low, high = self.column.limits
        return 1 if self.is_output or high - low >= _MIN_CODE_COUNT else 1 << (14 - (high - low).bit_length())

    @property
    def center(self) -> int:
        """The code whose working code is 0."""
        return sum(self.column.limits) // 2 if self.gain > 1 else 0

    @property
    def limits(self) -> Interval:
        """The range of the working codes."""
        return Interval(*((limit - self.center) * self.gain for limit in self.column.limits))

    def to_working_code(self, value: float) -> float:
        """Return the unrounded working code of `value`, a result of `column.transform_values`."""
        return ((value - self.column.offset) / self.column.scale - self.center) * self.gain

    @property
    def zero_point(self) -> float:
        """The working code of the standardized value 0."""
        return self.to_working_code(self.mean)

    @property
    def scale(self) -> float:
        """The number of working codes in one standardized unit."""
        return self.std / self.column.scale * self.gain

    @cached_property
    def grid_shift(self) -> int:
        """A curve's table has an entry every 2**shift codes: the coarsest that separates most quantiles."""
        min_shift = max((self.limits.high - self.limits.low).bit_length() - 9, 0)
        distinct_count = len(self._round_quantiles(min_shift))
        return next(
            shift
            for shift in range(min_shift + 4, min_shift - 1, -1)
            if len(self._round_quantiles(shift)) >= 0.9 * distinct_count
        )

    @property
    def grid(self) -> Floats:
        """The standardized value at each entry of a curve's table."""
        step = 1 << self.grid_shift
        return (np.arange(self.limits.low, self.limits.high + step + 1, step) - self.zero_point) / self.scale

    @property
    def knots(self) -> Floats:
        """The candidate knots of a curve. They lie on `grid`, so that the table holds the curve exactly."""
        return self.grid[self._round_quantiles(self.grid_shift)]

    def _round_quantiles(self, shift: int) -> list[int]:
        """Return the distinct indices of the entries nearest to the quantiles, in a table with `shift`."""
        # A bounded output can have quantiles beyond its limits.
        codes = np.clip([self.to_working_code(quantile) for quantile in self.quantiles], *self.limits)
        return sorted({round((code - self.limits.low) / 2**shift) for code in codes.tolist()})
