"""How a run ended: by its limits, its exit code and its own words.

This is applied on reading, so it can be corrected. Progress uses it on one attempt at a time, so
importing it loads no NumPy or pandas.
"""

import math
import re
import signal as signals
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from abc_lab.definition.answers import Cost, Line, Stored, Vocabulary, vocabulary
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.plan import PlannedConfiguration
from abc_lab.runner.lines import DECOMPRESSION_FAILED, cost_in, patterns_of
from abc_lab.runner.verifying import FIRST_CRASH_CODE, named_checker
from abc_lab.store.folder import ANSWERS, ERROR, MEMOUT, OK, PENDING, STATUSES, TIMEOUT
from abc_lab.store.submissions import Reading
from abc_lab.wording import printable

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.results.arrays import Floats


class Limit(NamedTuple):
    setting: str
    stop: str  # the runner's word for having ended a run at it
    measure: str
    rounding: float  # of the stored measure
    status: int


# A later one takes precedence.
LIMITS = (
    Limit("memory_limit", "memory", "memory", 1e-3, MEMOUT),
    Limit("cpu_timeout", "cpu", "cpu_time", 1e-6, TIMEOUT),
    Limit("timeout", "wall", "wall_time", 1e-6, TIMEOUT),
)


def exceeds(measured: Any, limit: Any) -> Any:
    """Of numbers or arrays. A run that takes exactly the limit is within it."""
    return measured > limit


def limited_status(
    own: Any,
    stopped_for: Callable[[str], Any],
    measured: Callable[[str], Any],
    settings: Settings,
    where: Callable[..., Any] = lambda condition, then, otherwise: then if condition else otherwise,
) -> Any:
    """An attempt's status under today's limits; PENDING if they would have let it go on.

    With NumPy's `where`, the same for arrays of attempts.
    """
    stopped = [stopped_for(limit.stop) for limit in LIMITS]
    status = where(stopped[0] | stopped[1] | stopped[2], PENDING, own)
    for limit, at_it in zip(LIMITS, stopped, strict=True):
        if today := getattr(settings, limit.setting):
            past = exceeds(measured(limit.measure) + at_it * limit.rounding, today)
            status = where(past, limit.status, status)
    return status


def went_past_lowered_limit(
    measured: Mapping[str, Any], had: Callable[[str], Any], settings: Settings
) -> Any:
    """By run, given the limits that it `had` (infinite for none)."""
    cut: Any = False
    for limit in LIMITS:
        today = getattr(settings, limit.setting) or math.inf
        if today < math.inf:
            cut = cut | ((today < had(limit.setting)) & exceeds(measured[limit.measure], today))
    return cut


def apply_timeout(frame: "pd.DataFrame", clock: str, timeout: float, *, lowered: bool) -> None:
    """Set `status`, `limit` and `cut`, which marks a run whose log goes on past the limit."""
    status = frame["status"]
    too_slow = exceeds(frame[clock], timeout) & (status != "pending")
    if lowered:
        frame["cut"] |= too_slow
    too_slow &= frame["cut"] | (status == "ok")
    frame["status"] = status.mask(too_slow, "timeout")
    frame["limit"] = timeout


def seconds_until_limit(frame: "pd.DataFrame", clock: str) -> "pd.Series":
    """The wall time at which each run reached its limit or its end; -1 if that is not known.

    A run is taken to have used CPU time at an even pace.
    """
    over = exceeds(frame[clock], frame["limit"])
    share = (frame["limit"] / frame[clock]).where(over, 1)
    return (frame["wall_time"] * share).round(6).mask(frame["cut"] & ~over, -1)


def charged(time: "pd.Series", frame: "pd.DataFrame") -> "pd.Series":
    """`time` for a solved run, the limit for any other, and n/a while pending."""
    return time.where(frame["solved"], frame["limit"]).mask(frame["status"] == "pending")


def censored(time: "Floats", limit: Any) -> "Floats":
    """Times as statistics take them: infinite for a run that is unsolved within `limit`."""
    time = time.copy()
    time[exceeds(time, limit)] = math.inf
    return time


def penalised(time: "Floats", limit: Any, factor: float = 1) -> "Floats":
    """Censored times, with `factor` times the limit for each unsolved run."""
    import numpy as np

    return np.where(time < math.inf, time, factor * limit)


def at_least_charged(time: "pd.Series", frame: "pd.DataFrame") -> "pd.Series":
    """Whichever builder gave `time`, a quick crash must not win. A larger penalty stands."""
    stands = exceeds(time, frame["limit"]) | frame["time"].isna()  # The judge charges it nothing.
    return time.where(stands, charged(time, frame))


