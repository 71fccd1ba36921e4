"""Decision rules: the network stays as it is, and the bar for a positive answer moves."""

import numpy as np

from detox_core.base import jobs
from detox_core.correction import Correction, GroupKey, Thresholds
from detox_core.errors import DetoxError
from detox_core.methods.offsets import Offsets
from detox_core.methods.operating_points import (
    TOLERATED_GAP,
    best_candidate,
    candidate_thresholds,
    counts_at,
    floor_shifts,
    merit,
)
from detox_core.methods.problem import FEWEST_ROWS, Problem
from detox_core.methods.registry import AIM, CRITERION, FLOOR, Method, Settings
from detox_core.metrics.counts import rates_of, ratio, tally
from detox_core.metrics.decisions import bar_for

_TARGETS = np.linspace(0, 1, 51)
_MISS_PENALTY = 10
_BAND_EDGES = 80
_MOST_DIVISIONS = 6
_CLOSE_CALLS = 0.5  # with more than two classes: the share of answers that reject-option may change


def _two_sided(problem: Problem) -> Problem:
    """At an operating point, the one decision is the positive class against the rest."""
    return problem if problem.found is None or problem.n_classes == 2 else problem.against_the_rest()


def _searched_whole(problem: Problem, settings: Settings) -> bool:
    """Whether one threshold between two classes is to close a gap, so that every one can be tried."""
    return problem.n_classes == 2 and settings.aim == "gap" and not settings.floor


def _offsets(problem: Problem, settings: Settings, *, by_group: bool) -> np.ndarray:
    """What to take off the logits, (groups, classes)."""
    search, codes, positive = Offsets(problem, by_group=by_group), problem.grouping.codes, problem.positive
    if settings.floor:
        offsets = search.most_accurate()
        shifts = floor_shifts(
            problem.logits - offsets[codes], problem.labels, codes, positive, settings.floor
        )
        own = [shifts.get(code, shifts[-1]) for code in range(len(offsets))]
        offsets[:, positive] -= own if by_group else max(shifts.values())
        return offsets
    offsets = search.closing(settings.criterion) if settings.aim == "gap" else search.raising_the_worst()
    if problem.found is not None:
        left, wanted = problem.margins - _bars(offsets, problem)[codes], problem.labels == positive
        offsets[:, positive] += bar_for(left[wanted], problem.found, left[~wanted])
    return offsets


def _bars(offsets: np.ndarray, problem: Problem) -> np.ndarray:
    """With two classes, each group's offsets come to one threshold."""
    return (
        offsets[:, problem.positive] - offsets[:, 1 - problem.positive] if problem.n_classes == 2 else offsets
    )


def _rule(offsets: np.ndarray, problem: Problem, *, by_group: bool) -> Correction:
    bars, grouping = _bars(offsets, problem), problem.grouping
    # A group without rows still has a threshold, if some row has each of its attributes' values.
    known = np.all([np.isin(own, own[grouping.codes]) for own in grouping.values], axis=0)
    own = {grouping.keys[code]: bars[code].tolist() for code in np.flatnonzero(known & by_group)}
    return Correction(thresholds=Thresholds(bars[np.unique(grouping.codes)].mean(axis=0).tolist(), own))


def _large_groups(problem: Problem) -> tuple[Problem, list[GroupKey], tuple[str, ...]]:
    """The problem without groups too small for a threshold of their own, and the keys of the rest."""
    groups = problem.groups
    large = np.bincount(groups)[groups] >= 2 * FEWEST_ROWS
    kept = problem.take(np.flatnonzero(large))
    if len(np.unique(kept.grouping.codes)) < 2:
        raise DetoxError(
            f"Fewer than two groups have the {2 * FEWEST_ROWS} pictures needed to set a threshold. "
            "Choose fewer or broader groups, or use more pictures."
        )
    first_rows = np.unique(kept.groups, return_index=True)[1]
    keys = [problem.grouping.keys[code] for code in kept.grouping.codes[first_rows]]
    note = f"{len(np.unique(groups[~large]))} groups have too few pictures for a threshold of their own."
    return kept, keys, () if large.all() else (note,)


def _fit_per_group(whole: Problem, layer: str, settings: Settings) -> Correction:
    whole = _two_sided(whole)
    if not _searched_whole(whole, settings) or len(whole.grouping.columns) > 1:
        return _rule(_offsets(whole, settings, by_group=True), whole, by_group=True)
    problem, keys, notes = _large_groups(whole)
    thresholds = candidate_thresholds(problem.margins)
    counts = counts_at(thresholds, problem.margins, problem)
    own_accuracy = merit(counts[:, :, None], settings.criterion)[0]
    # For each rate: how far each (threshold, group) lies outside the band around each common target.
    misses = [
        np.nan_to_num(
            np.abs(ratio(*tally(counts, rate, 1)) - _TARGETS[:, None, None]) - TOLERATED_GAP / 2
        ).clip(0)
        for rate in rates_of(settings.criterion)
    ]
    second = misses[1] if len(misses) > 1 else np.zeros((1, 1, 1))
    choices = []
    for done, first in enumerate(misses[0]):
        jobs.report("Searching thresholds", done, len(_TARGETS))
        choices.append((own_accuracy - _MISS_PENALTY * (first + second)).argmax(axis=1))
    chosen = np.unique(np.concatenate(choices), axis=0)
    best, verdict = best_candidate(
        *merit(counts[chosen, np.arange(len(keys))], settings.criterion, problem.found)
    )
    own = thresholds[chosen[best]]
    rule = Thresholds(float(own.mean()), dict(zip(keys, own.tolist(), strict=True)))
    return Correction(thresholds=rule, notes=(*notes, *verdict))


