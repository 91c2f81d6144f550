import math
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abc_lab import Benchmark, read_results
from abc_lab.errors import BuilderError, UsageError
from tests import running
from tests.tables.support import LIMIT, dat_rows, results_of, run, table_of

TIMES = [run(f"g-{n}", "a", time) for n, time in enumerate([1.0, 2.0, 32.0])]


def only_row(table):
    [row] = table.frame.to_numpy().tolist()
    return row


def test_the_example_of_the_paper():
    paper = {
        "1-a": "0.04 0.10  1.21 1.00  0.51 0.40",
        "1-b": "1.64 0.90  5.23 2.20  0.20 0.20",
        "2-a": "6.44 2.40  3.53 1.30  1.12 5.00",
        "2-b": "7.70 2.80  6.11 3.30  8.32 7.20",
    }
    rows = [
        run(instance, solver, float(line.split()[2 * at]), memory=float(line.split()[2 * at + 1]))
        for instance, line in paper.items()
        for at, solver in enumerate(["minisat", "clasp", "manysat"])
    ]
    table = table_of(rows, "memory")
    assert [" ".join(row) for row in dat_rows(table.to_dat())] == [
        "1 2 0.84 0.50 3.22 1.60 0.36 0.30",
        "2 2 7.07 2.60 4.82 2.30 4.72 6.10",
    ]
    assert r"1 (2) & 0.84 & 0.50 & 3.22 & 1.60 & 0.36 & 0.30 \\" in table.to_latex()
    assert table.notes == []


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("mean", 35 / 3),
        ("sum", 35),
        ("min", 1),
        ("max", 32),
        ("median", 2),
        ("count", 3),
        ("geometric mean", 4),
        (statistics.stdev, statistics.stdev([1, 2, 32])),
    ],
)
def test_each_aggregation(how, expected):
    assert only_row(table_of(TIMES, aggregation={"time": how})) == [pytest.approx(expected)]


def test_one_name_leaves_the_timeouts_summed():
    rows = [*TIMES, run("g-slow", "a", status="timeout")]
    assert only_row(table_of(rows, aggregation="median")) == [17, 1]


def test_a_mapping_selects_orders_and_repeats_values():
    table = table_of(TIMES, aggregation="timeouts=sum, time=min, time=MAX")
    assert [value for _, value in table.frame.columns] == ["timeouts", "time_min", "time_max"]
    assert only_row(table) == [0, 1, 32]


def test_groups_and_configurations_keep_their_order():
    rows = [run(instance, name) for instance in ("z-1", "a-1", "z-2") for name in ("y", "b")]
    table = table_of(rows)
    assert table.counts.to_dict() == {"z": 2, "a": 1}
    assert list(table.frame.index) == ["z", "a"]
    assert list(table.frame.columns.unique("configuration")) == ["y", "b"]


def test_repetitions_are_averaged_before_the_group():
    rows = [run("g-1", "a", time, repetition=n) for n, time in enumerate([1.0, 2.0, 3.0], 1)]
    rows += [run("g-2", "a", 10.0), run("g-2", "a", status="timeout", repetition=2)]
    table = table_of(rows)
    assert only_row(table) == [(2 + 155) / 2, 0.5]
    assert "78.50 (0.50)" in str(table)


def test_the_totals_aggregate_instances_and_not_groups():
    table = table_of([*TIMES, run("total-1", "a", 5.0)], totals=True)
    assert table.frame["a", "time"].to_dict() == {"g": 35 / 3, "total": 5, "total (all)": 10}
    assert table.counts.tolist() == [3, 1, 4]


@pytest.mark.parametrize(
    ("facts", "sign", "cause"),
    [
        ({"status": "error"}, "*", "error"),
        ({"wrong": True}, "!", "wrong answer"),
        ({"answer": "unknown"}, "?", "without an answer"),
    ],
)
@pytest.mark.parametrize("builder", ["time", lambda run: {"time": run.wall_time}])
def test_a_quick_failure_is_charged_the_limit_and_marked(builder, facts, sign, cause):
    table = table_of([run("g-1", "a", 0.001, **facts), run("g-2", "a", 2.0, answer="sat")], builder)
    assert only_row(table)[0] == 151
    assert f"{sign}151.00" in str(table)
    [note] = [each for each in table.notes if each.startswith(sign)]
    assert cause in note
    assert "limit of 300 s: 1 run under 'a'" in note


