"""A competition's sheet: a row per instance and columns for each solver, or the other way round."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.sheets import NUMBER, Sheet
from abc_lab.definition.words import BLANK, NO_VALUE, ROLES, answer_of, column_key
from abc_lab.errors import FormatError
from abc_lab.results.importers.columns import ROW_PER_RUN, Columns
from abc_lab.results.importers.imported import Imported
from abc_lab.results.sheets.outcomes import are_flags, said_in
from abc_lab.results.sheets.run_sheet import CLOCKS, read_runs
from abc_lab.wording import counted, listed

_OUTCOMES = ("answer", "status", "solved", "wrong", "timeout", "exit_code")
_MEASURES = {
    **dict.fromkeys(words.COST_NAMES, "objective"),
    **{
        key: key for key in (*words.FAILURE_COLUMNS, *words.SUCCESS_COLUMNS, *words.CORRECT_COLUMNS)
    },
    **{key: role for role in (*_OUTCOMES, *CLOCKS) for key in ROLES[role]},
    "res": "answer",
}
_SEPARATOR = re.compile(r"[\s_:./-]+")
_SUMMARY_ROW = (
    r"(?i)(?:(?:grand )?totals?|sum|mean|average|avg|median|geomean|#? ?solved|#? ?timeouts"
    r"|par-?[0-9]+|vbs|virtual best(?: solver)?)(?: \([0-9]+\))?:?"
)
_EXPECTED = (*words.EXPECTED_NAMES, "result", "answer", "solution", "status")
_NO_SOLVERS = (*words.INSTANCE_FACTS, *words.SUMMARIES, *words.STATISTICS)
_NO_STEMS = (*words.INSTANCE_FACTS, *words.SUMMARIES, *words.PHASES)

# By solver: by role, the file's column.
Solvers = dict[str, dict[str, str]]


def split_unit(title: str) -> tuple[str, str | None]:
    """`time (ms)` and `time_ms` are `time` and `ms`."""
    if found := re.fullmatch(r"(.+?)\s*[(\[](\w+)[)\]]", title):
        unit = words.BRACKETED_UNITS.get(found[2].lower())
    elif found := re.fullmatch(r"(.+?)[\s_-]+(?:in[\s_])?([^\W_]+)", title):
        unit = words.UNITS.get(found[2].lower())
    return (found[1], unit) if found and unit else (title, None)


def measure_of(title: str, *, suffixed: bool = False) -> str | None:
    """The role that a title names; with `suffixed`, only if a solver's name goes with it."""
    if suffixed:
        solver, role = _solver_and_measure(title)
        return role if solver and role in CLOCKS and column_key(solver) not in _NO_STEMS else None
    return _MEASURES.get(column_key(split_unit(title)[0]))


def _solver_and_measure(title: str) -> tuple[str, str | None]:
    """Of `z3-runtime`, `z3 cpu time (s)` and `time_z3`."""
    bare = split_unit(title)[0]
    if role := measure_of(title):
        return "", role
    cuts = list(_SEPARATOR.finditer(bare))
    ends = [(bare[: cut.start()], bare[cut.end() :]) for cut in cuts]
    starts = [(bare[cut.end() :], bare[: cut.start()]) for cut in reversed(cuts)]
    for solver, measure in (*ends, *starts):
        if solver and (role := _MEASURES.get(column_key(measure))):
            return solver, role
    return title, None


def read_solver_columns(
    sheet: Sheet, named: list[str], timeout: float | None, columns: Columns
) -> Imported:
    """`sheet` has `instance`, and maybe other facts of a row, under our names."""
    notes: list[str] = []
    sheet = without_summary_rows(_with_expected(sheet, named), "instance", notes)
    if not sheet.frame["instance"].duplicated().any():
        sheet = replace(sheet, frame=sheet.frame.drop(columns="repetition", errors="ignore"))
    elif "repetition" not in sheet.frame:
        _refuse_repeated_instances(sheet, columns)
    about_rows = [name for name in sheet.frame if name in ROLES]
    titles = [name for name in sheet.frame if name not in ROLES]
    solvers = _solvers(sheet, titles, named, columns)
    used = {title for measures in solvers.values() for title in measures.values()}
    if left_out := [sheet.title(title) for title in titles if title not in used]:
        notes.append(f"These columns are not read as solvers: {', '.join(left_out)}.")
    imported = _read_stacked(sheet, about_rows, "configuration", solvers, timeout, columns, notes)
    roles = dict.fromkeys(role for measures in solvers.values() for role in measures)
    reading = (
        f"Read as a column per solver: instances from {sheet.title('instance')!r}, and "
        f"{', '.join(roles)} of {listed(list(solvers))}."
    )
    return replace(imported, reading=reading)


