import json

import pytest

from evolith.link.verification import compare_replies
from evolith.model.stimulus import generate_stress_requests
from evolith_hdl.export import generate_verilog_files
from evolith_sim.benches.streams import simulate_streams
from evolith_sim.netlist import substitute_ice40_netlist
from support.cli import run_cli
from support.fpga import MODEL_FIXTURES, warm_up_fpga_tools
from support.hdl_corruption import corrupt_last_weight


@pytest.fixture(autouse=True)
def warm_up_tools():
    warm_up_fpga_tools()


def count_netlist_mismatches(model, files, steps):
    files, requests = substitute_ice40_netlist(files), generate_stress_requests(model, steps)
    assert "SB_MAC16" in files["network.v"]
    return compare_replies(
        model.program, requests, simulate_streams(model, requests, stall_probability=0.2, files=files)
    ).mismatches


@pytest.mark.parametrize("name", MODEL_FIXTURES[1:])
def test_netlist_matches_interpreter(name, request):
    model = request.getfixturevalue(name)
    assert count_netlist_mismatches(model, generate_verilog_files(model, "network"), 40) == 0


def test_corrupted_weight_causes_mismatch(series_model):
    files = corrupt_last_weight(series_model, generate_verilog_files(series_model, "network"))
    assert count_netlist_mismatches(series_model, files, 15) > 0


@pytest.mark.parametrize("options", [["--netlist"], ["--optimize", "speed"]])
def test_sim_writes_waves(counter, tmp_path, options):
    counter.save(tmp_path / "counter.json")
    summary = json.loads(
        run_cli("sim", "counter.json", *options, "--waves", "w.vcd", "--json", cwd=tmp_path).stdout
    )
    assert summary["vectors"] >= 300
    assert summary["mismatches"] == 0
    waves = (tmp_path / "w.vcd").read_text()
    assert "m_axis_tdata" in waves
    assert waves.count("\n#") > 600
    assert ("LUT_INIT" in waves or "SB_LUT4" in waves) == ("--netlist" in options)
