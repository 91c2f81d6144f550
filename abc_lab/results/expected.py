"""Finds what is known of each instance's answer: from a mapping, a sheet or its own text."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from abc_lab.definition.answer_presets import PRESETS
from abc_lab.definition.answers import is_one_of
from abc_lab.definition.attributes import match_keys
from abc_lab.definition.instances import SMT_LIB
from abc_lab.definition.plan import Plan
from abc_lab.definition.values import is_unset, structured
from abc_lab.errors import DefinitionError
from abc_lab.runner.lines import CHECK_LETTERS, MOST_CHECKS
from abc_lab.store.files import read_json
from abc_lab.store.folder import Folder
from abc_lab.wording import listed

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
    from abc_lab.results.importers.known import normalise_expected, read_expected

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
    from abc_lab.results.importers.smtlib import read_checks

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
