"""The exported core, on Icarus, against the interpreter."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from evolith.errors import EvolithError, MissingToolError
from evolith.link.verification import compare_replies
from evolith.model import RESET, Operation, Request, interpret_requests
from evolith.model.stimulus import generate_stress_requests
from evolith_hdl.export import generate_verilog_files
from evolith_sim.benches.streams import simulate_streams
from support.hdl_corruption import corrupt_last_weight
from support.hdl_models import build_passthrough, build_threshold_machine, layered_model
from support.random_models import generate_random_model


def assert_matches_interpreter(model, requests, **options):
    result = compare_replies(model.program, requests, simulate_streams(model, requests, **options))
    assert result.passed, str(result.first_mismatch)


def test_series_with_every_unit_type_matches_interpreter():
    model = layered_model("mixed", 4, 8, inputs=3, lags=9)
    assert_matches_interpreter(model, generate_stress_requests(model, 70))


def test_large_state_machine_matches_interpreter():
    model = build_threshold_machine(1_100)
    assert_matches_interpreter(model, generate_stress_requests(model, 20))


def test_long_run_with_resets_matches_interpreter():
    model = generate_random_model(5, "series", stage_count=4)
    requests = generate_stress_requests(model, 600)[1:]
    assert_matches_interpreter(model, [*requests, RESET, RESET, *requests[:20]], stall_probability=0.1)


def test_corrupted_weight_causes_mismatch():
    model = layered_model("tanh", 2, 2)
    files = corrupt_last_weight(model, generate_verilog_files(model, "net"))
    requests = generate_stress_requests(model, 20)
    result = compare_replies(model.program, requests, simulate_streams(model, requests, files=files))
    assert result.mismatches > 0
    assert result.first_mismatch.host.outputs != result.first_mismatch.device.outputs


def test_simulation_in_thread_writes_waves_and_prints_nothing(tmp_path, capfd):
    model, waves = build_passthrough(), tmp_path / "run.vcd"
    requests = generate_stress_requests(model, 10)
    with ThreadPoolExecutor() as pool:
        replies = pool.submit(simulate_streams, model, requests, waves=waves).result()
    assert replies == interpret_requests(model.program, requests)
    assert "m_axis_tdata" in waves.read_text()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (".reply__valid(m_axis_tvalid)", ".reply__valid()", "did not reply"),
        ("assign m_axis_tdata =", "assign m_axis_tdata = 8'bx ^", "unknown bits"),
        ("endmodule", "initial #50 $finish; endmodule", "simulation failed"),
        ("endmodule", "?", "cannot compile"),
    ],
)
def test_broken_design_raises_one_line_error(old, new, cause):
    model = build_passthrough()
    files = generate_verilog_files(model, "net")
    assert old in files["net.v"]
    files["net.v"] = files["net.v"].replace(old, new, 1)
    with pytest.raises(EvolithError, match=cause) as failure:
        simulate_streams(model, [Request(Operation.STEP, (1,))], files=files)
    assert "\n" not in str(failure.value)


def test_missing_icarus_raises_missing_tool_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolError, match="apt-get install iverilog"):
        simulate_streams(build_passthrough(), [])
