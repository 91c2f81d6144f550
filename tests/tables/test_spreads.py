import math
import statistics

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from abc_lab import Paper, Table, read_results
from abc_lab.errors import UsageError
from tests.tables.support import run, table_of

SIX = [1.0, 1.2, 1.1, 1.4, 0.9, 1.6]


def repeated(instance, configuration, times):
    return [run(instance, configuration, time, repetition=n) for n, time in enumerate(times, 1)]


def bounds(table, configuration="a", value="time"):
    return [table.frame[configuration, f"{value}_{end}"].iloc[0] for end in ("low", "high")]


def test_each_spread_of_one_instance():
    rows, mean, sd = repeated("i", "a", SIX), statistics.mean(SIX), statistics.stdev(SIX)
    textbook = stats.t.interval(0.95, 5, mean, sd / math.sqrt(6))
    assert bounds(table_of(rows, spread="ci")) == pytest.approx(textbook)
    assert bounds(table_of(rows, spread="sd")) == pytest.approx([mean - sd, mean + sd])
    assert bounds(table_of(rows, spread="range")) == [0.9, 1.6]
    assert "1.20 ± 0.27 (0)" in str(table_of(rows, spread="ci"))
    assert "1.20 [0.90, 1.60] (0)" in str(table_of(rows, spread="range"))
    assert r"1.20 $\pm$ 0.26 (0)" in table_of(rows, spread="sd").to_latex()
    assert "over 6 repetitions" in table_of(rows, spread="ci").notes[0]


def test_a_group_varies_as_its_mean_does_and_not_as_its_instances_do():
    rows = repeated("g-1", "a", [1.0, 3.0]) + repeated("g-2", "a", [100.0, 104.0])
    assert bounds(table_of(rows, spread="range")) == [50.5, 53.5]


def test_an_extreme_over_averaged_repetitions_is_remarked():
    [note] = table_of(repeated("i", "a", SIX), aggregation={"time": ["min", "max"]}).notes
    assert "averaged first" in note
    assert "spread=" in note


def test_without_repetitions_there_is_no_spread_and_a_note():
    table = table_of([run("i", "a", 2.0)], spread="ci")
    assert np.isnan(bounds(table)).all()
    assert "2.00 (0)" in str(table)
    assert "ran once" in table.notes[0]
    uneven = table_of(repeated("g-1", "a", SIX) + repeated("g-2", "a", SIX[:2]), spread="sd")
    assert np.isnan(bounds(uneven)).all()
    assert "no spread unless" in uneven.notes[-1]


def test_a_speedup_is_the_ratio_of_the_cells_and_keeps_the_charges_of_its_baseline():
    rows = [run("g-1", "a", status="timeout"), run("g-2", "a", 20.0)]
    rows += [run("g-1", "b", 30.0), run("g-2", "b", 10.0)]
    table = table_of(rows, baseline="a")
    assert table.frame.xs("speedup", axis=1, level=1).iloc[0].tolist() == [1, 8]
    assert "charges included" in table.notes[-1]
    assert "under 'a'" in table.select("b").notes[0]
    assert table.select("b:time").notes == []
    assert table_of(rows, "solved,par2", baseline="a").frame["b", "speedup"].iloc[0] == 15.5


def test_spreads_survive_editing_and_storing():
    rows = repeated("i", "a", SIX) + repeated("i", "b", [time / 2 for time in SIX])
    table = table_of(rows, spread="ci", baseline="a", totals=True)
    assert str(Table.from_json(table.to_json())) == str(table)
    assert "0.60 ± 0.14" in str(table.select("time").rename({"time": "t"}).transpose())
    assert "2.00 [2.00, 2.00]" in str(table)
    assert "b:time_low" in table.to_csv()


@pytest.mark.parametrize(
    ("builder", "options", "message"),
    [
        ("time", {"spread": "std"}, "Did you mean 'sd'"),
        ("time", {"baseline": "A1"}, "Unknown baseline"),
        ("solved", {"baseline": "a"}, "time or par2"),
        ("time", {"spread": "ci", "aggregation": lambda rows: rows.mean()}, "by name"),
        (["time", lambda run: {"speedup": 1}], {"baseline": "a"}, "gives 'speedup'"),
    ],
)
def test_what_cannot_be_had_is_refused(builder, options, message):
    with pytest.raises(UsageError, match=message):
        table_of([run("i", "a")], builder, **options)


