"""A sample's report as text, HTML and LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from abc_lab.selection.report import (
    OVER_CAP,
    TOTAL,
    UNKNOWN_STATUS,
    division_notes,
    report_frame,
    summary_frame,
)
from abc_lab.selection.rules import Rules
from abc_lab.selection.sampling import POOLS, Division, Sample
from abc_lab.tables.frames import frame_to_html, frame_to_latex, frame_to_text
from abc_lab.tables.html import html_escape

_HEADINGS = {UNKNOWN_STATUS: "unknown", OVER_CAP: "capped"}
_MEANINGS = {
    "unknown": "left out for an unknown status",
    "capped": "left out by the family cap",
    "check": "always selected, on top of the size",
}
_DIGITS = {"wanted": 2}
# With these the summary fits the width of a paper.
_ABBREVIATIONS = {
    "unknown": "unkn.",
    "available": "avail.",
    "industrial": "ind.",
    "crafted": "craft.",
    "random": "rand.",
    "uncategorised": "uncat.",
}


@dataclass(frozen=True)
class Section:
    """One table of the report, and the sentences below it."""

    frame: pd.DataFrame
    notes: Sequence[str]

    def to_text(self) -> str:
        return frame_to_text(self.frame, digits=_DIGITS, notes=self.notes)

    def to_html(self) -> str:
        return frame_to_html(self.frame, digits=_DIGITS, notes=self.notes)

    def to_latex(self, style: str, caption: str | None, label: str | None) -> str:
        is_wide = len(self.frame.columns) > 6
        frame = self.frame.rename(columns=_ABBREVIATIONS) if is_wide else self.frame
        return frame_to_latex(
            frame, style=style, caption=caption, label=label, digits=_DIGITS, notes=self.notes
        )


def summary_section(metadata: pd.DataFrame, sample: Sample, rules: Rules, digest: str) -> Section:
    frame = summary_frame(sample, rules)
    if len(frame) > 1:
        frame = pd.concat([frame, frame.sum().to_frame("total").T]).rename_axis("division")
    unused = [name for name in (*_HEADINGS, *POOLS, "check") if not frame[name].any()]
    frame = frame.drop(columns=[*unused, "wanted"]).rename(columns=_HEADINGS)
    notes = [rules.describe(), f"Input: {len(metadata)} instances, SHA-256 {digest[:16]}."]
    notes += [f"{name.title()}: {meaning}." for name, meaning in _MEANINGS.items() if name in frame]
    if absent := _absent_facts(metadata):
        notes.append(f"The metadata states no {absent}, so the draw cannot balance that.")
    if disputed := int(metadata["disagreement"].notna().sum()):
        notes.append(f"Instances on whose answer there is a disagreement: {disputed}.")
    return Section(frame, notes)


def division_section(metadata: pd.DataFrame, sample: Sample, division: Division) -> Section:
    report = report_frame([division], list(sample.cells.categories)).reset_index()
    labels = report["category"].where(
        report["cell"] == TOTAL, report["category"] + ", " + report["cell"]
    )
    frame = report[["available", "wanted", "selected"]].set_axis(labels.rename(division.name))
    return Section(frame, division_notes(metadata, sample, division))


def report_html(summary: Section, divisions: dict[str, Section]) -> str:
    """The summary, and each division's table behind its name."""
    opened = " open" if len(divisions) == 1 else ""
    return summary.to_html() + "".join(
        f"<details{opened}><summary>{html_escape(name)}</summary>{section.to_html()}</details>"
        for name, section in divisions.items()
    )


def _absent_facts(metadata: pd.DataFrame) -> str:
    absent = [name for name in ("category", "difficulty", "status") if metadata[name].isna().all()]
    return " or ".join(absent)
