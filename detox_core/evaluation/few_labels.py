"""Which groups a correction learns from and is chosen by, where few rows have one, or none does."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from detox_core.data.samples import Origin, Samples
from detox_core.errors import Notice
from detox_core.evaluation.guessing import Guesser, filled_in
from detox_core.metrics.grouping import Grouping

if TYPE_CHECKING:
    from detox_core.models.activations.store import ActivationStore

_SHUFFLES, _LEVEL = 1999, 0.01
_MOST_SHUFFLED = 2000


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

    def _wanted(self, given: Grouping, rows: np.ndarray) -> bool:
        return bool(self._samples.spec.infer_groups) and not _is_known(given, rows).all()

    def taught(self, given: Grouping, *, refit: bool) -> Grouping:
        """The groups to learn from. Without `refit`, the tune rows play no part in any guess."""
        samples, rows = self._samples, self._rows(refit=refit)
        if self._store is None or not self._wanted(given, rows):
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
