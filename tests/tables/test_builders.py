"""The builders by themselves, on runs with made-up logs."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from abc_lab.errors import BuilderError, FolderError, UsageError
from abc_lab.report.tables.builders import resolve_builder
from abc_lab.results.judge import Runs
from abc_lab.results.source import Source
from abc_lab.results.wrong import find_wrong
from tests import running
from tests.support import need
from tests.tables.support import LIMIT

CONFLICTS = r"^conflicts *: (?P<conflicts>\S+)"


def run(instance, configuration, wall_time=1.0, **facts):
    """The instance's group is what stands before its first dash."""
    status = facts.get("status", "ok")
    solved = facts.get("solved", status == "ok" and not facts.get("wrong"))
    time = np.nan if status == "pending" else wall_time if solved else LIMIT
    return {
        "instance": instance,
        "group": instance.split("-")[0],
        "configuration": configuration,
        "repetition": 1,
        "status": status,
        "answer": None,
        "solved": solved,
        "wrong": False,
        "time": time,
        "limit": LIMIT,
        "wall_time": wall_time,
        "cpu_time": wall_time,
        "memory": np.nan,
        "exit_code": 0.0,
        "signal": np.nan,
        "stdout_lines": np.nan,
        "host": None,
        "cpu_model": None,
        "objective": None,
        "verified": np.nan,
        "cut": False,
        "entered": True,
        "stdout": "",
        "stderr": "",
    } | facts


def run_frame(rows):
    frame = pd.DataFrame(rows).drop(columns=["stdout", "stderr"])
    for name in ("instance", "group", "configuration", "status", "answer", "host", "objective"):
        categories = pd.Index(frame[name].dropna().unique(), dtype="str")
        frame[name] = pd.Categorical(frame[name], categories=categories)
    return frame


def judged(rows, read_output=None, labels=None):
    def stored(label):
        return rows[label]["stdout"], rows[label]["stderr"]

    def parsed(label, parser):
        try:
            return parser(*read(label))
        except FolderError as error:
            return error

    def parse_logs(labels, parsers):
        return {key: [parsed(label, each) for label in labels] for key, each in parsers.items()}

    read = read_output or stored
    frame = run_frame(rows).set_axis(labels or range(len(rows)))
    source = Source(
        "", frame, LIMIT, {}, grouped_by="instance", read_output=read, parse_logs=parse_logs
    )
    return Runs(source, frame, LIMIT, find_wrong(frame))


def values_of(rows, builder):
    return resolve_builder(builder).build(judged(rows))


def cells(values, name):
    return [None if cell != cell else cell for cell in values[name].tolist()]


def clingo(program, *arguments):
    need("clingo")
    done = subprocess.run(["clingo", *arguments], input=program, capture_output=True, text=True)
    return {"stdout": done.stdout, "stderr": done.stderr}


def test_time_charges_every_unsolved_run_and_counts_only_limits_as_timeouts():
    statuses = ["ok", "timeout", "memout", "error", "pending"]
    values = values_of([run(status, "a", 2.0, status=status) for status in statuses], "time")
    assert cells(values, "time") == [2.0, LIMIT, LIMIT, LIMIT, None]
    assert cells(values, "timeouts") == [0, 1, 1, 0, None]


def test_builders_that_need_no_output_read_none():
    def refuse(label):
        raise AssertionError("output was read")

    values = resolve_builder("time,memory,stdout_lines,cost").build(
        judged([run("i", "a", memory=7.0, stdout_lines=3.0, objective="4")], refuse)
    )
    assert values.iloc[0].to_dict() == {
        "time": 1, "timeouts": 0, "memory": 7, "stdout_lines": 3, "cost": 4, "proven": 0,
    }  # fmt: skip


def test_a_crash_has_no_memory_and_a_stopped_run_no_count_of_lines():
    facts = {"memory": 5.0, "stdout_lines": 9.0}
    rows = [
        run("ok", "a", **facts),
        run("crash", "a", status="error", **facts),
        run("wrong", "a", wrong=True, **facts),
        run("slow", "a", status="timeout", **facts),
        run("cut", "a", status="timeout", cut=True, **facts),
    ]
    values = values_of(rows, ["memory", "stdout_lines"])
    assert cells(values, "memory") == [5, None, None, 5, None]
    assert cells(values, "stdout_lines") == [9, None, None, None, None]


