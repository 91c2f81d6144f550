"""Notebooks for the tests of records."""

import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import nbformat
import papermill
from nbformat import v4

from abc_lab import Experiment
from abc_lab.automation.record import save_record
from tests.running import succeeding


def ran(*sources, outputs=(), on=None):
    """A notebook as JupyterLab saves it after Run All, which submitted to the experiment `on`."""
    cells = [v4.new_code_cell(text, execution_count=n) for n, text in enumerate(sources, 1)]
    cells[-1].outputs = list(outputs)
    if on:
        experiment = Experiment.open(on)
        header = experiment.submission.header
        use = ["submit", str(experiment.path), header.experiment_id, header.number]
        mark = {"abc_lab": {"workdir": os.getcwd(), "use": use}}
        cells[0].outputs.append(v4.new_output("display_data", metadata=mark))
    return v4.new_notebook(cells=cells)


def from_template(name, **values):
    """What `abc-lab new` writes, with these lines added to its parameters cell."""
    with tempfile.TemporaryDirectory() as folder:
        succeeding("new", f"{folder}/new.ipynb", "--template", name)
        notebook = nbformat.read(f"{folder}/new.ipynb", 4)
    cell = next(each for each in notebook.cells if "parameters" in each.metadata.get("tags", ()))
    cell.source += "".join(f"\n{key} = {value!r}" for key, value in values.items())
    return notebook


def record_of(folder, **more):
    return save_record(ran("1", on=folder), Path(folder), **more)


def execute(notebook, folder, **parameters):
    return papermill.execute_notebook(
        notebook, None, parameters, cwd=folder, kernel_name="python3", progress_bar=False
    )


def first_cell_of(folder):
    """Record an experiment, and return a function that runs the record's first cell."""
    record = record_of(folder) if Path(folder).exists() else save_record(ran("1"), folder)
    source = nbformat.read(record.notebook, 4).cells[0].source
    return lambda more="": exec(source.removesuffix(")") + more + ")", {})


def shown(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    return "\n".join(
        each.get("data", {}).get("text/plain", each.get("text", "")) for each in outputs
    )


def keep_record(notebook, folder=None):
    """By `abc-lab record`, whose refusal is raised."""
    printed = succeeding("record", notebook, *(["--output-dir", folder] if folder else []))
    return SimpleNamespace(
        **dict(zip(("notebook", "html"), map(Path, printed.splitlines()), strict=True))
    )
