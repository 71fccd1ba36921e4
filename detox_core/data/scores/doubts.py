"""What a reading of the scores leaves open: their scale, their class, their direction and their order."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from detox_core.base.questions import ask
from detox_core.base.text import counted, listing
from detox_core.data.columns.categories import MISSING, YES_LIKE, value_key
from detox_core.data.columns.names import says_scores, sole_class, tokens
from detox_core.data.columns.numbers import number_text, parse_numbers
from detox_core.data.scores import evidence
from detox_core.data.scores.reading import Scores, hard_scores, read_scores
from detox_core.errors import Choice, DetoxError, Notice
from detox_core.metrics.decisions import margins
from detox_core.spec import Spec

_FEWEST_TO_JUDGE, _MOST_CHOICES = 20, 30
_CONFIDENCE = {"conf", "confidence", "certainty", "max", "top"}
_THRESHOLD = re.compile(r"\b(thr|thresh|thresholds?|cut ?off)\b")
_RANK = re.compile(
    r"(pred |predicted |class )?(index|idx|top|class|label|rank) ?\d+( (index|idx|class|label))?"
)


@dataclass(frozen=True, eq=False)
class Answers:
    """The `chosen` columns of `table`, read as `spec` says. `labels` is past the last class where unknown."""

    table: pd.DataFrame
    chosen: pd.DataFrame
    spec: Spec
    classes: tuple[str, ...]
    positive: int
    labels: np.ndarray

    @property
    def column(self) -> str:
        return str(self.chosen.columns[0])

    @cached_property
    def scores(self) -> Scores:
        return read_scores(self.chosen, self.classes, self.positive, self.spec)

    @cached_property
    def rows(self) -> np.ndarray:
        return np.flatnonzero(~self.scores.absent & (self.labels < len(self.classes)))

    @cached_property
    def logits(self) -> np.ndarray:
        return self.scores.take(self.rows).logits(len(self.classes), self.positive)

    @cached_property
    def margins(self) -> np.ndarray:
        own = self.scores.margins
        return margins(self.logits, self.positive) if own is None else own[self.rows]

    @property
    def truth(self) -> np.ndarray:
        return self.labels[self.rows]

    @property
    def positives(self) -> np.ndarray:
        return self.truth == self.positive

    def how_good(self) -> str:
        if self.scores.scale == "other":
            return f"AUC {evidence.auc(self.margins, self.positives):.2f}"
        one = self.scores.margins is not None
        right = (self.margins > 0) == self.positives if one else self.logits.argmax(axis=1) == self.truth
        return f"{right.mean():.0%} right"

    def choice(self, label: str, **settings: object) -> Choice:
        """With what it gives, as evidence."""
        choice = Choice(label, settings)
        return replace(choice, evidence=replace(self, spec=self.spec.answered(choice)).how_good())

    def is_confidence(self) -> bool:
        """The highest of several probabilities is never below an equal share, and speaks for no one class."""
        scores, column = self.scores, self.column
        if not scores.is_graded or scores.scale != "probability" or sole_class(column, self.classes):
            return False
        never_low = self.margins.min() >= -np.log(len(self.classes) - 1) - 1e-6
        enough = len(self.rows) >= _FEWEST_TO_JUDGE
        if _CONFIDENCE.isdisjoint(tokens(column)):
            return bool(never_low and enough and not self.spec.has_operating_point)
        return bool(never_low or (enough and not evidence.direction(self.margins, self.positives)))

    def predictions_beside(self, *, by_name: bool = True) -> dict[str, np.ndarray]:
        """Other columns that hold a class a row, and are named as predictions unless not `by_name`."""
        found, spec = {}, self.spec
        for name in self.table.columns.difference(
            [spec.target, *spec.groups, *self.chosen.columns], sort=False
        ):
            if by_name and not (says_scores(name) or _ranks([name])):
                continue
            with contextlib.suppress(DetoxError):
                own = hard_scores(self.table[name].iloc[self.rows], self.classes, self.positive)
                if own and own.predicted is not None and not own.absent.any():
                    found[name] = own.predicted
        return found


def _ranks(columns: Iterable[str]) -> list[str]:
    """Those such as `index_0`, which hold each row's likeliest class, its next, and so on."""
    return [name for name in columns if _RANK.fullmatch(" ".join(tokens(name)))]


