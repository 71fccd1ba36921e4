"""Maps of the same pictures before and after a correction, and the choice of those pictures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import adaptive_avg_pool2d

from detox_core.base import jobs
from detox_core.correction import Correction, Thresholds, class_offsets
from detox_core.data.demo.drawing import NECKTIE_REGION
from detox_core.data.pictures.decoding import decode
from detox_core.errors import DetoxError
from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.gallery import cells_of, shuffled, taking_turns
from detox_core.explain.saliency.explainers import EXPLAINERS, at_once, classifier_of
from detox_core.explain.saliency.overlay import thumbnail
from detox_core.explain.saliency.placing import Explainable, placed, where_placed
from detox_core.explain.saliency.regions import Region
from detox_core.models.closed import ClosedModel
from detox_core.models.corrected.module import Corrected
from detox_core.models.inputs import Inputs
from detox_core.result import Result

SHOWN = 6
KEPT_SIDE = 64
MOST_GROUPS = 8
_PER_CELL, _IN_ALL, _SLOW_SHARE = 40, 320, 4


@dataclass(frozen=True, eq=False)
class Pairs:
    """Maps (n, height, width), and each model's answers where they are known."""

    before: np.ndarray
    after: np.ndarray
    frames: Sequence[Image.Image] = ()
    answers: tuple[np.ndarray | None, np.ndarray | None] = (None, None)


@dataclass(frozen=True, eq=False)
class Sample:
    """Maps for the same number of pictures from each label × group, where it has that many."""

    pairs: Pairs
    labels: np.ndarray
    codes: np.ndarray
    mean_pictures: dict[tuple[int, int], Image.Image]  # by label and group
    groups_left_out: int


def preset_region(evaluator: Evaluator) -> Region | None:
    pictures = evaluator.samples.pictures
    return NECKTIE_REGION if pictures is not None and pictures.drawn else None


def preset_group(evaluator: Evaluator) -> int | None:
    """The group that has something in the preset region."""
    keys = list(evaluator.grouping().keys)
    return keys.index(("necktie",)) if preset_region(evaluator) and ("necktie",) in keys else None


def _inputs(evaluator: Evaluator) -> Inputs:
    return evaluator.predictor.inputs or evaluator.require_model().inputs


def original_model(evaluator: Evaluator) -> Explainable:
    if isinstance(evaluator.predictor, ClosedModel):
        return evaluator.predictor
    model = evaluator.require_model()
    return placed(Corrected(model.network, Correction(), 0.0), model.store.device)


def corrected_model(result: Result) -> Explainable:
    return placed(result.corrected(), result.evaluator.require_model().store.device)


def kept_maps(model: Explainable, kind: str, pictures: torch.Tensor, about: int) -> np.ndarray:
    """Maps for the class `about`, no finer than they are shown."""
    maps = where_placed(model, pictures, lambda there, given: EXPLAINERS[kind].maps(there, given, about))
    return adaptive_avg_pool2d(maps, min(KEPT_SIDE, maps.shape[-1])).numpy()


def _versions(result: Result, kind: str) -> list[Explainable]:
    """The original model, and the corrected one if its maps can differ."""
    if EXPLAINERS[kind].needs_layers:
        result.evaluator.require_model()
    original, differs = original_model(result.evaluator), result.trial.correction.changes_network
    return [original, corrected_model(result)] if differs and result.strength else [original]