def read_solver_rows(sheet: Sheet, timeout: float | None, columns: Columns) -> Imported:
    notes: list[str] = []
    sheet = without_summary_rows(sheet, "configuration", notes)
    repeated = sheet.frame["configuration"].duplicated()
    sheet.refuse(repeated, "configuration", "has a row further up too. Remove or rename one.")
    titles = [name for name in sheet.frame if name != "configuration"]
    instances = [
        t for t in titles if column_key(t) not in _NO_SOLVERS and _has_cells(sheet, t, columns)
    ]
    if not instances:
        raise FormatError(f"Cannot read {sheet.path} as results: no column holds times.")
    if left_out := [sheet.title(title) for title in titles if title not in instances]:
        notes.append(f"These columns are not read as instances: {', '.join(left_out)}.")
    cells = {title: {_role_of_cells(columns): title} for title in instances}
    imported = _read_stacked(sheet, ["configuration"], "instance", cells, timeout, columns, notes)
    reading = (
        f"Read as a row per solver: solvers from {sheet.title('configuration')!r}, and the "
        f"instances {listed(instances)}."
    )
    return replace(imported, reading=reading)


def _role_of_cells(columns: Columns) -> str:
    return {"cost": "objective", "cpu_time": "cpu_time"}.get(columns.cells or "", "wall_time")


def _with_expected(sheet: Sheet, named: list[str]) -> Sheet:
    """Beside the solvers, one column of answers can only be about the instance."""
    keys = {column_key(sheet.title(name)): name for name in sheet.frame if name not in named}
    for title in [keys[key] for key in _EXPECTED if key in keys and "expected" not in sheet.frame]:
        cells = sheet.frame[title]
        answers = all(answer_of(cell) or cell.lower() in BLANK for cell in cells.unique())
        if answers or column_key(sheet.title(title)) not in ("solution", "status"):
            titles = {**sheet.titles, "expected": sheet.title(title)}
            return replace(
                sheet, frame=sheet.frame.rename(columns={title: "expected"}), titles=titles
            )
    return sheet


def without_summary_rows(sheet: Sheet, names: str, notes: list[str]) -> Sheet:
    summary = sheet.frame[names].str.fullmatch(_SUMMARY_ROW)
    summary |= (sheet.frame.drop(columns=names) == "").all(axis=1)
    if summary.all():
        raise FormatError(f"Cannot read {sheet.path} as results: no row has a name and times.")
    if summary.any():
        labels = listed(sheet.frame[names][summary].tolist())
        notes.append(f"Rows that have no times or sum up the others are left out: {labels}.")
    return replace(sheet, frame=sheet.frame[~summary])


def _refuse_repeated_instances(sheet: Sheet, columns: Columns) -> None:
    sheet.names("instance")
    sheet.refuse(
        sheet.frame["instance"].duplicated(),
        "instance",
        "has a row further up too. Remove one, or number them in a column `repetition`. If the "
        f"sheet has a row per run, pass {columns.advice(layout=ROW_PER_RUN)}.",
    )


def _solvers(sheet: Sheet, titles: list[str], named: list[str], columns: Columns) -> Solvers:
    """Each solver's columns. Nothing that tells how its runs ended may be left over."""
    solvers = _solvers_with_measures(sheet, titles, columns)
    used = {title for measures in solvers.values() for title in measures.values()}
    rest = [title for title in titles if title not in used]
    if named:
        solvers = {name: each for name, each in solvers.items() if set(named) & {*each.values()}}
        bare = [title for title in named if title not in used]
    else:
        bare = _bare_solvers(sheet, rest, solvers, columns)
        _refuse_outcomes_left_over(sheet, [title for title in rest if title not in bare], columns)
    solvers |= {sheet.title(title): {_role_of_cells(columns): title} for title in bare}
    if not solvers:
        found = listed([sheet.title(title) for title in titles])
        raise FormatError(
            f"Cannot read {sheet.path} as results: no column holds a solver's times, among "
            f"{found or 'none'}. If some do, name them: {columns.advice(solvers=['A', 'B'])}."
        )
    return dict(sorted(solvers.items(), key=lambda each: min(map(titles.index, each[1].values()))))


