"""A sheet with a row per run: which run each row is, and how it ended.

`account_for_runs` leaves no column unexplained that could bear on either. `read_runs` then reads
the columns by their roles. Every other layout is brought to this one.
"""

import re

import numpy as np
import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.files import plain_name
from abc_lab.definition.sheets import NUMBER
from abc_lab.definition.words import BLANK, FLAGS, ROLES, SECONDS_IN
from abc_lab.limits import DEFAULT_TIMEOUT, OK_EXIT_CODES
from abc_lab.results.expected import expected_in
from abc_lab.results.importers import TIMED_OUT, VERDICTS, Imported, further_values, time_limit
from abc_lab.results.importers.columns import (
    CLOCKS,
    OPEN,
    Account,
    are_flags,
    has_numbers,
    key_of,
    split_unit,
)
from abc_lab.results.source import GivenValues
from abc_lab.wording import counted, listed

FAILURES = ("timeout", "memout", "error", "stopped")

_PAIR = ["instance", "configuration"]
_FEW_WORDS = 20  # A column with more holds names or messages.
# The columns of these roles are facts of the run. Any other stays a value for tables.
_FACTS = {*ROLES, "ignore"} - {"objective", "memout", "error", "success", "verified", "correct"}


def account_for_runs(account: Account) -> None:
    """Give every column a role, or refuse the sheet."""
    frame = account.sheet.frame
    lacking = [] if account["instance"] else ["instance"]
    if not any(account[clock] for clock in CLOCKS):
        # Beside a cost, another column of numbers may well be the time.
        timelike = [title for title in account.free() if re.search("(?i)time|sec|^t$", title)]
        if not account["objective"] or (timelike and "objective" not in account.given.roles):
            lacking.append("wall_time")
    if lacking:
        cause = f"no column is known to be the {' or the '.join(lacking)}"
        lacking += [] if "configuration" in account.given.roles else ["configuration"]
        raise account.refusal(cause, **{role: OPEN for role in lacking if not account[role]})
    account.unit |= {c: unit for c in CLOCKS for t in account[c] if (unit := split_unit(t)[1])}
    _complete_names(account)
    names = _names(account)
    pair = names.groupby(_PAIR, sort=False).ngroup()
    # A number that is new in each row counts rows, and explains no repetition.
    rounds = [frame[title] for title in account.free(*words.ABOUT_REPETITION)]
    rounds = [cells for cells in rounds if cells.nunique() <= pair.value_counts().max()]
    run = frame.groupby([pair, *rounds, *account["repetition"]], sort=False).ngroup()
    doubts = {}
    for title in account.free():
        role = _role_in_outcome(account, title, names)
        if role in (None, "values") and _tells_apart(frame[title], pair, run, names):
            doubts[title] = "tells rows apart that would count as repetitions"
        elif role is None:
            doubts[title] = "may tell how a run ended"
        else:
            account.assign(role, title)
    if doubts:
        cause = "; ".join(f"the column {title!r} {doubt}" for title, doubt in doubts.items())
        raise account.refusal(cause, **{OPEN: list(doubts) if len(doubts) > 1 else min(doubts)})