def settled(answers: Answers) -> Scores:
    """The scores, once nothing about them is in doubt. `outputs` and `read_as` are the user's word on it."""
    scores, said = answers.scores, answers.spec.outputs or answers.spec.reading(answers.column)
    if scores.is_graded and not (said or answers.spec.has_operating_point):
        _ask_of_strays(answers)
    if scores.scale == "other" and not said:
        _ask_of_numbering(answers)
    if not said and answers.is_confidence():
        text = f"'{answers.column}' looks like the confidence in each prediction, and not one class's score"
        _ask_for_predictions(
            answers, text, "positive", f"It is the probability of '{answers.classes[answers.positive]}'"
        )
    if scores.margins is not None and len(answers.classes) > 2 and answers.spec.positive is None:
        _ask_which_class(answers)
    if not (scores.hard or answers.spec.has_operating_point):
        _ask_for_threshold(answers)
    if said or answers.column in answers.spec.merges:
        return scores
    if scores.is_graded:
        _ask_of_direction(answers)
    elif scores.hard:
        _ask_of_predictions(answers)
    else:
        _ask_of_ranks(answers)
        answers = _in_confirmed_order(answers)
        _ask_of_order(answers)
    return answers.scores


def _ask_for_predictions(answers: Answers, doubt: str, how: str, otherwise: str) -> None:
    column = answers.column
    if not (beside := answers.predictions_beside()):
        raise DetoxError(
            f"{doubt}, and the predictions are missing.",
            "Give the predicted classes as {scores}, or a score that names its class. {otherwise}? Then give "
            "{read_as} {how}.",
            code="predictions-missing",
            otherwise=otherwise,
            how=f"{column}={how}",
        )
    choices = [
        Choice(
            f"The predictions in '{name}'", {"scores": name}, f"{(said == answers.truth).mean():.0%} right"
        )
        for name, said in beside.items()
        if not answers.spec.has_operating_point and name not in _ranks(beside)[1:]
    ]
    ask(
        "scores-or-confidence",
        f"{doubt}: what should be audited?",
        *choices,
        answers.choice(otherwise, read_as={column: how}),
    )


def _ask_of_strays(answers: Answers) -> None:
    """A number beside the classes' own, such as -1, may stand for no answer."""
    column, classes = answers.column, set(map(value_key, answers.classes))
    cells = answers.chosen[column].iloc[answers.rows]
    if cells.nunique() > len(classes) + 2:
        return
    strays = [text for text in cells.unique() if value_key(text) not in classes]
    if classes <= set(map(value_key, cells.unique())) and not (parse_numbers(strays, column) % 1).any():
        rows = counted(int(cells.isin(strays).sum()), "row")
        ask(
            "predictions-numbered",
            f"'{column}' holds the classes, and also {listing(strays)}: what is that?",
            Choice("No answer", {"merges": {column: dict.fromkeys(strays, MISSING)}}, f"{rows} left out"),
            Choice("A score, as the others are", {"read_as": {column: "positive"}}),
        )


def _ask_of_numbering(answers: Answers) -> None:
    """Whole numbers that are not the classes' names may be their places, counted from 0 or from 1."""
    numbers, classes, column = np.unique(answers.margins), answers.classes, answers.column
    starts = [start for start in (0, 1) if set(numbers) <= set(range(start, start + len(classes)))]
    if not starts or answers.spec.has_operating_point:
        return
    choices = [
        answers.choice(
            f"Classes counted from {start}: {start} is '{classes[0]}', {start + 1} is '{classes[1]}'",
            merges={column: {number_text(number): classes[int(number) - start] for number in numbers}},
        )
        for start in starts
    ]
    text = f"The numbers in '{column}' are not the classes {listing(classes, 4)}: what are they?"
    ask(
        "predictions-numbered",
        text,
        *choices,
        Choice("Scores, not classes", {"read_as": {column: "positive"}}),
    )


def _ask_which_class(answers: Answers) -> None:
    fits = {
        name: evidence.auc(answers.margins, answers.truth == at) for at, name in enumerate(answers.classes)
    }
    likeliest = sorted(fits, key=lambda name: -fits[name])[:_MOST_CHOICES]
    text = f"Which of the {len(fits):,} classes does '{answers.column}' speak for?"
    ask(
        "scores-class",
        text,
        *(Choice(name, {"positive": name}, f"AUC {fits[name]:.2f}") for name in likeliest),
    )


