"""Pictures with their labels and the model's answers."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Columns, Evaluator
from detox_core.explain.saliency.overlay import data_uri, thumbnail
from detox_core.present.markup.templates import render
from detox_core.present.readable import spoken_classes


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


def row_tile(
    evaluator: Evaluator, row: int, picture: Image.Image | None, predicted: int | None, by: Columns = None
) -> Tile:
    samples, grouping = evaluator.samples, evaluator.grouping(by) if by or evaluator.spec.groups else None
    group = [grouping.labels[grouping.codes[row]]] if grouping else []
    return Tile(
        source=data_uri(thumbnail(picture)) if picture else "",
        title=str(samples.names[row]),
        lines=(*group, f"labelled {spoken_classes(samples)[samples.labels[row]]}"),
        answer="" if predicted is None else spoken_classes(samples)[predicted],
        right=None if predicted is None else bool(predicted == samples.labels[row]),
    )


def row_tiles(
    evaluator: Evaluator, rows: np.ndarray, predictions: np.ndarray | None = None, by: Columns = None
) -> list[Tile]:
    """A row whose picture is absent, as it may be in a study of scores, shows its name instead."""
    tiles = []
    for place, row in enumerate(map(int, rows)):
        try:
            picture = frame(evaluator, row)
        except DetoxError:
            picture = None
        tiles.append(
            row_tile(evaluator, row, picture, None if predictions is None else predictions[place], by)
        )
    return tiles


def picture_strip(
    evaluator: Evaluator, rows: np.ndarray, predictions: np.ndarray | None = None, by: Columns = None
) -> str:
    return render("strip", tiles=row_tiles(evaluator, rows, predictions, by), drawn=is_drawn(evaluator))
