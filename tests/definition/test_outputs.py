"""Files that runs write."""

import warnings
from pathlib import Path

import pytest

from abc_lab import AbcLabWarning, Benchmark
from abc_lab.errors import DefinitionError

pytestmark = pytest.mark.usefixtures("workdir")


def test_verify_gets_the_configuration_as_one_word():
    verify = f"printf '[%s]' CONF >> {Path('seen').absolute()}"
    Benchmark([1], ["echo a", "echo  'b'"], verify=verify).submit(workers=1).wait(progress=False)
    assert Path("seen").read_text() == "[echo a][echo  'b']"


def test_the_new_arguments_as_text_reach_the_folder_and_say_what_they_repeat(capsys):
    Benchmark([1], "echo", warmup="None", grace="None", keep="None").submit().wait(progress=False)
    Benchmark([1], "echo", clock="CPU", maximize="yes", answers="none").submit()
    assert "Nothing to run" in capsys.readouterr().err
    more = {"keep": "a;*.b", "warmup": "2", "grace": "0", "terminal": "true", "clock": "cpu"}
    experiment = Benchmark([1], "echo", **more).submit()
    experiment.wait(progress=False)
    assert (
        "private_dir and keep and warmup and grace and terminal changed" in capsys.readouterr().err
    )
    header = experiment.submission.header
    settings = header.settings
    assert (settings.keep, settings.warmup, settings.grace) == (["a", "*.b"], 2, 0)
    assert (settings.private_dir, settings.terminal, header.reading.clock) == (True, True, "cpu")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"keep": "../plan"}, "outside the run's own directory"),
        ({"clock": "user"}, "Valid: wall, cpu"),
        ({"warmup": -1}, "0 or more"),
        ({"timeout": 10**400}, "timeout is too large"),
        ({"cpu_timeout": 10**5000}, "cpu_timeout is too large"),
        ({"repetitions": 10**5000}, "repetitions is too large"),
    ],
)
def test_mistakes(more, message):
    with pytest.raises(DefinitionError, match=message):
        Benchmark([1], "echo", **more)


def test_a_cpu_limit_under_the_wall_clock_points_to_the_other_clock():
    with pytest.warns(AbcLabWarning, match="charged timeout, 300 s.*clock='cpu'"):
        Benchmark([1], "echo", timeout=300, cpu_timeout=1)
    with warnings.catch_warnings(action="error"):
        Benchmark([1], "echo", cpu_timeout=1, clock="cpu")
