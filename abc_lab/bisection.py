"""Bisection: the commits that made a solver wrong, crashing, slower or worse.

`analysis.bisection` decides what to run. Each of its steps is a submission to one folder, with
configurations named for the step. So a bisection that is started again finds its steps measured,
and goes on where it was.
"""

import shlex
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.analysis.bisection import COSTLIER, SLOWER, Fault, OutOfTime, Sample, Samples, Search
from abc_lab.backends.builds import BuildFailed, built, open_repository
from abc_lab.backends.protocol import backend_of
from abc_lab.backends.setup import Setup, setup_lock
from abc_lab.backends.status import progress_display
from abc_lab.definition.benchmark import Settings
from abc_lab.definition.configurations import Configuration, Revision
from abc_lab.definition.files import StrPath
from abc_lab.errors import BackendError, DefinitionError, FolderError, unknown_name
from abc_lab.experiment import AnswerFunctions, Experiment
from abc_lab.overview import Overview, Shown
from abc_lab.reading import read_results
from abc_lab.result_set import Results, runs_of
from abc_lab.results.costs import plain_cost
from abc_lab.store.files import read_json, replace_file, write_json
from abc_lab.store.folder import Folder
from abc_lab.store.session import current_session
from abc_lab.store.submissions import Submission
from abc_lab.submitting import Request, is_running, stored_request, submit
from abc_lab.wording import counted, duration, listed, say, silenced

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_VERBS = {"wrong answer": "gives a wrong answer", "crash": "crashes"}
_MOST_NAMED = 5
_PATIENCE = 3600  # seconds that a night's mail waits, beyond its budget, for a queue or for builds


