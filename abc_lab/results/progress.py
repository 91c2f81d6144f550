"""Counts runs by status while they are made, reading only what is new and loading no pandas."""

import json
import zlib
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from abc_lab.results.endings import interpreters
from abc_lab.store.files import new_lines, read_json, reading
from abc_lab.store.folder import ERROR, PENDING, STATUSES
from abc_lab.store.submissions import Submission, pack_states, unpack_states

if TYPE_CHECKING:
    from abc_lab.store.attempts import Attempts

_CACHE = "progress.json"
_WORTH_CACHING = 2000  # attempts
_LATEST_ERRORS = 10
_WORTH_ARROW = 16 << 20  # bytes of new attempts


@dataclass
class _Tally:
    offsets: dict[str, int] = field(default_factory=dict)
    errors: list[dict[str, Any]] = field(default_factory=list)
    made: int = 0
    first_start: float | None = None
    last_end: float = 0.0


class Progress:
    def __init__(self, submission: Submission) -> None:
        self.submission = submission
        self._header = submission.header
        header = submission.header
        self._interpreters = interpreters(header.configurations, header.settings, header.reading)
        self._watched = {name: i.vocabulary.watch["key"] for name, i in self._interpreters.items()}
        self._key = [header.experiment_id, header.number, self._watched]
        self._attempts: Attempts | None = None
        self._unsaved = 0
        self._restart()
        with suppress(KeyError, TypeError, ValueError, zlib.error):
            cached = read_json(submission.folder.cache(_CACHE))
            if cached["key"] == self._key:
                states = bytearray(unpack_states(cached["states"], self._header.run_count))
                self.states, self._tally = states, _Tally(**cached["tally"])

    def refresh(self) -> None:
        folder = self.submission.folder
        sizes = folder.attempt_files(self._header.work)
        if any(sizes.get(name, 0) < offset for name, offset in self._tally.offsets.items()):
            self._restart()
        offsets = self._tally.offsets
        writers = {name: self._writer(name) for name in sizes if sizes[name] > offsets.get(name, 0)}
        ours = (None, self._header.experiment_id)
        grown = {name: w for name, w in writers.items() if w and w.get("experiment") in ours}
        backlog = sum(sizes[name] - offsets.get(name, 0) for name in grown)
        if backlog > _WORTH_ARROW or not all(map(self._was_watched, grown.values())):
            self._count_all()
        else:
            for name in grown:
                for block in new_lines(folder.attempts / name, offsets.get(name, 0)):
                    self._count(block)
                    offsets[name] = offsets.get(name, 0) + len(block)
        if self._unsaved >= max(_WORTH_CACHING, self._header.run_count // 200):
            self._unsaved = 0
            cached = {"key": self._key, "states": pack_states(self.states)}
            folder.write_cache(
                _CACHE, [json.dumps(cached | {"tally": asdict(self._tally)}).encode()]
            )

    def counts(self) -> dict[str, dict[str, int]]:
        """The number of runs by configuration and status."""
        names = [each.name for each in self._header.configurations]
        columns = (self.states[position :: len(names)] for position in range(len(names)))
        return {
            name: {status: column.count(code) for code, status in enumerate(STATUSES)}
            for name, column in zip(names, columns, strict=True)
        }

    @property
    def latest_errors(self) -> list[dict[str, Any]]:
        return list(self._tally.errors)

    def seconds_left(self) -> float | None:
        """At the pace so far, which is hopeful if the instances grow harder."""
        tally = self._tally
        if tally.first_start is None or tally.last_end < tally.first_start:
            return None
        pace = (tally.last_end - tally.first_start) / tally.made
        return min(pace, self._header.settings.timeout) * self.states.count(PENDING)

    def _restart(self) -> None:
        self.states = bytearray(self.submission.states)
        self._tally = _Tally()

    def _writer(self, name: str) -> dict[str, Any] | None:
        """The header of an attempts file; None until it is whole."""
        with reading(self.submission.folder.attempts / name) as file:
            first = file.readline()
        with suppress(ValueError, TypeError):
            return {"watched": {}} | dict(json.loads(first))
        return {"watched": {}} if first.endswith(b"\n") else None

    def _was_watched(self, writer: dict[str, Any]) -> bool:
        watched = writer["watched"].items()
        return bool(watched) and all(self._watched.get(name) == key for name, key in watched)

    def _count_all(self) -> None:
        """As the results do, which is faster for many attempts, and can look into their logs."""
        from abc_lab.results.counting import count_attempts
        from abc_lab.store.attempts import Attempts

        submission, header = self.submission, self._header
        attempts = self._attempts = self._attempts or Attempts(submission.folder)
        attempts.refresh()
        earlier = submission.body.superseded, header.counts_from
        outdated = submission.body.outdated
        counted = count_attempts(submission.plan, attempts, *earlier, header.reading, outdated)
        self._unsaved += abs(self.states.count(PENDING) - int((counted.rows < 0).sum()))
        self.states = bytearray(counted.states.tobytes())
        own = (each for each in attempts.writers if each.submission == header.work)
        self._tally = _Tally({each.name: each.offset for each in own})
        failed = (counted.states == ERROR).nonzero()[0][-_LATEST_ERRORS:]
        rows = attempts.table.take(counted.rows[failed]).to_pylist()
        for run, attempt in zip(failed.tolist(), rows, strict=True):
            self._add_error(attempt | {"verdict": counted.printed.text("verdict", run)})

    def _count(self, block: memoryview) -> None:
        for line in str(block, errors="replace").split("\n")[:-1]:
            try:
                attempt = json.loads(line)
                if self.states[attempt["run"]] == PENDING or "repeat" in attempt:
                    self._add(attempt)
            except (ValueError, LookupError, TypeError):
                continue  # the header, or damage, which reading the results reports
            self._unsaved += 1

    def _add(self, attempt: dict[str, Any]) -> None:
        settings, tally = self._header.settings, self._tally
        interpreter = self._interpreters[attempt["configuration"]]
        status = self.states[attempt["run"]] = interpreter.status(attempt, settings)
        started = attempt["started"]
        tally.made += 1
        tally.first_start = min(started, tally.first_start or started)
        tally.last_end = max(tally.last_end, started + attempt.get("wall_time", 0))
        if status == ERROR:
            self._add_error(attempt)

    def _add_error(self, attempt: dict[str, Any]) -> None:
        error = {key: attempt[key] for key in ("instance", "configuration", "repetition")}
        error["reason"] = self._interpreters[attempt["configuration"]].error_reason(attempt)
        self._tally.errors = [*self._tally.errors, error][-_LATEST_ERRORS:]