def values_at_limit(limit: Any) -> dict[str, Any]:
    """All that is known of a cut run: any other value may have come from after the limit."""
    return {"time": limit, "timeouts": 1.0}


_OUT_OF_MEMORY = re.compile(r"bad_alloc|MemoryError|ut of memory")
_PIPE = re.compile(r"(?<!\|)\|(?!\|)")
_ENDINGS = ("timeout", "memout", "error")
_CLASP_INTERRUPTED = 11
_KILLED_BY_SIGPIPE = 141
_AT_A_LIMIT = (22, 23, 24)  # Fast Downward's exit codes
_LATE = Line("timeout", "")
_ROUNDING = 1.05  # a gap that a solver has just accepted may look wider in print
_SMALLEST_GAP = 1e-4

_Found = tuple[Line, re.Match[str]]


@dataclass(frozen=True, eq=False)
class Interpreter:
    """Reads the attempts of one configuration."""

    vocabulary: Vocabulary
    ok_exit_codes: Collection[int]
    answers: Stored = None  # as the user gave them

    def meanings(self, verdict: str | None) -> list[str]:
        return [line.meaning for line, _ in self._lines(verdict)]

    def answer(self, verdict: str | None, objective: str | None = None) -> str | None:
        """The last verdict counts, as a solver may be asked several times."""
        meanings = self.meanings(verdict)
        gave_up = "unknown" if "timeout" in meanings else None
        last = next((each for each in reversed(meanings) if each in ANSWERS), gave_up)
        cost = self.cost(objective)
        if last in (None, "unknown") and cost and cost[1].has_solution:
            return "sat"
        if last == "optimum" and ("no objective" in meanings or self._has_gap(verdict, cost)):
            return "sat"
        return last

    def cost(self, objective: str | None) -> tuple[str, Cost] | None:
        costs, anywhere = self.vocabulary.costs, self.vocabulary.anywhere
        patterns = patterns_of(tuple(each.pattern for each in costs), anywhere)
        found = patterns.match(objective or "")
        text = found and cost_in(found[1])
        return (text, costs[found[0]]) if found and text else None

    def outcome(self, verdict: str | None, objective: str | None) -> tuple[str | None, Any]:
        """The answer, and what `cost` gives if that is the cost of a solution."""
        answer, cost = self.answer(verdict, objective), self.cost(objective)
        is_doubtful = cost and cost[1].has_solution is False and answer not in ("sat", "optimum")
        # A solver may print the value at which it found that there is no solution.
        return answer, None if is_doubtful or answer == "unsat" else cost

    def own_status(
        self, stop: str | None, exit_code: int | None, stages: str | None, verdict: str | None
    ) -> int:
        """The status by the way the command ended, before any limit is considered."""
        if stop == "prepare":
            return ERROR
        ending = self._reported_ending(verdict, exit_code)
        if ending and (exit_code is not None or None in ending[0].explains):
            return STATUSES.index(ending[0].meaning.replace("complaint", "error"))
        failures = self._failed_stages(stages)
        if not self._is_accepted(exit_code, verdict):
            failures.append(exit_code)
        verdict = verdict or ""
        # clasp exits 11 both at its own limit and at a signal from outside, and its report says
        # which. Before its first model it exits 1, and then only stderr tells that it was stopped.
        stopped = failures == [_CLASP_INTERRUPTED] or (failures == [1] and "by signal" in verdict)
        from_outside = "interrupted" in self.meanings(verdict)
        if stopped and verdict and not from_outside and not self.vocabulary.anywhere:
            return TIMEOUT
        if failures:
            return MEMOUT if _OUT_OF_MEMORY.search(verdict) else ERROR
        return ERROR if DECOMPRESSION_FAILED in verdict and self.answer(verdict) else OK

    def status(self, attempt: Mapping[str, Any], settings: Settings) -> int:
        """The status of one stored attempt; PENDING if today's limits would let it go on."""
        stop, get = attempt.get("stop"), attempt.get
        own = self.own_status(stop, get("exit_code"), get("stages"), get("verdict"))
        return limited_status(own, lambda why: stop == why, lambda name: get(name, 0), settings)

    def error_reason(self, attempt: Mapping[str, Any]) -> str:
        exit_code, verdict = attempt.get("exit_code"), attempt.get("verdict")
        if attempt.get("stop") == "prepare":
            return f"its input could not be prepared (exit code {exit_code})"
        if number := attempt.get("signal"):
            names = {each.value: each.name for each in signals.Signals}
            return f"killed by {names.get(number, f'signal {number}')}"
        if ending := self._reported_ending(verdict, exit_code):
            return f"it printed {printable(ending[1].string)}"
        if not self._is_accepted(exit_code, verdict):
            # Presets know their solvers' exit codes, and a user's patterns do not.
            answer = self.vocabulary.anywhere and self.answer(verdict)
            advice = f" after saying {answer}; if that is normal, list it in ok_exit_codes"
            return f"exit code {exit_code}{advice if answer else ''}"
        codes = ", ".join(map(str, self._failed_stages(attempt.get("stages"))))
        stage = f"an earlier stage of the pipeline exited with {codes}"
        return stage if codes else DECOMPRESSION_FAILED

    @cached_property
    def _lines(self) -> Any:
        known = self.vocabulary.lines
        patterns = patterns_of(tuple(each.pattern for each in known), self.vocabulary.anywhere)

        @lru_cache(maxsize=1024)
        def lines(verdict: str | None) -> list[_Found]:
            matches = filter(None, map(patterns.match, (verdict or "").split("\n")))
            said = [(known[at], match) for at, match in matches]
            limit, used = (_numbers(said, each) for each in ("own limit", "own time"))
            if limit and used and max(used) >= limit[0]:
                return [(_LATE if line.meaning == "unsat" else line, match) for line, match in said]
            return said

        return lines

    def _has_gap(self, verdict: str | None, cost: tuple[str, Cost] | None) -> bool:
        if not (cost and (bound := _numbers(self._lines(verdict), "bound"))):
            return False
        reached = float(cost[0].split()[0])
        relative = cost[1].tolerance * _ROUNDING
        return not math.isclose(reached, bound[0], rel_tol=relative, abs_tol=_SMALLEST_GAP)

    def _reported_ending(self, verdict: str | None, exit_code: int | None) -> _Found | None:
        """The solver's word of its own limit or failure, unless a result outweighs it."""
        decisive = (*_ENDINGS, "sat", "unsat", "optimum")
        lines = self._lines(verdict)
        said = [each for each in lines if each[0].meaning in decisive]
        has_plan = any(line.meaning == "sat" and exit_code in line.explains for line, _ in said)
        if said and said[-1][0].meaning in _ENDINGS and not (has_plan and exit_code in _AT_A_LIMIT):
            return said[-1]
        return next((each for each in lines if each[0].meaning == "complaint"), None)

    def _is_accepted(self, exit_code: int | None, verdict: str | None) -> bool:
        explained = any(exit_code in line.explains for line, _ in self._lines(verdict))
        return exit_code in self.ok_exit_codes or (explained and bool(self.answer(verdict)))

    def _failed_stages(self, stages: str | None) -> list[int | None]:
        accepted = (*self.ok_exit_codes, _KILLED_BY_SIGPIPE)
        return [code for code in map(int, (stages or "").split()) if code not in accepted]


