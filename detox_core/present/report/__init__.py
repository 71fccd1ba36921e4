"""One self-contained HTML file that opens offline and prints well."""

from detox_core.present.report.blocks import Section, document
from detox_core.present.report.study_report import report

__all__ = ["Section", "document", "report"]
