import json

import pandas as pd
import pytest

from abc_lab import select_instances
from abc_lab.errors import AbcLabWarning, DefinitionError, UsageError
from tests.selection.libraries import by_category, metadata
from tests.tables.support import compile_latex

ODD = r"<b>$x_1$ 5% \input{y}"


@pytest.fixture(scope="module")
def selection():
    frame = metadata(
        (2, "QF_BV", "sanity", "check", 0, "unknown"),
        (3, "QF_BV", "open", "industrial", 5, "unknown"),
        (50, "QF_BV", "big", "industrial", 0, "sat"),
        (1, "QF_BV", "small", "industrial", 4, "unsat"),
        (9, "QF_BV", "small", "crafted", 0, "unsat"),
        (4, ODD, "small", "random", 0, "sat"),
    )
    return select_instances(frame, seed=9, size=20, family_cap=30)


def test_the_summary_accounts_for_every_instance(selection):
    assert selection.summary.loc["QF_BV"].to_dict() == {
        "listed": 65,
        "unknown status": 3,
        "over family cap": 20,
        "available": 40,
        "wanted": 20,
        "industrial": 18,
        "crafted": 2,
        "random": 0,
        "uncategorised": 0,
        "check": 2,
        "selected": 22,
    }
    reasons = selection.left_out["reason"].value_counts().to_dict()
    assert reasons == {"unknown status": 3, "over family cap": 20, "not drawn": 20}


def test_the_report_has_each_category_and_cell(selection):
    rows = dict(zip(selection.report.index, selection.report.values.tolist(), strict=True))
    assert rows["QF_BV", "industrial", "all"] == [31, 17, 18]
    assert rows["QF_BV", "industrial", "easy-sat"] == [30, 4.5, 17]
    assert rows["QF_BV", "industrial", "hard-unsat"] == [1, 4.5, 1]
    assert rows["QF_BV", "random", "all"] == [0, 1, 0]


def test_slack_says_where_slots_went_and_why(selection):
    assert selection.slack.iloc[:4, 1:].values.tolist() == [
        ["random", "industrial", 1, "none available for 1 slot"],
        ["industrial hard-sat", "easy-sat", 4, "none available for 4 slots"],
        ["industrial easy-unsat", "easy-sat", 4, "none available for 4 slots"],
        ["industrial hard-unsat", "easy-sat", 3, "only 1 available for 4 slots"],
    ]
    assert "Left out by the family cap: 20 of big." in selection.to_text(division="QF_BV")
    assert "so 16 stayed empty" in selection.to_text(division=ODD)


def test_the_top_up_from_random_is_reported():
    slack = select_instances(by_category(40, 20, 100), seed=1).slack
    assert slack[["from", "to", "slots"]].values.tolist() == [
        ["industrial", "crafted", 45],
        ["crafted", "random", 35],
    ]


def test_the_provenance_repeats_the_selection():
    frame = by_category(90, 30, 30)
    first = select_instances(frame, size=12, shares=(50, 25, 25), family_cap=None)
    stored = json.loads(json.dumps(first.provenance))
    again = select_instances(frame, seed=stored["seed"], **stored["parameters"])
    assert (again.ids, again.provenance) == (first.ids, stored)
    assert stored["input_sha256"][:16] in first._repr_html_()


def test_the_hash_and_the_draw_are_stable():
    selection = select_instances(by_category(9, 9, 9), seed=2007, size=4)
    assert selection.provenance["input_sha256"][:32] == "6a29319723e7d2305d66a66ff60e7094"
    assert selection.ids == ["i4", "i5", "i2", "i3"]


def test_names_stay_text_in_html_and_latex(selection, tmp_path):
    assert "<b>" not in selection._repr_html_()
    assert "Seed 9; 20 per division" in compile_latex(selection.to_latex(), tmp_path)
    assert "5%" in compile_latex(selection.to_latex(division=ODD, caption=ODD), tmp_path)


def test_an_unknown_division_is_named(selection):
    with pytest.raises(UsageError, match="Did you mean 'QF_BV'"):
        selection.to_text(division="QF_B")


def test_plots_show_what_was_selected(selection, tmp_path):
    for division, total in [(None, 26), ("QF_BV", 22), (ODD, 4)]:
        figure = selection.plot(division=division, width=240)
        assert round(figure.get_figwidth() * 72.27) == 240
        assert sum(bar.get_width() for bar in figure.axes[0].patches) == total
        figure.savefig(tmp_path / "plot.png")


def test_groups_are_divisions_or_families():
    frame = metadata(*[(1, *names, "random", 0, "sat") for names in ("Bf", "Af", "Bg", "Bf")])

    def groups(frame, **options):
        return list(select_instances(frame, seed=1, **options).instance_groups().items())

    assert groups(frame) == [("B", ["i0", "i2", "i3"]), ("A", ["i1"])]
    assert [name for name, _ in groups(frame, group_by="family")] == ["B/f", "A/f", "B/g"]
    assert groups(frame.drop(columns="division")) == [("f", ["i0", "i1", "i3"]), ("g", ["i2"])]
    assert groups(frame[["id"]].assign(path=list("wxyz"))) == [("all", list("wxyz"))]
    with pytest.raises(DefinitionError, match="'i0' and 'i1' have the same path"):
        groups(frame.assign(path="a.smt2"))


def test_an_empty_selection_explains_itself():
    with pytest.warns(AbcLabWarning, match="unknown status"):
        selection = select_instances(metadata((3, "D", "f", "random", 0, "unknown")), seed=1)
    assert selection.ids == []
    assert not selection.plot().axes[0].patches
    with pytest.raises(DefinitionError, match="keep_unknown=True"):
        selection.instance_groups()


def test_a_later_selection_leaves_the_metadata_of_an_earlier_one(tmp_path):
    hashes = []
    for ids in (["a", "b"], ["c"]):
        selection = select_instances(pd.DataFrame({"id": ids}), seed=1)
        selection.save(tmp_path)
        hashes.append(selection.provenance["input_sha256"])
    again = select_instances(tmp_path / f"metadata-{hashes[0][:16]}.csv", seed=1)
    assert again.provenance["input_sha256"] == hashes[0] != hashes[1]
