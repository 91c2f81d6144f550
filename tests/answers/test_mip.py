"""What the costs of MIP solvers are worth."""

from pathlib import Path

from abc_lab import Benchmark


def measured(instances, configurations, **options):
    experiment = Benchmark(instances, configurations, "CONF", **options).submit("out")
    experiment.wait(progress=False)
    return experiment.results()


def printing(**logs):
    for name, log in logs.items():
        Path(f"{name}.sh").write_text(log)
    return {name: f"sh {name}.sh INST" for name in logs}


def test_the_best_cost_is_one_that_a_run_printed(workdir):
    logs = printing(a="echo Objective value: 64597", b="echo Objective value: 64599")
    results = measured(["k"], logs, answers="mip")
    best = results.best_costs({"k": 64593}).loc["k"]
    assert best.tolist() == [64597, ["a", "b"], 64593, False]
    assert results.quality({"k": 64593})["score"].tolist() == [1, 1]


def test_a_best_known_cost_that_beats_a_proof_is_named(workdir):
    results = measured(["k"], printing(a="echo o 353; echo s OPTIMUM FOUND"))
    assert "beats a proven optimum on 1 instance" in str(results.quality({"k": 300}))
    assert "proven optimum" not in str(results.quality({"k": 353}))


def test_a_cost_that_is_told_only_at_the_end_qualifies_the_primal_integral(workdir):
    logs = printing(late="sleep 1.1; echo o 5", early="echo o 5; sleep 1.1")
    (note,) = (
        line for line in str(measured(["k"], logs).quality()).splitlines() if "only cost" in line
    )
    assert "'late'" in note and "'early'" not in note
