"""Running a record's cells only reads, wherever its folder has got to."""

import shutil
from pathlib import Path

import nbformat
import pytest

from abc_lab import AbcLabError, Benchmark, Experiment, read_results
from abc_lab.automation.record import save_record
from tests.record.notebooks import execute, first_cell_of, from_template, shown
from tests.running import export, run, stored_attempts


@pytest.fixture
def author(tmp_path, monkeypatch):
    (tmp_path / "author").mkdir()
    (tmp_path / "colleague").mkdir()
    monkeypatch.chdir(tmp_path / "author")
    return tmp_path / "author"


def hand_over(author, monkeypatch, how):
    """The author's machine is gone, and the kernel runs where the colleague keeps the record."""
    here = author.with_name("colleague")
    if how == "archive":
        export(author / "results/out", here / "theirs.zip")
    elif how != "nothing":
        shutil.copytree(author / "results/out", here / "theirs")
    monkeypatch.chdir(here / "theirs/records" if how == "inside" else here)
    shutil.rmtree(author)
    return here


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("how", ["inside", "beside", "archive"])
def test_the_folder_is_found_and_nothing_is_written(author, monkeypatch, how):
    runs = run([1, 2], "echo", folder="results/out").results().runs
    first_cell = first_cell_of("results/out")
    here = hand_over(author, monkeypatch, how)
    before = files_under(here)

    first_cell()
    experiment = Benchmark("absent/*.cnf", "absent-solver", setup="touch x").submit("results/out")
    experiment.retry("timeout").resume().wait()
    assert all(path.exists() for path in experiment.results().save())
    assert experiment.results().runs.equals(runs)
    assert Experiment.open("./results/out/").results().runs.equals(runs)
    assert read_results(author / "results/out").run(2, "echo").stdout == "2\n"
    assert files_under(here) == before


def test_without_the_folder_it_says_so_and_later_cells_still_submit_nothing(author, monkeypatch):
    run([1], "echo", folder="results/out")
    first_cell = first_cell_of("results/out")
    export(author / "results/out", author.parent / "far.zip")
    here = hand_over(author, monkeypatch, "nothing")
    run([7], "echo", folder="results/out")
    run([8], "echo", folder="unrelated")
    before = files_under(here)

    with pytest.raises(AbcLabError, match="Ask its author for the archive"):
        first_cell()
    with pytest.raises(AbcLabError, match="no experiment"):
        Benchmark([9], "echo").submit("results/out")
    assert files_under(here) == before
    first_cell("found_at='../far.zip'")
    assert list(read_results("results/out").runs["instance"]) == ["1"]


def test_an_earlier_record_shows_the_runs_of_its_time(author):
    first = run([1], {"a": "echo old"}, folder="results/out").results().runs
    first_cell = first_cell_of("results/out")
    run([1, 2], {"a": "echo new"}, folder="results/out")
    first_cell()
    for results in (read_results("results/out"), Benchmark([]).submit("results/out").results()):
        assert results.runs.equals(first)
        assert results.run(1, "a").stdout == "old 1\n"


def test_other_results_are_never_silently_the_records_own(author, monkeypatch):
    run([1], "echo", folder="results/out")
    run([2], "echo", folder="results/old")
    first_cell = first_cell_of("results/out")
    monkeypatch.chdir("results/out/records")
    first_cell()
    assert list(read_results("results/old").runs["instance"]) == ["2"]
    assert Benchmark([2]).submit("results/old").path == author / "results/old"

    hand_over(author, monkeypatch, "inside")
    first_cell()
    with pytest.raises(AbcLabError, match="did not come with the record"):
        read_results("results/old")
    with pytest.raises(AbcLabError, match="results/old did not come with the record"):
        Benchmark([2]).submit("results/old")


def test_a_record_without_an_experiment_submits_nothing(author):
    first_cell_of("results/out")()
    with pytest.raises(AbcLabError, match="no experiment"):
        Benchmark([1], "echo").submit("results/out")
    assert [path.name for path in Path("results/out").iterdir()] == ["records"]


def test_the_templates_record_reruns_from_the_archive_and_measures_without_its_first_cell(
    author, monkeypatch
):
    values = {"instances": [1, 2], "configurations": "echo;true", "output_dir": "results/out"}
    executed = execute(from_template("benchmark", **values, workers=1), author)
    table = repr(read_results("results/out").aggregate())
    record = nbformat.read(save_record(executed, author / "results/out").notebook, 4)
    here = hand_over(author, monkeypatch, "archive")

    # There is no mail setup here, so an attempt to mail would fail the notebook.
    again = execute(record, here, notify="someone@example.org")
    assert table in shown(again) and "theirs.zip" in shown(again)
    assert [path.name for path in here.iterdir()] == ["theirs.zip"]

    record.cells = [c for c in record.cells[1:] if "injected-parameters" not in c.metadata.tags]
    execute(record, here)
    assert stored_attempts(here / "results/out") == 4
