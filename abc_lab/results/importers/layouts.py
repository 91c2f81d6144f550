"""Find a sheet's header and which way it lies, and bring it to a row per run.

What the user says in `columns` holds. The rest is settled by the names of columns and by what their
cells hold, or the sheet is refused.
"""

import re
from dataclasses import replace
from itertools import compress, pairwise
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.sheets import NUMBER, Sheet, find_header
from abc_lab.definition.words import BLANK, FLAG_ROLES, NO_VALUE, ROLES, answer_of, column_key
from abc_lab.errors import FormatError
from abc_lab.results.importers import Imported
from abc_lab.results.importers.columns import (
    CLOCKS,
    COLUMN_PER_SOLVER,
    OPEN,
    ROW_PER_RUN,
    ROW_PER_SOLVER,
    Account,
    Columns,
    are_flags,
    has_numbers,
    key_of,
    split_unit,
)
from abc_lab.results.importers.run_sheet import FAILURES, account_for_runs, read_runs
from abc_lab.wording import counted, listed

# What a solver can have a column of, as in `z3 time`, by the name's key.
_MEASURED = ("objective", "answer", "status", "exit_code", *FLAG_ROLES, *CLOCKS)
_MEASURES = {key: role for role in _MEASURED for key in ROLES[role]} | {"res": "answer"}
_ABOUT_ROWS = ("instance", "group", "expected", "limit", "repetition")
_NO_SOLVERS = (*words.INSTANCE_FACTS, *words.SUMMARIES, *words.STATISTICS)
_NO_STEMS = (*words.INSTANCE_FACTS, *words.SUMMARIES, *words.PHASES)
_SEPARATOR = re.compile(r"[\s_:./-]+")
_SUMMARY_ROW = (
    r"(?i)(?:(?:grand )?totals?|sum|mean|average|avg|median|geomean|#? ?solved|#? ?timeouts"
    r"|par-?[0-9]+|vbs|virtual best(?: solver)?)(?: \([0-9]+\))?:?"
)
_MOST = 0.8  # of the names must look like instances for all to count as such
_MANY_ROWS = 20  # Few compare more solvers than this on half as many instances.

Parts = dict[str, dict[str, str]]  # by solver, then by role: the file's column


def under_header(sheets: list[Sheet], given: Columns) -> Sheet:
    """The table in a file, with its own names of the columns, or their numbers if it has none."""

    def names_in(*kinds: tuple[str, ...]) -> Any:
        def fits(row: list[str]) -> bool:
            keys = set(map(key_of, filter(None, row)))
            return len(keys) > 1 and all(not keys.isdisjoint(kind) for kind in kinds)

        return fits

    instance, configuration = words.INSTANCE_NAMES, words.CONFIGURATION_NAMES
    tests = [_repeats_measures, names_in(instance, configuration), names_in(instance)]
    if named := [(key_of(name),) for name in given.names if not name.isdecimal()]:
        tests.insert(0, names_in(*named))
    sheet, first = find_header(sheets, *(tests if given.header else ()))
    line, names = _of_two_lines(sheet, first)
    is_named = not {*instance, *map(key_of, given.names)}.isdisjoint(map(key_of, names))
    is_run = any(re.fullmatch(NUMBER, name) for name in names) and not (is_named or given)
    if not given.header or (is_run and key_of(names[0]) not in configuration):
        sheet = sheet.under(first - 1, [str(n + 1) for n in range(len(names))])
        if given.header:
            to_fill = dict.fromkeys(("instance", "configuration", "wall_time"), OPEN)
            cause = f"line {first} has numbers, so it is no header"
            raise Account(sheet, given).refusal(cause, header=False, **to_fill)
        return sheet
    # The corner of a table is often empty. Beside a named instance, such a column counts rows.
    corner = int((sheet.frame.loc[line:].head(60) != "").any().argmax())
    if not (is_named or names[corner]):
        names[corner] = f"column {corner + 1}"
    return sheet.under(line, names)


