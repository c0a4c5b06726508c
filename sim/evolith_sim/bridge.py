"""Serves a simulated device on a loopback socket, which pyserial opens like a serial port."""

import select
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

Exchange = Callable[[bytes], bytes]
"""Sends bytes to a device, runs it until it is idle, and returns the bytes that it sent."""

_CHUNK_BYTES = 4096


@contextmanager
def serve_device(exchange: Exchange) -> Iterator[str]:
    """Yield a `socket://` URL, and connect sequential clients to `exchange` until the block exits.

    If the device fails, its client is disconnected and the exception is raised when the block exits.
    """
    stop_sender, stop_receiver = socket.socketpair()
    with stop_receiver, socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as executor:
        url = f"socket://127.0.0.1:{listener.getsockname()[1]}"
        server_future = executor.submit(_serve_clients, exchange, listener, stop_receiver)
        try:
            yield url
        finally:
            stop_sender.close()
            server_future.result()


def _serve_clients(exchange: Exchange, listener: socket.socket, stop_receiver: socket.socket) -> None:
    with listener:
        while _wait_until_readable(listener, stop_receiver):
            with suppress(ConnectionError), listener.accept()[0] as client:
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                client.setblocking(False)
                while _wait_until_readable(client, stop_receiver) and (data := client.recv(_CHUNK_BYTES)):
                    reply = exchange(data)
                    while reply and select.select([stop_receiver], [client], [])[1]:
                        reply = reply[client.send(reply) :]


def _wait_until_readable(source: socket.socket, stop_receiver: socket.socket) -> bool:
    """Block until `source` is readable, and return False instead if `stop_receiver` is closed."""
    return stop_receiver not in select.select([source, stop_receiver], [], [])[0]
