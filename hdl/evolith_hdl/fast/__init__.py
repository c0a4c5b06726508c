"""The unrolled core: a program is lowered to a dataflow graph, with dedicated logic for each operation."""
