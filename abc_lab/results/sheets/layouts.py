"""Tell how a sheet lies and what its columns are: as the user says, else on evidence alone."""

import re
from dataclasses import replace
from itertools import compress, pairwise

import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.files import plain_name
from abc_lab.definition.sheets import NUMBER, Grid, Sheet, SheetFile
from abc_lab.definition.words import ROLES, column_key
from abc_lab.errors import FormatError, unknown_name
from abc_lab.results.importers.columns import (
    COLUMN_PER_SOLVER,
    ROW_PER_RUN,
    ROW_PER_SOLVER,
    Columns,
)
from abc_lab.results.importers.imported import Imported
from abc_lab.results.sheets.outcomes import said_in
from abc_lab.results.sheets.run_names import solver_titles
from abc_lab.results.sheets.run_sheet import CLOCKS, is_ours, read_runs
from abc_lab.results.sheets.solver_sheet import (
    measure_of,
    read_solver_columns,
    read_solver_rows,
    split_unit,
)
from abc_lab.wording import listed

# The share of names that must look like instances for all to count as such.
_MOST = 0.8
# Few compare more solvers than this on half as many instances.
_MANY_ROWS = 20
# Beside `gpu`, these name solvers.
_NO_SURE_CLOCKS = ("cpu", "wall")
_KINDS = (
    "A sheet needs a row per run, with an instance, a configuration and a time; or a row per "
    "instance, with a column of times for each solver. A table of totals has no runs to read."
)


def read_results_sheet(file: SheetFile, timeout: float | None, columns: Columns) -> Imported:
    return read_laid_out(_under_header(file, columns), timeout, columns)


def read_laid_out(sheet: Sheet, timeout: float | None, columns: Columns) -> Imported:
    """`sheet` has the file's own names of its columns."""
    if sheet.frame.empty:
        raise FormatError(f"{sheet.path} has a header but no rows. Name a file with results.")
    ignored = [_title(sheet, name) for name in columns.ignore]
    roles = {role: [_title(sheet, name) for name in each] for role, each in columns.roles.items()}
    solvers = [_title(sheet, name) for name in columns.solvers]
    sheet = replace(sheet, frame=sheet.frame.drop(columns=ignored))
    roles = _with_evident_roles(sheet, roles, solvers)
    layout = columns.layout or _evident_layout(sheet, roles, columns)
    if layout == ROW_PER_RUN:
        return _read_row_per_run(sheet, roles, timeout, columns)
    names = "instance" if layout == COLUMN_PER_SOLVER else "configuration"
    roles[names] = roles.get(names) or [sheet.frame.columns[0]]
    if layout == ROW_PER_SOLVER:
        return read_solver_rows(_renamed(sheet, {names: roles[names]}), timeout, columns)
    facts = ("instance", "group", "expected", "limit", "repetition")
    about_rows = {role: roles[role] for role in facts if roles.get(role)}
    return read_solver_columns(_renamed(sheet, about_rows), solvers, timeout, columns)


def _under_header(file: SheetFile, columns: Columns) -> Sheet:
    if not columns.header:
        grid, line = file.only_table()
        width = max(map(len, grid.head.values()))
        return file.sheet(grid, line, [str(n + 1) for n in range(width)], headed=False)
    grid, line = _header_line(file, columns)
    line, names = _of_two_lines(grid, line)
    is_named = any(column_key(name) in (*words.INSTANCE_NAMES, *columns.names) for name in names)
    # The corner of a table is often empty. Beside a named instance, such a column counts rows.
    if not is_named and (first := _first_filled(grid, line)) is not None and not names[first]:
        names[first] = f"column {first + 1}"
    numbers = any(re.fullmatch(NUMBER, name) for name in names)
    if numbers and not (is_named or columns or column_key(names[0]) in words.CONFIGURATION_NAMES):
        whole = _under_header(file, Columns(header=False))
        raise _not_results(
            whole, f"line {line} has numbers, so it is no header", Columns(given={"header": False})
        )
    return file.sheet(grid, line, names)


