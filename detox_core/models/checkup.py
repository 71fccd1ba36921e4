"""Is the model fed and read as it was trained? A few pictures outside the test split tell.

A wrong size, normalisation or class order makes a biased model look merely weak. So where another one is
far better, Detox asks. What the user gave is an answer, and is not tried again.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from detox_core.base import jobs
from detox_core.base.questions import Unanswered, ask
from detox_core.base.text import listing
from detox_core.data.samples import Samples
from detox_core.errors import Choice, DetoxError
from detox_core.models.choice import assuming, regression
from detox_core.models.predictor import Predictor
from detox_core.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing, sides
from detox_core.spec import Size, Spec, size_text

AnyPredictor = TypeVar("AnyPredictor", bound=Predictor)
Changes = dict[str, Any]  # Fields of Spec.
Order = tuple[int, ...]  # For each class, the class whose output it should take.

_GLANCE, _LOOK, _STUDY = 32, 96, 256  # pictures
# Of the way from chance to perfection. Above the first, nothing can be far better.
_EXCELLENT, _USEFUL = 0.8, 0.25
_FAR_BETTER = 0.1
# The chance of so large a gain: on fresh pictures, and on those that picked the alternative out of many.
_BY_LUCK, _BY_LUCK_IF_PICKED = 0.002, 0.00005
_COMMON_SIZES, _RARER_SIZES = (224, 128, 64, 256, 32), (28, 48, 96, 112, 160, 192, 299, 384)
_NORMALISATIONS: tuple[Changes, ...] = (
    {"mean": (0.5,), "std": (0.5,)},
    {"mean": (0.0,), "std": (1.0,)},
    {"mean": (0.0,), "std": (0.003922,)},  # Values from 0 to 255.
)
_OF_GREY: Changes = {"mean": (0.1307,), "std": (0.3081,)}  # MNIST's.
_IMAGENET: Changes = {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}
_CAFFE: Changes = {"mean": (103.53, 116.28, 123.675), "std": (1.0,), "bgr": True}  # Keras's too.


def load_and_check(samples: Samples, load: Callable[[Samples], AnyPredictor]) -> AnyPredictor:
    """What `load` gives, if there is nothing to ask."""
    try:
        model = load(samples)
    except Unanswered as asked:
        raise _with_evidence(asked, samples, load) from None
    if len(model.outputs) > 1 and samples.spec.assumes("negative-output"):
        raise DetoxError("The model has an output for each class.", "Change {assume}, and use {outputs}.")
    if len(model.outputs) == 1 and not samples.spec.assumes("logits"):
        _refuse_amounts(samples, model)
    subject = _Subject(samples, model)
    subject.ask_order()
    subject.ask_preprocessing()
    subject.ask_what_cannot_be_tried()
    return model


def check_borrowed(samples: Samples, model: Predictor, given: Spec) -> None:
    """For a second model that took options from the first. Only those that it was `given` are answers."""
    subject = _Subject(replace(samples, spec=given), model)
    subject.ask_order()
    subject.ask_preprocessing()


def _with_evidence(asked: Unanswered, samples: Samples, load: Callable[[Samples], Predictor]) -> Unanswered:
    """The same questions, with how well the model does under each choice that is enough to run it."""
    rows = _in_turns(samples, samples.splits != "test")[:_LOOK]

    def tried(choice: Choice) -> Choice:
        spec = samples.spec.answered(choice)
        if len(rows) < _GLANCE or spec.assumes("new-head"):
            return choice
        with contextlib.suppress(DetoxError), jobs.part("Checking the set-up", 0, 1):
            logits = load(replace(samples, spec=spec)).logits(rows)
            return replace(choice, evidence=_right(logits, samples.labels[rows]))
        return choice

    return Unanswered(*(replace(one, choices=[*map(tried, one.choices)]) for one in asked.questions))


def _refuse_amounts(samples: Samples, model: Predictor) -> None:
    """A logit is low for some pictures of the other class. An amount, such as years, is high for all."""
    outside = samples.splits != "test"
    rows = _in_turns(samples, outside if outside.any() else ~outside)[:_GLANCE]
    values = model.logits(rows).sum(axis=1)
    if np.quantile(values, 0.1) > 1:
        cause = (
            f"The model's one output runs from {values.min():.3g} to {values.max():.3g}, as an amount does"
        )
        raise regression(cause, " If it is a logit after all, give {assume} logits.")


def _in_turns(samples: Samples, usable: np.ndarray) -> np.ndarray:
    """Classes take turns, with one picture a person. Train rows come last: no correction needs them."""
    rows = np.random.default_rng([samples.spec.seed, 14]).permutation(np.flatnonzero(usable))
    rows = rows[np.argsort(samples.splits[rows] == "train", kind="stable")]
    if samples.units is not None:
        rows = rows[np.sort(np.unique(samples.units[rows], return_index=True)[1])]
    return rows[np.argsort(_turns(samples.labels[rows]), kind="stable")]


def _turns(labels: np.ndarray) -> np.ndarray:
    return pd.Series(labels).groupby(labels).cumcount().to_numpy()


def _accuracy(logits: np.ndarray, labels: np.ndarray, sizes: np.ndarray | None = None) -> float:
    """The mean over the classes, each alike or by its size."""
    recall = pd.Series(logits.argmax(axis=1) == labels).groupby(labels).mean()
    return float(np.average(recall, weights=None if sizes is None else sizes[recall.index]))


def _right(logits: np.ndarray, labels: np.ndarray) -> str:
    return f"{_accuracy(logits, labels):.0%} right"


def _standing(logits: np.ndarray) -> np.ndarray:
    """Each picture's rank by each output, which no bias towards one class can move."""
    return stats.rankdata(logits - logits.mean(axis=1, keepdims=True), axis=0)


