import copy
import os
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbformat import v4

from abc_lab import AbcLabError, select_instances
from abc_lab.automation.origin import is_record
from abc_lab.automation.record import save_record
from abc_lab.automation.summary import Failure
from tests.record.notebooks import keep_record, ran, record_of, shown
from tests.running import abc_lab, run

WIDGET = "application/vnd.jupyter.widget-view+json"
KILLED = Failure("The kernel died.")
pytestmark = pytest.mark.usefixtures("workdir")


def test_a_record_has_the_question_the_result_the_cells_and_last_the_provenance():
    experiment = run([1, 2], {"say": "echo"}, timeout=7, memory_limit="1G")
    notebook = ran("1", on="out")
    notebook.metadata.papermill = {"parameters": {"timeout": 7}}
    before = copy.deepcopy(notebook)
    record = save_record(notebook, experiment.path)

    stored = nbformat.read(record.notebook, 4)
    nbformat.validate(stored)
    assert notebook == before and is_record(stored) and not record.failed
    known = experiment.provenance
    facts = ["2 runs: 2 ok", "timeout = 7", "say: echo", "7 s wall time, 1,024 MiB", known["host"]]
    facts += [known["cpu_model"], known["executables"]["echo"]["sha256"]]
    for text in (shown(stored), record.html.read_text()):
        assert [fact for fact in facts if fact not in text] == []
    page = record.html.read_text().partition("<main>")[2]
    parts = [
        "on 2 instances, with 7 s",
        "Record of out: finished",
        "<table",
        "In\xa0[1]",
        "Provenance",
    ]
    assert sorted(parts, key=page.index) == parts


def test_a_selection_shows_its_seed():
    Path("a.smt2").write_text("(check-sat)")
    row = {"id": "a.smt2", "path": "a.smt2", "division": "QF_UF", "family": "f", "status": "sat"}
    metadata = pd.DataFrame([row | {"category": "crafted", "difficulty": 1}])
    experiment = run(select_instances(metadata, seed=48151623), "cat")
    assert "seed = 48151623" in record_of(experiment.path).html.read_text()


def test_earlier_records_are_kept_and_sort_by_time():
    records = [
        save_record(ran(f"cell_{n}"), Path("out"), failure=KILLED if n == 1 else None)
        for n in range(3)
    ]
    assert sorted(Path("out/records").absolute().glob("*.ipynb")) == [r.notebook for r in records]
    assert all(f"cell_{n}" in each.html.read_text() for n, each in enumerate(records))
    assert not records[0].notebook.stat().st_mode & 0o222


def test_a_failed_cell_is_named_at_the_top():
    error = v4.new_output("error", ename="KeyError", evalue="<b>x</b>", traceback=["KeyError"])
    notebook = ran("1", "{}['x']", outputs=[error])
    notebook.cells.append(v4.new_code_cell("never"))
    record = save_record(notebook, Path("out"))
    head = record.html.read_text().partition("<main>")[2].partition("In\xa0[1]")[0]
    assert "failed in cell [2]. KeyError: &lt;b&gt;x&lt;/b&gt;" in head
    assert "1 of its 3 code cells did not run" in head
    assert record.failed and record.html.name.endswith("-failed.html")


def test_a_failure_before_submitting_does_not_claim_the_earlier_runs():
    notebook = ran("1")
    html = save_record(notebook, run([1], "echo").path, failure=KILLED).html.read_text()
    assert "The kernel died" in html and "Record: failed" in html
    assert "1 ok" not in html and "SHA-256" not in html


def test_a_damaged_folder_still_gets_its_record():
    run([1], "echo")
    notebook = ran("1", on="out")
    Path("out/submissions/000001.jsonl").write_text("{")
    assert "The kernel died" in save_record(notebook, Path("out"), failure=KILLED).html.read_text()


def test_no_widget_is_left():
    view = {WIDGET: {"model_id": "1", "version_major": 2}}
    bundles = [{"text/plain": "IntSlider(value=0)"}, {"text/html": "<p>still</p>"}]
    notebook = ran("1", outputs=[v4.new_output("display_data", view | each) for each in bundles])
    notebook.metadata.widgets = {"application/vnd.jupyter.widget-state+json": {"state": {}}}
    record = save_record(notebook, Path("out"))
    for text in (record.notebook.read_text(), record.html.read_text()):
        assert "vnd.jupyter.widget" not in text and "IntSlider" not in text
        assert "<p>still</p>" in text and "needs a running notebook" in text


@pytest.mark.parametrize(
    ("notebook", "cause"),
    [
        (v4.new_notebook(cells=[v4.new_code_cell("1")]), "has no outputs"),
        (ran("b.submit(place)"), "which runs they show"),
        ("print(1)", "is no notebook"),
        ("[]", "is no notebook"),
    ],
)
def test_what_cannot_be_recorded_is_refused(notebook, cause):
    Path("a.ipynb").write_text(notebook if isinstance(notebook, str) else nbformat.writes(notebook))
    with pytest.raises(AbcLabError, match=cause):
        keep_record(Path("a.ipynb"))
    assert os.listdir() == ["a.ipynb"]


def test_the_command_prints_both_files_and_records_no_record():
    run([1], "echo")
    nbformat.write(ran("1", on="out"), "a.ipynb")
    done = abc_lab("record", "a.ipynb")
    notebook, html = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (0, "")
    assert "Record of out" in Path(html).read_text()
    again = abc_lab("record", notebook)
    assert again.returncode == 2 and "is a record already" in again.stderr
