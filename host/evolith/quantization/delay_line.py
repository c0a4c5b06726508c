"""The start and end of a lowered program: clamped inputs, the delay line and clamped outputs."""

from collections.abc import Sequence

import numpy as np

from evolith.arrays import Singles
from evolith.model import Clamp, Interval, Program, ProgramBuilder, Relu, Status, Sum, SumRow
from evolith.network.graph import Network
from evolith.network.layout import build_feature_layout
from evolith.quantization.formats import ColumnFormat


class DelayLine:
    """Provides a slot for each feature, with a register for each lagged value. With no lags it has none."""

    def __init__(
        self,
        network: Network,
        inputs: Sequence[ColumnFormat],
        outputs: Sequence[ColumnFormat],
        lags: int,
        initial_values: Singles | None,
    ) -> None:
        """Start a program for `network`, whose features are `inputs` and `outputs` with up to `lags` lags.

        `initial_values` has each column's standardized value after a reset. The default is the mean, 0.
        """
        self._formats = formats = [*inputs, *outputs]
        self._input_count, self._lags = len(inputs), lags
        layout = build_feature_layout(len(inputs), len(outputs), lags)
        max_lags = layout.compute_max_lags(network, len(formats))
        if lags:
            # `observe` needs a register for each measurement.
            max_lags[len(inputs) :] = np.maximum(max_lags[len(inputs) :], 1)
        self._delays = [
            (column, lag) for column, max_lag in enumerate(max_lags) for lag in range(1, max_lag + 1)
        ]
        if initial_values is None:
            initial_values = np.zeros(len(formats), np.float32)
        self.builder = builder = ProgramBuilder(len(inputs), "int16", self._build_registers(initial_values))

        used = np.flatnonzero(max_lags[: len(inputs)] >= 0).tolist()
        limits = tuple(formats[column].column.limits for column in used)
        clamped = builder.add(Clamp("inputs", tuple(used), limits, int(Status.INPUT_CLAMPED)))
        # Only the status of this stage is used: an input extrapolates until the clamp above.
        training_ranges = tuple(formats[column].column.estimate_training_range() for column in used)
        builder.add(Clamp("training range", tuple(used), training_ranges, int(Status.OUTSIDE_TRAINING_RANGE)))
        self._slots = {(column, 0): slot for column, slot in zip(used, clamped, strict=True)}
        widened = {(column, 0): formats[column] for column in used if formats[column].gain > 1}
        rows = [SumRow((self._slots[key],), (f.gain,), -f.center * f.gain) for key, f in widened.items()]
        self._slots.update(zip(widened, builder.add(Sum("widened inputs", tuple(rows))), strict=True))
        self._slots.update(zip(self._delays, builder.registers, strict=False))
        self.feature_slots = {
            feature: self._slots[layout.column[feature], layout.lag[feature]]
            for feature in range(1, network.first_node)
            if network.fan_out[feature]
        }
        self.feature_formats = {feature: formats[layout.column[feature]] for feature in self.feature_slots}

    def _build_registers(self, initial_values: Singles) -> list[tuple[int, Interval]]:
        """Return the initial value and range of each delay register, then of the warm-up counter."""
        if not self._lags:
            return []
        registers = []
        for column, _ in self._delays:
            column_format = self._formats[column]
            code = round(initial_values[column] * column_format.scale + column_format.zero_point)
            registers.append((column_format.limits.clamp(code), column_format.limits))
        return [*registers, (self._lags, Interval(0, self._lags))]

    def finish_program(self, output_sums: Sequence[int]) -> Program:
        """Clamp the slots `output_sums`, shift the delay line, and return the program."""
        builder = self.builder
        limits = tuple(output.column.limits for output in self._formats[self._input_count :])
        outputs = builder.add(Clamp("outputs", tuple(output_sums), limits, int(Status.OUTPUT_CLAMPED)))
        if not self._lags:
            return builder.build(outputs)
        output_keys = [(self._input_count + index, 0) for index in range(len(outputs))]
        self._slots.update(zip(output_keys, outputs, strict=True))
        steps_left = builder.registers[-1:]
        builder.add(Clamp("warming up", steps_left, (Interval(0, 0),), int(Status.WARMING_UP)))
        countdown = builder.add(
            Relu("steps left", builder.add(Sum("countdown", (SumRow(steps_left, (1,), -1),))))
        )
        return builder.build(
            outputs,
            [*(self._slots[column, lag - 1] for column, lag in self._delays), *countdown],
            observed=[self._delays.index((column, 1)) for column, _ in output_keys],
        )
