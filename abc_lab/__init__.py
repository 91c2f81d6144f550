"""A Jupyter lab notebook for benchmarking command-line solvers."""

__version__ = "0.1.0"
