"""The methods, arguments, commands and options that the manual names exist."""

import inspect
import re
from contextlib import suppress
from importlib import import_module

import pytest
import typer.main

import abc_lab
from abc_lab.ui.cli import app
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {name: getattr(abc_lab, name) for name in abc_lab.__all__}
CLASSES = {name: each for name, each in PUBLIC.items() if inspect.isclass(each)}
# The manual calls an object by the name of its class.
OWNERS = CLASSES | {name.lower(): each for name, each in CLASSES.items()}
FILE_ENDINGS = {"py", "ipynb", "csv", "tex", "dat", "zip", "json", "html", "md", "sh", "txt", "pdf"}
COMMANDS = typer.main.get_command(app).commands


def members(kind):
    sources = (inspect.getsource(base) for base in kind.__mro__ if "abc_lab" in base.__module__)
    return {
        *dir(kind),
        *inspect.get_annotations(kind),
        *re.findall(r"self\.(\w+)", "".join(sources)),
    }


def unknown_names(page):
    blocks = re.findall(r"^```(?:python|sh)\n(.*?)^```", page, re.M | re.S)
    prose = re.sub(r"^```.*?^```", "", page, flags=re.M | re.S)
    inline = [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", prose)]
    for code in inline + "".join(blocks).replace("\\\n", " ").splitlines():
        yield from _in_commands(code)
    for code in inline:  # Python blocks are run
        yield from _in_python(code)


def _in_commands(code):
    for name, rest in re.findall(r"abc-lab ([a-z]+)([^|&;#]*)", re.sub("'.*?'|\".*?\"", "", code)):
        if name not in COMMANDS:
            yield f"abc-lab {name}"
            continue
        known = {flag for each in COMMANDS[name].params for flag in each.opts + each.secondary_opts}
        flags = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", rest))
        yield from (f"abc-lab {name} {flag}" for flag in flags - known - {"-h", "--help"})


def _in_python(code):
    found = re.match(r"(?:(\w+)\.)?(\w+)(?:\((.*)\))?(?![\w/])", code)
    owner, name, arguments = found.groups() if found else (None, None, None)
    if owner == "abc_lab":
        with suppress(ImportError):
            return import_module(f"abc_lab.{name}") and None
        if not hasattr(abc_lab, name):
            yield f"abc_lab.{name}"
    if owner in OWNERS and name not in members(OWNERS[owner]) | FILE_ENDINGS:
        yield f"{owner}.{name}"
    function = getattr(OWNERS.get(owner), name, None) if owner else PUBLIC.get(name)
    if arguments and callable(function):
        taken = inspect.signature(function).parameters
        if not any(each.kind == each.VAR_KEYWORD for each in taken.values()):
            outer = re.sub(r"\(.*\)|'.*?'|\".*?\"", "", arguments.partition(").")[0])
            yield from (f"{name}({a}=)" for a in re.findall(r"(\w+)=", outer) if a not in taken)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_what_a_page_names_exists(page):
    assert sorted(set(unknown_names(page.read_text()))) == []


def test_a_name_that_is_gone_would_be_noticed():
    page = "`results.nope`, `Benchmark(nope=1)`, `results.scores(k=2)` and `abc-lab rank x --nope`"
    assert set(unknown_names(page)) == {"results.nope", "Benchmark(nope=)", "abc-lab rank --nope"}


def test_the_way_of_one_run_leads_through_at_most_twelve_files():
    files = set(re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/development.md").read_text()))
    assert 0 < len(files) <= 12
    assert [name for name in files if not (ROOT / "abc_lab" / name).exists()] == []
