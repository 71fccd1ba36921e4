"""Right and wrong answers as dots to count."""

from collections.abc import Sequence
from dataclasses import dataclass

from detox_core.evaluation.words.sentences import of_every_100, shares
from detox_core.metrics.counts import SMALL
from detox_core.present.markup.templates import render


@dataclass(frozen=True)
class Dots:
    heading: str
    who: str
    right: int
    n: int
    rate: float | None = None  # in place of the plain share, where the pictures are weighed

    @property
    def words(self) -> str:
        return shares((self.right, self.n))[0] if self.rate is None else of_every_100(self.rate)

    @property
    def total(self) -> int:
        """A small group gets one dot for each picture, so that it looks as small as it is."""
        return self.n if self.n < SMALL and self.rate is None else 100

    @property
    def filled(self) -> int:
        rate = self.right / self.n if self.rate is None else self.rate
        return min(max(round(self.total * rate), rate > 0), self.total - (rate < 1))


def dots(panels: Sequence[Dots]) -> str:
    return render("dots", panels=panels)
