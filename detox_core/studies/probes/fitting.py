"""Fitting one probe and judging it. Every class has the same prior, as in balanced accuracy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.neural_network import MLPClassifier

from detox_core.base import jobs
from detox_core.metrics.grouping import Grouping
from detox_core.metrics.intervals import mean_of_rates
from detox_core.models.linear import Scaler, solver
from detox_core.studies.probes.sampling import ProbeSettings, Sample

_HIDDEN_UNITS = 64
_MLP_COMPONENTS = 128
_MLP_STEPS = 80
_MEMORISING_GAP = 0.2


class Components:
    """Features standardised and turned onto their principal axes, by `train` alone.

    A turn changes nothing for a probe with an L2 penalty, and one decomposition then serves every
    attribute and penalty. The total variance is about 1, so that one list of penalties suits every layer.
    """

    def __init__(self, train: np.ndarray, other: np.ndarray) -> None:
        scaler = Scaler(train)
        mean, scale = scaler.mean.astype(np.float32), scaler.deviation * np.sqrt(train.shape[1])
        train, other = ((part - mean) / scale.astype(np.float32) for part in (train, other))
        wide = train.shape[1] > len(train)
        scatter, axes = np.linalg.eigh((train @ train.T if wide else train.T @ train).astype(np.float64))
        kept = np.flatnonzero(scatter > max(scatter[-1] * 1e-7, 1e-12))[::-1]
        scatter, axes = scatter[kept], axes[:, kept]
        if wide:
            self.train, self.other = axes * np.sqrt(scatter), (other @ train.T) @ (axes / np.sqrt(scatter))
        else:
            self.train, self.other = train @ axes, other @ axes
        self.variances = scatter / len(train)


Scorer = Callable[[np.ndarray], np.ndarray]


def discriminant(space: Components, labels: np.ndarray, penalty: float, seed: int = 0) -> Scorer:
    """Linear discriminant analysis with `penalty` added to the within-class covariance's diagonal."""
    sizes = np.bincount(labels)
    means = (np.eye(len(sizes))[labels].T @ space.train) / sizes[:, None]
    # Within-class covariance is the total, which is diagonal here, less that of the means (Woodbury).
    whitened = means / (space.variances + penalty)
    between = (means @ whitened.T) * sizes / len(labels)
    weight = np.linalg.solve(np.eye(len(sizes)) - between, whitened)
    bias = -(weight * means).sum(axis=1) / 2
    return lambda features: features @ weight.T + bias


def perceptron(space: Components, labels: np.ndarray, penalty: float, seed: int = 0) -> Scorer:
    """One hidden layer on the leading components."""
    variances = space.variances[:_MLP_COMPONENTS]
    if not len(variances) or not labels.any():
        return discriminant(space, labels, 1.0)
    # Half-way to white: weak directions can be learnt, and still cost more than strong ones.
    scale = np.sqrt(np.sqrt(variances) * np.sqrt(variances).mean())

    def inputs(features: np.ndarray) -> np.ndarray:
        return (features[:, : len(scale)] / scale).astype(np.float32)

    network = MLPClassifier(
        (_HIDDEN_UNITS,), solver="lbfgs", alpha=penalty, max_iter=_MLP_STEPS, random_state=seed % 2**32
    )
    with solver():
        network.fit(inputs(space.train), labels)
    return lambda features: network.predict_proba(inputs(features)) / np.bincount(labels)


# Strongest first, so that it wins a tie.
_PENALTIES = {discriminant: (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6), perceptron: (20.0, 2.0)}


class Marks(NamedTuple):
    """The last two hold each held-out person's part in a figure, so that probes can be compared in pairs."""

    truth: np.ndarray  # for each held-out row of a group that was learnt
    guesses: np.ndarray  # likewise
    units: np.ndarray  # likewise
    right: np.ndarray  # adds up to held_out
    leads: np.ndarray  # adds up to two_way, less a half


def measure(
    grouping: Grouping, space: Components, inner: list[Components], sample: Sample, settings: ProbeSettings
) -> tuple[dict[str, float], Marks]:
    """One line of the table of results, and how each held-out picture fared."""
    fit, seed = perceptron if settings.kind == "mlp" else discriminant, settings.seed
    taught, held = grouping.codes[sample.train], grouping.codes[sample.held]
    present, judged = np.unique(taught), np.isin(held, taught)

    def scored(space: Components, labels: np.ndarray, penalty: float) -> list[np.ndarray]:
        """(rows, classes) for the training rows and the others. A class never seen scores lowest."""
        seen, compact = np.unique(labels, return_inverse=True)
        scores = np.full((len(labels) + len(space.other), len(grouping.keys)), -np.inf)
        scores[:, seen] = fit(space, compact, penalty, seed)(np.concatenate([space.train, space.other]))
        return np.split(scores, [len(labels)])

    def cross_validated(penalty: float) -> float:
        right = np.empty(len(taught))
        for part, fold in zip(inner, sample.folds, strict=True):
            jobs.report("Fitting the probes", 0, 1)
            right[fold] = scored(part, taught[~fold], penalty)[1].argmax(axis=1) == taught[fold]
        return _balanced(right, taught)[0]

    tried = {penalty: cross_validated(penalty) for penalty in _PENALTIES[fit]}
    penalty = max(tried, key=tried.__getitem__)
    on_train, on_held = scored(space, taught, penalty)
    truth, scores, units = held[judged], on_held[judged], sample.held_units[judged]
    held_out, low, high = _balanced(scores.argmax(axis=1) == truth, truth, units)
    train = _balanced(on_train.argmax(axis=1) == taught, taught)[0]

    own, rivals = scores[np.arange(len(truth)), truth, None], scores[:, present]
    beaten = ((own > rivals).sum(axis=1) + ((own == rivals).sum(axis=1) - 1) / 2) / (len(present) - 1)
    two_way = zip(("two_way", "two_way_low", "two_way_high"), _balanced(beaten, truth, units), strict=True)

    random = np.random.default_rng([seed, 2])
    false_train, false_held = random.permutation(taught), random.permutation(truth)
    control = scored(space, false_train, penalty)[1][judged]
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
    weights, person = _weights(truth, units), np.unique(sample.held_units, return_inverse=True)[1]
    weights /= np.bincount(truth, weights)[truth] * len(np.unique(truth))
    right, leads = (
        np.bincount(person[judged], weights * part, person.max() + 1)
        for part in (scores.argmax(axis=1) == truth, beaten - 0.5)
    )
    return figures, Marks(truth, scores.argmax(axis=1), units, right, leads)


def _weights(labels: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Rows of one unit and class count as one observation."""
    _, cell, sizes = np.unique(np.c_[labels, units], axis=0, return_inverse=True, return_counts=True)
    return 1 / sizes[cell.ravel()]


def _balanced(right: np.ndarray, labels: np.ndarray, units: np.ndarray | None = None) -> tuple[float, ...]:
    """The mean over classes, and its interval."""
    weights = np.ones(len(labels)) if units is None else _weights(labels, units)
    limits = mean_of_rates(np.bincount(labels, right * weights), np.bincount(labels, weights))
    return tuple(map(float, limits))
