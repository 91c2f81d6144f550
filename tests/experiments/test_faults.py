"""Each fault gives a clear message and leaves everything else readable."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from abc_lab import AbcLabWarning, Benchmark, Experiment
from abc_lab.errors import BackendError, DefinitionError, FolderError
from abc_lab.runner.processes import children
from tests.experiments.soak import soak
from tests.running import eventually, processes_in, run, script, stored_attempts
from tests.support import missing

WAIT_FOR_GO = "[ $1 != 3 ] || { touch waiting; until [ -e go ]; do sleep 0.02; done; }"

pytestmark = pytest.mark.usefixtures("workdir")


def held_at_the_third_run(instances="{1..5}", body=WAIT_FOR_GO):
    script("solver", body)
    experiment = Benchmark(instances, "./solver").submit("out", workers=1)
    eventually(Path("waiting").exists)
    return experiment


def supervisor():
    heartbeat = json.loads(Path("out/work/000001/heartbeat.json").read_text())
    return int(heartbeat["process"].split("/")[1])


def in_private_mounts(shell, code):
    """What `code` prints after `shell` has mounted something, in a user namespace."""
    command = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        missing("needs user namespaces, to mount a small or read-only disk")
    prelude = "import os\nfrom abc_lab import *\n"
    ran = [*command, f'{shell}; exec "$@"', "-", sys.executable, "-c", prelude + code]
    return subprocess.check_output(ran, text=True)


def test_runs_go_on_when_the_submitter_is_killed():
    script("solver", WAIT_FOR_GO)
    code = "from abc_lab import Benchmark; Benchmark('{1..5}', './solver').submit('out').wait()"
    kernel = subprocess.Popen([sys.executable, "-c", code], start_new_session=True)
    eventually(Path("waiting").exists)
    os.killpg(kernel.pid, signal.SIGKILL)
    kernel.wait()
    Path("go").touch()
    assert Experiment.open("out").wait().counts["ok"] == 5


def test_a_killed_worker_is_replaced_and_its_run_repeated(workdir):
    experiment = held_at_the_third_run()
    os.kill(children(supervisor())[0], signal.SIGKILL)
    Path("go").touch()
    assert experiment.wait().counts["ok"] == stored_attempts() == 5


def test_after_everything_is_killed_a_submission_ends_the_strays_and_runs_the_rest(workdir):
    hides = "[ $1 != 3 ] || env -i setsid -f /bin/sleep 1000\n"
    experiment = held_at_the_third_run(body=hides + WAIT_FOR_GO)
    watchers = [supervisor(), *children(supervisor())]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in watchers:
            os.kill(pid, number)
    eventually(lambda: experiment.status().state == "stopped")
    strays = set(processes_in(workdir))
    assert len(strays) >= 2
    Benchmark("{1..5}", "./solver").submit("out")
    assert not strays & set(processes_in(workdir))
    Path("go").touch()
    assert experiment.wait().counts["ok"] == stored_attempts() == 5
    eventually(lambda: not processes_in(workdir), 30)


def test_waiting_for_a_killed_supervisor_raises():
    experiment = held_at_the_third_run()
    os.kill(supervisor(), signal.SIGKILL)
    with pytest.raises(BackendError, match=r"(?s)stopped, 2 of 5 runs.*Submit again"):
        experiment.wait()


def test_a_run_that_kills_its_worker_stays_pending():
    with pytest.raises(BackendError, match="killed 3 times while it ran 2"):
        run([1, 2, 3], "", "[ INST != 2 ] || kill -9 $PPID")
    assert Experiment.open("out").results().runs.status.tolist() == ["ok", "pending", "ok"]


def test_a_short_soak(workdir):
    assert soak(workdir, kills=12, seed=1) >= 12


def test_a_solver_rebuilt_in_mid_experiment_is_not_mixed_in():
    experiment = held_at_the_third_run()
    script("rebuilt", "true").replace("solver")
    Path("go").touch()
    with pytest.raises(BackendError, match="solver changed after the submission"):
        experiment.wait()
    assert experiment.status().done == 2
    assert experiment.resume().wait().done == 5
    assert stored_attempts() == 7


def test_a_deleted_instance_stays_pending():
    for name in "12345":
        Path(name).touch()
    experiment = held_at_the_third_run("[1-5]")
    Path("4").unlink()
    Path("go").touch()
    with pytest.raises(BackendError, match="4 was removed"):
        experiment.wait()
    assert experiment.results().runs.status.tolist() == ["ok"] * 3 + ["pending", "ok"]
    with pytest.raises(DefinitionError, match="Cannot read 4"):
        experiment.resume()


def test_a_folder_can_be_moved_while_it_runs_and_a_copy_leaves_it_alone():
    held_at_the_third_run()
    shutil.copytree("out", "copy", ignore=shutil.ignore_patterns("*.new"))
    Path("out").rename("moved")
    assert Experiment.open("copy").cancel().state == "stopped"
    assert Experiment.open("moved").status().state == "running"
    Path("go").touch()
    assert Experiment.open("moved").wait().counts["ok"] == 5
    Path("solver").unlink()
    assert Experiment.open("copy").results().runs.solved.sum() == 2


def test_the_clock_decides_neither_life_nor_rank(monkeypatch):
    experiment = held_at_the_third_run()
    with monkeypatch.context() as patch:
        patch.setattr("time.time", lambda: 4e9)
        assert experiment.status().state == "running"
    Path("go").touch()
    experiment.wait()
    first = next(Path("out/attempts").glob("*.jsonl"))
    header, line = map(json.loads, first.read_text().splitlines()[:2])
    later = [header, {**line, "started": 0, "wall_time": 99}]
    first.with_name("000001-x.jsonl").write_text("".join(f"{json.dumps(x)}\n" for x in later))
    assert experiment.results().runs.wall_time[0] == line["wall_time"]


def test_another_host_is_judged_by_its_heartbeat():
    experiment = run([1], "true")
    path = Path("out/work/000001/heartbeat.json")
    path.write_text(json.dumps({"state": "running", "process": "other/1/1", "running": []}))
    assert experiment.status().state == "running"
    os.utime(path, (0, 0))
    assert experiment.status().state == "finished"


def test_the_work_folder_can_be_deleted():
    experiment = run([1], "true")
    shutil.rmtree("out/work")
    assert experiment.status().state == "finished"


def test_a_file_cut_off_at_any_byte():
    whole = run("{1..3}", ["echo sat; echo"]).results().runs
    files = [path for path in Path("out").rglob("*") if path.is_file() and path.stat().st_size]
    choose = random.Random(1)
    for path in files:
        content = path.read_bytes()
        for size in {0, len(content) - 1, *choose.choices(range(len(content)), k=25)}:
            path.write_bytes(content[:size])
            if path.parent.name == "submissions":
                with pytest.warns(AbcLabWarning), pytest.raises(FolderError, match="submit the"):
                    Experiment.open("out")
                continue
            experiment = Experiment.open("out")
            runs = experiment.results("time,answer_sets").runs
            lines = content[:size].count(b"\n") - 1 if path.suffix == ".jsonl" else 3
            assert experiment.status().done == runs.solved.sum() == max(lines, 0)
            assert runs.wall_time.dropna().tolist() == whole.wall_time[: max(lines, 0)].tolist()
        path.write_bytes(content)


def test_a_damaged_submission_is_replaced_without_running_again():
    run("{1..3}", "true")
    os.truncate("out/submissions/000001.jsonl", 100)
    with warnings.catch_warnings(action="ignore"):
        assert run("{1..3}", "true").status().done == stored_attempts() == 3


def test_a_damaged_line_costs_one_run():
    run("{1..9}", "true")
    path = next(Path("out/attempts").glob("*.jsonl"))
    path.write_bytes(path.read_bytes().replace(b'"instance":"4"', b"\0\xff" * 7))
    experiment = Experiment.open("out")
    assert experiment.status().pending == 1
    assert "1 damaged line" in experiment.results().notes[0]
    assert experiment.resume().wait().done == 9
    assert stored_attempts() == 10


def test_a_damaged_output_block_costs_one_log():
    experiment = run([1, 2], "echo value")
    path = next(Path("out/attempts").glob("*.output"))
    content = bytearray(path.read_bytes())
    attempt = json.loads(path.with_suffix(".jsonl").read_text().splitlines()[1])
    content[attempt["stdout_at"] + 12] ^= 0xFF
    path.write_bytes(content)
    results = experiment.results(r"value (?P<value>\d)")
    assert results.runs.value.fillna(-1).tolist() == [-1, 2]
    assert "cannot be read" in " ".join(results.aggregate().notes)
    with pytest.raises(FolderError, match="stdout of 1 under echo value is damaged"):
        assert results.run(1, "echo value").stdout


def test_a_folder_from_a_newer_format_is_left_alone():
    run([1], "true")
    Path("out/submissions/000002.jsonl").write_text('{"format": 99}\n')
    for attempt in (lambda: Experiment.open("out"), lambda: run([1, 2], "true")):
        with pytest.raises(FolderError, match=r"format 99.*Upgrade"):
            attempt()
    assert len(os.listdir("out/submissions")) == 2


def test_a_full_disk_stops_the_runs_and_loses_none():
    code = """
