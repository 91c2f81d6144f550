"""A night that regresses names the commit in its mail."""

import re
import shutil
import zipfile
from pathlib import Path

import pytest

from abc_lab import Nights
from tests.bisection.solvers import benchmark, commit, faults, formulas, repository
from tests.overnight.conftest import home, smtp, start_server  # noqa: F401
from tests.overnight.support import ME, body
from tests.running import succeeding


@pytest.fixture
def night(workdir, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))

    def run(before_finishing=lambda: None):
        nights = Nights("nightly")
        experiment = nights.submit(benchmark(timeout=10))
        experiment.wait(progress=False)
        before_finishing()
        return nights.finish(experiment.results(), notify=ME)

    return run


@pytest.mark.parametrize("day", ["Day", "Tidy up, day"])
def test_the_mail_names_the_commit_with_the_wrong_answer(night, smtp, day):  # noqa: F811
    formulas(sizes=(0.3, 0.01))
    repository(1, lambda n: {})
    night()
    commits = [commit(f"{day} {n}", faults(wrong=int(n >= 3))) for n in range(6)]
    assert night().outcome == "regression"
    assert f'Commit {commits[3][:10]} ("{day} 3") gives a wrong answer' in body(smtp.mails[1])
    assert "To see it: ./run.sh" in body(smtp.mails[1])

    succeeding("export", max(Path("nightly").glob("2*/")), "blind.zip", "--anonymous")
    with zipfile.ZipFile("blind.zip") as archive:
        packed = b"".join(map(archive.read, archive.namelist()))
    assert b"gives a wrong answer" in packed
    assert commits[3][:7].encode() not in packed and f"{day} 3".encode() not in packed


def test_a_short_night_names_the_range_that_is_left(night, smtp):  # noqa: F811
    formulas(sizes=(0.2,))
    repository(1, lambda n: {})
    night()
    for n in range(20):
        commit(f"Day {n}", faults(slower=1 + 2 * (n >= 3)))
    assert night().outcome == "regression"
    assert re.search(
        r"(?s)time\sfor\sbisection\sran\sout.*abc-lab\sbisect.*/bisect-whole", body(smtp.mails[1])
    )


def test_a_failure_to_bisect_does_not_cost_the_alarm(night, smtp):  # noqa: F811
    formulas(sizes=(0, 0))
    repository(1, lambda n: {})
    night()
    commit("Mistake", faults(wrong=1))
    assert night(lambda: shutil.rmtree("solver")).exit_code == 3
    assert "were not bisected" in body(smtp.mails[1])
