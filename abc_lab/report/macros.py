"""The numbers and findings that a text quotes, from the calls that make the tables."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from abc_lab.analysis.basis import (
    fewest_instances,
    holm,
    is_race_sample,
    these_instances,
    wrong_answers,
)
from abc_lab.analysis.comparison import Comparison
from abc_lab.analysis.costs import has_costs
from abc_lab.report.tables.grid import choose_digits
from abc_lab.report.tables.latex import Macros, latex_escape
from abc_lab.report.tables.layout import printed_columns
from abc_lab.results.judge import Runs
from abc_lab.wording import MISSING, format_for_reader

if TYPE_CHECKING:
    from abc_lab.result_set import Results

# Beyond this many cells LaTeX takes long to read the file.
_MOST_GROUP_CELLS = 2000
_ALPHA = 0.05
USUAL_SHIFT = 10
_COUNTS = ("solved", "sat", "unsat", "optimum", "timeouts", "best", "confirmed")


def quoted_numbers(
    results: "Results",
    runs: Runs,
    baseline: str,
    best_known: Any,
    digits: int | None,
    shift: float = USUAL_SHIFT,
) -> Macros:
    """What is n/a gets no macro, so that quoting it is an error."""
    quoted = {("", "", key): latex_escape(text) for key, text in _setting(runs).items()}
    if runs.timed:
        quoted |= _of_table(results, runs, baseline, digits)
        scores = results.scores(shift=shift).rename(
            columns=lambda name: name.replace("par", "par2")
        )
        quoted |= _of_frame(scores, digits)
        quoted |= _of_tests(results, runs, baseline)
        quoted["", "", "shift"] = f"{shift:g}"
        places = scores["par2"].loc[runs.configurations].rank(method="min")
        quoted |= {("", name, "place"): f"{place:.0f}" for name, place in places.items()}
    if runs.timed and has_varied_options(runs):
        quoted |= _of_effects(results, runs, digits)
    if has_costs(runs):
        quality = results.quality(best_known=best_known)
        quoted |= _of_frame(quality, None)
    # Repetitions make fractions of some counts, but a text says 9 and 9.5, not 9.00 and 9.50.
    quoted |= {
        names: re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", text)
        for names, text in quoted.items()
        if names[2] in _COUNTS
    }
    # pandas has forgotten which names are LaTeX.
    names = {name: name for name in runs.order if name in runs.configurations}
    quoted |= {("", name, "name"): latex_escape(name) for name in names}
    # As a macro, it follows the results in a text that was edited.
    quoted |= {("", name, "despite"): "" for name in names}
    for name, wrong in wrong_answers(runs).items():
        quoted["", name, "despite"] = f", although it gave {wrong}"
    quoted["", "", "baseline"] = latex_escape(names[baseline])
    return {
        (group, names.get(name, name), key): text for (group, name, key), text in quoted.items()
    }


def has_varied_options(runs: Runs) -> bool:
    given = {item for own in runs.options.values() for item in own.items()}
    return len(given) > len({option for option, _ in given})


def changes(results: "Results") -> pd.DataFrame:
    """The effects by `OPTION=VALUE`, for all values but each option's first."""
    effects = pd.DataFrame(results.effects()).filter(regex="_change|^p$")
    effects = effects[effects.index.get_level_values("option").duplicated()]
    names = [f"{option}={value}" for option, value in effects.index]
    return effects.set_axis(names).rename(columns=lambda key: key.replace("par", "par2"))


