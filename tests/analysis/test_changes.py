import numpy as np
import pytest

from abc_lab.analysis.changes import (
    ChangeRule,
    find_changes,
    hardware_differences,
    limit_differences,
)
from abc_lab.errors import UsageError
from tests.analysis.frames import ERROR, MEMOUT, PENDING, T, complete, run_frame


def changes(old, new, old_limit=100.0, new_limit=100.0, **rule):
    frames = run_frame({"a": new}, new_limit), run_frame({"a": old}, old_limit)
    return find_changes(*frames, ChangeRule(**rule))


def found(result):
    return "; ".join(result.frame["verdict"] + ": " + result.frame["change"])


def one_run(**columns):
    return complete(run_frame({"a": [1]}).assign(**columns))


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (50, 60, "regression: slower"),
        (50, 55, "noise: slower"),
        (3.2, 8.2, "regression: slower"),
        (0, 5, "regression: slower"),
        (1, 5.9, ""),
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
    assert changes([1], [2], min_seconds=0.5).regressed
    assert not changes([50], [60], min_percent=25).regressed
    result = changes([1, 50, 60], [3, 70, T], function=lambda old, new: new > 2 * old)
    assert found(result) == "regression: slower; borderline: new timeout"
    with pytest.raises(UsageError, match=r"rule\(1, 3\) returned None"):
        changes([1], [3], function=lambda old, new: None)
    with pytest.raises(UsageError, match="min_seconds"):
        ChangeRule(min_seconds=-1)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({}, {"answer": "unsat"}, "regression: changed answer"),
        ({}, {"answer": "optimum"}, ""),
        ({}, {"answer": "unknown", "solved": False}, "regression: no longer solved"),
        ({}, {"wrong": True, "solved": False}, "regression: wrong answer"),
        ({"wrong": True, "solved": False}, {"answer": "unsat"}, "improvement: wrong answer gone"),
        ({}, {"answer": None}, ""),
        ({"answer_value": "7"}, {"answer_value": "8"}, "regression: changed answer"),
        ({"answer_value": "7"}, {"answer_value": "7.0"}, ""),
        ({}, {"answer": None, "stdout_lines": 0}, "regression: changed answer"),
        (
            {"answer": "optimum", "objective": "7"},
            {"answer": "optimum", "objective": "8"},
            "regression: changed answer",
        ),
    ],
)
def test_answers(old, new, expected):
    assert found(find_changes(one_run(**new), one_run(**old), ChangeRule())) == expected


def test_matching_is_by_name_and_the_rest_is_listed():
    old = run_frame({"gone": {"p": 1, "q": 1, "r": 1}, "a": {"q": 50, "p": 1, "r": 1}})
    new = run_frame({"a": {"p": 1, "s": 99, "q": 20, "r": PENDING}})
    result = find_changes(new, old, ChangeRule())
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
    (note,) = limit_differences(
        {"timeout": 60, "memory_limit": None, "cpus": 1}, {"memory_limit": 8}
    )
    assert "memory_limit is none, and was 8 MiB" in note
    assert hardware_differences(one_run(host="n1"), one_run(host="n2")) == []
    assert "'Xeon' now" in hardware_differences(one_run(cpu_model="Xeon"), one_run())[0]


def test_configurations_without_names_are_matched_by_position():
    old = run_frame({"configuration 1": [10], "configuration 2": [50]})
    result = find_changes(run_frame({"b": [10], "a": [70]}), old, ChangeRule())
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


def with_costs(costs, **columns):
    """Runs that time out with these costs, on one instance."""
    frame = run_frame({"a": [[T] * len(costs)]})
    return complete(frame.assign(objective=[cost and str(cost) for cost in costs], **columns))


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
    assert found(find_changes(with_costs(new), with_costs(old), ChangeRule())) == expected


def test_costs_follow_the_direction_and_the_threshold():
    low, high = with_costs([776]), with_costs([790])
    result = find_changes(low.assign(maximize=True), high, ChangeRule(min_cost_percent=1))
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
    old = run_frame({"a": [[10, 10.1, 10.2, 10.3][: len(new)]]})
    result = find_changes(run_frame({"a": [new]}).assign(disturbed=disturbed), old, ChangeRule())
    assert found(result) == expected
    assert ("1 disturbed" in result.summary) == expected.startswith("disturbed")


def test_a_doubling_of_one_steady_instance_shows_among_noisy_ones():
    random = np.random.default_rng(1)
    old, new = (list(20 * random.lognormal(0, 0.5, (30, 3))) for _ in range(2))
    result = changes([[20, 20.4, 21], *old], [[40, 41, 41.5], *new])
    assert list(result.frame.query("verdict == 'regression'")["instance"]) == ["i0"]
