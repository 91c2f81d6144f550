"""abc-lab status"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer


def status(
    folder: Annotated[Path, typer.Argument(help="The experiment's output_dir.")],
    wait: Annotated[bool, typer.Option("--wait", help="Show progress until the end.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show an experiment's progress, errors and problems."""
    from abc_lab.api.experiment import Experiment

    experiment = Experiment.open(folder)
    now = experiment.wait() if wait else experiment.status()
    if as_json:
        running = [run._asdict() for run in now.running]
        totals = {"counts": now.counts, "total": now.total, "running": running}
        print(json.dumps(asdict(now) | totals, indent=2))
    else:
        print(now)
