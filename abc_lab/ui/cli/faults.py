"""The commands that lead from an alarm to a bug report: bisect and reduce."""

from pathlib import Path

import typer

from abc_lab.ui.cli.options import command
from abc_lab.wording import printable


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
