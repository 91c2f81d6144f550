"""Finds the programs and files that a command names.

They are known before any run, so they are part of its fingerprint and travel to a cluster's nodes.
What else a run loads, the watcher sees.
"""

import glob
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from heapq import heappop, heappush
from itertools import islice, pairwise, takewhile
from pathlib import Path

from abc_lab.definition.benchmark import Definition, Settings
from abc_lab.definition.commands import INST, ParsedCommand, Word, cell_name, shown
from abc_lab.definition.instances import find
from abc_lab.errors import DefinitionError, warn
from abc_lab.runner.tasks import MARK, fill

# These run a program that is named among their arguments.
_WRAPPERS = {
    *("bash", "command", "env", "mpirun", "nice", "nohup", "numactl", "perf", "runlim", "chrt"),
    *("runsolver", "setsid", "sh", "stdbuf", "taskset", "time", "timeout", "valgrind", "xargs"),
    *("ionice", "prlimit", "setarch", "strace"),
}
_LONGEST_SCRIPT, _MOST_MENTIONED, _MOST_LISTED = 1 << 17, 500, 100_000
_SEPARATORS = re.compile(r"[\s=,;:|&<>()]+")


@dataclass
class NamedFiles:
    programs: dict[str, str | None] = field(default_factory=dict)  # word: its path, if found
    files: list[str] = field(default_factory=list)
    companions: list[str] = field(default_factory=list)  # one per instance, such as INST.lp
    absent: list[str] = field(default_factory=list)  # might be written, so never inputs later


def search_path() -> str:
    """PATH, then this Python's own programs, which cron's PATH and a kernel's can lack."""
    folders = [*os.get_exec_path(), os.path.dirname(sys.executable)]
    return os.pathsep.join(dict.fromkeys(folders))


def command_environment() -> dict[str, str]:
    """Ours, without the mail password, which a command that prints its environment would store."""
    environment = {**os.environ, "PATH": search_path()}
    environment.pop("ABC_LAB_SMTP_URL", None)
    return environment


def locate_program(word: str, workdir: str) -> str | None:
    if "/" in word:
        return word if shutil.which(os.path.join(workdir, word)) else None
    folders = (os.path.join(workdir, folder) for folder in search_path().split(os.pathsep))
    return shutil.which(word, path=os.pathsep.join(folders))


def missing_programs(settings: Settings) -> dict[str, str]:
    """A message for each program that the commands certainly need and this machine lacks."""
    missing = {}
    for command in settings.all_commands:
        if not command.programs_are_certain:
            continue
        for word in filter(_is_fixed, command.words):
            needed = word.role == "program" and not _is_made(word.text, command.words, settings)
            if needed and not locate_program(word.text, settings.workdir):
                missing[word.text] = _not_found(word.text, command, settings.workdir)
    return missing


def listed_files(settings: Settings) -> list[str]:
    """The `files` argument, with its patterns and folders expanded."""
    found: list[str] = []
    for given in map(os.path.expanduser, settings.files):
        exists = os.path.exists(os.path.join(settings.workdir, given))
        matches = [given] if exists else find(given, settings.workdir)
        if not matches:
            raise DefinitionError(
                f"files: {given!r} matches nothing in the working directory {settings.workdir}. "
                "Correct the pattern, or remove it."
            )
        found += [path for match in matches for path in files_within(match, settings.workdir)]
    return sorted(set(found))


def files_within(path: str, workdir: str) -> Iterator[str]:
    """The file itself, or those in the folder, but no hidden ones, caches or experiments."""
    top = os.path.join(workdir, path)
    if not os.path.isdir(top):
        yield os.path.normpath(path)
        return
    for folder, folders, names in os.walk(top, onerror=_report_unreadable):
        if os.path.exists(os.path.join(folder, "submissions", "000001.jsonl")):
            folders[:] = names = []
        folders[:] = sorted(each for each in folders if not each.startswith((".", "__pycache__")))
        for name in sorted(names):
            if not name.startswith(".") and os.path.isfile(os.path.join(folder, name)):
                yield os.path.normpath(os.path.join(path, os.path.relpath(folder, top), name))


def files_nearby(top: str, but: Container[str]) -> Iterator[str]:
    """The least deep first, and those of hidden folders and installations after all others."""
    folders, seen, left = [(False, 0, top)], set[str](), _MOST_LISTED
    home = os.path.realpath(os.path.expanduser("~"))
    while folders and left > 0:
        is_minor, depth, folder = heappop(folders)
        if (real := os.path.realpath(folder)) in seen:
            continue
        seen.add(real)
        with suppress(OSError), os.scandir(folder) as listing:
            entries = {each.name: each for each in islice(listing, left)}
            left -= len(entries)
            if depth and {"submissions", "attempts"} <= entries.keys():  # an experiment
                continue
            is_minor |= bool(entries.keys() & {"pyvenv.cfg", "conda-meta"})
            for name, entry in sorted(entries.items()):
                if entry.path in but or entry.path.removeprefix(f"{top}/") in but:
                    continue
                is_hidden = name.startswith(".")
                if os.path.isfile(entry):
                    yield entry.path
                elif name not in (".git", "__pycache__") and not (is_hidden and real == home):
                    heappush(folders, (is_minor or is_hidden, depth + 1, entry.path))


def mentioned_files(scripts: Iterable[str], workdir: str) -> list[str]:
    """The project's files that these texts name or import, and those that they name in turn.

    A word may name a file by chance. That does no harm, as only what a run opens is its input.
    """
    texts = [os.path.normpath(os.path.join(workdir, path)) for path in scripts]
    seeds, found = set(texts), list[str]()
    for text in texts:
        for path in _mentioned_in(Path(text), workdir):
            if path not in seeds and len(found) < _MOST_MENTIONED:
                seeds.add(path)
                texts.append(path)
                found.append(path)
    return found