def _role_in_outcome(account: Account, title: str, names: pd.DataFrame) -> str | None:
    """`values` if it has no bearing, `remarks` or `checker` if we know its words, else None."""
    cells, key = account.sheet.frame[title], key_of(title)
    filled = cells.drop_duplicates().pipe(lambda each: each[~each.str.lower().isin(BLANK)])
    texts = filled[~filled.str.fullmatch(f"{NUMBER}|-?inf")].head(10_000)
    is_few, is_constant = len(filled) <= _FEW_WORDS, cells.nunique() == 1
    # Without one of these, any column of words may be the one that tells the outcome.
    is_stated = any(account[role] for role in ("status", "answer", "solved", "success"))
    if texts.empty:
        is_code = are_flags(filled) or (is_few and re.search("code|signal|stat|result", key))
        is_id = title.endswith((" id", "_id"))
        is_idle = filled.empty or is_constant or is_id or _is_measured(title)
        return None if is_code and not is_idle else "values"
    if are_flags(filled):
        return "values" if is_constant and is_stated else None
    said = account.said(texts)
    known, failed = said["status"].notna(), said["status"].isin(FAILURES) | said["wrong"]
    if len(texts) < len(filled) and not failed.any():
        return "values"  # numbers
    of_instance, of_solver = (_same_for_each(cells, names[kind]) for kind in _PAIR)
    if known.all():
        if words.CHECKER.search(key):
            return "checker"
        # Answers that go with the instance are its known ones, and `mode=opt` is a setting.
        gave_up = (said["answer"] == "unknown").any() or (said["status"] != "ok").any()
        answers = not of_instance and (gave_up or (said["answer"].notna().any() and not of_solver))
        return "remarks" if failed.any() or answers else "values"
    if key in words.DESCRIPTIONS and not (failed.any() and _varies(cells, names["instance"])):
        return "values"
    if failed.any() or (known.any() and is_few):
        return None
    are_names = texts.str.contains("[0-9/]").all() and len(filled) == len(cells)
    describes = is_constant or (is_stated and (of_instance or of_solver))
    return "values" if describes or are_names or not is_few else None


def _is_measured(title: str) -> bool:
    """By its name: whether a column may differ from one repetition to the next."""
    is_known = key_of(title) in (*words.COUNTERS, *words.ABOUT_REPETITION)
    return is_known or bool(re.match("(?!max).*(?:time|seconds?|rss|usage)$", key_of(title)))


def _tells_apart(cells: pd.Series, pair: pd.Series, run: pd.Series, names: pd.DataFrame) -> bool:
    """Whether rows of one instance and configuration differ in this column by design."""
    if pair.is_unique or _is_measured(str(cells.name)) or (count := cells.nunique()) == 1:
        return False
    if not _varies(cells, run):  # The repetitions are numbered, but each pair has every setting.
        return bool(pair.max() > 0 and (cells.groupby(pair).nunique() == count).all())
    # A setting recurs on other instances or for other solvers. A measurement hardly ever does.
    is_scattered = count > 0.75 * len(cells) and (names.nunique() > 1).all()
    return not (is_scattered and has_numbers(cells))


def _varies(cells: pd.Series, within: pd.Series) -> bool:
    return bool((cells.groupby(within).nunique() > 1).any())


def _same_for_each(cells: pd.Series, names: pd.Series) -> bool:
    return bool(names.duplicated().any()) and not _varies(cells, names)


def _joined(account: Account, role: str) -> pd.Series:
    """The name that the columns of a role make. A file of one configuration has its name."""
    sheet, between = account.sheet, "/" if role == "instance" else " "
    if not account[role]:
        return pd.Series(plain_name(sheet.path).stem, sheet.frame.index)
    name, *others = map(sheet.texts, account[role])
    for other in others:
        name = (name + between + other).str.strip(between)
    sheet.refuse(name == "", account[role][0], "needs a name. Fill it, or remove the row.")
    return name.str.replace("\u00a0", " ")


def _names(account: Account) -> pd.DataFrame:
    """Each row's instance and configuration."""
    instance = _joined(account, "instance")
    for title in account["instance id"]:
        ids = account.sheet.frame[title].replace("", None).fillna(instance)
        if key_of(title) == "hash":  # Files of one name may differ in content.
            clash = ids.groupby(instance).transform("nunique") > 1
            instance = instance.mask(clash, ids + "/" + instance)
        else:  # StarExec begins a benchmark's name with that of the job, and jobs may be joined.
            first = instance.groupby(ids).transform("first")
            same = first.str.rpartition("/")[2] == instance.str.rpartition("/")[2]
            instance = first.where(same, instance)
    return pd.DataFrame({"instance": instance, "configuration": _joined(account, "configuration")})


