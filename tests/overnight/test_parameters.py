"""Reading the parameters, also in a kernel that runs their cell more than once."""

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from abc_lab import finish
from abc_lab.automation.cells import accepted_names, arguments_of
from abc_lab.errors import AbcLabError, AbcLabWarning, DefinitionError
from abc_lab.ui.notebook.parameters import Parameters

CELL = "instances = [1]\nconfigurations = 'true'\ntimeout = 300\nrepetitions = 1"
READ = "from abc_lab import read_parameters\nparameters = read_parameters()"


def reading(template):
    return READ.replace("()", f"(template={template!r})")


@pytest.fixture
def shell(monkeypatch):
    shell = InteractiveShell(config=Config(HistoryManager={"hist_file": ":memory:"}))
    monkeypatch.setattr("IPython.get_ipython", lambda: shell)
    yield shell
    shell.restore_sys_module_state()


@pytest.fixture
def run(shell):
    def run(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True).raise_error()
        return shell.user_ns["parameters"]

    return run


def test_a_renamed_parameter_is_caught_though_the_old_name_lingers(run):
    run(CELL, READ)
    with pytest.raises(DefinitionError, match="Did you mean 'timeout'"):
        run(CELL.replace("timeout", "timout"), READ)
    assert run(CELL.replace("300", "2"), READ).timeout == 2


def test_a_near_miss_beside_the_right_name_warns(run):
    with pytest.warns(AbcLabWarning, match="Did you mean 'repetitions'"):
        run(f"{CELL}\nrepetition = 3", READ)


def test_edited_parameters_must_be_read_again_before_submitting(run):
    assert run(CELL, READ, CELL, "timeout = 7").submit == {}
    with pytest.raises(DefinitionError, match="have changed"):
        _ = run(CELL.replace("300", "2")).submit
    assert run(READ).submit == {}


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        ("timelimit = 10", "timeout"),
        ("repeats = 3", "repetitions"),
        ("configs = 'a'", "configurations"),
        ("seed = 3", None),
    ],
)
def test_a_name_that_nothing_reads_warns_whatever_its_spelling(run, line, meant):
    with pytest.warns(AbcLabWarning, match=f"{line.split()[0]!r} is no parameter") as caught:
        run(f"{CELL}\n{line}", reading("benchmark"))
    assert (f"Did you mean {meant!r}" if meant else "reads it. Shift") in str(caught[0].message)


@pytest.mark.filterwarnings("error")
def test_a_variable_that_some_cell_reads_is_the_users_own(run, tmp_path, monkeypatch):
    cell = f"base = 'results'\nwidth = 3\n{CELL}\noutput_dir = base + '/a'"
    cells = map(nbformat.v4.new_code_cell, [cell, READ, "print(width)"])
    nbformat.write(nbformat.v4.new_notebook(cells=list(cells)), tmp_path / "n.ipynb")
    monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "n.ipynb"))
    assert run(cell, READ).submit == {"output_dir": "results/a"}


@pytest.mark.filterwarnings("error")
def test_every_argument_works_by_name_and_a_removed_line_is_forgotten(run):
    more = "\nworkers = 2\nmemory_limit = '1G'\ndef output_builder(run): return {}"
    parameters = run(CELL + more, READ, "files = ['a later cell']")
    assert parameters.submit == {"workers": 2}
    assert {"memory_limit", "output_builder"} < parameters.benchmark.keys()
    parameters = run(CELL, READ, "assert 'workers' not in globals() and files")
    assert list(parameters.values) == ["instances", "configurations", "timeout", "repetitions"]


def test_the_tagged_cell_is_known_by_its_id_however_little_is_left_of_it(
    run, shell, tmp_path, monkeypatch
):
    first = nbformat.v4.new_code_cell(CELL, metadata={"tags": ["parameters"]})
    notebook = nbformat.v4.new_notebook(cells=[first, nbformat.v4.new_code_cell(READ)])
    nbformat.write(notebook, tmp_path / "n.ipynb")
    monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "n.ipynb"))
    run(CELL, READ)
    shell.run_cell("instances = [2]", store_history=True, cell_id=first.id)
    shell.run_cell("instances = [3]\ntimeout = 1", store_history=True, cell_id="another")
    assert run(READ).values == {"instances": [3], "timeout": 1}


