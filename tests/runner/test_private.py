"""A run's own directory, the files that are kept from it, and checks that pass on stale files."""

import gzip
import io
import os
import tarfile
from pathlib import Path

import pytest

from abc_lab import Benchmark, Experiment
from tests.running import eventually, run, script, stored
from tests.support import need

pytestmark = [
    pytest.mark.usefixtures("workdir"),
    pytest.mark.filterwarnings("ignore::abc_lab.errors.AbcLabWarning"),
]


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def users_files():
    paths = (path for path in Path().rglob("*") if path.parts[0] != "out")
    return {path: path.is_file() and path.read_bytes() for path in paths}


def kept(attempt):
    content = next(Path("out/attempts").glob("*.output")).read_bytes()
    block = content[attempt["kept_at"] :][: attempt["kept_packed"]]
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(block))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar}


def stale():
    return [attempt.get("verify_stale") for attempt in stored()]


def test_a_fixed_name_gives_forty_right_answers_on_two_workers():
    need("xz", "minisat")
    formulas = {"sat": "p cnf 1 1\n1 0\n", "unsat": "p cnf 1 2\n1 0\n-1 0\n"}
    answers = ["sat", "unsat"] * 20
    write({f"cnf/{number:02}.cnf": formulas[answer] for number, answer in enumerate(answers)})
    assert os.system("xz cnf/*") == 0
    before, command = users_files(), "xzcat INST > tmp.cnf; sleep 0.01; minisat tmp.cnf"
    runs = run("cnf/*", "", command, workers=2, private_dir=True).results().runs
    assert runs.answer.tolist() == answers
    assert users_files() == before


@pytest.mark.parametrize("absolute", [False, True])
def test_whatever_a_run_writes_reaches_neither_the_user_nor_the_next_run(absolute, monkeypatch):
    write({"data/a.txt": "a\n", "data/b.txt": "b\n", "work/rules.lp": "rules\n", "work/logs/x": ""})
    script(
        "work/bin/solver",
        'cat "$1" "$2"; ls -A . logs "$(dirname "$2")" | xargs; [ "$PWD" -ef . ] || echo lost\n'
        'echo x >"$2.soln"; echo x >"$(realpath "$2").plan"; echo x >>"$2"; echo x >../up\n'
        "mkdir -p deep/er; touch deep/er/x logs/y .hidden; chmod 0 deep; chmod 500 logs; rm $1",
    )
    before, top = users_files(), Path.cwd()
    monkeypatch.chdir("work")
    instances = f"{top if absolute else '..'}/data/*.txt"
    command = "bin/solver rules.lp INST logs/run.log"
    results = run(instances, "", command, "../out", private_dir=True, repetitions=2).results()
    for name in results.runs.instance.unique():
        first, second = (results.run(name, "default", repetition) for repetition in (1, 2))
        letter = Path(name).stem
        assert first.stdout == second.stdout and not first.stderr
        assert first.stdout.startswith(f"rules\n{letter}\n")
        listed = {word for word in first.stdout.split()[2:] if not word.endswith(":")}
        assert listed == {"bin", "logs", "rules.lp", f"{letter}.txt"}
    monkeypatch.chdir(top)
    assert users_files() == before


def test_a_run_may_remove_its_directory():
    results = run([1, 2], "", "ls; echo INST; rm -r $PWD", private_dir=True).results()
    assert [results.run(each, "default").stdout for each in (1, 2)] == ["1\n", "2\n"]


def test_the_working_directory_may_be_moved_in_mid_experiment(workdir, monkeypatch):
    held = f"touch {workdir}/waiting; until [ -e {workdir}/go ]; do sleep 0.02; done"
    script("project/solver", held)
    monkeypatch.chdir("project")
    Benchmark([1, 2, 3], "./solver", private_dir=True).submit("out", workers=1)
    monkeypatch.chdir(workdir)
    eventually(Path("waiting").exists)
    Path("project").rename("moved")
    Path("go").touch()
    assert Experiment.open("moved/out").wait(progress=False).counts["ok"] == 3


