"""Finds the experiments under the server's folder, and lists them for the panel.

The search follows no link, and skips hidden folders and Python environments. Around open notebooks
it runs on every refresh, within `NEARBY`; through the whole root, within `EVERYWHERE`. Each
Experiment is kept, as its status reads only what is new.
"""

import json
import math
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Container, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.automation.origin import latest_record, staleness
from abc_lab.automation.outcome import CANCELLED, FAILED, known_outcome
from abc_lab.backends.setup import is_setting_up, was_cancelled
from abc_lab.backends.status import Status, split_counts
from abc_lab.errors import AbcLabError, FolderError, UsageError
from abc_lab.experiment import Experiment
from abc_lab.store.folder import NIGHT, Folder, is_experiment
from abc_lab.wording import counted, duration, listed, printable

_USUAL_PLACE = "results"  # where the templates put experiments
_SKIPPED = {"node_modules", "site-packages", "__pycache__"}
_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}
_EXPERIMENTS_OWN = {"submissions", "attempts", "work", "computed", "cache", "records"}
_MOST_ENTRIES = 5_000  # a longer listing is a library of instances
_SETTLED_SECONDS = 2  # a folder may change again within the tick of its clock


class OutsideRoot(AbcLabError):
    """Jupyter answers such a request with 404."""


class Root:
    """No path leaves it, by `..` or by a link."""

    def __init__(self, path: str | Path, *, allow_hidden: bool = False) -> None:
        self.path = Path(os.path.realpath(path))
        self._allow_hidden = allow_hidden

    def resolve(self, name: str | Path) -> Path:
        """The real path for a name as Jupyter's API writes it."""
        if "\0" not in str(name):
            path = Path(os.path.realpath(self.path / name))
            if path.is_relative_to(self.path) and not self._is_hidden(path):
                return path
        raise OutsideRoot(
            f"{str(name)!r} is hidden or outside the folder that this server serves. Start "
            "JupyterLab in a folder that holds it, or use the command abc-lab."
        )

    def holds(self, path: Path) -> bool:
        try:
            self.resolve(path)
        except OutsideRoot:
            return False
        return True

    def name(self, path: Path) -> str:
        return "/".join(self.resolve(path).relative_to(self.path).parts)

    def _is_hidden(self, path: Path) -> bool:
        parts = path.relative_to(self.path).parts
        return not self._allow_hidden and any(part.startswith(".") for part in parts)


class Budget(NamedTuple):
    folders: int
    depth: int
    seconds: float


EVERYWHERE = Budget(folders=20_000, depth=12, seconds=2)
NEARBY = Budget(folders=300, depth=3, seconds=0.2)


def find_experiments(
    starts: Iterable[Path], budget: Budget, known: Container[Path] = ()
) -> tuple[set[Path], bool]:
    """The experiments, even those that ended in their setup, and whether that is all.

    It goes to the nearest first. Those that are `known` use up none of the budget.
    """
    deadline = time.monotonic() + budget.seconds
    queue = deque((start, 0) for start in starts)
    found, visited, complete = set(), set[Path](), True
    while queue and len(visited) < budget.folders and time.monotonic() < deadline:
        path, depth = queue.popleft()
        if path in visited or (depth and path in known):
            continue
        visited.add(path)
        with suppress(OSError, FolderError):  # gone meanwhile, or not ours to read
            changed = path.stat().st_mtime
            is_settled = time.time() - changed > _SETTLED_SECONDS
            names, whole = _subfolders(path, changed if is_settled else time.time())
            # Asked directly if the listing was cut, as our folders may be in the rest.
            may_be_ours = "submissions" in names or "work" in names or not whole
            if may_be_ours and (is_experiment(path) or Folder(path).setup_lock.is_dir()):
                found.add(path)
                names = [name for name in names if name not in _EXPERIMENTS_OWN]
            complete &= not names or (whole and depth < budget.depth)
            for name in names if depth < budget.depth else ():
                if _USUAL_PLACE in (name, path.name):
                    queue.appendleft((path / name, depth + 1))
                elif len(queue) < budget.folders:
                    queue.append((path / name, depth + 1))
                else:
                    complete = False
    return found, complete and not queue


@lru_cache(100_000)
def _subfolders(path: Path, changed: float) -> tuple[list[str], bool]:
    """The most promising first, and whether these are all. Listed anew if it has `changed`."""
    names, whole = set(), True
    with os.scandir(path) as entries:
        for count, entry in enumerate(entries):
            if entry.name in _ENVIRONMENT_MARKS:
                return [], True
            if count == _MOST_ENTRIES:
                whole = False
                break
            if entry.is_dir(follow_symlinks=False) and not entry.name.startswith("."):
                names.add(entry.name)
    if not whole and (path / _USUAL_PLACE).is_dir() and not (path / _USUAL_PLACE).is_symlink():
        names.add(_USUAL_PLACE)
    return sorted(names - _SKIPPED, key=lambda name: (name != _USUAL_PLACE, name)), whole


