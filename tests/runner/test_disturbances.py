"""Our trouble, or the machine's, is never stored as the solver's result."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import Benchmark, Experiment, read_results
from abc_lab.errors import BackendError
from abc_lab.results.judge import disturbed, interference_notes
from abc_lab.runner.processes import children, descendants, signal_each
from tests.experiments.test_faults import (
    WAIT_FOR_GO,
    held_at_the_third_run,
    in_private_mounts,
    supervisor,
)
from tests.running import eventually, processes_in, run, script, stored
from tests.support import ROOT, missing, need

HELD_ONCE = "echo >>starts; [ -e go ] || { touch waiting; until [ -e go ]; do sleep 0.02; done; }"
BURN = f"{sys.executable} -I -S -c 'import time\nwhile time.process_time() < 0.3: pass'"
UNSAT = "p cnf 1 2\n1 0\n-1 0\n"

pytestmark = pytest.mark.usefixtures("workdir")


def starts():
    return len(Path("starts").read_text())


@contextmanager
def control_group(controller):
    group = Path(f"/sys/fs/cgroup/{controller}/abc-lab-test-{os.getpid()}")
    if not os.access(group.parent / "tasks", os.W_OK):
        missing(f"needs to make a cgroup of the v1 {controller} controller")
    group.mkdir()
    try:
        yield group
    finally:
        eventually(lambda: not (group / "tasks").read_text())
        group.rmdir()


@pytest.mark.parametrize("whom", ["all", "solver"])
@pytest.mark.parametrize("timeout", [60, 2], ids=["within the limit", "past it"])
def test_a_paused_run_is_repeated(whom, timeout):
    script("solver", HELD_ONCE)
    experiment = Benchmark([1], "", "./solver INST; :", timeout=timeout).submit("out")
    eventually(Path("waiting").exists)
    paused = descendants(supervisor())[whom == "solver" :]
    signal_each(paused, signal.SIGSTOP)
    Path("go").touch()
    time.sleep(2.2 if timeout == 2 else 1)
    resumed = time.time()
    signal_each(paused, signal.SIGCONT)
    assert experiment.wait().counts["ok"] == 1
    [attempt] = stored()
    assert starts() >= 2 and attempt["started"] > resumed - 0.01


def test_many_short_pauses_repeat_a_run():
    """As cpulimit makes them."""
    stutter = "while kill -STOP $p; do sleep 0.03; kill -CONT $p; sleep 0.03; done"
    script("solver", f"echo >>starts; {BURN.replace('0.3', '0.6')} & p=$!; {stutter} 2>&-; :")
    run([1], "./solver")
    [attempt] = stored()
    assert starts() == 3 and attempt["paused"] > 0.08


def test_a_frozen_run_is_repeated():
    script("solver", HELD_ONCE)
    with control_group("freezer") as group:
        experiment = Benchmark([1], "./solver").submit("out")
        eventually(Path("waiting").exists)
        for pid in descendants(supervisor()):
            subprocess.run(f"echo {pid} >{group}/cgroup.procs", shell=True)  # it may have ended
        (group / "freezer.state").write_text("FROZEN")
        time.sleep(1)
        Path("go").touch()
        (group / "freezer.state").write_text("THAWED")
        assert experiment.wait().counts["ok"] == len(stored()) == 1 and starts() >= 2


def test_a_command_that_pauses_itself_is_stored_and_marked():
    run([1], "", "echo >>starts; sleep 9INST & kill -STOP $!; sleep 0.4")
    assert starts() == 3 and stored()[0]["paused"] > 0.05


@pytest.mark.parametrize("name", ["instance", "solver", "rules"])
def test_a_run_whose_input_was_overwritten_and_restored_is_repeated(name):
    for each in ("instance", "rules"):
        Path(each).write_text("right\n")
    script("solver", "echo right")
    waits = "touch waiting; until [ -e go ]; do sleep 0.02; done"
    then = "touch read; until [ -e restored ]; do sleep 0.02; done"
    command = f"{waits}; cat INST rules; ./solver; {then}"
    experiment = Benchmark(["./instance"], "", command).submit("out")
    eventually(Path("waiting").exists)
    shutil.copy2(name, "saved")
    Path(name).write_text(Path(name).read_text().replace("right", "wrong"))
    Path("go").touch()
    eventually(Path("read").exists)
    shutil.copy2("saved", name)
    Path("restored").touch()
    experiment.wait()
    results = experiment.results()
    assert results.run(results.runs.instance[0], "default").stdout == "right\n" * 3
    assert len(stored()) == 1


@pytest.mark.parametrize("how", [{"prepare": "cat INST"}, {"private_dir": True}], ids=str)
def test_a_run_whose_temporary_folder_was_cleared_is_repeated(how, monkeypatch, workdir):
    Path("a.txt").write_text("s UNSATISFIABLE\n")
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(workdir / "tmp"))
    script("solver", f"(cd {workdir}; {HELD_ONCE}); cat $1")
    experiment = Benchmark("a.txt", "./solver", **how).submit("out")
    eventually(Path("waiting").exists)
    for each in Path("tmp").iterdir():
        shutil.rmtree(each)
    Path("go").touch()
    assert experiment.wait().counts["ok"] == 1 and starts() == 2
    assert experiment.results().runs["answer"].tolist() == ["unsat"]


def test_a_command_may_link_its_instance():
    for name in "abcd":
        Path(f"{name}.in").touch()
    assert run("*.in", "", "echo >>starts; ln INST link; rm link").status().counts["ok"] == 4
    assert starts() <= 6 and stored()[3]["changed"] == "d.in"


@pytest.mark.parametrize(
    "more",
    [
        'prepare="./careless INST"',
        "shuffle=True",
        "private_dir=True",
        'verify="test -s OUTPUT"',
        'combine="cat INST >$TMPDIR/plain; CONF $TMPDIR/plain"',
    ],
    ids=lambda more: more.partition("=")[0],
)
def test_a_full_temporary_folder_leaves_the_runs_pending(more):
    need("cc", "minisat")
    Path("a.cnf").write_text(UNSAT)
    source = '#include <stdio.h>\nint main() { printf("p cnf 1 2\\n1 0\\n-1 0\\n"); }'
    subprocess.run(["cc", "-xc", "-o", "careless", "-"], input=source, text=True, check=True)
    code = f"""
