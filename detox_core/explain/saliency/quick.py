"""Maps of a few pictures for the live pages, each drawn once."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.trial import Trial
from detox_core.explain.gallery import shuffled
from detox_core.explain.saliency.explainers import USUAL_KIND, at_once
from detox_core.explain.saliency.regions import SIGNIFICANT, mask_of, mean_of, signed_rank, within
from detox_core.explain.saliency.samples import (
    corrected_model,
    kept_maps,
    original_model,
    preset_group,
    preset_region,
)
from detox_core.result import Result

_MEASURED = 40  # pictures

# By the original's evaluator or a correction's trial, and then by strength and row.
_drawn: WeakKeyDictionary[Evaluator | Trial, dict[tuple[float, int], np.ndarray]] = WeakKeyDictionary()


def quick_kind(evaluator: Evaluator) -> str:
    return USUAL_KIND if evaluator.model else "occlusion"


def explained_classes(evaluator: Evaluator, rows: np.ndarray) -> np.ndarray:
    """The positive class, or where there is none, each picture's own."""
    samples = evaluator.samples
    return samples.labels[rows] if samples.every_class else np.full(len(rows), samples.positive)


def quick_maps(evaluator: Evaluator, rows: np.ndarray, result: Result | None = None) -> np.ndarray:
    """Under `result`'s correction, or under the original model: (rows, height, width)."""
    if result is None or not result.strength or not result.trial.correction.changes_network:
        return _remembered(evaluator, rows, None)
    if not result.trial.is_linear:
        return _remembered(evaluator, rows, result)
    # Gradients are as linear in the strength as the logits, so a slider needs no further pass.
    none, full = (_remembered(evaluator, rows, end) for end in (None, Result(result.trial, 1.0)))
    return none + result.strength * (full - none)


def _remembered(evaluator: Evaluator, rows: np.ndarray, result: Result | None) -> np.ndarray:
    known = _drawn.setdefault(result.trial if result else evaluator, {})
    strength, inputs = result.strength if result else 0.0, evaluator.predictor.inputs
    assert inputs is not None
    if len(new := np.array([row for row in rows.tolist() if (strength, row) not in known], int)):
        model = corrected_model(result) if result else original_model(evaluator)
        classes, size = explained_classes(evaluator, new), at_once(inputs.tensor(new[:1]).shape)
        for about in np.unique(classes).tolist():
            alike = new[classes == about]
            for part in np.array_split(alike, -(-len(alike) // size) if evaluator.model else len(alike)):
                maps = kept_maps(model, quick_kind(evaluator), inputs.tensor(part), about)
                known |= {(strength, row): found for row, found in zip(part.tolist(), maps, strict=True)}
    return np.array([known[strength, row] for row in rows.tolist()])


@dataclass(frozen=True)
class Marked:
    """The `share` of `n` maps that lies on a known thing, which takes up `area` of the picture."""

    name: str
    share: float
    area: float
    n: int
    clear: bool  # It draws over twice its due, and more than the rest in a test across pictures.


def marked_share(evaluator: Evaluator, split: str, result: Result | None = None) -> Marked | None:
    """None unless the data set says where a group's mark lies, as the demo does of its neckties."""
    region, code = preset_region(evaluator), preset_group(evaluator)
    if region is None or code is None or evaluator.model is None:
        return None
    rows, grouping = shuffled(evaluator, evaluator.rows(split)), evaluator.grouping()
    if not len(rows := rows[grouping.codes[rows] == code][:_MEASURED]):
        return None
    found, area = within(quick_maps(evaluator, rows, result), region), float(mask_of(region).mean())
    share = mean_of(found["RRF"])
    clear = share.low > 2 * area and signed_rank(found["DET"]).p < SIGNIFICANT
    return Marked(grouping.labels[code], share.value, area, share.n, clear) if share.n else None
