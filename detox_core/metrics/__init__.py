"""Per-group counts, and every accuracy, gap and interval that derives from them."""

from detox_core.metrics.audit import Audit
from detox_core.metrics.change import Change
from detox_core.metrics.counts import CRITERIA, SMALL, Criterion, count, gap, mean_cell_accuracy
from detox_core.metrics.grouping import MAX_GROUPS, MISSING, Grouping, determines_target, group_rows
from detox_core.metrics.intervals import Estimate
from detox_core.metrics.significance import Chance

__all__ = [
    "CRITERIA",
    "MAX_GROUPS",
    "MISSING",
    "SMALL",
    "Audit",
    "Chance",
    "Change",
    "Criterion",
    "Estimate",
    "Grouping",
    "count",
    "determines_target",
    "gap",
    "group_rows",
    "mean_cell_accuracy",
]
