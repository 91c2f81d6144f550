"""What each run of a folder claims, what it would have to, and what the checks on the node found.

A function given as `answers` is applied here, and what it gave is stored for readers without it.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.definition.answers import CODE, SOLVER_FORMAT, is_code, is_verdict_due
from abc_lab.definition.instances import SMT_LIB
from abc_lab.errors import BuilderError, FolderError
from abc_lab.results.arrays import is_among, spread
from abc_lab.results.costs import parse_cost
from abc_lab.results.counting import once_per_kind
from abc_lab.results.endings import stored_verdict
from abc_lab.results.run import Run, each_run
from abc_lab.runner.verifying import key_for
from abc_lab.store.attempts import coded
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import ANSWERS, OK, Folder
from abc_lab.store.submissions import Reading

if TYPE_CHECKING:
    from abc_lab.results.folder_source import Joined

_FILE = "answers.json"

Said = Sequence[str | None]  # the answer, the cost and the value
Functions = Mapping[str, Callable[..., object]]  # given as `answers`, by configuration


class Claims:
    """Reads the attempts that count, under these `answers`, `check` and `tolerance`."""

    def __init__(self, joined: "Joined", reading: Reading) -> None:
        self._joined, self._reading = joined, reading
        self._plan, self._printed = joined.submission.plan, joined.printed

    def added_to(self, frame: pd.DataFrame, functions: Functions) -> pd.DataFrame:
        """Add the answers, costs and values to the facts, and what the checks made of them."""
        instance, configuration = (
            frame[name].array.codes for name in ("instance", "configuration")
        )
        frame = frame.assign(**self._answers(instance, configuration))
        for position, name in enumerate(self._plan.settings.configurations):
            if is_code(self._reading.answers_of(name)):
                self._apply(functions.get(name), name, frame, configuration == position)
        if "answer_value" in frame:
            frame["answer"] = frame["answer"].mask(
                frame["answer"].isna() & frame["answer_value"].notna(), "sat"
            )
        if self._reading.check and self._joined.has("model"):
            self._add_models(frame)
        return frame.assign(**self._verified(frame["answer"]))

    def _answers(self, instance: NDArray[Any], configuration: NDArray[Any]) -> dict[str, Any]:
        printed, codes = self._printed, self._printed.codes
        outcomes, kind = once_per_kind(
            lambda run: printed.interpreter(run).outcome(
                printed.text("verdict", run), printed.text("objective", run)
            ),
            configuration,
            codes["verdict"],
            codes["objective"],
        )
        rules = [cost and cost[1] for _, cost in outcomes]
        objective = spread(kind, [cost and cost[0] for _, cost in outcomes])
        is_lenient = self._reading.require_answer is False
        any_solution = [is_lenient or bool(rule and not rule.needs_proof) for rule in rules]
        columns = {
            "answer": spread(kind, [each[0] for each in outcomes]).set_categories(ANSWERS),
            "objective": objective,
            "costs": spread(np.where(objective.isna(), -1, codes["costs"]), printed.texts["costs"]),
            "checks": spread(codes["checks"], printed.texts["checks"]),
            "needs_no_proof": np.array(any_solution)[kind],
            **self._needs(instance, configuration),
        }
        # Most experiments have none of these, and a million cells each would cost time.
        if any(rules):
            columns["tolerance"] = np.array([rule.tolerance if rule else 0 for rule in rules])[kind]
            plans = [bool(rule and rule.has_solution and not rule.needs_proof) for rule in rules]
            columns["has_plan"] = np.array(plans)[kind]
        if (codes["value"] >= 0).any():
            columns["answer_value"] = spread(codes["value"], printed.texts["value"])
        if any(given := list(map(self._reading.tolerance_of, self._plan.settings.configurations))):
            columns["given_tolerance"] = np.array(given)[configuration]
        return columns

    def _needs(self, instance: NDArray[Any], configuration: NDArray[Any]) -> dict[str, Any]:
        """What each run must print in order to be solved."""
        plan, readers, required = (
            self._plan,
            self._printed.interpreters,
            self._reading.require_answer,
        )
        can_tell = np.array([each.vocabulary.can_tell_success for each in readers])
        is_own = np.array([each.answers is not None for each in readers])
        # The plan's programs include those of `prepare` and `verify`.
        commands = plan.settings.commands
        always, by_format = np.array(
            [
                is_verdict_due([name for name in each.programs if name in commands[each.name].text])
                for each in plan.configurations
            ]
        ).T
        names = pd.Index(plan.instances.names, dtype="str")
        is_smt_lib = names.str.contains(SMT_LIB.pattern.replace("(", "(?:"))[instance]
        is_due = (always | is_own | bool(required))[configuration]
        if (is_in_a_format := names.str.contains(SOLVER_FORMAT)).any():
            is_due |= is_in_a_format[instance] & by_format[configuration]
        reads_smt = np.array([each.answers == "smt" for each in readers])
        return {
            "needs_answer": is_due,
            "needs_no_answer": (~can_tell | (required is False))[configuration],
            "is_smt_lib": is_smt_lib,
            "is_script": (is_smt_lib & ~is_own[configuration]) | reads_smt[configuration],
            "is_unread": self._printed.incomplete & (is_own & can_tell)[configuration],
        }

    def _add_models(self, frame: pd.DataFrame) -> None:
        """What our own check found. A true model bears out a cost only if that is its own."""
        codes, found = (
            self._joined.codes("model"),
            coded(self._joined.attempts.table["model"])[1].to_pylist(),
        )
        fault = spread(codes, [None if each.startswith("true") else each for each in found])
        cost = spread(codes, [each[5:] if each.startswith("true ") else None for each in found])
        # A solver that lists all models says unsat once there is no further one.
        for run in np.flatnonzero(is_among(frame["answer"], "unsat") & (codes >= 0) & fault.isna()):
            if "sat" in self._printed.interpreter(run).meanings(self._printed.text("verdict", run)):
                frame.loc[run, "answer"] = "sat"
        has_solution = is_among(frame["answer"], "sat", "optimum")
        claims = has_solution | (frame["answer"].isna() & frame["objective"].notna())
        frame["model_holds"] = claims & (codes >= 0) & fault.isna()
        frame["model_fault"] = pd.Series(fault).where(claims)
        if len(cost.categories):
            costs = pd.Series(cost).astype("str")
            objective = frame["objective"].astype("str").fillna(costs.where(has_solution))
            frame["objective"] = objective.astype("category")
            frame["model_holds"] &= costs.isna() | (costs == objective)

    def _verified(self, answer: pd.Series) -> dict[str, Any]:
        """The verdict of `verify`, where it is about the answer as that is read today."""
        if not self._joined.has("verify_exit_code"):
            return {"verified": np.nan, "is_undecided": False}
        exit_codes = np.nan_to_num(self._joined.numbers("verify_exit_code"), nan=-1).astype(int)

        def verdict(run: int) -> tuple[str, bool]:
            if self._joined.states[run] != OK:
                return "", False
            attempt = self._joined.attempt(
                run, "verify_verdict", "verify_exit_code", "verify_output"
            )
            word, _, key = stored_verdict(attempt, self._plan.settings).partition(" ")
            fits = key_for(None if pd.isna(answer[run]) else answer[run], [key]) is not None
            return word if fits else "", key == answer[run]

        texts = map(self._joined.codes, ("verify_verdict", "verify_output"))
        features = (
            self._joined.states.astype(int),
            answer.cat.codes.to_numpy(),
            exit_codes.clip(-1),
            *texts,
        )
        verdicts, kind = once_per_kind(verdict, *features)
        words, is_certified = map(np.array, zip(*verdicts, strict=True))
        return {
            "verified": np.select([words == "passed", words == "failed"], [1, 0], np.nan)[kind],
            "is_undecided": (words == "undecided")[kind],
            "is_certified": is_certified[kind],
        }

    def _apply(
        self, function: Callable[..., Any] | None, name: str, frame: pd.DataFrame, own: Any
    ) -> None:
        """Put what a function says in place of one configuration's answers."""
        made = frame[own & (self._joined.rows >= 0)]
        identities = self._joined.identities().loc[made.index].itertuples(index=False)
        attempts = [f"{writer} {line:.0f}" for writer, line in identities]
        folder, code = self._joined.submission.folder, self._reading.answers_of(name)[CODE]
        if function is None:
            said = _stored(folder, name, code)
        else:
            runs = each_run(made, self._joined.read_output, self._joined.read_files)
            results = (_call(function, run) for run in runs)
            said = {key: each for key, each in zip(attempts, results, strict=True) if each}
            if self._reading is self._joined.submission.header.reading:
                _store(folder, name, code, said)
        rows = [said.get(key, [None] * 3) for key in attempts]
        answers, costs, values = ([row[at] for row in rows] for at in range(3))
        before = frame["objective"].astype("str")
        for column, cells in {
            "answer": answers,
            "objective": costs,
            "answer_value": values,
        }.items():
            if column in frame or any(cells):
                texts = frame.get(column, pd.Series(None, frame.index)).astype("str")
                texts[made.index] = pd.array(cells, dtype="str")
                frame[column] = texts.astype("category")
        frame["answer"] = frame["answer"].cat.set_categories(ANSWERS)
        frame["costs"] = frame["costs"].where(frame["objective"].astype("str") == before)
        frame.loc[made.index, "needs_no_proof"] = (
            "optimum" not in answers or self._reading.require_answer is False
        )
        frame.loc[made.index, "is_unread"] = np.array([key not in said for key in attempts], bool)


