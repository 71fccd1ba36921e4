"""How often each interval holds the truth. `python -m tests.metrics.test_coverage` prints a longer run."""

from collections import defaultdict
from functools import cache

import numpy as np
import pandas as pd
import pytest

from detox_core.metrics.counts import gap
from tests.metrics.builders import audit_cells, cell_counts, change_rows, grouped

pytestmark = pytest.mark.slow

SIZES = {
    "2 large": [[460, 40], [60, 440]],
    "14 × 70": [[35, 35]] * 14,
    "40 tiny": [[2, 5], [4, 1], [3, 3], [8, 6]] * 10,
}
# Accuracy on the positives of every second group, before and after. All other cells stay at 0.85.
# Last comes the share of rows whose outcome is drawn afresh.
EFFECTS = {
    "no gap": (0.85, 0.85, 0.3),
    "gap closes": (0.45, 0.85, 0.1),
    "gap narrows": (0.45, 0.55, 0.0),
    "few changes": (0.6, 0.61, 0.01),
}
RUNS = 120


@cache
def coverage(sizes, effect, runs=RUNS):
    n = np.array(SIZES[sizes])
    *levels, redrawn = EFFECTS[effect]
    old, new = rates = np.full((2, *n.shape), 0.85)
    rates[:, ::2, 1] = np.array(levels)[:, None]
    codes, labels = np.divmod(np.repeat(np.arange(n.size), n.ravel()), 2)
    grouping, random = grouped(codes), np.random.default_rng(0)
    expected = np.array([cell_counts(side * n, n) for side in rates])
    odds, parity = (
        gap(expected, grouping.counted, key, 1) for key in ("equalized_odds", "demographic_parity")
    )
    held = defaultdict(list)
    for _ in range(runs):
        first = random.random(len(codes))
        second = np.where(random.random(len(codes)) < redrawn, random.random(len(codes)), first)
        before = np.where(first < old[codes, labels], labels, 1 - labels)
        after = np.where(second < new[codes, labels], labels, 1 - labels)
        change = change_rows(labels, before, after, grouping)
        if not change.changed:  # reported as exactly zero, which describes these rows and is no inference
            continue
        audit = change.before
        figures = {
            "accuracy": (audit.accuracy, (old * n).sum() / n.sum()),
            "balanced": (audit.balanced_accuracy, ((old * n).sum(axis=0) / n.sum(axis=0)).mean()),
            "mean cell": (audit.mean_cell_accuracy, old.mean()),
            "worst cell": (audit.worst_cell_accuracy, old.min()),
            "odds gap": (audit.gap("equalized_odds"), odds[0]),
            "parity gap": (audit.gap("demographic_parity"), parity[0]),
            "accuracy change": (change.accuracy_change, (new - old).mean()),
            "odds change": (change.gap_change("equalized_odds"), odds[1] - odds[0]),
        }
        for name, (figure, truth) in figures.items():
            held[name].append(figure.low - 1e-9 <= truth <= figure.high + 1e-9)
        cell = change.cell_columns
        held["cell change"].append(cell["change_low"][1] <= (new - old)[0, 1] <= cell["change_high"][1])
        resampled = random.binomial(n, audit.cells[0] / n, (100, *n.shape)) / n
        low, high = np.quantile(np.ptp(resampled, axis=1).max(axis=1), [0.025, 0.975])
        held["naive gap"].append(low <= odds[0] + 1e-9 and odds[0] <= high)
    return {name: np.mean(hits) for name, hits in held.items()}


@pytest.mark.parametrize("effect", EFFECTS)
@pytest.mark.parametrize("sizes", SIZES)
def test_intervals_hold_the_truth(sizes, effect):
    floor = 0.95 - 3 * np.sqrt(0.95 * 0.05 / RUNS)
    found = coverage(sizes, effect)
    assert {name: share for name, share in found.items() if share < floor and name != "naive gap"} == {}


@pytest.mark.parametrize("sizes", SIZES)
def test_the_control_a_percentile_bootstrap_of_the_gap_fails(sizes):
    assert coverage(sizes, "no gap")["naive gap"] < 0.5


def test_intervals_are_not_merely_wide():
    audit = audit_cells([[900, 900], [900, 500]], 1000)
    gap_found, mean = audit.gap("equal_opportunity"), audit.mean_cell_accuracy
    assert gap_found.high - gap_found.low == pytest.approx(2 * 1.96 * np.sqrt(0.34 / 1000), rel=0.05)
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * np.sqrt(0.52 / 1000) / 4, rel=0.15)


if __name__ == "__main__":
    rows = {(sizes, effect): coverage(sizes, effect, 1000) for sizes in SIZES for effect in EFFECTS}
    print(pd.DataFrame(rows).T.to_string())
