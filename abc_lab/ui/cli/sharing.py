"""The commands by which results reach others: report, export and reproduce."""

import sys
from itertools import count
from pathlib import Path

import typer

from abc_lab.errors import AbcLabError, UsageError
from abc_lab.store.folder import Folder, experiments_within, is_experiment
from abc_lab.ui.cli.options import ReadingFlags, command
from abc_lab.wording import counted, printable, say


@command
def report(results: Path, file: Path | None = None, *, reading: ReadingFlags) -> None:
    """Write an interactive HTML report, which needs no server and no network.

    Args:
        results: An experiment, its archive, or a file of results.
        file: The file to write. Default: report.html
    """
    from abc_lab.store.saving import save_files

    save = reading.read(results).save_report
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
    from abc_lab.automation.exporting import export_archive, export_artifact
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
        header = experiment.submission.header
        notebooks = notebooks_naming(
            place.root, Path(header.settings.workdir), header.experiment_id
        )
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
        if sys.stdin.isatty() and not yes and not typer.confirm("Go on?", err=True):
            raise AbcLabError("Nothing was run.")
        verdicts, is_contradicted = reproduction.measure()
    print(verdicts)
    raise typer.Exit(3 if is_contradicted else 0)
