"""The process that looks at a race while it runs, and tells the workers who has dropped out.

`backends.racing` starts it, on this machine or as a job.
"""

import os
import sys
import time
from importlib import import_module

from abc_lab.backends.protocol import backend_of
from abc_lab.errors import BackendError, FolderError
from abc_lab.experiment import Experiment
from abc_lab.runner import processes
from abc_lab.store.files import write_json
from abc_lab.store.folder import Folder

# A look is followed by a rest this many times its CPU time, to leave the cores to the solvers.
_REST_FACTOR = 25
_SHORTEST_REST, _LONGEST_REST = 0.1, 30


def coordinate(folder: Folder, work: int) -> None:
    experiment = Experiment(folder)
    first = experiment.submission.header
    if not first.race or first.work != work:  # queued for a folder that has been deleted since
        return
    backend = backend_of(experiment.submission)
    write_json(backend.paths.coordinator, processes.identity(os.getpid()))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # tells a submitter that we are ready
    active = True
    while active:
        header = experiment.submission.header
        if (header.experiment_id, header.work) != (first.experiment_id, work):
            return
        begun = time.process_time()
        try:
            os.utime(backend.paths.coordinator)
            backend.recover()
            active = backend.observe().active
            if experiment.judge_race().decided and active:
                backend.cancel()  # which takes the jobs that still wait out of the queue
            rest = _REST_FACTOR * (time.process_time() - begun)
        except (BackendError, FolderError) as trouble:  # such as an outage, or a full disk
            print(trouble, file=sys.stderr, flush=True)
            rest = _LONGEST_REST
        if active:
            time.sleep(min(max(rest, _SHORTEST_REST), _LONGEST_REST))


def main(root: str, work: str, detach: str = "") -> None:
    if detach and os.fork():
        return
    for module in ("analysis.race", "result_set", "results.folder_source"):
        import_module(f"abc_lab.{module}")
    coordinate(Folder.at(root), int(work))


if __name__ == "__main__":
    main(*sys.argv[1:])
