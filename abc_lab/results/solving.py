"""Whether what a run printed solves its instance."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from abc_lab.notes import RUNS, Note
from abc_lab.results.arrays import Mask, flag, is_among
from abc_lab.results.source import GOALS, Source
from abc_lab.runner.lines import CHECK_LETTERS
from abc_lab.wording import by_configuration, listed

CHECKS = "checks "  # then a letter for each check of a script: s, u or ?

_NAME_ANSWERS = "Set `answers` to a preset or to the solver's own words"
_OR_NONE = "or to 'none' if the exit code says it all"


def checks_of_scripts(frame: pd.DataFrame, source: Source) -> pd.DataFrame:
    """For the runs on scripts with several checks: the letters `said`, and those `wanted`."""
    scripts = {
        name: text.removeprefix(CHECKS)
        for name, text in source.declared.items()
        if text.startswith(CHECKS)
    }
    said = frame.get("checks", pd.Series(None, frame.index, "category"))
    several = set(frame["instance"][flag(frame, "is_script") & said.notna()])
    chosen = frame[flag(frame, "is_script") & is_among(frame["instance"], *several, *scripts)]
    alone = chosen["answer"].astype("str").map(CHECK_LETTERS).astype("str")
    return pd.DataFrame(
        {
            "said": said[chosen.index].astype("str").fillna(alone).fillna(""),
            "wanted": chosen["instance"].astype("str").map(scripts).astype("str").fillna(""),
        }
    )


def incomplete_scripts(frame: pd.DataFrame, checks: pd.DataFrame) -> pd.Index:
    """The runs that left a check unanswered. Another run shows how many there are."""
    counts = checks["said"].str.len()
    most = counts.groupby(frame["instance"][checks.index], observed=True).transform("max")
    needed = checks["wanted"].str.len().where(checks["wanted"] != "", most)
    lacking = checks["said"].str.contains("?", regex=False) | (counts < needed)
    return checks.index[lacking & (counts > 0)]


def answered(frame: pd.DataFrame, source: Source) -> Mask:
    answer = frame["answer"]
    answered = ~is_among(answer, "unknown")
    if source.require_answer is False:
        return answered
    given = answer.notna().to_numpy()
    if source.require_answer or given.any():
        answered &= given | flag(frame, "needs_no_answer")
    answered &= given | ~flag(frame, "needs_answer")
    wants_proof = is_among(answer, "sat") & ~flag(frame, "needs_no_proof")
    has_cost = frame["objective"].notna().to_numpy() & ~flag(frame, "needs_no_proof")
    optimising = is_among(answer, "optimum") | (given & has_cost)
    goals = [name for name, text in source.declared.items() if text in GOALS]
    optimising |= is_among(frame["instance"], *goals)
    if optimising.any():
        instance = frame["instance"].cat.codes.to_numpy()
        answered &= ~((np.bincount(instance, optimising) > 0)[instance] & wants_proof)
    return answered


def notes(frame: pd.DataFrame, source: Source) -> Iterator[Note]:
    if runs := by_configuration(frame, flag(frame, "is_unread")):
        yield Note(
            "answers unread",
            f"`answers` could not be applied to all that {RUNS} printed: the log is shortened or "
            "lost, or `answers` is a function that only the notebook has. Run the notebook again; "
            "for a shortened log, in another output_dir.",
            runs,
            f"The verdict of {RUNS} is unknown.",
        )
    if source.read_answers is None or source.require_answer is False:
        return
    ended = is_among(frame["status"], "ok") & ~flag(frame, "needs_no_answer")
    mute = ended & frame["answer"].isna().to_numpy()
    if runs := by_configuration(frame, mute & frame["solved"]):
        finding = "No run printed a verdict, so each that exited normally counts as solved"
        yield Note("no verdict", f"{finding}. {_NAME_ANSWERS}, {_OR_NONE}.", runs, f"{finding}.")
    # One that only ever said "unknown" may have meant something else by it.
    spoke = by_configuration(frame, ended & is_among(frame["answer"], "sat", "unsat", "optimum"))
    runs = by_configuration(frame, mute & ~frame["solved"])
    if silent := {name: count for name, count in runs.items() if name not in spoke}:
        finding = f"No verdict was recognised in {RUNS}, counted as unsolved"
        remedy = f"If what results.errors() shows is right, {_NAME_ANSWERS.lower()}, {_OR_NONE}"
        yield Note("never a verdict", f"{finding}. {remedy}.", silent, "")


def expectation_notes(frame: pd.DataFrame, source: Source) -> Iterator[Note]:
    if source.read_answers is None:
        return
    known = [name for name, text in (source.expected or {}).items() if text not in ("", "unknown")]
    concerned = is_among(frame["instance"], *known) if known else np.zeros(len(frame), bool)
    ended = concerned & is_among(frame["status"], "ok")
    if ended.any() and frame["answer"][concerned].isna().all():
        yield Note(
            "unchecked",
            f"No expected answer was checked: no run on {listed(known)} gave an answer. "
            f"{_NAME_ANSWERS}.",
            brief="No expected answer was checked.",
        )
