import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from abc_lab import read_results
from abc_lab.cli.app import main
from abc_lab.errors import AbcLabWarning, UsageError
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
def command(workdir, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["abc-lab", *arguments, "--timeout", "100"])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    write("a.csv")
    return run


def test_two_configurations(command):
    code, out, _ = command("compare", "a.csv", "--configurations", "old", ODD)
    assert code == 0 and out.startswith(f"{ODD} is significantly faster than old")
    _, out, err = command("compare", "a.csv", "--configurations", "old", ODD, "--format", "csv")
    assert list(pd.read_csv(io.StringIO(out))["pi"]) == [0, 0, 0] and "Kept 3 of 3" in err


def test_a_regression_exits_3(command):
    write("slow.csv", slowdown=1.5)
    code, out, _ = command("compare", "slow.csv", "a.csv")
    assert code == 3 and out.startswith("5 regressions (slower: 5)")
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
    assert write("a.csv").changes_from(reference).summary == "No regression in 6 comparisons."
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
