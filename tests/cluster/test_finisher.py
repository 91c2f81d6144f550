import os
from pathlib import Path

import pytest

from abc_lab.backends.htcondor.backend import HTCondorBackend
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission
from tests.cluster.support import naps
from tests.running import eventually

pytestmark = pytest.mark.pool


def test_the_pool_runs_the_command_once_and_keeps_the_password_private(pool, results, workdir):
    naps(1, 0).submit(results, "htcondor")
    submission = Submission.latest(Folder.at(results))
    place, log = workdir / "a place, #$(x)", workdir / "the log, '$(x)'"
    place.mkdir()
    text = 'echo "$PASSWORD|$0|$PWD"; until [ -e go ]; do sleep 0.05; done'
    environment = {"PASSWORD": "hunter2 '$(x)'", "PATH": "/usr/bin:/bin"}
    for _ in range(2):
        arguments = ["sh", "-c", text, "a\nqueue"]
        HTCondorBackend(submission).submit_finisher(
            arguments, cwd=str(place), environment=environment, log=log
        )

    finishers = f'AbcLabFinisher =?= "{submission.header.experiment_id}"'
    (secrets,) = Path(os.environ["XDG_STATE_HOME"]).glob("abc_lab/*")
    assert secrets.stat().st_mode & 0o077 == 0
    assert pool.jobs(finishers, "JobUniverse") == ["12"]
    assert "hunter2" not in pool.run("condor_q", "-all", "-long")
    assert not any(b"hunter2" in path.read_bytes() for path in results.glob("work/*/finisher*"))
    (place / "go").touch()
    eventually(lambda: not pool.jobs(finishers))
    assert log.read_text() == f"hunter2 '$(x)'|a\nqueue|{place}\n"
    assert not secrets.exists()
