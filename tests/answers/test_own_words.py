"""`answers` for tools without a preset, SMT-LIB scripts, the clock and new names."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import Benchmark, Configuration, read_results
from abc_lab.errors import BuilderError, DefinitionError, UsageError
from tests.running import run
from tests.support import need

CASES = Path(__file__).with_name("cases")
WORDS = ["a solution found", "no solution found", "gave up", "nothing"]
PATTERNS = {"sat": "solution found", "unsat": "no solution found", "unknown": "^gave up"}


def answers(results):
    return results.runs.answer.fillna("-").tolist()


@pytest.mark.parametrize("stream", ["", ">&2"])
def test_own_patterns_at_submission_and_on_reading(workdir, stream):
    before = run(WORDS, "", f"echo INST {stream}", answers=PATTERNS).results()
    after = run(WORDS, "", f"echo INST {stream}", folder="other").results().reread(answers=PATTERNS)
    for results in (before, after):
        assert answers(results) == ["sat", "unsat", "unknown", "-"]
        assert results.runs.solved.tolist() == [True, True, False, False]


def test_changing_answers_repeats_no_run_and_every_reader_follows(workdir, capsys):
    run(WORDS, "echo")
    run(WORDS, "echo", answers=PATTERNS)
    assert "Nothing to run" in capsys.readouterr().err
    assert answers(read_results("out")) == ["sat", "unsat", "unknown", "-"]


def test_none_takes_no_word_for_a_verdict(workdir):
    results = run(["apple", "unknown"], "echo").results()
    assert not results.runs.solved.any() and "or to 'none'" in results.notes[0]
    results = run(["apple", "unknown"], "echo", answers="none").results()
    assert results.runs.solved.all() and results.notes == []


def test_without_any_verdict_every_number_says_what_solved_means(workdir):
    results = run([1, 2], {"a": "true", "b": "true 1"}).results()
    for shown in (results.aggregate(), results.scores(), results.compare(min_time=0)):
        assert "exited normally counts as solved" in repr(shown).replace("\n", " ")


def test_patterns_that_match_nothing_solve_nothing_and_say_so(workdir):
    results = run([1], "echo done", answers={"sat": "Done"}).results()
    assert not results.runs.solved.any()
    assert "No verdict was recognised in 1 run" in results.notes[0]


def test_an_exit_code_after_an_own_verdict_names_the_remedy(workdir):
    results = run([1], "", "echo infeasible INST; exit 2", answers={"unsat": "infeas"}).results()
    assert "after saying unsat; if that is normal, list it in" in results.errors().reason[0]


def test_a_tool_that_speaks_only_when_it_fails(workdir):
    results = run(["fine", "gave up"], "echo", answers={"unknown": "gave up"}).results()
    assert results.runs.solved.tolist() == [True, False]


def test_each_configuration_can_have_its_own(workdir):
    configurations = {
        "known": "echo sat; :",
        "own": Configuration("echo yes", answers={"sat": "yes"}),
        "mute": Configuration("true", answers="none"),
    }
    assert run([1], configurations).results().runs.solved.all()


def test_a_verdict_that_a_shortened_log_has_lost_is_not_guessed(workdir):
    flood = "seq 3000; echo Solved; seq 3000; :"
    results = run([1], {"a": flood}, output_limit="1K").results().reread(answers={"sat": "Solved"})
    assert not results.runs.solved.any() and "shortened" in results.notes[0]
    watched = run([1], {"a": flood}, folder="b", output_limit="1K", answers={"sat": "Solved"})
    assert watched.results().runs.solved.all()


def test_a_function_gives_answers_that_other_readers_see_too(workdir):
    def by_parity(run):
        number = int(run.stdout)
        return {"answer": "sat", "cost": 2**60 + number} if number % 2 else "unknown"

    for results in (run([1, 2], "echo", answers=by_parity).results(), read_results("out")):
        assert answers(results) == ["sat", "unknown"] and results.notes == []
        assert results.runs.solved.tolist() == [True, False]
        assert results.run(1, "echo").objective == str(2**60 + 1)
    assert answers(results.reread(answers=lambda run: "unsat")) == ["unsat", "unsat"]
    assert answers(read_results("out")) == ["sat", "unknown"]
    with pytest.raises(BuilderError, match="returned True"):
        results.reread(answers=lambda run: True)
    shutil.rmtree("out/computed")
    assert "a function that only the notebook has" in read_results("out").notes[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("tptp", "szs"),
        ({"solved": "x"}, "key of answers"),
        ({"sat": "(x"}, "no valid regular expression"),
        ({"sat": "x*"}, "matches some text"),
        ({"cost": r"cost \d+"}, "in a group"),
    ],
)
def test_a_mistake_in_answers_is_named(workdir, given, message):
    with pytest.raises(DefinitionError, match=message):
        Benchmark([1], "true", answers=given)


def test_each_check_of_a_script_counts(workdir):
    need("z3")
    shutil.copy(CASES / "two-checks.smt2", ".")
    said = {"liar": "unsat unsat", "unsure": "unknown unsat", "brief": "sat"}
    configurations = {name: f"printf '%s\\n' {words}; :" for name, words in said.items()}
    runs = run("*.smt2", {"z3": "z3"} | configurations).results().runs
    assert runs.solved.tolist() == [True, False, False, False]
    assert runs.wrong.tolist() == [False, True, False, False]


def test_scripts_without_a_status_are_checked_against_each_other(workdir):
    Path("a.smt2").write_text("(check-sat) ; (check-sat)\n(check-sat)(exit)(check-sat)")
    honest = {"a": "echo sat; echo unsat; :", "slow": "echo sat; sleep 99; :"}
    results = run("a.smt2", honest, timeout=2).results()
    assert results.runs.solved.tolist() == [True, False] and not results.answers.alarm
    results = run("a.smt2", honest | {"b": "echo unsat; echo unsat; :"}, timeout=2).results()
    assert "differ in a check-sat" in results.answers.notes[0]


def test_asking_for_a_model_after_unsat_is_no_error_but_a_parse_error_is(workdir):
    need("z3", "cvc5")
    shutil.copy(CASES / "unsat-then-model.smt2", "a.smt2")
    Path("b.smt2").write_text("(assert (nonsense))(assert false)(check-sat)(get-model)")
    Path("c.smt2").write_text("(assert (nonsense))(check-sat)")
    runs = run("*.smt2", "z3;cvc5").results().runs
    assert runs.status.tolist() == ["ok", "ok"] + ["error"] * 4
    assert runs.solved.tolist() == [True, True] + [False] * 4


def test_a_folder_from_before_the_presets_is_mended_from_its_logs(workdir):
    printed = {"a": "echo =====UNKNOWN=====; :", "b": "echo '# SZS status Satisfiable'; exit 1; :"}
    experiment = run([1], printed)
    for path in Path("out/attempts").glob("*.jsonl"):
        lines = [json.loads(line) for line in path.read_text().splitlines()]
        old = ({k: v for k, v in each.items() if k not in ("watched", "verdict")} for each in lines)
        path.write_text("".join(json.dumps(each) + "\n" for each in old))
    assert read_results("out").runs.solved.tolist() == [False, True]
    assert experiment.open("out").status().counts["ok"] == 2


def test_the_clock_changes_the_time_and_the_limit_of_every_number(workdir):
    busy = "python3 -c 'import time\nwhile time.process_time() < CONF: pass' INST"
    configurations = {"idle": "0", "busy": "0.4", "endless": "99"}
    with pytest.warns(match="clock"):
        wall = run([1], configurations, busy, cpu_timeout=1, answers="none", clock="wall").results()
    assert wall.runs.time[2] == 300 and "clock='cpu'" in wall.notes[0]
    cpu = run([1], configurations, busy, cpu_timeout=1, answers="none", clock="cpu").results()
    for results in (cpu, wall.reread(clock="cpu")):
        runs = results.runs
        assert runs.time.tolist() == [*runs.cpu_time[:2], 1] and results.timeout == 1
        assert results.scores()["par"]["endless"] == 2 and results.notes == []
    assert cpu.reread(timeout=0.3).runs.status.tolist() == ["ok", "timeout", "timeout"]
    with pytest.raises(UsageError, match="Unknown clock"):
        cpu.reread(clock="user")


def test_attributes_and_groups_on_reading(workdir):
    results = run(["a1", "a2", "b1"], {"x": "echo sat; :"}).results()
    frame = pd.DataFrame({"instance": ["a1", "a2", "zz"], "family": ["p", "p", "q"]})
    grouped = results.reread(attributes=frame, group_by="family")
    assert grouped.runs.group.tolist() == ["p", "p", "no family"]
    assert "'zz'" in grouped.notes[0] and "'b1'" in grouped.notes[1]
    regrouped = results.select(groups=["1"]).reread(group_by="instance")
    assert regrouped.runs.group.tolist() == ["a1", "b1"]


def test_notes_follow_a_configuration_through_rename_and_select(workdir):
    configurations = {"a": "echo sat; :", "b": "echo unsat; :", "c": "sleep 9 & echo sat; :"}
    results = run([1], configurations, expected={"1": "sat"}).results()
    renamed = results.select(["c", "b"]).rename({"b": "c", "c": "b"})
    assert renamed.runs.configuration.tolist() == ["c", "b"]
    assert "under 'b' the command exited" in renamed.notes[0]
    assert renamed.notes[1].startswith("'c' gave 1 wrong answer")
    assert results.select("a").notes == []
    assert renamed.run(1, "c").stdout == "unsat\n"
    with pytest.raises(UsageError, match="'a' is empty or taken"):
        results.rename({"b": "a"})
