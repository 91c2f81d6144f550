import subprocess

import numpy as np
import pytest

from abc_lab import read_results
from abc_lab.errors import UsageError
from abc_lab.report.plots.canvas import NOTHING_FINISHED, series_style
from tests.notebook.made_up import HOSTILE, from_rows, random_results
from tests.support import need, shared_data

PLOTS = ("plot_cactus", "plot_cdf", "plot_profile", "plot_scatter", "plot_size")

RUNS = [
    ("p1", "a", "ok", 1.0, "sat"),
    ("p1", "b", "ok", 2.0, "sat"),
    ("p2", "a", "ok", 6.0, "unsat"),
    ("p2", "b", "ok", 1.5, "unsat"),
    ("q2", "a", "timeout", 10.0, None),
    ("q2", "b", "ok", 4.0, "sat"),
    ("p3", "a", "error", 0.01, None),
    ("p3", "b", "timeout", 10.0, None),
    ("p4", "a", "ok", 0.5, "sat"),  # pending under b
]
AWKWARD = {
    "nothing solved": [("x1", name, "timeout", 10) for name in "ab"],
    "nothing finished": [("x1", "a", "ok", 1), ("x1", "b", "pending", None)],
    "one run of no time": [("x", "a", "ok", 0)],
    "names": [
        (instance, name, "ok", 1)
        for instance in (HOSTILE, "$\\bad{$", "long" * 60)
        for name in ("_hidden", "$\\bad{$", "long" * 60)
    ],
    "many configurations": [("x1", f"c{n}", "ok", n / 10) for n in range(70)],
}
# What stands in place of points. Every other plot must have some.
SAID = {
    **{("nothing solved", plot): "No instance was solved." for plot in PLOTS[:3]},
    **{("nothing finished", plot): NOTHING_FINISHED for plot in PLOTS},
    ("one run of no time", "plot_scatter"): (
        "A scatter plot needs two configurations, and there is one."
    ),
}


def legend(figure):
    return figure.axes[0].get_legend() or figure.legends[0]


def labels(figure):
    return [text.get_text() for text in legend(figure).get_texts()]


def curves(figure):
    return [line.get_xydata().tolist() for line in figure.axes[0].lines]


def test_cactus_shows_only_solved_runs_and_says_what_it_left_out(tmp_path):
    figure = from_rows(tmp_path, RUNS).plot_cactus()
    assert labels(figure) == ["b (3)", "a (2)"]
    assert curves(figure)[:2] == [[[1, 1.5], [2, 2], [3, 4]], [[1, 1], [2, 6]]]
    assert "1 instance with a pending run" in figure.axes[0].get_title("left")


def test_cdf_runs_on_to_the_limit(tmp_path):
    figure = from_rows(tmp_path, RUNS).plot_cdf(log=False)
    assert curves(figure)[1] == [[0, 0], [1, 1], [6, 2], [10, 2]]


def test_repetitions_share_their_instance(tmp_path):
    rows = [("x1", "a", "ok", 1, "sat", 1), ("x1", "a", "timeout", 10, None, 2)]
    results = from_rows(tmp_path, [*rows, ("x2", "a", "ok", 3, "sat", 1)])
    assert curves(results.plot_cactus())[0] == [[0.5, 1], [1.5, 3]]
    assert results.scores().loc["a", "solved"] == 1.5


def test_profile_divides_by_the_fastest_that_solved(tmp_path):
    b, a = curves(from_rows(tmp_path, RUNS).plot_profile())
    assert b[1:-1] == [[1, 25], [1, 50], [2, 75]]
    assert a[1:-1] == [[1, 25], [4, 50]]


def test_scatter_marks_answers_and_puts_unsolved_runs_on_the_border(tmp_path):
    figure = from_rows(tmp_path, RUNS).plot_scatter(second="a")
    points = [dots.get_offsets().tolist() for dots in figure.axes[0].collections]
    assert dict(zip(labels(figure), points, strict=True)) == {
        "sat (2)": [[2, 1], [4, 10]],
        "unsat (1)": [[1.5, 6]],
        "error or wrong answer (1)": [[10, 10]],
    }
    assert figure.axes[0].get_xlabel() == "b\nwall time (s); faster on 2"


