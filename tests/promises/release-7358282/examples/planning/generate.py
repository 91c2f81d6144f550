"""Writes problems as instances/FAMILY_SIZE.pddl, and instances/problems.csv with their domains."""

from itertools import pairwise
from pathlib import Path


def hanoi(size: int) -> tuple[list[str], list[str], list[str]]:
    discs, pegs = [f"d{n}" for n in range(size)], ["left", "middle", "right"]
    places = discs + pegs
    fits = [f"(fits {disc} {place})" for n, disc in enumerate(discs) for place in places[n + 1 :]]
    start, goal = ([f"(on {a} {b})" for a, b in pairwise([*discs, peg])] for peg in pegs[::2])
    return places, [*fits, *start, "(free d0) (free middle) (free right)"], goal


def ferry(size: int) -> tuple[list[str], list[str], list[str]]:
    cars = [f"car{n}" for n in range(size)]
    start = [f"(at {car} west)" for car in cars] + ["(moored west) (empty) (route west east)"]
    if size > 2:  # the smallest has no way back, and so no plan
        start.append("(route east west)")
    return [*cars, "west", "east"], start, [f"(at {car} east)" for car in cars]


Path("instances").mkdir(exist_ok=True)
rows = ["instance,family,domain"]
for make, sizes in ((hanoi, (3, 4, 5)), (ferry, (2, 4, 6))):
    family = make.__name__
    for size in sizes:
        objects, start, goal = map(" ".join, make(size))
        Path(f"instances/{family}_{size}.pddl").write_text(
            f"(define (problem {family}-{size}) (:domain {family})\n"
            f"  (:objects {objects})\n  (:init {start})\n  (:goal (and {goal})))\n"
        )
        rows.append(f"{family}_{size},{family},{family}.pddl")
Path("instances/problems.csv").write_text("\n".join(rows) + "\n")
