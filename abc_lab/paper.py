"""A paper's evaluation section: tables, figures, macros, and a text that uses them."""

import os
import re
import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from abc_lab.analysis.costs import has_costs
from abc_lab.errors import AbcLabWarning, UsageError, unknown_name
from abc_lab.notes import as_notes, dump_notes, load_notes
from abc_lab.overview import Overview, Shown, render
from abc_lab.report.macros import changes, has_varied_options, quoted_numbers
from abc_lab.report.tables.aggregation import terms_of
from abc_lab.report.tables.frames import NotedFrame
from abc_lab.report.tables.latex import Latex, draw_macros, latex_escape, spelling
from abc_lab.report.tables.table import Table
from abc_lab.result_set import Results, on_instances, runs_of
from abc_lab.results.judge import Runs
from abc_lab.store.saving import Content, is_edited, save_files
from abc_lab.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A column of a two-column article, which every other layout has room for.
COLUMN_WIDTH = 229.0
_MOST_GROUPS = 40
_SCORES = ["solved", "sat", "unsat", "optimum", "unique", "par", "par_low", "par_high"]
_BOLD = ("solved", "par", "PAR-2", "time", "score", "gap")
_BASELINE = re.compile(r"^\\resultis\{\}\{\}\{baseline\}\{(.*)\}%$", re.MULTILINE)
_WRITTEN_BY_US = "% Written by abc_lab, which replaces this file until you edit it.\n"


