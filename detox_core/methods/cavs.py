"""The ways to estimate a group direction (concept activation vector), for the ClArC family."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from detox_core.base import jobs
from detox_core.data.splits import deal
from detox_core.methods.directions import centred_within, group_offsets, signal_directions, usable_rows
from detox_core.methods.problem import Problem
from detox_core.methods.registry import Settings

_REGULARISATIONS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_FOLDS = dict.fromkeys("abc", 1 / 3)


@dataclass(frozen=True, eq=False)
class Concept:
    """Orthonormal `directions` (r, d), the mean (d,), and each group's offset from it along them (g, r)."""

    directions: np.ndarray
    centre: np.ndarray
    offsets: np.ndarray
    notes: tuple[str, ...]

    @property
    def extent(self) -> str:
        count = len(self.directions)
        return f"Of this layer's {len(self.centre):,} directions, {count} {'is' if count == 1 else 'are'}"


def find_concept(problem: Problem, layer: str, settings: Settings) -> Concept:
    everyone, strata = problem.features(layer), problem.labels * settings.within_class
    usable, notes = usable_rows(problem.groups, strata, problem.values)
    features, groups, strata = everyone[usable], problem.groups[usable], strata[usable]
    directions = signal_directions(features, groups, strata, problem.random(), problem.values)
    if settings.cav != "signal" and len(directions):
        found = classifier_directions(settings.cav, features, groups, strata, problem.seed)
        directions = found[: len(directions)]
    offsets = np.zeros((1, 0))
    if len(directions):
        offsets = group_offsets(features @ directions.T, groups, strata, problem.values)
    return Concept(directions, everyone.mean(axis=0), offsets, notes)


def _classifier(kind: str, c: float) -> Any:
    from sklearn.linear_model import LogisticRegression, RidgeClassifier
    from sklearn.svm import LinearSVC

    if kind == "svm":
        return LinearSVC(C=c, dual=False, tol=1e-3)
    return LogisticRegression(C=c) if kind == "logistic" else RidgeClassifier(alpha=1 / c)


def classifier_directions(
    kind: str, features: np.ndarray, groups: np.ndarray, strata: np.ndarray, seed: int
) -> np.ndarray:
    """An orthonormal basis of the weights that tell each group from the rest, the strongest first."""
    from detox_core.models.linear import balancing_weights, solver

    cells = strata * (groups.max() + 1) + groups
    weights = balancing_weights(cells)
    centred = centred_within(features, strata, weights)
    # One scale for all channels: a scale for each would change the angles that the edit relies on.
    centred /= centred.std()

    def fitted(rows: np.ndarray | slice, inside: np.ndarray, c: float) -> Any:
        balanced = weights[rows] / np.bincount(inside[rows], weights[rows])[inside[rows]]
        with solver():
            return _classifier(kind, c).fit(centred[rows], inside[rows], balanced / balanced.mean())

    codes, first, sizes = np.unique(groups, return_index=True, return_counts=True)
    largest = (groups == codes[np.lexsort((first, -sizes))[0]]).astype(int)
    folds = deal(largest, _FOLDS, seed)

    def held_out_accuracy(c: float) -> float:
        jobs.report("Finding the group direction", _REGULARISATIONS.index(c), len(_REGULARISATIONS))
        right = np.empty(len(groups))
        for fold in np.unique(folds):
            out = folds == fold
            right[out] = fitted(~out, largest, c).predict(centred[out]) == largest[out]
        return sum(np.average(right[largest == side], weights=weights[largest == side]) for side in (0, 1))

    best = max(_REGULARISATIONS, key=held_out_accuracy)
    normals = []
    for done, code in enumerate(codes[1:] if len(codes) == 2 else codes):
        jobs.report("Finding each group's direction", done, len(codes))
        normal = fitted(slice(None), (groups == code).astype(int), best).coef_.ravel()
        normals.append(normal * np.sqrt((groups == code).sum()))
    return np.linalg.svd(np.array(normals), full_matrices=False)[2]
