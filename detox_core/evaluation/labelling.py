"""Which pictures to label next, and how well the rest can be guessed."""

from collections.abc import Collection

import numpy as np

from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.few_labels import FEWEST, UNKNOWN, Guesser
from detox_core.metrics.intervals import UNDEFINED, Estimate


class Queues:
    """`given` has a value's number, or UNKNOWN, for each row in `learning`. `seen` rows are passed over."""

    unknown, fewest = UNKNOWN, FEWEST

    def __init__(self, evaluator: Evaluator) -> None:
        samples, model, self._seed = evaluator.samples, evaluator.model, evaluator.spec.seed
        self.learning = rows = np.flatnonzero(np.isin(samples.splits, ("fit", "tune")))
        self.test = np.random.default_rng(self._seed).permutation(samples.rows("test"))
        self._units = evaluator.units(rows)
        self._guesser = (
            Guesser.of(model.store, rows, samples.labels[rows], self._seed) if model and len(rows) else None
        )

    @property
    def can_guess(self) -> bool:
        return self._guesser is not None

    def to_learn_from(self, given: np.ndarray, seen: Collection[int]) -> list[int]:
        shuffled = np.random.default_rng(self._seed).permutation(len(given))
        order = self._guesser.most_useful(given) if self._guesser else shuffled
        return [row for row in self.learning[order].tolist() if row not in seen]

    def to_test_with(self, seen: Collection[int]) -> list[int]:
        """One fixed random order, so that wherever the user stops, the labelled ones are a fair sample."""
        return [row for row in self.test.tolist() if row not in seen]

    def accuracy(self, given: np.ndarray) -> Estimate:
        return self._guesser.accuracy(given, self._units) if self._guesser else UNDEFINED
