"""Numbers as tables print them: rounded half up, in decimal."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from abc_lab.errors import UsageError

NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
MISSING = "n/a"
DEFAULT_DIGITS = 2
MAX_DIGITS = 15

# A mean that is 0.355 in decimal may fall a few bits short of it in binary.
_NUDGE = 1 + 1e-14
_ANY_FLOAT = Context(prec=400, rounding=ROUND_HALF_UP)


def format_number(value: float | None, digits: int = DEFAULT_DIGITS) -> str:
    """Print `value` with `digits` decimals, so that 0.355 is 0.36 and a missing value is n/a."""
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return str(float(value))
    if abs(value) * 10**digits < 1e11:
        text = f"{value * _NUDGE:.{digits}f}"
    else:
        exact = Decimal(int(value) if isinstance(value, Integral) else str(float(value)))
        text = f"{exact.quantize(Decimal(1).scaleb(-digits), context=_ANY_FLOAT):f}"
    return text.lstrip("-") if _is_zero(text) else text


def format_for_reader(value: float, digits: int) -> str:
    """Like `format_number`, but what is too small to show is `<0.01`, never 0.00."""
    text = format_number(value, digits)
    if value == 0 or not _is_zero(text):
        return text
    step = format_number(10.0**-digits, digits)
    return f"<{step}" if value > 0 else f">-{step}"


def format_for_program(value: float, digits: int) -> str:
    """Like `format_number`, but what is too small to show keeps two significant digits."""
    text = format_number(value, digits)
    return f"{value:.2g}" if value != 0 and _is_zero(text) else text


def choose_digits(values: NDArray[np.float64], digits: int | None, *, measured: bool) -> int:
    """The decimals for one quantity: none for counts, and more than two if most values are tiny.

    A `measured` quantity keeps its decimals when it happens to be whole, as a limit is.
    """
    finite = np.abs(values[np.isfinite(values)])
    if not measured and (finite == np.floor(finite)).all():
        return 0
    if digits is not None:
        return digits
    positive = finite[finite > 0]
    typical = float(np.quantile(positive, 0.5, method="lower")) if positive.size else 1.0
    if typical >= 0.01:
        return DEFAULT_DIGITS
    return min(1 - math.floor(math.log10(typical)), 6)


def check_digits(digits: int | None) -> None:
    if digits is not None and (not isinstance(digits, Integral) or not 0 <= digits <= MAX_DIGITS):
        raise UsageError(f"digits is {digits!r}. Give a whole number from 0 to {MAX_DIGITS}.")


def _is_zero(text: str) -> bool:
    return not text.strip("-0.")
