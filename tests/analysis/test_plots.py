import io

import pytest

from abc_lab.errors import UsageError
from tests.analysis.frames import T, results_from

NAME = r"_a$\x$"
RESULTS = results_from({NAME: [[0, 2, 3, T], [T] * 4], "b": [[4, 5, 6, 7], [T] * 4]})


def drawn(figure):
    figure.savefig(io.BytesIO(), format="pdf")
    return figure


def test_distributions_end_at_the_solved_share():
    figure = drawn(RESULTS.compare(NAME, "b").plot(width=240))
    assert [line.get_ydata()[-1] for line in figure.axes[0].lines[:2]] == [75, 100]
    assert len(figure.legends[0].get_texts()) == 2
    with pytest.raises(UsageError, match="Unknown instance"):
        RESULTS.compare(NAME, "b").plot("i9")


def test_every_run_is_a_dot_or_counted_as_unsolved():
    (axes,) = drawn(RESULTS.compare(NAME, "b").plot_instances()).axes
    assert [len(dots.get_offsets()) for dots in axes.collections] == [3, 4]
    assert [text.get_text() for text in axes.texts] == ["1 unsolved"]


def test_convergence_ends_at_the_result():
    comparison = RESULTS.compare(NAME, "b")
    above, below = drawn(comparison.plot_convergence()).axes
    assert above.lines[0].get_ydata()[-1] == comparison.r
    assert below.lines[0].get_ydata()[-1] == comparison.p


def test_the_heat_map_is_row_against_column():
    axes = drawn(RESULTS.pairwise().plot()).axes[0]
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (1, 0): "0.75",
        (0, 1): "0.25",
    }


@pytest.mark.parametrize("plot", ["plot", "plot_instances", "plot_convergence"])
def test_with_nothing_kept_a_plot_says_so(plot):
    comparison = results_from({"a": [T], "b": [T]}).compare("a", "b")
    assert "no instance was kept" in drawn(getattr(comparison, plot)()).axes[0].texts[0].get_text()
