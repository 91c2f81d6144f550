"""The runs that ended in an error, as a DataFrame that shows commands and stderr whole."""

import pandas as pd

from .overview import Overview

COLUMNS = ["instance", "configuration", "repetition", "reason", "command", "stderr"]
_SHOWN = 10


class ErrorList(pd.DataFrame):  # type: ignore[misc, unused-ignore]
    def __repr__(self) -> str:
        return "\n".join(map(repr, self._overviews()))

    def _repr_html_(self) -> str:
        return "".join(each._repr_html_() for each in self._overviews())

    def _overviews(self) -> list[Overview]:
        if self.empty:
            return [Overview("No run ended in an error.", {})]
        shown = [
            Overview(
                f"{run.instance} under {run.configuration}: {run.reason}",
                {"Command": run.command, "End of stderr": run.stderr or "(empty)"},
                verbatim=("Command", "End of stderr"),
            )
            for run in self.head(_SHOWN).itertuples()
        ]
        more = len(self) - _SHOWN
        return shown + (
            [Overview(f"And {more:,} more, in this DataFrame.", {})] if more > 0 else []
        )


def end_of(output: str) -> str:
    return "\n".join(output[-2000:].rstrip().splitlines()[-10:])
