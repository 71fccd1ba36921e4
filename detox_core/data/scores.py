"""A column of scores or predictions, as class logits."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from detox_core.base.errors import DetoxError
from detox_core.base.notices import Notice
from detox_core.base.text import listing
from detox_core.data.categories import clean, value_key
from detox_core.data.numbers import number_text, parse_numbers
from detox_core.data.shaping import merge

HARD_LOGIT = 10.0

_SMALLEST = 1e-300
_ROUNDING = 1e-6
_LARGEST_LOGIT = 200
_FLAGS = {"0": False, "1": True, "false": False, "true": True, "no": False, "yes": True}
_NO_SCORE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "(missing)"}


@dataclass(frozen=True)
class Scores:
    """Either `margins` ((N,) log-odds of the positive class) or `predicted` ((N,) class places)."""

    absent: np.ndarray
    hard: bool
    notes: list[Notice]
    margins: np.ndarray | None = None
    predicted: np.ndarray | None = None

    def logits(self, classes: int, positive: int) -> np.ndarray:
        """(N, classes) float64."""
        logits = np.zeros((len(self.absent), classes))
        if self.predicted is None:
            logits[:, positive] = self.margins
        elif classes == 2:
            logits[:, positive] = np.where(self.predicted == positive, HARD_LOGIT, -HARD_LOGIT)
        else:
            logits[np.arange(len(logits)), self.predicted] = HARD_LOGIT
        return logits


def read_scores(cells: pd.Series, classes: tuple[str, ...], positive: int) -> Scores:
    column = str(cells.name)
    codes, distinct = pd.factorize(cells)
    if len(distinct) <= 5 * len(classes) + 20 and (hard := _hard(cells, classes, positive)):
        return hard
    numbers = parse_numbers(distinct, column)
    texts = distinct[np.isnan(numbers)]
    strange = [text for text in texts[:1_000] if value_key(text) not in _NO_SCORE]
    if strange or np.isnan(numbers).all():
        known = {value_key(name) for name in classes}
        example = next((text for text in strange if value_key(text) not in known), [*strange, *texts][0])
        row = cells.index[int(np.argmax(cells == example))]
        raise DetoxError(
            f"Row {row} of column '{column}' holds '{example[:80]}'. "
            f"Scores must be all probabilities, or all class names ({listing(classes)}).",
            "Correct it, or choose another column as {scores}.",
        )
    margins, note = _margins(numbers, column, classes[positive])
    # A tie goes against the positive class, whichever place that class has.
    margins[margins == 0] = -1e-12
    return Scores(np.isnan(numbers)[codes], False, [note], margins=margins[codes])


def merged_predictions(
    cells: pd.Series, classes: tuple[str, ...], merges: Mapping[str, str], *, guess: bool
) -> pd.Series:
    """Predicted classes under `merges`. With `guess` they are the target's, and may not be meant here."""
    if not merges or (guess and cells.nunique() > 5 * (len(classes) + len(merges)) + 20):
        return cells
    column, cleaned = str(cells.name), clean(cells, bin_numbers=False)
    merged = merge(cleaned, merges, column)
    if guess:
        known = {value_key(name) for name in classes}
        before, after = ({value_key(name) for name in c.names} - _NO_SCORE for c in (cleaned, merged))
        if merged is cleaned or not after <= known:
            return cells
        if before <= known:
            raise DetoxError(
                f"'{column}' could name the target's values before merging or after.",
                "In {merge}, give them new names, or give this column merges of its own.",
            )
    return pd.Series(merged.values.astype(str), cells.index, cells.dtype, column)


def _hard(cells: pd.Series, classes: tuple[str, ...], positive: int) -> Scores | None:
    column = str(cells.name)
    values = clean(cells, bin_numbers=False).values
    keys = [value_key(name) for name in values.categories]
    place_of = {value_key(name): place for place, name in enumerate(classes)}
    absent = np.array([key in _NO_SCORE and key not in place_of for key in keys])
    given = {key for key, skip in zip(keys, absent, strict=True) if not skip}
    if not given:
        return None
    if given <= place_of.keys():
        predicted = np.array([place_of.get(key, 0) for key in keys])[values.codes]
        note = Notice("scores-are-classes", f"'{column}' holds predicted classes, not scores.")
        return Scores(absent[values.codes], True, [note], predicted=predicted)
    if given <= _FLAGS.keys():
        margins = np.array([HARD_LOGIT if _FLAGS.get(key) else -HARD_LOGIT for key in keys])[values.codes]
        said = f"'{column}' holds yes-or-no predictions; 1, true or yes is read as '{classes[positive]}'."
        return Scores(absent[values.codes], True, [Notice("scores-are-answers", said)], margins=margins)
    return None


def _margins(numbers: np.ndarray, column: str, positive: str) -> tuple[np.ndarray, Notice]:
    known = numbers[~np.isnan(numbers)]
    low, high = known.min(), known.max()
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        margins = np.log(np.clip(numbers, _SMALLEST, 1)) - np.log(np.clip(1 - numbers, 1e-17, 1))
        note = f"'{column}' is read as the probability of '{positive}'; above 0.5 predicts it."
        return margins, Notice("scores-read-as-probabilities", note)
    span = f"from {number_text(low)} to {number_text(high)}"
    outside = np.unique(known[(known < 0) | (known > 1)])
    if len(outside) <= 2 and len(known) > 3 * len(outside) and not (outside % 1).any():
        raise DetoxError(
            f"Column '{column}' holds probabilities, apart from {listing(map(number_text, outside))}. "
            "If that marks a missing score, empty those cells."
        )
    # Read as logits, scores that stray just outside 0 to 1 would nearly all predict the positive class.
    strays = len(outside) < len(known) / 10
    if strays or low >= 0 or high <= 0 or max(high, -low) > _LARGEST_LOGIT:
        kind = "percentages or another scale" if low >= 0 and high <= 100 else "another scale"
        raise DetoxError(
            f"Column '{column}' runs {span}, which looks like {kind}, so its threshold is unknown. "
            f"Give probabilities of '{positive}' from 0 to 1 (divide percentages by 100), logits, or classes."
        )
    note = f"'{column}' runs {span}, so it is read as logits; above 0 predicts '{positive}'."
    return numbers.copy(), Notice("scores-read-as-logits", note)
