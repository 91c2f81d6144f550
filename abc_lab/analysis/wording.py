"""Small pieces of the sentences that report results."""

from collections.abc import Iterable


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[object], most: int = 3) -> str:
    """The first few names, and how many follow."""
    listed = [str(name) for name in names]
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def p_value(p: float, alpha: float = 0.05) -> str:
    """p with as many digits as it takes to show its side of `alpha`."""
    if p < 0.001 <= alpha:
        return "p < 0.001"
    shown = (f"{p:.{digits}g}" for digits in range(2, 18))
    return "p = " + next(text for text in shown if (float(text) < alpha) == (p < alpha))