def _solvers_with_measures(sheet: Sheet, titles: list[str], columns: Columns) -> Solvers:
    found: Solvers = {}
    for title in titles:
        solver, role = _solver_and_measure(title)
        if solver and role and column_key(solver) not in _NO_STEMS and title == sheet.title(title):
            if role in found.setdefault(solver, {}):
                raise FormatError(
                    f"{sheet.path}: {found[solver][role]!r} and {title!r} could each be the {role} "
                    f"of {solver!r}. Leave one out: {columns.advice(ignore=[title])}."
                )
            found[solver][role] = title
    solvers: Solvers = {}
    for solver, measures in found.items():
        if solver in titles and measures.keys().isdisjoint(CLOCKS):
            # `a-timeout` with seconds in it is a solver beside `a`, not the flags of `a`.
            cells = [sheet.frame[title] for role, title in measures.items() if role != "objective"]
            if any(each.str.fullmatch(NUMBER).any() and not are_flags(each) for each in cells):
                continue
            measures = {_role_of_cells(columns): solver} | measures
        if len(measures) == 1 and not measures.keys().isdisjoint(CLOCKS):
            (title,) = measures.values()
            clock = "wall_time" if _is_weak(title) else next(iter(measures))
            solvers[title] = {"cpu_time" if columns.cells == "cpu_time" else clock: title}
        elif set(measures) == set(CLOCKS) and all(map(_is_weak, measures.values())):
            continue
        elif not measures.keys().isdisjoint((*CLOCKS, "objective")):
            solvers[solver] = measures
    return solvers


def _is_weak(title: str) -> bool:
    return not re.search("(?i)time|sec|elapsed|duration", title)


def _bare_solvers(sheet: Sheet, titles: list[str], known: Solvers, columns: Columns) -> list[str]:
    """The columns that are named for a solver alone."""
    timed = [title for each in known.values() for title in each.values() if not _is_weak(title)]
    stems = {_solver_and_measure(title)[0] for title in timed}
    stems |= {name for name, measures in known.items() if "objective" in measures}
    filled = [title for title in titles if _has_cells(sheet, title, columns)]
    # `A memory` beside `A time` or `A` holds no seconds.
    candidates = [title for title in filled if not _is_other_measure(title, stems, filled)]
    keys = {
        title: column_key(re.sub(r"\s*[(\[].*", "", sheet.title(title))) for title in candidates
    }
    statistics = [title for title in candidates if _is_statistic(keys[title], title, candidates)]
    bare = [t for t in candidates if t not in statistics and not _is_no_solver(keys[t], t)]
    statistics = [sheet.title(title) for title in statistics]
    flags = len(sheet.frame) * len(bare) >= 4 and all(are_flags(sheet.frame[t]) for t in bare)
    if columns.layout or columns.cells or not (bare or statistics):
        return bare
    if flags or len(statistics) >= len(bare) + len(known):
        cause = f"{listed(statistics)} are statistics" if statistics else "its cells are flags"
        raise FormatError(
            f"Cannot read {sheet.path} as a column of times per solver: {cause}. If it has the "
            f"runs of one solver, pass {columns.advice(wall_time=(bare or statistics)[0])}. If "
            f"all are solvers, pass {columns.advice(solvers=[*bare, *statistics])}."
        )
    return bare


def _is_statistic(key: str, title: str, others: list[str]) -> bool:
    """As are `conflicts`, `parse time`, and `a par2` beside `b par2`."""
    phase, role = _solver_and_measure(title)
    last = _SEPARATOR.split(title)[-1]
    shared = sum(_SEPARATOR.split(other)[-1] == last for other in others) > 1
    return (
        key in words.STATISTICS
        or (role in CLOCKS and column_key(phase) in words.PHASES)
        or (shared and column_key(last) in words.STATISTICS_OF_SOLVER)
    )


def _is_no_solver(key: str, title: str) -> bool:
    summary = _solver_and_measure(title)[0]
    counts = re.match(r"(?i)#|(?:num|nb|number of)[ _]", title)
    return bool(counts) or key in _NO_SOLVERS or column_key(summary) in _NO_SOLVERS


def _is_other_measure(title: str, stems: set[str], others: list[str]) -> bool:
    for cut in _SEPARATOR.finditer(title):
        head, tail = title[: cut.start()], title[cut.end() :]
        for solver, measure in ((head, tail), (tail, head)):
            statistic = column_key(re.sub(r"\s*[(\[].*", "", measure)) in words.STATISTICS_OF_SOLVER
            if solver in stems or (statistic and solver in others):
                return True
    return False


def _has_cells(sheet: Sheet, title: str, columns: Columns) -> bool:
    cells = sheet.frame[title]
    if any(some.str.fullmatch(f"(?:{NUMBER}) ?s?").any() for some in (cells.head(), cells)):
        return True
    said = said_in(cells, columns)
    failed = said["wrong"] | said["status"].isin(["timeout", "memout", "error", "stopped"])
    blank = cells.str.lower().isin(BLANK)
    return bool(failed.any() and (failed | blank | (said["answer"] == "unknown")).all())


