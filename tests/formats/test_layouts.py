"""A layout is read on evidence or on the user's word, and no column of outcomes is lost."""

import re
from ast import literal_eval

import pandas as pd
import pytest

from abc_lab import Paper, read_results
from abc_lab.errors import FormatError, UsageError
from tests.formats.test_published import solved

BOTH = {"x": 2, "y": 2}


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None, timeout=60):
        (tmp_path / "mine.csv").write_text(text.replace(" / ", "\n"))
        return read_results(tmp_path / "mine.csv", timeout, columns=columns)

    return read


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("solver,p1,p2,p3 / x,1,2,3 / y,1,timeout,70", {"x": 3, "y": 1}),
        (",a.cnf,b.cnf,Total / x,1,2,3 / y,1,MO,61 / VBS,1,2,3", {"x": 2, "y": 1}),
        ("name,a.cnf,b.cnf / x,1,2 / y,1,TO", {"x": 2, "y": 1}),
        (",x,y / a.cnf,1,2 / b.cnf,3,>60", {"x": 2, "y": 1}),
        ("instance,#vars,x,y,mean,stddev / a,500,1,2,1.5,0.5", {"x": 1, "y": 1}),
        (",minisat,glucose / foo,1.5,2", {"minisat": 1, "glucose": 1}),
        (",p1,p2 / minisat,1.5,2 / z3,70,1", {"minisat": 2, "z3": 1}),
        ("instance,x,x-timeout,timeout / a,1,2,60 / b,3,4,60", {"x": 2, "x-timeout": 2}),
        ("instance,x,y / a,100,2000 / b,30,3000 / c,3600,3600", {"x": 1, "y": 0}),
        ("instance,ground_time,solve_time,total_time / a,40,30,70", {"mine": 0}),
        ("instance,solver,time,domain / a,x,1,error / b,x,1,random", {"x": 2}),
        ("instance,solver,time,cost / a,x,1,1.5e+12 / a,y,2,1e+20", {"x": 1, "y": 1}),
        ("instance,cpu,gpu / a,1.5,2", {"cpu": 1, "gpu": 1}),
        ("instance,1,2,4 / a,70,40,20", {"1": 0, "2": 1, "4": 1}),
        ("instance,x,x-timeout,x mem / a,1.5,2.5,300", {"x": 1, "x-timeout": 1}),
        ("instance,x,x status,y,y status / a,1,ok,1,crash", {"x": 1, "y": 0}),
        ("instance,time_x,time_y,solved_x,solved_y / a,1,1,0,1", {"x": 0, "y": 1}),
        ("instance,x time,x answer,y time / a,1,sat,2 / b,1,unknown,3", {"x": 1, "y time": 2}),
        ("instance,x (ms),y (ms) / a,59000,61000", {"x (ms)": 1, "y (ms)": 0}),
        ("instance,x,y / a,1.5s,INCORRECT / b,unknown,2 s", {"x": 1, "y": 1}),
        ("instance,seed,x / a,1,1.5 / a,2,timeout", {"x": 1}),
        ("instance,time,result,conflicts / a,1,sat,7 / b,1,unknown,9", {"mine": 1}),
        ("instance,solver,time (ms) / a,x,59000 / a,y,61000", {"x": 1, "y": 0}),
        ("instance,solver,time,output / a,x,9,sat / a,y,1,unknown", {"x": 1, "y": 0}),
        ("instance,solver,time,remark / a,x,9, / a,y,1,segfault", {"x": 1, "y": 0}),
        ("instance,solver,time,nodes / a,x,9,12 / a,y,1,memout", {"x": 1, "y": 0}),
        ("instance,solver,time,kind / a,x,9,odd / a,y,1,odd / b,x,9,even / b,y,1,even", BOTH),
        ("instance,solver,time,error / a,x,9,0.03 / a,y,1,0.5 / b,x,9,0 / b,y,1,1", BOTH),
        ("instance,solver,time,log / a,x,9,l/1 / a,y,1,l/2 / b,x,9,l/3 / b,y,1,l/4", BOTH),
        (
            "instance,solver,time,status,by / a,x,9,ok,u / a,y,1,ok,v / b,x,9,ok,u / b,y,1,ok,v",
            BOTH,
        ),
        ("instance,z3.time,cvc.time / a,1,70", {"z3.time": 1, "cvc.time": 0}),
        ("instance,solver,time,result / a,x,9,solved / a,y,1,unsolved", {"x": 1, "y": 0}),
        ("instance,solver,time,result / a,x,9,Theorem / a,y,1,GaveUp", {"x": 1, "y": 0}),
        (
            "instance,solver,time,mode / a,x,9,opt / a,y,1,sat / b,x,9,opt / b,y,1,sat",
            {"x": 2, "y": 2},
        ),
        ("instance,solver,time,answer,cost / a,x,9,sat,4 / a,y,1,sat,5", {"x": 1, "y": 1}),
        ('instance  solver  time / "a 1"   x   1.5 /   "a 1"   y  60', {"x": 1, "y": 0}),
        ("# instance x y / a.cnf 1.5 timeout / b.cnf 2.5 3", {"x": 2, "y": 1}),
    ],
)
def test_what_is_evident_is_read(read, text, counts):
    assert solved(read(text)) == counts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("solver,solved,par2 / x,10,33.5 / y,12,31.0", "nothing shows that 'solved', 'par2' are"),
        ("instance,x solved,x par2,y solved,y par2 / f,10,33.5,12,30.1", "are statistics"),
        ("domain,x,y / gripper (20),8,9 / blocks (35),11,19", "may be totals"),
        ("what,foo,bar / up,1,2 / down,3,4", "rows or its columns"),
        ("instance,conflicts,decisions,t / a,1,2,3.5", "'conflicts', 'decisions' are statistics"),
        ("instance,x,y / a,1,0 / b,1,1", "its cells are flags"),
        (
            "instance,x,y,first,second / a,1,2,sat,unknown",
            "'first', 'second' may tell how runs ended",
        ),
        ("instance,x,y,done / a,1.5,2,yes / b,1,2,no", "'done' may tell how"),
        ("instance,x,y,done / a,1.5,2,1 / b,7,2,0", "'done' may tell how"),
        ("instance,x,y,x good,y good / a,1.5,2,1,0", "'x good', 'y good' may tell how"),
        ("instance,solver,time,code / a,x,1,10 / a,y,1,139", "'code' may tell how"),
        ("instance,solver,time,hit_time_limit / a,x,1,0 / a,y,1,1", "'hit_time_limit' may tell"),
        (
            "instance,solver,time,how / a,x,1,fine / a,y,1,no go / b,x,2,fine / b,y,1,no go",
            "'how' may",
        ),
        ("instance,solver,time,category / a,x,1,missing / a,y,1,wrong", "'category' may tell"),
        ("instance,time,mem / a,1,1024 / a,70,2048", "'mem' tells rows apart"),
        ("instance,time,j,seed / a,1,2,1 / a,7,4,2 / b,1,2,3 / b,7,4,4", "'j' tells rows apart"),
        ("instance,x,y,x note / a,1.5,2,fine / b,1,2,gave in", "'x note' may tell how"),
        ("instance,x,y / a,1.5,2 / a,1,2", "line 3: 'a' .* further up too"),
        ("instance,x,y / a,1.5,- / b,1,2", "line 2: '-' in column 'y'"),
        ("instance,x,y / a,1.5,sat / b,1,2", "line 2: 'sat' in column 'y' is no time"),
        ("instance,x,y / a,4711,9001 / b,815,123456", "far above the limit of 60 s.*cells=cost"),
        ("cnf,tool,Laufzeit / a,x,1.5", r"Laufzeit +1.5 +\?.*'wall_time': '\?'"),
        ("cnf,tool,Runtime,Outcome / a,x,1.5,hm", "'hm' in column 'Outcome'.*wrong"),
        ("cnf,tool,time,result / a,x,1,true / a,y,1,false", "an answer or a failure"),
        ("cnf,tool,time,status / a,x,900,ok / b,x,60,timeout", "'a' under 'x' with 900"),
        ("cnf,tool,time,status / a,x,900,ok / b,x,60000,timeout", "unit may be s, ms"),
        ("cnf,tool,time,limit,solved / a,x,900,60,1", "its own limit of 60 s"),
        ("instance x y / a 1.5 2 / b 2.5 / c 1 2", "line 3: the row has fewer cells"),
    ],
)
def test_what_is_not_is_refused_for_its_cause(read, text, cause):
    with pytest.raises(FormatError, match=f"(?s){cause}"):
        read(text)