def _fit_common(problem: Problem, layer: str, settings: Settings) -> Correction:
    problem = _two_sided(problem)
    if not _searched_whole(problem, settings):
        return _rule(_offsets(problem, settings, by_group=False), problem, by_group=False)
    thresholds = candidate_thresholds(problem.margins)
    counts = counts_at(thresholds, problem.margins, problem)
    best, verdict = best_candidate(*merit(counts, settings.criterion, problem.found))
    return Correction(thresholds=Thresholds(float(thresholds[best])), notes=verdict)


def _ranks_by_favour(counts: np.ndarray, criterion: str) -> np.ndarray:
    """Each group's rank, from 0 for the one that least readily gets a positive answer."""
    rates = rates_of("equalized_odds" if criterion == "accuracy" else criterion)
    by_rate = np.ma.masked_invalid([ratio(*tally(counts, rate, 1)).mean(axis=0) for rate in rates])
    # Centred, so that a group that lacks a class is judged by the other class alone.
    favour = (by_rate - by_rate.mean(axis=1, keepdims=True)).mean(axis=0).filled(0)
    return np.argsort(np.argsort(favour, kind="stable"))


def _fit_band(whole: Problem, layer: str, settings: Settings) -> Correction:
    whole = _two_sided(whole)
    if whole.n_classes > 2:
        offsets = _offsets(whole, settings, by_group=True)
        band = np.quantile(np.diff(np.sort(whole.logits)[:, -2:]), _CLOSE_CALLS)
        return _rule(offsets.clip(-band / 2, band / 2), whole, by_group=True)
    problem, keys, notes = _large_groups(whole)
    edges = np.sort(candidate_thresholds(problem.margins, _BAND_EDGES))
    counts = counts_at(edges, problem.margins, problem)
    ranks, bands = _ranks_by_favour(counts, settings.criterion), np.stack(np.triu_indices(len(edges)), axis=1)
    divisions = np.unique(np.linspace(1, len(keys) - 1, _MOST_DIVISIONS).round())
    # Groups ranked below a division get the band's lower edge as their threshold, and the rest its upper.
    choices = [bands[:, (ranks >= division).astype(int)] for division in divisions]
    merits = []
    for done, choice in enumerate(choices):
        jobs.report("Searching thresholds", done, len(choices))
        merits.append(merit(counts[choice, np.arange(len(keys))], settings.criterion, problem.found))
    best, verdict = best_candidate(*np.concatenate(merits, axis=1))
    own = edges[np.concatenate(choices)[best]]
    rule = Thresholds(float(own.min() + own.max()) / 2, dict(zip(keys, own.tolist(), strict=True)))
    return Correction(thresholds=rule, notes=(*notes, *verdict))


THRESHOLD = Method(
    name="threshold",
    title="One new threshold for everyone",
    kind="rule",
    description="Leaves the model alone, and moves the bar for a positive answer, the same for everyone. "
    "A baseline: it shows how much of the gap is only a badly placed bar.",
    source="The naive threshold baseline of DetoxAI: Stępka et al., 2025",
    departures="It seeks the best group-balanced accuracy with a gap under 0.05, or else the best "
    "trade-off. The smallest gap alone would go to a bar that gives everyone the same answer. "
    "With more than two classes, each class gets an offset.",
    fit=_fit_common,
    options=(CRITERION, AIM, FLOOR),
)


GROUP_THRESHOLDS = Method(
    name="group-thresholds",
    title="A threshold for each group",
    kind="rule",
    description="Leaves the model alone, and sets a separate bar for a positive answer in each group, so "
    "that their rates come out alike.",
    source="Hardt, Price and Srebro, 2016",
    departures="On scores, decisions are never random, so rates match to within 0.05 where they can, not "
    "exactly. On predicted classes, a random share of each group's answers is flipped, one way only. "
    "A group that is too small or was never seen gets the mean of the other groups' thresholds. An "
    "intersection gets its attributes' thresholds, and as much of its own as its size supports. With more "
    "than two classes, each class gets an offset.",
    fit=_fit_per_group,
    needs_scores=False,
    options=(CRITERION, AIM, FLOOR),
    needs_groups=True,
)


REJECT_OPTION = Method(
    name="reject-option",
    title="Settle close calls by group",
    kind="rule",
    description="Leaves the model and its confident answers alone. Close calls become positive in the "
    "groups that get too few positive answers, and negative in the others.",
    source="Reject-option classification: Kamiran, Karim and Zhang, 2012",
    departures="The data decide which groups are on which side, and the band's edges are searched over the "
    "ranks of the scores. A group that is too small or was never seen gets the middle of the band. "
    "With more than two classes, it is group-thresholds, limited to the closer half of the answers.",
    fit=_fit_band,
    options=(CRITERION,),
    needs_groups=True,
)