import tempfile, warnings
warnings.simplefilter("ignore")
os.environ["TMPDIR"] = os.path.abspath("small")
tempfile.gettempdir()
os.system("cat /dev/zero >small/filler 2>/dev/null")
benchmark = Benchmark("a.cnf", "minisat", repetitions=3, {more})
try:
    benchmark.submit("out", workers=1).wait()
except AbcLabError as error:
    print(error)
os.remove("small/filler")
benchmark.submit("out", workers=1).wait()
print(*read_results("out").runs.answer)
"""
    said = in_private_mounts("mkdir small; mount -t tmpfs -o size=1m none small", code)
    assert "0 of 3 runs" in said and "No space left on device" in said
    assert said.endswith("unsat unsat unsat\n")


def test_a_package_that_moves_in_mid_experiment_leaves_shuffled_runs_pending():
    shutil.copytree(ROOT / "abc_lab", "site/abc_lab")
    Path("a.cnf").write_text(UNSAT)
    script("solver", HELD_ONCE)
    benchmark = "Benchmark('a.cnf', './solver', shuffle=True, repetitions=3)"
    code = f"import sys; sys.path.insert(0, 'site'); from abc_lab import *; {benchmark}"
    subprocess.run([sys.executable, "-c", f"{code}.submit('out', workers=1)"], check=True)
    eventually(Path("waiting").exists)
    Path("site").rename("moved")
    Path("go").touch()
    with pytest.raises(BackendError, match=r"(?s)1 of 3 runs.*Shuffling failed.*moved"):
        Experiment.open("out").wait()
    assert Experiment.open("out").resume().wait().counts["ok"] == 3


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


@pytest.mark.parametrize("tracked", [True, False], ids=["tracked", "untracked"])
def test_git_stash_over_a_running_folder_loses_no_run(tracked):
    git("init")
    Path(".gitignore").write_text("/solver\n/go\n/waiting\n/ended\n")
    held = f"{WAIT_FOR_GO}; echo $1; touch ended"
    experiment = held_at_the_third_run("{1..50}", held)
    git("add", "." if tracked else ".gitignore")
    git("commit", "-m", "Start") if not tracked else git("commit", "-m", "Start", ".gitignore")
    git("stash", "--include-untracked")
    Path("ended").unlink()
    Path("go").touch()
    eventually(Path("ended").exists)
    git("stash", "pop")
    assert experiment.wait().counts["ok"] == 50
    runs = experiment.results(lambda run: {"said": run.stdout.strip()}).runs
    assert (runs.said == runs.instance.astype(int)).all()


def test_attempts_that_were_deleted_under_the_writer_are_written_again():
    experiment = held_at_the_third_run(body=f"{WAIT_FOR_GO}; echo $1")
    shutil.rmtree("out/attempts")
    Path("go").touch()
    assert experiment.wait().counts["ok"] == len(stored()) == 5
    assert experiment.results().run(1, "./solver").stdout == "1\n"


def test_a_deleted_experiment_writes_nothing_into_its_successor(workdir):
    held_at_the_third_run()
    old = [supervisor(), *children(supervisor())]
    signal_each(old[:1], signal.SIGSTOP)
    shutil.rmtree("out")
    run([7], "true")
    Path("go").touch()
    eventually(lambda: old[1] not in processes_in(workdir))
    signal_each(old[:1], signal.SIGCONT)
    assert [attempt["instance"] for attempt in stored()] == ["7"]


def test_a_folder_that_became_read_only_is_named_as_the_cause():
    script("solver", WAIT_FOR_GO)
    code = """
