"""Tries one run by itself, through the same runner as an experiment."""

import math
import tempfile
from dataclasses import dataclass, replace

from abc_lab.definition import values
from abc_lab.definition.benchmark import Definition
from abc_lab.errors import DefinitionError, unknown_name
from abc_lab.experiment import AnswerFunctions, measure_here
from abc_lab.overview import Overview, Shown
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Reading
from abc_lab.submitting import Request

_LINES_SHOWN = 30


@dataclass(frozen=True, repr=False)
class Trial(Shown):
    command: str
    status: str
    answer: str | None
    exit_code: int | None
    wall_time: float
    cpu_time: float
    memory: float  # NaN if the run was too short to measure it
    stdout: str
    stderr: str

    def _overview(self) -> Overview:
        if self is NO_TRIAL:
            return Overview("No trial run: a record runs nothing, unless its first cell is removed")
        ending = "" if self.exit_code is None else f", exit code {self.exit_code}"
        memory = (
            "too short to measure memory" if math.isnan(self.memory) else f"{self.memory:.1f} MiB"
        )
        facts = {
            "Command": self.command,
            "Status": f"{self.status}{ending}",
            "Answer": self.answer or "none",
            "Used": f"{self.wall_time:.3f} s wall, {self.cpu_time:.3f} s CPU, {memory}",
            "stdout": _abridged(self.stdout),
            "stderr": _abridged(self.stderr),
        }
        return Overview("Trial run", facts, verbatim=("Command", "stdout", "stderr"))


NO_TRIAL = Trial("", "pending", None, None, math.nan, math.nan, math.nan, "", "")


def try_run(
    definition: Definition,
    reading: Reading,
    functions: AnswerFunctions,
    instance: object,
    configuration: str | None,
    timeout: float | str | None,
) -> Trial:
    settings = definition.settings
    chosen = _choose("instance", instance, [each.name for each in definition.instances])
    name = _choose("configuration", configuration, list(settings.configurations))
    own = settings.configurations[name]
    if own.revision:  # of a range, the latest commit
        latest = own.revision.name.rpartition("..")[2] or "HEAD"
        own = replace(own, revision=replace(own.revision, name=latest))
    limit = settings.timeout if timeout is None else values.seconds("timeout", timeout)
    request = Request(definition, reading, "local", {})
    request = request.narrowed([chosen], {name: own}, repetitions=1, timeout=limit)
    with tempfile.TemporaryDirectory(prefix="abc-lab-trial-") as scratch:
        run = measure_here(request, Folder.at(scratch), None, functions).run(chosen, name)
        used = (run.wall_time or 0.0, run.cpu_time or 0.0, run.memory or math.nan)
        return Trial(
            run.command, run.status, run.answer, run.exit_code, *used, run.stdout, run.stderr
        )


def _choose(kind: str, given: object, names: list[str]) -> str:
    if given is None:
        return names[0]
    if str(given) not in names:
        raise DefinitionError(unknown_name(kind, str(given), names[:1000]))
    return str(given)


def _abridged(output: str) -> str:
    lines = [line[:500] for line in output.splitlines()]
    if (left_out := len(lines) - 2 * _LINES_SHOWN) > 0:
        lines[_LINES_SHOWN:-_LINES_SHOWN] = [f"[... {left_out:,} more lines ...]"]
    return "\n".join(lines) or "(empty)"