@pytest.mark.parametrize(
    ("cells", "columns"),
    [
        (["True", "False"], {"solved": "odd"}),
        (["1", "0"], {"solved": "odd"}),
        (["no", "yes"], {"error": "odd"}),
        (["", "cannot parse line 7"], {"error": "odd"}),
        (
            ["holds", "gave in"],
            {"answer": "odd", "words": {"holds": "unsat", "gave in": "unknown"}},
        ),
        (["slow", "segfault"], {"status": "odd", "words": {"slow": "ok"}}),
    ],
)
def test_a_column_that_may_tell_the_outcome_is_refused_until_it_is_explained(read, cells, columns):
    text = "instance,solver,time,odd / a,x,9,{0} / a,y,1,{1} / b,x,9,{1} / b,y,1,{1}".format(*cells)
    with pytest.raises(FormatError, match="'odd' may tell how a run ended"):
        read(text)
    assert solved(read(text, columns)) == {"x": 1, "y": 0}
    assert "odd" not in read(text, {"ignore": "odd"}).runs
    assert "odd" in read(text, {"values": "odd"}).runs


def test_the_refusal_shows_each_column_and_proposes_only_what_is_sure(read):
    with pytest.raises(FormatError) as refusal:
        read("f,tool,t,said / a.cnf,x,1.5,sat / a.cnf,y,2.5,wrong", {"unit": "s"})
    rows = [re.split(r"\s{2,}", line.strip()) for line in str(refusal.value).splitlines()[3:7]]
    assert rows == [
        ["f", "a.cnf", "?"],
        ["tool", "x, y", "configuration"],
        ["t", "1.5, 2.5", "?"],
        ["said", "sat, wrong", "?"],
    ]
    proposed = literal_eval(re.search("columns=(.*)", str(refusal.value))[1])
    assert proposed == {"unit": "s", "instance": "?", "wall_time": "?"}
    assert "--columns 'unit=s,instance=?,wall_time=?'" in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("what,who,t,said / a,x,1.5,sat / a,y,2.5,SAT-INCORRECT", "instance=1,solver=2,time=t"),
        ("a.cnf;x;1,5;sat / a.cnf;y;2,5;wrong", "header=no,instance=1,solver=2,time=3"),
    ],
)
def test_a_completed_call_loses_no_wrong_answer(read, text, columns):
    results = read(text, columns)
    assert (solved(results), results.answers.alarm) == ({"x": 1, "y": 0}, True)


