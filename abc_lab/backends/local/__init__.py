"""Runs on this machine, under a detached supervisor."""

import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from abc_lab.backends.liveness import is_starting
from abc_lab.backends.local.cores import check_cores, choose_cores, default_workers
from abc_lab.backends.protocol import Activity, RunningRun
from abc_lab.backends.work import Work
from abc_lab.definition import values
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.inputs import command_environment, missing_programs
from abc_lab.errors import BackendError, DefinitionError, warn
from abc_lab.runner import processes
from abc_lab.runner.bootstrap import HEARTBEAT, RESERVE, TASKS, python_command
from abc_lab.runner.tasks import encode_tasks
from abc_lab.store.files import is_alive, read_json, replace_file, write_json, writing
from abc_lab.store.outcome import PENDING
from abc_lab.store.submissions import Submission

_SUPERVISE = "from {package}.supervisor import main; main()"
_TAG = "process_tag.json"
_LOG = "supervisor.log"
_CANCEL_SECONDS = 15
# So that `git stash` leaves a working supervisor its files.
_NOT_FOR_GIT = "\n".join([".gitignore", _TAG, _LOG, TASKS, RESERVE, f"{HEARTBEAT}*\n"]).encode()
# If nobody watched a large experiment, this fills the cache that keeps the first status quick.
_COUNT_ATTEMPTS = [sys.executable, "-P", "-m", "abc_lab", "status", "../.."]
_MANY_RUNS = 20_000
_QUEUED = (
    "Another experiment is using this machine's cores, so the runs take turns with its runs. "
    "Cancel it, or give both fewer `workers`."
)


class LocalBackend:
    def options(self, given: dict[str, Any]) -> dict[str, Any]:
        workers = given.get("workers")
        return {"workers": None if values.is_unset(workers) else values.count("workers", workers)}

    def check(self, settings: Settings, options: dict[str, Any]) -> None:
        if sys.platform != "linux":
            raise BackendError("Running needs Linux. Here you can open results and make tables.")
        check_cores(options["workers"], settings.most_cpus)
        if missing := missing_programs(settings):
            raise DefinitionError("\n".join(missing.values()))

    def start(self, submission: Submission, work: Work) -> None:
        settings, folder = work.plan.settings, submission.folder
        recipe = work.recipe()
        cpus = [each.cpus for each in recipe.configurations]
        workers = submission.header.options["workers"] or default_workers(min(cpus))
        pending = work.states.count(PENDING)
        workers = min(workers, pending)
        _warn_of_memory(workers, settings, submission.header.provenance["memory"])
        home, tag = folder.work(work.submission), processes.new_process_tag()
        orders = {
            "attempts": os.path.relpath(folder.attempts, home),
            "workers": workers,
            "cores": choose_cores(workers, min(cpus), max(cpus)),
            "realm": _realm(tag),
            "process_tag": tag,
            "scratch": _scratch(tag),
            "afterwards": _COUNT_ATTEMPTS if pending >= _MANY_RUNS else None,
        }
        replace_file(home / ".gitignore", [_NOT_FOR_GIT])
        write_json(home / _TAG, tag)
        replace_file(home / TASKS, encode_tasks(recipe, work.tasks(work.pending())), private=True)
        with writing(home), (home / _LOG).open("wb") as log:
            folder.attempts.mkdir(exist_ok=True)
            subprocess.run(
                [*python_command(_SUPERVISE), json.dumps(orders)],
                cwd=home,
                env=command_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,  # which the supervisor closes after its first heartbeat
                stderr=log,
                start_new_session=True,
            )
        if not (home / HEARTBEAT).exists():
            said = _last_words(home)
            raise BackendError(f"The runs could not start. {said or 'Is the disk full?'}")

    def observe(self, submission: Submission) -> Activity:
        path = _home(submission) / HEARTBEAT
        heartbeat = read_json(path)
        if not isinstance(heartbeat, dict):
            return Activity(is_starting(submission))
        problems = [str(problem) for problem in heartbeat.get("problems", [])]
        if heartbeat.get("state") != "running" or submission.is_in_a_copy():
            return Activity(False, problems=problems)
        if is_alive(heartbeat.get("process"), path):
            if heartbeat.get("queued"):
                problems.append(_QUEUED)
            return Activity(True, [RunningRun(*run) for run in heartbeat["running"]], {}, problems)
        # A supervisor that can no longer write its heartbeat says why in its log.
        return Activity(False, problems=[*problems, *filter(None, [_last_words(path.parent)])])

    def tend(self, submission: Submission) -> None:
        """After a supervisor was killed, end the solvers that it left and remove their files."""
        home = _home(submission)
        if not (home / TASKS).exists() or submission.is_in_a_copy() or sys.platform != "linux":
            return
        tag = read_json(home / _TAG)
        if isinstance(tag, int) and not self.observe(submission).active:
            processes.kill_tagged(tag)
            for scratch in glob.glob(f"{glob.escape(_scratch(tag))}-*"):
                shutil.rmtree(scratch, ignore_errors=True)

    def cancel(self, submission: Submission) -> None:
        # The supervisor watches for the cancel mark, so this works from any host.
        deadline = time.monotonic() + _CANCEL_SECONDS
        while self.observe(submission).active:
            if time.monotonic() > deadline:
                raise BackendError(
                    f"The runs on {submission.header.provenance['host']} have not stopped yet. "
                    "They will once that machine sees the request; check with `abc-lab status`."
                )
            time.sleep(0.05)
        self.tend(submission)


def _home(submission: Submission) -> Path:
    return submission.folder.work(submission.header.work)


def _last_words(home: Path) -> str:
    with suppress(OSError):
        return (home / _LOG).read_text(errors="replace").strip().rpartition("\n")[2]
    return ""


def _realm(tag: int) -> str:
    """Those whose runs must not share a core. A run that submits would wait for its own."""
    stands_apart = os.environ.get("ABC_LAB_SHARE_CORES") == "1" or processes.has_process_tag()
    return str(tag) if stands_apart else "machine"


def _scratch(tag: int) -> str:
    return os.path.join(tempfile.gettempdir(), f"abc-lab-{tag}")


def _warn_of_memory(workers: int, settings: Settings, available: float) -> None:
    if settings.memory_limit and workers * settings.memory_limit > available:
        warn(
            f"{workers} worker(s) at {settings.memory_limit:,.0f} MiB each can need more than this "
            f"machine's {available:,.0f} MiB. Lower `workers` or `memory_limit`."
        )
