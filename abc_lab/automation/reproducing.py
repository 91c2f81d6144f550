"""Measures an artifact again, within a budget, and holds the result against its claims."""

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from abc_lab.analysis.basis import on_instances
from abc_lab.analysis.findings import (
    CONTRADICTED,
    HOLDS,
    UNDECIDED,
    Verdict,
    check_findings,
    choose_subset,
)
from abc_lab.automation.artifact import CHECKSUMS, MANIFEST, PLACE, Manifest
from abc_lab.backends.local import default_workers
from abc_lab.backends.setup import Setup
from abc_lab.definition.answers import is_code
from abc_lab.definition.benchmark import Settings, combined, from_fields
from abc_lab.definition.inputs import locate_program
from abc_lab.errors import AbcLabError, FormatError, UsageError
from abc_lab.experiment import Experiment
from abc_lab.overview import Overview
from abc_lab.result_set import runs_of
from abc_lab.results.judge import Runs
from abc_lab.runner.redaction import MASK, map_texts
from abc_lab.store.files import read_json
from abc_lab.store.folder import Folder
from abc_lab.submitting import Request, submit
from abc_lab.wording import counted, duration, listed, silenced

_PLANNED = 0.8  # of the budget, which leaves room for a machine that is a little slower
_LARGEST_TEXT = 16 << 20
_MOST_SHOWN = 12


@contextmanager
def opened_artifact(path: Path, beside: Path) -> Iterator[Path]:
    """The folder of an artifact whose checksums are right. An archive is unpacked for the time."""
    if not path.exists():
        raise UsageError(f"There is no {path}. Name an artifact's zip file, or its folder.")
    beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".artifact-", dir=beside) as scratch:
        if path.is_file():
            try:
                with ZipFile(path) as archive:
                    archive.extractall(scratch)
            except (BadZipFile, OSError, EOFError) as error:
                raise FormatError(f"Cannot unpack {path} ({error}). Get a new copy.") from error
        place = Path(scratch) if path.is_file() else path
        tops = [each.parent for start in ("", "*/") for each in place.glob(start + MANIFEST)]
        if not (tops and (tops[0] / CHECKSUMS).is_file()):
            raise UsageError(f"{path} is no artifact. `abc-lab export --artifact` makes one.")
        _check_sums(tops[0])
        yield tops[0].absolute()


def _listed_files(top: Path) -> dict[str, str]:
    lines = (top / CHECKSUMS).read_text("utf-8").splitlines()
    return {name: digest for digest, _, name in (line.partition("  ") for line in lines)}


def _check_sums(top: Path) -> None:
    sums = _listed_files(top)
    stored = (path for kind in ("submissions", "attempts") for path in top.glob(f"{kind}/*"))
    for name in sorted({*sums, MANIFEST, *(str(path.relative_to(top)) for path in stored)}):
        digest = ""
        if (top / name).resolve().is_relative_to(top.resolve()):
            with suppress(OSError), (top / name).open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        if digest != sums.get(name):
            raise FormatError(
                f"{name} is not what the author packed: its checksum differs. Get a new copy."
            )