@pytest.mark.parametrize(
    ("text", "columns", "counts"),
    [
        (
            "f,tool,v,t / a,x,1,59 / a,x,2,61",
            "instance=f,configuration=tool+v,wall_time=t",
            {"x 1": 1, "x 2": 0},
        ),
        ("cnf,tool,t / a,x,0.9 / a,y,1.1", {"wall_time": "T", "unit": "min"}, {"x": 1, "y": 0}),
        ("what,foo,bar / up,1,2 / down,3,70", "layout=row-per-solver", {"up": 2, "down": 1}),
        ("what,foo,bar / up,1,2 / down,3,70", "layout=column per solver", {"foo": 2, "bar": 1}),
        ("instance,best,n,y / a,1,2,3", {"solvers": ["best", "y"]}, {"best": 1, "y": 1}),
        (
            "instance,x,y / a,-,-1 / b,,2",
            {"words": {"-": "error", -1: "memout", "": "timeout"}},
            {"x": 0, "y": 1},
        ),
        ("cnf,tool,time,error / a,x,1,1", '{"ignore": ["error"]}', {"x": 1}),
        ("cnf,tool,time,status / a,x,1,new", "status=", {"x": 1}),
        ("cnf,tool,time,t2 / a,x,90,1", "wall_time=t2", {"x": 1}),
        ("cnf,tool,time,result / a,x,1,true / b,x,1,false", "answer=result", {"x": 2}),
        ("cnf,tool,time,result / a,x,1,true / b,x,1,false", "solved=result", {"x": 1}),
        ("instance,x,y / a,4711,9001 / b,15,123456", "unit=s", {"x": 1, "y": 0}),
    ],
)
def test_columns_says_what_is_what(read, text, columns, counts):
    results = read(text, columns)
    assert solved(results) == counts
    assert sum(note.startswith("Read as a") for note in results.notes) == 1


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"t": "wall_time"}, "Our name comes first"),
        ({"unit": "days"}, "unit"),
        ("instance", "OURS=THEIRS"),
        ({"wall_time": "tiem"}, "'tiem'.*time"),
        ({"words": {"x": "fine"}}, "'fine'"),
    ],
)
def test_bad_columns(read, columns, message):
    with pytest.raises((UsageError, FormatError), match=message):
        read("instance,solver,time / a,x,1", columns)


