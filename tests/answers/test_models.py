"""The check of models, against a check by brute force and against files as they really come."""

import bz2
import gzip
import lzma
import random
from math import prod

import pytest

from abc_lab.runner.models import Checked, ModelLines, check_model

CNF = b"p cnf 3 2\n1 2 0\n-1 3 0\n"
WCNF = b"h 1 2 0\n3 -1 0\n2 -2 0\n"
OPB = b"* #variable= 2 #constraint= 1\nmin: +3 x1 -2 x2;\n+1 x1 +1 ~x2 >= 1;\n"
TRUE, UNCHECKED = Checked(), None


@pytest.fixture
def check(tmp_path):
    def check(name, instance, output, **options):
        (tmp_path / name).write_bytes(instance)
        return check_model(str(tmp_path / name), output, **options)

    return check


def problem(kind, draw):
    """A file's name and text, an assignment as printed, and whether it holds at what cost."""
    size = draw.randint(2, 12)
    true = {v if draw.random() < 0.5 else -v for v in range(1, size + 1)}

    def literals(least):
        return [draw.choice((-1, 1)) * draw.randint(1, size) for _ in range(draw.randint(least, 4))]

    def numbers(*each):
        return " ".join(map(str, each))

    def in_opb(literal, sign):
        return f"{sign * (literal < 0)}x{abs(literal)}"

    model = sorted(true, key=abs)
    if kind == "opb":
        sums = [[(draw.randint(-9, 9), literals(1)[:2]) for _ in range(3)] for _ in range(3)]
        texts = [
            " ".join(f"{w:+} " + " ".join(in_opb(v, "~") for v in c) for w, c in s) for s in sums
        ]
        cost, *values = (sum(w * prod(v in true for v in c) for w, c in each) for each in sums)
        rules = [
            (draw.choice((">=", "<=", "=")), each + draw.choice((0, 0, -1, 1))) for each in values
        ]
        holds = all(
            {">=": value >= bound, "<=": value <= bound, "=": value == bound}[relation]
            for value, (relation, bound) in zip(values, rules, strict=True)
        )
        rows = "".join(f"{t} {r} {b} ;\n" for t, (r, b) in zip(texts[1:], rules, strict=True))
        printed = "v " + "\nv ".join(in_opb(v, "-") for v in model)
        return "a.opb", f"* made up\nmin: {texts[0]};\n{rows}", printed, holds, cost
    hard = [literals(draw.choice((0, 2, 2, 2))) for _ in range(draw.randint(0, 4))]
    holds = all(true.intersection(clause) for clause in hard)
    if kind == "cnf":
        body = "".join(
            numbers(*clause, 0) + draw.choice((" ", "\n", "\nc 1 0\n")) for clause in hard
        )
        return (
            "a.cnf",
            f"c x\np cnf {size} {len(hard)}\n{body}",
            f"v {numbers(*model, 0)}",
            holds,
            None,
        )
    soft = [(draw.randint(1, 2**62), literals(0)) for _ in range(draw.randint(1, 4))]
    cost = sum(weight for weight, clause in soft if not true.intersection(clause))
    top = "h" if kind == "wcnf" else 2**63
    rows = [numbers(w, *clause, 0) + "\n" for w, clause in [*((top, c) for c in hard), *soft]]
    draw.shuffle(rows)
    header = "" if kind == "wcnf" else f"p wcnf {size} {len(rows)} {top}\n"
    printed = draw.choice([numbers(*model), "".join(str(int(v > 0)) for v in model)])
    return "a.wcnf", header + "".join(rows), f"v {printed}", holds, cost


KINDS = ["cnf", "wcnf", "wcnf before 2022", "opb"]


@pytest.mark.parametrize("kind", KINDS)
def test_it_agrees_with_brute_force(check, kind, monkeypatch):
    monkeypatch.setattr("abc_lab.runner.models._BLOCK", 16)
    draw, seen = random.Random(1), set()
    for _ in range(300):
        name, text, printed, holds, cost = problem(kind, draw)
        lie = 0 if cost is None else draw.choice((0, 0, 1, -1))
        claim = "" if cost is None else f"o {cost + 5}\no {cost + lie}\n"
        found = check(name, text.encode(), f"{claim}s SATISFIABLE\n{printed}\n".encode())
        assert (found == Checked(None, cost)) if holds and not lie else found.fault, (text, printed)
        seen.add(bool(found.fault))
    assert seen == {True, False}


@pytest.mark.parametrize("kind", KINDS)
def test_a_true_model_that_is_cut_off_is_never_called_false(check, kind):
    draw = random.Random(2)
    for _ in range(30):
        name, text, printed, holds, cost = problem(kind, draw)
        output = ("" if cost is None else f"o {cost}\n") + f"{printed}\n"
        for end in range(len(output) * holds):
            found = check(name, text.encode(), output[:end].encode(), was_stopped=True)
            assert not (found and found.fault), (text, output[:end])


