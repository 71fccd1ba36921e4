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


def named_as_outcomes(attributes: pd.DataFrame) -> list[str]:
    return [
        name
        for name in map(str, attributes)
        if (own := {*words(name).split()} - _FILLERS) and own <= _OUTCOMES
    ]


def _cut_from_the_scores(attributes: pd.DataFrame, scores: np.ndarray) -> list[str]:
    """In the order of the scores, such a column changes hardly more often than it has values."""
    order = np.lexsort((np.random.default_rng(0).random(len(scores)), scores))
    codes = {str(name): pd.factorize(values)[0][order] for name, values in attributes.items()}
    return [name for name, own in codes.items() if 0 < np.count_nonzero(np.diff(own)) <= own.max() + 1]


def unusable(attributes: pd.DataFrame, audit: Figures) -> dict[str, str]:
    """Each column that is no use for comparing groups, and why."""
    found = {
        str(name): f"has over {MOST_VALUES} values"
        for name, values in attributes.items()
        if len(values.astype("category").cat.categories) > MOST_VALUES
    }
    rest = attributes.drop(columns=list(found))
    answers = named_as_outcomes(rest) + giving_away(rest, audit.predictions)
    if audit.logits is not None:
        answers += _cut_from_the_scores(rest, margins(audit.logits, audit.positive))
    found |= dict.fromkeys(answers, "records what the model said")
    return found | dict.fromkeys(giving_away(rest, audit.labels), "all but gives the label away")
