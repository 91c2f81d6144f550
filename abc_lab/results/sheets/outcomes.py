"""How each run of a sheet ended. Every column that bears on it counts."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.sheets import NUMBER, Sheet
from abc_lab.definition.words import BLANK, FLAGS, OK_EXIT_CODES, Said, column_key, word_key
from abc_lab.results.importers.columns import Columns
from abc_lab.wording import counted

_TIMEOUT_EXIT_CODE = 124  # Of timeout(1).
_VERDICTS = ("sat", "unsat", "optimum")
_NAMING = (*words.DIVISION_NAMES, *words.INSTANCE_NAMES, *words.CONFIGURATION_NAMES)
# A column with more different texts than this holds names or messages.
_MOST_WORDS = 1000


def said_in(cells: pd.Series, columns: Columns) -> pd.DataFrame:
    """The fields of `Said` for each cell. `status` is missing where it is no word of ours."""
    codes, distinct = pd.factorize(cells)
    found = [_meaning(text, columns) or Said("") for text in distinct]
    frame = pd.DataFrame(found, columns=Said._fields).astype({"status": str, "answer": str})
    frame["status"] = frame["status"].mask(frame["status"] == "")
    return frame.astype({"wrong": bool, "solved": bool}).take(codes).set_axis(cells.index)


def _meaning(text: str, columns: Columns) -> Said | None:
    key = word_key(text)
    if text.startswith(">") and re.match("> *[0-9]", text):
        key = "timeout"
    return columns.words.get(key) or words.WORDS.get(key)


def times_in(sheet: Sheet, column: str, columns: Columns) -> tuple[pd.Series, pd.DataFrame]:
    """A column's numbers, and what a word such as `timeout` says in the place of one."""
    cells = sheet.frame[column]
    is_number = cells.str.fullmatch(NUMBER) & ~cells.isin(list(columns.words))
    said = said_in(cells.mask(is_number, "0.00"), columns)
    if is_number.all() and not cells.str.startswith("-").any():
        return sheet.numbers(column), said
    # These would claim a success without its time.
    said["status"] = said["status"].mask(_claims_success(said))
    cells = cells.mask(said["status"].notna(), "")
    if columns.unit in (None, "s"):
        cells = cells.str.replace("([0-9]) ?s$", r"\1", regex=True)
    odd = ~is_number & ~cells.str.contains("[0-9]") & ~cells.str.lower().isin(words.NO_VALUE)
    _refuse_words(sheet, odd, column, columns, "is no time")
    seconds = sheet.with_cells(column, cells).numbers(column)
    sheet.refuse(
        seconds < 0, column, "is no time. " + _explain(sheet, seconds < 0, column, columns)
    )
    return seconds, said


def _claims_success(said: pd.DataFrame) -> pd.Series:
    return (said["status"] == "ok") & ~said["wrong"] & (said["answer"] != "unknown")


def _refuse_words(sheet: Sheet, odd: pd.Series, column: str, columns: Columns, fault: str) -> None:
    sheet.refuse(odd, column, f"{fault}. {_explain(sheet, odd, column, columns)}")


def _explain(sheet: Sheet, odd: pd.Series, column: str, columns: Columns) -> str:
    if not odd.any():
        return ""
    open_words = dict.fromkeys(sheet.frame[column][odd].unique()[:5], "MEANING")
    advice = columns.advice(words=dict(columns.given.get("words") or {}) | open_words)
    return (
        f"Pass {advice}, where MEANING is one of wrong (for a wrong answer), sat, unsat, optimum, "
        "unknown, solved, timeout, memout, error, pending and absent (not entered)."
    )


def are_flags(cells: pd.Series) -> bool:
    return bool(cells.str.lower().isin([*FLAGS, *BLANK]).all())


def flags_of(sheet: Sheet, column: str) -> pd.Series:
    """A column of true and false, or of counts. An empty cell is false."""
    cells = sheet.frame[column].str.lower()
    counts = cells.str.fullmatch("[1-9][0-9]*")
    known = counts | cells.isin([*FLAGS, *BLANK])
    sheet.refuse(~known, column, "is neither true nor false. Write one.")
    return counts | cells.isin([word for word, flag in FLAGS.items() if flag])


