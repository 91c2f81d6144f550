"""What the judge is given: an experiment folder, or another tool's file."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.definition.attributes import Columns, GroupBy, assign_groups, attributes_for
from abc_lab.definition.values import truth
from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note
from abc_lab.results.arrays import Mask
from abc_lab.store.parsing import Parser
from abc_lab.store.submissions import Submission
from abc_lab.wording import counted

if TYPE_CHECKING:
    from abc_lab.report.tables.table import Table

CLOCKS = {"wall": "wall_time", "cpu": "cpu_time"}
GOALS = ("minimize", "maximize")
LIMIT_OF = {"wall_time": "timeout", "cpu_time": "cpu_timeout"}


def _no_output(*asked: object) -> Any:
    raise UsageError(
        "These results hold no solver output, so this output builder has nothing to read. "
        "Use `time` or `memory`, or open the experiment folder."
    )


@dataclass(frozen=True)
class GivenValues:
    """Builder columns that cannot be computed again, indexed like the facts."""

    frame: pd.DataFrame
    aggregation: dict[str, str]
    further: bool = False  # whether they come after the default builder's, not in their place


@dataclass(frozen=True)
class Source:
    """`facts` is the run frame before it is judged: without time, limit, solved and wrong.

    A source may add these columns.

    - What a run needs in order to be solved: `needs_answer` or `needs_no_answer`; `needs_no_proof`,
      though it has a cost; `is_script`, in which each check counts.
    - What was found out: `model_holds` or `model_fault`, by our check; `is_certified`, if the
      `verify` that ran was meant for this answer; `is_unread`, as its log lost lines.
    - What a file states: `entered`, `wrong`, `disputed`, `checked`, and `solved` where `is_stated`.
    - `answer_value`, and the solver's `tolerance` and the user's `given_tolerance`; `has_plan`;
      `checks` and `costs`, as in docs/folder.md; `stopped` by the runner; and the runner's figures
      of interference.
    """

    name: str
    facts: pd.DataFrame
    timeout: float  # the limit on `clock`
    limits: dict[str, Any]
    path: Path | None = None
    clock: str = "wall_time"
    notes: list[Note] = field(default_factory=list)
    expected: dict[str, str] | None = None
    declared: dict[str, str] = field(default_factory=dict)  # what instances say of themselves
    maximize: bool = False  # for the instances that have no direction of their own
    timed: bool = True  # false for a sheet of costs alone
    prepares: bool = False  # whether the solver got a file made from the instance
    same_problem: bool = True  # whether all repetitions of an instance have one answer
    attributes: Columns = field(default_factory=dict)  # in the order of `instances`
    digests: dict[str, str] | None = None  # of each instance's content
    grouped_by: str = "group"
    options: dict[str, dict[str, Any]] = field(default_factory=dict)  # of a grid's configurations
    labels: dict[str, str] = field(default_factory=dict)  # new names as given, which may be Latex
    race: dict[str, Any] | None = None
    is_edited: bool = False  # whether it is read otherwise than its benchmark says
    aggregation: Any = None
    values: GivenValues | None = None
    table: "Table | None" = None  # for a source that has nothing but its aggregated table
    submission: Submission | None = None  # of a folder
    parts: tuple["Source", ...] = ()  # of several that were merged
    provenance: dict[str, Any] = field(default_factory=dict)
    # These take rows of `facts`.
    read_output: Callable[[int], tuple[str, str]] = _no_output
    read_files: Callable[[int], dict[str, bytes]] = lambda row: {}
    command: Callable[[int], str] = lambda row: ""
    error_reason: Callable[[int], str] = lambda row: "error"
    inputs: Callable[[int], list[str]] = lambda row: []
    verify_output: Callable[[int], str | None] = lambda row: None
    parse_logs: Callable[[Sequence[int], Mapping[str, Parser]], dict[str, list[Any]]] = _no_output
    # The facts, but for the runs' names, under another value of `answers`.
    read_answers: Callable[[object], pd.DataFrame] | None = None
    identities: Callable[[], pd.DataFrame] = pd.DataFrame  # `writer` and `line` of each attempt

    @property
    def instances(self) -> list[str]:
        return self.facts["instance"].cat.categories.tolist()

    def maximized(self) -> Mask:
        """By instance: whether a higher cost is better, by its attribute, its model, or for all."""
        names = self.facts["instance"].cat.categories
        higher = np.full(len(names), self.maximize)
        for goal in GOALS if self.declared else ():
            stating = [name for name, text in self.declared.items() if text == goal]
            higher[names.isin(stating)] = goal == "maximize"
        for at, cell in enumerate(self.attributes.get("maximize", ())):
            if cell:
                higher[at] = truth(f"The attribute maximize of {names[at]}", cell)
        return higher

    def with_answers(self, answers: object) -> "Source":
        if self.read_answers is None:
            raise UsageError(
                f"{self.name} holds no solver output, so `answers` has nothing to read. "
                "Its answers are those of the file; `columns` says which column has them."
            )
        kept = self.facts.filter(["instance", "group", "configuration", "repetition"])
        tolerance = self.facts.filter(["given_tolerance"])
        return self.edited(facts=kept.assign(**self.read_answers(answers)).assign(**tolerance))

    def with_clock(self, name: object) -> "Source":
        clock = CLOCKS.get(str(name).strip().lower())
        if clock is None:
            raise UsageError(unknown_name("clock", name, CLOCKS))
        if clock == self.clock:
            return self
        if lacking := (self.facts[clock].isna() & (self.facts["status"] == "ok")).sum():
            raise UsageError(
                f"{self.name} has no {clock} for {counted(lacking, 'run')}. Leave clock out."
            )
        return self.edited(clock=clock, timeout=limit_on(clock, self.limits))

    def with_attributes(self, given: object) -> "Source":
        columns, unmatched = attributes_for(given, self.instances)
        notes = [*self.notes, *(Note("attributes", text, brief="") for text in unmatched)]
        return self.edited(attributes=self.attributes | columns, notes=notes)

    def with_groups(self, group_by: GroupBy) -> "Source":
        group_of, groups = assign_groups(self.instances, group_by, self.attributes)
        by_instance = pd.Categorical(group_of, pd.Index(groups, dtype="str"))
        facts = self.facts.assign(group=by_instance.take(self.facts["instance"].cat.codes))
        is_named = group_by in ("size", "folder", "instance", *self.attributes)
        return self.edited(facts=facts, grouped_by=str(group_by) if is_named else "group")

    def with_names(self, names: Mapping[str, str]) -> "Source":
        column = self.facts["configuration"]
        new = {old: str(names.get(old, old)) for old in column.cat.categories}
        plain = pd.Index(list(new.values()), dtype="str")
        if plain.has_duplicates or not all(plain.str.strip()):
            taken = plain[plain.duplicated() | (plain.str.strip() == "")][0]
            raise UsageError(f"The name {taken!r} is empty or taken. Give each a name of its own.")
        labels = {new[old]: label for old, label in self.labels.items() if old not in names}
        labels |= {new[old]: name for old, name in names.items() if isinstance(name, str)}
        notes = [note.renamed({old: new[old] for old in names}) for note in self.notes]
        options = {new[old]: options for old, options in self.options.items() if old in new}
        facts = self.facts.assign(configuration=column.cat.rename_categories(plain))
        return self.edited(facts=facts, notes=notes, options=options, labels=labels)

    def edited(self, **changes: Any) -> "Source":
        return replace(self, is_edited=True, **changes)


def limit_on(clock: str, limits: Mapping[str, Any]) -> float:
    """The clock's own limit, else the other's."""
    return limits.get(LIMIT_OF[clock]) or limits.get("timeout") or limits["cpu_timeout"]