def _mentioned_in(script: Path, workdir: str) -> Iterator[str]:
    content = script.read_bytes() if script.stat().st_size <= _LONGEST_SCRIPT else b""
    # What leads up to the first slash may be a variable that holds the script's folder.
    words = re.findall(rb"(?:\$\w+)?/?([\w./+@-]+)", b"" if b"\0" in content else content)
    for word in map(os.fsdecode, dict.fromkeys(words)):
        module = word.strip(".").replace(".", "/") if script.suffix == ".py" else ""
        for folder in dict.fromkeys([workdir, str(script.parent)]):
            names = [word]
            if module and not module.startswith("/"):
                names += [f"{module}.py", *glob.glob(f"{module}/*.py", root_dir=folder)]
                names += [f"{package}/__init__.py" for package in Path(module).parents[:-1]]
            for path in (os.path.normpath(f"{folder}/{name}") for name in names):
                if os.path.isfile(path) and os.access(path, os.R_OK):
                    yield path


def _report_unreadable(error: OSError) -> None:
    warn(f"{error.filename} cannot be read, so a change in it repeats nothing. Ask for access.")


def named_files(definition: Definition, configuration: str, absent_before: set[str]) -> NamedFiles:
    """What the commands name. A name that was once absent stays out: the command may write it."""
    settings = definition.settings
    env = settings.configurations[configuration].environment
    commands = settings.commands_of(configuration)
    words = [word for command in commands for word in command.words if word.known]
    words += [Word(value) for value in env.values()]
    written = {word.text for word in words if word.role == "target"}
    cells = {cell_name(column) for column in settings.columns}

    def is_output(name: str) -> bool:
        return name in written or _is_listed_output(name, settings)

    def is_file(name: str) -> bool:
        path = os.path.join(settings.workdir, name)
        return os.path.isfile(path) and not path.startswith(("/proc/", "/sys/", "/dev/"))

    named = NamedFiles()
    for program in _programs(words, settings.workdir):
        if program not in written and not _is_made(program, words, settings):
            named.programs[program] = locate_program(program, settings.workdir)
    for name in dict.fromkeys(name for word in words for name in _names(word, settings.workdir)):
        if name == INST or name in named.programs or is_output(name):
            continue
        marks = set(MARK.findall(name))
        if marks - cells - {"INST"}:
            continue
        if MARK.fullmatch(name):  # a cell, which may or may not name a file
            named.companions.append(name)
            continue
        if marks:
            filled = map(definition.values, range(len(definition.instances)))
            plausible = "/" in name or "." in name
            exists = plausible and any(is_file(fill(name, each)) for each in filled)
        else:
            exists = is_file(name)
        if not exists:
            named.absent.append(_token(name))
        elif _token(name) not in absent_before:
            (named.companions if marks else named.files).append(name)
    return named


def _is_listed_output(name: str, settings: Settings) -> bool:
    kept = [each for each in settings.keep if each.strip("*/")]  # `*` says nothing of a name
    patterns = map(os.path.normpath, settings.outputs + kept)
    return any(fnmatchcase(os.path.normpath(shown(name)), each) for each in patterns)


def _is_made(program: str, words: list[Word], settings: Settings) -> bool:
    """By the run itself, as `outputs` says or as in `cc INST -o a.out && ./a.out`."""
    if _is_listed_output(program, settings):
        return True
    before = takewhile(lambda word: word.text != program or word.role != "program", words)
    made = (word for last, word in pairwise(before) if last.text == "-o" or word.role == "target")
    return "/" in program and os.path.normpath(program) in (os.path.normpath(w.text) for w in made)


def _token(name: str) -> str:
    """A word can hold a variable's value, which may be a secret, so only its hash is stored."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:12]


def _programs(words: list[Word], workdir: str) -> Iterator[str]:
    wrapped = False
    for word in filter(_is_fixed, words):
        if word.role == "program":
            yield word.text
            wrapped = os.path.basename(word.text) in _WRAPPERS
        elif wrapped:
            parts = (part for part in _SEPARATORS.split(word.text) if part and "\0" not in part)
            yield from (part for part in parts if locate_program(part, workdir))


def _names(word: Word, workdir: str) -> Iterator[str]:
    """Each part of the word that could be a path: `--rules=a.lp`, `-fa.lp`, `sh -c 'x a.lp'`."""
    if word.role == "target":
        return
    if word.is_glob and "\0" not in word.text:
        yield from sorted(glob.glob(word.text, root_dir=workdir))
    parts = [word.text, word.text.partition("=")[2], *_SEPARATORS.split(word.text)]
    if re.match(r"-\w.", word.text):
        parts.append(word.text[2:])
    yield from filter(None, parts)


def _is_fixed(word: Word) -> bool:
    return word.known and not word.is_glob and "\0" not in word.text.partition(" ")[0]


def _not_found(program: str, command: ParsedCommand, workdir: str) -> str:
    if shutil.which(os.path.join(workdir, program)):
        remedy = f"Call it as ./{program}"
    elif os.path.isfile(os.path.join(workdir, program)):
        remedy = f"Make it executable with chmod +x, and call it as ./{program.removeprefix('./')}"
    elif "," in program:
        remedy = "Separate configurations with semicolons, as in 'minisat;cadical'"
    elif "/" in program:
        remedy = f"Build it, or correct the path, which starts from {workdir}"
        if command.needs_shell:
            remedy += ". If the command itself makes it, list it in `outputs`"
    elif program.startswith("-"):
        remedy = "Name the solver in combine, as in 'solver CONF INST'"
    else:
        remedy = f"Install it, or give its path. PATH is {search_path()}"
    return f"The program {program!r} in {command.text!r} was not found. {remedy}."
