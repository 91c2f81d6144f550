"""A Jupyter lab notebook for benchmarking command-line solvers.

Start with `Benchmark`. Submitting one gives an `Experiment`, which gives `Results`.

>>> experiment = Benchmark([1000, 2000], {"plain": "seq", "padded": "seq -w"}).submit("counting")
>>> experiment.wait().done
4
>>> experiment.results().scores()["solved"].to_dict()
{'plain': 2, 'padded': 2, 'VBS': 2}
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from abc_lab.automation.finishing import detach, finish
    from abc_lab.automation.nights import Nights
    from abc_lab.automation.replay import open_record
    from abc_lab.benchmark import Benchmark
    from abc_lab.bisection import example_solver
    from abc_lab.definition.configurations import Configuration, grid
    from abc_lab.errors import AbcLabError, AbcLabWarning
    from abc_lab.experiment import Experiment
    from abc_lab.paper import Paper
    from abc_lab.reading import read_results
    from abc_lab.report.tables.latex import Latex
    from abc_lab.report.tables.table import Table
    from abc_lab.result_set import Results
    from abc_lab.results.run import Run
    from abc_lab.selection import (
        Selection,
        example_library,
        read_metadata,
        refine_metadata,
        scan_instances,
        select_instances,
    )
    from abc_lab.ui.notebook.parameters import read_parameters

__version__ = "0.2.0"

__all__ = [
    "AbcLabError",
    "AbcLabWarning",
    "Benchmark",
    "Configuration",
    "Experiment",
    "Latex",
    "Nights",
    "Paper",
    "Results",
    "Run",
    "Selection",
    "Table",
    "detach",
    "example_library",
    "example_solver",
    "finish",
    "grid",
    "open_record",
    "read_metadata",
    "read_parameters",
    "read_results",
    "refine_metadata",
    "scan_instances",
    "select_instances",
]

# Loaded on first use, so that importing the package costs no pandas, widgets or HTCondor.
_MODULES = {
    "AbcLabError": "errors",
    "AbcLabWarning": "errors",
    "Benchmark": "benchmark",
    "Configuration": "definition.configurations",
    "Experiment": "experiment",
    "Latex": "report.tables.latex",
    "Nights": "automation.nights",
    "Paper": "paper",
    "Results": "result_set",
    "Run": "results.run",
    "Selection": "selection",
    "Table": "report.tables.table",
    "detach": "automation.finishing",
    "example_library": "selection",
    "example_solver": "bisection",
    "finish": "automation.finishing",
    "grid": "definition.configurations",
    "open_record": "automation.replay",
    "read_metadata": "selection",
    "read_parameters": "ui.notebook.parameters",
    "read_results": "reading",
    "refine_metadata": "selection",
    "scan_instances": "selection",
    "select_instances": "selection",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'abc_lab' has no attribute {name!r}")
    return getattr(import_module(f"abc_lab.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