benchmark = Benchmark("{1..30}", ["head -c 50000 /dev/urandom; :"])
try:
    benchmark.submit("disk/out").wait()
except AbcLabError as error:
    print(error)
kept = Experiment.open("disk/out").results().runs.dropna(subset="wall_time")
os.system("mount -o remount,size=9m disk")
runs = Experiment.open("disk/out").resume().wait() and read_results("disk/out").runs
print(0 < len(kept) < 30, runs.wall_time[kept.index].equals(kept.wall_time), runs.solved.sum())
"""
    said = in_private_mounts("mkdir disk; mount -t tmpfs -o size=600k none disk", code)
    assert "No space left on device" in said and said.endswith("True True 30\n")


def test_a_read_only_folder_opens_and_refuses_new_runs():
    run([1], "true")
    code = """
print(Benchmark([1], "true").submit("out").wait().state, len(read_results("out").runs))
try:
    Benchmark([1, 2], "true").submit("out")
except AbcLabError as error:
    print(error)
"""
    said = in_private_mounts("mount --bind out out; mount -o remount,ro,bind out", code)
    assert said.startswith("finished 1\nCannot write") and "Read-only file system" in said


def test_a_strangers_folder_runs_no_code_and_leads_nowhere_else(workdir):
    trap = script("trap.sh", "touch sprung")
    run([1], "true")
    path = Path("out/submissions/000001.jsonl")
    first, rest = path.read_text().split("\n", 1)
    for key, value in [("output_builder", [str(trap.resolve())]), ("aggregation", "./trap.sh")]:
        header = json.loads(first)
        header["reading"][key] = value
        path.write_text(f"{json.dumps(header)}\n{rest}")
        with pytest.raises(ValueError, match="Unknown"):
            Experiment.open("out").results().aggregate()
    assert not Path("sprung").exists()
    path.write_text(f"{first}\n{rest}")
    shutil.rmtree("out/cache")
    Path("elsewhere").mkdir()
    Path("out/cache").symlink_to(workdir / "elsewhere")
    assert Experiment.open("out").status().done == len(Experiment.open("out").results().runs)
    assert not os.listdir("elsewhere")


def test_fields_of_a_later_release_are_ignored():
    run([1], "true")
    path = Path("out/submissions/000001.jsonl")
    path.write_text(
        path.read_text().replace('"settings": {', '"later": 1, "settings": {"later": 1,')
    )
    assert Experiment.open("out").results().runs.solved.all()


def test_damage_to_the_past_is_said():
    run([1], "true")
    run([1, 2], "true")
    os.truncate(next(Path("out/attempts").glob("000001*.jsonl")), 10)
    assert "Attempts were lost" in Experiment.open("out").status().problems[0]
    assert run([1, 2], "true").status().problems == []
    os.truncate("out/submissions/000003.jsonl", 10)
    with pytest.warns(AbcLabWarning, match="damaged"):
        assert "this shows number 2" in Experiment.open("out").results().notes[0]
