"""The table of debiasing methods. A new method is one file, and one line in the table."""

from detox_core.errors import DetoxError
from detox_core.methods import clarc, dfr, finetune, leace, thresholds
from detox_core.methods.base import Method

METHODS = {
    method.name: method
    for method in (
        clarc.P_CLARC,
        leace.LEACE,
        dfr.DFR,
        finetune.FINETUNE,
        thresholds.THRESHOLD,
        thresholds.GROUP_THRESHOLDS,
        thresholds.REJECT_OPTION,
    )
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise DetoxError(f"There is no method called “{name}”. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]
