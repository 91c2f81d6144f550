"""Other people's results, read as a user would, against the figures that they published."""

import pandas as pd
import pytest

from abc_lab import read_results
from tests.support import shared_data


@pytest.fixture(scope="module")
def competition():
    return read_results(shared_data("sat2023/results_main_detailed.csv"), timeout=5000)


def test_all_rows_of_sat_competition_2023(competition):
    published = pd.read_csv(shared_data("sat2023/published_main_scores.csv"), dtype={"par2": str})
    ours = competition.scores(k=2).loc[published["csv_column"].replace("(row minimum)", "VBS")]
    assert len(ours) == 43
    assert list(ours["solved"]) == list(published["solved"])
    assert [f"{par:.2f}" for par in ours["par"]] == list(published["par2"])


def test_its_best_portfolios(competition):
    found = competition.portfolios(3)
    assert [f"{par:.2f}" for par in found["par"]] == ["3274.01", "2434.72", "2138.96"]
    pair = competition.select(found.loc[2, "configurations"]).scores().loc["VBS"]
    assert (pair["solved"], pair["par"]) == pytest.approx(found.loc[2, ["solved", "par"]].tolist())


def test_the_shifted_geometric_means_of_mittelmann():
    scores = read_results(shared_data("mittelmann/milp.csv"), timeout=7200).scores(shift=10)
    published = {
        "COPT": 1,
        "optverse": 1.72,
        "XSMOO": 5.15,
        "HiGHS": 7.36,
        "SCIPC": 8.45,
        "SCIP": 9.93,
    }
    assert scores["sgm_ratio"].drop("VBS").round(2).to_dict() == published


def test_its_winner_against_the_runner_up(competition):
    result = competition.compare("SBVA-sbva_cadical", "Kissat_MAB_prop_pr-no_sym")
    assert (result.wins, result.losses, result.dropped_unsolved) == (147, 169, 84)
    assert (result.test, round(result.p, 6), result.winner) == ("sign", 0.237418, None)


@pytest.mark.parametrize(
    ("shuffles", "printed"),
    [
        (50, "9 -0.764424 -0.0776982 0.533711 0.444615"),
        (5, "8 1.93455 0.167991 0.3975 0.0530455"),
    ],
)
def test_the_output_of_the_authors_program(shuffles, printed, tmp_path):
    runs = pd.read_csv(shared_data("shuffles/runs.csv"), dtype={"wall_time": str})
    runs[runs["repetition"] <= shuffles].to_csv(tmp_path / "runs.csv", index=False)
    result = read_results(tmp_path / "runs.csv", timeout=1200).compare(min_time=5)
    numbers = result.kept, result.z, result.r, result.pi, result.p
    assert " ".join(f"{number:.6g}" for number in numbers) == printed


def test_runs_that_benchexec_found_wrong_raise_the_alarm():
    answers = read_results(shared_data("benchexec/results.xml.bz2")).answers
    assert list(answers.frame["verdict"]) == ["wrong"] * 8


def test_each_solver_is_scored_on_what_it_entered():
    results = read_results(shared_data("smtcomp/2019-challenge.csv"), timeout=43200)
    table = results.scores()
    assert list(table.loc["Yices 2.6.2-wrapped-sq", ["instances", "solved"]]) == [29, 24]
    legend = [text.get_text() for text in results.plot_cactus().legends[0].get_texts()]
    assert legend[0] == "Yices 2.6.2-wrapped-sq (24 of 29)"
    assert "not all rows compare" in " ".join(table.notes)
