"""The Predict sketch, run against a mock of the Arduino API."""

import subprocess
from fractions import Fraction

import numpy as np
import pytest
from msgspec.structs import replace

import evolith
from evolith.files import write_tree
from evolith.model import Autoregressive
from evolith_firmware.codegen.arduino import generate_arduino_files
from support.arduino_mock import ARDUINO_H
from support.c_networks import generate_network
from support.c_units import replace_formats


def run_sketch(model, directory, duration_us, tick_us, println_duration_us=0):
    """Return the time of each step in microseconds since `setup`, and the printed lines."""
    main = f"""#include "Arduino.h"
    #include <m.h>
    static const uint64_t start_us = 0xFFFFFF00;  // micros() is about to wrap
    #define m_decode(...) (printf("@%llu\\n", 0ull + clock_us - start_us), m_decode(__VA_ARGS__))
    #include "m/examples/Predict/Predict.ino"
    int main() {{
        clock_us = start_us;
        println_duration_us = {println_duration_us};
        for (setup(); clock_us < start_us + {duration_us}; clock_us += {tick_us}) loop();
    }}
    """
    write_tree(directory, generate_arduino_files(model, "m") | {"Arduino.h": ARDUINO_H, "main.cpp": main})
    subprocess.run(["g++", "-Im/src", "main.cpp", "m/src/m.c", "-o", "sketch"], cwd=directory, check=True)
    lines = subprocess.check_output([directory / "sketch"], text=True).splitlines()
    return [int(line[1:]) for line in lines if line[0] == "@"], [line for line in lines if line[0] != "@"]


def build_series_model(period_seconds):
    return replace(
        generate_network(4, 12, lags=3), dynamics=Autoregressive(3, period_seconds=float(period_seconds))
    )


@pytest.mark.parametrize(
    ("period_seconds", "tick_us"),
    [
        (Fraction(1, 44100), 1),
        (Fraction(1, 3000), 1),
        (Fraction(1, 800), 1),
        (7200, 10**8),
        (3 * 86400, 10**9),
    ],
)
def test_steps_follow_the_sample_period_without_drift(period_seconds, tick_us, tmp_path):
    period_us, step_count = period_seconds * 10**6, 3000
    duration_us = int(period_us * (step_count - Fraction(1, 2)))
    step_times, _ = run_sketch(build_series_model(period_seconds), tmp_path, duration_us, tick_us)
    np.testing.assert_allclose(step_times, np.arange(step_count) * float(period_us), rtol=0, atol=tick_us)


def test_slow_serial_port_drops_lines_but_no_steps(tmp_path):
    step_times, lines = run_sketch(build_series_model(1e-4), tmp_path, 10**6, 1, println_duration_us=2000)
    assert len(step_times) == pytest.approx(10_000, abs=100)
    assert 50 < len(lines) < 1000


def test_large_offsets_keep_full_resolution(tmp_path):
    column_format = (2.0**-24, 51.50048828125)
    model = replace_formats(generate_network(0), [column_format], [column_format])
    readings = [[column.decode_codes(sum(column.limits) // 2) for column in model.inputs]]
    _, lines = run_sketch(model, tmp_path, 1, 1)
    assert list(map(float, lines)) == pytest.approx(model.predict(readings).ravel(), rel=0, abs=2.0**-25)


def test_numeric_symbols_are_read_and_printed_as_numbers(tmp_path):
    rows = [("idle", "25", "idle", "70"), ("idle", "50", "idle", "30")]
    _, lines = run_sketch(evolith.evolve(evolith.Machine.from_transitions(rows), effort=0.05), tmp_path, 1, 1)
    assert lines == ["70.0000"]
