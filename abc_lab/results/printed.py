"""The verdict and cost lines of each run: as stored, or from its log if others are sought now."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from abc_lab.definition.answer_presets import PRESETS
from abc_lab.definition.plan import Plan
from abc_lab.errors import FolderError
from abc_lab.results.endings import Interpreter, interpreters
from abc_lab.runner.lines import scan_log
from abc_lab.store.attempts import Attempts, coded, numbers
from abc_lab.store.logs import Logs
from abc_lab.store.submissions import Reading

_FIELDS = ("verdict", "objective", "checks", "value", "costs")


class Printed:
    """`codes[field]` has, for each run, a position in `texts[field]`. -1 leads to None."""

    def __init__(
        self, plan: Plan, attempts: Attempts, rows: NDArray[np.int64], reading: Reading | None
    ) -> None:
        self._attempts, self._rows = attempts, rows
        self._names = [each.name for each in plan.configurations]
        models = any(".mzn" in n or ".fzn" in n or ".dzn" in n for n in plan.instances.names)
        seen = {name: {"minizinc"} if models else set() for name in self._names}
        self._read(interpreters(plan.configurations, plan.settings, reading, seen))
        # By its own output alone, so that a configuration reads the same in any company.
        signed = self._signatures()
        if any(not presets <= seen[name] for name, presets in signed.items()):
            seen = {name: presets | signed.get(name, set()) for name, presets in seen.items()}
            self._read(interpreters(plan.configurations, plan.settings, reading, seen))

    def text(self, field: str, run: int) -> str | None:
        return self.texts[field][self.codes[field][run]]

    def interpreter(self, run: int) -> Interpreter:
        return self.interpreters[run % len(self._names)]

    def _signatures(self) -> dict[str, set[str]]:
        """By configuration, the presets whose signature it printed."""
        found = defaultdict(set)
        for field, (name, preset) in product(("verdict", "objective"), PRESETS.items()):
            if preset.signature:
                search = re.compile(preset.signature, re.MULTILINE).search
                signs = np.array([bool(text and search(text)) for text in self.texts[field]])
                runs = np.flatnonzero(signs[self.codes[field]] if signs.any() else signs)
                for position in np.unique(runs % len(self._names)):
                    found[self._names[position]].add(name)
        return found

    def _read(self, by_name: dict[str, Interpreter]) -> None:
        self.interpreters = list(by_name.values())
        self.codes: dict[str, NDArray[np.int32]] = {}
        self.texts: dict[str, list[Any]] = {}
        # Runs whose log may have lost the lines that are sought now.
        self.incomplete = np.zeros(len(self._rows), bool)
        for field in _FIELDS:
            codes, texts = coded(self._attempts.table[field])
            self.codes[field] = self._by_run(codes, -1) if len(texts) else self._none()
            self.texts[field] = [*texts.to_pylist(), None]
        unread = self._unread()
        watches = [each.vocabulary.watch for each in self.interpreters]
        keys = np.array([watch["key"] for watch in watches])
        for key, watch in {watch["key"]: watch for watch in watches}.items():
            if len(runs := unread[(keys == key)[unread % len(keys)]]):
                parser = {f"answers {key}": partial(scan_log, watch)}
                (found,) = Logs(self._attempts).parse(self._rows[runs], parser).values()
                for run, facts in zip(runs.tolist(), found, strict=True):
                    self._replace(run, facts)

    def _unread(self) -> NDArray[np.int64]:
        """The runs that were not watched for today's lines."""
        writers, table = self._attempts.writers, self._attempts.table
        pairs = list(zip(self._names, self.interpreters, strict=True))
        watched = np.array(
            [
                [w.watched.get(name) == i.vocabulary.watch["key"] for name, i in pairs]
                for w in writers
            ]
        )
        if watched.all():
            return np.zeros(0, np.int64)
        writer = self._by_run(numbers(table["writer"], 0), 0)
        configuration = np.arange(len(self._rows)) % len(pairs)
        printed = numbers(table["stdout_packed"], 0) + numbers(table["stderr_packed"], 0) > 0
        unread = self._by_run(printed, False) & ~watched[writer, configuration]
        # Format 1 was watched for fixed lines. Where they told the whole story, they stand.
        fixed = np.array([[not w.watched and i.answers is None for _, i in pairs] for w in writers])
        exit_code = self._by_run(numbers(table["exit_code"], 0), 0)
        answered = [bool(self.interpreters[0].answer(text)) for text in self.texts["verdict"]]
        told = np.array(answered)[self.codes["verdict"]] & (exit_code != 1)
        return np.flatnonzero(unread & ~(fixed[writer, configuration] & told))

    def _replace(self, run: int, facts: dict[str, Any] | FolderError) -> None:
        if isinstance(facts, FolderError):
            self.incomplete[run] = True
            return
        if facts["shortened"]:
            self.incomplete[run] = not (facts["verdict"] or facts["value"])
            facts = facts | {name: facts[name] or self.text(name, run) for name in _FIELDS[:-1]}
        # A log has no times. The stored ones hold if they lead to the same cost.
        cost = self.interpreter(run).cost(facts["objective"])
        timed = self.text("costs", run)
        same = timed and cost and timed.rpartition(";")[2].partition(" ")[2] == cost[0]
        for field, text in (facts | {"costs": timed if same else None}).items():
            if field in _FIELDS:
                self.codes[field][run] = len(self.texts[field]) - 1 if text else -1
                self.texts[field][-1:] = [text, None] if text else [None]

    def _by_run(self, values: NDArray[Any], missing: float) -> NDArray[Any]:
        return np.append(values, np.array(missing, values.dtype))[self._rows]

    def _none(self) -> NDArray[np.int32]:
        return np.full(len(self._rows), -1, np.int32)


def once_per_kind(
    function: Callable[[int], Any], *features: NDArray[Any]
) -> tuple[Sequence[Any], NDArray[np.int32]]:
    """Call it on one run of each kind; few runs end in a way of their own.

    Gives the results, and each run's position among them. Features are whole numbers from -1 up.
    """
    kind = np.zeros(len(features[0]), np.int64)
    for feature in features:
        if (largest := int(feature.max(initial=-1))) >= 0:
            kind = kind * (largest + 2) + feature + 1
    kinds = pc.dictionary_encode(pa.array(kind))
    positions = kinds.indices.to_numpy()
    examples = np.zeros(len(kinds.dictionary), np.int64)
    examples[positions] = np.arange(len(positions))
    return [function(run) for run in examples.tolist()], positions
