import json
import socket
import sys

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox

from tests.cluster.support import script
from tests.running import abc_lab


def examine(*arguments):
    result = abc_lab("doctor", *arguments)
    lines = [line.split(None, 2) for line in result.stdout.splitlines() if line[0] != " "]
    return result.returncode, {subject: (verdict, text) for verdict, subject, text in lines}


@pytest.mark.pool
def test_a_probe_job_runs_and_leaves_nothing(pool, workdir):
    code, found = examine("--solver", "picosat")
    assert code == 0, found
    assert {found[each][0] for each in ("kernel", "runner", "solvers", "folder", "pool")} == {"ok"}
    assert found["probe"][1].endswith("that node has picosat")
    assert not list(workdir.iterdir())


@pytest.mark.pool
def test_a_probe_that_cannot_run_is_explained_and_removed(pool, workdir):
    options = {"requirements": "TARGET.Imaginary", "+DoctorTest": "true"}
    code, found = examine("--submit-options", json.dumps(options), "--wait", "1")
    assert (code, found["probe"][0]) == (1, "FIX")
    assert "no machine meets their requirements" in found["probe"][1]
    assert not pool.jobs("DoctorTest =?= true")


@pytest.mark.slurm
def test_a_probe_job_runs_on_slurm(slurm, workdir, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    code, found = examine("--solver", "picosat", "--submit-options", '{"partition": "short"}')
    assert code == 0, found
    assert "partition main: 2 nodes with 4 cores" in found["pool"][1]
    assert found["probe"][1].endswith("that node has picosat")
    assert not list(workdir.iterdir())


@pytest.mark.slurm
def test_a_solver_is_looked_for_after_job_setup(slurm, workdir):
    script("module/loaded", "")
    asked = "--backend", "slurm", "--job-setup", f"PATH={workdir}/module:$PATH"
    code, found = examine(*asked, "--solver", "loaded", "--solver", "forgotten")
    assert (code, found["solvers"][0], found["probe"][0]) == (1, "note", "FIX")
    assert found["probe"][1].startswith("forgotten is not installed")


def test_faults_of_the_machine_come_with_remedies(workdir, monkeypatch):
    kernel = workdir / "jupyter" / "kernels" / "python3"
    kernel.mkdir(parents=True)
    (kernel / "kernel.json").write_text(json.dumps({"argv": ["/bin/false"], "display_name": "x"}))
    monkeypatch.setenv("JUPYTER_PATH", str(workdir / "jupyter"))
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    (workdir / "file").touch()

    code, found = examine("file/results", "--solver", "no-such-solver")
    assert code == 1
    assert f"{sys.executable} -m ipykernel install" in found["kernel"][1]
    assert [found[each][0] for each in ("kernel", "solvers", "folder", "pool")] == [
        *("FIX", "FIX", "FIX", "note")
    ]


def test_a_test_mail_arrives(workdir, monkeypatch):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    monkeypatch.setenv("ABC_LAB_SMTP_URL", f"smtp://127.0.0.1:{port}")
    monkeypatch.setenv("ABC_LAB_MAIL_FROM", "lab@example.org")
    server = Controller(Mailbox(workdir / "mail"), hostname="127.0.0.1", port=port)
    server.start()
    try:
        code, found = examine("--mail", "me@example.org")
    finally:
        server.stop()

    (message,) = (workdir / "mail" / "new").iterdir()
    assert (code, found["mail"][0]) == (0, "ok")
    assert "To: me@example.org" in message.read_text()
