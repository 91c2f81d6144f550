import os
import subprocess
import warnings

import nbformat
import pytest
import yaml
from nbformat.v4 import new_code_cell, new_notebook

from abc_lab import AbcLabWarning, Benchmark, Configuration, grid, read_results
from abc_lab.errors import DefinitionError

pytestmark = pytest.mark.usefixtures("workdir")


def configurations(given):
    return Benchmark([1], given)._definition.settings.configurations


def test_a_grid_has_short_names_and_knows_its_options():
    sweep = grid("minisat {luby} -phase-saving={phase}", luby=["-luby", "-no-luby"], phase=[0, 2])
    assert list(sweep) == ["luby phase=0", "luby phase=2", "no-luby phase=0", "no-luby phase=2"]
    assert sweep["no-luby phase=2"] == Configuration(
        "minisat -no-luby -phase-saving=2", options={"luby": "-no-luby", "phase": 2}
    )


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"a": ["", "-pre"], "b": [7]}, ["no-a", "pre"]),
        ({"a": ["x", "y"], "b": ["x", "z"]}, ["a=x b=x", "a=x z", "y b=x", "y z"]),
        ({"a": {"on": "-p", "off": ""}, "b": "q"}, ["a=on", "a=off"]),
        ({"a": ["-x", "--x"], "b": range(1)}, ["a=-x", "a=--x"]),
        ({"a": [1], "b": [2]}, ["echo 1 2"]),
    ],
)
def test_names_stay_apart(options, names):
    assert list(grid("echo {a} {b}", **options)) == names


def test_only_known_braces_are_filled_and_also_in_a_configurations_parts():
    template = Configuration("x ${n} {n} {other} '{print}'", cpus="{n}", env={"THREADS": "{n}"})
    made = configurations(grid(template, "x", n=[1, 2]))["x n=2"]
    assert (made.text, made.cpus, made.env) == ("x ${n} 2 {other} '{print}'", 2, {"THREADS": "2"})


def test_joining_never_drops_a_configuration():
    first, second = grid("a {n}", n=[1, 2]), grid("b {n}", n=[1, 2])
    for join in (lambda: first | second, lambda: {"n=1": "c"} | first):
        with pytest.raises(DefinitionError, match="Two configurations are named 'n=1'"):
            join()
    assert len(first | grid("b {n}", "b", n=[1, 2]) | {"c": "c"}) == 5


def test_yaml_and_text_give_the_same_as_python():
    text = """
    sweep: {grid: "echo -p={p}", p: [0, 2]}
    two: {text: echo, cpus: 2, env: {A: b}, ok_exit_codes: [3]}
    grid: echo plain
    """
    python = grid("echo -p={p}", "sweep", p=[0, 2]) | {
        "two": Configuration("echo", cpus=2, env={"A": "b"}, ok_exit_codes=[3]),
        "grid": "echo plain",
    }
    given = yaml.safe_load(text)
    assert configurations(given) == configurations(repr(given)) == configurations(python)
    assert list(configurations('{"grid": "echo {p}", "p": [0, 2]}')) == ["p=0", "p=2"]
    assert list(configurations([{"grid": "echo {p}", "p": [0, 2]}, "cat"])) == ["p=0", "p=2", "cat"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: grid("x {a}", a=[1], b=[1, 2]), "'b' would have no effect"),
        (lambda: grid("x {a}", a=[1, "1"]), "each value once"),
        (lambda: grid("x {a}", a=[]), "each value once"),
        (lambda: grid("x {a} {b}", a=range(10**12), b=[1, 2]), "more than 10,000"),
        (lambda: configurations({"a": {"txt": "x"}}), "Did you mean 'text'"),
        (lambda: configurations(Configuration("x", env={"A B": "1"})), "variable's name"),
        (lambda: configurations(Configuration("x", env={"PATH": "."})), "by its path"),
        (lambda: configurations(Configuration("x", revision="v1")), "no repository"),
        (lambda: configurations(Configuration("x", repository=".")), "never uses what is built"),
        (lambda: configurations(Configuration("x", repository=".", revision=1.1)), "in quotes"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(DefinitionError, match=message):
        make()


def test_a_revision_that_is_a_decimal_is_refused():
    with pytest.raises(DefinitionError, match="in quotes"):
        grid(Configuration("{checkout}/x", repository=".", revision="v{at}"), at=[1.9, 1.10])


def test_yaml_and_p_keep_what_was_typed(workdir):
    typed = "1.9 1.10 on off true 010 1:30:00 1e3 1_000 2024-01-01 7".split()  # noqa: SIM905
    (workdir / "p.yaml").write_text(
        f"configurations: {{grid: 'echo {{at}}', at: [{', '.join(typed)}]}}\n"
        "instances: [007]\nshuffle: no\ntimeout: 60.50"
    )
    names = "instances = configurations = shuffle = timeout = output_dir = None"
    submit = "Benchmark(instances, configurations, timeout=timeout, shuffle=shuffle)"
    cells = [
        new_code_cell(names, metadata={"tags": ["parameters"]}),
        new_code_cell(f"from abc_lab import Benchmark\n{submit}.submit(output_dir).wait()"),
    ]
    kernel = {"name": "python3", "language": "python", "display_name": "Python 3"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": kernel}), "n.ipynb")
    subprocess.run("abc-lab run n.ipynb -f p.yaml -p output_dir 2.10", shell=True, check=True)
    results = read_results("2.10")
    assert [results.run("007", f"at={each}").stdout for each in typed] == [
        f"{each} 007\n" for each in typed
    ]
    assert results.timeout == 60.5
    as_json = Benchmark([1], '{"grid": "echo {at}", "at": [1.10, true]}')
    assert as_json.plan().facts["Configurations"] == "at=1.10, at=true"


def test_braces_that_bash_would_expand_point_to_grid(workdir):
    for text in ("minisat -phase-saving={0,1,2}", "minisat -seed={1..3}"):
        with pytest.warns(AbcLabWarning, match="is one configuration.*grid"):
            configurations(text)
    (workdir / "a.lp").touch()
    with warnings.catch_warnings(action="error"):
        configurations(["clingo {a,b}.lp", "awk '{print $1,$2}'", "x ${A,,}"])


def test_a_configuration_has_its_own_cpus_and_env(workdir, capsys):
    (workdir / "a").write_text("first")

    def submit(**two):
        command = "echo $(nproc) $(cat $NOTE)"
        own = {"one": "nproc; true", "two": Configuration(command, env={"NOTE": "a"}, **two)}
        experiment = Benchmark([1], own).submit()
        experiment.wait(progress=False)
        return [experiment.results().run("1", name).stdout for name in own]

    assert submit() == ["1\n", "1 first 1\n"]
    (workdir / "a").write_text("second")
    assert submit() == ["1\n", "1 second 1\n"]
    assert "1 of 2 runs (1: a changed)" in capsys.readouterr().err
    if len(os.sched_getaffinity(0)) > 1:
        assert submit(cpus=2) == ["1\n", "2 second 1\n"]
        assert "1 of 2 runs (1: cpus changed)" in capsys.readouterr().err