def test_a_penalty_above_the_limit_stands():
    table = table_of([run("i", "a", status="timeout")], lambda each: {"time": 2 * each.time})
    assert only_row(table) == [2 * LIMIT]


def test_drop_leaves_the_instance_out_for_every_configuration():
    rows = [run("g-1", "a", status="error"), run("g-1", "b", 9.0)]
    rows += [run("g-2", "a", 2.0), run("g-2", "b", 3.0)]
    table = table_of(rows, on_error="drop")
    assert only_row(table) == [2, 0, 3, 0]
    [note] = table.notes
    assert "1 of 2 instances ('g-1')" in note
    with pytest.raises(UsageError, match="Did you mean 'drop'"):
        table_of(rows, on_error="dorp")


def test_a_pending_run_takes_its_instance_out_and_an_emptied_group_is_named():
    rows = [run("g-1", "a"), run("g-1", "b"), run("h-1", "a", status="error")]
    table = table_of([*rows, run("h-1", "b", status="pending")])
    assert list(table.frame.index) == ["g"]
    assert ["pending" in table.notes[0], "'h'" in table.notes[1]] == [True, True]
    assert "*" not in str(table)


@pytest.mark.parametrize("builder", ["time", lambda run: {"time": 1}])
@pytest.mark.parametrize("aggregation", [None, {"time": "max"}, {"time": max}, lambda g: g.mean()])
def test_a_table_before_any_run_has_ended(builder, aggregation):
    table = table_of([run("i", "a", status="pending")], builder, aggregation, totals=True)
    assert len(table.frame) == 0
    for text in (repr(table), table._repr_html_(), table.to_latex(bold_best=True), table.to_dat()):
        assert "pending" in text


def test_gaps_say_k_of_n_and_never_become_zero():
    rows = [run("g-1", "a", n="4"), run("g-2", "a"), run("h-1", "a")]
    table = table_of(rows, "n", "sum")
    assert table.frame["a", "n"]["g"] == 4
    assert math.isnan(table.frame["a", "n"]["h"])
    assert "1 of 3 runs" in table.notes[0]
    for text in (str(table), table.to_html(), table.to_latex(), table.to_csv(), table.to_dat()):
        assert "1 of 2" in text
    assert dat_rows(table.to_dat())[1] == ["h", "1", "???"]


def test_a_gap_among_repetitions_is_said_too():
    rows = [run("i", "a", n="4"), run("i", "a", repetition=2)]
    assert "[1 of 2] 4" in str(table_of(rows, "n"))


def test_values_of_stopped_runs_are_said_to_be_partial():
    rows = [run("i", "a", status="timeout", n="4")]
    assert "as far as they got" in table_of(rows, ["time", "n"]).notes[0]
    assert len(table_of(rows, ["time", "n"], {"time": "mean"}).notes) == 1


def test_text_is_never_averaged():
    rows = [run("g-1", "a", n="5"), run("g-2", "a", n="1,234")]
    table = table_of(rows, ["time", "n"])
    assert "'1,234' for 'g-2' under 'a'" in table.notes[0]
    assert ("a", "n") not in table.frame
    with pytest.raises(BuilderError, match="'1,234' for 'g-2'"):
        table_of(rows, "n", {"n": "mean"})
    assert only_row(table_of(rows, "n", {"n": ["count", "|".join]})) == [2, "5|1,234"]


def test_the_instance_table_lists_repetitions_whose_text_differs():
    rows = [run("i", "a", n=text, repetition=n) for n, text in enumerate("xyx", 1)]
    assert results_of(rows, ["time", "n"]).instance_table().loc["i"].tolist() == [1, 0, "x / y"]


def test_the_geometric_mean_of_zero_is_explained_and_of_negatives_refused():
    table = table_of([run("g-1", "a", 0.0), run("g-2", "a")], aggregation="geomean")
    assert only_row(table)[0] == 0
    assert "is 0 for some instances" in table.notes[0]
    with pytest.raises(BuilderError, match="negative"):
        table_of([run("i", "a", n="-1")], "n", "geomean")


