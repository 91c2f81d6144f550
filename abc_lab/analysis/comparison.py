"""Whether one configuration is faster than another, and the ranking of all by that."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.analysis import significance
from abc_lab.analysis.basis import (
    check_alpha,
    check_at_least,
    check_size,
    clock_and_limit,
    clock_note,
    entered_runs,
    fewest_instances,
    holm,
    is_race_sample,
    is_seeded,
    p_value,
    these_instances,
    tidy,
    wrong_answers,
)
from abc_lab.analysis.costs import (
    DIGITS,
    Costs,
    costs_of,
    gap,
    need_costs,
    only_times_note,
    score_gap_and_best,
)
from abc_lab.analysis.scores import solved_and_par
from abc_lab.errors import UsageError, unknown_name
from abc_lab.limits import MAX_RANKED
from abc_lab.notes import Note, as_notes, texts
from abc_lab.overview import Overview, Shown, noted
from abc_lab.results.arrays import Finished, Floats, Ints, Mask
from abc_lab.results.judge import Runs
from abc_lab.wording import counted, listed, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TEST_NAMES = {"gehan": "Gehan test", "permutation": "permutation test", "sign": "exact sign test"}
_MOST_STEPS = 50
_NO_COST = "where neither has a cost"
INVALID_P = "p is not valid on the runs of a race, which stopped by their outcome"


@dataclass(frozen=True, eq=False)
class Measure:
    """The tests go by order alone, so for costs `done.time` holds each run's place among them."""

    runs: Runs
    done: Finished
    min_time: float
    note: Note
    costs: Costs | None = None
    better: str = "faster"
    achieved: str = "solved"
    failed: str = "unsolved"

    @property
    def notes(self) -> list[Note]:
        notes = [self.note, *([] if self.costs else only_times_note(self.runs))]
        if is_race_sample(self.runs):
            wording = f"{INVALID_P}. Quote race(), or submit without race to make the other runs."
            notes.insert(0, Note("invalid p", wording, brief=f"{INVALID_P}."))
        return notes + self.done.notes

    def gaps(self) -> Floats:
        assert self.costs
        return np.where(self.costs.place < np.inf, self.costs.rated(gap), np.inf)


def measure_of(runs: Runs, done: Finished, value: str, min_time: float) -> Measure:
    check_at_least("min_time", min_time, 0)
    if value == "time":
        return Measure(runs.with_times(), done, min_time, clock_note(runs))
    if value != "cost":
        raise UsageError(unknown_name("value", value, ["time", "cost"]))
    need_costs(runs, "A test of costs needs")
    costs = costs_of(runs, done)
    places = replace(done, time=costs.place, limit=np.full(len(done.time), len(costs.ordered)))
    terms = f" ({clock_and_limit(runs)})" if runs.timed else ""
    wording = f"A {runs.better_cost} cost is better, and none worst{terms}."
    note = Note("clock", wording)
    return Measure(runs, places, 0, note, costs, "better", "with a solution", "without")


