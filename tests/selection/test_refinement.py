import pandas as pd
import pytest

from abc_lab import refine_metadata, select_instances
from abc_lab.errors import AbcLabWarning, UsageError

OUTCOMES = {
    "S": ("ok", "sat", True),
    "U": ("ok", "unsat", True),
    "O": ("ok", "optimum", True),
    "T": ("timeout", None, False),
    "M": ("timeout", "sat", False),
    "E": ("error", "unsat", False),
    "W": ("ok", "unsat", False),
    "P": ("pending", None, False),
}


def runs(**outcomes):
    """A word per configuration, a letter per repetition."""
    rows = [
        (instance, f"c{number}", *OUTCOMES[letter])
        for instance, words in outcomes.items()
        for number, word in enumerate(words.split(), 1)
        for letter in word
    ]
    return pd.DataFrame(rows, columns=["instance", "configuration", "status", "answer", "solved"])


def library(**statuses):
    return pd.DataFrame({"id": list(statuses), "status": statuses.values(), "difficulty": 1})


@pytest.mark.parametrize(
    ("outcomes", "status", "difficulty"),
    [
        ("S S", "sat", 0),
        ("U T", "unsat", 3),
        ("O M", "sat", 3),
        ("S S E", "sat", 2),
        ("T T", "unknown", 5),
        ("M T", "unknown", 5),
        ("W T", "unknown", 5),
        ("S " * 9 + "T", "sat", 1),
        ("S " * 7 + "T T T", "sat", 2),
        ("SSST S", "sat", 1),
    ],
)
def test_a_pilot_gives_status_and_difficulty(outcomes, status, difficulty):
    frame = refine_metadata(library(a="unknown", b="sat"), pilot=runs(a=outcomes))
    source = "table" if status == "unknown" else "pilot"
    assert frame[
        ["status", "status_source", "difficulty", "difficulty_source"]
    ].values.tolist() == [
        [status, source, difficulty, "pilot"],
        ["sat", "table", 1, "table"],
    ]


@pytest.mark.parametrize(
    ("stated", "outcomes", "note"),
    [
        ("unknown", "S S S U", "sat by c1, c2, c3; unsat by c4"),
        ("unknown", "SU", "sat by c1; unsat by c1"),
        ("unknown", "M U", "sat by c1; unsat by c2"),
        ("unknown", "S W", "sat by c1; unsat by c2"),
        ("sat", "U U", "sat by the table; unsat by c1, c2"),
    ],
)
def test_a_disagreement_is_reported_and_never_settled_by_vote(stated, outcomes, note):
    with pytest.warns(AbcLabWarning, match=f"disagree on 1 instance.* a: {note}"):
        frame = refine_metadata(library(a=stated, b=None), pilot=runs(a=outcomes, b="S"))
    assert frame["status"].tolist() == [stated, "sat"]
    assert frame["disagreement"].fillna("").tolist() == [note, ""]
    assert "disagreement: 1." in select_instances(frame, seed=1, size=1).to_text()


def test_an_unfinished_pilot_rates_only_what_is_finished():
    with pytest.warns(AbcLabWarning, match="pending runs on 1 instance"):
        frame = refine_metadata(library(a=None, b=None), pilot=runs(a="S P", b="S T"))
    assert frame["difficulty"].tolist() == [1, 3]
    with pytest.warns(AbcLabWarning, match="pending runs"):
        frame = refine_metadata(library(a=None), pilot=runs(a="P"))
    assert frame["difficulty"].tolist() == [1]


def test_a_pilot_is_matched_by_path_too(workdir):
    frame = pd.DataFrame({"id": [1, 2], "path": [workdir / "a", "./b"]})
    assert refine_metadata(frame, pilot=runs(b="U", a="S"))["status"].tolist() == ["sat", "unsat"]
    with pytest.warns(AbcLabWarning, match="lacks 1 instance of the pilot, such as 'c'"):
        refine_metadata(frame, pilot=runs(a="S", c="S"))
    with pytest.raises(UsageError, match="No instance of the pilot"):
        refine_metadata(frame, pilot=runs(c="S"))
    with pytest.raises(UsageError, match="path of the ids '1', '2'"):
        refine_metadata(frame.assign(path="a"), pilot=runs(a="S"))


def test_overrides_outrank_the_metadata_and_the_pilot(workdir):
    (workdir / "fix.csv").write_text("id;status;difficulty;category\nb;unsat;;\na;;4,5;check\n")
    before = library(a="sat", b="sat")
    frame = refine_metadata(before, overrides="fix.csv", pilot=runs(a="S", b="U"))
    assert frame[
        ["status", "status_source", "difficulty", "difficulty_source"]
    ].values.tolist() == [
        ["sat", "table", 4.5, "override"],
        ["unsat", "override", 0, "pilot"],
    ]
    assert frame["category"].fillna("").tolist() == ["check", ""]
    assert before["status"].tolist() == ["sat", "sat"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,status\na,sat\nz,sat\n", "fix.csv, line 3: 'z' .* is no id or path"),
        ("id,category\na,hard\n", "fix.csv, line 2: 'hard' .* is no category"),
        ("id,status\na,sat\n./a.cnf,unsat\n", "line 3: './a.cnf' .* is overridden twice"),
        ("id,remark\na,odd\n", "changes nothing"),
    ],
)
def test_a_bad_override_is_refused(workdir, text, message):
    (workdir / "fix.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        refine_metadata(library(a="sat").assign(path="a.cnf"), overrides="fix.csv")


def test_a_pilot_that_solved_nothing_rates_nothing():
    names = {"instance": ["a", "b"], "configuration": "z3"}
    runs = pd.DataFrame(names | {"status": ["error", "timeout"], "answer": None, "solved": False})
    with pytest.raises(UsageError, match=r"none of its 2 runs \(error: 1, timeout: 1\)"):
        refine_metadata(pd.DataFrame({"id": ["a", "b"]}), pilot=runs)


def test_what_the_pilot_could_not_solve_is_called_the_hardest():
    refined = refine_metadata(library(a=None, b=None), pilot=runs(a="S S", b="T T"))
    with pytest.warns(AbcLabWarning, match="1 instance that the pilot could not solve.* hardest"):
        selection = select_instances(refined, seed=1, size=1)
    assert selection.ids == ["a"] and "hardest" in selection.to_latex()
    assert "hardest" not in select_instances(refined, size=2, keep_unknown=True).to_text()
