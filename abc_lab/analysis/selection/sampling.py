"""The stratified draw of SMT-COMP 2007.

The order of the draws is part of the result: a published seed must keep its meaning.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.analysis.selection.generator import Generator
from abc_lab.analysis.selection.metadata import SHARED_CATEGORIES, UNCATEGORISED
from abc_lab.analysis.selection.rules import Rules
from abc_lab.errors import DefinitionError, UsageError, unknown_name
from abc_lab.wording import counted

POOLS = (*SHARED_CATEGORIES, UNCATEGORISED)
ONLY_DIVISION = "all"
NO_DIVISION = "(no division)"

Rows = NDArray[np.intp]
GROUPINGS = ("division", "family")


@dataclass(frozen=True)
class Transfer:
    """Slots that a category or cell could not fill. Nobody could, if `target` is None."""

    source: str
    target: str | None
    slots: int
    reason: str


def wanted_quotas(size: int, shares: Mapping[str, float]) -> dict[str, int]:
    quotas = {name: size * Fraction(str(share)) // 100 for name, share in shares.items()}
    quotas["industrial"] += size - sum(quotas.values())
    return {**quotas, UNCATEGORISED: 0}


def settle_quotas(
    wanted: Mapping[str, int], available: Mapping[str, int]
) -> tuple[dict[str, int], list[Transfer]]:
    """Pass on the slots that a category cannot fill, in the competition's order."""
    quotas = dict(wanted)
    transfers = []

    def pass_on(source: str, target: str | None) -> None:
        shortfall = quotas[source] - available[source]
        if shortfall > 0:
            reason = shortage(available[source], quotas[source])
            transfers.append(Transfer(source, target, shortfall, reason))
            quotas[source] -= shortfall
            if target:
                quotas[target] += shortfall

    pass_on("random", "industrial")
    pass_on("crafted", "industrial")
    # A category with nothing to spare would only hand the slots on, so it is passed over.
    holder = "industrial"
    for heir in ("crafted", "random", UNCATEGORISED):
        if available[heir] > quotas[heir] and quotas[holder] > available[holder]:
            pass_on(holder, heir)
            holder = heir
    pass_on(holder, None)
    return quotas, transfers


def allocate(slots: int, sizes: Sequence[int], generator: Generator) -> list[int]:
    """Share slots evenly among cells; lots decide which cells get the odd ones."""
    if sum(sizes) <= slots:
        return list(sizes)

    def total(level: int) -> int:
        return sum(min(size, level) for size in sizes)

    level = bisect_right(range(max(sizes) + 1), slots, key=total) - 1
    shares = [min(size, level) for size in sizes]
    larger = [cell for cell, size in enumerate(sizes) if size > level]
    for position in generator.draw(slots - total(level), len(larger)):
        shares[larger[position]] += 1
    return shares


def shortage(available: int, slots: int) -> str:
    count = f"only {available}" if available else "none"
    return f"{count} available for {counted(slots, 'slot')}"


@dataclass(frozen=True)
class Pool:
    """One category of a division. The lists have an entry per cell."""

    wanted: int
    available: list[int]
    selected: list[int]


@dataclass(frozen=True)
class Division:
    """What became of one division. Rows are positions in the metadata."""

    name: str
    listed: int
    checks: Rows
    unknown: Rows
    over_cap: Rows
    drawn: Rows
    pools: dict[str, Pool]
    transfers: list[Transfer]


@dataclass(frozen=True)
class Draw:
    cells: pd.Categorical
    divisions: list[Division]

    @property
    def selected(self) -> Rows:
        return np.concatenate([rows for d in self.divisions for rows in (d.checks, d.drawn)])


def draw_sample(metadata: pd.DataFrame, rules: Rules) -> Draw:
    """Select from checked metadata."""
    sampler = _Sampler(metadata, rules)
    codes, names = pd.factorize(division_names(metadata))
    groups = _split(np.arange(len(metadata)), codes)
    divisions = [sampler.division(name, rows) for name, rows in zip(names, groups, strict=True)]
    return Draw(sampler.cells, divisions)


def division_names(metadata: pd.DataFrame) -> pd.Series:
    division = metadata["division"]
    return division.fillna(NO_DIVISION if division.notna().any() else ONLY_DIVISION)