def _header_line(file: SheetFile, columns: Columns) -> tuple[Grid, int]:
    def has(row: list[str], *kinds: tuple[str, ...]) -> bool:
        keys = set(map(column_key, filter(None, row)))
        return len(keys) > 1 and all(not keys.isdisjoint(kind) for kind in kinds)

    named = [(column_key(name),) for name in columns.names if not name.isdecimal()]
    instance, configuration = words.INSTANCE_NAMES, words.CONFIGURATION_NAMES
    return (
        (file.header(lambda row: has(row, *named)) if named else None)
        or file.header(_repeats_measures)
        or file.header(lambda row: has(row, instance, configuration))
        or file.header(lambda row: has(row, instance))
        or file.only_table()
    )


def _repeats_measures(row: list[str]) -> bool:
    measures = [name for name in row if measure_of(name) in (*CLOCKS, "objective")]
    return len(set(measures)) < len(measures) and not re.search("[0-9]", "".join(measures))


def _of_two_lines(grid: Grid, line: int) -> tuple[int, list[str]]:
    """The header's last line and its names. Solvers may stand above or below their measures."""
    measures = grid.head[line]
    neighbours = [pair for pair in pairwise(grid.head) if line in pair]
    repeated = [bool(name) and measures.count(name) > 1 for name in measures]
    for above, below in neighbours if _repeats_measures(measures) else ():
        given = [*grid.head[below if above == line else above], *[""] * len(measures)]
        # A solver's name may span its columns.
        solvers = pd.Series(given[: len(measures)]).replace("", None).ffill().fillna("").tolist()
        names = list(compress(solvers, repeated))
        if len(set(names)) > 1 and not (
            above == line and any(map(re.compile(NUMBER).fullmatch, names))
        ):
            return below, [
                f"{solver} {measure}" if repeats else measure or own
                for own, solver, measure, repeats in zip(
                    given, solvers, measures, repeated, strict=False
                )
            ]
    return line, list(measures)


def _first_filled(grid: Grid, line: int) -> int | None:
    rows = [row for at, row in grid.head.items() if at > line]
    return min((next(at for at, cell in enumerate(row) if cell) for row in rows), default=None)


def _title(sheet: Sheet, name: str) -> str:
    """The column that a user means, by its name or its number."""
    titles = list(sheet.frame)
    alike = [title for title in titles if column_key(title) == column_key(name)]
    if name in titles or len(alike) == 1:
        return name if name in titles else alike[0]
    if name.isdecimal() and 0 < int(name) <= len(titles):
        return titles[int(name) - 1]
    raise FormatError(f"{sheet.path}: {unknown_name('column', name, titles)}")


def _with_evident_roles(
    sheet: Sheet, given: dict[str, list[str]], solvers: list[str]
) -> dict[str, list[str]]:
    taken = {*solvers, *(title for each in given.values() for title in each)}
    by_key: dict[str, list[str]] = {}
    for title in sheet.frame:
        if title not in taken:
            by_key.setdefault(column_key(title), []).append(title)
            bare, unit = split_unit(title)
            if unit and column_key(bare) in (*ROLES["wall_time"], *ROLES["cpu_time"], "timelimit"):
                by_key.setdefault(f"{column_key(bare)} in a unit", []).append(title)
    roles = dict(given)
    # A time that the user names is the one that counts.
    skipped = ["wall_time"] if given.get("cpu_time") else []
    for role, keys in ROLES.items():
        if role in given or role in skipped:
            continue
        titles = next(
            filter(None, (by_key.get(k) or by_key.get(f"{k} in a unit") for k in keys)), []
        )
        if len(titles) > 1:
            raise FormatError(
                f"{sheet.path}: the columns {listed(titles)} could each be the {role}. Rename or "
                "remove all but one, or name the right one in `columns`."
            )
        if titles and (role != "limit" or split_unit(titles[0])[1] in (None, "s")):
            roles[role] = titles
    return roles


