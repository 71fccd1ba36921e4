"""Decision rules: the network stays as it is, and the bar for a positive answer moves."""

import numpy as np

from detox_core import jobs
from detox_core.correction import Correction, GroupKey, Settings, Thresholds
from detox_core.errors import DetoxError
from detox_core.methods.base import FEWEST_ROWS, Method, Problem
from detox_core.methods.operating_points import (
    TOLERATED_GAP,
    best_candidate,
    candidate_thresholds,
    counts_at,
    merit,
)
from detox_core.metrics.counts import rates_of, ratio, tally

_TARGETS = np.linspace(0, 1, 51)
_MISS_PENALTY = 10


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
    best, verdict = best_candidate(*merit(counts[chosen, np.arange(len(keys))], settings.criterion))
    own = thresholds[chosen[best]]
    rule = Thresholds(float(own.mean()), dict(zip(keys, own.tolist(), strict=True)))
    return Correction(thresholds=rule, notes=(*notes, *verdict))


GROUP_THRESHOLDS = Method(
    name="group-thresholds",
    title="A threshold for each group",
    kind="rule",
    description="Leaves the model alone, and sets a separate bar for a positive answer in each group, so "
    "that their rates come out alike.",
    source="Hardt, Price and Srebro, 2016",
    departures="Decisions are never random, so rates match to within 0.05 where they can, not exactly. "
    "A group that is too small or was never seen gets the mean of the other groups' thresholds.",
    fit=_fit_per_group,
    options=("criterion",),
    needs_groups=True,
    binary_only=True,
)
