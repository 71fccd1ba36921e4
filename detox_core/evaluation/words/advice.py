"""What to do about an audit: what kind of gap it shows, or how many more pictures would settle it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from detox_core.evaluation.claims import from_interval
from detox_core.evaluation.differences import headline
from detox_core.metrics import intervals
from detox_core.metrics.counts import ODDS, TINY
from detox_core.metrics.estimates import HIDDEN_GAP, Assessment
from detox_core.metrics.intervals import ALPHA, Estimate, Z

_NOTABLE_AUC, _SAME_AUC = 0.03, 0.1


@dataclass(frozen=True)
class Cause:
    """Why two groups differ: a shifted "threshold", worse "ranking" of the first, or "both"."""

    kind: str
    groups: tuple[str, str]
    aucs: tuple[Estimate, Estimate]
    ranks_alike: bool  # A difference of 0.1 in AUC is ruled out.


def cause(audit: Assessment) -> Cause | None:
    """For the headline's two groups, or where cells are small, for the attribute that drives the gap."""
    if audit.logits is None or not audit.chance(ODDS).exceeded or not (claim := headline(audit, ODDS)):
        return None
    if audit.estimated and len(audit.grouping.columns) > 1 and not audit.pooled.unexpected:
        leading = next((d.attribute for d in audit.pooled.drivers if d.clear and d.attribute), None)
        return cause(audit.by(leading)) if leading else None
    if not claim.beyond_chance:
        return None
    one, pair = audit.of_class(claim.subject.about), claim.subject.codes
    tallies = [
        np.array(contrast.effective)[:, np.isin(contrast.codes, pair)] for contrast in one.contrasts(ODDS)
    ]
    if len(tallies) < 2 or any(tally.shape[1] < 2 or tally[1].min() < 2 * TINY for tally in tallies):
        return None
    # How readily a group is given the class: the mean of its two rates' normal scores.
    hits, n = np.stack(tallies, axis=1)
    rates = (hits + 0.5) / (n + 1)
    variances = rates * (1 - rates) / n * 2 * math.pi * np.exp(ndtri(rates) ** 2)
    # The pair was picked for differing, so what it differs in must allow for the other pairs too.
    among = math.comb(int(audit.compared_cells.any(axis=1).sum()), 2)
    shift = abs(np.diff(ndtri(rates).sum(axis=0))[0])
    shifted = shift > -ndtri(ALPHA / 2 / among) * math.sqrt(variances.sum())
    first, second = sorted(pair, key=lambda code: one.curves.auc(code).value)
    lower, higher = one.curves.auc(first), one.curves.auc(second)
    behind = Estimate.of(intervals.difference(higher.limits, lower.limits), lower.n + higher.n)
    ranked_worse = from_interval(first, behind, among).beyond_chance and behind.value >= _NOTABLE_AUC
    if not (shifted or ranked_worse):
        return None
    names = audit.grouping.labels[first], audit.grouping.labels[second]
    kind = "both" if shifted and ranked_worse else "threshold" if shifted else "ranking"
    return Cause(kind, names, (lower, higher), behind.high < _SAME_AUC)


def more_pictures(audit: Assessment, criterion: str) -> np.ndarray:
    """For each group, about how many more would rule out `HIDDEN_GAP` if the groups are in truth alike."""
    needed, contrasts = np.zeros(len(audit.counts)), audit.contrasts(criterion)
    if audit.chance(criterion).exceeded or not audit.gap_limit(criterion) > HIDDEN_GAP:
        return needed.astype(int)
    for contrast in contrasts:
        if contrast.rate == "false_positive_rate" and audit.every_class:
            continue  # The other classes' pictures serve it.
        # In one rate's standard errors: the widest difference by luck, and its interval's reach.
        among = len(contrast.codes) * math.sqrt(len(contrasts))
        reach = 2 * ndtri((among - 0.375) / (among + 0.25)) + Z * math.sqrt(2)
        rate = (contrast.hits.sum() + 2) / (contrast.n.sum() + 4)
        enough = rate * (1 - rate) * (reach / HIDDEN_GAP) ** 2 + Z**2 / HIDDEN_GAP
        needed[contrast.codes] += (enough * contrast.effect - contrast.n).clip(0)
    return np.ceil(needed).astype(int)
