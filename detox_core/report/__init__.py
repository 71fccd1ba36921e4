"""One self-contained HTML file that opens offline and prints well."""

from detox_core.report.study_report import report

__all__ = ["report"]
