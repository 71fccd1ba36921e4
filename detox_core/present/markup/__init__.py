"""HTML for pages and reports alike. Templates escape everything, so users' text stays text."""

from detox_core.present.markup.confusion import confusion_tables
from detox_core.present.markup.pairs import MapGrid, side_by_side
from detox_core.present.markup.pictures import picture_strip

__all__ = ["MapGrid", "confusion_tables", "picture_strip", "side_by_side"]
