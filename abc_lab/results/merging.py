"""Makes one source of several, whose logs stay where they are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition.attributes import Columns, match_keys
from abc_lab.errors import DefinitionError, UsageError, unknown_name
from abc_lab.notes import RUNS, Note, notes_on
from abc_lab.results.arrays import flag, in_order_of_appearance, note_on_instances, note_on_runs
from abc_lab.results.endings import exceeds
from abc_lab.results.importers import further_values, missing_runs
from abc_lab.results.judge import Runs
from abc_lab.results.source import LIMIT_OF, GivenValues, Source
from abc_lab.store.folder import ANSWERS, STATUSES
from abc_lab.store.parsing import Parser
from abc_lab.wording import counted, listed, quoted

DUPLICATES = ("first", "last", "repetitions", "apart")

_PAIR = ["instance", "configuration"]
_RUN = [*_PAIR, "repetition"]
_OTHER_LIMITS = {"memory_limit": "memory limits", "cpus": "numbers of CPUs"}
# These follow from the judgement, which other sources may change.
_JUDGED_VALUES = r"time|timeouts|solved|par[0-9.]+"
# What a source can be asked of a run, and the reply for one that no source has.
_OF_NO_RUN: dict[str, Any] = {"read_output": ("", ""), "read_files": {}, "inputs": []}
_OF_NO_RUN |= {"command": "", "error_reason": "", "verify_output": None}


def merge(given: Mapping[str, Runs], duplicates: str | None = None) -> Source:
    """`given` is by label, in order. `duplicates` decides on a run that two of them have."""
    if duplicates is not None and duplicates not in DUPLICATES:
        raise UsageError("duplicates: " + unknown_name("choice", duplicates, DUPLICATES))
    for runs in given.values():
        runs.single("Merging needs")
    notes: list[Note] = []
    parts = _matched(given, notes)
    if duplicates == "apart":
        parts = list(_set_apart(parts))
    rows = _rows(parts, duplicates, notes)
    _refuse_strangers(parts)
    timed = [part for part in parts if part.runs.timed] or parts
    clock, timeout = _clock_and_limit(timed, notes)
    merged = _Merged(parts, rows, clock, timeout)
    facts = merged.facts([part.source for part in parts])
    notes += _notes_on_gaps(parts, facts, rows)
    sources = tuple(part.source for part in parts)
    values = merged.values(facts.index)
    readers: dict[str, Any] = {name: partial(merged.ask, name) for name in _OF_NO_RUN}

    def by_instance(of: Callable[[Source], Mapping[str, str] | None]) -> dict[str, str]:
        return {name: text for part in parts[::-1] for name, text in part.of(of(part.source))}

    return Source(
        name=" + ".join(given),
        facts=facts,
        timeout=timeout,
        limits=_limits(timed, notes) | {LIMIT_OF[clock]: timeout},
        clock=clock,
        expected=_expected(parts, notes) or None,
        notes=[*(note for part in parts for note in part.notes()), *notes],
        declared=by_instance(lambda source: source.declared),
        digests=by_instance(lambda source: source.digests) or None,
        maximize=any(source.maximize for source in sources),
        timed=all(source.timed for source in sources),
        prepares=any(source.prepares for source in sources),
        same_problem=all(source.same_problem for source in sources),
        attributes=_attributes(parts, facts["instance"].cat.categories.tolist()),
        grouped_by=sources[0].grouped_by if len({s.grouped_by for s in sources}) == 1 else "group",
        options={name: each for part in parts[::-1] for name, each in part.runs.options.items()},
        labels={name: each for source in sources for name, each in source.labels.items()},
        values=values,
        aggregation=values and values.aggregation,
        race=next((source.race for source in sources if source.race), None),
        parts=sources,
        provenance={p.label: p.source.provenance for p in parts if p.source.provenance},
        **readers,
        parse_logs=merged.parse_logs,
        read_answers=merged.read_answers if any(s.read_answers for s in sources) else None,
    )


@dataclass(frozen=True)
class _Part:
    label: str
    runs: Runs
    names: dict[str, str]  # from its instances to the merged ones

    @property
    def source(self) -> Source:
        return self.runs.source

    def of(self, by_instance: Mapping[str, Any] | None) -> Iterator[tuple[str, Any]]:
        """The entries under the merged names."""
        entries = (by_instance or {}).items()
        return ((self.names[name], each) for name, each in entries if each and name in self.names)

    def run_names(self) -> pd.DataFrame:
        frame = self.runs.frame[self.runs.frame["entered"]]
        return frame[[*_RUN, "status"]].assign(
            instance=frame["instance"].cat.rename_categories(self.names).astype("str"),
            configuration=frame["configuration"].astype("str"),
            row=frame.index,
        )

    def notes(self) -> Iterator[Note]:
        for note in notes_on(self.source.notes, self.runs.configurations):
            brief = note.brief and f"{self.label}: {note.brief}"
            yield replace(note, wording=f"{self.label}: {note.wording}", brief=brief)


def _matched(given: Mapping[str, Runs], notes: list[Note]) -> list[_Part]:
    """Match each source's instances with those before it: by content if stored, else by name."""
    known: dict[str, str] = {}  # the merged instances, with their digests or ""
    parts = []
    for label, runs in given.items():
        digests = runs.source.digests or {}
        own = {name: digests.get(name, "") for name in runs.frame["instance"].cat.categories}
        names = _match(own, known)
        if moved := [name for name, merged in names.items() if name != merged]:
            how = "content" if own[moved[0]] and known[names[moved[0]]] else "the end of the name"
            example = f"{quoted(moved[0])} is {quoted(names[moved[0]])}"
            wording = f"{label}: {counted(len(moved), 'instance')} matched by {how}, as {example}."
            notes.append(Note("matched", wording, brief=""))
        namesakes = [name for name in own if name not in names and name in known]
        more = " kept apart, as an earlier source has other content under the same name"
        for note in note_on_instances(namesakes, "other content", "{}", more):
            notes.append(Note(note.kind, f"{label}: {note.wording}"))
        for name, digest in own.items():
            merged = names.setdefault(name, f"{name} ({label})" if name in known else name)
            known[merged] = known.get(merged) or digest
        parts.append(_Part(label, runs, names))
    return parts