def coverage(table, configuration, value, truth):
    low, high = (table.frame[configuration, f"{value}_{end}"] for end in ("low", "high"))
    return ((low <= truth) & (truth <= high)).mean()


@pytest.mark.parametrize(
    ("how", "repetitions"), [("mean", (3, 3)), ("geomean", (5, 5)), ("mean", (4, 7))]
)
def test_the_intervals_over_repetitions_cover_95_percent(how, repetitions):
    """Each group is one trial, with noise of 10% on every run."""
    random, sizes = np.random.default_rng(1), np.array([1.0, 5.0, 20.0])
    rows = [
        each
        for trial in range(1500)
        for at, size in enumerate(sizes)
        for name, factor, count in zip("ab", (1, 0.5), repetitions, strict=True)
        for each in repeated(
            f"{trial}-{at}", name, size * factor * random.lognormal(-0.005, 0.1, count)
        )
    ]
    table = table_of(rows, aggregation=how, spread="ci", baseline="a")
    truth = sizes.mean() if how == "mean" else stats.gmean(sizes)
    assert 0.93 <= coverage(table, "a", "time", truth) <= 0.97
    assert 0.93 <= coverage(table, "b", "speedup", 2) <= 0.97


@pytest.mark.parametrize(("how", "truth"), [("mean", 2 * math.exp(-0.045)), ("geomean", 2)])
def test_the_interval_over_instances_covers_95_percent(how, truth):
    random = np.random.default_rng(1)
    rows = []
    for trial in range(1000):
        for at, time in enumerate(random.lognormal(0, 0.7, 20)):
            rows.append(run(f"{trial}-{at}", "a", time))
            rows.append(run(f"{trial}-{at}", "b", time / 2 * random.lognormal(0, 0.3)))
    table = table_of(rows, aggregation=how, baseline="a")
    assert 0.93 <= coverage(table, "b", "speedup", truth) <= 0.97


def sgm(times):
    return stats.gmean(np.add(times, 10)) - 10


def test_the_shifted_geometric_mean_charges_the_limit_and_gives_speedups():
    old, new = [0.0, 2.0, 50.0, 90.0, 7.0, 300.0], [0.5, 1.0, 20.0, 30.0, 3.0, 100.0]
    rows = [run(f"g-{at}", "none", time) for at, time in enumerate(old[:-1])]
    rows += [run("g-5", "none", 301.0, status="timeout")]
    rows += [run(f"g-{at}", "new", time) for at, time in enumerate(new)]
    table = read_results(
        pd.DataFrame(rows)[["instance", "group", "configuration", "status", "wall_time"]], 300
    ).aggregate("sgm", baseline="none")
    row = table.frame.iloc[0]
    assert row["none"][["time", "timeouts"]].tolist() == pytest.approx([sgm(old), 1])
    assert row["new", "speedup"] == pytest.approx(sgm(old) / sgm(new))
    assert row["new", "speedup_low"] < row["new", "speedup"] < row["new", "speedup_high"]
    assert "shifted geometric mean (shift 10) of time" in table.to_text(notes="full")


def test_the_interval_of_a_ratio_of_shifted_means_covers_95_percent():
    random = np.random.default_rng(1)
    old = random.lognormal(2, 1, (600, 20))
    new = old / 2 * random.lognormal(0, 0.3, old.shape)
    rows = [
        run(f"{trial}-{at}", name, time)
        for name, times in (("a", old), ("b", new))
        for (trial, at), time in np.ndenumerate(times)
    ]
    table = table_of(rows, aggregation="sgm", baseline="a")
    assert 0.92 <= coverage(table, "b", "speedup", sgm(old.ravel()) / sgm(new.ravel())) <= 0.97


def test_a_few_instances_give_a_speedup_no_interval():
    rows = [run(f"g-{at}", name, at + len(name)) for at in range(5) for name in ("a", "slow")]
    table = table_of(rows, baseline="slow")
    assert table.frame["a"].iloc[0].isna().tolist() == [False, False, False, True, True]


def test_a_baseline_may_be_named_none(tmp_path):
    rows = [f"i{at},{each},{time}" for at in range(3) for each, time in (("none", 4), ("new", 2))]
    (tmp_path / "runs.csv").write_text("\n".join(["instance,configuration,time", *rows]))
    results = read_results(tmp_path / "runs.csv", 60)
    assert set(results.aggregate(baseline="none").frame["new", "speedup"]) == {2}
    Paper(results, baseline="none").save(tmp_path)
    assert "{baseline}{none}" in (tmp_path / "numbers.tex").read_text()
