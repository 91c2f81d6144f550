"""Compiles `combine`, `prepare` and `verify` into what the runner fills in."""

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from abc_lab.definition.shell import MARK, ShellScanner, Word
from abc_lab.errors import DefinitionError
from abc_lab.limits import MAX_COMMAND_BYTES
from abc_lab.runner.verifying import PROOF

INST = "\0INST\0"
BRACED = re.compile(r"(?<![$\\])\{([^{}]+)\}")

_CAPITALS = re.compile(r"(?<![\\A-Z0-9_])(?:\$\{(\w+)\}|\$([A-Z_]\w*)|[A-Z0-9_]+)")
_CELL = "CELL_"
_SHELLS = {"bash", "dash", "ksh", "sh", "zsh"}
# After these, a name may mean something that we cannot look up.
_CHANGE_THE_LOOKUP = {".", "alias", "case", "cd", "eval", "export", "function", "pushd", "source"}
_BUILTINS = _CHANGE_THE_LOOKUP | {
    *("[", "[[", "}", ":", "break", "builtin", "command", "continue", "declare", "done", "esac"),
    *("exit", "fi", "for", "kill", "let", "local", "mapfile", "popd", "read", "readarray"),
    *("readonly", "return", "set", "shift", "shopt", "times", "trap", "type", "ulimit", "umask"),
    *("unset", "wait", "disown", "jobs", "select", "coproc", "typeset", "hash", "getopts"),
}


@dataclass(frozen=True)
class ParsedCommand:
    marked: str
    quoted: str
    words: list[Word]
    variables: set[str]
    needs_shell: bool
    programs_are_certain: bool

    @property
    def text(self) -> str:
        return shown(self.marked)

    def uses(self, placeholder: str) -> bool:
        return f"${{ABC_{placeholder}" in self.quoted

    def passes_as_code(self, mark: str) -> bool:
        """As in `sh -c 'solver INST'`, where a second shell reads the name again."""
        names = [os.path.basename(word.text) for word in self.words]
        return any(
            mark in word.text
            and (
                names[at - 1] == "eval"
                or (re.fullmatch("-[a-z]*c", names[at - 1]) and _SHELLS.intersection(names[:at]))
            )
            for at, word in enumerate(self.words)
        )

    def syntax_error(self) -> str:
        if not self.needs_shell:
            return ""
        check = ["bash", "--norc", "-O", "extglob", "-n", "-c", self.text]
        said = subprocess.run(check, capture_output=True, text=True, errors="replace")
        return said.stderr.strip() if said.returncode else ""

    def compiled(self) -> tuple[list[str] | None, str, str]:
        """The fields of the runner's Command."""
        words = None if self.needs_shell else [word.text for word in self.words]
        return words, self.marked, self.quoted


def parse_command(
    name: str,
    text: object,
    placeholders: tuple[str, ...] = ("INST", "SEED"),
    columns: Collection[str] = (),
    env: Mapping[str, str] | None = None,
    *,
    has_proof: bool = False,
) -> ParsedCommand:
    if not isinstance(text, str) or "\0" in text:
        raise DefinitionError(f"{name} is {text!r}. Give a bash command, as text.")
    if len(text.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise DefinitionError(
            f"{name} is longer than {MAX_COMMAND_BYTES:,} bytes, which is the limit. "
            "Move the command into a script."
        )
    marked = mark_placeholders(text.replace("\r\n", "\n").strip(), placeholders, columns)
    if has_proof:  # after the cells, as a column of that name goes first
        marked = fill_braces(marked, {"proof": f"\0{PROOF}\0"})
    scanned = ShellScanner(marked, {**os.environ, **env} if env else os.environ)
    programs = {word.text for word in scanned.words if word.role == "program"}
    functions = {each for each in programs if f"BASH_FUNC_{each}%%" in os.environ}
    lookup_changes = bool(
        functions
        or programs & _CHANGE_THE_LOOKUP
        or re.search(r"\(\s*\)|\bPATH\+?=|\[\[", marked)  # a function, a search path, a test
    )
    for word in scanned.words:
        if word.role == "program" and word.text in _BUILTINS:
            word.role = "argument"
    # Started directly, setsid leads a process group, and so forks and exits at once.
    for_the_shell = functions or programs & {*_BUILTINS, "setsid"}
    needs_shell = scanned.needs_shell or bool(for_the_shell) or not programs
    return ParsedCommand(
        marked, scanned.quoted, scanned.words, scanned.variables, needs_shell, not lookup_changes
    )


def mark_placeholders(
    text: str, placeholders: tuple[str, ...] = ("INST", "SEED"), columns: Collection[str] = ()
) -> str:
    # Cells first, since a column may be named as a placeholder is.
    pieces = fill_braces(text, {each: f"\0{cell_name(each)}\0" for each in columns}).split("\0")
    marks = {each: f"\0{each}\0" for each in placeholders}
    pieces[::2] = [replace_placeholders(piece, marks) for piece in pieces[::2]]
    return "\0".join(pieces)


def cell_name(column: str) -> str:
    """A column's placeholder, which must also do as the name of a shell variable."""
    return _CELL + re.sub("[^A-Za-z0-9]", lambda char: f"_{ord(char[0]):x}_", column)


def shown(marked: str) -> str:
    """With the placeholders as the user wrote them."""

    def written(mark: re.Match[str]) -> str:
        if not mark[1].startswith(_CELL):
            return "{proof}" if mark[1] == PROOF else mark[1]
        column = mark[1].removeprefix(_CELL)
        return "{" + re.sub("_([0-9a-f]+)_", lambda code: chr(int(code[1], 16)), column) + "}"

    return MARK.sub(written, marked)


def fill_marks(marked: str, values: Mapping[str, str]) -> str:
    return MARK.sub(lambda mark: values[mark[1]], marked)


def fill_braces(text: str, values: Mapping[str, str]) -> str:
    """Only round a known name, and never after `$`: all other braces are bash's."""
    return BRACED.sub(lambda found: values.get(found[1], found[0]), text)


def replace_placeholders(text: str, values: Mapping[str, str]) -> str:
    """Replace inside a word too (`-N=INST`, `INST_1.lp`), but not in `INSTALL` or `RANDOM_SEED`."""

    def replace(found: re.Match[str]) -> str:
        if as_variable := found[1] or found[2]:
            return values.get(as_variable, found[0])
        parts = re.split("([A-Z]+)", found[0])
        if all(word in values for word in parts[1::2]):
            return "".join(values.get(part, part) for part in parts)
        return found[0]

    return _CAPITALS.sub(replace, text)
