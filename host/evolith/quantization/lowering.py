"""From a float network to an integer program."""

import math
from collections.abc import Sequence

import numpy as np

from evolith.arrays import Flags, Floats, Indices, Singles
from evolith.model import (
    INT16,
    Clamp,
    Distance,
    DistanceRow,
    Dynamics,
    Interval,
    LookupTable,
    Program,
    Relu,
    Sum,
    SumRow,
)
from evolith.network import kernels
from evolith.network.graph import (
    AXIS,
    COMBINER_AXIS,
    COMBINER_UNIT,
    CONSTANT_SIGNAL,
    CURVE,
    GAUSSIAN,
    MODULE,
    RELU,
    SQUARE,
    TANH,
    UNIT,
    Network,
)
from evolith.quantization.delay_line import DelayLine
from evolith.quantization.formats import ColumnFormat
from evolith.quantization.scales import (
    TABLE_ENTRIES,
    TABLE_FRACTION_BITS,
    TABLE_ONE,
    compute_scales,
    get_table_domain,
)


def lower_network(
    network: Network,
    inputs: Sequence[ColumnFormat],
    outputs: Sequence[ColumnFormat],
    calibration_rows: Singles,
    dynamics: Dynamics,
    *,
    is_interpolated: Flags,
    headroom: float,
    initial_values: Singles | None = None,
) -> Program:
    """Return the integer program that approximates `network`.

    Args:
        network: A canonical network on standardized features, in the order of `build_feature_layout`.
        inputs: The format of each input column.
        outputs: The format of each target column.
        calibration_rows: Typical features, as [feature, sample]. They set each signal's typical magnitude.
        dynamics: Gives the number of lags.
        is_interpolated: For each signal, whether its lookup table is interpolated.
        headroom: A signal whose range exceeds this many times its typical magnitude is clamped, so that it
            keeps enough bits.
        initial_values: Each column's standardized value in the delay line after a reset. The default is 0.

    Raises:
        OverflowError: If a weight does not fit int16.
        InputError: If the program's interval analysis fails.
    """
    delay_line = DelayLine(network, inputs, outputs, dynamics.lags, initial_values)
    return _Lowering(
        network, delay_line, outputs, calibration_rows, is_interpolated, headroom
    ).build_program()


