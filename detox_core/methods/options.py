"""A method's option, declared once for its control, its flag and its saved form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from detox_core.errors import DetoxError
from detox_core.metrics.counts import CRITERIA

Value = bool | int | float | str


@dataclass(frozen=True, kw_only=True)
class Option:
    """A switch, a number within `bounds`, or one of `choices` (by label), as the type of `default` says."""

    name: str
    default: Value
    title: str
    help: str
    choices: Mapping[str, str] = field(default_factory=dict)
    bounds: tuple[float, float] = (0, np.inf)
    opposite: str = ""  # A switch's name when off, if not no-NAME.

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def off_flag(self) -> str:
        return f"--{self.opposite}" if self.opposite else f"--no-{self.flag[2:]}"

    def checked(self, value: Any) -> Value:
        kind = type(self.default)
        if kind is bool:
            allowed, wanted = value in (True, False), "true or false"
        elif kind is str:
            allowed, wanted = value in list(self.choices), f"from: {', '.join(self.choices)}"
        else:
            low, high = self.bounds
            is_number = isinstance(value, Integral if kind is int else Real)
            allowed = is_number and low <= value <= high and value < np.inf
            wanted = f"a {'whole ' * (kind is int)}number from {low:g}{f' to {high:g}' * (high < np.inf)}"
        if not allowed:
            raise DetoxError(f"{value!r} is not a value of {self.name}. Choose {wanted}.")
        return kind(value)


WITHIN_CLASS = Option(
    name="within_class",
    default=True,
    title="Compare within each class",
    help="Compares groups among pictures with the same label, so that the label itself is not erased. "
    "Off gives the published form.",
    opposite="across-classes",
)
CAV = Option(
    name="cav",
    default="signal",
    title="Direction",
    help="How the direction in which groups differ is found (concept activation vector).",
    choices={
        "signal": "Difference of group means",
        "svm": "Support vector machine",
        "logistic": "Logistic regression",
        "ridge": "Ridge regression",
    },
)
CRITERION = Option(
    name="criterion",
    default="equalized_odds",
    title="Fairness measure",
    help="The gap that thresholds close, and that the summary tells of.",
    choices={key: criterion.title for key, criterion in CRITERIA.items()},
)
AIM = Option(
    name="aim",
    default="gap",
    title="Aim",
    help="Whether to bring the groups together, or to raise the group and class that is served worst.",
    choices={"gap": "Close the gap", "worst-group": "Raise the worst group"},
)
FLOOR = Option(
    name="floor",
    default=0.0,
    title="Find at least this share in every group",
    help="Lowers the bar for a positive answer until every group's real cases are found this often "
    "(sensitivity). It takes the place of any other aim. 0 sets no floor.",
    bounds=(0, 0.99),
)
REFIT = Option(
    name="refit",
    default=False,
    title="Learn from tuning pictures too",
    help="More pictures give a steadier correction. Each tuning picture is then judged by a copy that did "
    "not learn from it (cross-validation).",
)
# Several families have these. They are accepted with any method, and listed in every result.
COMMON = {option.name: option for option in (WITHIN_CLASS, CAV, CRITERION, REFIT)}
