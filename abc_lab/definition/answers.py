"""The lines in which solvers state their result: the presets, and the user's own `answers`.

A preset's pattern matches a whole line and has no `|` outside a group. Only numbers are captured.
Each is held against the tools' real output for every way of ending, in tests/answers/outputs.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from typing import Any, NamedTuple

from abc_lab.definition.values import structured
from abc_lab.errors import DefinitionError, unknown_name

# From 124 on they come from `timeout`, from the shell or from a signal.
_OWN_EXIT_CODES = tuple(range(124))


class Line(NamedTuple):
    """What a line means: one of the four answers, or the status timeout, memout or error. Or:

    - `complaint`: a message after which no answer counts; `aside`: one that casts no doubt;
    - `interrupted`: it was stopped from outside;
    - `bound`: an optimum is proven only if its cost is this number; `no objective`: there is none;
    - `own limit` and `own time`: unsat is not believed if the second number exceeds the first.
    """

    meaning: str
    pattern: str
    explains: tuple[int | None, ...] = ()  # exit codes that are then no error; None is a signal
    stream: str = "stdout"
    certain: bool = True  # false if a tool of another field might print it


class Cost(NamedTuple):
    pattern: str
    needs_proof: bool = True  # false if any solution solves the instance, as a plan does
    tolerance: float = 0.0  # relative, within which two optima agree
    certain: bool = True
    # True if the line itself says that there is a solution, and False if it is printed even
    # without one, and so counts only beside sat or optimum.
    has_solution: bool | None = None


class Preset(NamedTuple):
    lines: tuple[Line, ...]
    costs: tuple[Cost, ...] = ()
    # Of these a verdict is due. Naming one, or printing the signature, makes all lines count.
    programs: str = ""
    signature: str | None = None
    values: tuple[str, ...] = ()


# A verdict is also due on these files, unless the command only has tools that solve nothing.
SOLVER_FORMAT = (
    r"\.(?:w?cnf|q?dimacs|qcir|opb|wbo|smt2|lp|mps|[mfd]zn|pddl|tptp)(?:\.(?:gz|bz2|xz|lzma|zst))?$"
)
PLAIN_TOOLS = (
    "*zip *zip2 *cat xz unxz lzma zstd lz4 brotli 7z tar pigz *sum seq sleep true false echo "
    "printf wc sort uniq head tail cut tr tee *grep sed *awk cp dd cmp diff od test ls stat gringo"
)

_REAL = r"([-+]?[\d.]{1,40}(?:[eE][-+]?\d{1,3})?)"
_LEVELS = r"((?: -?[0-9@.]{1,30}){1,20})"
_COMPETITION = '(?:[sc] |  "Result": ")?'
_CLASP = '(?:[c%] |  ")?'
_SZS = r"[%#]+ ?SZS status "
_PYPERPLAN = r"\d{4}-\d\d-\d\d [\d:,]+ "
_DOWNWARD = r"(?:\[t=[^\]\n]*\] )?"
# The translator may end in the middle of a line.
_EXIT_CODE = r"(?:[A-Z][a-z][A-Za-z ]*\.\.\. )?(?:translate|search) exit code: "
_HIGHS = r"(?:  Status +|Model +status +: )"
_SCIP = r"SCIP Status +: (?:problem is solved|solving was interrupted) \["
_MIP_GAP = 1e-4  # HiGHS's default, and the largest of the four
_COUNT = r"([-+]?[\d.][-+\d.eE/]*)"

_SAT = (
    Line("sat", _COMPETITION + 'SATISFIABLE"?,?'),
    Line("unsat", _COMPETITION + 'UNSATISFIABLE"?,?'),
    Line("unknown", _COMPETITION + 'UNKNOWN"?,?'),
    Line("unknown", _COMPETITION + "INDETERMINATE", explains=(15,)),  # CryptoMiniSat
    Line("sat", "SAT"),
    Line("unsat", "UNSAT"),
    Line("timeout", _CLASP + 'TIME LIMIT"? *: 1,?'),
    Line("interrupted", _CLASP + 'INTERRUPTED"? *: 1,?'),
)
_OPTIMUM = Line("optimum", _COMPETITION + 'OPTIMUM FOUND"?,?')
_CLASP_COST = Cost(f"(?:c )?Optimization *:{_LEVELS}")
# Further whole numbers are further levels. XCSP solvers add the seconds, and remarks.
_O_LINE = Cost(r"o( -?[\d.]{1,40}(?: -?\d{1,30}){0,19})(?: +(?:\d+\.\d+|[^\d\s-])[^\n]*)?")
_COMPETING = (*_SAT, _OPTIMUM, Line("unknown", "s UNSUPPORTED"))
_mip_cost = partial(Cost, tolerance=_MIP_GAP, has_solution=True)

PRESETS = {
    "sat": Preset(
        _SAT, programs="minisat* cadical* picosat kissat* cryptominisat* glucose* lingeling"
    ),
    "counting": Preset(
        _SAT,
        programs="ganak approxmc* sharpSAT d4 gpmc",
        values=(rf"c s (?:exact|approx)(?: [a-z-]+){{1,3}} +{_COUNT}", f"s p?w?mc +{_COUNT}"),
    ),
    "xcsp": Preset(
        (*_COMPETING, Line("aside", r"v +<instantiation[^\n]*")),
        (Cost(r"o +(-?\d{1,40})(?:[ \t][^\n]*)?", certain=False),),
        signature="^v +<instantiation",
    ),
    "asp": Preset(
        (
            *_SAT,
            _OPTIMUM,
            Line("sat", "ANSWER"),
            Line("unsat", "(?:INCONSISTENT|INCOHERENT)"),
            Line("optimum", "OPTIMUM"),
        ),
        (_CLASP_COST, Cost(f"COST{_LEVELS}"), Cost(r' +"Costs": \[([-0-9,\s]{1,200})\],?')),
        programs="clingo clasp wasp",
    ),
    "smt": Preset(
        (
            Line("sat", "sat"),
            Line("unsat", "unsat"),
            Line("unknown", "unknown"),
            Line("timeout", "timeout"),
            Line("timeout", r"(?:cvc5|CVC4) interrupted by timeout\.", (None,), "stderr"),
            # cvc5 aborts on an answer that contradicts :status.
            Line("sat", "Expected result unsat but got sat", (None,), "stderr"),
            Line("unsat", "Expected result sat but got unsat", (None,), "stderr"),
            Line("memout", r'\(error "out of memory"\)'),
            Line("aside", r'\(error "[^\n]*(?:model|core|proof) is not available[^\n]*', (1,)),
            Line("aside", r'\(error "[^\n]*[Cc]an(?:not|\'t) (?:get|build) [^\n]*', (1,)),
            Line("aside", r'\(error "[^\n]*check annotation that says[^\n]*', (1,)),  # :status
            Line("aside", r'\(error "[^\n]*(?:[Uu]n(?:known|recognized|supported) option)[^\n]*'),
            Line("complaint", r'\(error "[^\n]*'),
        ),
        programs="z3 cvc[45] yices-smt2 bitwuzla boolector mathsat opensmt",
    ),
    "qbf": Preset(
        (
            *_SAT,
            Line("sat", r"s cnf 1(?: \d+ \d+)?"),
            Line("unsat", r"s cnf 0(?: \d+ \d+)?"),
            Line("unknown", r"s cnf -1(?: \d+ \d+)?"),
        ),
        programs="depqbf caqe",
    ),
    "maxsat": Preset(_COMPETING, (_O_LINE, _CLASP_COST), programs="open-wbo* maxhs uwrmaxsat"),
    "pb": Preset(_COMPETING, (_O_LINE, _CLASP_COST), programs="roundingsat"),
    "minizinc": Preset(
        (
            Line("sat", "-{10}", certain=False),
            Line("optimum", "={10}", certain=False),
            Line("unsat", "=====(?:UNSATISFIABLE|UNBOUNDED|UNSATorUNBOUNDED)====="),
            Line("unknown", "=====UNKNOWN====="),
            Line("error", "=====ERROR====="),
            Line("sat", r'\{"type": "solution", "output"[^\n]*'),
            Line("optimum", r'\{"type": "status", "status": "OPTIMAL_SOLUTION[^\n]*'),
            Line("unsat", r'\{"type": "status", "status": "(?:UNSAT|UNBOUNDED)[^\n]*'),
            Line("unknown", r'\{"type": "status", "status": "UNKNOWN"[^\n]*'),
        ),
        (
            Cost(rf"_objective = {_REAL};"),
            Cost(rf' +"_objective" : {_REAL},?'),
            Cost(rf"%%%mzn-stat:? objective={_REAL}"),
            Cost(rf'\{{"type": "solution", [^\n]*"_objective" : {_REAL}[^\n]*'),
        ),
        programs="minizinc fzn-* mzn-*",
        signature="=====[A-Za-z]+=====|^_objective = |%%%mzn-stat",
    ),
    # A theorem's negation has no model, and so provers and model finders can be compared.
    "szs": Preset(
        tuple(
            Line(meaning, rf"{_SZS}(?:{words})(?![A-Za-z])[^\n]*", _OWN_EXIT_CODES)
            for meaning, words in (
                ("unsat", "Theorem|Unsatisfiable|ContradictoryAxioms|Tautology"),
                ("sat", "CounterSatisfiable|Satisfiable|CounterTheorem"),
                ("timeout", "Timeout|TimeOut|ResourceOut"),
                ("memout", "MemoryOut"),
                ("unknown", "GaveUp|Unknown|Incomplete|Inappropriate|Stopped|User|Forced"),
                ("error", "(?:OS|Input|Usage|Syntax|Semantic|Type)?Error"),
            )
        ),
        programs="eprover vampire*",
    ),
    "planning": Preset(
        (
            # An anytime search goes on after its first plan, usually until a limit.
            Line("sat", _DOWNWARD + r"Plan length: \d+ step\(s\)\.", (22, 23, 24)),
            Line("sat", r"search exit code: [123]", (1, 2, 3)),
            Line("error", _EXIT_CODE + r"3\d"),
            Line("unsat", _EXIT_CODE + r"1[01]", (10, 11)),
            Line("unknown", r"search exit code: 1[23]", (12, 13)),
            Line("memout", _EXIT_CODE + r"2[02]"),
            Line("timeout", _EXIT_CODE + r"2[134]"),
            Line("sat", _PYPERPLAN + r"INFO +Plan length: \d+"),
            # Its incomplete searches say the same, so this proves nothing.
            Line("unknown", _PYPERPLAN + "WARNING +No solution could be found"),
        ),
        (
            Cost(_DOWNWARD + r"Plan cost: (\d+)", needs_proof=False, has_solution=True),
            Cost(_PYPERPLAN + r"INFO +Plan length: (\d+)", needs_proof=False, has_solution=True),
        ),
        programs="fast-downward* downward pyperplan",
    ),
    # An unbounded problem has no optimum either, and presolvers often cannot tell the two apart.
    "mip": Preset(
        (
            # GLPK
            Line("optimum", "(?:INTEGER OPTIMAL|OPTIMAL LP|OPTIMAL) SOLUTION FOUND[A-Z ]*"),
            Line("optimum", "RELATIVE MIP GAP TOLERANCE REACHED; SEARCH TERMINATED"),
            Line("unknown", r"Integer optimization begins\.\.\."),  # that was the relaxation
            Line("bound", r"\+ *\d+: mip = +\S+ [<>]= +(\S+)[^\n]*"),
            Line("unsat", "(?:PROBLEM|LP) HAS (?:NO [A-Z ]*FEASIBLE|UNBOUNDED[A-Z ]*) SOLUTION"),
            Line("timeout", "TIME LIMIT EXCEEDED; SEARCH TERMINATED"),
            # CBC, whose preprocessing says infeasible when it runs out of time
            Line("optimum", r"Result - Optimal solution found[^\n]*"),
            Line("optimum", r"Optimal objective \S+ - \d+ iterations [^\n]*"),
            Line("unsat", r"Result - (?:Problem proven|Linear relaxation) (?:infeas|unbou)[^\n]*"),
            Line("unsat", r"Pre-processing says infeasible(?: or unbounded)?"),
            Line("unsat", r"Problem is (?:infeasible|unbounded)(?:!| - [\d.]+ seconds)"),
            Line("own limit", rf"seconds was changed from \S+ to {_REAL}"),
            Line("own time", rf"Total time \(CPU seconds\): +{_REAL} +\(Wallclock \w+\): +{_REAL}"),
            Line("sat", r"Cbc00(?:04|12|16)I Integer solution of [^\n]*"),
            Line("bound", rf"(?:Upp|Low)er bound: +{_REAL}", certain=False),
            Line("timeout", r"Result - Stopped on time(?: limit)?"),
            Line("unknown", r"Result - (?:Stopped on (?!time)|User ctrl-c)[^\n]*"),
            Line("complaint", r"Cgl0013I Postprocessed model is infeasible[^\n]*"),
            Line("error", r"\*\* Current model not valid"),
            # HiGHS
            Line("optimum", _HIGHS + "Optimal"),
            Line("unsat", _HIGHS + "(?:Infeasible|Unbounded|Primal infeasible or unbounded)"),
            Line("bound", rf"(?:  Dual bound|Dual Bound +:) +{_REAL}"),
            Line("timeout", _HIGHS + "Time limit reached"),
            Line("unknown", _HIGHS + r"(?:(?:Iteration|Solution) limit reached|Unknown)", (1,)),
            Line("error", _HIGHS + r"(?:Empty|\w+ error)"),
            # SCIP, which takes a file that it cannot read for an empty problem, and solves that
            Line("optimum", _SCIP + r"(?:optimal solution found|gap limit reached)\]"),
            Line("unsat", _SCIP + r"(?:infeasible|unbounded)[a-z ]*\]"),
            Line("timeout", _SCIP + r"time limit reached\]"),
            Line("memout", _SCIP + r"memory limit reached\]"),
            Line("unknown", _SCIP + r"[a-z ]+\]"),
            Line("complaint", r"original problem has 0 variables [^\n]* and 0 constraints"),
        ),
        # CBC's progress lines negate the costs of a maximisation, so only its last is taken.
        (
            _mip_cost(rf"\+ *\d+: (?:>>>>>|mip =) +{_REAL} [<>]=[^\n]*"),
            _mip_cost(f"Solution found by heuristic: {_REAL}"),
            _mip_cost(rf"Optimal objective {_REAL} - \d+ iterations [^\n]*"),
            _mip_cost(rf"Objective value: +{_REAL}", certain=False),
            _mip_cost(rf"Objective value +: +{_REAL}", certain=False, has_solution=False),
            _mip_cost(rf"  Primal bound +{_REAL}", certain=False),
            _mip_cost(rf" [A-Za-z] +\w+ +\w+ +\w+ +[\d.]+% +\S+ +{_REAL} [^\n]*", certain=False),
            _mip_cost(rf"Primal Bound +: {_REAL} \([1-9]\d* solutions[^\n]*"),
            _mip_cost(
                rf"[*A-Za-z] *[\d.]+[smh]\|[^\n]*\| *{_REAL} *\| *(?:Inf|Large|[\d.]+%)[^\n]*"
            ),
        ),
        programs="cbc glpsol highs scip",
        signature=f"^Result - |^{_HIGHS}",
    ),
    "cp-sat": Preset(
        (
            Line("aside", "CpSolverResponse summary:"),
            Line("optimum", "status: OPTIMAL", certain=False),
            Line("sat", "status: FEASIBLE", certain=False),
            Line("unsat", "status: INFEASIBLE", certain=False),
            Line("unknown", "status: UNKNOWN", certain=False),
            Line("error", "status: MODEL_INVALID", certain=False),
            Line("no objective", "objective: NA", certain=False),
            Line("bound", f"best_bound: {_REAL}", certain=False),
        ),
        (
            Cost(rf"#\d+ +[\d.]+s best:{_REAL} +next:[^\n]*", has_solution=True),
            Cost(f"objective: {_REAL}", certain=False, has_solution=False),
        ),
        signature="^CpSolverResponse",
    ),
}


NONE = "none"
CODE = "$code"
# Where two match equally much of a line, the more modest claim stands.
_VERDICTS = ("unknown", "unsat", "sat", "optimum")
_CAPTURED = ("cost", "value")
_KEYS = (*_VERDICTS, *_CAPTURED)
_FORMS = (
    f"Give one of {', '.join(PRESETS)} or 'none', a function of a run, or regular expressions "
    "such as {'sat': '^Solved', 'unknown': 'gave up'}."
)

Stored = str | dict[str, str] | None


def read_answers(given: object) -> Stored:
    """Check the argument. A function becomes its name, as code is never stored."""
    given = structured(given)
    if given is None or (isinstance(given, str) and given.strip() in ("", "None", "default")):
        return None
    if isinstance(given, str):
        name = given.strip().lower()
        if name not in (*PRESETS, NONE):
            raise DefinitionError(f"{unknown_name('answers', given, [*PRESETS, NONE])} {_FORMS}")
        return name
    if callable(given):
        return {CODE: getattr(given, "__name__", type(given).__name__)}
    if not isinstance(given, Mapping) or not given:
        raise DefinitionError(f"answers is {given!r}. {_FORMS}")
    return {str(key): _pattern(key, pattern) for key, pattern in given.items()}


def is_code(stored: Stored) -> bool:
    return isinstance(stored, dict) and CODE in stored


@dataclass(frozen=True)
class Vocabulary:
    lines: tuple[Line, ...]
    costs: tuple[Cost, ...]
    values: tuple[str, ...] = ()
    anywhere: bool = False  # a user's patterns match within a line

    @cached_property
    def watch(self) -> dict[str, Any]:
        """What the runner looks for. An attempt with the same `key` need not be read again."""
        sought = {
            "verdicts": [each.pattern for each in self.lines if each.stream == "stdout"],
            "stderr": [each.pattern for each in self.lines if each.stream == "stderr"],
            "costs": [each.pattern for each in self.costs],
            "anywhere": self.anywhere,
            **({"values": self.values} if self.values else {}),
        }
        key = hashlib.sha256(json.dumps(sought).encode()).hexdigest()[:12]
        meanings = [each.meaning for each in self.lines if each.stream == "stdout"]
        return sought | {"key": key, "meanings": meanings}

    @property
    def can_tell_success(self) -> bool:
        return bool(self.values) or any(each.meaning in _VERDICTS[1:] for each in self.lines)


def vocabulary(
    stored: Stored, programs: Collection[str] = (), seen: Collection[str] = ()
) -> Vocabulary:
    """By default the certain lines of all presets, and all lines of those in evidence.

    `programs` are those of the command, and `seen` the presets whose signature was printed.
    """
    if isinstance(stored, dict) and not is_code(stored):
        lines = tuple(Line(key, stored[key]) for key in _VERDICTS if key in stored)
        costs = (Cost(stored["cost"], "optimum" in stored),) if "cost" in stored else ()
        values = (stored["value"],) if "value" in stored else ()
        return Vocabulary(lines, costs, values, anywhere=True)
    if stored == NONE:
        return Vocabulary((), ())
    if isinstance(stored, str) and stored in PRESETS:
        return Vocabulary(PRESETS[stored].lines, PRESETS[stored].costs, PRESETS[stored].values)
    known: dict[Line, None] = {}
    priced: dict[Cost, None] = {}
    for name, preset in PRESETS.items():
        whole = name in seen or any(is_one_of(each, preset.programs) for each in programs)
        known |= dict.fromkeys(each for each in preset.lines if whole or each.certain)
        priced |= dict.fromkeys(each for each in preset.costs if whole or each.certain)
    return Vocabulary(tuple(known), tuple(priced), PRESETS["counting"].values)


def is_one_of(program: str, names: str) -> bool:
    """`names` are patterns, with spaces between them."""
    return any(fnmatchcase(os.path.basename(program), each) for each in names.split())


def is_verdict_due(programs: Collection[str]) -> tuple[bool, bool]:
    """From a command with these programs: on any instance, and on one in a solver's format."""
    solvers = " ".join(preset.programs for preset in PRESETS.values())
    names_a_solver = any(is_one_of(each, solvers) for each in programs)
    return names_a_solver, not all(is_one_of(each, PLAIN_TOOLS) for each in programs)


