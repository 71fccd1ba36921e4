"""HTML for pages and reports alike. Templates escape everything, so users' text stays text."""

from detox_core.present.markup.confusion import confusion_tables
from detox_core.present.markup.pictures import picture_strip

__all__ = ["confusion_tables", "picture_strip"]
