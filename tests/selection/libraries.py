"""Small libraries of instances, as metadata and as SMT-LIB files."""

import pandas as pd

FIELDS = ["division", "family", "category", "difficulty", "status"]
CELLS = [(0, "sat"), (5, "sat"), (0, "unsat"), (5, "unsat")]


def metadata(*blocks):
    """Each block is (count, division, family, category, difficulty, status)."""
    rows = [facts for count, *facts in blocks for _ in range(count)]
    frame = pd.DataFrame(rows, columns=FIELDS)
    return frame.assign(id=[f"i{n}" for n in range(len(rows))])


def by_category(industrial, crafted, random):
    counts = {"industrial": industrial, "crafted": crafted, "random": random}
    return metadata(
        *[
            (1, "QF_UF", f"{category}{n % 7}", category, *CELLS[n % 4])
            for category, count in counts.items()
            for n in range(count)
        ]
    )


def listing(frame):
    """The competition's format."""
    lines = [
        f"{r.division} {r.family} {r.category} {r.difficulty} {r.status} {r.id} {r.id}.smt2"
        for r in frame.itertuples()
    ]
    return "\n".join([str(len(lines)), *lines, "END x industrial 0 sat 0 x", ""])


def write_pigeons(path, pigeons, holes, *, logic="QF_LIA", category="crafted", status=None):
    """Unsatisfiable if there are more pigeons than holes."""
    status = status or ("unsat" if pigeons > holes else "sat")
    names = [f"p{n}" for n in range(pigeons)]
    if logic == "QF_BV":
        sort, within = "(_ BitVec 8)", f"(bvult {{0}} (_ bv{holes} 8))"
    else:
        sort, within = "Int", f"(and (<= 0 {{0}}) (< {{0}} {holes}))"
    lines = [
        f"(set-logic {logic})",
        f'(set-info :category "{category}")',
        f"(set-info :status {status})",
        *(f"(declare-fun {name} () {sort})" for name in names),
        *(f"(assert {within.format(name)})" for name in names),
        f"(assert (distinct {' '.join(names)}))",
        "(check-sat)",
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n")


def damaged(content, draw):
    pieces = [b"\n", b"\r", b" ", b",", b";", b'"', b"\0", b"\xff", b"END", b"nan", b"1e999", b"id"]
    pieces += [piece.encode() for piece in ("\u00a0", "\u0663", "\x1c", "(", "|", "{", "\\")]
    data = bytearray(content.encode())
    for _ in range(draw.randint(1, 4)):
        start = draw.randrange(len(data) + 1)
        data[start : start + draw.choice([0, 1, 3, 40])] = draw.choice([b"", *pieces])
    return bytes(data)
