"""The scores that a saved rule was fitted on, and new ones read on the same scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from detox_core.data.columns.names import chosen_columns, split_columns
from detox_core.data.columns.numbers import parse_numbers
from detox_core.data.samples import Samples
from detox_core.data.scores.reading import Scores, holds_lists, list_items, read_scores
from detox_core.errors import DetoxError, Notice, with_code
from detox_core.spec import Spec

# By the code of the note that tells of it.
_READINGS = {"scores-reversed": "reversed", "scores-are-logarithms": "logarithms", "scores-in-lists": "lists"}
_FEWEST_DISTINCT, _FEWEST_ROWS = 5, 12  # Either is enough to tell a scale by.


def describe(samples: Samples) -> dict[str, Any]:
    """The manifest's `scores`. `reading` says what the column's values alone would not."""
    scale, spec = samples.score_scale, samples.spec
    described: dict[str, Any] = {"column": spec.scores, "logits": scale != "probability", "scale": scale}
    reading = [_READINGS[note.code] for note in with_code(samples.intake.notes, *_READINGS)]
    if len(samples.table.columns) and len(chosen_columns(samples.table, spec)) > 1:
        reading.append("by-class")
    if spec.outputs:
        described["outputs"] = list(spec.outputs)
    if spec.reading(str(spec.scores)) == "positive":  # Whatever its name says.
        reading.append("positive")
    if scale == "other" and samples.logits is not None:
        own = samples.logits[:, samples.positive]
        described["range"] = [float(own.min()), float(own.max())]
    return described | ({"reading": reading} if reading else {})


def read(table: pd.DataFrame, manifest: Mapping[str, Any]) -> Scores:
    """The scale is the study's: a few new rows are too little to guess it from."""
    saved, classes = manifest["scores"], tuple(manifest["classes"])
    column, *more = split_columns(saved["column"], list(table.columns), "the scores")
    cells, reading, merges = table[column], saved.get("reading", ()), manifest.get("merges", {})
    items = list_items(cells) if not more and holds_lists(cells) else cells.to_frame()
    if len(items.columns) > 1 and "lists" not in reading:
        raise DetoxError(f"The rule was fitted on single scores. Give '{column}' one a row.")
    if len(items.columns) == 1 and "lists" in reading:
        raise DetoxError(f"The rule was fitted on lists of scores. Give '{column}' one for every class.")
    by_class = bool(more) or "lists" in reading
    if saved["logits"] and not by_class:
        numbers = parse_numbers(pd.Index(items[column]), column)
        margins = -numbers if "reversed" in reading else numbers
        if saved.get("scale", "logit") == "logit":
            _refuse_shares(cells, numbers[np.isfinite(numbers)])
            notes = [Notice("scores-read-as-logits", f"'{column}' is read as logits, as in the study.")]
        else:
            _refuse_far(column, margins[np.isfinite(margins)], saved.get("range"))
            notes = [Notice("scores-in-own-units", f"'{column}' is read in the units of the study's scores.")]
        return Scores(~np.isfinite(margins), False, notes, margins=margins)
    how = "negative" if "reversed" in reading else "positive" if "positive" in reading else None
    spec = Spec(
        target=manifest["target"],
        merges=merges | {column: merges.get(saved["column"], {})},
        outputs=saved.get("outputs"),
        read_as={column: how} if how else None,
    )
    scores = read_scores(table[[column, *more]], classes, manifest["positive"], spec, logits=saved["logits"])
    if scores.is_graded and scores.scale != "probability":
        raise DetoxError(f"The rule was fitted on probabilities. Give '{column}' from 0 to 1.")
    return scores


def _are_enough(known: np.ndarray) -> bool:
    return len(known) >= _FEWEST_ROWS or len(np.unique(known)) >= _FEWEST_DISTINCT


def _refuse_shares(cells: pd.Series, known: np.ndarray) -> None:
    shares = _are_enough(known) and known.min() >= 0 and (known.max() <= 1 or 30 < known.max() <= 100)
    if shares or cells.str.endswith("%").any():
        raise DetoxError(
            f"The rule was fitted on logits, but '{cells.name}' looks like probabilities or percentages. "
            "Give logits: log(p / (1 - p))."
        )


def _refuse_far(column: str, known: np.ndarray, fitted: list[float] | None) -> None:
    if fitted is None or not _are_enough(known):
        return
    (low, high), span = fitted, fitted[1] - fitted[0]
    far = np.mean((known < low - span) | (known > high + span)) > 0.5
    if far or (span > 10 and known.min() >= 0 and known.max() <= 1):
        raise DetoxError(
            f"The rule was fitted on scores from {low:.4g} to {high:.4g}, but these run from "
            f"{known.min():.4g} to {known.max():.4g}. Give '{column}' on the same scale."
        )
