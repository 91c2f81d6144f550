"""Follows a page of the manual as a reader does, and checks the output that it shows.

A `text` block directly after an example must be lines that the example really prints, in order.
Spacing, the length of rules, paths, dates and hashes are free, and `...` stands for anything.
Once something was measured in the folder, so are decimals and numbers with a unit. Notes then come
and go with the times, so other text may stand between the lines. A page must not show a word or a
whole number that a slower or a faster machine would change.
"""

import ast
import asyncio
import contextlib
import inspect
import io
import re
import subprocess
import warnings
from pathlib import Path
from typing import NamedTuple

import nbformat

from abc_lab import AbcLabError, AbcLabWarning

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\s*```text\n(.*?)^```)?", re.M | re.S)
# These install something, or wait for a person.
NOT_RUN = ("sudo ", "pip ", "make ", "jupyter ", "python3 -m venv ", "mkdir ~/", "crontab ")
_FREE = {
    r"(?<![\w.])(?:/[\w.@+-]+){2,}/?": "PATH",
    r"\d{4}-\d\d-\d\d(?:[T ]\d\d[-:]?\d\d(?:[-:]?\d\d)?Z?)?": "DATE",
    r"\b(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{7,}\b|\b\d{7}(?:\d{3})?\b": "HASH",
    r"[-─=]{3,}": "RULE",
}
_MEASURED = {
    r"decided after \d+": "DECIDED",  # one run that is held up prolongs a race
    r"\(All notes: [^)]*\)": "",  # which stands wherever a line has room
    r"[-+<>]?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)? ?(?:ms|s|min|[KMG]iB|%|×)(?!\w)": "NUMBER",
    r"[-+<>]?\d[\d,]*(?:\.\d+(?:e[-+]\d+)?|e-\d+)": "NUMBER",
}


class Step(NamedTuple):
    language: str
    text: str
    shown: str = ""  # of the whole example, at its last step
    begins: bool = True  # an example


def examples(page, check=True):
    for language, block, shown in BLOCK.findall(page):
        parts = [block]
        if language == "sh":
            lines = block.replace("\\\n", " ").splitlines()
            parts = [line for line in lines if line.strip() and not line.startswith(NOT_RUN)]
            if "<<" in block or not re.search("^abc-lab ", block, re.M):
                parts = ["\n".join(parts)] if parts else []
        for at, part in enumerate(parts, 1):
            yield Step(language, part, shown if check and at == len(parts) else "", at == 1)


def follow(steps, namespace):
    """Return what the examples printed. The failure lists each one whose output is another."""
    printed, start, untrue = "", 0, []
    for step in (Step(*each) for each in steps):
        start = len(printed) if step.begins else start
        printed += _shell(step) if step.language == "sh" else _python(step, namespace)
        measured = step.shown and any(Path().rglob("submissions"))
        if step.shown and not shows(step.shown, printed[start:], measured=measured):
            untrue.append(f"{step.text}\n--- shows\n{step.shown}--- prints\n{printed[start:]}")
    assert not untrue, "\n=====\n".join(untrue)
    return printed


def shows(shown, printed, *, measured):
    def plain(text):
        for pattern, word in (_FREE | _MEASURED if measured else _FREE).items():
            text = re.sub(pattern, word, text)
        return " ".join(text.split())

    def pattern(text):
        pieces = (re.escape(plain(piece)) for piece in re.split(r"\.\.\.|…", text))
        return rf"(?<!\S){'.*?'.join(pieces)}(?!\S)"

    rest = plain(printed)
    for part in filter(plain, shown.splitlines() if measured else [shown]):
        if not (found := re.search(pattern(part), rest)):
            return False
        rest = rest[found.end() :]
    return True


def _shell(step):
    """An alarm (exit code 3) or an error passes only where the page shows it."""
    ran = subprocess.run(
        ["bash", "-ec", step.text], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    is_shown = "abc-lab: " in step.shown or (step.shown and ran.returncode == 3)
    assert ran.returncode == 0 or is_shown, f"{step.text}\n{ran.stdout}"
    return ran.stdout


def _python(step, namespace):
    """As a notebook's cell, which shows its warnings, and the value of its last line."""
    if step.text.startswith("instances = "):
        notebook = nbformat.read("sat.ipynb", 4)
        next(cell for cell in notebook.cells if cell.cell_type == "code").source = step.text
        nbformat.write(notebook, "sat.ipynb")
        return ""
    cell, output = ast.parse(step.text), io.StringIO()
    parts = [(cell, "exec")]
    if step.shown and isinstance(cell.body[-1], ast.Expr):
        parts.append((ast.Expression(cell.body.pop().value), "eval"))
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        warnings.catch_warnings(action="always", category=AbcLabWarning),
    ):
        warnings.showwarning = lambda message, *_: print(f"Warning: {message}")
        try:
            for part, mode in parts:
                code = compile(part, "example", mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(value := eval(code, namespace)):
                    value = asyncio.run(value)
        except AbcLabError as error:
            if type(error).__name__ not in step.shown:
                raise
            return f"{output.getvalue()}{type(error).__name__}: {error}\n"
    return output.getvalue() + ("" if value is None else f"{value!r}\n")
