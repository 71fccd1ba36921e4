"""Debiasing methods. A new one is one file in families/."""

from detox_core.correction import MAX_STRENGTH, STRENGTHS
from detox_core.methods import families
from detox_core.methods.registry import (
    AIM,
    CRITERION,
    FLOOR,
    METHODS,
    REFIT,
    Method,
    Option,
    Settings,
    Value,
    all_options,
    find_method,
)

__all__ = [
    "AIM",
    "CRITERION",
    "FLOOR",
    "MAX_STRENGTH",
    "METHODS",
    "REFIT",
    "STRENGTHS",
    "Method",
    "Option",
    "Settings",
    "Value",
    "all_options",
    "find_method",
]

families.load()
