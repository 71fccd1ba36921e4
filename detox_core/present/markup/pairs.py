"""Grad-CAM for the same pictures under the original model and corrected ones."""

from collections.abc import Mapping

import numpy as np

from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.outcome import Outcome
from detox_core.explain.saliency.gradcam import first_layer_needed, grad_cam
from detox_core.metrics.decisions import decide
from detox_core.models.corrected import Corrected
from detox_core.models.correction import Correction
from detox_core.present.markup.pictures import Explained, saliency_grid


def explained(evaluator: Evaluator, rows: np.ndarray, result: Outcome | None = None) -> Explained:
    """Under `result`'s correction, or under the original model."""
    model, positive = evaluator.require_model(), evaluator.samples.positive
    corrected = result.corrected() if result else Corrected(model.network, Correction(), 0.0)
    maps = grad_cam(corrected, model.store.whole(first_layer_needed(corrected), rows), positive)
    logits = result.trial.logits_of(rows, result.strength) if result else evaluator.logits(rows)
    return Explained(decide(logits, positive), maps)


def side_by_side(
    evaluator: Evaluator,
    rows: np.ndarray,
    results: Mapping[str, Outcome | None],
    *,
    pictures_across: bool = True,
) -> str:
    versions = {name: explained(evaluator, rows, result) for name, result in results.items()}
    return saliency_grid(evaluator, rows, versions, pictures_across=pictures_across)
