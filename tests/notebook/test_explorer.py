"""The explorer's kernel half, clicked through the channel that the browser uses."""

import base64
import html
import re
from itertools import count

import pandas as pd
import pytest

from abc_lab import Benchmark, grid, read_results
from abc_lab.report.plots.canvas import screen_image
from abc_lab.ui.notebook.explorer import Explorer
from tests.notebook.made_up import HOSTILE, from_rows, random_results
from tests.running import run
from tests.support import shared_data

_clicks = count()


def click(explorer, text, nth=0):
    """Click the button that reads `text`."""
    chips = [each.html for each in explorer.choices.chips.values()]
    parts = (explorer.body, explorer.tabs, explorer.source, *chips)
    buttons = re.findall(
        r'<button[^>]* data-do="(.*?)".*?>(.*?)</button>', "".join(p.value for p in parts)
    )
    actions = [action for action, inner in buttons if text_of(inner).strip(" ▾▴\u2007") == text]
    explorer.channel.value = f"{next(_clicks)} {actions[nth]}"


def text_of(markup):
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def rows(explorer):
    body = explorer.body.value.partition("<tbody>")[2]
    cells = (re.findall("<t[dh].*?</t[dh]>", row) for row in re.findall("<tr.*?</tr>", body, re.S))
    return [[text_of(cell).strip() for cell in row] for row in cells]


def rerun(explorer):
    return eval(explorer.page.code, {"results": explorer.view.root})


@pytest.fixture
def explorer(tmp_path):
    return Explorer(random_results(tmp_path, ["a", "b's", "c"], instances=100, groups=25))


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    configurations = {
        "echo": "echo INST; echo steps 7; echo careful >&2",
        HOSTILE: ": INST; exit 3",
    }
    benchmark = Benchmark([HOSTILE, "x2"], configurations, combine="CONF")
    experiment = benchmark.submit(tmp_path_factory.mktemp("measured") / "results", workers=1)
    experiment.wait(progress=False)
    return experiment.results()


@pytest.mark.parametrize("groups", [5, 25])
def test_the_python_line_makes_the_table_that_is_shown(tmp_path, groups):
    explorer = Explorer(random_results(tmp_path, ["a", "b's", "c"], instances=100, groups=groups))
    click(explorer, "a", -1)
    click(explorer, "10")
    explorer.choices.timeout.value = "20"
    explorer.choices.aggregation.value = "median"
    explorer.pane.totals.value = True
    click(explorer, "c")  # the heading, which sorts
    table = rerun(explorer)
    assert table.frame.columns.unique("configuration").tolist() == ["b's", "c"]
    assert "10" not in table.frame.index
    assert table.frame["c", "time"].iloc[:-1].is_monotonic_decreasing
    assert [row[0].split()[0] for row in rows(explorer)] == [*table.frame.index[:-1][:20], "total"]
    assert rows(explorer)[-1][2].startswith(f"{table.frame.loc['total', ('c', 'time')]:.2f}")
    click(explorer, "LaTeX")
    assert table.to_latex() in text_of(explorer.source.value)


def test_a_cell_on_a_later_page_leads_to_its_own_runs(explorer):
    click(explorer, "next")
    group, _, _, cell = rows(explorer)[1]
    assert group == "220 (4)"
    click(explorer, cell)
    runs = rerun(explorer)
    assert set(zip(runs["group"], runs["configuration"], strict=True)) == {("220", "c")}
    assert [row[0] for row in rows(explorer)] == runs["instance"].tolist()


def test_the_python_line_makes_the_runs_that_are_listed(explorer):
    click(explorer, "Runs")
    explorer.runs.search.value, explorer.runs.outcome.value = "N1", "solved"
    click(explorer, "wall_time")
    click(explorer, "next")
    runs = rerun(explorer)
    assert runs["wall_time"].is_monotonic_decreasing and set(runs["outcome"]) == {"solved"}
    assert [row[0] for row in rows(explorer)] == runs["instance"].iloc[15:30].tolist()
    assert f"Runs 16–30 of {len(runs)}" in explorer.body.value
    click(explorer, rows(explorer)[0][0])
    assert rerun(explorer).wall_time == runs["wall_time"].iloc[15]
    click(explorer, "previous")
    assert rerun(explorer).wall_time == runs["wall_time"].iloc[14]
    click(explorer, "← Runs")
    assert "Runs 16–30" in explorer.body.value


