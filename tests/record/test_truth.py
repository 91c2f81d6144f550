"""A record says what happened, and running it again changes nothing."""

import copy
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbformat import v4

from abc_lab import AbcLabError, Paper, finish, read_results, select_instances
from abc_lab.automation.record import save_record
from tests.record.notebooks import execute, first_cell_of, keep_record, ran, record_of
from tests.running import run, stored_attempts

pytestmark = pytest.mark.usefixtures("workdir")
PARAMETERS = "instances = [1, 2]\nconfigurations = 'echo'\noutput_dir = 'out'\nworkers = 1"
CELLS = [
    "from abc_lab import *\nparameters = read_parameters()\nb = Benchmark(**parameters.benchmark)",
    "experiment = b.submit(**parameters.submit)\nawait experiment.watch()",
    "results = experiment.results()",
    "results.aggregate()",
    "finish(results)",
]
CHANGED = PARAMETERS.replace("[1, 2]", "[1, 2, 3]")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """One kernel ran all cells (0 to 5), then again with other parameters, and then the first."""
    project = tmp_path_factory.mktemp("project")
    sources = [PARAMETERS, *CELLS, CHANGED, *CELLS, PARAMETERS, CHANGED]
    notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, sources)))
    notebook.metadata.language_info = {"name": "python"}
    # Unattended, read_parameters takes a second version of the cell for an addition: same values.
    return project, execute(notebook, project).cells


@pytest.fixture
def saved(history, workdir):
    """Saves the notebook as a page would whose cells were last run in those steps."""
    project, executed = history
    shutil.copytree(project, workdir, dirs_exist_ok=True)

    def save(steps, **first):
        cells = [copy.deepcopy(executed[step]) for step in steps]
        cells[0].update(first, metadata={"tags": ["parameters"]})
        return v4.new_notebook(cells=cells)

    return save


def keep(notebook, folder=None):
    nbformat.write(notebook, "a.ipynb")
    return keep_record(Path("a.ipynb"), folder)


@pytest.mark.parametrize(
    ("steps", "first"),
    [
        ([6, 7, 8, 9, 10, 11], {"source": f"{CHANGED}\ntimeout = 7"}),
        ([6, 7, 8, 9, 10, 11], {"source": f"{CHANGED}\ntimeout = 7", "execution_count": 20}),
        ([12, 7, 8, 9, 10, 11], {}),
        ([6, 7, 2, 3, 4, 5], {}),
        ([6, 7, 8, 9, 4, 11], {}),
    ],
    ids=["edited", "edited and run", "changed back", "not submitted", "an old table"],
)
def test_outputs_of_other_parameters_are_refused(saved, steps, first):
    with pytest.raises(AbcLabError, match="Run all its cells"):
        keep(saved(steps, **first))


def test_a_comment_or_running_the_same_parameters_again_is_no_change(saved):
    assert keep(saved([13, 7, 8, 9, 10, 11], source=f"{CHANGED}  # three")).html.match("*Z.html")


def test_a_notebook_saved_without_outputs_is_completed_only_if_it_made_the_runs(saved):
    def emptied(notebook):
        for cell in notebook.cells:
            cell.update(outputs=[], execution_count=None)
        return notebook

    with pytest.raises(AbcLabError, match="other parameters"):
        keep(emptied(saved(range(6))), Path("out"))
    page = keep(emptied(saved(range(6, 12))), Path("out")).html.read_text()
    assert "Record of out: finished" in page and "3 runs: 3 ok" in page
    assert stored_attempts() == 3


def test_a_failed_record_has_the_end_of_the_error_and_stays_failed():
    run([1], "echo")
    log = "setup failed. Its log ends:\n" + "compiling a file\n" * 400 + "a.c:3: error: no ;"
    error = v4.new_output("error", ename="SetupError", evalue=log, traceback=[])
    record = save_record(ran("1", "2", outputs=[error], on="out"), Path("out"))
    head = record.html.read_text().partition("In\xa0[1]")[0]
    assert "Record of out: failed" in head and "a.c:3: error" in head
    source = nbformat.read(record.notebook, 4).cells[0].source
    variables = {}
    exec(source.replace("\nopen_record(", "\nhead = open_record("), variables)
    assert "Record of out: failed" in repr(variables["head"])


def test_the_head_has_the_regression_that_the_monitor_showed():
    finish(run([1], "echo").results())
    notebook = ran("1", on="out")
    shown = {"watched": str(Path("out").absolute()), "found": {"regression": ["1 regression"]}}
    notebook.cells[0].outputs.append(v4.new_output("display_data", metadata={"abc_lab": shown}))
    assert "Record of out: regression" in save_record(notebook, Path("out")).html.read_text()


def test_another_seed_that_draws_the_same_instances_is_the_one_in_the_head():
    Path("a.smt2").write_text("(check-sat)")
    sheet = "id,path,division,family,status,category,difficulty\na,a.smt2,QF_UF,f,sat,crafted,1\n"
    Path("library.csv").write_text(sheet)
    for seed in (111, 222):
        run(select_instances("library.csv", seed=seed), "cat")
    assert re.findall(r"seed = (\d+)", record_of("out").html.read_text()) == ["222"]


@pytest.mark.filterwarnings("ignore:You made or edited")
def test_no_call_of_ours_writes_outside_a_records_scratch_folder(workdir):
    run([1, 2], {"a": "echo", "b": "echo -n"})
    first_cell = first_cell_of("out")
    Paper(run([1, 2, 3], {"a": "echo", "b": "echo -n"}).results()).save("paper")
    before = {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file()}
    first_cell()
    results = read_results("out")
    paper, figure = Paper(results.select(["a"])), results.plot_cactus()
    for place in (Path("paper"), workdir / "paper"):
        assert all(path.exists() for path in paper.save(place))
        results.save(place)
        results.save_macros(place / "numbers.tex")
        results.aggregate().save(place / "tables/scores.tex")
        figure.savefig(place / "figures/cactus.pdf")
    assert {path: path.read_bytes() for path in workdir.rglob("*") if path.is_file()} == before
