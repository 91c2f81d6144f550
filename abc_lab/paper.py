"""A paper's evaluation section: tables, figures, macros, and a text that uses them."""

import base64
import hashlib
import html
import io
import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from abc_lab.analysis.basis import fewest_instances, is_race_sample
from abc_lab.analysis.costs import has_costs
from abc_lab.analysis.scores import deciding_measure
from abc_lab.errors import UsageError, unknown_name, warn
from abc_lab.notes import LEGEND, as_notes, dump_notes, load_notes
from abc_lab.overview import Overview, Shown, render
from abc_lab.report.macros import USUAL_SHIFT, changes, has_varied_options, quoted_numbers
from abc_lab.report.plots.canvas import without_caveats
from abc_lab.report.tables.frames import NotedFrame
from abc_lab.report.tables.grid import choose_digits
from abc_lab.report.tables.latex import (
    Latex,
    draw_macros,
    latex_among,
    latex_escape,
    plain,
    spelling,
    with_latex,
)
from abc_lab.report.tables.table import Table
from abc_lab.result_set import Results, runs_of
from abc_lab.results.judge import Runs
from abc_lab.store.saving import Content, is_edited, save_files
from abc_lab.wording import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A column of a two-column article, which every other layout has room for.
COLUMN_WIDTH = 229.0
_MOST_GROUPS = 40
_UNDATED = {"CreationDate": None}  # so that the same results give the same file
_SCORES = ["solved", "sat", "unsat", "optimum", "unique", "par", "par_low", "par_high"]
_BOLD = ("solved", "par", "PAR-2", "time", "score", "gap", "sgm")
# The set-up says these in its own words, or they are no caveats.
_SAID = (
    *LEGEND,
    "race",
    "costs ignored",
    "repetitions",
    "layout",
    "matched",
    "joined",
    "attributes",
    "negative",
)
_MIP_INSTANCE = r"(?i)\.mps(?:\.\w+)?$"
_MIP_SOLVER = re.compile(r"(?i)(?<![a-z])(cbc|copt|cplex|glpk|glpsol|gurobi|highs|scip|xpress)")
_VERSION = re.compile(r"(?i)\bversion:? +(\w*\d[\w.+-]*\w)")
# What the templates use of LaTeX, and its plain form.
_MARKUP = {
    r"(?m)^%.*|\\(?:ensuremath|texttt|mathrm)|[{}]": "",
    r"\\,|~|\s+": " ",
    r"\\(?=[%_])": "",
}
_SPECIAL, _HIDDEN = "\\{}~%", "\ue000\ue001\ue002\ue003\ue004"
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
        shift: Rank by the geometric mean time with this shift, in seconds. It is 10 by default for
            MIP solvers and MPS files; others are ranked by PAR-2.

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
        shift: float | None = None,
    ) -> None:
        whole = runs_of(results).single("A paper needs")
        is_race = (
            is_race_sample(whole) and whole.frame["entered"].all() and len(whole.configurations) > 1
        )
        self._race = results.race() if is_race else None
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
        self._shift = USUAL_SHIFT if shift is None and _is_mip(runs) else shift
        self._order = "par" if self._shift is None else "sgm"
        self._scores = results.scores(shift=self._shift) if is_timed else None
        self._quality = results.quality(best_known=best_known) if has_costs(runs) else None
        self._by_time = _ranked(runs, self._scores, self._order)
        self._by_cost = _ranked(runs, self._quality, "gap" if self._lacks_score else "score")
        ranked = self._by_cost or self._by_time
        self._baseline = ranked[:2][-1] if baseline in (None, "") else str(baseline)
        if self._baseline not in runs.configurations:
            raise UsageError(unknown_name("baseline", baseline, runs.configurations))
        self._rival = next((name for name in self._by_time if name != self._baseline), None)
        self._strongest: str | None = None
        self._effect = "par"
        # One number of decimals, so that the text quotes each cell as its table prints it.
        times = runs.frame["time"].groupby(runs.frame["configuration"]).mean().to_numpy(float)
        self._digits = choose_digits(times.min(keepdims=True), None, measured=True)
        with without_caveats():
            if self._scores is not None:
                self._add_times(self._scores, most, width)
            if self._quality is not None:
                self._add_quality(self._quality, most, width)
            if runs.timed and has_varied_options(runs):
                self._add_effects(width)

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
        source = self._runs.source
        made_of = (each.submission for each in (source, *source.parts))
        ids = "".join(f"% Experiment {each.header.experiment_id}\n" for each in made_of if each)
        # By these an artifact finds its paper.
        files: dict[str, Content] = {"numbers.tex": draw_macros(self._numbers, "result") + ids}
        for name in self.tables:
            files[f"tables/{name}.tex"] = self._latex(name)
        for name, figure in self.figures.items():
            files[f"figures/{name}.pdf"] = partial(figure.savefig, metadata=_UNDATED)
        data = set(files)
        for name in ("setup.tex", "evaluation.tex", "main.tex"):
            files[name] = _WRITTEN_BY_US + self._prose(name)
        return save_files(folder, "paper", files, data)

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
        """The section's text, with its numbers filled in."""
        text = self._prose("setup.tex", tex=False) + self._prose("evaluation.tex", tex=False)
        text = re.sub(r"(?s)% Needs.*?(?=\\paragraph|$)|\\par\n.*", "", text)
        for label, number in self._labels().items():
            text = text.replace(rf"\ref{{{label}}}", str(number))
        paragraphs = (part.split(".}", 1) for part in text.split(r"\paragraph{")[1:])
        facts = {heading: _readable(body) for heading, body in paragraphs}
        return Overview(f"Evaluation of {self._runs.name}", facts)

    def _repr_html_(self) -> str:
        parts = [self._overview().to_html()]
        for label, number in self._labels().items():
            kind, name = label.split(":", 1)
            caption = html.escape(plain(self.captions.get(label, name)))
            parts.append(
                f"<p><b>{'Table' if kind == 'tab' else 'Figure'} {number}:</b> {caption}</p>"
            )
            if kind == "tab":
                table, options = self._printed(name)
                parts.append(table.to_html(caption="", **options))
            else:
                self.figures[name].savefig(image := io.BytesIO(), format="png", dpi=130)
                encoded = base64.b64encode(image.getvalue()).decode()
                parts.append(f'<img alt="{name}" src="data:image/png;base64,{encoded}">')
        return "\n".join(parts)

    def _labels(self) -> dict[str, int]:
        """The number that LaTeX gives each table and figure."""
        kinds = {"tab": list(self.tables), "fig": list(self.figures)}
        return {f"{kind}:{name}": at for kind in kinds for at, name in enumerate(kinds[kind], 1)}

    def _add_times(self, scores: pd.DataFrame, most: int, width: float) -> None:
        results, runs, baseline = self._results, self._runs, self._baseline
        order = [*self._by_time, *scores.index.difference(self._by_time)[: len(self._by_time) - 1]]
        columns = [*_SCORES, *(["sgm", "sgm_ratio"] if "sgm" in scores else [])]
        listed = scores.loc[order, [name for name in columns if name in scores]]
        empty = [name for name in ("sat", "unsat", "unique") if not listed[name].any()]
        listed = self._without_loose_intervals(listed.drop(columns=empty))
        listed.attrs = dump_notes([])  # The caption and the set-up take their place.
        self.tables["scores"] = listed
        unique = " those that no other solves," if "unique" in listed else ""
        interval = " with its 95% interval" if "par_low" in listed else ""
        self.captions["tab:scores"] = (
            f"Instances solved,{unique} and PAR-2 in seconds{interval}."
            + (" SGM is in seconds too, and its ratio is to the lowest." if "sgm" in listed else "")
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

    def _add_quality(self, quality: pd.DataFrame, most: int, width: float) -> None:
        self.tables["quality"] = quality.loc[self._by_cost]
        scale = (
            "gap is 0 at the best cost and 1"
            if self._lacks_score
            else "score is 1 at the best cost and 0"
        )
        self.captions["tab:quality"] = (
            f"Quality of the solutions found. The {scale} without a solution."
        )
        if self._runs.timed and self._runs.frame.filter(["costs"]).notna().any(axis=None):
            shown, which = self._best(self._by_cost, most)
            self.figures["anytime"] = shown.plot_anytime(best_known=self._best_known, width=width)
            self.captions["fig:anytime"] = f"Solution quality over time{which}."

    def _add_effects(self, width: float) -> None:
        table = self._results.effects().drop(columns=["configurations", "p"])
        self._effect = deciding_measure(table)
        sizes = (
            changes(self._results)[f"{self._effect.replace('par', 'par2')}_change"].dropna().abs()
        )
        self._strongest = str(sizes.idxmax()) if sizes.any() else None
        if self._scores is None:
            table = table.filter(like="gap")
        self.tables["effects"] = self._without_loose_intervals(table)
        self.captions["tab:effects"] = "The effect of each option."
        self.figures["effects"] = self._results.plot_effects(width=width)
        self.captions["fig:effects"] = "What each value of an option changes."

    def _without_loose_intervals(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._runs.frame["instance"].nunique() >= fewest_instances(0.05):
            return table
        return table.drop(columns=table.filter(regex="_(low|high)$").columns)

    def _best(self, ranked: list[str], most: int) -> tuple[Results, str]:
        """The best and the baseline, and the words for them if they are not all."""
        chosen = list(dict.fromkeys([*ranked[:most], self._baseline]))
        which = f", for the best {most}" + (" and the baseline" if len(chosen) > most else "")
        return self._results.select(chosen), which if len(chosen) < len(ranked) else ""

    @property
    def _lacks_score(self) -> bool:
        """It is undefined for negative costs."""
        return self._quality is None or bool(self._quality["score"].isna().any())

    def _is_tied(self, name: str, measure: str) -> bool:
        table = self._quality if measure in ("score", "gap") else self._scores
        assert table is not None
        values = table[measure.removesuffix("2")].loc[self._runs.configurations]
        return (values == values[name]).sum() > 1

    def _named(self, name: str) -> str:
        """With its class, which says whether it is LaTeX."""
        return next((each for each in self._runs.order if each == name), name)

    @cached_property
    def _numbers(self) -> Mapping[tuple[str, str, str], str]:
        shift = USUAL_SHIFT if self._shift is None else self._shift
        return quoted_numbers(
            self._results, self._runs, self._baseline, self._best_known, self._digits, shift
        )

    def _printed(self, name: str) -> tuple[Table | NotedFrame, dict[str, Any]]:
        """A table, and the options that its LaTeX and its HTML share."""
        table = self.tables[name]
        if isinstance(table, Table):
            values = table.frame.columns.get_level_values("value")
        else:
            table = table if isinstance(table, NotedFrame) else NotedFrame.of(table, [])
            values = table.dropna(axis=1, how="all").columns if name != "effects" else []
        digits = self._digits if name in ("scores", "groups", "speedups", "effects") else None
        if name == "effects" and has_costs(self._runs):
            digits = max(self._digits, 3)
        bold = [value for value in _BOLD if value in values]
        return table, {"digits": digits, "bold_best": bold, "notes": "legend"}

    def _latex(self, name: str) -> str:
        (table, options), label = self._printed(name), f"tab:{name}"
        return table.to_latex(caption=self.captions.get(label, name), label=label, **options) or ""

    def _caveats(self) -> list[str]:
        """What would otherwise stand under every table."""
        notes = list(self._runs.finished().notes)
        for table in self.tables.values():
            notes += table.note_data if isinstance(table, Table) else load_notes(table.attrs)
        # A table of the best few has the same notes, with lower counts and other examples.
        first = {
            note.kind if note.kind in ("wrong", "disputed") else note.wording: note
            for note in reversed(notes)
            if note.kind not in (*_SAID, "charge", "gaps")
        }
        return list(
            dict.fromkeys(note.short for note in as_notes(reversed(first.values())) if note.short)
        )

    def _prose(self, template: str, *, tex: bool = True) -> str:
        """Without `tex`, the numbers stand in place of their look-ups, for `_readable`."""

        def escape(text: str) -> str:
            if tex:
                return with_latex(text, latex_among(self._runs.order), latex_escape)
            return plain(text).translate(str.maketrans(_SPECIAL, _HIDDEN))

        def result(name: str, key: str) -> str:
            if tex:
                return rf"\result{{{spelling(self._named(name))}}}{{{key}}}"
            return escape(self._named(name)) if key == "name" else self._numbers["", name, key]

        def see(*names: str) -> str:
            places = [rf"Table~\ref{{tab:{name}}}" for name in names[:1] if name in self.tables]
            places += [rf"Figure~\ref{{fig:{name}}}" for name in names if name in self.figures]
            return f" ({' and '.join(places)})" if places else ""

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
                heading=escape(self._runs.grouped_by),
                fastest=next(iter(self._by_time), None),
                is_tied=self._is_tied,
                finest=next(iter(self._by_cost), None),
                vbs=None if self._scores is None else self._scores.index[-1],
                measure="gap" if self._lacks_score else "score",
                baseline=self._baseline,
                rival=self._rival,
                caveats=self._caveats(),
                race=self._race,
                was_longer=self._runs.is_lowered,
                mip=self._shift is not None,
                effect=self._effect,
                left_out=self._left_out and counted(self._left_out, "further instance"),
                strongest=self._strongest,
                escape=escape,
                **_provenance(self._runs),
            )
            + "\n"
        )


