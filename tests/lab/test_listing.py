"""The panel's listing, without a server."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from abc_lab import Benchmark, Experiment
from abc_lab.ui.jupyterlab import listing as discovery
from abc_lab.ui.jupyterlab.listing import Budget, Listing, Root
from tests.running import eventually, run


@pytest.fixture(autouse=True)
def no_hurry(monkeypatch):
    monkeypatch.setattr("abc_lab.ui.jupyterlab.listing._SECONDS_PER_REFRESH", 600)
    for name in ("NEARBY", "EVERYWHERE"):
        patient = getattr(discovery, name)._replace(seconds=600)
        monkeypatch.setattr(f"abc_lab.ui.jupyterlab.listing.{name}", patient)


def states(listing, near=(), search="due"):
    cards = listing.refresh(list(near), search)["experiments"]
    return {card["path"]: card["state"] for card in cards}


def test_it_skips_links_environments_and_hidden_folders(workdir):
    run([1], "echo", folder="outside")
    for place in ("a", "a/nested", "x/y/z/b", ".hidden/c", "env/lib/d", "node_modules/e"):
        shutil.copytree("outside", f"root/{place}")
    Path("root/env/pyvenv.cfg").touch()
    Path("root/link").symlink_to("../outside")
    Path("root/loop").symlink_to(".")
    listing = Listing(Root("root"))
    assert set(states(listing, ["link", "..", ".hidden"])) == {"a", "a/nested", "x/y/z/b"}

    shutil.rmtree("root/a")
    Path("root/a").symlink_to("../outside")
    assert set(states(listing)) == {"x/y/z/b"}


def test_a_refresh_looks_only_nearby_until_asked(workdir):
    listing = Listing(Root(workdir))
    assert states(listing) == {}
    run([1], "echo", folder="far/results/a")
    shutil.copytree("far/results/a", "near/results/b")
    assert set(states(listing, ["near"])) == {"near/results/b"}
    assert set(states(listing, search="all")) == {"near/results/b", "far/results/a"}


def test_a_search_is_bounded_and_lists_no_unchanged_folder_again(workdir, monkeypatch):
    run([1], "echo", folder="results/a")
    for number in range(100):
        Path(f"instances{number}").mkdir()
    for path in (workdir, *workdir.rglob("*")):
        os.utime(path, (1, 1))
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    budget = Budget(folders=10, depth=5, seconds=600)
    for _ in range(2):
        assert discovery.find_experiments([workdir], budget) == ({workdir / "results/a"}, False)
        assert len(listed) == 10


def test_it_follows_an_experiment_and_leaves_an_idle_one_alone(workdir, monkeypatch):
    monkeypatch.setattr(Listing, "_judge_one", lambda *_, **__: None)  # which would change it
    listing = Listing(Root(workdir))
    experiment = Benchmark([0, 600], "sleep").submit("a", workers=1)
    try:
        eventually(lambda: listing.refresh([""], "near")["experiments"][0]["done"] == 1)
        assert states(listing) == {"a": "running"}
    finally:
        experiment.cancel()
    assert states(listing) == {"a": "cancelled"}
    with monkeypatch.context() as patch:
        patch.delattr(Experiment, "status")
        assert states(listing) == {"a": "cancelled"}
    run([0], "sleep", folder="a")
    assert states(listing) == {"a": "finished"}


def test_an_experiment_that_no_kernel_watched_is_judged_before_it_is_called_fine(workdir):
    configurations = {"liar": "echo s SATISFIABLE; :", "mute": "true"}
    run([1], configurations, expected={"1": "unsat"})
    listing = Listing(Root(workdir))

    def card():
        return listing.refresh([], "due")["experiments"][0]

    assert (card()["judged"], card()["severity"]) == (False, "open")
    eventually(lambda: card()["judged"], 120)
    assert (card()["outcome"], card()["severity"]) == ("wrong answer", "alarm")
    assert {name: n for name, n in card()["bar"].items() if n} == {"unsolved": 1, "wrong": 1}
    assert card()["stale_tables"] == "The tables are not saved."


@pytest.mark.filterwarnings("ignore::abc_lab.AbcLabWarning")
def test_a_damaged_folder_does_not_hide_the_others(workdir):
    run([1], "echo", folder="good")
    shutil.copytree("good", "bad")
    Path("bad/submissions/000001.jsonl").write_text("{")
    assert states(Listing(Root(workdir))) == {"good": "finished", "bad": "unreadable"}


def test_the_server_loads_no_heavy_library(workdir):
    run([1], "echo")
    code = """if True:
        import sys
        from abc_lab.ui import jupyterlab as server
        server.templates.describe_templates()
        listing = server.Listing(server.Root("."))
        while not listing.refresh([], "all")["experiments"]: pass
        print({"pandas", "numpy", "pyarrow", "matplotlib"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