class Paper(Shown):
    """The evaluation section of a paper, which `save` writes as a folder for LaTeX or Overleaf.

    Args:
        results: What to evaluate, with the configurations named as the paper names them.
        baseline: The configuration to compare with. By default the second best.
        most: How many of the best configurations the plots and the table by group show,
            besides the baseline.
        best_known: The best known costs, as for `Results.quality`.
        width: Of the figures, in points.

    Attributes:
        tables: By name. Change, add or remove any before saving.
        figures: Likewise.
        captions: For each table and figure, by its label, such as "tab:scores" or "fig:cactus".
    """

    def __init__(
        self,
        results: Results,
        *,
        baseline: str | None = None,
        most: int = 6,
        best_known: Mapping[str, object] | str | os.PathLike[str] | None = None,
        width: float = COLUMN_WIDTH,
    ) -> None:
        results, self._left_out = _on_common_ground(results)
        runs = runs_of(results)
        self._results, self._runs, self._best_known = results, runs, best_known
        if not isinstance(most, int) or most < 1:
            raise UsageError(f"most is {most!r}. Give a whole number, 1 or more.")
        self.tables: dict[str, Table | pd.DataFrame] = {}
        self.figures: dict[str, Figure] = {}
        self.captions: dict[str, str] = {}
        # Optimisers that prove nothing all have the same times.
        is_timed = runs.timed and (runs.frame["solved"].any() or not has_costs(runs))
        self._scores = results.scores() if is_timed else None
        self._quality = results.quality(best_known=best_known) if has_costs(runs) else None
        self._by_time = _ranked(runs, self._scores, "par")
        self._by_cost = _ranked(runs, self._quality, "gap" if self._lacks_score else "score")
        ranked = self._by_cost or self._by_time
        self._baseline = ranked[:2][-1] if baseline in (None, "") else str(baseline)
        if self._baseline not in runs.configurations:
            raise UsageError(unknown_name("baseline", baseline, runs.configurations))
        self._rival = next((name for name in self._by_time if name != self._baseline), None)
        self._strongest: str | None = None
        if self._scores is not None:
            self._add_times(self._scores, most, width)
        if self._quality is not None:
            self.tables["quality"] = self._quality.loc[self._by_cost]
            self.captions["tab:quality"] = (
                "Quality of the solutions found. "
                "The score is 1 at the best cost and 0 without a solution."
            )
            if "costs" in runs.frame and runs.frame["costs"].notna().any():
                shown, which = self._best(self._by_cost, most)
                self.figures["anytime"] = shown.plot_anytime(best_known=best_known, width=width)
                self.captions["fig:anytime"] = f"Solution quality over time{which}."

    def save(self, folder: str | os.PathLike[str]) -> list[Path]:
        """Write tables/, figures/, numbers.tex, setup.tex, evaluation.tex and main.tex.

        A file that you made or edited stays, and the new version goes to NAME.new.tex or .pdf.

        Args:
            folder: It is made if need be.
        """
        folder = Path(folder).expanduser()
        for name in [*self.tables, *self.figures]:
            if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum()):
                raise UsageError(f"{name!r} cannot name a file. Use letters, digits, - and _.")
        self._check_baseline(folder)
        files: dict[str, Content] = {"numbers.tex": draw_macros(self._numbers, "result")}
        for name, table in self.tables.items():
            files[f"tables/{name}.tex"] = self._latex(name, table)
        for name, figure in self.figures.items():
            files[f"figures/{name}.pdf"] = figure.savefig
        for name in ("setup.tex", "evaluation.tex", "main.tex"):
            files[name] = _WRITTEN_BY_US + self._prose(name)
        return save_files(folder, "paper", files)

    def _check_baseline(self, folder: Path) -> None:
        """An edited text would go on naming its baseline beside numbers against another."""
        held = (path.read_text(errors="replace") for path in folder.glob("numbers*.tex"))
        then = _BASELINE.findall("".join(held))
        now = self._numbers["", "", "baseline"]
        if then and now not in then and is_edited(folder, "paper", "evaluation.tex"):
            raise UsageError(
                f"You have edited {folder / 'evaluation.tex'} for the baseline {then[0]}, and the "
                f"numbers would now be against {now}, so nothing was written. Give the former "
                "as `baseline`; or delete numbers.tex, save again, and rewrite the text."
            )

    def _overview(self) -> Overview:
        facts = {"Baseline": self._baseline, "Tables": ", ".join(self.tables)}
        facts["Figures"] = ", ".join(self.figures)
        return Overview(f"Evaluation of {self._runs.name}", facts, notes=self._results.notes)

    def _add_times(self, scores: pd.DataFrame, most: int, width: float) -> None:
        results, runs, baseline = self._results, self._runs, self._baseline
        order = [*self._by_time, *scores.index.difference(self._by_time)[: len(self._by_time) - 1]]
        listed = scores.loc[order, [name for name in _SCORES if name in scores]]
        empty = [name for name in ("sat", "unsat", "unique") if not listed[name].any()]
        listed = listed.drop(columns=empty)
        # The caption takes the legend's place.
        notes = [
            note for note in load_notes(scores.attrs) if note.kind not in ("legend", "repetitions")
        ]
        averaged = ["Repetitions are averaged first."] if "solved_best" in scores else []
        listed.attrs = dump_notes(as_notes([terms_of(runs), *averaged, *notes]))
        self.tables["scores"] = listed
        unique = " those that no other solves," if "unique" in listed else ""
        self.captions["tab:scores"] = (
            f"Instances solved,{unique} and PAR-2 in seconds with its 95% bootstrap interval."
            + (" VBS is the virtual best solver." if len(order) > 1 else "")
        )
        shown, which = self._best(self._by_time, most)
        groups = runs.frame["group"].nunique()
        if 1 < groups <= _MOST_GROUPS and groups < runs.frame["instance"].nunique():
            table = shown.reread("solved,par2").aggregate(totals=True).rename({"par2": "PAR-2"})
            is_wide = len(runs_of(shown).configurations) > groups
            self.tables["groups"] = table.transpose() if is_wide else table
            self.captions["tab:groups"] = f"Solved instances and PAR-2 by {runs.grouped_by}{which}."
        self.figures["cactus"] = shown.plot_cactus(
            vbs=len(self._by_time) > 1 and not which, width=width
        )
        self.captions["fig:cactus"] = f"The time needed to solve a number of instances{which}."
        if self._rival:
            spread = "ci" if runs.frame["repetition"].max() > 1 else None
            table = shown.reread("time").aggregate(
                {"time": "mean"}, totals=True, spread=spread, baseline=baseline
            )
            total, table.counts = table.frame.index[-1], None
            table = table.transpose().select((total, "time"), (total, "speedup"))
            self.tables["speedups"] = table.rename(groups={total: "all instances"})
            self.captions["tab:speedups"] = f"Mean time, and speed-up over the baseline{which}."
            self.figures["scatter"] = results.plot_scatter(baseline, self._rival, width=width)
            rival, base = (
                self._numbers["", self._named(name), "name"] for name in (self._rival, baseline)
            )
            self.captions["fig:scatter"] = Latex(f"Time per instance of {rival} and of {base}.")
        if has_varied_options(runs):
            sizes = changes(results)["par2_change"].dropna().abs()
            self._strongest = str(sizes.idxmax()) if sizes.any() else None
            self.tables["effects"] = results.effects().drop(columns="configurations")
            self.captions["tab:effects"] = "The effect of each option."
            self.figures["effects"] = results.plot_effects(width=width)
            self.captions["fig:effects"] = "What each value of an option changes."

    def _best(self, ranked: list[str], most: int) -> tuple[Results, str]:
        """The best and the baseline, and the words for them if they are not all."""
        chosen = list(dict.fromkeys([*ranked[:most], self._baseline]))
        which = f", for the best {most}" + (" and the baseline" if len(chosen) > most else "")
        return self._results.select(chosen), which if len(chosen) < len(ranked) else ""

    @property
    def _lacks_score(self) -> bool:
        """It is undefined for negative costs."""
        return self._quality is None or bool(self._quality["score"].isna().any())

    def _named(self, name: str) -> str:
        """With its class, which says whether it is LaTeX."""
        return next((each for each in self._runs.order if each == name), name)

    @cached_property
    def _numbers(self) -> Mapping[tuple[str, str, str], str]:
        return quoted_numbers(self._results, self._runs, self._baseline, self._best_known, None)

    def _latex(self, name: str, table: Table | pd.DataFrame) -> str:
        if isinstance(table, Table):
            values = table.frame.columns.get_level_values("value")
        else:
            table = table if isinstance(table, NotedFrame) else NotedFrame.of(table, [])
            values = table.dropna(axis=1, how="all").columns if name != "effects" else []
        label = f"tab:{name}"
        bold = [value for value in _BOLD if value in values]
        caption = self.captions.get(label, name)
        return table.to_latex(caption=caption, label=label, bold_best=bold) or ""

    def _prose(self, template: str) -> str:
        def result(name: str, key: str) -> str:
            return rf"\result{{{spelling(self._named(name))}}}{{{key}}}"

        def see(*names: str) -> str:
            places = [rf"Table~\ref{{tab:{name}}}" for name in names[:1] if name in self.tables]
            places += [rf"Figure~\ref{{fig:{name}}}" for name in names if name in self.figures]
            return f" ({' and '.join(places)})" if places else ""

        par = [] if self._scores is None else self._scores["par"].loc[self._by_time].tolist()
        return (
            render(
                f"report/templates/{template}",
                result=result,
                fact=lambda key: result("", key),
                known=lambda key, name="": self._numbers.get(("", name, key)),
                see=see,
                tables=self.tables,
                figures={
                    name: latex_escape(self.captions.get(f"fig:{name}", name))
                    for name in self.figures
                },
                count=len(self._runs.configurations),
                heading=latex_escape(self._runs.grouped_by),
                fastest=next(iter(self._by_time), None),
                tied=len(par) > 1 and par[0] == par[1],
                finest=next(iter(self._by_cost), None),
                vbs=None if self._scores is None else self._scores.index[-1],
                measure="gap" if self._lacks_score else "score",
                baseline=self._baseline,
                rival=self._rival,
                disputes=[
                    note.short for note in self._runs.answers.notes if note.kind == "disputed"
                ],
                left_out=self._left_out and counted(self._left_out, "further instance"),
                strongest=self._strongest,
                escape=latex_escape,
                **_provenance(self._runs),
            )
            + "\n"
        )


