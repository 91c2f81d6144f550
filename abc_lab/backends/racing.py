"""A live race: its terms, and who has dropped out. The statistics are in `analysis.race`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from abc_lab.definition import values
from abc_lab.errors import AbcLabWarning, DefinitionError, unknown_name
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
    from abc_lab.analysis.race_order import RaceTerms

    terms = given if isinstance(given, Mapping) else {}
    if unknown := [name for name in terms if name not in _TERMS]:
        raise DefinitionError(unknown_name("term of a race", unknown[0], _TERMS))
    numbers: dict[str, Any] = {name: values.number(name, terms[name]) for name in terms}
    return asdict(RaceTerms(**numbers))


def instance_order(names: list[str], race: dict[str, Any] | None) -> list[int] | None:
    if not race:
        return None
    from abc_lab.analysis.race_order import race_order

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
