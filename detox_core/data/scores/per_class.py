"""A column of scores for each class, as class logits."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from detox_core.base.text import listing
from detox_core.data.columns.categories import value_key
from detox_core.data.scores.column_names import name_keys, named_in, tokens
from detox_core.data.scores.one_column import SMALLEST, Scores, score_numbers
from detox_core.errors import Caution, DetoxError, Notice

_ONE_MODEL = "Give {scores} one column, or one for each class with the class in its name."


def read_class_scores(
    table: pd.DataFrame,
    classes: tuple[str, ...],
    merges: Mapping[str, str],
    *,
    logits: bool | None = None,
    places: np.ndarray | None = None,
) -> Scores:
    """Every column of `table` is a class's, or that of a value merged into one. `logits` sets the scale.

    `places` are the columns' classes, where their names are not to say.
    """
    columns = list(table.columns)
    numbers = np.column_stack([score_numbers(table[column], classes) for column in columns])
    absent = np.isnan(numbers).any(axis=1)
    known = numbers[~absent]
    if not len(known):
        raise DetoxError(f"No row has a score in each of {listing(columns)}.", _ONE_MODEL)
    called_logits = all("logit" in column.lower() for column in columns)
    whole = adds_up(known)
    settled, logits = logits is not None, bool(logits or (not whole and (called_logits or known.min() < 0)))
    notes: list[Notice] = []
    if places is None:
        in_order = whole or called_logits or (known.max() <= 0 and adds_up(np.exp(known)))
        places, notes = _places(columns, classes, merges, in_order=in_order)
    if len(columns) == 2 and not (whole or called_logits or settled) and _rise_together(known):
        raise DetoxError(
            f"{listing(columns)} rise together, as two models' scores do and two classes' do not.", _ONE_MODEL
        )
    if not logits and not whole:
        text = f"The scores in {listing(columns, 4)} do not add up to 1, so each row was scaled to."
        notes.append(Caution("scores-rescaled", text, "If a class's column is absent, add it to {scores}."))
    each = numbers if logits else np.log(np.maximum(numbers, SMALLEST))
    each[absent] = 0
    matrix = np.column_stack([np.logaddexp.reduce(each[:, places == at], 1) for at in range(len(classes))])
    kind = "logits" if logits else "probabilities"
    text = f"{listing(columns, 4)} are read as each class's {kind}; the highest predicts its class."
    return Scores(absent, False, [*notes, Notice(f"scores-read-as-{kind}", text)], matrix=matrix)


def adds_up(rows: np.ndarray) -> bool:
    """To 1 or to 100. Scores that were rounded to two places may be off by half a hundredth each."""
    slack = min(0.005 * rows.shape[1] + 0.001, 0.1)
    return bool(rows.min() >= 0) and any(
        np.mean(abs(rows.sum(1) / total - 1) <= slack) > 0.95 for total in (1, 100)
    )


def _rise_together(pair: np.ndarray) -> bool:
    centred = pair - pair.mean(0)
    return bool(centred[:, 0] @ centred[:, 1] >= 0)


def _places(
    columns: Sequence[str], classes: tuple[str, ...], merges: Mapping[str, str], *, in_order: bool
) -> tuple[np.ndarray, list[Notice]]:
    """The class of each column: by name, or else `in_order`, if the columns are plainly one model's."""
    keys = name_keys([*classes, *merges])
    names = [named_in(column, keys)[0] for column in columns]
    place_of = {value_key(name): place for place, name in enumerate(classes)}
    merged = {value_key(old): place_of.get(value_key(new), -1) for old, new in merges.items()}
    place_of |= merged
    places = np.array([-1 if name is None else place_of[value_key(name)] for name in names])
    if len(set(names)) == len(names) and set(places) == set(range(len(classes))):
        return places, []
    numbers = [next((int(part) for part in tokens(name)[::-1] if part.isdecimal()), -1) for name in columns]
    numbered = len(set(numbers)) == len(columns) and min(numbers) >= 0
    if in_order and not merges and len(columns) == len(classes) and (numbered or not any(names)):
        places = np.argsort(np.argsort(numbers)) if numbered else np.arange(len(columns))
        pairs = ", ".join(
            f"'{name}' as '{classes[at]}'" for name, at in zip(columns[:6], places, strict=False)
        )
        text = f"The scores' names do not give their classes, so they were read in order: {pairs}."
        return places, [
            Caution("scores-in-order", text, "If that is wrong, put each class in its column's name.")
        ]
    if max(places) < 0 or len(set(names) - {None}) < sum(name is not None for name in names):
        cause = f"{listing(columns)} are not one model's scores for {listing(classes)}."
    elif lacking := [name for at, name in enumerate(classes) if at not in places]:
        cause = f"None of {listing(columns)} is named for {listing(lacking)}."
    else:
        extra = [column for column, place in zip(columns, places, strict=True) if place < 0]
        cause = f"No class of the target ({listing(classes)}) goes with {listing(extra)}."
    raise DetoxError(cause, _ONE_MODEL)
