"""Right and wrong answers as dots to count."""

from collections.abc import Sequence
from dataclasses import dataclass

from detox_core.metrics.counts import SMALL
from detox_core.metrics.wording import share
from detox_core.present.markup.templates import render


@dataclass(frozen=True)
class Dots:
    heading: str
    who: str
    right: int
    n: int

    @property
    def words(self) -> str:
        return share(self.right, self.n)

    @property
    def total(self) -> int:
        """A small group gets one dot for each picture, so that it looks as small as it is."""
        return self.n if self.n < SMALL else 100

    @property
    def filled(self) -> int:
        rounded = round(self.total * self.right / self.n)
        return min(max(rounded, self.right > 0), self.total - (self.right < self.n))


def dots(panels: Sequence[Dots]) -> str:
    return render("dots", panels=panels)
