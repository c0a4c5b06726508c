"""The host side of the link."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import serial

from evolith.errors import LinkError
from evolith.link import protocol
from evolith.link.ports import open_port
from evolith.link.protocol import PayloadCodec
from evolith.link.window import SlidingWindow
from evolith.model import Model, Reply, Request

DEFAULT_TIMEOUT_SECONDS = 4.0


class Client:
    """A connection to a device that holds a given model."""

    def __init__(self, port: serial.Serial, model: Model, timeout: float = DEFAULT_TIMEOUT_SECONDS) -> None:
        """Perform the handshake on `port`, and raise `LinkError` unless the device holds `model`.

        `timeout` is the maximum time in seconds without a reply. A slow simulator needs more.
        """
        self._window, self._codec = SlidingWindow(port, timeout), PayloadCodec(model.program)
        self.hello_reply = self._window.perform_handshake()
        if self.hello_reply.model_hash.hex() != model.hash:
            raise LinkError(
                f"the device holds another model: its hash is {self.hello_reply.model_hash.hex()}, "
                f"and this model's is {model.hash}"
            )

    def send_requests(self, requests: Iterable[Request]) -> Iterator[Reply]:
        """Yield one reply for each of `requests`, in order. It reads ahead to fill the window."""
        codec = self._codec
        messages = (
            (r.operation, codec.encode_request(r), codec.get_reply_size(r.operation)) for r in requests
        )
        return map(codec.decode_reply, self._window.exchange_messages(messages))

    def read_step_seconds(self) -> float:
        """Return the duration of the last step, as measured by the firmware's timer."""
        [payload] = self._window.exchange_messages([(protocol.TIME, b"", protocol.TIME_REPLY_STRUCT.size)])
        ticks, ticks_per_second = protocol.TIME_REPLY_STRUCT.unpack(payload)
        return float(ticks / ticks_per_second)


@contextmanager
def connect(
    url: str, model: Model, *, baud: int = protocol.BAUD, timeout: float = DEFAULT_TIMEOUT_SECONDS
) -> Iterator[Client]:
    """Open the port `url` at `baud`, and check that the device on it holds `model`.

    `timeout` is the maximum time in seconds without a reply before `LinkError` is raised.
    """
    with open_port(url, baud, timeout) as port:
        yield Client(port, model, timeout)
