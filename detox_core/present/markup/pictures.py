"""Pictures with their labels and the model's answers."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image

from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.saliency.overlay import data_uri, overlay, shared_scale, thumbnail
from detox_core.present.markup.templates import render
from detox_core.present.names import spoken_classes

_ONE_SIDED = 0.75  # of a map's colour
_SHORT_HEAD = 10  # letters that fit sideways beside a picture


@dataclass(frozen=True)
class Explained:
    """One model's predicted classes (n,) and saliency maps (n, height, width) for some pictures.

    `about` (n,) is the class that each map explains, if not the positive one.
    """

    predictions: np.ndarray
    maps: np.ndarray
    about: np.ndarray | None = None


@dataclass(frozen=True)
class Tile:
    source: str
    title: str = ""
    lines: tuple[str, ...] = ()
    answer: str = ""
    right: bool | None = None
    contrary: bool = False  # The answer goes against the colours of its map.


def frame(evaluator: Evaluator, row: int) -> Image.Image:
    """The picture as the model sees it, where there is a model."""
    if inputs := evaluator.predictor.inputs:
        return inputs.frame(row)
    if evaluator.samples.pictures is None:
        raise DetoxError("This study has no pictures. Name the column of picture files on the Setup page.")
    return evaluator.samples.pictures.open(row)


def is_drawn(evaluator: Evaluator) -> bool:
    return evaluator.samples.pictures is not None and evaluator.samples.pictures.drawn


def row_tile(evaluator: Evaluator, row: int, picture: Image.Image | None, predicted: int | None) -> Tile:
    samples, grouping = evaluator.samples, evaluator.grouping() if evaluator.spec.groups else None
    group = [grouping.labels[grouping.codes[row]]] if grouping else []
    return Tile(
        source=data_uri(thumbnail(picture)) if picture else "",
        title=str(samples.names[row]),
        lines=(*group, f"labelled {spoken_classes(samples)[samples.labels[row]]}"),
        answer="" if predicted is None else spoken_classes(samples)[predicted],
        right=None if predicted is None else bool(predicted == samples.labels[row]),
    )


def picture_strip(evaluator: Evaluator, rows: np.ndarray, predictions: np.ndarray | None = None) -> str:
    """A row whose picture is absent, as it may be in a study of scores, shows its name instead."""
    tiles = []
    for place, row in enumerate(map(int, rows)):
        try:
            picture = frame(evaluator, row)
        except DetoxError:
            picture = None
        tiles.append(row_tile(evaluator, row, picture, None if predictions is None else predictions[place]))
    return render("strip", tiles=tiles, drawn=is_drawn(evaluator))


def map_tile(
    evaluator: Evaluator, drawn: Image.Image, saliency: np.ndarray, answer: int, label: int | None, about: int
) -> Tile:
    """A map of the evidence for class `about`, over the model's answer."""
    classes = spoken_classes(evaluator.samples)
    against = saliency < 0 if answer == about else (saliency > 0) & (len(classes) == 2)
    return Tile(
        data_uri(drawn),
        lines=() if saliency.any() else ("No signal",),
        answer=classes[answer],
        right=None if label is None else bool(answer == label),
        contrary=bool(np.abs(saliency[against]).sum() > _ONE_SIDED * np.abs(saliency).sum()),
    )


def saliency_grid(evaluator: Evaluator, rows: np.ndarray, versions: Mapping[str, Explained]) -> str:
    """The same pictures under each version of the model, on one colour scale."""
    samples, scale = evaluator.samples, shared_scale(explained.maps for explained in versions.values())
    frames = [frame(evaluator, row) for row in rows.tolist()]
    lines = [[row_tile(evaluator, row, own, None) for row, own in zip(rows.tolist(), frames, strict=True)]]
    for explained in versions.values():
        about = np.full(len(rows), samples.positive) if explained.about is None else explained.about
        each = zip(frames, explained.maps, explained.predictions, samples.labels[rows], about, strict=True)
        lines.append(
            [map_tile(evaluator, overlay(own, found, scale), found, *rest) for own, found, *rest in each]
        )
    return render(
        "saliency",
        heads=["Picture", *versions],
        long_heads=max(map(len, versions)) > _SHORT_HEAD,
        lines=lines,
        about="its label" if samples.every_class else f"“{spoken_classes(samples)[samples.positive]}”",
        drawn=is_drawn(evaluator),
    )
