"""Closed integer intervals, the domain of the range analysis."""

from typing import NamedTuple


class Interval(NamedTuple):
    """Every integer from `low` to `high`, both included."""

    low: int
    high: int

    def contains(self, other: Interval) -> bool:
        """Return whether `other` is non-empty and lies within this interval."""
        return self.low <= other.low <= other.high <= self.high

    def clamp(self, value: int) -> int:
        """Return the integer of this interval that is nearest to `value`."""
        return min(max(value, self.low), self.high)

    @property
    def max_magnitude(self) -> int:
        """The largest absolute value."""
        return max(-self.low, self.high)

    @property
    def signed_bits(self) -> int:
        """The number of bits that hold every value in two's complement."""
        return max(~self.low, self.high, 0).bit_length() + 1


BIT = Interval(0, 1)
INT16 = Interval(-(2**15), 2**15 - 1)
INT32 = Interval(-(2**31), 2**31 - 1)
