"""The exported C equals the host on values in the user's units."""

import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import evolith
from evolith.files import write_tree
from evolith.model import INT16, Interpreter, Status
from evolith.model.columns import NOT_A_NUMBER
from evolith_firmware.codegen.export import generate_c_files
from support.c_devices import WARNING_FLAGS, run_on_host
from support.c_networks import generate_network
from support.c_units import replace_formats, replace_missing, run_rows
from support.random_models import generate_random_model

IDENTITY = (1.0, 0.0)
CELSIUS = (2.0**-9, 20.5)
LATITUDE = (2.0**-24, 51.50048828125)
GIGAHERTZ = (2.0**-9, 1e9)
INEXACT_OFFSET = (2.0**-6, 0.1)
LOG_OHMS = (2.0**-10, 15.59765625, True)
SELFTEST_MAIN = '#include <stdio.h>\n#include "m.h"\nint main(void) { printf("%u", m_selftest()); }\n'


@np.errstate(over="ignore")
def generate_rows(model, seed=0):
    """Return random values, rounding ties with their neighbours in both precisions, and extremes."""
    rng = np.random.default_rng(seed)
    columns = []
    for column in model.inputs:
        ties = column.decode_codes(np.r_[rng.integers(*column.limits, 20), -32769, -1, 0, 32767] + 0.5)
        values = [column.decode_codes(rng.uniform(*column.limits, 100)), ties]
        values += [
            np.nextafter(ties.astype(dtype), dtype(limit))
            for dtype in (np.float32, np.float64)
            for limit in (-np.inf, np.inf)
        ]
        values.append([0, -0.0, -1, 1e-45, 3e38, -3e38, 1e300, np.inf, -np.inf, np.nan])
        columns.append(np.concatenate(values))
    return np.stack(columns, axis=1)


def assert_matches_host(model, rows, results):
    expected_codes = np.stack(
        [c.encode_values(rows[:, i], INT16) for i, c in enumerate(model.inputs)], axis=1
    )
    np.testing.assert_array_equal(results.codes, expected_codes)
    wide_codes = np.stack(
        [c.encode_values(rows[:, i], (-40000, 40000)) for i, c in enumerate(model.inputs)], axis=1
    )
    expected_status = (wide_codes != expected_codes).any(axis=1) + NOT_A_NUMBER * np.isnan(rows).any(axis=1)
    np.testing.assert_array_equal(results.encode_status, expected_status)
    is_finite = np.isfinite(rows).all(axis=1)
    expected_outputs = model.predict(rows).reshape(len(rows), -1)
    # Some random models set this bit. The host then predicts NaN, while C still decodes the output codes.
    is_unspecified = results.step_status.astype(int) & Status.UNSPECIFIED_TRANSITION != 0
    assert np.isnan(expected_outputs[is_finite & is_unspecified]).all()
    has_output = is_finite & ~is_unspecified
    np.testing.assert_array_equal(results.decoded[has_output], expected_outputs[has_output])
    if is_unspecified.any():
        interpreter = Interpreter(model.program)
        output_codes = np.array([interpreter.step(row).outputs for row in expected_codes.tolist()])
        np.testing.assert_array_equal(results.decoded, model.predictor.decode_outputs(output_codes.T))


