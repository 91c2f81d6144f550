"""The commands that act on one experiment folder, such as status, cancel and export."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Literal

import typer

from abc_lab.store.folder import Folder
from abc_lab.ui.cli.options import command
from abc_lab.wording import printable, say

# Above this, looking at runs that are still under way would disturb them, and take seconds.
_MOST_RUNS_JUDGED_MIDWAY = 100_000


@command
def status(
    folder: Path, *, wait: bool = False, as_json: bool = False, save_tables: bool = False
) -> None:
    """Show an experiment's progress, outcome, errors and problems.

    Args:
        folder: The experiment's output_dir.
        wait: Show progress until the end.
        as_json (--json): Print JSON.
        save_tables: Bring the folder's table files up to date.
    """
    from abc_lab.automation.origin import staleness
    from abc_lab.automation.outcome import assess, known_outcome
    from abc_lab.experiment import Experiment
    from abc_lab.overview import Overview

    experiment = Experiment(Folder.at(folder))
    now = experiment.wait(None, progress=True) if wait else experiment.status()
    if save_tables:
        experiment.snapshot().save()
    is_busy = now.state == "running" and now.done > _MOST_RUNS_JUDGED_MIDWAY
    outcome = (known_outcome if is_busy else assess)(experiment, now)
    stale = staleness(experiment, now)
    if as_json:
        running = [run._asdict() for run in now.running]
        totals = {"counts": now.counts, "total": now.total, "running": running}
        judged = {"outcome": outcome.word, "severity": outcome.severity, "reasons": outcome.reasons}
        stored = {name: each for name, each in asdict(now).items() if not name.startswith("_")}
        print(
            json.dumps(
                stored | totals | judged | {"doubts": outcome.doubts, "stale": stale.remarks},
                indent=2,
            )
        )
        return
    print(outcome.applied_to(now))
    if outcome.outcomes:
        colour = {"alarm": "red", "warning": "yellow", "ok": "green"}.get(outcome.severity)
        typer.secho(f"Outcome: {outcome.word}", fg=colour, bold=True)
    lists = {"Reasons": outcome.reasons if outcome.outcomes else [], "Stale": stale.remarks}
    if facts := {name: "\n".join(lines) for name, lines in lists.items() if lines}:
        print(Overview("", facts).to_text().lstrip("\n"))


@command
def cancel(folder: Path) -> None:
    """Stop an experiment's runs, and keep what is measured.

    Args:
        folder: The experiment's output_dir.
    """
    from abc_lab.experiment import Experiment

    print(printable(Experiment.open(folder).cancel().summary))


@command
def retry(
    folder: Path, kind: Literal["error", "timeout", "memout", "disturbed"], *, wait: bool = False
) -> None:
    """Repeat an experiment's runs of one kind. Their earlier attempts are kept, but do not count.

    Args:
        folder: The experiment's output_dir.
        kind: A status, or the runs that the machine disturbed.
        wait: Show progress until the end.
    """
    from abc_lab.experiment import Experiment

    experiment = Experiment.open(folder).retry(kind)
    if wait:
        experiment.wait()


@command
def accept(folder: Path, *, force: bool = False) -> None:
    """Make a night the one that later nights are compared with.

    Args:
        folder: A night's folder, or the nightly output_dir for its latest.
        force: Even with a wrong answer.
    """
    from abc_lab.automation.nights import NIGHT, accept_night, nights

    path = Folder.at(folder).root
    if NIGHT.fullmatch(path.name) and not nights(path):
        night = accept_night(path.parent, path.name, force=force)
    else:
        night = accept_night(path, force=force)
    print(f"Accepted {night.name}. Later nights are compared with {night}.")


@command
def record(notebook: Path, *, output_dir: Path | None = None) -> None:
    """Keep a notebook that was run by hand, and its HTML, as a record.

    Args:
        notebook: A notebook that was run and saved.
        output_dir: The folder to keep the record in. Default: the one that it submitted to.
    """
    from abc_lab.automation.by_hand import record_saved_notebook

    made = record_saved_notebook(notebook.expanduser(), output_dir)
    print(printable(f"{made.notebook}\n{made.html}"))
    if made.failed:
        say("A cell failed or did not run, and the record says so.")
