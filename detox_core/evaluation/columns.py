"""Which of a table's columns can tell something of a model's errors."""

import numpy as np
import pandas as pd

from detox_core.base.text import words
from detox_core.metrics.decisions import margins
from detox_core.metrics.figures import Figures
from detox_core.metrics.grouping import determines_target, group_rows

MOST_VALUES = 200
_OUTCOMES = {"correct", "incorrect", "wrong", "error", "loss", "residual", "misclassified"}
_FILLERS = {"is", "was", "model", "pred", "prediction", "abs", "absolute", "test", "val", "sample", "ce"}


def giving_away(attributes: pd.DataFrame, values: np.ndarray) -> list[str]:
    """The columns that all but give these values, such as the labels, under another name."""
    return [str(name) for name in attributes if determines_target(values, group_rows(attributes, [name]))]


def _named_as_outcomes(attributes: pd.DataFrame) -> list[str]:
    return [
        name
        for name in map(str, attributes)
        if (own := {*words(name).split()} - _FILLERS) and own <= _OUTCOMES
    ]


def _made_from_the_scores(attributes: pd.DataFrame, scores: np.ndarray, labels: np.ndarray) -> list[str]:
    """In the order of the scores, such a column changes hardly more often than it has values.

    A loss does so only within a class, and a confidence passes its values twice.
    """
    shuffled, found = np.random.default_rng(0).permutation(len(scores)), []
    by_score = shuffled[np.argsort(scores[shuffled], kind="stable")]
    orders = by_score, *(order[np.argsort(labels[order], kind="stable")] for order in (by_score, shuffled))
    distinct, classes = np.count_nonzero(np.diff(scores[by_score])) + 1, len(np.unique(labels))
    for name, values in attributes.items():
        codes = pd.factorize(values)[0]
        few = codes.max() + 1
        changes, within, by_luck = (np.count_nonzero(np.diff(codes[order])) for order in orders)
        # A strong shortcut with two values, or a rare flag, would change as seldom.
        graded = few > 2 and 20 * within <= by_luck
        if 0 < changes <= few or (graded and within <= 2 * classes * few <= distinct / 10):
            found.append(str(name))
    return found


def outcomes(
    attributes: pd.DataFrame, labels: np.ndarray, predictions: np.ndarray, scores: np.ndarray | None
) -> list[str]:
    """The columns that record how the model did, and so would seem to explain any gap."""
    made = [] if scores is None else _made_from_the_scores(attributes, scores, labels)
    return sorted({*_named_as_outcomes(attributes), *giving_away(attributes, labels != predictions), *made})


def unusable(attributes: pd.DataFrame, audit: Figures) -> dict[str, str]:
    """Each column that is no use for comparing groups, and why."""
    found = {
        str(name): f"has over {MOST_VALUES} values"
        for name, values in attributes.items()
        if len(values.astype("category").cat.categories) > MOST_VALUES
    }
    rest = attributes.drop(columns=list(found))
    scores = None if audit.logits is None else margins(audit.logits, audit.positive)
    answers = outcomes(rest, audit.labels, audit.predictions, scores) + giving_away(rest, audit.predictions)
    found |= dict.fromkeys(answers, "records what the model said")
    return found | dict.fromkeys(giving_away(rest, audit.labels), "all but gives the label away")