class Reproduction:
    """Plans how to measure an artifact again. Nothing of the author's runs before `measure`."""

    def __init__(self, top: Path, folder: Path, budget: float | None, workers: int | None) -> None:
        self._top, self._folder, self._budget = top, Folder.at(folder), budget
        self._work = self._folder.root / "artifact"
        self._manifest: Manifest = from_fields(Manifest, read_json(top / MANIFEST))
        experiment = Experiment(Folder(top))
        self._submission, self._author = experiment.submission, runs_of(experiment.snapshot())
        self._settings = self._submission.header.settings
        self._workers = workers or default_workers(self._settings.most_cpus)
        seconds = budget * _PLANNED * self._workers if budget else float("inf")
        self._subset = choose_subset(self._author, seconds)
        self._check_needs()

    def plan(self) -> Overview:
        subset, settings = self._subset, self._settings
        runs = len(subset.instances) * subset.repetitions * len(settings.configurations)
        instances = f"{len(subset.instances):,} of {len(self._author.source.instances):,} instances"
        facts = {
            "Build": "\n".join(f"{n}: {e.build}" for n, e in settings.revisions.items() if e.build),
            "Run": "\n".join(
                f"{name}: {combined(settings.combine, each.text)}"
                for name, each in settings.configurations.items()
            ),
            "Around each": "\n".join(map(str, filter(None, [settings.prepare, settings.verify]))),
            "Runs": f"{runs:,}, on {instances}, with a limit of {duration(subset.limit)}",
            "Time": f"about {duration(subset.seconds / self._workers)} on the author's machine",
            "Folder": str(self._folder.root),
        }
        title = "This runs the author's programs, with your permissions."
        return Overview(title, {name: text for name, text in facts.items() if text})

    def measure(self) -> tuple[Overview, bool]:
        """The verdicts, and whether any claim is contradicted."""
        request, setup = self._request(), Setup(self._folder, timeout=self._settings.setup_timeout)
        self._install(request)
        for name, source in self._manifest.sources.items():
            if command := self._settings.revisions[name].build:
                log = self._folder.inside("build.log")
                setup.run(f"The build of {name}", self._here(command), self._work / source, log)
        with silenced():
            submit(request, setup)
        experiment = Experiment(self._folder)
        try:
            with suppress(TimeoutError):
                experiment.wait(self._budget)
        finally:
            experiment.cancel()
        here, notes = self._usable(experiment)
        verdicts, slowness = check_findings(self._author, here, some_failed=bool(notes))
        count = counted(here.frame["instance"].nunique(), "instance")
        notes.insert(
            0, f"Measured on {count}. Runs took {slowness:.2g} times as long as the author's."
        )
        return _overview(verdicts, notes), any(each.verdict == CONTRADICTED for each in verdicts)

    def _check_needs(self) -> None:
        manifest, reading = self._manifest, self._submission.header.reading
        needs = [
            f"the program {name} ({version})"
            for name, version in manifest.programs.items()
            if not locate_program(name, ".")
        ]
        installed = {each.name for each in metadata.distributions()}
        needs += [
            f"`pip install {p}`" for p in manifest.packages if p.split("==")[0] not in installed
        ]
        variables = [manifest.variables, *(c.env for c in self._settings.configurations.values())]
        secret = {name for each in variables for name in each if each[name] == MASK}
        needs += [f"the variable {name}" for name in sorted(secret - set(os.environ))]
        if needs:
            raise AbcLabError(
                f"The artifact needs {', '.join(needs)}. Provide that, and try again."
            )
        if any(map(is_code, [reading.answers, *reading.configuration_answers.values()])):
            raise UsageError(
                "A function of the notebook reads this benchmark's answers. To measure again, run "
                f"that notebook in {manifest.workdir}."
            )
        if not self._subset.instances:
            raise UsageError("No instance fits into this budget. Give a larger one.")
        if re.search(r"[^\w./+@%-]", str(self._work)):
            raise UsageError(
                f"Scripts would misread the path {self._folder.root}. Give an --output-dir without "
                "spaces or punctuation."
            )

    def _here(self, value: Any) -> Any:
        return map_texts(value, lambda text: text.replace(f"{PLACE}/files", f"{self._work}/files"))

    def _request(self) -> Request:
        """The stored benchmark in our folder. The author's answers become the expected ones."""
        header, subset = self._submission.header, self._subset
        settings = Settings.from_stored(self._here(self._settings.stored()))
        configurations = {}
        for old, own in zip(
            self._settings.configurations, settings.configurations.values(), strict=True
        ):
            if source := self._manifest.sources.get(old):
                assert own.revision
                own = replace(
                    own, revision=replace(own.revision, checkout=str(self._work / source))
                )
            env = {
                n: os.environ[n] if value == MASK else value for n, value in own.environment.items()
            }
            configurations[old] = replace(own, text=own.located(own.text), env=env, revision=None)
        whole = self._submission.plan.definition()
        instances = [each._replace(argument=self._here(each.argument)) for each in whole.instances]
        whole = replace(
            whole, settings=settings, instances=instances, attributes=self._here(whole.attributes)
        )
        expected = _answers_of(self._author) | self._submission.body.expected
        request = Request(
            whole, header.reading, "local", {"workers": self._workers}, expected or None
        )
        share = subset.limit / self._author.timeout
        return request.narrowed(
            subset.instances,
            configurations,
            workdir=str(self._work / self._manifest.workdir),
            repetitions=subset.repetitions,
            timeout=settings.timeout * share,
            cpu_timeout=settings.cpu_timeout and settings.cpu_timeout * share,
        )

    def _install(self, request: Request) -> None:
        """Copy the author's files, but for the instances that are not measured."""
        manifest, workdir = self._manifest, request.definition.settings.workdir
        chosen, executables = set(self._subset.instances), set(manifest.executables)
        instances = {
            os.path.normpath(os.path.join(workdir, self._here(each.argument))): each.name in chosen
            for each in self._submission.plan.definition().instances
        }
        for name in _listed_files(self._top):
            source, target = self._top / name, self._work / name
            if name.startswith(("files/", "sources/")) and instances.get(str(target), True):
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, target)
                target.chmod(0o755 if name in executables else 0o644)
                if source.stat().st_size < _LARGEST_TEXT and b"\0" not in (
                    text := source.read_bytes()
                ):
                    target.write_bytes(os.fsencode(self._here(os.fsdecode(text))))
        for name in (manifest.workdir, *manifest.folders, *map(os.path.dirname, manifest.links)):
            (self._work / name).mkdir(parents=True, exist_ok=True)
        for name, to in manifest.links.items():
            (self._work / name).symlink_to(to)
        os.environ.update(self._here({n: v for n, v in manifest.variables.items() if v != MASK}))
        for name, folders in (("PATH", manifest.path), ("LD_LIBRARY_PATH", manifest.libraries)):
            ours = [os.path.dirname(sys.executable)] if name == "PATH" and manifest.packages else []
            if ours := [*(str(self._work / each) for each in folders), *ours]:
                os.environ[name] = os.pathsep.join(filter(None, [*ours, os.environ.get(name)]))

    def _usable(self, experiment: Experiment) -> tuple[Runs, list[str]]:
        """A run that fails only here shows what this machine lacks, and nothing of a claim."""
        results = experiment.snapshot()
        runs, then = runs_of(results), self._author.frame
        frame, names = runs.frame, ["instance", "configuration"]
        known = set(then.loc[then["status"] == "error", names].itertuples(index=False))
        errors = frame.loc[frame["status"] == "error", names]
        new = [(row, i, c) for row, i, c in errors.itertuples() if (i, c) not in known]
        unusable: Collection[str] = {
            *frame["instance"][frame["status"] == "pending"],
            *(instance for _, instance, _ in new),
        }
        notes = []
        if new:
            who, why = (
                listed(sorted({each[2] for each in new})),
                runs.source.error_reason(new[0][0]),
            )
            notes.append(
                f"{counted(len(new), 'run')} of {who} failed only here ({why}), so their instances "
                f"are left out. See `abc-lab table {experiment.path} --errors`."
            )
        if not (usable := [name for name in self._subset.instances if name not in unusable]):
            raise AbcLabError(notes[0] if notes else "No instance ended in time. Raise the budget.")
        return on_instances(runs, usable), notes


