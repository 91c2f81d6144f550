"""Asks the pool through a process that runs `requests`, and queues jobs on its access point.

The bindings change os.environ on import, read their configuration once, can block for minutes,
and end the whole process on some errors. None of that may happen to a kernel.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from platformdirs import user_state_path

from abc_lab.backends.cluster import HELD, NoCluster
from abc_lab.backends.htcondor import UNCONFIGURED
from abc_lab.backends.htcondor.events import EventLog
from abc_lab.backends.protocol import within
from abc_lab.errors import AbcLabError, BackendError, warn
from abc_lab.store.files import replace_file, writing
from abc_lab.store.folder import JobPaths
from abc_lab.store.submissions import Submission

_FS_MISMATCH = re.compile(r"FS:1004")
_IMPORT_ROOT = str(Path(__file__).parents[3])
_MAIN = f"import sys; sys.path.append(sys.argv[1]); from {__package__}.requests import main; main()"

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


class PoolError(BackendError):
    """The pool did not answer, or refused. The text is HTCondor's own."""

    @property
    def remedy(self) -> str | None:
        """For a failure to authenticate, which no submit option mends."""
        if _FS_MISMATCH.search(str(self)) and not shutil.which("condor_submit"):
            return (
                "The Python package htcondor has a check for FS authentication that this older "
                "schedd cannot pass. Put the access point's own condor_submit and its sibling "
                "tools on PATH, which abc_lab then uses; or ask the administrators for a token, "
                "or to update HTCondor."
            )
        if re.search(r"AUTHENTICATE:|SECMAN:|(?i:failed to authenticate)", str(self)):
            return (
                "The schedd does not accept who you are. Check that condor_submit works in this "
                "shell, with your Kerberos ticket or token; else ask the administrators."
            )
        return None


class Slot(NamedTuple):
    machine: str
    cpus: float
    memory: int  # MiB
    cpu_family: int
    cpu_number: int


@dataclass(frozen=True)
class Pool:
    schedd: str
    version: str
    through: str  # how it is reached
    spool: str | None
    most_jobs: int  # in one submission
    throttles: bool
    slots: list[Slot]  # before they are divided; none if the pool does not show them

    @property
    def machines(self) -> int:
        return len({slot.machine for slot in self.slots})

    def places(self, cpus: int, memory: int | None) -> int:
        """How many such jobs could run at once."""
        return sum(int(min(slot.cpus // cpus, slot.memory // (memory or 1))) for slot in self.slots)


def ask(
    request: str, *, cwd: Path | str = os.sep, seconds: float = 20, **arguments: Any
) -> dict[str, Any]:
    """Call the function of `requests` that is named `request`."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", _MAIN, _IMPORT_ROOT],
            input=json.dumps([request, arguments]).encode(),
            cwd=cwd,
            capture_output=True,
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise PoolError(f"no answer within {seconds:g} s") from None
    try:
        answer = json.loads(done.stdout.splitlines()[-1])
    except (IndexError, ValueError):
        answer = {"error": done.stderr.decode(errors="replace")[-500:] or "the bindings crashed"}
    if "error" in answer:
        raise PoolError(" ".join(answer["error"].split()).rstrip("."))
    return answer


def survey() -> Pool:
    """Raises within seconds if there is no pool."""
    if sys.platform != "linux":
        raise BackendError("Submitting to HTCondor needs Linux. Here you can open results.")
    try:
        answer = ask("survey", seconds=15)
    except PoolError as error:
        if error.remedy:
            raise NoCluster(f"HTCondor refused: {error}. {error.remedy}") from None
        raise NoCluster(
            f"No HTCondor pool can be reached: {error}. Submit on the pool's access point, or set "
            'CONDOR_CONFIG. To run on this machine, use backend="local".',
            is_set_up=str(error) != UNCONFIGURED,
        ) from None
    slots = [Slot(*slot) for slot in answer.pop("slots")]
    return Pool(**answer, slots=slots)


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