@pytest.mark.parametrize(
    "text",
    [
        "instance,solver,time,status,answer / a,x,1,sat,unsat",
        "instance,solver,time,status,solved / a,x,1,timeout,true",
        "instance,solver,time,answer,correct / a,x,1,sat,false / a,y,1,unknown,false",
        "instance,solver,time,answer,wrong-answers / a,x,1,sat,2",
        "instance,x time,x result,expected / a,1,sat,unsat",
    ],
)
def test_columns_that_disagree_raise_the_alarm(read, text):
    assert list(read(text).answers.frame["configuration"]) == ["x"]


def test_a_lower_limit_than_the_file_s_unstated_one_is_noted(read):
    results = read("instance,solver,time,status / a,x,500.5,ok / b,x,900,timeout / c,x,1,ok")
    assert solved(results) == {"x": 1}
    assert "took up to 500.5 s" in results.notes[0]


def test_one_missing_run_is_pending_and_a_whole_division_is_not(read):
    rows = [f"{d}/{n},{s},1" for d in "AB" for n in "12" for s in "xy"]
    lost = read(" / ".join(["instance,solver,time", *rows[:-1]]))
    assert list(lost.runs["status"]).count("pending") == 1
    out = read(" / ".join(["instance,solver,time", *rows[:5], rows[6]]))
    assert (len(out.runs), out.aggregate().counts.to_dict()) == (6, {"A": 2, "B": 2})
    unnamed = read("instance,solver,time / a,x,1 / a,y,2 / b,z,3")
    assert unnamed.aggregate().counts.to_dict() == {"division 1": 1, "division 2": 1}


def test_a_dataframe_in_any_layout():
    runs = pd.DataFrame(
        {"instance": ["p1", "p1", "p2", "p2"], "solver": [*"xyxy"], "time": [1, 2, 3, 70]}
    )
    wide = runs.pivot(index="instance", columns="solver", values="time")
    results = read_results(runs, 60)
    measures = runs.assign(result="sat").pivot(index="instance", columns="solver")
    for frame in (runs, wide, wide.T, results.runs, measures, measures.swaplevel(axis=1)):
        assert solved(read_results(frame, 60)) == {"x": 2, "y": 1}


MODELS = (
    "solver,problem,data,method,time / x,r,a,min,1 / x,r,b,min,70 / x,j,c,max,2"
    " / y,r,a,min,3 / y,r,b,min,4 / y,j,c,max,5"
)
VERSIONS = (
    "instance,solver,cores,time / a,x,1,1 / b,x,1,2 / a,y,24,3 / b,y,24,4 / a,y,48,70 / b,y,48,6"
)


@pytest.mark.parametrize(
    ("text", "advice", "counts"),
    [
        (MODELS, "instance=problem+data", {"x": 2, "y": 3}),
        (VERSIONS, "configuration=solver+cores", {"x 1": 2, "y 24": 2, "y 48": 1}),
        (
            "instance,solver,seed,cores,time / a,x,1,1,1 / a,x,2,1,1 / a,x,1,2,70 / a,x,2,2,70"
            " / b,x,1,1,1 / b,x,2,1,1 / b,x,1,2,70 / b,x,2,2,70",
            "configuration=solver+cores",
            {"x 1": 4, "x 2": 0},
        ),
    ],
)
def test_rows_that_differ_by_design_are_no_repetitions(read, text, advice, counts):
    with pytest.raises(FormatError, match=f"'{advice.partition('+')[2]}' tells rows apart"):
        read(text)
    assert read(text, advice).runs.groupby("configuration")["solved"].sum().to_dict() == counts