def _match(own: dict[str, str], known: dict[str, str]) -> dict[str, str]:
    def may_be_one(name: str, other: str) -> bool:
        return not (own[name] and known[other]) or own[name] == known[other]

    names = {name: name for name in own if name in known and may_be_one(name, name)}
    by_digest: dict[str, list[str]] = {}
    for other, digest in known.items():
        if digest and other not in names:
            by_digest.setdefault(digest, []).append(other)
    for name, digest in own.items():
        if name not in names and (alike := by_digest.get(digest)):
            # Equal files may be different instances, as beside different domains.
            file = name.rpartition("/")[2]
            namesakes = [other for other in alike if other.rpartition("/")[2] == file]
            names[name] = (namesakes or alike)[0]
            alike.remove(names[name])
    # A sheet often leaves out folders and suffixes. What is ambiguous stays unmatched.
    for own_is_short in (True, False):
        taken = set(names.values())
        left, free = [n for n in own if n not in names], [n for n in known if n not in taken]
        with suppress(DefinitionError):
            short, long = (left, free) if own_is_short else (free, left)
            pairs = match_keys(short, long, "").items()
            pairs_by_own = [pair[::-1] if own_is_short else pair for pair in pairs]
            names |= {name: other for name, other in pairs_by_own if may_be_one(name, other)}
    return names


def _set_apart(parts: list[_Part]) -> Iterator[_Part]:
    names = [name for part in parts for name in part.runs.configurations]
    for part in parts:
        new = {n: f"{n} ({part.label})" for n in part.runs.configurations if names.count(n) > 1}
        yield replace(part, runs=part.runs.renamed(new))


def _rows(parts: list[_Part], duplicates: str | None, notes: list[Note]) -> pd.DataFrame:
    """The runs to keep, each with its `part` and its `row` there."""
    named = [part.run_names().assign(part=at) for at, part in enumerate(parts)]
    rows = pd.concat(named, ignore_index=True)
    made = rows[rows["status"] != "pending"]
    twice = made.duplicated(_RUN)
    if twice.any() and duplicates is None:
        run = made[twice].iloc[0]
        first = made.loc[(made[_RUN] == run[_RUN]).all(axis=1), "part"].iloc[0]
        raise UsageError(
            f"{counted(int(twice.sum()), 'run')} are in more than one source, such as "
            f"{quoted(run['instance'])} under {quoted(run['configuration'])} in "
            f"{parts[first].label} and {parts[run['part']].label}. Say what they are with "
            "`duplicates`: 'apart' makes a configuration of each source's, 'repetitions' takes "
            "all as repetitions, and 'first' or 'last' keeps that source's run."
        )
    if twice.any():
        repeats = duplicates == "repetitions"
        kept = "all count as repetitions" if repeats else f"the {duplicates} counts"
        counts = made["configuration"][twice].value_counts(sort=False).to_dict()
        notes.append(Note("duplicates", f"Of {RUNS} that several sources have, {kept}.", counts))
    if duplicates != "repetitions":
        made = made.drop_duplicates(_RUN, keep="last" if duplicates == "last" else "first")
    # A run that one source awaits may have been made in another.
    rows = pd.concat([made, rows[rows["status"] == "pending"]])
    rows = rows[(rows["status"] != "pending") | ~rows.duplicated(_RUN)].sort_index()
    if duplicates == "repetitions":
        rows["repetition"] = rows.groupby(_PAIR, sort=False).cumcount() + 1
    return rows.reset_index(drop=True)


