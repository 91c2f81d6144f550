import pandas as pd
import pytest
from pytest import approx

from abc_lab import Paper, read_results
from abc_lab.errors import UsageError
from tests.analysis.frames import altered
from tests.notebook.made_up import from_rows

OPTIONS = {f"{x} {y}": {"x": x, "y": y} for x in ("off", "on") for y in (0, 1, 2)}


def sweep(folder):
    """x=on saves 1 s, each step of y costs 2 s, and y=2 times out on one of four instances."""
    rows = [
        (f"i{n}", name, "ok", 2 + n - (own["x"] == "on") + 2 * own["y"])
        if (n, own["y"]) != (3, 2)
        else (f"i{n}", name, "timeout", 10)
        for name, own in (OPTIONS | {"other": {"x": "", "y": 0}}).items()
        for n in range(4)
    ]
    return altered(from_rows(folder, rows), options=OPTIONS)


def test_each_value_against_the_first(tmp_path):
    table = sweep(tmp_path).effects()
    assert list(table.index) == [("x", "off"), ("x", "on"), ("y", 0), ("y", 1), ("y", 2)]
    assert list(table.loc["y", "solved"]) == [4, 4, 3]
    assert list(table.loc["y", "par"]) == [3, 5, (5.5 + 6.5 + 7.5 + 20) / 4]
    assert list(table["par_change"]) == approx([0, -11 / 12, 0, 2, 6.875])
    assert list(table.loc[("y", 1), ["par_change_low", "par_change_high"]]) == approx([2, 2])
    assert "Left out for having no options: 'other'." in table.attrs["notes"]


def test_a_change_is_not_confounded_where_the_grid_has_holes(tmp_path):
    table = sweep(tmp_path).select(["off 0", "on 0", "on 1"]).effects()
    assert table.loc[("x", "on"), "par"] == table.loc[("x", "off"), "par"]
    assert table.loc[("x", "on"), "par_change"] == approx(-1)
    assert "compare their changes, not their means" in " ".join(table.attrs["notes"])
    assert sweep(tmp_path).select(["off 0", "on 1"]).effects()["par_change"].isna().sum() == 2


def test_the_plot_shows_the_changes(tmp_path):
    (axes,) = sweep(tmp_path).plot_effects().axes
    assert list(axes.lines[1].get_xdata()) == approx([-11 / 12, 2, 6.875])
    assert [label.get_text() for label in axes.get_yticklabels()][:2] == ["x = off", "x = on"]


def test_without_a_grid_it_names_the_remedy(tmp_path):
    with pytest.raises(UsageError, match=r"grid\("):
        sweep(tmp_path).select(["other", "on 1"]).effects()


def optimiser():
    """div=2 halves the cost, and decay changes nothing. No run proves an optimum."""
    options = {f"{x} {y}": {"div": x, "decay": y} for x in (1, 2) for y in (0.995, 0.999, 1.5)}
    rows = [
        (f"i{n}", name, "timeout", "sat", 10, 2 * n // own["div"])
        for name, own in options.items()
        for n in range(1, 11)
    ]
    columns = ["instance", "configuration", "status", "answer", "wall_time", "cost"]
    results = read_results(pd.DataFrame(rows, columns=columns), timeout=10)
    return altered(results, options=options)


def test_an_optimiser_is_judged_by_its_costs():
    results = optimiser()
    table = results.effects()
    assert list(table["gap_change"]) == [0, -0.5, 0, 0, 0]
    assert table.loc[("div", 2), "p"] == approx(3 * 2 / 2**10)
    assert list(results.plot_effects().axes[0].lines[1].get_xdata()) == [-0.5, 0, 0]
    text = " ".join(str(Paper(results)).split())
    assert "div=2: it changes the gap to the best cost by -0.500, which is significant" in text


def test_the_values_of_an_option_are_never_rounded():
    table = optimiser().effects()
    for shown in (str(table), table.to_latex()):
        assert "0.995" in shown and "0.999" in shown
    assert [str(value) for value in table.loc["div"].index] == ["1", "2"]


def test_rounding_noise_is_no_effect(tmp_path):
    options = {f"{x} {y}": {"x": x, "y": y} for x in (0, 1) for y in range(3)}
    times = [[0.1, 0.2, 0.3], [0.3, 0.1, 0.2]]
    rows = [("i", name, "ok", times[own["x"]][own["y"]]) for name, own in options.items()]
    results = altered(from_rows(tmp_path, rows), options=options)
    assert results.effects().loc[("x", 1), "par_change"] == 0