def _refuse_outcomes_left_over(sheet: Sheet, titles: list[str], columns: Columns) -> None:
    said = {title: said_in(sheet.frame[title].head(10_000), columns) for title in titles}
    worded = [
        title
        for title, each in said.items()
        if each["status"].notna().any()
        and (each["status"].notna() | sheet.frame[title].str.lower().isin(BLANK)).all()
    ]
    failing = [
        t for t in worded if (said[t]["wrong"] | (said[t]["status"].fillna("ok") != "ok")).any()
    ]
    owned = {title: _solver_and_measure(sheet.title(title)) for title in titles}
    flags = [title for title, (solver, role) in owned.items() if solver and role in _OUTCOMES]
    if suspects := flags or failing or (worded if len(worded) > 1 else []):
        suspects = [sheet.title(title) for title in suspects]
        raise FormatError(
            f"{sheet.path}: {listed(suspects)} tell how runs ended, but not whose. Name each after "
            "its solver, as in `z3 time` and `z3 result`. If no run's outcome is in them, pass "
            f"{columns.advice(ignore=[*columns.ignore, *suspects])}."
        )


def _read_stacked(
    sheet: Sheet,
    about_rows: list[str],
    kind: str,
    parts: Solvers,
    timeout: float | None,
    columns: Columns,
    notes: list[str],
) -> Imported:
    """Make a row of each part of a row, where `kind` is the part's name, and read these."""
    parts = _on_one_clock(sheet, parts)
    count, lines = len(parts), sheet.frame.index
    order = np.arange(len(lines) * count).reshape(count, -1).T.ravel()
    stacked = {name: sheet.frame[name].array.repeat(count) for name in about_rows}
    stacked[kind] = pd.array(list(parts), dtype=str).take(np.tile(np.arange(count), len(lines)))
    roles = list(dict.fromkeys(role for measures in parts.values() for role in measures))
    for role in roles:
        cells = [_cells(sheet, measures, role) for measures in parts.values()]
        stacked[role] = pd.concat(cells).array.take(order)
    measured = list(parts.values())

    def origin(row: Any, column: str) -> tuple[int, str]:
        return lines[row // count], sheet.title(measured[row % count].get(column, column))

    runs = replace(sheet, frame=pd.DataFrame(stacked), origin=origin)
    clock = next((role for role in CLOCKS if role in roles), None)
    missing = runs.frame[roles].apply(lambda cells: cells.str.lower().isin(NO_VALUE)).all(axis=1)
    if clock is not None:
        missing &= said_in(runs.frame[clock].where(missing, "0"), columns)["status"].isna()
        runs = runs.with_cells(clock, runs.frame[clock].mask(missing, "pending"))
    imported = read_runs(runs, timeout, columns, _units(sheet, parts))
    if clock is not None and missing.any():
        imported.runs["missing"] = missing
        notes.append(
            f"The sheet has {counted(int(missing.sum()), 'empty cell')}, read as no run. If an "
            f"empty cell is a timeout, pass {columns.advice(words={'': 'timeout'})}."
        )
    return replace(imported, notes=[*notes, *imported.notes])


def _on_one_clock(sheet: Sheet, parts: Solvers) -> Solvers:
    """Keep the measures that every solver has, and refuse where that would lose an outcome."""
    shared = set.intersection(*(set(measures) for measures in parts.values()))
    clocks = {role for measures in parts.values() for role in measures if role in CLOCKS}
    if clocks and shared.isdisjoint(CLOCKS):
        lacking = [name for name, measures in parts.items() if min(clocks) not in measures]
        raise FormatError(
            f"{sheet.path}: some solvers have a {min(clocks)}, but not {listed(lacking)}. Name "
            "the columns alike, or list the solvers to read under `solvers` in `columns`."
        )
    unshared = clocks - shared
    return {
        name: {role: title for role, title in measures.items() if role not in unshared}
        for name, measures in parts.items()
    }


def _cells(sheet: Sheet, measures: dict[str, str], role: str) -> pd.Series:
    """Where a solver lacks a column that another has, its time alone decides."""
    if role in measures:
        return sheet.frame[measures[role]]
    timed = sheet.frame[next(iter(measures.values()))].str.fullmatch(NUMBER)
    claims = {"answer": "solved", "status": "solved", "solved": "true"}
    claims |= dict.fromkeys((*words.SUCCESS_COLUMNS, *words.CORRECT_COLUMNS), "true")
    return pd.Series(np.where(timed, claims.get(role, ""), ""), sheet.frame.index, dtype=str)


def _units(sheet: Sheet, parts: Solvers) -> dict[str, str]:
    units = {}
    for clock in CLOCKS:
        titles = [measures[clock] for measures in parts.values() if clock in measures]
        # Without brackets, `kissat-ns` is a name.
        named = [t for t in titles if t.endswith((")", "]")) or not _is_weak(split_unit(t)[0])]
        stated = {split_unit(title)[1] or "s" for title in named}
        if len(stated | ({"s"} if len(named) < len(titles) else set())) > 1:
            raise FormatError(
                f"{sheet.path}: the columns {listed(titles)} differ in their unit. Use one."
            )
        if any(split_unit(title)[1] for title in named):
            units[clock] = stated.pop()
    return units
