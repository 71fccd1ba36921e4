"""Debiasing methods. A new one is one file in families/."""

from detox_core.methods import families
from detox_core.methods.options import AIM, CRITERION, FLOOR, Option
from detox_core.methods.registry import METHODS, Method, Settings, find_method

__all__ = ["AIM", "CRITERION", "FLOOR", "METHODS", "Method", "Option", "Settings", "find_method"]

families.load()
