"""Fit a probe for every layer and attribute, and judge it on pictures that it has not seen."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from detox_core.base import jobs
from detox_core.errors import DetoxError
from detox_core.metrics.grouping import Grouping, group_rows
from detox_core.metrics.intervals import mean_of_rates
from detox_core.models.linear import solver
from detox_core.studies.probes.classifiers import LINEAR, NON_LINEAR, Components
from detox_core.studies.probes.findings import Probes
from detox_core.studies.probes.sampling import Sample, draw
from detox_core.studies.probes.settings import VIEWS, ProbeSettings
from detox_core.studies.probes.subject import Subject

# Fitting holds about four copies.
_MOST_MAP_BYTES = 1 << 30
_MEMORISING_GAP = 0.2


def probe(subject: Subject, settings: ProbeSettings | None = None) -> Probes:
    """Probe each of the subject's columns, and their intersection, at every layer."""
    settings = settings or ProbeSettings()
    sample, seen = draw(subject, settings), subject.viewed(settings.view)
    wanted = {subject.model.network.cut(layer).name for layer in settings.layers or subject.layers}
    layers = [layer for layer in subject.layers if layer in wanted]
    groupings, rows = _groupings(subject, sample), np.concatenate([sample.train, sample.held])
    if settings.kind == "maps":
        _require_room(subject, layers, len(rows))
    else:
        seen.pooled(layers[0], rows)
    results, guesses = [], {}
    for done, layer in enumerate(layers):
        with jobs.part("Fitting the probes", done, len(layers)):
            features = (seen.maps if settings.kind == "maps" else seen.pooled)(layer, rows)
            if not np.isfinite(features).all():
                raise DetoxError(f"The model overflows {subject.at(layer)}.", "Lower {strength}.")
            train, held = np.split(features.reshape(len(rows), -1), [len(sample.train)])
            depth = subject.layers.index(layer) / max(len(subject.layers) - 1, 1)
            with solver():
                inner = [Components(train[~fold], train[fold]) for fold in sample.folds]
                space = Components(train, held)
            for name, grouping in groupings.items():
                with solver():
                    figures, guesses[layer, name] = _measure(grouping, space, inner, sample, settings)
                results.append({"layer": layer, "depth": depth, "attribute": name} | figures)
    return Probes(subject, settings, sample, pd.DataFrame(results), groupings, guesses)


def probe_views(subject: Subject, settings: ProbeSettings | None = None) -> dict[str, Probes]:
    """The same probes on the original and each altered view, by the view's title."""
    found = {}
    for done, (view, title) in enumerate(VIEWS.items()):
        with jobs.part(f"Probing the pictures: {title.lower()}", done, len(VIEWS)):
            found[title] = probe(subject, replace(settings or ProbeSettings(), view=view))
    return found


def _groupings(subject: Subject, sample: Sample) -> dict[str, Grouping]:
    sets = [*((column,) for column in subject.columns), subject.columns]
    groupings = {" × ".join(columns): group_rows(subject.attributes, columns) for columns in sets}
    for name, grouping in groupings.items():
        if len(np.intersect1d(grouping.codes[sample.train], grouping.codes[sample.held])) < 2:
            raise DetoxError(
                f"Fewer than two values of “{name}” occur in both the training and the held-out pictures, "
                "so there is nothing to tell apart. Choose other columns, or add pictures."
            )
    return groupings


def _require_room(subject: Subject, layers: list[str], rows: int) -> None:
    widest = max(layers, key=lambda layer: math.prod(subject.map_shape(layer)))
    if rows > (most := _MOST_MAP_BYTES // (4 * math.prod(subject.map_shape(widest)))):
        raise DetoxError(
            f"The maps {subject.at(widest)} fit in memory for {most:,} pictures, and there are {rows:,}. "
            "Lower the cap per group, choose other layers, or probe the channel means."
        )


def _measure(
    grouping: Grouping, space: Components, inner: list[Components], sample: Sample, settings: ProbeSettings
) -> tuple[dict[str, float], np.ndarray]:
    classifier, seed = NON_LINEAR if settings.kind == "mlp" else LINEAR, settings.seed
    taught, held = grouping.codes[sample.train], grouping.codes[sample.held]
    n_classes, present, judged = len(grouping.keys), np.unique(taught), np.isin(held, taught)

    def cross_validated(penalty: float) -> float:
        right = np.empty(len(taught))
        for part, fold in zip(inner, sample.folds, strict=True):
            jobs.report("Fitting the probes", 0, 1)
            scores = classifier.scores(part, taught[~fold], n_classes, penalty, seed)[1]
            right[fold] = scores.argmax(axis=1) == taught[fold]
        return _balanced(right, taught)[0]

    tried = {penalty: cross_validated(penalty) for penalty in classifier.penalties}
    penalty = max(tried, key=tried.__getitem__)
    on_train, on_held = classifier.scores(space, taught, n_classes, penalty, seed)
    truth, scores, units = held[judged], on_held[judged], sample.held_units[judged]
    held_out, low, high = _balanced(scores.argmax(axis=1) == truth, truth, units)
    train = _balanced(on_train.argmax(axis=1) == taught, taught)[0]

    own, rivals = scores[np.arange(len(truth)), truth, None], scores[:, present]
    beaten = ((own > rivals).sum(axis=1) + ((own == rivals).sum(axis=1) - 1) / 2) / (len(present) - 1)
    two_way = zip(("two_way", "two_way_low", "two_way_high"), _balanced(beaten, truth, units), strict=True)

    random = np.random.default_rng([seed, 2])
    false_train, false_held = random.permutation(taught), random.permutation(truth)
    control = classifier.scores(space, false_train, n_classes, penalty, seed)[1][judged]
    chance = 1 / len(present)
    figures = {
        "held_out": held_out,
        "low": low,
        "high": high,
        "train": train,
        "shuffled": _balanced(control.argmax(axis=1) == false_held, false_held)[0],
        "chance": chance,
        **dict(two_way),
        "cross_validated": tried[penalty],
        "memorises": train - held_out > _MEMORISING_GAP and (held_out - chance) < (train - chance) / 4,
        "classes": len(present),
        "n": len(truth),
    }
    return figures, on_held.argmax(axis=1)


def _balanced(right: np.ndarray, labels: np.ndarray, units: np.ndarray | None = None) -> tuple[float, ...]:
    """The mean over classes, and its interval. Rows of one unit and class count as one observation."""
    weights = np.ones(len(labels))
    if units is not None:
        _, cell, sizes = np.unique(np.c_[labels, units], axis=0, return_inverse=True, return_counts=True)
        weights /= sizes[cell.ravel()]
    return tuple(
        map(float, mean_of_rates(np.bincount(labels, right * weights), np.bincount(labels, weights)))
    )
