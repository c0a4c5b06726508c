"""Each signal's fixed-point scale: as fine as int16 weights and int32 sums allow for any input."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evolith.arrays import Flags, Floats, Indices
from evolith.network.graph import CONSTANT_SIGNAL, CURVE, GAUSSIAN, OUTPUT, RELU, SQUARE, TANH, Network
from evolith.network.kernels import GAUSSIAN_SATURATION, TANH_SATURATION
from evolith.quantization.formats import ColumnFormat

TABLE_ENTRIES = 256
TABLE_ONE = 8_192
TABLE_FRACTION_BITS = 8

# Slightly below the true limits, as a margin for rounding.
_INT16_LIMIT = 32_000.0
_INT32_LIMIT = 0.97 * 2**31
# A clamp's limit is this many times the largest value on the calibration rows.
_CLAMP_FACTOR = 4.0
_EPSILON = 1e-12


@dataclass
class SignalScale:
    """A signal's integer is `value * scale + zero_point`. Its real value is in [`low`, `high`]."""

    low: float
    high: float
    scale: float = 0.0
    zero_point: float = 0.0
    accumulator_scale: float = 0.0
    """The scale of the node's sum before its shift. Until `select_shift` is called, an upper bound."""
    shift: int = 0
    sum_offset: float = 0.0
    """Added to the sum after its shift."""
    square_shift: int = 0
    is_clamped: bool = False
    """Whether its result is clamped to int16."""
    max_sum_magnitude: float = 0.0
    is_sum_clamped: bool = False
    """Whether its sum is clamped to `max_sum_magnitude` before it is squared."""

    @property
    def max_magnitude(self) -> float:
        """The largest absolute real value."""
        return max(-self.low, self.high, _EPSILON)

    def select_shift(self, scale: float) -> float:
        """Set the shift so that the shifted sum has the largest possible scale up to `scale`; return it."""
        scale = min(scale, self.accumulator_scale)
        self.shift = min(math.floor(math.log2(self.accumulator_scale / scale)), 30)
        self.accumulator_scale = scale * 2**self.shift
        return scale


def get_table_domain(kind: int) -> tuple[float, float]:
    """Return the range of arguments that the lookup table of activation `kind` covers."""
    return (-TANH_SATURATION, TANH_SATURATION) if kind == TANH else (0.0, GAUSSIAN_SATURATION)


def compute_scales(
    network: Network,
    is_interpolated: Flags,
    feature_formats: Mapping[int, ColumnFormat],
    curves: Mapping[int, Floats],
    outputs: Sequence[ColumnFormat],
    magnitudes: Floats,
    headroom: float,
) -> dict[int, SignalScale]:
    """Return the fixed-point representation of each signal of `network`.

    Args:
        network: A canonical network.
        is_interpolated: For each signal, whether its lookup table is interpolated.
        feature_formats: The format of each feature that the network reads.
        curves: The table of each curve node.
        outputs: The format of each target column.
        magnitudes: Each signal's largest absolute value on the calibration rows.
        headroom: A signal whose range exceeds this many times its magnitude is clamped.
    """
    scales: dict[int, SignalScale] = {}
    for feature, column_format in feature_formats.items():
        low, high = ((end - column_format.zero_point) / column_format.scale for end in column_format.limits)
        scales[feature] = SignalScale(low, high, column_format.scale, column_format.zero_point)
    for node, values in curves.items():
        low, high = float(values.min()), float(values.max())
        scale = _INT16_LIMIT / max(high - low, 1e-3)
        scales[node] = SignalScale(low, high, scale, -(low + high) / 2 * scale)

    nodes = np.flatnonzero(network.layer > CURVE).tolist()
    is_absorbed = network.is_folded | network.is_axis
    terms: dict[int, list[tuple[int, float]]] = {node: [] for node in nodes}
    for source, target, weight in zip(
        *(a.tolist() for a in (network.source, network.target, network.weight)), strict=True
    ):
        terms.get(target, []).append((source, weight))

    for node in nodes:
        kind = int(network.kind[node])
        signal = scales[node] = _compute_sum_range(terms[node], scales, is_absorbed, network.kind)
        if network.layer[node] == OUTPUT:
            column_format = outputs[node - network.outputs[0]]
            _shift_exactly(signal, column_format.scale, column_format.zero_point)
        elif kind in (TANH, GAUSSIAN):
            _scale_table_unit(signal, kind, bool(is_interpolated[node]))
        else:
            magnitude = max(float(magnitudes[node]), 1e-6)
            if kind == SQUARE and signal.max_sum_magnitude**2 > max(headroom, _CLAMP_FACTOR**2) * magnitude:
                signal.is_sum_clamped, signal.max_sum_magnitude = True, _CLAMP_FACTOR * math.sqrt(magnitude)
            _compute_activation_range(signal, kind)
            if not is_absorbed[node]:
                _scale_to_fill_int16(signal, kind, magnitude, headroom)

    # An absorbed unit (an axis or a folded unit) computes in its reader's scale, so readers come first.
    for node in reversed(nodes):
        for source, weight in terms[node]:
            if is_absorbed[source]:
                scale = scales[node].accumulator_scale * max(abs(weight), _EPSILON)
                if network.kind[source] == SQUARE:
                    scales[source].select_shift(math.sqrt(scale))
                else:
                    scales[source].accumulator_scale = scale
    return scales