def _complete_names(account: Account) -> None:
    """Add the columns without which two instances, or two configurations, would have one name."""
    frame, instance = account.sheet.frame, _joined(account, "instance")
    if account["configuration"] and "configuration" not in account.given.roles:
        account.roles["configuration"] = _configuration_columns(account, instance)
    if "instance" in account.given.roles:
        return
    account.assign("instance id", *account.free("hash", "benchmarkid"))
    configuration, parent = _joined(account, "configuration"), account["instance"][0].split(".")[0]
    folders = [title for title in account["group"] if key_of(title) == "family"]
    for title in [*folders, *account.free("logic", "domain")]:
        # Every planning domain has its p01, and SMT-COMP names a file by its logic and family.
        recurs = _varies(frame[title], instance) and _varies(frame[title], configuration)
        if recurs or title.startswith(f"{parent}."):
            account.roles["instance"].insert(0, title)
            if "group" not in account.given.roles and ("." in title or not account["group"]):
                account.roles["group"] = [title]


def _configuration_columns(account: Account, instance: pd.Series) -> list[str]:
    """A solver, its configuration and its version together name one, as far as they differ."""
    frame, titles = account.sheet.frame, account["configuration"]
    name = frame[titles[0]]
    for title in account.free(*words.CONFIGURATION_NAMES, *words.VERSION_NAMES):
        cells, key = frame[title], key_of(title)
        # `method=minimize` goes with the instance.
        of_instance = _varies(name, instance) and not _varies(cells, instance)
        if not _varies(cells, name) or (of_instance and key != "solver"):
            continue
        # StarExec gives every solver a configuration, mostly "default". People name the solver.
        if account.free("solverid") and not _varies(name, cells):
            titles, name = [title], cells
        else:
            titles = [*titles, title] if key in words.VERSION_NAMES else [title, *titles]
            name = name + " " + cells
    return titles


def _repetitions(account: Account, names: pd.DataFrame) -> pd.Series:
    sheet = account.sheet
    numbers = names.groupby(_PAIR, sort=False).cumcount() + 1
    if account["repetition"] and (numbers.max() > 1 or not account.whole):
        title = account["repetition"][0]
        cells = sheet.frame[title]
        numbers = sheet.numbers(title) if has_numbers(cells) else cells.rank(method="dense")
        sheet.refuse(numbers % 1 != 0, title, "is no whole number. Count from 1.")
        if not numbers.between(1, len(numbers)).all():  # seeds, or a count from 0
            numbers = numbers.rank(method="dense")
        again = names.assign(repetition=numbers).duplicated()
        problem = "has this configuration and repetition further up too. Remove or renumber one."
        sheet.refuse(again, account["instance"][-1], problem)
    elif account.whole and numbers.max() > 1:
        by_row = next(title for kind in _PAIR for title in account[kind] if title != kind)
        cause = sheet.fault(numbers > 1, by_row, "has a row further up too")
        raise account.refusal(cause, repetition=OPEN)
    elif repeated := int((numbers > 1).sum()):
        what = "name an instance and a configuration again, and are read as repetitions"
        account.notes.append(f"{repeated} of the rows {what}.")
    return numbers.astype(int)


def read_runs(account: Account, timeout: float | None, clock: str = "") -> Imported:
    """The limit is on `clock`; by default on the wall clock, if the sheet has it."""
    sheet, frame, notes = account.sheet, account.sheet.frame, account.notes
    runs = _names(account)
    if account["group"]:
        runs["group"] = _joined(account, "group")
        moved = runs["group"] != runs.groupby("instance")["group"].transform("first")
        if moved.any():
            cause = sheet.fault(moved, account["instance"][-1], "is in another group further up")
            raise account.refusal(cause, instance=[OPEN])
    runs["repetition"] = _repetitions(account, runs)
    runs = runs.join(_measurements(account))
    clock = next((name for name in (clock, *CLOCKS) if account[name]), "")
    if clock:
        values = further_values(_values(account, runs))
        for name in (name for name in reversed(CLOCKS) if account[name]):
            runs[name], said = _times(account, name)
        _Outcomes(account, runs).read(said)
        is_untimed = (runs["status"].fillna("ok") == "ok") & ~runs["wrong"] & runs[clock].isna()
        is_untimed &= runs.get("solved", True) & (runs.get("answer") != "unknown")
        account.refuse_words(is_untimed, account[clock][0], "is no time, for a run that finished")
        knows_unit = bool(account.given.unit or clock in account.unit)
        limit = time_limit(sheet.path, runs, clock, timeout, notes, account.refusal, knows_unit)
        _settle_statuses(account, runs, runs[clock] >= limit)
    else:
        values, limit = _costs_alone(account, runs), DEFAULT_TIMEOUT
        if timeout or (account["limit"] and runs["limit"].notna().any()):
            limit = time_limit(sheet.path, runs, "wall_time", timeout, [])
    expected = None
    for title in account["expected"]:
        known = sheet.with_cells("expected", frame[title]).with_cells("instance", runs["instance"])
        expected = expected_in(known, runs["instance"])
    name, timed = plain_name(sheet.path).stem, bool(clock)
    clock = clock or "wall_time"
    return Imported(runs, limit, name, clock, values, timed, expected=expected, notes=notes)


