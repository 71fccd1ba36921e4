"""Try many corrections on one study, and recommend one without looking at the test split."""

from detox_core.evaluation.comparison.entry import Entry
from detox_core.evaluation.comparison.goal import Goal
from detox_core.evaluation.comparison.plan import DEFAULT_METHODS
from detox_core.evaluation.comparison.search import Search

__all__ = ["DEFAULT_METHODS", "Entry", "Goal", "Search"]
