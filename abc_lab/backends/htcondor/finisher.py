"""Has the pool itself run a command on the access point, so that no login need stay."""

import os
import shlex
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from abc_lab.backends.batch.cluster import HELD
from abc_lab.backends.htcondor.client import PoolError, ask
from abc_lab.backends.htcondor.events import EventLog
from abc_lab.backends.protocol import within
from abc_lab.errors import AbcLabError, warn
from abc_lab.store.files import replace_file, writing
from abc_lab.store.folder import JobPaths
from abc_lab.store.submissions import Submission

_START_SECONDS = 20
_MEMORY = 8192  # MiB. A site may enforce it, and the default is 128
# Some schedds refuse any job that names no group or project.
_ACCOUNTING = ("accounting_group", "accounting_group_user", "my.accountinggroup", "my.projectname")
# The schedd starts it again after a restart, so the secrets stay until the command has ended.
_SCRIPT = """#!/bin/sh
exec >>{log} 2>&1
for secrets in {secrets}; do
  [ -r "$secrets" ] || continue
  /bin/sh "$secrets" &
  trap 'kill $!; exit 143' TERM
  wait $!
  code=$?
  rm -f {secrets}
  exit $code
done
echo "abc_lab: this job's settings are gone. Run the notebook again."
exit 1
"""


def queue_local(submission: Submission, role: str, mark: str, command: bytes, log: Path) -> None:
    """Queue a local-universe job, unless one has that role and mark, and see it start.

    The command has the environment, and so goes into files that only the user can read, outside
    the experiment folder.
    """
    paths = JobPaths(submission.folder, submission.header.work)
    script, events = paths.side_job(f"{role}-{uuid.uuid4().hex[:8]}")
    given = submission.header.options["submit_options"]
    attribute = f"AbcLab{role.title()}"
    ours = f'{attribute} =?= "{mark}"'
    if ask("count", schedd=None, jobs=f"{ours} && JobStatus <= 2")["jobs"]:
        return
    secrets = _store_privately(command, role)
    text = _SCRIPT.format(
        log=shlex.quote(os.path.abspath(log)), secrets=shlex.join(map(str, secrets))
    )
    description = {
        "universe": "local",
        "executable": paths.relative(script),
        "log": paths.relative(events),
        "log_xml": "false",
        "batch_name": f"abc_lab-{mark[:8]}-{role}",
        "notification": "never",
        "request_memory": str(_MEMORY),
        f"MY.{attribute}": f'"{mark}"',
        **{name: value for name, value in given.items() if name.lower() in _ACCOUNTING},
    }
    try:
        replace_file(script, [os.fsencode(text)])
        with writing(script):
            script.chmod(0o700)
            log.parent.mkdir(parents=True, exist_ok=True)
        root = submission.folder.root
        ask("submit", cwd=root, description=description, rows=[{}], most_jobs=1, replaces=ours)
        if reason := _await_start(EventLog(events), role):
            ask("act", schedd=None, jobs=ours, actions=["remove"])
            raise PoolError(reason)
    except AbcLabError:
        for path in secrets:
            path.unlink(missing_ok=True)
        raise


def shell_command(arguments: list[str], cwd: str, environment: dict[str, str]) -> bytes:
    """Shell text. It sets the variables itself, as `ps` would show the arguments of `env`."""
    if "CONDOR_CONFIG" in os.environ:
        environment = {"CONDOR_CONFIG": os.environ["CONDOR_CONFIG"], **environment}
    lines = [
        f"export {name}={shlex.quote(value)}"
        for name, value in environment.items()
        if name.isascii() and name.isidentifier()
    ]
    return os.fsencode(
        "\n".join([*lines, f"cd {shlex.quote(cwd)} && exec {shlex.join(arguments)}\n"])
    )


def _store_privately(content: bytes, role: str) -> list[Path]:
    """Twice: a reboot empties the temporary folder, and a daemon cannot read every home folder."""
    paths = []
    for folder in (user_state_path("abc_lab"), Path(tempfile.gettempdir())):
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            descriptor, path = tempfile.mkstemp(prefix=f"abc-lab-{role}-", dir=folder)
            with open(descriptor, "wb") as file:
                file.write(content)
            paths.append(Path(path))
    if not paths:
        raise PoolError("neither the home folder nor the temporary one can be written")
    return paths


def _await_start(log: EventLog, role: str) -> str | None:
    """The reason for which the job is held, if it is."""

    def has_moved() -> bool:
        log.refresh()
        return any(job.starts or job.state == HELD for job in log.jobs.values())

    if not within(_START_SECONDS, has_moved):
        warn(
            f"The {role}'s job has not started yet. If `condor_q` shows it idle for long, this "
            "access point runs no local-universe jobs, which `--detach` and races need."
        )
    return next((job.reason for job in log.having(HELD).values()), None)
