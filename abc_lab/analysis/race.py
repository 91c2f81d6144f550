"""Where a race stands, by betting on samples without replacement (Waudby-Smith and Ramdas)."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from abc_lab.analysis.basis import check_size, clock_and_limit, p_value, stored_race, wrong_answers
from abc_lab.analysis.costs import only_times_note
from abc_lab.backends.racing import RaceTerms, race_order
from abc_lab.errors import UsageError
from abc_lab.limits import MAX_RACED
from abc_lab.notes import Note, as_notes, texts
from abc_lab.overview import Overview, Shown
from abc_lab.results.arrays import Floats, Ints, Mask, codes, flag, is_among
from abc_lab.results.endings import censored, penalised
from abc_lab.results.judge import Runs
from abc_lab.wording import by_configuration, counted, duration, listed

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STAKES = np.array([0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97])
_LEAST_MARGIN = 1e-9
_NAMED = 3
# Instances taken at once. A product of so many factors stays within a float.
_BLOCK = 32
_LAGS_AT_ONCE = 1_000_000  # pairs times instances, which bounds the memory


class Drop(NamedTuple):
    loser: int
    against: int
    instances: int
    evidence: float  # infinite if the instances left could not make up for the lag


def evidence(lags: Floats, total: int) -> Floats:
    """W after each of the first of `total` instances, that a side with these lags is worse."""
    lags = lags[:, None]
    returns = _returns(lags, np.cumsum(lags, axis=0) - lags, total - np.arange(len(lags)))
    return _wealth(returns, np.zeros((len(_STAKES), 1)))[:, 0]


def eliminate(charges: Floats, alpha: float) -> tuple[list[Drop], int]:
    """Who drops out, in order, and the number of instances that were used.

    `charges` lie between 0 and 1, with a row per instance in the race's order and a column per
    configuration. NaN is a run not yet made. Nobody drops out on the last instance.
    """
    total, size = charges.shape
    bar = (size - 1) / alpha
    made = np.vstack([np.isnan(charges), np.ones(size, bool)]).argmax(axis=0)
    sums = np.vstack([np.zeros(size), np.cumsum(charges, axis=0)])
    alive = np.ones(size, bool)
    a, b = np.nonzero(~np.eye(size, dtype=bool))
    log_wealth = np.zeros((len(_STAKES), len(a)))
    drops: list[Drop] = []
    start = 0
    while start < (ready := min(made[alive].min(), total - 1)):
        end = int(min(start + np.clip(_LAGS_AT_ONCE // len(a), 1, _BLOCK), ready))
        left = total - np.arange(start, end)
        # Unlike indexing, `take` keeps rows contiguous, which the products below need to be quick.
        lagged = sums[start : end + 1].take(a, axis=1) - sums[start : end + 1].take(b, axis=1)
        returns = _returns(np.diff(lagged, axis=0), lagged[:-1], left)

        # Most pairs cannot reach the bar within this block, and need only its last wealth.
        utmost = log_wealth + np.outer(_STAKES, np.maximum(returns, 0).sum(axis=0))
        may_be_certain = lagged.max(axis=0) > left[-1] - 1
        near = np.flatnonzero((utmost.max(axis=0) >= np.log(bar)) | may_be_certain)
        wealth = _wealth(returns[:, near], log_wealth[:, near])
        wealth[lagged[1:, near] > left[:, None] - 1 + _LEAST_MARGIN] = np.inf
        for step in np.flatnonzero((wealth >= bar).any(axis=1)):
            seen = int(start + step + 1)
            beaten = (wealth[step] >= bar) & alive[a[near]] & alive[b[near]]
            pairs = near[beaten]
            drops += _drop(a[pairs], b[pairs], wealth[step, beaten], sums[seen], alive, seen)
            if alive.sum() == 1:
                return drops, seen

        for row, stake in enumerate(_STAKES):
            product = (returns + 1 / stake).prod(axis=0)
            log_wealth[row] += np.log(product) + len(returns) * np.log(stake)
        if not (both := alive[a] & alive[b]).all():
            a, b, log_wealth = a[both], b[both], log_wealth[:, both]
        start = end
    return drops, int(made[alive].min())


def _drop(a: Ints, b: Ints, wealth: Floats, sums: Floats, alive: Mask, seen: int) -> list[Drop]:
    """Take out each beaten `a`, the worst first, as long as a `b` that beats it is still in."""
    drops = []
    for at in np.lexsort((sums[b], -wealth, -sums[a])):
        if alive[a[at]] and alive[b[at]]:
            alive[a[at]] = False
            drops.append(Drop(int(a[at]), int(b[at]), seen, float(wealth[at])))
    return drops


def _returns(lags: Floats, before: Floats, left: Ints) -> Floats:
    """What a stake of 1 gains, if the `left` instances must average m for a tie."""
    one_plus_m = (1 - before / left[:, None]).clip(_LEAST_MARGIN, 2)
    return (1 + lags) / one_plus_m - 1


def _wealth(returns: Floats, log_start: Floats) -> Floats:
    logs = log_start[:, None] + np.cumsum(np.log1p(_STAKES[:, None, None] * returns), axis=1)
    return np.exp(np.minimum(logs, 700)).mean(axis=0)


@dataclass(frozen=True, eq=False)
class Standing:
    """`charges` are PAR-k over `scale`, by instance in the race's order and by configuration."""

    names: list[str]
    charges: Floats
    scale: float
    cell: Ints  # by run: its place in `charges`, flattened
    drops: list[Drop]
    instances: int  # the prefix that counts
    disputed: bool
    alpha: float

    @property
    def dropped(self) -> list[str]:
        """Nobody while an answer is disputed: the winner's speed may be that of a liar."""
        return [] if self.disputed else [self.names[drop.loser] for drop in self.drops]

    @property
    def still_in(self) -> list[str]:
        dropped = self.dropped
        return [name for name in self.names if name not in dropped]

    @property
    def decided(self) -> bool:
        return len(self.names) > 1 and len(self.still_in) == 1

    @property
    def ran_out(self) -> bool:
        return self.instances == len(self.charges)

    @property
    def over(self) -> bool:
        """Whether the race needs no further run."""
        return self.decided or (self.ran_out and not self.disputed)

    @property
    def leaders(self) -> list[int]:
        """Of those not beaten, the ones with the lowest PAR-k on the prefix."""
        sums = self.charges[: self.instances].sum(axis=0)
        sums[[drop.loser for drop in self.drops]] = np.inf
        return np.flatnonzero(np.isclose(sums, sums.min(), rtol=1e-12, atol=0)).tolist()

    @cached_property
    def seen(self) -> Ints:
        """By configuration: the instances on which it was in the race."""
        seen = np.full(len(self.names), self.instances)
        for drop in self.drops:
            seen[drop.loser] = drop.instances
        return seen

    @cached_property
    def closest(self) -> tuple[float, int]:
        """Of the leader's rivals, the one whose lag is the most likely to be luck, after its p.

        The bets take the times as they are, and a rerun would give others.
        """
        leader, beaten_by = self.leaders[0], {drop.loser: drop.against for drop in self.drops}

        def luck(rival: int, ahead: int) -> float:
            lags = (self.charges[:, rival] - self.charges[:, ahead])[: self.seen[rival]]
            if len(lags) < 2 or lags.mean() <= 0:
                return 1.0
            t = lags.mean() * math.sqrt(len(lags)) / max(lags.std(ddof=1), _LEAST_MARGIN**2)
            return 2 * float(special.stdtr(len(lags) - 1, -t))

        rivals = (at for at in range(len(self.names)) if at != leader)
        return max((min(luck(r, leader), luck(r, beaten_by.get(r, leader))), r) for r in rivals)

    @property
    def leader(self) -> str | None:
        is_alone = self.over and len(self.leaders) == 1 < len(self.names)
        return self.names[self.leaders[0]] if is_alone else None

    @property
    def winner(self) -> str | None:
        return self.leader if self.leader and self.closest[0] < self.alpha else None