ACTIVE = ("running", "stuck")
_SECONDS_BETWEEN_SEARCHES = 600
_SECONDS_BETWEEN_IDLE_READS = 120
_SECONDS_PER_REFRESH = 1.5
_SECONDS_BETWEEN_JUDGEMENTS = 120  # of runs under way; a monitor in a notebook does it sooner
_MOST_REASONS = 8
_SETTING_UP = "Running its setup"
_NOT_SET_UP = "It ended during the setup or a build, so nothing was run. The folder has the log."


class Listing:
    """For one thread at a time."""

    def __init__(self, root: Root) -> None:
        self._root = root
        self._entries: dict[Path, _Entry] = {}
        self._searched, self._complete = -math.inf, True
        self._judge = ThreadPoolExecutor(1, "abc-lab-judge")
        self._judging: Future[None] | None = None

    def refresh(self, near: list[str], search: str, since: float | None = None) -> dict[str, Any]:
        """The cards of all experiments that were found so far.

        Args:
            near: The folders in use, around which new ones are looked for.
            search: "near" while the panel is closed, "all", or "due" for all if not done lately.
            since: When the browser first looked. It has a notice to give of what began later.
        """
        now = time.time()
        self._discover(near, search)
        deadline = time.monotonic() + _SECONDS_PER_REFRESH
        for path, entry in sorted(self._entries.items(), key=lambda item: item[1].looked):
            if entry.is_active or time.monotonic() < deadline:
                try:
                    entry.update()
                except (OSError, OutsideRoot):  # deleted, or replaced by a link
                    del self._entries[path]
        self._judge_one(since or now, is_shown=search != "near")
        cards = [entry.card for entry in self._entries.values() if entry.card]
        cards.sort(key=lambda card: (card["state"] not in ACTIVE, -card["started"], card["path"]))
        unread = len(self._entries) - len(cards)
        return {"experiments": cards, "unread": unread, "complete": self._complete, "time": now}

    def _judge_one(self, since: float, *, is_shown: bool) -> None:
        """The newest first. What ended before `since` waits until the panel is open."""
        due = [entry for entry in self._entries.values() if entry.needs_judging]
        news = [entry for entry in due if entry.was_active or entry.card["started"] > since]
        if (news or (due and is_shown)) and (self._judging is None or self._judging.done()):
            newest = max(news or due, key=lambda entry: entry.card["started"])
            is_awaited = bool(news) and not newest.is_active
            self._judging = self._judge.submit(newest.judge, is_awaited=is_awaited)

    def _discover(self, near: list[str], search: str) -> None:
        starts = [self._root.resolve(name) for name in near if self._root.holds(Path(name))]
        found, _ = find_experiments(starts, NEARBY, self._entries)
        due = time.monotonic() > self._searched + _SECONDS_BETWEEN_SEARCHES
        if search == "all" or (search == "due" and due):
            everywhere, self._complete = find_experiments([self._root.path], EVERYWHERE)
            found |= everywhere
            self._searched = time.monotonic()
        for path in found - self._entries.keys():
            self._entries[path] = _Entry(self._root, path)


