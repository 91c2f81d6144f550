"""Sheets of what is known of instances: attributes, expected answers and best known costs."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from abc_lab.errors import FormatError, UsageError
from abc_lab.results.importers.files import StrPath
from abc_lab.results.importers.words import (
    BEST_KNOWN_NAMES,
    BLANK,
    EXPECTED_NAMES,
    INSTANCE_NAMES,
    answer_of,
    cost_text,
)
from abc_lab.results.sheets.spreadsheet import NUMBER, Sheet, SheetFile, read_sheet

_NAME = "The attributes"


def read_attributes(given: pd.DataFrame | StrPath) -> pd.DataFrame:
    """Text cells, indexed by instance. A DataFrame may name the instances in its index."""
    aliases = dict.fromkeys(INSTANCE_NAMES, "instance")
    if isinstance(given, pd.DataFrame):
        if not isinstance(given.index, pd.RangeIndex | pd.MultiIndex) and "instance" not in given:
            numbers_rows = given.index.name is None and given.index.dtype.kind == "i"
            given = given if numbers_rows else given.rename_axis("instance")
        file = SheetFile(_NAME, given.convert_dtypes())
    else:
        file = SheetFile(given)
    sheet = file.find(["instance"], aliases=aliases)
    if sheet is None:
        raise file.lacks(["instance"])
    instances = sheet.names("instance")
    sheet.refuse(instances.duplicated(), "instance", "has a row further up too. Remove one.")
    columns = {name: _cells(sheet, name) for name in sheet.frame if name != "instance"}
    if not columns or instances.empty:
        raise FormatError(
            f"{sheet.path}: there is nothing beside the instances' names. Give a row for each "
            "instance and a column for each attribute."
        )
    return pd.DataFrame(columns).set_axis(pd.Index(instances, name="instance"))


def typed_attributes(frame: pd.DataFrame) -> pd.DataFrame:
    """Columns of numbers as numbers, and empty cells as missing. `007` is a name."""
    typed = {}
    for name, cells in frame.fillna("").astype(str).items():
        numbers = pd.to_numeric(cells.mask(cells == ""), errors="coerce")
        is_text = (numbers.isna() & (cells != "")) | cells.str.match("0[0-9]")
        typed[name] = cells.mask(cells == "") if is_text.any() else numbers
    return pd.DataFrame(typed, index=frame.index)


def _cells(sheet: Sheet, name: str) -> pd.Series:
    """A command gets the same number from any sheet. Between commas, "2,5" may be a list."""
    cells = sheet.texts(name)
    are_numbers = cells.str.fullmatch("(?:[+-]?[0-9][0-9.,\u00a0\u202f]*)?").all()
    if not are_numbers or sheet.delimiter in (",", ""):
        return cells
    plain = sheet.plain_numbers(name)
    return plain if plain.str.fullmatch(f"(?:{NUMBER})?").all() else cells


_INSTANCE = dict.fromkeys(INSTANCE_NAMES, "instance")
_REMEDY = (
    "is no expected answer. Write sat, unsat, unknown, your field's word for one of these (such "
    "as Theorem or infeasible), or the optimum's cost, such as 12."
)


def expected_answer(value: object) -> str | None:
    """`sat`, `unsat` or a cost; empty if the answer is unknown; None if the value is none."""
    text = _text(value)
    answer = answer_of(text)
    if text.lower() in BLANK or answer == "unknown":
        return ""
    if answer:
        # An optimum without its cost still says that there is a solution.
        return "unsat" if answer == "unsat" else "sat"
    return cost_text(text)


def normalise_expected(mapping: Mapping[Any, Any]) -> dict[str, str]:
    """Instance to `sat`, `unsat` or an optimum's cost; unknown answers are left out."""
    expected = {}
    for instance, value in mapping.items():
        answer = expected_answer(value)
        if answer is None:
            raise UsageError(f"{value!r}, given for {instance}, {_REMEDY}")
        if answer:
            expected[str(instance)] = answer
    return expected


def read_expected(path: StrPath) -> dict[str, str]:
    """Read a sheet with the columns `instance` and `expected`."""
    names = (*EXPECTED_NAMES, "answer", "result", "status", "optimum", "verdict")
    aliases = _INSTANCE | dict.fromkeys(names, "expected")
    sheet = read_sheet(path, required=("instance", "expected"), aliases=aliases)
    if (sheet.frame["expected"] == "").all():
        raise FormatError(f"{path} has a header but no answers. Fill in its column of answers.")
    return expected_in(sheet, sheet.texts("instance"))


def expected_in(sheet: Sheet, instances: pd.Series) -> dict[str, str]:
    cells = sheet.frame["expected"]
    answers = cells.map({cell: expected_answer(cell) for cell in cells.unique()})
    answers = sheet.costs("expected").fillna(answers)
    sheet.refuse(answers.isna(), "expected", _REMEDY)
    return _by_instance(sheet, instances, answers.mask(answers == ""), "expected answer")


def normalise_best_known(mapping: Mapping[Any, Any]) -> dict[str, str]:
    """Instance to the exact text of its cost; instances without one are left out."""
    costs = {}
    for instance, value in mapping.items():
        text = _text(value)
        if cost := cost_text(text):
            costs[str(instance)] = cost
        elif expected_answer(text) is None:
            raise UsageError(
                f"{value!r}, given for {instance}, is no cost. Give a number for each level."
            )
    return costs


def read_best_known(path: StrPath) -> dict[str, str]:
    """Read a sheet with the columns `instance` and `best_known`."""
    aliases = _INSTANCE | dict.fromkeys(BEST_KNOWN_NAMES, "best_known")
    sheet = read_sheet(path, required=("instance", "best_known"), aliases=aliases)
    costs = sheet.costs("best_known")
    others = sheet.frame["best_known"].where(costs.isna(), "")
    sheet.refuse(
        others.map(expected_answer).isna(),
        "best_known",
        "is no cost. Write a number, such as 12, or leave the cell empty.",
    )
    if costs.isna().all():
        raise FormatError(f"{path} has a header but no costs. Fill in its column of costs.")
    return _by_instance(sheet, sheet.texts("instance"), costs, "best known cost")


def _text(value: object) -> str:
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()


def _by_instance(sheet: Sheet, instances: pd.Series, given: pd.Series, what: str) -> dict[str, str]:
    known = given.notna()
    sheet.refuse(known & (instances == ""), "instance", f"names no instance for its {what}.")
    instances, given = instances[known], given[known]
    sheet.refuse(
        given != given.groupby(instances).transform("first"),
        "instance",
        f"has another {what} further up. Keep the right one.",
    )
    first = ~instances.duplicated()
    return dict(zip(instances[first], given[first], strict=True))