def _readable(text: str) -> str:
    for pattern, replacement in _MARKUP.items():
        text = re.sub(pattern, replacement, text)
    return text.strip().translate(str.maketrans(_HIDDEN, _SPECIAL))


def _on_common_ground(results: Results) -> tuple[Results, int]:
    """The instances that every entrant has finished, and the number of the others."""
    frame = runs_of(results).frame
    if not (frame["status"] == "pending").any():
        return results, 0
    has_entered = frame.groupby("configuration", observed=True)["entered"].any()
    results = results.select(has_entered.index[has_entered])
    common = runs_of(results).finished().instances
    if common.empty:
        raise UsageError(
            "No instance was run by all configurations, so they have no common ranking. Wait for "
            "the pending runs, or select() the configurations and groups that met."
        )
    if left_out := frame["instance"].nunique() - len(common):
        warn(f"The paper leaves out {counted(left_out, 'instance')} that not all have run.")
    return results.select(instances=common), left_out


def _is_mip(runs: Runs) -> bool:
    instances = runs.frame["instance"].cat.categories
    names = [*runs.configurations, *_programs(runs)]
    return instances.str.contains(_MIP_INSTANCE).all() or any(map(_MIP_SOLVER.search, names))


def _programs(runs: Runs) -> dict[str, tuple[dict[str, str], int]]:
    """By the word that starts it: a program's path and hash, and the row of one of its runs."""
    known = {
        word: program
        for part in runs.source.parts or [runs.source]
        for planned in (part.submission.header.configurations if part.submission else ())
        for word, program in planned.programs.items()
    }
    found: dict[str, tuple[Any, int]] = {}
    for row in runs.frame.drop_duplicates("configuration").index if known else ():
        words = re.split(r"[\s;|&()'\"]+", runs.source.command(row))
        found |= {word: (program, row) for word in words if (program := known.get(word))}
    return found


