import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from abc_lab import Experiment
from tests.overnight.support import (
    BENCHMARK,
    FINISH,
    GATED,
    ME,
    abc_lab,
    accepting,
    attachments,
    body,
    measure,
    start,
    until_the_night_ends,
    write_notebook,
    write_solver,
)
from tests.pool import pool, slurm  # noqa: F401
from tests.running import eventually
from tests.support import ROOT


def records(folder="out"):
    return sorted(Path(folder, "records").glob("*.ipynb"))


@pytest.fixture
def with_login(start_server, monkeypatch):
    """A server that takes mail only with a password, which no stored file may hold."""
    server = start_server(authenticator=accepting("hunter2"), auth_require_tls=False)
    monkeypatch.setenv("ABC_LAB_SMTP_URL", f"smtp://me:hunter2@127.0.0.1:{server.port}")
    yield server
    assert all(each.authenticated for each in server.envelopes)
    assert not [
        path for path in Path().rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ]


def test_the_template_under_cron(smtp):
    write_solver()
    Path("b.ipynb").write_bytes((ROOT / "templates/benchmark.ipynb").read_bytes())
    command = ["run", "b.ipynb", "--quiet", "-p", "instances", "{1..3}", "-p", "notify", ME]
    command += ["-p", "configurations", "./solver", "-p", "output_dir"]
    done = abc_lab(*command, "first")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert smtp.subjects == ["first: finished"]
    html = records("first")[0].with_suffix(".html")
    assert list(attachments(smtp.mails[0])) == ["table.tex", "table.csv", html.name]
    assert str(html.absolute()) in body(smtp.mails[0])

    write_solver("[ $1 = 2 ] && kill -SEGV $$; echo SATISFIABLE")
    done = abc_lab(*command, "second", "-p", "reference", "first")
    assert (done.returncode, done.stdout) == (3, "") and "new error" in done.stderr
    assert smtp.subjects[1:] == ["second: regression"]


def test_parameters_arrive_as_from_papermill_in_our_own_python(home):
    foreign = home / ".local/share/jupyter/kernels/other"
    foreign.mkdir(parents=True, exist_ok=True)
    (foreign / "kernel.json").write_text(json.dumps({"argv": ["false"], "display_name": "x"}))
    write_notebook(cells=["import sys\n[a, b, c, d, e, sys.executable]"], **dict.fromkeys("abcde"))
    Path("b.ipynb").write_text(Path("b.ipynb").read_text().replace('"python3"', '"other"'))
    Path("p.yaml").write_text("a: 0\nd: [1, 2]\ne: file\n", "utf-8-sig")
    pairs = ["-r", "b", "007", "-p", "a", "007", "-p", "c", "-q;-n=1 {x}"]
    done = abc_lab("run", *pairs, "-y", "e: 2030-01-01", "b.ipynb", "-f", "p.yaml")
    assert done.returncode == 0, done.stderr
    *values, python = eval(done.stdout)
    assert values == [7, "007", "-q;-n=1 {x}", [1, 2], "2030-01-01"]
    assert Path(python).parent == Path(sys.executable).parent and len(records()) == 1


def test_a_notebook_without_finish_is_finished_and_keeps_its_own_table(smtp):
    write_solver("env; echo SATISFIABLE")
    own = "experiment.results().aggregate().save('out/table.tex', caption='Mine')"
    warn = "import abc_lab, warnings; warnings.warn('Too warm.', abc_lab.AbcLabWarning)"
    warn += "; abc_lab.errors.warn('It may rain.', abc_lab.errors.MachineWarning)"
    write_notebook(cells=[BENCHMARK, own, warn], notify=ME, expected={"2": "unsat"})
    done = abc_lab("run", "b.ipynb")
    assert done.returncode == 3 and smtp.subjects == ["out: wrong answer"]
    assert Experiment.open("out").results().aggregate().to_text(notes=False) in done.stdout
    assert "It may rain." in done.stderr and "It may rain." not in body(smtp.mails[0])
    assert "Mine" in Path("out/table.tex").read_text()
    assert done.stderr.count("Too warm.") == 1
    for text in (done.stderr, body(smtp.mails[0])):
        assert text.count("2 ok, 1 wrong") == 1 and "out: finished" not in text
        assert text.index("wrong answer") < text.index("Too warm.")
    assert "ABC_LAB_SMTP_URL" not in Experiment.open("out").results().run(1, "s").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["b.ipynb", "-p", "timout", "5"], "Did you mean 'timeout'"),
        (["b.ipynb", "-p", "timeout"], "has no value"),
        (["b.ipynb", "-p", "a;b", "1"], "cannot be the name"),
        (["b.ipynb", "-y", "timeout:5"], "sets no parameters"),
        (["b.ipynb", "out.ipynb"], "out.ipynb does not exist"),
        (["broken.ipynb"], "is no notebook"),
        (["b"], "Did you mean b.ipynb"),
        (["b.ipynb", "--timeout", "5"], "-p timeout VALUE"),
        (["b.ipynb", "-p", "instances", "1.cnf", "2.cnf"], "-p instances '*.cnf'"),
    ],
)
def test_bad_usage(arguments, cause):
    write_notebook()
    Path("1.cnf").touch()
    Path("broken.ipynb").write_text('{"cells": [')
    done = abc_lab("run", *arguments)
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("cells", "code", "cause"),
    [
        ([BENCHMARK.replace("Benchmark(", "Benchmark(timeout=0, ")], 2, "timeout is 0"),
        ([BENCHMARK, FINISH, "1 / 0"], 1, "ZeroDivisionError"),
        (["import os; os.kill(os.getpid(), 9)", "1"], 1, "kernel died"),
    ],
    ids=["definition", "cell", "kernel"],
)
def test_a_failure_is_mailed_and_recorded(smtp, cells, code, cause):
    write_solver()
    write_notebook(cells=cells, notify=ME)
    done = abc_lab("run", "b.ipynb", "--quiet")
    assert done.returncode == code and done.stderr.count(cause) == 1
    assert smtp.subjects == ["out: failed"] and body(smtp.mails[0]).count(cause) == 1
    [record] = records()
    assert (
        record.with_suffix(".html").name in attachments(smtp.mails[0]) and "failed" in record.name
    )