def _stated_thresholds(answers: Answers) -> dict[str, np.ndarray]:
    """What each column that says where the scores are cut gives for the positive class's score."""
    found, probabilities = {}, answers.scores.scale == "probability"
    for name in answers.table.columns.difference([answers.spec.target, *answers.chosen.columns], sort=False):
        if not _THRESHOLD.search(" ".join(tokens(name))):
            continue
        cuts = np.zeros(0)
        with contextlib.suppress(DetoxError):  # A column that is not used must not end the audit.
            cuts = parse_numbers(answers.table[name].iloc[answers.rows].unique(), name)
        cuts = np.unique(cuts[np.isfinite(cuts)])
        reach = (0, 1) if probabilities else (-(far := abs(answers.margins).max()), far)
        possible = ((cuts > reach[0]) & (cuts < reach[1])).all()
        if possible and len(cuts) <= _MOST_CHOICES and set(cuts) - {0, 1}:
            found[name] = np.round(probabilities - cuts, 12) if answers.scores.is_reversed else cuts
    return found


def _ask_for_threshold(answers: Answers) -> None:
    """Unless the scale has a usual one, and no column states another."""
    scale, spec = answers.scores.scale, answers.spec
    if answers.scores.margins is None and len(answers.classes) > 2:
        return
    stated, usual = _stated_thresholds(answers), 0.5 if scale == "probability" else 0.0
    cuts = {float(cut) for own in stated.values() for cut in own}
    if scale != "other" and cuts <= {usual}:
        return
    # One threshold would be given to every run.
    named = {"As the table says": cuts.pop()} if len(cuts) == 1 and not spec.runs else {}
    if scale == "other":
        scores, named = answers.margins, named | _cuts_by_scale(answers.margins)
        doubt = f"'{answers.column}' runs from {scores.min():.4g} to {scores.max():.4g}"
    else:
        scores = expit(answers.margins) if scale == "probability" else answers.margins
        doubt = f"The table states a threshold in {listing(stated, 3)}"
        doubt += ", which only a file of thresholds or a column of predictions can apply" * (not named)
        named["The usual one"] = usual
    reverse: dict[str, Any] = {"read_as": {answers.column: "negative"}} if answers.scores.is_reversed else {}
    choices = [
        Choice(
            f"{name}: above {number_text(cut)}",
            {"threshold": cut} | reverse,
            f"{((scores > cut) == answers.positives).mean():.0%} right",
        )
        for name, cut in named.items()
    ]
    text = f"{doubt}: above which score is the answer '{answers.classes[answers.positive]}'?"
    ask("threshold-unknown", text, *choices)


def _cuts_by_scale(scores: np.ndarray) -> dict[str, float]:
    low, high = scores.min(), scores.max()
    scales = {
        "Percentages": (50.0, low >= 0 and 10 < high <= 100),
        "Log-probabilities": (-0.693, high <= 0),
        "Regression outputs for 0 and 1": (0.5, low >= -1.5 and 0 < high <= 2.5),
        "Logits": (0.0, low < 0),
    }
    middle = float(f"{(low + high) / 2:.3g}")
    scales["Another scale"] = (middle, (middle, True) not in scales.values())
    return {name: cut for name, (cut, fits) in scales.items() if fits}


def _ask_of_direction(answers: Answers) -> None:
    if evidence.direction(answers.margins, answers.positives) >= 0:
        return
    column, name, fit = (
        answers.column,
        answers.classes[answers.positive],
        evidence.auc(answers.margins, answers.positives),
    )
    by_name = answers.scores.is_reversed
    fits = {"positive": 1 - fit if by_name else fit, "negative": fit if by_name else 1 - fit}
    turned: dict[str, float] = {}
    if (cut := answers.spec.threshold) is not None:  # The same cut, on the score of the positive class.
        turned = {"threshold": round(float(answers.scores.scale == "probability") - cut, 12)}
    ask(
        "scores-direction",
        f"As it is read, '{column}' is wrong more often than chance: does a high score mean '{name}'?",
        Choice(
            "No, a low one does", {"read_as": {column: "negative"}} | turned, f"AUC {fits['negative']:.2f}"
        ),
        Choice("Yes, a high one does", {"read_as": {column: "positive"}}, f"AUC {fits['positive']:.2f}"),
    )


