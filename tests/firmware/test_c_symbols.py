import numpy as np
import pytest

import evolith
from evolith.model import Status
from evolith.model.columns import NOT_A_NUMBER
from evolith_firmware.codegen.export import generate_c_files
from support.c_devices import run_on_host
from support.c_units import run_rows

MAIN = """
#include <stdio.h>
#include "m.h"
int main(void)
{
    m_state state;
    m_input_t in[M_INPUTS];
    m_output_t out[M_OUTPUTS];
    m_reset(&state);
    printf("%d", m_state_code(&state) == M_STATE_A_B);
    in[M_IN_INPUT] = M_IN_INPUT_ACK_V_0_2;
    m_step(&state, in, out);
    printf("%d%d", out[M_OUT_OUTPUT] == M_OUT_OUTPUT_SCALE_2, m_state_code(&state) == M_STATE_1ST);
    return 0;
}
"""


def test_special_symbols_and_states_get_macros(tmp_path):
    rows = [
        ("a*/b", "ACK(V,0)", "a*/b", "??/"),
        ("a*/b", "ack+v+0", "1st", "scale"),
        ("1st", None, "a*/b", "é"),
    ]
    model = evolith.evolve(evolith.Machine.from_transitions(rows))
    assert run_on_host(generate_c_files(model, "m") | {"main.c": MAIN}, tmp_path) == b"111"


def evolve_mapping(inputs, outputs):
    """Evolve a one-state machine that maps each of `inputs` to the corresponding one of `outputs`."""
    rows = [("s", symbol, "s", output) for symbol, output in zip(inputs, outputs, strict=True)]
    return evolith.evolve(evolith.Machine.from_transitions(rows), effort=0.05)


@pytest.mark.parametrize(
    ("inputs", "outputs", "real_type"),
    [
        (["3", "1", "2", "0"], ["100", "-7", "0", "1"], "float"),
        (["0.25", "-1.5", "1e3"], ["2.5", "+4", "007"], "float"),
        (["16777217", "16777216"], ["0.1234567891", "4000000001"], "double"),
    ],
)
def test_numeric_symbols_are_encoded_and_decoded_as_numbers(inputs, outputs, real_type, tmp_path):
    model = evolve_mapping(inputs, outputs)
    assert f"typedef {real_type} m_real_t;" in generate_c_files(model, "m")["m.h"]
    results = run_rows(model, [[float(symbol)] for symbol in inputs], tmp_path)
    assert model.predict(inputs).tolist() == outputs
    assert results.decoded[:, 0].tolist() == list(map(float, outputs))
    assert not results.encode_status.any()


def test_short_decimal_fractions_need_only_float(tmp_path):
    results = run_rows(evolve_mapping(["0.05", "0.1"], ["0.3", "0.7"]), [[0.1], [0.05]], tmp_path)
    assert results.decoded[:, 0].tolist() == np.float32([0.7, 0.3]).tolist()


@pytest.mark.parametrize(
    ("inputs", "numbers"),
    [
        (["5", "10", "20"], [0, 1, 2, 5.25, 7, -5, np.inf]),
        (["5", "10", "refund"], [0, 1, 2]),
        (["left", "right", "up"], [-1, 0.25, 1.5, 3, 1e30]),
        (["0", "1"], [-1, 0.25, 0.75, 2]),
    ],
)
def test_unknown_symbol_number_sets_status_bit(inputs, numbers, tmp_path):
    model = evolve_mapping(inputs, ["a", "b", "c"][: len(inputs)])
    results = run_rows(model, [[number] for number in [*numbers, np.nan]], tmp_path)
    assert results.encode_status.tolist() == [Status.INPUT_CLAMPED] * len(numbers) + [NOT_A_NUMBER]


def test_text_symbols_pass_as_their_constants(tmp_path):
    results = run_rows(evolve_mapping(["inf", "nan", "1_0"], ["x", "y", "z"]), [[2], [0], [1]], tmp_path)
    assert results.decoded[:, 0].tolist() == [2, 0, 1]
    assert not results.encode_status.any()


def test_text_symbol_among_numbers_decodes_to_nan(tmp_path):
    results = run_rows(evolve_mapping(["4", "6", "8"], ["2", "9", "none"]), [[8], [4], [6]], tmp_path)
    np.testing.assert_array_equal(results.decoded[:, 0], [np.nan, 2, 9])


def test_unspecified_transition_decodes_to_nan(tmp_path):
    rows = [("a", "4", "b", "20"), ("b", "6", "a", "30")]
    model = evolith.evolve(evolith.Machine.from_transitions(rows), effort=0.05)
    results = run_rows(model, [[4], [4], [6]], tmp_path)
    np.testing.assert_array_equal(results.decoded[:, 0], [20, np.nan, 30])
    assert results.step_status.tolist() == [0, Status.UNSPECIFIED_TRANSITION, 0]