def _evident_layout(sheet: Sheet, roles: dict[str, list[str]], columns: Columns) -> str:
    if columns.solvers:
        return COLUMN_PER_SOLVER
    clocks = [title for role in CLOCKS for title in roles.get(role, [])]
    timed = any(column_key(title) not in _NO_SURE_CLOCKS for title in clocks)
    said = columns.roles.keys() & {*CLOCKS, "objective"}
    titles = list(sheet.frame)
    first, *others = titles
    if roles.get("instance") and roles.get("configuration"):
        return ROW_PER_RUN
    if said or (timed and not any(measure_of(title, suffixed=True) for title in titles)):
        return ROW_PER_RUN
    names = sheet.frame[(roles.get("instance") or [first])[0]]
    rows = _likeness(names)
    numeric = _numeric_titles(sheet)
    headings = [t for t in numeric if t != names.name and column_key(t) not in words.SUMMARIES]
    header = _likeness(pd.Series(headings))
    repeats = names[names != ""].duplicated().any() and not roles.get("repetition")
    texts = [title for title in titles if title not in numeric]
    solvers = [] if roles.get("instance") else roles.get("configuration", [])
    beside_solver = solvers and any(
        _likeness(sheet.frame[t]) > 0 for t in texts if t not in solvers
    )
    solvers_repeat = solvers and sheet.frame[solvers].duplicated().any()
    if beside_solver or ((repeats or solvers_repeat) and len(texts) > 1):
        cause = "it seems to have a row per run, but not under names that we know"
        raise _not_results(sheet, cause, columns)
    if solvers and not repeats:
        if header > 0 and not any(column_key(title) in words.STATISTICS for title in others):
            return ROW_PER_SOLVER
        cause = f"it has a row per solver, and nothing shows that {listed(numeric)} are instances"
        raise _which_way(sheet, cause, columns)
    if first not in numeric and (header == 2 > rows or rows < 0 < header):
        return ROW_PER_SOLVER
    key = column_key(str(names.name))
    if not roles.get("instance") and key in (*ROLES["group"], *words.DIVISION_NAMES):
        raise _which_way(sheet, f"it has a row per {first}, so its cells may be totals", columns)
    named = (roles.get("instance") and key != "name") or key in words.INSTANCE_HINTS
    is_long = len(names) >= max(2 * len(headings), 0 if rows else _MANY_ROWS)
    tie = rows == header >= 0 and (is_long or roles.get("instance"))
    if named or (numeric and (rows > header or tie)):
        return COLUMN_PER_SOLVER
    if repeats or not numeric:
        raise _not_results(sheet, "no column is named for the instance", columns)
    raise _which_way(sheet, "nothing shows whether its rows or its columns are instances", columns)


def _likeness(names: pd.Series) -> int:
    """To instances: 2 for files and hashes, 1 for numbered names, -1 for solvers, else 0."""
    names = names.head(1000).astype(str)
    if names.empty:
        return 0
    if names.map(lambda name: bool(words.INSTANCE_FILE.fullmatch(name))).mean() >= _MOST:
        return 2
    if names.map(lambda name: bool(words.SOLVER_NAME.match(name))).mean() >= 0.5:
        return -1
    return int(names.str.contains("[0-9/]").mean() >= _MOST)


def _cost_title(sheet: Sheet, roles: dict[str, list[str]]) -> list[str]:
    named = [title for title in sheet.frame if column_key(title) in words.COST_NAMES]
    return roles.get("objective") or named[:1]


def _read_row_per_run(
    sheet: Sheet, roles: dict[str, list[str]], timeout: float | None, columns: Columns
) -> Imported:
    if not roles.get("instance"):
        raise _not_results(sheet, "no column is named for the instance", columns)
    if not any(roles.get(clock) for clock in CLOCKS):
        roles["objective"] = _cost_title(sheet, roles)
        # Beside a cost, another column of fractions may well be the time.
        others = _numeric_titles(sheet, but=roles) if "objective" not in columns.roles else []
        if not roles["objective"] or any(re.search("(?i)time|sec|^t$", name) for name in others):
            raise _not_results(sheet, "it has a row per run, but no time that we know", columns)
    named = _renamed(sheet, roles)
    if "configuration" not in named.frame:
        keys = [name for name in ("instance", "repetition") if name in named.frame]
        texts = set(named.frame) - {*ROLES, *_numeric_titles(named)}
        if texts and named.frame.duplicated(keys).any() and "configuration" not in columns.roles:
            raise _not_results(sheet, "it has a row per run, but no configuration", columns)
        named = named.with_cells("configuration", plain_name(sheet.path).stem)
    units = {clock: split_unit(named.title(clock))[1] for clock in CLOCKS}
    imported = read_runs(named, timeout, columns, {k: unit for k, unit in units.items() if unit})
    plain = all(roles.get(role) == [role] for role in ("instance", "configuration"))
    unit = columns.unit or units[imported.clock]
    if is_ours(named) or (plain and not columns and unit in (None, "s")):
        return imported
    if roles.get("configuration") and "configuration" not in columns.roles:
        roles["configuration"] = list(map(named.title, solver_titles(named, list(named.frame))))
    parts = [f"{role} from {listed(titles)}" for role, titles in roles.items() if titles]
    if not roles.get("configuration"):
        parts.append("one configuration, named after the file")
    parts += [f"times in {unit}"] if unit else []
    return replace(imported, reading=f"Read as a row per run: {', '.join(parts)}.")