def _refuse_strangers(parts: list[_Part]) -> None:
    for part in parts:
        others = [each for each in parts if each is not part]
        instances = {name for each in others for name in each.names.values()}
        configurations = {name for each in others for name in each.runs.configurations}
        meets = instances.intersection(part.names.values())
        if others and not meets and configurations.isdisjoint(part.runs.configurations):
            raise UsageError(
                f"{part.label} shares no instance and no configuration with the other sources: it "
                f"has {listed(list(part.names))}, and they have {listed(sorted(instances))}. Give "
                "the instances the same names, or the same content."
            )


def _clock_and_limit(parts: list[_Part], notes: list[Note]) -> tuple[str, float]:
    clocks = {part.runs.clock: part.label for part in parts}
    if len(clocks) > 1:
        raise UsageError(
            f"{clocks['wall_time']} is timed in wall time and {clocks['cpu_time']} in CPU time. "
            "Choose one for all with clock='wall' or clock='cpu'."
        )
    lowest = min(part.runs.timeout for part in parts)
    if any(part.source.timeout > lowest for part in parts):
        had = ", ".join(f"{part.source.timeout:g} s in {part.label}" for part in parts)
        wording = f"The runs had {had}. All are read under {lowest:g} s."
        notes.append(Note("limits differ", wording))
    return parts[0].runs.clock, lowest


def _limits(parts: list[_Part], notes: list[Note]) -> dict[str, Any]:
    """The lowest limit on each clock, and the other limits that all share."""
    limits: dict[str, Any] = {}
    for name in LIMIT_OF.values():
        limits[name] = min(filter(None, (p.runs.limits.get(name) for p in parts)), default=None)
    for name, what in _OTHER_LIMITS.items():
        stated = {p.label: p.runs.limits[name] for p in parts if name in p.runs.limits}
        differ = len(set(map(str, stated.values()))) > 1
        limits[name] = None if differ or len(stated) < len(parts) else stated[parts[0].label]
        if differ:
            each = ", ".join(f"{limit or 'none'} in {label}" for label, limit in stated.items())
            notes.append(Note("limits differ", f"The sources' {what} differ: {each}."))
    unknown = [p.label for p in parts if p.runs.timed and p.runs.frame["cpu_model"].isna().all()]
    if unknown:
        wording = f"The CPU is not stated in {', '.join(unknown)}, so times may not be comparable."
        notes.append(Note("cpu models", wording))
    return limits


def _notes_on_gaps(parts: list[_Part], facts: pd.DataFrame, rows: pd.DataFrame) -> Iterator[Note]:
    sources = rows.groupby("configuration", sort=False)["part"].unique()
    for name, numbers in sources.items():
        if len(numbers) > 1:
            labels = " and ".join(parts[number].label for number in numbers)
            wording = f"{quoted(name)} joins the runs of that name in {labels}."
            yield Note("joined", wording, {str(name): 0}, brief="")
    absent = ~facts["entered"]
    instances = facts["instance"][absent].unique()
    some = f"{counted(len(instances), 'instance')} ({listed(instances)})"
    finding = f"Not every configuration ran on {some}: the sources lack {RUNS}"
    yield from note_on_runs(facts, absent, "unmatched", finding)


def _expected(parts: list[_Part], notes: list[Note]) -> dict[str, str]:
    said: dict[str, set[str]] = {}
    for part in parts:
        for name, answer in part.of(part.source.expected):
            said.setdefault(name, set()).update({answer} - {"unknown"})
    for answers in said.values():
        if len(answers) > 1 and "unsat" not in answers:
            answers.discard("sat")  # A cost says more.
    if disputed := [name for name, answers in said.items() if len(answers) > 1]:
        wording = f"The sources expect different answers on {listed(disputed)}, so none is checked."
        notes.append(Note("unchecked", wording))
    return {name: min(answers) for name, answers in said.items() if len(answers) == 1}


def _attributes(parts: list[_Part], instances: list[str]) -> Columns:
    cells: dict[str, dict[str, str]] = {}
    for part in parts[::-1]:
        for column, own in part.source.attributes.items():
            by_instance = dict(zip(part.source.instances, own, strict=True))
            cells.setdefault(column, {}).update(part.of(by_instance))
    return {column: [own.get(name) for name in instances] for column, own in cells.items()}