def _repeats_measures(row: list[str]) -> bool:
    measures = [name for name in row if _MEASURES.get(key_of(name)) in (*CLOCKS, "objective")]
    return len(set(measures)) < len(measures) and not re.search("[0-9]", "".join(measures))


def _of_two_lines(sheet: Sheet, line: int) -> tuple[int, list[str]]:
    """The header's last line and its names. Solvers may stand above or below their measures."""
    measures = sheet.head[line]
    repeated = [bool(name) and measures.count(name) > 1 for name in measures]
    neighbours = [pair for pair in pairwise(sheet.head) if line in pair]
    for above, below in neighbours if _repeats_measures(measures) else ():
        other = sheet.head[below if above == line else above]
        # A solver's name may span its columns.
        solvers = pd.Series(other).replace("", None).ffill().fillna("").tolist()
        names = set(compress(solvers, repeated))
        is_run = above == line and any(re.fullmatch(NUMBER, name) for name in names)
        if len(names) > 1 and not is_run:
            return below, [
                f"{solvers[at]} {measure}" if repeated[at] else measure or other[at]
                for at, measure in enumerate(measures)
            ]
    return line, list(measures)


def read_laid_out(sheet: Sheet, timeout: float | None, given: Columns) -> Imported:
    """Read a sheet in any layout, and say in one line how it was read."""
    if sheet.frame.empty:
        raise FormatError(f"{sheet.path} has a header but no rows. Name a file with results.")
    account = _by_name(Account.of(sheet, given), tuple(ROLES))
    layout = given.layout or _evident_layout(account)
    if layout == ROW_PER_RUN:
        account_for_runs(account)
        imported = read_runs(account, timeout)
    else:
        by_row = "instance" if layout == COLUMN_PER_SOLVER else "configuration"
        account = _by_name(Account.of(sheet, given), _ABOUT_ROWS if by_row == "instance" else ())
        account.roles[by_row] = account[by_row] or account.free()[:1]
        imported = _read_matrix(account, by_row, timeout)
    usual = account["instance"] + account["configuration"] == ["instance", "configuration"]
    if usual and not given and {*account.unit.values()} <= {"s"}:
        return imported
    parts = [f"{role} from {listed(titles)}" for role, titles in account.roles.items() if titles]
    if layout == ROW_PER_RUN and not account["configuration"]:
        parts.append("one configuration, named after the file")
    if unit := given.unit or account.unit.get(imported.clock):
        parts.append(f"times in {unit}")
    return replace(imported, reading=f"Read as a {layout}: {', '.join(parts)}.")


def _by_name(account: Account, roles: tuple[str, ...]) -> Account:
    """Give each of these roles to the column that has its name, unless the user has spoken."""
    said = set(account.roles)
    if account["cpu_time"]:
        said.add("wall_time")  # A time that the user names is the one that counts.
    for role in (role for role in roles if role not in said):
        titles = account.free(*ROLES[role])
        if role in FLAG_ROLES:
            account.assign(role, *(title for title in titles if _holds_flags(account, role, title)))
            continue
        if role == "limit":
            titles = [title for title in titles if split_unit(title)[1] in (None, "s")]
        rivals = [title for title in titles if key_of(title) == key_of(titles[0])]
        if len(rivals) > 1:
            raise account.refusal(f"{listed(rivals)} could each be the {role}", **{role: OPEN})
        account.assign(role, *rivals)
    return account


def _holds_flags(account: Account, role: str, title: str) -> bool:
    """As its name suggests; but `timeout` may be the limit, and `error` a residual."""
    frame = account.sheet.frame
    if key_of(title) == "timeout" and (frame[title] == "1").all():  # a limit of one second?
        return not any(frame[t].str.match("0").any() for clock in CLOCKS for t in account[clock])
    return are_flags(frame[title]) or role in ("solved", "wrong") or key_of(title) == "timeouts"


