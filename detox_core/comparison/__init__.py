"""Try many corrections on one study, and recommend one without looking at the test split."""

from detox_core.comparison.entry import Entry
from detox_core.comparison.goal import Goal
from detox_core.comparison.plan import DEFAULT_METHODS
from detox_core.comparison.search import Comparison

__all__ = ["DEFAULT_METHODS", "Comparison", "Entry", "Goal"]
