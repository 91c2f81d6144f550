"""The words of other people's files, as data: for answers, how a run ended, and columns."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

# A line for each field: SAT and SMT, TPTP's SZS, MiniZinc, MIP, planning, ASP, QBF.
_SPELLINGS = {
    "sat": (
        "sat, satisfiable, sat-verified",
        "CounterSatisfiable, CSA",
        "satisfied, all solutions",
        "feasible, integer feasible",
        "solvable, plan found, solution found",
        "coherent, consistent",
        "true, cnf 1",
    ),
    "unsat": (
        "unsat, unsatisfiable, unsat-verified",
        "Theorem, THM, UNS, ContradictoryAxioms, CAX",
        "infeasible, integer infeasible",
        "unsolvable",
        "incoherent, inconsistent",
        "false, cnf 0",
    ),
    "optimum": ("optimum, optimum found, opt", "optimal solution", "optimal, integer optimal"),
    "unknown": (
        "unknown, indeterminate, indet, starexec-unknown, ?",
        "GaveUp, GUP, Open, OPN, UNK",
        "unsolved",
        "cnf -1",
    ),
}
_LEVEL = re.compile(r"[+-]?[0-9]+(?:\.[0-9]*)?(?:[eE][+-]?[0-9]{1,4})?")


def word_key(text: str) -> str:
    """What `TIME_OUT`, `Timeout (cpu)` and `=====TIMEOUT=====` have in common."""
    bare = re.sub(r"^(?:s|%? ?szs status) |\s*\(.*", "", text.strip().lower())
    return re.sub(r"[\s_=]+|-(?![0-9])", "", bare) or text.strip()


ANSWERS = {
    word_key(word): answer
    for answer, fields in _SPELLINGS.items()
    for word in ", ".join(fields).split(", ")
}


def answer_of(text: str) -> str | None:
    """`sat`, `unsat`, `optimum` or `unknown`; None if the text is no answer."""
    return ANSWERS.get(word_key(text))


def cost_text(text: str) -> str | None:
    """A cost as solvers print it, `12`, `0.5` or `3 0 7`, with every digit; None if it is none."""
    levels = text.split()
    if not levels or not all(map(_LEVEL.fullmatch, levels)):
        return None
    written = (f"{Decimal(level):f}" for level in levels)
    return " ".join(each.rstrip("0").rstrip(".") if "." in each else each for each in written)


def _split(words: str) -> tuple[str, ...]:
    return tuple(word.strip() for word in words.split(","))


@lru_cache(maxsize=10_000)
def column_key(name: str) -> str:
    """What `Wall Time`, `wall-time` and ` WALL_TIME ` have in common."""
    return re.sub(r"[\s_-]+", "", name.lstrip("#\ufeff").casefold())


def _keys(words: str) -> tuple[str, ...]:
    return tuple(map(column_key, _split(words)))


NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none", "???")
# Among times, a dash may as well be a timeout. Among answers and costs it says nothing.
BLANK = (*NO_VALUE, "<na>", "-", "--")
FLAGS = dict.fromkeys(("true", "yes", "1", "1.0", "1,0", "wahr", "vrai", "t", "y"), True)
FLAGS |= dict.fromkeys(("false", "no", "0", "0.0", "0,0", "falsch", "faux", "f", "n"), False)


class Said(NamedTuple):
    """What a cell says of its run."""

    # Besides ours: `stopped`, a timeout at the limit and an error before it, and `absent`.
    status: str = "ok"
    answer: str | None = None
    wrong: bool = False
    solved: bool = False  # even without an answer


# Ours come first. The others are those of StarExec, the SAT and SMT competitions, the MaxSAT
# Evaluation, ASlib, BenchExec, runlim and SZS.
_SAID = {
    Said(): "ok, success, done, finished, complete, completed",
    Said(solved=True): "solved, correct",
    Said("timeout"): """timeout, timed out, time limit, time limit exceeded, out of time, to, t/o,
        t.o., tle, ---, inf, infinity, cpu timeout, wallclock timeout, ResourceOut, TMO""",
    Said("memout"): """memout, memory out, memory limit, memory limit exceeded, out of memory, oom,
        mo, m/o, m.o., mle, ===, out of java memory, out of native memory""",
    Said("error"): """error, err, crash, crashed, fail, failed, failure, segfault, aborted, abort,
        segmentation fault, exception, assertion, run script error, benchmark error, job error,
        pre-processor error, post-processor error, file write limit exceeded, not applicable,
        unsupported, disqualified""",
    Said("stopped"): "stopped, killed, unkillable, terminated, interrupted",
    Said("pending"): "pending, not run, pending submission, enqueued, running, paused",
    Said("absent"): "absent, not entered",
    Said(wrong=True): "wrong, incorrect, wrong answer, wrong result, unsound, buggy",
    Said(answer="sat", wrong=True): "sat-incorrect, sat-wrong, wrong sat, incorrect sat",
    Said(answer="unsat", wrong=True): "unsat-incorrect, unsat-wrong, wrong unsat, incorrect unsat",
    Said(answer="optimum", wrong=True): "optimum-incorrect, wrong optimum, wrong opt",
    # An answer whose proof could not be checked earns nothing, but is not known to be wrong.
    Said(answer="unknown"): "unverified, sat-unverified, unsat-unverified, no answer",
}
WORDS = {word: Said(answer=answer) for word, answer in ANSWERS.items()} | {
    word_key(word): said for said, words in _SAID.items() for word in _split(words)
}

# Names of columns, the likeliest first, by `column_key`.
INSTANCE_NAMES = _keys(
    """instance, instance name, benchmark, problem, file, filename, path, hash, task, name,
    instance id, benchmark name, problem name, cnf, wcnf, formula, benchmark id, problem id"""
)
CONFIGURATION_NAMES = _keys(
    "configuration, config, solver, algorithm, tool, system, method, solver name, planner, prover"
)
EXPECTED_NAMES = _keys(
    """expected, expected answer, expected result, vresult, verified result, expected status,
    expected verdict, ground truth"""
)
BEST_KNOWN_NAMES = _keys(
    """best known, best known cost, best cost, best, best value, best o value, bks, optimum, cost,
    objective"""
)
# These roles are columns of true and false.
FLAG_ROLES = {
    "wrong": _keys("wrong, incorrect, wrong answer, wrong answers, unsound"),
    "timeout": _keys("timeout, timed out, timeouts, out of time, is timeout"),
    "memout": _keys("memout, memouts, oom, out of memory"),
    "error": _keys("error, errors, crash, crashed, failed, failure"),
    "success": _keys(
        "success, succeeded, successful, ok, is solved, coverage, finished, completed, found"
    ),
    "verified": _keys("verified"),
    "correct": _keys("correct, is correct, valid, is valid"),
    "solved": _keys("solved"),
}
# What a column of a sheet with a row per run can be, and the names under which we know it.
ROLES = {
    "instance": INSTANCE_NAMES,
    "configuration": CONFIGURATION_NAMES,
    "group": _keys("group, family"),
    "repetition": _keys("repetition, rep, seed, shuffle, trial"),
    "wall_time": _keys(
        """wall time, wallclock time, wallclock, wall, time, runtime, elapsed, duration, seconds,
        elapsed time, real time, total time, solver time, solve time, solving time, job runtime"""
    ),
    "cpu_time": _keys("cpu time, cpu"),
    **FLAG_ROLES,
    "limit": _keys("limit, time limit, cutoff, timeout"),
    "status": _keys("status, runstatus, outcome"),
    "answer": _keys("answer, result, verdict"),
    "exit_code": _keys(
        "exit code, return code, retcode, rc, exit status, exit, exitval, return value"
    ),
    "expected": EXPECTED_NAMES,
    "objective": _keys("objective, cost, objective value, obj, o value"),
    **{name: _keys(name) for name in ("memory", "host", "cpu_model", "source_status")},
}
VERSION_NAMES = _keys("version, solver version, tool version")
DIVISION_NAMES = _keys("division, logic, track, category, domain")
NAMES_OF_THINGS = (*INSTANCE_NAMES, *CONFIGURATION_NAMES, *DIVISION_NAMES, *ROLES["group"], "host")
# These differ between repetitions.
ABOUT_REPETITION = _keys(
    """run, run id, run no, run number, repeat, replicate, replication, iteration, iter, round,
    attempt, try, date, timestamp, node, hostname, machine, id, pair id, job id, seed"""
)
# Whatever words these hold describe the instance, the solver or the repetition.
DESCRIPTIONS = (*NAMES_OF_THINGS, *VERSION_NAMES, *ABOUT_REPETITION)
DESCRIPTIONS += _keys("kind, type, class, set, suite, source, mode, options, language")
# In the name of a column that tells how a checker fared, not the solver.
CHECKER = re.compile("verif|check|valid|drat|proof|witness")

# Columns of numbers that are no solver's times.
INSTANCE_FACTS = _keys(
    """id, no, nr, index, size, variables, vars, nvars, num vars, n vars, num variables, clauses,
    nclauses, num clauses, constraints, literals, atoms, rules, rows, columns, nonzeros, vertices,
    edges, bytes, year, limit, seed, timeout, time limit, cutoff, repetition, best known"""
)
SUMMARIES = _keys(
    """vbs, virtual best, virtual best solver, vws, oracle, best, worst, min, max, mean, average,
    avg, median, total, totals, grand total, sum, geomean, speedup, ratio, diff, difference,
    memory, exit code"""
)
COUNTERS = _keys(
    """conflicts, decisions, propagations, restarts, choices, expansions, evaluations, models,
    user, sys"""
)
STATISTICS = COUNTERS + _keys(
    """stddev, std, sd, stdev, variance, count, rank, score, points, solved, unsolved, timeouts,
    memouts, errors, wrong, sat, unsat, unknown, coverage, par, par1, par2, par10, nodes, cost,
    objective, mem, rss, iterations, steps, system, gap, bound, length, accuracy"""
)

# After or before a solver's name, these are no more of its variants.
STATISTICS_OF_SOLVER = _keys(
    """memory, mem, rss, stddev, std, conflicts, decisions, nodes, score, points, rank, solved,
    coverage, timeouts, par, par1, par2, par10"""
)
# Before `time`, these name a part of one run.
PHASES = _keys(
    """user, sys, system, run, ground, grounding, solve, solving, search, parse, parsing, build,
    preprocess, preprocessing, presolve, translate, translator, encode, encoding, verifier"""
)

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_UNITS = {
    "s": "s, sec, secs, seconds",
    "ms": "ms, msec, millis, milliseconds",
    "us": "us, µs, microseconds",
    "ns": "ns, nanoseconds",
    "min": "minutes",
    "h": "hours",
}
UNITS = {word: unit for unit, words in _UNITS.items() for word in _split(words)}
# A bare `time min` is more often a minimum.
BRACKETED_UNITS = UNITS | {"min": "min", "h": "h"}
INSTANCE_FILE = re.compile(
    r"""(?ix) [0-9a-f]{32,} | .+ \. (?: [wq]?cnf | q?dimacs | smt2? | lp | asp | hex | pddl | sas
    | mps | [mdf]zn | opb | wbo | p | tptp | aig | btor2? | col | tsp | gr | c | i | ya?ml | xml
    | txt | gz | bz2 | xz | lzma )"""
)
# Evidence of which way a sheet lies: heads of a first column, and the starts of solvers' names.
INSTANCE_HINTS = _keys("test, test case, case, input, model, graph, circuit, query, example")
SOLVER_NAME = re.compile(
    r"""(?ix) minisat | glucose | kissat | cadical | lingeling | maple | cryptominisat | z3 | cvc
    | yices | bitwuzla | boolector | mathsat | clasp | clingo | wasp | dlv | gurobi | cplex | scip
    | highs | cbc | glpk | gecode | chuffed | or-?tools | vampire | eprover | lama | open-?wbo
    | maxhs | cpachecker | cbmc | (?: baseline | default | ours | old | new | solver ) (?![a-z])"""
)
