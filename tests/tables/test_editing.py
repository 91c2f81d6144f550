import math

import pytest

from abc_lab.errors import UsageError
from tests.tables.support import run, table_of


def table(name, groups, configurations="ab", time=1.0, **options):
    rows = [
        run(f"{group}-{n}", configuration, time + at)
        for n, group in enumerate(groups)
        for at, configuration in enumerate(configurations)
    ]
    return table_of(rows, name=name, **options)


def labels(edited):
    return [":".join(label) for label in edited.frame.columns]


FAULTY = table_of([run("5-1", "a", 2.0), run("5-1", "b", status="error")], name="faulty")


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ((3, 4, 1, 1), ["b:time", "b:timeouts", "a:time", "a:time"]),
        (("b", "a"), ["b:time", "b:timeouts", "a:time", "a:timeouts"]),
        (("timeouts", "time"), ["a:timeouts", "a:time", "b:timeouts", "b:time"]),
        ((("b", "time"), "a:timeouts", "1"), ["b:time", "a:timeouts", "a:time"]),
        (([2, 1],), ["a:timeouts", "a:time"]),
    ],
)
def test_select_reorders_and_repeats(columns, expected):
    assert labels(FAULTY.select(*columns)) == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [((0,), "from 1 to 4"), ((5,), "from 1 to 4"), (("tiem",), "mean 'time'"), ((), "at least")],
)
def test_select_refuses_what_is_not_there(columns, message):
    with pytest.raises(UsageError, match=message):
        FAULTY.select(*columns)


def test_a_name_that_is_also_a_number_is_not_guessed():
    threads = table("threads", ["g"], ["2", "16"])
    assert labels(threads.select("16", 1)) == ["16:time", "16:timeouts", "2:time"]
    with pytest.raises(UsageError, match="both a name and a column's number"):
        threads.select("2")


def test_marks_and_notes_follow_their_cells():
    edited = FAULTY.select("b", "a").rename({"b": "B", "timeouts": "t/o"}, groups={"5": "small"})
    assert "small (1)   *300.00 (0)   2.00 (0)" in str(edited)
    assert edited.notes[0].endswith("under 'B'.")
    assert labels(FAULTY)[0] == "a:time"


def test_rename_refuses_unknown_names_and_collisions():
    with pytest.raises(UsageError, match="Unknown column 'c'"):
        FAULTY.rename({"c": "d"})
    with pytest.raises(UsageError, match="one name"):
        FAULTY.rename({"a": "b"})
    with pytest.raises(UsageError, match="colon"):
        FAULTY.rename({"time": "t:s"})
    assert labels(FAULTY.rename({"a": "b", "b": "a"}))[0] == "b:time"


def test_join_matches_groups_by_name_and_reports_those_that_one_lacks():
    joined = table("old", [5, 100], "x").join(table("new", [5, 20], "y", time=7.0))
    assert list(joined.frame.index) == ["5", "20", "100"]
    assert joined.frame.loc["5"].tolist() == [1, 0, 7, 0]
    assert math.isnan(joined.frame.loc["20", ("x", "time")])
    assert joined.notes == [
        "'old' lacks 1 group that another has: '20'.",
        "'new' lacks 1 group that another has: '100'.",
    ]
    assert "20 (1)        n/a   7.00 (0)" in str(joined)


def test_join_tells_like_configurations_apart_and_keeps_marks():
    joined = table("old", ["9", "5"]).join(FAULTY)
    assert list(joined.frame.columns.unique(0)) == [
        "old / a",
        "old / b",
        "faulty / a",
        "faulty / b",
    ]
    assert joined.format_rows("${group} ${7}") == "9 n/a\n5 *300.00\n"
    assert labels(FAULTY.join(FAULTY))[0] == "faulty 1 / a:time"
    assert labels(FAULTY.join(FAULTY, names=["x", "y"]))[-1] == "y / b:timeouts"
    with pytest.raises(UsageError, match="2 different names"):
        FAULTY.join(FAULTY, names=["x"])
    with pytest.raises(UsageError, match="aggregate"):
        FAULTY.join(FAULTY.frame)


def test_join_says_when_groups_differ_in_size():
    [note] = table("old", [5, 5]).join(table("new", [5])).notes
    assert "2 in 'old', 1 in 'new'" in note


def test_join_keeps_totals_only_over_the_same_groups():
    old = table("old", [5, 20], totals=True)
    assert list(old.join(table("new", [20, 5], totals=True)).frame.index) == ["5", "20", "total"]
    joined = old.join(table("new", [5], totals=True))
    assert list(joined.frame.index) == ["5", "20"]
    assert "totals are left out" in " ".join(joined.notes)


def test_join_shows_how_each_side_was_aggregated():
    text = str(table("old", [5]).join(table("new", [5], aggregation="median")))
    assert "median time" in text.splitlines()[3]


def test_stack_matches_columns_by_name():
    stacked = table("sat", ["x"], "bc", time=7.0).stack(FAULTY)
    assert stacked.format_rows("${group} ${count} ${a:time} ${b:time}").splitlines() == [
        "x 1 n/a 7.00",
        "5 1 2.00 *300.00",
    ]
    assert "'sat' lacks columns" in " ".join(stacked.notes)


def test_stack_tells_like_groups_apart_and_refuses_to_mix_aggregations():
    assert list(table("old", [5]).stack(FAULTY).frame.index) == ["old / 5", "faulty / 5"]
    with pytest.raises(UsageError, match="by median in one table and by mean"):
        table("old", [5], aggregation="median").stack(FAULTY)


def test_a_row_pattern():
    edited = FAULTY.rename(groups={"5": "a_${1}"})
    pattern = r"\emph{${group}} & $${1}$ & ${3} (${4}) \\"
    assert edited.format_rows(pattern, digits=1) == "\\emph{a_${1}} & $2.0$ & *300.0 (0) \\\\\n"
    assert edited.format_rows("${group}", latex=True) == "a\\_\\$\\{1\\}\n"
    with pytest.raises(UsageError, match="single quotes"):
        FAULTY.format_rows(" & ")
    with pytest.raises(UsageError, match="means 2 columns"):
        FAULTY.format_rows("${time}")