def _measurements(account: Account) -> pd.DataFrame:
    sheet = account.sheet
    found = pd.DataFrame({"wall_time": np.nan}, index=sheet.frame.index)
    for role, title in ((role, titles[0]) for role, titles in account.roles.items() if titles):
        cells = sheet.frame[title]
        if role in ("memory", "exit_code", "limit"):
            found[role] = sheet.with_cells(title, cells.replace("-", "")).numbers(title)
        elif role in ("host", "cpu_model", "source_status"):
            found[role] = cells.mask(cells == "")
        elif role == "objective":
            found[role] = sheet.costs(title, exact=not any(account[clock] for clock in CLOCKS))
    divisions = [t for key in words.DIVISION_NAMES for t in account["values"] if key_of(t) == key]
    return found.assign(division=sheet.frame[divisions[0]]) if divisions else found


def _values(account: Account, runs: pd.DataFrame) -> pd.DataFrame:
    """The columns for tables of the user's own. None may take the name of a fact."""
    facts = {title for role in _FACTS for title in account[role]} | {"objective", "time"}
    titles = [] if account.whole else [title for title in account.sheet.frame if title not in facts]
    names = [f"file's {title}" if title in (*_FACTS, "timeouts") else title for title in titles]
    columns = dict(zip(names, map(account.sheet.numbers_or_text, titles), strict=True))
    return pd.DataFrame(columns | dict(runs.filter(["memory"]).items()), runs.index)


def _times(account: Account, clock: str) -> tuple[pd.Series, pd.DataFrame]:
    """A clock's seconds, and what a word such as `timeout` says in the place of a number."""
    title, unit = account[clock][0], account.given.unit or account.unit.get(clock, "s")
    cells = account.sheet.frame[title]
    is_number = cells.str.fullmatch(NUMBER) & ~cells.isin(list(account.given.words))
    said = account.said(cells.mask(is_number, "0.00"))
    said["status"] = said["status"].mask(_claims_success(said))  # without its time
    if not is_number.all():
        cells = cells.mask(said["status"].notna(), "")
        cells = cells.str.replace("([0-9]) ?s$", r"\1", regex=True) if unit == "s" else cells
        is_word = ~cells.str.contains("[0-9]") & ~cells.str.lower().isin(words.NO_VALUE)
        account.refuse_words(is_word, title, "is no time")
    seconds = account.sheet.with_cells(title, cells).numbers(title)
    account.refuse_words(
        seconds < 0, title, "is no time" + ". For costs, say cells=cost" * bool(account.whole)
    )
    return seconds * SECONDS_IN[unit], said


def _claims_success(said: pd.DataFrame) -> pd.Series:
    return (said["status"] == "ok") & ~said["wrong"] & (said["answer"] != "unknown")


