"""Every way in which a tool ends, replayed from its real output.

outputs/TOOL.txt has a section for each: its name, the command, the exit code, whether we stopped
it, and what it printed, with `[...]` for lines that were left out and `\\e` for the escape byte.
"""
# ruff: noqa: C408

import json
import re
from pathlib import Path

import pytest

from abc_lab import read_results
from abc_lab.definition.answers import PRESETS
from tests.running import run, script

OUTPUTS = Path(__file__).with_name("outputs")

# The preset and the program's name; then by ending the status, answer and cost. + marks solved.
ENDINGS = {
    "cadical": ("sat", "cadical", dict(
        crash="error unknown", limit="ok unknown", sat="+ok sat", signal="timeout unknown",
        unreadable="error", unsat="+ok unsat",
    )),
    "picosat": ("sat", "picosat", dict(
        bad_option="ok", crash="error", limit="ok unknown", sat="+ok sat", signal="timeout",
        unreadable="ok", unsat="+ok unsat",
    )),
    "minisat": ("sat", "minisat", dict(
        crash="error", limit="ok unknown", sat="+ok sat", signal="timeout", unreadable="error",
        unsat="+ok unsat",
    )),
    "cryptominisat": ("sat", "cryptominisat", dict(
        crash="error", limit="ok unknown", sat="+ok sat", signal="timeout", unreadable="error",
        unsat="+ok unsat",
    )),
    "clingo": ("asp", "clingo", dict(
        crash="error", limit="timeout unknown", limit_in_grounding="timeout unknown",
        limit_with_solution="timeout sat -14", sat="+ok optimum 2", signal="timeout unknown",
        unreadable="error unknown", unsat="+ok unsat",
    )),
    "clasp": ("maxsat", "clasp", dict(
        crash="error", limit="timeout unknown", pb="+ok optimum 2", sat="+ok optimum 2",
        signal="timeout unknown", unreadable="error", unsat="+ok unsat",
    )),
    "z3": ("smt", "z3", dict(
        bad_assertion_with_exit_0="error sat", bad_assertion="error sat", crash="error",
        limit="timeout unknown", sat="+ok sat", signal="timeout",
        unreadable="error", unsat="+ok unsat", wrong_status="+ok sat",
    )),
    "cvc5": ("smt", "cvc5", dict(
        bad_assertion="error", crash="error", limit="timeout unknown", sat="+ok sat",
        signal="timeout", unreadable="error", unsat="+ok unsat", wrong_status="+ok sat",
    )),
    "depqbf": ("qbf", "depqbf", dict(
        limit="ok unknown", sat="+ok sat", signal="timeout", unreadable="error", unsat="+ok unsat",
    )),
    "minizinc": ("minizinc", "minizinc", dict(
        crash="error", interrupt="timeout sat 174", limit="ok unknown",
        limit_in_flattening="ok unknown", limit_with_solution="ok sat 174", sat="+ok sat",
        signal="timeout", unreadable="error", unsat="+ok unsat",
    )),
    "eprover": ("szs", "eprover", dict(
        crash="error", limit="timeout unknown", sat="+ok sat", signal="timeout",
        unreadable="error", unsat="+ok unsat",
    )),
    "downward": ("planning", "fast-downward.py", dict(
        bad_option="error", crash="error", incomplete="+ok unsat", lama="+ok sat 2",
        lama_limit="+ok sat 40", lama_signal="+ok sat 40", limit="timeout unknown",
        memory="memout", plan="+ok sat 2", unreadable="error", unsolvable="+ok unsat",
    )),
    "pyperplan": ("planning", "pyperplan", dict(
        no_plan="ok unknown", plan="+ok sat 2", signal="timeout", unreadable="error",
    )),
    "cbc": ("mip", "cbc", dict(
        absolute_gap="ok sat 6374", crash="error", gap="ok sat 6374", infeasible="+ok unsat",
        interrupt="timeout sat 65308", iterations="ok unknown", limit="timeout sat 7",
        limit_in_lp="timeout unknown", limit_in_preprocessing="timeout unknown",
        limit_without_solution="timeout unknown", lp="+ok optimum 1.25", lp_infeasible="+ok unsat",
        narrow_gap="+ok optimum 6374", nodes="ok sat 65066", optimum="+ok optimum 2.5",
        signal="timeout sat", unbounded="+ok unsat", unreadable="error",
    )),
    "glpk": ("mip", "glpsol", dict(
        crash="error sat 65100", gap="ok sat 6357", infeasible="+ok unsat", limit="timeout sat 17",
        limit_in_lp="timeout unknown", lp="+ok optimum", lp_infeasible="+ok unsat",
        optimum="+ok optimum 2.5", signal="timeout sat 65149", unbounded="+ok unsat",
        unreadable="error",
    )),
    "highs": ("mip", "solve.py", dict(
        absolute_gap="ok sat 6374", gap="ok sat 6374", infeasible="+ok unsat",
        iterations="ok unknown", limit="timeout sat 26", limit_in_lp="timeout unknown",
        limit_without_solution="timeout unknown", lp="+ok optimum 1.25", lp_infeasible="+ok unsat",
        optimum="+ok optimum 2.5", signal="timeout sat 65331", unbounded="+ok unsat",
        unreadable="error",
    )),
    "scip": ("mip", "scip", dict(
        crash="error sat 65189", gap="ok sat 5607", infeasible="+ok unsat",
        interrupt="timeout sat 65265", limit="timeout sat 45",
        limit_in_presolving="timeout unknown", limit_without_solution="timeout unknown",
        lp="+ok optimum 1.25", lp_infeasible="+ok unsat", memory="memout", nodes="ok sat 65192",
        optimum="+ok optimum 2.5", signal="timeout sat 65265", unbounded="+ok unsat",
        unreadable="error optimum 0",
    )),
    "cpsat": ("cp-sat", "solve.py", dict(
        gap="ok sat 61552", infeasible="+ok unsat", invalid="error", limit="ok sat 65061",
        limit_without_solution="ok unknown", no_objective="+ok sat", optimum="+ok optimum 4779",
        signal="timeout sat 65226",
    )),
    "ace": ("xcsp", "java", dict(
        colours="+ok optimum 30", limit="ok sat 6430", optimum="+ok optimum 30", sat="+ok sat",
        signal="timeout sat 7399", unreadable="error", unsat="+ok unsat",
    )),
    "choco": ("xcsp", "java", dict(
        limit="ok sat 8524", optimum="+ok optimum 30", signal="timeout sat 6903",
        unsat="+ok unsat",
    )),
}  # fmt: skip