def _evident_layout(account: Account) -> str:
    frame, given = account.sheet.frame, account.given
    if account["solvers"]:
        return COLUMN_PER_SOLVER
    titles = [title for title in frame if title not in account["ignore"]]
    timed = any(_is_time(title) for clock in CLOCKS for title in account[clock])
    per_solver = any(_solver_and_measure(title)[1] in CLOCKS for title in titles)
    said = not given.header or given.roles.keys() & {*CLOCKS, "objective"}
    if (account["instance"] and account["configuration"]) or said or (timed and not per_solver):
        return ROW_PER_RUN
    first = (account["instance"] or account["configuration"] or titles)[0]
    numeric = [title for title in titles if title != first and _has_runs(account, title)]
    texts = [title for title in titles if title != first and title not in numeric]
    names = frame[first][frame[first] != ""]
    repeats = names.duplicated().any() and not account["repetition"] and not account.free("hash")
    # A log of jobs numbers its rows, and names them in another column.
    counts_rows = names.str.isdecimal().all() and not account["instance"]
    is_log = counts_rows and any(_likeness(frame[title]) > 0 for title in texts)
    is_long = is_log or (texts and (repeats or account["configuration"]))
    if is_long or not (numeric or account["instance"]):
        return ROW_PER_RUN  # which then asks for what it lacks
    headings = [title for title in numeric if key_of(title) not in words.SUMMARIES]
    rows, header = _likeness(names), _likeness(pd.Series(headings))
    if account["configuration"]:
        if header > 0 and not any(key_of(title) in words.STATISTICS for title in numeric):
            return ROW_PER_SOLVER
        cause = f"it has a row per solver, and nothing shows that {listed(numeric)} are instances"
    elif not has_numbers(names) and (header == 2 > rows or rows < 0 < header):
        return ROW_PER_SOLVER
    elif key_of(first) in (*ROLES["group"], *words.DIVISION_NAMES):
        cause = f"it has a row per {first}, so its cells may be totals"
    else:
        named = key_of(first) in (*words.INSTANCE_NAMES, *words.INSTANCE_HINTS)
        is_tall = len(names) >= max(2 * len(headings), 0 if rows else _MANY_ROWS)
        if named or account["instance"] or rows > header or (rows == header >= 0 and is_tall):
            return COLUMN_PER_SOLVER
        cause = "nothing shows whether its rows or its columns are instances"
    raise account.refusal(cause, layout=OPEN)


def _likeness(names: pd.Series) -> int:
    """To instances: 2 for files and hashes, 1 for numbered names, -1 for solvers, else 0."""
    names = names.head(1000).astype(str)
    if names.map(words.INSTANCE_FILE.fullmatch).notna().mean() >= _MOST:
        return 2
    if names.map(words.SOLVER_NAME.match).notna().mean() >= 0.5:
        return -1
    return int(names.str.contains("[0-9/]").mean() >= _MOST)


def _is_time(title: str) -> bool:
    """Beside `gpu`, a bare `cpu` names a solver."""
    return bool(re.search("(?i)time|sec|elapsed|duration|clock", title))


def _splits(title: str) -> list[tuple[str, str]]:
    """Each way to see a title as a solver and what is said of it, which may come first."""
    bare = re.sub(r"\s*[(\[].*", "", split_unit(title)[0])
    halves = [(bare[: cut.start()], bare[cut.end() :]) for cut in _SEPARATOR.finditer(bare)]
    return [*halves, *(pair[::-1] for pair in reversed(halves))]


def _solver_and_measure(title: str) -> tuple[str, str | None]:
    """Of `z3-runtime`, `z3 cpu time (s)` and `time_z3`; but `parse time` names no solver."""
    for solver, measure in [] if column_key(split_unit(title)[0]) in _MEASURES else _splits(title):
        if solver and (role := _MEASURES.get(column_key(measure))):
            return solver, None if column_key(solver) in _NO_STEMS else role
    return title, None