def _costs_alone(account: Account, runs: pd.DataFrame) -> GivenValues:
    """Each run's last cost, without a time. An empty cell is a run that found no solution."""
    title, costs = account["objective"][0], runs["objective"]
    cells, found = account.sheet.frame[title], costs.notna()
    said = account.said(cells.mask(found, "0.00"))
    is_odd = ~found & said["status"].isna() & ~cells.str.lower().isin(BLANK)
    account.refuse_words(is_odd, title, "is no cost")
    _Outcomes(account, runs).read(said)
    _settle_statuses(account, runs, pd.Series(False, runs.index))
    implied = pd.Series(np.where(found, "sat", "unknown"), runs.index, dtype=str)
    runs["answer"] = runs.get("answer", implied).fillna(implied)
    account.notes.append("The file has costs but no times.")
    values = pd.DataFrame({"cost": costs, "solutions": found.astype(float)})
    if costs.str.contains(" ").any():  # A cost of several levels has no mean.
        return GivenValues(values, {"solutions": "sum"})
    return GivenValues(values.astype(float), {"cost": "mean", "solutions": "sum"})


def _settle_statuses(account: Account, runs: pd.DataFrame, at_limit: pd.Series) -> None:
    """Where no status says otherwise, a time of exactly the limit is how people write a timeout."""
    status, answers = runs["status"], runs.get("answer", pd.Series(None, runs.index))
    # An empty status means ok only in a column that lists nothing but failures. Where some runs
    # answer, one that does not is unsolved anyway.
    unclear = status.isna() & answers.isna() & ~at_limit & ~answers.isin(VERDICTS).any()
    unclear &= runs.filter(["exit_code", "solved"]).isna().all(axis=1)
    for title in account["status"] if unclear.any() else ():
        if _claims_success(account.said(account.sheet.frame[title])).any():
            account.refuse_words(unclear, title, "leaves open how the run ended")
    by_time = np.where(at_limit, "timeout", np.where(status.isna(), "ok", "error"))
    status = status.mask(status.isna() | (status == "stopped"), by_time)
    runs["absent"], runs["status"] = status == "absent", status.replace("absent", "pending")
    if "solved" in runs:
        runs["solved"] &= runs["status"] == "ok"


