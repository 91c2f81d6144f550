"""Which run each row of a sheet is. Rows that only share their names are no repetitions."""

import pandas as pd

from abc_lab.definition import words
from abc_lab.definition.sheets import Sheet
from abc_lab.definition.words import column_key
from abc_lab.results.importers.columns import Columns
from abc_lab.results.sheets.outcomes import are_flags

_PAIR = ["instance", "configuration"]
# Some runs may be missing from a design.
_MOST = 0.8


def run_names(
    sheet: Sheet, further: pd.DataFrame, columns: Columns, notes: list[str]
) -> pd.DataFrame:
    """Each row's instance, group, configuration and repetition."""
    names = pd.DataFrame(index=sheet.frame.index)
    for column in ("instance", "configuration", "group"):
        if column in sheet.frame:
            names[column] = sheet.names(column)
    keys = {column_key(name): name for name in further}
    if "benchmarkid" in keys and "instance" not in columns.roles:
        # StarExec begins a benchmark's name with that of the job, and a sheet may join several.
        ids = further[keys["benchmarkid"]]
        first = names["instance"].groupby(ids).transform("first")
        same_file = first.str.rpartition("/")[2] == names["instance"].str.rpartition("/")[2]
        names["instance"] = first.where(same_file & (ids != ""), names["instance"])
    domain = further.get(keys.get("domain")) if "instance" not in columns.roles else None
    if domain is not None and _varies(domain, names["instance"]):
        # Every planning domain has its p01.
        names["instance"] = domain + "/" + names["instance"]
        names["group"] = names.get("group", domain)
        notes.append(f"Instances are named by {domain.name!r} too, since their names recur.")
    for title in [] if "configuration" in columns.roles else solver_titles(sheet, list(further)):
        names["configuration"] = _with_solver(names["configuration"], further[title], keys)
    if division := next((keys[key] for key in words.DIVISION_NAMES if key in keys), None):
        names["division"] = further[division]
    if "group" in names:
        first = names.groupby("instance", sort=False)["group"].transform("first")
        joined = columns.advice(instance=[sheet.title("group"), sheet.title("instance")])
        sheet.refuse(
            names["group"] != first,
            "instance",
            f"is in another group further up. To name instances by their group too, pass {joined}.",
        )
    names["repetition"] = _repetitions(sheet, further, names, columns, notes)
    return names


def solver_titles(sheet: Sheet, titles: list[str]) -> list[str]:
    """Those that name the solver, which `method=minimize` does not: it goes with the instance."""
    cells = sheet.frame
    return [
        title
        for title in titles
        if column_key(title) in words.CONFIGURATION_NAMES
        and (
            column_key(title) in ("configuration", "solver")
            or _varies(cells[title], cells["instance"])
            or not _varies(cells["configuration"], cells["instance"])
        )
    ]


def _with_solver(configuration: pd.Series, solver: pd.Series, keys: dict[str, str]) -> pd.Series:
    if not _varies(solver, configuration):
        return configuration
    # StarExec gives every solver a configuration, mostly "default". People name the solver.
    if "solverid" in keys and not _varies(configuration, solver):
        return solver
    return solver + " " + configuration


def _varies(column: pd.Series, within: pd.Series) -> bool:
    return bool((column.groupby(within).nunique() > 1).any())


def _repetitions(
    sheet: Sheet, further: pd.DataFrame, names: pd.DataFrame, columns: Columns, notes: list[str]
) -> pd.Series:
    pairs = names[_PAIR]
    if "repetition" not in sheet.frame:
        numbers = pairs.groupby(list(pairs), sort=False).cumcount() + 1
        if repeated := int((numbers > 1).sum()):
            _refuse_hidden_parameter(sheet, further, pairs, numbers > 1, columns)
            notes.append(
                f"{repeated} of the rows name an instance and a configuration again, "
                "and are read as repetitions."
            )
        return numbers
    numbers = sheet.numbers("repetition")
    sheet.refuse(numbers % 1 != 0, "repetition", "is no whole number. Count from 1.")
    if not numbers.between(1, len(numbers)).all():  # Seeds, or a count from 0.
        numbers = numbers.rank(method="dense")
    if (again := pairs.assign(repetition=numbers).duplicated()).any():
        _refuse_hidden_parameter(sheet, further, pairs, again, columns)
        fault = "has this configuration and repetition further up too. Remove or renumber one row."
        sheet.refuse(again, "instance", fault)
    return numbers.astype(int)


def _refuse_hidden_parameter(
    sheet: Sheet, further: pd.DataFrame, pairs: pd.DataFrame, again: pd.Series, columns: Columns
) -> None:
    """Rows that differ in `threads` or `data_file` must not be averaged."""
    for column, cells in further.items():
        if column_key(str(column)) in words.ABOUT_REPETITION or not _was_chosen(cells, pairs):
            continue
        named = {
            kind: columns.roles.get(kind, [sheet.titles[kind]] if kind in sheet.titles else [])
            for kind in _PAIR
        }
        sheet.refuse(
            again,
            "instance",
            f"has this configuration further up too, with another {column!r}. If that tells "
            "configurations apart, pass "
            f"{columns.advice(configuration=[*named['configuration'], column])}. If it tells "
            f"instances apart, pass {columns.advice(instance=[*named['instance'], column])}. If "
            f"the rows are repetitions, name {column!r} as `repetition` or under `ignore` there.",
        )


def _was_chosen(cells: pd.Series, pairs: pd.DataFrame) -> bool:
    """And not measured: its values are equally frequent, and the same ones recur by design."""
    count = cells.nunique()
    if count == pairs.value_counts().max() and not pairs.assign(value=cells).duplicated().any():
        return True
    if not 1 < count <= len(cells) / 2:
        return False
    rows = pairs.assign(value=pd.util.hash_array(pd.factorize(cells)[0] + 1))  # 0 stays 0
    by_pair = rows.value_counts(sort=False).reset_index().groupby(_PAIR)
    varied = by_pair.size() > 1
    # A measured flag has both its values on a few instances by chance.
    if are_flags(cells) and varied[by_pair["count"].sum() > 1].mean() < _MOST:
        return False
    even, values = by_pair["count"].nunique() == 1, by_pair["value"].sum()
    return any(
        (even & (alike.transform("size") > 1) & (alike.transform("nunique") == 1))[varied].mean()
        >= _MOST
        for alike in map(values.groupby, _PAIR)
    )
