"""Joins a folder's plan with the attempts that count: how each run ended, and what it claims.

Start at `folder_source`. A function given as `answers` is applied here, and what it gave is stored
for readers without it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.backends.protocol import runner_command
from abc_lab.definition.answers import CODE, SOLVER_FORMAT, is_code, is_verdict_due, read_answers
from abc_lab.definition.attributes import describe_groups
from abc_lab.definition.instances import SMT_LIB
from abc_lab.definition.values import structured
from abc_lab.definition.words import cost_text
from abc_lab.errors import BuilderError, FolderError
from abc_lab.notes import RUNS, Note
from abc_lab.results import endings
from abc_lab.results.arrays import Mask, categorical, is_among, note_on_runs, set_texts, spread
from abc_lab.results.counting import by_run, count_attempts, once_per_kind
from abc_lab.results.run import Run, each_run
from abc_lab.results.source import CLOCKS, Source, limit_on
from abc_lab.runner.verifying import key_for
from abc_lab.store.attempts import INTERFERENCE, Attempts, Logs, coded, numbers
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import ANSWERS, OK, STATUSES, Folder
from abc_lab.store.inputs import stored_lists
from abc_lab.store.parsing import Parser
from abc_lab.store.submissions import Reading, Submission
from abc_lab.wording import by_configuration, counted, listed, quoted

_NAMES = ["instance", "group", "configuration", "repetition"]
_MEASURES = ("wall_time", "cpu_time", "memory", "exit_code", "signal", "stdout_lines")
_FIELDS = ["writer", "inputs", "stop", "signal", "exit_code", "stages"]
_FIELDS += ["verify_verdict", "verify_exit_code", "verify_output"]
_FILE = "answers.json"
# By the field of an attempt that names a file or a cause.
_REMARKS = {
    "changed": f"{{}} changed after the submission, during or before {RUNS}. Submit again to "
    "repeat them; if the command writes it, list it in `outputs`.",
    "verify_stale": f"verify passed {RUNS} on a file that the run may not have written, such as "
    "{}. Set private_dir=True; if it is an input, list it in `files`.",
    "unwatched": f"The files of {RUNS} were not watched, as {{}}. A change to a file that neither "
    "the command nor `files` names repeats nothing, and runs can overwrite each other's files.",
    "kept_left_out": f"Files of {RUNS} were not kept, such as {{}}, as a run keeps at most "
    "output_limit bytes in 1,000 files.",
}

Said = Sequence[str | None]  # the answer, the cost and the value
Functions = Mapping[str, Callable[..., object]]  # given as `answers`, by configuration


def folder_source(
    submission: Submission,
    attempts: Attempts,
    problems: list[str],
    functions: Functions | None = None,
) -> Source:
    header, body = submission.header, submission.body
    settings, reading, columns = header.settings, header.reading, body.instances
    attempts = replace(attempts)  # as they are now, whatever is read into them later
    joined = Joined(submission, attempts, reading)
    facts, names = joined.facts(functions or {}), columns.names

    def other_answers(given: object) -> pd.DataFrame:
        other = replace(reading, answers=read_answers(given), configuration_answers={})
        function = structured(given)
        for_all = dict.fromkeys(settings.configurations, function) if callable(function) else {}
        return Joined(submission, attempts, other).facts(for_all).drop(columns=_NAMES)

    known = {name: getattr(settings, name) for name in ("timeout", "cpu_timeout", "memory_limit")}
    generates = settings.prepare_command and settings.prepare_command.uses("SEED")
    return Source(
        name=reading.name,
        facts=facts,
        timeout=limit_on(CLOCKS[reading.clock], known),
        limits=known | {"cpus": settings.cpus},
        path=submission.folder.root,
        clock=CLOCKS[reading.clock],
        notes=list(_notes(joined, facts, problems)),
        expected=body.expected,
        declared=body.declared,
        maximize=reading.maximize,
        prepares=bool(settings.prepare or settings.shuffle),
        same_problem=not generates,
        attributes=body.attributes,
        digests=dict(zip(names, columns.digests, strict=False)) or None,
        grouped_by=describe_groups(names, columns.groups, columns.group_numbers, body.attributes),
        options=settings.options,
        race=header.race,
        submission=submission,
        provenance=header.provenance,
        read_output=joined.read_output,
        read_files=joined.read_files,
        command=joined.command,
        error_reason=joined.error_reason,
        verify_output=lambda run: joined.attempt(run).get("verify_output"),
        inputs=joined.inputs,
        parse_logs=joined.parse_logs,
        read_answers=other_answers,
        identities=joined.identities,
    )


class Joined:
    """The columns of the attempts, in the order of the plan's runs."""

    def __init__(self, submission: Submission, attempts: Attempts, reading: Reading) -> None:
        self.submission, self.attempts = submission, attempts
        self._plan, self._table, self._logs = submission.plan, attempts.table, Logs(attempts)
        self._reading = reading
        earlier = submission.body.superseded, submission.header.counts_from
        counted = count_attempts(self._plan, attempts, *earlier, reading, submission.body.outdated)
        self.rows, self.states, self.printed = counted.rows, counted.states, counted.printed
        self.writer = by_run(numbers(self._table["writer"], 0), self.rows, -1)

    def facts(self, functions: Functions) -> pd.DataFrame:
        plan, columns, writers = self._plan, self._plan.instances, self.attempts.writers
        names = [each.name for each in plan.configurations]
        count, repetitions = len(columns.names), plan.settings.repetitions
        instance = np.repeat(np.arange(count, dtype=np.int32), plan.runs_per_instance)
        configuration = np.tile(np.arange(len(names), dtype=np.int32), count * repetitions)
        measured = {name: self.numbers(name) for name in _MEASURES}
        measured["stdout_lines"][np.isnan(measured["stdout_lines"]) & (self.rows >= 0)] = 0
        facts = {
            "instance": categorical(instance, columns.names),
            "group": categorical(np.array(columns.group_numbers)[instance], columns.groups),
            "configuration": categorical(configuration, names),
            "repetition": np.tile(np.repeat(np.arange(repetitions) + 1, len(names)), count),
            "status": categorical(self.states, STATUSES),
            **measured,
            "host": spread(self.writer, [each.host for each in writers]),
            "cpu_model": spread(self.writer, [each.cpu_model for each in writers]),
            "cut": endings.went_past_lowered_limit(measured, self._limit_then, plan.settings),
            "stopped": self.codes("stop") >= 0,
            **{name: self.numbers(name) for name in INTERFERENCE if self.has(name)},
            **self._answers(configuration),
            **self._needs(instance, configuration),
        }
        frame = pd.DataFrame(facts, copy=False)
        for name in names:
            if is_code(self._reading.answers_of(name)):
                self._apply(functions.get(name), name, frame)
        if "answer_value" in frame:
            only_a_value = frame["answer"].isna() & frame["answer_value"].notna()
            frame["answer"] = frame["answer"].mask(only_a_value, "sat")
        if self._reading.check and self.has("model"):
            self._add_models(frame)
        return frame.assign(**self._verified(frame["answer"]))

    def identities(self) -> pd.DataFrame:
        """What names each run's attempt for good."""
        writer = spread(self.writer, [each.name for each in self.attempts.writers])
        return pd.DataFrame({"writer": writer, "line": self.numbers("line")})

    def read_output(self, run: int) -> tuple[str, str]:
        return self._logs.outputs(self.rows[[run]])[0].streams() if self._made(run) else ("", "")

    def read_files(self, run: int) -> dict[str, bytes]:
        return self._logs.outputs(self.rows[[run]])[0].files() if self._made(run) else {}

    def parse_logs(self, runs: Sequence[int], by: Mapping[str, Parser]) -> dict[str, list[Any]]:
        """Of runs that are not pending."""
        return self._logs.parse(self.rows[np.asarray(runs, np.int64)], by)

    def command(self, run: int) -> str:
        instance, configuration, repetition = self._plan.locate(run)
        parsed = self._plan.settings.commands[self._plan.configurations[configuration].name]
        if self.attempt(run).get("stop") == "prepare":
            parsed = self._plan.settings.prepare_command or parsed
        return runner_command(parsed).script(self._plan.values(instance, repetition))

    def error_reason(self, run: int) -> str:
        attempt = self.attempt(run) | {"verdict": self.printed.text("verdict", run)}
        return self.printed.interpreter(run).error_reason(attempt)

    def inputs(self, run: int) -> list[str]:
        if (attempt := self.attempt(run)).get("inputs") is None:
            return []
        writer = self.attempts.writers[attempt["writer"]].name
        lists = stored_lists(self.submission.folder, writer, [attempt["inputs"]])
        loaded = {e.path for *_, entries in lists for e in entries if e.was_loaded()}
        return sorted(loaded.union(self._plan.own_files(run)))

    def attempt(self, run: int) -> dict[str, Any]:
        """How the run ended and was checked; empty while it is pending."""
        row = int(self.rows[run])
        return {name: self._table[name][row].as_py() for name in _FIELDS if row >= 0}

    def has(self, name: str) -> bool:
        return self._table[name].null_count < len(self._table)

    def numbers(self, name: str) -> NDArray[np.float64]:
        if not self.has(name):
            return np.full(len(self.rows), np.nan)
        return by_run(self._table[name].cast("float64", safe=False).to_numpy(), self.rows, np.nan)

    def codes(self, name: str) -> NDArray[np.int32]:
        return by_run(coded(self._table[name])[0], self.rows, -1)

    def texts(self, name: str) -> pd.Categorical:
        return spread(self.codes(name), coded(self._table[name])[1].to_pylist())

    def _made(self, run: int) -> bool:
        return bool(self.rows[run] >= 0)

    def _limit_then(self, setting: str) -> NDArray[np.float64]:
        had = [each.limits.get(setting) or np.inf for each in self.attempts.writers]
        return np.array([*had, 0])[self.writer]

    # What each run claims, what it would have to, and what the checks on the node found

    def _answers(self, configuration: NDArray[Any]) -> dict[str, Any]:
        printed, codes = self.printed, self.printed.codes

        def outcome(run: int) -> Any:
            lines = printed.text("verdict", run), printed.text("objective", run)
            return printed.interpreter(run).outcome(*lines)

        outcomes, kind = once_per_kind(outcome, configuration, codes["verdict"], codes["objective"])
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
        readers, required = self.printed.interpreters, self._reading.require_answer
        can_tell = np.array([each.vocabulary.can_tell_success for each in readers])
        is_own = np.array([each.answers is not None for each in readers])
        # The plan's programs include those of `prepare` and `verify`.
        commands, planned = self._plan.settings.commands, self._plan.configurations
        programs = [[name for name in c.programs if name in commands[c.name].text] for c in planned]
        always, by_format = np.array(list(map(is_verdict_due, programs))).T
        names = pd.Index(self._plan.instances.names, dtype="str")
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
            "is_unread": self.printed.incomplete & (is_own & can_tell)[configuration],
        }

    def _add_models(self, frame: pd.DataFrame) -> None:
        """What our own check found. A true model bears out a cost only if that is its own."""
        codes, found = self.codes("model"), coded(self._table["model"])[1].to_pylist()
        fault = spread(codes, [None if each.startswith("true") else each for each in found])
        cost = spread(codes, [each[5:] if each.startswith("true ") else None for each in found])
        is_true = (codes >= 0) & fault.isna()
        # A solver that lists all models says unsat once there is no further one.
        for run in np.flatnonzero(is_true & is_among(frame["answer"], "unsat")).tolist():
            if "sat" in self.printed.interpreter(run).meanings(self.printed.text("verdict", run)):
                frame.loc[run, "answer"] = "sat"
        has_solution = is_among(frame["answer"], "sat", "optimum")
        claims = has_solution | (frame["answer"].isna() & frame["objective"].notna())
        frame["model_holds"] = claims & is_true
        frame["model_fault"] = pd.Series(fault).where(claims)
        if len(cost.categories):
            costs = pd.Series(cost).astype("str")
            objective = frame["objective"].astype("str").fillna(costs.where(has_solution))
            frame["objective"] = objective.astype("category")
            frame["model_holds"] &= costs.isna() | (costs == objective)

    def _verified(self, answer: pd.Series) -> dict[str, Any]:
        """The verdict of `verify`, where it is about the answer as that is read today."""
        if not self.has("verify_exit_code"):
            return {"verified": np.nan, "is_undecided": False}

        def verdict(run: int) -> tuple[str, bool]:
            if self.states[run] != OK:
                return "", False
            stored = endings.stored_verdict(self.attempt(run), self._plan.settings)
            word, _, key = stored.partition(" ")
            fits = key_for(None if pd.isna(answer[run]) else answer[run], [key]) is not None
            return word if fits else "", key == answer[run]

        exit_codes = np.nan_to_num(self.numbers("verify_exit_code"), nan=-1).astype(int).clip(-1)
        texts = map(self.codes, ("verify_verdict", "verify_output"))
        features = self.states.astype(int), answer.array.codes, exit_codes, *texts
        verdicts, kind = once_per_kind(verdict, *features)
        words, is_certified = map(np.array, zip(*verdicts, strict=True))
        return {
            "verified": np.select([words == "passed", words == "failed"], [1, 0], np.nan)[kind],
            "is_undecided": (words == "undecided")[kind],
            "is_certified": is_certified[kind],
        }

    def _apply(self, function: Callable[..., Any] | None, name: str, frame: pd.DataFrame) -> None:
        """Put what a function says in place of one configuration's answers."""
        made = frame[(frame["configuration"] == name) & (self.rows >= 0)]
        identities = self.identities().loc[made.index].itertuples(index=False)
        attempts = [f"{writer} {line:.0f}" for writer, line in identities]
        folder, code = self.submission.folder, self._reading.answers_of(name)[CODE]
        if function is None:
            said = _stored(folder, name, code)
        else:
            calls = (_call(function, r) for r in each_run(made, self.read_output, self.read_files))
            said = {key: each for key, each in zip(attempts, calls, strict=True) if each}
            if self._reading is self.submission.header.reading:
                _store(folder, name, code, said)
        rows = [said.get(key, [None] * 3) for key in attempts]
        before = frame["objective"].astype("str")
        for at, column in enumerate(("answer", "objective", "answer_value")):
            if column in frame or any(row[at] for row in rows):
                set_texts(frame, column, made.index, [row[at] for row in rows])
        frame["answer"] = frame["answer"].cat.set_categories(ANSWERS)
        frame["costs"] = frame["costs"].where(frame["objective"].astype("str") == before)
        proves = any(row[0] == "optimum" for row in rows)
        frame.loc[made.index, "needs_no_proof"] = (
            not proves or self._reading.require_answer is False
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
        levels = cost if pd.api.types.is_list_like(cost) else [cost]
        text = cost_text(" ".join(map(str, levels)))
        if cost is not None and text is None:
            raise ValueError(f"the cost {cost!r:.100} is no number")
        value = Decimal(value) if isinstance(value, int) else value  # `str` refuses 4,300 digits
        return [answer, text, None if value is None else str(value)]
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


def _notes(joined: Joined, facts: pd.DataFrame, problems: list[str]) -> Iterator[Note]:
    """On how the runs were made."""
    header, writers = joined.submission.header, joined.attempts.writers
    damage = joined.attempts.damage() if (facts["status"] == "pending").any() else []
    yield from (Note("folder", text) for text in (*damage, *problems))

    history = header.settings.history.values()
    if unbuilt := [commit[:10] for each in history for commit in each if not each[commit]]:
        yield Note("left out", f"Left out, as it does not build: commit {listed(unbuilt)}.")
    used, backends = np.flatnonzero(np.bincount(joined.writer + 1)[1:]), set()
    for number in {writers[position].submission for position in used}:
        with suppress(FolderError):
            backends.add(Submission(joined.submission.folder, number).header.backend)
    if len(backends) > 1:
        yield Note(
            "backends", f"Times from the backends {' and '.join(sorted(backends))} are mixed."
        )

    for field, wording in _REMARKS.items():
        if joined.has(field) and (concerned := (names := joined.texts(field)).notna()).any():
            wording = wording.format(names[concerned][0].partition("\n")[0])
            brief = "" if field == "kept_left_out" else None
            yield Note(field, wording, by_configuration(facts, concerned), brief)
    if joined.has("mixed"):
        is_latest = np.array([*(each.submission == header.work for each in writers), False])
        if len(names := joined.texts("mixed")[is_latest[joined.writer]].dropna()):
            finding = f"{names[0]} changed while the experiment ran, so the runs mix its versions."
            yield Note("changed", f"{finding} Submit again.", brief=finding)
    if joined.has("left_running"):
        left = (facts["status"] == "ok") & (joined.numbers("left_running") == 1)
        finding = f"In {RUNS} the command exited while its children still ran"
        more = ". They were killed, so the time may be too short; make the command wait for them"
        yield from note_on_runs(facts, left, "left running", finding, more)
    if header.settings.verify:
        finding = f"verify gave no verdict on {RUNS}"
        more = ": it crashed, timed out or did not run. See results.run(...).verify_output"
        yield from note_on_runs(facts, facts["is_undecided"], "unchecked", finding, more)

    def differs(field: str, axis: int) -> Mask:
        """By configuration (0), or by instance and repetition (1)."""
        codes = joined.codes(field).reshape(-1, len(header.configurations))
        return ((codes >= 0) & (codes != codes.max(axis=axis, keepdims=True))).any(axis=axis)

    for each in compress(header.configurations, differs("executables", 0)):
        wording = f"{quoted(each.name)} ran with different executables on different hosts."
        yield Note("executables", wording, {each.name: len(facts) // len(header.configurations)})
    if joined.has("prepared") and (cases := int(differs("prepared", 1).sum())):
        finding = f"prepare gave the configurations different inputs in {counted(cases, 'case')}"
        yield Note("prepared", f"{finding}. Make it depend on INST and SEED alone.")
