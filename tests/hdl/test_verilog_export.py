import os
import re
import subprocess
import sys

import msgspec
import pytest

import evolith
from evolith.errors import InputError
from evolith.files import write_tree
from evolith.model import Autoregressive, Machine, Status
from evolith_firmware.codegen.export import generate_c_files
from evolith_hdl.export import generate_verilog_files
from support.c_units import replace_formats, replace_missing
from support.hdl_corruption import corrupt_last_weight
from support.hdl_models import build_passthrough, layered_model
from support.random_models import generate_random_model


def test_export_is_deterministic_and_contains_no_paths():
    files = generate_verilog_files(generate_random_model(0, "series"), "net")
    assert files == generate_verilog_files(generate_random_model(0, "series"), "net")
    assert list(files) == [
        "net.v",
        "net_uart.v",
        "net.vh",
        "net.md",
        "bench/test_net.py",
        "bench/net_vectors.json",
    ]
    assert not re.findall(r"/\w+/|\.py\b|\.cc\b", files["net.v"] + files["net_uart.v"])


def test_two_models_with_unsafe_column_names_compile_together(tmp_path):
    model = build_passthrough()
    column = msgspec.structs.replace(model.inputs[0], name='a\nendmodule */ `include "é" \\')
    unsafe_model = msgspec.structs.replace(model, inputs=(column,))
    written = write_tree(
        tmp_path, generate_verilog_files(unsafe_model, "one") | generate_verilog_files(model, "two")
    )
    sources = [path for path in written if path.suffix in (".v", ".vh")]
    process = subprocess.run(["iverilog", "-g2005", "-o", tmp_path / "out", *sources], capture_output=True)
    assert (process.returncode, process.stderr) == (0, b"")


USER_DESIGN = """`include "tcp.vh"
module user;
  reg clk = 0;
  reg [`TCP_REQUEST_BITS - 1:0] request = 0;
  wire [`TCP_REPLY_BITS - 1:0] reply;
  tcp core (.clk(clk), .rst(1'b0), .s_axis_tvalid(1'b1), .s_axis_tuser(`TCP_STEP), .s_axis_tdata(request),
            .m_axis_tready(1'b1), .m_axis_tdata(reply));
  initial begin
    request[`TCP_IN_INPUT] = `TCP_IN_INPUT_ACK_RST_V_V_0;
    #1 clk = 1;
    #1 $write("%b", reply[`TCP_OUT_OUTPUT] == `TCP_OUT_OUTPUT_UNNAMED);
    $write("%b", `TCP_STATE(reply) == `TCP_STATE_A_B_2);
    request[`TCP_IN_INPUT] = `TCP_IN_INPUT_ACK_RST_V_V_0_2;
    clk = 0;
    #1 clk = 1;
    #1 $write("%b", reply[`TCP_OUT_OUTPUT] == `TCP_OUT_OUTPUT_DEFINE);
    $write("%b", `TCP_STATE(reply) == `TCP_STATE_END);
  end
endmodule
"""


def test_user_design_can_use_symbol_and_state_macros(tmp_path):
    rows = [("a b", "ACK+RST(V,V,0)", "a-b", "*/"), ("a-b", "ack rst v v 0", "end", "`define\\")]
    files = generate_verilog_files(evolith.evolve(Machine.from_transitions(rows), effort=0.05), "tcp")
    assert " * " not in files["tcp.v"]
    write_tree(tmp_path, files | {"user.v": USER_DESIGN})
    subprocess.run(["iverilog", "-g2005", "user.v", "tcp.v"], cwd=tmp_path, check=True)
    assert subprocess.check_output(["vvp", "a.out"], cwd=tmp_path) == b"1111"


