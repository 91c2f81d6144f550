"""What abc_lab asks of a pool. Only `client` runs this, in a process of its own.

Each request pays for the imports, so they must not reach the definition of a benchmark.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from abc_lab.backends.htcondor import REMOVAL, UNCONFIGURED, WHOLE_SLOTS, Refused, is_on_one_host
from abc_lab.runner.processes import signal_when_parent_dies

if TYPE_CHECKING:
    from abc_lab.backends.htcondor.bindings import Bindings

Access: TypeAlias = "Tools | Bindings"

_IDLE, _HELD = 1, 5
_SAMPLED_JOBS = 200
_RESOURCES = {"Cpus": "cores", "Memory": "MiB of memory", "Disk": "KiB of disk"}
_USUAL_CONFIGURATIONS = ("/etc/condor/condor_config", "/usr/local/etc/condor_config")
_ACTIONS = {
    "release": ["condor_release"],
    "bar": ["condor_qedit"],  # keeps them from starting
    "vacate": ["condor_vacate_job"],
    "remove": ["condor_rm", "-reason", REMOVAL],
}
# These tools fail when no job is in a state to be acted on, which is no fault.
_NONE_LEFT = re.compile(r"(?i)couldn't find|no jobs|not found|failed to set attribute")


def main() -> None:
    # A submission must not go through after its submitter has been taken for dead.
    signal_when_parent_dies(signal.SIGKILL)
    request, arguments = json.load(sys.stdin)
    requests = {f.__name__: f for f in (survey, submit, diagnose, count, act)}
    try:
        answer = requests[request](_access(), **arguments)
    except Exception as error:
        answer = {"error": str(error) or type(error).__name__}
    print("\n" + json.dumps(answer))


def _access() -> Access:
    """The access point's own tools fit its daemons, which bindings of another version may not."""
    if os.environ.get("CONDOR_CONFIG") == os.devnull:
        raise Refused(UNCONFIGURED)
    if shutil.which("condor_submit"):
        return Tools()
    try:
        from abc_lab.backends.htcondor.bindings import Bindings
    except ImportError:
        if "CONDOR_CONFIG" in os.environ or any(map(os.path.exists, _USUAL_CONFIGURATIONS)):
            raise Refused(
                "condor_submit is not on PATH, and the Python package htcondor is not installed. "
                "Put HTCondor's tools on PATH"
            ) from None
        raise Refused(UNCONFIGURED) from None
    if os.environ.get("CONDOR_CONFIG") == os.devnull:  # as the bindings set it if they find none
        raise Refused(UNCONFIGURED)
    return Bindings()


def survey(access: Access) -> dict[str, Any]:
    schedd, version = access.locate()
    slots = []
    with suppress(Refused):  # some pools do not show their machines
        names = ["Machine", "TotalSlotCpus", "TotalSlotMemory", "CpuFamily", "CpuModelNumber"]
        slots = access.slots(names)
    return {
        "schedd": schedd,
        "version": version,
        "through": access.name,
        "spool": access.setting("SPOOL"),
        "most_jobs": int(access.setting("MAX_JOBS_PER_SUBMISSION") or 20_000),
        "throttles": str(access.setting("SCHEDD_ALLOW_LATE_MATERIALIZE")).lower() != "false",
        "slots": slots,
    }


def submit(
    access: Access,
    description: dict[str, str],
    rows: list[dict[str, str]],
    most_jobs: int,
    replaces: str,
) -> dict[str, Any]:
    """The working directory becomes the jobs'. `replaces` selects jobs to remove first."""
    act(access, None, replaces, ["remove"])
    parts = [rows[first : first + most_jobs] for first in range(0, len(rows), most_jobs)]
    return {"warnings": list(dict.fromkeys(access.submit(description, parts)))}


def count(access: Access, schedd: str | None, jobs: str) -> dict[str, Any]:
    return {"jobs": access.count(schedd, jobs)}


def diagnose(access: Access, schedd: str, jobs: str) -> dict[str, Any]:
    """Whether jobs are left, which are held, and why no idle one matches a machine, if so."""
    answer: dict[str, Any] = {"gone": not access.count(schedd, jobs)}
    facts = ["ClusterId", "ProcId", "HoldReasonCode", "HoldReasonSubCode", "HoldReason"]
    answer["held"] = access.jobs(schedd, f"({jobs}) && JobStatus == {_HELD}", facts)
    wanted = ["ClusterId", "ProcId", *(f"Request{name}" for name in _RESOURCES), "FileSystemDomain"]
    idle = access.jobs(schedd, f"({jobs}) && JobStatus == {_IDLE}", wanted, _SAMPLED_JOBS)
    kinds = {tuple(job[2:]): f"ClusterId == {job[0]} && ProcId == {job[1]}" for job in idle}
    with suppress(Refused):
        if idle and not access.any_fits(schedd, " || ".join(kinds.values())):
            slots = access.slots([*(f"TotalSlot{name}" for name in _RESOURCES), wanted[-1]])
            answer["unmatched"] = _mismatch(idle[0][2:], slots)
            answer["grows"] = not slots or bool(access.setting("FLOCK_TO"))
    return answer


def act(access: Access, schedd: str | None, jobs: str, actions: list[str]) -> dict[str, Any]:
    for action in actions if access.count(schedd, jobs) else ():
        access.act(schedd, action, jobs)
    return {}


def _mismatch(job: list[Any], slots: list[list[Any]]) -> str:
    """Both hold the resources, and then the file system's domain."""
    if not slots:
        return "the pool shows no machine"
    for position, unit in enumerate(_RESOURCES.values()):
        wanted, most = job[position], max(slot[position] for slot in slots)
        if wanted > most:
            return f"a job asks for {wanted:,.0f} {unit}, and the largest slot has {most:,.0f}"
    if job[-1] and all(slot[-1] != job[-1] for slot in slots):
        return "no machine shares this one's file system, so set shared_filesystem=False"
    return "no machine meets their requirements"


