"""The account of a draw: what was there, what was wanted, and what came of it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from abc_lab.analysis.selection.metadata import UNCATEGORISED
from abc_lab.analysis.selection.rules import Rules
from abc_lab.analysis.selection.sampling import (
    NO_DIVISION,
    POOLS,
    Division,
    Draw,
    Pool,
    Transfer,
    shortage,
)
from abc_lab.overview import Overview
from abc_lab.report.tables.frames import frame_to_latex

TOTAL = "all"
UNKNOWN_STATUS = "unknown status"
OVER_CAP = "over family cap"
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


def summary_frame(draw: Draw, rules: Rules) -> pd.DataFrame:
    """A row per division."""
    rows = [
        {
            "division": division.name,
            "listed": division.listed,
            UNKNOWN_STATUS: len(division.unknown),
            OVER_CAP: len(division.over_cap),
            "available": _available(division),
            "wanted": rules.size,
            **{name: sum(pool.selected) for name, pool in division.pools.items()},
            "check": len(division.checks),
            "selected": len(division.checks) + len(division.drawn),
        }
        for division in draw.divisions
    ]
    return pd.DataFrame(rows).set_index("division")


def report_frame(divisions: Sequence[Division], cells: Sequence[str]) -> pd.DataFrame:
    """A row per category of each division, and below it a row per cell."""
    rows: list[tuple[str, str, str, int, float, int]] = []
    for division in divisions:
        if checks := len(division.checks):
            rows.append((division.name, "check", TOTAL, checks, checks, checks))
        for name, pool in division.pools.items():
            available, selected = sum(pool.available), sum(pool.selected)
            if available or pool.wanted:
                rows.append((division.name, name, TOTAL, available, pool.wanted, selected))
            if available and len(cells) > 1:
                rows.extend(
                    (division.name, name, cell, size, selected / len(cells), slots)
                    for cell, size, slots in zip(cells, pool.available, pool.selected, strict=True)
                )
    index = ["division", "category", "cell"]
    frame = pd.DataFrame(rows, columns=[*index, "available", "wanted", "selected"])
    return frame.astype({"wanted": float}).set_index(index)


def slack_frame(draw: Draw) -> pd.DataFrame:
    """A row per handing on of slots; `to` is missing where they stay empty."""
    rows = [
        (division.name, transfer.source, transfer.target, transfer.slots, transfer.reason)
        for division in draw.divisions
        for transfer in _transfers(division, list(draw.cells.categories))
    ]
    return pd.DataFrame(rows, columns=["division", "from", "to", "slots", "reason"])


def left_out_frame(metadata: pd.DataFrame, draw: Draw) -> pd.DataFrame:
    """The instances that were not selected, each with the reason."""
    codes = np.full(len(metadata), 2)
    for division in draw.divisions:
        codes[division.unknown] = 0
        codes[division.over_cap] = 1
    codes[draw.selected] = -1
    reasons = pd.Categorical.from_codes(codes, [UNKNOWN_STATUS, OVER_CAP, "not drawn"])
    return metadata.assign(cell=draw.cells, reason=reasons)[codes >= 0].reset_index(drop=True)


def division_notes(metadata: pd.DataFrame, draw: Draw, division: Division) -> list[str]:
    """What was left out and where the slack went, in sentences."""
    notes = []
    if len(division.unknown):
        notes.append(f"Left out for an unknown status: {len(division.unknown)}.")
    if len(division.over_cap):
        losses = metadata["family"].iloc[division.over_cap].value_counts(sort=False)
        families = _some([f"{count} of {family}" for family, count in losses.items()], 12)
        notes.append(f"Left out by the family cap: {families}.")
    for transfer in _transfers(division, list(draw.cells.categories)):
        fate = f"went to {transfer.target}" if transfer.target else "stayed empty"
        notes.append(f"{transfer.source}: {transfer.reason}, so {transfer.slots} {fate}.")
    return notes


def concerns(draw: Draw, rules: Rules) -> Iterator[str]:
    """What makes a sample other than its user may think."""
    short = [division for division in draw.divisions if len(division.drawn) < rules.size]
    if names := [division.name for division in short if len(division.unknown)]:
        yield (
            f"Fewer than {rules.size} instances were drawn in {_some(names)}, while those of "
            "unknown status were left out. Fill their statuses from a pilot, or keep them with "
            "keep_unknown."
        )
    if names := [division.name for division in short if len(division.over_cap)]:
        yield (
            f"Fewer than {rules.size} instances were drawn in {_some(names)}, where the family "
            f"cap of {rules.family_cap} left out others. Raise family_cap to use them."
        )
    if names := [division.name for division in draw.divisions if _partly_categorised(division)]:
        yield (
            f"Only some instances have a category in {_some(names)}. The others are drawn only "
            "for slots that no category can fill. Give them a category to give them a share."
        )
    if any(division.name == NO_DIVISION for division in draw.divisions):
        yield (
            f"Only some instances have a division. The others form the division {NO_DIVISION!r}. "
            "Give them one to draw them with the rest."
        )


def _available(division: Division) -> int:
    return sum(sum(pool.available) for pool in division.pools.values())


def _partly_categorised(division: Division) -> bool:
    pool = division.pools[UNCATEGORISED]
    return sum(pool.selected) < sum(pool.available) < _available(division)


def _transfers(division: Division, cells: Sequence[str]) -> Iterator[Transfer]:
    yield from division.transfers
    for name in POOLS:
        yield from _cell_transfers(name, division.pools[name], cells)


def _cell_transfers(category: str, pool: Pool, cells: Sequence[str]) -> Iterator[Transfer]:
    share = sum(pool.selected) // len(cells)
    heirs = [cell for cell, slots in zip(cells, pool.selected, strict=True) if slots > share]
    for cell, size in zip(cells, pool.available, strict=True):
        if size < share:
            reason = shortage(size, share)
            yield Transfer(f"{category} {cell}", ", ".join(heirs), share - size, reason)


def _some(names: Sequence[str], limit: int = 5) -> str:
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def section_latex(section: Overview, style: str, caption: str | None, label: str | None) -> str:
    frame = section.table
    assert frame is not None
    frame = frame.rename(columns=_ABBREVIATIONS) if len(frame.columns) > 6 else frame
    notes = list(map(str, section.notes))
    return frame_to_latex(
        frame, style=style, caption=caption, label=label, digits=_DIGITS, notes=notes
    )


def summary_section(metadata: pd.DataFrame, draw: Draw, rules: Rules, digest: str) -> Overview:
    frame = summary_frame(draw, rules)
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
    return Overview(table=frame, digits=_DIGITS, notes=notes)


def division_section(metadata: pd.DataFrame, draw: Draw, division: Division) -> Overview:
    report = report_frame([division], list(draw.cells.categories)).reset_index()
    labels = report["category"].where(
        report["cell"] == TOTAL, report["category"] + ", " + report["cell"]
    )
    frame = report[["available", "wanted", "selected"]].set_axis(labels.rename(division.name))
    return Overview(table=frame, digits=_DIGITS, notes=division_notes(metadata, draw, division))


def _absent_facts(metadata: pd.DataFrame) -> str:
    absent = [name for name in ("category", "difficulty", "status") if metadata[name].isna().all()]
    return " or ".join(absent)
