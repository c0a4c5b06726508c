"""The cocotb bench at the stream ports. It runs inside the simulator."""

import random
from typing import Any

import cocotb
from cocotb.triggers import FallingEdge, RisingEdge, SimTimeoutError, Timer, gather, with_timeout

from evolith_sim.benches.channel import CLOCK_NS, report_failures, send_message, start_job


class StreamDriver:
    """Drives both streams of `dut` with the requests and stalls of `job`."""

    def __init__(self, dut: Any, job: Any) -> None:
        self._dut = dut
        self._job = job
        self._rng = random.Random(job["seed"])

    async def send_requests(self) -> None:
        """Send every request, with random data on the bus during stalls."""
        dut = self._dut
        for operation, values in self._job["requests"]:
            if self._should_stall():
                dut.s_axis_tvalid.value = 0
                dut.s_axis_tuser.value = self._rng.getrandbits(2)
                dut.s_axis_tdata.value = self._rng.getrandbits(len(dut.s_axis_tdata))
                await self._insert_random_stall()
            dut.s_axis_tuser.value = operation
            dut.s_axis_tdata.value = values
            dut.s_axis_tvalid.value = 1
            await self._wait_until_high(dut.s_axis_tready, "accept a request")
            send_message(accepted=True)
        dut.s_axis_tvalid.value = 0

    async def receive_replies(self) -> None:
        """Forward every reply to the parent process, and check that it is stable during stalls."""
        dut = self._dut
        for _ in range(self._job["step_count"]):
            stalls = self._should_stall()
            dut.m_axis_tready.value = not stalls
            await self._wait_until_high(dut.m_axis_tvalid, "reply")
            reply = self._read_reply()
            if stalls:
                await self._insert_random_stall()
                dut.m_axis_tready.value = 1
                await RisingEdge(dut.clk)
                if dut.m_axis_tvalid.value != 1 or self._read_reply() != reply:
                    raise RuntimeError(
                        f"the core changed or withdrew the reply {reply} before it was accepted"
                    )
            send_message(reply=reply)

    def _read_reply(self) -> str:
        """Return the reply as the link's payload, in hexadecimal."""
        parts = self._dut.m_axis_tuser.value, self._dut.m_axis_tdata.value
        if not all(part.is_resolvable for part in parts):
            raise RuntimeError(f"a reply has unknown bits: status {parts[0]}, data {parts[1]}")
        return "".join(part.to_bytes(byteorder="little").hex() for part in parts)

    def _should_stall(self) -> bool:
        return bool(self._rng.random() < self._job["stall_probability"])

    async def _insert_random_stall(self) -> None:
        """Wait for a few clocks or, at random, for up to twice the latency."""
        max_clocks = self._rng.choice([3, 3, 2 * self._job["latency"]])
        await Timer(CLOCK_NS * (self._rng.randint(1, max_clocks) - 0.5), "ns")
        await RisingEdge(self._dut.clk)

    async def _wait_until_high(self, signal: Any, action: str) -> None:
        """Wait for a rising edge of the clock at which `signal` is high."""

        async def wait_for_edge() -> None:
            await RisingEdge(self._dut.clk)
            while signal.value != 1:
                await RisingEdge(signal)
                await RisingEdge(self._dut.clk)

        try:
            await with_timeout(wait_for_edge(), CLOCK_NS * self._job["timeout_clocks"], "ns")
        except SimTimeoutError:
            raise RuntimeError(f"the core did not {action} in {self._job['timeout_clocks']} clocks") from None


@cocotb.test()
async def exchange_requests(dut: Any) -> None:
    """Run the job's requests through `dut`."""
    with report_failures():
        driver = StreamDriver(dut, start_job())
        await FallingEdge(dut.rst)
        await RisingEdge(dut.clk)
        await gather(driver.send_requests(), driver.receive_replies())
        dut.finished.value = 1
        await Timer(CLOCK_NS, "ns")
        send_message(finished=True)