@st.composite
def draw_format(draw):
    scale = 2.0 ** draw(st.integers(-60, 50))
    max_steps = 2 ** draw(st.sampled_from([8, 22, 23, 24, 25, 45]))
    steps = st.integers(max_steps // 2, max_steps) | st.floats(0, max_steps)
    return scale, draw(st.sampled_from([-1, 1])) * draw(steps) * scale


@st.composite
def draw_logarithmic_format(draw):
    scale = 2.0 ** draw(st.integers(-13, -6))
    return scale, round(draw(st.floats(-128, 128)) / scale) * scale, True


@settings(max_examples=25, phases=[Phase.generate])
@given(
    st.lists(draw_format() | draw_logarithmic_format(), min_size=1, max_size=3),
    st.lists(draw_format(), min_size=1, max_size=2),
    st.integers(0, 5),
)
def test_encode_predict_and_decode_match_the_host(tmp_path_factory, input_formats, output_formats, seed):
    model = replace_formats(generate_random_model(seed, stage_count=4), input_formats, output_formats)
    rows = generate_rows(model, seed)
    assert_matches_host(model, rows, run_rows(model, rows, tmp_path_factory.mktemp("units"), ["gcc", "-O1"]))


@pytest.mark.parametrize(
    "input_formats",
    [[CELSIUS, IDENTITY, LOG_OHMS], [IDENTITY, LATITUDE, INEXACT_OFFSET, GIGAHERTZ, LOG_OHMS]],
)
@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -O1 -fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all",
        "gcc -O3 -march=native -ffp-contract=fast",
        "clang -O2 -march=native -ffp-contract=fast",
        "gcc -O2 -mfpmath=387 -fexcess-precision=fast",
        "gcc -O2 -mfpmath=387 -fexcess-precision=standard",
    ],
)
def test_results_do_not_depend_on_floating_point_options(compiler, input_formats, tmp_path):
    if "387" in compiler and platform.machine() != "x86_64":
        pytest.skip("excess precision needs an x87 unit")
    output_format = INEXACT_OFFSET if LATITUDE in input_formats else (2.0**-40, 2.0**-30)
    model = replace_formats(generate_network(0), input_formats, [output_format])
    rows = generate_rows(model)
    assert_matches_host(model, rows, run_rows(model, rows, tmp_path, compiler.split()))


@pytest.mark.parametrize("filename", ["v1-table.json", "v1-series.json"])
def test_released_models_keep_float_and_encode_as_the_host_does(filename, tmp_path):
    model = evolith.load(Path(__file__).parents[1] / "model/released" / filename)
    assert "typedef float m_real_t;" in generate_c_files(model, "m")["m.h"]
    rows = generate_rows(model)
    expected = [column.encode_values(rows[:, index], INT16) for index, column in enumerate(model.inputs)]
    np.testing.assert_array_equal(run_rows(model, rows, tmp_path).codes.T, expected)


@pytest.mark.parametrize(
    ("input_format", "output_format", "missing", "expected_type"),
    [
        (CELSIUS, CELSIUS, -99.9, "float"),
        (INEXACT_OFFSET, CELSIUS, "none", "float"),
        (LATITUDE, CELSIUS, "none", "double"),
        (CELSIUS, GIGAHERTZ, "none", "double"),
        (CELSIUS, INEXACT_OFFSET, "none", "double"),
        (CELSIUS, (2.0**120, 0.0), "none", "double"),
        (CELSIUS, CELSIUS, 1e300, "double"),
    ],
)
def test_real_type_is_double_only_where_needed(input_format, output_format, missing, expected_type):
    model = replace_missing(replace_formats(generate_network(0), [input_format], [output_format]), missing)
    assert f"typedef {expected_type} m_real_t;" in generate_c_files(model, "m")["m.h"]


@pytest.mark.parametrize("column_format", [CELSIUS, LATITUDE])
def test_every_missing_code_is_encoded_as_nan_is(column_format, tmp_path):
    model = replace_formats(generate_network(4, 12, lags=3), [column_format], [column_format])
    main = """#include <stdio.h>
    #include "m.h"
    int main(void) {
        const double samples[] = {-99.9, 0, 65535, M_MISSING, M_MISSING_3,
                                  M_OUT_Y0_OFFSET + 3 * M_OUT_Y0_SCALE};
        m_real_t inputs[M_INPUTS], targets[M_OUTPUTS]; m_input_t in[M_INPUTS]; m_output_t out[M_OUTPUTS];
        for (int sample = 0; sample < 6; sample++) {
            for (int i = 0; i < M_INPUTS; i++) inputs[i] = (m_real_t)samples[i ? 5 : sample];
            for (int i = 0; i < M_OUTPUTS; i++) targets[i] = (m_real_t)samples[i ? 5 : sample];
            unsigned input_status = m_encode(inputs, in), target_status = m_encode_measured(targets, out);
            printf("%u,%u,%d,%d ", input_status, target_status, in[0], (int)out[0]);
        }
        return (int)m_selftest();
    }
    """
    sources = generate_c_files(replace_missing(model, -99.9, 0.0, 65535.0), "m") | {"main.c": main}
    assert run_on_host(sources, tmp_path).split() == [b"8,8,0,0"] * 5 + [b"0,0,3,3"]


