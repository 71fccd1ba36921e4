"""What a method and its options are, the table of them all, and a choice of one with its options."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from detox_core.correction import Correction
from detox_core.errors import DetoxError
from detox_core.methods.problem import Problem
from detox_core.metrics.counts import CRITERIA

Value = bool | int | float | str
Kind = Literal["edit", "trained", "head", "rule"]
USUAL = "p-clarc"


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


@dataclass(frozen=True, kw_only=True)
class Method:
    """`kind` says what changes: a layer's output, the weights after a layer, the head, or thresholds.

    `fit` gets the layer's canonical name, and finds each of its `options` as an attribute of the settings.
    """

    name: str
    title: str
    kind: Kind
    description: str
    source: str
    departures: str
    fit: Callable[[Problem, str, "Settings"], Correction]
    options: tuple[Option, ...] = ()
    binary_only: bool = False
    learns_from_groups: bool = True
    learns_from_train: bool = False  # too, where only the head has seen that split
    needs_groups: bool = False  # whenever it predicts
    needs_gradients: bool = False
    needs_scores: bool = True  # and not only predicted classes

    @property
    def has_layer(self) -> bool:
        return self.kind in ("edit", "trained")

    @property
    def why_no_layer(self) -> str:
        if self.kind == "rule":
            return "This method only moves the decision threshold, so it has no layer."
        return "This method retrains the last layer only."

    @property
    def needs(self) -> list[str]:
        needs = {
            "the model": self.kind != "rule",
            "scores": self.kind == "rule" and self.needs_scores,
            "gradients": self.needs_gradients,
            "two classes": self.binary_only,
            "groups to learn from": self.learns_from_groups,
            "each picture's group to predict": self.needs_groups,
        }
        return [need for need, holds in needs.items() if holds]


METHODS: dict[str, Method] = {}


def register(method: Method) -> None:
    known = all_options()
    if clash := [own.name for own in method.options if known.get(own.name, own) != own]:
        raise ValueError(f"Another method declares {clash[0]} differently. Share that option, or rename it.")
    METHODS[method.name] = method


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise DetoxError(f"There is no method called “{name}”. Choose from: {', '.join(METHODS)}.")
    return METHODS[name]


def all_options() -> dict[str, Option]:
    return COMMON | {option.name: option for method in METHODS.values() for option in method.options}


@dataclass(frozen=True, init=False)
class Settings:
    """A method, its layer, and every option as an attribute. `own` holds the others that are changed."""

    method: str = USUAL
    layer: str | None = None
    within_class: bool = True
    cav: str = "signal"
    criterion: str = "equalized_odds"
    refit: bool = False
    own: tuple[tuple[str, Value], ...] = ()

    def __init__(
        self, *, method: str = USUAL, layer: str | None = None, own: Any = (), **options: Any
    ) -> None:
        known, given = all_options(), dict(own) | options
        if unknown := sorted(given.keys() - known.keys()):
            raise DetoxError(f"No method has the option {unknown[0]!r}. Choose from: {', '.join(known)}.")
        values = {name: known[name].checked(value) for name, value in sorted(given.items())}
        common = {name: values.pop(name, option.default) for name, option in COMMON.items()}
        own = tuple((name, value) for name, value in values.items() if value != known[name].default)
        vars(self).update(common, method=method, layer=layer, own=own)

    def __getattr__(self, name: str) -> Any:
        if name not in (known := all_options()):
            raise AttributeError(name)
        return dict(self.own).get(name, known[name].default)

    def but(self, **changes: Any) -> "Settings":
        return Settings(**vars(self) | changes)

    def values(self, options: Iterable[Option]) -> dict[str, Value]:
        return {option.name: getattr(self, option.name) for option in options}

    def changed(self) -> dict[str, Value]:
        return self.values(o for o in all_options().values() if getattr(self, o.name) != o.default)

    def to_dict(self) -> dict[str, Any]:
        own = METHODS[self.method].options if self.method in METHODS else ()
        return {"method": self.method, "layer": self.layer} | self.values((*COMMON.values(), *own))
