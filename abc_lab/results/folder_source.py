"""Joins a folder's plan with the attempts that count, and notes how they were made."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from abc_lab.backends.protocol import runner_command
from abc_lab.definition.answers import read_answers
from abc_lab.definition.groups import describe_groups
from abc_lab.definition.values import structured
from abc_lab.errors import FolderError
from abc_lab.notes import RUNS, Note
from abc_lab.results import endings
from abc_lab.results.arrays import categorical, spread
from abc_lab.results.claims import Claims, Functions
from abc_lab.results.counting import count_attempts
from abc_lab.results.source import CLOCKS, Source, limit_on
from abc_lab.store.attempts import INTERFERENCE, Attempts, Logs, coded, numbers
from abc_lab.store.folder import STATUSES
from abc_lab.store.inputs import stored_lists
from abc_lab.store.parsing import Parser
from abc_lab.store.submissions import Reading, Submission
from abc_lab.wording import by_configuration, counted, listed, quoted


def folder_notes(joined: "Joined", facts: pd.DataFrame, problems: list[str]) -> Iterator[Note]:
    damage = joined.attempts.damage() if (facts["status"] == "pending").any() else []
    yield from (Note("folder", text) for text in (*damage, *problems))
    yield from _on_submissions(joined)
    yield from _on_attempts(joined, facts)
    yield from _on_inputs(joined)


def _on_submissions(joined: "Joined") -> Iterator[Note]:
    used = np.flatnonzero(np.bincount(joined.writer + 1)[1:])
    writers = {joined.attempts.writers[position].submission for position in used}
    headers = []
    for number in writers:
        with suppress(FolderError):
            headers.append(Submission(joined.submission.folder, number).header)
    history = joined.submission.header.settings.history.values()
    if unbuilt := [commit[:10] for each in history for commit in each if not each[commit]]:
        yield Note("left out", f"Left out, as it does not build: commit {listed(unbuilt)}.")
    if len(backends := sorted({each.backend for each in headers})) > 1:
        yield Note("backends", f"Times from the backends {' and '.join(backends)} are mixed.")


def _on_attempts(joined: "Joined", facts: pd.DataFrame) -> Iterator[Note]:
    about_a_file = {
        "changed": "{} changed after the submission, during or before RUNS. Submit again to "
        "repeat them; if the command writes it, list it in `outputs`.",
        "verify_stale": "verify passed RUNS on a file that the run may not have written, such as "
        "{}. Set private_dir=True; if it is an input, list it in `files`.",
        "unwatched": "The files of RUNS were not watched, as {}. A change to a file that neither "
        "the command nor `files` names repeats nothing, and runs can overwrite each other's files.",
        "kept_left_out": "Files of RUNS were not kept, such as {}, as a run keeps at most "
        "output_limit bytes in 1,000 files.",
    }
    for field, wording in about_a_file.items():
        if joined.has(field) and (concerned := (names := joined.texts(field)).notna()).any():
            first = names[concerned][0].partition("\n")[0]
            runs = by_configuration(facts, concerned)
            brief = "" if field == "kept_left_out" else None
            yield Note(field, wording.replace("RUNS", RUNS).format(first), runs, brief)
    if joined.has("mixed"):
        is_latest = [
            each.submission == joined.submission.header.work for each in joined.attempts.writers
        ]
        names = joined.texts("mixed")[np.array([*is_latest, False])[joined.writer]].dropna()
        if len(names):
            finding = f"{names[0]} changed while the experiment ran, so the runs mix its versions."
            yield Note("changed", f"{finding} Submit again.", brief=finding)
    ended = (facts["status"] == "ok").to_numpy()
    if joined.has("left_running") and (left := ended & (joined.numbers("left_running") == 1)).any():
        yield Note(
            "left running",
            f"In {RUNS} the command exited while its children still ran. They were killed, so the "
            "time may be too short; make the command wait for them.",
            by_configuration(facts, left),
        )
    if joined.submission.header.settings.verify:
        undecided = ended & facts["is_undecided"]
        if runs := by_configuration(facts, undecided):
            finding = f"verify gave no verdict on {RUNS}"
            cause = "it crashed, timed out or did not run. See results.run(...).verify_output"
            yield Note("unchecked", f"{finding}: {cause}.", runs, f"{finding}.")


def _on_inputs(joined: "Joined") -> Iterator[Note]:
    planned = joined.submission.header.configurations
    builds = joined.codes("executables").reshape(-1, len(planned))
    for position in np.flatnonzero(_differ(builds, axis=0)):
        name = planned[position].name
        wording = f"{quoted(name)} ran with different executables on different hosts."
        yield Note("executables", wording, {name: len(builds)})
    if not joined.has("prepared"):
        return
    if differing := _differ(joined.codes("prepared").reshape(-1, len(planned)), axis=1).sum():
        yield Note(
            "prepared",
            f"prepare gave the configurations different inputs in {counted(differing, 'case')}. "
            "Make it depend on INST and SEED alone.",
        )


def _differ(codes: NDArray[np.int32], axis: int) -> NDArray[np.bool_]:
    largest = codes.max(axis=axis, keepdims=True)
    return ((codes >= 0) & (codes != largest)).any(axis=axis)


_NAMES = ["instance", "group", "configuration", "repetition"]
_MEASURES = ("wall_time", "cpu_time", "memory", "exit_code", "signal", "stdout_lines")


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
    facts = joined.facts(functions or {})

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
        notes=list(folder_notes(joined, facts, [*problems])),
        expected=body.expected,
        declared=body.declared,
        maximize=reading.maximize,
        prepares=bool(settings.prepare or settings.shuffle),
        same_problem=not generates,
        attributes=body.attributes,
        digests=dict(zip(columns.names, columns.digests, strict=False)) or None,
        grouped_by=describe_groups(
            columns.names, columns.groups, columns.group_numbers, body.attributes
        ),
        options=settings.options,
        race=header.race,
        submission=submission,
        provenance=header.provenance,
        read_output=joined.read_output,
        read_files=joined.read_files,
        command=joined.command,
        error_reason=joined.error_reason,
        verify_output=joined.verify_output,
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
        self.writer = self._by_run(numbers(self._table["writer"], 0), -1)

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
        }
        frame = pd.DataFrame(facts, copy=False)
        return Claims(self, self._reading).added_to(frame, functions)

    def identities(self) -> pd.DataFrame:
        """What names each run's attempt for good."""
        writer = spread(self.writer, [each.name for each in self.attempts.writers])
        return pd.DataFrame({"writer": writer, "line": self.numbers("line")})

    def read_output(self, run: int) -> tuple[str, str]:
        return self._logs.outputs(self.rows[[run]])[0].streams() if self._made(run) else ("", "")

    def read_files(self, run: int) -> dict[str, bytes]:
        return self._logs.outputs(self.rows[[run]])[0].files() if self._made(run) else {}

    def parse_logs(
        self, runs: Sequence[int], parsers: Mapping[str, Parser]
    ) -> dict[str, list[Any]]:
        """Of runs that are not pending."""
        return self._logs.parse(self.rows[np.asarray(runs, np.int64)], parsers)

    def command(self, run: int) -> str:
        instance, configuration, repetition = self._plan.locate(run)
        parsed = self._plan.settings.commands[self._plan.configurations[configuration].name]
        if self._made(run) and self.attempt(run, "stop")["stop"] == "prepare":
            parsed = self._plan.settings.prepare_command or parsed
        return runner_command(parsed).script(self._plan.values(instance, repetition))

    def error_reason(self, run: int) -> str:
        attempt = self.attempt(run, "stop", "signal", "exit_code", "stages")
        attempt["verdict"] = self.printed.text("verdict", run)
        return self.printed.interpreter(run).error_reason(attempt)

    def verify_output(self, run: int) -> str | None:
        return self.attempt(run, "verify_output")["verify_output"] if self._made(run) else None

    def inputs(self, run: int) -> list[str]:
        attempt = self.attempt(run, "writer", "inputs") if self._made(run) else {}
        if attempt.get("inputs") is None:
            return []
        writer = self.attempts.writers[attempt["writer"]].name
        lists = stored_lists(self.submission.folder, writer, [attempt["inputs"]])
        loaded = {e.path for *_, entries in lists for e in entries if e.was_loaded()}
        return sorted(loaded.union(self._plan.own_files(run)))

    def has(self, name: str) -> bool:
        return self._table[name].null_count < len(self._table)

    def numbers(self, name: str) -> NDArray[np.float64]:
        if not self.has(name):
            return np.full(len(self.rows), np.nan)
        return self._by_run(self._table[name].cast("float64", safe=False).to_numpy(), np.nan)

    def codes(self, name: str) -> NDArray[np.int32]:
        return self._by_run(coded(self._table[name])[0], -1)

    def texts(self, name: str) -> pd.Categorical:
        return spread(self.codes(name), coded(self._table[name])[1].to_pylist())

    def _made(self, run: int) -> bool:
        return bool(self.rows[run] >= 0)

    def _limit_then(self, setting: str) -> NDArray[np.float64]:
        had = [each.limits.get(setting) or np.inf for each in self.attempts.writers]
        return np.array([*had, 0])[self.writer]

    def attempt(self, run: int, *fields: str) -> dict[str, Any]:
        return {name: self._table[name][int(self.rows[run])].as_py() for name in fields}

    def _by_run(self, values: NDArray[Any], missing: float) -> NDArray[Any]:
        return np.append(values, np.array(missing, values.dtype))[self.rows]
