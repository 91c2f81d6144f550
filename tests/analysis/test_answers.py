import pandas as pd
import pytest

from abc_lab import Benchmark
from abc_lab.errors import UsageError
from abc_lab.results.wrong import find_wrong as check_answers
from tests.analysis.frames import complete


def runs(*answers, **columns):
    columns.setdefault("configuration", list("abcdef")[: len(answers)])
    return complete(pd.DataFrame({"instance": "f.cnf", "answer": answers, **columns}))


def verdicts(check):
    return dict(zip(check.frame["configuration"], check.frame["verdict"], strict=True))


def test_agreeing_runs_raise_no_alarm():
    check = check_answers(runs("sat", "optimum", "unknown", None), None)
    assert (check.alarm, check.notes, check.wrong.any()) == (False, [], False)


def test_a_majority_does_not_decide_who_is_wrong():
    check = check_answers(runs("sat", "sat", "unsat"), None)
    assert verdicts(check) == dict.fromkeys("abc", "disputed")
    assert check.alarm and not check.wrong.any()
    assert "sat from 'a', 'b' stands against unsat from 'c'" in check.notes[0]


def test_the_expected_answer_decides():
    check = check_answers(runs("sat", "unsat", "unknown"), {"f.cnf": " UNSAT"})
    assert list(check.wrong) == [True, False, False]
    assert verdicts(check) == {"a": "wrong"}
    assert "'a' gave 1 wrong answer" in check.notes[0]


def test_a_verified_model_refutes_unsat_even_if_that_passed_too():
    assert verdicts(check_answers(runs("sat", "unsat", verified=[1, 1]), None)) == {"b": "wrong"}


def test_an_unsat_that_passed_verify_refutes_nothing():
    check = check_answers(runs("sat", "unsat", verified=[None, 1]), None)
    assert verdicts(check) == {"a": "disputed", "b": "disputed"}


def test_a_failed_verify_clears_the_other_side():
    check = check_answers(runs("sat", "unsat", "unknown", verified=[0, 1, 0]), None)
    assert verdicts(check) == {"a": "wrong"}


def test_a_verified_model_puts_the_expected_answer_in_doubt():
    check = check_answers(runs("sat", verified=[1]), {"f.cnf": "unsat"})
    assert verdicts(check) == {"a": "disputed"}
    assert "the expected answer" in check.notes[0]


@pytest.mark.parametrize(
    ("status", "answer", "other", "alarm"),
    [
        ("error", "sat", "unsat", False),
        ("timeout", "sat", "unsat", True),
        ("timeout", "unsat", "sat", False),
    ],
)
def test_what_an_unfinished_run_claims(status, answer, other, alarm):
    assert check_answers(runs(answer, other, status=[status, "ok"]), None).alarm == alarm


def test_a_lower_timeout_hides_no_wrong_answer():
    frame = runs("unsat", status=["timeout"], cut=[True])
    assert check_answers(frame, {"f.cnf": "sat"}).wrong.all()


def test_optima():
    same = runs("optimum", "optimum", "sat", objective=["12", "12.0", "15"])
    assert not check_answers(same, None).alarm
    differing = runs("optimum", "optimum", "optimum", objective=["3 0", "3 1", None])
    check = check_answers(differing, None)
    assert verdicts(check) == {"a": "disputed", "b": "disputed"}
    assert "optimum 3 0 from 'a' stands against optimum 3 1 from 'b'" in check.notes[0]
    assert verdicts(check_answers(differing, {"f.cnf": "3 0"})) == {"b": "wrong"}


def test_generated_instances_are_compared_within_a_repetition():
    frame = runs("sat", "unsat", "sat", "sat", configuration=list("aabb"), repetition=[1, 2, 1, 2])
    assert len(check_answers(frame, None).frame) == 4
    assert list(check_answers(frame, None, same_problem=False).frame["repetition"]) == [2, 2]


def test_an_expected_answer_that_means_nothing_is_refused(workdir):
    with pytest.raises(UsageError, match="'maybe'"):
        Benchmark([1], "echo sat", expected={"1": "maybe"}).submit("out")
