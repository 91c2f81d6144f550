"""The commands that act on one experiment folder, such as status, cancel and export."""

import json
from dataclasses import asdict, replace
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
    from abc_lab.automation.outcome import ERRORS, assess, known_outcome
    from abc_lab.experiment import Experiment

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
        judged |= {"doubts": outcome.doubts, "stale": stale.remarks}
        print(json.dumps(stored | totals | judged, indent=2))
        return
    if outcome.word != now.state:  # Else the status says it all.
        colour = "red" if outcome.severity == "alarm" else "yellow"
        typer.secho(f"Outcome: {outcome.word}", fg=colour, bold=True)
        for reason in (each for each in outcome.reasons if each not in now.problems):
            print(printable(f"  {reason}"))
        now = replace(now, errors=[]) if ERRORS in outcome.found else now
    print(outcome.applied_to(now))
    for remark in stale.remarks:
        print(printable(f"Stale: {remark}"))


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
    from abc_lab.automation.nights import NIGHT, Nights, nights

    path = Folder.at(folder).root
    is_night = NIGHT.fullmatch(path.name) and not nights(path)
    series = Nights(path.parent if is_night else path)
    series.accept(path.name if is_night else None, force=force)
    print(f"Later nights are compared with {series.accepted}.")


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