def test_what_is_measured_or_numbers_the_rounds_may_differ_between_repetitions(read):
    rows = [
        f"i{n},{solver},{turn},{(n * n + turn * (n + ord(solver))) % 3},1"
        for n in range(10)
        for solver in "xy"
        for turn in range(4)
    ]
    results = read(" / ".join(["instance,solver,round,restarts,time", *rows]))
    assert results.runs["repetition"].max() == 4


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("php_9.cnf php_10.cnf php_12.cnf", ["9", "10", "12"]),
        ("a_5 b_5 a_10 b_10", ["5", "10"]),
        ("ps_300_312.cnf 170105432.cnf sted2_0x1e3.cnf", ["all"]),
        ("ring.cnf grid7.cnf", ["all"]),
        ("70001 70002 70003", ["all"]),
        ("x2015_a x2015_b x2019_a x2019_b", ["all"]),
    ],
)
def test_only_numbers_that_are_sizes_make_groups(read, names, groups):
    results = read(" / ".join(["instance,solver,time", *(f"{n},x,1" for n in names.split())]))
    assert results.aggregate().frame.index.tolist() == groups


@pytest.mark.parametrize(
    ("solvers", "costs", "alarm"),
    [
        ("xy", ("8123.25", "8123.5"), False),
        ("xy", ("8123.25", "8125.5"), True),
        ("xy", ("81230", "81231"), True),
        (("HiGHS", "Gurobi 12"), ("81230", "81231"), False),
    ],
)
def test_optima_of_mip_solvers_agree_within_their_gap(read, tmp_path, solvers, costs, alarm):
    rows = [f"a,{solver},1,optimal,{cost}" for solver, cost in zip(solvers, costs, strict=True)]
    results = read(" / ".join(["instance,solver,time,status,objective", *rows]))
    assert results.answers.alarm == alarm
    results.reread(tolerance=0.01).save(tmp_path / "saved")
    assert not read_results(tmp_path / "saved/runs.csv").answers.alarm


def test_a_configuration_may_be_named_none(read):
    results = read("instance,none,luby / a,4,2 / b,8,4")
    assert results.aggregate(baseline="none").frame["luby", "speedup"].tolist() == [2, 2]
    assert "tab:speedups" in Paper(results, baseline="none").captions


def test_problems_of_one_name_in_two_domains_are_two_instances(read):
    results = read("domain,problem,planner,time / u,p1,x,1 / v,p1,x,70 / u,p1,y,2 / v,p1,y,3")
    assert results.aggregate().frame["x", "time"].to_dict() == {"u": 1, "v": 60}


def test_a_cost_reported_just_after_the_limit_counts_unless_the_limit_was_higher(read):
    text = "instance,solver,time,status,cost / a,x,60.2,satisfied,7 / a,y,{},optimal,7"
    assert read(text.format(5)).quality()["score"].tolist() == [1, 1]
    longer = read(text.format(5) + " / b,x,100,optimal,1 / b,y,1,optimal,1")
    assert longer.quality()["score"].tolist() == [0, 1]


def test_the_cells_of_solvers_may_be_cpu_times(read):
    results = read("instance,x,y / a,1.5,70", "cells=cpu_time")
    assert results.runs["cpu_time"].tolist() == [1.5, 70]
    assert "CPU time, limit 60 s." in results.aggregate().to_text()


def test_a_markdown_table_is_refused_as_such(read):
    with pytest.raises(FormatError, match="Markdown table"):
        read("| instance | x | / |---|---:| / | a | 1.5 |")


def test_the_figures_in_a_log_of_jobs_are_no_solvers(read):
    log = "Seq,Starttime,Took,Send,Command / 1,1700000000.1,0.5,7,x a1 / 2,1700000000.6,70,7,x a2"
    with pytest.raises(FormatError, match="no column is known to be the instance"):
        read(log)
    assert solved(read(log, {"instance": "Command", "wall_time": "Took"})) == {"mine": 1}


def test_a_no_break_space_makes_no_other_solver(read):
    assert solved(read("instance,solver,time / a,x 1,1 / b,x\u00a01,2")) == {"x 1": 2}
