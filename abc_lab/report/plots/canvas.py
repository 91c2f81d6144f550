"""What all plots share: a look fit for a paper, and labels, legend and notes that fit."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from abc_lab.analysis.basis import entered_runs, is_race_sample
from abc_lab.errors import UsageError
from abc_lab.report.tables import latex as latex_text
from abc_lab.results.arrays import Finished, flag
from abc_lab.results.judge import Runs
from abc_lab.store.files import writable
from abc_lab.wording import counted, one_line, short_names

GREY = "0.4"
MOST_SERIES = 60
MOST_VECTOR_POINTS = 5000
# A logarithmic axis has no place for 0.
SHORTEST_TIME = 1e-3

# From Okabe and Ito's colours for colour-blind readers; neighbours differ in lightness too.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#000000", "#CC79A7", "#56B4E9", "#D55E00")
_MARKERS = "os^DvPX*<>ph"
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)))
# For when each colour has had each of those.
_MORE_DASHES = [
    (0, each) for each in [(2, 3), (1, 3), (5, 1, 1, 1, 1, 1), (9, 2, 3, 2), (1, 1, 1, 4)]
]
_LOOK = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.35",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "lines.markeredgewidth": 0.9,
}
_SCREEN_DPI = 100
# Publishers refuse the Type 3 fonts that matplotlib embeds by default.
_SAVING = {"pdf.fonttype": 42, "ps.fonttype": 42, "savefig.dpi": 300}
_LATEX_SPECIALS = {ord(each): f"\\{each}" for each in "$%&#_{}"} | {
    ord("\\"): r"\textbackslash{}",
    ord("^"): r"\^{}",
    ord("~"): r"\~{}",
    ord("α"): r"$\alpha$",
    ord("π"): r"$\pi$",
}


def is_set_by_user(parameter: Any) -> bool:
    return matplotlib.rcParams[parameter] != matplotlib.rcParamsDefault[parameter]


def _unless_set(ours: dict[str, Any]) -> Any:
    return {name: value for name, value in ours.items() if not is_set_by_user(name)}


def look(*, narrow: bool = False) -> Any:
    """The rcParams to draw under."""
    size = matplotlib.rcParams["font.size"] if is_set_by_user("font.size") else 8 if narrow else 10
    sizes = {
        "font.size": size,
        "xtick.labelsize": 0.9 * size,
        "ytick.labelsize": 0.9 * size,
        "legend.fontsize": (0.875 if narrow else 0.8) * size,
        "lines.linewidth": 1.0 if narrow else 1.3,
        "lines.markersize": 3.2 if narrow else 4.5,
    }
    return _unless_set(_LOOK | sizes)


class PaperFigure(Figure):
    """Displays without pyplot, which would show it twice and keep it for ever."""

    def add_subplot(self, *args: Any, **options: Any) -> Any:
        # Ticks are made when the figure is drawn, by which time other rcParams hold.
        with matplotlib.rc_context(look()):
            axes = super().add_subplot(*args, **options)
            for name in ("x", "y"):
                axes.tick_params(
                    name,
                    labelsize=matplotlib.rcParams[f"{name}tick.labelsize"],  # type: ignore[index]
                    grid_color=matplotlib.rcParams["grid.color"],
                    grid_linewidth=matplotlib.rcParams["grid.linewidth"],
                )
        return axes

    def savefig(self, fname: Any, **options: Any) -> None:
        if isinstance(fname, str | Path) and (place := writable(Path(fname))) != Path(fname):
            place.parent.mkdir(parents=True, exist_ok=True)
            fname = place
        with matplotlib.rc_context(_unless_set(_SAVING)):
            super().savefig(fname, **options)

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"image/png": screen_image(self)}, {"image/png": {"width": screen_width(self)}}

    def __repr__(self) -> str:
        return "<Figure of {:g} × {:g} inches>".format(*self.get_size_inches())


def series_style(index: int) -> dict[str, Any]:
    """Arguments for `Axes.plot`. The first 70 differ in colour or dashes, and 60 in greyscale."""
    colours = _COLOURS
    if is_set_by_user("axes.prop_cycle"):
        colours = matplotlib.rcParams["axes.prop_cycle"].by_key().get("color", colours)
    dashes = _MORE_DASHES if index // (len(colours) * len(_DASHES)) % 2 else _DASHES
    lap = index // math.lcm(len(colours), len(dashes))
    return {
        "color": colours[index % len(colours)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": dashes[(index + lap) % len(dashes)],
    }


def plain(text: object) -> str:
    """Keep matplotlib, or the LaTeX that it calls, from reading a name as a formula."""
    shown = "\n".join(map(one_line, str(text).split("\n")))
    if matplotlib.rcParams["text.usetex"]:
        return shown.translate(_LATEX_SPECIALS)
    return shown.replace("$", r"\$")


def plain_log_ticks(axis: Axis) -> None:
    """0.1, 1, 10 for powers of ten, and values between them if the range is narrow."""
    low, high = sorted(axis.get_view_interval())
    if high / low < 2.5:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    elif high / low < 100:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
    axis.set_minor_formatter(NullFormatter())


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


def screen_image(figure: Figure) -> bytes:
    """A PNG that is sharp on dense screens, and opaque so that a dark theme cannot hide it."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=2 * _SCREEN_DPI, transparent=False)
    return image.getvalue()


