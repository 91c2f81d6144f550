"""The stratified draw of SMT-COMP 2007, and its account. Start reading at `Draw`.

The order of the draws is part of the result: a published seed must keep its meaning.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.analysis.metadata import MAX_DIFFICULTY, SHARED_CATEGORIES
from abc_lab.definition import values
from abc_lab.errors import UsageError
from abc_lab.results.arrays import Mask
from abc_lab.wording import counted

SEED_LIMIT = 2**30
GROUPINGS = ("division", "family")
UNCATEGORISED = "uncategorised"
POOLS = (*SHARED_CATEGORIES, UNCATEGORISED)
TOTAL = "all"  # in the place of a cell, for the whole category
NO_DIVISION = "(no division)"
UNKNOWN_STATUS, OVER_CAP, NOT_DRAWN = REASONS = ("unknown status", "over family cap", "not drawn")

Rows = NDArray[np.intp]  # positions in the metadata
Slots = dict[str, int]  # by category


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
    def within(name: str, value: Any, most: int) -> Any:
        if not 0 <= value <= most:
            raise UsageError(f"{name} is {value!r}. It must lie between 0 and {most}.")
        return value

    easy_threshold = float(values.number("easy_threshold", easy_threshold))
    return Rules(
        seed=within("seed", values.count("seed", seed, 0), SEED_LIMIT - 1),
        size=within("size", values.count("size", size), 10**9),
        shares=_shares(shares),
        family_cap=values.optional(values.count, "family_cap", family_cap),
        easy_threshold=within("easy_threshold", easy_threshold, MAX_DIFFICULTY),
        keep_unknown=values.truth("keep_unknown", keep_unknown),
    )


def _shares(given: Any) -> dict[str, float]:
    parts = given.split(",") if isinstance(given, str) else given
    if isinstance(given, Mapping) and given.keys() <= {*SHARED_CATEGORIES}:
        parts = [given.get(name, 0) for name in SHARED_CATEGORIES]
    parts = parts if isinstance(parts, Sequence) else []
    shares = [float(values.number("shares", part)) for part in parts]
    are_percentages = len(shares) == 3 and all(0 <= share <= 100 for share in shares)
    if not are_percentages or sum(Fraction(str(share)) for share in shares) != 100:
        raise UsageError(
            f"shares is {given!r}. Give the percentages of industrial, crafted and random "
            "instances, which add up to 100, such as 85, 10, 5."
        )
    return dict(zip(SHARED_CATEGORIES, shares, strict=True))


class Generator:
    """glibc's `random`, after `srandom(seed)`."""

    def __init__(self, seed: int) -> None:
        state = [seed or 1]
        for _ in range(30):
            state.append(16807 * state[-1] % (2**31 - 1))
        self._state = deque(state + state[:3], maxlen=31)
        for _ in range(310):
            self.random()

    def random(self) -> int:
        state = self._state
        value = (state[0] + state[-3]) & 0xFFFFFFFF
        state.append(value)
        return value >> 1

    def draw(self, count: int, size: int) -> list[int]:
        """Draw `count` of the positions 0 to `size` - 1, as popping from a list would.

        Popping takes quadratic time on a large family, so a Fenwick tree counts what is left.
        """
        span = 1 << size.bit_length()
        # Positions past `size` count as present; no index reaches them.
        left = [node & -node for node in range(span)]
        steps = [span >> shift for shift in range(1, span.bit_length())]
        drawn = []
        for remaining in range(size, size - count, -1):
            index = self.random() % remaining
            position = 0
            for step in steps:
                below = left[position + step]
                if below <= index:
                    index -= below
                    position += step
                else:
                    left[position + step] = below - 1
            drawn.append(position)
        return drawn


