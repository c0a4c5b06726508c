"""The exported `encode`, step and `decode`, called on values in the user's units."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from evolith.model import NumericColumn
from evolith_firmware.codegen.export import generate_c_files
from support.c_devices import SANITIZER_FLAGS, run_on_host

_MAIN = """
#include <stdio.h>
#include "m.h"
static void write_number(double number) { fwrite(&number, sizeof number, 1, stdout); }
int main(void)
{
    double row[M_INPUTS];
    m_real_t values[M_INPUTS], decoded[M_OUTPUTS];
    m_input_t in[M_INPUTS];
    m_output_t out[M_OUTPUTS];
    int i;
#ifdef M_REGISTERS
    m_state state;
    m_reset(&state);
#endif
    while (fread(row, sizeof row, 1, stdin)) {
        for (i = 0; i < M_INPUTS; i++) values[i] = (m_real_t)row[i];
        write_number(m_encode(values, in));
#ifdef M_REGISTERS
        write_number(m_step(&state, in, out));
#else
        write_number(m_predict(in, out));
#endif
        m_decode(out, decoded);
        for (i = 0; i < M_INPUTS; i++) write_number(in[i]);
        for (i = 0; i < M_OUTPUTS; i++) write_number((double)decoded[i]);
    }
    return (int)m_selftest();
}
"""


class ConversionResults(NamedTuple):
    encode_status: np.ndarray
    step_status: np.ndarray
    codes: np.ndarray
    decoded: np.ndarray


def run_rows(model, rows, directory, compiler=("gcc", *SANITIZER_FLAGS)):
    """Run the exported C on each row of raw inputs. Its self-test must pass too."""
    sources = generate_c_files(model, "m") | {"main.c": _MAIN}
    stdout = run_on_host(sources, directory, np.asarray(rows, np.float64).tobytes(), compiler)
    table = np.frombuffer(stdout).reshape(len(rows), -1)
    return ConversionResults(table[:, 0], table[:, 1], *np.split(table[:, 2:], [len(model.inputs)], axis=1))


def replace_formats(model, input_formats, output_formats):
    """Return `model` with its columns' scales and offsets taken cyclically from the (scale, offset) pairs.

    A format with a third item, True, is logarithmic.
    """

    def build_column(column, scale, offset, is_logarithmic=False):
        return NumericColumn(column.name, scale, offset, column.limits, None, is_logarithmic)

    def build_columns(columns, formats):
        return tuple(
            build_column(column, *formats[index % len(formats)]) for index, column in enumerate(columns)
        )

    return replace(
        model,
        inputs=build_columns(model.inputs, input_formats),
        outputs=build_columns(model.outputs, output_formats),
    )


def replace_missing(model, *codes):
    return replace(model, origin=replace(model.origin, missing=codes))
