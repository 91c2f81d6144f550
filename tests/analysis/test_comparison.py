from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import stats

from abc_lab.analysis import significance
from abc_lab.errors import UsageError
from tests.analysis.frames import ERROR, PENDING, T, results_from

X = [[10, 20, 30, 40, 50], [12, 30, 55, T, T], [60, T, T, T, T]]
Y = [[25, 45, 60, 70, T], [30, 80, T, T, T], [40, 70, 90, T, T]]

some_runs = st.lists(st.integers(1, 12) | st.just(T), min_size=1, max_size=6)
some_instances = st.lists(st.tuples(some_runs, some_runs), min_size=1, max_size=4)


def compare(x, y, limit=100.0, **options):
    return results_from({"x": x, "y": y}, limit).compare("x", "y", **options)


def test_the_worked_example():
    result = compare(X, Y)
    assert list(result.frame["pi"]) == approx([0.84, 0.66, 0.32])
    assert list(result.frame["r"]) == approx([-0.591864030, -0.298142397, 0.353009043], abs=5e-10)
    assert list(result.frame["variance"]) == approx(
        [0.055642680, 0.122609938, 0.127069864], abs=5e-10
    )
    assert (result.r, result.pi, result.z, result.p) == approx(
        (-0.178999128, 0.606666667, -0.927759383, 0.353532397), abs=5e-10
    )
    assert (result.test, result.kept, result.significant) == ("gehan", 3, False)
    assert result.p_across == approx(stats.ttest_1samp(result.frame["r"], 0).pvalue)
    assert result.winner is None and "on these 3 instances" in result.summary


def test_the_worked_example_in_permutation_form():
    # A wholly tied instance with single runs forces that form, and adds nothing to it.
    result = compare([*X, [7]], [*Y, [7]])
    assert (result.test, result.z) == ("permutation", approx(-0.930106753, abs=5e-10))


@pytest.mark.parametrize(
    ("x", "y", "p"),
    [
        ([5, 5, 5], [T, T, T], 2 / 20),
        ([5, 5], [5, 5], 1),
        ([1], [2, 3], 2 / 3),
        ([1, 2] + [T] * 8, [T] * 10, 9 / 19),
        ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10], 2 / 252),
        ([1, 2, 3, 4] + [T] * 96, [T] * 100, stats.fisher_exact([[4, 96], [0, 100]]).pvalue),
    ],
)
def test_p_is_exact_where_the_approximation_fails(x, y, p):
    result = compare([x], [y])
    assert (result.test, result.p) == ("permutation", approx(p))


def test_the_exact_p_of_several_instances_is_that_of_all_deals():
    x, y = [[1, 2, T], [3, 4], [2, 2]], [[5, T, T], [5, 6, 1], [2, 9]]
    total = np.zeros(1)
    for own, other in zip(x, y, strict=True):
        ranks = stats.rankdata([1000 if time == T else time for time in own + other])
        hands = combinations(range(len(ranks)), len(own))
        r = [np.corrcoef(ranks, np.isin(range(len(ranks)), hand))[0, 1] for hand in hands]
        total = np.add.outer(total, r).ravel()
    assert compare(x, y).p == approx(np.mean(np.abs(total) >= abs(total[0]) - 1e-9))


def test_single_runs_get_the_sign_test():
    result = compare([1] * 8 + [99, 5, 5, T], [2] * 8 + [T, 4, 5, T])
    assert (result.test, result.wins, result.losses, result.kept) == ("sign", 9, 1, 11)
    assert result.p == approx(stats.binomtest(9, 10).pvalue)
    assert result.summary.startswith("x is significantly faster than y")
    assert "x won on 9 instances and lost on 1" in result.summary


def test_the_sentence_follows_the_winner():
    result = compare([2] * 9 + [1], [1] * 9 + [2])
    assert result.winner == "y" and "y won on 9 instances and lost on 1" in result.summary
    assert compare([2] * 9 + [1], [1] * 9 + [2], alpha=0.01).winner is None


