import pandas as pd
import pytest

from abc_lab import Benchmark, read_results
from abc_lab.errors import UsageError
from tests.running import run


def answers(*said, timeout=100, **columns):
    """What the judge makes of these answers to one instance."""
    usual = {"instance": "f.cnf", "configuration": list("abcdef")[: len(said)], "status": "ok"}
    sheet = pd.DataFrame(usual | {"wall_time": 9, "answer": said} | columns)
    return read_results(sheet, timeout).answers


def verdicts(check):
    return dict(zip(check.frame["configuration"], check.frame["verdict"], strict=True))


def test_agreeing_runs_raise_no_alarm():
    check = answers("sat", "optimum", "unknown", None)
    assert (check.alarm, check.notes, check.wrong.any()) == (False, [], False)


def test_a_majority_does_not_decide_who_is_wrong():
    check = answers("sat", "sat", "unsat")
    assert verdicts(check) == dict.fromkeys("abc", "disputed")
    assert check.alarm and not check.wrong.any()
    assert "sat from 'a', 'b' stands against unsat from 'c'" in check.notes[0]


def test_the_expected_answer_decides():
    check = answers("sat", "unsat", "unknown", expected=" UNSAT")
    assert list(check.wrong) == [True, False, False]
    assert verdicts(check) == {"a": "wrong"}
    assert "'a' gave 1 wrong answer" in check.notes[0]


@pytest.mark.filterwarnings("ignore::abc_lab.AbcLabWarning")
@pytest.mark.parametrize(
    ("said", "verify", "expected", "found"),
    [
        ("sat unsat", "true", None, {"unsat": "wrong"}),
        (
            "sat unsat",
            "[ CONF = unsat ] || kill -9 $$",
            None,
            {"sat": "disputed", "unsat": "disputed"},
        ),
        ("sat unsat unknown", "[ CONF = unsat ]", None, {"sat": "wrong"}),
        ("sat", "true", {"1": "unsat"}, {"sat": "disputed"}),
    ],
)
def test_verify_proves_a_model_and_never_unsat(said, verify, expected, found, workdir):
    options = {"verify": f": INST; {verify}", "expected": expected}
    check = run([1], said.split(), "echo CONF; : INST", **options).results().answers
    assert verdicts(check) == found
    assert not expected or "the expected answer" in check.notes[0]


@pytest.mark.parametrize(
    ("status", "answer", "other", "alarm"),
    [
        ("error", "sat", "unsat", False),
        ("timeout", "sat", "unsat", True),
        ("timeout", "unsat", "sat", False),
    ],
)
def test_what_an_unfinished_run_claims(status, answer, other, alarm):
    assert answers(answer, other, status=[status, "ok"]).alarm == alarm


def test_a_lower_timeout_hides_no_wrong_answer():
    assert answers("unsat", expected="sat", timeout=5).wrong.all()


def test_optima():
    assert not answers("optimum", "optimum", "sat", objective=["12", "12.0", "15"]).alarm
    differing = {"objective": ["3 0", "3 1", None]}
    check = answers("optimum", "optimum", "optimum", **differing)
    assert verdicts(check) == {"a": "disputed", "b": "disputed"}
    assert "optimum 3 0 from 'a' stands against optimum 3 1 from 'b'" in check.notes[0]
    check = answers("optimum", "optimum", "optimum", expected="3 0", **differing)
    assert verdicts(check) == {"b": "wrong"}


@pytest.mark.filterwarnings("ignore::abc_lab.AbcLabWarning")
@pytest.mark.parametrize(
    ("prepare", "disputed"), [("echo INST", [1, 1, 2, 2]), ("echo INST SEED", [2, 2])]
)
def test_generated_instances_are_compared_within_a_repetition(prepare, disputed, workdir):
    solvers = {"a": "[ SEED = 1 ] && echo sat || echo unsat", "b": "echo sat"}
    results = run([1], solvers, "CONF; : INST", prepare=prepare, repetitions=2).results()
    assert sorted(results.answers.frame["repetition"]) == disputed


def test_an_expected_answer_that_means_nothing_is_refused(workdir):
    with pytest.raises(UsageError, match="'maybe'"):
        Benchmark([1], "echo sat", expected={"1": "maybe"}).submit("out")