@pytest.mark.parametrize("kind", KINDS)
def test_damage_crashes_nothing_and_foreign_text_convicts_nobody(check, kind):
    draw = random.Random(3)
    for _ in range(300):
        name, text, printed, holds, _ = problem(kind, draw)
        damaged = [bytearray(text.encode()), bytearray(f"{printed}\n".encode())]
        at = draw.randrange(len(damaged[0]))
        foreign = damaged[0][:at] + draw.choice([b"\0", b"\xff", b".", b"_", b"e", b"[", b"t"])
        found = check(name, foreign + damaged[0][at:], bytes(damaged[1]))
        assert not (holds and found and found.fault), foreign
        for each in draw.choices(damaged, k=3):
            at = draw.randrange(len(each) + 1)
            each[at : at + draw.randrange(3)] = draw.choices(b"-019 \n\r;~xhpcvo%*=", k=2)
        assert isinstance(check(name, damaged[0], bytes(damaged[1])), Checked | None)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_and_damaged_files(check, pack):
    assert check("a", pack(CNF), b"v 1 2 3 0\n") == TRUE
    assert "clause 2" in check("a", pack(CNF), b"v 1 2 -3 0\n").fault
    assert check("a", pack(CNF)[:-9], b"v 1 2 -3 0\n") is UNCHECKED
    assert check("a", pack(CNF)[:12] + b"\xff" * 40, b"v 1 2 -3 0\n") is UNCHECKED


@pytest.mark.parametrize(
    ("name", "instance", "output", "found"),
    [
        ("a.cnf", b"\xef\xbb\xbf" + CNF.replace(b"\n", b"\r\n"), b"v 1 2\r\nv 3 0\r\n", TRUE),
        ("satlib.cnf", CNF + b"%\n0\n\n", b"v 1 3 0\n", TRUE),
        ("open-end.cnf", CNF[:-3], b"v 1 3 7 0", TRUE),
        ("enumerated.cnf", CNF, b"v -1 2 3 0 \nv 1 -2\nc so\nv 3\nv 0\n", TRUE),
        ("local-search.cnf", CNF, b"o 1\nv 1 2 3 0\n", TRUE),
        ("maxsat.cnf", CNF, b"o 1\nv 110\n", Checked(None, 1)),
        ("no-model.cnf", CNF, b"s SATISFIABLE\n", UNCHECKED),
        ("partial.cnf", CNF, b"v 1 0\n", UNCHECKED),
        ("xor.cnf", b"p cnf 3 2\n1 0\nx1 2 0\n", b"v -1 2 0\n", UNCHECKED),
        ("quantified.cnf", b"p cnf 2 1\na 1 0\n2 0\n", b"v -1 -2 0\n", UNCHECKED),
        ("miscounted.cnf", CNF + b"-1 0\n", b"v 1 2 3 0\n", UNCHECKED),
        ("no-header.cnf", b"1 2 0\n", b"v -1 -2 0\n", UNCHECKED),
        ("huge.cnf", CNF, b"v 1 2 99999999999 0\n", UNCHECKED),
        ("xcsp.cnf", CNF, b"v <instantiation> 1 </instantiation>\n", UNCHECKED),
        ("real-weights.wcnf", b"0.5 1 0\n", b"o 9\nv 1\n", UNCHECKED),
        ("cost-follows.wcnf", WCNF, b"v 10\no 3\nv 01\no 2\n", Checked(None, 2)),
        ("bits-in-rows.wcnf", WCNF, b"o 2\nv 0\nv 1\n", UNCHECKED),
        ("bits.opb", OPB, b"v 01\n", UNCHECKED),
        ("several.opb", OPB, b"v x1 x2\nv -x1 -x2\n", UNCHECKED),
        ("soft.opb", b"soft: 5;\n[2] +1 x1 >= 1;\n", b"v -x1\n", UNCHECKED),
        ("a.opb", OPB, b"o 1\nv x1 x2\n", Checked(None, 1)),
        ("a.opb", OPB, b"o 0\nv x1 x2\n", Checked("its model costs 1, not 0")),
        (
            "a.cnf",
            CNF,
            b"v 1 -1 2 3 0\n",
            Checked("its model makes variable 1 both true and false"),
        ),
    ],
)
def test_files_and_models_as_they_come(check, name, instance, output, found):
    assert check(name, instance, output) == found


def test_the_model_is_found_in_any_flood_and_memory_stays_small(check):
    output = (
        b"c log\n" * 999 + b"v -1 -2 -3 0\n" * 30_000 + b"v 1 2\nc so\nv 3 0\n" + b"c v 9\n" * 999
    )
    for size in (1, 7, 5000):
        lines, rest = ModelLines(), output[-20_000:] if size == 1 else output
        for at in range(0, len(rest), size):
            lines.add(rest[at : at + size])
        assert check("a.cnf", CNF, lines) == TRUE and len(lines.text) < 100_000
