"""The fixed-point base-2 logarithm of a float32, which the exported C computes with the same integers."""

import math

import numpy as np

from evolith.arrays import Floats, Singles

FRACTION_BITS = 19
SEGMENT_BITS = 13
CORRECTIONS = tuple(
    round((math.log2(1 + fraction) - fraction) * 2**FRACTION_BITS)
    for fraction in np.linspace(0, 1, 2 ** (FRACTION_BITS - SEGMENT_BITS) + 1).tolist()
)
"""`log2(1 + f) - f` in fixed point, for evenly spaced mantissa fractions f in [0, 1]."""

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127


def compute_log2(values: Singles) -> Floats:
    """Return log2 of `values` within 5e-5, as a non-decreasing multiple of `2**-FRACTION_BITS`.

    A value below the smallest normal float32 gives -inf, and NaN and +inf are returned unchanged.
    """
    # The bits of a float are its exponent and mantissa fraction: a piecewise linear logarithm.
    linear = values.view(np.int32) >> (_MANTISSA_BITS - FRACTION_BITS)
    segment, weight = (linear & (2**FRACTION_BITS - 1)) >> SEGMENT_BITS, linear & (2**SEGMENT_BITS - 1)
    table = np.array(CORRECTIONS, np.int32)
    correction = (table[segment] * (2**SEGMENT_BITS - weight) + table[segment + 1] * weight) >> SEGMENT_BITS
    logarithms = (linear + correction) / 2**FRACTION_BITS - _EXPONENT_BIAS
    is_too_small = values < np.finfo(np.float32).smallest_normal
    return np.where(is_too_small, -np.inf, np.where(np.isfinite(values), logarithms, values))