def test_the_python_line_makes_each_plot_that_is_shown(explorer):
    explorer.choices.timeout.value = "0.5m"
    click(explorer, "Plots")
    for method in explorer.pane.kind.options.values():
        explorer.pane.kind.value = method
        assert f"reread(timeout='0.5m').{method}(" in explorer.page.code
        assert base64.b64encode(screen_image(rerun(explorer))).decode() in explorer.body.value


def test_two_clicks_lead_from_a_cell_to_the_log(measured):
    explorer = Explorer(measured)
    click(explorer, rows(explorer)[0][1])
    click(explorer, HOSTILE)
    streams = dict(re.findall(r'<pre class="abc-(\w+)".*?>(.*?)</pre>', explorer.body.value, re.S))
    assert html.unescape(streams["stdout"]) == f"{HOSTILE}\nsteps 7"
    assert streams["stderr"] == "careful" and "echo steps 7" in streams["command"]
    click(explorer, HOSTILE)  # the same instance under the other configuration
    assert "exit code 3" in explorer.body.value


def test_the_log_of_a_wrong_run_has_what_the_checker_said(tmp_path):
    check = "test INST = 1 || { echo 'clause <7> is false'; exit 1; }"
    benchmark = Benchmark([1, 2], "", "echo SAT; : INST", verify=check, group_by=None)
    experiment = benchmark.submit(tmp_path / "results", workers=1)
    experiment.wait(progress=False)
    results = experiment.results()
    assert results.run(1, "default").verify_output is None
    assert results.run(2, "default").verify_output == "clause <7> is false"
    explorer = Explorer(results)
    click(explorer, rows(explorer)[0][1])
    click(explorer, "2")
    assert "clause &lt;7&gt; is false" in explorer.body.value


def test_names_stay_text_in_every_pane(measured):
    explorer = Explorer(measured)
    for pane in explorer.panes:
        click(explorer, pane.title)
        assert explorer.page, explorer.body.value
        chips = explorer.choices.chips["group"].html.value
        assert "<img src=x" not in explorer.body.value + explorer.source.value + chips
        assert "<img src=x" not in explorer._still[0]


def test_a_regular_expression_adds_a_value_to_table_and_runs(measured):
    explorer = Explorer(measured)
    explorer.choices.pattern.value = r"steps (?P<steps>\d+)"
    assert rerun(explorer).frame["echo", "steps"].tolist() == [7, 7]
    click(explorer, "Runs")
    assert rows(explorer)[0][-1] == "7"


def test_the_comparison_follows_the_choices(explorer):
    click(explorer, "Compare")
    explorer.pane.detail.value = "frame"
    click(explorer, "a", -1)
    explorer.pane.alpha.value = 0.01
    expected = explorer.view.root.compare("b's", "c", alpha=0.01)
    assert expected.summary in text_of(explorer.body.value)
    assert rerun(explorer).equals(expected.frame)
    click(explorer, "n20_1.cnf")
    assert [row[2] for row in rows(explorer)] == ["b's", "c"]


def test_each_kind_of_score_is_shown(explorer):
    click(explorer, "Scores")
    assert rerun(explorer).equals(explorer.view.root.scores())
    for kind in explorer.pane.kind.options.values():
        explorer.pane.kind.value = kind
        assert explorer.page.code.startswith(f"results.{kind}")
        assert rerun(explorer) is not None


def test_a_bad_choice_is_explained_in_place_of_stale_numbers(explorer):
    explorer.choices.timeout.value = "1000"
    assert "These runs had 100 s" in explorer.body.value
    assert not rows(explorer) and not explorer.source.value
    explorer.choices.timeout.value = ""
    click(explorer, "none")
    assert "Choose at least one configuration." in explorer.body.value
    click(explorer, "c")
    assert explorer.page.code == "results.select(configurations=['c']).aggregate()"


def test_groups_are_chosen_by_a_filter(explorer):
    explorer.choices.chips["group"].filter.value = "25"
    click(explorer, "the 1 found")
    assert [row[0] for row in rows(explorer)] == ["250 (4)"]


