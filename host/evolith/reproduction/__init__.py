"""The experiments, claims and plots of the two papers. The published searches are in `*/paper/`."""
