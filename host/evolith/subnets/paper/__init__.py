"""The published genetic algorithm for subnets."""
