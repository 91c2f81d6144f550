"""How limits are applied and charged, for folders and imported files alike.

Progress uses it without NumPy, on one attempt at a time, so importing it loads no NumPy or pandas.
"""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from abc_lab.definition.benchmark import Settings
from abc_lab.store.outcome import MEMOUT, PENDING, TIMEOUT

if TYPE_CHECKING:
    import pandas as pd

    from abc_lab.results.arrays import Floats


class Limit(NamedTuple):
    setting: str
    stop: str  # the runner's word for having ended a run at it
    measure: str
    rounding: float  # of the stored measure
    status: int


# A later one takes precedence.
LIMITS = (
    Limit("memory_limit", "memory", "memory", 1e-3, MEMOUT),
    Limit("cpu_timeout", "cpu", "cpu_time", 1e-6, TIMEOUT),
    Limit("timeout", "wall", "wall_time", 1e-6, TIMEOUT),
)


def exceeds(measured: Any, limit: Any) -> Any:
    """Of numbers or arrays. A run that takes exactly the limit is within it."""
    return measured > limit


def limited_status(
    own: Any,
    stopped_for: Callable[[str], Any],
    measured: Callable[[str], Any],
    settings: Settings,
    where: Callable[..., Any] = lambda condition, then, otherwise: then if condition else otherwise,
) -> Any:
    """An attempt's status under today's limits; PENDING if they would have let it go on.

    With NumPy's `where`, the same for arrays of attempts.
    """
    stopped = [stopped_for(limit.stop) for limit in LIMITS]
    status = where(stopped[0] | stopped[1] | stopped[2], PENDING, own)
    for limit, at_it in zip(LIMITS, stopped, strict=True):
        if today := getattr(settings, limit.setting):
            past = exceeds(measured(limit.measure) + at_it * limit.rounding, today)
            status = where(past, limit.status, status)
    return status


def went_past_lowered_limit(
    measured: Mapping[str, Any], had: Callable[[str], Any], settings: Settings
) -> Any:
    """By run, given the limits that it `had` (infinite for none)."""
    cut: Any = False
    for limit in LIMITS:
        today = getattr(settings, limit.setting) or math.inf
        if today < math.inf:
            cut = cut | ((today < had(limit.setting)) & exceeds(measured[limit.measure], today))
    return cut


def apply_timeout(frame: "pd.DataFrame", clock: str, timeout: float, *, lowered: bool) -> None:
    """Set `status`, `limit` and `cut`, which marks a run whose log goes on past the limit."""
    status = frame["status"]
    too_slow = exceeds(frame[clock], timeout) & (status != "pending")
    if lowered:
        frame["cut"] |= too_slow
    too_slow &= frame["cut"] | (status == "ok")
    frame["status"] = status.mask(too_slow, "timeout")
    frame["limit"] = timeout


def seconds_until_limit(frame: "pd.DataFrame", clock: str) -> "pd.Series":
    """The wall time at which each run reached its limit or its end; -1 if that is not known.

    A run is taken to have used CPU time at an even pace.
    """
    over = exceeds(frame[clock], frame["limit"])
    share = (frame["limit"] / frame[clock]).where(over, 1)
    return (frame["wall_time"] * share).round(6).mask(frame["cut"] & ~over, -1)


def charged(time: "pd.Series", frame: "pd.DataFrame") -> "pd.Series":
    """`time` for a solved run, the limit for any other, and n/a while pending."""
    return time.where(frame["solved"], frame["limit"]).mask(frame["status"] == "pending")


def censored(time: "Floats", limit: Any) -> "Floats":
    """Times as statistics take them: infinite for a run that is unsolved within `limit`."""
    time = time.copy()
    time[exceeds(time, limit)] = math.inf
    return time


def penalised(time: "Floats", limit: Any, factor: float = 1) -> "Floats":
    """Censored times, with `factor` times the limit for each unsolved run."""
    import numpy as np

    return np.where(time < math.inf, time, factor * limit)


def at_least_charged(time: "pd.Series", frame: "pd.DataFrame") -> "pd.Series":
    """Whichever builder gave `time`, a quick crash must not win. A larger penalty stands."""
    return time.where(exceeds(time, frame["limit"]), charged(time, frame))


def values_at_limit(limit: Any) -> dict[str, Any]:
    """All that is known of a cut run: any other value may have come from after the limit."""
    return {"time": limit, "timeouts": 1.0}


def values_under_limit(values: "pd.DataFrame", frame: "pd.DataFrame") -> "pd.DataFrame":
    """Builder columns that cannot be computed again, as they are under a lower limit."""
    values = values.mask(frame["cut"], axis=0)
    if "time" in values:
        values["time"] = charged(values["time"], frame)
    if "timeouts" in values:
        values["timeouts"] = values["timeouts"].mask(frame["cut"], 1.0)
    return values
