"""Reads just enough bash to quote placeholders and to see which programs and files are named.

A placeholder is marked in the text as NUL, name, NUL.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from abc_lab.errors import DefinitionError

Role = Literal["program", "argument", "target", "assignment"]

MARK = re.compile(r"\0(\w+)\0")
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
