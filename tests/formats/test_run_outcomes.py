import pandas as pd
import pytest

from abc_lab import read_results
from abc_lab.errors import FormatError, UsageError


@pytest.fixture
def read(tmp_path):
    def read(columns, *rows):
        lines = [f"a1,c{at},{row}" for at, row in enumerate(rows)]
        (tmp_path / "r.csv").write_text("\n".join([f"instance,configuration,{columns}", *lines]))
        return read_results(tmp_path / "r.csv", timeout=300)

    return read


@pytest.mark.parametrize("column", ["exit_code", "exitcode", "returncode", "rc"])
def test_the_exit_code_decides_where_nothing_else_does(read, column):
    results = read(f"{column},time", "10,10", "139,0.1", "124,299.9", "137,300.2", "-11,", ",5")
    assert list(results.runs["status"]) == ["ok", "error", "timeout", "timeout", "error", "ok"]
    assert results.scores().loc["VBS", "par"] == 5
    assert any(f"'{column}' makes 4 runs unsolved" in note for note in results.aggregate().notes)


@pytest.mark.parametrize(
    ("column", "cell"), [("status", "ok"), ("answer", "sat"), ("solved", "true")]
)
def test_a_stated_outcome_outranks_the_exit_code(read, column, cell):
    assert read(f"{column},exit_code,time", f"{cell},1,10").runs["solved"].all()


@pytest.mark.parametrize(
    ("column", "good", "bad", "status"),
    [
        ("memout", "0", "1", "memout"),
        ("timeouts", "0", "1", "timeout"),
        ("Success", "True", "False", "error"),
        ("error", "", "segfault", "error"),
        ("error", "no", "yes", "error"),
    ],
)
def test_a_column_that_flags_a_failure_makes_the_run_unsolved(read, column, good, bad, status):
    results = read(f"timeout,{column},time", f"0,{good},10", f"0,{bad},0.1")
    assert list(results.runs["status"]) == ["ok", status]
    table = results.aggregate()
    assert table.frame.iloc[0].tolist() == [10, 0, 300, status != "error"]
    assert any(f"'{column}' makes 1 run unsolved" in note for note in table.notes)


def test_an_empty_status_is_ok_only_among_failures(read):
    assert list(read("status,time", ",10", "crash,0.1").runs["solved"]) == [True, False]
    with pytest.raises(FormatError, match="line 3: the empty 'status' cell leaves open"):
        read("status,time", "ok,10", ",0.1")


def test_an_empty_answer_column_is_a_changed_answer(read):
    old, new = read("answer,time", "sat,100"), read("answer,time", ",0.001")
    assert list(new.changes_from(old).frame["change"]) == ["changed answer"]
    assert not read("time", "100").changes_from(old).regressed


def test_runs_do_not_regress_against_their_own_instance_table(tmp_path):
    rows = ["a1,A,ok,1", "a1,A,error,1", "a2,A,timeout,9", "a2,A,ok,1", "a3,A,error,1"]
    (tmp_path / "r.csv").write_text("\n".join(["instance,configuration,status,time", *rows]))
    results = read_results(tmp_path / "r.csv", timeout=9)
    results.save(tmp_path)
    averaged = read_results(tmp_path / "instances.csv", timeout=9)
    for changes in (results.changes_from(averaged), averaged.changes_from(results)):
        assert (changes.compared, len(changes.frame)) == (3, 0)


def test_an_instance_table_is_scored_only_where_its_repetitions_agree(tmp_path):
    rows = ["a1,A,ok,1", "a1,A,timeout,9", "a1,B,timeout,9", "a1,B,timeout,9"]
    rows += [f"a2,{name},ok,{time}" for name in "AB" for time in (1, 2)]
    (tmp_path / "r.csv").write_text("\n".join(["instance,configuration,status,time", *rows]))
    results = read_results(tmp_path / "r.csv", timeout=9)
    results.save(tmp_path)
    averaged = read_results(tmp_path / "instances.csv")
    for count in (averaged.scores, averaged.rank):
        with pytest.raises(UsageError, match=r"as on a1\. Read runs\.csv"):
            count()
    scored = [each.select("B").scores().loc["B", ["solved", "par"]] for each in (results, averaged)]
    assert list(scored[0]) == list(scored[1]) == [1, 9.75]


@pytest.mark.parametrize("nested", [[1, 2], ["u", "v"], {"option": "u"}])
def test_a_parquet_file_may_have_nested_columns(tmp_path, nested):
    run = {"instance": "a", "configuration": "x", "time": 1.5, "details": nested}
    pd.DataFrame([run]).to_parquet(tmp_path / "r.parquet")
    assert list(read_results(tmp_path / "r.parquet", timeout=9).runs["wall_time"]) == [1.5]


def test_a_failure_after_a_lower_limit_is_a_timeout(read):
    results = read("status,limit,time", "error,900,400", "error,900,1", "memout,900,400")
    assert list(results.runs["status"]) == ["timeout", "error", "timeout"]
    assert "Read under a timeout of 300 s; the runs had 900 s." in results.notes


def test_a_solver_s_memory_is_no_solver(tmp_path):
    (tmp_path / "r.csv").write_text("instance,A time,A memory,B time,B memory\na,1,30,2,20")
    results = read_results(tmp_path / "r.csv", timeout=60)
    assert list(results.runs["configuration"]) == ["A time", "B time"]
    assert "These columns are not read as times: A memory, B memory." in results.notes


@pytest.mark.parametrize(
    ("columns", "rows", "solved"),
    [
        ("status,time", ["ok,1", "unknown,300"], [True, False]),
        ("status,time", ["solved,1", "unsolved,3"], [True, False]),
        ("status,time", ["solved,1", "unsat,3"], [True, True]),
        ("status,answer,time", ["ok,,1", "timeout,unknown,300"], [True, False]),
        ("status,answer,time", ["ok,,1", "ok,sat,3"], [False, True]),
    ],
)
def test_when_a_run_needs_an_answer(read, columns, rows, solved):
    assert list(read(columns, *rows).runs["solved"]) == solved


def test_timeouts_far_below_the_given_limit_get_a_note(read):
    assert "at most 60 s, but are charged 300 s" in read("status,time", "timeout,60").notes[0]
    assert not read("status,time", "timeout,299.9").notes


def test_a_limit_of_one_second_is_no_flag(tmp_path):
    (tmp_path / "r.csv").write_text("instance,configuration,timeout,time\na,A,1,0.2\na,B,1,1")
    results = read_results(tmp_path / "r.csv")
    assert (results.timeout, list(results.runs["status"])) == (1, ["ok", "timeout"])


def test_memory_can_be_aggregated(read):
    results = read("time,memory", "1,30", "300,20")
    assert results.aggregate({"memory": "max"}).frame.iloc[0].tolist() == [30, 20]
    assert results.aggregate().frame.iloc[0].tolist() == [1, 0, 300, 1]


def test_optima_in_a_cost_column_must_agree(read):
    assert read("answer,cost,time", "optimum,12,1", "optimum,13,1").answers.alarm
    assert not read("answer,cost,time", "optimum,12,1", "optimum,12.0,1", "sat,,1").answers.alarm


def test_a_column_named_run_numbers_repetitions(tmp_path):
    (tmp_path / "r.csv").write_text("instance,configuration,run,time\na,A,1,2\na,A,2,4")
    assert list(read_results(tmp_path / "r.csv", timeout=9).runs["repetition"]) == [1, 2]
