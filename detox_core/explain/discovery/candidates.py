"""Slices worth trying. Each is defined by a picture or its row alone, never by a label or an answer."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from detox_core.data.samples import Origin, Samples
from detox_core.explain.discovery.clusters import agreement, crowding, kinds
from detox_core.models.predictor import Model

COLUMN, PAIR, MEASURED, WORDS, ACTIVATIONS = "column", "pair", "measured", "words", "activations"
SOURCES = (COLUMN, PAIR, MEASURED, WORDS, ACTIVATIONS)  # from the easiest to explain to the hardest
FEWEST = 8  # rows on either side, in each half
MOST_CROWDED = 0.45
ALIKE = 0.7  # Slices that correlate this much are one.
_MOST_PAIRS, _MOST_LAYERS = 4000, 8

Scorer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A row is inside where its `score` is above 0. `seen` says that of the rows that propose slices.

    A `distinct` slice is a kind of its own, and not one end of a continuum. `opposite` names the other side.
    """

    name: str
    source: str
    score: Scorer
    seen: np.ndarray
    distinct: bool = True
    detail: str = ""
    columns: tuple[str, ...] = ()
    opposite: str = ""

    @property
    def origin(self) -> Origin:
        if self.columns:
            return Origin.TABLE
        return Origin.MEASURED if self.source == MEASURED else Origin.MODEL_LABELLED


def from_columns(samples: Samples, columns: list[str], rows: np.ndarray) -> Iterator[Candidate]:
    """Each value of each column, and then of each pair of columns until there are very many."""
    cells = {column: samples.attributes[column].astype("category").cat for column in columns}
    codes = {column: own.codes.to_numpy(np.int64) for column, own in cells.items()}

    def having(chosen: tuple[str, ...], values: np.ndarray) -> Candidate:
        def score(rows: np.ndarray) -> np.ndarray:
            return np.all([codes[c][rows] == v for c, v in zip(chosen, values, strict=True)], axis=0) - 0.5

        name = " and ".join(f"{c}: {cells[c].categories[v]}" for c, v in zip(chosen, values, strict=True))
        return Candidate(name, PAIR if len(chosen) > 1 else COLUMN, score, score(rows) > 0, columns=chosen)

    def common(chosen: tuple[str, ...]) -> Iterator[Candidate]:
        values, sizes = np.unique([codes[column][rows] for column in chosen], axis=1, return_counts=True)
        return (having(chosen, own) for own in values.T[sizes >= FEWEST])

    for column in columns:
        yield from common((column,))
    pairs = itertools.chain.from_iterable(map(common, itertools.combinations(columns, 2)))
    yield from itertools.islice(pairs, _MOST_PAIRS)


def telling_layers(model: Model) -> list[str]:
    """Spread from the picture to the head."""
    places = np.linspace(0, len(model.layers) - 1, min(len(model.layers), _MOST_LAYERS)).round()
    return [model.layers[int(place)] for place in places]


def from_activations(model: Model, rows: np.ndarray, more: np.ndarray, seed: int) -> Iterator[Candidate]:
    """`more` rows help to show what kinds of picture there are."""
    layers, every = telling_layers(model), np.concatenate([rows, more])
    model.store.fill(every)
    features = {layer: model.store.pooled(layer, every) for layer in layers}
    if len(layers) > 1 and np.array_equal(features[layers[-1]], features[layers[-2]]):
        layers.pop()  # The head reads the last block's means.
    if not (layers := [layer for layer in layers if features[layer].std(axis=0).max() > 1e-6]):
        return
    scores, weights, biases = kinds([features[layer] for layer in layers], seed)
    crowded, inside = np.array([crowding(own) for own in scores.T]), scores > 0
    left = np.isfinite(crowded)
    # Most seeds end in a cut that another has found. The cleanest stands for them all.
    for place in np.argsort(crowded, kind="stable"):
        if left[place]:
            left &= np.abs(agreement(inside[:, place], inside)) < ALIKE
            distinct = bool(crowded[place] < MOST_CROWDED)
            score = linear(model, layers, weights[:, place], biases[place])
            yield Candidate("", ACTIVATIONS, score, inside[: len(rows), place], distinct)


def linear(model: Model, layers: list[str], weight: np.ndarray, bias: float) -> Scorer:
    return lambda rows: np.hstack([model.store.pooled(layer, rows) for layer in layers]) @ weight + bias
