"""Benchmark, Experiment and Results, which connect the other packages."""