def _by_luck(wins: np.ndarray, losses: np.ndarray) -> float:
    return float(stats.binom.sf(wins.sum() - 1, wins.sum() + losses.sum(), 0.5))


class _Subject:
    """A model under check. Where a method takes only logits, they are of the first so many `rows`."""

    def __init__(self, samples: Samples, model: Predictor) -> None:
        self.samples, self.model, self.spec = samples, model, (spec := samples.spec)
        self.rows = _in_turns(samples, samples.splits != "test")
        self.labels, self.width = samples.labels[self.rows], len(samples.classes)
        self.sizes = np.bincount(self.labels, minlength=self.width)
        self.has_bar = spec.threshold is not None or spec.sensitivity is not None
        guessed = () if spec.assumes("preprocessing") else model.guessed
        self.open_size = "size" in guessed and not spec.image_size
        self.has_colours = "colours" in guessed or "usual-colours" in guessed
        self.open_colours = self.has_colours and not (spec.mean or spec.std)
        self.open_order = bool(model.outputs) and not (spec.outputs or spec.assumes("negative-output"))
        self.same: Order = tuple(range(self.width))
        # As if the names were sorted as text, as ImageFolder does, or the other way.
        names = samples.classes
        usual = (sorted(names), sorted(names, key=str.lower), names[::-1]) if self.open_order else ()
        self.orders = list(dict.fromkeys([self.same, *(tuple(map(one.index, names)) for one in usual)]))

    def _preprocessing(self, changes: Changes) -> Preprocessing:
        assert self.model.preprocessing is not None
        return self.model.preprocessing.under(Spec(**changes))

    def _run(self, changes: Changes, rows: np.ndarray) -> np.ndarray:
        with jobs.part("Checking the set-up", 0, 1):
            return (
                self.model.logits_under(self._preprocessing(changes), rows)
                if changes
                else self.model.logits(rows)
            )

    def logits(self, changes: Changes, n: int) -> np.ndarray:
        return self._run(changes, self.rows[:n])

    def accuracy(self, logits: np.ndarray, sizes: np.ndarray | None = None) -> float:
        return _accuracy(logits, self.labels[: len(logits)], sizes)

    def skill(self, logits: np.ndarray) -> float:
        return (self.accuracy(logits) * self.width - 1) / (self.width - 1)

    def ranking(self, logits: np.ndarray) -> float:
        """The mean AUC of each class against the rest."""
        labels = self.labels[: len(logits)]
        own = (
            pd.Series(_standing(logits)[np.arange(len(labels)), labels]).groupby(labels).agg(["mean", "size"])
        )
        return float(((own["mean"] - (own["size"] + 1) / 2) / (len(labels) - own["size"])).mean())

    def losses(self, logits: np.ndarray) -> np.ndarray:
        """Each picture's Brier score, which tells alternatives apart sooner than right and wrong do."""
        truth = self.labels[: len(logits), None] == np.arange(self.width)
        return np.square(special.softmax(logits, axis=1) - truth).sum(axis=1)

    def ask_order(self) -> None:
        """A few pictures of every class show which are in doubt, and more pictures of those decide."""
        if not self.open_order:
            return
        order, moved, turns = np.arange(self.width), np.flatnonzero(self.sizes), _turns(self.labels)
        seen = np.zeros(len(turns), bool)
        for pictures, most in ((_LOOK, _GLANCE // 2), (_STUDY, _STUDY)):
            if len(moved) < 2:
                return
            seen |= np.isin(self.labels, moved) & (turns < np.clip(pictures // len(moved), 6, most))
            logits, labels = self._run({}, self.rows[seen]), self.labels[seen]
            among = np.isin(labels, moved)
            votes = pd.DataFrame(_standing(logits[among][:, moved])).groupby(labels[among]).mean().to_numpy()
            # Where nothing tells, a class keeps its output.
            best = optimize.linear_sum_assignment(votes + 1e-6 * np.eye(len(moved)), maximize=True)[1]
            order[moved] = moved[best]
            moved = moved[order[moved] != moved]
        if not len(moved) or not self._order_beats(logits, labels, order, moved):
            return
        names = [self.samples.classes[place] for place in moved]
        ask(
            "output-order",
            f"On {len(labels)} pictures outside the test split, the model's outputs fit the classes "
            f"{listing(names, 6)} far better in another order: which order was it trained with?",
            Choice(self._in_words(order), self._settings(order), _right(logits[:, order], labels)),
            Choice("The present order", {"outputs": self.model.outputs}, _right(logits, labels)),
        )

    def _order_beats(
        self, logits: np.ndarray, labels: np.ndarray, order: np.ndarray, moved: np.ndarray
    ) -> bool:
        among = np.isin(labels, moved)
        logits, labels, standing = logits[among], labels[among], np.zeros((among.sum(), self.width))
        standing[:, moved] = _standing(logits[:, moved])
        new, old = (standing[np.arange(len(labels)), outputs] for outputs in (order[labels], labels))
        gains = [
            _accuracy(logits[:, order], labels, by) - _accuracy(logits, labels, by)
            for by in (None, self.sizes)
        ]
        # The order was picked from all those that move as many classes.
        log_orders = math.log(math.perm(self.width, len(moved)))
        beyond_luck = _by_luck(new > old, new < old) <= _BY_LUCK * math.exp(-log_orders)
        return beyond_luck and (self.has_bar or max(gains) >= _FAR_BETTER)

    def _settings(self, order: Sequence[int] | np.ndarray) -> Changes:
        if len(self.model.outputs) == 1:
            return assuming(self.spec, "negative-output")
        return {"outputs": tuple(self.model.outputs[place] for place in order)}

    def _in_words(self, order: Sequence[int] | np.ndarray) -> str:
        names, outputs = self.samples.classes, self.model.outputs
        if len(outputs) == 1:
            return f"The output speaks for {listing([names[1 - self.samples.positive]])}"
        said = [
            f"{listing([names[own]])} is output {outputs[to]}" for own, to in enumerate(order) if own != to
        ]
        return ", ".join(said[:4]) + ", and so on" * (len(said) > 4)

    def _is_excellent(self) -> bool:
        enough = len(self.rows) >= _GLANCE
        return enough and any(self.skill(self.logits({}, n)) >= _EXCELLENT for n in (_GLANCE, _LOOK))

    def ask_preprocessing(self) -> None:
        if (
            not (self.open_size or self._colours({}))
            or np.count_nonzero(self.sizes) < 2
            or self._is_excellent()
        ):
            return
        if not (changes := self._search()):
            return
        order = max(self.orders, key=lambda order: self.accuracy(self.logits(changes, _LOOK)[:, order]))
        if n := self._far_better(changes, order):
            new, old = self.logits(changes, n)[:, order], self.logits({}, n)
            labels, label = self.labels[: len(new)], _described(changes)
            if order != self.same:
                changes, label = changes | self._settings(order), f"{label}. {self._in_words(order)}"
            ask(
                "preprocessing",
                f"On {len(new)} pictures outside the test split, the model does far better with "
                f"{_described(changes)}: how were its pictures prepared in training?",
                Choice(label[0].upper() + label[1:], changes, _right(new, labels)),
                self._as_it_stands(_right(old, labels)),
            )

    def _as_it_stands(self, evidence: str = "") -> Choice:
        own = self._preprocessing({})
        colours = _described({"mean": own.mean, "std": own.std})
        label = f"As it stands, {size_text(own.size)} px{' from the centre' * bool(own.resize)} and {colours}"
        return Choice(label, assuming(self.spec, "preprocessing"), evidence)

    def ask_what_cannot_be_tried(self) -> None:
        """With too few pictures to find a better set-up, finding none confirms nothing."""
        unknown = self.open_size or (self.open_colours and "colours" in self.model.guessed)
        if (
            not unknown
            or (len(self.rows) >= _LOOK and np.count_nonzero(self.sizes) > 1)
            or self._is_excellent()
        ):
            return
        others = self._sizes({}) if self.open_size else [one for one in self._colours({}) if "mean" in one]
        others = [one for one in others if self._preprocessing(one) != self._preprocessing({})]
        # One picture shows only whether the model runs so.
        others = [one for one in others if self._attempt(one, np.arange(1)) is not None]
        ask(
            "preprocessing",
            f"The model's file does not give the {'size' if self.open_size else 'normalisation'} of its "
            "pictures, and too few lie outside the test split to tell: what was it in training?",
            *(Choice(_described(one), one) for one in others),
            self._as_it_stands(),
        )

    def _far_better(self, changes: Changes, order: Order) -> int | None:
        """The number of pictures that show it to be so."""
        has_fresh = len(self.rows) >= _LOOK + 2 * _GLANCE
        second = (_STUDY, _LOOK, _BY_LUCK) if has_fresh else (_STUDY, 0, _BY_LUCK / 2)
        for n, start, luck in ((_LOOK, 0, _BY_LUCK_IF_PICKED), second):
            new, old = self.logits(changes, n)[:, order], self.logits({}, n)
            if (gain := self.accuracy(new) - self.accuracy(old)) < _FAR_BETTER / 2:
                return None
            now, before = ((own.argmax(axis=1) == self.labels[: len(own)])[start:] for own in (new, old))
            # A sound model of a rare class, or one with a threshold, gains from any shift of its scores.
            if (
                gain >= _FAR_BETTER
                and self.skill(new) >= _USEFUL
                and _by_luck(now & ~before, before & ~now) < luck
                and self.ranking(new) - self.ranking(old) >= (_FAR_BETTER / 2 if self.has_bar else -0.005)
                and self.accuracy(new, self.sizes) >= self.accuracy(old, self.sizes)
            ):
                return n
        return None

    def _search(self) -> Changes:
        """One setting at a time, the size first. A further change must earn its place."""
        one = self._improved({}, self._sizes({}), 1)
        best = self._improved(one, self._colours(one), 2 if one else 1)
        if best != one:
            alone = {name: value for name, value in best.items() if name not in one}
            best = self._improved(alone, [best, *self._sizes(alone)], 2)
        side = max(sides(self._preprocessing(best).size))
        near = [best | {"image_size": size} for size in (*_RARER_SIZES, 224) if 0.65 < size / side < 1.8]
        return self._improved(best, near, 2) if "image_size" in best else best

    def _sizes(self, start: Changes) -> list[Changes]:
        if not self.open_size or (pictures := self.samples.pictures) is None:
            return []
        most = 4 * max(sides(self._preprocessing({}).size))
        sizes: list[Size] = [size for size in _COMMON_SIZES if size <= most]
        own = {pictures.open(int(row)).size[::-1] for row in self.rows[:4]}
        sizes += [size for size in own if len(own) == 1 and min(size) >= 16 and math.prod(size) < 2**15]
        return [
            start | {"image_size": size}
            for size in dict.fromkeys(Spec(image_size=s).image_size for s in sizes)
        ]

    def _colours(self, start: Changes) -> list[Changes]:
        if not self.has_colours:
            return []
        own = self._preprocessing({})
        others = [_OF_GREY] if own.grey else [_IMAGENET, _CAFFE, {"bgr": not own.bgr}]
        given = {*["mean"] * (not self.open_colours), *["bgr"] * (self.spec.bgr is not None)}
        return [start | changes for changes in (*_NORMALISATIONS, *others) if not given & changes.keys()]

    def _improved(self, start: Changes, candidates: Sequence[Changes], least: float) -> Changes:
        """The best candidate, if it beats `start` by `least` standard errors. Two get more than a glance."""
        distinct = {self._preprocessing(changes): changes for changes in candidates}
        distinct.pop(self._preprocessing(start), None)
        hopeful = list(distinct.values())
        for n, kept in ((_GLANCE, 2), (_LOOK, 1)):
            if not hopeful:
                return start
            bar = self.losses(self._tried(start, n))
            tried = [(self._tried(changes, n), changes) for changes in hopeful]
            gains = [(bar - self.losses(new), to) for new, to in tried if self.skill(new) >= _USEFUL / 2]
            gains = sorted((pair for pair in gains if pair[0].mean() > 0), key=lambda pair: -pair[0].mean())
            hopeful = [changes for _, changes in gains[:kept]]
        if not hopeful:
            return start
        gain = gains[0][0]
        return hopeful[0] if gain.mean() > max(0.02, least * gain.std() / np.sqrt(len(gain))) else start

    def _attempt(self, changes: Changes, rows: np.ndarray) -> np.ndarray | None:
        with contextlib.suppress(Exception):  # At another size, a model's own code can fail in any way.
            if np.isfinite(logits := self._run(changes, rows)).all():
                return logits
        return None

    def _tried(self, changes: Changes, n: int) -> np.ndarray:
        """In the usual order that suits them best. Where the model fails, they tell nothing."""
        if (logits := self._attempt(changes, self.rows[:n])) is None:
            return np.zeros((len(self.rows[:n]), self.width))
        return min((logits[:, order] for order in self.orders), key=lambda own: self.losses(own).sum())


def _described(changes: Changes) -> str:
    said = [f"{size_text(changes['image_size'])} px"] if "image_size" in changes else []
    if "mean" in changes:
        mean, std = ("/".join(f"{value:.4g}" for value in dict.fromkeys(changes[n])) for n in ("mean", "std"))
        said.append(f"mean {mean}, deviation {std}")
    return ", ".join(said + ["blue first" if changes.get("bgr") else "red first"] * ("bgr" in changes))
