"""The first screen of Audit, Debias and the tour, as frames that a slider can swap."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from detox_core.base import jobs
from detox_core.evaluation import differences
from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.evaluation.words import changes
from detox_core.evaluation.words.sentences import of_every_100, percent, shares
from detox_core.metrics.counts import SMALL
from detox_core.present import readable
from detox_core.present.markup.confusion import confusion_tables, worst_first
from detox_core.present.markup.templates import render

_MOST_BARS, _MOST_CLASSES = 6, 4


@dataclass(frozen=True)
class Bar:
    """One cell's right answers before and after, as they were counted."""

    name: str
    rights: tuple[int, int]
    n: int
    clearly_worse: bool

    @property
    def words(self) -> str:
        if self.n < SMALL:
            return "{} → {} of {}".format(*self.rights, self.n)
        return " → ".join(percent(right / self.n) for right in self.rights)


def frames(stops: Sequence[float], draw: Callable[[float], str]) -> list[str]:
    drawn = []
    for done, stop in enumerate(stops):
        jobs.report("Working ahead", done, len(stops))
        drawn.append(draw(stop))
    return drawn


def _tables(audit: Audit, criterion: str, before: Audit | None = None) -> str:
    """Of the original's headline pair, or else of its least accurate groups."""
    if len(audit.classes) > _MOST_CLASSES or not audit.compared_cells.any():
        return ""
    claim = differences.headline(before or audit, criterion)
    codes = (
        claim.subject.codes.tolist() if claim and claim.beyond_chance else worst_first(before or audit)[:2]
    )
    return confusion_tables(audit, codes, before)


def audit_glance(audit: Audit, criterion: str) -> str:
    headlines = readable.audit_headlines(audit, criterion)
    tables = Markup(_tables(audit, criterion))
    return render("audit_glance", sentence=audit.summary(criterion), headlines=headlines, tables=tables)


def change_glance(change: Change, criterion: str, maps: str = "") -> str:
    before, table = change.before, change.cell_columns
    shown = change.telling_cells(_MOST_BARS) if before.compared_cells.any() else np.zeros(0, int)
    bars = [
        Bar(
            readable.cell_name(before, *divmod(row, len(before.classes))),
            (int(before.cells[0].flat[row]), int(change.after.cells[0].flat[row])),
            int(table["n"][row]),
            bool(table["clearly_worse"][row]),
        )
        for row in shown.tolist()
    ]
    return render(
        "change_glance",
        sentence=changes.brief(change, criterion),
        bars=bars,
        by=" × ".join(before.grouping.columns),
        more=int((table["n"] > 0).sum()) - len(bars),
        tables=Markup(_tables(change.after, criterion, before)),
        maps=Markup(maps),
    )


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
