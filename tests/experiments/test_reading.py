import json
import lzma
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from abc_lab import AbcLabWarning, Benchmark, Experiment, read_results
from abc_lab.errors import DefinitionError, FolderError, UsageError
from abc_lab.results import counting, endings, progress
from abc_lab.results.expected import match_answers
from abc_lab.store import attempts
from tests.running import eventually, run
from tests.support import need

pytestmark = pytest.mark.usefixtures("workdir")


def doubled(run):
    return {"double": 2 * int(run.stdout)}


def test_the_columns_of_runs():
    runs = run([5], {"c": "echo sat; :"}).results().runs
    assert list(runs) == [
        *("instance", "group", "configuration", "repetition", "status", "answer", "solved"),
        *("exit_code", "wall_time", "cpu_time", "memory", "host", "cpu_model", "wrong", "limit"),
        *("checked", "time", "timeouts"),
    ]
    assert runs.iloc[0, :8].tolist() == ["5", "5", "c", 1, "ok", "sat", True, 0]


def test_a_lower_timeout_turns_slow_runs_into_timeouts_without_values():
    results = run([0, 2.2], "", "sleep INST; echo sat; echo n=7", timeout=60).results(
        ["time", r"n=(?P<n>\d)"], timeout=2
    )
    slow = results.runs.iloc[1]
    assert (slow.status, slow.time, slow.timeouts, results.runs.n[0]) == ("timeout", 2, 1, 7)
    assert slow[["n", "answer"]].isna().all()
    with pytest.raises(UsageError, match="repeats only the timeouts"):
        results.reread(timeout=61)


def test_errors_are_charged_and_listed():
    results = run([0, 2], {"c": "echo '<b>'bad >&2; exit"}, timeout=9, group_by=None).results()
    assert results.aggregate("max").frame["c", "time"].tolist() == [9]
    assert results.aggregate(on_error="drop").counts.tolist() == [1]
    errors = results.errors()
    assert errors.values.tolist() == [
        ["2", "c", 1, "exit code 2", "echo '<b>'bad >&2; exit 2", "<b>bad"]
    ]
    assert "&lt;b&gt;bad" in errors._repr_html_()


def test_selecting_keeps_the_order_asked_for():
    results = run("{1..3}", "a;b;c", "echo CONF INST").results().select(["c", "a"], [3, 1])
    frame = results.aggregate().frame
    assert (frame.index.tolist(), frame.columns.unique(0).tolist()) == (["3", "1"], ["c", "a"])
    assert results.run(3, "a").stdout == "a 3\n"
    with pytest.raises(UsageError, match="Unknown configuration 'd'"):
        results.select(["d"])


def test_the_folder_shows_the_notebooks_table():
    run([1, 4], "echo", output_builder=r"(?P<n>\d+)", aggregation="max", group_by=None)
    assert read_results("out").aggregate().frame.values.tolist() == [[4]]


def test_what_code_computed_is_stored():
    spread = {"double": lambda values: max(values) - min(values)}
    defaults = {"output_builder": doubled, "aggregation": spread, "group_by": None}
    run([1, 4], "echo", **defaults)
    stranger = read_results("out")
    assert stranger.runs.double.tolist() == [2, 8]
    assert stranger.aggregate().frame.values.tolist() == [[6]]

    Benchmark([1, 4, 9], "echo", **defaults).submit("out")
    Experiment.open("out").wait()
    notes = " ".join(read_results("out").aggregate().notes)
    assert "doubled has no values for 1 run." in notes and "the default stands in" in notes


def test_saving_leaves_five_files_and_runs_read_back():
    results = run(["007", "NA", "=1"], "true", timeout=9).results()
    saved = [path.name for path in results.save()]
    assert saved == ["runs.csv", "instances.csv", "table.csv", "table.dat", "table.tex"]
    assert read_results("out/instances.csv", 9).runs.group.tolist() == ["007", "NA", "=1"]
    assert read_results("out/runs.csv").aggregate().frame.equals(results.aggregate().frame)


