"""Several sources become one `Results`."""

from pathlib import Path

import pandas as pd
import pytest

from abc_lab import Benchmark, read_results
from abc_lab.errors import UsageError
from tests.formats.test_published import solved
from tests.running import export


def sheet(*rows, **more):
    cells = [row.split() for row in rows]
    return pd.DataFrame(cells, columns=["instance", "configuration", "wall_time"]).assign(**more)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Ours, and a colleague's with other names for the files and another `c.txt`."""
    root = tmp_path_factory.mktemp("merged")
    contents = {
        "ours": {"a.txt": "SATISFIABLE\n", "b.txt": "UNSATISFIABLE\n", "c.txt": "UNKNOWN\n"},
        "theirs": {"1.txt": "SATISFIABLE\n", "2.txt": "UNSATISFIABLE\n", "c.txt": "?\n"},
    }
    commands = {
        "ours": {"cat": "cat"},
        "theirs": {"liar": "sh -c 'echo SATISFIABLE'"},
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, files in contents.items():
            (root / name).mkdir()
            patch.chdir(root / name)
            for file, text in files.items():
                Path(file).write_text(text)
            limit = 60 if name == "ours" else 90
            Benchmark("*.txt", commands[name], timeout=limit, name=name).submit("out").wait()
    export(root / "theirs/out", root / "theirs.zip")
    return [root / "ours/out", root / "theirs.zip"]


def test_instances_are_matched_by_content(folders):
    results = read_results(folders)
    runs = results.runs.groupby("instance")["configuration"].agg(list).to_dict()
    both = ["cat", "liar"]
    assert runs == {"a.txt": both, "b.txt": both, "c.txt": ["cat"], "c.txt (theirs)": ["liar"]}
    assert set(results.answers.frame["instance"]) == {"b.txt"}
    notes = " ".join(results.notes)
    for said in ("'1.txt' is 'a.txt'", "other content", "60 s in ours, 90 s in theirs", "ran on 2"):
        assert said in notes
    assert (results.name, results.timeout) == ("ours + theirs", 60)


def test_logs_follow_their_runs(folders):
    results = read_results(folders).rename({"liar": "other"})
    run = results.run("b.txt", "other")
    assert (run.stdout, "2.txt" in run.command) == ("SATISFIABLE\n", True)
    letters = results.reread(r"(?P<word>[A-Z]+)").runs.set_index(["instance", "configuration"])
    assert letters.loc["b.txt", "word"].to_dict() == {
        "cat": "UNSATISFIABLE",
        "other": "SATISFIABLE",
    }
    assert solved(read_results(folders, answers={"sat": "^UNKNOWN"})) == {"cat": 1, "liar": 0}
    assert results.plot_cactus().axes and results.compare("cat", "other")


def test_a_sheet_without_answers_stays_solved_beside_a_folder(folders):
    results = read_results([folders[0], sheet("a x 1", "b x 2", "c x 70", nodes=[5, 6, 7])], 60)
    assert solved(results) == {"cat": 2, "x": 2}
    assert results.aggregate({"nodes": "max"}).frame["x", "nodes"].tolist() == [5, 6, 7]
    assert "verdict" not in " ".join(results.notes)
    assert any("CPU is not stated in DataFrame" in note for note in results.notes)


def test_parts_of_a_configuration_join():
    results = read_results([sheet("a x 1", "a y 2"), sheet("b x 3", "b y 4")], 60)
    assert results.scores()["par"].to_dict() == {"x": 2, "y": 3, "VBS": 2}


@pytest.mark.parametrize(
    ("duplicates", "means"),
    [
        ("first", {"x": 1}),
        ("last", {"x": 3}),
        ("repetitions", {"x": 2}),
        ("apart", {"x (old)": 1, "x (new)": 3}),
    ],
)
def test_a_run_that_two_sources_have_needs_a_decision(duplicates, means):
    sources = {"old": sheet("a x 1"), "new": sheet("a x 3")}
    with pytest.raises(UsageError, match=r"'a' under 'x' in old and new.*`duplicates`"):
        read_results(sources, 60)
    results = read_results(sources, 60, duplicates=duplicates)
    assert results.scores()["par"].drop("VBS").to_dict() == means


def test_a_pending_run_yields_to_a_finished_one():
    results = read_results([sheet("a x pending", "b x 1"), sheet("a x 3")], 60)
    assert sorted(results.runs["wall_time"]) == [1, 3]


def test_the_lowest_limit_holds_and_chosen_results_stay_chosen():
    longer = read_results(sheet("a y 50", "b y 5", "a z 1", "b z 1", limit=90)).select("y")
    results = read_results([sheet("a x 1", "b x 2", limit=10), longer])
    assert results.scores(k=1)["par"].drop("VBS").to_dict() == {"x": 1.5, "y": 7.5}


def test_an_optimum_elsewhere_leaves_a_mere_model_unsolved():
    sources = [sheet("a x 1", answer="sat"), sheet("a y 9", answer="optimum", objective=3)]
    assert solved(read_results(sources, 60)) == {"x": 0, "y": 1}


def test_what_cannot_be_merged():
    on_cpu = sheet("a y 1").rename(columns={"wall_time": "cpu_time"})
    with pytest.raises(UsageError, match="clock='wall' or clock='cpu'"):
        read_results([sheet("a x 1"), on_cpu], 60)
    assert solved(read_results([sheet("a x 1", cpu_time=70), on_cpu], 60, clock="cpu")) == {
        "x": 0,
        "y": 1,
    }
    with pytest.raises(UsageError, match="shares no instance"):
        read_results([sheet("a x 1"), sheet("b y 1")], 60)
    with pytest.raises(UsageError, match="nothing to read"):
        read_results([])
