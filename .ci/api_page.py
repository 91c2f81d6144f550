"""Gives the API page the signature and help that `Benchmark` gets from the table of arguments."""

import inspect

import griffe

from abc_lab import Benchmark


class BenchmarkArguments(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        if cls.path != "abc_lab.benchmark.Benchmark":
            return
        cls.docstring.value = inspect.getdoc(Benchmark)
        cls["__init__"].parameters = griffe.Parameters(
            *(
                griffe.Parameter(
                    name,
                    kind=griffe.ParameterKind[each.kind.name.lower()],
                    default=None if each.default is each.empty else repr(each.default),
                )
                for name, each in inspect.signature(Benchmark).parameters.items()
            )
        )
