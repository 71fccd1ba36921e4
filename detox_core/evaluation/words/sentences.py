"""Figures and lists as sentences give them. All of it is text: escape it before showing it as markup."""

from collections.abc import Sequence

from detox_core.base.text import counted
from detox_core.metrics.counts import SMALL
from detox_core.metrics.figures import Figures

NAMED = 3
NO_USE = "is no useful solution: it gives nearly always one answer, or does no better than that"
NO_GROUPS = "None of these pictures has a known group, so nothing can be said of groups."


def points(gap: float) -> str:
    return "under 1 point" if 0 < gap < 0.005 else counted(round(100 * gap), "point")


def percent(share: float) -> str:
    """In whole per cent, but never rounded to all or none."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def listing(names: Sequence[str], joint: str = "and") -> str:
    shown = [*names[:NAMED], f"{len(names) - NAMED:,} more"] if len(names) > NAMED else list(names)
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def cell_name(audit: Figures, code: int, label: int) -> str:
    return f"“{audit.grouping.labels[code]}” pictures labelled “{audit.spoken[label]}”"


def shares(*tallies: tuple[int, int]) -> list[str]:
    """Several (hits, n) on one scale: all of every 100, or if any is small, all as they were counted."""
    if min(n for _, n in tallies) < SMALL:
        return [f"{hits:,} of {n:,}" for hits, n in tallies]
    return [of_every_100(hits / n) for hits, n in tallies]


def of_every_100(rate: float) -> str:
    """Never rounded to all or none."""
    number = "over 99" if 0.995 <= rate < 1 else "under 1" if 0 < rate <= 0.005 else round(100 * rate)
    return f"{number} of every 100"


def hundredths(share: float, digits: int) -> float:
    """Of every 100, rounded exactly as it is printed."""
    return float(f"{100 * share:.{digits}f}")


def digits_for(*differences: tuple[float, float]) -> int:
    """0 if whole numbers will do for these pairs of shares, and else 1.

    They will if every pair is then the same distance apart, which is the true one rounded, and if no share
    is rounded to all or none.
    """
    apart = {hundredths(high, 0) - hundredths(low, 0) for high, low in differences}
    apart |= {hundredths(high - low, 0) for high, low in differences}
    hidden = any(0 < abs(high - low) < 0.02 for high, low in differences)
    extreme = any(
        0 < share < 1 and hundredths(share, 0) in (0, 100) for pair in differences for share in pair
    )
    return int(len(apart) > 1 or hidden or extreme)
