"""The names that a notebook can set, and which of them a cell sets."""

import ast
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from abc_lab.benchmark import Benchmark
from abc_lab.errors import DefinitionError, unknown_name
from abc_lab.store.session import kernel_shell

INJECTED = "# Parameters\n"  # how papermill begins the cell with its overrides
# Where `read_parameters` leaves what it found, in the notebook's namespace.
READ = "_abc_lab_parameters"
_MAGIC = re.compile(r"^( *)[%!][A-Za-z].*", re.MULTILINE)
_FINISH = ["notify", "reference", "min_percent", "min_seconds", "min_cost_percent", "rule"]
_EXAMPLE = {"plain": "seq", "padded": "seq --equal-width"}

# The parameters that a template has beside those of Benchmark, submit and finish.
OWN_DEFAULTS: dict[str, dict[str, Any]] = {
    "benchmark": {},
    "nightly": {},
    "race": {},
    "bisect": {"good": "v1.0", "bad": "main", "configuration": None},
    "compare": {"first": None, "second": None, "min_time": 0.1, "alpha": 0.05},
    "select": {
        "seed": 2007,
        "size": 10,
        "shares": [85, 10, 5],
        "family_cap": 200,
        "easy_threshold": 2,
        "keep_unknown": False,
        "overrides": None,
        "groups": None,
        "pilot_timeout": 1,
    },
    "explore": {"source": "results/benchmark"},
    "paper": {
        "sources": ["results/benchmark"],
        "names": {},
        "baseline": None,
        "best_known": None,
        "folder": "paper",
    },
}


def accepted_names(template: str | None) -> list[str]:
    """What `read_parameters` passes on in this template, whether or not its cell shows it."""
    own = list(OWN_DEFAULTS.get(template or "", ()))
    if template in ("explore", "paper"):
        from abc_lab.reading import read_results

        return own + arguments_of(read_results)
    return own + arguments_of(Benchmark.__init__) + arguments_of(Benchmark.submit) + _FINISH


def is_demo(values: Mapping[str, Any]) -> bool:
    """Whether a notebook still measures the example of the templates benchmark and nightly."""
    configurations = values.get("configurations")
    return isinstance(configurations, dict) and configurations == _EXAMPLE


def template_of(code: Iterable[str]) -> str | None:
    """The template that a notebook's cells name."""
    found = re.search(r"""read_parameters\(\s*template\s*=\s*["'](\w+)""", "\n".join(code))
    return found[1] if found else None


def check_overrides(names: list[str], declared: list[str], code: Sequence[str] = ()) -> None:
    """`code` are the notebook's cells."""
    valid, template = dict.fromkeys(declared), template_of(code)
    if template or ("configurations" in valid and "output_dir" in valid):
        valid |= dict.fromkeys(accepted_names(template))
    for name in names:
        if name not in valid:
            raise DefinitionError(unknown_name("parameter", name, valid))


def running_parameters() -> Mapping[str, Any]:
    """What `read_parameters` found, if this is a notebook's kernel."""
    shell = kernel_shell()
    return shell.user_ns.get(READ, {}) if shell else {}


def arguments_of(function: Callable[..., Any]) -> list[str]:
    """All but the first, which is `self` or the source."""
    return list(inspect.signature(function).parameters)[1:]


def code_of(notebook: Any) -> list[str]:
    """The code cells of a notebook, which may be plain JSON."""
    return ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]


def output_dirs(cells: Sequence[str]) -> list[str]:
    """Those that these cells spell out, in the parameter or in a call."""
    found = [literals(cells).get("output_dir")]
    for node in (node for cell in cells for node in ast.walk(_parsed(cell))):
        match node:
            case ast.Call(ast.Attribute(_, "submit"), [ast.Constant(name), *_]):
                found.append(name)
            case ast.keyword("output_dir", ast.Constant(name)):
                found.append(name)
    return [name for name in found if isinstance(name, str)]


def assigned_names(cell: str) -> list[str]:
    """What the cell assigns or defines, also under an `if`. A loop's variable is no setting."""
    return list(dict.fromkeys(_bound(_parsed(cell))))


def literals(cells: Iterable[str]) -> dict[str, Any]:
    """The values that these cells leave, as far as they spell them out."""
    values: dict[str, Any] = {}
    for statement in (statement for cell in cells for statement in _parsed(cell).body):
        names = list(_bound(ast.Module([statement], [])))
        values = {name: value for name, value in values.items() if name not in names}
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                ast.Name(name), _, ast.expr() as value
            ):
                with suppress(ValueError, TypeError):
                    values[name] = ast.literal_eval(value)
    return values


def read_names(cell: str) -> set[str]:
    """The variables that the cell reads, and the attributes, as in `parameters.first`."""
    nodes = list(ast.walk(_parsed(cell)))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}
    return names | {
        node.attr
        for node in nodes
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "parameters"
    }


def _bound(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.Assign(targets):
                yield from _targets(*targets)
            case ast.AnnAssign(target, _, ast.expr()):
                yield from _targets(target)
            case ast.FunctionDef(name) | ast.alias(_, str(name)) | ast.alias(name, None):
                # Only a builder or a rule is set this way, and `import shuffle` sets nothing.
                if name in ("output_builder", "aggregation", "group_by", "rule", "answers"):
                    yield name
            case ast.If() | ast.Try() | ast.With() | ast.ExceptHandler() | ast.ImportFrom():
                yield from _bound(child)


def _targets(*targets: ast.expr) -> Iterator[str]:
    for target in targets:
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Tuple | ast.List):
            yield from _targets(*target.elts)


@lru_cache(1000)
def _parsed(cell: str) -> ast.Module:
    try:
        return ast.parse(_MAGIC.sub(r"\1pass", cell))
    except (SyntaxError, ValueError):
        return ast.Module([], [])