class _Lowering:
    def __init__(
        self,
        network: Network,
        delay_line: DelayLine,
        outputs: Sequence[ColumnFormat],
        calibration_rows: Singles,
        is_interpolated: Flags,
        headroom: float,
    ) -> None:
        self.network, self.is_interpolated, self.delay_line = network, is_interpolated, delay_line
        self.builder = delay_line.builder
        self.slots, self.formats = dict(delay_line.feature_slots), delay_line.feature_formats
        self.curves = {int(node): self._tabulate_curve(node) for node in network.select_signals(CURVE)}
        magnitudes = np.abs(kernels.compute_node_values(network, calibration_rows)).max(axis=1)
        self.scales = compute_scales(
            network,
            is_interpolated,
            self.formats,
            {node: values for node, (_, values) in self.curves.items()},
            outputs,
            np.append(np.zeros(network.first_node), magnitudes),
            headroom,
        )

    def build_program(self) -> Program:
        for node, (feature, values) in self.curves.items():
            self._emit_curve(node, feature, values)
        self._emit_hidden_layer(AXIS, UNIT, "module")
        modules = self.network.select_signals(MODULE)
        self._assign_slots(modules, self._emit_sums("module outputs", modules))
        self._emit_clamps("module outputs", modules)
        self._emit_hidden_layer(COMBINER_AXIS, COMBINER_UNIT, "combiner")
        return self.delay_line.finish_program(self._emit_sums("combiner outputs", self.network.outputs))

    def _tabulate_curve(self, node: int) -> tuple[int, Floats]:
        """Return the feature that the curve `node` reads, and the curve's value at each table entry."""
        network = self.network
        feature = int(np.flatnonzero(network.find_ancestors(node)[: network.first_node])[-1])
        grid = self.formats[feature].grid
        features = np.ones((network.first_node, len(grid)), np.float32)
        features[feature] = grid
        values = kernels.compute_node_values(network, features)[node - network.first_node]
        return feature, values.astype(np.float64)

    def _emit_curve(self, node: int, feature: int, values: Floats) -> None:
        column_format, signal = self.formats[feature], self.scales[node]
        name = f"curve {node}"
        position = self.builder.add(
            Sum(f"{name} position", (SumRow((self.slots[feature],), (1,), -column_format.limits.low),))
        )
        entries = tuple(np.round(values * signal.scale + signal.zero_point).astype(int).tolist())
        self._assign_slots(
            [node], self.builder.add(LookupTable(name, position, entries, column_format.grid_shift, True))
        )

    def _emit_hidden_layer(self, axis_layer: int, unit_layer: int, name: str) -> None:
        network, add = self.network, self.builder.add
        axes, units = network.select_signals(axis_layer), network.select_signals(unit_layer)
        gaussians, summing = units[network.kind[units] == GAUSSIAN], units[network.kind[units] != GAUSSIAN]
        self._assign_slots(axes, self._emit_sums(f"{name} axes", axes))
        self._assign_slots(summing, self._emit_sums(f"{name} sums", summing))

        self._emit_square_clamps(name, np.append(axes, summing))

        squares = units[network.kind[units] == SQUARE]
        groups = [network.source[network.target == unit] for unit in gaussians] + [[unit] for unit in squares]
        rows = [
            DistanceRow(self._get_slots(group), (0,) * len(group), self.scales[unit].square_shift)
            for unit, group in zip([*gaussians, *squares], groups, strict=True)
        ]
        self._assign_slots([*gaussians, *squares], add(Distance(f"{name} distances", tuple(rows))))

        rectified = units[network.kind[units] == RELU]
        self._assign_slots(rectified, add(Relu(f"{name} relu", self._get_slots(rectified))))
        for kind, label in ((TANH, "tanh"), (GAUSSIAN, "gaussians")):
            for interpolate in (False, True):
                selected = units[(network.kind[units] == kind) & (self.is_interpolated[units] == interpolate)]
                stage = LookupTable(
                    f"{name} {label}",
                    self._get_slots(selected),
                    _tabulate_activation(kind, interpolate),
                    TABLE_FRACTION_BITS * interpolate,
                    interpolate,
                )
                self._assign_slots(selected, add(stage))
        self._emit_clamps(f"{name} units", units)

    def _emit_sums(self, name: str, nodes: Indices) -> tuple[int, ...]:
        return self.builder.add(Sum(name, tuple(self._build_sum_row(int(node)) for node in nodes)))

    def _build_sum_row(self, node: int) -> SumRow:
        network, signal = self.network, self.scales[node]
        edges = network.target == node
        bias, terms = signal.sum_offset * 2**signal.shift + (2**signal.shift >> 1), {}
        for source, weight in zip(
            network.source[edges].tolist(), network.weight[edges].tolist(), strict=True
        ):
            if source == CONSTANT_SIGNAL:
                bias += weight * signal.accumulator_scale
                continue
            term = self.scales[source]
            integer_weight = (
                int(math.copysign(1, weight))
                if network.is_folded[source]
                else round(weight * signal.accumulator_scale / term.scale)
            )
            # Working from the rounded weight makes the sum exact at the data's mean.
            bias -= integer_weight * term.zero_point
            if integer_weight:
                terms[self.slots[source]] = integer_weight
        return SumRow(tuple(terms), tuple(terms.values()), round(bias), signal.shift)

    def _emit_clamps(self, name: str, nodes: Indices) -> None:
        clamped = [node for node in nodes.tolist() if self.scales[node].is_clamped]
        limits = (Interval(-INT16.high, INT16.high),) * len(clamped)
        self._assign_slots(
            clamped, self.builder.add(Clamp(f"{name} guard", self._get_slots(clamped), limits, 0))
        )

    def _emit_square_clamps(self, name: str, nodes: Indices) -> None:
        scales = {node: self.scales[node] for node in nodes.tolist() if self.scales[node].is_sum_clamped}
        bounds = [
            round(signal.max_sum_magnitude * signal.accumulator_scale / 2**signal.shift)
            for signal in scales.values()
        ]
        stage = Clamp(
            f"{name} square guard", self._get_slots(list(scales)), tuple(Interval(-e, e) for e in bounds), 0
        )
        self._assign_slots(list(scales), self.builder.add(stage))

    def _assign_slots(self, nodes: Sequence[int] | Indices, slots: Sequence[int]) -> None:
        self.slots.update(zip(map(int, nodes), slots, strict=True))

    def _get_slots(self, nodes: Sequence[int] | Indices) -> tuple[int, ...]:
        return tuple(self.slots[int(node)] for node in nodes)


def _tabulate_activation(kind: int, interpolated: bool) -> tuple[int, ...]:
    values = np.linspace(*get_table_domain(kind), TABLE_ENTRIES, dtype=np.float32)
    if kind == GAUSSIAN and not interpolated:
        # A distance has no bias to round with, so each entry is sampled at the middle of its step.
        values += values[1] / 2
    return tuple(np.round(kernels.compute_activation(kind, values) * TABLE_ONE).astype(int).tolist())