def test_a_script_finds_its_modules_and_a_folder_is_an_instance():
    write({"main.py": "import helper", "helper.py": "print('helped')", "set/one/p/q": "q\n"})
    command = "python3 -B main.py; cat INST/p/q; touch INST/new"
    results = run(["set/one"], "", command, private_dir=True).results()
    assert results.run(results.runs.instance[0], "default").stdout == "helped\nq\n"
    assert not Path("set/one/new").exists()


def test_what_is_written_beside_a_prepared_input_is_not_the_next_runs():
    write({"a.txt": "a\n"})
    command = ": CONF; ls INST*; cat INST; echo CONF >INST.soln"
    run("a.txt", "x;y", command, prepare="tr a b <INST", keep="*.soln")
    assert [attempt["stdout_lines"] for attempt in stored()] == [2, 2]
    assert [kept(each) for each in stored()] == [{"prepared.txt.soln": t} for t in (b"x\n", b"y\n")]


def test_kept_files_are_stored_within_the_limit_and_add_no_file():
    write({f"p/[{number}].in": "" for number in range(5)})
    command = (
        "echo plan >sas_plan.1; echo soln >INST.soln; mkdir proofs; echo p >proofs/é; touch other; "
        "head -c 2000 /dev/zero >sas_plan.2; ln -s /etc/passwd sas_plan.3"
    )
    run("p/*.in", "", command, keep=["sas_plan*", "INST.soln", "proofs", "*.in"], output_limit="1K")
    last = stored()[4]
    assert kept(last) == {"sas_plan.1": b"plan\n", "p/[4].in.soln": b"soln\n", "proofs/é": b"p\n"}
    assert last["kept_left_out"] == "sas_plan.2"
    assert len(os.listdir("out/attempts")) == 2


PLANNERS = {"works": "echo plan >sas_plan", "idles": "true"}


def planners():
    return {name: f"./{script(name, body)}" for name, body in PLANNERS.items()}


def test_verify_runs_in_the_private_directory_and_knows_the_configuration():
    run([1, 2], planners(), verify="echo CONF; cat sas_plan && false", private_dir=True)
    said = [attempt["verify_output"].split()[:2] for attempt in stored()]
    assert said == [["./works", "plan"], ["./idles", "cat:"]] * 2


@pytest.mark.parametrize("verify", ["test -s sas_plan", "./check"], ids=["named", "in a script"])
def test_a_check_that_passes_on_another_runs_file_is_remarked(verify):
    write({"domain": "d"})
    os.utime("domain", (0, 0))
    script("check", "cat domain sas_plan")
    results = run([1, 2, 3], planners(), verify=verify).results()
    assert stale() == [None, "sas_plan"] * 3
    assert "sas_plan" in " ".join(results.notes)


def test_a_file_from_an_earlier_submission_is_stale_too():
    run([1], {"works": planners()["works"]}, verify="cat sas_plan")
    run([1], planners(), verify="cat sas_plan")
    assert stale() == [None, "sas_plan"]


def test_a_leftover_that_was_taken_for_an_input_is_neither_written_nor_trusted():
    write({"sas_plan": "old"})
    run([1], planners(), verify="cat sas_plan", private_dir=True)
    assert stale() == [None, "sas_plan"]
    assert Path("sas_plan").read_text() == "old"


def test_on_two_workers_a_check_reads_the_file_of_its_own_run():
    script("solver", 'echo "$1" >plan; sleep 0.1')
    run([11, 22, 33, 44], "./solver", verify="grep INST plan", workers=2)
    assert [each["verify_exit_code"] for each in stored()] == [0] * 4 and not any(stale())


def test_a_check_against_given_files_raises_no_doubt():
    write({"1.in": "", "1.in.expected": "yes\n"})
    run("*.in", "", "echo yes; : INST", verify="diff OUTPUT INST.expected 2>/dev/null")
    assert (stored()[0]["verify_exit_code"], stale()) == (0, [None])
