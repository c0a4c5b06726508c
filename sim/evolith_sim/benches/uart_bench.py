"""The cocotb bench that serves the UART pins on a TCP port. It runs inside the simulator."""

import select
import socket
from contextlib import suppress
from typing import Any

import cocotb
from cocotb.triggers import Timer

from evolith_sim.benches.channel import CLOCK_NS, report_failures, send_message, start_job

_RING_BYTES = 256
_BYTES_PER_SLICE = 16


class SerialBridge:
    """Copies bytes between a socket and the two ring buffers of the harness `dut`, timed by `job`."""

    def __init__(self, dut: Any, job: Any) -> None:
        self._dut = dut
        self._slice_ns = round(_BYTES_PER_SLICE * 10 * job["bit_ns"])
        self._max_idle_slices = 2 + job["max_idle_clocks"] * CLOCK_NS // self._slice_ns
        self._tx_buffer = bytearray(_RING_BYTES)
        self._write_index = self._read_index = 0

    async def serve_client(self, connection: socket.socket) -> None:
        """Serve `connection` until it closes. Simulated time pauses while the line and device are idle."""
        slices_left = 0
        while True:
            unsent_count = (self._write_index - int(self._dut.sent.value)) % _RING_BYTES
            capacity = 2 * _BYTES_PER_SLICE - unsent_count
            if capacity and select.select([connection], [], [], 0 if slices_left else None)[0]:
                if not (data := connection.recv(capacity)):
                    return
                self._enqueue_bytes(data)
                unsent_count += len(data)
            await Timer(self._slice_ns, "ns")
            received = self._dequeue_bytes()
            connection.sendall(received)
            slices_left = self._max_idle_slices if unsent_count or received else slices_left - 1

    def _enqueue_bytes(self, data: bytes) -> None:
        for byte in data:
            self._tx_buffer[self._write_index] = byte
            self._write_index = (self._write_index + 1) % _RING_BYTES
        self._dut.to_device.value = int.from_bytes(self._tx_buffer, "little")
        self._dut.queued.value = self._write_index

    def _dequeue_bytes(self) -> bytes:
        start, self._read_index = self._read_index, int(self._dut.received.value)
        ring = self._dut.from_device.value
        if not ring.is_resolvable:
            raise RuntimeError("the device sent unknown bits")
        unwrapped: bytes = 2 * ring.to_bytes(byteorder="little")
        return unwrapped[start : start + (self._read_index - start) % _RING_BYTES]


@cocotb.test()
async def serve_port(dut: Any) -> None:
    """Serve the UART of `dut` on a loopback port, one client at a time."""
    with report_failures(), socket.create_server(("127.0.0.1", 0)) as server:
        bridge = SerialBridge(dut, start_job())
        await Timer(4 * CLOCK_NS, "ns")
        send_message(port=server.getsockname()[1])
        while True:
            connection, _ = server.accept()
            with connection, suppress(ConnectionError):
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                await bridge.serve_client(connection)
