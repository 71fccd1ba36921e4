"""From class logits to scores and predicted classes."""

from collections.abc import Sequence

import numpy as np


def margins(logits: np.ndarray, positive: int) -> np.ndarray:
    """Log-odds of the positive class against the rest: (..., classes) -> (...)."""
    return logits[..., positive] - np.logaddexp.reduce(np.delete(logits, positive, axis=-1), axis=-1)


def scores(logits: np.ndarray, positive: int) -> np.ndarray:
    """The positive class's probability."""
    return np.exp(-np.logaddexp(0, -margins(logits, positive)))


def decide(logits: np.ndarray, positive: int) -> np.ndarray:
    """Predicted class numbers. With two classes, a tie is not positive."""
    if logits.shape[-1] > 2:
        return logits.argmax(axis=-1)
    return np.where(logits[..., positive] > logits[..., 1 - positive], positive, 1 - positive)


def leads(logits: np.ndarray, classes: np.ndarray | int) -> np.ndarray:
    """How far each row's logit of a class lies above the best other: (rows, classes) -> (rows,)."""
    own = np.arange(logits.shape[1]) == np.reshape(classes, (-1, 1))
    return np.where(own, logits, -np.inf).max(axis=1) - np.where(own, -np.inf, logits).max(axis=1)


def barred(logits: np.ndarray, positive: int, bar: float | None) -> np.ndarray:
    """Logits that predict the positive class where its log-odds exceed `bar`, and else the best other."""
    if bar is None:
        return logits
    shifted = logits.copy()
    shifted[:, positive] = np.delete(logits, positive, axis=1).max(axis=1) + (margins(logits, positive) - bar)
    if logits.shape[1] > 2:  # A tie is not positive here either.
        shifted[margins(logits, positive) == bar, positive] -= 1e-9
    return shifted


def bar_for(positives: np.ndarray, sensitivity: float, others: np.ndarray) -> float:
    """The highest bar that this share of the `positives` margins exceed, midway to the next margin below."""
    last = np.sort(positives)[::-1][max(int(np.ceil(sensitivity * len(positives) - 1e-9)), 1) - 1]
    below = np.concatenate([positives, others])
    below = below[below < last]
    return float((last + below.max()) / 2 if below.size else last - 1e-6 * max(abs(last), 1))


def score_columns(
    logits: np.ndarray, classes: Sequence[str], positive: int, scale: str
) -> dict[str, np.ndarray]:
    """The positive class's `score`, and with more than two classes a `probability_NAME` for each."""
    columns = {"score": margins(logits, positive) if scale == "other" else scores(logits, positive)}
    if len(classes) > 2:
        raised = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        columns |= {f"probability_{name}": column for name, column in zip(classes, raised.T, strict=True)}
    return columns