class _Outcomes:
    """Adds status, answer, wrong and their marks to `runs`. Every column has a say.

    The status stays missing where only the time can tell, and is `stopped` for a failure that
    may be the limit's doing.
    """

    def __init__(self, account: Account, runs: pd.DataFrame) -> None:
        self.account, self.runs, self.frame = account, runs, account.sheet.frame

    def read(self, in_place_of_time: pd.DataFrame) -> None:
        account, runs = self.account, self.runs
        runs["status"], runs["wrong"] = in_place_of_time["status"], in_place_of_time["wrong"]
        runs["answer"], runs["needs_no_answer"] = pd.Series(index=runs.index, dtype=str), False
        for role in ("answer", "status", "remarks", "checker"):
            for title in account[role]:
                self._read_words(role, title)
        for role in words.FLAG_ROLES:
            for title in account[role]:
                self._read_flags(role, title)
        for title in account["exit_code"] if not account["solved"] else ():
            codes, undecided = runs["exit_code"], runs["status"].isna() & runs["answer"].isna()
            failed = undecided & codes.notna() & ~codes.isin(OK_EXIT_CODES)
            self._fail(failed, np.where(codes == TIMED_OUT, "timeout", "stopped"), title)
        # An `unknown` alone does not show that the other runs should have answered.
        if not runs["answer"].isin(VERDICTS).any():
            runs["needs_no_answer"] |= (runs["status"] == "ok") | (not account["answer"])
        runs["answer"] = runs["answer"].fillna(in_place_of_time["answer"])
        if any(key_of(title) != "objective" for title in account["objective"]):
            # A plan has a `cost` too. Where no run claims an optimum, none was asked for.
            is_timed = any(account[clock] for clock in CLOCKS)
            runs["needs_no_proof"] = is_timed and not (runs["answer"] == "optimum").any()
        if account["answer"]:
            runs["answer_sought"] = True
        elif runs["answer"].isna().all():
            del runs["answer"], runs["needs_no_answer"]

    def _read_words(self, role: str, title: str) -> None:
        account, runs, cells = self.account, self.runs, self.frame[title]
        if role in ("answer", "status"):
            said, lower = account.said(cells), cells.str.lower()
            account.refuse_words(said["status"].isna() & ~lower.isin(BLANK), title, "is unknown")
            # `false` is a verifier's answer as often as it is a failure.
            is_told = role in account.given.roles or "false" in account.given.words
            own_title = account.sheet.place(cells.index[0], title)[1]
            is_told |= key_of(own_title) in ("answer", "verdict")
            if not (is_told or lower.str.match(r"false\(|unknown$").any()):
                account.refuse_words(lower == "false", title, "may be an answer or a failure")
        else:
            said = account.said(cells.mask(cells.str.fullmatch(f"{NUMBER}|-?inf"), "0.00"))
        runs["wrong"] |= said["wrong"]
        failed = said["status"].notna() & (said["status"] != "ok")
        if role == "checker":  # which says nothing of the solver by failing
            unchecked = failed & self._not_failed() & (runs["answer"] != "unknown")
            self._note(unchecked, title, "shows a check that failed, which changes nothing, for")
            return
        self._fail(failed, said["status"], title if role == "remarks" else None)
        both = runs["answer"].isin(VERDICTS) & said["answer"].isin(VERDICTS)
        self._dispute(both & ((runs["answer"] == "unsat") != (said["answer"] == "unsat")), title)
        gave_up = (said["answer"] == "unknown") & (role == "remarks") & ~runs["wrong"]
        self._note(gave_up, title, "gives the answer unknown for")
        runs["answer"] = runs["answer"].fillna(said["answer"]).mask(gave_up, "unknown")
        runs["needs_no_answer"] |= said["solved"]
        if role == "status":
            runs["status"] = runs["status"].fillna(said["status"])
        elif role == "answer":
            runs["needs_no_answer"] |= _claims_success(said) & said["answer"].isna()
        if "source_status" not in runs and (said["status"] == "stopped").any():
            runs["source_status"] = cells.mask(cells == "")

    def _read_flags(self, role: str, title: str) -> None:
        runs, cells = self.runs, self.frame[title].str.lower()
        false = cells.isin([word for word, flag in FLAGS.items() if not flag])
        true = ~false & ~cells.isin(BLANK)
        if role != "error":  # where any message is true
            is_odd = true & ~cells.isin(list(FLAGS)) & ~cells.str.fullmatch("[1-9][0-9]*")
            self.account.sheet.refuse(is_odd, title, "is neither true nor false. Write one.")
        if role == "wrong":
            runs["wrong"] |= true
        elif role == "solved":
            denied = runs["status"].isin(FAILURES[:-1]) | (runs["answer"] == "unknown")
            self._dispute(true & denied, title)
            runs["solved"] = runs.get("solved", True) & true & ~denied
            runs["status"] = runs["status"].mask(runs["status"].isna() & runs["solved"], "ok")
        elif role == "correct":
            # It denies timeouts too. Only a run that claims something is wrong.
            claims = runs["answer"].isin(VERDICTS) | (runs["status"] == "ok")
            runs["wrong"] |= false & claims & self._not_failed() & (runs["answer"] != "unknown")
            self._fail(false & runs["status"].isna() & runs["answer"].isna(), "stopped", title)
        elif role in ("success", "verified"):  # An empty cell was not verified, but did not fail.
            self._fail(~true if role == "success" else false, "stopped", title)
        else:
            status = "stopped" if role == "error" else role
            self._fail(true, status, None if key_of(title) == "timeout" else title)

    def _fail(self, failed: pd.Series, status: object, title: str | None) -> None:
        failed = failed & self._not_failed()
        self.runs["status"] = self.runs["status"].mask(failed, status)
        if title:
            self._note(failed, title, "makes", " unsolved")

    def _dispute(self, contradicted: pd.Series, title: str) -> None:
        if contradicted.any():
            self.runs["disputed"] = self.runs.get("disputed", False) | contradicted
            self._note(contradicted, title, "contradicts another on")

    def _note(self, chosen: pd.Series, title: str, verb: str, after: str = "") -> None:
        if chosen.any():
            line, title = self.account.sheet.place(chosen.idxmax(), title)
            what = f"{verb} {counted(int(chosen.sum()), 'run')}{after}"
            self.account.notes.append(f"The column {listed([title])} {what}, first in {line}.")

    def _not_failed(self) -> pd.Series:
        return self.runs["status"].fillna("ok") == "ok"