def _paired(result: Result, kind: str, n: int, tensor: Callable[[slice], torch.Tensor]) -> list[np.ndarray]:
    explainer, models = EXPLAINERS[kind], _versions(result, kind)
    size = max(1, at_once(tensor(slice(1)).shape) // (32 if explainer.slow else 1))
    found: list[list[np.ndarray]] = [[] for _ in models]
    for start in range(0, n, size):
        with jobs.part(f"Drawing {explainer.title} maps", start // size, -(-n // size)):
            pictures = tensor(slice(start, start + size))
            for model, kept in zip(models, found, strict=True):
                kept.append(kept_maps(model, kind, pictures, result.evaluator.samples.positive))
    return [np.concatenate(found[0]), np.concatenate(found[-1])]


def pairs_of_rows(result: Result, kind: str, rows: np.ndarray) -> Pairs:
    evaluator = result.evaluator
    inputs = _inputs(evaluator)
    before, after = _paired(result, kind, len(rows), lambda part: inputs.tensor(rows[part]))
    answers = evaluator.decide(result.trial.logits_of(rows, result.strength))
    frames = [thumbnail(inputs.frame(row)) for row in rows]
    return Pairs(before, after, frames, (evaluator.predictions(rows), answers))


def _logits(model: Explainable, pictures: torch.Tensor) -> torch.Tensor:
    return classifier_of(model)(pictures).detach()


def pairs_of_files(result: Result, kind: str, files: Sequence[tuple[str, bytes]]) -> Pairs:
    """For (name, content) files. A rule that needs the person's group gives them no answer."""
    evaluator, models = result.evaluator, _versions(result, kind)
    if (preprocessing := evaluator.predictor.preprocessing) is None:
        raise DetoxError("This model's preprocessing is unknown. Choose pictures from the study.")
    frames = [preprocessing.frame(decode(content, name)) for name, content in files]
    pictures, positive = preprocessing.tensor(frames), evaluator.samples.positive
    before, after = _paired(result, kind, len(frames), pictures.__getitem__)
    with torch.no_grad():
        first, second = (where_placed(models[at], pictures, _logits).numpy() for at in (0, -1))
    rule = result.trial.correction.thresholds or Thresholds(0.0)
    second = second - result.strength * class_offsets(rule.common, positive, second.shape[1])
    answers: tuple[np.ndarray | None, np.ndarray | None]
    answers = (evaluator.decide(first), None if rule.by_group else evaluator.decide(second))
    if isinstance(closed := models[0], ClosedModel) and closed.needs_groups:
        answers = (None, None)
    return Pairs(before, after, [thumbnail(frame) for frame in frames], answers)


def matching_rows(
    result: Result, split: str, code: int | None, which: str | tuple[int, int] = "all"
) -> np.ndarray:
    """A group's rows: "all", "fixed", "broken", or a (label, original answer) cell. None is everyone."""
    evaluator = result.evaluator
    rows = evaluator.rows(split)
    labels, before = evaluator.samples.labels[rows], evaluator.predictions(rows)
    wanted = np.full(len(rows), True) if code is None else evaluator.grouping().codes[rows] == code
    if isinstance(which, tuple):
        wanted &= (labels == which[0]) & (before == which[1])
    elif which != "all":
        right = evaluator.decide(result.trial.logits(split, result.strength)) == labels
        wanted &= right & (before != labels) if which == "fixed" else ~right & (before == labels)
    rows = shuffled(evaluator, rows[wanted])
    return taking_turns(rows, cells_of(evaluator, rows))


def sample(result: Result, kind: str, split: str) -> Sample:
    evaluator = result.evaluator
    inputs, all_codes = _inputs(evaluator), evaluator.grouping().codes
    rows = shuffled(evaluator, evaluator.rows(split))
    if (units := evaluator.units(rows)) is not None:  # The tests need independent pictures.
        rows = rows[np.sort(np.unique(units, return_index=True)[1])]
    groups, sizes = np.unique(all_codes[rows], return_counts=True)
    rows = rows[np.isin(all_codes[rows], groups[np.argsort(-sizes, kind="stable")[:MOST_GROUPS]])]
    cells = cells_of(evaluator, rows)
    most = min(_IN_ALL, _PER_CELL * len(np.unique(cells))) // (_SLOW_SHARE if EXPLAINERS[kind].slow else 1)
    rows = taking_turns(rows, cells)[:most]
    before, after = _paired(result, kind, len(rows), lambda part: inputs.tensor(rows[part]))
    labels, codes = evaluator.samples.labels[rows], all_codes[rows]
    means: dict[tuple[int, int], Image.Image] = {}
    for label, code in set(zip(labels.tolist(), codes.tolist(), strict=True)):
        jobs.report("Averaging pictures", len(means), len(np.unique(cells)))
        frames = [thumbnail(inputs.frame(row)) for row in rows[(labels == label) & (codes == code)]]
        means[label, code] = Image.fromarray(np.array(frames).mean(axis=0).astype(np.uint8))
    return Sample(Pairs(before, after), labels, codes, means, max(0, len(groups) - MOST_GROUPS))
