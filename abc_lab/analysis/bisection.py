"""The search for guilty commits. It decides what to run next, and runs nothing itself.

A wrong answer or a crash is found by halving. A slowdown or a worse cost is noisy, so each commit
is run beside the two that enclose it, and all runs so far are fitted together: a wrong turn then
shows in the fit, and is undone. docs/methods.md has the rules.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Protocol

import numpy as np
from scipy import special

WRONG, CRASH, SLOWER, COSTLIER = "wrong answer", "crash", "slowdown", "worse cost"

# The least rise that is looked for: in ln(time), and in the relative gap between two costs.
_LEAST = {SLOWER: 0.05, COSTLIER: 0.001}
_NOISY_SECONDS = 0.05  # A shorter run is no cheaper to learn from, as its start-up varies.
_STOP_AT = 3  # times the good end's time: by then a run's side is clear
_MOST_SUSPECTS = 6
_MOST_STEPS = 60
_MOST_TRIES = 27


@dataclass(frozen=True)
class Sample:
    """What the search needs of one judged run."""

    seconds: float  # as measured
    status: str = "ok"
    solved: bool = True
    wrong: bool = False
    answer: str = ""  # with its optimum or value; empty if it claims nothing
    disputed: bool = False
    cost: tuple[float, ...] | None = None  # by level, and lower is better
    command: str = ""


Samples = dict[tuple[str, int], Sample]  # by instance and seed


class OutOfTime(Exception):
    """The next runs would exceed the budget."""


class Lab(Protocol):
    """Where the commits are, and what runs them."""

    def path(self, good: str, bad: str) -> list[str]:
        """A line of commits from one to the other, both included."""

    def branches(self, parent: str, merge: str) -> list[list[str]]:
        """The lines that a commit merges, each from where it left `parent`'s."""

    def builds(self, commit: str) -> bool: ...

    def run(
        self,
        commits: Sequence[str],
        instances: Sequence[str],
        repetitions: int = 1,
        *,
        seed: int | None = None,
        limit: float | None = None,
    ) -> list[Samples]:
        """New runs of the commits, which take turns. Without `seed`, on seeds not used before."""


@dataclass(eq=False)
class Fault:
    """One way in which the bad end is worse, and where it came in.

    Attributes:
        kind: "wrong answer", "crash", "slowdown" or "worse cost".
        instances: Those on which it was followed.
        candidates: The commits that can be to blame, the oldest first.
        commit: The guilty commit, if there is just one.
        gradual: Whether it grew over many commits.
        size: The relative change, 0.25 for 25% more time.
        sized_on: The instances on which `size` was measured.
        interval: The 95% confidence interval of `size`.
        at_least: Whether runs hit the limit, so that the true change is larger.
        command: A command that shows the fault.
        levels: By commit, its relative change since the good end, or its share of faulty runs.
    """

    kind: str
    instances: list[str]
    line: list[str] = field(repr=False)  # the last commit without the fault, then the candidates
    gradual: bool = False
    size: float | None = None
    interval: tuple[float, float] | None = None
    at_least: bool = False
    command: str = ""
    levels: dict[str, float] = field(default_factory=dict, repr=False)
    sized_on: list[str] = field(default_factory=list)

    @property
    def candidates(self) -> list[str]:
        return self.line[1:]

    @property
    def commit(self) -> str | None:
        return self.line[1] if len(self.line) == 2 else None

    @property
    def edges(self) -> tuple[str, str]:
        return self.line[0], self.line[-1]


