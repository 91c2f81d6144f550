"""Checks a run once the clock has stopped: its model by `models`, and by the user's `verify`."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from .measure import Conditions, Measurement, Meter
from .models import ModelLines, check_model, open_plain
from .processes import Interrupted
from .scratch import Scratch
from .streams import Listener
from .tasks import Command, Recipe

ANY_ANSWER = ""
PROOF = "PROOF"  # the placeholder that users write as {proof}
FIRST_CRASH_CODE = 124  # from here on, exit codes come from `timeout`, the shell or a signal

_LARGEST_COPY = 1 << 30
_HARMLESS_STAGES = (10, 20, 141)  # a SAT solver's verdicts, and SIGPIPE
# An uncaught exception exits with 1, as a rejection does. A failed assertion is a rejection.
_CRASH = re.compile(r"^(?:Traceback \(most recent call last\)|Exception in thread )", re.MULTILINE)
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|lzma)$")
_DECOMPRESSES = re.compile(r"\b(?:[xbl]?zcat|(?:un)?(?:xz|lzma)|g(?:un)?zip|b(?:un)?zip2)\b")


class Checker(NamedTuple):
    """One whose exit code says nothing. The patterns are of its name, and of what it prints."""

    name: str
    answer: str  # the only one that it can judge
    signature: str
    passed: str
    failed: str


CHECKERS = (
    Checker(
        r"\bdrat-trim\b",
        "unsat",
        r"^c (?:parsing input formula|ERROR: did not find p cnf|error opening)",
        r"^s VERIFIED$",
        r"^s NOT VERIFIED$",
    ),
    Checker(
        r"\bplan-validation\b",
        "sat",
        r"^status: (?:IN)?VALID$",
        "^status: VALID",
        "^status: INVALID",
    ),
)


def named_checker(command: str) -> Checker | None:
    return next((each for each in CHECKERS if re.search(each.name, command)), None)


def key_for(answer: str | None, keys: Collection[str]) -> str | None:
    """The entry of `verify` that judges this answer. An optimum is a solution too."""
    fitting = (answer, "sat" if answer == "optimum" else None, ANY_ANSWER)
    return next((key for key in fitting if key in keys), None)


class Checks:
    """Of one run at a time: `listening` while it runs, and then `facts`."""

    def __init__(
        self, recipe: Recipe, scratch: Scratch, meter: Meter, conditions: Conditions
    ) -> None:
        self._recipe, self._commands = recipe, recipe.checkers
        self._scratch, self._meter, self._conditions = scratch, meter, conditions
        self._lines, self._size = ModelLines(), 0

    @contextmanager
    def listening(self, solver: Command) -> Iterator[list[Listener]]:
        """Gives the listeners for the run's stdout."""
        self._lines, self._size = ModelLines(), 0
        listeners: list[Listener] = [self._lines.add] if self._recipe.check else []
        if solver.uses(PROOF):
            self._scratch.remove("proof")
            self._scratch.path("proof")
        if not self._commands:
            yield listeners
            return

        def copy(chunk: bytes, seconds: float) -> None:
            self._size += len(chunk)
            if self._size <= _LARGEST_COPY:
                file.write(chunk)

        with open(self._scratch.path("output"), "wb") as file:
            yield [*listeners, copy]

    def facts(
        self, solver: Command, values: Mapping[str, str], run: Measurement, answer: str | None
    ) -> dict[str, Any]:
        """The attempt's fields. docs/folder.md specifies them."""
        facts: dict[str, Any] = {}
        was_stopped = bool(run.stop or run.signal)
        if found := check_model(values["INST"], self._lines, was_stopped, self._go_on):
            cost = "" if found.cost is None else f" {found.cost}"
            facts["model"] = found.fault or f"true{cost}"
        self._lines = ModelLines()  # a large model must not count as the next run's memory
        if not was_stopped and self._size <= _LARGEST_COPY:
            facts.update(self._verify(solver, values, answer))
        if solver.uses(PROOF):
            self._scratch.remove("proof")
        return facts

    def _go_on(self) -> None:
        if self._meter.wakeups.stop_requested:
            raise Interrupted

    def _verify(
        self, solver: Command, values: Mapping[str, str], answer: str | None
    ) -> dict[str, Any]:
        if (key := key_for(answer, self._commands)) is None:
            return {}
        command = self._commands[key]
        if command.uses(PROOF):
            if not solver.uses(PROOF):
                return {}
            open(values[PROOF], "ab").close()  # to write no proof is to give a false one
        if named_checker(command.text) and not _DECOMPRESSES.search(command.text):
            values = {**values, "INST": self._plain(values["INST"])}
        arguments = self._conditions.launcher.arguments(command, values)
        checked = self._meter.measure(arguments, self._conditions, stdin=values["OUTPUT"])
        self._scratch.remove("plain")
        self._scratch.require_room(checked)
        said = (checked.stdout.kept() + b"\n" + checked.stderr.kept()).decode(errors="replace")
        said = re.sub(r"[\r\n]+", "\n", said).strip()
        verdict, judged = _verdict(checked, said, command.text, answer)
        return {
            "verify_exit_code": -checked.signal if checked.signal else checked.exit_code,
            "verify_verdict": f"{verdict} {key or judged}".strip(),
            "verify_output": None if verdict == "passed" else said[-300:],
        }

    def _plain(self, instance: str) -> str:
        if not _COMPRESSED.search(instance):
            return instance
        path = self._scratch.path("plain", _COMPRESSED.sub("", os.path.basename(instance)))
        with suppress(Exception), open_plain(instance) as packed, open(path, "wb") as plain:
            shutil.copyfileobj(packed, plain)
            plain.flush()
            return path
        return instance  # on which the checker then says that it cannot read it


def _verdict(checked: Measurement, said: str, command: str, answer: str | None) -> tuple[str, str]:
    """Passed, failed or undecided; and the answer that this is about, if the checker tells."""
    if checked.stop or checked.exit_code is None:
        return "undecided", ANY_ANSWER
    for checker in CHECKERS:
        if re.search(checker.signature, said, re.MULTILINE):
            verdicts = {"failed": checker.failed, "passed": checker.passed}
            printed = (
                word for word, line in verdicts.items() if re.search(line, said, re.MULTILINE)
            )
            return next(printed, "undecided"), checker.answer
    stages = [int(each) for each in (checked.stages or "").split()]
    codes = [checked.exit_code, *(each for each in stages if each not in _HARMLESS_STAGES)]
    if (known := named_checker(command)) and key_for(answer, [known.answer]):
        # Its words were hidden from us, so they count only if the command has read them.
        codes = codes[:1] if "grep" in command else [FIRST_CRASH_CODE]
    has_crashed = any(codes) and _CRASH.search(said) and "AssertionError" not in said
    if has_crashed or max(codes) >= FIRST_CRASH_CODE:
        return "undecided", ANY_ANSWER
    return "failed" if any(codes) else "passed", ANY_ANSWER