def test_the_sentence_gives_pi_for_the_side_that_it_speaks_of():
    summary = compare([[6, 7, 8, 9, 10]] * 3, [[1, 2, 3, 4, 5]] * 3).summary
    assert "y beats a run of x 100% of the time (π = 1.00 and r = -0.87 for y against x)" in summary
    nearly = compare([[6, 7, 8, 9, 10]] * 30, [[1, 2, 3, 4, 5]] * 29 + [[1, 2, 3, 4, 6.5]])
    assert "99% of the time (π = 0.99" in nearly.summary


@pytest.mark.parametrize("slowest", [5, 9.5, 45])
def test_three_instances_never_speak_for_others(slowest):
    result = compare([[1, 2, 3, 4, 5]] * 2 + [[1, 2, 3, 4, slowest]], [[6, 7, 8, 9, 10]] * 3)
    assert (result.p_across, result.significant, result.winner) == (0.25, False, None)
    assert result.summary.startswith("x was faster than y on these 3 instances")


def test_repeating_a_lucky_run_makes_no_winner():
    x, y = (
        [[1, 1.1, 1.2, 1.3, 1.4]] * 13 + [[9, 9.1, 9.2, 9.3, 9.4]] * 7,
        [[5, 5.1, 5.2, 5.3, 5.4]] * 20,
    )
    result = compare(x, y)
    assert result.p < 0.001 and result.p_across > 0.05
    assert (result.significant, result.winner, result.too_few_runs) == (False, None, False)
    assert result.summary.startswith("No significant difference")
    assert "across instances" in result.summary


def test_no_difference_is_not_reported_where_none_could_be_found():
    result = compare([1, 1, 1], [9, 9, 9])
    assert result.too_few_runs and "No significant" not in result.summary
    assert "on these 3 instances" in result.summary and "takes 6 instances" in result.summary
    assert "on the 1 of 3 instances that" in compare([1, 0.01, T], [9, 0.01, T]).summary


@given(st.lists(st.floats(-0.3, 0.9), min_size=2, max_size=12), st.floats(0, 1))
def test_a_worse_result_never_claims_more_of_other_instances(r, loss):
    r = np.array(r)
    worse = np.append(r[0] - loss, r[1:])
    before, after = (significance.across_instances(each, 0.05)[0] for each in (r, worse))
    if worse.sum() > 0 and after < 0.05:
        assert before <= after + 1e-12


def test_the_sign_flip_test_is_exact():
    r = np.array([0.5, 0.8, -0.1, 0.3, 0.7, 0.2, 0.6, 0.4])
    exact = stats.permutation_test([r], np.sum, permutation_type="samples").pvalue
    assert significance.across_instances(r, 0.05) == (approx(exact), "sign-flip test")


def test_nothing_kept_gives_no_p_and_says_why():
    result = compare([0.01, T], [0.02, T])
    assert (result.test, result.p, result.significant) == ("none", None, False)
    assert (result.dropped_fast, result.dropped_unsolved) == (1, 1)
    assert "lower min_time" in " ".join(result.notes)


def test_an_unsolved_run_counts_as_the_limit_for_min_time():
    assert compare([1], [T], min_time=5).kept == 1
    assert compare([1], [T], limit=4, min_time=5).kept == 0


def test_differing_limits_censor_at_the_lowest():
    result = compare([[10, T, T]], [[20, 150, 250]], limit={"x": 100, "y": 300})
    assert result.r == compare([[10, T, T]], [[20, T, T]]).r
    assert "time limits differ" in str(result)


def test_pending_runs_and_errors_are_reported():
    result = compare([[1, PENDING], [1, ERROR]], [[2, 2], [2, 3]])
    assert list(result.frame.index) == ["i1"]
    notes = " ".join(result.notes)
    assert "1 instance with a pending run ('i0')" in notes and "an error: 1 run under 'x'" in notes
    assert compare([PENDING], [1]).p is None