def watch(stored: Stored, programs: Collection[str] = ()) -> dict[str, Any]:
    return vocabulary(stored, programs).watch


def _pattern(key: object, given: object) -> str:
    if key not in _KEYS:
        raise DefinitionError(unknown_name("key of answers", key, _KEYS))
    if isinstance(given, re.Pattern):
        letters = {re.IGNORECASE: "i", re.VERBOSE: "x", re.ASCII: "a"}
        flags = "".join(letter for flag, letter in letters.items() if given.flags & flag)
        given = f"(?{flags}){given.pattern}" if flags else given.pattern
    if not isinstance(given, str):
        raise DefinitionError(f"answers[{key!r}] is {given!r}. Give a regular expression, as text.")
    try:
        compiled = re.compile(given)
    except re.error as error:
        raise DefinitionError(
            f"answers[{key!r}] is no valid regular expression: {error}. "
            "Put a backslash before a bracket, dot, star or plus that stands for itself."
        ) from None
    if compiled.search("") or "\\n" in given or "\n" in given:
        raise DefinitionError(
            f"answers[{key!r}] is {given!r}. Give a pattern that matches some text in one line."
        )
    if key in _CAPTURED and not compiled.groups:
        raise DefinitionError(
            rf"answers[{key!r}] is {given!r}. Put the number in a group, as in '{key} (-?\d+)'."
        )
    return given


def read_verify(given: object) -> str | dict[str, str]:
    """One command, or a command for each answer."""
    is_mapping = isinstance(given, str) and re.match(r"""\s*\{\s*['"]?\w+['"]?\s*:""", given)
    given = structured(given) if is_mapping else given
    if not isinstance(given, Mapping):
        return given  # type: ignore[return-value]
    for key in given.keys() - _VERDICTS[1:]:
        raise DefinitionError(unknown_name("key of verify", key, _VERDICTS[1:]))
    return dict(given)