def test_a_second_invocation_starts_nothing_and_sigterm_is_mailed(smtp):
    write_solver(f"touch started; {GATED}")
    write_notebook(notify=ME)
    first = start("run", "b.ipynb", "--quiet")
    eventually(Path("started").exists)
    second = abc_lab("run", "b.ipynb", "--quiet")
    assert second.returncode == 1 and f"being run by process {first.pid}" in second.stderr
    assert not smtp.mails and not records()

    first.send_signal(signal.SIGTERM)
    assert "SIGTERM" in first.communicate()[1] and first.returncode == 1
    assert smtp.subjects == ["out: failed"] and "The runs go on" in body(smtp.mails[0])
    assert nbformat.read(records()[0], 4).cells[-1].execution_count is None
    Path("go").touch()
    assert Experiment.open("out").wait(progress=False).counts["ok"] == 3


def test_a_broken_mail_set_up_starts_no_run(monkeypatch):
    write_solver()
    write_notebook(notify=ME)
    monkeypatch.setenv("ABC_LAB_SMTP_URL", "127.0.0.1")
    done = abc_lab("run", "b.ipynb", "--detach")
    assert done.returncode == 1 and done.stderr.count("ABC_LAB_SMTP_URL is not") == 1
    assert not Path("out/submissions").exists()


def test_undelivered_mail_is_reported_and_sent_by_the_next_run(smtp):
    write_solver()
    write_notebook(notify=ME)
    smtp.replies = ["554 Not today"]
    done = abc_lab("run", "b.ipynb", "--quiet")
    assert done.returncode == 1 and "554 Not today" in done.stderr
    assert abc_lab("run", "b.ipynb", "--quiet").returncode == 0
    assert smtp.subjects == ["out: finished"]


