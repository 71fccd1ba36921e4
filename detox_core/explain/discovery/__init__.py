"""Groups that nobody labelled, on which a model fails: proposed on some rows, and confirmed on others."""

from detox_core.explain.discovery.findings import Discovery, Finding
from detox_core.explain.discovery.search import discover
from detox_core.explain.discovery.words import PHRASES, WORDS_MODEL

__all__ = ["PHRASES", "WORDS_MODEL", "Discovery", "Finding", "discover"]
