"""Shift-Tab and the API page answer for every public name."""

import doctest
import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

import abc_lab
from tests.support import ROOT

# Users get these from a function, and never call their constructors.
HANDED_OUT = {"Experiment", "Results", "Run", "Selection"}


def public_callables():
    for name in abc_lab.__all__:
        value = getattr(abc_lab, name)
        if inspect.isclass(value) and issubclass(value, Exception | str):
            continue
        if name not in HANDED_OUT:
            yield name, value
        for key, member in inspect.getmembers(value) if inspect.isclass(value) else ():
            if isinstance(member, property | cached_property):
                member = member.fget if isinstance(member, property) else member.func
            if inspect.isroutine(member) and not key.startswith("_"):
                yield f"{name}.{key}", member


def faults(function):
    text = inspect.getdoc(function) or ""
    if not text:
        yield "no docstring"
    if re.search(r"\w\.md\b|\b(docs|examples|templates)/", text):
        yield "points to a file that the wheel lacks"
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "self" or name.startswith("_"):
            continue
        if not re.search(rf"^ +\**{name}: \S", text, re.MULTILINE):
            yield f"{name} is not described"
        # Arguments that are only passed on have the types of the function that takes them.
        if parameter.kind != parameter.VAR_KEYWORD and re.search(r"\bAny\b", str(parameter)):
            yield f"{name} has Any in its type"


def test_each_public_argument_has_a_meaning_and_a_type():
    found = {name: list(faults(function)) for name, function in public_callables()}
    assert "Benchmark.submit" in found
    assert {name: each for name, each in found.items() if each} == {}


@pytest.mark.parametrize("name", abc_lab.__all__)
def test_the_api_page_has_the_name(name):
    entries = re.findall(r"^::: (.*)", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    assert f"abc_lab.{name}" in entries or getattr(abc_lab, name).__module__ in entries


SHEET = """instance,configuration,status,time
a10.cnf,old,sat,4
b10.cnf,old,unsat,8
a20.cnf,old,sat,30
b20.cnf,old,timeout,60
a10.cnf,new,sat,1
b10.cnf,new,unsat,3
a20.cnf,new,sat,10
b20.cnf,new,unsat,50
"""
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "abc_lab").rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text(), re.MULTILINE)
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings_are_true(name, workdir, monkeypatch):
    """Each has a folder of its own with `runs.csv`, and that sheet's `results`."""
    public = {each: getattr(abc_lab, each) for each in abc_lab.__all__}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for example in doctest.DocTestFinder().find(import_module(name)):
        if example.examples:
            (workdir / example.name).mkdir()
            monkeypatch.chdir(workdir / example.name)
            Path("runs.csv").write_text(SHEET)
            results = abc_lab.read_results("runs.csv", timeout=60)
            example.globs = {**public, "results": results, **example.globs}
            runner.run(example)
    assert runner.tries and not runner.failures
