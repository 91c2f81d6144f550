"""How a division's slots are shared among categories, and a category's among cells."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from abc_lab.selection.generator import Generator
from abc_lab.selection.metadata import UNCATEGORISED


@dataclass(frozen=True)
class Transfer:
    """Slots that a category or cell could not fill. Nobody could, if `target` is None."""

    source: str
    target: str | None
    slots: int
    reason: str


def wanted_quotas(size: int, shares: Mapping[str, float]) -> dict[str, int]:
    quotas = {name: size * Fraction(str(share)) // 100 for name, share in shares.items()}
    quotas["industrial"] += size - sum(quotas.values())
    return {**quotas, UNCATEGORISED: 0}


def settle_quotas(
    wanted: Mapping[str, int], available: Mapping[str, int]
) -> tuple[dict[str, int], list[Transfer]]:
    """Pass on the slots that a category cannot fill, in the competition's order."""
    quotas = dict(wanted)
    transfers = []

    def pass_on(source: str, target: str | None) -> None:
        shortfall = quotas[source] - available[source]
        if shortfall > 0:
            reason = shortage(available[source], quotas[source])
            transfers.append(Transfer(source, target, shortfall, reason))
            quotas[source] -= shortfall
            if target:
                quotas[target] += shortfall

    pass_on("random", "industrial")
    pass_on("crafted", "industrial")
    # A category with nothing to spare would only hand the slots on, so it is passed over.
    holder = "industrial"
    for heir in ("crafted", "random", UNCATEGORISED):
        if available[heir] > quotas[heir] and quotas[holder] > available[holder]:
            pass_on(holder, heir)
            holder = heir
    pass_on(holder, None)
    return quotas, transfers


def allocate(slots: int, sizes: Sequence[int], generator: Generator) -> list[int]:
    """Share slots evenly among cells; lots decide which cells get the odd ones."""
    if sum(sizes) <= slots:
        return list(sizes)

    def total(level: int) -> int:
        return sum(min(size, level) for size in sizes)

    level = bisect_right(range(max(sizes) + 1), slots, key=total) - 1
    shares = [min(size, level) for size in sizes]
    larger = [cell for cell, size in enumerate(sizes) if size > level]
    for position in generator.draw(slots - total(level), len(larger)):
        shares[larger[position]] += 1
    return shares


def shortage(available: int, slots: int) -> str:
    count = f"only {available}" if available else "none"
    return f"{count} available for {slots} slot{'s' * (slots != 1)}"
