"""The templates run as they come, from the built wheel and outside the checkout."""

import json
import subprocess
from functools import cache
from pathlib import Path

import pytest

from abc_lab.automation.cells import assigned_names, is_demo
from abc_lab.errors import UsageError
from abc_lab.ui.notebook.templates import template_notebook
from tests.record.notebooks import from_template
from tests.running import run, succeeding
from tests.support import TEMPLATES
from tests.wheel import installed_wheel

# These only read, by default what the template `benchmark` has measured.
READERS = ["explore", "paper"]


@pytest.fixture(scope="module")
def execute(tmp_path_factory):
    installed, folder = installed_wheel(), tmp_path_factory.mktemp("project")
    environment = installed.environment(tmp_path_factory.mktemp("home"))

    def abc_lab(*arguments):
        command = [installed.prefix / "bin/abc-lab", *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "is no parameter" not in done.stderr

    @cache
    def execute(name):
        abc_lab("new", "--template", name)
        abc_lab("run", f"{name}.ipynb")
        return folder

    return execute


# record/test_shipped.py runs every template. These need the data files of the package.
@pytest.mark.parametrize("name", ["benchmark", *READERS])
def test_a_template_runs_as_it_comes(execute, name):
    if name in READERS:
        execute("benchmark")
    folder = execute(name)
    assert name in READERS or list(folder.glob(f"results/{name}/**/table.tex"))
    records = folder.glob("**/records/*.ipynb")
    newest = json.loads(max(records, key=lambda path: path.stat().st_mtime).read_bytes())
    outputs = [output for cell in newest["cells"] for output in cell.get("outputs", ())]
    assert "image/png" in str([output.get("data") for output in outputs])
    assert from_template(name).cells[0].source in ["".join(c["source"]) for c in newest["cells"]]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_opens_with_few_parameters(name):
    cell = next(c for c in from_template(name).cells if c.metadata.get("tags"))
    values = {}
    exec(cell.source, values)
    assert len(assigned_names(cell.source)) <= 10
    assert is_demo(values) == (name in ("benchmark", "nightly"))


def test_a_value_for_a_parameter_that_is_not_shown_is_added_to_the_cell():
    source = template_notebook("compare", {"timeout": 5, "alpha": 0.1, "cpus": 2}).cells[1].source
    assert "\ntimeout = 5  #" in source and source.endswith("\nalpha = 0.1\ncpus = 2")
    with pytest.raises(UsageError, match="Unknown parameter 'alpha'"):
        template_notebook("benchmark", {"alpha": 0.1})


def test_a_new_notebook_takes_no_folder_that_is_in_use(workdir):
    def new():
        succeeding("new")
        text = Path("benchmark.ipynb").read_text()
        Path("benchmark.ipynb").rename(f"mine-{len(list(workdir.glob('*.ipynb')))}.ipynb")
        return text

    assert 'output_dir = \\"results/benchmark\\"' in new()
    run([1], "echo", folder="results/benchmark-2")
    assert "output_dir = 'results/benchmark-3'" in new()
