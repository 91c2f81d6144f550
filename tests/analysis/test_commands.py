import io
import subprocess
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import read_results
from abc_lab.errors import AbcLabWarning, UsageError
from tests.running import abc_lab
from tests.support import need

ODD = "new_$1 & 100%"


def write(name, slowdown=1, answer="sat", configurations=("old", ODD)):
    rows = [
        (f"f{size}", configuration, seed, (9 * size + seed) * slowdown / speed, "ok", said)
        for configuration, speed, said in zip(configurations, (1, 2), ("sat", answer), strict=True)
        for size in (1, 2, 3)
        for seed in range(1, 6)
    ]
    columns = ["instance", "configuration", "repetition", "wall_time", "status", "answer"]
    pd.DataFrame(rows, columns=columns).to_csv(name, index=False)
    return read_results(name, timeout=100)


@pytest.fixture
def command(workdir):
    def run(*arguments):
        done = abc_lab(*arguments, "--timeout", "100")
        return done.returncode, done.stdout, done.stderr

    write("a.csv")
    return run


def test_two_configurations(command):
    code, out, _ = command("compare", "a.csv", "--configurations", "old", ODD)
    assert code == 0 and out.startswith(f"{ODD} was faster than old on these 3 instances")
    _, out, err = command("compare", "a.csv", "--configurations", "old", ODD, "--format", "csv")
    assert list(pd.read_csv(io.StringIO(out))["pi"]) == [0, 0, 0] and "Kept 3 of 3" in err


def test_a_regression_exits_3(command):
    write("slow.csv", slowdown=1.5)
    code, out, _ = command("compare", "slow.csv", "a.csv")
    assert code == 3 and out.startswith("6 regressions (slower: 6)")
    assert command("compare", "a.csv", "slow.csv")[0] == 0
    assert command("compare", "slow.csv", "a.csv", "--min-percent", "60")[0] == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["rank"],
        ["rank", "--scores"],
        ["compare", "b.csv"],
        ["compare", "--configurations", "old", ODD],
    ],
)
def test_conflicting_answers_exit_3(command, arguments):
    write("b.csv", answer="unsat")
    code, out, err = command(arguments[0], "b.csv", *arguments[1:])
    assert code == 3 and (out + err).count("Answers conflict on 3 instances") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "a.csv"], "Give either"),
        (["compare", "a.csv", "a.csv", "--min-time", "1"], "only with --configurations"),
        (["compare", "a.csv", "--configurations", "old", "odl"], "Did you mean 'old'"),
        (["compare", "a.csv", "other.csv"], "in common"),
        (["rank", "a.csv", "-k", "10"], "only with --scores"),
    ],
)
def test_bad_usage_exits_2(command, arguments, message):
    write("other.csv", configurations="xy")
    code, _, err = command(*arguments)
    assert code == 2 and message in err


def test_rank_prints_data_alone_to_stdout(command):
    code, out, err = command("rank", "a.csv", "--format", "csv")
    assert code == 0 and "Kendall-Wei" in err
    assert list(pd.read_csv(io.StringIO(out))["configuration"]) == [ODD, "old"]


def test_the_latex_compiles(command):
    need("pdflatex")
    tables = [
        command("rank", "a.csv", "--format", "latex", *options)[1]
        for options in ([], ["--scores"], ["--pairwise", "r"], ["--pairwise", "p"])
    ]
    Path("paper.tex").write_text(
        "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
        + "".join(tables)
        + "\\end{document}"
    )
    latex = subprocess.run(["pdflatex", "-halt-on-error", "paper"], capture_output=True, text=True)
    assert latex.returncode == 0 and "Overfull" not in latex.stdout, latex.stdout


def test_an_aggregated_table_as_reference(workdir):
    write("a.csv").aggregate().save("table.dat")
    reference = read_results("table.dat")
    assert write("a.csv").changes_from(reference).summary.startswith("No regression in 6 comp")
    assert write("slow.csv", slowdown=1.5).changes_from(reference).regressed
    with pytest.raises(UsageError, match="aggregated table"):
        reference.rank()


@pytest.mark.parametrize(("code", "regressed"), [(0, False), (2, True)])
def test_a_comparison_script_as_rule(workdir, code, regressed):
    script = workdir / "rule.sh"
    script.write_text(f'#!/bin/sh\ncmp -s "$1" "$2" || echo they differ\nexit {code}\n')
    script.chmod(0o755)
    changes = write("slow.csv", slowdown=1.5).changes_from(write("a.csv"), rule=script)
    assert changes.regressed == regressed and "they differ" in changes.notes


def test_another_limit_is_warned_of(workdir):
    results = write("a.csv")
    with pytest.warns(AbcLabWarning, match="timeout is 50 s, and was 100 s"):
        assert not results.reread(timeout=50).changes_from(results).regressed


def test_a_selection_is_analysed_alone(workdir):
    results = write("a.csv")
    part = results.select([ODD, "old"], groups=[2, 3])
    assert (part.compare().first, part.compare().kept) == (ODD, 2)
    assert list(part.scores()["sat"]) == [2, 2, 2]
    assert part.changes_from(results).compared == 4
    with pytest.raises(UsageError, match="only 'old'"):
        results.select("old").compare()


def test_a_race_is_replayed(command):
    code, out, _ = command("rank", "a.csv", "--race", "-k", "1", "--alpha", "0.1")
    assert code == 0 and out.startswith("The race ran out of instances") and "PAR-1" in out
    out = command("rank", "a.csv", "--race", "--alpha", "0.1", "--format", "csv")[1]
    assert list(pd.read_csv(io.StringIO(out))["status"]) == ["winner", "still in"]


def test_costs_are_shown_ranked_and_regress(command):
    header = "instance,configuration,status,answer,wall_time,cost\n"
    for name, cost in (("old.csv", 776), ("new.csv", 1654)):
        Path(name).write_text(f"{header}p,a,timeout,sat,100,{cost}\np,b,timeout,sat,100,700\n")
    Path("best.csv").write_text("instance,best_known\np,750\n")
    out = command("rank", "old.csv")[1]
    assert "Only times count" in out and "0.902" in out
    out = command("rank", "old.csv", "--value", "cost", "--format", "csv")[1]
    assert list(pd.read_csv(io.StringIO(out))["configuration"]) == ["b", "a"]
    assert "beat the best" in command("rank", "old.csv", "--quality", "--best-known", "best.csv")[1]
    code, out, _ = command("compare", "new.csv", "old.csv")
    assert code == 3 and out.startswith("1 regression (worse cost: 1)")
    assert command("compare", "new.csv", "old.csv", "--min-cost-percent", "200")[0] == 0
    code, _, err = command("rank", "old.csv", "--best-known", "best.csv")
    assert code == 2 and "only with --quality" in err


def test_every_result_follows_and_names_the_clock(command):
    rows = [f"p{n},{each}" for n in range(9) for each in ("a,ok,10,80", "b,ok,20,20")]
    header = "instance,configuration,status,wall_time,cpu_time"
    Path("two.csv").write_text("\n".join([header, *rows]))
    wall = read_results("two.csv", timeout=100)
    for results, winner, clock in ((wall, "a", "wall"), (wall.reread(clock="cpu"), "b", "CPU")):
        assert results.scores()["par"].idxmin() == results.rank().index[0] == winner
        assert results.compare().winner == results.race().winner == winner
        made = [results.scores(), results.rank(), results.compare(), results.race()]
        for shown in map(str, [*made, results.changes_from(wall)]):
            assert f"{clock} time" in " ".join(shown.split()) and "100 s" in " ".join(shown.split())
        assert results.changes_from(wall).frame.empty
