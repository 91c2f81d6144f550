import numpy as np
import pytest

from abc_lab import AbcLabWarning, read_results
from abc_lab.analysis.changes import ChangeRule, find_changes
from abc_lab.errors import UsageError
from abc_lab.result_set import runs_of
from tests.analysis.frames import ERROR, MEMOUT, PENDING, T, results_from, sheet_of
from tests.running import run

pytestmark = pytest.mark.filterwarnings("ignore::abc_lab.AbcLabWarning")


def changes(old, new, old_limit=100.0, new_limit=100.0, **rule):
    reference = results_from({"a": old}, old_limit)
    return results_from({"a": new}, new_limit).changes_from(reference, **rule)


def found(result):
    return "; ".join(result.frame["verdict"] + ": " + result.frame["change"])


def one_run(**columns):
    return read_results(sheet_of({"a": [1]}).assign(**columns))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (50, 60, "regression: slower"),
        (50, 55, "noise: slower"),
        (0.4, 1.4, "regression: slower"),
        (0, 5, "regression: slower"),
        (1, 1.9, ""),
        (80, 87, ""),
        (50, 40, "improvement: faster"),
        (1, ERROR, "regression: new error"),
        (T, ERROR, "regression: new error"),
        (99, MEMOUT, "regression: new memout"),
        (80, T, "regression: new timeout"),
        (92, T, "borderline: new timeout"),
        (T, 50, "improvement: newly solved"),
        (T, 97, "borderline: newly solved"),
        (MEMOUT, 97, "improvement: newly solved"),
        (ERROR, 97, "improvement: error gone"),
        (ERROR, T, ""),
        (T, T, ""),
        (T, MEMOUT, ""),
        (ERROR, ERROR, ""),
        ([10, 11, 12, 13, 14], [20, 21, 22, 23, 24], "regression: slower"),
        ([10, 10], [20, 20], "regression: slower"),
        ([10, 11, 12, 13, 14], [10, 11, 12, 13, 90], "noise: slower"),
        ([10, 11, 12, 13, 14], [10, 11, 12, 13, T], "regression: new timeout"),
        ([10, 11, 12, 13, 98], [10, 11, 12, 13, T], "borderline: new timeout"),
        ([9, 10, 11, 12, 13, 14, 98], [60, 61, 62, 63, 64, 65, T], "regression: slower"),
        ([10, 11, 12, T, T], [T, 12, T, 11, 10], ""),
        (10, [20, 10, 30], "regression: slower"),
    ],
)
def test_what_counts(old, new, expected):
    result = changes([old], [new])
    assert found(result) == expected
    assert result.regressed == expected.startswith("regression")


@pytest.mark.parametrize(
    ("old", "old_limit", "new", "new_limit", "expected"),
    [
        (T, 100, T, 300, ""),
        (T, 100, 200, 300, "borderline: newly solved"),
        (200, 300, T, 100, "borderline: new timeout"),
        (99, 100, 250, 300, "regression: slower"),
        (99, 100, T, 300, "regression: new timeout"),
    ],
)
def test_another_limit_is_not_itself_a_change(old, old_limit, new, new_limit, expected):
    assert found(changes([old], [new], old_limit, new_limit)) == expected


def test_a_slowdown_that_only_shows_over_all_instances():
    old, new = [10, 20, 30, 40, 50], [21, 31, 41, 51, 61]
    assert not changes([old], [new]).regressed
    assert changes([old] * 10, [new] * 10).summary.startswith("10 regressions (slower: 10)")


def test_thresholds_and_rules():
    assert changes([1], [1.6], min_seconds=0.5).regressed
    assert not changes([50], [60], min_percent=25).regressed
    result = changes([1, 50, 60], [3, 70, T], rule=lambda old, new: new > 2 * old)
    assert found(result) == "regression: slower; borderline: new timeout"
    with pytest.raises(UsageError, match=r"rule\(1, 3\) returned None"):
        changes([1], [3], rule=lambda old, new: None)
    with pytest.raises(UsageError, match="min_seconds"):
        changes([1], [3], min_seconds=-1)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, {"answer": "unsat"}, "regression: changed answer"),
        ({}, {"answer": "optimum"}, ""),
        ({}, {"answer": "unknown"}, "regression: no longer solved"),
        ({}, {"wrong": True}, "regression: wrong answer"),
        ({"wrong": True}, {"answer": "unsat"}, "improvement: wrong answer gone"),
        ({}, {"answer": None}, "regression: changed answer"),
        (
            {"answer": "optimum", "objective": "7"},
            {"answer": "optimum", "objective": "8"},
            "regression: changed answer",
        ),
    ],
)
def test_answers(old, new, expected):
    assert found(one_run(**new).changes_from(one_run(**old))) == expected


def test_a_sheet_without_answers_has_not_changed_them():
    times_only = read_results(sheet_of({"a": [1]}).drop(columns="answer"))
    assert found(times_only.changes_from(one_run())) == ""


@pytest.mark.parametrize(("count", "expected"), [("8", "regression: changed answer"), ("7.0", "")])
def test_a_count_is_an_answer(count, expected, workdir):
    def counting(folder, said):
        return run([1], {"a": f"echo s mc {said}; :"}, folder=folder).results()

    assert (
        found(counting("new", count).changes_from(counting("old", 7), min_seconds=99)) == expected
    )


