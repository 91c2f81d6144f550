"""Repositories as real sites have them, and builds that follow what they read."""

import shutil
from pathlib import Path

import pytest

from abc_lab import Configuration
from abc_lab.errors import SetupError
from tests.bisection.solvers import commit, git
from tests.running import run, script
from tests.support import need


@pytest.fixture(autouse=True)
def upstream(workdir, monkeypatch):
    """The repository `solver`, whose file `data` says "old" at the tag v1 and "new" on main."""
    need("git")
    monkeypatch.setenv("XDG_CACHE_HOME", str(workdir / "cache"))
    git("init", "-b", "main", "solver", repository=".")
    git("config", "uploadpack.allowFilter", "true")
    commit("One", {"data": "old"})
    git("tag", "v1")
    commit("Two", {"data": "new"})
    return f"file://{workdir}/solver"


def read(name="data", folder="out", **revision):
    own = Configuration(f"cat {{checkout}}/{name}", **{"repository": "solver", **revision})
    return run([1], {"own": own}, "n=INST; CONF", folder).results().run(1, "own").stdout


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def test_a_partial_clone_gives_an_old_revision_whole_and_is_not_written_to(upstream):
    git("clone", "--filter=blob:none", upstream, "partial", repository=".")
    before = files_in("partial")
    assert read(repository="partial", revision="v1") == "old"
    assert files_in("partial") == before


def test_files_that_a_partial_clone_cannot_get_stop_the_submission(upstream):
    git("clone", "--filter=blob:none", upstream, "partial", repository=".")
    shutil.move("solver", "away")
    with pytest.raises(SetupError, match="checkout of v1"):
        read(repository="partial", revision="v1")
    shutil.move("away", "solver")
    assert read(repository="partial", revision="v1") == "old"


def test_a_remote_branch_of_a_shallow_clone(upstream):
    git("checkout", "-b", "idea")
    commit("Three", {"data": "idea"})
    git("checkout", "main")
    git("clone", "--depth=1", "--no-single-branch", upstream, "shallow", repository=".")
    assert read(repository="shallow", revision="origin/idea") == "idea"


def test_a_relative_submodule_of_a_clone_elsewhere_and_of_a_url(upstream):
    git("init", "-b", "main", "library", repository=".")
    commit("Start", {"part": "shared"}, repository="library")
    git("submodule", "add", "../library", "lib")
    commit("Use the library")
    git("clone", upstream, "deep/down/clone", repository=".")
    assert read("lib/part", repository="deep/down/clone") == "shared"
    commit("Go on")
    assert read("lib/part", repository=upstream) == "shared"


def test_lfs_files_by_path_and_by_url(upstream):
    need("git-lfs")
    git("lfs", "install", "--local")
    git("lfs", "track", "*.bin")
    commit("Add weights", {"weights.bin": "first"})
    assert read("weights.bin") == "first"
    commit("Train again", {"weights.bin": "second"})
    assert read("weights.bin", repository=upstream) == "second"


def test_a_build_can_ask_git_for_its_version():
    assert read("version", revision="v1", build="git describe --tags > version") == "v1\n"


def test_a_changed_patch_builds_again_and_repeats_the_runs(workdir, capsys):
    patch = workdir / "edit.sed"
    build = f"sed -i -f {patch} data"
    for ending, folder in (("er", "out"), ("est", "out"), ("er", "other")):
        patch.write_text(f"s/$/{ending}/\n")
        assert read(folder=folder, build=build) == f"new{ending}"
    said = capsys.readouterr().err
    assert said.count("Building") == 2
    assert "is built from changed" in said


def test_other_flags_or_another_compiler_build_again_but_other_variables_do_not(
    workdir, monkeypatch, capsys
):
    need("make", "cc")
    commit("Add C", {"main.c": '#include <stdio.h>\nint main() { printf("%d", LEVEL); }\n'})
    build = "make main && ./main > data"
    for level in "12":
        monkeypatch.setenv("CFLAGS", f"-DLEVEL={level}")
        assert read(build=build) == level
    monkeypatch.setenv("WEATHER", "fine")
    assert read(build=build) == "2"
    assert capsys.readouterr().err.count("Building") == 2
    script("tools/cc", f'exec {shutil.which("cc")} "$@" -ULEVEL -DLEVEL=3')
    monkeypatch.setenv("PATH", str(workdir / "tools"), prepend=":")
    assert read(build=build) == "3"
