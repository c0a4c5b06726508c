"""FPGA boards: pins, the top-level design, bitstream builds and flashing."""
