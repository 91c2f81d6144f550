"""No run is disturbed or cut short, wherever it is made."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from abc_lab import Benchmark
from abc_lab.backends import local
from abc_lab.errors import BackendError
from abc_lab.runner.tasks import python_command
from tests.cluster.support import script, stored_runs
from tests.running import eventually, stored
from tests.support import missing, need

OPTIMISER = r"""
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
void report(int number) { puts("o 7"); fflush(stdout); _exit(0); }
int main(int count, char **words) {
    if (words[1][0] == 'i') signal(SIGINT, report);
    else { printf("o 9\n"); sleep(1); printf("o 4\n"); }
    for (;;) pause();
}
"""
RULER = """
int: marks = 14;
array[1..marks] of var 0..marks * marks: at;
array[int] of var int: gaps = [at[j] - at[i] | i, j in 1..marks where i < j];
constraint at[1] = 0 /\\ forall(i in 2..marks)(at[i - 1] < at[i]);
constraint forall(a, b in index_set(gaps) where a < b)(gaps[a] != gaps[b]);
solve :: int_search(at, input_order, indomain_min) minimize at[marks];
"""


def submit(benchmark, results, backend):
    return benchmark.submit(results, backend, 1 if backend == "local" else None)


def text_of(path):
    return eventually(lambda: path.exists() and path.read_text())


def test_optimisers_keep_their_costs_and_times(backend, results, one_job):
    need("cc")
    Path("optimiser.c").write_text(OPTIMISER)
    subprocess.run(["cc", "-static", "-o", "optimiser", "optimiser.c"], check=True)
    python = "import time; print('o 9'); time.sleep(1); print('o 4'); time.sleep(99)"
    configurations = {
        "printf": "./optimiser printf",
        "print": f'env -u PYTHONUNBUFFERED python3 -S -c "{python}"',
        "sigint": "./optimiser interrupt",
    }
    experiment = submit(Benchmark([1], configurations, timeout=3), results, backend)
    experiment.wait(120)

    found = experiment.results()
    for name in ("printf", "print"):
        (early, first), (late, second) = found.run(1, name).trajectory
        assert (first, second) == (9, 4) and early + 0.1 < late < 3
    assert found.run(1, "sigint").objective == "7"
    assert stored_runs(experiment) == Counter([0, 0, 1, 1, 2])


def test_a_perl_optimiser_keeps_its_costs(results):
    need("perl")
    Path("search.pl").write_text('print "o 9\\n"; print "o 4\\n"; sleep 99')
    experiment = Benchmark([1], {"perl": "perl search.pl"}, timeout=2).submit(results)
    experiment.wait(120)
    assert experiment.results().run(1, "perl").objective == "4"


def test_minizinc_reports_its_best_cost_at_the_limit(results):
    need("minizinc")
    Path("ruler.mzn").write_text(RULER)
    command = "minizinc --output-mode dzn --output-objective"
    script("wrapper", f'{command} "$1"; echo too late')
    benchmark = Benchmark("ruler.mzn", {"bare": command, "wrapped": "./wrapper"}, timeout=4)
    experiment = benchmark.submit(results, workers=2)
    experiment.wait(120)
    for name in ("bare", "wrapped"):
        run = experiment.results().run("ruler.mzn", name)
        assert run.status == "timeout" and 127 <= int(run.objective) <= 196
        assert "too late" not in run.stdout


def test_a_run_that_an_administrator_kills_is_made_again(backend, results, workdir, one_job):
    wait = f"[ -e {workdir}/$1 ] || {{ echo $$ >{workdir}/$1; exec sleep 100; }}"
    script("solver", f"{wait}; echo sat")
    driver = "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"
    configurations = {
        "bare": "./solver bare",
        "piped": "./solver piped | cat; :",
        "driver": f"python3 -c '{driver}' ./solver driver",
        "careless": "sh -c './solver careless; true'",
    }
    experiment = submit(Benchmark([1], configurations, files="solver"), results, backend)
    left = set(configurations)
    while left:
        name = eventually(lambda: next((each for each in left if (workdir / each).exists()), None))
        os.kill(int(text_of(workdir / name)), signal.SIGTERM if name == "bare" else signal.SIGKILL)
        left.remove(name)

    experiment.wait(120)
    assert experiment.results().runs["solved"].all()
    assert stored_runs(experiment) == Counter(range(4))


def test_a_solver_that_kills_itself_is_an_error_and_is_soon_believed(results):
    script("solver", "echo >>starts; kill -9 $$")
    experiment = Benchmark([1, 2, 3], "./solver").submit(results, workers=1)
    experiment.wait(120)
    assert list(experiment.results().errors()["reason"]) == ["killed by SIGKILL"] * 3
    assert len(Path("starts").read_text()) == 3 + 2


@contextmanager
def busy_core(core):
    loop = ["taskset", "-c", core, "sh", "-c", "while :; do :; done"]
    with subprocess.Popen(loop) as busy:
        try:
            yield
        finally:
            busy.kill()


def test_a_disturbed_run_is_repeated_by_itself(backend, results, workdir, one_job, monkeypatch):
    monkeypatch.setenv("ABC_LAB_DISTURBED_SHARE", "0.2")
    # The first run pays for repeating the second, and waits until that has a rival for its core.
    script(
        "solver",
        f"""cd {workdir}
        if [ $1 = 1 ]; then
            sleep 8; python3 -Sc 'import os; print(min(os.sched_getaffinity(0)))' >core
            until [ -e busy ]; do sleep 0.05; done
        elif [ -e busy ]; then
            taskset -c $(cat core) nice -n 19 timeout 0.7 sh -c 'while :; do :; done'; rm busy
        else
            sleep 3
        fi""",
    )
    experiment = submit(Benchmark([1, 2], "./solver", answers="none"), results, backend)
    with busy_core(text_of(workdir / "core").strip()):
        (workdir / "busy").touch()
        eventually(lambda: not (workdir / "busy").exists())
    experiment.wait(120)

    _, first, repeat = stored(results)
    assert first["waited"] > 0.15 and repeat["repeat"] == 1
    assert experiment.results().runs["wall_time"][1] == repeat["wall_time"]
    assert not experiment.results().notes


def test_a_machine_that_stays_busy_gets_few_repeats_and_one_note(results, workdir, monkeypatch):
    monkeypatch.delenv("ABC_LAB_DISTURBED_SHARE")
    monkeypatch.setattr(local, "_has_warned_of_load", False)
    burn = "import time\nwhile time.process_time() < 0.08: pass"
    script("solver", f"echo $1 >>starts; exec {sys.executable} -IS -c '{burn}'")
    cores = [str(core) for core in os.sched_getaffinity(0)]
    os.sched_setaffinity(0, [int(cores[0])])
    try:
        with busy_core(cores[0]):
            with pytest.warns(match='This machine is busy.*clock="cpu"'):
                experiment = Benchmark("{1..12}", "./solver", answers="none").submit(results)
            experiment.wait(120)
    finally:
        os.sched_setaffinity(0, map(int, cores))

    starts = Counter(Path("starts").read_text().split())
    assert 12 < starts.total() <= 12 + 6 and max(starts.values()) <= 3
    [note] = [note for note in experiment.results().notes if "waited for a core" in note]
    assert 'clock="cpu"' in note and "abc-lab retry" in note
    assert not experiment.results().reread(clock="cpu").notes

    monkeypatch.setenv("ABC_LAB_DISTURBED_SHARE", "0.05")
    judged = experiment.results()
    named = {str(number) for number in range(1, 13) if judged.run(number, "./solver").disturbed}
    subprocess.run(["abc-lab", "retry", results, "disturbed", "--wait"], check=True)
    assert experiment.status().state == "finished"
    assert named and set(Counter(Path("starts").read_text().split()) - starts) == named


def test_retry_repeats_one_kind_of_run(backend, results, workdir, one_job):
    script("solver", f"[ $1 = 1 ] || [ -e {workdir}/mended ] || exit 3; echo sat")
    experiment = submit(Benchmark([1, 2], "./solver"), results, backend)
    assert experiment.wait(120).counts["error"] == 1
    (workdir / "mended").touch()
    subprocess.run(["abc-lab", "retry", results, "error"], check=True)
    assert experiment.wait(120).counts["ok"] == 2
    assert stored_runs(experiment) == Counter([0, 1, 1])


@pytest.fixture
def small_group():
    """A control group of 60 MiB below our own, so that the kernel kills within it alone."""
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    parent = Path(f"/sys/fs/cgroup/memory{groups.get('memory')}")
    if not os.access(parent / "tasks", os.W_OK):
        missing("needs to make a cgroup of the v1 memory controller")
    group = parent / f"abc-lab-test-{os.getpid()}"
    group.mkdir()
    try:
        (group / "memory.limit_in_bytes").write_text("60M")
        (group / "memory.swappiness").write_text("0")
        yield group
    finally:
        eventually(lambda: not (group / "tasks").read_text())
        group.rmdir()


HOG = 'python3 -S -c \'import time; x = b"x" * (100 << 20); print("sat")\''


def test_a_memory_kill_is_no_error_and_spares_the_neighbour(small_group, results, monkeypatch):
    script("hog", f"{HOG} 2>/dev/null | cat; exit 0")
    joining = ["sh", "-c", f'echo $$ >{small_group}/cgroup.procs; exec "$@"', "-"]
    monkeypatch.setattr(local, "python_command", lambda code: [*joining, *python_command(code)])
    experiment = Benchmark([1], "./hog;true").submit(results, workers=2)
    with pytest.raises(BackendError, match=r"killed runs of './hog' for memory.*`memory_limit`"):
        experiment.wait(120)
    assert list(experiment.results().runs["status"]) == ["pending", "ok"]

    # A busy machine may have this run repeated, so a stranger is killed during each of its tries.
    os.mkfifo("gate")
    script("neighbour", "read go <gate")
    experiment = Benchmark([1], "./neighbour").submit(results / "beside")

    def has_ended():
        with suppress(OSError):  # until a try waits at the gate
            gate = os.open("gate", os.O_WRONLY | os.O_NONBLOCK)
            assert subprocess.run([*joining, "sh", "-c", HOG]).returncode in (-9, 137)
            time.sleep(1)
            os.write(gate, b"\n")
            os.close(gate)
        return experiment.status().state != "running"

    eventually(has_ended)
    assert list(experiment.results().runs["status"]) == ["ok"]


@pytest.mark.slurm
def test_a_memory_kill_behind_a_pipe_gets_a_slurm_job_more(slurm, small_group, results):
    script("hog", f"{HOG} 2>/dev/null | cat; exit 0")
    setup = f'[ "$SLURM_MEM_PER_NODE" = 400 ] || echo $$ >{small_group}/cgroup.procs'
    arguments = {"job_setup": setup, "submit_options": {"mem": 200}}
    experiment = Benchmark([1], "./hog").submit(results, "slurm", **arguments)
    assert experiment.wait(120).problems == []
    assert experiment.results().runs["solved"].all() and stored_runs(experiment) == Counter([0])


@pytest.mark.pool
def test_a_memory_kill_behind_a_pipe_gets_a_pools_job_more(pool, small_group, results, workdir):
    # The pool's nodes do not see the group, so the first try is put there from here.
    wait = f"echo $$ >{workdir}/$$.pid; while [ -e {workdir}/$$.pid ]; do sleep 0.05; done"
    has_more = '[ "$(condor_q -jobads $JOB -af RequestMemory)" = 400 ]'
    script("hog", f"{has_more} || {{ {wait}; }}; {HOG} 2>/dev/null | cat; exit 0")
    arguments = {
        "job_setup": "export JOB=$_CONDOR_JOB_AD",
        "submit_options": {"request_memory": 200},
    }
    experiment = Benchmark([1], "./hog").submit(results, "htcondor", **arguments)

    def has_ended():  # A short run may be made twice, watched and not.
        for waiting in workdir.glob("*.pid"):
            (small_group / "cgroup.procs").write_text(text_of(waiting))
            waiting.unlink()
        return experiment.status().state != "running"

    eventually(has_ended)
    assert experiment.wait(120).problems == []
    assert experiment.results().runs["solved"].all() and stored_runs(experiment) == Counter([0])
