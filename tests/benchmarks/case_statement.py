"""Evolved machines beside plain `case` statements: `python -m benchmarks.case_statement SHARED`.

Both Verilog modules have the same handshake and registered outputs, and go through `synth_ice40`. Both C
functions take and return arrays, and go through the bundled compiler for the Cortex-M0, with jump tables
disabled. The plain versions number the states in binary in the file's order, take the first row that
matches, and leave what is unspecified as `x` in Verilog.
"""

import argparse
from pathlib import Path

import evolith
from benchmarks.hdl_tools import implement_design, print_header, print_row
from evolith.model.fsm.transitions import ANY
from evolith_firmware import cost
from evolith_firmware.architectures import get_architecture
from evolith_firmware.control_flow import ControlFlowAnalysis
from evolith_firmware.toolchain import link_image
from evolith_hdl.export import generate_core_verilog
from support.boards import MICROBIT

MACHINES = ("lion", "bbara", "dk14", "sse", "s1", "planet", "s298")
TITLES = ("machine", "states", "rows", "units", "LUT4, ours", "`case`")

VERILOG_TEMPLATE = """module net(input clk, rst, s_axis_tvalid, m_axis_tready, input [1:0] s_axis_tuser,
           input [{inputs}:1] in, output s_axis_tready, output reg m_axis_tvalid,
           output reg [{outputs}:1] out, output reg [{state}:1] state);
  reg [{state}:1] next;
  reg [{outputs}:1] result;
  always @* begin
    next = 'bx;
    result = 'bx;
    case (state)
{cases}
    endcase
  end
  assign s_axis_tready = !m_axis_tvalid || m_axis_tready;
  wire step = s_axis_tvalid && s_axis_tuser == 2;
  always @(posedge clk) begin
    if (s_axis_tready) m_axis_tvalid <= step;
    if (s_axis_tready && step) {{state, out}} <= {{next, result}};
    if (rst || s_axis_tready && s_axis_tvalid && s_axis_tuser == 1) state <= 0;
    if (rst) m_axis_tvalid <= 0;
  end
endmodule
"""
C_TEMPLATE = """#include <stdint.h>
void reset(uint16_t *state) {{ *state = 0; }}
void step(uint16_t *state, const uint8_t *in, int8_t *out) {{
    uint32_t input = {packed}, result = 0;
    switch (*state) {{
{cases}
    }}
{unpacked}
}}
"""


def format_bits(values, unspecified):
    return "".join(unspecified if value == ANY else str(value) for value in reversed(values))


def generate_case_verilog(machine):
    cases = []
    for state, rows in enumerate(machine.outgoing_transitions):
        cases.append(f"{state}: casez (in)")
        for _, inputs, next_state, outputs in rows:
            next_value = "'bx" if next_state == ANY else next_state
            action = f"next = {next_value}; result = {len(outputs)}'b{format_bits(outputs, 'x')};"
            cases.append(f"  {len(inputs)}'b{format_bits(inputs, '?')}: begin {action} end")
        cases.append("  default: ;\nendcase")
    state_bits = max((len(machine.states) - 1).bit_length(), 1)
    return VERILOG_TEMPLATE.format(
        inputs=len(machine.inputs), outputs=len(machine.outputs), state=state_bits, cases="\n".join(cases)
    )


def generate_switch_c(machine):
    cases = []
    for state, rows in enumerate(machine.outgoing_transitions):
        cases.append(f"case {state}:")
        for _, inputs, next_state, outputs in rows:
            mask = sum((value != ANY) << index for index, value in enumerate(inputs))
            next_value = state if next_state == ANY else next_state
            action = f"*state = {next_value}; result = {int(format_bits(outputs, '0'), 2)}u;"
            cases.append(f"if ((input & {mask}) == {int(format_bits(inputs, '0'), 2)}) {{ {action} break; }}")
        cases.append("break;")
    return C_TEMPLATE.format(
        packed=" | ".join(f"(in[{index}] & 1) << {index}" for index in range(len(machine.inputs))),
        cases="\n".join(cases),
        unpacked="\n".join(f"out[{index}] = result >> {index} & 1;" for index in range(len(machine.outputs))),
    )


def count_luts(verilog):
    return implement_design({"net.v": verilog}, "net", "ice40")[0]["SB_LUT4"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    shared_directory = parser.parse_args().shared
    print_header(*TITLES, "instructions, ours", "`switch`", "flash, ours", "`switch`")
    for name in ("counter3", *MACHINES):
        model = evolith.evolve(shared_directory / f"data/kiss2/{name}.kiss2" if name in MACHINES else name)
        machine = model.dynamics.machine.specification
        network_cost = cost.measure_firmware_cost(model, MICROBIT, "speed")
        image = link_image({"plain.c": generate_switch_c(machine)}, MICROBIT, ["step", "reset"])
        control_flow = ControlFlowAnalysis(image, get_architecture(MICROBIT.cpu))
        print_row(
            *(name, len(machine.states), len(machine.transitions), model.design.hidden_units),
            *(count_luts(generate_core_verilog(model, "net")), count_luts(generate_case_verilog(machine))),
            *(network_cost.instructions, control_flow.compute_longest_path(image.function_addresses["step"])),
            *(network_cost.flash_bytes, len(image.flash)),
        )


if __name__ == "__main__":
    main()
