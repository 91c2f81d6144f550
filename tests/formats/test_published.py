"""Files as tools and competitions publish them are read rightly, or refused for the true reason."""

import gzip
import io
import json
import subprocess
import tarfile
import zipfile

import pytest

from abc_lab import read_results
from abc_lab.errors import FormatError, UsageError
from tests.running import abc_lab
from tests.support import ROOT, need, shared_data

SAMPLES = ROOT / "tests" / "formats" / "samples"
CASES = SAMPLES / "cases"


def solved(results):
    return results.runs.groupby("configuration", sort=False)["solved"].sum().to_dict()


def times(results):
    return results.aggregate().frame.xs("time", axis=1, level=1)


@pytest.fixture
def read(tmp_path):
    def read(text, timeout=60, name="results.csv", **options):
        (tmp_path / name).write_text(text)
        return read_results(tmp_path / name, timeout, **options)

    return read


@pytest.mark.parametrize(
    ("case", "counts", "exit_code"),
    [
        ("time-and-result-columns.csv", {"honest": 2, "quitter": 0}, 3),
        ("hyperfine.csv", {"toolA f.cnf": 1, "toolB f.cnf": 1}, 0),
        ("benchexec-split", {"fast": 4, "slow": 4}, 0),
        ("benchexec-true-false", {"x": 0, "y": 0}, 3),
        ("solvers-per-division.csv", {"bvA": 1, "bvB": 1, "liaA": 1, "liaB": 1}, 0),
        ("sat-incorrect.csv", {"A": 1}, 3),
        ("starexec-statuses.csv", {"A": 0}, 0),
        ("aslib.arff", {"A": 1, "B": 0}, 0),
        ("found-column.csv", {"alpha": 1, "beta": 3}, 0),
        ("solver-versions.csv", {"alpha 1.0": 0, "alpha 2.0": 3, "beta 7.1": 2, "beta 8.0": 3}, 0),
        ("float-optima.csv", {"alpha": 1, "beta": 1}, 0),
        ("claimed-result.csv", {"alpha": 2, "beta": 1}, 0),
        ("same-name-other-hash.csv", {"alpha": 3, "beta": 2}, 0),
        ("nested-results.json", {"alpha": 1, "beta": 0}, 0),
        ("benchmark-id.csv", {"benchmark-id": 2}, 0),
    ],
)
def test_cases(case, counts, exit_code):
    results = read_results(CASES / case, 60)
    assert solved(results) == counts
    assert ("pending" in [*results.runs["status"]]) == (case == "solver-versions.csv")
    assert abc_lab("table", CASES / case, "--timeout", "60").returncode == exit_code


def test_the_values_of_the_cases():
    def case(name):
        return read_results(CASES / name, 60)

    assert times(case("hyperfine.csv")).to_numpy().tolist() == [[2, 5]]
    assert times(case("benchexec-split")).to_numpy().tolist() == [[1, 5], [1, 5]]
    divisions = times(case("solvers-per-division.csv")).fillna(0)
    assert divisions.T.to_dict("list") == {"BV": [1, 2, 0, 0], "LIA": [0, 0, 3, 4]}
    assert list(case("sat-incorrect.csv").runs["wrong"]) == [True, False]
    assert list(case("starexec-statuses.csv").runs["status"]) == ["timeout", "memout"]
    assert list(case("aslib.arff").runs["status"]) == ["ok", "timeout"]
    assert set(case("time-and-result-columns.csv").answers.frame["instance"]) == {"p3.smt2"}
    assert case("same-name-other-hash.csv").runs["instance"].nunique() == 4
    assert case("nested-results.json").runs["instance"][0] == "QF_IDL/rings/r1.smt2"
    assert case("late-runs.csv").notes[0].startswith("3 runs that the file calls finished")
    reference = read_results(CASES / "hyperfine-reference.csv", columns={"instance": "n"}).runs
    assert reference.groupby("configuration")["time"].mean().to_dict() == {
        "new {n}": 0.25,
        "old": 0.5,
    }


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("repeated-blocks.csv", "several columns are named 'solver', 'status', 'real'"),
        ("no-header-two-times.csv", "no header.*instance=\\?,configuration=\\?,wall_time=\\?'"),
    ],
)
def test_cases_that_cannot_be_read(case, cause):
    with pytest.raises(FormatError, match=f"(?s){cause}"):
        read_results(CASES / case, 60)


def test_attributes_are_named_in_any_letter_case(read):
    attributes = CASES / "attributes-upper.csv"
    results = read("instance,x\nfour-models.cnf,1", attributes=attributes, group_by="family")
    assert list(results.runs["group"]) == ["tiny"]


