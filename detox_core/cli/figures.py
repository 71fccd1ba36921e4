"""An audit's figures, worded alike in every command."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from detox_core.metrics import Audit
    from detox_core.metrics.intervals import Estimate

SMALL_MARK = "* Few rows, so the figures are rough."


def number(value: float, *, signed: bool = False) -> str:
    return f"{value:{'+' if signed else ''}.3f}" if math.isfinite(value) else "undefined"


def interval(value: float, low: float, high: float, *, signed: bool = False) -> str:
    shown = [number(part, signed=signed) for part in (value, low, high)]
    return "{} [{}, {}]".format(*shown) if math.isfinite(value) else shown[0]


def estimate(figure: "Estimate", *, signed: bool = False) -> str:
    return interval(figure.value, figure.low, figure.high, signed=signed)


def accuracies(audit: "Audit") -> dict[str, "Estimate"]:
    return {
        "Mean cell accuracy": audit.mean_cell_accuracy,
        "Worst cell accuracy": audit.worst_cell_accuracy,
        "Balanced accuracy": audit.balanced_accuracy,
        "Plain accuracy": audit.accuracy,
    }


def gap_titles() -> dict[str, str]:
    from detox_core.metrics.counts import CRITERIA

    return {key: f"{criterion.title} ({criterion.term})" for key, criterion in CRITERIA.items()}