@pytest.mark.parametrize(
    ("fixture", "optimize"), [("series_model", "size"), ("series_model", "speed"), ("vending", None)]
)
def test_verilator_reports_no_warnings(fixture, optimize, request, tmp_path):
    write_tree(tmp_path, generate_verilog_files(request.getfixturevalue(fixture), "net", optimize=optimize))
    command = ["verilator", "--lint-only", "-Wall", "net_uart.v", "net.v"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize(("optimize", "corrupted"), [("size", False), ("speed", False), ("size", True)])
def test_exported_bench_runs_without_evolith(optimize, corrupted, tmp_path):
    model = layered_model("tanh", 1, 2, inputs=2, lags=2)
    files = generate_verilog_files(model, "net", optimize=optimize)
    write_tree(tmp_path, corrupt_last_weight(model, files) if corrupted else files)
    hidden = ("evolith", "evolith_hdl", "evolith_sim", "amaranth")
    write_tree(tmp_path / "bench", {f"{package}.py": "raise ImportError" for package in hidden})
    # cocotb's runner acts differently under pytest.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    bench = [sys.executable, tmp_path / "bench/test_net.py"]
    process = subprocess.run(bench, env=environment, capture_output=True, text=True)
    assert process.returncode == corrupted, process.stdout + process.stderr
    assert ("AssertionError: reply" if corrupted else "PASS=1") in process.stdout


def test_exported_bench_fails_if_no_test_runs(tmp_path):
    write_tree(tmp_path, generate_verilog_files(build_passthrough(), "net"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    environment["COCOTB_TEST_FILTER"] = "no_such_test"
    command = [sys.executable, tmp_path / "bench/test_net.py"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stderr.splitlines()[-1]) == (1, "the bench ran no test")


def test_verilog_header_matches_c_header_constants(tmp_path):
    series = replace_formats(
        generate_random_model(2, "series"), [(2.0**-24, 51.5), (2.0**60, -1e21)], [(0.5, 0.1)]
    )
    series = replace_missing(
        msgspec.structs.replace(series, dynamics=Autoregressive(1, period_seconds=2.5e-5)), -9.5
    )
    rows = [("a", "scale", "b", "5"), ("b", "offset", "a", "-5")]
    for model in (series, evolith.evolve(Machine.from_transitions(rows), effort=0.05)):
        constants = dict(
            re.findall(r"#define (NET_\w+) \(?(-?\d[\d.e+-]*)", generate_c_files(model, "net")["net.h"])
        )
        # A column's own macro is an array index in C, and a range of bits in Verilog.
        expected = {
            macro: float(text) for macro, text in constants.items() if f"{macro}_SCALE" not in constants
        }
        assert {f"NET_{flag.name}" for flag in Status} < expected.keys()
        displays = "".join(f'$display("%.17e", 1.0 * `{macro});\n' for macro in expected)
        design = f'`include "net.vh"\nmodule user; initial begin\n{displays}end endmodule\n'
        files = generate_verilog_files(model, "net")
        write_tree(tmp_path, files | {"user.v": design})
        subprocess.run(["iverilog", "-g2005", "user.v"], cwd=tmp_path, check=True)
        printed = subprocess.check_output(["vvp", "a.out"], cwd=tmp_path).split()
        assert dict(zip(expected, map(float, printed), strict=True)) == expected
        assert all(f"| {flag.value} | `NET_{flag.name}` |" in files["net.md"] for flag in Status)


@pytest.mark.parametrize("name", ["rx", "core", "link", "inner", "CLOCKS_PER_BIT"])
def test_internal_identifiers_are_valid_module_names(name, tmp_path):
    write_tree(tmp_path, generate_verilog_files(build_passthrough(), name))
    command = ["iverilog", "-g2005", f"{name}.vh", f"{name}_uart.v", f"{name}.v"]
    for arguments in (command, ["verilator", "--lint-only", f"{name}.v"]):
        process = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
        assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.parametrize(
    "name", ["", "2fast", "a-b", "../up", "module", "logic", "clk", "process", "né", "a\n", "x" * 65]
)
def test_invalid_module_name_raises_input_error(name):
    with pytest.raises(InputError, match="the name"):
        generate_verilog_files(build_passthrough(), name)


def test_clocks_per_bit_below_minimum_raises_input_error():
    with pytest.raises(InputError, match=r"`clocks_per_bit` must be in \[4, 65535\], got 3"):
        generate_verilog_files(build_passthrough(), "net", clocks_per_bit=3)


def test_package_import_does_not_load_amaranth():
    script = "import sys, evolith_hdl; sys.exit('amaranth' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
