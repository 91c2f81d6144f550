"""Which answers are confirmed, which are wrong, and which cannot all be right.

Evidence counts in this order: a check of the run's own output, a check of another run's, the
expected answer, and last the other runs' word, which can only start a dispute.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pandas as pd

from abc_lab.notes import RUNS, Note, texts
from abc_lab.overview import Overview, Shown
from abc_lab.results.arrays import Ints, Mask, anywhere, flag, is_among, rounds
from abc_lab.results.costs import Cost, Value, agree, parse_cost, parse_value, same_value
from abc_lab.wording import by_configuration, counted, listed, quoted

CHECKED = ("confirmed", "refuted")

_CONTRADICTION = "the file's columns contradict each other"
_FALSE_MODEL = "its model is false"
_HAS_MODEL = {"sat": 1, "unsat": -1, "unknown": 0, "": 0}
_REASONS_IN_A_NOTE = 2
_SHOWN = 50

_Entry = tuple[int, str, float]


@dataclass(frozen=True, eq=False, repr=False)
class AnswerCheck(Shown):
    """The wrong and the conflicting answers of some results.

    Attributes:
        frame: A row for each of them, with its `verdict` and the `reason`.
        wrong: By run, whether its answer is known to be wrong.
        disputed: Whether another run contradicts it, and nothing tells who is right.
        confirmed: Whether a check, or the expected answer, bears it out. Of a disputed optimum,
            that is its cost.
    """

    frame: pd.DataFrame
    wrong: Mask
    disputed: Mask
    confirmed: Mask

    @property
    def alarm(self) -> bool:
        """Whether any answer is wrong or disputed."""
        return not self.frame.empty

    @property
    def notes(self) -> list[str]:
        """The findings in words."""
        return texts(answer_notes(self))

    def __repr__(self) -> str:
        return replace(self._overview(), table=None).to_text()

    def _overview(self) -> Overview:
        if not self.alarm:
            return Overview(notes=["No wrong or conflicting answer found."])
        shown = self.frame.head(_SHOWN).dropna(axis="columns", how="all")
        return Overview(table=shown, notes=self.notes)


def find_wrong(
    runs: pd.DataFrame,
    expected: Mapping[str, str] | None = None,
    same_problem: bool = True,
    checks: pd.DataFrame | None = None,
) -> AnswerCheck:
    """Hold each run against the checks, the expected answer and the other runs.

    An expected answer is sat, unsat, unknown, or a number: a value, or the optimal cost. With
    `same_problem=False` each repetition of an instance is a problem of its own, as from a seeded
    generator. `checks` has what the runs on scripts with several checks said, and what is wanted.
    """
    trial = _Trial(runs, expected or {}, same_problem)
    trial.own_checks()
    if checks is not None and len(checks):
        trial.scripts(checks)
    if "answer_value" in runs:
        trial.values()
    trial.verdicts()
    if "objective" in runs:
        trial.costs()
    return trial.findings()


class _Claim(NamedTuple):
    """That a solution has this cost, and perhaps that none is better."""

    at: int
    cost: Cost  # negated if a higher one is better
    tolerance: float

    def beats(self, other: "_Claim") -> bool:
        if len(other.cost) != len(self.cost):
            return False  # the levels need not be the same ones
        tolerance = max(self.tolerance, other.tolerance)
        pairs = zip(self.cost, other.cost, strict=True)
        return next((a < b for a, b in pairs if not agree(a, b, tolerance, floor=1)), False)

    def differs(self, other: "_Claim") -> bool:
        return len(other.cost) != len(self.cost) or other.beats(self) or self.beats(other)


class _Trial:
    """Gathers the findings. Its arrays are by run, and a run's first finding stands."""

    def __init__(self, runs: pd.DataFrame, expected: Mapping[str, str], same_problem: bool) -> None:
        self.runs, self.instance = runs, runs["instance"].cat.codes.to_numpy()
        self.problem: Ints = self.instance
        if not same_problem:
            self.problem = rounds(self.instance, pd.factorize(runs["repetition"])[0])
        wanted, self.numbers = _read_expected(expected, runs["instance"].cat.categories)
        self.wanted = wanted[self.instance] if expected else np.zeros(len(runs), np.int8)
        self.has_number = np.isin(self.instance, list(self.numbers))

        # A crashed run claims nothing (a solver says sat to a pipe that broke). A stopped one may
        # have found a model, but has proved nothing.
        stopped = is_among(runs["status"], "timeout", "memout")
        self.finished = is_among(runs["status"], "ok") | (stopped & flag(runs, "cut"))
        self.claims = self.finished | stopped
        self.optimum = is_among(runs["answer"], "optimum") & self.finished
        self.sat = (is_among(runs["answer"], "sat") & self.claims) | self.optimum
        self.unsat = is_among(runs["answer"], "unsat") & self.finished

        self.wrong, self.confirmed = np.zeros((2, len(runs)), bool)
        self._finding = np.zeros(len(runs), np.int8)
        self._texts = [("", "")]

    def own_checks(self) -> None:
        runs = self.runs
        verified = runs["verified"].to_numpy(float) if "verified" in runs else np.nan
        decided = (self.finished | self.sat) & ~is_among(runs["answer"], "unknown")
        if "model_fault" in runs:
            self._find(runs["model_fault"].notna().to_numpy() & self.claims, "wrong", _FALSE_MODEL)
        self._find((verified == 0) & decided, "wrong", "its output failed verify")
        # What a file of ours states.
        is_true, is_false = (np.asarray(runs.get("checked") == word, bool) for word in CHECKED)
        self._find(flag(runs, "wrong") | is_false, "wrong", "the file marks it as wrong")
        self._find(flag(runs, "disputed"), "disputed", _CONTRADICTION)
        # A checker of models lets every unsat pass, so that takes one that was meant for it.
        passed = (verified == 1) & decided & (~self.unsat | flag(runs, "is_certified"))
        holds = (flag(runs, "model_holds") & self.claims) | is_true
        self.confirmed = (passed | holds) & ~self.wrong
        # Another run's word can put an optimum in doubt, but not the cost of a true model.
        self._has_true_cost = holds & ("objective" in runs and runs["objective"].notna().to_numpy())

    def scripts(self, checks: pd.DataFrame) -> None:
        def contradict(one: str, other: str) -> bool:
            pairs = zip(one, other, strict=False)
            return one != other and any(a + b in ("su", "us") for a, b in pairs)

        rivals: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        positions = self.runs.index.get_indexer(checks.index)
        for at, said, wanted in zip(positions, checks["said"], checks["wanted"], strict=True):
            if self.claims[at] and contradict(said, wanted):
                self._find([at], "wrong", "a check-sat expects the other answer")
            elif self.claims[at]:
                rivals[self.problem[at]][said].append(at)
                self.confirmed[at] |= bool(said) and said == wanted and "?" not in said
        for by_letters in rivals.values():
            for said, alike in by_letters.items():
                if any(contradict(said, other) for other in by_letters):
                    self._find(alike, "disputed", "another run answers a check-sat differently")
        # The last verdict of a script that was not finished is that of an earlier check.
        self.sat[positions] &= self.finished[positions]

    def values(self) -> None:
        column = self.runs["answer_value"]
        has_value = column.notna().to_numpy()
        # A count of 0 goes with either verdict, and no number that is expected is a cost.
        zeros = [text for text in column.cat.categories if parse_value(text) == 0]
        self.sat &= ~is_among(column, *zeros)
        names = self.runs["configuration"]
        counters = is_among(names, *names[has_value].unique())
        may_be_unsat = [at for at, number in self.numbers.items() if parse_value(number) == 0]
        self.wanted[counters & np.isin(self.instance, may_be_unsat)] = 0
        chosen = has_value & self.finished & ~is_among(self.runs["answer"], "unknown")
        for instance, given in self._by_problem(chosen, "answer_value"):
            values = [(at, parse_value(text), tolerance) for at, text, tolerance in given]
            rivals: set[tuple[Value, float]] = {each[1:] for each in values}
            if number := self.numbers.get(instance):
                rivals = {(parse_value(number), 0)}
            for at, value, own in values:
                if all(same_value(value, rival, max(own, theirs)) for rival, theirs in rivals):
                    self.confirmed[at] |= bool(number)
                elif number:
                    self._find([at], "wrong", "another value is expected")
                else:
                    self._find([at], "disputed", "another run gives a different value")

    def verdicts(self) -> None:
        sat, unsat = self.sat, self.unsat
        has_model = anywhere(sat & self.confirmed, self.problem)
        has_proof = anywhere(unsat & self.confirmed, self.problem)
        # The user's checker is worth no more than the user's sheet.
        is_checked = anywhere(flag(self.runs, "model_holds"), self.problem)
        in_doubt = has_model & ~is_checked & (self.wanted < 0)
        self._find(unsat & in_doubt, "disputed", "unsat is expected, but a model passed verify")
        self._find(unsat & has_model & ~self.confirmed, "wrong", "another run's model is confirmed")
        self._find(sat & has_proof & ~self.confirmed, "wrong", "another run's proof is confirmed")
        for said, other, word in ((sat, -1, "unsat"), (unsat, 1, "sat")):
            against = said & (self.wanted == other)
            doubt = f"{word} is expected, but a check confirms the opposite"
            self._find(against & self.confirmed, "disputed", doubt)
            self._find(against, "wrong", f"{word} is expected")
        sat, unsat = sat & ~self.wrong, unsat & ~self.wrong
        self._find(sat & anywhere(unsat, self.problem), "disputed", "another run says unsat")
        self._find(unsat & anywhere(sat, self.problem), "disputed", "another run says sat")

    def costs(self) -> None:
        runs = self.runs
        has_optimum = anywhere(self.optimum, self.problem) | self.has_number
        if not has_optimum.any():
            return
        maximize, is_checked = flag(runs, "maximize"), flag(runs, "model_holds")
        is_proved = self.optimum & flag(runs, "is_certified") & self.confirmed
        priced = has_optimum & self.claims & runs["objective"].notna().to_numpy()
        for instance, given in self._by_problem(priced, "objective"):
            higher = bool(maximize[given[0][0]])
            claims = [_Claim(at, _oriented(text, higher), slack) for at, text, slack in given]
            claims = [claim for claim in claims if claim.cost]
            unless = f"(if a {'lower' if higher else 'higher'} cost is better, set maximize="
            unless += f"{not higher})"
            self._against_checks(claims, is_checked, is_proved, unless)
            claims = [claim for claim in claims if not self.wrong[claim.at]]
            if number := self.numbers.get(instance):
                self._against_expected(claims, _Claim(-1, _oriented(number, higher), 0), unless)
            else:
                self._against_each_other(claims, unless)

    def findings(self) -> AnswerCheck:
        runs, rows = self.runs, np.flatnonzero(self._finding)
        if self.wanted.any():
            self.confirmed |= self.sat & ~self.optimum & (self.wanted > 0) & ~self.has_number
            self.confirmed |= self.unsat & (self.wanted < 0)
        verdict, reason = np.array(self._texts, dtype=object)[self._finding[rows]].T
        flagged = runs.iloc[rows]
        if "model_fault" in runs:
            reason = np.where(reason == _FALSE_MODEL, flagged["model_fault"].astype(object), reason)
        names = ["instance", "configuration", "repetition"]
        said = [*names, "answer", "objective", *runs.columns.intersection(["answer_value"])]
        frame = flagged.reindex(columns=said).assign(verdict=verdict, reason=reason)
        found = self._finding != 0
        frame = frame.sort_values(names, ignore_index=True)
        confirmed = self.confirmed & ~self.wrong & (~found | self._has_true_cost)
        return AnswerCheck(frame, self.wrong, found & ~self.wrong, confirmed)

    def _against_checks(
        self, claims: list[_Claim], is_checked: Mask, is_proved: Mask, unless: str
    ) -> None:
        solutions = _distinct([each for each in claims if is_checked[each.at]])
        optima = _distinct([each for each in claims if is_proved[each.at]])
        for claim in claims:
            is_beaten = self.optimum[claim.at] and any(each.beats(claim) for each in solutions)
            if is_beaten and not is_proved[claim.at]:
                self._find([claim.at], "wrong", "another run's model is confirmed, and better")
            elif not is_checked[claim.at] and any(claim.beats(each) for each in optima):
                reason = f"its cost is better than a confirmed optimum {unless}"
                self._find([claim.at], "wrong", reason)

    def _against_expected(self, claims: list[_Claim], wanted: _Claim, unless: str) -> None:
        beats = f"its cost is better than the expected optimum {unless}"
        for claim in claims:
            if self.confirmed[claim.at] and claim.beats(wanted):
                self._find([claim.at], "disputed", beats)
            elif self.optimum[claim.at] and claim.differs(wanted):
                self._find([claim.at], "wrong", "another optimum is expected")
            elif claim.beats(wanted):
                self._find([claim.at], "wrong", beats)
            else:
                self.confirmed[claim.at] |= self.optimum[claim.at]

    def _against_each_other(self, claims: list[_Claim], unless: str) -> None:
        optima = _distinct([each for each in claims if self.optimum[each.at]])
        better = [claim for claim in claims if any(claim.beats(each) for each in optima)]
        for claim in claims:
            if not self.optimum[claim.at]:
                reason = claim in better and f"its cost is better than a proven optimum {unless}"
            elif any(claim.differs(each) for each in optima):
                reason = "another run proves a different optimum"
            else:
                is_beaten = any(each.beats(claim) for each in better)
                reason = is_beaten and f"another run found a better cost {unless}"
            if reason:
                self._find([claim.at], "disputed", reason)

    def _find(self, chosen: Mask | list[int], verdict: str, reason: str) -> None:
        rows = np.flatnonzero(chosen) if isinstance(chosen, np.ndarray) else np.array(chosen)
        if len(rows := rows[self._finding[rows] == 0]):
            if (verdict, reason) not in self._texts:
                self._texts.append((verdict, reason))
            self._finding[rows] = self._texts.index((verdict, reason))
            self.wrong[rows] = verdict == "wrong"

    def _by_problem(self, chosen: Mask, column: str) -> Iterator[tuple[int, list[_Entry]]]:
        """Its instance, and of each run that may be right the position, cell and tolerance."""
        rows = np.flatnonzero(chosen & ~self.wrong)
        cells = self.runs[column].iloc[rows]
        tolerances = self.runs.get("tolerance", pd.Series(0.0, self.runs.index)).iloc[rows]
        problems = defaultdict(list)
        for entry in zip(rows.tolist(), cells, tolerances.fillna(0), strict=True):
            problems[self.problem[entry[0]]].append(entry)
        return ((int(self.instance[each[0][0]]), each) for each in problems.values())


