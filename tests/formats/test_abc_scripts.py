"""Scripts written for ABC, as builder, aggregation and comparison rule."""

from pathlib import Path

import pytest

from abc_lab import Benchmark, read_results
from abc_lab.errors import AbcLabWarning, BuilderError, FormatError, UsageError
from abc_lab.report.tables.abc_scripts import is_script, run_comparison_script
from abc_lab.report.tables.abc_stand_ins import aggregate

COUNTING = """#!/bin/bash
if [[ $1 == 124 ]]; then echo -n "--- 1 ???"
elif [[ $1 != 0 ]]; then echo -n "FAIL x"; exit 2
else echo -n "$(cat $2) 0 $(wc -l <$3)"; fi
"""
PAPER = """# Configuration:"instance";"minisat";"clasp";"manysat"
p_1_a 1 0.04 0.10 1.21 1.00 0.51 0.40
p_1_b 1 1.64 0.90 5.23 2.20 0.20 0.20
p_2_a 1 6.44 2.40 3.53 1.30 1.12 5.00
p_2_b 1 7.70 2.80 6.11 3.30 8.32 7.20
"""


def script(text, name="script.sh"):
    Path(name).write_text(text)
    Path(name).chmod(0o755)
    return f"./{name}"


def rows(table):
    return [" ".join(line.split()) for line in table.to_dat().splitlines() if line[0] != "#"]


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    benchmark = Benchmark(
        instances=[3],
        configurations={
            "answers": "seq INST; echo HEX grounder time: 1.5s HEX solver time: 2.5s >&2; exit 10",
            "slow": "sleep INST 30",
            "killed": "true INST; kill -9 $$",
        },
        combine="CONF",
        timeout=1.5,
    )
    experiment = benchmark.submit(tmp_path_factory.mktemp("runs") / "three", workers=2)
    experiment.wait()
    return experiment


@pytest.fixture
def paper(workdir):
    Path("allout.dat").write_text(PAPER)
    return read_results("allout.dat")


def test_a_builder_script(experiment, workdir):
    runs = experiment.results(script(COUNTING)).runs
    assert runs["time"].tolist() == pytest.approx([runs["wall_time"][0], 1.5, 1.5], abs=0.006)
    assert runs["timeouts"].tolist() == [0, 1, 0]
    assert runs["value_3"].fillna(-1).tolist() == [3, -1, -1]


def test_a_builder_script_gets_the_exit_code_memory_and_cpu_time(experiment, workdir):
    runs = experiment.results(script("echo $1 $ABC_MEMORY $ABC_CPU_TIME")).runs
    assert runs["value_1"].tolist() == [10, 124, 1]
    assert runs["value_2"].tolist() == pytest.approx(runs["memory"].tolist(), abs=1e-6, nan_ok=True)
    assert runs["value_3"].tolist() == pytest.approx(runs["cpu_time"].tolist(), abs=1e-6)


def test_a_builder_script_may_call_a_stock_one(experiment, workdir):
    wrapper = script('#!/bin/bash\n$(dirname $0)/anscgstimeoutputbuilder.sh "$@"')
    first = experiment.results(wrapper).runs.iloc[0]
    assert first[["value_3", "value_5", "value_7"]].tolist() == [1.5, 2.5, 3]


def test_a_run_that_only_the_script_calls_failed_is_charged_with_a_warning(experiment, workdir):
    strict = script('[ $1 = 124 ] && echo "--- 1" && exit; echo FAIL x; exit 2')
    with pytest.warns(AbcLabWarning, match="failed, although"):
        assert experiment.results(strict).runs["time"].tolist() == [1.5] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("echo no bc here >&2; exit 1", r"(?s)exited with 1.*no bc here"),
        ("true", "printed 0 cells"),
        ("#!/bin/bash\r\necho 1\r\n", "line endings"),
    ],
)
def test_a_builder_script_that_fails(experiment, workdir, text, message):
    with pytest.raises(BuilderError, match=message):
        experiment.results(script(text)).aggregate()


def test_what_counts_as_a_script(paper):
    for name in ("mean", "mine"):
        script("", name)
    assert [is_script(each) for each in ("mean", "mine", "./mean", None, r"(?P<a>.)/")] == [
        *(False, True, True, False, False)
    ]
    Path("plain.sh").touch()
    with pytest.raises(UsageError, match=r"chmod \+x"):
        paper.aggregate("plain.sh")


@pytest.mark.parametrize("place", ["", "./", "$bmscripts/", "$(dirname $0)/"])
def test_the_papers_example_through_an_aggregation_script(paper, place):
    table = paper.aggregate(script(f'{place}aggregateresults.sh $1 "" "" 3,4,5,6,7,8 2'))
    assert rows(table) == ["1 2 0.84 0.50 3.22 1.60 0.36 0.30", "2 2 7.07 2.60 4.82 2.30 4.72 6.10"]
    assert table.frame.columns.unique(0).tolist() == ["minisat", "clasp", "manysat"]


def test_an_aggregation_script_counts_abcs_columns_for_grounding(experiment, workdir):
    seen = script('tee given | aggregateresults.sh "$1"')
    table = experiment.results("grounding").aggregate(seen)
    given = " ".join(Path("given").read_text().splitlines()[-1].split()[3:])
    assert given == "0 1.5 0 2.5 0 --- 1 ??? 0 ??? 0 1.5 0 ??? 0 ??? 0"
    assert table.frame["answers"].iloc[0, 1:].to_dict() == {
        "timeouts": 0,
        "grounding": 1.5,
        "solving": 2.5,
    }
    assert any("error" in note for note in table.notes)


def test_an_aggregation_script_of_its_own_shape(paper):
    table = paper.aggregate(script("awk '!/^#/ { s += $3 } END { print \"all\", s }'", "sum.sh"))
    assert table.frame.to_dict() == {("sum", "value_1"): {"all": 15.82}}
    with pytest.raises(BuilderError, match="No function is given for column 4"):
        paper.aggregate(script('aggregateresults.sh $1 "" "" 3 2'))


def test_aggregateresults():
    text = "# c\nv2_010_a 1 1 0 5\nv2_010_b 1 --- 1 ???\nv2_009_a 1 3 0 1\nv2_009_b 1 FAIL x 1\n"
    lines = aggregate(text, ["60", "3", "3", "", "2,4", "3", "5"]).splitlines()
    assert lines[3:] == ["9 1 3 0 1", "10 2 60 1 5"]
    assert "failed" in lines[1] and "unknown" in lines[2]
    assert aggregate(text, ["62"]).splitlines()[3:] == ["2 3 22 1 3"]
    with pytest.raises(FormatError, match="two lists"):
        aggregate(text, ["60", "", "", "2:5", "3"])


def test_a_comparison_script(paper):
    rule = script('cmp -s "$1" "$2" && exit; tail -n 1 "$1"; exit 2')
    means, maxima = paper.aggregate(), paper.aggregate("max")
    assert run_comparison_script(rule, means, means) == (False, "")
    changed, said = run_comparison_script(rule, maxima, means)
    assert (changed, said.split()[:3]) == (True, ["2", "2", "7.70"])
    assert not paper.changes_from(paper, rule=rule).regressed
    with pytest.raises(BuilderError, match="exited with 1"):
        run_comparison_script(script("exit 1"), means, means)
