"""A small generated SMT-LIB library, on which to try a selection."""

from collections.abc import Iterator
from itertools import combinations

from abc_lab.analysis.selection.generator import Generator

_SORTS = {"QF_BV": "(_ BitVec 8)", "QF_LIA": "Int"}

# Family, name, category, status, the number of variables, their bound, and the assertions.
_Problem = tuple[str, str, str, str, int, int, list[str]]


def example_instances() -> Iterator[tuple[str, str]]:
    """The paths and texts of 40 instances in two logics, the same each time."""
    for logic, sort in _SORTS.items():
        for family, name, category, status, count, bound, assertions in _problems(logic):
            lines = [
                f"(set-logic {logic})",
                f'(set-info :category "{category}")',
                f"(set-info :status {status})",
                *(f"(declare-const x{n} {sort})" for n in range(count)),
                *(f"(assert {_below(logic, f'x{n}', bound)})" for n in range(count)),
                *(f"(assert {assertion})" for assertion in assertions),
                "(check-sat)\n",
            ]
            yield f"{logic}/{family}/{name}.smt2", "\n".join(lines)


def _problems(logic: str) -> Iterator[_Problem]:
    less = "bvult" if logic == "QF_BV" else "<"
    yield "sanity", "empty", "check", "sat", 1, 2, []
    for tasks in (4, 8, 12, 16, 20):
        chain = [f"({less} x{n} x{n + 1})" for n in range(tasks - 1)]
        yield "schedules", f"fits-{tasks}", "industrial", "sat", tasks, tasks, chain
        yield "schedules", f"late-{tasks}", "industrial", "unsat", tasks, tasks - 1, chain
    for holes in (3, 4, 5, 13, 14):
        apart = [f"(distinct x{a} x{b})" for a, b in combinations(range(holes + 1), 2)]
        yield "pigeons", f"holes-{holes}", "crafted", "unsat", holes + 1, holes, apart
    for seed in range(1, 5):
        generator = Generator(seed)
        edges = ["(distinct x{} x{})".format(*generator.draw(2, 20)) for _ in range(15 * seed)]
        yield "colouring", f"graph-{seed}", "random", "unknown", 20, 3, edges


def _below(logic: str, variable: str, bound: int) -> str:
    if logic == "QF_BV":
        return f"(bvult {variable} (_ bv{bound} 8))"
    return f"(and (<= 0 {variable}) (< {variable} {bound}))"
