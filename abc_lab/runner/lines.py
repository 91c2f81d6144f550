"""Finds the lines that bear on a run's result, as they pass or in a stored log.

What to look for is a *watch*, which `definition.answers` makes. What it means is decided later.
"""

from __future__ import annotations

import math
import re
from collections import deque
from decimal import Decimal, InvalidOperation
from functools import cache
from typing import Any

from .streams import LEFT_OUT

MOST_COSTS = 256
MOST_CHECKS = 1_000_000
CHECK_LETTERS = {"sat": "s", "unsat": "u", "unknown": "?"}

_LONGEST_LINE = 1024
_LONGEST_VALUE = 16 << 20
# Bytes of stdout. The head is scanned after the run; beyond it, scanning takes the solver's time.
_SCANNED_HEAD, _SCANNED_TAIL = 128 << 20, 1 << 20
_SCANNED_LINES = 500_000  # the head ends here too, as each line takes over a microsecond
_STDERR_ENDS = 4096
_HINTS = (b"SAT", b"sat\n", b"unknown\n", b"SZS", b"=====", b"-----", b"(error", b"\no ")
_VALUE_LINES = (b"c s ", b"s mc ", b"s pmc ", b"s wmc ")
_NUMBER = re.compile(r"(?<![@\d.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_COLOUR = re.compile(rb"\x1b\[[\d;]*m")
_COMPLAINT = re.compile(r"std::bad_alloc|MemoryError|[Oo]ut of memory|INTERRUPTED by signal")
# However a command hides a decompressor's exit code, a solver takes its empty output for sat.
_DECOMPRESSOR_COMPLAINT = re.compile(
    r"^(?:xz|xzcat|unxz|lzcat|gzip|zcat|gunzip|bzip2|bzcat|bunzip2|zstd|zstdcat): "
    r"(?!.*(?:Broken pipe|trailing))",
    re.MULTILINE,
)
DECOMPRESSION_FAILED = "decompression failed"


class Patterns:
    """Whole lines, of which all are sought in one pass, or a user's, which match anywhere."""

    def __init__(self, patterns: tuple[str, ...], anywhere: bool) -> None:
        self._anywhere = anywhere
        self._each = [re.compile(each, re.MULTILINE) for each in patterns]
        # The group comes last, so that an alternative still fails at its first letter.
        marked = "|".join(f"{each}(?P<p{at}>)" for at, each in enumerate(patterns))
        self._all = (
            None if anywhere or not patterns else re.compile(rf"\n(?:{marked})(?=[ \t\r]*\n)")
        )

    def found_in(self, text: str) -> list[tuple[int, str]]:
        """The pattern's position and the line, in order. `text` starts and ends with a break."""
        if self._all:
            return [(int(str(m.lastgroup)[1:]), m[0][1:]) for m in self._all.finditer(text)]
        found = sorted(
            (match.start(), at, match.end())
            for at, pattern in enumerate(self._each)
            for match in pattern.finditer(text)
            if match[0].strip()
        )
        return [(at, _line_around(text, start, end)) for start, at, end in found]

    def last_captured(self, text: str) -> str | None:
        """However long it is."""
        if self._all:
            found = [self.match(line) for _, line in self.found_in(text)[-1:]]
            matches = [each[1] for each in found if each]
        else:
            matches = [match for each in self._each for match in each.finditer(text)]
        return _captured(matches[-1]).strip() if matches else None

    def match(self, line: str) -> tuple[int, re.Match[str]] | None:
        """The first whole line that fits, or the longest match: UNSAT also holds SAT."""
        tried = (
            (at, pattern.search(line) if self._anywhere else pattern.fullmatch(line))
            for at, pattern in enumerate(self._each)
        )
        matches = [(at, match) for at, match in tried if match and match[0].strip()]
        return max(matches, key=lambda each: len(each[1][0]), default=None)


@cache
def patterns_of(patterns: tuple[str, ...], anywhere: bool = False) -> Patterns:
    return Patterns(patterns, anywhere)


def cost_in(match: re.Match[str]) -> str | None:
    """The numbers that a cost pattern captured, by falling priority, as in "3 0 7"."""
    try:
        levels = [
            format(Decimal(each), "f") for each in _NUMBER.findall(_captured(match) or match[0])
        ]
    except InvalidOperation:
        return None
    plain = (each.rstrip("0").rstrip(".") if "." in each else each for each in levels)
    return " ".join("0" if each == "-0" else each for each in plain) or None


class Scanner:
    """Takes one run's output in order, and gives the fields of its attempt."""

    def __init__(self, watch: dict[str, Any]) -> None:
        self._watch = watch
        self._size = self._lines = 0
        self._open_line = b""
        self._waiting: deque[tuple[bytes, float]] = deque()
        self._waiting_size = 0
        self._verdicts: dict[int, str] = {}  # the last line of each kind, in their order
        self._checks: list[str] = []
        self._objective: str | None = None
        self._value: str | None = None
        self._costs: list[tuple[float, str]] = []
        self._seconds = 0.0
        self._of_stderr: Scanner | None = None

    def feed(self, chunk: bytes, seconds: float) -> None:
        """`seconds` is when the chunk arrived, counted from the run's start."""
        self._size += len(chunk)
        self._seconds = seconds
        chunk = chunk.replace(b"\r", b"\n")  # a line that overwrites itself is a new one each time
        lines, newline, rest = (self._open_line + chunk).rpartition(b"\n")
        # Of an endless line only the start can be a verdict, and the mark keeps it from being one.
        may_be_long = rest.startswith(_VALUE_LINES) or self._watch["anywhere"]
        longest = _LONGEST_VALUE if may_be_long and self._watch.get("values") else _LONGEST_LINE
        self._open_line = rest if len(rest) <= longest else rest[:_LONGEST_LINE] + b"\0"
        if not newline:
            return
        block = lines + newline
        self._waiting.append((block, seconds))
        self._waiting_size += len(block)
        in_head = self._size - len(chunk) <= _SCANNED_HEAD and self._lines < _SCANNED_LINES
        self._lines += block.count(b"\n") if in_head else 0
        wants_all = in_head or self._watch["anywhere"] or self._objective
        if wants_all or any(hint in block for hint in _HINTS + _VALUE_LINES):
            self._scan_waiting()
        while self._waiting and self._waiting_size - len(self._waiting[0][0]) > _SCANNED_TAIL:
            self._waiting_size -= len(self._waiting.popleft()[0])

    def feed_stderr(self, chunk: bytes, seconds: float) -> None:
        """A user's patterns hold for both streams, and stdout wins."""
        if self._watch["anywhere"]:
            self._of_stderr = self._of_stderr or Scanner(self._watch)
            self._of_stderr.feed(chunk, seconds)

    def facts(self, stderr: bytes = b"") -> dict[str, Any]:
        if self._open_line:
            self.feed(b"\n", self._seconds)
        self._scan_waiting()
        other = self._of_stderr.facts() if self._of_stderr else {}
        verdicts = [other.get("verdict"), *self._verdicts.values(), *self._complaints(stderr)]
        costs = ";".join(f"{seconds:.3f} {cost}" for seconds, cost in _thinned(self._costs))
        return {
            "verdict": "\n".join(filter(None, verdicts)) or None,
            "objective": self._objective or other.get("objective"),
            "checks": "".join(self._checks[:MOST_CHECKS]) if len(self._checks) > 1 else None,
            "costs": costs or other.get("costs"),
            "value": self._value or other.get("value"),
        }

    def answer(self, facts: dict[str, Any]) -> str | None:
        """The last verdict in these facts, by which a checker is chosen."""
        found = map(self._patterns("verdicts").match, (facts.get("verdict") or "").split("\n"))
        meanings = [self._watch["meanings"][each[0]] for each in found if each]
        verdicts = [each for each in meanings if each in (*CHECK_LETTERS, "optimum")]
        return verdicts[-1] if verdicts else facts.get("value") and "sat"

    def _patterns(self, kind: str) -> Patterns:
        return patterns_of(tuple(self._watch.get(kind, ())), self._watch["anywhere"])

    def _scan_waiting(self) -> None:
        while self._waiting:
            block, seconds = self._waiting.popleft()
            text = _as_lines(block)
            for kind, line in self._patterns("verdicts").found_in(text):
                self._verdicts.pop(kind, None)
                self._verdicts[kind] = line[:_LONGEST_LINE]
                if line in CHECK_LETTERS and len(self._checks) < MOST_CHECKS:
                    self._checks.append(CHECK_LETTERS[line])
            self._note_costs(text, seconds)
            self._value = self._patterns("values").last_captured(text) or self._value
        self._waiting_size = 0

    def _note_costs(self, text: str, seconds: float) -> None:
        patterns = self._patterns("costs")
        found = patterns.found_in(text)
        # Of costs that arrive together the last stands. The first shows that there were several.
        for _, line in found[-1:] if self._costs else found[:1] + found[-1:]:
            matched = patterns.match(line)
            if cost := matched and cost_in(matched[1]):
                self._objective = line
                if not self._costs or self._costs[-1][1] != cost:
                    self._costs.append((seconds, cost))
        if len(self._costs) > 4 * MOST_COSTS:
            self._costs = _thinned(self._costs)

    def _complaints(self, stderr: bytes) -> list[str]:
        if not stderr:
            return []
        ends = _as_lines(stderr[:_STDERR_ENDS] + b"\n" + stderr[-_STDERR_ENDS:] + b"\n")
        said = {line for _, line in patterns_of(tuple(self._watch["stderr"])).found_in(ends)}
        said.update(_COMPLAINT.findall(ends))
        if _DECOMPRESSOR_COMPLAINT.search(ends):
            said.add(DECOMPRESSION_FAILED)
        return sorted(said)


def scan_log(watch: dict[str, Any], stdout: str, stderr: str) -> dict[str, Any]:
    scanner = Scanner(watch)
    scanner.feed(stdout.encode(), 0)
    scanner.feed_stderr(stderr.encode(), 0)
    is_shortened = LEFT_OUT in stdout or (watch["anywhere"] and LEFT_OUT in stderr)
    return {**scanner.facts(stderr.encode()), "costs": None, "shortened": is_shortened}


def _captured(match: re.Match[str]) -> str:
    groups = filter(None, match.groups())
    return " ".join(
        each.replace(",", "") if _THOUSANDS.fullmatch(each) else each for each in groups
    )


def _as_lines(block: bytes) -> str:
    return "\n" + _COLOUR.sub(b"", block).decode(errors="replace")


def _line_around(text: str, start: int, end: int) -> str:
    start += len(text[start:end]) - len(text[start:end].lstrip("\n"))
    first = max(text.rfind("\n", 0, start) + 1, start - _LONGEST_LINE // 4)
    last = text.find("\n", max(end - 1, start))
    return text[first:last][:_LONGEST_LINE]


def _thinned(costs: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """The first cost, and the last in each of equal steps of the logarithm of time."""
    if len(costs) <= MOST_COSTS:
        return costs
    origin = costs[0][0] + 0.01
    step = math.log((costs[-1][0] + 0.01) / origin) / (MOST_COSTS - 2) or 1
    last = {int(math.log((point[0] + 0.01) / origin) / step): point for point in costs[1:]}
    return [costs[0], *last.values()]
