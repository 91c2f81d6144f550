"""Shows an experiment's progress in a notebook."""

import asyncio

from abc_lab.api.experiment import Experiment
from abc_lab.api.waiting import ProgressLines


async def watch(experiment: Experiment) -> None:
    show = ProgressLines()
    while (status := experiment._attend()).state == "running":
        show(status)
        await asyncio.sleep(0.2)
    show(status)
    experiment._conclude(status)
