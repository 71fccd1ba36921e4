"""Maps of the same pictures under the original model and corrected ones."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np
from torch.nn.functional import adaptive_avg_pool2d

from detox_core.evaluation.evaluator import Evaluator
from detox_core.evaluation.outcome import Outcome
from detox_core.explain.saliency.explainers import occlusion
from detox_core.explain.saliency.gradcam import first_layer_needed, grad_cam
from detox_core.explain.saliency.samples import KEPT_SIDE
from detox_core.models.closed import ClosedModel
from detox_core.models.corrected import Corrected
from detox_core.models.correction import Correction
from detox_core.present.markup.pictures import Explained, saliency_grid

# Occlusion is slow, and no correction of a closed model changes its maps.
_occluded: WeakKeyDictionary[ClosedModel, dict[int, np.ndarray]] = WeakKeyDictionary()


def map_title(evaluator: Evaluator) -> str:
    """The kind of these maps."""
    return "Grad-CAM" if evaluator.model else "Occlusion"


def _maps(evaluator: Evaluator, rows: np.ndarray, result: Outcome | None) -> np.ndarray:
    positive = evaluator.samples.positive
    if isinstance(closed := evaluator.predictor, ClosedModel):
        known = _occluded.setdefault(closed, {})
        for row in (row for row in rows.tolist() if row not in known):
            lost = occlusion(closed, closed.inputs.tensor([row]), positive)
            known[row] = adaptive_avg_pool2d(lost, min(KEPT_SIDE, lost.shape[-1]))[0].numpy()
        return np.array([known[row] for row in rows.tolist()])
    model = evaluator.require_model()
    corrected = result.corrected() if result else Corrected(model.network, Correction(), 0.0)
    return grad_cam(corrected, model.store.whole(first_layer_needed(corrected), rows), positive)


def explained(evaluator: Evaluator, rows: np.ndarray, result: Outcome | None = None) -> Explained:
    """Under `result`'s correction, or under the original model."""
    logits = result.trial.logits_of(rows, result.strength) if result else evaluator.logits(rows)
    return Explained(evaluator.decide(logits), _maps(evaluator, rows, result))


def side_by_side(
    evaluator: Evaluator,
    rows: np.ndarray,
    results: Mapping[str, Outcome | None],
    *,
    pictures_across: bool = True,
) -> str:
    versions = {name: explained(evaluator, rows, result) for name, result in results.items()}
    return saliency_grid(evaluator, rows, versions, pictures_across=pictures_across)