def screen_width(figure: Figure) -> int:
    return round(figure.get_figwidth() * _SCREEN_DPI)


# A line that marks a limit or a level.
DOTTED: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": ":"}
NOTHING_FINISHED = "No instance has finished under every configuration yet."

# TeX's point, in which \the\columnwidth answers.
_POINTS_PER_INCH = 72.27
_USUAL_WIDTH = 6 * _POINTS_PER_INCH
_WIDTHS = (120, 3000)
_NARROW = 360
_MOST_BESIDE = 14
# In one column, with the axes above them, they fill a page.
_MOST_BELOW = 44
_NO_BREAK = "\N{NO-BREAK SPACE}"
# Parts of a legend, and a narrow character, in multiples of the font size.
_HANDLE, _PAD, _GAP, _NARROW_CHARACTER = 2.4, 0.5, 1.0, 0.45


_caveats = ContextVar("caveats", default=True)


@contextmanager
def without_caveats() -> Iterator[None]:
    """For the figures of a document that says once what was left out or is in doubt."""
    token = _caveats.set(False)
    try:
        yield
    finally:
        _caveats.reset(token)


@contextmanager
def canvas(
    ax: Axes | None, width: float | None, *, aspect: float = 0.6, usual: float = _USUAL_WIDTH
) -> Iterator["Canvas"]:
    """The user's axes, or a new figure. `aspect` is its height over its width, without legend."""
    if ax is not None and not isinstance(ax, Axes):
        raise UsageError(f"ax is {ax!r}. Give one matplotlib Axes, such as plt.subplots()[1].")
    if ax is not None and width is not None:
        raise UsageError("ax brings its own size. Give ax or width, not both.")
    if width is not None and not (isinstance(width, Real) and _WIDTHS[0] <= width <= _WIDTHS[1]):
        raise UsageError(
            f"width is {width!r}. Give points from {_WIDTHS[0]} to {_WIDTHS[1]}, "
            "such as 240 for one column of two."
        )
    if ax is not None:
        width = ax.bbox.width * 72 / ax.figure.dpi
    elif is_set_by_user("figure.figsize"):
        inches, high = matplotlib.rcParams["figure.figsize"]
        width, aspect = width or inches * _POINTS_PER_INCH, high / inches
    room = float(width or usual)
    with matplotlib.rc_context(look(narrow=room < min(_NARROW, usual))):
        if ax is None:
            inches = room / _POINTS_PER_INCH
            figure = PaperFigure(figsize=(inches, inches * aspect), layout="constrained")
            FigureCanvasAgg(figure)
        drawn = Canvas(ax or figure.add_subplot(), room, is_own=ax is None)
        yield drawn
        drawn.fit()


