import numpy as np
import pandas as pd
import pytest
from pytest import approx

from abc_lab import read_results
from abc_lab.analysis.race import standing
from abc_lab.backends.racing import race_order
from abc_lab.errors import UsageError
from abc_lab.result_set import runs_of
from tests.analysis.frames import raced
from tests.notebook.made_up import from_rows
from tests.support import shared_data

ORDER = race_order([f"i{n}" for n in range(100)], 1)


def rows(name, times, answer="sat"):
    """In the race's order, under a limit of 10 s."""
    return [
        (instance, name, *(("ok", time, answer) if time < 10 else ("timeout", 10, None)))
        for instance, time in zip(ORDER, times, strict=False)
    ]


def stopped(folder):
    """As a live race leaves it: decided after 6 instances, with 2 more run ahead."""
    complete = from_rows(folder, rows("fast", [1] * 100) + rows("slow", [10] * 100))
    return raced(complete, lambda runs: runs["instance"].isin(ORDER[8:]))


def test_complete_results_are_replayed(tmp_path):
    race = from_rows(tmp_path, rows("slow", [10] * 100) + rows("fast", [1] * 100)).race()
    assert (race.winner, race.decided, race.share) == ("fast", True, approx(0.06))
    assert race.summary == (
        "fast has a lower PAR-2 than slow on these instances, with 95% confidence: this would "
        "have been decided after 6 of 100 instances and 6% of the solver time."
    )
    assert list(race.frame.loc["slow"][:5]) == ["dropped", 6, 20, "fast", approx(1)]
    (curve, _) = race.plot().axes[0].lines
    assert curve.get_ydata()[-1] == approx(race.frame.loc["slow", "evidence"])
    assert curve.get_ydata()[-2] < 20 <= curve.get_ydata()[-1]


def test_a_stopped_race_counts_what_ran_ahead_and_estimates_the_rest(tmp_path):
    race = stopped(tmp_path).race()
    assert race.share == approx(0.08)
    assert race.summary.endswith(
        "in about 8% of the solver time, which saved about 16 min 52 s; "
        "answers on the instances not run are unchecked."
    )


def test_what_is_made_of_a_stopped_race_says_so(tmp_path):
    results = stopped(tmp_path)
    assert "p is not valid" in results.compare().summary
    assert "p is not valid" in str(results.rank())
    assert "stopped by its outcome" in " ".join(results.scores().attrs["notes"])
    assert "stopped by its outcome" in results.plot_cactus().axes[0].get_title("left")
    assert "no guarantee" in " ".join(results.race(alpha=0.2).notes)
    assert "no guarantee" in " ".join(results.reread(timeout=5).race().notes)
    assert "no guarantee" not in " ".join(results.race().notes)


def test_a_saved_or_merged_race_is_still_a_sample(tmp_path):
    results = stopped(tmp_path)
    results.save(tmp_path / "saved")
    (tmp_path / "more.csv").write_text(f"instance,solver,time,limit\n{ORDER[0]},third,2,10\n")
    saved = read_results(tmp_path / "saved/runs.csv")
    assert saved.race().summary == results.race().summary
    assert list(saved.runs) == list(results.runs)
    for again in (saved, read_results([tmp_path / "saved/runs.csv", tmp_path / "more.csv"])):
        assert "p is not valid" in again.compare("fast", "slow").summary


def test_when_the_instances_run_out_only_a_clear_lead_wins(tmp_path):
    race = from_rows(tmp_path, rows("a", [2] * 20) + rows("b", [2] * 19 + [1])).race()
    assert (race.winner, race.leader, race.decided, race.share) == (None, "b", False, 1)
    assert "too close to call" in race.summary and "1.95 s against 2 s for a" in race.summary
    race = from_rows(tmp_path, rows("a", [2] * 20) + rows("b", [1.9] * 20)).race()
    assert (race.winner, race.decided) == ("b", False)
    assert "ran out of instances, and b won" in race.summary
    tie = from_rows(tmp_path, rows("a", [2] * 20) + rows("b", [2] * 20)).race()
    assert tie.winner is None and "tie exactly" in tie.summary


def test_a_dispute_suspends_the_verdict_even_beyond_the_instances_that_decided(tmp_path):
    results = from_rows(tmp_path, rows("liar", [1] * 100) + rows("slow", [10] * 99 + [9], "unsat"))
    race = results.race()
    assert (race.winner, race.decided) == (None, False)
    assert f"suspended, since answers conflict on '{ORDER[-1]}'" in race.summary
    assert standing(runs_of(results)).dropped == []


def test_a_wrong_answer_is_charged_and_named(tmp_path):
    from_rows(tmp_path, rows("fast", [1] * 100) + rows("slow", [10] * 100))
    sheet = pd.read_csv(tmp_path / "runs.csv")
    sheet.assign(wrong=sheet.index == 0).to_csv(tmp_path / "runs.csv", index=False)
    race = read_results(tmp_path / "runs.csv", timeout=10).race()
    assert (race.winner, race.instances) == ("fast", 7)
    assert race.summary.endswith("fast gave 1 wrong answer, counted as unsolved.")


def test_crashes_are_in_the_sentence(tmp_path):
    crashes = [(instance, "broken", "error", 0.01, None) for instance in ORDER]
    race = from_rows(tmp_path, rows("a", [9] * 100) + crashes).race()
    assert race.winner == "a" and "broken crashed on 100 of 100 runs" in race.summary


@pytest.mark.parametrize(("method", "limit"), [("race", "1,000"), ("rank", "500")])
def test_too_many_configurations_are_refused(tmp_path, method, limit):
    results = from_rows(tmp_path, [row for n in range(1001) for row in rows(f"c{n}", [1, 2])])
    with pytest.raises(UsageError, match=f"at most {limit} configurations"):
        getattr(results, method)()


def test_one_configuration_is_no_race(tmp_path):
    with pytest.raises(UsageError, match="two configurations"):
        from_rows(tmp_path, rows("a", [1])).race()


def test_the_field_of_sat_competition_2023_is_decided_in_a_third_of_the_time():
    results = read_results(shared_data("sat2023/results_main_detailed.csv"), timeout=5000)
    races = [results.race(seed=seed) for seed in range(1, 12)]
    assert {race.leader for race in races} == {"SBVA-sbva_cadical"}
    assert np.median([race.share for race in races]) <= 0.35
