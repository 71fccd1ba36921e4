"""Gaps as they would be if, within each class, the groups had the same mix of other columns."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from detox_core.errors import DetoxError
from detox_core.evaluation import columns, differences
from detox_core.evaluation.claims import ranked, supported
from detox_core.metrics.counts import CRITERIA, ODDS, SMALL, Contrast, classes_in
from detox_core.metrics.estimates import Assessment
from detox_core.metrics.grouping import MISSING, group_rows
from detox_core.metrics.intervals import (
    UNDEFINED,
    Estimate,
    as_columns,
    as_json,
    json_number,
    widest_difference,
    wilson,
)
from detox_core.metrics.standardising import Strata

STRONG = 0.25  # The share of a rate's gap that must go with a column, for it to be named unasked.
_OFTEN = 0.1
_JSON_NAMES = {"true_positive_rate": "found", "false_positive_rate": "false_alarms"}


@dataclass(frozen=True, eq=False)
class Adjusted:
    """`strata` gives each of the audit's rows its combination of the `columns`' values."""

    audit: Assessment
    columns: tuple[str, ...]
    strata: np.ndarray
    coarse: tuple[str, ...] = ()  # Those that are in bins, or often unknown.

    def of(self, contrast: Contrast) -> Strata:
        audit = self.audit
        place = np.full(len(audit.counts), -1)
        place[contrast.codes] = np.arange(len(contrast.codes))
        groups = place[audit.grouping.codes]
        used = classes_in(contrast.rate, len(audit.classes), contrast.about)[audit.labels] & (groups >= 0)
        hit = audit.predictions[used] == contrast.about
        units = None if audit.clusters is None else audit.clusters[used]
        return Strata(hit * 1.0, groups[used], self.strata[used], units)

    @cached_property
    def _rates(self) -> list[tuple[Contrast, Strata]]:
        return [(contrast, self.of(contrast)) for contrast in map(_large, self.audit.contrasts(ODDS))]

    @cached_property
    def shown(self) -> list[tuple[Contrast, Strata]]:
        """The rates of one class: with many, the one that the headline is about."""
        about = differences.telling_rate(self.audit, ODDS)[1]
        return [(contrast, strata) for contrast, strata in self._rates if contrast.about == about]

    @property
    def hardly_overlap(self) -> bool:
        return any(strata.hardly_overlap for _, strata in self.shown)

    @property
    def left_out(self) -> int:
        """The pictures of small groups, and of strata that some group lacks."""
        compared = self.audit.cells[1][self.audit.compared_cells].sum()
        return int(compared - sum(strata.shared_rows for _, strata in self.shown))

    def gap(self, criterion: str = ODDS) -> Estimate:
        """A rate in which the groups share no stratum keeps its crude gap, which must not go unseen."""
        rates = [pair for pair in self._rates if pair[0].rate in CRITERIA[criterion].rates]
        if not any(strata.shared_rows for _, strata in rates):
            return UNDEFINED
        return _widest([(strata if strata.shared_rows else crude) for crude, strata in rates])

    def rates(self) -> pd.DataFrame:
        """A row for each rate and group: `crude` and `adjusted`, each with its `_low` and `_high`."""
        parts = []
        for crude, strata in self.shown:
            figures = as_columns(crude=wilson(*crude.effective), adjusted=wilson(*strata.effective))
            parts.append(pd.DataFrame({"rate": crude.rate, "code": crude.codes, "n": crude.n} | figures))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def to_dict(self) -> dict[str, Any]:
        groups: dict[int, dict[str, Any]] = {}
        for row in self.rates().to_dict("records"):
            figure = Estimate(row["adjusted"], row["adjusted_low"], row["adjusted_high"], row["n"])
            empty = {"group": self.audit.grouping.named(row["code"]), "found": None, "false_alarms": None}
            own = groups.setdefault(row["code"], empty | {"intervals": {}})
            own[name := _JSON_NAMES[row["rate"]]] = json_number(figure.value)
            own["intervals"][name] = figure.to_dict()
        return {
            "for": list(self.columns),
            "class": self.audit.classes[differences.telling_rate(self.audit, ODDS)[1]],
            **as_json({"equalized_odds_gap": self.gap()}),
            "hardly_overlap": self.hardly_overlap,
            "left_out": self.left_out,
            "groups": [groups[code] for code in sorted(groups)],
        }


def _large(contrast: Contrast) -> Contrast:
    """A small group lacks most strata, which would then be lost for everyone."""
    large = np.flatnonzero(contrast.n >= SMALL)
    return contrast.only(large) if len(large) >= 2 else contrast


def _widest(rates: Sequence[Contrast | Strata]) -> Estimate:
    gap = widest_difference([rate.effective for rate in rates])
    return replace(gap, low=max(gap.low, 0.0))


def spread(strata: Strata) -> Estimate:
    """The adjusted gap in one rate."""
    return _widest([strata]) if strata.shared_rows else UNDEFINED


def adjusted(
    audit: Assessment, attributes: pd.DataFrame, names: Sequence[str], binned: Collection[str]
) -> Adjusted:
    if both := [name for name in names if name in audit.grouping.columns]:
        raise DetoxError(
            f"Groups that are told apart by '{both[0]}' cannot have the same mix of it.",
            "Leave it out of {adjust_for}.",
        )
    strata = group_rows(attributes, names).codes
    coarse = (name for name in names if name in binned or (attributes[name] == MISSING).mean() > _OFTEN)
    return Adjusted(audit, tuple(names), strata, tuple(coarse))


class Search(NamedTuple):
    """The columns with which much of a gap goes, and those in which the groups overlap too little to tell."""

    found: list[Adjusted]
    apart: list[str]


def search(
    audit: Assessment, attributes: pd.DataFrame, criterion: str, binned: Collection[str]
) -> Search | None:
    """The column that leaves least of the headline's gap comes first. None if that gap cannot be adjusted.

    The test is that holding a column equal narrows the headline's pair, with allowance for all columns tried.
    """
    claim = differences.headline(audit, criterion)
    if not (claim and claim.beyond_chance and claim.subject.rate in _JSON_NAMES):
        return None
    pair = claim.subject
    crude = _large(audit.contrast_like(pair, criterion))
    if not np.isin(pair.codes, crude.codes).all():
        return None
    higher, lower = np.searchsorted(crude.codes, pair.codes[np.argsort(-pair.rates)]).tolist()
    others = attributes.drop(columns=list(audit.grouping.columns), errors="ignore")
    others = others.drop(columns=list(columns.unusable(others, audit)))
    each = [(own := adjusted(audit, others, [str(name)], binned), own.of(crude)) for name in others]
    tried = [(own, strata) for own, strata in each if not strata.hardly_overlap]
    p_values = [strata.narrowing_p(higher, lower) for _, strata in tried]
    passed = [claim.subject for claim in supported(ranked(tried, [UNDEFINED] * len(tried), p_values))]
    found = [
        own
        for own, strata in passed
        if np.ptp(strata.rates) <= (1 - STRONG) * np.ptp(crude.rates)
        or strata.rates[higher] < strata.rates[lower]
    ]
    apart = [own.columns[0] for own, strata in each if strata.hardly_overlap]
    return Search(sorted(found, key=lambda own: own.gap().value), apart)