def test_it_says_when_z_and_pi_disagree():
    result = compare([[1, 2, 3, 4, 5], [2, T, T, T, T]], [[6, 7, 8, 9, 10], [1, 1, T, T, T]])
    assert "points the other way" not in " ".join(result.notes)
    slightly_slower = [[2, 4, 6, 8, 10]] * 7, [[1, 3, 5, 7, 9]] * 7
    result = compare([[1, 2, 3, 4, 5], *slightly_slower[0]], [[T] * 5, *slightly_slower[1]])
    assert result.z < 0 and result.pi < 0.5
    assert "points the other way" in " ".join(result.notes)


def test_convergence_uses_the_first_repetitions():
    steps = compare(X, Y).convergence()
    assert list(steps.index) == [1, 2, 3, 4, 5]
    assert steps.loc[3, "p"] == compare([x[:3] for x in X], [y[:3] for y in Y]).p
    assert steps.loc[5, "r_low"] < steps.loc[5, "r"] == compare(X, Y).r


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (("x", "yy"), {}, "Did you mean 'y'"),
        (("x", "x"), {}, "different names"),
        (("x", "y"), {"alpha": 5}, "between 0 and 1"),
        (("x", "y"), {"min_time": float("nan")}, "min_time"),
    ],
)
def test_bad_arguments(names, options, message):
    with pytest.raises(UsageError, match=message):
        results_from({"x": X, "y": Y}).compare(*names, **options)


def test_names_stay_text_in_html():
    html = results_from({"<b>": X, "y": Y}).compare("<b>", "y").to_html()
    assert "&lt;b&gt;" in html and "<b>" not in html


@settings(max_examples=25)
@given(some_runs, some_runs)
def test_the_statistics_equal_their_definitions(x, y):
    def correlation(ranks, labels):
        flat = ranks.std() == 0 or labels.std() == 0
        return 0 if flat else np.corrcoef(ranks, labels)[0, 1]

    row = compare([x], [y]).frame.iloc[0]
    ranks = stats.rankdata([1000 if time == T else time for time in x + y])
    labels = np.array([1] * len(x) + [-1] * len(y))
    if row["dropped"]:
        assert set(x + y) == {T}
        return
    w = np.sign(ranks[: len(x), None] - ranks[len(x) :]).mean()
    assert (row["pi"], row["r"]) == approx(((1 - w) / 2, correlation(ranks, labels)), abs=1e-12)
    if min(len(x), len(y)) > 1:
        without = [
            correlation(np.delete(ranks, j), np.delete(labels, j)) for j in range(len(ranks))
        ]
        assert row["variance"] == approx(np.var(without) * (len(ranks) - 1), abs=1e-12)


@settings(max_examples=25)
@given(some_instances)
def test_swapping_the_sides_negates_r_and_z(instances):
    x, y = zip(*instances, strict=True)
    forth, back = compare(x, y), compare(y, x)
    assert (forth.test, forth.kept) == (back.test, back.kept)
    if forth.kept:
        assert (-back.r, -back.z, 1 - back.pi, back.p) == approx(
            (forth.r, forth.z, forth.pi, forth.p), abs=1e-9
        )


@settings(max_examples=25)
@given(some_instances)
def test_a_monotone_change_of_the_times_changes_nothing(instances):
    def cubed(side):
        return [[time if time == T else time**3 + 1 for time in runs] for runs in side]

    x, y = zip(*instances, strict=True)
    before, after = compare(x, y), compare(cubed(x), cubed(y), limit=100**3 + 1)
    assert (before.r, before.z, before.pi, before.p) == (after.r, after.z, after.pi, after.p)


def test_a_verdict_says_how_many_instances_were_too_quick_to_count():
    results = results_from({"a": [0.2] * 6 + [0.09] * 40, "b": [0.21] * 6 + [0.01] * 40})
    assert (
        "leaving out 40 instances where both take under 0.1 s" in results.compare("a", "b").summary
    )
    assert "rests on 6 of 46 instances" in repr(results.rank())