class Tools:
    """Reaches a pool through its condor_* commands. `Bindings` has the same methods.

    A schedd is given by name, or as None for this machine's. `jobs` is a constraint. Attributes
    come evaluated, and as 0 where they are undefined.
    """

    name = "its own tools"

    def setting(self, name: str) -> str | None:
        return _attempt("condor_config_val", name).stdout.strip() or None

    def locate(self) -> tuple[str, str]:
        """The name and version of this machine's schedd, which has answered."""
        return self._local, _run("condor_version").split()[1]

    def slots(self, attributes: list[str]) -> list[list[Any]]:
        said = _run("condor_status", "-constraint", WHOLE_SLOTS, "-af:t", *attributes)
        return _rows(said, len(attributes))

    def jobs(
        self, schedd: str | None, jobs: str, attributes: list[str], limit: int = -1
    ) -> list[list[Any]]:
        limited = ["-limit", str(limit)] if limit > 0 else []
        return _rows(self._queue(schedd, jobs, *limited, "-af:t", *attributes), len(attributes))

    def count(self, schedd: str | None, jobs: str) -> int:
        """Also counts throttled clusters, as one may be between two jobs."""
        queued = self._queue(schedd, jobs, "-af", "ClusterId").split()
        return len(queued or self._queue(schedd, jobs, "-factory", "-af", "ClusterId").split())

    def any_fits(self, schedd: str, jobs: str) -> bool:
        """Whether some machine, once free, would meet the requirements of one of the jobs."""
        slots = _run("condor_status", "-constraint", WHOLE_SLOTS, "-long")
        if not slots.strip():
            return False
        # Of two lines for one attribute, the later holds.
        free = "\n\n".join(
            "\n".join([slot, *re.findall(r"(?m)^TotalSlot(\w\w+ = .*)$", slot)])
            for slot in slots.strip().split("\n\n")
        )
        with tempfile.TemporaryDirectory() as folder:
            slot_ads, job_ads = Path(folder, "slots"), Path(folder, "jobs")
            slot_ads.write_text(free + "\n")
            job_ads.write_text(self._queue(schedd, jobs, "-long"))
            given = "-jobads", str(job_ads), "-slotads", str(slot_ads)
            summary = _run("condor_q", *given, "-analyze:summary")
        matches = re.findall(r"(?m)^ *\d+\.\d+ +(?:\d+/\d+ +)?(\d+) ", summary)
        return not matches or any(map(int, matches))

    def submit(self, description: dict[str, str], parts: list[list[dict[str, str]]]) -> list[str]:
        """A cluster for each part, and a job for each of its rows. Returns the warnings."""
        commands = [f"{name} = {value}" for name, value in description.items()]
        warnings = []
        for rows in parts:
            table = [" ".join(row.values()) for row in rows]
            queue = [f"queue {','.join(rows[0])} from (", *table, ")"] if rows[0] else ["queue"]
            with tempfile.NamedTemporaryFile("w", prefix="abc-lab-", suffix=".sub") as file:
                print(*commands, *queue, sep="\n", file=file, flush=True)
                done = _attempt("condor_submit", file.name)
            # It succeeds also when it only asks the user to grant credentials.
            if done.returncode or "submitted to cluster" not in done.stdout:
                raise _refusal(done)
            warnings += re.findall(r"(?m)^WARNING: *(.+)$", done.stderr)
        return warnings

    def act(self, schedd: str | None, action: str, jobs: str) -> None:
        edit = ["Requirements", "false"] if action == "bar" else []
        done = _attempt(*_ACTIONS[action], *self._at(schedd), "-constraint", jobs, *edit)
        if done.returncode and not _NONE_LEFT.search(done.stdout + done.stderr):
            raise _refusal(done)

    @cached_property
    def _local(self) -> str:
        said = _run("condor_q", "-totals", "-constraint", "false")
        found = re.search(r"-- Schedd: (\S+) :", said)
        if not found:
            raise Refused("no schedd runs on this machine")
        return found[1]

    def _at(self, schedd: str | None) -> list[str]:
        """By name it is found through the collector, which this machine's does not need."""
        if schedd is None:
            return []
        named = ["-name", schedd]
        with suppress(Refused):
            if schedd == self._local:
                return []
            if is_on_one_host(schedd, self._local):
                is_known = not _attempt("condor_q", *named, "-constraint", "false").returncode
                return named if is_known else []
        return named

    def _queue(self, schedd: str | None, jobs: str, *shown: str) -> str:
        return _run("condor_q", *self._at(schedd), "-allusers", "-constraint", jobs, *shown)


def _attempt(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        preexec_fn=lambda: signal_when_parent_dies(signal.SIGKILL),
    )


def _run(*command: str) -> str:
    done = _attempt(*command)
    if done.returncode:
        raise _refusal(done)
    return done.stdout


def _refusal(done: subprocess.CompletedProcess[str]) -> Refused:
    said = (done.stderr.strip() or done.stdout).partition("Extra Info")[0]
    return Refused(said.strip()[:600] or f"{done.args[0]} failed")


def _rows(text: str, width: int) -> list[list[Any]]:
    rows = (line.split("\t", width - 1) for line in text.splitlines())
    return [list(map(_value, row)) for row in rows if len(row) == width]


def _value(text: str) -> Any:
    if re.fullmatch(r"-?\d+(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return 0 if text in ("undefined", "error") else text
