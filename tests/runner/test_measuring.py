"""What other benchmarking tools have got wrong. No assertion needs an idle machine."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from abc_lab import Configuration
from tests.running import eventually, processes_in, run, run_one, script, stored
from tests.support import ROOT, need

PYTHON = f"{sys.executable} -I -S"
BURN = f"{PYTHON} -c 'import time\nwhile time.process_time() < 0.3: pass'"
HOLD = PYTHON + " -c 'import time; x = bytearray(b\"x\") * ({} << 20); time.sleep({})'"

pytestmark = pytest.mark.usefixtures("workdir")


def test_wall_time_is_not_cpu_time():
    measured = run([0.3], "sleep").results().runs.iloc[0]
    assert measured.wall_time > 0.29
    assert measured.cpu_time < 0.1


@pytest.mark.parametrize(
    "command",
    [
        f"{BURN} | {BURN}",
        f"{BURN}; ( ({BURN}; touch done) & ); until [ -e done ]; do sleep 0.05; done",
        f"{BURN}; setsid -f sh -c '\"$@\"; touch done' - {BURN}; until [ -e done ]; do sleep 0.05; done",  # noqa: E501
    ],
    ids=["piped", "orphaned", "setsid"],
)
def test_children_are_counted(command):
    assert run_one(command).cpu_time >= 0.59


def test_children_of_a_parent_that_ignores_them_are_counted():
    script(
        "parent.py",
        "import os, signal, time\n"
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)\n"
        "if not os.fork():\n"
        "    while time.process_time() < 0.5: pass\n"
        "    open('done', 'w'); os._exit(0)\n"
        "while not os.path.exists('done'): time.sleep(0.05)",
        sys.executable,
    )
    assert run_one("./parent.py").cpu_time >= 0.35


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("sleep 100 | sleep 100", "timeout"),
        ("(sleep 100 &); setsid -f sleep 100; sleep 100", "timeout"),
        ("trap '' TERM; setsid -f sleep 100; while :; do sleep 0.1; done", "timeout"),
        ("(sleep 100 &); setsid -f sleep 100; env -i setsid -f sleep 100", "ok"),
        ("sleep 100 & kill -STOP $!; wait", "timeout"),
    ],
)
def test_no_process_outlives_its_run(command, status, workdir):
    measured = run_one(command, timeout=0.5 if status == "timeout" else 60)
    assert measured.status == status
    eventually(lambda: not processes_in(workdir), 30)


def test_the_grace_lets_a_solver_report_and_is_not_charged():
    reports = "sleep 0.6; echo bye; date +%s.%N >ended; exit"
    command = f"trap '{reports}' TERM; sleep 100 & wait"
    measured = run_one(command, timeout=2, grace=60)
    assert (measured.status, measured.stdout, measured.time) == ("timeout", "bye\n", 2)
    # However slow the machine, the clock had stopped before the solver began its last sleep.
    started = stored()[0]["started"]
    assert started + measured.wall_time + 0.59 < float(Path("ended").read_text())


def test_the_grace_ends_a_solver_that_ignores_it():
    command = "trap 'sleep 30; echo late' TERM; echo early; sleep 100 & wait"
    assert run_one(command, timeout=2, grace=0.1).stdout == "early\n"


def test_the_cpu_limit_covers_the_tree_and_spares_a_sleeper():
    configurations = {"busy": "yes >/dev/null | yes >/dev/null; :", "idle": "sleep 0.6; :"}
    runs = run([1], configurations, cpu_timeout=0.3, timeout=60).results().runs
    assert runs.status.tolist() == ["timeout", "ok"]
    assert 0.3 <= runs.cpu_time[0] < 2


def test_a_small_program_is_small_though_its_submitter_is_large():
    ballast = bytearray(b"x") * (300 << 20)
    runs = run([0.2], {"short": "true", "longer": "sleep"}).results().runs
    assert len(ballast) and 0.5 < runs.memory[1] < 4 and not runs.memory[0] >= 4


def test_a_short_run_gets_the_right_memory_or_none():
    need("minisat", "/usr/bin/time")
    Path("a.cnf").write_text("p cnf 2 1\n1 2 0\n")
    timed = ["/usr/bin/time", "-q", "-f", "%M", "minisat", "a.cnf"]
    right = int(subprocess.run(timed, capture_output=True).stderr.split()[-1]) / 1024
    memory = run("a.cnf", "minisat", repetitions=60).results().runs.memory
    assert memory.dropna().between(0.75 * right, 1.25 * right).all()


def test_memory_is_the_sum_over_the_tree():
    both = f"{HOLD.format(100, 3)} | {HOLD.format(100, 3)}"
    assert 195 < run_one(both).memory < 240
    assert run_one(both, memory_limit=150, folder="limited").status == "memout"


def test_a_peak_between_two_samples_is_seen():
    assert 150 < run_one(HOLD.format(150, 0)).memory < 175


def test_pages_shared_after_fork_count_once():
    script(
        "forks.py",
        "import os, subprocess, time\n"
        "x = bytearray(b'x') * (150 << 20)\n"
        "for _ in range(4):\n"
        "    if not os.fork(): time.sleep(0.5); os._exit(0)\n"
        "for _ in range(200): subprocess.run('true')\n"
        "for _ in range(4): os.wait()",
        sys.executable,
    )
    measured = run_one("./forks.py", memory_limit=220)
    assert measured.status == "ok"
    assert 150 < measured.memory < 220


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("exit 124", "exit code 124"),
        ("exit 11", "exit code 11"),
        ("kill -SEGV $$", "killed by SIGSEGV"),
        ("kill 0", "killed by SIGTERM"),
        ("false | cat", "an earlier stage of the pipeline exited with 1"),
        ("false | cat; echo later", "an earlier stage of the pipeline exited with 1"),
        ("cat <(exit 3)", "an earlier stage of the pipeline exited with 3"),
    ],
)
def test_failures_are_errors_and_not_timeouts(command, reason):
    results = run([1], "", f"n=INST; {command}").results()
    assert results.runs.status.tolist() == ["error"]
    assert results.errors().reason.tolist() == [reason]


@pytest.mark.parametrize(
    "command",
    ["yes | head -1", "(exit 10) | cat", "false || true", "head -1 <(yes)", "echo '|'; exit 20"],
)
def test_pipelines_that_are_fine(command):
    assert run_one(command).status == "ok"


def test_a_failed_decompression_does_not_pass_as_satisfiable():
    need("xzcat", "minisat")
    measured = run_one("xzcat missing.xz | minisat")
    assert (measured.exit_code, measured.answer, measured.status) == (10, "sat", "error")


@pytest.mark.parametrize(
    "command", ["yes", "cat /dev/urandom", "cat /dev/zero >&2"], ids=["lines", "binary", "one line"]
)
def test_endless_output_fills_neither_memory_nor_disk(command):
    flood = "until awk '/^wchar/ {exit $2 < 6e7}' /proc/$!/io; do sleep 0.05; done"
    report = "grep VmHWM /proc/$PPID/status >peak"
    measured = run_one(f"{command} & {flood}; {report}; kill $!; wait", output_limit="100K")
    assert measured.status == "ok"
    assert 50_000 < len(measured.stdout + measured.stderr) < 103_000
    assert sum(path.stat().st_size for path in Path("out").rglob("*")) < 250_000
    assert int(Path("peak").read_text().split()[1]) < 30_000


def test_counts_and_verdict_survive_what_is_left_out():
    measured = run_one("seq 50000; echo s UNSATISFIABLE; seq 50000; printf end", output_limit="1K")
    assert (measured.stdout_lines, measured.answer) == (100_002, "unsat")
    head, tail = measured.stdout.split(" bytes left out ...]\n")
    assert head.startswith("1\n2\n") and tail.endswith("50000\nend")
    assert all(len(line) == 5 for line in tail.split()[:-1])


def test_stdin_is_closed_and_signals_are_not_ignored():
    measured = run_one("cat; grep SigIgn /proc/self/status")
    ignored = int(measured.stdout.split()[1], 16)
    assert not ignored & (1 << signal.SIGPIPE - 1)


def test_a_script_without_an_interpreter_line_runs_as_in_bash():
    Path("plain").write_text("echo got $1\n")
    Path("plain").chmod(0o755)
    assert run([7], "./plain").results().run(7, "./plain").stdout == "got 7\n"


def test_each_worker_is_pinned_to_its_own_cores():
    workers = min(len(os.sched_getaffinity(0)), 2)
    command = "sleep 0.5; grep Cpus_allowed_list /proc/self/status; : INST"
    results = run([1, 2], "", command, workers=workers).results()
    cores = [results.run(each, "default").stdout.split()[1] for each in (1, 2)]
    assert all(core.isdecimal() for core in cores)
    assert len(set(cores)) == workers


def test_the_runner_is_a_package_of_its_own_in_the_standard_library():
    shutil.copytree(ROOT / "abc_lab" / "runner", "runner")
    modules = ", ".join(
        ".".join(p.with_suffix("").parts) for p in Path("runner").rglob("[a-z]*.py")
    )
    code = f"import sys; sys.path.append('.'); import {modules}; print('abc_lab' in sys.modules)"
    assert subprocess.check_output([*PYTHON.split(), "-c", code], text=True) == "False\n"


def test_a_solver_behind_setsid_is_waited_for_and_one_left_running_is_noted():
    results = run([0.3], {"setsid": "setsid sleep INST", "left": "sleep 9INST &"}, "CONF").results()
    assert results.runs.wall_time[0] > 0.29
    assert results.notes[0].startswith("In 1 run under 'left' the command exited while its")


def test_a_decompressor_that_fails_out_of_sight_is_an_error_too():
    need("xzcat", "minisat")
    Path("broken.xz").write_text("garbage")
    results = run("*.xz", "", "xzcat INST >plain.cnf; minisat plain.cnf").results()
    assert results.errors().reason.tolist() == ["decompression failed"]


def test_a_solver_may_litter_beside_its_prepared_input():
    experiment = run([1, 2], "", "mkdir INST.d; cat INST", prepare="echo INST")
    assert experiment.results().run(2, "default").stdout == "2\n"


def test_a_flood_past_the_spool_arrives_whole_and_in_order():
    flood = "seq 300000 | awk '{ printf \"%0500d\\n\", $1 }'"
    measured = run_one(flood, verify=f"{flood} | cmp - OUTPUT", output_limit="10K")
    assert (measured.stdout_lines, stored()[0]["verify_exit_code"]) == (300_000, 0)


def test_a_command_may_open_its_own_streams_again():
    measured = run_one("echo a; echo b >/dev/stdout; echo c >&2; echo d >/dev/stderr")
    assert (measured.stdout, measured.stderr) == ("a\nb\n", "c\nd\n")


def test_a_terminal_brings_each_cost_as_it_is_printed():
    script("solver", "import time\nprint('o 9')\ntime.sleep(2)\nprint('o 4')", sys.executable)
    solver = "env -u PYTHONUNBUFFERED ./solver"
    assert run_one(solver, terminal=True).stdout == "o 9\no 4\n"
    [attempt] = stored()
    (first, nine), (second, four) = map(str.split, attempt["costs"].split(";"))
    assert (nine, four) == ("9", "4") and float(second) - float(first) > 0.3


def test_a_terminal_loses_none_of_a_long_output():
    assert run_one("seq 100000", terminal=True).stdout.split() == list(map(str, range(1, 100001)))


def test_warm_ups_precede_an_instances_first_run_and_are_not_stored():
    run([1, 2], "a;b", "echo INST CONF >>log", warmup=2, repetitions=2)
    log = Path("log").read_text().splitlines()
    assert sorted(log) == sorted(["1 a", "1 b", "2 a", "2 b"] * 4)
    assert log[:3] == ["1 a"] * 3 and len(stored()) == 8


def test_a_configuration_has_its_own_variables_and_cores():
    most = min(len(os.sched_getaffinity(0)), 2)
    script("bin/tool", "echo $COLOUR $(nproc)")
    configurations = {
        "narrow": Configuration("bin/tool", env={"COLOUR": "it's red"}),
        "wide": Configuration("bin/tool", cpus=most),
    }
    results = run([1, 2, 3], configurations, workers=None).results()
    for instance in (1, 2, 3):
        assert results.run(instance, "narrow").stdout == "it's red 1\n"
        assert results.run(instance, "wide").stdout == f"{most}\n"


def test_a_header_that_is_repeated_before_any_clause_is_one_formula():
    need("minisat")
    Path("a.cnf").write_text("p cnf 2 2\nc ind 1 2 0\np cnf 2 2\n1 2 0\n-1 2 0\n")
    Path("b.cnf").write_text("p cnf 2 2\np cnf 3 2\n1 2 0\n-1 2 0\n")
    runs = run("*.cnf", "minisat", shuffle=True).results().runs
    assert (runs.status.tolist(), runs.answer[0]) == (["ok", "error"], "sat")
