"""A board's top-level design: the core, the link, a power-on reset and a state machine's panel."""

from amaranth import ClockDomain, Module, ResetInserter, Signal
from amaranth.back import verilog
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from evolith.link.protocol import BAUD
from evolith.model import Model, OptimizeMode
from evolith_hdl.core import Core
from evolith_hdl.fpga.boards import Fpga
from evolith_hdl.fpga.panel import Panel, get_button_input, has_button, list_led_bits
from evolith_hdl.fpga.pins import Pin, load_pinout
from evolith_hdl.link import Link

TOP_MODULE = "top"
# An iCE40's block RAM reads as zeros for some microseconds after the chip is configured.
RESET_CLOCKS = 1024


class Design(wiring.Component):  # type: ignore[misc]  # Amaranth has no type hints
    """The top module for `model` on `board`, with the core that `optimize` selects.

    Its ports are the keys of `pins`, and have the polarities of the board's pins.
    """

    def __init__(self, model: Model, board: Fpga, optimize: OptimizeMode | None = None) -> None:
        self._model, self._board, self._optimize = model, board, optimize
        self.core = Core(model, optimize)
        self._pinout = pinout = load_pinout(board)
        self._leds = {f"led{n}": pin for n, pin in enumerate(pinout.leds[: len(list_led_bits(model))])}
        self.pins = {"clk": pinout.clock, "rx": pinout.rx, "tx": pinout.tx, **self._leds}
        ports = {"clk": In(1), "rx": In(1, init=1), "tx": Out(1), **dict.fromkeys(self._leds, Out(1))}
        if has_button(model):
            self.pins["button"], ports["button"] = pinout.button, In(1, init=pinout.button.active_low)
        super().__init__(ports)

    def elaborate(self, platform: object) -> Module:
        """Build the design's logic, which does not depend on `platform`."""
        m = Module()
        self._add_clock_domain(m)
        m.submodules.core = self.core
        link = Link(self._model, self._optimize)
        m.d.comb += [
            link.clocks_per_bit.eq(self._board.clocks_per_bit),
            link.rx.eq(self.rx),
            self.tx.eq(link.tx),
        ]
        if not self._model.program.shows_state:
            m.submodules.link = link
            wiring.connect(m, link.core, self.core)
            return m
        panel = m.submodules.panel = Panel(self._model, self._board.clock_hertz)
        m.submodules.link = ResetInserter(panel.stepping)(link)
        wiring.connect(m, link.core, panel.link)
        wiring.connect(m, panel.core, self.core)
        m.d.comb += panel.rx.eq(self.rx)
        for is_on, (port, pin) in zip(panel.leds, self._leds.items(), strict=False):
            m.d.comb += getattr(self, port).eq(is_on ^ pin.active_low)
        if has_button(self._model):
            m.d.comb += panel.button.eq(self.button ^ self._pinout.button.active_low)
        return m

    def _add_clock_domain(self, m: Module) -> None:
        sync = m.domains.sync = ClockDomain("sync")
        reset_counter = Signal(range(RESET_CLOCKS + 1), reset_less=True)
        m.d.comb += [sync.clk.eq(self.clk), sync.rst.eq(~reset_counter[-1])]
        m.d.sync += reset_counter.eq(reset_counter + sync.rst)

    def generate_verilog(self) -> str:
        """Return the design as the Verilog module `TOP_MODULE`."""
        text: str = verilog.convert(self, name=TOP_MODULE, emit_src=False)
        return text

    def describe_pins(self) -> dict[str, str]:
        """Return a description of the pin for each function, for display."""
        board, pinout, model = self._board, self._pinout, self._model
        descriptions = {
            "clock": f"{board.clock_hertz / 1e6:g} MHz on pin {pinout.clock.site}",
            "link": f"the USB port at {BAUD:,} baud (TX pin {pinout.tx.site}, RX pin {pinout.rx.site})",
        }
        for pin, (output, bit) in zip(self._leds.values(), list_led_bits(model), strict=False):
            column = model.outputs[output]
            descriptions[f"output {column.name}" + f", bit {bit}" * (column.limits.high > 1)] = _describe_pin(
                pin
            )
        if has_button(model):
            [column], value = model.inputs, get_button_input(model)
            symbol = column.symbols[value] if column.symbols else value
            descriptions["button"] = (
                f"{_describe_pin(pinout.button)}; a press is a step with {column.name} = {symbol}"
            )
        return descriptions


def _describe_pin(pin: Pin) -> str:
    return f"{pin.label} (pin {pin.site})"
