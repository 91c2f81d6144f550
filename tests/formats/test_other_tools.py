import bz2
import json
import lzma

import pytest

from abc_lab import read_results
from abc_lab.errors import FormatError
from tests.support import ROOT, shared_data

SAMPLES = ROOT / "tests" / "formats" / "samples"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "results").write_text(text)
        return read_results(tmp_path / "results", **options)

    return read


def test_a_benchexec_folder_has_each_run_once():
    results = read_results(SAMPLES / "benchexec")
    runs = results.runs.set_index(["configuration", "instance"])
    assert results.name == "pigeons" and results.aggregate().to_csv().endswith(",cpu,2\n")
    assert runs.index.unique(0).tolist() == ["default", "no-pre"]
    assert runs.loc["no-pre", "status"].to_dict() == {
        "cnf/php12.cnf": "timeout",
        "cnf/php3.cnf": "ok",
        "cnf/php6.cnf": "ok",
        "cnf/easy1.cnf": "ok",
        "cnf/broken2.cnf": "error",
    }
    assert (len(runs), runs["solved"].sum()) == (10, 6)
    broken = runs.loc["default", "cnf/broken2.cnf"]
    assert broken[["source_status", "exit_code", "host"]].tolist() == ["ERROR (3)", 3, "node"]


def test_benchexec_results_of_two_dates_are_told_apart(tmp_path):
    text = (SAMPLES / "benchexec" / "pigeons.results.default.xml").read_text()
    for day in ("1", "2"):
        dated = text.replace(' date="', f' date="{day}" was="').encode()
        (tmp_path / f"p.{day}.results.default.xml.bz2").write_bytes(bz2.compress(dated))
    names = read_results(tmp_path).runs["configuration"].unique().tolist()
    assert names == ["default 1", "default 2"]


def test_a_wall_limit_that_benchexec_does_not_record_is_asked_for():
    with pytest.raises(FormatError, match="timeout="):
        read_results(SAMPLES / "wall-limit.results.xml")
    assert (
        read_results(SAMPLES / "wall-limit.results.xml", 2)
        .aggregate()
        .to_csv()
        .endswith("wall,2\n")
    )


def test_a_higher_limit_than_the_measured_one_is_refused():
    with pytest.raises(FormatError, match="limit of 2 s"):
        read_results(SAMPLES / "benchexec", timeout=5)


def test_the_published_benchexec_sample():
    results = read_results(shared_data("benchexec/results.xml.bz2"))
    runs = results.runs
    assert (len(runs), results.timeout) == (484, 60)
    assert runs["status"].value_counts()[["timeout", "pending"]].tolist() == [112, 2]
    assert (runs["wrong"].sum(), runs["solved"][runs["wrong"]].sum()) == (8, 0)
    assert runs["solved"].sum() == 338


def test_lab_properties(tmp_path):
    packed = lzma.compress((SAMPLES / "lab" / "properties").read_bytes())
    (tmp_path / "properties.xz").write_bytes(packed)
    results = read_results(tmp_path)
    runs = results.runs.set_index(["configuration", "instance"]).loc["default"]
    assert results.timeout == 2
    assert runs["status"].tolist() == ["error", "ok", "timeout", "ok", "ok"]
    assert runs["solved"].tolist() == [False, True, False, True, True]
    assert runs.loc["pigeons/php3.cnf", ["group", "wall_time"]].tolist() == ["pigeons", 1.0]


def test_fast_downward_outcomes(read):
    outcomes = {
        "success": "ok",
        "search-out-of-time": "timeout",
        "translate-out-of-memory": "memout",
        "search-unsolvable": "ok",
        "segfault": "error",
    }
    common = {"algorithm": "lmcut", "domain": "gripper", "planner_time_limit": 1800.0}
    entries = {word: common | {"problem": word, "error": word, "coverage": 0} for word in outcomes}
    entries["success"] |= {"coverage": 1, "planner_time": 3.5, "planner_memory": 2048}
    results = read(json.dumps(entries))
    runs = results.runs
    assert results.aggregate().to_csv().endswith(",cpu,1800\n")
    assert dict(zip(runs["source_status"], runs["status"], strict=True)) == outcomes
    assert runs[runs["solved"]][["cpu_time", "memory"]].to_numpy().tolist() == [[3.5, 2]]


HEADER = '# Benchmark:demo\n# Configuration:"instance";"";"-a;b"\n'


def test_abc_cells(read):
    results = read(HEADER + "my 1st.lp 1 0.5 0 --- 1\ni_2 1 FAIL x === 1\ni_3 1 2,5 0")
    runs = results.runs
    assert (results.name, results.timeout) == ("demo", 300)
    assert "300 s is assumed" in results.notes[0]
    assert runs["configuration"][:2].tolist() == ["default", "-a;b"]
    assert runs["instance"].unique().tolist() == ["my 1st.lp", "i_2", "i_3"]
    assert runs["status"].tolist() == ["ok", "timeout", "error", "memout", "ok", "pending"]
    assert runs["wall_time"].dropna().tolist() == [0.5, 2.5]