import time
experiment = Benchmark("{1..5}", "./solver").submit("out", workers=1)
while not os.path.exists("waiting"):
    time.sleep(0.02)
os.system("chmod a-w out/work/000001")
while experiment.status().state == "running":
    time.sleep(0.02)
os.system("chmod u+w out/work/000001")
print(*experiment.status().problems)
"""
    # Without these, even root must heed the permissions.
    as_a_user = 'set -- setpriv --bounding-set=-dac_override --inh-caps=-all "$@"'
    assert "Permission denied" in in_private_mounts(as_a_user, code)


def test_under_hidepid_another_users_experiment_is_alive(workdir):
    if os.geteuid():
        missing("needs root, to be two users")
    held_at_the_third_run()
    code = """
import json, os
from pathlib import Path
from abc_lab.store.files import is_alive
os.chdir("out/work/000001")
heartbeat = Path("heartbeat.json")
process = json.loads(heartbeat.read_text())["process"]
os.setgroups([]); os.setgid(65534); os.setuid(65534)
print(os.path.exists("/proc/" + process.split("/")[1]), is_alive(process, heartbeat))
"""
    hiding = ["unshare", "--mount", "sh", "-ec", 'mount -t proc -o hidepid=2 proc /proc; exec "$@"']
    said = subprocess.check_output([*hiding, "-", sys.executable, "-c", code], text=True)
    Path("go").touch()
    assert said == "False True\n"


@pytest.fixture
def noted(monkeypatch):
    monkeypatch.delenv("ABC_LAB_DISTURBED_SHARE")


def test_a_solvers_own_threads_are_told_apart(noted):
    results = run([1], "", f": INST; {BURN} | {BURN} | {BURN}").results()
    attempt = stored()[0]
    # What the three waited for each other would be twice their CPU time.
    assert attempt.get("waited", 0) <= attempt["wall_time"] - attempt["cpu_time"] + 0.001
    assert attempt["threads"] in (2, 3) and "Set cpus=" in " ".join(results.notes)


def test_a_quota_above_the_group_is_heeded_and_its_throttling_stored():
    code = f"""
