"""Finds each instance's expected answer, from a mapping, a sheet or SMT-LIB's `:status`."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from abc_lab.definition.plan import Plan
from abc_lab.definition.values import is_unset, structured
from abc_lab.errors import DefinitionError
from abc_lab.store.files import read_json
from abc_lab.store.folder import Folder

_SMT_LIB = re.compile(r"\.smt2?(\.(gz|bz2|xz))?$")
_SUFFIXES = re.compile(r"(\.[A-Za-z]{1,5}\d?)+$")
_CACHE = "statuses.json"


def given_answers(expected: Any) -> dict[str, str] | None:
    """None stands for the default, which is to ask SMT-LIB files."""
    expected = structured(expected)
    if is_unset(expected) or expected is True:
        return None
    if str(expected).lower() == "false":
        return {}
    from abc_lab.formats.expected import normalise_expected, read_expected

    if isinstance(expected, Mapping):
        return normalise_expected(expected)
    if isinstance(expected, str | os.PathLike):
        return read_expected(expected)
    raise DefinitionError(
        f"expected is {expected!r}. Give a mapping from instance to answer, or a CSV file."
    )


def match_answers(given: dict[str, str], names: list[str]) -> dict[str, str]:
    """By instance. A key may leave out folders and suffixes, as long as it means one instance."""
    exact = {name: given[name] for name in names if name in given}
    if len(exact) == len(given):
        return exact
    meant: dict[str, list[str]] = defaultdict(list)
    for name in names:
        parts = name.split("/")
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        for key in {*tails, *(_SUFFIXES.sub("", tail) for tail in tails), f"./{name}"}:
            if key in given and key not in exact:
                meant[key].append(name)
    for key, candidates in meant.items():
        if len(candidates) > 1:
            raise DefinitionError(
                f"The expected answer for {key!r} could mean {candidates[0]} or {candidates[1]}. "
                "Name the instance by its whole path."
            )
    # If nothing matches, the keys are kept, so that the table can say so.
    return ({names[0]: given[key] for key, names in meant.items()} | exact) or given


def declared_answers(plan: Plan, folder: Folder) -> dict[str, str]:
    columns = plan.instances
    files = [at for at, name in enumerate(columns.names) if ".smt" in name and columns.is_path[at]]
    files = [at for at in files if _SMT_LIB.search(columns.names[at])]
    if not files or (plan.settings.prepare_command and plan.settings.prepare_command.uses("SEED")):
        return {}
    from abc_lab.formats.smtlib import read_status

    cached = read_json(folder.cache(_CACHE)) or {}
    statuses, answers = {}, {}
    for at in files:
        key = str(columns.fingerprints[at])
        path = os.path.join(plan.settings.workdir, columns.argument(at))
        statuses[key] = cached[key] if key in cached else read_status(path)
        if status := statuses[key]:
            answers[columns.names[at]] = status
    if statuses != cached:
        folder.write_cache(_CACHE, [json.dumps(statuses).encode()])
    return answers
