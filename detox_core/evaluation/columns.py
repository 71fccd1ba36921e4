"""Which of a table's columns can tell something of a model's errors."""

import numpy as np
import pandas as pd

from detox_core.base.text import words
from detox_core.metrics.grouping import determines_target, group_rows

MOST_VALUES = 200
_OUTCOMES = {"correct", "incorrect", "wrong", "error", "loss", "residual", "misclassified"}


def giving_away(attributes: pd.DataFrame, values: np.ndarray) -> list[str]:
    """The columns that all but give these values, such as the labels, under another name."""
    return [str(name) for name in attributes if determines_target(values, group_rows(attributes, [name]))]


def named_as_outcomes(attributes: pd.DataFrame) -> list[str]:
    return [name for name in map(str, attributes) if _OUTCOMES & set(words(name).split())]


def unusable(attributes: pd.DataFrame, labels: np.ndarray) -> dict[str, str]:
    """Each column that is no use for comparing groups, and why."""
    found = {
        str(name): f"has over {MOST_VALUES} values"
        for name, values in attributes.items()
        if len(values.astype("category").cat.categories) > MOST_VALUES
    }
    rest = attributes.drop(columns=list(found))
    found |= dict.fromkeys(giving_away(rest, labels), "all but gives the label away")
    return found | dict.fromkeys(named_as_outcomes(rest), "records how the model did")
