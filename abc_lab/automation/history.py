"""How a nightly benchmark has fared, as a table and as a plot."""

import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from abc_lab.errors import AbcLabWarning, FolderError, UsageError
from abc_lab.experiment import Experiment
from abc_lab.result_set import runs_of
from abc_lab.store.files import read_json, write_json
from abc_lab.store.folder import Folder

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = ["night", "configuration", "instances", "solved", "time", "limit", "accepted", "clock"]
_CACHE = "night.json"
_POINTS_PER_TICK = 50


def history(nights: list[Path], accepted: list[str]) -> pd.DataFrame:
    rows = []
    for night in nights:
        try:
            rows += [
                [night.name, *row, night.name in accepted, clock] for *row, clock in _summary(night)
            ]
        except FolderError as error:
            warnings.warn(f"The history lacks {night.name}. {error}", AbcLabWarning, stacklevel=3)
    return pd.DataFrame(rows, columns=COLUMNS)


def keep_history(night: Path, frame: pd.DataFrame) -> None:
    """For the night's record, which travels without the other nights."""
    write_json(_kept(night), frame.to_dict("records"))


def kept_history(night: Path) -> pd.DataFrame:
    return (
        pd.DataFrame(read_json(_kept(night)) or [], columns=COLUMNS)
        .astype({"clock": object})
        .fillna({"clock": "wall"})
    )


def _kept(night: Path) -> Path:
    return Folder(night).inside("overnight", "history.json")


def _summary(night: Path) -> list[list[Any]]:
    """Nothing for an unfinished night, whose mean would be over other instances."""
    folder = Folder(night)
    key = [COLUMNS, folder.submission_numbers(), folder.attempt_files()]
    cached = read_json(folder.cache(_CACHE))
    if isinstance(cached, dict) and cached.get("key") == key:
        return cached["rows"]
    runs, rows = runs_of(Experiment(folder).snapshot()), []
    if not (runs.frame["status"] == "pending").any():
        by_instance = runs.frame.groupby(["configuration", "instance"], observed=True)
        terms = runs.timeout, runs.clock.removesuffix("_time")
        rows = [
            [name, len(each), float(each["solved"].sum()), each["time"].mean(), *terms]
            for name, each in by_instance[["solved", "time"]].mean().groupby(level=0, observed=True)
        ]
    folder.write_cache(_CACHE, [json.dumps({"key": key, "rows": rows}).encode()])
    return rows


def plot_history(frame: pd.DataFrame, ax: "Axes | None", width: float | None) -> "Figure":
    from matplotlib.ticker import MaxNLocator

    from abc_lab.report.plots.canvas import canvas

    with canvas(ax, width, aspect=0.65) as drawn:
        if frame.empty:
            return drawn.message("No night has finished yet.")
        times = drawn.axes
        if not (cell := times.get_subplotspec()):
            raise UsageError("This plot has two panels, so ax must come from subplots().")
        grid = cell.subgridspec(2, 1, height_ratios=[2, 1])
        times.set_subplotspec(grid[0])
        solved = times.figure.add_subplot(grid[1], sharex=times)
        position, nights = pd.factorize(frame["night"])
        frame = frame.assign(position=position)
        lines = _draw_lines(frame, times, solved)
        rules = [
            axes.axvline(at, color="0.8", linewidth=4, zorder=1)
            for at in frame.loc[frame["accepted"], "position"].unique()
            for axes in (times, solved)
        ]
        labels = drawn.names(lines) + (["accepted night"] if rules else [])
        drawn.legend([*lines.values(), *rules[:1]], labels)
        drawn.notes.append("Unsolved runs are charged the limit.")
        clocks = " or ".join(frame["clock"].unique()).replace("cpu", "CPU")
        times.set(ylabel=f"mean {clocks} time (s)", ylim=(0, frame["time"].max() * 1.12 or 1))
        times.tick_params(labelbottom=False)
        solved.set(ylabel="solved", ylim=(0, frame["instances"].max() * 1.15))
        solved.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        step = 1 + (len(nights) - 1) // max(int(drawn.room / _POINTS_PER_TICK), 2)
        ticks = range(len(nights) - 1, -1, -step)
        solved.set_xticks(ticks, [nights[at] for at in ticks], rotation=30, ha="right")
        solved.set_xlim(-0.5, len(nights) - 0.5)
        return drawn.figure


def _draw_lines(frame: pd.DataFrame, times: "Axes", solved: "Axes") -> dict[Any, Any]:
    """Gives a line of each configuration, for the legend."""
    from abc_lab.report.plots.canvas import series_style

    lines = {}
    for index, (name, rows) in enumerate(frame.groupby("configuration", sort=False)):
        style = series_style(index)
        style["markersize"] = 4 if frame["position"].max() < 60 else 1.5
        # The line breaks where the means are no longer of the same thing.
        terms = rows[["instances", "limit", "clock"]]
        for _, part in rows.groupby(terms.ne(terms.shift()).any(axis="columns").cumsum()):
            (lines[name],) = times.plot(part["position"], part["time"], **style)
            solved.plot(part["position"], part["solved"], **style)
    return lines
