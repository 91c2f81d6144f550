"""Expands the `instances` argument, with its globs, into named instances."""

import glob
import math
import os
import re
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from abc_lab.definition.values import label, structured, texts
from abc_lab.errors import DefinitionError, warn
from abc_lab.limits import MAX_RANGE_SIZE
from abc_lab.wording import listed

WILDCARD = re.compile(r"[*?\[]")


def find(pattern: str, workdir: str) -> list[str]:
    """The files and folders that match. A folder counts once, however many links lead to it."""
    full = partial(os.path.join, workdir)
    unreadable: set[str] = set()
    found = list(_glob(re.sub(r"(^|/)\*\*$", r"\1**/*", pattern), workdir, unreadable))
    # Of several ways to one folder, that with the fewest links, or else the first.
    ways: dict[str, str] = {}
    for folder in sorted(
        set(map(os.path.dirname, found)),
        key=lambda way: (sum(os.path.islink(full(p)) for p in Path(way, "x").parents), way),
    ):
        ways.setdefault(os.path.realpath(full(folder)), folder)
    chosen = set(ways.values())
    matches = sorted({each for each in found if os.path.dirname(each) in chosen})
    others = [each for each in matches if not stat.S_ISREG(os.lstat(full(each)).st_mode)]
    special = {each for each in others if _is_special(full(each))}
    links = {each for each in others if os.path.islink(full(each))}
    plain = {os.path.realpath(full(each)) for each in matches if links and each not in links}
    aliases = {each for each in links if os.path.realpath(full(each)) in plain}
    for paths, remark in (
        (unreadable, "cannot be read, so nothing in it is included. Ask for access"),
        (special, "is a pipe, socket or device, and so is left out"),
        (aliases, "links to another match, so that file counts twice"),
    ):
        if paths:
            warn(f"In {pattern!r}, {listed(sorted(paths))} {remark}.")
    return [each for each in matches if each not in special]


def _glob(pattern: str, workdir: str, unreadable: set[str]) -> Iterator[str]:
    """`glob` itself would follow `**` round a circle of links, and hides what it cannot read."""
    parts = pattern.split("/")
    end = parts.index("**") if "**" in parts else len(parts) - 1
    folders = [""]
    for at in range(end):
        folders = glob.glob("/".join(parts[: at + 1]) + "/", root_dir=workdir)
        needs = os.R_OK | os.X_OK if WILDCARD.search(parts[at + 1]) else os.X_OK
        closed = (each for each in folders if not os.access(os.path.join(workdir, each), needs))
        unreadable.update(each.rstrip("/") for each in closed)
    if parts[end] != "**":
        yield from glob.glob(pattern, root_dir=workdir)
        return
    for folder in (each for top in folders for each in _folders_below(top, workdir, unreadable)):
        yield from _glob(glob.escape(folder) + "/".join(parts[end + 1 :]), workdir, unreadable)


def _folders_below(top: str, workdir: str, unreadable: set[str]) -> Iterator[str]:
    """Each once, with its slash. Links wait until last, so that a folder goes by its own name."""
    waiting, seen = deque([top]), set()
    while waiting:
        folder = waiting.popleft()
        if (real := os.path.realpath(os.path.join(workdir, folder))) in seen:
            continue
        seen.add(real)
        if not os.access(real, os.R_OK | os.X_OK):
            unreadable.add(folder.rstrip("/"))
        yield folder
        for inner in sorted(glob.glob("*/", root_dir=real)):
            is_link = os.path.islink(os.path.join(real, inner[:-1]))
            (waiting.append if is_link else waiting.appendleft)(folder + inner)


def _is_special(path: str) -> bool:
    return not os.path.isfile(path) and not os.path.isdir(path) and os.path.exists(path)


SMT_LIB = re.compile(r"\.smt2?(\.(gz|bz2|xz))?$")

_BRACES = re.compile(r"\{(-?\d+\.\.-?\d+(?:\.\.-?\d+)?|[^{},]*(?:,[^{},]*)+)\}", re.ASCII)
LOOKS_LIKE_A_PATH = re.compile(r"^[.~]?/|[A-Za-z]/|\.[A-Za-z][A-Za-z0-9]{0,5}$")


class Instance(NamedTuple):
    name: str
    argument: str  # what INST becomes
    is_path: bool


def expand_instances(given: Any, workdir: str) -> dict[str | None, list[Instance]]:
    """The instances by the group that the user gave them; under None if there was none."""
    given = structured(given)
    if not isinstance(given, Mapping):
        return {None: _expand(given, workdir)}
    groups: dict[str | None, list[Instance]] = {}
    group_of: dict[str, str] = {}
    for key, members in given.items():
        group = label(key)
        if group in groups:
            raise DefinitionError(f"Two groups are named {group!r}. Rename one.")
        groups[group] = _expand(members, workdir)
        for instance in groups[group]:
            if group_of.setdefault(instance.name, group) != group:
                raise DefinitionError(
                    f"The instance {instance.name!r} is in the groups {group_of[instance.name]!r} "
                    f"and {group!r}. Narrow the patterns, so that each instance is in one group."
                )
    if not groups:
        raise DefinitionError("instances is an empty mapping. Give at least one group.")
    return groups


