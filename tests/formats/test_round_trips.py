"""Our own exports read back unchanged, and others' files give their published tables."""

import re

import pandas as pd
import pytest

from abc_lab import Benchmark, read_results
from abc_lab.errors import FormatError
from abc_lab.report.tables.export import save_frame
from tests.support import shared_data

SOLVER = 'case INST in 007) echo SAT;; NA) exit 3;; slow) exec sleep 30;; *) echo "UNSAT";; esac'


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    benchmark = Benchmark(
        instances={"=first": ["007", "NA"], "1,5": ["=1+1", "slow"]},
        configurations={"-n 1": "", '\'=a:b; "c"': ""},
        combine=f"CONF {SOLVER}".replace("SAT", "SATISFIABLE"),
        timeout=1.5,
    )
    experiment = benchmark.submit(tmp_path_factory.mktemp("runs") / "odd", workers=2)
    experiment.wait()
    return experiment


def length(run):
    return {"length": len(run.stdout) or None, "word": run.stdout.strip()}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
@pytest.mark.parametrize("builder", ["time", "memory", "cost", length])
def test_runs(experiment, tmp_path, suffix, builder):
    results = experiment.results(builder)
    save_frame(results.runs, tmp_path / f"runs.{suffix}")
    again = read_results(tmp_path / f"runs.{suffix}")
    pd.testing.assert_frame_equal(again.runs, results.runs)
    pd.testing.assert_frame_equal(again.aggregate().frame, results.aggregate().frame)
    pd.testing.assert_frame_equal(again.scores(), results.scores())


def test_runs_under_a_lower_timeout(experiment, tmp_path):
    save_frame(experiment.results("stdout_lines").runs, tmp_path / "runs.csv")
    for timeout in (1, 0.00001):
        pd.testing.assert_frame_equal(
            read_results(tmp_path / "runs.csv", timeout).aggregate().frame,
            experiment.results("stdout_lines", timeout=timeout).aggregate().frame,
        )


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_the_instance_table(experiment, tmp_path, suffix):
    table = experiment.results().instance_table()
    save_frame(table, tmp_path / f"instances.{suffix}")
    again = read_results(tmp_path / f"instances.{suffix}")
    pd.testing.assert_frame_equal(again.instance_table(), table)
    statuses = again.runs.set_index("instance")["status"].to_dict()
    assert statuses == {"007": "ok", "NA": "error", "=1+1": "ok", "slow": "timeout"}


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "json"])
def test_the_table(experiment, tmp_path, suffix):
    table = experiment.results().aggregate(totals=True)
    table.save(tmp_path / f"table.{suffix}")
    again = read_results(tmp_path / f"table.{suffix}").aggregate()
    pd.testing.assert_frame_equal(again.frame, table.frame)
    assert (again.counts.tolist(), again.has_totals) == ([2, 2, 4], True)


@pytest.mark.parametrize("builder", ["time", "stdout_lines"])
def test_the_dat_table(experiment, tmp_path, builder):
    table = experiment.results(builder).aggregate()
    table.save(tmp_path / "table.dat")
    again = read_results(tmp_path / "table.dat")
    assert (again.aggregate().to_dat(), again.timeout) == (table.to_dat(), 1.5)
    with pytest.raises(FormatError, match=r"limit of 1\.5 s"):
        read_results(tmp_path / "table.dat", timeout=1)