def test_clicks_that_arrive_together_count_once_each(explorer):
    explorer.channel.value = "x configuration 0"
    explorer.channel.value = "x configuration 0;y configuration 1;z tab 1"
    assert explorer.page.code == "results.select(configurations=['c']).outcomes"


def test_results_with_no_finished_instance_open(tmp_path):
    made = [("x1", "a", "ok", 1), ("x2", "b", "ok", 1)]
    awaited = [("x1", "b", "pending", None), ("x2", "a", "pending", None)]
    explorer = Explorer(from_rows(tmp_path, made + awaited))
    assert "a run is pending" in explorer.body.value
    for pane in explorer.panes:
        click(explorer, pane.title)
        assert "Error:" not in explorer.body.value


@pytest.mark.parametrize("aggregation", ["median", {"time": "median", "stdout_lines": "max"}])
def test_the_defined_aggregation_outlasts_a_regular_expression_and_another_builder(
    workdir, aggregation
):
    defined = {"output_builder": "stdout_lines", "aggregation": aggregation, "group_by": None}
    results = run([1, 2, 9], "", "echo steps INST", **defined).results()
    explorer = Explorer(results)
    explorer.choices.pattern.value = r"steps (?P<steps>\d+)"
    before, after = results.aggregate().frame, rerun(explorer).frame
    assert after.drop(columns="steps", level=1).equals(before)
    assert after.iloc[0, -1] == (2 if aggregation == "median" else 4)
    assert rows(explorer)[0][-1] == f"{after.iloc[0, -1]:g}"
    explorer.choices.builder.value = "memory"
    assert rerun(explorer).frame["default", "time"].item() == results.runs["time"].median()


def test_a_regular_expression_stands_beside_the_values_of_a_function(measured):
    explorer = Explorer(measured.reread(lambda run: {"mine": 3}))
    explorer.choices.pattern.value = r"steps (?P<steps>\d+)"
    assert rerun(explorer).frame["echo"].iloc[0].to_dict() == {"mine": 3, "steps": 7}
    explorer.choices.pattern.value = r"steps (?P<mine>\d+)"
    assert "There is a value 'mine' already" in text_of(explorer.body.value)


@pytest.mark.parametrize("name", ["status", "solved", "outcome"])
def test_no_name_of_a_value_misleads_the_filter(measured, name):
    explorer = Explorer(measured)
    explorer.choices.pattern.value = rf"(?P<{name}>steps) \d+"
    click(explorer, "Runs")
    for outcome, configuration in (("error", HOSTILE), ("solved", "echo")):
        explorer.runs.outcome.value = outcome
        assert [row[2:4] for row in rows(explorer)] == [[configuration, outcome]] * 2
        assert rerun(explorer)["configuration"].tolist() == [configuration] * 2
    assert rows(explorer)[0][-1] == "steps"


def test_outcomes_and_costs_sort_by_what_they_show():
    runs = {"instance": list("pqrst"), "configuration": "a", "time": 1.5, "status": "ok"}
    runs |= {"answer": ["optimum", "sat", "optimum", "optimum", "sat"]}
    runs |= {"cost": [9, 100, 10, 2**60 + 1, 2**60], "wrong": [False, False, True, False, False]}
    explorer = Explorer(read_results(pd.DataFrame(runs), 60))
    click(explorer, "Runs")
    click(explorer, "outcome")
    assert [row[3] for row in rows(explorer)] == [
        "wrong answer",
        *["unsolved"] * 2,
        *["solved"] * 2,
    ]
    click(explorer, "cost")
    assert (
        [row[0] for row in rows(explorer)] == list("stqrp") == rerun(explorer)["instance"].tolist()
    )


@pytest.fixture
def divisions():
    entrants = {"u": "a", "v": "bd", "w": "cde"}
    runs = [
        (f"{g}{n}", g, c, n + ord(c) / 10) for g in entrants for c in entrants[g] for n in (1, 2)
    ]
    frame = pd.DataFrame(runs, columns=["instance", "group", "configuration", "time"])
    return Explorer(read_results(frame, 60))


