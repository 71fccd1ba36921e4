"""Guess the groups that nobody gave, from a few that somebody did.

Each picture is compared with others of its own class, so that a guess does not just restate the class.
That uses its label, which is why only fit and tune rows are ever guessed.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from detox_core.data.splits import deal
from detox_core.metrics.grouping import MISSING, Grouping
from detox_core.metrics.intervals import UNDEFINED, Estimate, mean_of_rates

if TYPE_CHECKING:
    from detox_core.models.activations.store import ActivationStore

UNKNOWN = -1
FEWEST = 3  # given labels of each of two values, before anything is guessed
_MOST_TEACHERS = 2000
_MOST_LAYERS = 5
_RIDGE = 0.5
_FOLDS = 10
_MATCHING_ROUNDS = 10


def can_guess(given: np.ndarray) -> bool:
    return bool((np.bincount(given[given != UNKNOWN]) >= FEWEST).sum() >= 2)


class Guesser:
    """Ridge regression on `features` (n, d) within `classes` (n,). `given` (n,) holds numbers or UNKNOWN."""

    def __init__(self, features: np.ndarray, classes: np.ndarray, seed: int = 0) -> None:
        self._classes, self._seed = np.unique(classes, return_inverse=True)[1], seed
        self._members = [np.flatnonzero(self._classes == own) for own in range(self._classes.max() + 1)]
        centred = features.astype(np.float32)
        for members in self._members:
            centred[members] -= centred[members].mean(axis=0)
        deviation = centred.std(axis=0)
        centred /= np.maximum(deviation, max(0.05 * deviation.mean(), 1e-12)) * centred.shape[1] ** 0.5
        self._features = centred

    @classmethod
    def of(cls, store: "ActivationStore", rows: np.ndarray, classes: np.ndarray, seed: int) -> "Guesser":
        """Colours show best early in a network and shapes late, so it reads layers from first to last."""
        layers = store.outline.layers[:-1] or store.outline.layers
        places = np.unique(np.linspace(len(layers) - 1, 0, _MOST_LAYERS).round().astype(int))
        return cls(np.hstack([store.pooled(layers[place], rows) for place in places]), classes, seed)

    def leads(self, given: np.ndarray) -> np.ndarray:
        """Scores (n, values), of which the highest is the guess. No row's own score heeds that it is given.

        Regression draws every score towards the common value, and would hardly ever guess a rare one.
        So the scores are shifted until each value is guessed as often in a class as it is expected there.
        """
        known = np.flatnonzero(given != UNKNOWN)
        known = np.random.default_rng(self._seed).permutation(known)[:_MOST_TEACHERS]
        wanted, classes = np.eye(given.max() + 1)[given[known]], self._classes[known]
        taught, overall = self._features[known], wanted.mean(axis=0)
        # The second term gives each class shares of its own.
        likeness = taught @ taught.T + (classes[:, None] == classes) + _RIDGE * np.eye(len(known))
        dual = np.linalg.solve(likeness, wanted - overall)
        scores = (self._features @ (taught.T @ dual).astype(np.float32)).astype(np.float64)
        for own, members in enumerate(self._members):
            shares = (overall + dual[classes == own].sum(axis=0)).clip(0) * (overall > 0)
            scores[members] = _matched(scores[members], shares / shares.sum())
        return scores

    def guess(self, given: np.ndarray) -> np.ndarray:
        """Every row's value. Given ones stay."""
        return np.where(given == UNKNOWN, self.leads(given).argmax(axis=1), given)

    def accuracy(self, given: np.ndarray, units: np.ndarray | None = None) -> Estimate:
        """The share of given values that is guessed right when hidden, with class × value cells alike."""
        if not can_guess(given):
            return UNDEFINED
        known = np.flatnonzero(given != UNKNOWN)
        cells = np.unique(self._classes[known] * (given.max() + 1) + given[known], return_inverse=True)[1]
        shares = dict.fromkeys(map(str, range(_FOLDS)), 1.0)
        folds, right = deal(cells, shares, self._seed, None if units is None else units[known]), cells * 0
        if len(np.unique(folds)) < 2:
            return UNDEFINED
        for fold in np.unique(folds):
            hidden, rest = known[folds == fold], given.copy()
            rest[hidden] = UNKNOWN
            right[folds == fold] = self.guess(rest)[hidden] == given[hidden]
        return Estimate.of(mean_of_rates(np.bincount(cells, right), np.bincount(cells)), len(known))

    def most_useful(self, given: np.ndarray) -> np.ndarray:
        """Places to label, best first. Doubtful ones alternate with random ones, which show the shares."""
        shuffled = np.random.default_rng(self._seed).permutation(len(given))
        if not can_guess(given):
            return shuffled
        second, first = np.sort(self.leads(given), axis=1)[:, -2:].T
        doubtful = np.argsort(first - second, kind="stable")
        turns = np.column_stack([order[given[order] == UNKNOWN] for order in (doubtful, shuffled)]).ravel()
        return turns[np.sort(np.unique(turns, return_index=True)[1])]


def _matched(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`scores` (n, values) with an offset for each value, such that it wins about its share of the rows."""
    scores = np.where(shares > 0, scores, -1e9)
    if len(possible := np.flatnonzero(shares)) > 1:
        for value in np.tile(possible, 1 if len(possible) == 2 else _MATCHING_ROUNDS):
            lead = scores[:, value] - np.delete(scores, value, axis=1).max(axis=1)
            scores[:, value] -= np.quantile(lead, 1 - shares[value])
    return scores


def filled_in(grouping: Grouping, rows: np.ndarray, guesser: Guesser) -> Grouping:
    """The grouping with the blanks of `rows` guessed, one attribute at a time, from those rows alone."""
    values = grouping.values[:, grouping.codes[rows]]
    for place, own in enumerate(values):
        blank = np.array([key[place] == MISSING for key in grouping.keys])[grouping.codes[rows]]
        if blank.any() and can_guess(given := np.where(blank, UNKNOWN, own)):
            values[place] = guesser.guess(given)
    code_of = {tuple(own): code for code, own in enumerate(grouping.values.T.tolist())}
    codes = grouping.codes.copy()
    codes[rows] = [
        code_of.get(tuple(own), old) for own, old in zip(values.T.tolist(), codes[rows], strict=True)
    ]
    return replace(grouping, codes=codes)