@dataclass
class Search:
    """Fills `faults`, the gravest first. They hold what is known, whenever it is stopped."""

    lab: Lab
    line: list[str]
    groups: dict[str, str]  # by instance
    faults: list[Fault] = field(default_factory=list)
    skipped: set[str] = field(default_factory=set)  # do not build, or fail in another way

    def explain(self, good: Samples, bad: Samples) -> None:
        """Follow each difference between these runs of the two ends."""
        pairs = {key: (good[key], bad[key]) for key in good if key in bad}
        for kind in (WRONG, CRASH):
            self._failures(kind, pairs)
        for kind in (SLOWER, COSTLIER):
            self._rises(kind, pairs)

    def middle(self, line: list[str]) -> str | None:
        """The commit to try next between the ends of `line`, far from those that were skipped."""
        while True:
            parts = groupby(line[1:-1], self.skipped.__contains__)
            longest = max((list(part) for skip, part in parts if not skip), key=len, default=None)
            if not longest:
                return None
            if self.lab.builds(commit := longest[len(longest) // 2]):
                return commit
            self.skipped.add(commit)

    def _failures(self, kind: str, pairs: dict[tuple[str, int], tuple[Sample, Sample]]) -> None:
        tests = {key: _failure_test(kind, *pair) for key, pair in pairs.items()}
        keys = [key for key, (old, new) in pairs.items() if tests[key](new) and not tests[key](old)]
        keys.sort(key=lambda key: pairs[key][0].seconds + pairs[key][1].seconds)
        first_seeds = dict(reversed(keys))
        found: list[Fault] = []
        for instance in self._spread(list(dict.fromkeys(name for name, _ in keys))):
            key = instance, first_seeds[instance]
            hunt = _Halving(self, Fault(kind, [instance], self.line), tests[key], key[1])
            if known := next((each for each in found if hunt.is_due_to(each)), None):
                known.instances.append(instance)
            elif hunt.follow():
                found.append(hunt.fault)

    def _rises(self, kind: str, pairs: dict[tuple[str, int], tuple[Sample, Sample]]) -> None:
        ends = {name: pair for (name, _), pair in pairs.items()}
        seen: dict[str, list[float]] = {name: [] for name in ends}
        for (name, _), (old, new) in pairs.items():
            seen[name].append(_value(kind, new, old) - _value(kind, old, old))
        rises = {name: float(np.mean(each)) for name, each in seen.items()}

        def suspects(names: list[str]) -> list[str]:
            """The most evidence for the least time first."""

            def yield_of(name: str) -> float:
                old, new = (max(each.seconds, _NOISY_SECONDS) for each in ends[name])
                return min(rises[name], 0.5) ** 2 / (old + min(new, _STOP_AT * old))

            return sorted((n for n in names if rises[n] >= _LEAST[kind]), key=yield_of)[::-1]

        # A rise within the noise of all instances is a suspect only if nothing clearer is.
        largest = max((r for n, r in rises.items() if r > 0 and _is_timed(ends[n])), default=0)
        clear = [name for name in ends if rises[name] >= min(largest / 2, 0.15)]
        names = self._spread(suspects([n for n in clear if _is_timed(ends[n])]) or suspects(clear))
        if len(names) > 2:  # Of many instances some look worse by chance, but hardly twice.
            again = _Rise(self, kind, {name: ends[name] for name in names})
            differences = again.differences(self.line[0], self.line[-1], 1, stop=True)
            rises |= {name: min(rises[name], differences[at]) for at, name in enumerate(names)}
            names = suspects(names)
        while names:
            panel = [name for name in names if self.groups[name] == self.groups[names[0]]][:2]
            found = _Rise(self, kind, {name: ends[name] for name in panel}).follow()
            found = [self._once(each) for each in found]
            names = [name for name in names if self.groups[name] != self.groups[panel[0]]]
            for name in list(names) if found else ():
                alone = _Rise(self, kind, {name: ends[name]})
                edges = [each.edges for each in found]
                if (
                    sum(alone.differences(*each, 1, stop=True)[0] for each in edges)
                    > rises[name] / 2
                ):
                    found[0].instances.append(name)
                    names.remove(name)

    def _once(self, fault: Fault) -> Fault:
        """The fault that is known already, if other instances have led to the same one."""
        for known in self.faults[: self.faults.index(fault)]:
            is_same = known.line == fault.line or (known.gradual and fault.gradual)
            if known.kind == fault.kind and is_same:
                known.instances += fault.instances
                self.faults.remove(fault)
                return known
        return fault

    def _spread(self, names: list[str]) -> list[str]:
        """The first few, but one of each group before a second: it may have a fault of its own."""
        firsts = {self.groups[name]: name for name in reversed(names)}.values()
        return sorted(names, key=lambda name: name not in firsts)[:_MOST_SUSPECTS]


def _is_timed(pair: tuple[Sample, Sample]) -> bool:
    return pair[1].seconds >= _NOISY_SECONDS


def _failure_test(kind: str, good: Sample, bad: Sample) -> Callable[[Sample], bool]:
    if kind == CRASH:
        return lambda run: run.status in ("error", "memout") and not run.wrong
    # A later step runs no witness, so it goes by the answer. In a dispute, the good end's holds.
    differs = good.answer not in ("", bad.answer) and not good.wrong
    contradicts = differs and (bad.wrong or bad.disputed)
    return lambda run: run.wrong or (contradicts and run.answer == bad.answer)


def _value(kind: str, run: Sample, good: Sample) -> float:
    """Higher is worse. NaN if the run tells nothing, as it failed in another way."""
    if run.wrong or run.disputed or run.status in ("error", "pending"):
        return math.nan
    if kind == SLOWER:
        timed = good.solved and (run.solved or run.status == "timeout")
        return math.log(max(run.seconds, 1e-4)) if timed else math.nan
    if good.cost is None or run.cost is None:
        return 1.0 if good.cost else math.nan
    levels = (pair for pair in zip(good.cost, run.cost, strict=False) if pair[0] != pair[1])
    old, new = next(levels, (1.0, 1.0))
    return (new - old) / max(abs(old), abs(new))


@dataclass
class _Halving:
    """Follows a wrong answer or a crash on one instance. One faulty run convicts a commit."""

    search: Search
    fault: Fault
    is_faulty: Callable[[Sample], bool]
    seed: int
    tries: int = 1

    def follow(self) -> bool:
        search, line = self.search, self.search.line
        search.faults.append(self.fault)
        while not (shows := self._shows(line[-1])) and self.tries < _MOST_TRIES:
            self.tries *= 3
        while shows:
            before, guilty = self._halve(line)
            # The fault may show only now and then, or have lain hidden until the search changed.
            self.tries *= 3
            if not self._run([before, guilty])[0]:
                return True
            line = search.lab.path(line[0], before) if before in line else [before]
            shows = len(line) > 1 and self.tries <= _MOST_TRIES
        search.faults.remove(self.fault)
        return False

    def is_due_to(self, other: Fault) -> bool:
        return self._run(other.edges) == [False, True]

    def _halve(self, line: list[str]) -> tuple[str, str]:
        self.fault.line = line
        while middle := self.search.middle(line):
            at, shows = line.index(middle), self._shows(middle)
            if shows is None:
                self.search.skipped.add(middle)
            else:
                line = line[: at + 1] if shows else line[at:]
                self.fault.line = line
        for branch in self.search.lab.branches(*line) if len(line) == 2 else ():
            if self.search.lab.builds(branch[-1]) and self._shows(branch[-1]):
                return self._halve(branch)
        return line[0], line[-1]

    def _shows(self, commit: str) -> bool | None:
        return self._run([commit])[0]

    def _run(self, commits: Sequence[str]) -> list[bool | None]:
        """None for a commit that gave no answer which could be wrong."""
        fault, verdicts = self.fault, list[bool | None]()
        made = self.search.lab.run(commits, fault.instances[:1], self.tries, seed=self.seed)
        for commit, samples in zip(commits, made, strict=True):
            faulty = [run for run in samples.values() if self.is_faulty(run)]
            fault.levels[commit] = len(faulty) / len(samples)
            fault.command = faulty[0].command if faulty else fault.command
            mute = fault.kind == WRONG and all(run.status == "error" for run in samples.values())
            verdicts.append(True if faulty else None if mute else False)
        return verdicts


class _Fit:
    """Each commit's level, by least squares from blocks of runs that were made side by side."""

    def __init__(self, blocks: list[dict[str, float]], line: list[str]) -> None:
        known = [{c: v for c, v in block.items() if c in line} for block in blocks]
        known = [block for block in known if len(block) > 1]
        self.commits = [commit for commit in line if any(commit in block for block in known)]
        rows, values = [], []
        for block in known:  # Centring a block removes its instance, its seed and its hour.
            own = np.array([[commit == each for each in self.commits] for commit in block], float)
            rows.append(own - own.mean(axis=0))
            values.append(np.array([*block.values()]) - np.mean([*block.values()]))
        design, observed = np.vstack(rows), np.concatenate(values)
        self._covariance = np.linalg.pinv(design.T @ design, hermitian=True, rcond=1e-9)
        self._levels = self._covariance @ design.T @ observed
        self.freedom = max(len(observed) - len(known) - len(self.commits) + 1, 1)
        self.noise = math.sqrt(np.sum((observed - design @ self._levels) ** 2) / self.freedom)

    def rise(self, *spans: tuple[str, str]) -> tuple[float, float]:
        """The change in level over these spans together, and its standard error."""
        weights = np.zeros(len(self.commits))
        for first, last in spans:
            weights[self.commits.index(first)] -= 1
            weights[self.commits.index(last)] += 1
        spread = math.sqrt(max(float(weights @ self._covariance @ weights), 0))
        return float(weights @ self._levels), self.noise * spread


@dataclass
class _Rise:
    """Follows a slowdown or a worse cost on one or two instances."""

    search: Search
    kind: str
    ends: dict[str, tuple[Sample, Sample]]  # by instance
    blocks: list[dict[str, float]] = field(default_factory=list)
    last: list[Sample] = field(default_factory=list)  # the latest runs of the latest commit

    def follow(self, line: list[str] | None = None) -> list[Fault]:
        """Nothing, if the ends do not differ beyond noise."""
        line, faults = line or self.search.line, self.search.faults
        if not self._confirm(line[0], line[-1]):
            return []
        found: list[Fault] = []
        rest = self._open(line)
        for _ in range(_MOST_STEPS):
            fit = _Fit(self.blocks, line)
            total, blamed = fit.rise((line[0], line[-1]))[0], [each.edges for each in found]
            for fault in (*found, rest):
                fault.levels = {c: self._relative(fit.rise((line[0], c))[0]) for c in fit.commits}
            spans = [span for span in pairwise(fit.commits) if span not in blamed]
            unexplained, error = fit.rise(*spans)
            if unexplained <= max(2.5 * error, total / 5):
                faults.remove(rest)
                break
            span = max(spans, key=lambda each: fit.rise(each)[0])
            (rise, error), between = fit.rise(span), _between(line, *span)
            repetitions = min(math.ceil(12 * (fit.noise / total) ** 2 / len(self.ends)) or 1, 64)
            if rise < unexplained / 4 and rise + 2 * error < unexplained / 2:
                self._spread_over(rest, line, fit, spans)
                break
            if rise <= 2 * error:
                self._sample(span, repetitions)
                continue
            # While much of the rise lies elsewhere, no commit is cleared yet.
            rest.line = between if rise > unexplained / 2 else line
            if middle := self.search.middle(between):
                self._sample([span[0], middle, span[1]], repetitions)
                if middle not in _Fit(self.blocks, line).commits:
                    self.search.skipped.add(middle)
            elif self._measure(rest, span, 2 * repetitions) > total / 5:
                rest.line = between
                found.append(rest)
                rest = self._open(line)
        for fault in found if self.kind == SLOWER else ():
            _level_to_size(fault, line)
        found = [each for fault in found for each in self._within_merge(fault)]
        return [*found, rest] if rest in faults else found

    def differences(self, old: str, new: str, repetitions: int, *, stop: bool) -> list[float]:
        blocks = self._sample([old, new], repetitions, stop=stop)
        return [block.get(new, math.nan) - block.get(old, math.nan) for block in blocks]

    def _open(self, line: list[str]) -> Fault:
        fault = Fault(self.kind, list(self.ends), line, command=self.last[0].command)
        fault.sized_on = list(self.ends)
        self.search.faults.append(fault)
        return fault

    def _confirm(self, good: str, bad: str) -> bool:
        """On new runs alone, since the instances were chosen for how they looked."""
        seen: list[float] = []
        for pairs in (4, 4, 8, 16, 32, 64):
            seen += self.differences(good, bad, math.ceil(pairs / len(self.ends)), stop=True)
            mean, margin = _mean_and_margin(seen, 0.999)
            if mean - margin > 0 and mean >= _LEAST[self.kind]:
                return True
            if not mean + margin / 4 >= 2 * _LEAST[self.kind]:
                break
        return False

    def _measure(self, fault: Fault, span: tuple[str, str], repetitions: int) -> float:
        """The size of a change, from runs that chose nothing. Gives it only if it is certain."""
        ran_out = not all(new.solved for _, new in self.ends.values())
        seen = self.differences(*span, max(repetitions, 6 // len(self.ends)), stop=ran_out)
        mean, margin = _mean_and_margin(seen, 0.975)
        if not mean > margin:
            return 0
        fault.size, fault.command = self._relative(mean), self.last[0].command
        fault.interval = self._relative(mean - margin), self._relative(mean + margin)
        fault.at_least = self.kind == SLOWER and not all(run.solved for run in self.last)
        return mean

    def _spread_over(
        self, fault: Fault, line: list[str], fit: _Fit, spans: list[tuple[str, str]]
    ) -> None:
        rise, error = fit.rise(*spans)
        rising = [span for span in spans if fit.rise(span)[0] > rise / 20]
        fault.line = _between(line, rising[0][0], rising[-1][1])
        margin = error * special.stdtrit(fit.freedom, 0.975)
        fault.gradual, fault.size = True, self._relative(rise)
        fault.interval = self._relative(rise - margin), self._relative(rise + margin)

    def _within_merge(self, fault: Fault) -> Iterator[Fault]:
        """A merge is to blame itself only if no branch that it brings is."""
        lab = self.search.lab
        for branch in lab.branches(*fault.edges) if fault.commit else ():
            usable = lab.builds(branch[0]) and lab.builds(branch[-1])
            if usable and (within := _Rise(self.search, self.kind, self.ends).follow(branch)):
                self.search.faults.remove(fault)
                for each in within:
                    each.levels = fault.levels
                yield from within
                return
        yield fault

    def _sample(
        self, commits: Sequence[str], repetitions: int, *, stop: bool = True
    ) -> list[dict[str, float]]:
        longest = max(good.seconds for good, _ in self.ends.values())
        limit = _STOP_AT * max(longest, _NOISY_SECONDS) if self.kind == SLOWER else None
        made = self.search.lab.run(
            commits, list(self.ends), repetitions, limit=limit if stop else None
        )
        blocks = []
        for key in made[0]:
            values = (_value(self.kind, each[key], self.ends[key[0]][0]) for each in made)
            blocks.append({c: v for c, v in zip(commits, values, strict=True) if not math.isnan(v)})
        ceiling = math.log(limit) if limit else math.inf  # so that all blocks have one scale
        self.blocks += [{c: min(v, ceiling) for c, v in block.items()} for block in blocks]
        self.last = list(made[-1].values())
        return blocks

    def _relative(self, level: float) -> float:
        return math.expm1(level) if self.kind == SLOWER else level


def _level_to_size(fault: Fault, line: list[str]) -> None:
    """The search stops slow runs early, so its levels show less of a step than was measured."""
    before, after = (1 + fault.levels[commit] for commit in fault.edges)
    factor = before * (1 + (fault.size or 0)) / after
    for commit in fault.levels.keys() & line[line.index(fault.edges[1]) :]:
        fault.levels[commit] = (1 + fault.levels[commit]) * factor - 1


def _between(line: list[str], first: str, last: str) -> list[str]:
    return line[line.index(first) : line.index(last) + 1]


def _mean_and_margin(values: list[float], quantile: float) -> tuple[float, float]:
    known = [each for each in values if not math.isnan(each)]
    if len(known) < 2:
        return math.nan, math.nan
    error = np.std(known, ddof=1) / math.sqrt(len(known))
    return float(np.mean(known)), float(error * special.stdtrit(len(known) - 1, quantile))
