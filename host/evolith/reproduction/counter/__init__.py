"""The experiment of the paper on functional subnets: a 3-bit counter."""
