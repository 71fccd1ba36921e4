"""Which settings of each method a comparison tries, and in what order."""

from typing import TYPE_CHECKING

from detox_core.correction import Settings
from detox_core.methods import METHODS, find_method

if TYPE_CHECKING:
    from detox_core.study import Study

CONTROL = "random-direction"
_KINDS_BY_COST = ("edit", "rule", "head", "trained")
_FIRST = ("p-clarc", "erase-retrain")


def quickest_first(methods: tuple[str, ...]) -> tuple[str, ...]:
    def cost(name: str) -> int:
        return -1 if name in _FIRST else _KINDS_BY_COST.index(find_method(name).kind)

    return tuple(sorted(dict.fromkeys(methods), key=cost))


DEFAULT_METHODS = quickest_first(tuple(METHODS))


def first_settings(name: str, criterion: str) -> Settings:
    """A method at its usual layer, cross-validated over fit and tune unless it trains step by step."""
    cheap = name in _FIRST or find_method(name).kind != "trained"
    return Settings(method=name, criterion=criterion, refit=cheap)


def deeper_settings(study: "Study", methods: tuple[str, ...], criterion: str) -> list[Settings]:
    return []