def _oriented(text: str, maximize: bool) -> Cost:
    cost = parse_cost(text) or ()
    return tuple(map(Decimal.copy_negate, cost)) if maximize else cost


def _distinct(claims: list[_Claim]) -> list[_Claim]:
    return list({claim[1:]: claim for claim in claims}.values())


def _read_expected(expected: Mapping[str, str], instances: pd.Index) -> tuple[Ints, dict[int, str]]:
    """By instance 1 (has a model), -1 (has none) or 0; and the numbers that are expected."""
    wanted, numbers = np.zeros(len(instances), dtype=np.int64), {}
    for at, name in enumerate(instances.tolist() if expected else ()):
        word = str(expected.get(name, "")).strip().lower()
        if word in _HAS_MODEL:
            wanted[at] = _HAS_MODEL[word]
        else:
            wanted[at], numbers[at] = 1, word
    return wanted, numbers


def answer_notes(check: AnswerCheck, configurations: Collection[str] | None = None) -> list[Note]:
    """One note on the wrong answers of these configurations, and one on their disputes."""
    if not check.alarm:
        return []
    # The reader of a file that contradicts itself names the line.
    frame = check.frame[check.frame["reason"] != _CONTRADICTION]
    own = frame if configurations is None else frame[frame["configuration"].isin(configurations)]
    notes = []
    if runs := by_configuration(own, wrong := own["verdict"] == "wrong"):
        finding = f"The answers of {RUNS} are wrong, and count as unsolved"
        if len(runs) == 1:
            many = counted(sum(runs.values()), "wrong answer")
            finding = f"{quoted(*runs)} gave {many}, counted as unsolved"
        reasons = "; ".join(own["reason"][wrong].unique()[:_REASONS_IN_A_NOTE])
        wording = f"{finding}, on {listed(own['instance'][wrong].unique())}: {reasons}."
        notes.append(Note("wrong", wording, runs, f"{finding}."))
    if runs := by_configuration(own, disputed := own["verdict"] == "disputed"):
        instances = own["instance"][disputed].unique()
        first = frame[(frame["instance"] == instances[0]) & (frame["verdict"] == "disputed")]
        finding = f"Answers conflict on {counted(len(instances), 'instance')}"
        wording = (
            f"{finding} ({listed(instances)}), and count as unsolved until that is settled. "
            f"On {quoted(instances[0])}, {_positions(first)}."
        )
        notes.append(Note("disputed", wording, runs, f"{finding}, and count as unsolved."))
    return notes


def _positions(rows: pd.DataFrame) -> str:
    """Who says what on one instance, and what would settle it."""
    reason, remedy = rows["reason"].iloc[0], "Give `expected` or `verify`"
    if "check-sat" in reason:
        return f"{listed(rows['configuration'].unique())} differ in a check-sat. {remedy}"
    answer = rows["answer"].astype("str")
    said = answer.where(answer == "optimum", "the cost") + " " + rows["objective"].astype("str")
    if "answer_value" in rows and rows["answer_value"].notna().any():
        said = rows["answer_value"].astype("str").str.replace(r"(?<=^.{30}).+", "…", regex=True)
        remedy = "Give `expected`, or a `tolerance` if the values are approximate"
    positions = [
        f"{claim} from {listed(names.unique())}"
        for claim, names in rows["configuration"].groupby(said.fillna(answer), sort=False)
    ]
    if "expected" in reason:
        positions.append("the expected answer, although a check confirms it")
        remedy = "Correct `expected`"
    return " (".join([" stands against ".join(positions), *reason.split(" (")[1:]]) + f". {remedy}"
