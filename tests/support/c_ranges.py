"""A model with every kind of input format, and the status that each boundary of its ranges must give."""

import numpy as np

from evolith.model import INT16, Model, Stateless, Status, Sum, SumRow
from evolith.network.graph import Network
from evolith.quantization.delay_line import DelayLine
from evolith.quantization.formats import ColumnFormat, fit_input_column, fit_output_column

_INPUT_VALUES = {
    "ohm": np.geomspace(700, 3e5, 30),
    "volts": np.linspace(0.3, 4.1, 30),
    "counts": np.array([310.0, 3900.0]),
    "flag": np.array([0.0, 1.0]),
    "saturating": np.array([-30000.0, 32767.0]),
}


def build_range_model():
    """Return a model that sums a logarithmic input, a scaled one and three unscaled ones."""
    inputs = [
        ColumnFormat.from_values(fit_input_column(name, values, is_logarithmic=name == "ohm"), values)
        for name, values in _INPUT_VALUES.items()
    ]
    targets = np.array([-1.0, 1.0])
    output = ColumnFormat.from_values(fit_output_column("y", targets), targets, is_output=True)
    network = Network.create_constant(len(inputs), 1)
    network = network.with_edges(np.arange(1, len(inputs) + 1), network.outputs[:, None], 1.0)
    delay_line = DelayLine(network, inputs, [output], 0, None)
    row = SumRow(tuple(delay_line.feature_slots.values()), (3, 5, 2, 1, 1), 0, 4)
    return Model(
        inputs=tuple(column_format.column for column_format in inputs),
        outputs=(output.column,),
        program=delay_line.finish_program(delay_line.builder.add(Sum("total", (row,)))),
        dynamics=Stateless(),
    ).with_synthetic_vectors()


def list_range_cases(model):
    """Return (codes, status) for both sides of each boundary of each input, with the others in range."""
    outside = Status.OUTSIDE_TRAINING_RANGE
    baseline, cases = [column.training_range.high for column in model.inputs], []
    for index, column in enumerate(model.inputs):
        ends = (*column.training_range, *column.limits)
        for code in sorted({*INT16, *(INT16.clamp(end + step) for end in ends for step in (-1, 0, 1))}):
            status = outside * (column.training_range.clamp(code) != code)
            status |= Status.INPUT_CLAMPED * (column.limits.clamp(code) != code)
            cases.append(((*baseline[:index], code, *baseline[index + 1 :]), status))
    # A later input that only extrapolates must not clear the flag of an earlier one that is clamped.
    both = (INT16.low, *(INT16.clamp(code + 1) for code in baseline[1:]))
    return [*cases, (both, outside | Status.INPUT_CLAMPED)]
