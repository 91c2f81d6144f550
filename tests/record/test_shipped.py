"""Each template is exported, and its record rerun where nothing else is left."""

import re
import shutil
import zipfile
from importlib.util import find_spec

import nbformat
import pytest
from nbclient import NotebookClient

from tests.running import abc_lab, run
from tests.support import ROOT, missing, need

# The other examples have the same kinds of cells, and product/test_examples.py runs them.
MODULES = {"touring": "clingo", "planning": "pyperplan"}
SHIPPED = sorted(ROOT.glob("templates/*.ipynb"))
SHIPPED += [ROOT / "examples" / name / f"{name}.ipynb" for name in MODULES]
SOLVERS = {"select": ["z3"]}
QUICKER = {
    "touring": ["timeout", 1],
    "compare": ["repetitions", 5],
    "select": ["timeout", 0.5, "-p", "pilot_timeout", 0.3],
}
NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
# These tell of this machine and this moment, not of the results.
PASSING = re.compile(r"^(Saved in .*|Plan\b(?s:.*))", re.MULTILINE)


def numbers_and_pictures(notebook):
    for cell in notebook.cells[1:]:
        shown = [output.data for output in cell.get("outputs", ()) if "data" in output]
        text = PASSING.sub("", "\n".join(data.get("text/plain", "") for data in shown))
        yield cell.source, NUMBER.findall(text), [d["image/png"] for d in shown if "image/png" in d]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_record_reruns_to_its_own_numbers(path, tmp_path, monkeypatch):
    need(*SOLVERS.get(path.stem, ()))
    if path.stem in MODULES and not find_spec(MODULES[path.stem]):
        missing("needs the extra `examples`")
    author, colleague = tmp_path / "author", tmp_path / "colleague"
    generated = shutil.ignore_patterns("instances", "results")
    shutil.copytree(path.parent, author, ignore=generated)
    monkeypatch.chdir(author)
    if path.stem in ("explore", "paper"):
        run([1, 2, 3], {"a": "echo", "b": "echo -n"}, folder="results/benchmark")
    options = ["-p", *QUICKER[path.stem]] if path.stem in QUICKER else []
    done = abc_lab("run", path.name, *options)
    assert done.returncode == (3 if path.stem == "bisect" else 0), done.stderr
    [record] = author.rglob("records/*.ipynb")
    exported = abc_lab("export", record.parents[1], tmp_path / "all.zip")
    assert exported.returncode == 0 and "Left behind" not in exported.stderr, exported.stderr

    monkeypatch.chdir(tmp_path)
    shutil.rmtree(author)
    with zipfile.ZipFile("all.zip") as archive:
        archive.extractall(colleague)
    monkeypatch.setenv("PATH", str(tmp_path / "no-solvers"))
    monkeypatch.delenv("MPLBACKEND")
    [record] = colleague.rglob("records/*.ipynb")
    before, saved = set(colleague.rglob("*")), nbformat.read(record, 4)
    client = NotebookClient(nbformat.read(record, 4), kernel_name="python3", startup_timeout=180)
    again = client.execute(cwd=record.parent)

    expected = list(numbers_and_pictures(saved))
    assert sum(len(numbers) for _, numbers, _ in expected) > 10
    for then, now in zip(expected, numbers_and_pictures(again), strict=True):
        assert now[:2] == then[:2]
        assert now[2] == then[2], f"the plot of {then[0]} differs"
    assert set(colleague.rglob("*")) == before
