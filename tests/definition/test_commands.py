import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from abc_lab.backends.protocol import runner_command
from abc_lab.definition.commands import parse_command, replace_placeholders
from abc_lab.errors import DefinitionError
from tests.running import run

AWKWARD = ["a b", "it's", 'say "hi"', "$(touch hacked)", "`id`", "CONF", "SEED INST", "é ü"]
AWKWARD += ["a\\b", "*", "x;y", "line\nbreak", "#1", "{a,b}", "~", "!x"]
PRINTS_THE_INSTANCE = [
    "printf %s INST",
    "printf %s 'INST'",
    'printf %s "INST"',
    "printf %s INST | cat",
    "printf %s 'INST' | cat",
    "printf %s $'INST'",
    'printf %s "$INST" # INST\'s',
    'x="$(printf %s. INST)"; printf %s "${x%.}"',
    'x="$(printf %s. "INST")"; printf %s "${x%.}"',
    'x=`printf %s. INST`; printf %s "${x%.}"',
    "head -c -1 <<END\nINST\nEND",
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-N=INST INST.lp g_INST_1 -sSEED INST_SEED INST00", "-N=i i.lp g_i_1 -s1 i_1 i00"),
        ("$INST ${SEED}", "i 1"),
        ("INSTALL CONFIG RANDOM_SEED $MY_INST $HOME \\INST", None),
    ],
)
def test_where_placeholders_count(text, expected):
    replaced = replace_placeholders(text, {"INST": "i", "SEED": "1", "CONF": "c"})
    assert replaced == (expected or text)


def test_awkward_file_names_arrive_literally(workdir):
    for folder in ("one", "two"):
        Path(folder).mkdir()
        for name in AWKWARD:
            Path(folder, name).write_text(name)
    configurations = {str(number): text for number, text in enumerate(PRINTS_THE_INSTANCE)}
    results = run("*/*", configurations, "CONF", group_by="folder", workers=2).results(
        lambda run: {"literal": float(run.stdout == run.instance)}
    )
    assert results.runs.instance.nunique() == 2 * len(AWKWARD)
    assert results.runs.query("literal != 1").instance.tolist() == []
    assert not Path("hacked").exists()


def test_a_name_that_is_an_option_or_not_utf8_reaches_its_file(workdir):
    Path("-n.cnf").write_text("dash")
    Path(os.fsdecode(b"caf\xe9.cnf")).write_text("latin")
    results = run("*.cnf", "cat").results(lambda run: {"said": run.stdout})
    assert dict(zip(results.runs.instance, results.runs.said, strict=True)) == {
        "-n.cnf": "dash",
        "caf\\xe9.cnf": "latin",
    }


def test_the_configuration_is_shell_text_and_may_hold_placeholders(workdir):
    experiment = run([3], {"c": "$((INST * 2)) 'a  b' {1..INST} s=SEED"}, "echo CONF")
    assert experiment.results().run(3, "c").stdout == "6 a  b 1 2 3 s=1\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("minisat -no-luby INST", ["minisat", "-no-luby", "x y"]),
        ("a 'b c' \"d|e\" f\\ g --n=INST", ["a", "b c", "d|e", "f g", "--n=x y"]),
        ("a INST >b", None),
        ("X=1 a INST", None),
        ("a *.lp INST", None),
        ("time a INST", None),
        ("exit INST", None),
    ],
)
def test_a_command_without_shell_syntax_needs_no_shell(text, words):
    command = runner_command(parse_command("combine", text))
    assert (command.words and command.arguments({"INST": "x y"})) == words


PIECES = st.sampled_from([*"ab '\"\\$(){}`#;|&<>\n*=-~", "INST", "<<", "$(", "$'", "E"])


@settings(max_examples=1500)
@given(st.lists(PIECES, max_size=14).map("".join))
def test_any_text_parses_or_gives_a_clear_error(text):
    with suppress(DefinitionError):
        assert "\0" not in parse_command("combine", text).quoted


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"ab '\"\\#=-!%", "INST", "\\\n"]), max_size=10).map("".join))
def test_skipping_the_shell_gives_the_arguments_that_bash_would(text):
    with suppress(DefinitionError):
        parsed = parse_command("combine", f"printf '<%s>' {text}")
        if not parsed.needs_shell:
            direct = runner_command(parsed).arguments({"INST": "x 'y"})
            environment = {"ABC_INST": "x 'y"}
            by_bash = subprocess.check_output(["/bin/bash", "-c", parsed.quoted], env=environment)
            assert by_bash == subprocess.check_output(direct)
