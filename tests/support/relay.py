"""A simulated serial line between a client and an emulated board, with a baud rate, latency and faults."""

import random
import select
import socket
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress


class Direction:
    def __init__(self, seed, fault_rate, baud, latency):
        self.rng, self.fault_rate, self.latency = random.Random(seed), fault_rate, latency
        self.byte_time = 10 / baud if baud else 0
        self.queue, self.idle_time, self.byte_count, self.fault_count = deque(), 0.0, 0, 0

    def enqueue_bytes(self, data):
        self.byte_count += len(data)
        self.idle_time = max(self.idle_time, time.monotonic())
        # A line delivers the first bytes of a long write before the last.
        size = 8 if self.byte_time else len(data)
        for chunk in (data[start : start + size] for start in range(0, len(data), size)):
            self.idle_time += len(chunk) * self.byte_time
            self.queue.append((self.idle_time + self.latency, b"".join(map(self._inject_fault, chunk))))

    def _inject_fault(self, byte):
        rng = self.rng
        if rng.random() >= self.fault_rate:
            return bytes([byte])
        self.fault_count += 1
        return bytes(
            rng.choice([[], [byte ^ 1 << rng.randrange(8)], [byte, byte], [rng.randrange(256), byte]])
        )


class Relay:
    """Set `is_disconnected` to close the line. `latency` applies in each direction."""

    def __init__(self, fault_rate=0.0, baud=None, latency=0.0, boot_output=b""):
        self.directions = [Direction(seed, fault_rate, baud, latency) for seed in range(2)]
        self.directions[1].queue.append((0, boot_output))
        self.is_disconnected = False

    @contextmanager
    def serve_port(self, url):
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(30)
            thread = threading.Thread(target=self._forward_bytes, args=(server, int(url.rpartition(":")[2])))
            thread.start()
            try:
                yield f"socket://127.0.0.1:{server.getsockname()[1]}"
            finally:
                self.is_disconnected = True
                thread.join()

    def _forward_bytes(self, server, port):
        with (
            suppress(OSError),
            server.accept()[0] as host,
            socket.create_connection(("127.0.0.1", port)) as board,
        ):
            sockets = [host, board]
            for endpoint in sockets:
                endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while not self.is_disconnected:
                wait_seconds = min(
                    (d.queue[0][0] - time.monotonic() for d in self.directions if d.queue), default=0.05
                )
                for endpoint in select.select(sockets, [], [], max(wait_seconds, 0))[0]:
                    if not (data := endpoint.recv(4096)):
                        return
                    self.directions[sockets.index(endpoint)].enqueue_bytes(data)
                for direction, endpoint in zip(self.directions, reversed(sockets), strict=True):
                    while direction.queue and direction.queue[0][0] <= time.monotonic():
                        endpoint.sendall(direction.queue.popleft()[1])
