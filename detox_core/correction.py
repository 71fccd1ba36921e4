"""The public path of what a method returns."""

from detox_core.methods.registry import Settings
from detox_core.metrics.decisions import decide, lowered, margins, scores
from detox_core.models.correction import MAX_STRENGTH, Correction, Edit, Thresholds

__all__ = [
    "MAX_STRENGTH",
    "Correction",
    "Edit",
    "Settings",
    "Thresholds",
    "decide",
    "lowered",
    "margins",
    "scores",
]