@pytest.mark.parametrize("format", ["--outf=0", "--outf=1", "--outf=2"])
def test_answer_sets_of_real_clingo(format):
    rows = [
        run("all", "every", **clingo("{a;b;c}.", "-n0", "--stats", format)),
        run("all", "first", **clingo("{a;b;c}.", "-n1", format)),
        run("none", "every", **clingo("a. :- a.", "-n0", format)),
    ]
    values = values_of(rows, "answer_sets")
    assert cells(values, "answer_sets") == [8, 1, 0]
    [note] = values.attrs["notes"]
    assert "lower bound for 1 run under 'first'" in note


def test_the_count_that_a_stopped_clingo_prints_is_not_its_number_of_answer_sets():
    output = clingo("{p(1..60)}.", "-n0", "-q", "--time-limit=1")
    assert re.search(r"Models *: \d+\+", output["stdout"])
    values = values_of([run("i", "a", status="timeout", **output)], "answer_sets,grounding")
    assert values[["answer_sets", "grounding", "solving"]].isna().all(axis=None)


def test_another_solver_is_pointed_to_stdout_lines():
    [note] = values_of([run("i", "dlv", stdout="{a}\n{b}\n")], "answer_sets").attrs["notes"]
    assert "stdout_lines" in note


@pytest.mark.parametrize("format", ["--outf=0", "--outf=1", "--outf=2"])
def test_grounding_and_solving_add_up_to_the_time_of_real_clingo(format):
    output = clingo("p(1..60000). q(X) :- p(X). #show.", format)
    total = float(re.search(r'(?:Time +|"Total"): ([\d.]+)', output["stdout"])[1])
    [[grounding, solving]] = values_of([run("i", "a", **output)], "grounding").iloc[:, 2:].values
    assert grounding > 0
    assert grounding + solving == pytest.approx(total, abs=0.006)


def test_the_last_hex_times_win_and_rounding_gives_no_negative_time():
    stderr = "HEX grounder time: 9s\nHEX grounder time: 1.23s\nHEX solver time: 4e-03s\n"
    stdout = "Time         : 0.006s (Solving: 0.01s 1st Model: 0.00s Unsat: 0.00s)\n"
    values = values_of([run("i", "hex", stderr=stderr), run("i", "b", stdout=stdout)], "grounding")
    assert cells(values, "grounding") == [1.23, 0]
    assert cells(values, "solving") == [0.004, 0.01]


def test_cost_comes_from_timeouts_and_cut_runs_too_but_not_from_wrong_ones():
    rows = [
        run("proven", "a", answer="optimum", objective="-3"),
        run("slow", "a", status="timeout", answer="sat", objective="12"),
        run("cut", "a", status="timeout", cut=True, answer="optimum", objective="1"),
        run("wrong", "a", wrong=True, answer="optimum", objective="0"),
        run("nothing", "a", status="timeout"),
    ]
    values = values_of(rows, "cost")
    assert cells(values, "cost") == [-3, 12, 1, None, None]
    assert cells(values, "proven") == [1, 0, 0, 0, 0]
    assert values.attrs["notes"] == []


def test_each_level_of_a_cost_has_a_column():
    rows = [run("i", "a", objective="3 0 7"), run("j", "a", objective="5")]
    values = values_of(rows, "cost")
    assert list(values.columns[2:]) == ["cost", "cost_2", "cost_3", "proven"]
    assert cells(values, "cost_3") == [7, None]
    assert "3 levels" in values.attrs["notes"][0]
    assert "may mix priorities" in values.attrs["notes"][1]


def test_a_regular_expression_takes_the_last_match_of_each_group():
    pattern = CONFLICTS + r"|^restarts: (?P<restarts>\d+)"
    rows = [
        run("both", "a", stdout="conflicts : 1\nrestarts: 4\nconflicts : 2.5e3\n"),
        run("stderr", "a", stderr="x\nconflicts: 7\n"),
        run("stdout wins", "a", stdout="conflicts: 8", stderr="conflicts: 9"),
        run("silent", "a"),
        run("cut", "a", status="timeout", cut=True, stdout="conflicts: 5"),
        run("waiting", "a", status="pending", stdout="conflicts: 5"),
    ]
    values = values_of(rows, pattern)
    assert cells(values, "conflicts") == [2500, 7, 8, None, None, None]
    assert cells(values, "restarts")[:2] == [4, None]


def test_a_regular_expression_that_never_matches_says_so():
    assert "matches the output of no run" in values_of([run("i", "a")], CONFLICTS).attrs["notes"][0]