def replayed(tool, program):
    sections = re.split(r"(?m)^#### (.*)\n", (OUTPUTS / f"{tool}.txt").read_text())[1:]
    endings = {}
    for header, text in zip(sections[::2], sections[1::2], strict=True):
        name, _, code, *stopped = header.split(" | ")
        text = text.replace("\\e", "\x1b")
        Path(f"{name}.out").write_text(re.sub(r"(?m)^stderr: .*\n", "", text))
        Path(f"{name}.err").write_text("".join(re.findall(r"(?m)^stderr: (.*\n)", text)))
        code = int(code.removeprefix("exit "))
        endings[name] = {"exit_code": code} if code >= 0 else {"exit_code": None, "signal": -code}
        endings[name] |= {"stop": "wall", "wall_time": 60.001} if stopped else {}
    script(program, "cat $1.out; cat $1.err >&2", "/bin/sh")
    run(list(endings), f"./{program}", timeout=60, require_answer=True, watch=False)
    for path in Path("out/attempts").glob("*.jsonl"):
        header, *lines = map(json.loads, path.read_text().splitlines())
        lines = [header, *(line | endings[line["instance"]] for line in lines)]
        path.write_text("".join(json.dumps(each) + "\n" for each in lines))
    return read_results("out")


def readings(results):
    runs = (results.run(name, results.runs.configuration[0]) for name in results.runs.instance)
    words = ((r.instance, "+" * r.solved + r.status, r.answer, r.objective) for r in runs)
    return {name: " ".join(filter(None, rest)) for name, *rest in words}


@pytest.mark.parametrize("tool", ENDINGS)
def test_each_ending_by_default_and_by_its_preset(workdir, tool):
    preset, program, wanted = ENDINGS[tool]
    results = replayed(tool, program)
    assert readings(results) == wanted
    assert readings(results.reread(answers=preset)) == wanted


def test_every_preset_and_every_output_is_tried():
    assert {each[0] for each in ENDINGS.values()} | {"pb", "counting"} == set(PRESETS)
    assert {path.stem for path in OUTPUTS.iterdir()} == set(ENDINGS)
