"""The device side of `docs/protocol.md`, between a UART and the streams of any core."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.crc.catalog import CRC16_CCITT_FALSE
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from evolith.link import protocol
from evolith.link.protocol import END, ESCAPE, ESCAPE_MASK, HELLO, HelloReply, PayloadCodec, RejectReason
from evolith.model import Model, Operation, OptimizeMode
from evolith_hdl.arithmetic import add_ram, add_wire, build_mux_tree
from evolith_hdl.ports import build_core_signature, compute_word_bytes, uses_small_core
from evolith_hdl.uart import DIVISOR_BITS, Uart

BUFFER_BYTES = 256
_HEADER_BYTES = _CRC_BYTES = 2


class _RingBuffer(wiring.Component):  # type: ignore[misc]
    """A FIFO that outputs a byte every other clock. It has no level counter, which halves its logic.

    On overflow it loses bytes, and therefore frames, as a faulty line does.
    """

    def __init__(self) -> None:
        super().__init__(
            {"written": In(stream.Signature(8)), "r_data": Out(8), "r_rdy": Out(1), "r_en": In(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        memory = add_ram(m, "bytes", 8, 2 * BUFFER_BYTES)
        read, write = memory.read_port(), memory.write_port()
        head, tail = Signal.like(read.addr, name="head"), Signal.like(write.addr, name="tail")
        read_strobe = self.r_en & self.r_rdy
        m.d.comb += [
            write.addr.eq(tail),
            write.data.eq(self.written.payload),
            write.en.eq(self.written.valid),
        ]
        m.d.comb += [read.addr.eq(head), self.r_data.eq(read.data), self.written.ready.eq(1)]
        m.d.sync += self.r_rdy.eq((head != tail) & ~read_strobe)
        with m.If(read_strobe):
            m.d.sync += head.eq(head + 1)
        with m.If(self.written.valid):
            m.d.sync += tail.eq(tail + 1)
        return m


class Link(wiring.Component):  # type: ignore[misc]  # Amaranth has no type hints
    """The link for `model`. It processes one frame at a time, and buffers later ones in a FIFO.

    Connect `core` to a `Core` with the same `optimize`. Tie `clocks_per_bit` to a constant.
    """

    def __init__(self, model: Model, optimize: OptimizeMode | None = None) -> None:
        self._word_bytes = compute_word_bytes(model.program) if uses_small_core(model, optimize) else None
        payloads = PayloadCodec(model.program)
        self._window = payloads.window_size
        self._reply_size = payloads.step_reply_struct.size
        self._request_sizes = {HELLO: 0} | {
            code: layout.size for code, layout in payloads.request_structs.items()
        }
        self._hello_reply = HelloReply(
            protocol.VERSION, bytes.fromhex(model.hash), self._window, BUFFER_BYTES
        ).encode()
        super().__init__(
            {
                "clocks_per_bit": In(DIVISOR_BITS),
                "rx": In(1, init=1),
                "tx": Out(1, init=1),
                "core": In(build_core_signature(model, optimize)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        """Build the link's logic, which does not depend on `platform`."""
        m = Module()
        uart = m.submodules.uart = Uart()
        fifo = m.submodules.fifo = _RingBuffer()
        crc = m.submodules.crc = CRC16_CCITT_FALSE(data_width=8).create()
        wiring.connect(m, uart.received, fifo.written)
        m.d.comb += [uart.clocks_per_bit.eq(self.clocks_per_bit), uart.rx.eq(self.rx), self.tx.eq(uart.tx)]
        request, reply = self.core.request, self.core.reply

        # The byte index in the frame being received or sent; the payload starts at 0, after the header.
        max_position = (
            max(*self._request_sizes.values(), self._reply_size, len(self._hello_reply)) + _CRC_BYTES
        )
        position = Signal(range(-_HEADER_BYTES, max_position + 2), init=-_HEADER_BYTES)
        code, sequence, expected_sequence = Signal(2), Signal(8, reset_less=True), Signal(8, reset_less=True)
        escaped, is_malformed, is_open, is_rejected = Signal(), Signal(), Signal(), Signal()
        rx_byte = add_wire(m, "rx_byte", fifo.r_data ^ Mux(escaped, ESCAPE_MASK, 0))
        rx_strobe = Signal()
        self._add_request_buffer(m, code, position, rx_byte, rx_strobe)
        sequence_lag = add_wire(m, "sequence_lag", (expected_sequence - sequence)[:8])
        length_matches = Cat(
            (code == request_code) & (position == size + _CRC_BYTES)
            for request_code, size in self._request_sizes.items()
        )

        cache_write, sends_crc = Signal(), Signal()
        cached_byte = self._add_reply_cache(m, sequence, position, cache_write)
        hello_byte = build_mux_tree(position, [Const(byte, 8) for byte in self._hello_reply])
        reason = Mux(is_open, RejectReason.OUT_OF_ORDER, RejectReason.NOT_OPEN)
        header = Mux(position[0], sequence, Mux(is_rejected, protocol.REJECT, code | protocol.REPLY))
        payload = Mux(is_rejected, reason, Mux(code == HELLO, hello_byte, cached_byte))
        step_size = Mux(code == Operation.STEP, self._reply_size, 0)
        size = Mux(is_rejected, 1, Mux(code == HELLO, len(self._hello_reply), step_size))
        tx_byte, sends_end = Signal(8, reset_less=True), Signal()
        needs_escape = add_wire(m, "needs_escape", tx_byte.matches(END, ESCAPE))
        stuffed = Mux(escaped, tx_byte ^ ESCAPE_MASK, Mux(needs_escape, ESCAPE, tx_byte))
        m.d.comb += [
            uart.to_send.payload.eq(Mux(sends_end, END, stuffed)),
            crc.data.eq(Mux(fifo.r_en, rx_byte, tx_byte)),
        ]

        with m.FSM():
            with m.State("start_frame"):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [
                    position.eq(-_HEADER_BYTES),
                    is_malformed.eq(0),
                    escaped.eq(0),
                    is_rejected.eq(0),
                ]
                m.next = "receive"
            with m.State("receive"):
                m.d.comb += fifo.r_en.eq(1)
                with m.If(fifo.r_rdy & (fifo.r_data == END)):
                    m.next = "start_frame"
                    with m.If(length_matches.any() & ~is_malformed & (crc.crc == 0)):
                        m.next = "dispatch"
                with m.Elif(fifo.r_rdy & (fifo.r_data == ESCAPE) & ~escaped):
                    m.d.sync += escaped.eq(1)
                with m.Elif(fifo.r_rdy):
                    m.d.comb += [rx_strobe.eq(1), crc.valid.eq(1)]
                    m.d.sync += [escaped.eq(0), position.eq(position + 1)]
                    with m.If(position == -2):
                        m.d.sync += code.eq(rx_byte)
                    with m.If(position == -1):
                        m.d.sync += sequence.eq(rx_byte)
                    with m.If(((position == -2) & rx_byte[2:].any()) | (position == max_position)):
                        m.d.sync += is_malformed.eq(1)
            with m.State("dispatch"):
                m.d.sync += [position.eq(0), escaped.eq(0)]
                m.next = "start_reply"
                with m.If(code == HELLO):
                    m.d.sync += [is_open.eq(1), expected_sequence.eq(sequence + 1)]
                    m.next = "send_delimiter"
                with m.Elif(~is_open | (sequence_lag > self._window)):
                    m.d.sync += is_rejected.eq(1)
                with m.Elif(sequence_lag == 0):
                    m.d.sync += expected_sequence.eq(sequence + 1)
                    m.next = "execute"
            with m.State("execute"):
                m.d.comb += request.valid.eq(1)
                with m.If(request.ready):
                    m.next = "start_reply"
                    with m.If(code == Operation.STEP):
                        m.next = "cache_reply"
            with m.State("cache_reply"), m.If(reply.valid):
                m.d.comb += cache_write.eq(1)
                m.d.sync += position.eq(position + 1)
                with m.If(position == self._reply_size - 1):
                    m.d.comb += reply.ready.eq(1)
                    m.next = "start_reply"
            with m.State("send_delimiter"):
                m.d.comb += [uart.to_send.valid.eq(1), sends_end.eq(1)]
                with m.If(uart.to_send.ready):
                    m.next = "start_reply"
            with m.State("start_reply"):
                m.d.comb += crc.start.eq(1)
                m.d.sync += [position.eq(-_HEADER_BYTES), sends_crc.eq(0)]
                m.next = "fetch"
            with m.State("fetch"):
                with m.If(position == size):
                    m.d.sync += [sends_crc.eq(1), position.eq(-_CRC_BYTES)]
                m.next = "load"
                with m.If(sends_crc & (position == 0)):
                    m.next = "end"
            with m.State("load"):
                # Feeding the CRC its own high byte moves the low byte up.
                m.d.sync += tx_byte.eq(Mux(sends_crc, crc.crc[8:], Mux(position[-1], header, payload)))
                m.next = "send"
            with m.State("send"):
                m.d.comb += uart.to_send.valid.eq(1)
                with m.If(uart.to_send.ready):
                    m.d.sync += escaped.eq(needs_escape & ~escaped)
                    with m.If(escaped | ~needs_escape):
                        m.d.comb += crc.valid.eq(1)
                        m.d.sync += position.eq(position + 1)
                        m.next = "fetch"
            with m.State("end"):
                m.d.comb += [uart.to_send.valid.eq(1), sends_end.eq(1)]
                with m.If(uart.to_send.ready):
                    m.next = "start_frame"
        return m

    def _add_request_buffer(
        self, m: Module, code: Value, position: Value, rx_byte: Value, rx_strobe: Value
    ) -> None:
        """Store `rx_byte` at byte `position` of the request's values while `rx_strobe` is high."""
        payload = self.core.request.payload
        bits = len(payload["values"].as_value())
        m.d.comb += payload.operation.eq(code)
        if self._word_bytes is None:
            values = Signal(bits, reset_less=True)
            for index in range(bits // 8):
                with m.If(rx_strobe & (position == index)):
                    m.d.sync += values.word_select(index, 8).eq(rx_byte)
            m.d.comb += payload["values"].eq(values)
            return
        # With one word replicated across the values, synthesis removes the core's multiplexer, so inputs
        # cost no logic. The header and the CRC are written to words that are never read.
        size, byte_bits = self._word_bytes, ceil_log2(self._word_bytes)
        depth = 1 << max(len(position) - byte_bits, len(self.core.next_word))
        words = add_ram(m, "request", 8 * size, depth)
        read, write = words.read_port(), words.write_port(granularity=8)
        m.d.comb += [
            write.addr.eq(position.shift_right(byte_bits)),
            write.data.eq(rx_byte.replicate(size)),
            write.en.eq(Cat(rx_strobe & (position[:byte_bits] == byte) for byte in range(size))),
            read.addr.eq(self.core.next_word),
            payload["values"].eq(read.data.replicate(-(-bits // len(read.data)))),
        ]

    def _add_reply_cache(self, m: Module, sequence: Value, position: Value, cache_write: Value) -> Value:
        """Cache byte `position` of the core's reply under `sequence`, and return the cached byte."""
        address = Cat(position[: ceil_log2(self._reply_size)], sequence[: ceil_log2(self._window)])
        replies = add_ram(m, "replies", 8, 1 << len(address))
        read, write = replies.read_port(), replies.write_port()
        reply = self.core.reply.payload.as_value()
        m.d.comb += [
            write.addr.eq(address),
            write.data.eq(
                build_mux_tree(
                    position, [reply.word_select(byte_index, 8) for byte_index in range(self._reply_size)]
                )
            ),
            write.en.eq(cache_write),
            read.addr.eq(address),
        ]
        return read.data