def stored_verdict(attempt: Mapping[str, Any], settings: Settings) -> str:
    """What `verify` said, as in "passed unsat". Some attempts have only its exit code."""
    if attempt["verify_verdict"] or attempt["verify_exit_code"] is None:
        return attempt["verify_verdict"] or ""
    code, command = attempt["verify_exit_code"], str(settings.verify)
    if known := named_checker(command):
        is_refuted = re.search(known.failed, attempt["verify_output"] or "", re.MULTILINE)
        return f"{'failed' if is_refuted else 'undecided'} {known.answer}"
    if code == 0 and not _PIPE.search(command):  # of which that is the last stage's
        return "passed"
    return "failed" if 0 < code < FIRST_CRASH_CODE else "undecided"


def _numbers(said: list[_Found], meaning: str) -> list[float]:
    """Those of the last line with that meaning."""
    matches = [match for line, match in said if line.meaning == meaning]
    with suppress(ValueError, IndexError):
        return [float(each) for each in matches[-1].groups()]
    return []


def interpreters(
    configurations: Iterable[PlannedConfiguration],
    settings: Settings,
    reading: Reading | None,
    seen: Mapping[str, Collection[str]] | None = None,
) -> dict[str, Interpreter]:
    """By configuration. `seen` has the presets that its instances or its output point to."""
    made = {}
    for each in configurations:
        answers = reading.answers_of(each.name) if reading else None
        known = vocabulary(answers, each.programs, seen[each.name] if seen else ())
        made[each.name] = Interpreter(known, settings.ok_exit_codes[each.name], answers)
    return made
