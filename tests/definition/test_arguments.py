import inspect
import re
from datetime import timedelta
from pathlib import Path

import pytest

from abc_lab import AbcLabWarning, Benchmark
from abc_lab.errors import DefinitionError, UsageError
from tests.running import instance_names as names
from tests.running import run, stored_attempts

pytestmark = pytest.mark.usefixtures("workdir")


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def define(instances=(1,), configurations="echo", **more):
    return Benchmark(instances, configurations, **more).plan().facts


def groups_of(*arguments, **more):
    return re.findall(r"(\S+) \(\d+\)", define(*arguments, **more)["Groups"])


def test_globs_are_relative_and_in_natural_order(workdir):
    touch("a/g10.lp", "a/g9.lp", "a/deep/g1.lp", "a/x[1].lp")
    assert names("a/g*.lp") == ["a/g9.lp", "a/g10.lp"]
    assert names(f"{workdir}/a/**/g*") == ["a/deep/g1.lp", "a/g9.lp", "a/g10.lp"]
    assert names([Path("a/g10.lp"), "./a/g9.lp", "a/g9*"]) == ["a/g9.lp", "a/g10.lp"]
    assert names("a/g{9..10}.lp") == names("a/g9.lp;a/g10.lp") == names('["a/g*.lp"]')
    assert names("a/x[1].lp") == ["a/x[1].lp"]


def test_ranges_and_values():
    assert names("{8..11}") == ["8", "9", "10", "11"]
    assert names("{08..12..2}") == ["08", "10", "12"]
    assert names(["hard", "easy", 0.5, range(2)]) == ["hard", "easy", "0.5", "0", "1"]
    assert names(7) == ["7"]


@pytest.mark.parametrize(
    ("group_by", "groups"),
    [
        ("size", ["9", "10", "b/plain.smt2"]),
        ("folder", ["a2", "b"]),
        ("instance", ["a2/n010_x.cnf", "a2/n9_y.cnf", "b/n10_y.cnf", "b/plain.smt2"]),
        (None, ["all"]),
        ("None", ["all"]),
        (r"_(\w)\.", ["x", "y", "b/plain.smt2"]),
        (lambda name: name[-1], ["2", "f"]),
    ],
)
def test_groups(group_by, groups):
    touch("a2/n010_x.cnf", "a2/n9_y.cnf", "b/n10_y.cnf", "b/plain.smt2")
    assert sorted(groups_of("*/*", group_by=group_by), key=groups.index) == groups


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("a/n010_x.cnf a/n9_y.cnf b/n10_y.cnf", ["9", "10"]),
        ("x/grid8 x/grid16 y/ring8 y/ring16", ["8", "16"]),
        ("x/air04.mps x/bell5.mps x/p0033.mps", ["x/air04.mps", "x/bell5.mps", "x/p0033.mps"]),
        ("x/sc2022.cnf x/sc2023.cnf", ["x/sc2022.cnf", "x/sc2023.cnf"]),
        (" ".join(f"x/{number}.cnf" for number in range(2000, 2021)), ["all"]),
        ("a/n10.cnf a/n9.cnf b/plain.cnf", ["a", "b"]),
    ],
)
def test_by_default_only_numbers_that_are_sizes_make_groups(names, groups):
    touch(*names.split())
    assert groups_of("*/*") == groups


def test_a_mapping_gives_groups_in_its_order():
    assert define({"large": "{8..9}", "small": [1]})["Groups"].startswith("large (2), small (1)")


def test_configurations():
    def read(given):
        runs = run([1], given, "echo CONF INST").results(lambda run: {"said": run.stdout}).runs
        listed, said = (
            runs["configuration"],
            runs["said"].str.strip().str.removesuffix("1").str.strip(),
        )
        return dict(zip(listed, said, strict=True))

    assert read(";-k 1; -k 0 ") == {"default": "", "-k 1": "-k 1", "-k 0": "-k 0"}
    assert read({"b": "-x", "a": "-x", 3: None}) == {"b": "-x", "a": "-x", "3": ""}
    assert read('{"a": "x\\\\;y"}') == {"a": "x;y"}
    assert read("['-a', '-b']") == {"-a": "-a", "-b": "-b"}
    assert read(5) == {"5": "5"}


def test_values_as_papermill_delivers_them():
    settings = run(
        configurations="echo",
        timeout="1h30m",
        cpu_timeout=timedelta(minutes=1),
        memory_limit="1.5 GB",
        repetitions="1",
        clock=" CPU",
        shuffle="false",
        prepare="None",
        ok_exit_codes="0, 1",
        output_limit="64k",
    ).provenance["definition"]
    assert settings.items() >= {"timeout": 5400, "cpu_timeout": 60, "memory_limit": 1536}.items()
    assert settings.items() >= {"repetitions": 1, "shuffle": False, "prepare": None}.items()
    assert (settings["ok_exit_codes"], settings["output_limit"]) == ({"echo": [0, 1]}, 1 / 16)


def test_the_signature_and_the_help_have_every_argument():
    shown = inspect.signature(Benchmark).parameters
    assert list(shown)[:4] == ["instances", "configurations", "combine", "timeout"]
    assert [shown[name].default for name in ("check", "tolerance", "watch")] == [True, 0, True]
    assert "tolerance: The relative difference" in Benchmark.__doc__


def test_check_tolerance_and_watch_repeat_no_run(capsys):
    run([1], "echo")
    run([1], "echo", check="no", tolerance="1%", watch=False)
    assert stored_attempts() == 1
    run([1], "echo", warmup=1, grace="0s")
    assert "warmup and grace changed" in capsys.readouterr().err


