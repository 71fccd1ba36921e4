"""The table of debiasing methods. A new method is one file, and one line in the table."""

from detox_core.base.errors import DetoxError
from detox_core.methods.base import Method
from detox_core.methods.cavs import CAVS
from detox_core.methods.families import (
    clarc,
    combined,
    dfr,
    finetune,
    leace,
    random_direction,
    savani,
    thresholds,
    zhang,
)

__all__ = ["CAVS", "METHODS", "Method", "find_method"]

METHODS = {
    method.name: method
    for method in (
        clarc.P_CLARC,
        clarc.A_CLARC,
        clarc.RR_CLARC,
        leace.LEACE,
        dfr.DFR,
        combined.ERASE_RETRAIN,
        finetune.FINETUNE,
        savani.RANDOM_PERTURBATION,
        savani.LAYERWISE,
        savani.ADVERSARIAL,
        zhang.ZHANG,
        thresholds.THRESHOLD,
        thresholds.GROUP_THRESHOLDS,
        thresholds.REJECT_OPTION,
        random_direction.RANDOM_DIRECTION,
    )
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise DetoxError(f"There is no method called “{name}”. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