def _compute_sum_range(
    terms: list[tuple[int, float]], scales: dict[int, SignalScale], is_absorbed: Flags, kinds: Indices
) -> SignalScale:
    low = high = bias = sum(weight for source, weight in terms if source == CONSTANT_SIGNAL)
    # The integer sum also includes each term's zero point, and the bias that cancels it.
    positive_sum = negative_sum = 0.0
    max_scale = math.inf
    for source, weight in terms:
        if source == CONSTANT_SIGNAL:
            continue
        term, weight_magnitude = scales[source], max(abs(weight), _EPSILON)
        bounds = sorted((weight * term.low, weight * term.high))
        low, high = low + bounds[0], high + bounds[1]
        if not is_absorbed[source]:
            limit, zero = _INT16_LIMIT * term.scale, weight * term.zero_point / term.scale
        elif kinds[source] == SQUARE:
            limit, zero = min(term.accumulator_scale, _INT16_LIMIT / term.max_sum_magnitude) ** 2, 0.0
        else:
            limit, zero = term.accumulator_scale, 0.0
        max_scale = min(max_scale, limit / weight_magnitude)
        positive_sum, negative_sum, bias = (
            positive_sum + max(bounds[1] + zero, 0),
            negative_sum - min(bounds[0] + zero, 0),
            bias - zero,
        )
    # The offset of a table or an output is added later, and is within this allowance.
    extent = max(positive_sum + max(bias, 0), negative_sum - min(bias, 0)) + TANH_SATURATION
    return SignalScale(
        low,
        high,
        accumulator_scale=min(max_scale, _INT32_LIMIT / extent),
        max_sum_magnitude=max(-low, high, _EPSILON),
    )


def _shift_exactly(signal: SignalScale, scale: float, offset: float) -> None:
    signal.accumulator_scale = min(
        signal.accumulator_scale, 1 / (1 / signal.accumulator_scale + abs(offset) / scale / _INT32_LIMIT)
    )
    if signal.select_shift(scale) < scale:
        raise OverflowError(
            f"a weight is too large for int16: scale {scale:g} exceeds {signal.accumulator_scale:g}"
        )
    signal.sum_offset = offset


def _scale_table_unit(signal: SignalScale, kind: int, is_interpolated: bool) -> None:
    start, end = get_table_domain(kind)
    steps = (TABLE_ENTRIES - 1) / (end - start) * 2 ** (TABLE_FRACTION_BITS * is_interpolated)
    _shift_exactly(signal, steps, -start * steps)
    if kind == GAUSSIAN:
        signal.square_shift = signal.shift
    signal.low, signal.high, signal.scale = -1.0 * (kind == TANH), 1.0, TABLE_ONE


def _compute_activation_range(signal: SignalScale, kind: int) -> None:
    if kind == RELU:
        signal.low, signal.high = 0.0, max(signal.high, 0.0)
    elif kind == SQUARE:
        signal.low, signal.high = 0.0, signal.max_sum_magnitude**2


def _scale_to_fill_int16(signal: SignalScale, kind: int, magnitude: float, headroom: float) -> None:
    """Scale `signal` so that its range fills int16, clamping it if that exceeds `headroom * magnitude`."""
    signal.is_clamped = signal.max_magnitude > headroom * magnitude and kind != SQUARE
    if signal.is_clamped:
        signal.low, signal.high = (
            max(signal.low, -_CLAMP_FACTOR * magnitude),
            min(signal.high, _CLAMP_FACTOR * magnitude),
        )
    max_scale = _INT16_LIMIT / max(signal.max_magnitude, 1e-3)
    if kind == SQUARE:
        squared = signal.select_shift(_INT16_LIMIT / signal.max_sum_magnitude) ** 2
        signal.square_shift = max(math.ceil(math.log2(squared / max_scale)), 0)
        signal.scale = squared / 2**signal.square_shift
    else:
        signal.scale = signal.select_shift(max_scale)
    if signal.is_clamped:
        signal.low, signal.high = (-32_767 * (kind != RELU)) / signal.scale, 32_767 / signal.scale
