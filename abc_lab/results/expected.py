"""What is known of each instance's answer or best cost: from a mapping, a sheet or its own text.

Defining a benchmark uses this, so pandas is loaded only once there is a sheet to read.
"""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.definition.answers import PRESETS, is_one_of
from abc_lab.definition.attributes import match_keys
from abc_lab.definition.files import StrPath, read_text
from abc_lab.definition.instances import SMT_LIB
from abc_lab.definition.plan import Plan
from abc_lab.definition.smtlib import read_checks
from abc_lab.definition.values import is_unset, structured
from abc_lab.definition.words import (
    BEST_KNOWN_NAMES,
    BLANK,
    EXPECTED_NAMES,
    INSTANCE_NAMES,
    answer_of,
    cost_text,
)
from abc_lab.errors import DefinitionError, FormatError, UsageError
from abc_lab.runner.lines import CHECK_LETTERS, MOST_CHECKS
from abc_lab.store.files import read_json
from abc_lab.store.folder import Folder
from abc_lab.wording import listed

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.definition.sheets import Sheet

Texts = dict[str, str]  # by instance

_CACHE = "checks.json"
_MINIZINC_COMMENT = re.compile(r'%[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_MINIZINC_GOAL = re.compile(r"\bsolve\b[^;]*?\b(minimize|maximize|satisfy)\b")
# An LP file opens with its goal, after any comments.
_LP_MAXIMIZES = re.compile(r"(?:\s*\\[^\n]*\n)*\s*max(?:imi[sz]e|imum)?\s", re.IGNORECASE)
_LP_HEAD = 1 << 16


def given_answers(expected: Any) -> dict[str, str] | None:
    """None stands for the default, which is to ask SMT-LIB files."""
    expected = structured(expected)
    if is_unset(expected) or expected is True:
        return None
    if str(expected).lower() == "false":
        return {}
    if isinstance(expected, Mapping):
        return normalise_expected(expected)
    if isinstance(expected, str | os.PathLike):
        return read_expected(expected)
    raise DefinitionError(
        f"expected is {expected!r}. Give a mapping from instance to answer, or a CSV file."
    )


def match_answers(given: dict[str, str], names: list[str]) -> dict[str, str]:
    """By instance. A key may leave out folders and suffixes, as long as it means one instance."""
    matched = match_keys(given, names, "The expected answer")
    if given and not matched:
        raise DefinitionError(
            f"`expected` could check nothing: it names {listed(list(given))}, and the instances "
            f"are {listed(names)}. Correct the names, or leave it out."
        )
    return {name: given[matched[name]] for name in names if name in matched}


def declared_answers(plan: Plan, folder: Folder) -> tuple[dict[str, str], dict[str, str]]:
    """By instance: the answer that it promises, and the checks or the goal that it states."""
    prepare = plan.settings.prepare_command
    if prepare and prepare.uses("SEED"):
        return {}, {}
    answers, declared = {}, _minizinc_goals(plan) | _lp_goals(plan)
    for name, letters in _checks(plan, folder).items():
        if len(letters) > 1:
            declared[name] = f"checks {letters}"
        elif letters in ("s", "u"):
            answers[name] = "sat" if letters == "s" else "unsat"
    return answers, declared


def _checks(plan: Plan, folder: Folder) -> dict[str, str]:
    columns = plan.instances
    files = [at for at, name in enumerate(columns.names) if ".smt" in name and columns.is_path[at]]
    if not (files := [at for at in files if SMT_LIB.search(columns.names[at])]):
        return {}
    cached, found = read_json(folder.cache(_CACHE)) or {}, {}
    for at in files:
        if (key := str(columns.fingerprints[at])) not in cached:
            checks = read_checks(os.path.join(plan.settings.workdir, columns.argument(at)))
            found[key] = "".join(CHECK_LETTERS[each] for each in checks[:MOST_CHECKS])
    if found:
        folder.write_cache(_CACHE, [json.dumps(cached | found).encode()])
    known = cached | found
    return {columns.names[at]: known[str(columns.fingerprints[at])] for at in files}


def _lp_goals(plan: Plan) -> dict[str, str]:
    """Only for MIP solvers, since logic programs have the same suffix."""
    programs = (name for each in plan.configurations for name in each.programs)
    if not any(is_one_of(name, PRESETS["mip"].programs) for name in programs):
        return {}
    columns, goals = plan.instances, {}
    for at, name in enumerate(columns.names):
        if name.endswith(".lp"):
            path = Path(plan.settings.workdir, columns.argument(at))
            with suppress(OSError), path.open(errors="replace") as file:
                if _LP_MAXIMIZES.match(file.read(_LP_HEAD)):
                    goals[name] = "maximize"
    return goals


def _minizinc_goals(plan: Plan) -> dict[str, str]:
    """MiniZinc prints a solution alike whether it ends the search or merely improves on one."""

    @cache
    def goal_of(path: str) -> str | None:
        with suppress(OSError):
            text = Path(plan.settings.workdir, path).read_text(errors="replace")
            found = _MINIZINC_GOAL.search(_MINIZINC_COMMENT.sub(" ", text))
            return found[1] if found else None
        return None

    columns, models = plan.instances, (".mzn", ".fzn")
    shared = [path for each in plan.configurations for path in each.inferred_files]
    cells = list(plan.attributes.values())
    shared = list(dict.fromkeys(path for path in shared if path.endswith(models)))
    if not (shared or cells or any(name.endswith(models) for name in columns.names)):
        return {}
    goals = {}
    for at, name in enumerate(columns.names):
        paths = (columns.argument(at), *shared, *(each[at] for each in cells))
        found = {goal_of(path) for path in paths if path and path.endswith(models)} - {None}
        if len(found) == 1:
            goals[name] = str(found.pop())
    return goals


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
    sheet = _sheet(path, "expected", names)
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


def expected_in(sheet: "Sheet", instances: "pd.Series") -> dict[str, str]:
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
            raise UsageError(f"{value!r}, given for {instance}, is no cost. Give a number.")
    return costs


def read_best_known(path: StrPath) -> dict[str, str]:
    """Read a sheet with the columns `instance` and `best_known`."""
    sheet = _sheet(path, "best_known", BEST_KNOWN_NAMES)
    costs = sheet.costs("best_known")
    others = sheet.frame["best_known"].where(costs.isna(), "")
    problem = "is no cost. Write a number, such as 12, or leave the cell empty."
    sheet.refuse(others.map(expected_answer).isna(), "best_known", problem)
    if costs.isna().all():
        raise FormatError(f"{path} has a header but no costs. Fill in its column of costs.")
    return _by_instance(sheet, sheet.texts("instance"), costs, "best known cost")


def _sheet(path: StrPath, column: str, names: tuple[str, ...]) -> "Sheet":
    from abc_lab.definition.sheets import read_sheet

    aliases = dict.fromkeys(INSTANCE_NAMES, "instance") | dict.fromkeys(names, column)
    return read_sheet(path, required=("instance", column), aliases=aliases)


def _text(value: object) -> str:
    value = Decimal(value) if type(value) is int else value  # `str` refuses 4,300 digits
    return " ".join(map(str, value)) if isinstance(value, list | tuple) else str(value).strip()


def _by_instance(sheet: "Sheet", names: "pd.Series", given: "pd.Series", what: str) -> Texts:
    names, given = names[given.notna()], given.dropna()
    sheet.refuse(names == "", "instance", f"names no instance for its {what}.")
    differs = given != given.groupby(names).transform("first")
    sheet.refuse(differs, "instance", f"has another {what} further up. Keep the right one.")
    return dict(zip(names, given, strict=True))