class Canvas:
    """`room` is the width in points. A figure of our own grows downwards to hold its text."""

    def __init__(self, axes: Axes, room: float, *, is_own: bool) -> None:
        self.axes, self.room, self.is_own = axes, room, is_own
        self.figure: Figure = axes.figure.figure
        self.small = FontProperties(size=matplotlib.rcParams["legend.fontsize"]).get_size()
        self.notes: list[str] = []
        self._styles: dict[str, dict[str, Any]] = {}

    def style(self, runs: Runs, name: str, *, dashed: bool = True) -> dict[str, Any]:
        """A configuration's look in every plot, unless another one in this plot has it already.

        Where no line is `dashed`, the colours must differ.
        """

        def seen(style: dict[str, Any]) -> tuple[Any, Any]:
            return style["color"], dashed and style["linestyle"]

        if name not in self._styles:
            taken, own = list(map(seen, self._styles.values())), runs.order[name]
            styles = map(series_style, range(own, own + 2 * MOST_SERIES))
            self._styles[name] = next(
                (s for s in styles if seen(s) not in taken), series_style(own)
            )
        return dict(self._styles[name])

    def panel_below(self) -> Axes:
        """Gives the lowest third of the axes to a second panel, with the same x axis."""
        if not (cell := self.axes.get_subplotspec()):
            raise UsageError("This plot has two panels, so ax must come from subplots().")
        grid = cell.subgridspec(2, 1, height_ratios=[2, 1])
        self.axes.set_subplotspec(grid[0])
        self.axes.tick_params(labelbottom=False)
        return self.axes.figure.add_subplot(grid[1], sharex=self.axes)

    def message(self, text: str) -> Figure:
        """In place of a plot: a notebook goes on when there is nothing to draw."""
        lines = _wrapped(text, 0.9 * self.room, matplotlib.rcParams["font.size"])
        self.say(lines)
        self.axes.set_axis_off()
        self.set_height(40 + 1.5 * self.small * lines.count("\n"))
        return self.figure

    def say(self, text: str) -> None:
        middle: dict[str, Any] = {"ha": "center", "va": "center", "transform": self.axes.transAxes}
        self.axes.text(0.5, 0.5, plain(text), color=GREY, **middle)

    def describe(self, runs: Runs, done: Finished) -> None:
        """Note what keeps these runs from being the whole experiment, or from being trusted."""
        if not _caveats.get():
            return
        left_out = runs.frame["instance"].nunique() - len(done.instances)
        if is_race_sample(runs):
            self.notes.append(
                f"A race's sample of {counted(len(done.instances), 'instance')}, "
                "stopped by its outcome."
            )
        elif left_out:
            entered = flag(runs.frame, "entered", True).all()
            why = "with a pending run" if entered else "that not all have run"
            self.notes.append(f"Left out: {counted(left_out, 'instance')} {why}.")
        self.notes += [note.short for note in done.notes if note.kind == "disputed"]

    def at_most(self, count: int, which: str) -> int:
        if count > MOST_SERIES:
            self.notes.append(
                f"Only the {which} {MOST_SERIES} of {count:,} configurations; choose with select()."
            )
        return min(count, MOST_SERIES)

    def names(self, names: Iterable[object], share: float = 0.7) -> list[str]:
        """Labels that take no more than `share` of the width, in the small font."""
        texts = [latex_text.plain(name) if isinstance(name, str) else name for name in names]
        room = share * self.room
        longest = min(int(room / (_NARROW_CHARACTER * self.small)), 64)
        while True:
            labels = short_names(texts, max(longest, 8))
            if longest <= 8 or all(text_width(label, self.small) <= room for label in labels):
                return labels
            longest = min(longest, max(map(len, labels))) - 1

    def series_names(self, runs: Runs, names: Sequence[str], tail: str = "") -> list[str]:
        """For a legend, where `tail` follows each. Many share rows, unless that garbles them."""
        given = {name: name for name in runs.order}  # these objects know whether they are LaTeX
        named = [given.get(name, name) for name in names]
        if len(named) > _MOST_BESIDE:
            beside = (_HANDLE + _PAD + _GAP) * self.small + text_width(tail, self.small)
            halved = self.names(named, 0.5 - beside / self.room)
            cut = len(set(halved) - set(self.names(named, 1)))
            if len(named) > _MOST_BELOW or cut <= len(named) / 5:
                return halved
        return self.names(named, 0.6)

    def legend(
        self,
        handles: Sequence[Artist],
        labels: Sequence[str],
        title: str = "",
        *,
        beside: bool = True,
    ) -> None:
        """Beside the axes if there is room, else below. In the user's axes, within them."""
        look: dict[str, Any] = {"title": plain(title), "title_fontsize": self.small}
        look |= {"alignment": "left", "handlelength": _HANDLE, "handletextpad": _PAD}
        look |= {"columnspacing": _GAP, "labelspacing": 0.3, "borderpad": 0.1}
        widths = [text_width(label, self.small) + (_HANDLE + _PAD) * self.small for label in labels]
        # Labels are given outright, since matplotlib would hide one that starts with an underscore.
        entries = handles, [plain(label) for label in labels]
        is_small = len(labels) <= _MOST_BESIDE and max(widths) < self.room / 3
        if not self.is_own:
            self.axes.legend(*entries, frameon=True, **look)  # or a marker would pass for data
        elif beside and self.room > _NARROW and is_small:
            self.axes.legend(*entries, loc="upper left", bbox_to_anchor=(1.01, 1), **look)
        else:
            columns = min(max(int(self.room / (max(widths) + _GAP * self.small)), 1), 8)
            if len(labels) > 2 * _MOST_BESIDE * columns:
                look["labelspacing"] = 0.05
            legend = self.figure.legend(*entries, loc="outside lower center", ncols=columns, **look)
            self.grow(legend.get_window_extent().height * 72 / self.figure.dpi + 6)

    def set_height(self, points: float) -> None:
        if self.is_own:
            self.figure.set_figheight(points / 72)

    def grow(self, points: float) -> None:
        self.set_height(self.figure.get_figheight() * 72 + points)

    def fit(self) -> None:
        """Break the axis labels and the notes into lines, now that the axes' size is known."""
        if not self.axes.axison:
            return
        texts = self.axes.get_xlabel(), self.axes.get_ylabel()
        self.axes.set(xlabel=plain(texts[0]), ylabel=plain(texts[1]))
        if self.is_own and (layout := self.figure.get_layout_engine()):
            layout.execute(self.figure)
        left, _, wide, high = (each * 72 / self.figure.dpi for each in self.axes.bbox.bounds)
        beyond = min(left, self.room - left - wide) if self.is_own else 0
        labels = self.axes.xaxis.label, self.axes.yaxis.label
        for label, text, room in zip(labels, texts, (wide + 2 * beyond - 8, high), strict=True):
            label.set_text(plain(_wrapped(text, room, label.get_fontsize())))
        self.grow(1.2 * self.small * self.axes.get_xlabel().count("\n"))
        if self.notes:
            room = self.room - left - 16 if self.is_own else wide
            text = _wrapped(" ".join(self.notes), room, self.small)
            self.axes.set_title(plain(text), loc="left", fontsize=self.small, color=GREY)
            self.grow(1.2 * self.small * (text.count("\n") + 1))


def every_division(runs: Runs) -> Finished:
    """Also the instances that only some entered. The runs of the others stand in as unsolved."""
    waiting = (runs.frame["status"] == "pending") & flag(runs.frame, "entered", True)
    is_ready = ~runs.frame["instance"].isin(runs.frame["instance"][waiting])
    return entered_runs(runs)[0] if is_ready.any() else runs.finished()


def text_width(text: str, size: float | str) -> float:
    """In points. Screens round each letter up to whole pixels."""
    return 1.04 * _measured(text, FontProperties(size=size))


@lru_cache(maxsize=4096)
def _measured(text: str, font: FontProperties) -> float:
    with warnings.catch_warnings(action="ignore"):  # Drawing will warn of a missing letter.
        return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]


def _wrapped(text: str, room: float, size: float | str) -> str:
    lines = []
    for line in re.sub(r"(?<=\d) (?=s\b)", _NO_BREAK, text).split("\n"):
        share = room / max(text_width(line, size), 1)
        most = max(int(0.95 * share * len(line)), 8)
        lines += [line] if share >= 1 else textwrap.wrap(line, most, break_on_hyphens=False)
    return "\n".join(lines).replace(_NO_BREAK, " ")
