"""From class logits to scores and predicted classes."""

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


def lowered(logits: np.ndarray, positive: int, by: np.ndarray | float) -> np.ndarray:
    """Logits that predict as the given ones do under thresholds `by`."""
    shifted = logits.copy()
    shifted[:, positive] -= by
    return shifted
