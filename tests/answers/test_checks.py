"""A solver that lies, gives up or misreads never wins, and an honest one is never convicted."""

import gzip
import lzma
import shutil
import sys
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import Benchmark, Configuration, Paper, read_results
from abc_lab.errors import DefinitionError, FormatError
from tests.answers import problems
from tests.running import run, script, stored
from tests.support import drat_trim, need

CASES = Path(__file__).with_name("cases")
YES, NO = "p cnf 3 2\n1 2 0\n-1 3 0\n", "p cnf 2 4\n1 2 0\n-1 2 0\n1 -2 0\n-1 -2 0\n"


@pytest.fixture(autouse=True)
def files(workdir):
    shutil.copytree(CASES, ".", dirs_exist_ok=True)
    problems.write(yes_cnf=YES, no_cnf=NO)
    script("liar", "echo s SATISFIABLE; echo v -1 -2 -3 0")
    script("denier", "echo s UNSATISFIABLE")
    script("mute", "echo s SATISFIABLE")


def judged(results):
    """By configuration, a word for each run: + for solved, then what was checked."""
    runs = results.runs
    words = runs.solved.map({True: "+", False: "-"}) + runs.checked.fillna("")
    return words.groupby(runs.configuration).agg(" ".join).to_dict()


def results_of(instances, configurations, **options):
    options = {"group_by": None} | options
    return run(instances, configurations, **options).results()


# Models


def test_a_solver_that_lists_all_models_has_answered_sat():
    need("cryptominisat5")
    solvers = {"all": "cryptominisat5 --maxsol 9", "denier": "./denier"}
    results = results_of(["no.cnf", "yes.cnf"], solvers)
    assert judged(results) == {"all": "+ +confirmed", "denier": "+ -refuted"}


def test_the_virtual_best_solver_has_every_confirmed_answer():
    need("cadical")
    scores = results_of(["yes.cnf"], {"mute": "./mute", "cadical": "cadical"}).scores()
    assert scores["confirmed"].to_dict() == {"mute": 0, "cadical": 1, "VBS": 1}


def test_a_configuration_that_names_the_instance_does_not_get_it_again_as_its_proof():
    need("cadical")
    results = results_of(["yes.cnf"], {"own": "cadical INST -q", "plain": "cadical"})
    assert judged(results) == {"own": "+confirmed", "plain": "+confirmed"}
    assert Path("yes.cnf").read_text() == YES


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_false_model_is_wrong_and_a_true_one_refutes_unsat(shuffle):
    need("cadical")
    Path("yes.cnf.gz").write_bytes(gzip.compress(YES.replace("-1 3", "3").encode()))
    solvers = {"cadical": "cadical", "liar": "./liar", "denier": "./denier"}
    experiment = run(["no.cnf", "yes.cnf.gz"], solvers, shuffle=shuffle, group_by=None)
    results = experiment.results()
    assert judged(results) == {
        "cadical": "+ +confirmed",
        "liar": "-refuted -refuted",
        "denier": "+ -refuted",
    }
    assert "(3 ok, 3 wrong)" in experiment.wait(progress=False).summary
    (note,) = results.notes
    assert "2 under 'liar'" in note and "falsifies clause" in note
    assert results.select("denier").notes[0].startswith("'denier' gave 1 wrong answer")
    results.save("saved")
    assert judged(read_results("saved/runs.csv")) == judged(results)


def test_the_whole_model_is_read_however_short_the_log_is_kept():
    Path("a.cnf").write_text("p cnf 30000 1\n15000 0\n")
    script("long", 'echo s SATISFIABLE; seq -f "v $1%.0f" 30000; echo v 0; seq 99999')
    signs = {"true": "./long ''", "false": "./long -"}
    results = results_of("a.cnf", signs, output_limit="1K")
    assert judged(results) == {"true": "+confirmed", "false": "-refuted"}


def test_check_false_trusts_the_solver_and_repeats_no_run():
    assert judged(results_of("yes.cnf", "./liar")) == {"./liar": "-refuted"}
    assert judged(results_of("yes.cnf", "./liar", check=False)) == {"./liar": "+"}
    assert len(stored()) == 1


def test_a_bare_cost_disputes_an_optimum_but_not_the_cost_of_its_model():
    need("clasp")
    problems.pb()
    script("claim", "echo o $1; echo s SATISFIABLE")
    results = results_of("yes.opb", {"clasp": "clasp", "low": "./claim 0", "high": "./claim 9"})
    assert judged(results) == {"clasp": "-confirmed", "low": "-", "high": "-"}
    results.save("saved")
    for each in (results, read_results("saved/runs.csv")):
        assert each.quality()["best"].to_dict() == {"clasp": 1, "low": 0, "high": 0}
        assert "no cost" not in str(each.quality().notes)
    assert "Gave a disputed answer" in str(results.aggregate().notes)