def test_matching_is_by_name_and_the_rest_is_listed():
    old = results_from({"gone": {"p": 1, "q": 1, "r": 1}, "a": {"q": 50, "p": 1, "r": 1}})
    new = results_from({"a": {"p": 1, "s": 99, "q": 20, "r": PENDING}})
    result = new.changes_from(old)
    assert result.summary.startswith("No regression, 1 improvement in 2 comparisons;")
    assert result.unmatched.to_numpy().tolist() == [
        ["configuration", "gone", "reference"],
        ["instance", "s", "new"],
    ]
    assert "Left out for a pending run: 1 comparison." in result.notes


def test_nothing_in_common_is_not_called_fine():
    result = changes({"p": 1}, {"q": 1})
    assert (result.compared, result.summary) == (0, "Nothing could be compared with the reference.")


def test_the_report_puts_regressions_first_and_escapes_names():
    result = changes({"<i>": [50, 50], "q": [1, 1]}, {"<i>": [5, 5], "q": [1, ERROR]})
    assert list(result.frame["new_outcome"]) == ["1 sat, 1 error", "sat"]
    assert str(result).startswith("1 regression (new error: 1), 1 improvement")
    assert "&lt;i&gt;" in result.to_html() and "<i>" not in result.to_html()


def test_differing_limits_and_hardware():
    with pytest.warns(AbcLabWarning, match="timeout is 60 s, and was 100 s"):
        changes([1], [1], new_limit=60)
    old = one_run(host="n1", cpu_model="EPYC")
    assert "hardware" not in str(one_run(host="n2", cpu_model="EPYC").changes_from(old).notes)
    with pytest.warns(AbcLabWarning, match="'Xeon' now"):
        one_run(host="n1", cpu_model="Xeon").changes_from(old)


def test_configurations_without_names_are_matched_by_position():
    old = results_from({"configuration 1": [10], "configuration 2": [50]})
    result = results_from({"b": [10], "a": [70]}).changes_from(old)
    assert list(result.frame["configuration"]) == ["a"]
    assert "by position they are 'b', 'a'" in str(result)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([10, T, 12], [10, T, T], "noise: new timeout"),
        ([10, T, 12, 12], [10, T], "noise: new timeout"),
        ([10, T, T], [10, T, 12], "noise: newly solved"),
        ([20, 50, 80], [20, 50, T], "noise: new timeout"),
        ([10, 11, 12], [T, T, T], "regression: new timeout"),
        ([10, 20, 30], [31, 40, 50], "noise: slower"),
        ([10, 11, 12], [20, 21, 22], "regression: slower"),
        ([10, ERROR, 10, 10], [10, ERROR], "noise: slower"),
        ([10, 10], [ERROR, PENDING], "regression: new error"),
        ([10, 10], [50, PENDING], ""),
    ],
)
def test_repetitions(old, new, expected):
    # Among other pairs, as in a benchmark.
    steady = [[1, 2, 3]] * 20
    result = changes([old, *steady], [new, *steady])
    assert found(result) == expected
    assert result.compared == 20 + bool(expected)


def with_costs(costs, **options):
    """Runs that time out with these costs, on one instance."""
    sheet = sheet_of({"a": [[T] * len(costs)]})
    return read_results(sheet.assign(objective=[cost and str(cost) for cost in costs]), **options)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([776], [1654], "regression: worse cost"),
        ([1654], [776], "improvement: better cost"),
        ([776], [790], ""),
        ([-100], [-90], "regression: worse cost"),
        ([776], [None], "regression: no solution"),
        ([None], [776], "improvement: first solution"),
        (["1 900"], ["2 5"], "regression: worse cost"),
        ([770, 776, 780], [1600, 1654, 1700], "regression: worse cost"),
        ([700, 800, 1200], [750, 1100, 1300], "noise: worse cost"),
    ],
)
def test_costs(old, new, expected):
    assert found(with_costs(new).changes_from(with_costs(old))) == expected


def test_costs_follow_the_direction_and_the_threshold():
    low, high = with_costs([776], maximize=True), with_costs([790])
    result = low.changes_from(high, min_cost_percent=1)
    assert found(result) == "regression: worse cost"
    assert "timeout, cost 790" in str(result) and "timeout, cost 776" in str(result)


@pytest.mark.parametrize(
    ("new", "disturbed", "expected"),
    [
        ([50], [True], "disturbed: slower"),
        ([T], [True], "disturbed: new timeout"),
        ([ERROR], [True], "regression: new error"),
        ([10, 10.2, 10.1, T], [False] * 3 + [True], "disturbed: new timeout"),
        ([50, 51, 52, 90], [False] * 3 + [True], "regression: slower"),
    ],
)
def test_a_disturbed_run_alone_raises_no_alarm(new, disturbed, expected):
    old = results_from({"a": [[10, 10.1, 10.2, 10.3][: len(new)]]})
    # No sheet can say that a run was disturbed, and no test can disturb one that exactly.
    frame = runs_of(results_from({"a": [new]})).frame.assign(disturbed=disturbed)
    result = find_changes(frame, runs_of(old).frame, ChangeRule())
    assert found(result) == expected
    assert ("1 disturbed" in result.summary) == expected.startswith("disturbed")


def test_a_doubling_of_one_steady_instance_shows_among_noisy_ones():
    random = np.random.default_rng(1)
    old, new = (list(20 * random.lognormal(0, 0.5, (30, 3))) for _ in range(2))
    result = changes([[20, 20.4, 21], *old], [[40, 41, 41.5], *new])
    assert list(result.frame.query("verdict == 'regression'")["instance"]) == ["i0"]
