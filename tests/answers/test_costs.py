"""Which cost a run has at its limit, and costs that cannot be right."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from abc_lab import read_results
from abc_lab.definition.answers import watch
from abc_lab.runner.lines import MOST_COSTS, Scanner
from tests.running import run


def with_attempts(*changes, **options):
    """An experiment under 10 s, whose attempts are given the moments that a test is about."""
    configurations = {name: f"echo o 1; : {name}" for name in "abc"[: len(changes)]}
    run([1], configurations, timeout=10, **options)
    for path in Path("out/attempts").glob("*.jsonl"):
        header, *lines = map(json.loads, path.read_text().splitlines())
        for line in lines:
            line |= changes["abc".index(line["configuration"])]
            if line["costs"]:
                line["objective"] = "o " + line["costs"].rpartition(";")[2].partition(" ")[2]
        path.write_text("".join(json.dumps(each) + "\n" for each in (header, *lines)))
    return read_results("out")


def stopped(costs, **more):
    return {"stop": "wall", "wall_time": 10.0, "exit_code": None, "costs": costs, **more}


def test_costs_are_timed_even_where_the_log_is_shortened(workdir):
    script = "seq 3000; echo best=40; sleep 0.3; echo best=9007199254740993; seq 3000; :"
    results = run([1], {"a": script}, output_limit="1K", answers={"cost": r"best=(\d+)"}).results()
    made = results.run(1, "a")
    assert "best" not in made.stdout
    assert [cost for _, cost in made.trajectory] == [40, 2**53 + 1]
    assert made.trajectory[1][0] > 0.29


@pytest.mark.parametrize(
    ("printed", "costs"),
    [
        (b"best 9\rbest 7\rbest 5\r", "1.000 9;1.000 5"),
        (b"best 9\r\nbest 7\r\n", "1.000 9;1.000 7"),
        (b"best 1,234,567.5\n", "1.000 1234567.5"),
        (b"best 3,0,7\n", "1.000 3 0 7"),
    ],
)
def test_costs_as_tools_print_them(printed, costs):
    scanner = Scanner(watch({"cost": r"best (\S+)"}))
    scanner.feed(printed, 1)
    assert scanner.facts()["costs"] == costs


def test_costs_with_different_numbers_of_levels_are_noted(workdir):
    options = {"answers": {"cost": r"best (\S+)"}}
    results = run([1], ["7/2", "4"], "echo best CONF; : INST", **options).results()
    assert "different numbers of levels on 1 instance" in " ".join(results.quality().attrs["notes"])


def test_costs_on_stderr_are_timed_too(workdir):
    script = "echo best=40 >&2; seq 3000 >&2; sleep 0.3; echo best=9 >&2; seq 3000 >&2; :"
    results = run([1], {"a": script}, output_limit="1K", answers={"cost": r"best=(\d+)"}).results()
    (first, _), (last, cost) = results.run(1, "a").trajectory
    assert cost == 9 and last > 0.29 and last >= first


def test_costs_that_rise_on_some_instances_ask_for_an_attribute(workdir):
    script = "echo o 5; echo o INST; echo s SATISFIABLE; : CONF"
    results = run([1, 2, 9], "a", script).results()
    assert "rose during 1 run under 'a'" in results.notes[0]
    told = results.reread(attributes={"9": {"maximize": "yes"}, "1": {}, "2": {}})
    assert told.notes == [
        "A higher cost is better on 1 instance ('9'), and a lower one on the others."
    ]


def test_a_solution_without_a_cost_is_noted(workdir):
    configurations = {"mute": "echo s SATISFIABLE", "a": "echo o 3; echo s SATISFIABLE"}
    notes = run([1], configurations, "CONF; : INST").results().quality().attrs["notes"]
    assert "1 run under 'mute' that gave an answer but no cost" in " ".join(notes)


def test_a_lower_timeout_gives_the_cost_at_that_time(workdir):
    results = with_attempts(stopped("1.000 40;2.000 20;6.000 16"))
    assert results.run(1, "a").trajectory == [(1, 40), (2, 20), (6, 16)]
    lower = results.reread(timeout=5).run(1, "a")
    assert (lower.objective, lower.trajectory) == ("20", [(1, 40), (2, 20)])
    assert results.reread(timeout=0.5).run(1, "a").objective is None
    assert results.reread("cost", timeout=5).runs.cost.tolist() == [20]


def test_costs_without_times_say_so_under_a_lower_timeout(workdir):
    results = with_attempts(stopped(None))
    assert results.run(1, "a").objective == "1"
    with pytest.warns(match="No times are stored"):
        assert results.run(1, "a").trajectory == []
    lower = results.reread(timeout=5)
    assert lower.run(1, "a").objective is None
    assert any("No times are stored" in note for note in lower.notes)


@pytest.mark.parametrize(
    ("costs", "signal", "counts", "note"),
    [
        ("10.600 7", None, "7", "counts as the report"),
        ("1.000 9;10.020 7", 15, "7", "counts as the report"),
        ("1.000 9;10.600 7", None, "9", "do not count"),
        ("10.600 7", 9, None, "do not count"),
        ("10.200 9;10.800 7", None, "9", "do not count"),
    ],
)
def test_after_the_limit_only_a_report_counts(workdir, costs, signal, counts, note):
    results = with_attempts(stopped(costs, signal=signal))
    assert results.run(1, "a").objective == counts
    assert any(note in each for each in results.notes)
    assert all(seconds <= 10 for seconds, _ in results.run(1, "a").trajectory)


def test_a_real_solver_that_ignores_sigterm_gains_nothing(workdir):
    script = "trap 'sleep 0.5; echo o 1' TERM; echo o 9; while :; do sleep 0.05; done; :"
    assert run([1], {"a": script}, timeout=2).results().run(1, "a").objective == "9"


def test_costs_that_all_came_at_the_end_are_noted(workdir):
    ended = {"wall_time": 4.0, "verdict": "s OPTIMUM FOUND"}
    results = with_attempts(ended | {"costs": "3.990 9;3.990 7"}, ended | {"costs": "1.0 9;4.0 7"})
    (note,) = results.notes
    assert "1 run under 'a'" in note and "terminal=True" in note


def test_costs_that_rise_ask_for_maximize(workdir):
    results = with_attempts(stopped("1.000 3;2.000 8"))
    assert "Set maximize=True" in results.notes[0]
    assert results.reread(maximize=True).notes == []


def test_a_cost_better_than_the_expected_optimum_is_wrong(workdir):
    results = with_attempts(stopped("1.000 779"), stopped("1.000 5001"), expected={"1": 5000})
    assert results.runs.wrong.tolist() == [True, False]
    assert results.reread(maximize=True).runs.wrong.tolist() == [False, True]


def test_a_cost_better_than_a_proven_optimum_is_disputed(workdir):
    proof = {"verdict": "s OPTIMUM FOUND", "costs": f"0.001 3 {2**53 + 1}"}
    results = with_attempts(proof, stopped(f"1.000 3 {2**53}"), stopped("1.000 4 0"))
    assert results.answers.frame.configuration.tolist() == ["a", "b"]
    assert f"the cost 3 {2**53} from 'b'" in results.answers.notes[0]


def test_a_run_stores_a_bounded_number_of_costs():
    scanner = Scanner(watch(None))
    for step in range(5000):
        scanner.feed(f"o {5000 - step}\n".encode(), step / 10)
    points = [each.split() for each in scanner.facts()["costs"].split(";")]
    assert 100 < len(points) <= MOST_COSTS and (points[0][1], points[-1][1]) == ("5000", "1")
    times = [float(seconds) for seconds, _ in points]
    assert max(b / a for a, b in pairwise(times) if a > 5) < 1.2
