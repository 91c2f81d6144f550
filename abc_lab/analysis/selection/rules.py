"""The parameters of a selection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

from abc_lab.analysis.selection.generator import SEED_LIMIT
from abc_lab.analysis.selection.metadata import MAX_DIFFICULTY, SHARED_CATEGORIES
from abc_lab.errors import UsageError, unknown_name

MAX_SIZE = 10**9


@dataclass(frozen=True)
class Rules:
    seed: int
    size: int
    shares: dict[str, float]
    family_cap: int | None
    easy_threshold: float
    keep_unknown: bool

    def describe(self) -> str:
        shares = ", ".join(f"{share:g}% {name}" for name, share in self.shares.items())
        cap = f"at most {self.family_cap} per family" if self.family_cap else "no family cap"
        unknown = "; unknown statuses kept" if self.keep_unknown else ""
        return (
            f"Seed {self.seed}; {self.size} per division; {shares}; {cap}; "
            f"easy up to difficulty {self.easy_threshold:g}{unknown}."
        )


def checked_rules(
    *, seed: Any, size: Any, shares: Any, family_cap: Any, easy_threshold: Any, keep_unknown: Any
) -> Rules:
    if not _within(easy_threshold, 0, MAX_DIFFICULTY):
        raise UsageError(
            f"easy_threshold is {easy_threshold!r}. Give a difficulty from 0 to {MAX_DIFFICULTY}."
        )
    if not isinstance(keep_unknown, bool):
        raise UsageError(f"keep_unknown is {keep_unknown!r}. Give True or False.")
    return Rules(
        seed=_whole("seed", seed, 0, SEED_LIMIT - 1),
        size=_whole("size", size, 1, MAX_SIZE),
        shares=_shares(shares),
        family_cap=None if family_cap is None else _whole("family_cap", family_cap, 1, MAX_SIZE),
        easy_threshold=float(easy_threshold),
        keep_unknown=keep_unknown,
    )


def _within(value: Any, low: int, high: int) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and high >= value >= low  # type: ignore[operator]


def _whole(name: str, value: Any, low: int, high: int) -> int:
    if not (isinstance(value, Integral) and _within(value, low, high)):
        raise UsageError(f"{name} is {value!r}. Give a whole number from {low} to {high}.")
    return int(value)


def _shares(given: Any) -> dict[str, float]:
    values: list[Any] = []
    if isinstance(given, Mapping):
        for name in given:
            if name not in SHARED_CATEGORIES:
                raise UsageError("shares: " + unknown_name("category", name, SHARED_CATEGORIES))
        values = [given.get(name, 0) for name in SHARED_CATEGORIES]
    elif isinstance(given, str):
        values = [_number(part) for part in given.split(",")]
    elif isinstance(given, Sequence):
        values = list(given)
    valid = len(values) == 3 and all(_within(value, 0, 100) for value in values)
    if not valid or sum(Fraction(str(float(value))) for value in values) != 100:
        raise UsageError(
            f"shares is {given!r}. Give the percentages of industrial, crafted and random "
            "instances, which add up to 100, such as 85, 10, 5."
        )
    return {name: float(value) for name, value in zip(SHARED_CATEGORIES, values, strict=True)}


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