class _Sampler:
    def __init__(self, metadata: pd.DataFrame, rules: Rules) -> None:
        self.rules = rules
        self.generator = Generator(rules.seed)
        self.quotas = wanted_quotas(rules.size, rules.shares)
        self.is_check = (metadata["category"] == "check").to_numpy()
        # A collection that states no status at all is not one whose statuses are all unknown.
        keep_unknown = rules.keep_unknown or metadata["status"].isna().all()
        has_status = metadata["status"].isin(["sat", "unsat"]).to_numpy()
        self.is_eligible = ~self.is_check & (has_status | keep_unknown)
        self.cells = _cells(metadata, self.is_eligible, rules.easy_threshold)
        self.cell = self.cells.codes
        self.pool = pd.Index(POOLS).get_indexer(metadata["category"].fillna(UNCATEGORISED))
        self.family = pd.factorize(metadata["family"])[0]

    def division(self, name: str, rows: Rows) -> Division:
        eligible = rows[self.is_eligible[rows]]
        over_cap = self._over_cap(rows)
        left = eligible[~np.isin(eligible, over_cap)]
        members = {pool: left[self.pool[left] == code] for code, pool in enumerate(POOLS)}
        wanted = self.quotas
        if 0 < len(left) == len(members[UNCATEGORISED]):
            wanted = {**dict.fromkeys(POOLS, 0), UNCATEGORISED: self.rules.size}
        quotas, transfers = settle_quotas(wanted, {pool: len(members[pool]) for pool in POOLS})
        pools = {}
        drawn = [rows[:0]]
        for pool in POOLS:
            cells = self._by_cell(members[pool])
            sizes = [len(cell) for cell in cells]
            slots = allocate(quotas[pool], sizes, self.generator)
            pools[pool] = Pool(wanted[pool], sizes, slots)
            for cell, count in zip(cells, slots, strict=True):
                drawn.append(cell[self.generator.draw(count, len(cell))])
        return Division(
            name=name,
            listed=len(rows),
            checks=rows[self.is_check[rows]],
            unknown=rows[~self.is_check[rows] & ~self.is_eligible[rows]],
            over_cap=over_cap,
            drawn=np.concatenate(drawn),
            pools=pools,
            transfers=transfers,
        )

    def _over_cap(self, rows: Rows) -> Rows:
        cap = self.rules.family_cap
        deleted = [rows[:0]]
        in_a_family = rows[self.family[rows] >= 0]
        order = pd.factorize(self.family[in_a_family])[0]
        for family in _split(in_a_family, order):
            if cap is None or len(family) <= cap:
                continue
            cells = self._by_cell(family[self.is_eligible[family]])
            slots = allocate(cap, [len(cell) for cell in cells], self.generator)
            for cell, kept in zip(cells, slots, strict=True):
                # The competition's program counts these positions from the end.
                deleted.append(cell[::-1][self.generator.draw(len(cell) - kept, len(cell))])
        return np.sort(np.concatenate(deleted))

    def _by_cell(self, rows: Rows) -> list[Rows]:
        codes = self.cell[rows]
        return [rows[codes == code] for code in range(len(self.cells.categories))]


def _split(rows: Rows, codes: Rows) -> Iterator[Rows]:
    """The rows with code 0, then those with code 1 and so on, each in their given order."""
    ordered = rows[np.argsort(codes, kind="stable")]
    start = 0
    for end in np.cumsum(np.bincount(codes)).tolist():
        yield ordered[start:end]
        start = end


def _cells(
    metadata: pd.DataFrame, eligible: NDArray[np.bool_], easy_threshold: float
) -> pd.Categorical:
    """The competition's four cells, with more for gaps, and fewer for facts that nobody has."""
    difficulty = metadata["difficulty"].to_numpy()
    level = np.where(np.isnan(difficulty), 2, difficulty > easy_threshold)
    status = pd.Index(["sat", "unsat", "unknown"]).get_indexer(metadata["status"].fillna("unknown"))
    levels = _axis(level[eligible], ["easy", "hard", "unrated"])
    statuses = _axis(status[eligible], ["sat", "unsat", "unknown"])
    names = ["-".join(filter(None, (a, b))) or "any" for b in statuses for a in levels]
    # An axis with one label has only gaps, whose code 2 then wraps to 0.
    codes = status % len(statuses) * len(levels) + level % len(levels)
    return pd.Categorical.from_codes(np.where(eligible, codes, -1), names)


def _axis(codes: Rows, labels: list[str]) -> list[str]:
    gaps = codes == 2
    if not gaps.any():
        return labels[:2]
    return [""] if gaps.all() else labels


def checked_grouping(group_by: str | None, metadata: pd.DataFrame) -> str:
    if group_by is None:
        return "division" if metadata["division"].notna().any() else "family"
    if group_by not in GROUPINGS:
        raise UsageError("group_by: " + unknown_name("grouping", group_by, GROUPINGS))
    return group_by


def instance_groups(metadata: pd.DataFrame, selected: Rows, group_by: str) -> dict[str, list[str]]:
    if not len(selected):
        raise DefinitionError(
            "The selection is empty, because every instance has an unknown status. Fill the "
            "statuses from a pilot, or select with keep_unknown=True."
        )
    labels = division_names(metadata)
    if group_by == "family":
        # Families of two divisions may share a name.
        prefix = labels + "/" if labels.nunique() > 1 else ""
        labels = (prefix + metadata["family"]).fillna(labels)
    rows = np.sort(selected)
    groups: dict[str, list[str]] = {label: [] for label in labels.unique()}
    for label, path in zip(labels.iloc[rows], selected_paths(metadata.iloc[rows]), strict=True):
        groups[label].append(path)
    return {label: paths for label, paths in groups.items() if paths}


def selected_paths(rows: pd.DataFrame) -> list[str]:
    """An instance without a path is named by its id."""
    paths = rows["path"].fillna(rows["id"])
    repeated = paths[paths.duplicated()]
    if len(repeated):
        first, second = rows["id"][paths == repeated.iloc[0]].iloc[:2]
        raise DefinitionError(
            f"The selected ids {first!r} and {second!r} have the same path {repeated.iloc[0]!r}. "
            "Give each instance its own path in the metadata's column 'path'."
        )
    return paths.tolist()