def test_json_records_are_a_sheet(read):
    runs = [
        {"file": {"name": "a"}, "solver": {"name": name}, "time": 1, "cost": cost, "done": done}
        for name, cost, done in (("x", 2**53 + 1, True), ("y", 2**53, False))
    ]
    with pytest.raises(FormatError, match=r"(?s)'done' may tell.*solver.name +x, y +configuration"):
        read(json.dumps(runs))
    results = read(json.dumps({"cutoff": 9, "runs": runs}), None, columns="solved=done")
    assert (solved(results), results.timeout) == ({"x": 1, "y": 0}, 9)
    assert results.run("a", "x").objective == str(2**53 + 1)


def test_a_file_that_contradicts_itself_is_offered_its_unit():
    with pytest.raises(FormatError, match=r"(?s)far above its own limit of 1800 s.*'unit'"):
        read_results(CASES / "lab-milliseconds")
    runs = read_results(CASES / "lab-milliseconds", columns="unit=ms").runs
    assert list(runs["status"]) == ["ok", "ok", "ok", "timeout"]
    assert list(runs["cpu_time"][:3]) == [0.4, 25, 900]


def test_sat_competition_2020():
    results = read_results(shared_data("sat2020/parallel.csv"), 5000)
    scores = results.scores().loc[["pmcompspsthirty", "pmcompspsixty", "plingeling"]]
    assert scores[["solved", "par"]].astype(int).to_numpy().tolist() == [
        [283, 3316],
        [271, 3714],
        [269, 3743],
    ]
    assert results.runs["wrong"].sum() == 12


def test_a_starexec_export():
    runs = read_results(shared_data("smtcomp/2019-challenge.csv"), 43200).runs
    assert runs["status"].value_counts().to_dict() == {"ok": 229, "timeout": 42, "memout": 1}
    assert (runs["solved"].sum(), runs["instance"].nunique()) == (175, 29)
    yices = runs["solved"][runs["configuration"] == "Yices 2.6.2-wrapped-sq"]
    assert (yices.sum(), len(yices)) == (24, 29)


def test_smt_comp_s_cloud_track():
    results = read_results(shared_data("smtcomp/2022-cloud.csv"), 1200)
    runs = results.runs
    assert (len(runs), (runs["status"] == "pending").sum()) == (1026, 0)
    assert list(runs["configuration"][runs["wrong"]]) == ["SMTSCQF"] * 5
    assert results.aggregate().counts.sum() == 390


def test_costs_without_times_keep_every_digit(read):
    results = read(
        "instance,solver,cost\na,x,9007199254740993\na,y,9007199254740992\nb,x,\nb,y,3", None
    )
    assert [results.run("a", name).objective for name in "xy"] == [str(2**53 + 1), str(2**53)]
    assert list(results.runs["answer"]) == ["sat", "sat", "unknown", "sat"]
    with pytest.raises(UsageError, match="no times"):
        results.scores()


