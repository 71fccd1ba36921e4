"""Pictures with their labels and the model's answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from detox_core.base.errors import DetoxError
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.saliency.overlay import data_uri, overlay, shared_scale, thumbnail
from detox_core.present.markup.templates import render


@dataclass(frozen=True)
class Explained:
    """One model's predicted classes (n,) and saliency maps (n, height, width) for some pictures."""

    predictions: np.ndarray
    maps: np.ndarray


@dataclass(frozen=True)
class Tile:
    source: str
    title: str = ""
    lines: tuple[str, ...] = ()
    answer: str = ""
    right: bool | None = None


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
        lines=(*group, f"labelled {samples.classes[samples.labels[row]]}"),
        answer="" if predicted is None else samples.classes[predicted],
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


def saliency_grid(
    evaluator: Evaluator, rows: np.ndarray, versions: Mapping[str, Explained], *, pictures_across: bool = True
) -> str:
    """The same pictures under each version of the model, on one colour scale."""
    scale = shared_scale(explained.maps for explained in versions.values())
    lines: list[Sequence[Tile]] = []
    for place, row in enumerate(map(int, rows)):
        picture = frame(evaluator, row)
        line = [row_tile(evaluator, row, picture, None)]
        for explained in versions.values():
            saliency, predicted = explained.maps[place], explained.predictions[place]
            line.append(
                Tile(
                    source=data_uri(overlay(picture, saliency, scale)),
                    lines=() if saliency.any() else ("No signal",),
                    answer=evaluator.samples.classes[predicted],
                    right=bool(predicted == evaluator.samples.labels[row]),
                )
            )
        lines.append(line)
    return render(
        "saliency",
        heads=["Picture", *versions],
        lines=list(zip(*lines, strict=True)) if pictures_across else lines,
        pictures_across=pictures_across,
        positive=evaluator.samples.classes[evaluator.samples.positive],
        drawn=is_drawn(evaluator),
    )
