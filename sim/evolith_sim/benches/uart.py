"""Serves the exported design's UART pins as a serial port."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from evolith.errors import EvolithError, LinkError
from evolith.link.protocol import PayloadCodec
from evolith.model import Model, OptimizeMode
from evolith_hdl.core import plan_core
from evolith_hdl.export import generate_verilog_files, validate_clocks_per_bit
from evolith_hdl.link import BUFFER_BYTES
from evolith_sim.benches.channel import CLOCK_NS
from evolith_sim.benches.icarus import find_core_name, run_bench


@contextmanager
def serve_uart(
    model: Model,
    *,
    optimize: OptimizeMode | None = None,
    clocks_per_bit: int = 4,
    files: Mapping[str, str] | None = None,
    baud_error: float = 0.0,
) -> Iterator[str]:
    """Simulate the design for `model` and `optimize`, and yield its pyserial URL.

    The URL serves one client at a time. `files` is the Verilog, by default a new export, and `clocks_per_bit`
    is its UART divisor. With a `baud_error` of 0.02 the host is 2% fast.
    """
    validate_clocks_per_bit(clocks_per_bit)
    files = generate_verilog_files(model, "network", optimize=optimize) if files is None else files
    bit_ns = round(CLOCK_NS * clocks_per_bit / (1 + baud_error), 3)
    # The longest time without output: the device resets, drains its buffer, runs a request, caches the reply.
    max_request_clocks = plan_core(model, optimize).max_request_clocks
    max_idle_clocks = (
        2 * max_request_clocks + 3 * BUFFER_BYTES + PayloadCodec(model.program).step_reply_struct.size
    )
    defines = {"NAME": f"{find_core_name(files)}_uart", "CLOCKS_PER_BIT": clocks_per_bit, "BIT_NS": bit_ns}
    job = {"bit_ns": bit_ns, "max_idle_clocks": max_idle_clocks}
    with run_bench("uart", files, defines, job) as simulation:
        try:
            yield f"socket://127.0.0.1:{simulation.receive_message()['port']}"
        except LinkError as error:
            if simulation.failure:
                raise EvolithError(f"the simulation failed: {simulation.failure}") from error
            raise
