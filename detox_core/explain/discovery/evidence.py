"""Whether a model treats a slice otherwise than the rest of each class, and whether that is news."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.discovery.clusters import agreement
from detox_core.metrics.decisions import margins

_SCORE_BANDS = 8


@dataclass(frozen=True, eq=False)
class Answers:
    """Some rows' labels, and what the model made of them. A slice is a mask over these rows."""

    rows: np.ndarray
    labels: np.ndarray
    predictions: np.ndarray
    logits: np.ndarray
    units: np.ndarray | None = None

    @classmethod
    def of(cls, evaluator: Evaluator, rows: np.ndarray) -> "Answers":
        labels, logits = evaluator.samples.labels[rows], evaluator.logits(rows)
        if evaluator.samples.hard_predictions:  # Their logits' sizes are made up.
            logits = np.eye(logits.shape[1])[evaluator.predictions(rows)]
        return cls(rows, labels, evaluator.predictions(rows), logits, evaluator.units(rows))

    @cached_property
    def lead(self) -> np.ndarray:
        """How far the true class's logit is ahead of the best other."""
        own = np.arange(self.logits.shape[1]) == self.labels[:, None]
        return np.asarray(self.logits[own] - np.where(own, -np.inf, self.logits).max(axis=1))

    @cached_property
    def trouble(self) -> np.ndarray:
        """Each row's place in its class, from 0 for the surest right answer to 1 for the surest wrong one."""
        return pd.Series(-self.lead).groupby(self.labels).rank(pct=True).to_numpy()

    def _beyond(self, values: np.ndarray, known: list[np.ndarray]) -> np.ndarray:
        """What the `known` slices do not explain of each column, within each class."""
        left, design = values.astype(np.float32), np.column_stack([np.ones(len(values)), *known])
        for label in np.unique(self.labels):
            own = self.labels == label
            left[own] = _residuals(left[own], design[own])
        return left

    def patterns(self, slices: np.ndarray, known: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """For (rows, slices): the extra trouble inside, (classes, slices), and the evidence for it.

        Classes are drawn towards their common shift, as far as they differ by no more than chance.
        """
        inside, trouble = self._beyond(slices, known), self._beyond(self.trouble, known)
        member = (self.labels == np.arange(self.logits.shape[1])[:, None]).astype(np.float32)
        spread = (member @ trouble**2 / np.maximum(member.sum(axis=1) - 1 - len(known), 1))[:, None] + 1e-9
        sums, weights = (member * trouble) @ inside / spread, member @ inside**2 / spread
        present = (member @ inside**2) > 0.5
        sums, weights = sums * present, np.where(present, weights, 1e-9)
        common = sums.sum(axis=0) / weights.sum(axis=0)
        apart = (sums / weights - common) * present
        unlike, freedom = (weights * apart**2).sum(axis=0), np.maximum(present.sum(axis=0) - 1, 0)
        kept = np.clip(1 - freedom / np.maximum(unlike, 1e-9), 0, 1)
        return common + kept * apart, common**2 * weights.sum(axis=0) + kept**2 * unlike

    def shift(self, inside: np.ndarray, pattern: np.ndarray, known: list[np.ndarray]) -> float:
        """A z-score for trouble that follows `pattern` inside, beyond what the `known` slices explain."""
        weights = self._beyond(inside, known) * pattern[self.labels]
        return self._z(weights, self._beyond(self.trouble, known), self.labels)

    def harm(self, inside: np.ndarray, pattern: np.ndarray, known: list[np.ndarray]) -> float:
        """As `shift`, for outright mistakes, in the classes where `pattern` expects more trouble."""
        weights = self._beyond(inside, known) * pattern.clip(0)[self.labels]
        return self._z(weights, self._beyond(self.predictions != self.labels, known), self.labels)

    def favoured(self, inside: np.ndarray) -> tuple[int, float]:
        """The answer that goes most with the slice, and their correlation."""
        ties = agreement(inside, self.predictions[:, None] == np.arange(self.logits.shape[1]))
        return int(ties.argmax()), float(ties.max())

    def _bands(self, answer: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's place by the score for `answer`, from 0 to 1, and its band of like scores."""
        place = pd.Series(margins(self.logits, answer)).rank(pct=True).to_numpy()
        bands = np.minimum(place * _SCORE_BANDS, _SCORE_BANDS - 1).astype(int)
        return place, np.unique(2 * bands + (self.predictions == answer), return_inverse=True)[1]

    def follows_score(self, inside: np.ndarray, answer: int) -> float:
        """The correlation ratio of a slice with the score, which also sees a band in the middle."""
        bands = self._bands(answer)[1]
        return float((np.bincount(bands, inside) / np.bincount(bands))[bands].std() / max(inside.std(), 1e-9))

    def overtrust(self, inside: np.ndarray, answer: int, known: list[np.ndarray]) -> float:
        """A z-score for `answer` being true less often inside than outside, at the same score.

        A slice that restates the model's answer tells nothing that its score does not, and so gets about 0.
        """
        place, bands = self._bands(answer)
        steps = np.eye(bands.max() + 1)[bands]
        design = np.hstack([steps * by[:, None] for by in (np.ones(len(place)), place, *known)])
        left = _residuals(np.column_stack([inside, self.labels != answer]) * 1.0, design)
        return self._z(left[:, 0], left[:, 1], bands)

    def _z(self, weights: np.ndarray, values: np.ndarray, strata: np.ndarray) -> float:
        """The larger of two variances is used: that of shuffling within strata, and that among people.

        The second counts one person's rows as one draw, and keeps a few odd rows from passing for many.
        """
        parts = weights.astype(float) * values
        sizes = np.maximum(np.bincount(strata) - 1, 1)
        shuffled = (np.bincount(strata, weights**2) * np.bincount(strata, values**2) / sizes).sum()
        draws = (
            parts if self.units is None else np.bincount(np.unique(self.units, return_inverse=True)[1], parts)
        )
        return float(parts.sum() / np.sqrt(max(shuffled, (draws**2).sum(), 1e-9)))

    def extra_errors(self, inside: np.ndarray) -> np.ndarray:
        """For each class, the mistakes inside beyond those that the rate outside would give."""
        size, wrong = self.logits.shape[1], self.predictions != self.labels
        n_in, n_out, wrong_in, wrong_out = (
            np.bincount(self.labels[rows], minlength=size)
            for rows in (inside, ~inside, inside & wrong, ~inside & wrong)
        )
        return np.where(n_out > 0, wrong_in - n_in * wrong_out / np.maximum(n_out, 1), 0.0)


def _residuals(values: np.ndarray, design: np.ndarray) -> np.ndarray:
    return np.asarray(values - design @ (np.linalg.pinv(design, rcond=1e-8) @ values))