# Each has the header and the words of a published file, and numbers of our own.
LAYOUTS = {
    "SAT Competition 2017": (
        "benchmark,solver,configuration,cpu time,result\n"
        "N/a.cnf,one,default,4.5,SAT\nN/a.cnf,two,BVE,60.06,UNKNOWN\nN/a.cnf,two,default,0.01,UNKNOWN",
        {"one default": 1, "two BVE": 0, "two default": 0},
    ),
    "SAT Competition 2020, main track": (
        "benchmark,solver,configuration,time,status,result,verifier-time,verifier-status,"
        "verifier-result,drat\n"
        "old/a.cnf.bz2,one,default,5.5,complete,SAT,0.01,complete,SAT-VERIFIED,None\n"
        "old/a.cnf.bz2,two,default,1.5,complete,SAT,0.02,complete,SAT-INCORRECT,None\n"
        "old/a.cnf.bz2,three,default,60.02,timeout (wallclock),UNKNOWN,0.02,complete,--,None",
        {"one default": 1, "two default": 0, "three default": 0},
    ),
    "SAT Competition 2021": (
        f"hash,filename,one,two\n{'a' * 32},a.cnf.xz,2.5,unverified\n{'b' * 32},b.cnf.xz,timeout,8",
        {"one": 1, "two": 1},
    ),
    "MaxSAT Evaluation 2024, exact": (
        "Name,one,two,VBS\na.wcnf,14.5,FAILED,14.5\nb.wcnf,3.25,2.5,2.5",
        {"one": 2, "two": 1},
    ),
    "MaxSAT Evaluation 2026, exact": (
        f"hash,one,two\n{'a' * 32},unknown,memout\n{'b' * 32},3.25,timeout",
        {"one": 1, "two": 0},
    ),
    "BenchExec's table-generator": (
        "tool\tT 1\tT 1\tT 1\tT 1\nrun set\tone\tone\ttwo\ttwo\n"
        "../tasks/\tstatus\tcputime (s)\tstatus\tcputime (s)\n"
        "a.yml\ttrue\t1.5\tTIMEOUT\t61.0\nb.yml\tfalse(unreach-call)\t2.5\tERROR (1)\t0.1",
        {"one": 2, "two": 0},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_published_layouts(read, layout):
    text, counts = LAYOUTS[layout]
    results = read(text)
    assert solved(results) == counts
    assert results.answers.alarm == ("INCORRECT" in text)


def test_the_maxsat_evaluation_s_scores_are_no_times(read):
    header = "hash,filename,one_score,one_cost,two-2020_score,two-2020_cost\n"
    results = read(f"{header}{'a' * 32},f/a.wcnf.gz,1.0,39,0.0,-", None)
    assert results.quality()["best"].to_dict() == {"one": 1, "two-2020": 0}


def test_sat_competition_2018_has_no_header(read):
    text = "a.cnf,one,default,UNKNOWN,120\nb.cnf,one,default,SATISFIABLE,40.5\n"
    text += "a.cnf,two,default,UNSATISFIABLE,7.5\nb.cnf,two,default,UNKNOWN,3.5\n"
    call = "header=no,instance=1,configuration=2,answer=4,wall_time=5"
    with pytest.raises(FormatError, match="no header"):
        read(text)
    assert solved(read(text, columns=call)) == {"one": 1, "two": 1}


def benchexec(folder, name, date, tasks):
    runs = "".join(
        f'<run name="{task}" properties="{wanted}"><column title="status" value="{status}"/>'
        + (
            '<column title="cputime" value="1s"/><column title="walltime" value="1s"/>'
            if status
            else ""
        )
        + "</run>"
        for task, wanted, status in tasks
    )
    xml = f'<result name="{name}" date="{date}" timelimit="60s">{runs}</result>'
    (folder / f"b.{date}.results.{name}.xml").write_text(xml)


def test_verdicts_on_two_properties_do_not_conflict(tmp_path):
    benchexec(tmp_path, "reach", 1, [("a.yml", "unreach-call", "true")])
    benchexec(tmp_path, "overflow", 1, [("a.yml", "no-overflow", "false(no-overflow)")])
    assert not read_results(tmp_path).answers.alarm


def test_a_resumed_benchexec_run_is_one_configuration(tmp_path):
    benchexec(tmp_path, "x", 1, [("a.yml", "", "true"), ("b.yml", "", "")])
    benchexec(tmp_path, "x", 2, [("b.yml", "", "true")])
    results = read_results(tmp_path)
    assert (solved(results), len(results.runs)) == ({"x": 2}, 2)


def test_benchmark_tool():
    results = read_results(SAMPLES / "potassco.xml")
    runs = results.runs.set_index(["configuration", "instance"]).loc["clingo-5/default"]
    assert (results.name, results.timeout) == ("pigeons", 2)
    assert runs["wall_time"].dropna().to_dict() == {
        "other/easy": 0.63,
        "other/opt": 0.61,
        "pigeons/php4": 0.66,
    }
    assert solved(results) == {"clingo-5/default": 3, "clingo-5/vsids": 3}
    assert runs.loc["pigeons/php14", ["status", "memory"]].tolist() == ["timeout", 12.5]
    assert results.run("other/opt", "clingo-5/default").objective == "2"


def test_hyperfine_s_json_has_each_run():
    with pytest.raises(FormatError, match="timeout="):
        read_results(SAMPLES / "hyperfine.json")
    results = read_results(SAMPLES / "hyperfine.json", 1)
    assert solved(results) == {"sleep 0.02": 3, "sleep 0.05": 3, "false": 0}
    means = [
        each["mean"] for each in json.loads((SAMPLES / "hyperfine.json").read_text())["results"]
    ]
    assert times(results).iloc[0].tolist() == pytest.approx([*means[:2], 1])


def test_a_parameter_of_hyperfine_can_be_the_instance():
    runs = read_results(SAMPLES / "hyperfine-parameters.csv", columns={"instance": "n"}).runs
    assert list(runs["instance"]) == ["0.01", "0.01", "0.02", "0.02"]
    assert list(runs["configuration"][:2]) == ["sleep {n}", "timeout 1 sleep {n}"]


def test_the_installed_hyperfine_s_two_exports_agree(workdir):
    need("hyperfine")
    exports = ["--export-json", "h.json", "--export-csv", "h.csv"]
    subprocess.run(
        ["hyperfine", "-N", "-r", "2", *exports, "true", "echo a,b"],
        capture_output=True,
        check=True,
    )
    as_json, as_csv = (times(read_results(name)).iloc[0].to_dict() for name in exports[1::2])
    assert as_json == pytest.approx(as_csv) and list(as_json) == ["true", "echo a,b"]


def test_lab_s_signals():
    runs = read_results(SAMPLES / "lab-signals").runs
    assert dict(zip(runs["instance"], runs["status"], strict=True)) == {
        "cpu-limit": "timeout",
        "crash": "error",
        "done": "ok",
        "killed-early": "error",
        "wall-limit": "timeout",
    }


def test_lab_s_bad_alloc_is_a_memout(read):
    run = {"id": ["x", "p"], "coverage": 0, "planner_time": 2, "planner_exit_code": -6}
    run["unexplained_errors"] = ["run.err: terminate called after throwing 'std::bad_alloc'"]
    assert list(read(json.dumps({"x-p": run})).runs["status"]) == ["memout"]


ARFF = """% made up
@RELATION ALGORITHM_RUNS_MIP

@ATTRIBUTE instance_id STRING
@ATTRIBUTE repetition NUMERIC
@ATTRIBUTE algorithm STRING
@ATTRIBUTE PAR10 NUMERIC
@ATTRIBUTE runstatus {ok, timeout, memout, not_applicable, crash, other}

@DATA
'a, 1',1,x,106,ok
'a, 1', 1, y, 72000, timeout
b,1,x,?,crash
b,1,y,3,ok
"""
DESCRIPTION = "scenario_id: MIP\nperformance_type:\n    - {}\nalgorithm_cutoff_time: 7200\n"


def test_an_aslib_scenario_states_its_limit(tmp_path):
    (tmp_path / "algorithm_runs.arff").write_text(ARFF)
    (tmp_path / "description.txt").write_text(DESCRIPTION.format("runtime"))
    for path in (tmp_path, tmp_path / "algorithm_runs.arff"):
        results = read_results(path)
        assert (results.name, results.timeout) == ("MIP", 7200)
        assert list(results.runs["status"]) == ["ok", "timeout", "error", "ok"]
        assert results.scores(k=10).loc["x", "par"] == (106 + 72000) / 2
    (tmp_path / "description.txt").write_text(DESCRIPTION.format("solution_quality"))
    (tmp_path / "algorithm_runs.arff").write_text(ARFF.replace("PAR10", "quality"))
    with pytest.raises(FormatError, match="'quality', which is not known to be a running time"):
        read_results(tmp_path)
    assert read_results(tmp_path, columns="cost=quality").run("b", "y").objective == "3"


@pytest.mark.parametrize(
    ("maximize", "best"), [("\n- false\n- true", "x"), (" [true, false]", "y"), (" no", "y")]
)
def test_an_aslib_scenario_states_its_direction(tmp_path, maximize, best):
    runs = ARFF.partition("'a, 1'")[0].replace("PAR10", "quality") + "a,1,x,9,ok\na,1,y,3,ok"
    (tmp_path / "algorithm_runs.arff").write_text(runs)
    description = f"performance_measures: [other, quality]\nmaximize:{maximize}\n"
    (tmp_path / "description.txt").write_text(description)
    assert read_results(tmp_path, columns="cost=quality").quality()["best"].idxmax() == best


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return path
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(f"./{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


@pytest.mark.parametrize("name", ["r.zip", "r.tar.gz", "r.tgz"])
def test_results_inside_an_archive(tmp_path, name):
    sheet = b"instance,x\na,1.5\n"
    one = {"r/main.csv.gz": gzip.compress(sheet), "r/README.md": b"Hi", "__MACOSX/r/._m": b"\0"}
    assert solved(read_results(pack(tmp_path / name, one), 60)) == {"x": 1}
    split = {f"b/{file.name}": file.read_bytes() for file in (CASES / "benchexec-split").iterdir()}
    assert solved(read_results(pack(tmp_path / name, split))) == {"fast": 4, "slow": 4}
    two = pack(tmp_path / name, {"a.csv": sheet, "b.csv": sheet.replace(b"x", b"y")})
    with pytest.raises(FormatError, match=f"'a.csv', 'b.csv'.*{name}/a.csv"):
        read_results(two, 60)
    assert solved(read_results(two / "b.csv", 60)) == {"y": 1}
    assert [path.name for path in tmp_path.iterdir()] == [name]