def _call(function: Callable[[Run], Any], run: Run) -> Said | None:
    """None if the run's log is lost."""
    try:
        given = function(run)
        parts = dict(given) if isinstance(given, Mapping) else {"answer": given}
        answer, cost, value = (parts.pop(key, None) for key in ("answer", "cost", "value"))
        if parts or not (answer is None or (isinstance(answer, str) and answer in ANSWERS)):
            raise ValueError(f"it returned {given!r:.100}")
        value = (
            str(Decimal(value) if isinstance(value, int) else value) if value is not None else None
        )
        return [answer, None if cost is None else _cost_text(cost), value]
    except FolderError:
        return None
    except Exception as error:
        raise BuilderError(
            f"The function given as answers failed on {run}: {type(error).__name__}: {error}\n"
            f"It must return one of {', '.join(ANSWERS)} or None, or a dict with such an 'answer' "
            "and a 'cost' or 'value'. Mend it and read again; no run is repeated."
        ) from error


def _stored(folder: Folder, configuration: str, name: str) -> dict[str, Said]:
    """By attempt, what the function of that name gave when it was last at hand."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        entry = read_json(folder.computed(_FILE))[configuration]
        if entry["function"] == name:
            return {attempt: [*said, None][:3] for attempt, said in entry["attempts"].items()}
    return {}


def _store(folder: Folder, configuration: str, name: str, said: dict[str, Said]) -> None:
    if said != _stored(folder, configuration, name):
        with suppress(FolderError):  # the caller has its answers, even in a read-only folder
            entries = read_json(folder.computed(_FILE)) or {}
            entries[configuration] = {"function": name, "attempts": said}
            write_json(folder.computed(_FILE), entries)


def _cost_text(cost: object) -> str:
    levels = cost if pd.api.types.is_list_like(cost) else str(cost).split()
    with suppress(InvalidOperation):
        text = " ".join(format(Decimal(str(each)), "f") for each in levels)  # type: ignore[attr-defined]
        if parse_cost(text):
            return text
    raise ValueError(f"the cost {cost!r:.100} is no number")