def test_a_number_beyond_a_float_is_said_to_be_inexact():
    assert "15 digits" in table_of([run("i", "a", objective=str(2**60 + 1))], "cost").notes[0]


def test_one_function_over_all_rows_of_a_group():
    def speedup(rows):
        return {("b", "speedup"): rows["a", "time"].sum() / rows["b", "time"].sum()}

    rows = [run("g-1", "a", 6.0), run("g-1", "b", 2.0)]
    rows += [run("h-1", "a", 30.0), run("h-1", "b", status="error")]
    table = table_of(rows, aggregation=speedup, totals=True)
    assert table.frame["b", "speedup"].tolist() == [3, 0.1, 36 / 302]
    assert "*0.10" in str(table)
    for same in (lambda rows: rows.max(), lambda rows: rows.max().tolist()):
        assert table_of(rows, aggregation=same).frame.equals(table_of(rows, "time", "max").frame)


@pytest.mark.parametrize(
    ("aggregation", "message"),
    [
        (lambda rows: 1 / 0, "group 'g': ZeroDivisionError"),
        (lambda rows: [1], "1 cell for 2 columns"),
        (lambda rows: {}, "no cell"),
        ({"time": lambda times: times}, "'time' under 'a' in group 'g'"),
    ],
)
def test_an_aggregation_that_fails_names_the_group(aggregation, message):
    with pytest.raises(BuilderError, match=message):
        table_of(TIMES, aggregation=aggregation)


@pytest.mark.parametrize(
    ("spec", "message"),
    [("meen", "Did you mean 'mean'"), ("time=", "VALUE=NAME"), ({}, "empty"), (3, "no aggreg")],
)
def test_a_bad_aggregation_is_refused_early(spec, message):
    with pytest.raises(UsageError, match=message):
        Benchmark([1], "echo", aggregation=spec)


def test_an_unknown_value_is_refused():
    with pytest.raises(UsageError, match="Did you mean 'timeouts'"):
        table_of(TIMES, aggregation={"timeout": "sum"})


@pytest.mark.parametrize("spec", ["Median", "time=max,timeouts=sum", {"time": ["min", "avg"]}])
def test_a_folder_keeps_the_aggregation(spec, workdir):
    results = running.run([1, 2, 3], "echo", aggregation=spec, group_by=None).results()
    assert read_results("out").aggregate().frame.equals(results.aggregate(spec).frame)


OUTCOMES = st.tuples(
    st.sampled_from(["ok", "ok", "ok", "timeout", "memout", "error", "pending"]),
    st.floats(0, 299),
)
REPETITIONS = st.lists(OUTCOMES, min_size=1, max_size=2)
INSTANCES = st.lists(st.tuples(st.sampled_from("gh"), REPETITIONS, REPETITIONS), min_size=1)


@settings(max_examples=25)
@given(INSTANCES, st.sampled_from(["charge", "drop"]), st.randoms())
def test_the_default_table_equals_its_definition(instances, on_error, random):
    rows, kept = [], {}
    barred = {"pending", "error"} if on_error == "drop" else {"pending"}
    for number, (group, *outcomes) in enumerate(instances):
        pairs = list(zip("ab", outcomes, strict=True))
        for name, each in pairs:
            rows += [
                run(f"{group}-{number}", name, time, status, repetition=nth)
                for nth, (status, time) in enumerate(each, 1)
            ]
        if not any(status in barred for each in outcomes for status, _ in each):
            for name, each in pairs:
                kept.setdefault((group, name), []).append(each)
    random.shuffle(rows)
    frame = table_of(rows, on_error=on_error).frame
    assert set(frame.index) == {group for group, _ in kept}
    for (group, name), cells in kept.items():
        times = [statistics.fmean(t if s == "ok" else LIMIT for s, t in each) for each in cells]
        stops = [statistics.fmean(s.endswith("out") for s, _ in each) for each in cells]
        assert frame.loc[group, name].tolist() == pytest.approx(
            [statistics.fmean(times), sum(stops)]
        )
