"""cocotb benches that drive the exported Verilog on Icarus, at its stream ports or at its UART pins.

The simulator's own Python imports this package, and an import here would slow each start.
"""
