"""Lists the public surface, a fact per line.

After adding to it: python -m tests.promises.surface > tests/promises/surface.txt
"""

import dataclasses
import inspect
import re
from functools import cached_property

import typer.main

import abc_lab
from abc_lab import errors
from abc_lab.analysis.answers import AnswerCheck
from abc_lab.analysis.changes import Changes
from abc_lab.analysis.race import Race
from abc_lab.automation.finishing import Outcome
from abc_lab.backends.status import Status
from abc_lab.backends.trial import Trial
from abc_lab.statistics import Comparison, Pairwise
from abc_lab.ui.cli.app import app
from abc_lab.ui.jupyterlab.server import _ROUTES
from abc_lab.ui.notebook.parameters import Parameters
from abc_lab.ui.notebook.templates import parameter_names, template_notebook, template_paths

RETURNED = [AnswerCheck, Changes, Comparison, Outcome, Pairwise, Parameters, Race, Status, Trial]
MADE_BY_USERS = {"Benchmark", "Configuration", "Nights", "Paper"}


def surface():
    named = {name: getattr(abc_lab, name) for name in abc_lab.__all__}
    for name, thing in (named | {each.__name__: each for each in RETURNED}).items():
        yield name
        if inspect.isfunction(thing) or name in MADE_BY_USERS:
            yield from _arguments(name, thing)
        if inspect.isclass(thing) and not issubclass(thing, Exception | str):
            yield from _members(name, thing)
    for name, error in inspect.getmembers(errors, inspect.isclass):
        if issubclass(error, Exception):
            yield from (f"errors.{name} is a {base.__name__}" for base in error.__bases__)
    for name, command in typer.main.get_command(app).commands.items():
        yield f"abc-lab {name}"
        for option in command.params:
            yield from (f"abc-lab {name} {flag}" for flag in option.opts if flag.startswith("-"))
    for route, handler in _ROUTES.items():
        yield from (f"{m.upper()} /abc-lab/{route}" for m in ("get", "post") if m in vars(handler))
    for name in template_paths():
        for cell in template_notebook(name).cells:
            if "parameters" in cell.metadata.get("tags", ()):
                declared = parameter_names(name, cell.source)
                yield from (f"{name}.ipynb -p {each}" for each in declared)


def _members(owner, kind):
    fields = (
        [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    )
    declared = [name for base in kind.__mro__ for name in inspect.get_annotations(base)]
    ours = [base for base in kind.__mro__ if base.__module__.startswith("abc_lab")]
    for line in re.findall(r"^ +self\..*? = ", "".join(map(inspect.getsource, ours)), re.MULTILINE):
        declared += re.findall(r"self\.(\w+)", line)
    for name in sorted({*dir(kind), *fields, *declared}):
        if not name.startswith("_"):
            yield f"{owner}.{name}"
            member = getattr(kind, name, None)
            if callable(member) and not isinstance(member, cached_property):
                yield from _arguments(f"{owner}.{name}", member)


def _arguments(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        place = "" if parameter.kind == parameter.KEYWORD_ONLY else f"{position}: "
        yield f"{name}({place}{parameter.replace(annotation=parameter.empty)})"


if __name__ == "__main__":
    print(*surface(), sep="\n")
