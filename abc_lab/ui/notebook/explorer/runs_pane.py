"""The runs as a list to filter, sort and page through, in which each row leads to its log."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.result_set import runs_of, values_of
from abc_lab.results.arrays import Mask
from abc_lab.ui.notebook.explorer.pane import (
    LONGEST_CHIP,
    Call,
    Column,
    Page,
    Pager,
    Pane,
    View,
    dropdown,
    parts,
    reveal,
    text_field,
    texts_of,
)
from abc_lab.ui.notebook.log import judged, log_html
from abc_lab.wording import short_names

RunName = tuple[str, str, int]

_KEY = ["instance", "configuration", "repetition"]
_MOST_RIVALS = 12

_NAMES = ("instance", "group", "configuration")
_MEASURES = {"wall_time": "wall time (s)", "cpu_time": "CPU time (s)", "memory": "memory (MiB)"}
_DIGITS = {"wall_time": 3, "cpu_time": 3, "memory": 1}
_OUTCOMES: dict[str, tuple[str, Any] | None] = {
    "any": None,
    "solved": ("solved", True),
    "unsolved": ("solved", False),
    "wrong answer": ("wrong", True),
    **{status: ("status", status) for status in ("timeout", "memout", "error", "pending")},
}


class RunsPane(Pane):
    title = "Runs"

    def __init__(self, changed: Callable[[], None], root: View) -> None:
        super().__init__(changed)
        self.pager, self._root = Pager(15), root
        self.search = self.add(text_field("Instance", "part of its name"), "abc-search")
        self.outcome = self.add(dropdown("Outcome", list(_OUTCOMES)), "abc-outcome")
        self._only: dict[str, str] = {}
        self._opened: RunName | None = None
        self._columns: list[str] = []
        self._listed: tuple[Any, Any, pd.DataFrame] | None = None

    def narrow(self, **numbers: int) -> None:
        """Show the runs of one instance, group or configuration; -1 is any."""
        self._only = {kind: self._root.names(kind)[at] for kind, at in numbers.items() if at >= 0}
        self.search.value, self.outcome.value = "", "any"
        self._opened, self.pager.page = None, 0

    def act(self, action: str, numbers: list[int]) -> None:
        if action == "open":
            instance = self._root.names("instance")[numbers[0]]
            self._opened = instance, self._root.names("configuration")[numbers[1]], numbers[2]
        elif action == "close":
            self._opened = None
        elif action == "widen":
            self._only.pop(_NAMES[numbers[0]], None)
        else:
            self.pager.act(action, numbers)

    def render(self, view: View) -> Page:
        if self._opened and not _is_named(view.frame, self._opened).any():
            self._opened = None
        for widget in self.controls:
            reveal(widget, self._opened is None)
        if (columns := _columns(view)) != self._columns:
            self._columns, self.pager.order = columns, None
        runs, code = self._list(view)
        if self._opened is not None:
            return _log_page(view, self._opened, runs)
        page = runs.iloc[self.pager.rows(len(runs))]
        only = [(_NAMES.index(kind), kind, name) for kind, name in self._only.items()]
        shown = [
            _column(view, page, name, at)
            for at, name in enumerate(self._columns)
            if name == "instance" or name not in self._only
        ]
        return Page(parts.runs(only, shown, _openings(view, page), self.pager, len(runs)), code)

    def _list(self, view: View) -> tuple[pd.DataFrame, str]:
        equal: list[tuple[str, Any]] = list(self._only.items())
        equal += filter(None, [_OUTCOMES[self.outcome.value]])
        text = self.search.value.strip()
        tests = [f"(r[{column!r}] == {value!r})" for column, value in equal]
        if text:
            tests.append(f"r['instance'].str.contains({text!r}, case=False, regex=False)")
        steps = ".runs" + (f".loc[lambda r: {' & '.join(tests)}]" if tests else "")
        if order := self.pager.order:
            by, ascending = self._columns[order[0]], not order[1]
            steps += f".sort_values({by!r}, ascending={ascending}, kind='stable')"
        runs = view.results.runs
        if not (self._listed and self._listed[0] is runs and self._listed[1] == steps):
            wanted = np.ones(len(runs), bool)
            for column, value in equal:
                wanted &= (runs[column] == value).to_numpy(bool)
            if text:
                wanted &= runs["instance"].str.contains(text, case=False, regex=False).to_numpy()
            listed = runs[wanted]
            if order:
                listed = listed.sort_values(by, ascending=ascending, kind="stable")
            self._listed, self.pager.page = (runs, steps, listed), 0
        return self._listed[2], view.code(steps)


def _columns(view: View) -> list[str]:
    """Those that say something. `time` and `timeouts` would repeat the measures and the status."""
    frame = view.frame
    names = (
        [*_NAMES, "repetition", "status"] if frame["repetition"].max() > 1 else [*_NAMES, "status"]
    )
    names += [name for name in ("answer", *_MEASURES) if frame[name].notna().any()]
    built = [name for name in values_of(view.results).frame if name not in ("time", "timeouts")]
    return list(dict.fromkeys(names + built))


def _column(view: View, page: pd.DataFrame, name: str, at: int) -> Column:
    if name == "status":
        return _outcomes(view, page, at)
    if name == "answer" and view.has_costs and "cost" not in page:
        runs = _as_judged(view, page)
        pairs = zip(texts_of(runs["answer"]), runs["objective"], strict=True)
        texts = [answer if pd.isna(cost) else f"{answer}, {cost}" for answer, cost in pairs]
        return Column("answer, cost", at, texts, True)
    left = not pd.api.types.is_numeric_dtype(page[name])
    return Column(_MEASURES.get(name, name), at, texts_of(page[name], _DIGITS.get(name)), left)


def _as_judged(view: View, page: pd.DataFrame) -> pd.DataFrame:
    """A builder may have its own `solved`."""
    near = view.frame[view.frame["instance"].isin(page["instance"])]
    return page[_KEY].merge(near, on=_KEY, how="left")


def _outcomes(view: View, page: pd.DataFrame, at: int) -> Column:
    runs = _as_judged(view, page)
    disputed = _findings(view, page)["verdict"] == "disputed"
    outcomes = list(map(judged, runs["status"], runs["solved"], runs["wrong"], disputed))
    return Column("outcome", at, [text for text, _ in outcomes], True, [c for _, c in outcomes])


def _findings(view: View, runs: pd.DataFrame) -> pd.DataFrame:
    """For each of these runs, the `verdict` on its answer and the `reason`, if it is in doubt."""
    return runs[_KEY].merge(runs_of(view.results).answers.frame, on=_KEY, how="left")


def _log_page(view: View, name: RunName, listed: pd.DataFrame) -> Page:
    """`listed` are the runs that the user came from."""
    call = Call("run", *name[: 3 if name[2] > 1 else 2])
    run, frame = call.on(view.results), view.frame
    places, steps = np.flatnonzero(_is_named(listed, name)), {}
    for title, step in (("previous", -1), ("next", 1)):
        there = [to for to in places + step if 0 <= to < len(listed)]
        steps[title] = "".join(_openings(view, listed.iloc[there[:1]]))
    same = frame[(frame["instance"] == run.instance) & (frame["repetition"] == run.repetition)]
    same = same if 1 < len(same) <= _MOST_RIVALS else same[:0]
    chosen = same["configuration"] == run.configuration
    names = same["configuration"].tolist()
    rivals = list(
        zip(short_names(names, LONGEST_CHIP), names, _openings(view, same), chosen, strict=True)
    )
    found = _findings(view, frame[_is_named(frame, name)]).dropna(subset="verdict")
    doubts = [f"This answer is {each.verdict}: {each.reason}." for each in found.itertuples()]
    return Page(parts.log(log_html(run), steps, rivals, doubts), view.code(call))


def _openings(view: View, runs: pd.DataFrame) -> list[str]:
    """For each of these runs, the action that opens its log."""
    numbers = [view.names(kind).get_indexer(runs[kind]) for kind in _KEY[:2]]
    return [f"open {a} {b} {c}" for a, b, c in zip(*numbers, runs["repetition"], strict=True)]


def _is_named(runs: pd.DataFrame, name: RunName) -> Mask:
    return np.all([runs[kind] == part for kind, part in zip(_KEY, name, strict=True)], axis=0)
