"""The costs of operations on a target: plain data that a back end supplies and a search reads."""

from typing import NamedTuple


class Cost(NamedTuple):
    """The cost of one prediction: a step and, for a series, its observe."""

    instructions: int
    """The instruction count of the longest path."""
    flash_bytes: int
    """The size of the code and the tables."""


class CostCoefficients(NamedTuple):
    """The estimated cost of each operation, in instructions or in bytes. See `OperationCounts`."""

    call: float
    """The function's prologue and epilogue."""
    clamp: float
    """Loading an input or storing an output, and clamping it."""
    range_check: float
    """The extra cost of checking a clamped input against its training range."""
    register: float
    """Loading a register and storing its next value."""
    row: float
    """A sum's bias and shift, and storing its result."""
    multiply: float
    """A weighted term of a sum."""
    add: float
    """A term whose weight is 1 or -1."""
    square: float
    """A term of a distance."""
    relu: float
    look_up: float
    interpolation: float
    """The extra cost of interpolating a lookup."""
    table_entry: float


class CostTable(NamedTuple):
    """The cost coefficients for each field of `Cost`."""

    instructions: CostCoefficients
    flash_bytes: CostCoefficients
