"""Whatever chooses a file's name for the user loses none of their bytes, and goes on updating."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abc_lab import AbcLabWarning, Paper, read_results, select_instances
from abc_lab.store.saving import save_files
from tests.running import run
from tests.support import ROOT, need

pytestmark = pytest.mark.usefixtures("workdir")
NAMES = ["a.tex", "a.new.tex", "a.new2.tex", "sub/b.pdf", "sub/b.new.pdf", "c.csv"]
STEPS = st.one_of(
    st.tuples(st.just("save"), st.sets(st.sampled_from(["a.tex", "sub/b.pdf", "c.csv"]))),
    st.tuples(st.sampled_from(["write", "append", "delete"]), st.sampled_from(NAMES)),
    st.tuples(st.just("delete"), st.just(".abc_lab-saved.json")),
)


def results(names="ab", factor=1):
    rows = [
        (f"i{size}", name, "ok", factor * size * (1 + rank))
        for rank, name in enumerate(names)
        for size in range(1, 5)
    ]
    columns = ["instance", "configuration", "status", "wall_time"]
    return read_results(pd.DataFrame(rows, columns=columns), 100)


def plant(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"% my own {name}\n")
    return {name: Path(name).read_text() for name in names}


def compiles(folder, main):
    need("pdflatex")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", main]
    return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


@settings(max_examples=150)
@given(st.lists(STEPS, max_size=14))
def test_no_byte_of_the_users_is_lost_in_any_order_of_saving_and_editing(steps):
    folder, mine = Path(tempfile.mkdtemp(dir=".")), {}
    (folder / "sub").mkdir()
    for number, (action, what) in enumerate(steps):
        if action == "save":
            files = {name: f"version {number} of {name}" for name in sorted(what)}
            with warnings.catch_warnings(record=True, action="always") as said:
                places = save_files(folder, "test", files)
            for (name, text), place in zip(files.items(), places, strict=True):
                assert place.read_text() == text
                assert place == folder / name or place.name in str(said[0].message)
        elif action == "delete":
            (folder / what).unlink(missing_ok=True)
            mine.pop(what, None)
        else:
            with (folder / what).open(action[0]) as file:
                file.write(f"my words {number}")
            mine[what] = (folder / what).read_text()
        assert {name: (folder / name).read_text() for name in mine} == mine


def test_a_paper_saved_among_the_authors_files_keeps_them_and_uses_its_own():
    tables = ["paper/tables/effects.tex", "paper/tables/groups.tex", "paper/numbers.tex"]
    mine = plant(*tables, "paper/figures/anytime.pdf", "paper/figures/cactus.pdf", "paper/main.tex")
    for factor in (1, 2):
        with pytest.warns(AbcLabWarning, match=r"numbers\.new\.tex.*cactus\.new\.pdf"):
            Paper(results(factor=factor)).save("paper")
    assert {name: Path(name).read_text() for name in mine} == mine
    assert not list(Path().rglob("*.new2.*")) and compiles("paper", "main.new.tex")


def test_an_edited_caption_and_a_table_that_an_edited_section_includes_are_kept():
    Paper(results(), baseline="a").save("paper")
    scores, section = Path("paper/tables/scores.tex"), Path("paper/evaluation.tex")
    scores.write_text(scores.read_text().replace("Instances solved", "My caption"))
    section.write_text(r"My words. \input{tables/speedups}")
    with warnings.catch_warnings(action="error", category=AbcLabWarning):
        Paper(results(), baseline="a").save("paper")  # nothing is new
    with pytest.warns(AbcLabWarning) as said:
        Paper(results("a"), baseline="a").save("paper")
    assert "scores.new.tex" in str(said[0].message) and "My caption" in scores.read_text()
    assert "speedups.tex shows earlier results" in str(said[-1].message)
    assert not Path("paper/figures/scatter.pdf").exists() and compiles("paper", "main.tex")


def test_results_saved_in_the_working_directory_spare_its_table_and_attributes():
    mine = plant("table.tex")
    Path("instances.csv").write_text(sheet := "instance,family\n1,x\n")
    measured = run([1], "echo", folder=".", attributes="instances.csv").results()
    with pytest.warns(AbcLabWarning, match="table.new.tex"):
        saved = measured.save()
    assert Path("instances.csv").read_text() == sheet
    assert Path("table.tex").read_text() == mine["table.tex"]
    assert {"instances.new.csv", "runs.csv"} < {path.name for path in saved}


def test_a_selection_spares_the_sheet_that_it_was_drawn_from():
    sheet = "id,path,division,family,status,category,difficulty\na,a,QF_UF,f,sat,crafted,1\n"
    Path("metadata.csv").write_text(sheet)
    with pytest.warns(AbcLabWarning):
        select_instances("metadata.csv", seed=1).save(".")
    assert Path("metadata.csv").read_text() == sheet and Path("metadata.new.csv").exists()


def test_the_tables_that_an_earlier_release_saved_go_on_updating():
    shutil.copytree(ROOT / "tests/promises/format-1/local", "out", copy_function=shutil.copy)
    before = Path("out/table.tex").read_text()
    Path("out/table.csv").write_text("edited a week later")
    os.utime("out/table.csv", (0, Path("out/table.dat").stat().st_mtime + 7 * 86400))
    with pytest.warns(AbcLabWarning):
        read_results("out").select(["odd"]).save()
    assert "plain" not in Path("out/table.tex").read_text()
    assert Path("out/before-upgrade/table.tex").read_text() == before
    assert Path("out/table.csv").read_text() == "edited a week later"


def test_the_paper_that_an_earlier_release_saved_goes_on_updating():
    def sealed(text):
        seal = "% Written by abc_lab, which replaces this file until you edit it."
        return f"{seal} {hashlib.sha256(text.encode()).hexdigest()[:8]}\n{text}"

    plant("paper/tables/scores.tex", "paper/tables/effects.tex")
    Path("paper/numbers.tex").write_text("% Written by abc_lab. Old numbers.")
    Path("paper/setup.tex").write_text(sealed("Old set-up."))
    Path("paper/main.tex").write_text(edited := sealed("Old frame.") + "Mine.")
    with pytest.warns(AbcLabWarning):
        saved = Paper(results()).save("paper")
    assert [path.name for path in saved if ".new" in path.name] == ["main.new.tex"]
    assert Path("paper/main.tex").read_text() == edited
    assert Path("paper/tables/effects.tex").exists()
    assert "my own" in Path("paper/before-upgrade/tables/scores.tex").read_text()
