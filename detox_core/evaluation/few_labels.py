"""Which groups a correction learns from and is chosen by, where few rows have one, or none does.

The groups that nobody gave can be guessed from the few that somebody did. Each picture is compared with
others of its own class, so that a guess does not just restate the class. That uses its label, which is why
only fit and tune rows are ever guessed.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from detox_core.data.samples import Origin, Samples
from detox_core.data.splits import deal
from detox_core.errors import Notice
from detox_core.metrics.decisions import leads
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
_SHUFFLES, _LEVEL = 1999, 0.01
_MOST_SHUFFLED = 2000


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

    def scores(self, given: np.ndarray) -> np.ndarray:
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
        return np.where(given == UNKNOWN, self.scores(given).argmax(axis=1), given)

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
        second, first = np.sort(self.scores(given), axis=1)[:, -2:].T
        doubtful = np.argsort(first - second, kind="stable")
        turns = np.column_stack([order[given[order] == UNKNOWN] for order in (doubtful, shuffled)]).ravel()
        return turns[np.sort(np.unique(turns, return_index=True)[1])]


def _matched(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """`scores` (n, values) with an offset for each value, such that it wins about its share of the rows."""
    scores = np.where(shares > 0, scores, -1e9)
    if len(possible := np.flatnonzero(shares)) > 1:
        for value in np.tile(possible, 1 if len(possible) == 2 else _MATCHING_ROUNDS):
            scores[:, value] -= np.quantile(leads(scores, value), 1 - shares[value])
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


def _is_known(grouping: Grouping, rows: np.ndarray) -> np.ndarray:
    return grouping.counted[grouping.codes[rows]]


def lean_p_value(logits: np.ndarray, labels: np.ndarray, groups: np.ndarray, seed: int) -> float:
    """How often shuffles within classes part the groups' scores for the true class as far as they are.

    Ranks of scores tell far more than right and wrong do, so a few labels can be enough.
    """
    from scipy.special import log_softmax
    from scipy.stats import rankdata

    scores, random = log_softmax(logits, axis=1)[np.arange(len(labels)), labels], np.random.default_rng(seed)
    apart = np.zeros(1 + _SHUFFLES)
    for label in np.unique(labels):
        ranks, own = rankdata(scores[labels == label]), groups[labels == label]
        ranks, members = (ranks - ranks.mean()) / len(ranks), own[:, None] == np.unique(own)
        deals = np.vstack([ranks, random.permuted(np.tile(ranks, (_SHUFFLES, 1)), axis=1)])
        apart += ((deals @ members) ** 2 / members.sum(axis=0)).sum(axis=1)
    return float((apart >= apart[0] - 1e-12).mean())


class Guesses:
    """The guessed groups of one study. Each `given` is the study's own grouping, of all its rows."""

    def __init__(self, samples: Samples, store: "ActivationStore | None") -> None:
        self._samples, self._store = samples, store
        self._taught: dict[bool, Grouping] = {}
        self.remark = ""  # ends a verdict, once `for_choosing` has run

    @cached_property
    def everyone(self) -> Grouping:
        """One group of all rows, for a method that does not learn from groups."""
        codes = np.zeros(len(self._samples), np.int64)
        return Grouping(("pictures",), (("all pictures",),), codes, np.ones(1, bool))

    def _rows(self, *, refit: bool) -> np.ndarray:
        return np.flatnonzero(np.isin(self._samples.splits, ("fit", "tune") if refit else "fit"))

    def taught(self, given: Grouping, *, refit: bool) -> Grouping:
        """The groups to learn from. Without `refit`, the tune rows play no part in any guess."""
        samples, rows = self._samples, self._rows(refit=refit)
        if self._store is None or not samples.spec.infer_groups or _is_known(given, rows).all():
            return given
        if refit not in self._taught:
            guesser = Guesser.of(self._store, rows, samples.labels[rows], samples.spec.seed)
            self._taught[refit] = filled_in(given, rows, guesser)
        return self._taught[refit]

    def for_choosing(self, given: Grouping, logits: Callable[[np.ndarray], np.ndarray]) -> Grouping | None:
        """The groups to choose by, unless those are the given ones.

        Guesses come from the features that the model reads, so its scores can differ by guessed group even
        where it is fair. They are trusted only to measure a lean that the given groups show.
        """
        if (taught := self.taught(given, refit=True)) is given:
            return None
        least = min(self._lean(given.coarser([name]), logits) for name in given.columns)
        if least * len(given.columns) > _LEVEL:
            self.remark = " The given groups show no lean in the scores, so no guessed group had a say."
            return None
        self.remark = " These figures rest on guessed groups. Check them on test pictures with given groups."
        return taught

    def _lean(self, given: Grouping, logits: Callable[[np.ndarray], np.ndarray]) -> float:
        samples, rows = self._samples, self._rows(refit=True)
        rows = np.random.default_rng(samples.spec.seed).permutation(rows[_is_known(given, rows)])
        if samples.units is not None:
            rows = rows[np.sort(np.unique(samples.units[rows], return_index=True)[1])]
        if not len(rows := rows[:_MOST_SHUFFLED]):
            return 1.0
        return lean_p_value(logits(rows), samples.labels[rows], given.codes[rows], samples.spec.seed)

    def learning_notes(self, given: Grouping, *, refit: bool) -> list[Notice]:
        """What a correction did with the rows that have no group."""
        rows, notes = self._rows(refit=refit), []
        known, used = (int(_is_known(each, rows).sum()) for each in (given, self.taught(given, refit=refit)))
        if used > known:
            text = f"It learnt from {known:,} pictures with a given group, and {used - known:,} with a guess."
            notes.append(Notice("learnt-from-guesses", text))
        if unused := len(rows) - used:
            text = f"{unused:,} pictures whose group is missing were not learnt from."
            can_help = unused > known and self._store is not None and not self._samples.spec.infer_groups
            notes.append(Notice("not-learnt-from", text, "To use them, turn on {infer_groups}." * can_help))
        return notes

    def cautions(self, given: Grouping, rows: np.ndarray) -> list[Notice]:
        """For figures on `rows`, which `given` groups."""
        known, found = rows[given.counted[given.codes]], list[Notice]()
        if not len(known):
            text = "None of these pictures has a given group, so no gap can be measured on them."
            remedy = "Label some at random, on the Label page or in the table."
            found.append(Notice("no-given-groups", text, remedy))
        samples, learning = self._samples, self._rows(refit=True)
        if samples.spec.infer_groups and self._store is None:
            text = "No group is guessed, as that needs a model whose layers can be read."
            found.append(Notice("groups-not-guessed", text))
        elif samples.spec.infer_groups and len(known):
            text = (
                "Corrections also learn from guessed groups, where one is missing. Gaps are measured on the "
                f"{len(known):,} of these {len(rows):,} pictures whose group is given."
            )
            found.append(Notice("groups-guessed", text))
        by_hand = any(samples.origins.get(name) is Origin.GIVEN for name in given.columns)
        if by_hand and len(known) < len(rows) and np.isin(known, learning).any():
            text = "Pictures labelled to learn from are no random sample, so judge by the test pictures."
            found.append(Notice("labels-not-random", text))
        return found
