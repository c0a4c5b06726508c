"""The device side of the link in Python: the replies that the C and Amaranth links must send."""

from evolith.link import protocol
from evolith.link.protocol import Frame, FrameReader, HelloReply, PayloadCodec, RejectReason
from evolith.model import Interpreter, Operation, Request


class ReferenceDevice:
    def __init__(self, model, buffer_bytes=256):
        self.model = model
        self.codec = PayloadCodec(model.program)
        self.hello_reply = HelloReply(
            protocol.VERSION, bytes.fromhex(model.hash), self.codec.window_size, buffer_bytes
        )
        self.power_up()

    def power_up(self):
        self.interpreter = Interpreter(self.model.program)
        self.reader = FrameReader()
        self.expected_sequence = None
        self.reply_cache = {}

    def receive(self, data):
        """Return the bytes that the device sends in reply to `data`."""
        return b"".join(self._handle_frame(frame) for frame in self.reader.feed(data))

    def _handle_frame(self, frame):
        code, sequence, payload = frame
        if code == protocol.HELLO and not payload:
            self.expected_sequence = (sequence + 1) % 256
            return bytes([protocol.END]) + Frame(protocol.REPLY, sequence, self.hello_reply.encode()).encode()
        layout = self.codec.request_structs.get(code)
        if layout is None or layout.size != len(payload):
            return b""
        if self.expected_sequence is None:
            return Frame(protocol.REJECT, sequence, bytes([RejectReason.NOT_OPEN])).encode()
        sequence_lag = (self.expected_sequence - sequence) % 256
        if sequence_lag > self.hello_reply.window_size:
            return Frame(protocol.REJECT, sequence, bytes([RejectReason.OUT_OF_ORDER])).encode()
        if sequence_lag == 0:
            self.expected_sequence = (sequence + 1) % 256
            values = layout.unpack(payload)
            if code == Operation.STEP and self.model.program.input_kind == "bit":
                values = tuple(value & 1 for value in values)
            reply = self.interpreter.handle_request(Request(Operation(code), values))
            if code == Operation.STEP:
                self.reply_cache[sequence] = self.codec.step_reply_struct.pack(
                    reply.status, *reply.outputs, *reply.state
                )
        reply_payload = self.reply_cache[sequence] if code == Operation.STEP else b""
        return Frame(code | protocol.REPLY, sequence, reply_payload).encode()
