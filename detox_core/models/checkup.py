"""Catch a wrong image size, normalisation or class order, on a few pictures outside the test split.

Nothing is switched: an alternative that is far better becomes a Caution, whose `changes` are fields of Spec.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from detox_core.base import jobs
from detox_core.data.samples import Samples
from detox_core.errors import Caution
from detox_core.models.preprocessing import IMAGENET_MEAN, IMAGENET_STD, Preprocessing, sides
from detox_core.spec import Size, Spec, size_text

CODE = "better-set-up"
Changes = dict[str, Any]
Order = tuple[int, ...]

_GLANCE, _LOOK, _STUDY = 32, 96, 256  # pictures
# Of the way from chance to perfection. Above the first, nothing can be far better.
_EXCELLENT, _POOR, _USEFUL = 0.8, 0.44, 0.25
_FAR_BETTER = 0.1
# The chance of so large a gain: on fresh pictures, and on those that picked the alternative out of many.
_BY_LUCK, _BY_LUCK_IF_PICKED = 0.002, 0.00005
_COMMON_SIZES, _RARER_SIZES = (224, 128, 64, 256, 32), (28, 48, 96, 112, 160, 192, 299, 384)
_NORMALISATIONS: tuple[Changes, ...] = (
    {"mean": (0.5,), "std": (0.5,)},
    {"mean": (0.0,), "std": (1.0,)},
    {"mean": (0.0,), "std": (0.003922,)},  # Values from 0 to 255.
)
_OF_COLOUR: tuple[Changes, ...] = (
    {"mean": IMAGENET_MEAN, "std": IMAGENET_STD},
    {"mean": (103.53, 116.28, 123.675), "std": (1.0,), "bgr": True},  # Caffe's and Keras's.
)
_OF_GREY: tuple[Changes, ...] = ({"mean": (0.1307,), "std": (0.3081,)},)  # MNIST's.


@dataclass(frozen=True)
class Subject:
    """A model under check. `outputs` and `preprocessing` are those in use.

    `logits_under` gives class logits with another preprocessing; it is None where that is no guess.
    """

    logits: Callable[[np.ndarray], np.ndarray]
    outputs: Sequence[int]
    preprocessing: Preprocessing
    logits_under: Callable[[Preprocessing, np.ndarray], np.ndarray] | None = None
    size_assumed: bool = False


def offers(samples: Samples, subject: Subject) -> tuple[Caution, ...]:
    check = _Check(samples, subject)
    if len(set(check.labels[:_GLANCE])) < 2 or check.skill(check.logits({}, _GLANCE)) >= _EXCELLENT:
        return ()
    order = check.best_order()
    looked = check.logits({}, _LOOK)[:, order]
    skill = check.skill(looked)
    if subject.logits_under and (skill < _POOR or (subject.size_assumed and skill < _EXCELLENT)):
        changes = check.search()
        reordered = check.likeliest_order(check.logits(changes, _LOOK), order)
        if changes and (n := check.far_better(changes, reordered, order)):
            return (check.offer(changes, reordered, n),)
    return () if order == check.same else (check.offer({}, order, check.enough_for_order),)


def _rows(samples: Samples) -> np.ndarray:
    """Classes take turns, with one picture a person. Train rows come last: no correction needs them."""
    rows = np.random.default_rng([samples.spec.seed, 14]).permutation(
        np.flatnonzero(samples.splits != "test")
    )
    rows = rows[np.argsort(samples.splits[rows] == "train", kind="stable")]
    if samples.units is not None:
        rows = rows[np.sort(np.unique(samples.units[rows], return_index=True)[1])]
    turns = pd.Series(rows).groupby(samples.labels[rows]).cumcount()
    return rows[np.argsort(turns.to_numpy(), kind="stable")]


class _Check:
    """Methods take logits of the first so many `rows`."""

    def __init__(self, samples: Samples, subject: Subject) -> None:
        self.samples, self.subject, self.rows = samples, subject, _rows(samples)
        self.labels, self.width = samples.labels[self.rows], len(samples.classes)
        self.same: Order = tuple(range(self.width))
        self.enough_for_order = min(max(_LOOK, 8 * self.width), 800)
        self.orders = list(dict.fromkeys([self.same, *self._usual_orders()]))
        self.in_use = subject.preprocessing

    def _usual_orders(self) -> Iterator[Order]:
        """Each class's output if the names were sorted as text, as ImageFolder does, or the other way."""
        names = self.samples.classes
        if len(self.subject.outputs) == self.width:
            for ordered in (sorted(names), sorted(names, key=str.lower), names[::-1]):
                yield tuple(map(ordered.index, names))

    def _preprocessing(self, changes: Changes) -> Preprocessing:
        changed = self.subject.preprocessing.under(Spec(**changes))
        return replace(changed, bgr=changes.get("bgr", changed.bgr))

    def logits(self, changes: Changes, n: int) -> np.ndarray:
        rows, under = self.rows[:n], self.subject.logits_under
        with jobs.part("Checking the set-up", 0, 1):
            return (
                under(self._preprocessing(changes), rows) if changes and under else self.subject.logits(rows)
            )

    def right(self, logits: np.ndarray) -> np.ndarray:
        return logits.argmax(axis=1) == self.labels[: len(logits)]

    def accuracy(self, logits: np.ndarray, *, balanced: bool = True) -> float:
        """The mean over the classes, each alike or by its share of the rows outside the test split."""
        recall = pd.Series(self.right(logits)).groupby(self.labels[: len(logits)]).mean()
        return float(np.average(recall, weights=None if balanced else np.bincount(self.labels)[recall.index]))

    def skill(self, logits: np.ndarray) -> float:
        return (self.accuracy(logits) * self.width - 1) / (self.width - 1)

    def ranking(self, logits: np.ndarray) -> float:
        """The mean AUC of each class against the rest."""
        labels, centred = self.labels[: len(logits)], logits - logits.mean(axis=1, keepdims=True)
        ranks = stats.rankdata(centred, axis=0)[np.arange(len(labels)), labels]
        own = pd.Series(ranks).groupby(labels).agg(["mean", "size"])
        return float(((own["mean"] - (own["size"] + 1) / 2) / (len(labels) - own["size"])).mean())

    def losses(self, logits: np.ndarray) -> np.ndarray:
        """Each picture's Brier score, which tells alternatives apart sooner than right and wrong do."""
        truth = self.labels[: len(logits), None] == np.arange(self.width)
        return np.square(special.softmax(logits, axis=1) - truth).sum(axis=1)

    def likeliest_order(self, logits: np.ndarray, first: Order) -> Order:
        return max([first, *self.orders], key=lambda order: self.accuracy(logits[:, order]))

    def best_order(self) -> Order:
        """A usual order, or else the one that half of the pictures suggest and the other half confirm."""
        if len(self.orders) == 1:
            return self.same
        logits = self.logits({}, self.enough_for_order)
        best = self.likeliest_order(logits, self.same)
        if not self._beats(logits[:, best], logits):
            best = self.same
        # Where nothing tells, a class keeps its output.
        half, votes = len(logits) // 2, 0.5 * np.eye(self.width)[list(best)]
        np.add.at(votes, (self.labels[:half], logits[:half].argmax(axis=1)), 1)
        fitted = tuple(optimize.linear_sum_assignment(votes, maximize=True)[1].tolist())
        if not self._beats(logits[:, fitted], logits[:, best], start=half):
            return best
        np.add.at(votes, (self.labels[half : len(logits)], logits[half:].argmax(axis=1)), 1)
        return tuple(optimize.linear_sum_assignment(votes, maximize=True)[1].tolist())

    def _beats(self, new: np.ndarray, old: np.ndarray, start: int = 0, luck: float = _BY_LUCK) -> bool:
        fixed, broken = ((self.right(a) & ~self.right(b))[start:].sum() for a, b in ((new, old), (old, new)))
        return (
            self.accuracy(new) - self.accuracy(old) >= _FAR_BETTER
            and self.skill(new) >= _USEFUL
            and stats.binom.sf(fixed - 1, fixed + broken, 0.5) < luck
        )

    def far_better(self, changes: Changes, order: Order, earlier: Order) -> int | None:
        """The number of pictures that show it to be so."""
        spec = self.samples.spec
        second = (
            (_STUDY, _LOOK, _BY_LUCK) if len(self.rows) >= _LOOK + 2 * _GLANCE else (_STUDY, 0, _BY_LUCK / 2)
        )
        for n, start, luck in ((_LOOK, 0, _BY_LUCK_IF_PICKED), second):
            new, old = self.logits(changes, n)[:, order], self.logits({}, n)[:, earlier]
            if self.accuracy(new) - self.accuracy(old) < _FAR_BETTER / 2:
                return None
            # A sound model of a rare class, or one with a threshold, gains from any shift of its scores.
            has_bar = spec.threshold is not None or spec.sensitivity is not None
            if (
                self._beats(new, old, start, luck)
                and self.ranking(new) - self.ranking(old) >= (_FAR_BETTER / 2 if has_bar else -0.005)
                and self.accuracy(new, balanced=False) >= self.accuracy(old, balanced=False)
            ):
                return n
        return None

    def search(self) -> Changes:
        """One setting at a time, the assumed one first. A further change must earn its place."""
        first, second = (self._sizes, self._colours)[:: 1 if self.subject.size_assumed else -1]
        one = self._improved({}, first({}), 1)
        best = self._improved(one, second(one), 2 if one else 1)
        if best != one:
            alone = {name: value for name, value in best.items() if name not in one}
            best = self._improved(alone, [best, *first(alone)], 2)
        side = max(sides(self._preprocessing(best).size))
        near = [best | {"image_size": size} for size in (*_RARER_SIZES, 224) if 0.65 < size / side < 1.8]
        return self._improved(best, near, 2) if "image_size" in best else best

    def _sizes(self, start: Changes) -> list[Changes]:
        sizes: list[Size] = [size for size in _COMMON_SIZES if size <= 4 * max(sides(self.in_use.size))]
        pictures = self.samples.pictures
        own = {pictures.open(int(row)).size[::-1] for row in self.rows[:4]} if pictures is not None else set()
        if len(own) == 1:
            sizes += [
                (height, width)
                for height, width in own
                if min(height, width) >= 16 and height * width < 2**15
            ]
        return [start | {"image_size": Spec(image_size=size).image_size} for size in sizes]

    def _colours(self, start: Changes) -> list[Changes]:
        others = _OF_GREY if self.in_use.grey else (*_OF_COLOUR, {"bgr": not self.in_use.bgr})
        return [start | changes for changes in (*_NORMALISATIONS, *others)]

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

    def _tried(self, changes: Changes, n: int) -> np.ndarray:
        """In the order that suits them best. Where the model fails, they tell nothing."""
        with contextlib.suppress(Exception):  # At another size, a model's own code can fail in any way.
            if np.isfinite(logits := self.logits(changes, n)).all():
                return min(
                    (logits[:, order] for order in self.orders), key=lambda own: self.losses(own).sum()
                )
        return np.zeros((len(self.rows[:n]), self.width))

    def offer(self, changes: Changes, order: Order, n: int) -> Caution:
        new, old = self.logits(changes, n)[:, order], self.logits({}, n)
        if order != self.same:
            changes = changes | {"outputs": tuple(self.subject.outputs[place] for place in order)}
        text = (
            f"The set-up may be wrong. On {len(new)} pictures outside the test split, balanced accuracy is "
            f"{self.accuracy(old):.0%} as it stands, and {self.accuracy(new):.0%} with {_in_words(changes)}."
        )
        options = [f"{{{name}}} {_typed(name, value)}" for name, value in changes.items() if name != "bgr"]
        options += ["{bgr}" if changes["bgr"] else "{rgb}"] if "bgr" in changes else []
        return Caution(
            CODE,
            text,
            f"If it was trained so, give {' '.join(options)} instead.",
            changes=changes,
            words=_in_words(changes),
        )


def _typed(name: str, value: Any) -> str:
    return size_text(value) if name == "image_size" else ",".join(f"{number:g}" for number in value)


def _in_words(changes: Changes) -> str:
    said = [f"an image size of {size_text(changes['image_size'])}"] if "image_size" in changes else []
    said += ["another normalisation"] * ("mean" in changes)
    said += ["blue first" if changes.get("bgr") else "red first"] * ("bgr" in changes)
    return " and ".join(said + ["its outputs in another order"] * ("outputs" in changes))
