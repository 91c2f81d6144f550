import glob
import os
from pathlib import Path

import pytest

from abc_lab import AbcLabWarning, Benchmark
from abc_lab.definition.instances import find
from abc_lab.errors import DefinitionError
from tests.running import instance_names as names


@pytest.fixture(autouse=True)
def library(workdir):
    for name in (
        "2024/a.cnf",
        "2024/deep/b.cnf",
        "2024/.c.cnf",
        ".old/d.cnf",
        "e.cnf",
        "[x]/f.cnf",
    ):
        Path("lib", name).parent.mkdir(parents=True, exist_ok=True)
        Path("lib", name).write_text(name)


@pytest.mark.parametrize(
    "pattern",
    [
        "**/*.cnf",
        "lib/*/*",
        "lib/*/.*",
        "lib/.*/*",
        "*/*/",
        "l?b/**/deep/*",
        "lib/../lib/[e]*",
        "no/*",
    ],
)
def test_without_links_it_is_the_usual_glob(pattern, workdir):
    for each in (pattern, f"{workdir}/{pattern}"):
        assert sorted(find(each, str(workdir))) == sorted(glob.glob(each, recursive=True))


@pytest.mark.parametrize("pattern", ["lib/**/*.cnf", "lib/**", "lib/*/*.cnf"])
def test_a_folder_that_links_lead_to_counts_once(pattern):
    before = names(pattern)
    for link, target in {"1st": "2024", "latest": "2024", "2024/deep/up": "..", "x": "x"}.items():
        Path("lib", link).symlink_to(target)
    if "**" in pattern:
        Path("lib/all").symlink_to(".")
    assert [name for name in names(pattern) if name != "lib/x"] == before


def test_a_warning_points_at_the_users_line(workdir):
    Path("a.cnf").touch()
    Path("b.cnf").symlink_to("a.cnf")
    with pytest.warns(AbcLabWarning) as caught:
        Benchmark("*.cnf", "cat")
    assert caught[0].filename == __file__


def test_a_link_to_a_folder_elsewhere_is_followed():
    Path("view").mkdir()
    Path("view/year").symlink_to("../lib/2024")
    assert names("view/**/*.cnf") == ["view/year/a.cnf", "view/year/deep/b.cnf"]


def test_a_link_to_another_match_is_reported():
    Path("lib/same.cnf").symlink_to("e.cnf")
    with pytest.warns(AbcLabWarning, match="'lib/same.cnf' links to another match"):
        names("lib/*.cnf")


def test_a_pipe_is_left_out_of_a_glob_and_refused_by_name():
    os.mkfifo("lib/pipe.cnf")
    with pytest.warns(AbcLabWarning, match="'lib/pipe.cnf' is a pipe"):
        assert names("lib/*.cnf") == ["lib/e.cnf"]
    with pytest.raises(DefinitionError, match="it is a pipe"):
        Benchmark(["lib/pipe.cnf"], "cat").submit()


def test_an_unreadable_folder_is_reported(without_privileges):
    Path("lib/2024/deep").chmod(0)
    said = without_privileges("Benchmark('lib/**/*.cnf', 'cat', files='lib').try_run()")
    Path("lib/2024/deep").chmod(0o700)
    assert "'lib/2024/deep' cannot be read" in said
    assert "deep cannot be read, so a change in it repeats nothing" in said
