"""A record is tied to the submissions that its outputs show, and to no others."""

import shutil
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat import v4

from abc_lab import AbcLabError, Benchmark, Experiment, finish, open_record, read_results
from abc_lab.automation.origin import export_of, read_origin, staleness
from abc_lab.automation.record import save_record
from abc_lab.store.folder import Folder
from tests.record.notebooks import execute, keep_record, ran, record_of, shown
from tests.running import abc_lab, run, script

pytestmark = pytest.mark.usefixtures("workdir")
BEFORE_AND_AFTER = [
    "from abc_lab import Benchmark, read_results\nimport helper\n%run made.py",
    """def measure(folder, command):
    experiment = Benchmark(helper.INSTANCES, {"s": command}).submit(folder, workers=1)
    experiment.wait(progress=False)
    return experiment.results()""",
    'before = measure("results/before", "true")',
    'early = measure("results/after", "echo")',
    """once = Benchmark([1], combine="! mkdir INST").submit("once")
once.wait(progress=False)
failed = len(once.results().errors())
once.retry().wait(progress=False)
print("errors", failed, len(once.results().errors()))""",
    'after = measure("results/after", "false")',
    "print(*(after.changes_from(each).summary[:13] for each in (before, early)), MADE)",
    'print("sheet", len(read_results("sheets.zip/a.csv", 5).runs))',
    'after.plot_cactus().savefig("results/after/cactus.pdf")',
]


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    """A project in which that notebook was run by hand, and saved."""
    project = tmp_path_factory.mktemp("author")
    (project / "helper.py").write_text("INSTANCES = [1, 2, 3]")
    (project / "made.py").write_text("MADE = open('made.txt', 'w').write('12345')")
    with zipfile.ZipFile(project / "sheets.zip", "w") as sheets:
        sheets.writestr("a.csv", "instance,configuration,status,wall_time\na,s,ok,1\n")
    notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, BEFORE_AND_AFTER)))
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(execute(notebook, project), project / "a.ipynb")
    return project.rename(project.with_name("moved"))


@pytest.fixture
def project(executed):
    return shutil.copytree(executed, Path("project").absolute())


def first_cell(record):
    exec(nbformat.read(record, 4).cells[0].source, {})


def stale(folder="out"):
    experiment = Experiment(Folder.at(folder))
    return staleness(experiment, experiment.status())


def test_an_archive_carries_all_that_its_record_read(project):
    record = keep_record(project / "a.ipynb")
    assert record.html.parent == project / "results/after/records"
    done = abc_lab("export", project / "results/after")
    assert "Also packed" in done.stderr and "results/before" in done.stderr
    notebook = nbformat.read(record.notebook, 4)
    shutil.rmtree(project)
    again = shown(execute(notebook, Path.cwd()))
    assert "3 regressions 3 regressions 5" in again and "sheet 1" in again and "errors 1 0" in again
    assert [path.name for path in Path().iterdir()] == ["after.zip"]


def test_an_absent_experiment_is_named_and_never_replaced(project, monkeypatch):
    record = keep_record(project / "a.ipynb")
    shutil.rmtree(project / "results/before")
    run([9], "echo", folder=project / "results/before")
    packed = export_of(Folder(project / "results/after"))
    assert [Path(name).name for name in packed.left_behind] == ["before"]
    monkeypatch.chdir(record.notebook.parent)
    first_cell(record.notebook)
    for read in (read_results, Benchmark([1]).submit):
        with pytest.raises(AbcLabError, match="before did not come with the record"):
            read("results/before")


def test_an_older_notebook_gets_the_head_of_its_own_submission(project):
    run([1, 2, 3, 4], {"later": "echo"}, folder=project / "results/after")
    head = shown(nbformat.read(keep_record(project / "a.ipynb").notebook, 4))
    assert "submission 2" in head and "3 runs: " in head and "later" not in head
    assert not stale(project / "results/after").record_is_current


def test_outputs_of_an_experiment_that_was_made_anew_are_refused(project):
    shutil.rmtree(project / "results/after")
    run([1], "echo", folder=project / "results/after")
    with pytest.raises(AbcLabError, match="does not hold"):
        keep_record(project / "a.ipynb")


def test_cells_that_show_different_submissions_are_refused(project):
    notebook = nbformat.read(project / "a.ipynb", 4)
    notebook.cells.append(notebook.cells.pop(3))
    nbformat.write(notebook, project / "a.ipynb")
    with pytest.raises(AbcLabError, match="Run all its cells"):
        keep_record(project / "a.ipynb")


def test_a_cell_that_was_not_run_again_is_named(project):
    notebook = nbformat.read(project / "a.ipynb", 4)
    notebook.cells[-1].execution_count = 4
    html = save_record(notebook, project / "results/after").html.read_text()
    assert "Cell [4] ran before a cell above it" in html


