"""Keeps secrets out of what we store, show, mail and export.

A secret is the login in a URL, or the value of a variable whose name says so, such as API_TOKEN.
This process learns them from its environment, from its notebook or script, and from each text
given to `learn`. From then on `redact` hides them wherever they turn up.

    >>> learn("export DEMO_TOKEN=tk-4711-abc")
    >>> redact("401 for tk-4711-abc at https://me:pw@example.org/solver")
    '401 for *** at https://***@example.org/solver'

It lies in the runner because a solver's output is redacted on the node, before it is stored.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from html import escape
from typing import Any
from urllib.parse import unquote

MASK = "***"
_SHORTEST = 6  # A shorter value is hidden only where it is set, as it may well occur by chance.
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(token|passw(or)?d|passphrase|secret|licen[cs]e|credential)s?(file|key)?"
    r"|(api|access|auth|private|ssh)?keys?"
)
_HINT = re.compile(r"(?i)token|key|pass|secret|licen|credential")  # a quick test for those
# As in KEY_SIZE: these describe a secret, and are none.
_DESCRIBING = {"size", "length", "len", "bits", "count", "limit", "mode", "type", "format"}
# Switches, small numbers, masks, and what only refers to another variable.
_NO_SECRET = re.compile(r"(?i)[\d.]{0,5}|true|false|yes|no|on|off|none|\*+|\$\w+|\$?\{[^{}]+\}")
_LOGIN = re.compile(  # unless it is git's usual one, or has a placeholder for its password
    r"""(?<=://)(?!git@|(?:[\w-]+:)?(?:PASSWORD|\$\w+|\$?\{[^{}]+\})@)[^\s/"'<>]+(?=@[\w\[])"""
)
_QUOTED = r"""(?P<quote>"{3}|'{3}|["'])(?P<value>(?:\\.|(?!(?P=quote))[^\\])*)(?P=quote)"""
_BARE = r"""(?P<value>[^\s"'`;&|()<>\\]+)(?![^\s"'`;&|)<>\\])"""
# Each only looks ahead, so that a secret is also found within the value of another variable.
_SETTINGS = [
    re.compile(rf"(?<![\w-])(?={setting})")
    for setting in (
        # NAME=value in a shell, an option or a URL, but not Python's f(token=variable)
        rf"(?!(?:(?<=\()|(?<=, ))\w+=[A-Za-z_][\w.]*\s*[,)\[])(?P<name>[\w-]{{1,80}})={_BARE}",
        # NAME="value" and environ["NAME"] = "value"
        rf"""(?P<name>[\w-]{{1,80}})["']?\]?\s*(?::\s*str\s*)?=\s*[rbu]?{_QUOTED}""",
        # {"NAME": "value"}, but not a configuration that is called "token"
        rf"""(?P<name>[A-Z\d_]+|\w+_\w+|password|secret)["']\s*:\s*[rbu]?{_QUOTED}""",
        rf"(?:setdefault|putenv|getenv|environ\.get)\(.(?P<name>\w+).,\s*{_QUOTED}",
        rf"(?:%env|%set_env|setenv) +(?P<name>\w+)[ =]+{_BARE}",
    )
]

_hidden: dict[str, str] = {}  # each text, and what is shown in its place
_has_looked = False


def is_secret(name: str, value: object) -> bool:
    """Whether a variable's name says that this value of it is secret."""
    if not (isinstance(value, str) and _HINT.search(name)) or _NO_SECRET.fullmatch(value):
        return False
    words = [word.lower() for word in _WORDS.findall(name)]
    if not any(map(_SECRET_WORD.fullmatch, words)) or words[-1] in _DESCRIBING:
        return False
    if name in ("key", "keys", "sort_key"):  # as in sorted()
        return not re.fullmatch(r"[a-z_ ]+", value)
    return name not in ("-key", "--key")  # which is the input of many a cipher's benchmark


def learn(*sources: object) -> None:
    """Note the secrets in texts of shell or Python code, and in lists and mappings of these."""
    for source in sources:
        if isinstance(source, Mapping):
            settings = list(source.items())
            for name, value in settings:
                if is_secret(str(name), value):
                    _hidden.update(_spellings(value))
            learn(*(value for _, value in settings))
        elif isinstance(source, (list, tuple)):
            learn(*source)
        elif isinstance(source, str):
            _hidden.update(_found_in(source))


def adopt(secrets: Iterable[str]) -> None:
    """Hide what `known_secrets` gave. It has every spelling, so none is escaped once more."""
    _hidden.update(dict.fromkeys(secrets, MASK))


def look_around() -> None:
    """Learn the environment, and the variables of the notebook or script, as they are now."""
    global _has_looked
    _has_looked = True
    variables = list(vars(sys.modules["__main__"]).items())
    learn(os.environ, {n: v for n, v in variables if isinstance(v, str) and n[:1] != "_"})


def known_secrets() -> list[str]:
    """To hand to another process of the same user, which then calls `adopt`."""
    secrets = [secret for secret, shown in list(_known().items()) if shown == MASK]
    return sorted(secrets, key=len, reverse=True)


def secrets_in(value: object) -> list[str]:
    """Those of the known secrets that some data holds."""
    text = repr(value)
    return [secret for secret in known_secrets() if repr(secret)[1:-1] in text]


def redact(text: str) -> str:
    """The text without the secrets that are known, and without the login of any URL."""
    return _replaced(text, _known())


def redact_own(code: str) -> str:
    """Hide only the secrets that the code itself sets, so the result is the same everywhere."""
    return _replaced(code, _found_in(code))


def redact_output(output: bytes) -> bytes:
    """For what a program wrote. The length stays, so that a tar file stays whole."""
    for secret in map(os.fsencode, known_secrets()):
        output = output.replace(secret, b"*" * len(secret))
    return output


def map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON-like data in which each text, keys included, is changed."""
    if isinstance(value, dict):
        return {map_texts(key, change): map_texts(each, change) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [map_texts(each, change) for each in value]
    return change(value) if isinstance(value, str) else value


def without_login(url: str) -> str:
    """The address alone, for a git config or the name of a cache.

    >>> without_login("https://oauth2:abc@example.org/solver.git")
    'https://example.org/solver.git'
    """
    return re.sub(r"(?i)^((?:http|ftp)s?://)[^/]*@", r"\1", url)


def _found_in(code: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for login in _LOGIN.findall(code) if "://" in code else ():
        user, _, password = login.partition(":")
        for token in [password, user] if len(user) > 15 else [password]:  # GitHub's is the user
            if not _NO_SECRET.fullmatch(token):
                found.update({**_spellings(token), **_spellings(unquote(token))})
    for pattern in _SETTINGS if _HINT.search(code) else ():
        for match in pattern.finditer(code):
            if is_secret(match["name"], match["value"]):
                before = code[match.start() : match.start("value")]
                found.update({before + match["value"]: before + MASK, **_spellings(match["value"])})
    return found


def _spellings(secret: str) -> dict[str, str]:
    """None of a number, which could be a solver's result, unless it is very long."""
    if len(secret) < (12 if secret.isdecimal() else _SHORTEST):
        return {}
    return dict.fromkeys([secret, escape(secret), repr(secret)[1:-1]], MASK)


def _known() -> dict[str, str]:
    if not _has_looked:
        look_around()
    return _hidden


def _replaced(text: str, hidden: dict[str, str]) -> str:
    for secret in sorted(hidden, key=len, reverse=True):  # One may contain another.
        text = text.replace(secret, hidden[secret])
    return _LOGIN.sub(MASK, text) if "://" in text else text
