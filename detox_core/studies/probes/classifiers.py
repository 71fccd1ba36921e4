"""The probes themselves. They give every class the same prior, as balanced accuracy does."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.neural_network import MLPClassifier

from detox_core.models.linear import Scaler, solver

_HIDDEN_UNITS = 64
_MLP_COMPONENTS = 128
_MLP_STEPS = 80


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


@dataclass(frozen=True)
class Classifier:
    fit: Callable[[Components, np.ndarray, float, int], Scorer]
    penalties: tuple[float, ...]  # strongest first, so that it wins a tie

    def scores(
        self, space: Components, labels: np.ndarray, n_classes: int, penalty: float, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """(rows, classes) for the training rows and the others. A class never seen scores lowest."""
        present, compact = np.unique(labels, return_inverse=True)
        scorer = self.fit(space, compact, penalty, seed)
        scores = np.full((len(labels) + len(space.other), n_classes), -np.inf)
        scores[:, present] = scorer(np.concatenate([space.train, space.other]))
        return scores[: len(labels)], scores[len(labels) :]


LINEAR = Classifier(discriminant, (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6))
NON_LINEAR = Classifier(perceptron, (20.0, 2.0))
