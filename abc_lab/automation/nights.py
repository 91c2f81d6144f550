"""Nights: one benchmark, measured afresh each night and compared with the last accepted one."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from abc_lab.automation.finishing import (
    Outcome,
    Rule,
    announce,
    conclude,
    experiment_of,
    is_concluded,
    running_parameters,
)
from abc_lab.automation.link import current_link
from abc_lab.benchmark import Benchmark, renamed
from abc_lab.cells import is_demo
from abc_lab.definition.values import is_unset, label
from abc_lab.errors import DefinitionError, FolderError, UsageError, unknown_name
from abc_lab.experiment import Experiment
from abc_lab.session import current_session
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import Folder, is_experiment
from abc_lab.wording import counted

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from abc_lab.analysis.changes import Changes
    from abc_lab.result_set import Results

# A second night on one date is 2030-01-31_2.
NIGHT = re.compile(r"(\d{4}-\d\d-\d\d)(?:_([1-9]\d{0,5}))?", re.ASCII)


class Nights:
    """One benchmark, measured afresh each night and compared with the last accepted one.

    Args:
        output_dir: The folder that gets a dated experiment folder for each night.
    """

    def __init__(self, output_dir: str | os.PathLike[str]) -> None:
        if is_unset(output_dir):
            raise DefinitionError("output_dir is empty. Name a folder for the nights.")
        self.path = Folder.at(str(output_dir)).root

    @property
    def accepted(self) -> Path | None:
        """The folder of the night that later ones are compared with."""
        return next((self.path / name for name in accepted_nights(self.path)[::-1]), None)

    def accept(self, night: str | None = None, *, force: bool = False) -> None:
        """Make a night the one that later nights are compared with.

        Args:
            night: Its folder's name, such as "2030-01-31"; by default the latest.
            force: Whether to accept it even with a wrong answer.
        """
        if not current_session().read_only:
            accept_night(self.path, night, force=force)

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
        if (link := current_link()) and not link.submitted:
            link.claim(self.path)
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

    def finish(
        self,
        results: "Results",
        *,
        notify: str | Sequence[str] | None = None,
        reference: "Results | str | os.PathLike[str] | None" = None,
        min_percent: float = 10,
        min_seconds: float = 5,
        min_cost_percent: float = 5,
        rule: Rule = None,
    ) -> Outcome:
        """Like `finish`. The first night that is fit to be a reference is accepted.

        Args:
            results: Those of a night.
            notify: Mail addresses: one, a list, or a text with commas.
            reference: What to compare with in place of the accepted night.
            min_percent: The least change in time that counts, in percent.
            min_seconds: The least change in time that counts, in seconds.
            min_cost_percent: The least change in cost that counts, in percent.
            rule: In place of the two on time: a function of the old and the new time, or a script.
        """
        if current_session().read_only:
            return conclude(results)
        from abc_lab.automation.history import keep_history

        experiment = experiment_of(results)
        night = experiment.folder.root
        if night not in nights(self.path):
            raise UsageError(f"{night} is no night of {self.path}. Submit with nights.submit.")
        by_acceptance = is_unset(reference)
        if by_acceptance:
            if (
                not self.accepted
                and _is_fit(experiment, results)
                and not is_demo(running_parameters())
            ):
                self.accept(night.name)
            reference = None if self.accepted == night else self.accepted
        keep_history(night, self.history())

        def remarks(changes: "Changes | None") -> list[str]:
            about_solver = self._about_solver(night)
            return about_solver + (self._about_accepting(night, changes) if by_acceptance else [])

        return conclude(
            results,
            notify=notify,
            reference=reference,
            remarks=remarks,
            mail_home=self.path,
            min_percent=min_percent,
            min_seconds=min_seconds,
            min_cost_percent=min_cost_percent,
            rule=rule,
        )

    def history(self) -> "pd.DataFrame":
        """A row per finished night and configuration. Unsolved runs are charged the limit."""
        from abc_lab.automation.history import history, kept_history

        if recorded := current_session().recorded_plan():
            return kept_history(recorded.root)
        return history(nights(self.path), accepted_nights(self.path))

    def plot_history(self, *, ax: "Axes | None" = None, width: float | None = None) -> "Figure":
        """The mean time and the number of solved instances, night by night.

        Args:
            ax: Where to draw, in place of a new figure. It is split into two panels.
            width: Of the new figure, in points.
        """
        from abc_lab.automation.history import plot_history

        return plot_history(self.history(), ax, width)

    def __repr__(self) -> str:
        accepted = self.accepted.name if self.accepted else "none"
        return f"{counted(len(nights(self.path)), 'night')} in {self.path}; accepted: {accepted}"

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
        if not is_experiment(last) or not (
            last.name in accepted_nights(self.path) or is_concluded(Experiment(Folder(last)))
        ):
            return last
        number = last.name.partition("_")[2] or 1
        return self.path / f"{today}_{int(number) + 1}"

    def _about_solver(self, night: Path) -> list[str]:
        all_nights = nights(self.path)
        for previous in all_nights[: all_nights.index(night)][-1:]:
            try:
                now, then = _hashes(night), _hashes(previous)
            except FolderError:
                break
            if changed := [name for name, digest in now.items() if digest != then.get(name)]:
                return [f"Changed since {previous.name}: {', '.join(changed[:20])}."]
            if now:
                return [
                    f"The solver has not changed since {previous.name}: the hash is the same for "
                    f"{', '.join(list(now)[:20])}."
                ]
        return []

    def _about_accepting(self, night: Path, changes: "Changes | None") -> list[str]:
        command = f"abc-lab accept {shlex.quote(str(night))}"
        if self.accepted == night:
            return ["This night is accepted: later nights are compared with it."]
        if changes is None and is_demo(running_parameters()):
            return [
                "This is the template's example, so it is not accepted. Your first night will be."
            ]
        if changes is None:
            return [f"No night is accepted yet, so nothing was compared. To accept this: {command}"]
        if changes.frame.empty and changes.unmatched.empty:
            return []
        return [f"To compare later nights with this one: {command}"]


def _is_fit(experiment: Experiment, results: "Results") -> bool:
    status = experiment.status()
    return status.state == "finished" and bool(status.counts["ok"]) and not results.answers.alarm


def _hashes(night: Path) -> dict[str, str]:
    """Of the programs, and of the scripts and other files that the commands read."""
    hashes: dict[str, str] = {}
    for each in Experiment(Folder(night)).submission.header.configurations:
        hashes |= {word: found["sha256"] for word, found in each.programs.items() if found}
        hashes |= each.inferred_files | each.files
    return hashes


def night_folders(series: Path) -> list[Path]:
    """The oldest first, with those in which nothing was submitted."""
    matches = filter(None, (NIGHT.fullmatch(path.name) for path in series.glob("*/")))
    return [series / m[0] for m in sorted(matches, key=lambda m: (m[1], int(m[2] or 1)))]


def nights(series: Path) -> list[Path]:
    return [folder for folder in night_folders(series) if is_experiment(folder)]


def accepted_nights(series: Path) -> list[str]:
    """In the order of their acceptance; the last is the reference."""
    return [entry["night"] for entry in _entries(series)]


def accept_night(series: Path, night: str | None = None, *, force: bool = False) -> Path:
    """Make a night the reference, by default the latest."""
    names = [folder.name for folder in nights(series)]
    if not names:
        raise UsageError(f"{series} holds no night. Give the output_dir of a nightly notebook.")
    night = night or names[-1]
    if night not in names:
        raise UsageError(unknown_name("night", night, names[::-1]))
    experiment = Experiment(Folder(series / night))
    if (status := experiment.status()).state != "finished":
        raise UsageError(f"{status.summary}. Only a finished night can be accepted; name one.")
    if not force and (answers := experiment.snapshot().answers).alarm:
        raise UsageError(
            f"The night {night} has a wrong or disputed answer. Mend the solver, or accept it "
            f"with --force.\n{answers}"
        )
    if accepted_nights(series)[-1:] != [night]:
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        write_json(_path(series), [*_entries(series), {"night": night, "accepted": now}])
    return series / night


def _entries(series: Path) -> list[dict[str, str]]:
    path = _path(series)
    entries = read_json(path) if path.exists() else []
    if isinstance(entries, list) and all(
        isinstance(entry, dict) and NIGHT.fullmatch(str(entry.get("night"))) for entry in entries
    ):
        return entries
    raise FolderError(f"{path} is damaged. Delete it, and run `abc-lab accept` again.")


def _path(series: Path) -> Path:
    return Folder(series).inside("accepted.json")
