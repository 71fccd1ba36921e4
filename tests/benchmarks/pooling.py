"""How close estimates of small cells come to the whole table's figures, on real pictures."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.preprocessing import scale

from detox_core.data.dataset import load_pictures
from detox_core.evaluation.audit import Audit
from detox_core.metrics.grouping import group_rows
from detox_core.models.loading import open_backbone
from tests.benchmarks.bench import Row, faces_folder

ROWS, FEWEST_IN_TRUTH = 400, 20


def bands(ages, *edges):
    return pd.cut(
        ages.astype(float), [0, *edges, 200], right=False, labels=[str(edge) for edge in (0, *edges)]
    )


# Each gives a target and the attributes.
TASKS = {
    "faces": {
        "gender by race × age": lambda t: (t.gender, [t.race, bands(t.age, 26, 32, 40, 50, 60, 70)]),
        "race by gender × age": lambda t: (t.race, [t.gender, bands(t.age, 26, 32, 40, 50, 60, 70)]),
        "Indian or not by gender × age": lambda t: (
            t.race == "Indian",
            [t.gender, bands(t.age, *range(23, 84, 4))],
        ),
        "seven ages by gender × race": lambda t: (bands(t.age, 26, 32, 40, 50, 60, 70), [t.gender, t.race]),
    },
    "fitzpatrick17k": {
        "malignant by skin type × family": lambda t: (
            t.three_partition_label == "malignant",
            [t.fitzpatrick_scale, t.nine_partition_label],
        ),
        "family by skin type": lambda t: (t.nine_partition_label, [t.fitzpatrick_scale]),
        "diagnosis by three tones": lambda t: (
            t.label,
            [bands(t.fitzpatrick_scale.replace("-1", "1"), 3, 5)],
        ),
    },
}


def compared(features, target, attributes, samples):
    labels, classes = pd.factorize(target, sort=True)
    head = LogisticRegression(C=0.003, class_weight="balanced")
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    logits = cross_val_predict(head, scale(features), labels, cv=folds, method="predict_log_proba")
    columns = pd.DataFrame({str(place): column for place, column in enumerate(attributes)})
    grouping = group_rows(columns, list(columns))

    def audit(rows):
        parts = labels[rows], logits[rows].argmax(axis=1), grouping.take(rows), tuple(map(str, classes)), 1
        return Audit(*parts, logits=logits[rows])

    right, n = audit(np.arange(len(labels))).cells
    truth, found = right / n.clip(1), []
    for seed in range(100, 100 + samples):
        sample = audit(np.random.default_rng(seed).choice(len(labels), ROWS, replace=False))
        kept, (value, low, high) = sample.compared_cells & (n >= FEWEST_IN_TRUTH), sample.pooled.cells
        counted = sample.cells[0] / sample.cells[1].clip(1)
        parts = abs(counted - truth), abs(value - truth), (low <= truth) & (truth <= high)
        found.append([part[kept].mean() for part in parts])
    return np.count_nonzero(n), *np.mean(found, axis=0)


def measure(bench):
    for folder, tasks in TASKS.items():
        names, pictures, table, _ = load_pictures(str(faces_folder().with_name(folder)))
        features = open_backbone("timm/resnet18.a1_in1k", pictures, 128).store.pooled(
            "head", range(len(names))
        )
        yield from rows(features, table, tasks, bench.size(40, quick=2))


def rows(features, table, tasks, samples):
    for name, task in tasks.items():
        cells, counted, estimated, coverage = compared(features, *task(table), samples)
        ratio = estimated / counted
        yield Row(
            f"Estimates from {ROWS} rows: {name}, {cells} cells",
            f"{estimated:.3f}, coverage {coverage:.0%}",
            f"counting: {counted:.3f}",
            f"{ratio:.2f}× the error",
            "≤ 0.6×, ≥ 90%",
            bool(ratio <= 0.6 and coverage >= 0.9),
        )
