"""Expected answers and best known costs, from a mapping or a sheet."""

from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from abc_lab.definition.files import StrPath, read_text
from abc_lab.definition.sheets import Sheet, read_sheet
from abc_lab.definition.words import (
    BEST_KNOWN_NAMES,
    BLANK,
    EXPECTED_NAMES,
    INSTANCE_NAMES,
    answer_of,
    cost_text,
)
from abc_lab.errors import FormatError, UsageError

_INSTANCE = dict.fromkeys(INSTANCE_NAMES, "instance")
_REMEDY = (
    "is no expected answer. Write sat, unsat, unknown, your field's word for one of these (such "
    "as Theorem or infeasible), or a number: a value, or the optimum's cost."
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
    """Read a sheet with the columns `instance` and `expected`, or a .solu file of MIPLIB."""
    if ".solu" in Path(path).suffixes:
        return _read_solu(path)
    names = (*EXPECTED_NAMES, "answer", "result", "status", "optimum", "verdict")
    aliases = _INSTANCE | dict.fromkeys(names, "expected")
    sheet = read_sheet(path, required=("instance", "expected"), aliases=aliases)
    if (sheet.frame["expected"] == "").all():
        raise FormatError(f"{path} has a header but no answers. Fill in its column of answers.")
    return expected_in(sheet, sheet.texts("instance"))


def _read_solu(path: StrPath) -> dict[str, str]:
    expected = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        match line.split():
            case ["=opt=", name, cost] if optimum := cost_text(cost):
                expected[name] = optimum
            case [("=best=" | "=feas=" | "=inf=" | "=unbd=") as kind, name, *_]:
                expected[name] = "sat" if kind in ("=best=", "=feas=") else "unsat"
            case [kind, *_] if kind != "=unkn=" and not kind.startswith("#"):
                raise FormatError(f"{path}, line {number}: write it as in '=opt= air04 56137'.")
    return expected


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
    value = Decimal(value) if type(value) is int else value  # `str` refuses 4,300 digits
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
