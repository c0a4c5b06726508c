"""The virtual FPGA: the exported Verilog compiled with CXXRTL, and driven at its UART pins."""

from evolith_sim.virtual_fpga.device import serve_model, serve_top_module

__all__ = ["serve_model", "serve_top_module"]