def test_mixed_cpu_models_give_a_warning_and_a_note():
    run([1], "true")
    path = next(Path("out/attempts").glob("*.jsonl"))
    header, rest = path.read_text().split("\n", 1)
    path.write_text(json.dumps({**json.loads(header), "cpu_model": "Z80"}) + "\n" + rest)
    with pytest.warns(AbcLabWarning, match="2 CPU models"):
        assert "Z80" in " ".join(run([1, 2], "true").results().aggregate().notes)


def test_caches_are_used_checked_and_disposable(monkeypatch):
    monkeypatch.setattr(attempts, "_WORTH_CACHING", 1)
    monkeypatch.setattr(progress, "_WORTH_CACHING", 1)
    runs = run("{1..20}", ["echo sat; exit"]).results().runs
    counts = Experiment.open("out").status().counts
    eventually(Path("out/cache/attempts.parquet").exists)
    with monkeypatch.context() as patch:
        for module in (attempts, progress):
            patch.setattr(module, "new_lines", lambda *given: pytest.fail("read again"))
        assert read_results("out").runs.equals(runs)
        assert Experiment.open("out").status().counts == counts
    for cache in Path("out/cache").iterdir():
        cache.write_bytes(cache.read_bytes()[:-9])
    assert read_results("out").runs.equals(runs)
    path = next(Path("out/attempts").glob("*.jsonl"))
    path.write_bytes(path.read_bytes()[:-1])
    assert read_results("out").runs.status.tolist()[-1] == "pending"
    assert Experiment.open("out").status().pending == 1
    shutil.rmtree("out/cache", ignore_errors=True)
    assert read_results("out").runs.wall_time.count() == 19


def test_a_fact_that_only_later_attempts_have_is_read():
    experiment = run([0], "exit")
    assert experiment.results().runs["answer"].isna().all()
    run([0, 1], "", "[ INST = 0 ] || echo unsat")
    assert experiment.results().runs["answer"].tolist()[-1] == "unsat"


def test_progress_and_results_agree_on_every_status():
    limits = {"timeout": 2, "cpu_timeout": 1, "memory_limit": 100}
    experiment = run([1], "true", **limits)
    plan = experiment.submission.plan
    path = next(Path("out/attempts").glob("*.jsonl"))
    header, line = path.read_text().splitlines()
    (interpreter,) = endings.interpreters(plan.configurations, plan.settings, None).values()
    facts = {
        "stop": st.sampled_from([None, None, "wall", "cpu", "memory", "prepare"]),
        "exit_code": st.sampled_from([None, 0, 1, 10, 11]),
        "stages": st.sampled_from([None, "141", "1 10"]),
        "verdict": st.sampled_from([None, "sat", "timeout", "std::bad_alloc"]),
        "wall_time": st.sampled_from([0.5, 2.0, 3.0]),
        "cpu_time": st.sampled_from([0.5, 1.0, 1.5]),
        "memory": st.sampled_from([1.0, 100.0, 200.0]),
    }

    @given(st.fixed_dictionaries(facts))
    def agree(changes):
        attempt = json.loads(line) | changes
        path.write_text(f"{header}\n{json.dumps(attempt)}\n")
        loaded = attempts.Attempts(experiment.folder)
        loaded.refresh()
        states = counting.count_attempts(plan, loaded, [], 1).states
        assert states.tolist() == [interpreter.status(attempt, plan.settings)]

    agree()


def test_expected_answers_match_a_unique_short_name():
    names = ["a/x.cnf", "b/x.cnf", "b/y.cnf.xz"]
    assert match_answers({"y": "sat", "a/x.cnf": "unsat"}, names) == {
        "b/y.cnf.xz": "sat",
        "a/x.cnf": "unsat",
    }
    with pytest.raises(DefinitionError, match=r"could mean a/x\.cnf or b/x\.cnf"):
        match_answers({"x.cnf": "sat"}, names)