def _of_effects(results: "Results", runs: Runs, digits: int | None) -> dict[Any, str]:
    effects, instances = changes(results), len(runs.finished().instances)
    tests = effects.pop("p").dropna()
    quoted = _of_frame(effects, max(digits or 0, 3) if "gap_change" in effects else digits)
    for name, p in tests.items():
        finding = "significant" if p < _ALPHA else "not significant"
        finding += f" (sign-flip test, {_statement(p, corrected=len(tests) > 1)})"
        if instances < fewest_instances(_ALPHA / len(tests)) or is_race_sample(runs):
            finding = f"more than a test on {these_instances(instances)} can confirm"
        quoted["", name, "finding"] = finding
    return quoted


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
    answers, confirmed = runs.answer_counts[["answers", "confirmed"]].sum()
    # Another tool may have checked answers without saying so.
    if confirmed or (answers and frame["answer"].notna().any() and runs.source.provenance):
        facts |= {"answers": str(answers), "confirmed": str(confirmed)}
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
        wanted = 3 if key in ("score", "gap") else digits
        numbers = column.to_numpy(float, na_value=float("nan"))
        places = choose_digits(
            numbers, wanted, measured=key.startswith(("par", "sgm", "score", "gap"))
        )
        for name, number in column.dropna().items():
            quoted["", name, key] = _number(format_for_reader(number, places))
    return quoted


def _of_tests(results: "Results", runs: Runs, baseline: str) -> dict[Any, str]:
    """Each against the baseline, on the instances that the tables have, and corrected for all."""
    if runs.frame["entered"].all():
        results = results.select(instances=runs.finished().instances)
    tests = [results.compare(name, baseline) for name in runs.configurations if name != baseline]
    tests = [test for test in tests if test.kept]
    quoted: dict[tuple[str, str, str], Any] = {}
    for test, corrected in zip(
        tests, holm(np.array([each.evidence[1] for each in tests])), strict=True
    ):
        name, p = test.evidence
        # A p that finds nothing needs no correction.
        is_corrected = len(tests) > 1 and p < _ALPHA
        finding, caveat = _finding(test, runs, test.winner if corrected < _ALPHA else None)
        if is_corrected:
            caveat += f" Holm's correction is for the {len(tests)} comparisons with the baseline."
        facts = {
            "p": _number(_shown(p)),
            "p_statement": _statement(corrected if is_corrected else p, corrected=is_corrected),
            "p_caveat": caveat.strip(),
            "test": re.sub("^exact |[- ]test.*", "", name),
            "wins": str(test.wins),
            "losses": str(test.losses),
            "too_fast": str(test.dropped_fast),
            "min_time": f"{test.min_time:g}",
            "finding": finding,
        }
        quoted |= {("", test.first, key): text for key, text in facts.items()}
    return quoted


def _finding(test: Comparison, runs: Runs, winner: str | None) -> tuple[str, str]:
    """The words between "it is" and "the baseline", and a sentence that qualifies them."""
    these = these_instances(test.kept)
    if is_race_sample(runs):
        return (
            "not comparable with",
            "That test is not valid, as a race chose the runs by their outcome.",
        )
    if test.too_few_runs:
        needed = (
            f"Any test needs {fewest_instances(_ALPHA)} instances, or enough shuffles or seeds."
        )
        return f"impossible to tell, on {these}, from", needed
    if winner is None:
        return "neither significantly faster nor slower than", ""
    direction, whose = ("faster", "its") if winner == test.first else ("slower", "the baseline's")
    if wrong := wrong_answers(runs).get(winner):
        direction += f", despite {whose} {wrong},"
    scope = "" if test.holds_for_others else f"That holds on {these}, and perhaps not on others."
    return f"significantly {direction} than", scope


def _shown(p: float) -> str:
    """With enough digits to show its side of alpha."""
    shown = (f"{p:.{digits}f}" for digits in range(3, 18))
    return "<0.001" if p < 0.001 else next(s for s in shown if (float(s) < _ALPHA) == (p < _ALPHA))


def _statement(p: float, *, corrected: bool) -> str:
    value = "< 0.001" if p < 0.001 else f"= {_shown(p)}"
    return (
        rf"\ensuremath{{p_\mathrm{{Holm}} {value}}}" if corrected else rf"\ensuremath{{p {value}}}"
    )


def _number(text: str) -> str:
    """Fit for text and for mathematics."""
    return rf"\ensuremath{{{{{text[0]}}}{text[1:]}}}" if text[0] in "<>-" else text
