"""The commands that act on one experiment, from `status` to `bisect` and `export`."""

import json
import sys
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Literal

import typer

from abc_lab.errors import UsageError
from abc_lab.store.folder import Folder, experiments_within, is_experiment
from abc_lab.ui.cli.options import Reading, command, confirm, read
from abc_lab.wording import counted, printable, say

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
        more = {"doubts": outcome.doubts, "stale": stale.remarks(folder)}
        print(json.dumps(stored | totals | judged | more, indent=2))
        return
    if outcome.word != now.state:  # Else the status says it all.
        colour = "red" if outcome.severity == "alarm" else "yellow"
        typer.secho(f"Outcome: {outcome.word}", fg=colour, bold=True)
        for reason in (each for each in outcome.reasons if each not in now.problems):
            print(printable(f"  {reason}"))
        now = replace(now, errors=[]) if ERRORS in outcome.found else now
    print(outcome.applied_to(now))
    for remark in stale.remarks(folder):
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
    from abc_lab.automation.nights import Nights, nights
    from abc_lab.store.folder import NIGHT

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


@command
def bisect(
    folder: Path,
    *,
    good: str,
    bad: str,
    configuration: str | None = None,
    output_dir: Path | None = None,
) -> None:
    """Find the first commit with a wrong answer, a crash, a slowdown or worse costs.

    Exits 3 if the bad revision is worse, and 0 if it is not.

    Args:
        folder: An experiment, whose instances, command, limits and backend are used.
        good (REV): A branch, tag or commit without the fault.
        bad (REV): A later one with it.
        configuration (NAME): The one whose repository is searched, if several differ.
        output_dir (FOLDER): For the bisection's own runs. Default: FOLDER/bisect
    """
    from abc_lab.bisection import bisect_experiment
    from abc_lab.experiment import Experiment

    experiment = Experiment.open(folder)
    found = bisect_experiment(experiment, (good, bad), configuration, output_dir)
    print(found)
    raise typer.Exit(3 if found.faults else 0)


@command
def reduce(folder: Path, instance: str, configuration: str, *, budget: str = "5m") -> None:
    """Shrink an instance on which a run crashes or is wrong, and print the small file's path.

    Args:
        folder: The experiment's output_dir.
        instance: Its name, as in runs.csv.
        configuration: The name of the one that fails.
        budget (TIME): When to stop, with the smallest instance so far.
    """
    from abc_lab.experiment import Experiment

    print(printable(str(Experiment.open(folder).reduce(instance, configuration, budget=budget))))


@command
def report(results: Path, file: Path | None = None, *, reading: Reading) -> None:
    """Write an interactive HTML report, which needs no server and no network.

    Args:
        results: An experiment, its archive, or a file of results.
        file: The file to write. Default: report.html
    """
    from abc_lab.store.saving import save_files

    save = read(results, reading).save_report
    if file:
        save(file)
    print(printable(str(file or save_files(Path(), "report", {"report.html": save})[0])))


@command
def export(
    folder: Path,
    archive: Path | None = None,
    *,
    artifact: bool = False,
    anonymous: bool = False,
    paper: Path | None = None,
    allow: list[str] | None = None,
    force: bool = False,
) -> None:
    """Pack an experiment, its report and its records into one archive.

    Args:
        folder: The experiment's output_dir.
        archive: The file to write. Default: the folder's name with .zip
        artifact: Add all that is needed to measure again elsewhere.
        anonymous: An artifact without names, hosts, paths and commits.
        paper (PATH): The artifact's paper. Default: the one saved from this experiment.
        allow (WORD): A word that may stay though it is also your login or host. Repeatable.
        force: Replace the file if it exists.
    """
    from abc_lab.automation.artifact import export_archive, export_artifact
    from abc_lab.experiment import Experiment
    from abc_lab.store.anonymity import Author
    from abc_lab.ui.notebook.templates import notebooks_naming

    place, artifact = Folder.at(folder), artifact or anonymous
    only_records = not is_experiment(folder) and any(place.root.glob("records/*Z.ipynb"))
    if not (is_experiment(folder) or only_records) and (inner := experiments_within(folder)):
        raise UsageError(
            f"{folder} holds {counted(len(inner), 'experiment')}. Name one, such as {inner[-1]}."
        )
    status = None if only_records and not artifact else Experiment(place).status()
    target = (archive or Path()).expanduser()
    if target.is_dir():
        target /= f"{'artifact' if anonymous else place.root.name}.zip"
    elif target.suffix != ".zip":
        target = target.with_name(f"{target.name}.zip")
    if target.exists() and not force:
        raise UsageError(f"{target} exists already. Give another name, or --force to replace it.")
    if artifact:
        experiment = Experiment(place)
        submission = experiment.submission
        workdir = Path(submission.settings_here().workdir)
        notebooks = notebooks_naming(place.root, workdir, submission.header.experiment_id)
        author = Author(place, allow or ()) if anonymous else None
        export_artifact(experiment, target, notebooks, paper, author)
    else:
        export_archive(place, target)
    print(printable(str(target)))
    runs = f"{counted(status.done, 'run')} with their output" if status else "the records"
    say(f"Packed {runs}: {target.stat().st_size / 2**20:,.1f} MiB.")
    if status and status.pending:
        say(f"{status.pending:,} of {status.total:,} runs are pending, and stay so in the archive.")


@command
def reproduce(
    artifact: Path,
    *,
    budget: str | None = None,
    output_dir: Path | None = None,
    workers: int | None = None,
    yes: bool = False,
) -> None:
    """Measure an artifact again, and check each of its claims. Exits 3 if one is contradicted.

    Args:
        artifact: Its zip file, or the folder that it was unpacked to.
        budget (TIME): How long to measure, such as 5m. Default: measure everything.
        output_dir (FOLDER): A new folder for the runs. Default: reproduced
        workers (N): Runs at a time. Default: one for each core.
        yes (--yes -y): On a terminal, run the author's programs without asking first.
    """
    from abc_lab.automation.reproducing import Reproduction, opened_artifact
    from abc_lab.definition import values

    seconds = values.optional(values.seconds, "budget", budget)
    names = (Path(f"reproduced-{n}" if n > 1 else "reproduced") for n in count(1))
    folder = output_dir or next(each for each in names if not each.exists())
    if folder.exists() and any(folder.glob("*")):
        raise UsageError(f"{folder} is not empty. Give a new --output-dir.")
    with opened_artifact(artifact.expanduser(), folder.parent) as top:
        reproduction = Reproduction(
            top, folder, seconds, values.optional(values.count, "workers", workers)
        )
        say(str(reproduction.plan()))
        if sys.stdin.isatty() and not yes:
            confirm("Go on?")
        verdicts, is_contradicted = reproduction.measure()
    print(verdicts)
    raise typer.Exit(3 if is_contradicted else 0)
