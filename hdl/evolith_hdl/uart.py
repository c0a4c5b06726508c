"""A UART with 8 data bits, no parity and one stop bit."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from evolith_hdl.arithmetic import add_wire

DIVISOR_BITS = 16


class Uart(wiring.Component):  # type: ignore[misc]  # Amaranth has no type hints
    """A receiver and a transmitter. Tie `clocks_per_bit` to a constant.

    A received byte is valid for one clock, and is lost unless it is accepted then.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "clocks_per_bit": In(DIVISOR_BITS),
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "received": Out(stream.Signature(8)),
                "to_send": In(stream.Signature(8)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        """Build the UART's logic, which does not depend on `platform`."""
        m = Module()
        self._add_receiver(m)
        self._add_transmitter(m)
        return m

    def _increment_timer(self, timer: Value) -> Value:
        """Return `timer + 1`, masked so that synthesis removes the bits above a constant divisor."""
        return (timer + 1) & Cat(self.clocks_per_bit[bit:].any() for bit in range(DIVISOR_BITS))

    def _add_receiver(self, m: Module) -> None:
        line = Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(self.rx, line, init=1)
        timer = Signal.like(self.clocks_per_bit, name="rx_timer", reset_less=True)
        bits_left = Signal(range(11), name="rx_bits_left")
        byte = Signal(8, reset_less=True)
        is_start_bit = bits_left == 10
        sample_strobe = add_wire(
            m,
            "sample_strobe",
            Mux(is_start_bit, timer == self.clocks_per_bit >> 1, timer == self.clocks_per_bit),
        )
        m.d.sync += timer.eq(Mux(sample_strobe | (bits_left == 0), 1, self._increment_timer(timer)))
        # The receiver goes idle in the middle of the stop bit, so it sees a fast sender's next start bit.
        m.d.comb += [
            self.received.payload.eq(byte),
            self.received.valid.eq(sample_strobe & (bits_left == 1) & line),
        ]
        with m.If(bits_left == 0):
            with m.If(~line):
                m.d.sync += bits_left.eq(10)
        with m.Elif(sample_strobe):
            # A start bit that is high again at its midpoint was a glitch.
            m.d.sync += [
                bits_left.eq(Mux(is_start_bit & line, 0, bits_left - 1)),
                byte.eq(Cat(byte[1:], line)),
            ]

    def _add_transmitter(self, m: Module) -> None:
        timer = Signal.like(self.clocks_per_bit, name="tx_timer", reset_less=True)
        bits_left = Signal(range(11), name="tx_bits_left")
        shift_register = Signal(9, init=1)
        m.d.comb += [self.tx.eq(shift_register[0]), self.to_send.ready.eq(bits_left == 0)]
        bit_strobe = timer == self.clocks_per_bit
        m.d.sync += timer.eq(Mux(bit_strobe | (bits_left == 0), 1, self._increment_timer(timer)))
        with m.If(bits_left == 0):
            with m.If(self.to_send.valid):
                m.d.sync += [shift_register.eq(Cat(0, self.to_send.payload)), bits_left.eq(10)]
        with m.Elif(bit_strobe):
            m.d.sync += [bits_left.eq(bits_left - 1), shift_register.eq(Cat(shift_register[1:], 1))]
