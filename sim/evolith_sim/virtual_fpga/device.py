"""Serves a compiled design as a serial port."""

import ctypes
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from ctypes import c_char_p, c_size_t, c_uint, c_void_p
from functools import partial
from pathlib import Path

from evolith.errors import EvolithError
from evolith.model import Model, OptimizeMode
from evolith.progress import SILENT, Progress
from evolith_hdl.export import CLOCKS_PER_BIT_RANGE, generate_verilog_files
from evolith_hdl.fpga.tools import YOSYS
from evolith_sim.benches.icarus import find_core_name
from evolith_sim.bridge import serve_device
from evolith_sim.serving import serve_emulator
from evolith_sim.virtual_fpga.compiler import compile_top_module

_TOP_MODULE_TEMPLATE = """module top(input clk, input rx, output tx);
  reg rst = 1;
  always @(posedge clk) rst <= 0;
  {name}_uart #(.CLOCKS_PER_BIT({clocks_per_bit})) device (.clk(clk), .rst(rst), .rx(rx), .tx(tx));
endmodule
"""
# Much larger than the replies to a full receive buffer of requests.
_RX_BUFFER_BYTES = 2**20


def serve_model(
    model: Model,
    optimize: OptimizeMode | None = None,
    *,
    files: Mapping[str, str] | None = None,
    progress: Progress = SILENT,
    in_subprocess: bool = False,
) -> AbstractContextManager[str]:
    """Return a context manager that yields the `socket://` URL of the design for `model` and `optimize`.

    `files` is the Verilog, by default a new export. Compilation is reported to `progress`. With
    `in_subprocess`, the design runs in another process.
    """
    YOSYS.require_installed()
    files = files or generate_verilog_files(model, "network", optimize=optimize)
    top = _TOP_MODULE_TEMPLATE.format(name=find_core_name(files), clocks_per_bit=CLOCKS_PER_BIT_RANGE[0])
    verilog = {path: text for path, text in files.items() if path.endswith(".v")}
    return serve_top_module(
        verilog | {"top.v": top}, CLOCKS_PER_BIT_RANGE[0], progress, in_subprocess=in_subprocess
    )


def serve_top_module(
    verilog: Mapping[str, str],
    clocks_per_bit: int,
    progress: Progress = SILENT,
    *,
    in_subprocess: bool = False,
) -> AbstractContextManager[str]:
    """Serve the module `top` in `verilog`, which has ports `clk`, `rx` and `tx` and resets itself.

    `clocks_per_bit` is its UART divisor. `progress` and `in_subprocess` are as in `serve_model`.
    """
    start = partial(_serve_library, compile_top_module(verilog, progress), clocks_per_bit)
    return serve_emulator(start, in_subprocess=in_subprocess)


@contextmanager
def _serve_library(path: Path, clocks_per_bit: int) -> Iterator[str]:
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise EvolithError(
            f"cannot load the virtual FPGA; delete {path} to have it built again ({error})"
        ) from error
    library.line_open.argtypes, library.line_open.restype = [c_uint], c_void_p
    library.line_close.argtypes, library.line_close.restype = [c_void_p], None
    library.line_exchange.argtypes = [c_void_p, c_char_p, c_size_t, c_char_p, c_size_t]
    library.line_exchange.restype = c_size_t
    line, rx_buffer = library.line_open(clocks_per_bit), ctypes.create_string_buffer(_RX_BUFFER_BYTES)

    def exchange_bytes(sent: bytes) -> bytes:
        return ctypes.string_at(
            rx_buffer, library.line_exchange(line, sent, len(sent), rx_buffer, len(rx_buffer))
        )

    try:
        # Run the design's power-on reset before the first request.
        exchange_bytes(b"")
        with serve_device(exchange_bytes) as url:
            yield url
    finally:
        library.line_close(line)
