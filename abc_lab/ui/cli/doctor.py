"""abc-lab doctor"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict

import typer

from abc_lab import __version__
from abc_lab.errors import AbcLabError, MailError
from abc_lab.ui.cli.options import command
from abc_lab.wording import printable, silenced

if TYPE_CHECKING:
    from abc_lab.experiment import Experiment

OK, NOTE, FIX = "ok", "note", "FIX"
USUAL_SOLVERS = ("cadical", "kissat", "minisat", "picosat", "clasp", "clingo", "z3", "cvc5")

_LITTLE_SPACE = 1 << 30
# The names are in the instance, so that none is taken for a program to ship.
_PROBE = "for name in $(echo INST); do if type -P $name >/dev/null; then echo $name; fi; done"


class Finding(NamedTuple):
    verdict: str
    subject: str
    text: str


class Submitting(TypedDict, total=False):
    """The probe job's arguments of `Benchmark.submit`.

    Args:
        submit_options (JSON|FILE): For the probe job: a mapping, or an ABC req file.
        job_setup (TEXT): Shell lines that the probe job runs first.
        shared_filesystem: Probe without file transfer.
    """

    submit_options: str
    job_setup: str
    shared_filesystem: bool


@command
def doctor(
    folder: Path = Path(),
    *,
    solver: list[str] | None = None,
    mail: str | None = None,
    backend: Literal["htcondor", "slurm"] | None = None,
    wait: float = 120,
    submitting: Submitting,
) -> None:
    """Check the kernel, solvers, folder, mail and cluster, and say what to fix.

    Args:
        folder: Where experiments are to be stored.
        solver (PROGRAM): A program that must be there. May be repeated.
        mail (ADDRESS): Send a test mail to this address.
        backend: Check only this cluster.
        wait (SECONDS): For the probe job. 0 sends none.
    """

    def findings() -> Iterator[Finding]:
        yield _check_kernel()
        yield _check_runner()
        yield from _check_solvers(solver or [], is_loaded_later="job_setup" in submitting)
        yield _check_folder(folder)
        yield _check_mail(mail)
        yield from _check_clusters(backend, folder, solver or [], dict(submitting), wait)

    fine = True
    for finding in findings():
        text = printable(finding.text).replace("\n", "\n" + " " * 15)
        print(f"{finding.verdict:<6}{finding.subject:<9}{text}", flush=True)
        fine &= finding.verdict != FIX
    if not fine:
        raise typer.Exit(1)


def _check_kernel() -> Finding:
    """Whether the kernel that Jupyter starts for a template has this abc_lab."""
    from jupyter_client.kernelspec import NoSuchKernel, get_kernel_spec

    remedy = f"Run: {sys.executable} -m ipykernel install --user"
    try:
        named = get_kernel_spec("python3").argv[0]
        python = sys.executable if named in ("python", "python3") else named  # as Jupyter does
        asked = [python, "-c", "import ipykernel, abc_lab; print(abc_lab.__version__)"]
        said = subprocess.run(asked, cwd=os.sep, capture_output=True, text=True, timeout=120)
    except (NoSuchKernel, OSError, subprocess.TimeoutExpired) as error:
        return Finding(FIX, "kernel", f"Jupyter's kernel python3 cannot start: {error}. {remedy}")
    if said.stdout.split()[-1:] != [__version__]:
        lack = f"is {python}, which lacks abc_lab {__version__}"
        return Finding(FIX, "kernel", f"Jupyter's kernel python3 {lack}. {remedy}")
    return Finding(OK, "kernel", f"python3 is {python}, with abc_lab {__version__}")


def _check_runner() -> Finding:
    from abc_lab.benchmark import Benchmark

    if sys.platform != "linux":
        return Finding(NOTE, "runner", "Running needs Linux. Here you can open results.")
    try:
        with tempfile.TemporaryDirectory() as folder, silenced():
            experiment = Benchmark([1], combine="echo INST | cat", timeout=60).submit(folder)
            status = experiment.wait(progress=False)
    except (AbcLabError, OSError) as error:
        return Finding(FIX, "runner", str(error))
    if status.errors:
        cause = status.errors[0]["reason"]
        return Finding(FIX, "runner", f"A test run failed: {cause}. Put bash and cat on PATH.")
    cores = len(os.sched_getaffinity(0))
    return Finding(OK, "runner", f"a test run was measured; usable logical cores: {cores}")


def _check_solvers(wanted: list[str], is_loaded_later: bool) -> Iterator[Finding]:
    from abc_lab.definition.inputs import locate_program

    paths = {name: locate_program(name, os.getcwd()) for name in wanted or USUAL_SOLVERS}
    found = [name for name, path in paths.items() if path]
    if not wanted:
        none = "None of the usual ones is on PATH. Check yours with --solver PROGRAM."
        yield Finding(OK if found else NOTE, "solvers", ", ".join(found) or none)
    for name in wanted:
        if paths[name]:
            yield Finding(OK, "solvers", f"{name} is {os.path.abspath(paths[name] or name)}")
        elif is_loaded_later and "/" not in name:
            yield Finding(NOTE, "solvers", f"{name} is not on PATH here, so job_setup must load it")
        else:
            remedy = "Run chmod +x on it, and call it by its path" if os.path.isfile(name) else None
            remedy = remedy or "Install it, put its folder on PATH, or give its path"
            yield Finding(FIX, "solvers", f"{name} was not found on this machine. {remedy}.")


def _existing_part(folder: Path) -> Path:
    """The folder, or the one in which it would be made."""
    folder = Path(os.path.abspath(folder.expanduser()))
    return next(each for each in (folder, *folder.parents) if os.path.lexists(each))


def _check_folder(folder: Path) -> Finding:
    place, need = _existing_part(folder), "be written"
    try:
        with tempfile.TemporaryDirectory(prefix=".abc-lab-doctor-", dir=place) as trial:
            Path(trial, "first").write_bytes(b"abc_lab")
            need = "hold hard links, by which submissions are claimed"
            os.link(Path(trial, "first"), Path(trial, "second"))
    except OSError as error:
        text = f"{place} cannot {need}: {error.strerror}. Store experiments elsewhere."
        return Finding(FIX, "folder", text)
    free = shutil.disk_usage(place).free
    text = f"{place} is writable, with {free / 1024**3:,.1f} GiB free"
    if free < _LITTLE_SPACE:
        return Finding(NOTE, "folder", f"{text}. Free more, or lower `output_limit`.")
    return Finding(OK, "folder", text)


def _check_mail(address: str | None) -> Finding:
    from abc_lab.automation.mail import send_test_mail
    from abc_lab.automation.transport import mail_settings

    try:
        route = mail_settings()
        if address is None:
            return Finding(OK, "mail", f"{route}; --mail ADDRESS sends a test")
        send_test_mail(address)
    except MailError as error:
        return Finding(NOTE if address is None else FIX, "mail", str(error))
    return Finding(OK, "mail", f"a test mail to {address} was accepted: {route}")


def _check_clusters(
    wanted: str | None, folder: Path, solvers: list[str], given: dict[str, Any], seconds: float
) -> Iterator[Finding]:
    from abc_lab.backends.cluster import NoCluster, load_cluster
    from abc_lab.backends.protocol import CLUSTERS

    if sys.platform != "linux":
        return
    names, absent = [wanted] if wanted else CLUSTERS, []
    for name in names:
        try:
            site = load_cluster(name).describe()
        except NoCluster as error:
            if error.is_set_up:
                yield Finding(FIX, "pool", str(error))
            else:
                absent.append(str(error))
            continue
        yield Finding(OK, "pool", site.summary)
        if seconds > 0:
            by_name = [each for each in solvers if "/" not in each and shlex.quote(each) == each]
            try:
                yield from _probe(name, _existing_part(folder), by_name, given, seconds)
            except (AbcLabError, OSError) as error:
                yield Finding(FIX, "probe", str(error))
            site = load_cluster(name).describe()  # the probe may have learnt a CPU's name
        if kinds := site.processors:
            yield Finding(OK if len(kinds) == 1 else NOTE, "CPUs", "\n".join(kinds))
    if len(absent) == len(names) and (wanted or given):
        yield Finding(FIX, "pool", "\n".join(absent))
    elif len(absent) == len(names):
        yield Finding(NOTE, "pool", 'None is set up on this machine, so use backend="local".')


def _probe(
    backend: str, place: Path, solvers: list[str], given: dict[str, Any], seconds: float
) -> Iterator[Finding]:
    """Send one job, by the very path that an experiment's jobs take."""
    from abc_lab.benchmark import Benchmark

    folder, begun = tempfile.mkdtemp(prefix=".abc-lab-doctor-", dir=place), time.monotonic()
    experiment = None
    try:
        with silenced():
            names = " ".join(["bash", *(solvers or USUAL_SOLVERS)])
            benchmark = Benchmark([names], combine=_PROBE, timeout=30, group_by=None, name="probe")
            experiment = benchmark.submit(folder, backend, **given)
            experiment.wait(seconds, progress=False)
        yield from _read_probe(experiment, solvers, time.monotonic() - begun, backend == "htcondor")
    except TimeoutError:
        problems = experiment.status().problems if experiment else []
        late = f"The job did not end within {seconds:g} s. If the cluster is busy, raise --wait."
        yield Finding(FIX if problems else NOTE, "probe", "\n".join(problems or [late]))
    finally:
        if experiment:
            experiment.cancel()
        shutil.rmtree(folder, ignore_errors=True)


def _read_probe(
    experiment: "Experiment", solvers: list[str], seconds: float, can_ship: bool
) -> Iterator[Finding]:
    run = experiment.results(lambda run: {"found": run.stdout}).runs.iloc[0]
    if run["status"] != "ok":
        text = f"On {run['host']}, bash could not run a command. Use nodes or a container with it."
        yield Finding(FIX, "probe", text)
        return
    found = str(run["found"]).split()[1:]
    text = f"a job ran on {run['host']} ({run['cpu_model']}) and was back in {seconds:.0f} s"
    yield Finding(OK, "probe", text + (f"; that node has {', '.join(found)}" if found else ""))
    for name in (each for each in solvers if each not in found):
        lack = f"{name} is not installed on {run['host']}"
        if can_ship and (path := shutil.which(name)):
            remedy = f"List {os.path.abspath(path)} in `files` to be sure that it is shipped"
            yield Finding(NOTE, "probe", f"{lack}. {remedy}.")
        else:
            other = "give a container_image" if can_ship else "put it on a disk that nodes see"
            yield Finding(FIX, "probe", f"{lack}. Load it with --job-setup, or {other}.")
