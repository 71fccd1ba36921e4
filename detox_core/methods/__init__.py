"""Debiasing methods. A new one is one file in families/."""

from detox_core.methods import families
from detox_core.methods.options import AIM, CAV, CRITERION, FLOOR, Option
from detox_core.methods.registry import METHODS, Method, Settings, find_method

__all__ = ["AIM", "CAVS", "CRITERION", "FLOOR", "METHODS", "Method", "Option", "Settings", "find_method"]

CAVS = CAV.choices
families.load()