def test_one_division_has_only_its_entrants(divisions):
    click(divisions, "u")
    click(divisions, "v")
    assert rerun(divisions).frame.columns.unique(0).tolist() == list("dce")
    click(divisions, "Scores")
    divisions.pane.kind.value = "rank"
    assert divisions.page.code == "results.select(groups=['w']).rank()"
    assert [row[0] for row in rows(divisions)] == list("cde")
    click(divisions, "e")
    assert rerun(divisions).index.tolist() == list("cd")


def test_compare_offers_only_those_that_met(divisions):
    click(divisions, "Compare")
    assert "compare('b', 'd')" in divisions.page.code
    divisions.pane.first.value = "c"
    assert divisions.pane.second.options == ("d", "e")


def test_a_file_of_costs_is_compared_by_cost_and_scored_against_the_best_known():
    explorer = Explorer(read_results(shared_data("maxsat2020/costs.csv")))
    click(explorer, "Compare")
    assert "value='cost'" in explorer.page.code
    explorer.choices.best_known.value = str(shared_data("maxsat2020/best_known.csv"))
    click(explorer, "Scores")
    assert rows(explorer)[0][:2] == ["TT-Open-WBO", "0.808"]
    assert rerun(explorer)["score"].iloc[0] == pytest.approx(0.808, abs=5e-4)


def test_a_file_of_costs_gets_no_times():
    sheet = {"instance": ["a1", "a1", "a2", "a2"], "solver": [*"xyxy"], "cost": [3, 4, 5, 6]}
    results = read_results(pd.DataFrame(sheet))
    assert results.reread("time").aggregate().frame["x", "time"].isna().all()
    assert "charged" not in results.run("a1", "x")._repr_html_()
    explorer = Explorer(results)
    click(explorer, "Plots")
    assert list(rerun(explorer).axes[0].lines[0].get_ydata()) == [3, 5]
    texts = rerun(explorer).findobj(lambda each: hasattr(each, "get_text"))
    assert "300" not in " ".join(each.get_text() for each in texts)


def test_numbers_that_are_no_sizes_make_no_groups(workdir):
    def groups(names, **options):
        for name in names:
            (workdir / name).parent.mkdir(exist_ok=True)
            (workdir / name).touch()
        return str(Benchmark(names, "true", **options)).partition("Groups")[2].partition(";")[0]

    unrelated = [f"{'ab'[n % 2]}/{letter}{n * 37}x" for n, letter in enumerate("abcdefghijklm")]
    assert groups(unrelated).split() == ["a", "(7),", "b", "(6)"]
    assert groups(["a/004b0f451f7d96f6a572e9e76360f51a-x", "b/y4"]).split() == [
        "a",
        "(1),",
        "b",
        "(1)",
    ]
    assert groups(["php5", "chain5", "chain10"]).split() == ["5", "(2),", "10", "(1)"]
    assert "37 (1)" in groups(unrelated, group_by="size")


def test_the_size_plot_aggregates_as_the_table_does(tmp_path):
    benchmark = Benchmark([1, 2], "true", aggregation="median")
    experiment = benchmark.submit(tmp_path / "results", workers=1)
    experiment.wait(progress=False)
    explorer = Explorer(experiment.results())
    click(explorer, "Plots")
    explorer.pane.kind.value = "plot_size"
    assert explorer.page.code == "results.plot_size('time', aggregation='median')"
    explorer.pane.value.value = "timeouts"
    assert explorer.page.code == "results.plot_size('timeouts', aggregation='sum')"


def test_scores_are_sorted_best_first(tmp_path):
    times = {"slow": 9, "fast": 1, "middling": 5}
    explorer = Explorer(from_rows(tmp_path, [("x", name, "ok", t) for name, t in times.items()]))
    click(explorer, "Scores")
    explorer.pane.order.value = "par"
    assert rerun(explorer).index.drop("VBS").tolist() == ["fast", "middling", "slow"]
    for shown in (text_of(explorer.body.value), explorer.page.latex()):
        assert shown.index("fast") < shown.index("middling") < shown.index("slow")


