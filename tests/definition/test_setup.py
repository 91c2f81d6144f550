"""`setup` and builds belong to the experiment."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from abc_lab import Benchmark, Experiment
from abc_lab.errors import FolderError, SetupError
from tests.running import eventually, processes_in

pytestmark = pytest.mark.usefixtures("workdir")

# Its child leaves the process group, as a build's daemon would.
ENDLESS = "setsid sleep 600 & echo $! > pid.new; mv pid.new pid; wait"


def build_lives():
    return int(Path("pid").read_text()) in processes_in(".")


@pytest.mark.parametrize("has_run_before", [False, True])
def test_cancel_ends_the_setup_and_starts_no_run(has_run_before):
    if has_run_before:
        Benchmark(["old"], "true").submit().wait(progress=False)
    with ThreadPoolExecutor() as pool:
        submitted = pool.submit(Benchmark([1], "touch", setup=ENDLESS).submit)
        eventually(Path("pid").exists)
        experiment = Experiment.open("results")
        status = experiment.status()
        assert (status.state, status.summary) == ("running", "results: running its setup")
        assert experiment.cancel().state == ("finished" if has_run_before else "cancelled")
        with pytest.raises(SetupError, match="cancelled during its setup"):
            submitted.result()
    assert not build_lives()
    assert not Path("1").exists()
    assert Benchmark([1], "touch", setup="true").submit().wait(progress=False).state == "finished"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_build_ends_with_its_submitter(number):
    code = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"from abc_lab import Benchmark; Benchmark([1], 'echo', setup={ENDLESS!r}).submit()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as submitter:
        eventually(Path("pid").exists)
        submitter.send_signal(number)
    eventually(lambda: not build_lives())
    with pytest.raises(FolderError, match="its setup failed or was cancelled"):
        Experiment.open("results")
    assert Benchmark([1], "echo", setup="true").submit().wait(progress=False).state == "finished"


def test_of_two_submitters_one_builds_and_the_other_attaches(capsys):
    def submit():
        setup = "echo >> builds; until test -d go; do sleep 0.02; done"
        command = "until test -d end; do sleep 0.02; done; echo INST"
        return Benchmark([1], combine=command, setup=setup).submit()

    with ThreadPoolExecutor() as pool:
        both = [pool.submit(submit) for _ in range(2)]
        try:
            eventually(lambda: "Waiting for the setup" in capsys.readouterr().err)
        finally:
            Path("go").mkdir()
        experiments = [each.result() for each in both]
    Path("end").mkdir()
    assert experiments[1].wait(progress=False).counts["ok"] == 1
    assert Path("builds").read_text() == "\n"


def test_setup_has_a_time_limit():
    with pytest.raises(SetupError, match="longer than setup_timeout, 2 s"):
        Benchmark([1], "echo", setup=ENDLESS, setup_timeout="2s").submit()
    assert not Path("pid").exists() or not build_lives()


def test_a_renamed_folder_is_not_blamed_on_killed_processes():
    experiment = Benchmark([1], "echo").submit()
    experiment.wait(progress=False)
    Path("results").rename("elsewhere")
    with pytest.raises(FolderError, match="renamed, moved or deleted"):
        experiment.wait()


def test_a_read_only_folder_is_not_blamed_on_killed_processes(without_privileges):
    experiment = Benchmark([600], "sleep").submit()
    experiment.cancel()
    Path("results/work/000001/cancel").unlink()
    Path("results/attempts").chmod(0o500)
    said = without_privileges("Experiment.open('results').wait()")
    assert "attempts is read-only" in said
    assert "killed" not in said
