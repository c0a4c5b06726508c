"""An FPGA as the board of a search."""

import msgspec
import pytest

import evolith
from evolith.api.cost_models import create_cost_model
from evolith.api.optimize import resolve_c_optimize, resolve_hdl_optimize
from evolith.model import Provenance
from evolith_hdl.core import plan_core
from support.fpga import warm_up_fpga_tools
from support.logs import QUICK_SEARCH, generate_sensor_table


@pytest.fixture(scope="module")
def model():
    return evolith.evolve(
        generate_sensor_table(300), target="flow", board="icebreaker", max_instructions=70, **QUICK_SEARCH
    )


def test_instruction_budget_limits_small_core_clocks(model):
    assert (model.evaluation.board, model.evaluation.optimize) == ("icebreaker", "size")
    assert model.evaluation.cost.instructions == plan_core(model).latency <= 70


def test_flash_budget_limits_block_ram():
    assert 4_000 < create_cost_model("icebreaker", None, Provenance()).budget.flash_bytes < 30 * 512
    assert create_cost_model("ulx3s", None, Provenance(max_flash=900)).budget.flash_bytes == 900


@pytest.mark.parametrize(
    ("board", "evolved", "expected"),
    [
        ("icebreaker", "size", (None, "size")),
        ("ulx3s", "speed", (None, "speed")),
        ("uno", "size", ("size", "size")),
        ("uno", "speed", (None, "size")),
    ],
)
def test_evolved_optimize_mode_applies_only_to_same_target_type(model, board, evolved, expected):
    evaluation = msgspec.structs.replace(model.evaluation, board=board, optimize=evolved)
    model = msgspec.structs.replace(model, evaluation=evaluation)
    assert (resolve_c_optimize(model, None), resolve_hdl_optimize(model, None)) == expected


def test_export_uses_optimize_mode(model, tmp_path):
    for optimize in (None, "speed"):
        evolith.export(model, "verilog", tmp_path, optimize=optimize)
        assert ("s_axis_next_word" in (tmp_path / "model.v").read_text()) == (optimize is None)


def test_fpga_step_time_equals_latency():
    warm_up_fpga_tools()
    timing = evolith.evolve("counter3", on="ulx3s").evaluation.timing
    assert (timing.step_seconds, timing.emulated) == (1 / 25e6, True)