def test_a_regressions_record_is_headed_so():
    run([1], {"s": "true"}, folder="old")
    finish(run([1], {"s": "false"}).results(), reference="old")
    html = record_of("out").html.read_text()
    assert "<title>Record of out: regression</title>" in html and "new error: 1" in html


def test_stale_tables_are_named_and_mended():
    run([1], "echo")
    assert stale().tables == "The tables are not saved."
    assert "--save-tables" not in abc_lab("status", "out", "--save-tables").stdout
    assert stale().tables is None
    record_of("out")
    assert stale().record_is_current
    run([1, 2], "echo")
    Path("out/table.tex").touch()  # as copying does
    assert "earlier submission" in stale().tables and not stale().record_is_current


def test_formulas_are_drawn_without_a_script():
    latex = {"text/latex": r"$\displaystyle \sqrt{y}$", "text/plain": "sqrt(y)"}
    table = {"text/latex": r"\begin{tabular}{l}a\end{tabular}", "text/plain": "plain table"}
    notebook = ran("1", outputs=[v4.new_output("display_data", each) for each in (latex, table)])
    prose = "Is $a<b$ or `$c$`?\n\n$$\\frac{1}{n}$$\n\nBroken: $x^1^2$"
    notebook.cells.append(v4.new_markdown_cell(prose))
    html = save_record(notebook, Path("out")).html.read_text().partition("<main>")[2]
    assert html.count("<math") == 3 and "<mfrac>" in html and "<msqrt>" in html
    assert "<code>$c$</code>" in html and "<code>x^1^2</code>" in html and "plain table" in html
    assert "<script" not in html


REINTERPRETED = [
    """from abc_lab import Benchmark, finish, read_results
from package.inner import FACTOR, REFERENCE
benchmark = Benchmark([10], {"s": "echo"}, output_builder=lambda run: {"n": FACTOR})""",
    "benchmark.try_run();",
    """experiment = benchmark.submit("out")
experiment.wait(progress=False)
print("values", experiment.results().runs["n"][0], read_results("out").runs["n"][0])""",
    'print("script", experiment.results("./builder.sh").runs["value_1"][0])',
    """end = finish(experiment.results(), reference=REFERENCE)
print("outcome", end.outcome, type(end.changes).__name__)""",
]


def test_a_later_notebook_that_makes_no_run_changes_no_earlier_record():
    def execute_with(values):
        Path("package/values.py").write_text(values)
        notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, REINTERPRETED)))
        notebook.metadata.language_info = {"name": "python"}
        return NotebookClient(notebook, kernel_name="python3", startup_timeout=180).execute()

    Path("package").mkdir()
    Path("package/inner.py").write_text("from .values import *")
    script("builder.sh", "echo 7")
    run([20], {"s": "echo"}, folder="unrelated")
    nbformat.write(execute_with("FACTOR, REFERENCE = 3, 'unrelated'"), "first.ipynb")
    record = keep_record(Path("first.ipynb"))
    assert "values 3000.0 3000.0" in shown(execute_with("FACTOR, REFERENCE = 3000, None"))
    assert Folder.at("out").submission_numbers() == [1]
    with pytest.raises(AbcLabError, match="was made anew"):
        keep_record(Path("first.ipynb"))

    Path("builder.sh").unlink()
    assert export_of(Folder.at("out")).left_behind == []
    again = shown(execute(nbformat.read(record.notebook, 4), record.notebook.parent))
    assert "values 3.0 3.0" in again and "script 7" in again and "outcome failed Changes" in again
    assert "Record of out: failed" in again and "did not come" not in again


def test_runs_that_were_under_way_and_a_sheet_that_changed_are_named(monkeypatch):
    experiment = Benchmark([600], "sleep").submit("out")
    Path("a.csv").write_text("instance,configuration,status,wall_time\na,s,ok,1\n")
    cell = v4.new_code_cell("import abc_lab\nfor s in ('out', 'a.csv'): abc_lab.read_results(s, 5)")
    notebook = v4.new_notebook(cells=[cell], metadata={"language_info": {"name": "python"}})
    try:
        executed = execute(notebook, Path.cwd())
    finally:
        experiment.cancel()
    Path("a.csv").write_text("instance,configuration,status,wall_time\na,s,ok,2\n")
    record = save_record(executed, Path("out"), Path.cwd())
    assert "while runs were under way" in record.html.read_text()
    monkeypatch.chdir(Path.cwd())  # to come back from the record's scratch folder
    head = repr(open_record(**vars(read_origin(record.notebook))))
    assert "under way" in head and "a.csv did not come" in head
    with pytest.raises(AbcLabError, match=r"a\.csv did not come"):
        read_results("a.csv", 5)
