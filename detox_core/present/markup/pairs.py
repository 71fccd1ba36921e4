"""Maps of the same pictures under the original model and corrected ones."""

from collections.abc import Mapping

import numpy as np

from detox_core.evaluation.evaluator import Evaluator
from detox_core.explain.saliency.explainers import EXPLAINERS
from detox_core.explain.saliency.quick import explained_classes, quick_kind, quick_maps
from detox_core.present.markup.pictures import Explained, saliency_grid
from detox_core.result import Result


def map_title(evaluator: Evaluator) -> str:
    """The kind of these maps."""
    return EXPLAINERS[quick_kind(evaluator)].title


def explained(evaluator: Evaluator, rows: np.ndarray, result: Result | None = None) -> Explained:
    """Under `result`'s correction, or under the original model."""
    logits = result.trial.logits_of(rows, result.strength) if result else evaluator.logits(rows)
    maps = quick_maps(evaluator, rows, result)
    return Explained(evaluator.decide(logits), maps, explained_classes(evaluator, rows))


def side_by_side(evaluator: Evaluator, rows: np.ndarray, results: Mapping[str, Result | None]) -> str:
    versions = {name: explained(evaluator, rows, result) for name, result in results.items()}
    return saliency_grid(evaluator, rows, versions)
