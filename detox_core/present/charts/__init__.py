"""Altair charts from tidy tables, for pages and reports alike."""

from detox_core.present.charts.change import before_and_after
from detox_core.present.charts.comparison import group_changes, ranking_pair, standings, trade_off
from detox_core.present.leaders import leaders

__all__ = [
    "before_and_after",
    "group_changes",
    "leaders",
    "ranking_pair",
    "standings",
    "trade_off",
]
