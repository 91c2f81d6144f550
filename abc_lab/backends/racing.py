"""A live race: its terms, and who has dropped out. The statistics are in `analysis.race`."""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from abc_lab.definition import values
from abc_lab.errors import AbcLabWarning, DefinitionError, UsageError, unknown_name
from abc_lab.store.files import is_alive, read_json, write_json
from abc_lab.store.submissions import Submission

if TYPE_CHECKING:
    from abc_lab.result_set import Results

_TERMS = ("k", "alpha", "seed")


def read_race(given: Any) -> dict[str, Any] | None:
    """The `race` argument as it is stored."""
    given = values.structured(given)
    if not isinstance(given, Mapping) and not values.truth("race", given):
        return None

    terms = given if isinstance(given, Mapping) else {}
    if unknown := [name for name in terms if name not in _TERMS]:
        raise DefinitionError(unknown_name("term of a race", unknown[0], _TERMS))
    numbers: dict[str, Any] = {name: values.number(name, terms[name]) for name in terms}
    return asdict(RaceTerms(**numbers))


def instance_order(names: list[str], race: dict[str, Any] | None) -> list[int] | None:
    if not race:
        return None

    positions = {name: position for position, name in enumerate(names)}
    return [positions[name] for name in race_order(names, race["seed"])]


def has_coordinator(submission: Submission) -> bool:
    heartbeat = submission.folder.coordinator(submission.header.work)
    return bool(process := read_json(heartbeat)) and is_alive(process, heartbeat)


@dataclass(frozen=True)
class RaceState:
    """What workers and jobs read. It only repeats what follows from the attempts."""

    basis: list[int]  # the submission, and the size of the attempts files, that it follows from
    dropped: list[str] = field(default_factory=list)
    decided: bool = False  # or the instances ran out: no further run is needed
    disputed: bool = False  # then nobody is dropped

    @classmethod
    def stored(cls, submission: Submission) -> "RaceState | None":
        try:
            return cls(**read_json(submission.folder.dropped(submission.header.work)))
        except TypeError:
            return None

    @classmethod
    def now(
        cls, submission: Submission, results: Callable[[], "Results"], known: "RaceState | None"
    ) -> "RaceState":
        """Asks the judge, unless nothing has changed since `known`."""
        header = submission.header
        basis = [header.number, sum(submission.folder.attempt_files().values())]
        if known and known.basis == basis:
            return known
        if not basis[1]:
            return cls(basis)
        from abc_lab.analysis.race import standing
        from abc_lab.result_set import runs_of

        with warnings.catch_warnings(action="ignore", category=AbcLabWarning):
            found = standing(runs_of(results()), **(header.race or {}))
        return cls(basis, list(found.dropped), bool(found.over), found.disputed)

    def store(self, submission: Submission) -> None:
        write_json(submission.folder.dropped(submission.header.work), asdict(self))

    def spares(self, configuration: str) -> bool:
        return self.decided or configuration in self.dropped


@dataclass(frozen=True)
class RaceTerms:
    k: float = 2
    alpha: float = 0.05
    seed: int = 1

    def __post_init__(self) -> None:
        k, alpha, seed = self.k, self.alpha, self.seed
        if isinstance(k, bool) or not (isinstance(k, Real) and 1 <= k < math.inf):
            raise UsageError(f"The race's k is {k!r}. Give a number, 1 or more.")
        if not (isinstance(alpha, Real) and 0 < alpha < 1):
            raise UsageError(
                f"The race's alpha is {alpha!r}. Give a probability between 0 and 1, such as 0.05."
            )
        if isinstance(seed, bool) or not (isinstance(seed, Integral) and int(seed) >= 0):
            raise UsageError(f"The race's seed is {seed!r}. Give a whole number, 0 or more.")


def race_order(names: Iterable[str], seed: int) -> list[str]:
    """A random order that is the same in every release, whatever order the names come in.

    Adding or removing instances leaves the others in their order, so their runs stay useful.
    """

    def place(name: str) -> bytes:
        return hashlib.sha256(f"{seed}:{name}".encode(errors="surrogateescape")).digest()

    return sorted(names, key=place)
