"""Collects a notebook's parameters, and checks them before anything runs."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from abc_lab.automation import cells
from abc_lab.automation.cells import OWN_DEFAULTS, assigned_names
from abc_lab.benchmark import Benchmark
from abc_lab.definition import values as checked
from abc_lab.definition.arguments import ARGUMENTS, read_arguments
from abc_lab.definition.configurations import name_configurations
from abc_lab.errors import DefinitionError, UsageError, show_warnings_plainly, unknown_name, warn
from abc_lab.store.folder import Folder
from abc_lab.store.session import current_session
from abc_lab.ui.notebook.kernel import Kernel, kernel_of

# A slip in one of these would run something else, or somewhere else, so it is an error.
_ESSENTIAL = {"instances", "configurations", "combine", "timeout", "repetitions", "output_dir"}
_ESSENTIAL |= {"backend", "notify", "source"}
_DRAWING = ("seed", "size", "shares", "family_cap", "easy_threshold", "keep_unknown")
_Z3_OPTIONS = re.compile(r"$|-|[a-z_.]+=")


class Parameters:
    """The values of a notebook's parameters, as attributes and sorted by what takes them."""

    def __init__(self, values: Mapping[str, Any], kernel: Kernel | None = None) -> None:
        self.values = dict(values)
        self._kernel = kernel
        self._cell = kernel.parameters_cell() if kernel else ""

    @property
    def benchmark(self) -> dict[str, Any]:
        """The arguments for `Benchmark`."""
        return self._for(Benchmark.__init__)

    @property
    def submit(self) -> dict[str, Any]:
        """The arguments for `Benchmark.submit`. Raises if the mail or the reference would fail."""
        from abc_lab.automation.finishing import check_before_submitting

        if self._kernel and self._kernel.parameters_cell() != self._cell:
            raise DefinitionError(
                "The parameters have changed since they were read. Run the cell with "
                "read_parameters() again, or all cells."
            )
        if self._kernel and self._kernel.was_queued_before_cancelling():
            raise UsageError(
                "The runs were cancelled while this cell waited for its turn, so they stay "
                "cancelled. To make the remaining runs, run all cells again."
            )
        check_before_submitting(self.values)
        return self._for(Benchmark.submit)

    @property
    def finish(self) -> dict[str, Any]:
        """The arguments for `finish` and `Nights.finish`."""
        from abc_lab.automation.finishing import finish_arguments

        return finish_arguments(self.values)

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments for `read_results`, after its source."""
        from abc_lab.reading import read_results

        return self._for(read_results)

    @property
    def testing(self) -> dict[str, Any]:
        """`min_time` and `alpha`, for `compare`, `rank` and `pairwise`."""
        return self._among(("min_time", "alpha"))

    @property
    def selecting(self) -> dict[str, Any]:
        """The arguments for `select_instances`, after its metadata."""
        return {**self._among(_DRAWING), "group_by": self.values.get("groups")}

    @property
    def for_pilot(self) -> "Parameters":
        """These parameters for a selection's pilot: one short run each, in a folder of its own."""
        folder = str(self.values.get("output_dir", "results")).rstrip("/") + "-pilot"
        short = {"timeout": self.values.get("pilot_timeout", 1), "repetitions": 1, "group_by": None}
        values = {n: value for n, value in self.values.items() if n not in ("race", "reference")}
        return Parameters({**values, **short, "output_dir": folder}, self._kernel)

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["values"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __repr__(self) -> str:
        return "\n".join(f"{name} = {value!r}" for name, value in self.values.items())

    def _for(self, function: Callable[..., Any]) -> dict[str, Any]:
        return self._among(cells.arguments_of(function))

    def _among(self, names: Sequence[str]) -> dict[str, Any]:
        return {name: self.values[name] for name in names if name in self.values}


def read_parameters(*, template: str | None = None) -> Parameters:
    """Collect what the cells above have set. Call it in the cell after a notebook's parameters.

    Every argument of `Benchmark`, `Benchmark.submit` and `finish` is a parameter. It warns of a
    name in the parameters cell that nothing reads, and refuses an unknown one from `-p`.

    Args:
        template: The template that the notebook was made from, such as "compare". Its own
            parameters then get their defaults, and are checked here.
    """
    from IPython import get_ipython

    from abc_lab.automation.finishing import mail_failures

    show_warnings_plainly()
    shell = get_ipython()
    if shell is None:
        raise DefinitionError("read_parameters needs a notebook. Call Benchmark(...) directly.")
    if template is not None and template not in OWN_DEFAULTS:
        raise UsageError(unknown_name("template", template, OWN_DEFAULTS))
    mail_failures(shell)
    kernel, namespace = kernel_of(shell), shell.user_ns
    saved = kernel.saved_code()
    kernel.check_parameters_ran()
    kernel.forget_removed_lines()
    declared: list[str] = []
    for cell in kernel.cells_in_force():
        if cell.startswith(cells.INJECTED) and declared:
            cells.check_overrides(assigned_names(cell), declared, kernel.history[-1:])
        declared += assigned_names(cell)
    given = {name: namespace[name] for name in declared if name in namespace}
    code = [*kernel.cells_in_force(), kernel.history[-1], *(saved or ())]
    read = set().union(*map(cells.read_names, code))
    shown = assigned_names(kernel.parameters_cell()) or list(given)
    unread = [name for name in shown if name not in read]
    _check_names(unread, given, cells.accepted_names(template), knows_all=bool(template or saved))
    parameters = Parameters(OWN_DEFAULTS.get(template or "", {}) | given, kernel)
    if template == "select":
        _complete_command(parameters.values)
    if template in _CHECKS and not current_session().read_only:
        _CHECKS[template](parameters)
    namespace[cells.READ] = parameters.values
    current_session().mark()  # so that a record knows the values that were read
    return parameters


def _check_names(
    unread: list[str], given: Collection[str], accepted: list[str], *, knows_all: bool
) -> None:
    """`knows_all` says that no cell can be reading a name unseen."""
    for name in unread:
        if name in accepted or name.startswith("_"):
            continue
        # `rules` is too likely to be a variable of the user's own.
        slips = get_close_matches(name, set(accepted) - {"rule"}, 1, cutoff=0.85)
        if slips and slips[0] in _ESSENTIAL and slips[0] not in given:
            raise DefinitionError(
                f"The parameter {name!r} has no effect. Did you mean {slips[0]!r}? "
                f"If {name!r} is a variable of your own, set {slips[0]} as well."
            )
        if slips or knows_all:
            hint = next((f" Did you mean {each!r}?" for each in _guesses(name, accepted)), "")
            warn(
                f"{name!r} is no parameter, and has no effect unless a cell of yours reads it."
                f"{hint} Shift-Tab on Benchmark and on submit lists the parameters."
            )


def _guesses(name: str, accepted: list[str]) -> list[str]:
    """Those spelt much the same, then those that begin alike, as `timelimit` and `timeout`."""
    name = name.lower()
    alike = [each for each in accepted if len(name) > 3 and each.startswith(name[:4])]
    return [*get_close_matches(name, accepted, 1, cutoff=0.8), *alike]


def _complete_command(values: dict[str, Any]) -> None:
    """The selection's example is for z3, so configurations that name no program are z3's."""
    if "combine" not in values and not current_session().read_only:
        named = name_configurations(values.get("configurations", ""))
        if all(_Z3_OPTIONS.match(each.text) for each in named.values()):
            values["combine"] = "z3 CONF INST"


def _check_comparison(parameters: Parameters) -> None:
    from abc_lab.analysis.basis import check_alpha, check_at_least

    names = _check_rivals(parameters)
    sides = {side: parameters.values[side] for side in ("first", "second")}
    for side, name in sides.items():
        if name is not None and str(name) not in names:
            raise DefinitionError(f"{side}: {unknown_name('configuration', str(name), names)}")
    if sides["first"] is not None and str(sides["first"]) == str(sides["second"]):
        raise DefinitionError(f"first and second are both {sides['first']!r}. Name two.")
    check_alpha(parameters.alpha)
    check_at_least("min_time", parameters.min_time, 0)


def _check_rivals(parameters: Parameters) -> list[str]:
    names = list(name_configurations(parameters.values.get("configurations", "")))
    if len(names) < 2:
        raise DefinitionError("This notebook compares configurations. Give two or more.")
    return names


def _check_selection(parameters: Parameters) -> None:
    from abc_lab.analysis.metadata import checked_table
    from abc_lab.analysis.sampling import GROUPINGS, checked_rules
    from abc_lab.automation.finishing import read_reference

    rules = parameters.selecting
    if (groups := rules.pop("group_by")) not in (None, *GROUPINGS):
        raise DefinitionError(f"groups: {unknown_name('grouping', groups, GROUPINGS)}")
    checked_rules(**rules | {"seed": 0 if rules["seed"] is None else rules["seed"]})
    checked.seconds("pilot_timeout", parameters.pilot_timeout)
    read_arguments({n: value for n, value in parameters.values.items() if n in ARGUMENTS})
    if isinstance(parameters.overrides, str):
        checked_table(parameters.overrides, "overrides")
    folder = Folder.at(str(parameters.values.get("output_dir", "results")))
    read_reference(parameters.values.get("reference"), folder.root)


_CHECKS = {"compare": _check_comparison, "race": _check_rivals, "select": _check_selection}
