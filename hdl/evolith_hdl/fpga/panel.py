"""A state machine's LEDs and button, between the link and the core."""

from amaranth import Cat, Module, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from evolith.model import Model, Operation
from evolith_hdl.arithmetic import add_wire
from evolith_hdl.ports import build_core_signature

# As in the firmware: the button is debounced for 20 ms, and the link times out after 5 s without traffic.
_TICK_HERTZ, _DEBOUNCE_TICKS, _LINK_TIMEOUT_TICKS = 250, 5, 1250


def list_led_bits(model: Model) -> list[tuple[int, int]]:
    """Return the output index and bit index of `model` for each LED, most significant bit first."""
    if not model.program.shows_state:
        return []
    widths = [column.limits.high.bit_length() for column in model.outputs]
    return [(output, bit) for output, width in enumerate(widths) for bit in reversed(range(width))]


def has_button(model: Model) -> bool:
    """Return whether the button can step `model`: it must report its state and have one input."""
    return model.program.shows_state and len(model.inputs) == 1


def get_button_input(model: Model) -> int:
    """Return the input code that a button press sends to `model`."""
    return model.inputs[0].limits.clamp(1)


class Panel(wiring.Component):  # type: ignore[misc]  # Amaranth has no type hints
    """Drives the LEDs and debounces the button for `model`, at a clock of `clock_hertz`.

    Hold the link in reset during `stepping`, so that a host that only paused detects the changed state.
    """

    def __init__(self, model: Model, clock_hertz: int) -> None:
        self._model, self._tick_clocks = model, clock_hertz // _TICK_HERTZ
        streams = build_core_signature(model, None)
        super().__init__(
            {
                "link": Out(streams),
                "core": In(streams),
                "rx": In(1, init=1),
                "button": In(1),
                "leds": Out(len(list_led_bits(model))),
                "stepping": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        """Build the panel's logic, which does not depend on `platform`."""
        m = Module()
        request, reply = self.core.request, self.core.reply
        wiring.connect(m, wiring.flipped(self.link), wiring.flipped(self.core))
        if has_button(self._model):
            self._add_button_step(m, self._detect_press(m))
        with m.If(reply.valid):
            m.d.sync += self.leds.eq(
                Cat(reply.payload.outputs[i][bit] for i, bit in list_led_bits(self._model))
            )
        with m.If(request.valid & (request.payload.operation == Operation.RESET)):
            m.d.sync += self.leds.eq(0)
        return m

    def _detect_press(self, m: Module) -> Value:
        """Return a one-clock pulse for each debounced press after the link has timed out."""
        button, rx, last_rx = Signal(), Signal(init=1), Signal(init=1)
        m.submodules += [FFSynchronizer(self.button, button), FFSynchronizer(self.rx, rx, init=1)]
        clocks = Signal(range(self._tick_clocks))
        debounce_ticks, timeout_ticks = (
            Signal(range(_DEBOUNCE_TICKS + 2)),
            Signal(range(_LINK_TIMEOUT_TICKS + 1)),
        )
        is_pressed = Signal()
        tick = add_wire(m, "tick", clocks == self._tick_clocks - 1)
        m.d.sync += [clocks.eq(clocks + 1), last_rx.eq(rx)]
        with m.If(tick):
            m.d.sync += [clocks.eq(0), debounce_ticks.eq(debounce_ticks + 1)]
        with m.If(rx != last_rx):
            m.d.sync += timeout_ticks.eq(_LINK_TIMEOUT_TICKS)
        with m.Elif(tick & (timeout_ticks != 0)):
            m.d.sync += timeout_ticks.eq(timeout_ticks - 1)
        # The first tick may occur immediately, so it is not counted.
        is_stable = add_wire(m, "is_stable", debounce_ticks == _DEBOUNCE_TICKS + 1)
        with m.If(is_stable):
            m.d.sync += is_pressed.eq(~is_pressed)
        with m.If(is_stable | (button == is_pressed)):
            m.d.sync += debounce_ticks.eq(0)
        return is_stable & ~is_pressed & (timeout_ticks == 0)

    def _add_button_step(self, m: Module, press: Value) -> None:
        request, reply = self.core.request, self.core.reply
        request_pending = Signal()
        with m.If(self.stepping):
            m.d.comb += [
                request.valid.eq(request_pending),
                request.payload.operation.eq(Operation.STEP),
                request.payload["values"].inputs[0].eq(get_button_input(self._model)),
                reply.ready.eq(1),
            ]
            with m.If(request.ready):
                m.d.sync += request_pending.eq(0)
            with m.If(reply.valid):
                m.d.sync += self.stepping.eq(0)
        with m.Elif(press):
            m.d.sync += [self.stepping.eq(1), request_pending.eq(1)]