@dataclass(frozen=True)
class _Merged:
    """Leads from a merged row to its source. Rows past `rows` are the runs that nobody entered."""

    parts: list[_Part]
    rows: pd.DataFrame
    clock: str
    timeout: float

    def facts(self, sources: Sequence[Source]) -> pd.DataFrame:
        pieces = [self._piece(at, source) for at, source in enumerate(sources)]
        flags = {name for piece in pieces for name in piece.select_dtypes(bool)}
        texts = {name for piece in pieces for name in piece.select_dtypes("category")}
        plain = [piece.astype(dict.fromkeys(texts & {*piece}, "str")) for piece in pieces]
        facts = pd.concat(plain).sort_index().assign(**self.rows[_RUN], entered=True)
        for kind in _PAIR:
            facts[kind] = pd.Categorical(facts[kind], self._names(kind))
        facts = pd.concat([facts, missing_runs(facts)], ignore_index=True)
        facts["group"] = self._groups(facts)
        fixed = {"status": STATUSES, "answer": ANSWERS}
        for name in texts - {*_PAIR, "group", *fixed}:
            facts[name] = in_order_of_appearance(facts[name])
        facts = facts.astype({name: pd.CategoricalDtype(each) for name, each in fixed.items()})
        return facts.assign(**{name: flag(facts, name) for name in {*flags, "entered"}})

    def _piece(self, at: int, source: Source) -> pd.DataFrame:
        """Nothing is judged here. What a file states is marked, so that it can stand."""
        facts, runs = source.facts, self.parts[at].runs
        longer = runs.timed and source.timeout > self.timeout
        cut = facts["cut"] | (exceeds(facts[self.clock], self.timeout) & longer)
        is_stated = flag(facts, "is_stated", "solved" in facts)
        facts = facts.assign(solved=flag(facts, "solved"), is_stated=is_stated, cut=cut)
        if source.read_answers is None:  # a file without verdicts tells success by its statuses
            facts["needs_no_answer"] = bool(facts["answer"].isna().all())
        own = self.rows[self.rows["part"] == at]
        return facts.loc[own["row"]].set_axis(own.index)

    def _names(self, kind: str) -> pd.Index:
        """The merged instances, configurations or groups, in the order of their sources."""
        names = [(p, name) for p in self.parts for name in p.runs.frame[kind].cat.categories]
        merged = [part.names[name] if kind == "instance" else name for part, name in names]
        return pd.Index(merged, dtype="str").unique()

    def _groups(self, facts: pd.DataFrame) -> pd.Categorical:
        """An instance is in the group that its first source gives it."""
        group_of: dict[str, str] = {}
        for part in self.parts[::-1]:
            pairs = part.runs.frame[["instance", "group"]].drop_duplicates().to_numpy()
            group_of.update(part.of(dict(pairs)))
        groups = pd.Categorical(self._names("instance").map(group_of), self._names("group"))
        return groups.remove_unused_categories().take(facts["instance"].cat.codes)

    def values(self, index: pd.Index) -> GivenValues | None:
        """The columns that files bring. Those of a folder are built from its logs."""
        pieces = []
        for at, part in enumerate(self.parts):
            if part.source.values:
                own = self.rows[self.rows["part"] == at]
                frame = part.source.values.frame.loc[own["row"]].set_axis(own.index)
                pieces.append(frame.loc[:, ~frame.columns.str.fullmatch(_JUDGED_VALUES)])
        if not any(len(piece.columns) for piece in pieces):
            return None
        frame = pd.concat(pieces).reindex(index)
        if not any(part.runs.timed for part in self.parts):
            return GivenValues(frame, self.parts[0].source.aggregation)
        return further_values(frame)

    def ask(self, what: str, row: int) -> Any:
        if row >= len(self.rows):
            return _OF_NO_RUN[what]
        source = self.parts[self.rows["part"].iat[row]].source
        return getattr(source, what)(int(self.rows["row"].iat[row]))

    def parse_logs(self, rows: Sequence[int], by: Mapping[str, Parser]) -> dict[str, list[Any]]:
        wanted = self.rows.take(np.asarray(rows, int)).reset_index(drop=True)
        parsed: dict[str, list[Any]] = {name: [None] * len(wanted) for name in by}
        for at, own in wanted.groupby("part"):
            found = self.parts[at].source.parse_logs(own["row"].tolist(), by)
            for name, cells in found.items():
                for position, cell in zip(own.index, cells, strict=True):
                    parsed.setdefault(name, [None] * len(wanted))[position] = cell
        return parsed

    def read_answers(self, answers: object) -> pd.DataFrame:
        """A source without logs keeps its answers."""
        sources = [part.source for part in self.parts]
        facts = self.facts([s.with_answers(answers) if s.read_answers else s for s in sources])
        return facts.drop(columns=[*_RUN, "group"])
