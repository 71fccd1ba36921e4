"""Linear classifiers on standardised features, returned as weights for the raw ones."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from threadpoolctl import ThreadpoolController

from detox_core.base import jobs

Linear = tuple[np.ndarray, np.ndarray]
_fitting = threading.RLock()
_pools = ThreadpoolController()


@contextmanager
def solver() -> Iterator[None]:
    """One fit at a time, on one thread.

    liblinear shares a random generator between threads, and problems this small run several times
    slower when BLAS spreads them over cores. BLAS has one limit for the whole process: the lock makes
    sure that it is put back, and other threads lose only speed meanwhile.
    """
    with jobs.holding(_fitting), _pools.limit(limits=1), jobs.hushing(ConvergenceWarning):
        yield


def balancing_weights(cells: np.ndarray) -> np.ndarray:
    """Row weights with mean 1 that give every cell the same total."""
    _, index, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    return len(cells) / (len(sizes) * sizes[index])


def cell_weights(cells: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Row weights with mean 1 that balance the classes, and the cells within each class."""
    weights = balancing_weights(cells)
    weights /= np.bincount(labels, weights)[labels]
    return weights / weights.mean()


class Scaler:
    """Standardises features, and folds that step into a classifier fitted on the result."""

    def __init__(self, features: np.ndarray) -> None:
        self.mean = features.mean(axis=0, dtype=np.float64)
        deviation = features.std(axis=0, dtype=np.float64)
        # A feature that hardly ever fires would otherwise be blown up on the one picture where it does.
        self.deviation = np.maximum(deviation, max(0.05 * deviation.mean(), 1e-12))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.deviation

    def fold(self, weight: np.ndarray, bias: np.ndarray) -> Linear:
        raw = weight / self.deviation
        return raw, bias - raw @ self.mean


def per_class(weight: np.ndarray, bias: np.ndarray) -> Linear:
    """One row per class, where a binary classifier has a single margin."""
    if len(weight) > 1:
        return weight, bias
    return np.concatenate([-weight, weight]) / 2, np.concatenate([-bias, bias]) / 2


def logistic(features: np.ndarray, labels: np.ndarray, weights: np.ndarray, c: float) -> Linear:
    """L2 logistic regression: weight (classes, d) and bias (classes,). A small `c` regularises more."""
    with solver():
        fitted = LogisticRegression(C=c, max_iter=200).fit(features, labels, sample_weight=weights)
    return per_class(fitted.coef_, fitted.intercept_)


def cross_validated_logistic(features: np.ndarray, labels: np.ndarray, *, seed: int) -> Linear:
    """Class-balanced logistic regression with the regularisation that predicts held-out folds best.

    It has a row for each class among the labels.
    """
    scaler = Scaler(features)
    scaled, weights = scaler(features), balancing_weights(labels)
    sizes = np.bincount(labels)
    folds = StratifiedKFold(min(3, sizes[sizes > 1].min()), shuffle=True, random_state=seed % 2**32)
    # A class's only picture cannot be held out.
    rows = np.flatnonzero(sizes[labels] > 1)
    known, numbers = np.unique(labels[rows], return_inverse=True)

    def held_out_loss(c: float) -> float:
        logits = np.empty((len(rows), len(known)))
        for inside, outside in folds.split(rows, numbers):
            weight, bias = logistic(scaled[rows[inside]], numbers[inside], weights[rows[inside]], c)
            logits[outside] = scaled[rows[outside]] @ weight.T + bias
        return log_loss(numbers, softmax(logits, axis=1), sample_weight=weights[rows])

    best = min((0.001, 0.003, 0.01, 0.03, 0.1, 1.0), key=held_out_loss)
    return scaler.fold(*logistic(scaled, labels, weights, best))