def test_further_abc_cells_are_values_and_unknown_ones_are_not_zero(read):
    results = read(HEADER + "i_1 1 0.5 0 7 --- 1 0\ni_2 1 9 0 ??? 1 0 3\n", timeout=5)
    values = results.runs[["time", "timeouts", "value_3"]]
    assert values.fillna(-1).to_dict("list") == {
        "time": [0.5, 5, 5, 1],
        "timeouts": [0, 1, 1, 0],
        "value_3": [7, 0, -1, 3],
    }
    assert results.aggregate().frame["default", "value_3"].fillna(-1).tolist() == [7, -1]


def test_a_folder_of_abc_files(tmp_path):
    (tmp_path / "instances").mkdir()
    for size in (10, 9):
        text = f'#size "--load=i_{size}.owl -q"\ninstances/i_{size} 1 {size} 0\n'
        (tmp_path / "instances" / f"i_{size}.out").write_text(text)
    (tmp_path / "instances" / "i_11.out").touch()
    runs = read_results(tmp_path).runs
    assert runs["instance"].tolist() == ["instances/i_9", "instances/i_10", "instances/i_11"]
    assert runs["status"].tolist() == ["ok", "ok", "pending"]
    assert set(runs["configuration"]) == {"--load=i_*.owl -q"}


def test_an_abc_table(read):
    results = read("010 25 0.18 0 ??? 0\n100 25 0.20 0 600.00 25\n")
    assert results.timeout == 600
    assert results.aggregate().counts.to_dict() == {"10": 25, "100": 25}
    assert results.aggregate().frame["configuration 2", "time"].fillna(-1).tolist() == [-1, 600]


def test_the_real_abc_samples():
    runs = read_results(shared_data("abc/real-instances.out")).runs
    assert (runs["instance"].nunique(), runs["configuration"].nunique()) == (250, 2)
    assert read_results(shared_data("abc/real-table.dat")).aggregate().counts.tolist() == [25] * 10


def test_a_row_per_run_under_other_names(read):
    text = "Solver,Benchmark,Seed,Result,CPU time (s)\nx,a,0,SAT,1\nx,a,7,TIMEOUT (cpu),\n"
    results = read(text + "x,b,0,unknown,2\nx,b,7,wrong,3\n", timeout=10)
    runs = results.runs
    assert runs["time"].tolist() == [1, 10, 10, 10]
    assert runs["repetition"].tolist() == [1, 2, 1, 2]
    assert runs["status"].tolist() == ["ok", "timeout", "ok", "ok"]
    assert runs["answer"].fillna("").tolist() == ["sat", "", "unknown", ""]
    assert runs["wrong"].tolist() == [False, False, False, True]


def test_solver_and_configuration_together_name_a_configuration(read):
    text = "benchmark,solver,configuration,time\na,z3,default,1\na,cvc5,default,2\n"
    assert read(text, timeout=5).runs["configuration"].tolist() == ["z3 default", "cvc5 default"]


def test_a_title_and_a_footer_are_no_rows(read):
    results = read("Benchmark\ninstance,x,y\na,1,2\nb,3,4\nMeasured in May\n", timeout=5)
    assert results.runs["wall_time"].tolist() == [1, 2, 3, 4]
    assert "Measured in May" in results.notes[0]


def test_a_column_per_solver(read):
    text = (
        "hash,size,x,y,vresult\na,5,1.5,10,sat\nb,6,MO,>10,unknown\nc,7,20,,unsat\nTotal,,22,20,\n"
    )
    results = read(text, timeout=10)
    statuses = ["ok", "timeout", "memout", "timeout", "timeout", "pending"]
    assert results.runs["status"].tolist() == statuses
    assert all(word in " ".join(results.notes) for word in ("Total", "size", "empty"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("instance,x\na,1\n", "timeout="),
        ("instance,configuration,time\na,x,1\n", "timeout="),
        ("instance,configuration,time,status\na,x,1,timeout\n", "timeout="),
        ("instance,configuration,time,status\na,x,1,fine\n", "line 2: 'fine'"),
        ("instance,configuration,time,status\na,x,,ok\n", "line 2.*no time"),
        ("instance,configuration,time\na,x,-1\n", "'-1'.*no time"),
        ("instance,configuration,time\n,x,1\n", "line 2.*needs a name"),
        ("instance,configuration,t\na,x,1\n", "known to be the wall_time"),
        ("instance,configuration,rep,time\na,x,1,1\na,x,1,2\n", "line 3.*renumber"),
        ("instance,solver,threads,time\na,x,1,8\na,x,2,5\n", "'threads' tells rows apart"),
        ("instance,x,,y\na,1,2,3\n", "line 2.*no column name"),
        ("instance,program,time\na,x,1\na,y,2\n", "'program' tells rows apart"),
        ("instance,configuration,time\n", "no rows"),
        ("Dear colleague,\nhere are the results.\n", "known to be the instance"),
        (HEADER + "i_1 1 450.2 0 --- 1\n", "450.2 s.*timeout="),
        (HEADER + "i_1 1 1 0\ni_2 1 1 0 2 0\ni_3 1 1 0 2 0\n", "line 3: 2 cells"),
        (HEADER + "i_1 1 ??? 0 2 0\n", "line 3.*time"),
        ("<html></html>", "not with BenchExec's"),
        ('{"cells": []}', "not one list of records"),
    ],
)
def test_refusals_name_their_cause(read, text, message):
    with pytest.raises(FormatError, match=message):
        read(text)