def standing(runs: Runs, *, k: float = 2, alpha: float = 0.05, seed: int = 1) -> Standing:
    check_size(runs, "A race", MAX_RACED)
    frame, names = runs.frame, runs.configurations
    instances = frame["instance"].cat.categories
    place = pd.Index(race_order(instances, seed)).get_indexer(instances)
    cell = place[codes(frame["instance"])] * len(names) + codes(frame["configuration"])
    limit = float(frame["limit"].min())
    time = censored(np.where(frame["solved"], frame["time"], np.inf), limit)
    charged = np.where(is_among(frame["status"], "pending"), np.nan, penalised(time, limit, k))
    size = len(instances) * len(names)
    with np.errstate(invalid="ignore"):
        means = np.bincount(cell, charged, size) / np.bincount(cell, minlength=size)
    charges = means.reshape(-1, len(names)) / (k * limit)
    drops, used = eliminate(charges, alpha) if len(names) > 1 else ([], 0)
    found = runs.answers.frame
    disputed = ((found["verdict"] == "disputed") & found["configuration"].isin(names)).any()
    return Standing(names, charges, k * limit, cell, drops, used, bool(disputed), alpha)


class Race(Shown):
    """Which configuration has the lowest PAR-k on these instances, from as few as it takes.

    Attributes:
        winner: Its name. None while the race is open or an answer is disputed, on a tie, and
            where it is too close to call.
        leader: The one with the lowest PAR-k when the race ended, however close.
        decided: Whether the evidence left one configuration before the instances ran out.
        instances: How many instances, in the race's order, the verdict rests on.
    """

    def __init__(self, runs: Runs, terms: RaceTerms) -> None:
        runs.with_times()
        if len(runs.configurations) < 2:
            raise UsageError(f"A race needs two configurations. Add one to {runs.name}.")
        if not flag(runs.frame, "entered", True).all():
            raise UsageError(
                "A race needs every configuration on every instance, and these entered different "
                "ones. Choose a part that all entered with select()."
            )
        self.k, self.alpha, self.seed = terms.k, terms.alpha, terms.seed
        self._runs, self._terms = runs, terms
        self._standing = now = standing(runs, k=self.k, alpha=self.alpha, seed=self.seed)
        self.winner, self.decided, self.instances = now.winner, now.decided, now.instances
        self.leader, self._seen = now.leader, now.seen
        self._pending = is_among(runs.frame["status"], "pending")
        self._is_replay = not self._pending.any()

    @property
    def share(self) -> float:
        """The solver time used over that of all runs, which is estimated where none was made."""
        used, whole = self._seconds
        return used / whole if whole else 1.0

    @cached_property
    def _seconds(self) -> tuple[float, float]:
        frame, now = self._runs.frame, self._standing
        spent = frame[self._runs.clock].clip(upper=frame["limit"]).fillna(frame["time"]).to_numpy()
        place, configuration = np.divmod(now.cell, len(now.names))
        needed = place < self._seen[configuration]
        if self._is_replay:
            return spent[needed].sum(), spent.sum()
        # Only the prefix is a fair sample: beyond it, the quick runs finish first.
        means = pd.Series(spent[needed]).groupby(configuration[needed]).mean()
        estimate = means.reindex(configuration[self._pending]).to_numpy().sum()
        used = spent[~self._pending].sum()
        return used, used + estimate

    @cached_property
    def frame(self) -> pd.DataFrame:
        """A row per configuration, the last to drop out first.

        `instances` is how many it ran in the race, and `par` its PAR-k on them. One that dropped
        out did so `against` another, which had `par_against` on those, at the wealth `evidence`.
        """
        now = self._standing
        drops = {drop.loser: drop for drop in now.drops}

        def par(at: int, seen: int) -> float:
            return now.charges[:seen, at].mean() * now.scale if seen else math.nan

        rows = []
        for at, (name, seen) in enumerate(zip(now.names, self._seen.tolist(), strict=True)):
            status = "winner" if name == self.winner else "still in"
            beaten: tuple[object, ...] = (None, math.nan, math.nan)
            if drop := drops.get(at):
                status = "suspended" if now.disputed else "dropped"
                beaten = (now.names[drop.against], par(drop.against, seen), drop.evidence)
            rows.append((name, status, seen, par(at, seen), *beaten))
        columns = ["status", "instances", "par", "against", "par_against", "evidence"]
        frame = pd.DataFrame(rows, columns=["configuration", *columns]).set_index("configuration")
        return frame.iloc[np.lexsort((frame["par"], -self._seen))]

    @property
    def summary(self) -> str:
        """One sentence: who won, at what confidence, on how many instances, and what it saved."""
        return "; ".join(filter(None, [self._verdict(), *self._reservations()])) + "."

    def _verdict(self) -> str:
        now, par = self._standing, f"PAR-{self.k:g}"
        everything = counted(len(now.charges), "instance")
        progress = f"{now.instances:,} of {everything}"
        if now.disputed:
            found = self._runs.answers.frame
            where = found.loc[found["verdict"] == "disputed", "instance"].unique()
            return (
                f"The verdict is suspended, since answers conflict on {listed(where)}: "
                "settle that with expected answers or a verify command"
            )
        if not now.over:
            return f"The race is open after {progress}, with {listed(now.still_in)} still in"
        p, rival = now.closest
        pair = now.charges[: now.seen[rival], [now.leaders[0], rival]]
        ahead, behind = pair.mean(axis=0) * now.scale
        lead = f"{ahead:,.6g} s against {behind:,.6g} s for {now.names[rival]}"
        if not self.leader:
            tied = f"{listed([now.names[at] for at in now.leaders])} tie exactly"
            tied += f", at a {par} of {ahead:,.6g} s"
            return f"The race ran out of instances: on all {everything}, {tied}"
        if not self.winner:
            return (
                f"The race is too close to call after {progress}: {self.leader} leads, with a "
                f"{par} of {lead} on the {now.seen[rival]:,} that both ran, but a rerun could "
                f"reverse that (paired t-test, {p_value(p, self.alpha)})"
            )
        if not now.decided:
            return (
                f"The race ran out of instances, and {self.winner} won: its {par} is {lead} "
                f"on {now.seen[rival]:,} of {everything} (paired t-test, {p_value(p, self.alpha)})"
            )
        claim = f"the lowest {par} of {len(now.names)} configurations"
        if len(now.names) == 2:
            claim = f"a lower {par} than {now.names[rival]}"
        (used, whole), share = self._seconds, f"{_percent(self.share)} of the solver time"
        saving = f"this would have been decided after {progress} and {share}"
        if not self._is_replay:
            saving = f"decided after {progress}, in about {share}"
            saving += f", which saved about {duration(whole - used)}"
        confidence = f"{100 * (1 - self.alpha):g}% confidence"
        return f"{self.winner} has {claim} on these instances, with {confidence}: {saving}"

    def _reservations(self) -> list[str]:
        """Wrong answers and crashes, those of the best first: they count as unsolved."""
        frame, names = self._runs.frame, list(self.frame.index)
        made = by_configuration(frame, ~self._pending)
        crashed = by_configuration(frame, is_among(frame["status"], "error"))
        crashes = {n: f"crashed on {crashed[n]:,} of {counted(made[n], 'run')}" for n in crashed}
        lies = {name: f"gave {some}" for name, some in wrong_answers(self._runs).items()}
        said = []
        for faults in (lies, crashes):
            clauses = [f"{name} {faults[name]}" for name in names if name in faults]
            if len(clauses) > _NAMED + 1:
                clauses[_NAMED:] = [f"and {len(clauses) - _NAMED} others did too"]
            said += [f"{', '.join(clauses)}, counted as unsolved"] if clauses else []
        if self._standing.over and not self._is_replay:
            said.append("answers on the instances not run are unchecked")
        return said

    @property
    def notes(self) -> list[str]:
        """The terms of the race, and what qualifies its verdict."""
        return texts(self._notes())

    def _notes(self) -> list[Note]:
        now = self._standing
        terms = f"par is PAR-{self.k:g} in seconds ({clock_and_limit(self._runs)})"
        legend = (
            f"{terms} on the first instances in the order of seed {self.seed}, so rows with "
            "different numbers of them do not compare. A configuration drops out when the evidence "
            f"against it reaches {self._bar:g}, or the rest cannot make up for its lag. The best "
            f"one does so with a chance of at most {self.alpha:g}."
        )
        notes = []
        stored, runs = stored_race(self._runs), self._runs
        if stored and (stored != self._terms or runs.chosen or runs.is_lowered):
            notes.append(
                f"This is not the race that ran, with k = {stored.k:g}, α = {stored.alpha:g} and "
                f"seed {stored.seed}. What is chosen after seeing runs carries no guarantee."
            )
        means = now.charges.mean(axis=0)
        if self._is_replay and self.leader and means.min() < means[now.leaders[0]] * (1 - 1e-12):
            best = now.names[means.argmin()]
            notes.append(f"This order misleads: on all instances, {best} is best.")
        own = [*only_times_note(runs), *(note for note in runs.notes if note.kind != "race")]
        brief = f"{terms}, each on its own instances."
        return as_notes([*notes, *own, Note("legend", legend, brief=brief)])

    def plot(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """How the evidence against each configuration grew.

        Args:
            ax: Axes to draw in, in place of a new figure.
            width: The new figure's width in points.
        """
        from abc_lab.report.plots.statistics import growing_evidence

        now = self._standing
        rivals = {drop.loser: drop.against for drop in now.drops}
        curves = {}
        for name in self.frame.index:
            at = now.names.index(name)
            if (rival := rivals.get(at, now.leaders[0])) != at:
                lags = (now.charges[:, at] - now.charges[:, rival])[: self._seen[at]]
                curves[name] = evidence(lags, len(now.charges))
        return growing_evidence(self, self._runs, curves, self._bar, ax, width)

    def to_html(self) -> str:
        return self._overview().to_html()

    @property
    def _bar(self) -> float:
        return (len(self._standing.names) - 1) / self.alpha

    def _overview(self) -> Overview:
        shown = self.frame.dropna(axis="columns", how="all")
        if "against" in shown:
            out = shown["against"].notna()
            shown = shown.assign(
                against=shown["against"].where(out, ""),
                par_against=shown["par_against"].map("{:.2f}".format).where(out, ""),
                evidence=shown["evidence"].map("{:,.0f}".format).where(out, ""),
            ).replace({"evidence": {"inf": "certain"}})
        return Overview(self.summary, table=shown, digits={"par": 2}, notes=self._notes())


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{100 * share:.1g}%"