def test_a_best_cost_that_no_model_bears_out_is_said_to_be_a_claim():
    problems.pb()
    script("claim", "echo o $1; echo s SATISFIABLE; [ $1 = 0 ] || echo v x1 -x2")
    results = results_of("yes.opb", {"honest": "./claim 3", "bare": "./claim 0"})
    claim = "No checked model bears out the best cost, which 1 run under 'bare' claimed"
    assert claim in repr(results.quality()) and claim in " ".join(repr(Paper(results)).split())
    assert "checked model" not in str(results.select(["honest"]).quality().notes)


def test_a_note_on_wrong_answers_is_about_the_configurations_that_are_shown():
    need("cadical")
    results = results_of("yes.cnf", {"cadical": "cadical", "liar": "./liar", "denier": "./denier"})
    (note,) = [each for each in results.compare("cadical", "denier").notes if "wrong" in each]
    assert note.endswith("'yes.cnf': another run's model is confirmed.")
    text = " ".join(repr(Paper(results, most=1, baseline="liar")).split())
    assert text.count("count as unsolved") + text.count("counted as unsolved") == 1


@pytest.mark.parametrize("column", ["wrong", "cpu_time", "limit"])
def test_saved_runs_without_a_column_are_judged_the_same(column):
    need("cadical")
    results = results_of("yes.cnf", {"cadical": "cadical", "liar": "./liar"})
    results.save("saved")
    pd.read_csv("saved/runs.csv").drop(columns=column).to_csv("cut.csv", index=False)
    assert judged(read_results("cut.csv", timeout=300)) == judged(results)


def test_costs_are_checked_and_refute_a_worse_optimum():
    need("clasp")
    problems.maxsat()
    problems.pb()
    script("claim", "echo s OPTIMUM FOUND; [ $1 = - ] || echo o $1; echo v x1 -x2")
    claims = {"clasp": "clasp", "cheap": "./claim 2", "hasty": "./claim 3", "quiet": "./claim -"}
    results = results_of(["yes.opb", "yes.wcnf"], claims)
    refuted = dict.fromkeys(["cheap", "hasty", "quiet"], "-refuted -refuted")
    assert judged(results) == {"clasp": "+confirmed +confirmed"} | refuted
    assert results.answers.frame.reason[0] == "its model costs 3, not 2"


def test_a_dispute_counts_for_nobody_until_it_is_settled():
    rivals = {"mute": "./mute", "denier": "./denier"}
    results = results_of("yes.cnf", rivals)
    assert judged(results) == {"mute": "-", "denier": "-"} and results.answers.alarm
    assert results.scores()["solved"].sum() == 0
    settled = results_of("yes.cnf", rivals, expected={"yes": "sat"})
    assert judged(settled) == {"mute": "+confirmed", "denier": "-refuted"}


# Checkers


def test_proofs_are_checked_on_plain_files_and_removed():
    drat_trim()
    Path("yes.cnf.xz").write_bytes(lzma.compress(YES.encode()))
    Path("trivial.cnf").write_text("p cnf 1 2\n1 0\n-1 0\n")  # drat-trim exits with 1 on it
    script("denier", "echo s UNSATISFIABLE; echo $2 >&2; echo 0 >$2")
    instances = ["no.cnf", "trivial.cnf", "yes.cnf.xz"]
    solvers = {
        "cadical": "cadical -n INST {proof}",
        "denier": "./denier INST {proof}",
        "no proof": "cadical -n INST",
    }
    verify = {"unsat": "drat-trim INST {proof}"}
    results = results_of(instances, solvers, combine="CONF", verify=verify)
    assert judged(results) == {
        "cadical": "+confirmed +confirmed +",
        "denier": "-refuted +confirmed -refuted",
        "no proof": "+ + +",
    }
    assert len(results.notes) == 1
    assert not Path(results.run("no.cnf", "denier").stderr.strip()).exists()


@pytest.mark.parametrize("form", ["drat-trim INST p.drat", "drat-trim INST p.drat | cat"])
def test_a_checker_of_proofs_says_nothing_of_a_model(form):
    drat_trim()
    options = {"verify": form, "combine": "CONF INST p.drat", "check": False}
    results = results_of(["no.cnf", "yes.cnf"], {"a": "cadical"}, **options)
    assert judged(results) == {"a": "+confirmed +"} and results.notes == []


