"""The wrong and conflicting answers of some results, as users see them."""

from dataclasses import dataclass, replace

import pandas as pd

from abc_lab.overview import Overview, Shown
from abc_lab.results.arrays import Mask


@dataclass(frozen=True, eq=False, repr=False)
class AnswerCheck(Shown):
    """`wrong` marks the runs known to be wrong; `frame` also lists the disputed ones."""

    wrong: Mask
    frame: pd.DataFrame
    notes: list[str]

    @property
    def alarm(self) -> bool:
        return not self.frame.empty

    def __repr__(self) -> str:
        return replace(self._overview(), table=None).to_text()

    def _overview(self) -> Overview:
        if not self.alarm:
            return Overview(notes=["No wrong or conflicting answer found.", *self.notes])
        shown = self.frame.head(50).dropna(axis="columns", how="all")
        return Overview(table=shown, notes=self.notes)