def test_selftest_fails_if_a_logarithmic_constant_is_corrupted(tmp_path):
    model = replace_formats(generate_network(0), [LOG_OHMS], [CELSIUS])
    sources = generate_c_files(model, "m") | {"main.c": SELFTEST_MAIN}
    sources["m.h"] = re.sub(r"(M_IN_X0_LOG2_OFFSET) (\S+)", r"\1 (\2 + M_IN_X0_LOG2_SCALE)", sources["m.h"])
    assert int(run_on_host(sources, tmp_path, compiler=["gcc"])) > 0


def test_missing_code_sets_status_bit_where_host_predicts_nan(tmp_path):
    model = replace_missing(generate_network(0), -1.0)
    rows = np.repeat([[-1.0], [-1.25], [5.0], [4e4]], len(model.inputs), axis=1)
    expected_status = [NOT_A_NUMBER, 0, 0, Status.INPUT_CLAMPED]
    assert run_rows(model, rows, tmp_path).encode_status.tolist() == expected_status
    assert np.isnan(model.predict(rows).reshape(4, -1)[:, 0]).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    ("call", "is_error"),
    [
        ("m_encode(values, in)", True),
        ("m_decode(out, values)", True),
        ("m_predict(in, out) + m_selftest()", False),
    ],
)
def test_only_conversions_fail_to_compile_where_double_is_too_narrow(call, is_error, tmp_path):
    main = f"""#include "m.h"
    m_real_t values[M_INPUTS + M_OUTPUTS]; m_input_t in[M_INPUTS]; m_output_t out[M_OUTPUTS];
    int main(void) {{ (void)({call}); return 0; }}
    """
    write_tree(
        tmp_path,
        generate_c_files(replace_formats(generate_network(0), [LATITUDE], [CELSIUS]), "m") | {"main.c": main},
    )
    command = ["avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99", *WARNING_FLAGS, "main.c", "m.c"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode != 0, "need a 64-bit double" in process.stderr) == (is_error, is_error)


@pytest.mark.parametrize("column_format", [CELSIUS, GIGAHERTZ])
@pytest.mark.parametrize(
    ("filename", "pattern", "replacement"),
    [
        ("m.h", r"(M_IN_X0_SCALE) (\S+)", r"\1 (\2 * 1.001f)"),
        ("m.h", r"(M_IN_X0_OFFSET) (\S+)", r"\1 (\2 + M_IN_X0_SCALE / 16)"),
        ("m.h", r"(M_IN_X0_OFFSET) (\S+)", r"\1 (\2 - M_IN_X0_SCALE / 16)"),
        ("m.h", r"(M_OUT_Y0_SCALE) (\S+)", r"\1 (\2 * 2)"),
        ("m.h", r"(M_OUT_Y0_OFFSET) (\S+)", r"\1 (\2 + M_OUT_Y0_SCALE / 16)"),
        ("m.c", r"ADD\((s\d+, v\d+), \d+\)", r"ADD(\1, 3)"),
    ],
)
def test_selftest_fails_if_a_constant_is_corrupted(column_format, filename, pattern, replacement, tmp_path):
    model = replace_formats(generate_network(0), [column_format], [column_format])
    sources = generate_c_files(model, "m") | {"main.c": SELFTEST_MAIN}
    sources[filename], replacement_count = re.subn(pattern, replacement, sources[filename], count=1)
    assert replacement_count == 1
    assert int(run_on_host(sources, tmp_path, compiler=["gcc"])) > 0