import warnings
from abc_lab import Benchmark
with warnings.catch_warnings(record=True) as caught:
    experiment = Benchmark([1], "", {f": INST; {BURN}"!r}).submit("out")
print(*(each.message for each in caught))
"""
    with control_group("cpu") as group:
        (group / "cpu.cfs_quota_us").write_text("90000")
        (group / "inner").mkdir()
        try:
            joining = ["sh", "-c", f'echo $$ >{group}/inner/cgroup.procs; exec "$@"', "-"]
            script("hold", HELD_ONCE)
            held = code.replace(": INST;", "./hold INST;")
            said = subprocess.check_output([*joining, sys.executable, "-c", held], text=True)
            eventually(Path("waiting").exists)
            (group / "cpu.cfs_quota_us").write_text("10000")
            Path("go").touch()
            eventually(lambda: Path("out/attempts").exists() and stored())
        finally:
            (group / "cpu.cfs_quota_us").write_text("-1")
            eventually(lambda: not (group / "inner/tasks").read_text())
            (group / "inner").rmdir()
    assert "A CPU quota allows 0.9 cores" in said and stored()[0]["throttled"] > 0.1


def test_only_a_loss_that_matters_is_noted(noted):
    frame = pd.DataFrame(
        [
            {"instance": "tiny", "wall_time": 0.02, "waited": 0.01},
            {"instance": "slight", "wall_time": 100, "waited": 4, "stolen": 4},
            {"instance": "stolen", "wall_time": 100, "stolen": 6},
            {"instance": "swapped", "wall_time": 1, "swapped": 5000},
            {"instance": "pending"},
        ]
    ).assign(configuration="a", repetition=1)
    frame["disturbed"] = disturbed(frame, "wall_time")
    assert frame["disturbed"].tolist() == [False, False, True, True, False]
    [note] = interference_notes(frame)
    assert note.text.startswith("2 of 4 runs under 'a' lost their core to another virtual machine")
    assert "or waited for swapped memory" in note.text
    assert interference_notes(frame[:2]) == interference_notes(frame[["wall_time"]]) == []


def test_under_the_cpu_clock_waiting_matters_only_where_it_used_up_the_wall_time(noted):
    status = pd.Categorical(["ok", "timeout", "timeout"])
    frame = pd.DataFrame({"status": status, "cpu_time": [4, 10.1, 6], "wall_time": [8, 15, 20]})
    frame = frame.assign(limit=10, waited=4)
    assert disturbed(frame, "cpu_time").tolist() == [False, False, True]


def test_the_note_speaks_only_of_the_configurations_that_are_shown(noted):
    run([1, 2], {"a": "true", "b": ":", "c": "echo"}, answers="none")
    [path] = Path("out/attempts").glob("*.jsonl")
    header, *attempts = map(json.loads, path.read_text().splitlines())
    for each in attempts:
        each |= {"wall_time": 2, "waited": int(each["configuration"] != "b")}
        each |= {"stolen": 0, "throttled": 0}
    path.write_text("".join(json.dumps(each) + "\n" for each in (header, *attempts)))
    shutil.rmtree("out/cache", ignore_errors=True)
    results = read_results("out").rename({"c": "z"})
    parts = (
        results.select(["b", "z"]),
        results.compare("b", "z"),
        results.aggregate().select(["b", "z"]),
    )
    for part in parts:
        [note] = [note for note in part.notes if "waited" in note]
        assert note.startswith("2 of 4 runs (2 under 'z') waited for a core")
        assert "time: '1' under 'z'; '2' under 'z'. " in note
