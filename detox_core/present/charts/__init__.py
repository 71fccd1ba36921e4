"""Altair charts from tidy tables, for pages and reports alike."""
