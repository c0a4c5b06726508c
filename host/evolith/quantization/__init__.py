"""From a float network to an integer program: column formats, fixed-point scales and lowering."""
