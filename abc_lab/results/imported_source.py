"""Brings results from a file into the shape of an experiment's."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd

from abc_lab.definition.answer_presets import PRESETS
from abc_lab.definition.groups import assign_groups, describe_groups, first_hash, size_of
from abc_lab.notes import Note
from abc_lab.results.arrays import flag
from abc_lab.results.importers.imported import JUST_AFTER, Imported
from abc_lab.results.limits import exceeds
from abc_lab.results.source import LIMIT_OF, GivenValues, Source
from abc_lab.store.outcome import ANSWERS, STATUSES

_NUMBERS = ("wall_time", "cpu_time", "memory", "exit_code", "signal", "stdout_lines", "verified")
_TEXTS = ("host", "cpu_model", "objective")
_PAIR = ("instance", "configuration")
# The share of the missing runs that divisions must account for.
_EXPLAINED = 0.9
_MIP_SOLVERS = ("gurobi", "cplex", "xpress", "copt", "scip", "glpk")
_MOST_SIZES = 100


def imported_source(imported: Imported, path: Path | None) -> Source:
    given = imported.runs.reset_index(drop=True)
    for name in ("instance", "configuration"):
        given[name] = in_order_of_appearance(given[name])
    facts = pd.concat([given, missing_runs(given)], ignore_index=True)
    notes = [Note("file", note) for note in imported.notes]
    notes += [Note("layout", imported.reading, brief="")] if imported.reading else []
    _mark_not_entered(facts, len(given), notes)
    names, groups = facts["instance"].cat.categories.tolist(), _groups(facts, imported.by_size)
    facts["group"] = groups.take(facts["instance"].cat.codes)
    facts["repetition"] = facts["repetition"].astype(np.int64)
    facts["status"] = facts["status"].astype(pd.CategoricalDtype(STATUSES))
    for name in _NUMBERS:
        facts[name] = facts[name].astype(float) if name in facts else np.nan
    for name in (*_TEXTS, "answer"):
        facts[name] = in_order_of_appearance(facts.get(name, pd.Series(None, facts.index, "str")))
    facts["answer"] = facts["answer"].cat.set_categories(ANSWERS)
    if "tolerance" not in facts and len(facts["objective"].cat.categories):
        facts["tolerance"] = _tolerance(facts)
    facts["cut"] = _beyond_limit(facts, imported)
    facts = facts.drop(columns=["limit", "division", "missing", "absent"], errors="ignore")
    values = None
    if imported.values is not None:
        frame = imported.values.reset_index(drop=True).reindex(facts.index)
        values = GivenValues(frame, imported.aggregation or {}, imported.further)
    return Source(
        name=imported.name,
        facts=facts,
        timeout=imported.timeout,
        limits={**(imported.limits or {}), LIMIT_OF[imported.clock]: imported.timeout},
        path=path,
        clock=imported.clock,
        notes=notes,
        expected=imported.expected,
        declared=dict.fromkeys(facts["instance"][flag(facts, "maximize")].unique(), "maximize"),
        timed=imported.timed,
        race=imported.race,
        grouped_by=describe_groups(names, groups.categories, groups.codes, {})
        if names
        else "group",
        values=values,
        aggregation=imported.aggregation,
        error_reason=lambda row: str(facts.get("source_status", facts["status"])[row]),
    )


def _tolerance(facts: pd.DataFrame) -> np.ndarray:
    """By run. MIP solvers, known by name or by fractional costs, prove an optimum up to a gap."""
    mip, names = PRESETS["mip"], facts["configuration"].cat
    is_mip = names.categories.str.match(
        "|".join((*mip.programs.split(), *_MIP_SOLVERS)), case=False
    )
    is_mip |= facts["objective"].cat.categories.str.contains(".", regex=False).any()
    return np.where(is_mip[names.codes], mip.costs[0].tolerance, 0)


def _beyond_limit(facts: pd.DataFrame, imported: Imported) -> pd.Series:
    """The runs that had more time than the file's limit, and used it."""
    had = facts.get("limit", pd.Series(np.nan, facts.index))
    seconds, unstated = facts[imported.clock], had.isna() & (facts["status"] == "ok")
    # Optimisers report their last cost just after the limit. If none is later, it was theirs.
    unstated &= seconds[unstated].max() > JUST_AFTER * imported.timeout
    return ((had > imported.timeout) | unstated) & exceeds(seconds, imported.timeout)


