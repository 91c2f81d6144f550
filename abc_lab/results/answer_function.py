"""Applies a user's function as `answers`, and stores what it gave for readers without the code."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import pandas as pd

from abc_lab.errors import BuilderError, FolderError
from abc_lab.results.costs import parse_cost
from abc_lab.results.run import Run
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import Folder
from abc_lab.store.outcome import ANSWERS

_FILE = "answers.json"

Said = Sequence[str | None]  # the answer, the cost and the value


def call(function: Callable[[Run], Any], run: Run) -> Said | None:
    """None if the run's log is lost."""
    try:
        given = function(run)
        parts = dict(given) if isinstance(given, Mapping) else {"answer": given}
        answer, cost, value = (parts.pop(key, None) for key in ("answer", "cost", "value"))
        if parts or not (answer is None or (isinstance(answer, str) and answer in ANSWERS)):
            raise ValueError(f"it returned {given!r:.100}")
        value = (
            str(Decimal(value) if isinstance(value, int) else value) if value is not None else None
        )
        return [answer, None if cost is None else _cost_text(cost), value]
    except FolderError:
        return None
    except Exception as error:
        raise BuilderError(
            f"The function given as answers failed on {run}: {type(error).__name__}: {error}\n"
            f"It must return one of {', '.join(ANSWERS)} or None, or a dict with such an 'answer' "
            "and a 'cost' or 'value'. Mend it and read again; no run is repeated."
        ) from error


def stored(folder: Folder, configuration: str, name: str) -> dict[str, Said]:
    """By attempt, what the function of that name gave when it was last at hand."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        entry = read_json(folder.computed(_FILE))[configuration]
        if entry["function"] == name:
            return {attempt: [*said, None][:3] for attempt, said in entry["attempts"].items()}
    return {}


def store(folder: Folder, configuration: str, name: str, said: dict[str, Said]) -> None:
    if said != stored(folder, configuration, name):
        with suppress(FolderError):  # the caller has its answers, even in a read-only folder
            entries = read_json(folder.computed(_FILE)) or {}
            entries[configuration] = {"function": name, "attempts": said}
            write_json(folder.computed(_FILE), entries)


def _cost_text(cost: object) -> str:
    levels = cost if pd.api.types.is_list_like(cost) else str(cost).split()
    with suppress(InvalidOperation):
        text = " ".join(format(Decimal(str(each)), "f") for each in levels)  # type: ignore[attr-defined]
        if parse_cost(text):
            return text
    raise ValueError(f"the cost {cost!r:.100} is no number")
