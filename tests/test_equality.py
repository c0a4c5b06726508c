"""Every back end matches the interpreter bit for bit, on evolved models, random models and edge cases."""

import numpy as np
import pytest

from evolith.link.verification import compare_replies
from evolith.model import INT16, RESET, Operation, ProgramBuilder, Request, Sum, SumRow
from evolith.model.batch import Batch, run_interpreted
from evolith.model.compiled import run_compiled
from evolith.model.stimulus import generate_stress_requests
from evolith_sim.benches.streams import simulate_streams
from evolith_sim.benches.uart import serve_uart
from support import c_networks
from support.c_devices import exchange_requests, run_emulated_c, run_host_c, run_qemu_c
from support.c_ranges import build_range_model, list_range_cases
from support.hdl_models import EDGE_CASES
from support.random_models import MODEL_KINDS, generate_random_model, wrap_program


def make_c_runner(device, optimize):
    return lambda model, requests, directory: device(model, requests, optimize, directory)


def make_stream_runner(optimize):
    return lambda model, requests, _: simulate_streams(
        model, requests, optimize=optimize, stall_probability=0.3
    )


def make_uart_runner(optimize):
    def run(model, requests, _directory):
        with serve_uart(model, optimize=optimize) as url:
            return exchange_requests(url, model, requests)

    return run


# Each device's runner and its default step count.
FAST_DEVICES = {
    "host C speed": (make_c_runner(run_host_c, "speed"), 1000),
    "host C size": (make_c_runner(run_host_c, "size"), 1000),
    "emulated speed": (make_c_runner(run_emulated_c, "speed"), 500),
    "emulated size": (make_c_runner(run_emulated_c, "size"), 500),
    "Verilog streams size": (make_stream_runner("size"), 100),
    "Verilog streams speed": (make_stream_runner("speed"), 100),
}
SLOW_DEVICES = {
    "QEMU speed": (make_c_runner(run_qemu_c, "speed"), 200),
    "QEMU size": (make_c_runner(run_qemu_c, "size"), 200),
    "Verilog UART size": (make_uart_runner("size"), 60),
    "Verilog UART speed": (make_uart_runner("speed"), 20),
}
DEVICES = FAST_DEVICES | SLOW_DEVICES


def build_register_cycle():
    builder = ProgramBuilder(1, "int16", [(value, INT16) for value in range(1, 6)])
    a, b, c, d, e = builder.registers
    total = builder.add(Sum("total", (SumRow((0, a, d, e), (1, 3, 5, 7)),)))
    return wrap_program(builder.build(total, [b, c, a, a, e], observed=[3]), "series")


def build_rounding_ties():
    builder = ProgramBuilder(1)
    halves = (SumRow((0,), (1,), 0, 1), SumRow((0,), (-3,), 1, 1), SumRow((0,), (16384,), 16384, 15))
    return wrap_program(builder.build(builder.add(Sum("halves", halves))))


def build_wide_machine():
    return c_networks.generate_threshold_machine(0, 100)


EDGE_CASE_BUILDERS = (*EDGE_CASES, build_register_cycle, build_rounding_ties, build_wide_machine)
EVOLVED_FIXTURES = ("counter", "bit_machine", "vending", "table_model", "series_model")


def assert_matches_interpreter(device, model, directory, step_count=None):
    run, default_step_count = DEVICES[device]
    stored = [vector.request for vector in model.vectors[:default_step_count]]
    requests = stored + generate_stress_requests(model, step_count or default_step_count)
    result = compare_replies(model.program, requests, run(model, requests, directory))
    assert result.passed, str(result.first_mismatch)
    return requests


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("fixture", EVOLVED_FIXTURES)
def test_evolved_model_matches_interpreter(fixture, device, request, tmp_path):
    assert_matches_interpreter(device, request.getfixturevalue(fixture), tmp_path)


@pytest.mark.parametrize(
    ("device", "seed", "kind"),
    [
        (device, seed, kind)
        for device in DEVICES
        for seed in (range(2 if "Verilog" in device else 3) if device in FAST_DEVICES else [5])
        for kind in MODEL_KINDS
        # A machine has the same Verilog in both optimize modes.
        if not (kind == "machine" and device.startswith("Verilog") and device.endswith("speed"))
    ],
)
def test_random_model_matches_interpreter(kind, device, seed, tmp_path):
    assert_matches_interpreter(device, generate_random_model(seed, kind), tmp_path)


@pytest.mark.parametrize("device", FAST_DEVICES)
@pytest.mark.parametrize("build_model", EDGE_CASE_BUILDERS)
def test_edge_case_matches_interpreter(build_model, device, tmp_path):
    assert_matches_interpreter(device, build_model(), tmp_path)


@pytest.mark.parametrize("device", DEVICES)
def test_training_range_status_and_logarithmic_codes_match_interpreter(device, tmp_path):
    model = build_range_model()
    requests = [RESET, *(Request(Operation.STEP, codes) for codes, _ in list_range_cases(model))]
    result = compare_replies(model.program, requests, DEVICES[device][0](model, requests, tmp_path))
    assert result.passed, str(result.first_mismatch)


@pytest.mark.parametrize("device", FAST_DEVICES)
def test_long_stateful_run_with_resets_matches_interpreter(device, tmp_path):
    requests = assert_matches_interpreter(
        device, generate_random_model(5, "series", stage_count=4), tmp_path, 15 * DEVICES[device][1]
    )
    assert requests.count(RESET) > 3


def assert_numba_matches_interpreter(model):
    program, rng = model.program, np.random.default_rng(0)
    steps = [r.values for r in generate_stress_requests(model, 700) if r.operation == Operation.STEP]
    batch = Batch(
        rng.random(700) < 0.01,
        np.array(steps, np.int32).reshape(700, program.input_count).T,
        rng.random(700) < 0.5 * bool(program.observed),
        rng.integers(*program.measurement_range, (len(program.observed), 700), np.int32),
    )
    for actual, expected in zip(run_compiled(program, *batch), run_interpreted(program, batch), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("fixture", EVOLVED_FIXTURES)
def test_numba_matches_interpreter_on_evolved_models(fixture, request):
    assert_numba_matches_interpreter(request.getfixturevalue(fixture))


def test_numba_matches_interpreter_on_random_models_and_edge_cases():
    for model in [generate_random_model(seed, kind) for kind in MODEL_KINDS for seed in range(8)] + [
        build_model() for build_model in (*EDGE_CASE_BUILDERS, build_range_model)
    ]:
        assert_numba_matches_interpreter(model)