def _expand(given: Any, workdir: str) -> list[Instance]:
    if hasattr(given, "columns"):
        raise DefinitionError("instances is a DataFrame. Give its column of paths.")
    alone = isinstance(given, str | os.PathLike)
    if isinstance(given, str) and not os.path.exists(os.path.join(workdir, given)):
        items: Iterable[Any] = texts(given)
    else:
        items = [given] if alone or not isinstance(given, Iterable) else given
    if isinstance(items, range):
        _check_size(max(0, (items.stop - items.start) // items.step), items)
    found: dict[str, Instance] = {}
    tuples = []
    for position, item in enumerate(items, start=1):
        if isinstance(item, tuple) and len(item) > 1:
            tuples.append(item)
        for instance in _expand_item(item, workdir, alone and ";" not in str(given)):
            found.setdefault(instance.name, instance)
        _check_size(max(len(found), position), "instances")
    if tuples:
        warn(
            f"Each part of a tuple such as {tuples[0]!r:.200} is an instance of its own. For a "
            "second file or value of one instance, give `attributes`, and name its column in the "
            "command: 'planner {domain} INST'."
        )
    if not found:
        raise DefinitionError("instances is empty. Give a glob such as 'instances/*.cnf'.")
    if all(instance.is_path for instance in found.values()):
        from natsort import natsorted  # on demand, since `abc-lab status` loads this module

        return [found[name] for name in natsorted(sorted(found))]
    return list(found.values())


def _expand_item(item: Any, workdir: str, alone: bool) -> list[Instance]:
    if isinstance(item, list | tuple | range):
        return _expand(item, workdir)
    is_collection = isinstance(item, Iterable) and not isinstance(item, str)
    if item is None or isinstance(item, bool) or is_collection or item == "":
        raise DefinitionError(f"{item!r} is no instance. Give a path, a glob, a range or a value.")
    if not isinstance(item, str | os.PathLike):
        return [Instance(str(item), str(item), os.path.isfile(os.path.join(workdir, str(item))))]
    text = os.path.expanduser(item)
    if "\0" in text:
        raise DefinitionError(f"The instance {text!r} holds a NUL, which no command can take.")
    if alone and os.path.isdir(os.path.join(workdir, text)):
        raise DefinitionError(
            f"instances is the folder {text!r}. For the files in it give "
            f"{os.path.join(text, '*')!r}; if the folder itself is an instance, put it in a list."
        )
    if os.path.exists(os.path.join(workdir, text)):
        return [_path_instance(text, workdir)]
    words = _expand_braces(text)
    if _BRACES.fullmatch(text) and "," not in text:
        files = _files_in(workdir)
        return [Instance(word, word, word in files) for word in words]
    lone_word = alone and words == [text] and not re.fullmatch(r"-?\d+(\.\d+)?", text)
    must_exist = isinstance(item, os.PathLike) or lone_word
    return [found for word in words for found in _match(word, workdir, must_exist)]


def _match(word: str, workdir: str, must_exist: bool) -> list[Instance]:
    path = os.path.join(workdir, word)
    if os.path.exists(path):
        return [_path_instance(word, workdir)]
    if WILDCARD.search(word):
        matches = find(word, workdir)
        # `**` also matches the folders on the way, which are no instances beside files.
        files = [match for match in matches if not os.path.isdir(os.path.join(workdir, match))]
        if matches:
            return [_path_instance(match, workdir) for match in files or matches]
    elif not (must_exist or LOOKS_LIKE_A_PATH.search(word)) or glob.glob(glob.escape(path) + ".*"):
        return [Instance(label(word), word, False)]  # a value, or the stem for `INST.lp`
    raise DefinitionError(
        f"The pattern {word!r} matches nothing in the working directory {workdir}. "
        "Correct it, or start from the folder that it is relative to. Plain values go in a list "
        "or a range: [8, 16], '{1..50}'."
    )


def _files_in(folder: str) -> set[str]:
    return {entry.name for entry in os.scandir(folder) if entry.is_file()}


def _path_instance(path: str, workdir: str) -> Instance:
    relative = os.path.relpath(os.path.join(workdir, path), workdir)
    # Through a symbolic link, `..` need not lead where it seems to.
    argument = path if os.pardir in f"{relative}/{path}".split("/") else relative
    return Instance(label(relative), f"./{argument}" if argument[0] == "-" else argument, True)


def _expand_braces(text: str) -> list[str]:
    pieces = _BRACES.split(text)
    choices = [_choices(piece, text) if odd % 2 else [piece] for odd, piece in enumerate(pieces)]
    _check_size(math.prod(map(len, choices)), text)
    return ["".join(parts) for parts in product(*choices)]


def _choices(body: str, text: str) -> Sequence[str]:
    if "," in body:
        return body.split(",")
    _check_size(len(body) * 1000, text)  # Python refuses to parse thousands of digits
    first, last, step = [*body.split(".."), "1"][:3]
    start, end, stride = int(first), int(last), abs(int(step)) or 1
    _check_size(abs(end - start) // stride + 1, text)
    padded = any(re.match(r"-?0\d", bound) for bound in (first, last))
    width = max(len(first), len(last)) if padded else 0
    direction = 1 if start <= end else -1
    return [str(n).zfill(width) for n in range(start, end + direction, stride * direction)]


def _check_size(size: int, what: object) -> None:
    if size > MAX_RANGE_SIZE:
        raise DefinitionError(
            f"{str(what)[:80]} stands for more than {MAX_RANGE_SIZE:,} instances, which is the "
            "limit. Narrow it, or give the range a step, as in '{1000..90000..1000}'."
        )