class _Entry:
    def __init__(self, root: Root, path: Path) -> None:
        self._root, self._path = root, path
        self._experiment: Experiment | None = None
        self._marks: dict[str, int] = {}
        self.looked = self._read = -math.inf
        self.card: dict[str, Any] = {}
        self.was_active = False
        # What `abc-lab status` said and of which runs, as it cannot store that in every folder.
        self._judged: tuple[list[Any], dict[str, Any]] = [], {}
        self._judged_at = time.monotonic()

    @property
    def is_active(self) -> bool:
        return self.card.get("state") in ACTIVE

    @property
    def needs_judging(self) -> bool:
        has_rested = time.monotonic() > self._judged_at + _SECONDS_BETWEEN_JUDGEMENTS
        return self.card.get("judged") is False and (has_rested or self.card["state"] != "running")

    def judge(self, *, is_awaited: bool) -> None:
        """In a thread of its own."""
        runs = _runs_of(self.card)
        try:
            # Unless someone waits for it, it yields the cores to any solver.
            said = json.loads(abc_lab("status", "--json", self._path, nice=not is_awaited))
            verdict = {name: said[name] for name in ("outcome", "severity", "reasons", "doubts")}
        except AbcLabError as error:
            verdict = {"severity": "warning", "reasons": [f"The runs cannot be judged. {error}"]}
        self._judged, self._judged_at, self._read = (runs, verdict), time.monotonic(), -math.inf

    def update(self) -> None:
        self.looked = time.monotonic()
        if self._root.resolve(self._path) != self._path:
            raise OutsideRoot
        marks = self._changes()
        if not marks.keys() & {"submissions", "work/setup"}:
            raise FileNotFoundError
        if marks.get("submissions") != self._marks.get("submissions"):
            self._experiment = None  # the folder may have been deleted and made anew
        recent = self.looked < self._read + _SECONDS_BETWEEN_IDLE_READS
        if marks == self._marks and recent and not self.is_active:
            return
        self._marks, self._read = marks, self.looked
        try:
            self.card = self._describe()
        except Exception as error:  # one damaged folder must not empty the panel
            problem = str(error) if isinstance(error, AbcLabError) else f"It is damaged: {error!r}"
            self._experiment = None
            self.card = {"name": self._path.name, "state": "unreadable", "problems": [problem]}
        self.card = {"path": self._root.name(self._path), "started": 0, "problems": [], **self.card}
        self.was_active |= self.is_active

    def _changes(self) -> dict[str, int]:
        marks = {}
        for name in ("", "submissions", "attempts", "work/setup", "records", "cache", "overnight"):
            with suppress(OSError):
                marks[name] = os.stat(self._path / name).st_mtime_ns
        return marks

    def _describe(self) -> dict[str, Any]:
        folder = Folder(self._path)
        is_busy = is_setting_up(folder)  # Asked first, as a setup that ends leaves a submission.
        if not folder.submission_numbers():
            return self._before_any_run(folder, is_busy=is_busy)
        self._experiment = self._experiment or Experiment(folder)
        status = self._experiment.status()
        known, stale = known_outcome(self._experiment, status), staleness(self._experiment, status)
        card: dict[str, Any] = {
            "name": printable(status.name),
            "state": status.state,
            "progress": _progress(status),
            "done": status.done,
            "total": status.total,
            "problems": [printable(problem) for problem in status.problems[:3]],
            "started": folder.submission(self._experiment.submission.header.work).stat().st_mtime,
            "stale_tables": stale.tables,
            "outcome": known.word,
            "severity": known.severity,
            "reasons": known.reasons,
            "doubts": known.doubts,
            "judged": known.is_current,
        }
        if not known.is_current and self._judged[0] == _runs_of(card):
            card |= {**self._judged[1], "judged": True}
        reasons = [printable(each) for each in card["reasons"] if each not in status.problems]
        card["reasons"] = reasons[:_MOST_REASONS]
        card["bar"] = split_counts(status.counts, card.pop("doubts"))
        return card | self._record(stale.record, is_current=stale.record_is_current)

    def _before_any_run(self, folder: Folder, *, is_busy: bool) -> dict[str, Any]:
        """The setup is under way, or it is all that happened."""
        path = self._path
        name = f"{path.parent.name} {path.name}" if NIGHT.fullmatch(path.name) else path.name
        card: dict[str, Any] = {"name": printable(name)}
        card["started"] = folder.setup_lock.stat().st_mtime
        if is_busy:
            return card | {"state": "running", "severity": "open", "progress": _SETTING_UP}
        # The log may hold secrets, which only the record has hidden.
        record, origin = latest_record(folder)
        reasons = origin.found.get(FAILED, [])[:1] if origin else []
        card |= {"state": "stopped", "severity": "alarm", "reasons": reasons or [_NOT_SET_UP]}
        card["outcome"] = CANCELLED if was_cancelled(folder) else FAILED
        return card | self._record(record, is_current=True)

    def _record(self, path: Path | None, *, is_current: bool) -> dict[str, Any]:
        if not (path and self._root.holds(path)):
            return {}
        label = "Failed record" if path.stem.endswith("-failed") else "Record"
        return {
            "record": self._root.name(path),
            "record_label": label if is_current else "Older record",
        }


def _runs_of(card: dict[str, Any]) -> list[Any]:
    return [card.get(name) for name in ("started", "done", "state")]


def _progress(status: Status) -> str:
    if status.setting_up:
        return _SETTING_UP
    text = f"{status.done:,} of {counted(status.total, 'run')}"
    if status.state == "running" and status.seconds_left:
        about = "about" if status.still_in is None else "at most about"
        text += f", {about} {duration(max(round(status.seconds_left), 1))} left"
    if (still_in := status.still_in) is not None:
        has_won = status.state == "finished" and len(still_in) == 1
        race = f"{listed(still_in)} won the race" if has_won else f"Still in: {listed(still_in)}"
        text += f"\n{printable(race)}"
    if jobs := ", ".join(f"{count:,} {state}" for state, count in status.jobs.items() if count):
        text += f"\nJobs: {jobs}"
    return text


def abc_lab(*arguments: str | Path, nice: bool = False) -> str:
    """What needs pandas or nbconvert is left to the command, so that the server stays small."""
    command = [sys.executable, "-P", "-m", "abc_lab", *map(str, arguments)]
    done = subprocess.run(
        ["nice", "-n", "10", *command] if nice else command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if done.returncode:
        raise UsageError(done.stderr.strip().removeprefix("abc-lab: "))
    return done.stdout
