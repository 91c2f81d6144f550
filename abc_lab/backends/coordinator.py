"""The process that looks at a race while it runs, and tells the workers who has dropped out."""

import os
import subprocess
import sys
import time
from importlib import import_module

from abc_lab.backends.protocol import CLUSTERS, load_backend, load_cluster
from abc_lab.definition.inputs import command_environment
from abc_lab.errors import BackendError, FolderError
from abc_lab.experiment import Experiment
from abc_lab.runner import processes
from abc_lab.store.files import write_json, writing
from abc_lab.store.folder import Folder
from abc_lab.store.submissions import Submission

# A look is followed by a rest this many times its CPU time, to leave the cores to the solvers.
_REST_FACTOR = 25
_SHORTEST_REST, _LONGEST_REST = 0.1, 30


def start_coordinator(submission: Submission) -> None:
    header, folder = submission.header, submission.folder
    arguments = [sys.executable, "-P", "-m", __name__, str(folder.root), str(header.work)]
    home = folder.work(header.work)
    log = folder.coordinator(header.work).with_suffix(".log")
    if header.backend in CLUSTERS:
        load_cluster(header.backend).start_beside(submission, arguments)
        return
    with writing(log), log.open("ab") as output:
        subprocess.run(
            [*arguments, "--detach"],
            cwd=home,
            env=command_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,  # closed when it is ready, lest the runs get far ahead of it
            stderr=output,
            start_new_session=True,
        )


def coordinate(folder: Folder, work: int) -> None:
    experiment = Experiment(folder)
    first = experiment.submission.header
    if not first.race:  # this job was queued for a folder that has been deleted since
        return
    backend = load_backend(first.backend)
    write_json(folder.coordinator(work), processes.identity(os.getpid()))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # tells a submitter that we are ready
    active = True
    while active:
        submission = experiment.submission
        if (submission.header.experiment_id, submission.header.work) != (first.experiment_id, work):
            return
        begun = time.process_time()
        try:
            os.utime(folder.coordinator(work))
            backend.tend(submission)
            active = backend.observe(submission).active
            if experiment.judge_race().decided and active:
                backend.cancel(submission)  # which takes the jobs that still wait out of the queue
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