def test_plans_are_judged_by_what_the_validator_prints():
    need("up")
    problems.planning()
    script("plan", 'echo "$1" | tr ";" "\\n" >$3; echo s SATISFIABLE')
    plans = {"right": "'(go a b);(go b c)'", "short": "'(go a b)'"}
    verify = "up plan-validation --pddl domain.txt INST --plan {proof}"
    results = results_of("yes.pddl", plans, combine="./plan CONF INST {proof}", verify=verify)
    assert judged(results) == {"right": "+confirmed", "short": "-refuted"}


def test_a_failing_stage_of_a_pipe_fails_the_check():
    need("cadical")
    script("check", "! grep -q 'v -1 -2 -3' $2")
    options = {"verify": "./check INST OUTPUT | tee log", "check": False}
    results = results_of("no.cnf", {"cadical": "cadical", "liar": "./liar"}, **options)
    assert judged(results) == {"cadical": "+", "liar": "-refuted"}


def test_a_checker_that_crashes_or_times_out_leaves_the_run_unchecked():
    checkers = {
        "signal": "kill -SEGV $$",
        "exception": f"{sys.executable} -c 1/0",
        "timeout": "timeout 0.01 sleep 9",
        "assertion": f"{sys.executable} -c 'assert False'",
    }
    for name, text in checkers.items():
        script(f"{name}.sh", text)
    results = results_of(list(checkers), {"a": "./mute"}, verify='{"sat": "./INST.sh"}')
    assert judged(results) == {"a": "+ + + -refuted"}
    assert any("verify gave no verdict on 3 runs" in note for note in results.notes)


@pytest.mark.parametrize(
    ("verify", "cause"),
    [
        ({"UNSAT": "true"}, "key of verify"),
        ({"sat": ""}, "no command"),
        ("cat {proof}", "writes it"),
    ],
)
def test_a_mistake_in_verify_is_named(verify, cause):
    with pytest.raises(DefinitionError, match=cause):
        Benchmark("yes.cnf", "./mute", verify=verify)


# Values


def counters(*counts, **options):
    configurations = {f"c{at}": f"./counter.sh {count}" for at, count in enumerate(counts)}
    return results_of("four-models.cnf", configurations, **options)


def test_counts_are_compared_with_each_other_and_with_expected():
    results = counters(4, 1024)
    assert judged(results) == {"c0": "-", "c1": "-"}
    assert "4 from 'c0' stands against 1024 from 'c1'" in results.notes[0]
    results = counters(4, 1024, expected={"four-models": 4})
    assert judged(results) == {"c0": "+confirmed", "c1": "-refuted"}
    assert results.runs.answer_value.tolist() == [4, 1024]
    assert results.run("four-models.cnf", "c0").objective is None
    results.save("saved")
    assert read_results("saved/runs.csv").runs.answer_value.tolist() == [4, 1024]


def test_a_count_keeps_every_digit():
    count = Decimal("7" * 100_000)
    Path("true.csv").write_text(f"instance,expected\nfour-models,{count}\n")
    script("big", f"echo s SATISFIABLE; echo c s exact arb int {str(count)[:-1]}$1")
    results = results_of("four-models.cnf", {"a": "./big 7", "b": "./big 8"}, expected="true.csv")
    assert judged(results) == {"a": "+confirmed", "b": "-refuted"}
    assert results.run("four-models.cnf", "a").answer_value == count


@pytest.mark.parametrize(
    ("lines", "solved"),
    [
        (["c s exact arb int 1267650600228229401496703205376", "s mc 1.26765e+30"], [True, True]),
        (["c s exact arb frac 3/10", "c s exact double float 0.30000000000000004"], [True, True]),
        (["c s exact double float 0.5", "s wmc 0.54"], [False, False]),
        (["c s exact arb int 0", "s UNSATISFIABLE"], [True, True]),
        (["c s exact arb int 7", "s UNSATISFIABLE"], [False, False]),
        (["c s approx arb int 7", "s SATISFIABLE"], [True, False]),
    ],
)
def test_counts_as_counters_print_them(lines, solved):
    assert results_of([1], lines, combine="echo CONF; : INST").runs.solved.tolist() == solved


def test_tolerance_for_all_or_for_one_configuration():
    assert counters(100, 110, tolerance="10%").runs.solved.all()
    assert not read_results("out").reread(tolerance=0.05).runs.solved.any()
    rough = Configuration("./counter.sh 110", tolerance=0.1)
    configurations = {"rough": rough, "exact": "./counter.sh 101"}
    results = results_of("four-models.cnf", configurations, expected={"four-models": 100})
    assert judged(results) == {"rough": "+confirmed", "exact": "-refuted"}