def _read_matrix(account: Account, by_row: str, timeout: float | None) -> Imported:
    """A row per instance and columns for each solver, or the other way round."""
    own = {"cost": "objective", "cpu_time": "cpu_time"}.get(account.given.cells, "wall_time")
    measured = {_solver_and_measure(title)[1] for title in account.sheet.frame}
    # Without times, an empty row is an instance for which nobody found a solution.
    are_costs = "objective" in {own, *measured} and measured.isdisjoint(CLOCKS)
    names = account[by_row][0]
    account.sheet = without_summary_rows(account.sheet, names, account.notes, keep_empty=are_costs)
    if by_row == "instance":
        _take_known_answers(account)
        account.assign("instance id", *account.free("hash"))
        parts = _solvers(account, own)
    else:
        titles = [title for title in account.free() if key_of(title) not in _NO_SOLVERS]
        parts = {title: {own: title} for title in titles if _has_runs(account, title)}
    about_rows = {role: account[role] for role in (*_ABOUT_ROWS, "instance id", by_row)}
    account.roles.pop("solvers", None)
    for measures in parts.values():
        for role, title in measures.items():
            account.assign(role, title)
    if not parts:
        raise account.refusal("no column holds a solver's times", solvers=[OPEN])
    _leave_out_the_rest(account, parts)
    stacked = _stacked(account, about_rows, parts, by_row)
    clock = next((role for role in CLOCKS if stacked[role]), None)
    cells = stacked.sheet.frame
    missing = pd.Series(clock is not None, cells.index)
    for role in {role for measures in parts.values() for role in measures}:
        missing &= cells[role].str.lower().isin(set(NO_VALUE) - {*account.given.words})
    if clock and missing.any():
        stacked.sheet = stacked.sheet.with_cells(clock, cells[clock].mask(missing, "pending"))
        account.notes.append(
            f"The sheet has {counted(int(missing.sum()), 'empty cell')}, read as no run. If an "
            "empty cell is a timeout, pass columns={'words': {'': 'timeout'}}."
        )
    imported = read_runs(stacked, timeout)
    return replace(imported, runs=imported.runs.assign(missing=missing.to_numpy()))


def without_summary_rows(
    sheet: Sheet, names: str, notes: list[str], *, keep_empty: bool = False
) -> Sheet:
    summary = sheet.frame[names].str.fullmatch(_SUMMARY_ROW)
    summary |= (sheet.frame.drop(columns=names) == "").all(axis=1) & (not keep_empty)
    if summary.all():
        raise FormatError(f"Cannot read {sheet.path} as results: no row has a name and times.")
    if summary.any():
        labels = listed(sheet.frame[names][summary].tolist())
        notes.append(f"Rows that have no times or sum up the others are left out: {labels}.")
    return replace(sheet, frame=sheet.frame[~summary])


def _take_known_answers(account: Account) -> None:
    """Beside the solvers, a column of answers under a general name is about the instance."""
    for title in account.free("result", "answer", "solution", "status", "claimedresult"):
        cells = account.sheet.frame[title].unique()
        answers = all(answer_of(cell) or cell.lower() in BLANK for cell in cells)
        if answers or (key_of(title) in ("result", "answer") and not account["expected"]):
            is_spare = "expected" in account.given.roles or account["expected"]
            account.assign(
                "ignore" if is_spare or "claimed" in key_of(title) else "expected", title
            )


