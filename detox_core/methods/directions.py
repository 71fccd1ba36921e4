"""Directions in feature space along which the groups differ (concept activation vectors)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from detox_core.base import jobs
from detox_core.data.splits import deal
from detox_core.errors import DetoxError
from detox_core.methods.problem import FEWEST_ROWS, Problem
from detox_core.methods.registry import Settings

_SHUFFLES = 5
_INSEPARABLE = 0.05
# The rows at which half of an effect is believed: of an attribute's value, and of an intersection's own.
_VALUE_DOUBT, _OWN_DOUBT = 5.0, 100.0
_REGULARISATIONS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_FOLDS = dict.fromkeys("abc", 1 / 3)


def usable_rows(
    groups: np.ndarray, strata: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Rows that share some attribute's value with enough others to learn from, and a note on the rest.

    `values` (attributes, groups) are as in `Problem.values`, here and below.
    """
    usable = np.any([np.bincount(own)[own] >= FEWEST_ROWS for own in values[:, groups]], axis=0)
    if not any(len(np.unique(groups[usable & (strata == stratum)])) > 1 for stratum in np.unique(strata)):
        raise DetoxError(
            f"No two groups have {FEWEST_ROWS} pictures each and a class in common to learn from. "
            "Choose fewer or broader groups, or use more pictures."
        )
    note = (
        f"{len(np.unique(groups[~usable]))} groups with under {FEWEST_ROWS} pictures to learn from "
        f"({(~usable).sum()} pictures) did not shape the correction. It still applies to them."
    )
    return usable, () if usable.all() else (note,)


def centred_within(values: np.ndarray, strata: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each row minus the (weighted) mean of its stratum."""
    centred = values.astype(np.float64)
    for stratum in np.unique(strata):
        inside = strata == stratum
        centred[inside] -= np.average(
            centred[inside], axis=0, weights=None if weights is None else weights[inside]
        )
    return centred


def one_hot(codes: np.ndarray) -> np.ndarray:
    return (codes[:, None] == np.unique(codes)).astype(np.float64)


def _effects(
    features: np.ndarray, groups: np.ndarray, strata: np.ndarray, values: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each attribute, and last for the intersections: who has which value, and the values' effects.

    That is (groups, values) and (values, d), from one ridge regression within strata.
    """
    present, index = np.unique(groups, return_inverse=True)
    parts = [*(one_hot(own) for own in values[:, present]), np.eye(len(present))]
    widths = [part.shape[1] for part in parts]
    design = centred_within(np.hstack(parts)[index], strata)
    doubts = np.repeat([*[_VALUE_DOUBT] * len(values), _OWN_DOUBT], widths)
    effects = np.linalg.solve(design.T @ design + np.diag(doubts), design.T @ features)
    return list(zip(parts, np.split(effects, np.cumsum(widths)[:-1]), strict=True))


def group_offsets(
    features: np.ndarray, groups: np.ndarray, strata: np.ndarray, values: np.ndarray | None = None
) -> np.ndarray:
    """How far each group's mean lies from the others' within a stratum, averaged over strata: (groups, d).

    This is the additive fit to the cell means, which also copes with empty cells. Cells count equally,
    except that tiny ones count less. An intersection has its attributes' offsets, and as much of its own
    as its size supports.
    """
    if values is not None and len(values) > 1:
        return np.sum([has @ effect for has, effect in _effects(features, groups, strata, values)], axis=0)
    cells, index, sizes = np.unique(
        strata * (groups.max() + 1) + groups, return_inverse=True, return_counts=True
    )
    means = one_hot(index).T @ features / sizes[:, None]
    cell_strata, cell_groups = np.divmod(cells, groups.max() + 1)
    weights = np.minimum(sizes / FEWEST_ROWS, 1)
    design, response = (centred_within(part, cell_strata, weights) for part in (one_hot(cell_groups), means))
    root = np.sqrt(weights)[:, None]
    return np.linalg.lstsq(root * design, root * response, rcond=1e-9)[0]


def signal_directions(
    features: np.ndarray,
    groups: np.ndarray,
    strata: np.ndarray,
    random: np.random.Generator,
    values: np.ndarray | None = None,
) -> np.ndarray:
    """An orthonormal basis (r, d) of the differences between group means.

    With many groups most of that span is sampling noise, and erasing it would erase the label too. So
    past the first, only directions stronger than any found with shuffled groups are kept.
    """
    if values is not None and len(values) > 1:
        return _attribute_directions(features, groups, strata, random, values)
    precision = np.sqrt(np.unique(groups, return_counts=True)[1])[:, None]

    def spectrum(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        offsets = group_offsets(features, codes, strata)
        offsets -= np.average(offsets, axis=0, weights=precision[:, 0] ** 2)
        return np.linalg.svd(precision * offsets, full_matrices=False)[1:]

    strengths, directions = spectrum(groups)
    if strengths[0] <= 1e-12 * max(1.0, np.abs(features).max()):
        return directions[:0]
    if len(precision) == 2:
        return directions[:1]
    noise = max(spectrum(shuffled_within(groups, strata, random))[0][0] for _ in range(_SHUFFLES))
    return directions[: max(1, int((strengths > noise).sum()))]


def _attribute_directions(
    features: np.ndarray,
    groups: np.ndarray,
    strata: np.ndarray,
    random: np.random.Generator,
    values: np.ndarray,
) -> np.ndarray:
    """Each attribute's directions, and the intersections' own, against the noise that each has."""

    def spectra(codes: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        sizes, found = np.unique(codes, return_counts=True)[1], []
        for has, effect in _effects(features, codes, strata, values):
            centred = effect - np.average(effect, axis=0, weights=sizes @ has)
            _, strengths, axes = np.linalg.svd(np.sqrt(sizes @ has)[:, None] * centred, full_matrices=False)
            found.append((strengths, axes))
        return found

    shuffles = [spectra(shuffled_within(groups, strata, random)) for _ in range(_SHUFFLES)]
    noises = np.max([[strengths[0] for strengths, _ in shuffle] for shuffle in shuffles], axis=0)
    found = spectra(groups)
    if max(strengths[0] for strengths, _ in found) <= 1e-12 * max(1.0, np.abs(features).max()):
        return np.zeros((0, features.shape[1]))
    ratios = np.concatenate([own[0] / max(noise, 1e-9) for own, noise in zip(found, noises, strict=True)])
    strongest = np.argsort(-ratios)[: max(1, int((ratios > 1).sum()))]
    return np.linalg.qr(np.concatenate([axes for _, axes in found])[strongest].T)[0].T


def sparing(
    directions: np.ndarray, features: np.ndarray, groups: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """What reads each of the orthonormal `directions` (r, d) without reading the classes' differences.

    Several directions take in much of what tells the classes apart, which a plain projection would lose.
    """
    classes = group_offsets(features, labels, groups)
    _, strengths, axes = np.linalg.svd(classes - classes.mean(axis=0), full_matrices=False)
    axes = axes[strengths > 1e-6 * strengths[0]]
    shared = directions @ axes.T
    apart = axes - shared.T @ directions
    # Where a class differs along these directions alone, it cannot be spared.
    return directions - shared @ np.linalg.solve(apart @ apart.T + _INSEPARABLE * np.eye(len(axes)), apart)


def shuffled_within(values: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    shuffled = values.copy()
    for stratum in np.unique(strata):
        shuffled[strata == stratum] = random.permutation(values[strata == stratum])
    return shuffled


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
