"""HTML for pages and reports alike. Templates escape everything, so users' text stays text."""

from detox_core.present.markup.confusion import confusion_tables
from detox_core.present.markup.maps import THRESHOLD_NOTE, Averages, evidence_moved
from detox_core.present.markup.pairs import MapGrid, map_kinds, side_by_side
from detox_core.present.markup.pictures import picture_strip

__all__ = [
    "THRESHOLD_NOTE",
    "Averages",
    "MapGrid",
    "confusion_tables",
    "evidence_moved",
    "map_kinds",
    "picture_strip",
    "side_by_side",
]
