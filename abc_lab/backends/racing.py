"""A live race: its terms, and who has dropped out. The statistics are in `analysis.race`."""

import hashlib
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from numbers import Integral, Real
from typing import Any

from abc_lab.backends.cluster import Cluster
from abc_lab.backends.protocol import Backend, start_detached
from abc_lab.definition import values
from abc_lab.errors import DefinitionError, UsageError, unknown_name
from abc_lab.store.files import is_alive, read_json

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


def start_coordinator(backend: Backend) -> None:
    paths, race = backend.paths, (str(backend.folder.root), str(backend.header.work))
    arguments = [sys.executable, "-P", "-m", "abc_lab.automation.coordinator", *race]
    if isinstance(backend, Cluster):
        backend.start_beside(arguments)
    else:
        start_detached([*arguments, "--detach"], paths.root, paths.coordinator_log)


def has_coordinator(backend: Backend) -> bool:
    heartbeat = backend.paths.coordinator
    return bool(process := read_json(heartbeat)) and is_alive(process, heartbeat)


@dataclass(frozen=True)
class RaceState:
    """What workers and jobs read. It only repeats what follows from the attempts."""

    inputs: list[int]  # the submission, and the size of the attempts files, that it follows from
    dropped: list[str] = field(default_factory=list)
    decided: bool = False  # or the instances ran out: no further run is needed
    disputed: bool = False  # then nobody is dropped
    winner: str | None = None  # None if the race is open, or too close to call

    @classmethod
    def stored(cls, backend: Backend) -> "RaceState | None":
        try:
            return cls(**read_json(backend.paths.dropped))
        except TypeError:
            return None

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