def test_a_log_says_what_the_run_counts_as_and_its_python_line_shows_the_same(tmp_path):
    configurations = {"answers": "echo s SATISFIABLE; :", "mute": "echo oops >&2; :"}
    experiment = Benchmark([1], configurations, timeout=7).submit(tmp_path / "results", workers=1)
    experiment.wait(progress=False)
    explorer = Explorer(experiment.results())
    click(explorer, "Runs")
    assert [row[3] for row in rows(explorer)] == ["solved", "unsolved"]
    click(explorer, "1", 1)
    shown = " ".join(text_of(explorer.body.value).split())
    assert "outcome ● unsolved" in shown and "charged7 s" in shown and "gave no answer" in shown
    assert "oops" in shown and rerun(explorer)._repr_html_() in explorer.body.value


def test_a_grid_is_filtered_by_its_options(workdir):
    sweep = grid("true {a} -b={b}", a=["", "-a"], b=[1, 2])
    results = run([1, 2], sweep | {"other": "true"}).results()
    explorer = Explorer(results)
    options = explorer.choices.options
    assert {each.label for each in options.values()} == {"any"}
    options["b"].value = "2"
    assert rerun(explorer).frame.columns.unique("configuration").tolist() == list(sweep)[1::2]
    options["a"].value = ""
    assert rerun(explorer).frame.columns.unique("configuration").tolist() == [list(sweep)[1]]
    options["a"].index = options["b"].index = 0
    click(explorer, "Scores")
    explorer.pane.kind.value = "effects"
    assert rerun(explorer).equals(results.effects())
    click(explorer, "Plots")
    explorer.pane.kind.value = "plot_effects"
    assert explorer.page.code == "results.plot_effects()"


def test_costs_bring_quality_tests_by_cost_and_their_course(workdir):
    solvers = {"good": "echo o 9; echo o 4", "poor": "echo o 9; echo o 8"}
    results = run([1, 2], solvers, "CONF; echo s SATISFIABLE; : INST").results()
    explorer = Explorer(results)
    click(explorer, "Scores")
    assert rerun(explorer).equals(results.quality())
    explorer.pane.kind.value, explorer.pane.value.value = "rank", "cost"
    assert explorer.page.code == "results.rank(value='cost')"
    click(explorer, "Compare")
    explorer.pane.value.value = "cost"
    for detail in explorer.pane.detail.options.values():
        explorer.pane.detail.value = detail
        assert "compare('good', 'poor', value='cost')" in explorer.page.code
    click(explorer, "Plots")
    explorer.pane.kind.value = "plot_anytime"
    for index, arguments in enumerate(["", "value='gap'", "'1'"]):
        explorer.pane.course.index = index
        assert explorer.page.code == f"results.plot_anytime({arguments})"
    click(explorer, "Runs")
    click(explorer, "1")
    assert "2 costs over time" in explorer.body.value


def test_a_log_shows_the_kept_files(workdir):
    command = f"echo '{HOSTILE}' INST > plan.txt; head -c 9 /dev/zero > core.bin"
    explorer = Explorer(run([1], "", command, keep=["plan.txt", "*.bin"]).results())
    click(explorer, "Runs")
    click(explorer, "1")
    shown = text_of(explorer.body.value)
    assert "plan.txt (31 bytes)" in shown and f"{HOSTILE} 1" in shown
    assert "core.bin (9 bytes)" in shown and "This is no text" in shown
    assert "<img src=x" not in explorer.body.value


def test_long_names_stay_apart_on_their_chips(tmp_path):
    names = [f"minisat -luby -rnd-init -no-elim -ccmin-mode=2 -phase-saving={n}" for n in range(3)]
    chips = Explorer(random_results(tmp_path, names)).choices.chips["configuration"]
    labels = re.findall(r'class="abc-chip".*?>(.*?)</button>', chips.html.value)
    assert [label[-1] for label in labels] == ["0", "1", "2"] and len(labels[0]) <= 40


def test_a_disputed_run_is_marked_and_its_log_says_why(tmp_path):
    answers = [("x", "a", "ok", 1, "sat"), ("x", "b", "ok", 1, "unsat")]
    explorer = Explorer(from_rows(tmp_path, answers))
    click(explorer, "Runs")
    assert [row[3] for row in rows(explorer)] == ["disputed"] * 2
    click(explorer, "x")
    assert "This answer is disputed: another run says unsat." in explorer.body.value