def _solvers(account: Account, own: str) -> Parts:
    """Each solver's columns. `own` is the role of one that has only the solver's name."""
    frame, named = account.sheet.frame, account["solvers"]
    titles = [title for title in frame if title in named or title in account.free()]
    found: Parts = {}
    for title in titles:
        solver, role = _solver_and_measure(title)
        # `a-timeout` with seconds in it is a solver beside `a`, not the flags of `a`.
        if not role or (role in FLAG_ROLES and not are_flags(frame[title])):
            continue
        if (rival := found.setdefault(solver, {}).setdefault(role, title)) != title:
            cause = f"{rival!r} and {title!r} could each be the {role} of {solver!r}"
            raise account.refusal(cause, ignore=[*account["ignore"], OPEN])
    solvers: Parts = {}
    for solver, measures in found.items():
        if solver in titles and measures.keys().isdisjoint(CLOCKS):
            solvers[solver] = {own: solver} | measures
        elif len(measures) == 1 and measures.keys() & CLOCKS:
            ((role, title),) = measures.items()
            if _is_time(title):
                solvers[title] = {own if own == "cpu_time" else role: title}
        elif measures.keys() & {*CLOCKS, "objective"}:
            solvers[solver] = measures
    used = {title for measures in solvers.values() for title in measures.values()}
    bare = [title for title in named or titles if title not in used]
    if named:
        solvers = {name: each for name, each in solvers.items() if {*named} & {*each.values()}}
    else:
        bare = _bare_solvers(account, [title for title in bare if _has_runs(account, title)], used)
    solvers |= {title: {own: title} for title in bare}
    return dict(sorted(solvers.items(), key=lambda each: min(map(titles.index, each[1].values()))))


def _bare_solvers(account: Account, titles: list[str], used: set[str]) -> list[str]:
    """Those of the columns of numbers that are named for a solver, and not for a statistic."""
    stems = {solver for solver, role in map(_solver_and_measure, used) if role}
    endings = [_SEPARATOR.split(title)[-1] for title in titles]
    bare, statistics = [], []
    for title, ending in zip(titles, endings, strict=True):
        key, stem = key_of(re.sub(r"\s*[(\[].*", "", title)), _solver_and_measure(title)[0]
        about = [s for s, what in _splits(title) if column_key(what) in words.STATISTICS_OF_SOLVER]
        if {*about} & {*titles} or any(solver in stems for solver, _ in _splits(title)):
            continue  # `a memory` beside `a` or `a time`
        is_phase = stem != title and column_key(stem) in words.PHASES
        if key in words.STATISTICS or is_phase or (about and endings.count(ending) > 1):
            statistics.append(title)
        elif {key, column_key(stem)}.isdisjoint(_NO_SOLVERS):
            bare += [] if re.match(r"(?i)#|(?:num|nb|number of)[ _]", title) else [title]
    frame = account.sheet.frame
    if not (account.given.layout or account.given.cells):
        if statistics and len(statistics) >= len(bare) + len(stems):
            raise account.refusal(f"{listed(statistics)} are statistics", solvers=[OPEN])
        if len(frame) * len(bare) >= 4 and all(are_flags(frame[title]) for title in bare):
            raise account.refusal("its cells are flags, not times", solvers=[OPEN])
    # Beside times, a column of nothing but 0 and 1 is more likely an outcome than a solver.
    flags = [title for title in bare if are_flags(frame[title]) and has_numbers(frame[title])]
    flags = [t for t in flags if frame[t].nunique() > 1 or {*bare} & {*dict(_splits(t))}]
    return [title for title in bare if title not in flags or account.given.layout]


def _has_runs(account: Account, title: str) -> bool:
    """Whether a column has times, or else nothing but failures."""
    cells = account.sheet.frame[title]
    if has_numbers(cells):
        return True
    said = account.said(cells.head(10_000))
    failed = said["wrong"] | said["status"].isin(FAILURES)
    blank = cells.head(10_000).str.lower().isin(BLANK)
    return bool(failed.any() and (failed | blank | (said["answer"] == "unknown")).all())


