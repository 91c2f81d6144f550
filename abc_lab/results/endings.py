"""What an attempt's stored facts mean. It is applied on reading, so it can be corrected."""

import re
import signal as signals
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from abc_lab.definition.answer_presets import Cost, Line
from abc_lab.definition.answers import Stored, Vocabulary, vocabulary
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.plan import PlannedConfiguration
from abc_lab.results import limits
from abc_lab.runner.lines import DECOMPRESSION_FAILED, cost_in, patterns_of
from abc_lab.store.outcome import ANSWERS, ERROR, MEMOUT, OK, STATUSES, TIMEOUT
from abc_lab.store.submissions import Reading

_OUT_OF_MEMORY = re.compile(r"bad_alloc|MemoryError|ut of memory")
_ENDINGS = ("timeout", "memout", "error")
_CLASP_INTERRUPTED = 11
_KILLED_BY_SIGPIPE = 141


@dataclass(frozen=True, eq=False)
class Interpreter:
    """Reads the attempts of one configuration."""

    vocabulary: Vocabulary
    ok_exit_codes: Collection[int]
    answers: Stored = None  # as the user gave them

    def answer(self, verdict: str | None) -> str | None:
        """The last verdict counts, as a solver may be asked several times."""
        meanings = [line.meaning for line, _ in self._lines(verdict)]
        gave_up = "unknown" if "timeout" in meanings else None
        last = next((each for each in reversed(meanings) if each in ANSWERS), gave_up)
        gaps = [each for each in meanings if each in ("gap", "no gap")]
        return "sat" if last == "optimum" and gaps[-1:] == ["gap"] else last

    def cost(self, objective: str | None) -> tuple[str, Cost] | None:
        costs, anywhere = self.vocabulary.costs, self.vocabulary.anywhere
        patterns = patterns_of(tuple(each.pattern for each in costs), anywhere)
        found = patterns.match(objective or "")
        text = found and cost_in(found[1])
        return (text, costs[found[0]]) if found and text else None

    def own_status(
        self, stop: str | None, exit_code: int | None, stages: str | None, verdict: str | None
    ) -> int:
        """The status by the way the command ended, before any limit is considered."""
        if stop == "prepare":
            return ERROR
        ending = self._reported_ending(verdict)
        if ending and (exit_code is not None or None in ending[0].explains):
            return STATUSES.index(ending[0].meaning)
        failures = self._failed_stages(stages)
        if not self._is_accepted(exit_code, verdict):
            failures.append(exit_code)
        verdict = verdict or ""
        # clasp exits 11 both at its own limit and at a signal from outside, and its report says
        # which. Before its first model it exits 1, and then only stderr tells that it was stopped.
        stopped = failures == [_CLASP_INTERRUPTED] or (failures == [1] and "by signal" in verdict)
        from_outside = any(line.meaning == "interrupted" for line, _ in self._lines(verdict))
        if stopped and verdict and not from_outside and not self.vocabulary.anywhere:
            return TIMEOUT
        if failures:
            return MEMOUT if _OUT_OF_MEMORY.search(verdict) else ERROR
        return ERROR if DECOMPRESSION_FAILED in verdict and self.answer(verdict) else OK

    def status(self, attempt: Mapping[str, Any], settings: Settings) -> int:
        """The status of one stored attempt; PENDING if today's limits would let it go on."""
        stop, get = attempt.get("stop"), attempt.get
        own = self.own_status(stop, get("exit_code"), get("stages"), get("verdict"))
        return limits.limited_status(
            own, lambda reason: stop == reason, lambda measure: get(measure, 0), settings
        )

    def error_reason(self, attempt: Mapping[str, Any]) -> str:
        exit_code, verdict = attempt.get("exit_code"), attempt.get("verdict")
        if attempt.get("stop") == "prepare":
            return f"its input could not be prepared (exit code {exit_code})"
        if number := attempt.get("signal"):
            names = {each.value: each.name for each in signals.Signals}
            return f"killed by {names.get(number, f'signal {number}')}"
        if ending := self._reported_ending(verdict):
            return f"it printed {ending[1]}"
        if not self._is_accepted(exit_code, verdict):
            return f"exit code {exit_code}{self._after_own_verdict(verdict)}"
        codes = ", ".join(map(str, self._failed_stages(attempt.get("stages"))))
        stage = f"an earlier stage of the pipeline exited with {codes}"
        return stage if codes else DECOMPRESSION_FAILED

    def _after_own_verdict(self, verdict: str | None) -> str:
        """Presets know their solvers' exit codes, and a user's patterns do not."""
        answer = self.vocabulary.anywhere and self.answer(verdict)
        return (
            f" after saying {answer}; if that is normal, list it in ok_exit_codes" if answer else ""
        )

    @cached_property
    def _lines(self) -> Any:
        known = self.vocabulary.lines
        patterns = patterns_of(tuple(each.pattern for each in known), self.vocabulary.anywhere)

        @lru_cache(maxsize=1024)
        def lines(verdict: str | None) -> list[tuple[Line, str]]:
            texts = (verdict or "").split("\n")
            return [(known[found[0]], text) for text in texts if (found := patterns.match(text))]

        return lines

    def _reported_ending(self, verdict: str | None) -> tuple[Line, str] | None:
        """The solver's word of its own limit or failure, unless a result came after it."""
        decisive = (*_ENDINGS, "sat", "unsat", "optimum")
        said = [each for each in self._lines(verdict) if each[0].meaning in decisive]
        return said[-1] if said and said[-1][0].meaning in _ENDINGS else None

    def _is_accepted(self, exit_code: int | None, verdict: str | None) -> bool:
        if exit_code in self.ok_exit_codes:
            return True
        lines = [line for line, _ in self._lines(verdict)]
        if any(line.meaning == "complaint" for line in lines) or not self.answer(verdict):
            return False
        return any(exit_code in line.explains for line in lines)

    def _failed_stages(self, stages: str | None) -> list[int | None]:
        accepted = (*self.ok_exit_codes, _KILLED_BY_SIGPIPE)
        return [code for code in map(int, (stages or "").split()) if code not in accepted]


def interpreters(
    configurations: Iterable[PlannedConfiguration],
    settings: Settings,
    reading: Reading | None,
    seen: Collection[str] = (),
) -> dict[str, Interpreter]:
    """By configuration. `seen` are the presets whose signature some run printed."""
    made = {}
    for each in configurations:
        answers = reading.answers_of(each.name) if reading else None
        known = vocabulary(answers, each.programs, seen)
        made[each.name] = Interpreter(known, settings.ok_exit_codes[each.name], answers)
    return made
