"""What this kernel has run: which cells count, and what an earlier Run All has left behind."""

import json
import os
import re
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from abc_lab.automation.cells import INJECTED, accepted_names, assigned_names
from abc_lab.automation.finishing import attended
from abc_lab.errors import DefinitionError

_READS = "read_parameters("
# What the templates make of the parameters: before the submission, and from it.
_DEFINED = ("parameters", "benchmark", "selection")
_MEASURED = ("experiment", "results", "comparison", "pairwise", "verdict", "paper")
_ASSIGNED = re.compile(r"^(\w+) *=(?!=)", re.MULTILINE)  # even in a cell that cannot be parsed


class Kernel:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._ids: dict[int, str] = {}  # of the cells, by place in the history
        self._tagged: str | None = None  # the id of the cell tagged `parameters`
        self._above: set[str] = set()  # and those of the cells above it
        self._lag = float("inf")  # the least that a request's start lay after its date
        self._cancelled = -float("inf")
        self._before: dict[str, Any] = {}  # the variables as they were before the current cell
        self._has_failed = False  # the parameters cell, when it last ran
        self._note_request()
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    @property
    def history(self) -> list[str]:
        return self._shell.history_manager.input_hist_parsed

    def saved_code(self) -> list[str] | None:
        """The code cells of this notebook's file, if that is known."""
        # As plain JSON, since importing nbformat into a kernel can take ten seconds.
        with suppress(OSError, ValueError, LookupError, TypeError):
            cells = json.loads(Path(os.environ["JPY_SESSION_NAME"]).read_bytes())["cells"]
            cells = [cell for cell in cells if cell["cell_type"] == "code"]
            code = [self._shell.transform_cell("".join(cell["source"])) for cell in cells]
            # The variable is inherited by whatever a notebook starts.
            if self.history[-1].strip() in map(str.strip, code):
                for at, cell in enumerate(cells):
                    if "parameters" in cell["metadata"].get("tags", ()):
                        self._tagged = cell.get("id")
                        self._above = {each.get("id") for each in cells[:at]}
                return code
        return None

    def versions(self) -> list[int]:
        """The places in the history at which the parameters cell ran.

        Without a cell's id, that is a cell that sets most of what the version before it set.
        """
        known, names, places = {*accepted_names(None), "source"}, set[str](), []
        for at, cell in enumerate(self.history):
            assigned = known.intersection(assigned_names(cell))
            if self._tagged and at in self._ids:
                is_version = self._ids[at] == self._tagged
            else:
                keeps_most = 2 * len(assigned & names) > len(names) or not names
                keeps_folder = "output_dir" in assigned or "output_dir" not in names
                is_version = len(assigned) > 1 and keeps_most and keeps_folder and not _ours(cell)
            if is_version:
                names = assigned
                places.append(at)
        # Unattended, each cell runs once, so a later one that sets the same names adds to it.
        return places if attended(self._shell) else places[:1]

    def parameters_cell(self) -> str:
        return "".join(self.history[at] for at in self.versions()[-1:])

    def cells_in_force(self) -> list[str]:
        """The latest version of the parameters cell, with the cells above it and those since."""
        versions = self.versions() or [0]
        return [
            cell
            for at, cell in enumerate(self.history)
            if at < versions[0] or at >= versions[-1] or self._ids.get(at) in self._above
            if _READS not in cell
        ]

    def forget_removed_lines(self) -> None:
        earlier = self.versions()[:-1]
        set_at = {name: at for at, cell in enumerate(self.history) for name in assigned_names(cell)}
        for name, at in set_at.items():
            if at in earlier:
                self._shell.user_ns.pop(name, None)

    def check_parameters_ran(self) -> None:
        if self._has_failed:
            raise DefinitionError(
                "The parameters cell has failed, so its variables are those of an earlier run. "
                "Mend it, and run all cells."
            )

    def note_cancelling(self) -> None:
        self._cancelled = time.time()

    def was_queued_before_cancelling(self) -> bool:
        sent = self._date_of_request()
        return sent is not None and sent + self._lag < self._cancelled

    def _before_cell(self, info: Any) -> None:
        self._note_request()
        if info.cell_id and info.store_history:
            self._ids[len(self.history)] = info.cell_id
        self._before = dict(self._shell.user_ns)

    def _after_cell(self, result: Any) -> None:
        """After a failure, what an earlier Run All made must not pass for today's."""
        namespace, before, self._before = self._shell.user_ns, self._before, {}
        cell = getattr(result.info, "raw_cell", "")
        if is_parameters := self._is_parameters_cell(cell, getattr(result.info, "cell_id", None)):
            self._has_failed = not result.success
        if result.success or not (is_parameters or _READS in cell or ".submit(" in cell):
            return
        own = _ASSIGNED.findall(cell)
        is_early = is_parameters or _READS in cell
        for name in (*own, *_MEASURED, *((*_DEFINED, "pilot") if is_early else ())):
            value = namespace.get(name)
            if value is before.get(name) and type(value).__module__.startswith("abc_lab."):
                namespace[name] = _Outdated(name, value)

    def _is_parameters_cell(self, cell: str, cell_id: str | None) -> bool:
        if self._tagged and cell_id:
            return cell_id == self._tagged
        usual = set(assigned_names(self.parameters_cell()))
        return 2 * len(usual.intersection(_ASSIGNED.findall(cell))) > len(usual) and not _ours(cell)

    def _note_request(self) -> None:
        # A request is dated by the browser, whose clock need not agree with ours.
        if (sent := self._date_of_request()) is not None:
            self._lag = min(self._lag, time.time() - sent)

    def _date_of_request(self) -> float | None:
        date = getattr(self._shell, "parent_header", {}).get("header", {}).get("date")
        return date.timestamp() if date else None


@cache
def kernel_of(shell: Any) -> Kernel:
    return Kernel(shell)


class _Outdated:
    """Takes the place of an object that would pass for one made of the present parameters."""

    def __init__(self, name: str, outdated: Any) -> None:
        self._name = name
        if name in ("experiment", "pilot"):  # Its runs may be why the submission was refused.
            self.cancel = getattr(outdated, "cancel", None)

    def __getattr__(self, attribute: str) -> NoReturn:
        raise AttributeError(attribute) if attribute[0] == "_" else DefinitionError(repr(self))

    def __repr__(self) -> str:
        return (
            f"`{self._name}` is outdated, since a cell that it rests on has failed. "
            "Mend that, and run all cells."
        )


def _ours(cell: str) -> bool:
    return cell.startswith(INJECTED) or _READS in cell