def _leave_out_the_rest(account: Account, parts: Parts) -> None:
    """Nothing that may tell how a run ended is left out, unless the user says so."""
    frame, suspects = account.sheet.frame, []
    stems = {_solver_and_measure(name)[0] for name in parts} | {*parts}
    for title in account.free():
        cells = frame[title].head(10_000)
        if key_of(title) in words.NAMES_OF_THINGS or cells.str.lower().isin(BLANK).all():
            continue
        of_solver = any(solver in stems for solver, _ in _splits(title))
        is_worded = not has_numbers(cells) and account.said(cells)["status"].notna().any()
        is_flag = are_flags(cells) and (of_solver or cells.nunique() > 1)
        # A score or a count may be 0 or 1 by chance.
        about = {column_key(what) for what in (title, *dict(_splits(title)))}
        is_flag &= about.isdisjoint((*words.INSTANCE_FACTS, *words.COUNTERS, "score", "rank"))
        is_unlisted = account["solvers"] and not of_solver and _has_runs(account, title)
        if (is_worded or is_flag or (of_solver and not has_numbers(cells))) and not is_unlisted:
            suspects.append(title)
    if suspects:
        cause = f"{listed(suspects)} may tell how runs ended. If so, name each after its solver "
        cause += "and what it holds, as in `z3 result` or `z3 solved`"
        raise account.refusal(cause, ignore=[*account["ignore"], OPEN])
    if left_out := account.free():
        account.notes.append(f"These columns are not read as times: {', '.join(left_out)}.")


def _stacked(account: Account, about: dict[str, list[str]], parts: Parts, by_row: str) -> Account:
    """A row for each part of each row, with the parts' columns under the names of their roles."""
    sheet, measured = account.sheet, list(parts.values())
    frame, count = sheet.frame, len(parts)
    roles = list(dict.fromkeys(role for measures in measured for role in measures))
    shared = [clock for clock in CLOCKS if all(clock in measures for measures in measured)]
    if not shared and {*roles} & {*CLOCKS}:
        raise account.refusal("the solvers' columns are not on one clock", solvers=[OPEN])
    by_part = "configuration" if by_row == "instance" else "instance"
    # The row's own columns get a mark, since the file may have one named `status` too.
    marked = {f"#{title}": title for titles in about.values() for title in titles}
    ours = {role: [f"#{title}" for title in titles] for role, titles in about.items()}
    ours[by_part] = [by_part]
    stacked = Account(sheet, account.given, ours, account.notes, account.unit, account)
    cells = {by_part: pd.array(list(parts), dtype=str).take(np.tile(range(count), len(frame)))}
    cells |= {name: frame[title].array.repeat(count) for name, title in marked.items()}
    order = np.arange(len(frame) * count).reshape(count, -1).T.ravel()
    for role in (role for role in roles if role in shared or role not in CLOCKS):
        cells[role] = pd.concat([_cells(frame, each, role) for each in measured]).array.take(order)
        stacked.assign(role, role)
    for clock in shared:
        # Without brackets, `kissat-ns` is a name.
        units = {split_unit(t)[1] if _is_time(t) or t[-1] in ")]" else None for t in account[clock]}
        if len({unit or "s" for unit in units}) > 1:
            raise FormatError(f"{sheet.path}: {listed(account[clock])} differ in unit. Use one.")
        if unit := min(filter(None, units), default=None):
            account.unit[clock] = unit

    def origin(row: Any, column: str) -> tuple[int, str]:
        return frame.index[row // count], (measured[row % count] | marked).get(column, column)

    stacked.sheet = replace(sheet, frame=pd.DataFrame(cells), origin=origin)
    return stacked


def _cells(frame: pd.DataFrame, measures: dict[str, str], role: str) -> pd.Series:
    """Where a solver lacks a column that another has, its time alone decides."""
    if role in measures:
        return frame[measures[role]]
    claim = "true" if role in ("solved", "success") else ""
    claim = "solved" if role in ("answer", "status") else claim
    timed = frame[next(iter(measures.values()))].str.fullmatch(NUMBER)
    return pd.Series(np.where(timed, claim, ""), frame.index, dtype=str)