def _on_common_ground(results: Results) -> tuple[Results, int]:
    """The instances that every entrant has run, and the number of the others."""
    frame = runs_of(results).single("A paper needs").frame
    if frame["entered"].all():
        return results, 0
    has_entered = frame.groupby("configuration", observed=True)["entered"].any()
    results = results.select(has_entered.index[has_entered])
    is_common = runs_of(results).frame.groupby("instance", observed=True)["entered"].all()
    if not is_common.any():
        raise UsageError(
            "No instance was entered by all configurations, so they have no common ranking. "
            "Choose some that met, with select(configurations=..., groups=...)."
        )
    if left_out := int((~is_common).sum()):
        message = f"The paper leaves out {counted(left_out, 'instance')} that not all have run."
        warnings.warn(message, AbcLabWarning, stacklevel=3)
    return on_instances(results, is_common.index[is_common].tolist()), left_out


def _ranked(runs: Runs, frame: pd.DataFrame | None, by: str) -> list[str]:
    if frame is None:
        return []
    values = frame[by].loc[runs.configurations]
    return values.sort_values(ascending=by != "score", kind="stable").index.tolist()


def _provenance(runs: Runs) -> dict[str, Any]:
    """Only what holds for all runs."""
    parts = runs.source.parts or [runs.source]
    headers = [part.submission.header for part in parts if part.submission]
    headers = headers if len(headers) == len(parts) else []
    settings = [header.settings for header in headers]
    # On a cluster, the provenance is that of the machine that submitted.
    machines = {
        f"{counted(known['logical_cores'], 'logical core')}, {known['memory'] / 1024:.0f} GiB, "
        + known["system"].split("-")[0]
        if header.backend == "local"
        else ""
        for header in headers
        for known in [header.provenance]
    }
    cpus = {each.cpus_of(name) for each in settings for name in each.configurations}
    commits = {own.commit[:10]: None for each in settings for own in each.revisions.values()}
    versions = sorted({header.provenance["versions"]["abc_lab"] for header in headers})
    return {
        "submissions": len(headers),
        # A file's only time is taken for wall time, but a text must not claim that it is.
        "knows_clock": bool(headers) or runs.frame["cpu_time"].notna().any(),
        "shuffled": bool(settings) and all(each.shuffle for each in settings),
        "machine": latex_escape(machines.pop()) if len(machines) == 1 else "",
        "cores": counted(cpus.pop(), "core") if len(cpus) == 1 else "",
        "revisions": commits
        and f"the commit{'s' if len(commits) > 1 else ''} {', '.join(commits)}",
        "versions": latex_escape(" and ".join(versions)),
    }
