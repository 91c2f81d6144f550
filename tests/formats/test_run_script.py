"""What a run.sh becomes."""

import subprocess

import pytest

from abc_lab.errors import FormatError
from abc_lab.ui.cli import migration as recording
from abc_lab.ui.cli.migration import generalise, read_run_script

HEADER = """#!/bin/bash
header=$(which run_header.sh)
grep -q "run_header.sh Version 1." "$header" || exit 1
source "$header"
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "benchmarks" / "my bench"
    (folder / "instances").mkdir(parents=True)
    for name in ("g_5_1.lp", "g_5_2.lp", "g_10_1.lp"):
        (folder / "instances" / name).write_text("a.")
    return folder


@pytest.fixture
def migrate(folder):
    def migrate(single, loop='"instances/*.lp"', before="", more=""):
        (folder / "run.sh").write_text(
            f"{HEADER}{before}\nif [[ $all -eq 1 ]]; then\n"
            f'$bmscripts/runinsts.sh {loop} "$mydir/run.sh" "$mydir" "$to" {more}\n'
            f"else\n{single}\nfi\n"
        )
        return read_run_script(folder / "run.sh")

    return migrate


def configs(combine="solve CONF INST", configurations="a;b", instance="$instance", builder=""):
    return f'$bmscripts/runconfigs.sh "{combine}" "{configurations}" "{instance}" "$to" {builder}'


def test_the_papers_form(folder):
    (folder / "run.sh").write_text(f'{HEADER}run "instances/\\*.lp" ";-n 0" "clingo CONF INST" col')
    migration = read_run_script(folder / "run.sh", timeout=20)
    assert migration.not_carried_over == []
    assert migration.parameters == {
        "name": "col",
        "instances": "instances/*.lp",
        "configurations": ["", "-n 0"],
        "combine": "clingo CONF INST",
        "timeout": 20,
        "output_builder": "time",
        "output_dir": "results/col",
    }


def test_a_number_in_a_configuration_is_not_taken_for_the_instance(migrate):
    single = "quiet=--silent\n" + configs("solve -N=INST $quiet CONF", "-n=1;-n=1 -k=N$instance")
    parameters = migrate(single, loop='"{1..20}"').parameters
    assert parameters["instances"] == "{1..20}"
    assert parameters["combine"] == "instance=INST; solve -N=INST --silent CONF"
    assert parameters["configurations"] == ["-n=1", '-n=1 -k=N"$instance"']


def test_names_derived_from_the_instance(migrate):
    migration = migrate(configs("$mydir/solve CONF INST", "$instance;--repair=${instance%.lp}.owl"))
    assert migration.not_carried_over == []
    assert migration.parameters["combine"] == "instance=INST; ./solve CONF INST"
    assert migration.parameters["configurations"] == ["INST", '--repair="${instance%.*}".owl']


@pytest.mark.parametrize(
    "script",
    [
        "echo ${instance%.*}.owl",
        "echo '-f $(basename $instance)'",
        "echo $(basename $instance .lp)_x $(dirname $instance)/enc.lp",
        "echo X${instance}Y $instance,$instance",
    ],
)
def test_the_general_command_does_what_the_script_did(script):
    def bash(command, instance):
        arguments = ["bash", "-c", f"instance={instance}; {command}"]
        return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout

    texts = {each: bash(f'printf %s "{script}"', each) for each in ("a/g_1.lp", "b/g_22.lp")}
    general = generalise(texts).replace("INST", "$instance")
    expected = bash(bash(f'printf %s "{script}"', "c/new.lp"), "")
    assert bash(general, "c/new.lp") == expected


def test_the_input_may_be_a_file_named_after_the_loops_word(migrate):
    migration = migrate(configs(instance="in/p_$(printf %03d $instance).lp"), loop='"{8..12}"')
    expected = 'instance=INST; solve CONF in/p_"$(printf %03d "$instance")".lp'
    assert migration.parameters["combine"] == expected


def test_environment_and_working_directory_are_carried_over(migrate, folder):
    (folder.parent / "src").mkdir()
    migration = migrate("cd ../src\n" + configs(), before='export PATH=/opt/bin:$PATH MODE="a b"')
    steps = migration.parameters["combine"].split("; ")
    assert set(steps[:2]) == {'export PATH=/opt/bin:"$PATH"', "export MODE='a b'"}
    assert steps[2:] == ["cd ../src || exit", "solve CONF INST"]


def test_files_made_for_each_instance_are_named_and_stay_in_the_copy(migrate, folder):
    (folder / "linked").symlink_to(folder / "instances")
    single = "file=$(mktemp made_XXXXXX.lp); echo $instance >$file; rm linked/*\n"
    migration = migrate(single + configs(instance="$file"), loop='"{1..3}"')
    assert any("made_" in each and "`prepare`" in each for each in migration.not_carried_over)
    assert not list(folder.glob("made_*"))
    assert len(list((folder / "instances").iterdir())) == 3


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"single": configs(configurations="-k $((instance * 2))"), "loop": "1\\ 7"}, "depends"),
        ({"single": configs(builder="./lost.sh")}, "lost.sh is missing"),
        ({"single": configs(), "loop": '"absent/*.cnf"'}, "matches no file"),
        ({"single": configs(), "before": "touch generated.lp"}, "Before the benchmark"),
        ({"single": "cd nowhere\n" + configs()}, "nowhere"),
        ({"single": configs("solve CONF INST SEED")}, "SEED"),
    ],
)
def test_nothing_is_dropped_silently(migrate, arguments, problem):
    assert problem in " ".join(migrate(**arguments).not_carried_over)


def test_stock_builders_get_our_names(migrate):
    migration = migrate(configs(builder="$bmscripts/anscgstimeoutputbuilder.sh"))
    assert migration.parameters["output_builder"] == ["grounding", "stdout_lines"]


def test_the_req_file(migrate, folder):
    (folder / "req").write_text("request_memory = 8192\n# ExtendedNotification = a@example.org\n")
    parameters = migrate(configs()).parameters
    assert (parameters["backend"], parameters["notify"]) == ("htcondor", "a@example.org")
    assert parameters["submit_options"] == {"request_memory": "8192"}
    (folder / "req").write_text("Notification = always\nLog = all.log\nrank = mips\n")
    migration = migrate(configs())
    assert migration.parameters["submit_options"] == {"rank": "mips"}
    assert [each.split()[0] for each in migration.not_carried_over] == ["Notification", "Log"]
    parameters = migrate(configs(), more='"" "" reqseq').parameters
    assert (parameters["backend"], parameters["workers"]) == ("local", 1)


def test_a_loop_with_a_command_is_written_out(migrate):
    assert migrate(configs(), loop="'$(seq 5 5 15)'").parameters["instances"] == ["5", "10", "15"]


def test_a_script_that_is_no_abc_benchmark(migrate):
    with pytest.raises(FormatError, match=r"(?s)did not call runconfigs.*no such solver"):
        migrate("echo no such solver >&2")


def test_a_script_that_hangs(migrate, monkeypatch):
    monkeypatch.setattr(recording, "SCRIPT_SECONDS", 0.2)
    with pytest.raises(FormatError, match="did not end"):
        migrate(configs(), before="sleep 100")