@pytest.mark.filterwarnings("error:.*cpu_timeout")
@pytest.mark.parametrize("limit", [10, 3600])
def test_a_cpu_limit_alone_is_the_one_that_counts(limit):
    experiment = run([1], "echo", cpu_timeout=limit)
    assert experiment.results().timeout == limit < experiment.provenance["definition"]["timeout"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"instances": "cnf/*.cnf"}, r"'cnf/\*.cnf' matches nothing in the working directory /"),
        ({"instances": ["missing.cnf"]}, "matches nothing"),
        ({"instances": "."}, r"is the folder.*\./\*"),
        ({"instances": []}, "instances is empty"),
        ({"instances": {"a": [1], "b": [1]}}, "in the groups 'a' and 'b'"),
        ({"combine": "CONF"}, "without INST"),
        ({"combine": "CONF INSTALL # INST"}, "without INST"),
        ({"combine": "echo INST"}, "without CONF"),
        ({"combine": "CONF 'INST"}, "lacks a closing '"),
        ({"combine": "CONF ${INST%.cnf}"}, "basename"),
        ({"configurations": "echo;"}, "stray semicolon"),
        ({"configurations": "{'a': '-x'"}, "begins as a list or a mapping"),
        ({"instances": "1,2,3"}, "Plain values go in a list"),
        ({"instances": ["a b"], "combine": "sh -c 'CONF INST'"}, "second shell"),
        ({"aggregation": {"tme": "mean"}}, "Did you mean 'time'"),
        ({"group_by": False}, "no regular expression"),
        ({"configurations": "a;a"}, "Two configurations are named 'a'"),
        ({"configurations": {"a": ["-x"]}}, "is not text"),
        ({"timeout": 0}, "above 0"),
        ({"timeout": "1,5"}, "timeout is '1,5'"),
        ({"timeout": float("nan")}, "above 0"),
        ({"timeout": None}, "above 0"),
        ({"memory_limit": 0}, "above 0"),
        ({"memory_limit": 8 * 1024**3}, "MiB, not bytes"),
        ({"tolerance": -1}, "0 or more"),
        ({"timout": 1}, "Did you mean 'timeout'"),
        ({"cpus": 0}, "1 or more"),
        ({"repetitions": 1.5}, "whole number"),
        ({"group_by": "sizes"}, "Did you mean 'size'"),
        ({"ok_exit_codes": {"ecko": [1]}}, "Did you mean 'echo'"),
        ({"shuffle": "maybe"}, "True or False"),
        ({"shuffle": True}, "no file"),
        ({"output_builder": "tiem"}, "Did you mean 'time'"),
        ({"aggregation": "meen"}, "Did you mean 'mean'"),
    ],
)
def test_mistakes_name_their_remedy(arguments, message):
    with pytest.raises(UsageError, match=message):
        define(**arguments)


@pytest.mark.parametrize(
    "arguments",
    [
        {"instances": "{1..99999999999}"},
        {"instances": "{1..9999}_{1..9999}_{1..9999}"},
        {"instances": "{1.." + "9" * 5000 + "}"},
        {"instances": range(10**30)},
        {"repetitions": 10**9},
        {"configurations": "x" * 200_000},
        {"output_limit": "2G"},
    ],
)
def test_input_past_a_limit_is_refused(arguments):
    with pytest.raises(DefinitionError, match="limit"):
        define(**arguments)


@pytest.mark.parametrize(
    ("arguments", "submit", "message"),
    [
        ({"configurations": "no-such-solver"}, {}, "'no-such-solver'.*not found.*PATH is"),
        ({"configurations": "cat | ./bin/x"}, {}, "Build it"),
        ({"configurations": "./plain"}, {}, "chmod"),
        ({"configurations": "-n 1"}, {}, "Name the solver in combine"),
        ({"combine": "CONF INST |"}, {}, "Bash cannot read"),
        ({"files": "*.lp"}, {}, "matches nothing"),
        ({"cpus": 999}, {}, "this process may use"),
        ({}, {"backend": "condor"}, "Did you mean 'htcondor'"),
        ({}, {"workers": 0}, "1 or more"),
    ],
)
def test_submitting_refuses_before_it_stores_anything(arguments, submit, message):
    touch("plain")
    with pytest.raises(DefinitionError, match=message):
        Benchmark([1], **{"configurations": "echo", **arguments}).submit("out", **submit)
    assert not Path("out").exists()


def test_warnings():
    with pytest.warns(AbcLabWarning, match="can never strike"):
        define(timeout=300, cpu_timeout="1h")
    with pytest.warns(AbcLabWarning, match="vary nothing"):
        define(repetitions=2)


def test_the_plan_shows_what_will_run():
    benchmark = Benchmark(["<b>1", "x1", "x2"], "echo -n;echo", timeout="10m")
    for fact in ("6 = 3 instances × 2", "1 (2), 2 (1)", "1 h one run at a time", "echo -n '<b>1'"):
        assert fact in repr(benchmark)
    assert "&lt;b&gt;1" in benchmark._repr_html_()


def test_one_run_can_be_tried_and_leaves_nothing(workdir):
    benchmark = Benchmark("{1..3}", {"a": "echo a", "b": "echo oops >&2; exit"})
    assert benchmark.try_run().stdout == "a 1\n"
    trial = benchmark.try_run(3, "b")
    assert (trial.status, trial.exit_code) == ("error", 3)
    assert "oops" in repr(trial)
    assert not list(workdir.iterdir())
    with pytest.raises(DefinitionError, match="Valid: a, b"):
        benchmark.try_run(1, "c")
