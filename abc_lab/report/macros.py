"""The numbers and findings that a text quotes, from the calls that make the tables."""

import re
import warnings
from typing import TYPE_CHECKING, Any

import pandas as pd

from abc_lab.analysis.basis import is_race_sample
from abc_lab.analysis.comparison import Comparison
from abc_lab.analysis.costs import has_costs
from abc_lab.report.tables.grid import choose_digits
from abc_lab.report.tables.latex import Latex, Macros, latex_escape
from abc_lab.report.tables.layout import printed_columns
from abc_lab.results.judge import Runs
from abc_lab.wording import MISSING, format_for_reader

if TYPE_CHECKING:
    from abc_lab.result_set import Results

# Beyond this many cells LaTeX takes long to read the file.
_MOST_GROUP_CELLS = 2000
_TESTS = {"gehan": "Gehan", "permutation": "permutation", "sign": "sign"}
_COUNTS = ("solved", "sat", "unsat", "optimum", "timeouts", "best")
_DIGITS = {"score": 3, "gap": 3, "solved_change": 1}


def quoted_numbers(
    results: "Results", runs: Runs, baseline: str, best_known: Any, digits: int | None
) -> Macros:
    """What is n/a gets no macro, so that quoting it is an error."""
    quoted = {("", "", key): latex_escape(text) for key, text in _setting(runs).items()}
    if runs.timed:
        quoted |= _of_table(results, runs, baseline, digits)
        scores = results.scores().rename(columns=lambda name: name.replace("par", "par2"))
        quoted |= _of_frame(scores, digits)
        quoted |= _of_tests(results, runs, baseline)
        places = scores["par2"].loc[runs.configurations].rank(method="min")
        quoted |= {("", name, "place"): f"{place:.0f}" for name, place in places.items()}
    if runs.timed and has_varied_options(runs):
        quoted |= _of_frame(changes(results), digits)
    if has_costs(runs):
        quality = results.quality(best_known=best_known)
        quoted |= _of_frame(quality, digits)
    # Repetitions make fractions of some counts, but a text says 9 and 9.5, not 9.00 and 9.50.
    quoted |= {
        names: re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", text)
        for names, text in quoted.items()
        if names[2] in _COUNTS
    }
    # pandas has forgotten which names are LaTeX.
    names = {name: name for name in runs.order if name in runs.configurations}
    quoted |= {("", name, "name"): latex_escape(name) for name in names}
    quoted["", "", "baseline"] = latex_escape(names[baseline])
    return {
        (group, names.get(name, name), key): text for (group, name, key), text in quoted.items()
    }


def has_varied_options(runs: Runs) -> bool:
    given = {item for name in runs.configurations for item in runs.options.get(name, {}).items()}
    return len(given) > len({option for option, _ in given})


def changes(results: "Results") -> pd.DataFrame:
    """By `OPTION=VALUE`, for all values but each option's first."""
    effects = pd.DataFrame(results.effects()).filter(like="_change")
    effects = effects[effects.index.get_level_values("option").duplicated()]
    names = [f"{option}={value}" for option, value in effects.index]
    return effects.set_axis(names).rename(columns=lambda key: key.replace("par", "par2"))


def _setting(runs: Runs) -> dict[str, str]:
    frame, limits = runs.frame, runs.limits
    repetitions = frame.groupby("configuration")["repetition"].max()
    facts = {
        "configurations": len(runs.configurations),
        "groups": frame["group"].nunique(),
        "instances": frame["instance"].nunique(),
        "repetitions": " to ".join(map(str, sorted({repetitions.min(), repetitions.max()}))),
        "cpu": " and ".join(frame["cpu_model"].dropna().unique()),
        "memory_limit": limits.get("memory_limit") and f"{limits['memory_limit']:.0f}",
    }
    if runs.timed:
        finished = runs.finished()
        facts |= {"instances": len(finished.instances), "runs": len(finished.row)}
        facts |= {"limit": f"{runs.timeout:.10g}"}
        facts |= {"clock": "CPU time" if runs.clock == "cpu_time" else "wall-clock time"}
    return {key: str(fact) for key, fact in facts.items() if fact}


