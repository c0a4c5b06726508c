"""Type aliases for the numpy arrays that the packages exchange."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
Indices = Integers
Codes = NDArray[np.int32]
"""The integer values of a program."""