def test_further_columns_of_a_sheet_are_values_on_request(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("instance,solver,time,conflicts\na_1,x,1,10\nb_1,x,3,30\nc_1,x,99,7\n")
    results = read_results(path, timeout=5)
    assert results.aggregate().frame.to_numpy().tolist() == [[3, 1]]
    assert results.aggregate({"conflicts": "max"}).frame.to_numpy().tolist() == [[30]]


def test_abc_instances_give_the_tables_that_abc_made():
    def rows(text):
        return [line.split() for line in text.splitlines() if line.strip() and line[0] != "#"]

    def cells(text):
        lines = (re.sub(r"\\phantom\{\w*\}|[~\s]", "", line) for line in text.splitlines())
        return [line for line in lines if re.match(r"\d+\(", line)]

    results = read_results(shared_data("abc/allout.dat"))
    table = results.aggregate()
    assert rows(table.to_dat()) == rows(shared_data("abc/coloring.dat").read_text())
    expected = cells(shared_data("abc/coloring.tex").read_text())
    assert (cells(table.to_latex("standard")), len(expected)) == (expected, 4)
    changes = results.changes_from(read_results(shared_data("abc/coloring.dat")))
    assert changes.compared and not changes.regressed


@pytest.mark.parametrize("time", ["", ",time"])
def test_saved_runs_keep_their_exact_costs(tmp_path, time):
    rows = [f"a,{name},{2**53 + n}{time and ',1'}" for n, name in enumerate("xy")]
    (tmp_path / "r.csv").write_text("\n".join([f"instance,solver,cost{time}", *rows]))
    results = read_results(tmp_path / "r.csv", timeout=5)
    results.save(tmp_path)
    best = read_results(tmp_path / "runs.csv").quality()["best"]
    assert best.to_dict() == results.quality()["best"].to_dict() == {"x": 1, "y": 0}


def test_an_instance_without_a_solution_counts_in_either_layout_of_costs(tmp_path):
    (tmp_path / "wide.csv").write_text("instance,A cost,B cost\nw1,1,3\nw2,,\n")
    (tmp_path / "long.csv").write_text("instance,solver,cost\nw1,A,1\nw1,B,3\nw2,A,\nw2,B,\n")
    for name in ("wide.csv", "long.csv"):
        assert read_results(tmp_path / name).quality()["score"].tolist() == [0.5, 0.25]


def test_an_empty_column_named_checked_does_not_make_a_sheet_ours(tmp_path):
    header = "instance,configuration,status,solved,wall_time,checked,correct"
    (tmp_path / "r.csv").write_text(f"{header}\na,x,ok,True,1,,False\na,y,ok,True,2,,True\n")
    assert read_results(tmp_path / "r.csv", 60).runs["solved"].tolist() == [False, True]


def test_a_file_of_costs_gets_no_limit_and_leaves_the_charge_for_a_crash_beside_it(tmp_path):
    (tmp_path / "costs.csv").write_text("instance,solver,cost\na,x,3\n")
    costs = read_results(tmp_path / "costs.csv")
    costs.save(tmp_path)
    for results in (costs, read_results(tmp_path / "runs.csv")):
        assert results.runs["limit"].isna().all()
    (tmp_path / "timed.csv").write_text("instance,solver,status,time,limit\na,y,error,0.1,60\n")
    merged = read_results([tmp_path / "costs.csv", tmp_path / "timed.csv"])
    assert merged.runs["limit"].fillna(0).tolist() == [0, 60]
    table = merged.reread(lambda run: {"time": run.wall_time}).aggregate().frame
    assert table["y", "time"].tolist() == [60]


def test_a_builder_s_objective_stays_a_value(experiment, tmp_path):
    results = experiment.results(lambda run: {"objective": 7})
    results.save(tmp_path)
    pd.testing.assert_frame_equal(read_results(tmp_path / "runs.csv").runs, results.runs)


@pytest.mark.parametrize("name", ["runs.csv", "instances.csv", "table.csv", "table.dat"])
def test_exports_state_their_clock_and_limit(tmp_path, name):
    runs = pd.DataFrame({"instance": ["a"], "solver": "x", "wall_time": 0.31, "cpu_time": 0.004})
    results = read_results(runs, 7, clock="cpu", output_builder="memory")
    results.save(tmp_path)
    again = read_results(tmp_path / name)
    assert again.timeout == 7
    assert again.aggregate().to_csv().endswith(",cpu,7\n")
    assert name.startswith("table") or again.scores().loc["x", "par"] == 0.004


def test_runs_that_state_no_clock_show_it_by_their_times():
    runs = pd.DataFrame({"instance": ["a"], "solver": "x", "wall_time": 0.31, "cpu_time": 0.004})
    rounded = read_results(runs, 7, clock="cpu").runs.assign(time=0.0041)
    assert read_results(rounded).scores().loc["x", "par"] == 0.004
