"""Simulated hardware: emulated boards, the virtual FPGA and cocotb benches."""