def _version(runs: Runs, program: dict[str, str], row: int) -> str:
    """From the system's package, or else the solver's banner. No solver is started to ask it."""

    def dpkg(*arguments: str) -> str:
        return subprocess.check_output(
            ["/usr/bin/dpkg-query", *arguments], text=True, stderr=subprocess.DEVNULL
        )

    with suppress(OSError, subprocess.CalledProcessError):
        package = dpkg("--search", "--", program["path"]).split(":")[0]
        if hashlib.sha256(Path(program["path"]).read_bytes()).hexdigest() == program["sha256"]:
            return dpkg("--show", "--showformat=${source:Upstream-Version}", package)
    banner = _VERSION.search(runs.source.read_output(row)[0][:2000])
    return f"{banner[1] + ' ' if banner else ''}(SHA-256 {program['sha256'][:10]})"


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
        "machine": machines.pop() if len(machines) == 1 else "",
        "cores": counted(cpus.pop(), "core") if len(cpus) == 1 else "",
        "revisions": commits
        and f"the commit{'s' if len(commits) > 1 else ''} {', '.join(commits)}",
        "versions": " and ".join(versions),
        "solvers": sorted(
            {f"{Path(word).name} {_version(runs, *of)}" for word, of in _programs(runs).items()}
        ),
        "selections": list(
            {
                str(each): each
                for header in headers
                if (each := header.provenance.get("selection"))
            }.values()
        ),
    }
