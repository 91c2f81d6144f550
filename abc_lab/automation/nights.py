"""Nights: one benchmark, measured afresh each night and compared with the last accepted one."""

import inspect
import json
import os
import shlex
from contextlib import suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.automation.cells import is_demo, running_parameters
from abc_lab.automation.finishing import announce, conclude, experiment_of, finish, read_reference
from abc_lab.automation.jobs import current_job
from abc_lab.automation.outcome import REGRESSION, WRONG, Outcome, Section, stored_conclusion
from abc_lab.benchmark import Benchmark, renamed
from abc_lab.definition.values import is_unset, label
from abc_lab.errors import DefinitionError, FolderError, UsageError, unknown_name, warn
from abc_lab.experiment import Experiment
from abc_lab.runner.inputs import COMMAND, OWN
from abc_lab.store.attempts import Attempts
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import NIGHT, Folder, is_experiment
from abc_lab.store.inputs import stored_lists
from abc_lab.store.session import current_session
from abc_lab.wording import counted, listed

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from abc_lab.analysis.changes import Changes
    from abc_lab.result_set import Results

_COLUMNS = ["night", "configuration", "instances", "solved", "time", "limit", "accepted", "clock"]
_CACHE = "night.json"
_POINTS_PER_TICK = 50


class Nights:
    """One benchmark, measured afresh each night and compared with the last accepted one.

    Args:
        output_dir: The folder that gets a dated experiment folder for each night.
    """

    def __init__(self, output_dir: str | os.PathLike[str]) -> None:
        if is_unset(output_dir):
            raise DefinitionError("output_dir is empty. Name a folder for the nights.")
        self.path = Folder.at(str(output_dir)).root
        self._log = Folder(self.path).inside("accepted.json")

    @property
    def accepted(self) -> Path | None:
        """The folder of the night that later ones are compared with."""
        return next((self.path / each["night"] for each in self._acceptances()[::-1]), None)

    def accept(self, night: str | None = None, *, force: bool = False) -> None:
        """Make a night the one that later nights are compared with.

        Args:
            night: Its folder's name, such as "2030-01-31"; by default the latest.
            force: Whether to accept it even with a wrong answer.
        """
        if current_session().read_only:
            return
        if not (names := [folder.name for folder in nights(self.path)]):
            raise UsageError(f"{self.path} holds no night. Give a nightly notebook's output_dir.")
        if (night := night or names[-1]) not in names:
            raise UsageError(unknown_name("night", night, names[::-1]))
        experiment = Experiment(Folder(self.path / night))
        if (status := experiment.status()).state != "finished":
            raise UsageError(f"{status.summary}. Only a finished night can be accepted; name one.")
        if not force and (answers := experiment.snapshot().answers).alarm:
            raise UsageError(
                f"The night {night} has a wrong or disputed answer. Mend the solver, or accept it "
                f"with --force.\n{answers}"
            )
        if self.accepted != self.path / night:
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            write_json(self._log, [*self._acceptances(), {"night": night, "accepted": now}])

    def submit(self, benchmark: Benchmark, **options: Any) -> Experiment:
        """Submit to a new dated folder, unless a night is still under way.

        Args:
            benchmark: What to measure.
            options: The other arguments of `Benchmark.submit`.
        """
        if recorded := current_session().recorded_plan():
            return benchmark.submit(recorded.root)
        if Folder.at(str(options.pop("output_dir", self.path))).root != self.path:
            raise UsageError(f"These nights are in {self.path}. Leave output_dir out.")
        if is_experiment(self.path):
            raise DefinitionError(
                f"{self.path} is an experiment itself. Give the nights an output_dir of their own."
            )
        if (job := current_job()) and not job.to_open:
            job.claim(self.path)
        if self.accepted and not is_experiment(self.accepted):
            raise FolderError(
                f"The accepted night {self.accepted} is gone. Restore it, or choose another "
                "with `abc-lab accept`."
            )
        folder = self._tonight()
        named = renamed(benchmark, lambda own: f"{own or label(self.path.name)} {folder.name}")
        experiment = named.submit(folder, **options)
        if parameters := running_parameters():
            announce(experiment.path, parameters, self.accepted)
        return experiment

    def finish(self, results: "Results", **arguments: Any) -> Outcome:
        """Like `finish`. The first night that is fit to be a reference is accepted.

        Args:
            results: Those of a night.
            arguments: The others of `finish`. A `reference` takes the accepted night's place.
        """
        inspect.signature(finish).bind(results, **arguments)
        if current_session().read_only:
            return conclude(results)
        experiment = experiment_of(results)
        if (night := experiment.path) not in nights(self.path):
            raise UsageError(f"{night} is no night of {self.path}. Submit with nights.submit.")
        if by_acceptance := is_unset(arguments.get("reference")):
            if not self.accepted and _is_fit(experiment, results):
                self.accept(night.name)
            arguments["reference"] = None if self.accepted == night else self.accepted
        # For the night's record, which travels without the other nights.
        write_json(experiment.folder.overnight("history"), self.history().to_dict("records"))
        follow_up = partial(self._follow_up, results, arguments["reference"], by_acceptance)
        return conclude(results, follow_up, self.path, **arguments)

    def history(self) -> "pd.DataFrame":
        """A row per finished night and configuration. Unsolved runs are charged the limit."""
        import pandas as pd

        if recorded := current_session().recorded_plan():
            kept = pd.DataFrame(read_json(recorded.overnight("history")) or [], columns=_COLUMNS)
            return kept.astype({"clock": object}).fillna({"clock": "wall"})
        rows, accepted = [], [each["night"] for each in self._acceptances()]
        for night in nights(self.path):
            try:
                for *row, clock in _summary(night):
                    rows.append([night.name, *row, night.name in accepted, clock])
            except FolderError as error:
                warn(f"The history lacks {night.name}. {error}")
        return pd.DataFrame(rows, columns=_COLUMNS)

    def plot_history(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """The mean time and the number of solved instances, night by night.

        Args:
            ax: Where to draw, in place of a new figure. It is split into two panels.
            width: Of the new figure, in points.
        """
        return _plot_history(self.history(), ax, width)

    def __repr__(self) -> str:
        accepted = self.accepted.name if self.accepted else "none"
        return f"{counted(len(nights(self.path)), 'night')} in {self.path}; accepted: {accepted}"

    def _acceptances(self) -> list[dict[str, str]]:
        """In order; the last is the reference."""
        entries = read_json(self._log) if self._log.exists() else []
        if isinstance(entries, list) and all(
            isinstance(each, dict) and NIGHT.fullmatch(str(each.get("night"))) for each in entries
        ):
            return entries
        raise FolderError(f"{self._log} is damaged. Delete it, and run `abc-lab accept` again.")

    def _tonight(self) -> Path:
        today, folders = date.today().isoformat(), night_folders(self.path)
        for last in nights(self.path)[-1:]:
            with suppress(FolderError):  # One damaged night must not stop all later ones.
                if Experiment(Folder(last)).status().state in ("running", "stuck"):
                    return last
        todays = [folder for folder in folders if folder.name.startswith(today)]
        if not todays:
            return self.path / today
        last = todays[-1]
        accepted = [each["night"] for each in self._acceptances()]
        if last.name not in accepted and not _is_concluded(last):
            return last
        number = last.name.partition("_")[2] or 1
        return self.path / f"{today}_{int(number) + 1}"

    def _follow_up(
        self, results: "Results", reference: Any, by_acceptance: bool, outcome: Outcome
    ) -> list[Section]:
        """What a night adds to its outcome, once that is known and before it is mailed."""
        from abc_lab.bisection import bisect_night

        experiment, blame = experiment_of(results), []
        if outcome.alarm and (old := read_reference(reference, experiment.path)):
            blame = bisect_night(old, results, experiment, _alarming(results, outcome.changes))
        remarks = [] if blame else self._about_solver(experiment.path)
        if by_acceptance and WRONG not in outcome.found:  # which is no night to accept
            remarks += self._about_accepting(experiment.path, outcome.changes)
        titled = [("Bisection", blame, REGRESSION), ("Remarks", remarks, "")]
        return [Section.saying(t, "\n".join(said), kind) for t, said, kind in titled if said]

    def _about_solver(self, night: Path) -> list[str]:
        all_nights = nights(self.path)
        for previous in all_nights[: all_nights.index(night)][-1:]:
            with suppress(FolderError):
                now, then = _hashes(night), _hashes(previous)
                changed = [name for name, digest in now.items() if digest != then.get(name)]
                word, names = ("Changed", changed) if changed else ("Unchanged", list(now))
                return [f"{word} since {previous.name}: {listed(names)}."] if names else []
        return []

    def _about_accepting(self, night: Path, changes: "Changes | None") -> list[str]:
        command = f"abc-lab accept {shlex.quote(str(night))}"
        if self.accepted == night:
            return ["This night is accepted: later nights are compared with it."]
        if changes is None and is_demo(running_parameters()):
            return ["This is the template's example, so it is not accepted. Yours will be."]
        if changes is None:
            return [f"No night is accepted yet, so nothing was compared. To accept this: {command}"]
        if changes.frame.empty and changes.unmatched.empty:
            return []
        return [f"To compare later nights with this one: {command}"]


def _alarming(results: "Results", changes: "Changes | None") -> set[str]:
    """The configurations with a wrong answer or a regression."""
    flagged = set(results.answers.frame["configuration"])
    return flagged | (set() if changes is None else set(changes.frame["configuration"]))


def _is_fit(experiment: Experiment, results: "Results") -> bool:
    status = experiment.status()
    is_sound = status.state == "finished" and status.counts["ok"] > 0 and not results.answers.alarm
    return is_sound and not is_demo(running_parameters())


def _is_concluded(night: Path) -> bool:
    if not is_experiment(night):
        return False
    experiment = Experiment(Folder(night))
    is_finished = experiment.status().state == "finished"
    return is_finished and bool(stored_conclusion(experiment.submission))


def _hashes(night: Path) -> dict[str, str]:
    """Of the commits, the files that the commands name, and those that the runs loaded."""
    from abc_lab.results.folder_source import Joined

    submission, attempts = Experiment(Folder(night)).submission, Attempts(Folder(night))
    header, hashes = submission.header, dict[str, str]()
    for each in header.configurations:
        hashes |= {word: found["sha256"] for word, found in each.programs.items() if found}
        hashes |= each.inferred_files | each.files
    attempts.refresh()
    joined = Joined(submission, attempts, header.reading)
    for number, writer in enumerate(attempts.writers):
        places = {int(at) for at in joined.numbers("inputs")[joined.writer == number] if at >= 0}
        for *_, entries in stored_lists(submission.folder, writer.name, sorted(places)):
            hashes |= {e.path: e.digest for e in entries if e.kind in (OWN, COMMAND)}
    # A commit stands for the files of its checkout, whose folder is named after it.
    commits = {f"commit of {name}": each.commit for name, each in header.settings.revisions.items()}
    built = [path for path in hashes for commit in commits.values() if commit[:12] in path]
    return commits | {path: digest for path, digest in hashes.items() if path not in built}


def night_folders(series: Path) -> list[Path]:
    """The oldest first, with those in which nothing was submitted."""
    matches = filter(None, (NIGHT.fullmatch(path.name) for path in series.glob("*/")))
    return [series / m[0] for m in sorted(matches, key=lambda m: (m[1], int(m[2] or 1)))]


def nights(series: Path) -> list[Path]:
    return [folder for folder in night_folders(series) if is_experiment(folder)]


def _summary(night: Path) -> list[list[Any]]:
    """Nothing for an unfinished night, whose mean would be over other instances."""
    from abc_lab.result_set import runs_of

    folder = Folder(night)
    key = [_COLUMNS, folder.submission_numbers(), folder.attempt_files()]
    cached = read_json(folder.cache(_CACHE))
    if isinstance(cached, dict) and cached.get("key") == key:
        return cached["rows"]
    runs, rows = runs_of(Experiment(folder).snapshot()), []
    if not (runs.frame["status"] == "pending").any():
        by_instance = runs.frame.groupby(["configuration", "instance"], observed=True)
        terms = runs.timeout, runs.clock.removesuffix("_time")
        rows = [
            [name, len(each), float(each["solved"].sum()), each["time"].mean(), *terms]
            for name, each in by_instance[["solved", "time"]].mean().groupby(level=0, observed=True)
        ]
    folder.write_cache(_CACHE, [json.dumps({"key": key, "rows": rows}).encode()])
    return rows


def _plot_history(frame: "pd.DataFrame", ax: "Axes | None", width: float | None) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    from abc_lab.report.plots.canvas import canvas

    with canvas(ax, width, aspect=0.65) as drawn:
        if frame.empty:
            return drawn.message("No night has finished yet.")
        times, solved = drawn.axes, drawn.panel_below()
        position, names = frame["night"].factorize()
        frame = frame.assign(position=position)
        lines = _draw_lines(frame, times, solved)
        rules = [
            axes.axvline(at, color="0.8", linewidth=4, zorder=1)
            for at in frame.loc[frame["accepted"], "position"].unique()
            for axes in (times, solved)
        ]
        labels = drawn.names(lines) + (["accepted night"] if rules else [])
        drawn.legend([*lines.values(), *rules[:1]], labels)
        drawn.notes.append("Unsolved runs are charged the limit.")
        clocks = " or ".join(frame["clock"].unique()).replace("cpu", "CPU")
        times.set(ylabel=f"mean {clocks} time (s)", ylim=(0, frame["time"].max() * 1.12 or 1))
        solved.set(ylabel="solved", ylim=(0, frame["instances"].max() * 1.15))
        solved.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        step = 1 + (len(names) - 1) // max(int(drawn.room / _POINTS_PER_TICK), 2)
        ticks = range(len(names) - 1, -1, -step)
        solved.set_xticks(ticks, [names[at] for at in ticks], rotation=30, ha="right")
        solved.set_xlim(-0.5, len(names) - 0.5)
        return drawn.figure


def _draw_lines(frame: "pd.DataFrame", times: "Axes", solved: "Axes") -> dict[Any, Any]:
    """Gives a line of each configuration, for the legend."""
    from abc_lab.report.plots.canvas import series_style

    lines = {}
    for index, (name, rows) in enumerate(frame.groupby("configuration", sort=False)):
        style = series_style(index)
        style["markersize"] = 4 if frame["position"].max() < 60 else 1.5
        # The line breaks where the means are no longer of the same thing.
        terms = rows[["instances", "limit", "clock"]]
        for _, part in rows.groupby(terms.ne(terms.shift()).any(axis="columns").cumsum()):
            (lines[name],) = times.plot(part["position"], part["time"], **style)
            solved.plot(part["position"], part["solved"], **style)
    return lines
