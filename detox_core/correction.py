"""The public path of what a method returns."""

from detox_core.methods.correction import MAX_STRENGTH, Correction, Edit, Thresholds
from detox_core.methods.registry import Settings
from detox_core.metrics.decisions import decide, lowered, margins, scores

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
