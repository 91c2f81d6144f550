"""Notebooks for the tests of records."""

import subprocess
import sys

import nbformat
import papermill
from nbformat import v4

from abc_lab.automation.records.record import save_record


def ran(*sources, outputs=()):
    """A notebook as JupyterLab saves it after Run All; the last cell has the outputs."""
    cells = [v4.new_code_cell(text, execution_count=n) for n, text in enumerate(sources, 1)]
    cells[-1].outputs = list(outputs)
    return v4.new_notebook(cells=cells)


def execute(notebook, folder, **parameters):
    return papermill.execute_notebook(
        notebook, None, parameters, cwd=folder, kernel_name="python3", progress_bar=False
    )


def first_cell_of(folder):
    """Record an experiment, and return a function that runs the record's first cell."""
    record = save_record(ran("pass"), folder)
    source = nbformat.read(record.notebook, 4).cells[0].source
    return lambda more="": exec(source.removesuffix(")") + more + ")", {})


def shown(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "\n".join(
        each.get("data", {}).get("text/plain", each.get("text", "")) for each in outputs
    )


def abc_lab(*arguments):
    command = [sys.executable, "-m", "abc_lab", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)
