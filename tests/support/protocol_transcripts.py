"""The byte-level vectors that every implementation of the link must pass."""

from evolith.link import protocol
from evolith.link.protocol import Frame, FrameReader, HelloReply, PayloadCodec
from evolith.model import Operation
from evolith.model.stimulus import generate_stress_requests
from support.reference_device import ReferenceDevice


def generate_edge_case_bursts(model):
    """Yield the bytes that a host sends to a newly started device, one short burst at a time."""
    payloads = PayloadCodec(model.program)
    window = payloads.window_size
    requests = generate_stress_requests(model, 2 * window + 8)
    steps = [payloads.encode_request(r) for r in requests if r.operation == Operation.STEP]

    def encode_step(sequence, payload=steps[0]):
        return Frame(Operation.STEP, sequence % 256, payload).encode()

    yield b"\x7e" + encode_step(1)  # not open yet
    yield b"boot noise\x7d\x7e" + Frame(protocol.HELLO, 0x7C).encode()
    yield encode_step(0x7D) + encode_step(0x7E, steps[1])  # sequence numbers that need escaping
    yield encode_step(0x7D)  # a repeat
    yield encode_step(0x81)  # ahead of the expected sequence number
    damaged = bytearray(encode_step(0x7F))
    damaged[-2] ^= 1
    yield bytes(damaged) + encode_step(0x7F)[1:] + b"\x7e\x7e"
    yield Frame(Operation.STEP, 0x7F, steps[0] + b"\x00").encode()  # too long
    yield Frame(Operation.RESET, 0x7F, b"\x00").encode() + Frame(0x55, 0x7F).encode()
    yield Frame(Operation.OBSERVE, 0x7F).encode() + Frame(0x82, 0x7F, steps[0]).encode()
    # Overlong, with a length that equals the valid one modulo 256.
    yield Frame(Operation.STEP, 0x7F, steps[0] + bytes(256)).encode()
    yield encode_step(0x7F, b"\x7d" * len(steps[0])) + encode_step(0x80, b"\x7e" * len(steps[0]))

    yield Frame(protocol.HELLO, 250).encode()  # a new client, whose sequence numbers soon wrap
    frames = [
        Frame(request.operation, (251 + index) % 256, payloads.encode_request(request)).encode()
        for index, request in enumerate(requests)
    ]
    yield from frames
    yield from frames[-window - 1 :]  # one too old, then the whole window again
    yield encode_step(251 + len(frames), steps[-1])  # the repeats must not have changed the state


def check_protocol_transcript(port, model):
    """Assert that the device on the pyserial `port` replies as the reference device for `model` does."""
    reference = ReferenceDevice(model)
    for burst in generate_edge_case_bursts(model):
        expected = reference.receive(burst)
        port.write(burst)
        if not expected.startswith(b"\x7e"):
            assert port.read(len(expected)).hex(" ") == expected.hex(" "), f"after {burst.hex(' ')}"
            continue
        # Each device states its own buffer size.
        assert port.read(1) == b"\x7e"
        [frame] = FrameReader().feed(port.read_until(b"\x7e"))
        greeting = HelloReply(*protocol.HELLO_REPLY_STRUCT.unpack(frame.payload))
        assert frame[:2] == FrameReader().feed(expected)[0][:2]
        assert greeting[:3] == reference.hello_reply[:3]
