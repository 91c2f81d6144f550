"""Whether an execute node can make a job's runs, and for how long."""

from __future__ import annotations

import os
import re
import shutil
from typing import Any

from ..inputs import interpreter
from ..processes import read_proc
from ..writer import cpu_model
from . import protocol

_TIME_LIMITS = ("AllowedJobDuration", "AllowedExecuteDuration", "MaxRuntime")
_USABLE_SHARE = 0.95  # the rest is for starting and for moving files
# How the loader and the shells say that a program could not be started, and their exit codes.
_NOT_STARTED = re.compile(
    rb"error while loading shared libraries|symbol lookup error|not found|cannot execute"
    rb"|No such file or directory"
)
_NOT_STARTED_CODES = {"126", "127"}
_TOO_OLD = re.compile(rb"version `\S+' not found \(required by")  # with exit code 1


class Unfit(Exception):
    """This node cannot make the runs. The text has the remedy."""


class LacksMemory(Unfit):
    """The kernel has killed a run for memory, so the job needs more."""


def report(text: str, kind: str = protocol.PROBLEM) -> None:
    host = os.environ.get("ABC_LAB_NODE", os.uname().nodename)  # as the scheduler names it
    line = f"{kind}\t{host}\t{' '.join(text.split())}\n"
    os.write(2, line.encode(errors="replace"))


def check_processor(orders: protocol.Orders) -> None:
    """Also tells the numbers by which HTCondor knows this CPU, as it does not know its name."""
    wanted, model = orders.cpu_model, cpu_model()
    facts = read_proc("/proc/cpuinfo").decode(errors="replace")
    numbers = re.search(r"^cpu family\s*: (\d+)\nmodel\s*: (\d+)$", facts, re.MULTILINE)
    if numbers:
        report(f"{numbers[1]} {numbers[2]} {model}", protocol.PROCESSOR)
    if wanted and wanted.casefold() not in model.casefold():
        raise Unfit(
            f"The CPU is {model!r}, and cpu_model asks for {wanted!r}. Correct cpu_model, or "
            f"{_elsewhere(orders)}; `abc-lab doctor` lists the kinds of nodes."
        )


def check_needs(orders: protocol.Orders, workdir: str, programs: list[str]) -> None:
    """Else each run would fail at once, and be stored as the solver's error."""
    unshared = "Submit with shared_filesystem=False"
    if "_CONDOR_JOB_AD" not in os.environ:  # nothing can be shipped
        unshared = "Use a file system that the nodes share"
    if not os.path.isdir(workdir):
        raise Unfit(f"The folder {workdir} is not visible. {unshared}.")
    os.chdir(workdir)
    for name in orders.variables:
        if name not in os.environ:
            raise Unfit(f"The cluster did not pass on the variable {name}. Set it in the command.")
    for program in programs:
        path = shutil.which(program)
        if not path:
            remedy = f"{unshared}, load it in `job_setup`"
            if not orders.shared_filesystem:
                remedy = "List its path in `files` to ship it, set shared_filesystem=True"
            raise Unfit(
                f"The program {program!r} was not found. {remedy}, or {_elsewhere(orders)}."
            )
        needed = interpreter(path)
        if needed and not shutil.which(needed):
            raise Unfit(
                f"The script {program!r} needs {needed}, which was not found. Change its first "
                f"line to a program that the nodes have, or {_elsewhere(orders)}."
            )


def check_started(orders: protocol.Orders, attempt: dict[str, Any], stderr: bytes) -> None:
    """Only a run shows that a library, or a program that a script calls, is missing here."""
    codes = {str(attempt.get("exit_code")), *(attempt.get("stages") or "").split()}
    if codes & _NOT_STARTED_CODES:
        sign = _NOT_STARTED
    elif "1" in codes:
        sign = _TOO_OLD
    else:
        return
    if said := next(filter(sign.search, stderr.splitlines()), None):
        remedy = "Load what it needs in `job_setup`"
        if not orders.shared_filesystem:
            remedy = "List what it needs in `files` (and set LD_LIBRARY_PATH in `job_setup`)"
        # The node's own folder would make one cause look like many.
        text = said.decode(errors="replace").replace(os.getcwd(), ".")[:300]
        raise Unfit(
            f"{attempt['configuration']!r} cannot start ({text}). {remedy}, or "
            f"{_elsewhere(orders)}."
        )


def allowed_seconds(wanted: float) -> float:
    """A site may add a limit to the job. After each hold for its duration, its time is halved."""
    with open(os.environ.get("_CONDOR_JOB_AD", os.devnull), errors="replace") as file:
        ad = dict(re.findall(r"^(\w+) = (.*)$", file.read(), re.MULTILINE))
    limits = [int(ad[name]) for name in _TIME_LIMITS if ad.get(name, "").isdecimal()]
    seconds = min([wanted, *(limit * _USABLE_SHARE for limit in limits if limit)])
    code, reason = ad.get("LastHoldReasonCode"), ad.get("LastHoldReason", "")
    if code in ("46", "47") or (code and re.search(protocol.TOO_LONG, reason, re.IGNORECASE)):
        lasted = float(ad.get("LastRemoteWallClockTime") or seconds)
        return min(seconds, lasted) / 2
    return seconds


def _elsewhere(orders: protocol.Orders) -> str:
    return f"exclude such nodes with {orders.elsewhere} in submit_options"
