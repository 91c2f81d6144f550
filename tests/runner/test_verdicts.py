import pytest
from hypothesis import given
from hypothesis import strategies as st

from abc_lab.definition.answers import vocabulary
from abc_lab.results.endings import Interpreter
from abc_lab.runner.lines import Scanner
from abc_lab.runner.streams import Capture
from abc_lab.store.folder import ERROR
from tests.running import run, run_one
from tests.support import need

DEFAULT = Interpreter(vocabulary(None), [0, 10])


def verdict_in(*chunks):
    scanner = Scanner(DEFAULT.vocabulary.watch)
    for chunk in chunks:
        scanner.feed(chunk, 0)
    return scanner.facts()["verdict"]


def captured(*chunks, limit=64):
    capture = Capture(limit)
    for chunk in chunks:
        capture.add(chunk)
    return capture


@pytest.mark.parametrize(
    ("output", "answer"),
    [
        (b"c hello\ns SATISFIABLE\nv 1 0\n", "sat"),
        (b"UNSATISFIABLE\r\n", "unsat"),
        (b"unsat", "unsat"),
        (b"sat\nunsat\nsat\n", "sat"),
        (b"Answer: 1\nunknown\nSATISFIABLE\n", "sat"),
        (b"s OPTIMUM FOUND\n", "optimum"),
        (b'{\n  "Result": "UNSATISFIABLE",\n', "unsat"),
        (b"c UNKNOWN\n", "unknown"),
        (b"INDETERMINATE\n", "unknown"),
        (b"saturday\nit is SATISFIABLE\n", None),
        (b"x" * 1000 + b"sat\n", None),
    ],
)
def test_answers(output, answer):
    for split in range(len(output)):
        assert DEFAULT.answer(verdict_in(output[:split], output[split:])) == answer


@given(st.lists(st.text("ab\n", max_size=40).map(str.encode), max_size=10))
def test_counts_are_exact_and_the_copy_is_bounded(chunks):
    whole, capture = b"".join(chunks), captured(*chunks)
    assert (capture.size, capture.lines) == (len(whole), len(whole.splitlines()))
    assert capture.kept() == whole if len(whole) <= 64 else len(capture.kept()) < 110


def test_a_solvers_own_time_limit_is_a_timeout(workdir):
    need("clingo")
    (workdir / "pigeons.lp").write_text("1 {p(P,1..n)} 1 :- P=0..n. :- 2 {p(P,H)}, H=1..n.")
    (workdir / "costs.lp").write_text("{p(P,1..n)} 1 :- P=0..n. :- 2 {p(P,H)}, H=1..n.\n"
                                      "#maximize {1,P: p(P,H)}.")  # fmt: skip
    results = run(["pigeons.lp", "costs.lp"], "clingo -q -c n=14 --time-limit=1").results()
    assert results.runs.status.tolist() == ["timeout", "timeout"]
    assert results.runs.exit_code.tolist() == [11, 1]


def test_z3s_own_timeout_and_a_failed_allocation(workdir):
    assert run_one("echo timeout").status == "timeout"
    assert run_one("echo std::bad_alloc >&2; exit 33", folder="other").status == "memout"


def test_clasp_interrupted_from_outside_is_an_error():
    verdict = "SATISFIABLE\nINTERRUPTED  : 1"
    assert DEFAULT.own_status(None, 11, None, verdict) == ERROR


def test_a_run_without_a_verdict_cannot_win(workdir):
    configurations = {"mute": "true", "answers": "echo sat; :", "unsure": "echo unknown; :"}
    assert run([1], configurations).results().runs.solved.tolist() == [False, True, False]
    lenient = run([1], configurations, require_answer="false").results()
    assert lenient.runs.solved.tolist() == [True, True, False]


def test_only_a_proof_solves_an_optimisation_problem(workdir):
    configurations = {
        "found": "printf 'o 5\\ns SATISFIABLE\\n'; :",
        "proved": "printf 'o 4\\ns OPTIMUM FOUND\\n'; :",
    }
    runs = run([1], configurations, timeout=9).results().runs
    assert (runs.solved.tolist(), runs.time[0]) == ([False, True], 9)


@pytest.mark.parametrize("verdict", [b"s UNSATISFIABLE", b"unsat"])
def test_a_verdict_in_the_middle_of_a_flood(verdict, monkeypatch):
    monkeypatch.setattr("abc_lab.runner.lines._SCANNED_HEAD", 1000)
    flood = [b"c restart\n" * 6000] * 40
    split = [verdict[:-1], verdict[-1:], b"\n"]
    assert verdict_in(*flood, *split, *flood) == verdict.decode()
    assert verdict_in(*flood, b"o 7\nc UNKNOWN\n", flood[0]) == "c UNKNOWN"


@pytest.mark.parametrize("form", ["--outf=1", "--outf=2", "-V0"])
def test_clingos_other_forms_of_output(workdir, form):
    need("clingo")
    (workdir / "hard.lp").write_text("1 {p(P,1..14)} 1 :- P=0..14. :- 2 {p(P,H)}, H=1..14.")
    (workdir / "open.lp").write_text("{a(1..9)}. #maximize {1,X: a(X)}.")
    runs = run("*.lp", f"clingo -n 1 {form} --time-limit=1", group_by="instance").results().runs
    assert (runs.status.tolist(), runs.solved.any()) == (["timeout", "ok"], False)
