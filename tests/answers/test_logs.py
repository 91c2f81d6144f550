"""Each log is read once, and a folder's files that cannot count are told apart."""

import json
import os
from pathlib import Path

import pytest

from abc_lab import Experiment, read_results
from abc_lab.errors import FolderError
from abc_lab.results import progress
from abc_lab.store import parsing
from abc_lab.store.parsing import Output
from tests.running import run

EVEN = {"sat": "[02468]$", "unsat": "[13579]$"}


@pytest.fixture
def reads(monkeypatch):
    seen, streams = [], Output.streams
    monkeypatch.setattr(
        Output, "streams", lambda self: seen.append(self.attempt["instance"]) or streams(self)
    )
    return seen


def test_a_new_run_costs_only_its_own_log(workdir, reads):
    run([1, 2], "echo").results().reread(answers=EVEN)
    results = run([1, 2, 3], "echo").results().reread(answers=EVEN)
    assert reads == ["1", "2", "3"]
    assert results.runs.answer.tolist() == ["unsat", "sat", "unsat"]


def test_a_damaged_cache_changes_nothing(workdir):
    run([1, 2], "echo").results().reread(answers=EVEN)
    (cache,) = Path("out/cache").glob("logs-*")
    cache.write_bytes(cache.read_bytes()[:-9])
    assert read_results("out").reread(answers=EVEN).runs.answer.tolist() == ["unsat", "sat"]


def test_other_processes_read_large_logs(workdir, reads, monkeypatch):
    monkeypatch.setattr(parsing, "_BATCH_BYTES", 300)
    results = run(range(1, 7), "echo").results().reread(answers=EVEN)
    assert results.runs.answer.tolist() == ["unsat", "sat"] * 3 and reads == []


def test_progress_counts_a_large_backlog_as_it_does_a_small_one(workdir, monkeypatch):
    small = run([0, 1, 2], "exit").status()
    monkeypatch.setattr(progress, "_WORTH_ARROW", 0)
    large = Experiment.open("out").status()
    assert large.counts == small.counts and large.counts["error"] == 2
    assert sorted(map(str, large.errors)) == sorted(map(str, small.errors))


def test_attempts_of_another_experiment_do_not_count(workdir):
    run([1], "true")
    (path,) = Path("out/attempts").glob("*.jsonl")
    header, line = path.read_text().splitlines()
    path.write_text(f"{json.dumps(json.loads(header) | {'experiment': 'other'})}\n{line}\n")
    assert read_results("out").runs.status.tolist() == ["pending"]
    assert Experiment.open("out").status().pending == 1


def test_an_attempts_file_that_cannot_be_read_is_named(workdir):
    run([1], "true")
    (path,) = Path("out/attempts").glob("*.jsonl")
    path.unlink()
    path.mkdir()
    for read in (lambda: read_results("out"), lambda: Experiment.open("out").status()):
        with pytest.raises(FolderError, match=f"Cannot read .*{path.name}"):
            read()
    path.rmdir()
    os.mkfifo(path)
    assert read_results("out").runs.status.tolist() == ["pending"]


def test_the_note_on_a_damaged_line_ends_with_its_repair(workdir):
    run([1], {"a": "echo sat; :"})
    (path,) = Path("out/attempts").glob("*.jsonl")
    path.write_text(path.read_text().replace('"fingerprint"', "damage"))
    assert "damaged line" in read_results("out").notes[0]
    assert run([1], {"a": "echo sat; :"}).results().notes == []