@pytest.mark.filterwarnings("error")
def test_an_argument_is_passed_on_though_the_notebook_reads_it_too(run):
    parameters = run(f"{CELL}\nclock = 'cpu'\nname = clock", READ)
    assert parameters.benchmark["clock"] == "cpu"


def test_after_a_failed_plan_the_previous_benchmark_is_not_measured(run):
    plan = f"{READ}\nfrom abc_lab import Benchmark\nbenchmark = Benchmark(**parameters.benchmark)"
    run(CELL, plan)
    with pytest.raises(DefinitionError, match="timeout"):
        run(CELL.replace("300", "'soon'"), plan)
    with pytest.raises(DefinitionError, match="`benchmark` is outdated"):
        run("benchmark.submit(**parameters.submit)")
    run(CELL, plan, "assert isinstance(benchmark, Benchmark)")


@pytest.mark.parametrize(
    ("template", "line", "cause"),
    [
        ("compare", "first = 'ture'", "Did you mean 'true'"),
        ("compare", "first = second = 'true'", "both 'true'"),
        ("compare", "alpha = 5", "alpha is 5"),
        ("compare", "min_time = -1", "min_time is -1"),
        ("race", "configurations = 'true'", "two or more"),
        ("select", "shares = [50, 10]", "shares"),
        ("select", "groups = 'logic'", "Unknown grouping"),
        ("select", "reference = 'absent'", "reference cannot be read"),
        ("select", "timeout = 'soon'", "timeout"),
        ("select", "overrides = 'absent.csv'", "absent.csv"),
    ],
)
def test_a_templates_own_parameters_are_checked_before_any_run(run, template, line, cause):
    with pytest.raises(AbcLabError, match=cause):
        run(f"{CELL}\nconfigurations = 'true;false'\n{line}", reading(template))


@pytest.mark.parametrize(
    ("configurations", "combine"), [("minisat", None), (";smt.relevancy=0", "z3 CONF INST")]
)
def test_a_selection_runs_z3_only_for_configurations_that_name_no_program(
    run, configurations, combine
):
    parameters = run(f"{CELL}\nconfigurations = {configurations!r}", reading("select"))
    assert parameters.benchmark.get("combine") == combine


def test_a_hidden_parameter_can_be_given_by_p_and_an_unknown_one_cannot(run):
    assert run(CELL, "# Parameters\nfamily_cap = 7\ncpus = 2", reading("select")).family_cap == 7
    with pytest.raises(DefinitionError, match="Unknown parameter 'family_cap'"):
        run(reading("benchmark"))


def test_every_argument_of_finish_is_a_parameter():
    assert set(arguments_of(finish)) <= set(accepted_names("benchmark"))


def test_a_pilot_is_short_and_neither_races_nor_compares():
    given = {"output_dir": "out/", "timeout": 60, "race": True, "reference": "old", "cpus": 2}
    pilot = Parameters(given | {"pilot_timeout": 3}).for_pilot
    assert pilot.benchmark == {"timeout": 3, "cpus": 2, "repetitions": 1, "group_by": None}
    assert pilot.submit == {"output_dir": "out-pilot"} and "reference" not in pilot.finish


@pytest.mark.parametrize(
    "mistake",
    [CELL.replace("'true'", "'ture'"), CELL.replace("300", "5m"), CELL.replace("300", "minutes")],
    ids=["misspelt solver", "syntax", "name"],
)
def test_after_a_mistake_no_cell_shows_the_previous_experiment(run, shell, mistake):
    cells = [
        f"{READ}\nfrom abc_lab import Benchmark\nbenchmark = Benchmark(**parameters.benchmark)",
        "experiment = benchmark.submit(**parameters.submit)\nexperiment.wait()",
        "results = experiment.results()",
        "results.aggregate()",
    ]
    run(CELL, *cells)
    ended = [shell.run_cell(cell, store_history=True) for cell in (mistake, *cells)]
    assert not ended[2].success
    assert all("is outdated" in str(each.error_in_exec) for each in ended[3:])
    run("experiment.cancel()", CELL, *cells)
