"""A board's top-level design at its pins, with a clock slow enough to simulate seconds."""

from dataclasses import fields

import pytest
from amaranth.sim import Simulator

from evolith.link import protocol
from evolith.link.protocol import Frame, FrameReader, RejectReason
from evolith.model import Interpreter, Operation
from evolith_hdl.fpga.boards import FPGAS, ICEBREAKER, Fpga
from evolith_hdl.fpga.design import RESET_CLOCKS, Design
from evolith_hdl.fpga.panel import list_led_bits

CLOCKS_PER_SECOND = 1000


class SlowClockFpga(Fpga):
    clocks_per_bit = 4


class Bench:
    def __init__(self, context, design):
        self.context, self.design = context, design

    async def advance_clock(self, clocks):
        for _ in range(clocks):
            self.context.set(self.design.clk, 1)
            self.context.set(self.design.clk, 0)

    async def hold_button(self, is_pressed, clocks):
        self.context.set(self.design.button, is_pressed ^ self.design.pins["button"].active_low)
        await self.advance_clock(clocks)

    async def press_button(self, clocks=40):
        """Press the button for `clocks`, with contact bounce on both edges."""
        for is_pressed in (True, False):
            for bounce in (is_pressed, not is_pressed) * 3:
                await self.hold_button(bounce, 2)
            await self.hold_button(is_pressed, clocks if is_pressed else 40)

    def read_leds(self):
        leds = [(port, pin) for port, pin in self.design.pins.items() if port.startswith("led")]
        return "".join(
            str(self.context.get(getattr(self.design, port)) ^ pin.active_low) for port, pin in leds
        )

    async def send_frame(self, *frame):
        for byte in Frame(*frame).encode():
            for bit in range(10):
                self.context.set(self.design.rx, (0x200 | byte << 1) >> bit & 1)
                await self.advance_clock(4)
        reader = FrameReader()
        for _ in range(200):
            await self.advance_clock(1)
            while not self.context.get(self.design.tx):
                byte = 0
                await self.advance_clock(1)
                for bit in range(9):
                    await self.advance_clock(4)
                    byte |= self.context.get(self.design.tx) << bit
                if frames := reader.feed(bytes([byte & 0xFF])):
                    return frames[0]
        raise AssertionError("no reply")


def simulate_design(model, board, scenario):
    board = SlowClockFpga(
        **{field.name: getattr(board, field.name) for field in fields(board)}
        | {"clock_hertz": CLOCKS_PER_SECOND}
    )
    design = Design(model, board)

    async def run_bench(context):
        bench = Bench(context, design)
        await bench.advance_clock(RESET_CLOCKS + 1)
        await scenario(bench)

    simulator = Simulator(design)
    simulator.add_testbench(run_bench)
    simulator.run()


@pytest.mark.parametrize("board", FPGAS)
def test_debounced_press_runs_one_step(counter, board):
    async def run_scenario(bench):
        for count in range(9):
            assert bench.read_leds() == f"{count % 8:03b}"
            await bench.press_button(300 if count == 2 else 40)
        # Shorter than 20 ms.
        await bench.press_button(16)
        assert bench.read_leds() == "001"

    simulate_design(counter, FPGAS[board], run_scenario)


def test_button_steps_only_after_link_timeout_and_closes_link(counter):
    async def run_scenario(bench):
        await bench.send_frame(protocol.HELLO, 0)
        assert (await bench.send_frame(Operation.STEP, 1, b"\1")).payload[1:4] == bytes([0, 0, 1])
        await bench.press_button()
        assert bench.read_leds() == "001"
        await bench.send_frame(Operation.STEP, 2, b"\1")
        await bench.advance_clock(4 * CLOCKS_PER_SECOND + 300)
        await bench.press_button()
        assert bench.read_leds() == "010"
        await bench.advance_clock(400)
        await bench.press_button()
        assert bench.read_leds() == "011"
        assert await bench.send_frame(Operation.STEP, 3, b"\1") == (
            protocol.REJECT,
            3,
            bytes([RejectReason.NOT_OPEN]),
        )
        await bench.send_frame(protocol.HELLO, 4)
        await bench.send_frame(Operation.RESET, 5)
        assert bench.read_leds() == "000"

    simulate_design(counter, ICEBREAKER, run_scenario)


def test_leds_show_symbol_code(vending):
    async def run_scenario(bench):
        host, seen = Interpreter(vending.program), set()
        for _ in range(6):
            await bench.press_button()
            outputs = host.step([1]).outputs
            assert bench.read_leds() == "".join(
                str(outputs[i] >> bit & 1) for i, bit in list_led_bits(vending)
            )
            seen.add(bench.read_leds())
        assert len(seen) > 1

    simulate_design(vending, FPGAS["ulx3s"], run_scenario)


def test_multi_input_machine_has_leds_and_no_button(bit_machine):
    design = Design(bit_machine, ICEBREAKER)
    assert list(design.pins) == ["clk", "rx", "tx", "led0", "led1"]
    assert "button" not in design.generate_verilog().partition(";")[0]