def test_a_value_by_a_pattern_or_a_function():
    said = {"a": "echo n=1,000; :", "b": "echo n=1000; :", "c": "true"}
    results = results_of([1], said, answers={"value": r"n=(\S+)"})
    assert judged(results) == {"a": "+", "b": "+", "c": "-"}
    by_length = results.reread(answers=lambda run: {"value": len(run.stdout)})
    assert by_length.runs.answer_value.tolist() == [8, 7, 0] and by_length.answers.alarm
    assert "answer_value" not in results.reread(answers="none").runs


def test_an_expected_that_can_check_nothing_is_an_error():
    with pytest.raises(DefinitionError, match="it names 'other'"):
        run("yes.cnf", "./mute", expected={"other": "sat"})
    with pytest.raises(DefinitionError, match="no run printed a value or a cost"):
        run("yes.cnf", "./mute", expected={"yes": 4})
    with pytest.raises(DefinitionError, match="no run printed a verdict"):
        run([1], "true", folder="other", expected={"1": "sat"})
    assert "checks nothing" in " ".join(read_results("other").notes)


def test_expected_reads_miplibs_solu():
    Path("a.solu").write_text("=opt=  a  302.000000000 \t\n=inf= b\n=best= c 9\n\n=unkn= d\n")
    script("mip", "echo 'Result - Optimal solution found'; echo 'Objective value: 301.99999'")
    names = ["a.mps.gz", "b.mps.gz", "c.mps.gz", "d.mps.gz"]
    for name in names:
        Path(name).touch()
    results = results_of(names, {"a": "./mip"}, expected="a.solu")
    assert judged(results) == {"a": "+confirmed -refuted + +"}
    Path("a.solu").write_text("=opt= a 1\n=opt= b\n")
    with pytest.raises(FormatError, match="line 2"):
        run(names, "./mip", expected="a.solu")


# Verdicts


def test_no_verdict_is_no_success_where_one_is_due():
    need("picosat", "cadical")
    shutil.copy(shutil.which("picosat"), "unknown-tool")
    shutil.copy("yes.cnf", "plain")
    for instance, command in (("plain", "picosat --fast"), ("yes.cnf", "./unknown-tool --fast")):
        experiment = run(instance, command, folder=f"{instance}-out")
        assert "(1 unsolved)" in experiment.wait(progress=False).summary
        assert "unknown command line option" in experiment.results().errors().reason[0]
    assert judged(results_of("yes.cnf", {"a": "gzip -c"})) == {"a": "+"}
    assert judged(results_of("yes.cnf", {"a": "picosat --fast"}, answers="none")) == {"a": "+"}


def test_the_same_runs_give_the_same_numbers_in_one_folder_or_in_several():
    need("cadical", "picosat")
    for name, text in {"no": NO, "yes": YES}.items():
        Path(f"{name}.xz").write_bytes(lzma.compress(text.encode()))
    script("silent", "true")
    solvers = {"cadical": "cadical", "picosat": "picosat", "denier": "./denier", "s": "./silent"}
    together = results_of("*.xz", solvers)
    for name, command in solvers.items():
        run("*.xz", {name: command}, folder=f"of-{name}", group_by=None)
    merged = read_results([f"of-{name}" for name in solvers])
    wanted = {"cadical": "+ +confirmed", "picosat": "- -", "denier": "+ -refuted", "s": "- -"}
    assert judged(merged) == judged(together) == wanted
    pd.testing.assert_series_equal(merged.scores()["solved"], together.scores()["solved"])


def test_listing_all_solutions_makes_no_optimisation_problem():
    need("minizinc")
    results = results_of("queens.mzn", {"one": "minizinc", "all": "minizinc -a"})
    assert results.runs.answer.tolist() == ["sat", "sat"] and results.runs.solved.all()


def test_the_seconds_after_a_cost_are_no_second_level():
    results = results_of([1], ["./timed-bounds.sh 0.5", "./timed-bounds.sh 1.2"])
    assert results.runs.solved.all() and results.best_costs()["cost"].tolist() == [45]


def test_a_solution_that_cbc_has_called_infeasible_solves_nothing():
    results = results_of([1], "./cbc-postprocessed.sh")
    assert not results.runs.solved.any() and "infeasible" in results.errors().reason[0]


def test_an_answer_against_status_is_wrong_although_the_solver_then_fails():
    need("z3", "cvc5")
    assert judged(results_of("wrong-status.smt2", "z3;cvc5")) == {
        "z3": "-refuted",
        "cvc5": "-refuted",
    }


def test_a_plan_that_was_found_before_the_limit_counts():
    script("lama", "echo 'Plan length: 4 step(s).'; echo Plan cost: 4; sleep 99")
    results = results_of([1], {"a": "./lama"}, timeout=3)
    assert (results.runs.solved[0], results.runs.time[0]) == (True, 3)
    assert results.scores()["solved"]["a"] == 1
    assert not results.reread(timeout=0.0001).runs.solved[0]
