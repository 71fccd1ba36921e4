"""Altair charts from tidy tables, for pages and reports alike."""

from detox_core.present.charts.base import Chart
from detox_core.present.charts.change import before_and_after, crude_and_adjusted
from detox_core.present.charts.comparison import group_changes, ranking_pair, standings, trade_off
from detox_core.present.charts.curves import MOST_GROUPS, histograms, reliability, roc, telling_groups
from detox_core.present.charts.groups import MOST_CLASSES, class_map, heat_map, key, measure_term
from detox_core.present.charts.rankings import ranked_columns, runs_chart
from detox_core.present.charts.strengths import pair_grids, strength_curve
from detox_core.present.leaders import leaders

__all__ = [
    "MOST_CLASSES",
    "MOST_GROUPS",
    "Chart",
    "before_and_after",
    "class_map",
    "crude_and_adjusted",
    "group_changes",
    "heat_map",
    "histograms",
    "key",
    "leaders",
    "measure_term",
    "pair_grids",
    "ranked_columns",
    "ranking_pair",
    "reliability",
    "roc",
    "runs_chart",
    "standings",
    "strength_curve",
    "telling_groups",
    "trade_off",
]
