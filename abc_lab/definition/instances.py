"""Expands the `instances` argument, with its globs, into named instances."""

import fnmatch
import glob
import math
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from abc_lab.definition.values import label, structured, texts
from abc_lab.errors import DefinitionError, warn
from abc_lab.limits import MAX_RANGE_SIZE
from abc_lab.wording import listed

WILDCARD = re.compile(r"[*?\[]")


def find(pattern: str, workdir: str) -> list[str]:
    """The files and folders that match."""
    search = _Search(workdir)
    *parents, last = re.sub(r"(^|/)\*\*$", r"\1**/*", pattern).split("/")
    folders = ["/" if pattern.startswith("/") else ""]
    for part in filter(None, parents):
        found = (each for folder in folders for each in search.step(folder, part))
        folders = search.distinct([each for each in found if os.path.isdir(search.full(each))])
    matches = [each for folder in folders for each in search.step(folder, last) if each]
    special = {each for each in matches if _is_special(search.full(each))}
    for paths, remark in (
        (search.unreadable, "cannot be read, so nothing in it is included. Ask for access"),
        (special, "is a pipe, socket or device, and so is left out"),
        (search.aliases(matches), "links to another match, so that file counts twice"),
    ):
        if paths:
            shown = listed(sorted(paths))
            warn(f"In {pattern!r}, {shown} {remark}.")
    return [each for each in matches if each not in special]


class _Search:
    def __init__(self, workdir: str) -> None:
        self._workdir = workdir
        self._links: set[str] = set()
        self.unreadable: set[str] = set()

    def full(self, path: str) -> str:
        return os.path.join(self._workdir, path)

    def step(self, folder: str, part: str) -> list[str]:
        if part == "**":
            return list(self._below(folder))
        if WILDCARD.search(part):
            names = fnmatch.filter((each.name for each in self._entries(folder)), part)
            shown = (name for name in names if name[0] != "." or part[0] == ".")
            return [os.path.join(folder, name) for name in shown]
        if not os.access(self.full(folder), os.X_OK):
            self.unreadable.add(folder)
        path = os.path.join(folder, part)
        return [path] if os.path.lexists(self.full(path)) else []

    def distinct(self, folders: list[str]) -> list[str]:
        """Of several ways to one folder, that without a link, or else the first."""
        chosen: dict[str, str] = {}
        for folder in folders:
            real = os.path.realpath(self.full(folder))
            if real not in chosen or self._detours(folder) < self._detours(chosen[real]):
                chosen[real] = folder
        return list(chosen.values())

    def aliases(self, matches: list[str]) -> set[str]:
        links = self._links.intersection(matches)
        if not links:
            return links
        plain = {os.path.realpath(self.full(each)) for each in matches if each not in links}
        return {each for each in links if os.path.realpath(self.full(each)) in plain}

    def _detours(self, folder: str) -> int:
        parts = folder.split("/")
        ways = ("/".join(parts[: end + 1]) for end in range(len(parts)))
        return sum(os.path.islink(self.full(way)) for way in ways)

    def _below(self, top: str) -> Iterator[str]:
        """Links wait until last, so that a folder goes by its own name."""
        waiting, seen = deque([top]), set()
        while waiting:
            folder = waiting.popleft()
            if (real := os.path.realpath(self.full(folder))) not in seen:
                seen.add(real)
                yield folder
                for entry in self._entries(folder):
                    if entry.name[0] != "." and _is_folder(entry):
                        add = waiting.append if entry.is_symlink() else waiting.appendleft
                        add(os.path.join(folder, entry.name))

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            entries = sorted(os.scandir(self.full(folder)), key=lambda entry: entry.name)
        except OSError:
            self.unreadable.add(folder or ".")
            return []
        self._links |= {os.path.join(folder, each.name) for each in entries if each.is_symlink()}
        return entries


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # For a link that leads to itself, the entry's own method raises.
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()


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
