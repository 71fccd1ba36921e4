"""Sets of pictures that stand apart in a network's activations. No label and no answer has a say."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from sklearn.decomposition import FastICA

from detox_core.base import jobs
from detox_core.models.linear import Scaler, solver

_COMPONENTS, _MOST_DIMENSIONS, _ROWS_A_DIMENSION = 32, 256, 6
_ROUNDS, _TIP = 10, 0.08
STEP = "Looking for kinds of picture"
_NEAR = 0.2  # of the distance between the two sides' medians
SMALLEST_SHARE = 0.02


@dataclass(frozen=True)
class Space:
    """Whitened features of some rows, `points`. Any other row's are `features @ weight + bias`."""

    points: np.ndarray
    weight: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Space":
        scaler = Scaler(features)
        scaled = scaler(features).astype(np.float32)
        wide = scaled.shape[1] > len(scaled)
        variances, axes = np.linalg.eigh((scaled @ scaled.T if wide else scaled.T @ scaled) / len(scaled))
        kept = np.flatnonzero(variances > 1e-5 * max(variances[-1], 1e-6))[::-1]
        kept = kept[: min(_MOST_DIMENSIONS, max(len(scaled) // _ROWS_A_DIMENSION, 1))]
        axes = scaled.T @ axes[:, kept] / np.sqrt(variances[kept] * len(scaled)) if wide else axes[:, kept]
        weight = axes / np.sqrt(variances[kept])
        raw, bias = scaler.fold(weight.T, np.zeros(len(kept)))
        return cls(scaled @ weight, raw.T, bias)

    def seeds(self, seed: int) -> np.ndarray:
        """Each row's independent components, (rows, components). A mark is one such: on or off."""
        leading = self.points[:, :_COMPONENTS].astype(float)
        if leading.shape[1] < 2:
            return leading
        with solver():
            return FastICA(whiten=False, max_iter=60, tol=1e-2, random_state=seed).fit_transform(leading)

    def _fitted(self, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each column of `inside`, the rows' scores and the direction that least squares gives.

        Each row is scored as if left out of the fit, so that no cut can prop itself up.
        """
        jobs.report(STEP, 0, 1)
        points, n = self.points, len(self.points)
        leverage = np.minimum((1 + (points**2).sum(axis=1, keepdims=True)) / n, 0.9)
        directions = points.T @ inside.astype(np.float32) / n
        scores = (points @ directions + inside.mean(axis=0) - leverage * inside) / (1 - leverage)
        return scores.astype(np.float32), directions

    def tips(self, scores: np.ndarray) -> np.ndarray:
        """Scores for what the highest few have in common: a small kind may hide inside a larger one."""
        for _ in range(_ROUNDS):
            scores = self._fitted(scores > np.quantile(scores, 1 - _TIP, axis=0))[0]
        return scores

    def settle(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cut each column of `scores` in two, fit a direction to that cut, and repeat.

        Returns the rows' scores, which are above 0 on the smaller side, and the weight and bias that
        score other rows.
        """
        for _ in range(_ROUNDS):
            inside = scores > best_cuts(scores)
            inside ^= inside.mean(axis=0) > 0.5
            scores, directions = self._fitted(inside)
        cuts, share = best_cuts(scores), inside.mean(axis=0)
        return scores - cuts, self.weight @ directions, self.bias @ directions + share - cuts


def best_cuts(scores: np.ndarray) -> np.ndarray:
    """For each column, the cut that leaves the least variance within its two sides (Otsu's)."""
    ordered, n = np.sort(scores, axis=0), len(scores)
    below = np.arange(1, n)[:, None]
    between = np.cumsum(ordered - ordered.mean(axis=0), axis=0)[:-1] ** 2 / (below * (n - below))
    between[(np.minimum(below, n - below) < SMALLEST_SHARE * n)[:, 0]] = 0
    at, columns = between.argmax(axis=0), np.arange(scores.shape[1])
    cuts: np.ndarray = (ordered[at, columns] + ordered[at + 1, columns]) / 2
    return cuts


def crowding(scores: np.ndarray) -> float:
    """Rows near the cut at 0, for each row near the middle of the sparser side.

    About 1 or more where a continuum was cut, and near 0 where the two sides are different kinds.
    """
    sides = scores[scores <= 0], scores[scores > 0]
    if not all(map(len, sides)):
        return np.inf
    low, high = (float(np.median(side)) for side in sides)
    near = [int((np.abs(scores - place) <= _NEAR * (high - low)).sum()) for place in (0, low, high)]
    return (near[0] + 2) / (min(near[1:]) + 1)


def agreement(inside: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The correlation of a mask with each column of `others`; 0 where either never varies."""
    share, shares = inside.mean(), others.mean(axis=0)
    spread = np.sqrt(np.maximum(share * (1 - share) * shares * (1 - shares), 1e-12))
    return np.asarray((others[inside].sum(axis=0) / len(inside) - share * shares) / spread)


def kinds(layers: list[np.ndarray], seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `Space.settle`, for the layers' features side by side: first in each layer, then in all at once."""
    spaces, settled = [], []
    for number, features in enumerate(layers):
        with jobs.part(STEP, number, len(layers) + 2):
            spaces.append(space := Space.of(features))
            settled.append(space.settle(space.seeds(seed)))
    scores, biases = (np.hstack([own[part] for own in settled]) for part in (0, 2))
    with jobs.part(STEP, len(layers), len(layers) + 2):
        joint = Space.of(np.hstack([space.points for space in spaces]))
        whole = joint.settle(np.hstack([scores, joint.seeds(seed)]))
    with jobs.part(STEP, len(layers) + 1, len(layers) + 2):
        tips = joint.settle(joint.tips(whole[0]))
    more, weight, bias = (np.hstack(pair) for pair in zip(whole, tips, strict=True))
    whitening, centring = block_diag(*(s.weight for s in spaces)), np.hstack([s.bias for s in spaces])
    return (
        np.hstack([scores, more]),
        np.hstack([block_diag(*(own[1] for own in settled)), whitening @ weight]),
        np.hstack([biases, centring @ weight + bias]),
    )