def test_size_plots_the_table_and_hollows_what_was_charged(tmp_path):
    results = from_rows(tmp_path, RUNS)
    a, hollow_a, _, hollow_b = curves(results.plot_size())
    assert a == [[1, 1], [2, 8], [3, 10]]
    assert [y for _, y in a] == results.aggregate().frame["a", "time"].tolist()
    assert (hollow_a, hollow_b) == ([[2, 8], [3, 10]], [[3, 10]])
    timeouts = results.plot_size("timeouts", aggregation="sum")
    assert curves(timeouts)[0] == [[1, 0], [2, 1], [3, 0]]


def test_size_needs_no_time_from_the_output_builder(tmp_path):
    results = from_rows(tmp_path, RUNS).reread(lambda run: {"word": run.status})
    assert curves(results.plot_size())[0] == [[1, 1], [2, 8], [3, 10]]


@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_results_draw_without_complaint(tmp_path, case):
    results = from_rows(tmp_path, AWKWARD[case])
    for plot in PLOTS:
        figure = getattr(results, plot)()
        figure.draw_without_rendering()
        axes, said = figure.axes[0], SAID.get((case, plot))
        assert [text.get_text().replace("\n", " ") for text in axes.texts] == [said] * bool(said)
        points = [*(line.get_xydata() for line in axes.lines if line.get_marker() != "None")]
        points += [dots.get_offsets() for dots in axes.collections]
        assert said or sum(map(len, points)) > 0


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_mere_table_is_plotted_by_size_and_explains_the_rest(tmp_path):
    from_rows(tmp_path, RUNS).aggregate().save(tmp_path / "table.dat")
    results = read_results(tmp_path / "table.dat", timeout=10)
    assert curves(results.plot_size())[0] == [[1, 1], [2, 8], [3, 10]]
    assert "only a table" in results.plot_cactus().axes[0].texts[0].get_text()


def test_mistakes_name_the_remedy(tmp_path):
    results = from_rows(tmp_path, RUNS)
    with pytest.raises(UsageError, match="Valid: a, b"):
        results.plot_scatter("c")
    with pytest.raises(UsageError, match="Name two"):
        results.plot_scatter("a", "a")
    with pytest.raises(UsageError, match="Did you mean 'time'"):
        results.plot_size("tim")


def test_files_for_a_paper_keep_names_as_text_in_real_fonts(tmp_path):
    need("pdffonts", "pdftotext")
    figure = random_results(tmp_path, ["_first", "$x^2$"]).plot_cactus()
    for suffix, start in (("pdf", b"%PDF"), ("svg", b"<?xml"), ("png", b"\x89PNG")):
        figure.savefig(tmp_path / f"plot.{suffix}")
        assert (tmp_path / f"plot.{suffix}").read_bytes().startswith(start)
    fonts = subprocess.check_output(["pdffonts", tmp_path / "plot.pdf"], text=True)
    assert "TrueType" in fonts and "Type 3" not in fonts
    text = subprocess.check_output(["pdftotext", tmp_path / "plot.pdf", "-"], text=True)
    assert "_first" in text and "$x^2$" in text


def test_sixty_series_differ_without_colour():
    assert len({(s["marker"], s["linestyle"]) for s in map(series_style, range(60))}) == 60


def test_the_cactus_of_sat_competition_2023_ends_at_the_solved_counts():
    results = read_results(shared_data("sat2023/results_main_detailed.csv"), timeout=5000)
    solved = np.sort(results.scores()["solved"].drop("VBS"))[::-1]
    ends = [len(curve) for curve in curves(results.plot_cactus())[: len(solved)]]
    assert ends == solved.tolist()
