"""Every configuration against every other, and the Kendall-Wei ranking that follows."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from abc_lab.analysis import gehan
from abc_lab.analysis.basis import check_alpha, entered_runs, holm, measure_of
from abc_lab.analysis.comparison import warn_of_few_runs
from abc_lab.analysis.quality import DIGITS, score_gap_and_best
from abc_lab.analysis.scores import solved_and_par, tidy
from abc_lab.errors import UsageError, unknown_name
from abc_lab.notes import Note, texts
from abc_lab.overview import Overview, Shown, noted
from abc_lab.report.tables.frames import frame_to_latex
from abc_lab.report.tables.latex import default_label
from abc_lab.results.arrays import Floats, Ints, Mask
from abc_lab.results.judge import Runs
from abc_lab.wording import counted, listed, quoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MEANINGS = {
    "pi": "the chance that a run of the row beats a run of the column",
    "r": "the correlation r, negative where the row does better than the column",
    "p": "the Holm-corrected p value",
}


class Pairwise(Shown):
    """Matrices of row against column, best first: `pi`, `r`, `p` (Holm-corrected) and `kept`."""

    def __init__(
        self,
        runs: Runs,
        *,
        value: str = "time",
        min_time: float = 0.1,
        alpha: float = 0.05,
    ) -> None:
        check_alpha(alpha)
        self.alpha, self.min_time = alpha, min_time
        done, self._entered = entered_runs(runs)
        self._measure = measure = measure_of(runs, done, value, min_time)
        self._runs = done = measure.done
        samples, size = gehan.samples(done), len(done.configurations)
        self._outcomes = [
            gehan.combine(
                gehan.by_instance(samples[a], samples[b], measure.min_time),
                self._entered[a] & self._entered[b],
            )
            for a, b in combinations(range(size), 2)
        ]

        self._warnings = warn_of_few_runs(self._outcomes)

        def matrix(values: Floats, mirrored: Floats, diagonal: float) -> Floats:
            result = np.full((size, size), diagonal)
            above = np.triu_indices(size, 1)
            result[above], result[above[::-1]] = values, mirrored
            return result

        pi, r, p, kept = (
            np.array([getattr(outcome, name) for outcome in self._outcomes])
            for name in ("pi", "r", "p", "kept")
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
        self.kept = labelled(matrix(kept, kept, 0))

    @property
    def notes(self) -> list[str]:
        """What the tests left out, and where they are weak."""
        return texts(self._notes())

    def _notes(self) -> list[Note]:
        tested = [outcome for outcome in self._outcomes if outcome.kept]
        dropped = (
            "where neither has a cost"
            if self._measure.costs
            else f"that neither solved or where every run took less than {self.min_time:g} s"
        )
        dropped += "" if self._entered.all() else ", and those that one did not enter"
        notes = []
        if tested:
            fewest, most = (pick(outcome.kept for outcome in tested) for pick in (min, max))
            kept = f"{fewest}" if fewest == most else f"{fewest} to {most}"
            tests = pd.Series(
                [outcome.test.replace("gehan", "Gehan") for outcome in tested]
            ).value_counts()
            wording = (
                f"p is Holm-corrected over {counted(len(tested), 'pair')} "
                f"({', '.join(f'{test} test: {n}' for test, n in tests.items())}) and speaks of "
                f"these instances. A pair keeps {kept} of {len(self._runs.instances)}, dropping "
                f"those {dropped}."
            )
            notes.append(Note("legend", wording, brief="p is Holm-corrected."))
        if untested := len(self._outcomes) - len(tested):
            wording = (
                f"Counted as even: {counted(untested, 'pair')} with no instance kept, after "
                f"dropping those {dropped}."
            )
            notes.append(Note("even", wording))
        return notes + [Note("few runs", each) for each in self._warnings] + self._measure.notes

    def ranking(self) -> pd.DataFrame:
        """A row per configuration, best first."""
        names, pi, p = self.pi.index, self.pi.to_numpy(), self.p.to_numpy()
        differs = (np.diff(self._weights.round(10)) != 0) | (np.diff(self._tiers) != 0)
        place = np.maximum.accumulate(np.arange(1, len(names) + 1) * np.append(True, differs))
        pi_next, p_next = np.diagonal(pi, 1), np.diagonal(p, 1)
        tied = ~((p_next < self.alpha) & (pi_next > 0.5))
        table = pd.DataFrame(
            {
                "rank": place,
                "tier": self._tiers,
                "weight": self._weights,
                **{name: values[self._order] for name, values in self._totals().items()},
                "pi_next": np.append(pi_next, np.nan),
                "p_next": np.append(p_next, np.nan),
                "tied_with_next": np.append(tied, False),
                "cycle": 0,
            },
            index=names,
        )
        notes: list[Note | str] = [
            f"Ranked by Kendall-Wei weight: who is {self._measure.better} more often, not by how "
            "much. "
            f"tied_with_next marks a lead over the next row that is not significant at "
            f"α = {self.alpha:g}."
        ]
        if self._tiers[-1] > 1:
            notes.append(
                "A tier wins every kept run against those below. Weights compare within a tier."
            )
        for row in np.flatnonzero((p_next < self.alpha) & (pi_next < 0.5)):
            notes.append(
                f"{quoted(names[row + 1])} beats {quoted(names[row])} significantly, and ranks "
                "below it because it does worse against the others."
            )
        beats = pi > 0.5 + 1e-12
        for number, members in enumerate(cycles(beats), 1):
            table.loc[names[members], "cycle"] = number
            chain = shortest_cycle(beats, int(members[0]))
            firm = cycles((beats & (p < self.alpha))[np.ix_(members, members)])
            notes.append(
                f"Cycle {number} joins {listed(names[members])}: "
                f"{' beats '.join(map(quoted, names[chain]))}. "
                + ("It holds" if firm else "It does not hold")
                + " when only significant differences count."
            )
        runs = self._measure.runs
        notes += self._notes()
        return noted(
            table,
            notes,
            name=runs.name,
            kind="ranking",
            titles={"par2": "PAR-2"},
            names=runs.order,
            digits=DIGITS,
        )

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

    def _matrix(self, value: str) -> pd.DataFrame:
        if value not in _MEANINGS:
            raise UsageError(unknown_name("value", value, _MEANINGS))
        return getattr(self, value)

    def _cells(self, value: str) -> pd.DataFrame:
        """The matrix as text, with numbered columns so that long names do not widen it."""
        numbers = self._matrix(value)
        cells = numbers.map(lambda each: f"{each:.3f}").mask(numbers.isna(), "n/a")
        if value == "p":
            cells = cells.mask(numbers < 0.001, "<0.001")
        cells = cells.mask(self.p < self.alpha, cells + "*").mask(np.eye(len(cells)) > 0, "")
        cells.columns = pd.Index([f"({place})" for place in range(1, len(cells) + 1)])
        cells.index = (cells.columns + " " + cells.index).rename("configuration")
        return cells

    def _legend(self, value: str) -> str:
        return f"Each cell is {_MEANINGS[value]}; * is significant at the {self.alpha:g} level."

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
        runs = self._measure.runs
        return frame_to_latex(
            self._cells(value),
            caption=caption,
            label=label or default_label(runs.name, "pairwise"),
            notes=[self._legend(value), *self._notes()],
            names=runs.order,
            show_notes=notes,
            wide=wide,
        )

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
        return Overview(table=self._cells(value), notes=[self._legend(value), *self.notes])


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


def shortest_cycle(beats: Mask, start: int) -> list[int]:
    """A chain from `start`, which must lie on a cycle, back to it."""
    paths, seen = [[start]], {start}
    while not beats[paths[0][-1], start]:
        path = paths.pop(0)
        unseen = [int(each) for each in np.flatnonzero(beats[path[-1]]) if each not in seen]
        seen.update(unseen)
        paths += [[*path, each] for each in unseen]
    return [*paths[0], start]


def _reachable(edges: Mask) -> Mask:
    reach = edges | np.eye(len(edges), dtype=bool)
    for via in range(len(edges)):
        reach |= np.outer(reach[:, via], reach[via])
    return reach