def in_order_of_appearance(column: pd.Series) -> pd.Categorical:
    codes, names = pd.factorize(column)
    return pd.Categorical.from_codes(codes, pd.Index(names.astype(object), dtype="str"))


def missing_runs(runs: pd.DataFrame) -> pd.DataFrame:
    """A pending run for each instance that a configuration lacks, so that none goes unnoticed."""
    instances, configurations = runs["instance"].cat, runs["configuration"].cat
    present = np.zeros((len(instances.categories), len(configurations.categories)), bool)
    present[instances.codes, configurations.codes] = True
    instance, configuration = np.nonzero(~present)
    return pd.DataFrame(
        {
            "instance": pd.Categorical.from_codes(instance, instances.categories),
            "configuration": pd.Categorical.from_codes(configuration, configurations.categories),
            "repetition": 1,
            "status": "pending",
        }
    )


def _mark_not_entered(facts: pd.DataFrame, given: int, notes: list[Note]) -> None:
    """A configuration that has no run in a whole division did not enter it. Other gaps pend."""
    absent = flag(facts, "absent").copy()
    missing = flag(facts, "missing") | absent
    missing[given:] = True
    if not missing.any():
        return
    present = np.zeros([len(facts[kind].cat.categories) for kind in _PAIR], bool)
    instance, configuration = (facts[kind].cat.codes.to_numpy() for kind in _PAIR)
    present[instance[~missing], configuration[~missing]] = True
    for divisions in _possible_divisions(facts, present):
        stayed_out = _stayed_out(present, divisions)
        if stayed_out.sum() >= _EXPLAINED * (~present).sum() > 0:
            absent |= stayed_out[instance, configuration]
            facts["group"] = facts.get("group", divisions.to_numpy()[instance])
            break
    if absent.any():
        facts["entered"] = ~absent
        wording = (
            "Not every configuration entered every group. Each is judged on the instances that it "
            "entered, and compared only with those that it met."
        )
        notes.append(Note("divisions", wording))


def _possible_divisions(facts: pd.DataFrame, present: np.ndarray) -> Iterator[pd.Series]:
    """By instance: a column's divisions, then ever deeper folders, then who took part."""
    for column in facts.columns.intersection(["group", "division"]):
        yield facts[column].groupby(facts["instance"], observed=False).first().fillna("")
    folders = [name.split("/")[:-1] for name in facts["instance"].cat.categories]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    for depth in range(shared + 1, max(map(len, folders)) + 1):
        yield pd.Series(["/".join(each[shared:depth]) or "." for each in folders])
    if not present.all(axis=1).any():
        entrants = pd.factorize(pd.Series([row.tobytes() for row in present]))[0]
        yield "division " + pd.Series(entrants + 1).astype(str)


def _stayed_out(present: np.ndarray, divisions: pd.Series) -> np.ndarray:
    codes = pd.factorize(divisions)[0]
    stayed_out = ~pd.DataFrame(present).groupby(codes).transform("any").to_numpy()
    # One instance that lacks a run shows no division, unless none is complete.
    if present.all(axis=1).any():
        stayed_out &= (np.bincount(codes) > 1)[codes, np.newaxis]
    return stayed_out


def _groups(facts: pd.DataFrame, by_size: bool) -> pd.Categorical:
    """By instance."""
    names = facts["instance"].cat.categories
    if "group" in facts:
        given = facts["group"].astype("str").groupby(facts["instance"], observed=False).first()
        return in_order_of_appearance(given.fillna(names.to_series()))
    listed = names.tolist()
    group_of, groups = assign_groups(listed, "size" if by_size or _have_sizes(listed) else None)
    return pd.Categorical(group_of, pd.Index(groups, dtype="str"))


def _have_sizes(names: list[str]) -> bool:
    """Whether the first number in each name is a size, and no serial number, year or chance."""
    if len({*map(size_of, names[:2000])}) > _MOST_SIZES:  # before all are looked at
        return False
    sizes = Counter(map(size_of, names))
    numbers = [float(size) for size in sizes if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", size)]
    if first_hash(names) or len(sizes) > _MOST_SIZES or 0 < len(numbers) < len(sizes):
        return False
    # Sizes grow by more than a tenth, and in one family of names or alike in several.
    families = {re.split("[0-9]", name.rpartition("/")[2])[0] for name in names}
    grow = len(numbers) < 2 or max(numbers) - min(numbers) > abs(min(numbers)) / 10
    return not numbers or (grow and (len(families) == 1 or min(sizes.values()) > 1))