class Draw:
    """A sample of checked metadata, and what became of each instance and of each slot."""

    def __init__(self, metadata: pd.DataFrame, rules: Rules) -> None:
        self._rules, self._generator = rules, Generator(rules.seed)
        is_check = (metadata["category"] == "check").to_numpy()
        # A collection that states no status at all is not one whose statuses are all unknown.
        keep_unknown = rules.keep_unknown or metadata["status"].isna().all()
        is_eligible = ~is_check & (metadata["status"].isin(["sat", "unsat"]) | keep_unknown)
        self.cells = _cells(metadata, is_eligible.to_numpy(), rules.easy_threshold)
        self._pool = pd.Index(POOLS).get_indexer(metadata["category"].fillna(UNCATEGORISED))
        self._family = pd.factorize(metadata["family"])[0]
        self._report: list[tuple[str, str, str, int, float, int]] = []
        self._slack: list[tuple[str, str, str | None, int, str]] = []

        named = metadata["division"]
        self.divisions = named.fillna(NO_DIVISION if named.notna().any() else "all")
        reasons = np.where(is_eligible, REASONS.index(NOT_DRAWN), REASONS.index(UNKNOWN_STATUS))
        summary, selected = {}, []
        for rows in _split(np.arange(len(metadata)), self.divisions):
            name, checks = self.divisions.iloc[rows[0]], rows[is_check[rows]]
            if count := len(checks):
                self._report.append((name, "check", TOTAL, count, count, count))
            eligible, over_cap = rows[self.cells.codes[rows] >= 0], self._over_cap(rows)
            reasons[over_cap] = REASONS.index(OVER_CAP)
            drawn = self._draw_division(name, eligible[~np.isin(eligible, over_cap)])
            selected += [checks, *drawn.values()]
            summary[name] = {
                "listed": len(rows),
                UNKNOWN_STATUS: len(rows) - count - len(eligible),
                OVER_CAP: len(over_cap),
                "available": len(eligible) - len(over_cap),
                "wanted": rules.size,
                **{pool: len(each) for pool, each in drawn.items()},
                "check": count,
                "selected": count + sum(map(len, drawn.values())),
            }
        self.selected: Rows = np.concatenate(selected)
        reasons[self.selected] = -1
        self.reasons = pd.Categorical.from_codes(reasons, REASONS)  # missing if selected
        self.summary = pd.DataFrame.from_dict(summary, "index").rename_axis("division")
        index = ["division", "category", "cell"]
        report = pd.DataFrame(self._report, columns=[*index, "available", "wanted", "selected"])
        self.report = report.astype({"wanted": float}).set_index(index)
        columns = ["division", "from", "to", "slots", "reason"]
        self.slack = pd.DataFrame(self._slack, columns=columns)

    def _over_cap(self, rows: Rows) -> Rows:
        cap, deleted = self._rules.family_cap, [rows[:0]]
        rows = rows[self._family[rows] >= 0]
        for family in _split(rows, self._family[rows]):
            if cap is None or len(family) <= cap:
                continue
            cells = self._by_cell(family)
            for cell, kept in zip(cells, self._allocate(cap, cells), strict=True):
                # The competition's program counts these positions from the end.
                deleted.append(cell[::-1][self._generator.draw(len(cell) - kept, len(cell))])
        return np.concatenate(deleted)

    def _draw_division(self, name: str, rows: Rows) -> dict[str, Rows]:
        size, shares = self._rules.size, self._rules.shares
        members = {pool: rows[self._pool[rows] == code] for code, pool in enumerate(POOLS)}
        wanted = dict.fromkeys(POOLS, 0)
        if 0 < len(rows) == len(members[UNCATEGORISED]):
            wanted[UNCATEGORISED] = size
        else:
            wanted |= {pool: size * Fraction(str(share)) // 100 for pool, share in shares.items()}
            wanted["industrial"] += size - sum(wanted.values())
        quotas = self._pass_on_slots(name, wanted, {pool: len(members[pool]) for pool in POOLS})
        for pool in (pool for pool in POOLS if len(members[pool]) or wanted[pool]):
            self._report.append((name, pool, TOTAL, len(members[pool]), wanted[pool], quotas[pool]))
            members[pool] = self._draw_pool(name, pool, members[pool], quotas[pool])
        return members

    def _pass_on_slots(self, name: str, wanted: Slots, available: Slots) -> Slots:
        """Each category's slots, once it has passed on those that it cannot fill."""
        quotas = dict(wanted)

        def pass_on(source: str, target: str | None) -> None:
            if (shortfall := quotas[source] - available[source]) > 0:
                self._note_slack(name, source, target, available[source], quotas[source])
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
        return quotas

    def _draw_pool(self, name: str, pool: str, rows: Rows, quota: int) -> Rows:
        cells, labels = self._by_cell(rows), self.cells.categories
        slots, share, drawn = self._allocate(quota, cells), quota // len(cells), []
        heirs = ", ".join(labels[np.greater(slots, share)])
        for label, cell, count in zip(labels, cells, slots, strict=True):
            drawn.append(cell[self._generator.draw(count, len(cell))])
            if len(rows) and len(cells) > 1:
                self._report.append((name, pool, label, len(cell), quota / len(cells), count))
            if len(cell) < share:
                self._note_slack(name, f"{pool} {label}", heirs, len(cell), share)
        return np.concatenate(drawn)

    def _allocate(self, slots: int, cells: Sequence[Rows]) -> list[int]:
        """Share slots evenly among cells; lots decide which cells get the odd ones."""
        sizes = list(map(len, cells))
        if sum(sizes) <= slots:
            return sizes

        def total(level: int) -> int:
            return sum(min(size, level) for size in sizes)

        level = bisect_right(range(max(sizes) + 1), slots, key=total) - 1
        shares = [min(size, level) for size in sizes]
        larger = [cell for cell, size in enumerate(sizes) if size > level]
        for position in self._generator.draw(slots - total(level), len(larger)):
            shares[larger[position]] += 1
        return shares

    def _note_slack(self, name: str, source: str, target: str | None, has: int, slots: int) -> None:
        reason = f"{f'only {has}' if has else 'none'} available for {counted(slots, 'slot')}"
        self._slack.append((name, source, target, slots - has, reason))

    def _by_cell(self, rows: Rows) -> list[Rows]:
        codes = self.cells.codes[rows]
        return [rows[codes == code] for code in range(len(self.cells.categories))]


def _split(rows: Rows, labels: Any) -> list[Rows]:
    """The rows of each label, all in order of first appearance."""
    codes = pd.factorize(labels)[0]
    return np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])


def _cells(metadata: pd.DataFrame, eligible: Mask, easy_threshold: float) -> pd.Categorical:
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