def _renamed(sheet: Sheet, roles: dict[str, list[str]]) -> Sheet:
    """Each role under our name. A column that only happens to have such a name steps aside."""
    roles = {role: titles for role, titles in roles.items() if titles}
    used = {title for titles in roles.values() for title in titles}
    cells = {role: sheet.frame[titles[0]] for role, titles in roles.items()}
    for role, (_, *more) in roles.items():
        for title in more:
            cells[role] = (
                cells[role] + ("/" if role == "instance" else " ") + sheet.frame[title]
            ).str.strip()
    for title in sheet.frame:
        if title not in used:
            cells[f"file's {title}" if title in ROLES else title] = sheet.frame[title]
    titles = {f"file's {role}": role for role in ROLES} | {r: each[0] for r, each in roles.items()}
    return replace(sheet, frame=pd.DataFrame(cells), titles=titles)


def _numeric_titles(sheet: Sheet, but: dict[str, list[str]] | None = None) -> list[str]:
    taken = [title for titles in (but or {}).values() for title in titles]
    numeric = [
        title
        for title, cells in sheet.frame.items()
        if any(some.str.fullmatch(NUMBER).any() for some in (cells.head(), cells))
    ]
    return [str(title) for title in numeric if title not in taken]


def _which_way(sheet: Sheet, cause: str, columns: Columns) -> FormatError:
    return FormatError(
        f"Cannot read {sheet.path} as results: {cause}. If each row is an instance, pass "
        f"{columns.advice(layout=COLUMN_PER_SOLVER)}. If each column is, say {ROW_PER_SOLVER!r} "
        "there. A table of totals has no runs to read."
    )


def _not_results(sheet: Sheet, cause: str, columns: Columns) -> FormatError:
    found = ", ".join(repr(str(title)[:40]) for title in list(sheet.frame)[:20])
    guess = likely_roles(sheet, columns)
    call = (
        f"If this is what they mean, pass {columns.advice(**guess)}"
        if guess
        else "If it has runs, say what is what in `columns`, such as which is the wall_time"
    )
    return FormatError(
        f"Cannot read {sheet.path} as results: {cause}. Its columns are {found}. {_KINDS} {call}."
    )


def likely_roles(sheet: Sheet, columns: Columns) -> dict[str, str]:
    """A guess from the cells, which is only ever offered. It keeps any column of outcomes."""
    roles = _with_evident_roles(sheet, columns.roles, [])
    numeric = _numeric_titles(sheet, but=roles)
    taken = {*numeric, *(title for titles in roles.values() for title in titles)}
    texts = {str(title): cells.head(10_000) for title, cells in sheet.frame.items()}
    texts = {title: cells for title, cells in texts.items() if title not in taken}
    outcomes = [t for t, cells in texts.items() if said_in(cells, columns)["status"].notna().all()]
    names = [title for title in texts if title not in outcomes]
    names.sort(key=lambda title: (-_likeness(texts[title]), -texts[title].nunique()))
    numeric = [title for title in numeric if column_key(title) not in words.STATISTICS]
    timed = sorted(numeric, key=lambda title: not sheet.frame[title].str.contains("[.,]").any())
    candidates = {"instance": names, "configuration": names, "answer": outcomes, "status": outcomes}
    candidates["wall_time"] = [] if roles.get("cpu_time") else timed
    guess = {role: left.pop(0) for role, left in candidates.items() if left and not roles.get(role)}
    complete = {"instance"} <= {*guess, *roles} and not {*guess, *roles}.isdisjoint(CLOCKS)
    return guess if complete else {}
