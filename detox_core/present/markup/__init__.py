"""HTML for pages and reports alike. Templates escape everything, so users' text stays text."""

from detox_core.present.markup.confusion import commonest_mistake, confusion_tables, worst_first
from detox_core.present.markup.erased import erased_ends
from detox_core.present.markup.glance import audit_glance, change_glance, frames
from detox_core.present.markup.maps import THRESHOLD_NOTE, Averages, evidence_moved
from detox_core.present.markup.pairs import MapGrid, map_kinds, side_by_side
from detox_core.present.markup.pictures import picture_strip

__all__ = [
    "THRESHOLD_NOTE",
    "Averages",
    "MapGrid",
    "audit_glance",
    "change_glance",
    "commonest_mistake",
    "confusion_tables",
    "erased_ends",
    "evidence_moved",
    "frames",
    "map_kinds",
    "picture_strip",
    "side_by_side",
    "worst_first",
]