def papermill():
    command = [sys.executable, "-m", "papermill", "b.ipynb", "o.ipynb"]
    environment = {**os.environ, "JUPYTER_PREFER_ENV_PATH": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def test_plain_papermill_mails_a_failure(smtp):
    write_notebook(notify=ME, setup="echo no compiler; false")
    assert papermill().returncode == 1 and smtp.subjects == ["out: failed"]
    assert re.search(r"^no compiler", body(smtp.mails[0]), re.MULTILINE)


def test_a_regression_fails_plain_papermill_after_its_last_cell(smtp):
    measure("old")
    write_solver("[ $1 = 2 ] && kill -SEGV $$; echo SATISFIABLE")
    write_notebook(cells=[BENCHMARK, FINISH, "open('last', 'w')"], notify=ME, reference="old")
    done = papermill()
    assert done.returncode == 1 and "out: regression" in done.stderr
    assert smtp.subjects == ["out: regression"] and Path("last").exists()


def test_a_detached_run_mails_after_its_submitter_is_gone(with_login):
    smtp = with_login
    write_solver(GATED)
    # Neither a second setup nor a new output_dir may come of executing the cells again.
    cells = ["import time\noutput_dir = f'out{time.time_ns()}'", BENCHMARK, FINISH]
    write_notebook(cells=cells, notify=ME, setup="echo built >> builds", name="b")
    done = abc_lab("run", "b.ipynb", "--detach")
    assert done.returncode == 0 and not smtp.mails, done.stderr
    folder = Path(done.stdout.strip())
    Path("b.ipynb").unlink()
    Path("go").touch()
    until_the_night_ends(folder)
    assert smtp.subjects == ["b: finished"] and len(attachments(smtp.mails[0])) == 3
    assert Path("builds").read_text() == "built\n" and list(Path.cwd().glob("out*")) == [folder]


def test_detaching_from_a_cell_and_cancelling(smtp, workdir):
    from nbclient import NotebookClient

    write_solver(GATED)
    write_notebook(cells=["from abc_lab import detach\ndetach()", BENCHMARK, FINISH], notify=ME)
    notebook = nbformat.read("b.ipynb", 4)
    saved, leave = notebook.cells[:2]
    edited = nbformat.v4.new_code_cell(saved.source.replace("[1, 2, 3]", "[4]"))
    notebook.cells = [edited, nbformat.v4.new_code_cell(leave.source), saved, leave]
    environment = {**os.environ, "JPY_SESSION_NAME": str(workdir / "b.ipynb")}
    NotebookClient(notebook, allow_errors=True).execute(env=environment)
    assert "Save the notebook" in notebook.cells[1].outputs[0].evalue
    assert "Detached" in leave.outputs[0].text
    Experiment.open("out").cancel()
    until_the_night_ends()
    assert smtp.subjects == ["out: cancelled"]
    assert Experiment.open("out").status().state == "cancelled"


@pytest.mark.pool
def test_the_pool_finishes_a_detached_run(with_login, pool, workdir):  # noqa: F811
    smtp = with_login
    write_solver(f"cd {workdir}; {GATED}")
    write_notebook(notify=ME, backend="htcondor", workers=None)
    done = abc_lab("run", "b.ipynb", "--detach")
    assert done.returncode == 0 and not smtp.mails, done.stderr
    assert pool.jobs(f'JobUniverse == 12 && Iwd == "{workdir / "out"}"')
    Path("go").touch()
    until_the_night_ends()
    assert smtp.subjects == ["out: finished"], Path("out/overnight/detached.log").read_text()
    assert len(attachments(smtp.mails[0])) == 3


@pytest.mark.slurm
def test_a_detached_run_on_slurm_ends_in_its_mail(smtp, slurm, workdir):  # noqa: F811
    write_solver(f"cd {workdir}; {GATED}")
    write_notebook(notify=ME, backend="slurm", workers=None)
    done = abc_lab("run", "b.ipynb", "--detach")
    assert done.returncode == 0 and not smtp.mails, done.stderr
    Path("go").touch()
    until_the_night_ends()
    assert smtp.subjects == ["out: finished"], Path("out/overnight/detached.log").read_text()
    assert "3 runs: 3 ok" in body(smtp.mails[0]) and len(attachments(smtp.mails[0])) == 3


@pytest.mark.pool
def test_a_held_job_is_mailed_as_stuck(smtp, pool, workdir):  # noqa: F811
    write_solver(f"cd {workdir}; touch started; {GATED}")
    write_notebook(notify=ME, backend="htcondor", workers=None, instances=[1])
    process = start("run", "b.ipynb", "--quiet", keep=["CONDOR_CONFIG"])
    try:
        eventually(Path("started").exists)
        pool.run("condor_hold", "-constraint", f'Iwd == "{workdir / "out"}"')
        said = process.communicate()[1]
    finally:
        Experiment.open("out").cancel()
    assert process.returncode == 1 and smtp.subjects == ["out: stuck"], said
    assert "held" in body(smtp.mails[0])


def test_the_crontab_line_runs_as_cron_reads_it(smtp):
    write_solver()
    write_notebook(notify=ME, name=None)
    name = r"100% 'sure' \% \\"
    done = abc_lab("run", "b.ipynb", "--crontab", "-r", "name", name)
    assert done.stdout.startswith("0 2 * * * cd ") and not Path("out").exists()
    command = done.stdout.split(" ", 5)[5]
    assert not re.search(r"(?<!\\)%|\\\\", command)
    environment = {"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"}
    assert os.environ["ABC_LAB_SMTP_URL"] in command
    said = subprocess.check_output(
        command.replace("\\%", "%"), shell=True, cwd="/", env=environment
    )
    assert said == b"" and smtp.subjects == [f"{name}: finished"]


def test_the_crontab_line_has_no_password(smtp, monkeypatch):
    write_notebook(notify=ME)
    monkeypatch.setenv("ABC_LAB_SMTP_URL", f"smtp://me:hunter2@127.0.0.1:{smtp.port}")
    done = abc_lab("run", "b.ipynb", "--crontab")
    assert "hunter2" not in done.stdout + done.stderr and "config.toml" in done.stderr