def _of_table(results: "Results", runs: Runs, baseline: str, digits: int | None) -> dict[Any, str]:
    spread = "ci" if runs.frame["repetition"].max() > 1 else None
    counted = results.reread("time,solved,par2")
    table = counted.aggregate(totals=True, spread=spread, baseline=baseline)
    groups = [*table.groups, ""][: len(table.frame)]
    rows = range(len(groups))
    if len(table.groups) * len(runs.configurations) > _MOST_GROUP_CELLS:
        rows = rows[-1:]
    quoted: dict[Any, str] = {}
    for (name, value), cells in zip(table.frame, printed_columns(table, digits), strict=True):
        # The scores' intervals have these names, and are over instances.
        if not value.startswith(("solved_", "par2_")):
            quoted |= {(groups[at], name, value): _number(cells[at]) for at in rows}
    if table.counts is not None:
        quoted |= {(groups[at], "", "instances"): str(table.counts.iloc[at]) for at in rows[:-1]}
    return {names: text for names, text in quoted.items() if text != MISSING}


def _of_frame(frame: pd.DataFrame, digits: int | None) -> dict[Any, str]:
    quoted = {}
    for key, column in frame.select_dtypes("number").items():
        wanted = _DIGITS.get(key, digits)
        numbers = column.to_numpy(float, na_value=float("nan"))
        places = choose_digits(numbers, wanted, measured=key.startswith(("par", "score", "gap")))
        for name, number in column.dropna().items():
            quoted["", name, key] = _number(format_for_reader(number, places))
    return quoted


def _of_tests(results: "Results", runs: Runs, baseline: str) -> dict[Any, str]:
    with warnings.catch_warnings(record=True) as caught:
        tests = [
            results.compare(name, baseline) for name in runs.configurations if name != baseline
        ]
    for warning in {str(each.message): each.message for each in caught}.values():
        warnings.warn(warning, stacklevel=4)  # once, not for each configuration
    return {names: text for test in tests for names, text in _of_test(test, runs).items()}


def _of_test(test: Comparison, runs: Runs) -> dict[Any, str]:
    if test.p is None:
        return {}
    findings = {test.first: "significantly faster than", test.second: "significantly slower than"}
    # Enough digits to show its side of alpha.
    shown = (f"{test.p:.{digits}f}" for digits in range(3, 18))
    p = next(text for text in shown if (float(text) < test.alpha) == (test.p < test.alpha))
    facts = {
        "p": _number("<0.001" if test.p < 0.001 else p),
        "p_statement": Latex(
            r"\ensuremath{p < 0.001}" if test.p < 0.001 else rf"\ensuremath{{p = {p}}}"
        ),
        "p_caveat": _caveat(test, runs),
        "test": _TESTS.get(test.test, test.test),
        "wins": str(test.wins),
        "losses": str(test.losses),
        "too_fast": str(test.dropped_fast),
        "min_time": f"{test.min_time:g}",
        "finding": findings.get(test.winner or "", "neither significantly faster nor slower than"),
    }
    return {("", test.first, key): text for key, text in facts.items()}


def _caveat(test: Comparison, runs: Runs) -> str:
    """Sentences, or nothing. As a macro they follow the results in a text that was edited."""
    if is_race_sample(runs):
        return "That test is not valid here, as a race chose the runs by their outcome."
    said = []
    if test.significant and test.test != "sign":
        across = ""
        if test.p_across is not None:
            holds = "also" if test.p_across < test.alpha else "not"
            across = f"; for others like them, the difference is {holds} significant"
        said.append(f"That test speaks of these instances{across or ' only'}.")
    if test.too_few_runs:
        said.append("With so few repetitions, $p$ can be too small.")
    return " ".join(said)


def _number(text: str) -> str:
    """Fit for text and for mathematics."""
    return rf"\ensuremath{{{{{text[0]}}}{text[1:]}}}" if text[0] in "<>-" else text
