"""The NumPy arrays that hold an entry per run, instance or cell."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def is_among(column: pd.Series, *names: str) -> Mask:
    """`column.isin(names)`, by category code."""
    if not names:
        return np.zeros(len(column), bool)
    wanted, codes = np.append(column.cat.categories.isin(names), False), column.array.codes
    # Comparing is several times as quick as looking up.
    return codes == int(wanted.argmax()) if wanted.sum() == 1 else wanted[codes]


def flag(frame: pd.DataFrame, name: str, default: bool = False) -> Mask:
    """A column that only some sources give."""
    if name not in frame:
        return np.full(len(frame), default)
    if frame[name].dtype == bool:
        return frame[name].to_numpy()
    return frame[name].astype("boolean").to_numpy(bool, na_value=default)
