"""Compiles `combine`, `prepare` and `verify` into what the runner fills in.

A placeholder is marked in the text as NUL, name, NUL. `Scanner` reads just enough bash to quote
those marks, and to see which programs and files are named.
"""

import os
import re
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from abc_lab.errors import DefinitionError
from abc_lab.limits import MAX_COMMAND_BYTES
from abc_lab.runner.tasks import MARK
from abc_lab.runner.verifying import PROOF

Role = Literal["program", "argument", "target", "assignment"]

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_MODIFIED_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)")
_REDIRECT = re.compile(r"\d*(?:<<<|<<-?|>>|>\||[<>]&|<>|[<>])(?!\()|&>>?")
_SINGLE_QUOTED = re.compile(r"'([^']*)'")
_ANSI_QUOTED = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_ARITHMETIC = re.compile(r"\$?\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
_COMMENT = re.compile(r"#[^\n]*")
_END_OF_CASE = re.compile(r"esac(?![^\s;&|<>)`])")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_KEYWORDS_BEFORE_A_COMMAND = frozenset(
    ["!", "{", "do", "elif", "else", "exec", "if", "then", "time", "until", "while"]
)
_DEEPEST = 50


@dataclass
class Word:
    text: str = ""  # without quotes, and with simple variables expanded
    role: Role = "argument"
    known: bool = True  # false if only bash can tell its value
    is_glob: bool = False


class ShellScanner:
    """After construction: `words`, `quoted`, `variables` and `needs_shell`."""

    def __init__(self, marked: str, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self.words: list[Word] = []
        self.variables: set[str] = set()
        self.needs_shell = False
        self.quoted = ""
        self._text, self._at = marked, 0
        self._depth = 0
        self._here_documents: list[tuple[str, bool]] = []
        self._commands(closer="")

    def _commands(self, closer: str) -> None:
        self._depth += 1
        if self._depth > _DEEPEST:
            raise self._error("nests too deeply")
        role: Role = "program"
        while (char := self._peek()) != closer:
            if not char:
                raise self._error(f"lacks a closing {closer}")
            if char in " \t":
                self._copy(1)
            elif comment := _COMMENT.match(self._text, self._at):
                self._copy(len(comment[0]), "")
            elif redirect := _REDIRECT.match(self._text, self._at):
                self._redirect(redirect[0])
            elif char == "(" and not _ARITHMETIC.match(self._text, self._at):
                self._nested(1, ")")
                role = "program"
            elif self._peek(2) in (";;", ";&"):
                self._copy(3 if self._peek(3) == ";;&" else 2)
                self._case_pattern()
                role = "program"
            elif char in ";&|\n)":
                self.needs_shell = True
                self._copy(1)
                role = "program"
                if char == "\n":
                    self._skip_here_documents()
            else:
                word = self._word(closer)
                role = self._add(word, role)
                if word.text == "in" and self._is_after_case_and_subject():
                    self._case_pattern()
                    role = "program"
        self._depth -= 1

    def _is_after_case_and_subject(self) -> bool:
        return any((word.text, word.role) == ("case", "program") for word in self.words[-3:-2])

    def _case_pattern(self) -> None:
        """Pass over `a|*.b)`, which names neither a program nor files."""
        self.needs_shell = True
        while (char := self._peek()) and char not in ")<>;&":
            if char in " \t\n(|":
                self._copy(1)
            elif comment := _COMMENT.match(self._text, self._at):
                self._copy(len(comment[0]), "")
            elif _END_OF_CASE.match(self._text, self._at):
                return
            else:
                self._word("")
        self._copy(char == ")")

    def _add(self, word: Word, role: Role) -> Role:
        """File the word, and return the role of the next one."""
        if role == "program" and word.text in _KEYWORDS_BEFORE_A_COMMAND:
            self.needs_shell = True
            return "program"
        self.words.append(word)
        if role == "program" and _ASSIGNMENT.match(word.text):
            word.role, self.needs_shell = "assignment", True
        elif not word.text.startswith("-") or len(self.words) == 1:
            word.role = role
        return role if word.role != "program" else "argument"

    def _redirect(self, operator: str) -> None:
        self.needs_shell = True
        self._copy(len(operator))
        while self._peek() in (" ", "\t"):
            self._copy(1)
        start = self._at
        word = self._word("")
        if operator.endswith(("<<", "<<-")) and not operator.endswith("<<<"):
            self._here_documents.append((word.text, self._text[start : self._at] != word.text))
        else:
            word.role = "target" if ">" in operator else "argument"
            self.words.append(word)

    def _skip_here_documents(self) -> None:
        for delimiter, is_quoted in self._here_documents:
            body = re.compile(rf".*?(?:^\t*{re.escape(delimiter)}$|\Z)", re.DOTALL | re.MULTILINE)
            found = body.match(self._text, self._at)
            assert found
            if is_quoted and "\0" in found[0]:
                raise self._error("has a placeholder in a quoted here-document; unquote it")
            self._copy(len(found[0]), "${ABC_\\1}")
        self._here_documents.clear()

    def _word(self, closer: str) -> Word:
        word = Word()
        start = self._at
        while (char := self._peek()) and char != closer:
            if self._peek(2) in ("<(", ">("):
                self._nested(2, ")", word)
            elif self._expansion(word, '"${ABC_\\1}"'):
                continue
            elif char in " \t\n;&|<>()":
                break
            elif char == '"':
                self._double_quoted(word)
            elif char == "'" or self._peek(2) == "$'":
                self._single_quoted(word)
            elif char == "\\":
                word.text += self._copy(2)[1:].strip("\n")
                self.needs_shell |= self._text[self._at - 1] in "\n\\"
            else:
                word.is_glob |= char in "*?["
                self.needs_shell |= char in "*?[{~$"
                word.known &= char not in "{$"
                word.text += self._copy(1)
        if self._text.startswith("~", start):
            word.text = os.path.expanduser(word.text.replace("\0", "\1")).replace("\1", "\0")
        return word

    def _single_quoted(self, word: Word) -> None:
        ansi = self._peek() == "$"
        found = (_ANSI_QUOTED if ansi else _SINGLE_QUOTED).match(self._text, self._at)
        if not found:
            raise self._error("lacks a closing '")
        word.text += found[1]
        word.known &= not ansi
        self.needs_shell |= ansi
        self._copy(len(found[0]), '\'"${ABC_\\1}"' + ("$'" if ansi else "'"))

    def _double_quoted(self, word: Word) -> None:
        self._copy(1)
        while (char := self._peek()) != '"':
            if not char:
                raise self._error('lacks a closing "')
            if char == "\\" and self._peek(2)[1:] in ('"', "\\", "$", "`", "\n"):
                word.text += self._copy(2)[1:].strip("\n")
            elif not self._expansion(word, "${ABC_\\1}"):
                self.needs_shell |= char == "$"
                word.known &= char != "$"
                word.text += self._copy(1)
        self._copy(1)

    def _expansion(self, word: Word, reference: str) -> bool:
        """Consume a placeholder, variable or substitution, if one starts here."""
        if mark := MARK.match(self._text, self._at):
            word.text += self._copy(len(mark[0]), reference)
        elif variable := _VARIABLE.match(self._text, self._at):
            name = variable[1] or variable[2]
            self.variables.add(name)
            self.needs_shell = True
            word.known &= name in self._environment and " " not in self._environment[name]
            word.text += self._environment.get(name, "")
            self._copy(len(variable[0]))
        elif self._peek(3) == "${\0":
            raise self._error("cuts a placeholder with ${...}; use $(basename INST .cnf) instead")
        elif modified := _MODIFIED_VARIABLE.match(self._text, self._at):
            self.variables.add(modified[1])
            word.known, self.needs_shell = False, True
            self._copy(len(modified[0]))
        elif arithmetic := _ARITHMETIC.match(self._text, self._at):
            # Bash would evaluate the value, so let nothing through but its digits.
            self._copy(len(arithmetic[0]), "${ABC_\\1//[!0-9]/?}")
            word.known, self.needs_shell = False, True
        elif self._peek(2) == "$(":
            self._nested(2, ")", word)
        elif self._peek() == "`":
            self._nested(1, "`", word)
        else:
            return False
        return True

    def _nested(self, opener: int, closer: str, word: Word | None = None) -> None:
        self.needs_shell = True
        if word:
            word.known = False
        self._copy(opener)
        self._commands(closer)
        self._copy(1)

    def _peek(self, length: int = 1) -> str:
        return self._text[self._at : self._at + length]

    def _copy(self, length: int, reference: str | None = None) -> str:
        """Move on, and put `reference` in the place of each placeholder passed."""
        passed = self._peek(length)
        self._at += len(passed)
        self.quoted += passed if reference is None else MARK.sub(reference, passed)
        return passed

    def _error(self, fault: str) -> DefinitionError:
        shown = self._text.replace("\0", "")[:300]
        return DefinitionError(f"The command {shown!r} {fault}. Correct it as you would in bash.")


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