def _ask_of_predictions(answers: Answers) -> None:
    classes, column, said = answers.classes, answers.column, answers.logits.argmax(axis=1)
    cells = answers.chosen[column].iloc[answers.rows]
    if answers.scores.predicted is not None:
        order = evidence.better_order(evidence.confusion(answers.truth, said, len(classes)))
    else:
        # As a place among the classes, 1 would be the other one.
        first = answers.positive == 0 and set(map(value_key, cells.unique())) <= {"0", "1"}
        first &= value_key(classes[0]) not in set(YES_LIKE) - {"1"}
        doubtful = evidence.direction(answers.margins, answers.positives) < first
        order = np.array([1, 0]) if doubtful and len(classes) == 2 else None
    if order is None:
        return
    stands_for, (_, rows) = np.argsort(order), np.unique(cells.to_numpy(str), return_index=True)
    new = {cells.iloc[row]: classes[stands_for[said[row]]] for row in rows}
    moved = [
        f"'{cells.iloc[row]}' means '{new[cells.iloc[row]]}'" for row in rows if order[said[row]] != said[row]
    ]
    ask(
        "predictions-order",
        f"Which classes do the predictions in '{column}' stand for?",
        answers.choice(", ".join(moved[:4]) + ", and so on" * (len(moved) > 4), merges={column: new}),
        answers.choice(f"'{cells.iloc[0]}' means '{classes[said[0]]}', as read", read_as={column: "classes"}),
    )


def _ask_of_ranks(answers: Answers) -> None:
    """Scores that are sorted in every row belong to ranks, unless they name their classes in words."""
    if answers.scores.named and any(map(str.isalpha, "".join(answers.classes))):
        return
    steps = np.diff(answers.logits, axis=1)
    indexed = len(_ranks(answers.predictions_beside())) > 1
    # A sound model may never favour a rare class, and is then used with a threshold.
    rare = len(answers.classes) == 2 and answers.spec.has_operating_point
    in_order = (steps <= 0).all() or (steps >= 0).all()
    if in_order and (indexed or (len(steps) >= _FEWEST_TO_JUDGE and not rare)):
        text = f"The scores in {listing(answers.chosen.columns, 3)} are sorted in every row, as ranks are"
        _ask_for_predictions(answers, text, "classes", "They are in the order of the classes")


def _in_confirmed_order(answers: Answers) -> Answers:
    """Scores that name no classes take the order that gives a column of predictions beside them."""
    if answers.scores.named or answers.scores.outputs is None:
        return answers
    said, worded = answers.logits.argmax(axis=1), any(map(str.isalpha, "".join(answers.classes)))
    for name, predicted in answers.predictions_beside(by_name=not worded).items():
        order = evidence.best_order(evidence.confusion(predicted, said, len(answers.classes)))
        if len(set(predicted)) > 1 and (order[predicted] == said).mean() >= 0.99:
            outputs = tuple(np.array(answers.scores.outputs)[order].tolist())
            if outputs != answers.scores.outputs and len(said) >= _FEWEST_TO_JUDGE:
                answers = replace(answers, spec=replace(answers.spec, outputs=outputs))
                answers.scores.notes.append(
                    Notice("order-confirmed", f"That order gives the answers in '{name}'.")
                )
            break
    return answers


def _ask_of_order(answers: Answers) -> None:
    classes, outputs = answers.classes, answers.scores.outputs
    order = evidence.better_order(
        evidence.confusion(answers.truth, answers.logits.argmax(axis=1), len(classes))
    )
    if len(classes) == 2:  # A rare class may never be the answer, and yet be ranked.
        order = np.array([1, 0]) if evidence.direction(answers.margins, answers.positives) < 0 else None
    if order is None:
        return
    moved = listing((name for at, name in enumerate(classes) if order[at] != at), 6)
    text = f"The scores fit the target far better with those of {moved} exchanged"
    as_read = answers.choice("As they are read", read_as={answers.column: "classes"})
    if outputs is None:  # Merged classes have several columns each.
        how = f"{answers.column}=classes"
        raise DetoxError(f"{text}.", "Rename their columns, or keep them so with {read_as} {how}.", how=how)
    exchanged = answers.choice("Exchanged", outputs=tuple(np.array(outputs)[order].tolist()))
    ask("scores-order", f"{text}: which order is right?", exchanged, as_read)
