"""Find answers that are wrong, and answers that cannot all be right."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.errors import UsageError
from abc_lab.notes import Note
from abc_lab.results.arrays import Ints, Mask, flag, is_among
from abc_lab.results.costs import Cost, parse_cost
from abc_lab.wording import counted, listed, quoted

_CONTRADICTION = "the file's columns contradict each other"
_HAS_MODEL = {"sat": 1, "unsat": -1, "unknown": 0, "": 0}


@dataclass(frozen=True, eq=False)
class Findings:
    """`wrong` marks the runs known to be wrong; `frame` also lists the disputed ones."""

    wrong: Mask
    frame: pd.DataFrame
    notes: list[Note]

    @property
    def alarm(self) -> bool:
        return not self.frame.empty


def find_wrong(
    runs: pd.DataFrame,
    expected: Mapping[str, str] | None = None,
    *,
    same_problem: bool = True,
    checks: pd.DataFrame | None = None,
) -> Findings:
    """Check each run against `verify`, the expected answer and the other runs.

    An expected answer is sat, unsat, unknown, or the optimal cost. With `same_problem=False`
    each repetition of an instance is a problem of its own, as from a seeded generator.
    `checks` has what the runs on scripts with several checks said, and what is wanted of them.
    """
    findings = _Ledger(len(runs))
    instance = runs["instance"].cat.codes.to_numpy()
    problem = instance.astype(np.int64)
    if not same_problem and len(runs):
        repetition = pd.factorize(runs["repetition"])[0]
        problem = pd.factorize(problem * (repetition.max() + 1) + repetition)[0]

    def anywhere(mask: Mask) -> Mask:
        """By run: whether `mask` holds for some run on the same problem."""
        if not mask.any():
            return mask
        found = np.zeros(problem.max() + 1, dtype=bool)
        found[problem[mask]] = True
        return found[problem]

    # A crashed run claims nothing (a solver says sat to a pipe that broke). A stopped one may
    # have found a model, but has proved nothing.
    finished = is_among(runs["status"], "ok")
    stopped = is_among(runs["status"], "timeout", "memout")
    if "cut" in runs:
        finished = finished | (stopped & runs["cut"].to_numpy(dtype=bool))
    optimum = is_among(runs["answer"], "optimum") & finished
    sat = (is_among(runs["answer"], "sat") & (finished | stopped)) | optimum
    unsat = is_among(runs["answer"], "unsat") & finished
    verified = runs["verified"].to_numpy(dtype=float) if "verified" in runs else np.nan
    failed = (verified == 0) & (finished | sat) & ~is_among(runs["answer"], "unknown")
    findings.add(failed, "wrong", "its output failed verify")
    findings.add(flag(runs, "wrong"), "wrong", "the file marks it as wrong")
    findings.add(flag(runs, "disputed"), "disputed", _CONTRADICTION)
    if checks is not None and len(checks):
        scripted = runs.index.isin(checks.index)
        _check_scripts(runs, checks, problem, finished | stopped, findings)
        # The last verdict of a script that was not finished is that of an earlier check.
        sat, unsat = (each & (finished | ~scripted) for each in (sat, unsat))

    # A model is easy to check. A checker that passes an unsat has often checked nothing.
    has_model = anywhere(sat & (verified == 1))
    notes: list[Note] = []
    costs: dict[str, Cost] = {}
    if expected:
        wanted, costs = _read_expected(expected, runs["instance"].cat.categories)
        if not runs["instance"].cat.categories.isin(list(expected)).any():
            cause = f"none of their names ({listed(list(expected))}) is that of an instance"
            notes.append(Note("unchecked", f"No expected answer was checked: {cause}.", brief=""))
        want_sat, want_unsat = wanted[instance] > 0, wanted[instance] < 0
        findings.add(
            want_unsat & has_model & (sat | unsat),
            "disputed",
            "unsat is expected, but a model passed verify",
        )
        findings.add(want_unsat & sat, "wrong", "unsat is expected")
        findings.add(want_sat & unsat, "wrong", "sat is expected")
    findings.add(unsat & has_model, "wrong", "another run's model passed verify")

    sat, unsat, optimum = sat & ~findings.wrong, unsat & ~findings.wrong, optimum & ~findings.wrong
    conflict = anywhere(sat) & anywhere(unsat)
    findings.add(conflict & sat, "disputed", "another run says unsat")
    findings.add(conflict & unsat, "disputed", "another run says sat")
    if "objective" in runs and (costs or optimum.any()):
        has_optimum = anywhere(optimum) | is_among(runs["instance"], *costs)
        priced = has_optimum & (finished | stopped) & runs["objective"].notna().to_numpy()
        claims = _claims(runs, priced & ~findings.wrong, problem, optimum, verified == 1)
        _check_costs(claims, costs, findings)

    frame = findings.frame(runs)
    return Findings(findings.wrong, frame, _notes(frame) + notes)


class _Ledger:
    """The first finding on a run stands."""

    def __init__(self, size: int) -> None:
        self.wrong = np.zeros(size, dtype=bool)
        self._finding = np.zeros(size, dtype=np.int8)
        self._texts = [("", "")]

    def add(self, mask: Mask, verdict: str, reason: str) -> None:
        if mask.any():
            new = mask & (self._finding == 0)
            self._finding[new] = len(self._texts)
            self._texts.append((verdict, reason))
            if verdict == "wrong":
                self.wrong |= new

    def frame(self, runs: pd.DataFrame) -> pd.DataFrame:
        rows = np.flatnonzero(self._finding)
        flagged = runs.iloc[rows]
        texts = np.array(self._texts, dtype=object)[self._finding[rows]]
        frame = flagged[["instance", "configuration", "repetition", "answer"]].assign(
            objective=flagged.get("objective"), verdict=texts[:, 0], reason=texts[:, 1]
        )
        return frame.sort_values(["instance", "configuration", "repetition"], ignore_index=True)


def _check_scripts(
    runs: pd.DataFrame, checks: pd.DataFrame, problem: Ints, claims: Mask, findings: _Ledger
) -> None:
    def contradict(one: str, other: str) -> bool:
        return one != other and any(a + b in ("su", "us") for a, b in zip(one, other, strict=False))

    wrong, disputed = np.zeros((2, len(runs)), bool)
    rivals: dict[int, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    positions = runs.index.get_indexer(checks.index)
    for at, said, wanted in zip(positions, checks["said"], checks["wanted"], strict=True):
        wrong[at] = claims[at] and contradict(said, wanted)
        if claims[at] and not wrong[at]:
            rivals[problem[at]][said].append(at)
    for by_letters in rivals.values():
        for said, positions in by_letters.items():
            disputed[positions] = any(contradict(said, other) for other in by_letters)
    findings.add(wrong, "wrong", "a check-sat expects the other answer")
    findings.add(disputed, "disputed", "another run answers a check-sat differently")


class _Claim(NamedTuple):
    at: int
    instance: str
    cost: Cost  # negated if a higher one is better
    tolerance: float
    is_proof: bool
    is_verified: bool
    maximize: bool

    def beats(self, cost: Cost, tolerance: float = 0) -> bool:
        if len(cost) != len(self.cost):
            return False  # the levels need not be the same ones
        slack = Decimal(max(self.tolerance, tolerance))
        pairs = zip(self.cost, cost, strict=True)
        apart = ((a, b) for a, b in pairs if abs(a - b) > slack * max(abs(a), abs(b), Decimal(1)))
        return next((own < other for own, other in apart), False)

    def differs(self, cost: Cost, tolerance: float = 0) -> bool:
        beaten = self._replace(cost=cost).beats(self.cost, tolerance)
        return len(cost) != len(self.cost) or beaten or self.beats(cost, tolerance)


def _claims(
    runs: pd.DataFrame, chosen: Mask, problem: Ints, proofs: Mask, verified: Any
) -> list[list[_Claim]]:
    """By problem."""
    texts = runs["objective"][chosen]
    costs = {text: parse_cost(text) for text in texts.unique()}
    maximize = flag(runs, "maximize").tolist()
    tolerance = runs.get("tolerance", pd.Series(0.0, runs.index)).fillna(0)[chosen]
    verified = np.broadcast_to(verified, len(runs))
    claims = defaultdict(list)
    for at, instance, text, slack in zip(
        np.flatnonzero(chosen).tolist(), runs["instance"][chosen], texts, tolerance, strict=True
    ):
        if cost := costs[text]:
            known = proofs[at], verified[at], maximize[at]
            claims[problem[at]].append(
                _Claim(at, instance, _oriented(cost, maximize[at]), slack, *known)
            )
    return list(claims.values())


def _oriented(cost: Cost, maximize: bool) -> Cost:
    return tuple(level.copy_negate() for level in cost) if maximize else cost


def _check_costs(
    problems: list[list[_Claim]], expected: dict[str, Cost], findings: _Ledger
) -> None:
    found: dict[tuple[str, str], list[int]] = defaultdict(list)
    for claims in problems:
        maximize = claims[0].maximize
        other = "lower" if maximize else "higher"
        unless = f"(if a {other} cost is better, set maximize={not maximize})"
        if wanted := _oriented(expected.get(claims[0].instance, ()), maximize):
            for claim in claims:
                beats = f"its cost is better than the expected optimum {unless}"
                if claim.is_verified and claim.beats(wanted):
                    found["disputed", beats].append(claim.at)
                elif claim.is_proof and claim.differs(wanted):
                    found["wrong", "another optimum is expected"].append(claim.at)
                elif claim.beats(wanted):
                    found["wrong", beats].append(claim.at)
            continue
        proofs = [claim for claim in claims if claim.is_proof]
        optima = {(claim.cost, claim.tolerance) for claim in proofs}
        better = [claim for claim in claims if any(claim.beats(*each) for each in optima)]
        for proof in proofs:
            refuting = [claim for claim in better if claim.beats(proof.cost, proof.tolerance)]
            if any(proof.differs(*each) for each in optima):
                found["disputed", "another run proves a different optimum"].append(proof.at)
            elif refuting:
                found["disputed", f"another run found a better cost {unless}"].append(proof.at)
        beating = [claim.at for claim in better if not claim.is_proof]
        found["disputed", f"its cost is better than a proven optimum {unless}"] += beating
    for (verdict, reason), positions in found.items():
        chosen = np.zeros(len(findings.wrong), bool)
        chosen[positions] = True
        findings.add(chosen, verdict, reason)


def _read_expected(
    expected: Mapping[str, str], instances: pd.Index
) -> tuple[NDArray[np.int8], dict[str, Cost]]:
    """By instance 1 (has a model), -1 (has none) or 0; and the expected optima."""
    wanted = np.zeros(len(instances), dtype=np.int8)
    costs = {}
    for index, name in enumerate(instances.tolist()):
        given = expected.get(name)
        word = "" if given is None else str(given).strip().lower()
        if word in _HAS_MODEL:
            wanted[index] = _HAS_MODEL[word]
        elif cost := parse_cost(word):
            wanted[index], costs[name] = 1, cost
        else:
            raise UsageError(
                f"The expected answer for {name} is {given!r}. "
                "Give sat, unsat, unknown, or the optimal cost."
            )
    return wanted, costs


def _notes(frame: pd.DataFrame) -> list[Note]:
    notes = []
    wrong = frame[frame["verdict"] == "wrong"]
    for name, rows in wrong.groupby("configuration", observed=True):
        finding = f"{quoted(name)} gave {counted(len(rows), 'wrong answer')}, counted as unsolved"
        reasons = "; ".join(rows["reason"].unique())
        wording = f"{finding}, on {listed(rows['instance'].unique())}: {reasons}."
        notes.append(Note("wrong", wording, {str(name): len(rows)}, f"{finding}."))
    # The reader of a file that contradicts itself names the line.
    disputed = frame[(frame["verdict"] == "disputed") & (frame["reason"] != _CONTRADICTION)]
    if len(disputed):
        instances = disputed["instance"].unique()
        first = disputed[disputed["instance"] == instances[0]]
        wording = (
            f"Answers conflict on {counted(len(instances), 'instance')} ({listed(instances)}), and "
            f"there is no telling which is wrong, so all of them count. On {quoted(instances[0])}, "
            f"{_positions(first)}. To settle it, give expected answers or a verify command."
        )
        brief = f"Answers conflict on {counted(len(instances), 'instance')}; all of them count."
        notes.append(Note("disputed", wording, brief=brief))
    return notes


def _positions(rows: pd.DataFrame) -> str:
    if "check-sat" in (reason := rows["reason"].iloc[0]):
        return f"{listed(rows['configuration'].unique())} differ in a check-sat"
    said = rows["answer"].astype(str).where(rows["answer"] == "optimum", "the cost")
    said = (said + " " + rows["objective"].astype(str)).fillna(rows["answer"].astype(str))
    positions = [
        f"{answer} from {listed(names.unique())}"
        for answer, names in rows["configuration"].groupby(said, sort=False)
    ]
    if "is expected" in reason:
        positions.append("the expected unsat, although a model passed verify")
    if "expected optimum" in reason:
        positions.append("the expected optimum, although the solution passed verify")
    return " stands against ".join(positions) + " (".join(["", *reason.split(" (")[1:]])
