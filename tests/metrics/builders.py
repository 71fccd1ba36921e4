"""Small ways to make audits and changes with known contents."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from detox_core.evaluation.audit import Audit
from detox_core.evaluation.change import Change
from detox_core.metrics.grouping import group_rows

CLASSES = ("neutral", "smiling")


def grouped(codes, groups=None):
    names = [f"g{code}" for code in range(groups or max(codes) + 1)]
    return group_rows(pd.DataFrame({"team": pd.Categorical.from_codes(codes, names, ordered=True)}), ["team"])


def audit_rows(labels, predictions, grouping, classes=CLASSES, positive=1):
    return Audit(labels, predictions, grouping, classes, positive)


def audit_counts(counts, grouping=None, classes=CLASSES, **fields):
    """From rows per (group, true class, predicted class)."""
    codes, labels, predictions = np.indices(counts.shape).reshape(3, -1).repeat(counts.ravel(), axis=1)
    grouping = grouping or grouped(np.arange(len(counts)))
    return Audit(labels, predictions, grouping.take(codes), classes, 1, **fields)


def cell_counts(correct, n):
    """From right answers and rows per (group, class)."""
    correct = np.asarray(correct)
    wrong = n - correct
    return np.stack([correct[:, 0], wrong[:, 0], wrong[:, 1], correct[:, 1]], axis=1).reshape(-1, 2, 2)


def audit_cells(correct, n, grouping=None):
    return audit_counts(cell_counts(correct, n), grouping)


def change_rows(labels, before, after, grouping, classes=CLASSES):
    return Change(*(Audit(labels, side, grouping, classes, 1) for side in (before, after)))


def change_cells(before, after, n=200):
    """From right answers per (group, class), changing as few predictions as possible."""
    codes, labels, place = np.indices((len(before), 2, n)).reshape(3, -1)
    old, new = (
        np.where(place < np.array(side)[codes, labels], labels, 1 - labels) for side in (before, after)
    )
    return change_rows(labels, old, new, grouped(codes))


def random_rows(seed, rows=600, groups=4, classes=2):
    """Labels, two sets of predictions and group codes, with accuracy that differs by group."""
    random = np.random.default_rng(seed)
    codes, labels = random.integers(groups, size=rows), random.integers(classes, size=rows)
    keep = random.random(rows) < random.uniform(0.3, 0.9, groups)[codes]
    before = np.where(keep, labels, random.integers(classes, size=rows))
    after = np.where(random.random(rows) < 0.8, before, random.integers(classes, size=rows))
    return labels, before, after, codes


def crossed(*sizes):
    """Each combination of some attributes' values, once."""
    combinations = np.indices(sizes).reshape(len(sizes), -1)
    names = [f"{name}" for name in "abcd"[: len(sizes)]]
    values = {
        name: pd.Categorical([f"{name}{'stuvwxyz_'[at]}" for at in row])
        for name, row in zip(names, combinations, strict=True)
    }
    return group_rows(pd.DataFrame(values), names)


def people(random, grouping, persons, each, *, rates=0.8, alike=0.6, both_classes=False):
    """Labels, predictions, grouping and units, for `persons` a cell with `each` pictures of every one."""
    units = np.repeat(np.arange(2 * persons * len(grouping.keys)), each)
    codes, labels = np.divmod(units // persons, 2)
    if both_classes:
        labels = np.arange(len(units)) % 2
    luck = np.sqrt(alike) * random.normal(size=units.max() + 1)[units]
    luck += np.sqrt(1 - alike) * random.normal(size=len(units))
    right = luck < ndtri(np.broadcast_to(rates, (len(grouping.keys), 2))[codes, labels])
    return labels, np.where(right, labels, 1 - labels), grouping.take(codes), units
