"""What every plot promises a paper: its width, the user's axes and style, and steady colours."""

from itertools import combinations, product

import matplotlib
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from pytest import approx

from abc_lab import read_results
from abc_lab.errors import UsageError
from abc_lab.report.plots.canvas import without_caveats
from abc_lab.wording import short_names
from tests.analysis.frames import altered
from tests.notebook.made_up import from_rows, random_results
from tests.support import shared_data

SWEEP = {
    f"minisat -verb=0 {luby} -phase-saving={phase} -ccmin-mode={mode} -var-decay=0.95": {
        "luby": luby,
        "phase": phase,
        "mode": mode,
    }
    for luby, phase, mode in product(["-luby", "-no-luby"], (0, 2), (0, 1, 2))
}
PLOTS = {
    "cactus": lambda results: results.plot_cactus,
    "cdf": lambda results: results.plot_cdf,
    "profile": lambda results: results.plot_profile,
    "scatter": lambda results: results.plot_scatter,
    "size": lambda results: results.plot_size,
    "effects": lambda results: results.plot_effects,
    "distributions": lambda results: results.compare().plot,
    "instances": lambda results: results.compare().plot_instances,
    "convergence": lambda results: results.compare().plot_convergence,
    "heat map": lambda results: results.pairwise().plot,
    "race": lambda results: results.race().plot,
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    made = random_results(tmp_path_factory.mktemp("sweep"), SWEEP, instances=12, repetitions=5)
    return altered(made, options=SWEEP)


def drawn_texts(figure, monkeypatch):
    drawn, draw = {}, Text.draw

    def record(text, renderer):
        if text.get_visible() and text.get_text():
            drawn[text] = text.get_window_extent(renderer)
        draw(text, renderer)

    monkeypatch.setattr(Text, "draw", record)
    figure.canvas.draw()
    return drawn


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("plot", PLOTS)
def test_in_one_column_all_text_is_legible_whole_and_apart(results, plot, monkeypatch):
    figure = PLOTS[plot](results)(width=240)
    assert figure.get_figwidth() * 72.27 == approx(240)
    texts, page = drawn_texts(figure, monkeypatch), figure.bbox.padded(1)
    assert min(text.get_fontsize() for text in texts) >= 6
    assert [
        t for t, box in texts.items() if not all(page.contains(*p) for p in box.corners())
    ] == []
    shrunk = [(text, box.padded(-1.5)) for text, box in texts.items()]
    assert [(a, b) for (a, one), (b, other) in combinations(shrunk, 2) if one.overlaps(other)] == []
    assert min(figure.axes[0].bbox.size) * 72 / figure.dpi > 70
    said = " ".join(text.get_text() for text in texts).replace("\n", " ")
    assert "wall time" in said and "100 s" in said


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_stays_within_the_axes_that_it_is_given(results, plot):
    figure = Figure(figsize=(8, 3))
    left, right = figure.subplots(1, 2)
    assert PLOTS[plot](results)(ax=right) is figure
    assert right.has_data() and not left.has_data() and not figure.legends
    assert list(figure.get_size_inches()) == [8, 3]


def test_rcparams_are_heeded_and_left_as_they_were(results):
    style = {"font.size": 12, "font.family": "serif", "lines.linewidth": 3, "grid.color": "red"}
    with matplotlib.rc_context(style | {"axes.prop_cycle": "cycler(color=['teal'])"}):
        before = dict(matplotlib.rcParams)
        (axes,) = results.plot_cactus(width=300).axes
        assert dict(matplotlib.rcParams) == before
    assert (axes.xaxis.label.get_fontsize(), axes.xaxis.label.get_family()) == (12, ["serif"])
    assert (axes.lines[0].get_linewidth(), axes.lines[0].get_color()) == (3, "teal")
    assert axes.get_xgridlines()[0].get_color() == "red"


def test_a_configuration_keeps_its_look(results):
    def look(figure, at=0):
        line = figure.axes[0].lines[at]
        return line.get_color(), line.get_marker()

    name = list(SWEEP)[5]
    alone = results.select([name])
    expected = look(results.plot_size(), 2 * 5)
    assert expected != look(results.plot_size())
    assert look(alone.plot_cactus()) == look(alone.rename({name: "x"}).plot_cdf()) == expected
    assert look(results.compare(name).plot())[0] == expected[0]


def test_the_virtual_best_is_the_best_of_each_instance(tmp_path):
    rows = [("p", "a", "ok", 1), ("p", "b", "ok", 2), ("q", "a", "timeout", 10)]
    figure = from_rows(tmp_path, [*rows, ("q", "b", "ok", 4)]).plot_cactus(vbs=True)
    assert figure.axes[0].lines[0].get_xydata().tolist() == [[1, 1], [2, 4]]
    assert figure.axes[0].get_legend().get_texts()[0].get_text() == "VBS (2)"


def test_a_crash_does_not_stretch_the_cactus(tmp_path):
    rows = [("p", "a", "ok", 0.1), ("q", "a", "ok", 0.3), ("r", "a", "error", 0.01)]
    assert from_rows(tmp_path, rows, 300).plot_cactus().axes[0].get_ylim()[1] < 0.4


def test_a_scatter_by_group_or_attribute(tmp_path):
    def legend(figure):
        shown = figure.axes[0].get_legend() or figure.legends[0]
        return [text.get_text() for text in shown.get_texts()]

    results = random_results(tmp_path, "ab", instances=20, groups=2)
    assert legend(results.plot_scatter(color_by="group")) == ["10 (10)", "20 (10)"]
    names = results.runs["instance"].unique()
    attributes = pd.DataFrame({"instance": names, "family": [*"x" * 5, *"y" * 15], "n": range(20)})
    results = results.reread(attributes=attributes)
    assert legend(results.plot_scatter(color_by="family")) == ["x (5)", "y (15)"]
    assert sorted(results.plot_scatter(color_by="n").axes[0].collections[0].get_array()) == [
        *range(20)
    ]
    with pytest.raises(UsageError, match="Did you mean 'family'"):
        results.plot_scatter(color_by="famly")


@pytest.mark.parametrize("options", [{"width": 3.3}, {"width": "240pt"}, {"ax": 1}])
def test_bad_sizes(results, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        results.plot_cactus(**options)


def test_long_names_lose_what_they_share():
    labels = short_names([*SWEEP, "baseline"], 24)
    assert (labels[0], labels[-2], labels[-1]) == (
        "-lu -ph-sa=0 -cc-mo=0",
        "-no-lu -ph-sa=2 -cc-mo=2",
        "baseline",
    )
    paths = [f"/home/someone/solvers/build-{n}/bin/solver" for n in (1, 2)]
    assert short_names(paths, 24) == ["…build-1…", "…build-2…"]


@given(st.lists(st.text("ab1 -=/", max_size=40), unique=True, max_size=8), st.integers(8, 24))
def test_short_names_are_short_and_distinct(names, longest):
    labels = short_names(names, longest)
    assert len(set(labels)) == len(names) and all(len(label) <= longest for label in labels)


def test_divisions_that_share_no_instance_are_drawn_as_they_are_scored():
    rows = [("u", "a", 1), ("u", "a", 70), ("v", "b", 2), ("v", "b", 3), ("v", "b", 4)]
    frame = pd.DataFrame(rows, columns=["group", "configuration", "time"])
    results = read_results(frame.assign(instance=list("pqrst")), 60)
    for figure in (results.plot_cactus(vbs=True), results.plot_cdf(vbs=True)):
        said = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
        assert said == ["VBS (4 of 5)", "b (3 of 3)", "a (1 of 2)"]
    assert results.plot_size().axes[0].lines[0].get_ydata()[0] == 30.5
    assert "in common" in results.plot_scatter().axes[0].texts[0].get_text()


def test_the_names_of_a_competition_stay_whole_in_one_column_of_a_page():
    names = [f"{stem}_variant-{n}" for n in range(21) for stem in ("MapleCaDiCaL", "Kissat_MAB")]
    frame = pd.DataFrame({"instance": ["a", "b"], **{name: [1.5, 2.5] for name in names}})
    figure = read_results(frame, 60).plot_cactus(width=240)
    assert {text.get_text() for text in figure.legends[0].get_texts()} == {
        f"{name} (2)" for name in names
    }
    assert figure.get_figheight() * 72 < 530


def test_a_plot_says_that_answers_conflict(tmp_path):
    results = from_rows(tmp_path, [("p", "a", "ok", 1, "sat"), ("p", "b", "ok", 2, "unsat")])
    assert "Answers conflict on 1 instance" in results.plot_cactus().axes[0].get_title("left")
    with without_caveats():
        assert not results.plot_cactus().axes[0].get_title("left")


def looks(lines):
    return {(line.get_color(), str(line._unscaled_dash_pattern)) for line in lines}


@pytest.fixture(scope="module")
def sat2023():
    return read_results(shared_data("sat2023/results_main_detailed.csv"), timeout=5000)


def test_all_solvers_of_a_competition_differ_in_colour_or_dashes(sat2023):
    assert len(looks(sat2023.plot_cdf().axes[0].lines)) == 42
    pair = sat2023.compare("BreakID-kissat-low.sh", "kissat-3.1.0")
    assert len(looks(pair.plot().axes[0].lines[:2])) == 2
    one, other = pair.plot_instances().axes[0].collections
    assert (one.get_facecolor() != other.get_facecolor()).any()


@pytest.mark.parametrize("style", [{}, {"axes.prop_cycle": "cycler(color='rgbcm')"}])
def test_so_does_any_choice_from_a_large_grid(style):
    frame = pd.DataFrame({"instance": "a", "configuration": [f"c{n}" for n in range(360)]})
    frame = frame.assign(time=1.5)
    chosen = read_results(frame, 60).select([f"c{n}" for n in (0, 35, 50, 70, 140, 350)])
    with matplotlib.rc_context(style):
        assert len(looks(chosen.plot_cdf().axes[0].lines)) == 6


def test_the_heat_map_keeps_the_words_that_tell_names_apart(sat2023):
    def labels(figure):
        return [text.get_text().rpartition(" (")[0] for text in figure.axes[0].get_yticklabels()]

    telling = {"LBD": 2, "PPD": 2, "tern": 1, "semgates": 1}
    names = [name for name in sat2023.scores().index if name.startswith(("Ma", "Me", "PR"))]
    pairwise = sat2023.select(names).pairwise()
    assert sorted(labels(pairwise.plot())) == sorted(names)
    narrow = labels(pairwise.plot(width=240))
    assert {word: sum(word in label for label in narrow) for word in telling} == telling
    assert len(set(narrow)) == len(names) and "#" not in "".join(narrow)