class Comparison(Shown):
    """The test of `first` against `second`. r > 0 and pi < 1/2 mean that `first` is slower,
    or by `value` cost, that its solutions are worse.

    `test` is gehan, permutation, sign, or none if no instance was kept; `p`, `z`, `r` and `pi`
    are then None. `p` speaks of these instances, `p_across` of others like them.
    `significant` needs both below alpha, unless the repetitions are shuffles or seeds. With
    `too_few_runs`, no result could have been significant.
    """

    def __init__(
        self,
        runs: Runs,
        first: str,
        second: str,
        *,
        value: str = "time",
        min_time: float = 0.1,
        alpha: float = 0.05,
    ) -> None:
        check_alpha(alpha)
        if first == second:
            raise UsageError(
                f"Both sides are {first!r}. To test a solver against itself, "
                "run it as two configurations with different names."
            )
        self.first, self.second, self.min_time, self.alpha = first, second, min_time, alpha
        self.value = value
        self._measure = measure_of(runs, runs.finished([first, second]), value, min_time)
        self._runs = self._measure.done
        self._each = each = self._by_instance(self._runs)
        self._seeded = is_seeded(runs)
        self._outcome = outcome = significance.combine(each, alpha, seeded=self._seeded)

        self.test, self.kept = outcome.test, outcome.kept
        self.p, self.z, self.r, self.pi = (
            value if self.kept else None for value in (outcome.p, outcome.z, outcome.r, outcome.pi)
        )
        across = significance.across_instances(each.r[each.kept], alpha)
        self.p_across = across[0] if across else None
        self._test_across = across[1] if across else ""
        self.significant = outcome.deciding_p < alpha
        self.dropped_unsolved = int(each.unsolved.sum())
        self.dropped_fast = int(each.too_fast.sum())
        self.wins = int((each.pi[each.kept] > 0.5).sum())
        self.losses = int((each.pi[each.kept] < 0.5).sum())
        self.too_few_runs = outcome.least_p >= alpha

    def _by_instance(self, runs: Finished) -> significance.ByInstance:
        first, second = significance.samples(runs)
        return significance.by_instance(first, second, self._measure.min_time)

    @property
    def winner(self) -> str | None:
        """The faster or better configuration, or None unless the difference is significant."""
        if not self.significant or math.isclose(self._outcome.pi, 0.5):
            return None
        return self.first if self._outcome.pi > 0.5 else self.second

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per instance. A median is infinite if half the runs or more are unsolved."""
        each = self._each
        columns: dict[str, object] = {}
        for side, sample in (("first", each.first), ("second", each.second)):
            columns[f"{side}_runs"] = sample.size
            columns[f"{side}_solved"] = sample.solved
            columns[f"{side}_median"] = self._medians(sample)
        columns["pi"] = np.where(each.kept, each.pi, np.nan)
        columns["r"] = np.where(each.kept, each.r, np.nan)
        repeated = np.minimum(each.first.size, each.second.size) > 1
        columns["variance"] = np.where(each.kept & repeated, each.variance, np.nan)
        columns["dropped"] = np.select([each.unsolved, each.too_fast], ["unsolved", "too fast"], "")
        return pd.DataFrame(columns, index=self._runs.instances.rename("instance"))

    def _medians(self, sample: significance.Sample) -> object:
        if costs := self._measure.costs:
            # The worse of two in the middle, since costs with several levels have no mean.
            places = sample.time[sample.first + sample.size // 2]
            return pd.Series([costs.number(at) for at in places], self._runs.instances, object)
        return sample.median

    def convergence(self) -> pd.DataFrame:
        """The result from the first n repetitions, by n, with a 1 - alpha interval for r."""
        runs = self._runs
        cell = runs.configuration * len(runs.instances) + runs.instance
        nth = pd.Series(runs.repetition).groupby(cell).rank(method="first").to_numpy()
        most = int(nth.max(initial=1))
        rows = []
        for n in np.unique(np.linspace(1, most, _MOST_STEPS).round().astype(int)):
            each = self._by_instance(runs.where(nth <= n))
            found = significance.combine(each, self.alpha, seeded=True)
            margin = math.nan
            if found.fewest_runs > 1:
                error = math.sqrt(each.variance[each.kept].sum()) / found.kept
                margin = special.ndtri(1 - self.alpha / 2) * error
            low, high = np.clip([found.r - margin, found.r + margin], -1, 1)
            rows.append((n, found.kept, found.r, low, high, found.pi, found.p, found.test))
        names = ["repetitions", "kept", "r", "r_low", "r_high", "pi", "p", "test"]
        return pd.DataFrame(rows, columns=names).set_index("repetitions")

    @property
    def evidence(self) -> tuple[str, float]:
        """The test that `significant` rests on, and its p."""
        if self._outcome.deciding_p > self._outcome.p and self._test_across:
            return f"{self._test_across} across instances", self._outcome.deciding_p
        return _TEST_NAMES.get(self.test, "no test"), self._outcome.deciding_p

    @property
    def holds_for_others(self) -> bool:
        """Whether the difference is significant for other instances like these."""
        across = self.p_across is not None and self.p_across < self.alpha
        return self.significant and (self.test == "sign" or across)

    @property
    def summary(self) -> str:
        """One sentence with the direction, the size and p."""
        if not self.kept:
            return f"{self.first} and {self.second} cannot be compared, since no instance was kept."
        subject, other = self.first, self.second
        if self._outcome.pi < 0.5 and (self.significant or self.too_few_runs):
            subject, other = other, subject
        wrong = wrong_answers(self._measure.runs)
        faults = "".join(f"; {n} gave {wrong[n]}" for n in (subject, other) if n in wrong)
        sentence = f"{self._claim(subject, other)}: {self._size(subject, other)}{faults}"
        if self.dropped_fast:
            quick = counted(self.dropped_fast, "instance")
            sentence += f", leaving out {quick} where both take under {self.min_time:g} s"
        return f"{sentence}."

    def _claim(self, subject: str, other: str) -> str:
        outcome, better = self._outcome, "better in cost" if self._measure.costs else "faster"
        these = these_instances(self.kept, len(self._runs.instances))
        test, p = (_TEST_NAMES[self.test], outcome.p) if self.too_few_runs else self.evidence
        evidence = f"{test}, {p_value(p, self.alpha)}"
        if is_race_sample(self._measure.runs):
            evidence += f", but {INVALID_P}"
        if self.winner:
            scope = "" if self.holds_for_others else f" on {these}"
            return f"{subject} is significantly {better} than {other}{scope} ({evidence})"
        if self.significant:
            return f"{subject} and {other} differ ({evidence}), but in no one direction"
        if not self.too_few_runs:
            evidence += f", α = {self.alpha:g}"
            return f"No significant difference was found between {subject} and {other} ({evidence})"
        needed = f"{fewest_instances(self.alpha)} instances, or enough shuffles or seeds"
        if p < self.alpha and not math.isclose(outcome.pi, 0.5):
            lead = f"{subject} was {better} than {other} on {these} ({evidence})"
            return f"{lead}, but to tell that from luck takes {needed}"
        return f"No test can tell {subject} from {other} on {these}, since that takes {needed}"

    def _size(self, subject: str, other: str) -> str:
        pi, r, wins, losses = self._outcome.pi, self._outcome.r, self.wins, self.losses
        if subject != self.first:
            pi, r, wins, losses = 1 - pi, -r, losses, wins
        # Neither "always" nor "never" may come of rounding.
        pi = min(max(pi, 0.01), 0.99) if 1e-12 < pi < 1 - 1e-12 else pi
        effect = f"π = {pi:.2f} and r = {r:z.2f} for {subject} against {other}"
        if self.test == "sign":
            return f"{subject} won on {counted(wins, 'instance')} and lost on {losses} ({effect})"
        return f"a run of {subject} beats a run of {other} {pi:.0%} of the time ({effect})"

    @property
    def notes(self) -> list[str]:
        """What was kept and dropped, and what p does and does not speak of."""
        fast = f"{self.dropped_fast} where every run took less than {self.min_time:g} s"
        why = _NO_COST if self._measure.costs else f"that neither solved and {fast}"
        kept = f"Kept {self.kept} of {counted(len(self._runs.instances), 'instance')}"
        notes = [f"{kept}; dropped {self.dropped_unsolved} {why}."]
        if self.kept:
            notes += filter(None, [self._ratio(), self._scope(), self._signs()])
        elif self.dropped_fast or self.dropped_unsolved:
            remedy = "lower min_time" if self.dropped_fast else "raise the timeout"
            notes.append(f"Choose other instances, or {remedy}.")
        grave = as_notes(note for note in self._measure.notes if note.is_grave)
        return list(dict.fromkeys([*texts(grave), *notes, *texts(self._measure.notes)]))

    def _ratio(self) -> str | None:
        if costs := self._measure.costs:
            own, other = costs.mean(self._measure.gaps().clip(max=1))
            gaps = f"{own:.3g} for {self.first} and {other:.3g} for {self.second}"
            return f"The mean gap to the better cost is {gaps}."
        x, y = self._each.first.median, self._each.second.median
        both = self._each.kept & np.isfinite(x + y) & (x > 0) & (y > 0)
        if not both.any():
            return None
        ratio = math.exp(np.log(x[both] / y[both]).mean())
        solve = "both solved" if self.test == "sign" else "both solved in most runs"
        times = "times" if self.test == "sign" else "median times"
        return (
            f"On the {counted(int(both.sum()), 'kept instance')} that {solve}, {self.first} took "
            f"{ratio:#.3g} times as long as {self.second} (geometric mean of the {times})."
        )

    def _scope(self) -> str:
        if self.test == "sign":
            scope = (
                "With one run on each side, p speaks of who wins more often, not of by how much, "
                "and no single instance can be told from luck."
            )
        else:
            scope = f"On these instances, {p_value(self._outcome.p, self.alpha)}."
            if self.p_across is not None:
                across = p_value(self.p_across, self.alpha)
                scope += f" For others like them, {across} ({self._test_across} across instances)."
            if not self._seeded:
                scope += " Both count, as the repetitions are not known to be shuffles or seeds."
        return scope if self.significant else f"{scope} Finding no difference proves no equality."

    def _signs(self) -> str | None:
        if self._outcome.z * (self._outcome.pi - 0.5) <= 1e-12:
            return None
        return (
            f"z = {self._outcome.z:.2f} points the other way than π, which gives the direction: "
            "the instances disagree, so read the table per instance."
        )

    def plot(
        self, instance: str | None = None, *, ax: "Axes | None" = None, width: float | None = None
    ) -> "Figure":
        """Both distributions of times, or of gaps to the best cost.

        Args:
            instance: The one to show. By default, all kept instances together.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import distributions

        return distributions(self, self._measure, self._each, instance, ax, width)

    def plot_instances(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """Every run, with a row for each kept instance.

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import runs_by_instance

        return runs_by_instance(self, self._measure, self._each, ax, width)

    def plot_convergence(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """How r and p settle as repetitions are added.

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import convergence

        return convergence(self, self._measure, ax, width)

    def to_html(self) -> str:
        return self._overview().to_html()

    def _overview(self) -> Overview:
        return Overview(self.summary, notes=self.notes)


_MEANINGS = {
    "pi": "the chance that a run of the row beats a run of the column",
    "r": "the correlation r, negative where the row does better than the column",
    "p": "the Holm-corrected p value",
}


class Pairwise(Shown):
    """Matrices of row against column, best first: `pi`, `r`, `p` (Holm-corrected) and `kept`."""

    def __init__(
        self, runs: Runs, *, value: str = "time", min_time: float = 0.1, alpha: float = 0.05
    ) -> None:
        check_alpha(alpha)
        check_size(runs, "A ranking", MAX_RANKED)
        self.alpha, self.min_time, self._seeded = alpha, min_time, is_seeded(runs)
        done, self._entered = entered_runs(runs)
        self._measure = measure = measure_of(runs, done, value, min_time)
        self._runs = done = measure.done
        samples, size = significance.samples(done), len(done.configurations)
        self._outcomes = []
        for a, b in combinations(range(size), 2):
            each = significance.by_instance(samples[a], samples[b], measure.min_time)
            met = self._entered[a] & self._entered[b]
            self._outcomes.append(significance.combine(each, alpha, seeded=self._seeded, among=met))

        def matrix(values: Floats, mirrored: Floats, diagonal: float) -> Floats:
            result = np.full((size, size), diagonal)
            above = np.triu_indices(size, 1)
            result[above], result[above[::-1]] = values, mirrored
            return result

        pi, r, p, kept = (
            np.array([getattr(outcome, name) for outcome in self._outcomes])
            for name in ("pi", "r", "deciding_p", "kept")
        )
        chances = matrix(pi, 1 - pi, 0.5)
        tiers, weights = tiers_and_weights(np.nan_to_num(chances, nan=0.5))
        # Rounded, so that equal configurations stay in the user's order.
        self._order = order = np.lexsort((-weights.round(10), tiers))
        self._tiers, self._weights = tiers[order], weights[order]
        names = done.configurations[order].rename("configuration")

        def labelled(values: Floats) -> pd.DataFrame:
            return pd.DataFrame(values[np.ix_(order, order)], names, names.rename("against"))

        self.pi = labelled(chances)
        self.r = labelled(matrix(r, 0.0 - r, 0.0))
        self.p = labelled(matrix(holm(p), holm(p), np.nan))
        self.p_alone = labelled(matrix(p, p, np.nan))  # for a pair that was named beforehand
        self.kept = labelled(matrix(kept, kept, 0))

    @property
    def notes(self) -> list[str]:
        """What the tests left out, and where they are weak."""
        return texts(self._notes())

    def _notes(self) -> list[Note]:
        tested = [outcome for outcome in self._outcomes if outcome.kept]
        fast = f"where every run took less than {self.min_time:g} s"
        dropped = _NO_COST if self._measure.costs else f"that neither solved or {fast}"
        dropped += "" if self._entered.all() else ", and those that one did not enter"
        notes = []
        if tested:
            fewest, most = (pick(outcome.kept for outcome in tested) for pick in (min, max))
            kept = f"{fewest}" if fewest == most else f"{fewest} to {most}"
            tests = Counter(outcome.test.replace("gehan", "Gehan") for outcome in tested)
            tally = ", ".join(f"{test} test: {n}" for test, n in tests.most_common())
            scope = "speaks of these instances" if self._seeded else "takes the instance as unit"
            wording = (
                f"p is Holm-corrected over {counted(len(tested), 'pair')} ({tally}) and {scope}. "
                f"A pair keeps {kept} of {len(self._runs.instances)}, dropping those {dropped}."
            )
            size = len(self._runs.instances)
            scope = f", and rests on {kept} of {size} instances" * (fewest < size)
            notes.append(Note("legend", wording, brief=f"p is Holm-corrected{scope}."))
            if min(outcome.least_p for outcome in tested) * len(tested) >= self.alpha:
                needed = fewest_instances(self.alpha / len(tested))
                remedy = f"that takes {needed}, or enough shuffles or seeds"
                on = these_instances(most, len(self._runs.instances))
                wording = f"On {on} no lead can be significant: {remedy}."
                notes.append(Note("few runs", wording))
        if apart := int(np.triu(~(self._entered @ self._entered.T), 1).sum()):
            notes.append(Note("even", f"{counted(apart, 'pair')} entered no instance in common."))
        if untested := len(self._outcomes) - len(tested) - apart:
            finding = f"Counted as even: {counted(untested, 'pair')} with no instance kept"
            notes.append(Note("even", f"{finding}, after dropping those {dropped}."))
        return notes + self._measure.notes

    def ranking(self) -> pd.DataFrame:
        """A row per configuration, best first."""
        names, pi, p = self.pi.index, self.pi.to_numpy(), self.p.to_numpy()
        differs = (np.diff(self._weights.round(10)) != 0) | (np.diff(self._tiers) != 0)
        place = np.maximum.accumulate(np.arange(1, len(names) + 1) * np.append(True, differs))
        pi_next, p_next = np.diagonal(pi, 1), np.diagonal(p, 1)
        tied = ~((p_next < self.alpha) & (pi_next > 0.5))
        table = pd.DataFrame({"rank": place, "tier": self._tiers, "weight": self._weights}, names)
        for name, values in self._totals().items():
            table[name] = values[self._order]
        table["pi_next"], table["p_next"] = np.append(pi_next, np.nan), np.append(p_next, np.nan)
        table["tied_with_next"], table["cycle"] = np.append(tied, False), 0
        order = f"Ranked by Kendall-Wei weight: who is {self._measure.better} more often"
        wording = (
            f"{order}, not by how much. tied_with_next marks a lead over the next row that is not "
            f"significant at α = {self.alpha:g}."
        )
        notes: list[Note | str] = [Note("legend", wording, brief=f"{order}.")]
        if self._tiers[-1] > 1:
            wording = "A tier wins every kept run against those below. Weights compare within one."
            notes.append(Note("legend", wording, brief=""))
        for row in np.flatnonzero((p_next < self.alpha) & (pi_next < 0.5)):
            notes.append(
                f"{quoted(names[row + 1])} beats {quoted(names[row])} significantly, and ranks "
                "below it because it does worse against the others."
            )
        beats = pi > 0.5 + 1e-12
        for number, members in enumerate(cycles(beats), 1):
            table.loc[names[members], "cycle"] = number
            firm = cycles((beats & (p < self.alpha))[np.ix_(members, members)])
            notes.append(
                f"Cycle {number} joins {listed(names[members])}, who beat each other in turn. "
                f"It {'holds' if firm else 'does not hold'} if only significant wins count."
            )
        runs = self._measure.runs
        look: dict[str, Any] = {"titles": {"par2": "PAR-2"}, "names": runs.order, "digits": DIGITS}
        return noted(table, [*notes, *self._notes()], name=runs.name, kind="ranking", **look)

    def _totals(self) -> dict[str, Floats]:
        if not (self._entered @ self._entered.T).all():
            raise UsageError(
                "Some configurations entered no instance in common, so they cannot be ranked. "
                "Choose those of one division with select()."
            )
        if not self._entered.all():
            return {}
        if self._measure.costs:
            return score_gap_and_best(self._measure.costs)
        solved, par = solved_and_par(self._runs.at_lowest_limit(), 2)
        return {"solved": tidy(solved.sum(axis=1)), "par2": par.mean(axis=1)}

    def _cells(self, value: str) -> pd.DataFrame:
        """The matrix as text, with numbered columns so that long names do not widen it."""
        if value not in _MEANINGS:
            raise UsageError(unknown_name("value", value, _MEANINGS))
        numbers = getattr(self, value)
        cells = numbers.map(lambda each: f"{each:.3f}").mask(numbers.isna(), "n/a")
        if value == "p":
            cells = cells.mask(numbers < 0.001, "<0.001")
        cells = cells.mask(self.p < self.alpha, cells + "*").mask(np.eye(len(cells)) > 0, "")
        cells.columns = pd.Index([f"({place})" for place in range(1, len(cells) + 1)])
        cells.index = (cells.columns + " " + cells.index).rename("configuration")
        return cells

    def _legend(self, value: str) -> list[Note]:
        wording = f"Each cell is {_MEANINGS[value]}; * is significant at the {self.alpha:g} level."
        return [Note("legend", wording), *self._notes()]

    def to_latex(
        self,
        value: str = "pi",
        *,
        caption: str | None = None,
        label: str | None = None,
        notes: bool | str = True,
        wide: bool = False,
    ) -> str:
        """The matrix as a fragment for `\\input` that needs only booktabs.

        Args:
            value: pi, r or p.
            caption: The table's caption.
            label: Its label, by default tab:NAME-pairwise.
            notes: Whether to print the notes in their short form; "full" prints them whole.
            wide: Whether it is a `table*`, across both columns.
        """
        runs, cells = self._measure.runs, self._cells(value)
        table = noted(cells, self._legend(value), name=runs.name, kind="pairwise", names=runs.order)
        return table.to_latex(caption=caption or "", label=label, notes=notes, wide=wide) or ""

    def to_text(self, value: str = "pi") -> str:
        return self._overview(value).to_text()

    def plot(
        self, value: str = "pi", *, ax: "Axes | None" = None, width: float | None = None
    ) -> "Figure":
        """The matrix as a heat map.

        Args:
            value: pi or r.
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import heat_map

        return heat_map(self, self._measure, value, ax, width)

    def _overview(self, value: str = "pi") -> Overview:
        return Overview(table=self._cells(value), notes=self._legend(value))


def tiers_and_weights(chances: Floats) -> tuple[Ints, Floats]:
    """Each row's tier, from 1, and its entry in that tier's Perron vector, which sums to 1.

    There are several tiers only where some configurations never beat some others.
    """
    # Of any two, one reaches the other, so those that reach equally many form a component.
    reached = _reachable(chances > 1e-12).sum(axis=1)
    tiers = np.unique(-reached, return_inverse=True)[1] + 1
    weights = np.zeros(len(chances))
    for tier in np.unique(tiers):
        members = np.flatnonzero(tiers == tier)
        values, vectors = np.linalg.eig(chances[np.ix_(members, members)])
        perron = np.abs(vectors[:, values.real.argmax()])
        weights[members] = perron / perron.sum()
    return tiers, weights


def cycles(beats: Mask) -> list[Ints]:
    """The sets in which each beats each other through some chain."""
    reach = _reachable(beats)
    mutual = reach & reach.T
    leaders = np.unique(mutual.argmax(axis=1))
    return [np.flatnonzero(mutual[leader]) for leader in leaders if mutual[leader].sum() > 1]


def _reachable(edges: Mask) -> Mask:
    reach = edges | np.eye(len(edges), dtype=bool)
    for via in range(len(edges)):
        reach |= np.outer(reach[:, via], reach[via])
    return reach