def _answers_of(runs: Runs) -> dict[str, str]:
    """By instance, in the form of `expected`. An approximate value is none."""
    frame = runs.frame.reindex(
        columns=["instance", "solved", "answer", "objective", "answer_value", "tolerance"]
    )
    frame = frame[frame["solved"] & ~(frame["tolerance"] > 0)].astype(object)
    verdict = frame["answer"].where(frame["answer"].isin(["sat", "unsat"]))
    optimum = frame["objective"].where(frame["answer"] == "optimum")
    stated = (
        frame["answer_value"].fillna(optimum).fillna(verdict).groupby(frame["instance"]).first()
    )
    return stated.dropna().to_dict() if runs.source.same_problem else {}


def _overview(verdicts: list[Verdict], notes: list[str]) -> Overview:
    """Of very many claims it shows the first, the last, and each that is contradicted."""
    totals = Counter(each.verdict for each in verdicts)
    shown = [
        Overview(
            f"{each.verdict.replace(CONTRADICTED, CONTRADICTED.upper())}: {each.finding.text}",
            {"author": each.author, "here": each.here} if each.here else {},
        )
        for at, each in enumerate(verdicts, 1)
        if at < _MOST_SHOWN or at == len(verdicts) or each.verdict == CONTRADICTED
    ]
    tally = ", ".join(f"{kind}: {totals[kind]}" for kind in (HOLDS, CONTRADICTED, UNDECIDED))
    return Overview(f"{counted(len(verdicts), 'claim')} ({tally}).", notes=notes, parts=shown)
