"""Asks the pool, through a process of its own that runs `requests`.

The bindings change os.environ on import, read their configuration once, can block for minutes,
and end the whole process on some errors. None of that may happen to a kernel.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.backends.batch.cluster import NoCluster
from abc_lab.backends.htcondor import UNCONFIGURED
from abc_lab.errors import BackendError

_FS_MISMATCH = re.compile(r"FS:1004")
_IMPORT_ROOT = str(Path(__file__).parents[3])
_MAIN = f"import sys; sys.path.append(sys.argv[1]); from {__package__}.requests import main; main()"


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