@dataclass(frozen=True, repr=False)
class Bisection(Shown):
    """What `Benchmark.bisect` found. Its properties are those of the gravest fault.

    Attributes:
        faults: Each with `kind`, `commit`, `candidates`, `instances`, `size` (0.25 for 25% more),
            `interval`, `gradual` and `command`.
        subjects: The subject of each commit from the good end to the bad one, by its hash.
        skipped: The commits that do not build, or fail in another way.
        seconds: The solver time that was used.
        share: That time, over an estimate of running every commit on every instance once.
        out_of_time: Whether a night's budget ended the search.
        path: The folder with its runs.
    """

    faults: list[Fault]
    subjects: dict[str, str]
    skipped: list[str]
    seconds: float
    share: float
    out_of_time: bool
    path: Path

    @property
    def commit(self) -> str | None:
        """The guilty commit's full hash, or None if no single commit can be blamed."""
        return self.faults[0].commit if self.faults else None

    @property
    def candidates(self) -> list[str]:
        """The commits that can still be to blame, the oldest first."""
        return self.faults[0].candidates if self.faults else []

    @property
    def instances(self) -> list[str]:
        """The instances on which the fault was followed."""
        return self.faults[0].instances if self.faults else []

    @property
    def summary(self) -> str:
        """A sentence for each fault."""
        if self.faults:
            return "\n".join(map(self._sentence, self.faults))
        if self.out_of_time:
            return "The time for bisection ran out before a difference was confirmed."
        good, *_, bad = self.subjects
        return f"No commit is to blame: {bad[:10]} is no worse than {good[:10]}, beyond noise."

    @property
    def commands(self) -> str:
        """For each fault, a shell command that shows it."""
        return "\n".join(dict.fromkeys(each.command for each in self.faults if each.command))

    def plot(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """The commits that were run, and how each fared.

        Args:
            ax: Where to draw, in place of a new figure.
            width: Of the new figure, in points.
        """
        from abc_lab.report.plots.commits import plot_bisection

        return plot_bisection(self.faults, list(self.subjects), self.skipped, ax, width)

    def _sentence(self, fault: Fault) -> str:
        where = f"on {listed(fault.instances)}"
        plainly = "is slower" if fault.kind == SLOWER else "finds worse costs"
        if fault.kind in _VERBS:
            effect = f"{_VERBS[fault.kind]} {where}"
        elif fault.size is None or fault.interval is None:
            effect = f"{plainly} {where}"
        else:
            low, high = fault.interval
            size = f"{'at least ' * fault.at_least}{fault.size:.0%}"
            change = f"finds {size} worse costs" if fault.kind == COSTLIER else f"is {size} slower"
            effect = f"{change} on {listed(fault.sized_on)} (95% interval {low:.0%} to {high:.0%})"
            if others := [name for name in fault.instances if name not in fault.sized_on]:
                effect += f", and {plainly} on {listed(others)} too"
        if fault.commit:
            return f"Commit {self._named(fault.commit)} {effect}."
        span = f"{fault.line[0][:10]}..{fault.line[-1][:10]}"
        span = f"{counted(len(fault.candidates), 'commit')} {span}"
        if fault.gradual:
            return f"The solver {effect}. That came gradually, over the {span}."
        if len(fault.candidates) <= _MOST_NAMED:
            span = f"commits {', '.join(map(self._named, fault.candidates))}"
        why = "The time for bisection ran out" if self.out_of_time else "Noise hides which"
        if set(fault.candidates[:-1]) <= set(self.skipped):
            why = "All but the last do not build, or fail in another way"
        return f"One of the {span} {effect}. {why}."

    def _named(self, commit: str) -> str:
        return f'{commit[:10]} ("{self.subjects.get(commit, "")}")'

    def _overview(self) -> Overview:
        facts = {
            "Found": self.summary,
            "To see it": self.commands,
            "Skipped": ", ".join(commit[:10] for commit in self.skipped),
            "Solver time": f"{duration(self.seconds)}, {self.share:.0%} of running every commit",
        }
        title = f"Bisection of {counted(len(self.subjects) - 1, 'commit')}"
        return Overview(title, {key: text for key, text in facts.items() if text}, ("To see it",))


def stored_bisection(folder: Folder) -> Bisection:
    """What the folder's last bisection found, for a record, which runs nothing."""
    if not (stored := read_json(folder.bisection)):
        raise FolderError(f"No bisection has ended in {folder.root}. Run it again, to resume.")
    faults = [Fault(**each) for each in stored["faults"]]
    return Bisection(**stored | {"faults": faults, "path": folder.root})


def bisected(settings: Settings, given: str | None) -> str:
    """The name of the configuration whose commits are searched."""
    if not settings.revisions:
        raise DefinitionError(
            "Bisection builds commits, and no configuration has a repository. Give one, as in "
            "Configuration('{checkout}/solver', repository='../solver', build='make')."
        )
    if given is not None and given not in settings.revisions:
        raise DefinitionError(unknown_name("configuration to bisect", given, settings.revisions))
    kinds = {
        repr(replace(own, options={}, revision=None)) + f"{revision.repository} {revision.build}"
        for own in settings.configurations.values()
        if (revision := own.revision)
    }
    if given is None and len(kinds) > 1:
        names = listed(list(settings.revisions))
        raise DefinitionError(f"Name the configuration to bisect. It can be one of {names}.")
    return given or next(iter(settings.revisions))


def bisect(
    request: Request,
    setup: Setup,
    ends: tuple[str, str],
    name: str,
    functions: AnswerFunctions,
    *,
    known: list[Samples] | None = None,
    budget: float = float("inf"),
) -> Bisection:
    """Search between the good and the bad revision, while `setup` holds the folder's lock.

    Args:
        known: Runs of the two ends under that configuration, which spare the first step.
        budget: The most seconds of solver time.
    """
    folder = setup.folder
    if folder.submission_numbers() and not folder.bisection.exists():
        raise DefinitionError(f"{folder.root} holds another experiment. Give a new output_dir.")
    steps = _Steps(request, setup, name, functions, budget)
    good, bad = steps.checked_ends(*ends)
    write_json(folder.bisection, {})
    if is_running(Submission.latest(folder)):  # the step during which we were killed
        steps.wait(Experiment(folder))
    definition = request.definition
    groups = dict(
        zip((each.name for each in definition.instances), definition.group_of, strict=True)
    )
    search, out_of_time = Search(steps, steps.path(good, bad), groups), True
    whole = 0.0
    with suppress(OutOfTime):
        for repetitions in [1] if known else [1, max(definition.settings.repetitions - 1, 1)]:
            if known:
                first = list(map(steps.note, known))
            else:
                first = steps.run([good, bad], list(groups), repetitions)
            whole = sum(steps.seconds.values())
            search.explain(*first)
            if search.faults:
                break
        out_of_time = False
    subjects = steps.repository.subjects("-1", good)
    subjects |= steps.repository.subjects("--topo-order", f"{good}..{bad}")
    share = steps.spent / (whole * (len(subjects) - 1) or 1)
    skipped = [commit for commit in subjects if commit in search.skipped]
    found = Bisection(
        search.faults, subjects, skipped, steps.spent, share, out_of_time, folder.root
    )
    write_json(folder.bisection, asdict(found) | {"path": None})
    return found


def bisect_experiment(
    experiment: Experiment,
    ends: tuple[str, str],
    configuration: str | None = None,
    output_dir: StrPath | None = None,
    **more: Any,
) -> Bisection:
    """Bisect with a stored definition, by default in the folder `bisect` of that experiment."""
    request = stored_request(experiment.submission)
    settings = request.definition.settings
    name = bisected(settings, configuration)
    folder = Folder.at(output_dir or experiment.folder.inside("bisect"))
    request = replace(request, reading=replace(request.reading, name=f"{experiment.name} bisect"))
    with setup_lock(folder, has_setup=True, timeout=settings.setup_timeout) as setup:
        return bisect(request, setup, ends, name, experiment.answer_functions, **more)


def bisect_night(old: Results, new: Results, experiment: Experiment, alarm: set[str]) -> list[str]:
    """What a night's mail says of each alarming configuration whose commit has moved.

    Together they get as much solver time as the night took.
    """
    earlier, runs, said = runs_of(old).source.submission, runs_of(new), []
    before = earlier.header.settings.revisions if earlier else {}
    budget = float(runs.frame[runs.clock].sum())
    for number, (name, now) in enumerate(experiment.submission.header.settings.revisions.items()):
        if name not in alarm or name not in before or before[name].commit == now.commit:
            continue
        ends = str(before[name].commit), str(now.commit)
        folder = experiment.folder.inside(f"bisect-{number + 1}" if number else "bisect")
        try:
            # Judged together, the accepted night's models refute tonight's wrong answers.
            both = read_results({"old": old, "new": new}, duplicates="apart")
            known = [samples_of(both, f"{name} ({night})") for night in ("old", "new")]
            found = bisect_experiment(experiment, ends, name, folder, known=known, budget=budget)
        except Exception as error:  # Nothing may cost the alarm.
            said.append(f"The commits {ends[0][:10]}..{ends[1][:10]} were not bisected. {error}")
            continue
        budget -= found.seconds
        said += [f"{name}: {found.summary}" if len(before) > 1 else found.summary]
        if found.out_of_time:
            # In a folder of its own, as the night's record rests on this one.
            command = ["abc-lab", "bisect", str(experiment.path), "--output-dir", f"{folder}-whole"]
            command += ["--good", ends[0][:10], "--bad", ends[1][:10], "--configuration", name]
            said += [f"To search on: {shlex.join(command)}"]
        if found.commands:
            said += [f"To see it: {found.commands}"]
    return said


def example_solver(folder: StrPath = "example-solver") -> Configuration:
    """Write a git repository to try bisection on, and return its configuration.

    The solver is a shell script. Of the 16 commits after the tag v1.0, "Change 11" slows it.

    Args:
        folder: Where to write it, unless it exists.
    """
    if not (current_session().read_only or Path(folder).exists()):
        stream = ""
        for number in range(17):
            script = f"#!/bin/sh\n# version {number}\nsleep $1 {0.08 if number > 10 else 0}\n"
            subject = f"Change {number}" if number else "Start"
            stream += f"commit refs/heads/main\ncommitter abc_lab <> {1893456000 + number} +0000\n"
            stream += f"data {len(subject)}\n{subject}\n"
            stream += f"M 755 inline solver\ndata {len(script)}\n{script}\n"
            stream += "" if number else "reset refs/tags/v1.0\nfrom refs/heads/main\n\n"
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
        for words in (["fast-import", "--quiet"], ["checkout", "--quiet", "main"]):
            subprocess.run(["git", *words], cwd=folder, input=stream.encode(), check=True)
    return Configuration("{checkout}/solver", repository=str(folder))


def samples_of(results: Results, name: str, first_seed: int = 1) -> Samples:
    """One configuration's runs, as the search takes them."""
    runs, samples = runs_of(results), {}
    own = runs.frame[(runs.frame["configuration"] == name) & (runs.frame["status"] != "pending")]
    for row, run in own.astype(object).where(own.notna(), None).iterrows():
        cost: Any = run["objective"] and plain_cost(run["objective"])
        levels = cost if isinstance(cost, tuple) else [cost]
        claim = run["answer"], run.get("answer_value"), run["answer"] == "optimum" and cost
        samples[run["instance"], first_seed + run["repetition"] - 1] = Sample(
            run[runs.clock] or 0.0,
            run["status"],
            run["solved"],
            run["wrong"],
            "" if run["answer"] in (None, "unknown") else repr(claim),
            run["disputed"],
            None if cost is None else tuple(-c if run["maximize"] else c for c in levels),
            runs.source.command(row),
        )
    return samples


@dataclass
class _Steps:
    """The search's `Lab`: it builds commits, and submits each step."""

    request: Request
    setup: Setup
    name: str
    functions: AnswerFunctions
    budget: float
    spent: float = 0
    seconds: dict[str, float] = field(default_factory=dict)  # by instance, at the two ends
    _number: int = 0

    def __post_init__(self) -> None:
        settings = self.request.definition.settings
        self._revision = settings.revisions[self.name]
        self._next_seed = 1 if self.budget == float("inf") else settings.repetitions + 1
        self._deadline = time.monotonic() + self.budget + _PATIENCE
        self.repository = open_repository(self._revision.repository, self.setup)

    def checked_ends(self, *names: str) -> tuple[str, str]:
        good, bad = map(self.repository.commit, names)
        old, new = map(repr, names)
        fork = self.repository.fork(good, bad)
        if good == bad:
            raise DefinitionError(
                f"{old} and {new} are the same commit. Give an older one as good."
            )
        if fork == bad:
            raise DefinitionError(f"The good {old} is newer than the bad {new}. Swap the two.")
        if fork != good:
            remedy = (
                f"they part at {fork[:10]}, so try that as good" if fork else "they are unrelated"
            )
            raise DefinitionError(f"The good {old} is no ancestor of the bad {new}: {remedy}.")
        for name, commit in zip(names, (good, bad), strict=True):
            built(replace(self._at(commit), name=name), self.setup)
        return good, bad

    def path(self, good: str, bad: str) -> list[str]:
        return self.repository.path(good, bad)

    def branches(self, parent: str, merge: str) -> list[list[str]]:
        tips = (tip for tip in self.repository.parents(merge) if tip != parent)
        forks = {tip: self.repository.fork(parent, tip) for tip in tips}
        return [self.path(fork, tip) for tip, fork in forks.items() if fork and fork != tip]

    def builds(self, commit: str) -> bool:
        try:
            with silenced():
                return bool(built(self._at(commit), self.setup))
        except BuildFailed as failure:
            say(f"Skipping {commit[:10]}, which does not build. See {failure.log}.")
            return False

    def run(
        self,
        commits: Sequence[str],
        instances: Sequence[str],
        repetitions: int = 1,
        *,
        seed: int | None = None,
        limit: float | None = None,
    ) -> list[Samples]:
        each_once = sum(min(self.seconds.get(name, 0), limit or 1e9) for name in instances)
        if self.spent + each_once * len(commits) * repetitions > self.budget:
            raise OutOfTime
        if seed is None:
            seed, self._next_seed = self._next_seed, self._next_seed + repetitions
        self._number += 1
        names = {f"step {self._number} {commit[:10]}": commit for commit in commits}
        own = self.request.definition.settings.configurations[self.name]
        changes: dict[str, Any] = {"repetitions": repetitions, "first_seed": seed}
        if limit:
            kind = "cpu_timeout" if self.request.reading.clock == "cpu" else "timeout"
            given = self.request.definition.settings
            changes[kind] = min(limit, getattr(given, kind) or given.timeout)
        configurations = {n: replace(own, revision=self._at(c)) for n, c in names.items()}
        request = self.request.narrowed(instances, configurations, like=self.name, **changes)
        runs = counted(len(instances) * repetitions * len(commits), "run")
        which = ", ".join(commit[:10] for commit in commits)
        say(f"Step {self._number}: {runs} of {which} on {listed(list(instances))}.")
        with silenced():
            submit(request, self.setup)
        function = self.functions.get(self.name)
        experiment = Experiment(
            self.setup.folder, None, function and dict.fromkeys(names, function)
        )
        self.wait(experiment)
        results = experiment.snapshot()
        made = [samples_of(results, name, seed) for name in names]
        self.spent += sum(run.seconds for samples in made for run in samples.values())
        return made if self.seconds else list(map(self.note, made))

    def note(self, samples: Samples) -> Samples:
        """Learn what each instance takes: the mean of the two ends."""
        once = {instance: run.seconds for (instance, _), run in samples.items()}
        for instance, seconds in once.items():
            self.seconds[instance] = self.seconds.get(instance, 0) + seconds / 2
        return samples

    def wait(self, experiment: Experiment) -> None:
        """As we hold the lock, a step that has ended looks like a setup under way."""
        begun = time.monotonic()
        with progress_display(self._number == 1) as show:
            while (status := experiment.attend()).state == "running" and not status.setting_up:
                show(status)
                self.setup.check_wanted()
                if time.monotonic() > self._deadline:
                    backend = backend_of(experiment.submission)
                    replace_file(backend.paths.cancel_mark, [])
                    backend.cancel()
                    raise OutOfTime
                time.sleep(min(max((time.monotonic() - begun) / 20, 0.02), 1))
        if status.pending and self._number:
            self.setup.check_wanted()
            causes = status.problems or ["Run it again to resume."]
            raise BackendError(
                "\n".join([f"Step {self._number} of the bisection stopped.", *causes])
            )

    def _at(self, commit: str) -> Revision:
        return Revision(self._revision.repository, commit, self._revision.build, commit)