def test_there_is_no_experiment():
    with pytest.raises(FolderError, match="no experiment in"):
        Experiment.open("nowhere")


def test_opening_needs_nothing_of_linux_and_status_no_pandas():
    run([1], "true")
    code = """
import os, sys
from abc_lab import Experiment
assert Experiment.open("out").status().state == "finished"
print({"pandas", "numpy", "ipywidgets", "htcondor2"} & set(sys.modules))
import pandas, pyarrow.parquet, scipy.stats
sys.modules.update(dict.fromkeys(["fcntl", "resource", "htcondor2"]))
for name in ("sched_getaffinity", "sysconf", "uname", "wait4", "fork", "pipe2"):
    delattr(os, name)
print(len(Experiment.open("out").results().aggregate().to_latex()) > 0)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\nTrue\n"


def test_an_edited_builder_does_not_show_its_old_values():
    run([1], "echo", output_builder=lambda run: {"n": int(run.stdout)})
    Benchmark([1], "echo", output_builder=lambda run: {"n": 10 * int(run.stdout)}).submit("out")
    assert "not stored yet" in read_results("out").notes[-1]


def test_a_builders_value_never_comes_from_part_of_a_log():
    def finds(run):
        return {"time": run.time, "finds": run.stdout.count("found")}

    halves = {"regular": "yes c restart | head -c 20M", "noise": "head -c 9M /dev/urandom | base64"}
    middle = "echo; echo found 1; echo found 2; echo found 3"
    commands = {
        name: f"echo found 0; {half}; {middle}; {half}; echo" for name, half in halves.items()
    }
    results = run(
        [1], {name: f"{text} end INST" for name, text in commands.items()}, "CONF"
    ).results()

    by_function = results.reread(finds)
    assert by_function.runs["finds"].fillna(-1).tolist() == [4, -1]
    assert by_function.runs["time"].notna().all()
    assert "n/a" in " ".join(by_function.aggregate().notes)
    # The last match of a pattern is known if it is in the tail.
    by_pattern = results.reread(r"^found (?P<last>\d)|end (?P<end>\d)$").runs
    assert by_pattern[["last", "end"]].fillna(-1).to_numpy().tolist() == [[3, 1], [-1, 1]]
    assert "head and the tail" in str(
        results.reread(lambda r: {"n": r.stdout.index("found 3")}).aggregate().notes
    )


def test_a_builder_that_saw_a_shortened_log_says_so():
    results = run([9999], "seq", output_limit="1K").results(lambda run: {"n": len(run.stdout)})
    assert results.runs["n"][0] > 0  # as the user has chosen the limit
    assert "only the head and the tail of 1 log" in " ".join(results.aggregate().notes)


def test_a_solver_that_cannot_read_its_input_does_not_pass_unnoticed():
    need("picosat", "cadical")
    Path("a1.cnf.xz").write_bytes(lzma.compress(b"p cnf 1 1\n1 0\n"))
    assert "counted as unsolved" in run("*.xz", "picosat").results().notes[0]
    (mute,) = run("*.xz", "picosat;cadical").results().errors().itertuples()
    assert mute.reason.endswith("if it cannot read .xz files, set prepare='xzcat INST'")
    assert "stdout ends" in mute.stderr and "header" in mute.stderr
    assert run("*.xz", "picosat", prepare="xzcat INST").results().runs.answer.tolist() == ["sat"]


def test_the_folder_above_an_experiment_points_to_it():
    run([1], "true", folder="results/sat")
    for opening in (Experiment.open, read_results):
        with pytest.raises(FolderError, match=r"such as .*results/sat"):
            opening("results")


def test_a_name_that_was_not_selected_is_free():
    results = run([1], {"old": "echo 1", "new": "echo 2"}).results()
    renamed = results.select(["old"]).rename({"old": "new"})
    assert renamed.runs.configuration.tolist() == ["new"]
    assert renamed.run(1, "new").stdout == "1 1\n"
