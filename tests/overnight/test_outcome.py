"""The outcome is the mail's, wherever it is asked for."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from abc_lab import Benchmark, Experiment, finish
from abc_lab.automation.outcome import assess, known_outcome
from abc_lab.store.folder import Folder
from abc_lab.ui.notebook.parameters import Parameters
from tests.overnight.support import ME, abc_lab, body, measure, write_solver
from tests.record.notebooks import record_of
from tests.running import eventually, run

CRASH = "[ $1 = 2 ] && kill -SEGV $$; echo SATISFIABLE"


def ask(question=assess, folder="out"):
    experiment = Experiment(Folder.at(folder))
    return question(experiment, experiment.status())


@pytest.mark.parametrize(
    ("options", "word", "severity", "reason"),
    [
        ({}, "finished", "ok", ""),
        ({"script": CRASH}, "finished with errors", "warning", "'2' under 's'"),
        (
            {"script": "true", "require_answer": True},
            "finished with errors",
            "warning",
            "no answer",
        ),
        ({"expected": {"3": "unsat"}}, "wrong answer", "alarm", "'3' under 's'"),
    ],
)
def test_it_is_known_without_finish_and_is_the_mails_subject(smtp, options, word, severity, reason):
    results = measure(**options)
    assert (ask(known_outcome).severity, ask(known_outcome).is_current) == ("open", False)
    outcome = ask()
    assert (outcome.word, outcome.severity) == (word, severity)
    assert reason in " ".join(outcome.reasons) and bool(reason) == bool(outcome.reasons)
    assert ask(known_outcome) == outcome
    finish(results, notify=ME)
    shutil.rmtree("out/cache")
    assert smtp.subjects == [f"out: {word}"] and ask(known_outcome) == outcome


def test_a_wrong_answer_shows_while_the_runs_go_on():
    write_solver("while [ $1 = 2 -a ! -e go ]; do sleep 0.05; done; echo SATISFIABLE")
    experiment = Benchmark([1, 2], "./solver", expected={"1": "unsat"}).submit("out", workers=2)
    eventually(lambda: experiment.status().done)
    assert (ask().state, ask().word) == ("running", "wrong answer")
    experiment.cancel()
    assert ask(known_outcome).word == "wrong answer and cancelled"


def test_runs_that_only_ended_well_are_told_from_those_that_solved():
    solvers = {"honest": "echo s UNSATISFIABLE", "liar": "echo s SATISFIABLE", "mute": "true"}
    Benchmark([1, 2], solvers, combine="CONF; : INST").submit("out").wait(progress=False)
    assert ask().word == "wrong answer"
    doubts = {"honest": {"disputed": 2}, "liar": {"disputed": 2}, "mute": {"unsolved": 2}}
    assert ask(known_outcome).doubts == doubts


def test_a_new_submission_is_judged_anew():
    finish(measure(expected={"3": "unsat"}))
    measure(expected={"3": "sat"})
    assert not ask(known_outcome).is_current and ask().word == "finished"


def test_a_regression_shows_when_the_last_run_ends():
    measure("old")
    assert Parameters({"output_dir": "out", "reference": "old"}).submit
    measure(script=CRASH)
    assert ask().word == "regression" and "new error" in ask().reasons[0]
    assert Parameters({"output_dir": "out"}).submit
    assert ask().word == "finished with errors"


def test_a_regression_that_the_first_release_stored_still_shows():
    measure()
    Path("out/overnight").mkdir(exist_ok=True)
    Path("out/overnight/outcome-000001.json").write_text('["regression", "out: regression", []]')
    assert ask().word == "regression"


def test_status_shows_it_and_then_needs_no_pandas():
    measure(expected={"3": "unsat"})
    shown = abc_lab("status", "out").stdout
    assert shown.startswith("Outcome: wrong answer") and "'3' under 's'" in shown
    command = [sys.executable, "-X", "importtime", "-m", "abc_lab", "status", "out", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["outcome"] == "wrong answer"
    assert not {"pandas", "numpy"} & {
        line.split("|")[-1].strip() for line in done.stderr.split("\n")
    }


def test_status_names_an_error_once():
    measure(script=CRASH)
    assert abc_lab("status", "out").stdout.count("SIGSEGV") == 1


def test_every_tally_counts_disputes_as_the_panel_does(smtp):
    says = {"a": "echo UNSATISFIABLE", "b": "echo UNSATISFIABLE", "liar": "echo SATISFIABLE"}
    benchmark = Benchmark([1, 2, 3], says, "[ INST = 3 ] && echo UNSATISFIABLE && exit; CONF")
    experiment = benchmark.submit("out", workers=1)
    experiment.wait(progress=False)
    finished = repr(finish(experiment.results(), notify=ME))
    record = record_of("out").html.read_text()
    for text in (finished, body(smtp.mails[0]), record, abc_lab("status", "out").stdout):
        assert "3 ok, 6 disputed" in text and "9 ok" not in text


def test_the_reasons_begin_with_whoever_is_in_the_most_disputes():
    says = {"a": "[ INST = 1 ] && echo UNSATISFIABLE", "b": "[ INST = 2 ] && echo UNSATISFIABLE"}
    run([1, 2], says | {"liar": "echo SATISFIABLE"}, "CONF; : INST")
    assert all("under 'liar'" in each for each in ask().reasons[:2])


def test_one_broken_instance_does_not_hide_a_crash(workdir):
    solvers = {"a": "false", "b": "false", "c": "false", "d": "kill -SEGV $$; :"}
    run([1], solvers)
    assert "SIGSEGV" in abc_lab("status", "out").stdout.partition("And more")[0]
