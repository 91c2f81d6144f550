"""Phrases that notes, messages and progress lines share. It loads no pandas."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

# Aggregations whose names do not read well before a value.
ADJECTIVES = {"sum": "total", "geomean": "geometric mean of", "count": "instances with"}

_LISTED = 5


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number:,} {noun}s"


def quoted(name: object) -> str:
    return f"'{name}'"


def listed(names: "Sequence[Any] | pd.Index") -> str:
    """The first few names, and how many follow."""
    rest = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(quoted(name) for name in names[:_LISTED]) + rest


def by_configuration(frame: "pd.DataFrame", chosen: Any) -> dict[str, int]:
    """How many of the chosen rows of a run frame each configuration has, if any."""
    counts = frame["configuration"][chosen].value_counts(sort=False)
    return {name: int(count) for name, count in counts.items() if count}


def tallied(runs: Mapping[str, int], among: Mapping[str, int] | None = None) -> str:
    """As in "3 runs (2 under 'a', 1 under 'b')", or "3 of 8 runs (...)"."""
    total = counted(sum((among or runs).values()), "run")
    total = f"{sum(runs.values()):,} of {total}" if among else total
    if len(among or runs) == 1:
        return f"{total} under {quoted(*runs)}"
    parts = [f"{count} under {quoted(name)}" for name, count in runs.items()]
    if len(runs) > _LISTED:
        parts[_LISTED:] = [f"{sum(list(runs.values())[_LISTED:])} under others"]
    return f"{total} ({', '.join(parts)})"


def tally(frame: "pd.DataFrame", chosen: Any) -> str:
    return tallied(by_configuration(frame, chosen))


def name_run(instance: object, configuration: object, repetition: int) -> str:
    again = f", repetition {repetition}" if repetition > 1 else ""
    return f"{quoted(instance)} under {quoted(configuration)}{again}"


_silent = ContextVar("silent", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    token = _silent.set(True)
    try:
        yield
    finally:
        _silent.reset(token)


def say(text: str) -> None:
    """Progress goes to stderr, except in a notebook, which would paint it as an error."""
    in_kernel = type(sys.stdout).__module__.startswith("ipykernel")
    if not _silent.get():
        print(printable(text), file=sys.stdout if in_kernel else sys.stderr, flush=True)


@contextmanager
def progress_bar(task: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function that counts steps. The bar appears once the work proves slow."""
    begun, done = time.monotonic(), 0
    with ExitStack() as stack:
        bar = None

        def advance(steps: int) -> None:
            nonlocal bar, done
            done += steps
            if not bar and done < total and time.monotonic() > begun + 1 and not _silent.get():
                from rich.console import Console
                from rich.progress import Progress

                console = Console(stderr=True)
                shown = console.is_terminal or console.is_jupyter
                bar = stack.enter_context(
                    Progress(console=console, transient=True, disable=not shown)
                )
                bar.add_task(task, total=total)
            if bar:
                bar.update(bar.task_ids[0], completed=done, refresh=True)

        yield advance


def printable(text: str) -> str:
    """Names and solver output must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.3g} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (rest, "s")]
    first = next(position for position, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount:,} {unit}" for amount, unit in parts[first : first + 2] if amount)