@dataclass
class OutcomeReader:
    """Adds status, answer, wrong and their marks to `runs`.

    The status stays missing where only the time can tell, and is `stopped` for a failure that
    may be the limit's doing.
    """

    sheet: Sheet
    runs: pd.DataFrame
    columns: Columns
    notes: list[str]

    def read(self, in_place_of_time: pd.DataFrame, further: list[str]) -> None:
        cells, runs = self.sheet.frame, self.runs
        runs["status"] = in_place_of_time["status"]
        runs["answer"] = pd.Series(index=cells.index, dtype=str)
        runs["wrong"] = in_place_of_time["wrong"]
        runs["needs_no_answer"] = False
        if "wrong" in cells:
            runs["wrong"] |= flags_of(self.sheet, "wrong")
        if "timeout" in cells and are_flags(cells["timeout"]):
            runs["status"] = runs["status"].mask(flags_of(self.sheet, "timeout"), "timeout")
        for column in ("answer", "status"):
            if column in cells:
                self._read_words(column)
        for column in further:
            self._read_further(column)
        if "solved" in cells:
            self._read_solved()
        if "exit_code" in runs:
            self._read_exit_codes()
        # An `unknown` alone does not show that the other runs should have answered.
        if not runs["answer"].isin(_VERDICTS).any():
            runs["needs_no_answer"] |= (runs["status"] == "ok") | ("answer" not in cells)
        runs["answer"] = runs["answer"].fillna(in_place_of_time["answer"])
        if "answer" in cells:
            runs["answer_sought"] = True
        elif runs["answer"].isna().all():
            del runs["answer"], runs["needs_no_answer"]

    def refuse_empty_statuses(self, in_time: pd.Series) -> None:
        """An empty status means ok only in a column that lists nothing but failures."""
        runs = self.runs
        if (
            "status" not in self.sheet.frame
            or runs.get("answer", pd.Series()).isin(_VERDICTS).any()
        ):
            return  # Where some runs answer, one that does not is unsolved anyway.
        unclear = self._undecided() & in_time
        if "exit_code" in runs:
            unclear &= runs["exit_code"].isna()
        if _claims_success(said_in(self.sheet.frame["status"], self.columns)).any():
            _refuse_words(self.sheet, unclear, "status", self.columns, "leaves open how it ended")

    def _read_words(self, column: str) -> None:
        cells = self.sheet.frame[column]
        self._refuse_bare_flags(column)
        said = said_in(cells, self.columns)
        odd = said["status"].isna() & ~cells.str.lower().isin(BLANK)
        _refuse_words(self.sheet, odd, column, self.columns, "is unknown")
        self._take(said, column)
        if column == "status":
            self.runs["status"] = self.runs["status"].fillna(said["status"])
        else:
            self.runs["needs_no_answer"] |= _claims_success(said) & said["answer"].isna()
        if "source_status" not in self.runs and (said["status"] == "stopped").any():
            self.runs["source_status"] = cells.mask(cells == "")

    def _refuse_bare_flags(self, column: str) -> None:
        """`false` is a verifier's answer as often as it is a failure."""
        cells = self.sheet.frame[column].str.lower()
        is_said = column in self.columns.roles or "false" in self.columns.words
        is_named = column_key(self.sheet.title(column)) in ("answer", "verdict")
        if is_said or is_named or cells.str.match(r"false\(|unknown$").any():
            return
        title = self.sheet.place(cells.index[0], column)[1]
        as_answers = self.columns.advice(words={"false": "unsat"})
        as_flags = self.columns.advice(words={"true": "solved", "false": "unknown"})
        self.sheet.refuse(
            cells == "false",
            column,
            f"may be an answer or a failure. If {title!r} holds answers, pass {as_answers}. If it "
            f"tells whether a run was solved, pass {as_flags}.",
        )

    def _take(self, said: pd.DataFrame, column: str) -> None:
        runs = self.runs
        failures = said["status"].where(said["status"] != "ok")
        runs["status"] = runs["status"].mask(self._not_failed() & failures.notna(), failures)
        both = runs["answer"].isin(_VERDICTS) & said["answer"].isin(_VERDICTS)
        self._dispute(both & ((runs["answer"] == "unsat") != (said["answer"] == "unsat")), column)
        runs["answer"] = runs["answer"].fillna(said["answer"])
        runs["wrong"] |= said["wrong"]
        runs["needs_no_answer"] |= said["solved"]

    def _read_solved(self) -> None:
        runs = self.runs
        runs["solved"] = flags_of(self.sheet, "solved")
        denied = runs["status"].isin(["timeout", "memout", "error"]) | (runs["answer"] == "unknown")
        self._dispute(runs["solved"] & denied, "solved")
        runs["solved"] &= ~denied
        runs["status"] = runs["status"].mask(runs["status"].isna() & runs["solved"], "ok")

    def _read_exit_codes(self) -> None:
        codes = self.runs["exit_code"]
        failed = self._undecided() & codes.notna() & ~codes.isin(OK_EXIT_CODES)
        self._fail(failed, np.where(codes == _TIMEOUT_EXIT_CODE, "timeout", "stopped"), "exit_code")

    def _read_further(self, column: str) -> None:
        key, cells = column_key(column), self.sheet.frame[column]
        failure = words.FAILURE_COLUMNS.get(key)
        is_flag = failure or key in (*words.SUCCESS_COLUMNS, *words.CORRECT_COLUMNS)
        # A column of timeouts must be understood, since ours takes its place.
        if failure and (are_flags(cells) or key == "timeouts"):
            status = "stopped" if failure == "error" else failure
            self._fail(flags_of(self.sheet, column), status, column)
        elif key in words.SUCCESS_COLUMNS and are_flags(cells):
            unchecked = cells.str.lower().isin(BLANK) & (key == "verified")
            self._fail(~flags_of(self.sheet, column) & ~unchecked, "stopped", column)
        elif is_flag and are_flags(cells):
            denied = ~flags_of(self.sheet, column) & ~cells.str.lower().isin(BLANK)
            self._read_incorrect(denied, column)
        elif is_flag or not (cells.str.fullmatch(NUMBER).all() or are_flags(cells)):
            self._read_further_words(column, is_named=bool(is_flag))

    def _read_incorrect(self, denied: pd.Series, column: str) -> None:
        """Such a column denies timeouts too. Only a run that claims something is wrong."""
        runs = self.runs
        claims = runs["answer"].isin(_VERDICTS) | (runs["status"] == "ok")
        claims &= self._not_failed() & (runs["answer"] != "unknown")
        runs["wrong"] |= denied & claims
        self._fail(denied & self._undecided(), "stopped", column)

    def _read_further_words(self, column: str, *, is_named: bool) -> None:
        cells, runs = self.sheet.frame[column], self.runs
        if not is_named and cells.nunique() > _MOST_WORDS:
            return
        said = said_in(cells, self.columns)
        understood = (said["status"].notna() | cells.str.lower().isin(BLANK)).all()
        if is_named and not understood:
            self.notes.append(
                f"The column {column!r} has cells that are neither true, false nor a status, and "
                "these make no run unsolved. To mark failed runs, add a column 'status'."
            )
        if said["status"].isna().all() or cells.isin(["inf", "-inf"]).any():
            return
        if not understood and column_key(column) in _NAMING:
            return
        runs["wrong"] |= said["wrong"]
        failed = said["status"].notna() & (said["status"] != "ok")
        if words.CHECKER.search(column.lower()):
            self._note_failed_checks(failed & self._not_failed(), column)
        elif is_named or (understood and self._is_about_runs(cells, said)):
            self._fail(failed, said["status"], column)
            if not is_named and said["answer"].notna().any():
                self._take(said, column)
                self.notes.append(f"The column {column!r} is read as answers.")
        elif not self._same_for_each("instance", cells):
            # Among free text, a word as short as `to` or `mo` is chance.
            self._fail(failed & (cells.str.len() > 3), said["status"], column)

    def _is_about_runs(self, cells: pd.Series, said: pd.DataFrame) -> bool:
        """And neither an instance's known answer, nor a setting such as `mode=opt`."""
        if said["status"].isin(["timeout", "memout", "error", "stopped"]).any():
            return True
        if self._same_for_each("instance", cells):
            return False
        return (said["answer"] == "unknown").any() or not self._same_for_each(
            "configuration", cells
        )

    def _same_for_each(self, kind: str, cells: pd.Series) -> bool:
        names = self.runs[kind]
        return bool(names.duplicated().any() and (cells.groupby(names).nunique() == 1).all())

    def _note_failed_checks(self, failed: pd.Series, column: str) -> None:
        failed = failed & (self.runs["answer"] != "unknown")
        if failed.any():
            self.notes.append(
                f"By the column {column!r}, the check of {counted(int(failed.sum()), 'run')} did "
                f"not succeed; the first is in line {self._line(failed, column)}. They count as "
                "their own status says."
            )

    def _fail(self, failed: pd.Series, status: object, column: str) -> None:
        failed = failed & self._not_failed()
        if failed.any():
            self.runs["status"] = self.runs["status"].mask(failed, status)
            self.notes.append(
                f"The column {column!r} makes {counted(int(failed.sum()), 'run')} unsolved; the "
                f"first is in line {self._line(failed, column)}. If it means something else, name "
                "it under `ignore` in `columns`."
            )

    def _dispute(self, contradicted: pd.Series, column: str) -> None:
        if contradicted.any():
            self.runs["disputed"] = self.runs.get("disputed", False) | contradicted
            line, title = self.sheet.place(contradicted.idxmax(), column)
            self.notes.append(
                f"The column {title!r} contradicts another on "
                f"{counted(int(contradicted.sum()), 'run')}; the first is in line {line}."
            )

    def _line(self, chosen: pd.Series, column: str) -> int:
        return self.sheet.place(chosen.idxmax(), column)[0]

    def _not_failed(self) -> pd.Series:
        return self.runs["status"].fillna("ok") == "ok"

    def _undecided(self) -> pd.Series:
        runs = self.runs
        undecided = runs["status"].isna() & ("solved" not in self.sheet.frame)
        return undecided & runs["answer"].isna() if "answer" in runs else undecided
