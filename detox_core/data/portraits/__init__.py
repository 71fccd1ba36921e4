"""Flat-illustration portraits of nobody, drawn from a few traits and a seed."""

from detox_core.data.portraits.drawing import MOUTH_REGION, NECKTIE_REGION, draw_portrait, portrait_digest
from detox_core.data.portraits.traits import PRESENTATIONS, SKIN_TONES, Traits

__all__ = [
    "MOUTH_REGION",
    "NECKTIE_REGION",
    "PRESENTATIONS",
    "SKIN_TONES",
    "Traits",
    "draw_portrait",
    "portrait_digest",
]