def test_text_that_only_resembles_a_number_stays_text():
    rows = [run("i", "a", stdout="conflicts: 1,234"), run("j", "a", stdout="conflicts: 5")]
    assert cells(values_of(rows, CONFLICTS), "conflicts") == ["1,234", "5"]


@pytest.mark.parametrize(
    ("spec", "stored"),
    [
        (None, ["time"]),
        (" Time , cost", ["time", "cost"]),
        (["time", "time", "memory"], ["time", "memory"]),
        (r"time,n=(?P<n>\d{1,3})", ["time", r"n=(?P<n>\d{1,3})"]),
        (re.compile(r"N=(?P<n>\d+)", re.IGNORECASE), [r"(?i)N=(?P<n>\d+)"]),
    ],
)
def test_the_stored_form_builds_the_same_values(spec, stored):
    assert resolve_builder(spec).stored == stored
    rows = [run("i", "a", stdout="n=12")]
    assert values_of(rows, json.loads(json.dumps(stored))).equals(values_of(rows, spec))


def test_code_has_no_stored_form():
    assert resolve_builder(["time", lambda run: {}]).stored is None


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("memroy", "Did you mean 'memory'"),
        (r"conflicts: (\d+)", "no named group"),
        (r"(?P<n>\d+", "no valid regular expression"),
        ([], "empty"),
        (3, "no output builder"),
        (["time", r"(?P<time>\d+)"], "both give the value 'time'"),
    ],
)
def test_a_bad_builder_is_refused_before_any_run(spec, message):
    with pytest.raises(UsageError, match=message):
        resolve_builder(spec)


def test_a_function_sees_plain_python_values():
    seen = []
    rows = [run("i", "a", exit_code=10.0, stdout="x\ny", stdout_lines=900.0), run("j", "a")]
    rows += [run("k", "a", status="pending")]
    values_of(rows, lambda each: seen.append(each))
    first, second = seen
    assert (first.instance, first.answer, first.signal, first.memory) == ("i", None, None, None)
    assert [type(each) for each in (first.exit_code, first.repetition)] == [int, int]
    assert first.solved is True
    assert (first.stdout, first.stdout_lines, second.stdout_lines) == ("x\ny", 900, 0)


def test_a_function_may_give_numbers_in_any_form():
    given = {"a": "12", "b": True, "c": np.int64(3), "d": None, "e": float("nan"), "f": "sat"}
    values = values_of([run("i", "a")], lambda _: given)
    assert [cells(values, name)[0] for name in given] == [12, 1, 3, None, None, "sat"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda run: {"n": 1 / 0}, "ZeroDivisionError"),
        (lambda run: 3, "must return a dict"),
        (lambda run: {"n": [1]}, "not list"),
        (lambda run: {"n": run.walltime}, "Did you mean 'wall_time'"),
    ],
)
def test_a_builder_that_fails_names_the_run(function, message):
    with pytest.raises(BuilderError, match=rf"'i\.cnf' under 'a', repetition 2.*{message}"):
        values_of([run("i.cnf", "a", repetition=2)], function)


def test_a_value_cannot_take_the_place_of_the_instance():
    with pytest.raises(BuilderError, match="value named 'instance'"):
        values_of([run("i", "a")], lambda _: {"instance": 1})


def test_a_cut_run_keeps_its_time_but_nothing_from_its_log():
    rows = [run("i", "a", 400.0, status="timeout", cut=True, stdout="7")]
    parsed = values_of(rows, lambda each: {"time": each.wall_time, "n": each.stdout})
    assert (cells(parsed, "time"), cells(parsed, "n")) == ([LIMIT], [None])
    assert cells(values_of(rows, lambda each: {"par": 2 * each.time}), "par") == [2 * LIMIT]


@pytest.mark.parametrize("builder", [CONFLICTS, lambda run: {"conflicts": run.stdout[-1]}])
def test_damaged_output_costs_only_its_own_run(builder):
    def read_output(label):
        if label == 7:
            raise FolderError("bad block")
        return "conflicts: 3", ""

    runs = judged([run("i", "a"), run("j", "a")], read_output, labels=[7, 9])
    values = resolve_builder(["time", builder]).build(runs)
    assert list(values.index) == [7, 9]
    assert (cells(values, "time"), cells(values, "conflicts")) == ([1, 1], [None, 3])
    assert "'i' under 'a'" in values.attrs["notes"][0]


def test_the_notes_of_a_builder_reach_the_table(workdir):
    experiment = running.run([1], "", "echo 'Models       : 1+'; : INST")
    table = experiment.results("answer_sets").aggregate()
    assert "lower bound" in table.to_latex()
