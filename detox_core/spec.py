"""The whole set-up of a study, as plain values."""

import dataclasses
import hashlib
import json
import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from detox_core.base.arguments import check_type, kind_of
from detox_core.errors import Choice, DetoxError

DEMO = "demo"
IN_MEMORY = "in memory: "  # Begins the name of data or a model that only this process has.
MODEL_OPTIONS = ("mean", "std", "bgr", "output", "weights_key", "phrases", "assume")
# What a model's files leave open, and no other setting can say. Questions offer these.
ASSUMPTIONS = ("preprocessing", "relu", "usual-features", "new-head", "logits", "negative-output")
# Saved studies and bookmarks hold a set-up's key. It covers these fields always, and the others once set.
_ALWAYS_KEYED = [
    "data",
    "target",
    "positive",
    "groups",
    "seed",
    "model",
    "arch",
    "image_size",
    "outputs",
    "scores",
    "image_column",
    "split_column",
    "identity_column",
    "images_folder",
    "split_roles",
    "bins",
    "include_missing",
    "merges",
    "filters",
    "sample",
    "skew",
    "saved_digests",
]
Size = int | tuple[int, int]  # A square's side, or height and width.


def read_size(text: str) -> Size:
    if not (found := re.fullmatch(r"\s*(\d{1,9})\s*(?:[xX×]\s*(\d{1,9})\s*)?", text)):
        raise DetoxError(
            f"“{text}” is not a size.",
            "Set {image_size} to pixels, as in 224, or to height x width: 256x128.",
        )
    return int(found[1]) if found[2] is None else (int(found[1]), int(found[2]))


def size_text(size: Size) -> str:
    return "x".join(map(str, size)) if isinstance(size, tuple) else str(size)


def own_class(arch: str | None) -> tuple[str, str] | None:
    """The file and the name in FILE.py:NAME. None for a library's architecture."""
    found = re.fullmatch(r"(.+\.py)(?::(.*))?", arch or "", re.IGNORECASE)
    return found and (found[1], found[2] or "")


_PATHS = ("data", "model", "images_folder", "runs", "thresholds")
# What Python callers may pass for a field, where that is more than it then holds.
_ALSO_TAKEN: dict[str, Any] = {
    **dict.fromkeys(_PATHS, str | os.PathLike),
    "join": str | os.PathLike | tuple[str | os.PathLike, ...],
    "positive": str | float,
    "output": str | int,
    "image_size": str | int | tuple[int, ...],
    "mean": float | tuple[float, ...],
    "std": float | tuple[float, ...],
    "bins": dict[str, tuple[float | str, ...]],
    "merges": dict[str, dict[Any, Any]],
    "filters": dict[str, str | tuple[Any, ...]],
    "unknown": dict[str, str | tuple[Any, ...]],
}


def _built_in(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's own, which JSON can hold."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {name: _built_in(part) for name, part in value.items()}
    return tuple(map(_built_in, value)) if isinstance(value, list | tuple | range) else value


def _names(given: Any) -> tuple[str, ...]:
    """Python callers naturally pass a list, a lone name or a Path."""
    return tuple(os.fspath(one) for one in ([given] if isinstance(given, str | os.PathLike) else given))


def _listed_by_column(given: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    return {
        column: (values,) if isinstance(values, str) else tuple(map(str, values))
        for column, values in given.items()
    }


def _merges(given: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    return {
        column: {str(old): str(new) for old, new in pairs.items()} for column, pairs in given.items() if pairs
    }


def _size(given: Any) -> Size:
    size = read_size(given) if isinstance(given, str) else _built_in(given)
    if not isinstance(size, tuple):
        return size
    if len(size) != 2:
        raise DetoxError("An image size has two sides.", "Set {image_size} to height x width.")
    return size[0] if size[0] == size[1] else size


def _colours(given: Any) -> tuple[float, ...]:
    return (float(given),) if isinstance(given, Real) else tuple(map(float, given))


# How a field holds what it is given, so that equal set-ups are equal and have one key.
_HELD_AS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_PATHS, os.fspath),
    **dict.fromkeys(("groups", "join", "join_on", "sheet", "adjust_for", "phrases", "hidden"), _names),
    **dict.fromkeys(("bgr", "threshold", "sensitivity", "bins", "skew", "sample"), _built_in),
    **dict.fromkeys(("include_missing", "infer_groups"), _built_in),
    **dict.fromkeys(("positive", "output"), str),
    **dict.fromkeys(("mean", "std"), _colours),
    **dict.fromkeys(("filters", "unknown"), _listed_by_column),
    "dealt_by": _names,
    "merges": _merges,
    "seed": int,
    "white": float,
    "image_size": _size,
    "outputs": lambda given: tuple(_built_in(given)),
    "assume": lambda given: tuple(sorted(set(_names(given)))),
}
_NONE_IF_EMPTY = {
    *("join", "join_on", "sheet", "adjust_for", "phrases", "hidden", "assume"),
    *("unknown", "read_as", "added", "dealt_by", "infer_groups"),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Spec:
    """What to audit. A field left at None is read from the data or the model, or else asked for."""

    data: str = DEMO
    join: tuple[str, ...] | None = None  # Tables of more columns, matched by a key.
    join_on: tuple[str, ...] | None = None  # The key's name in each table.
    target: str | None = None
    positive: str | None = None
    groups: tuple[str, ...] = ()
    adjust_for: tuple[str, ...] | None = None  # Also compare the groups at the same mix of these columns.
    seed: int = 0

    model: str | None = None
    arch: str | None = None
    image_size: Size | None = None
    outputs: tuple[int, ...] | None = None
    scores: str | None = None
    runs: str | None = None  # The column that tells several models' answers apart, or a file for each.

    # One value, or one each for red, green and blue. `bgr` puts blue first, as OpenCV does.
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    bgr: bool | None = None
    # The key or position of the logits in what the model returns, and of the weights in a checkpoint.
    output: str | None = None
    weights_key: str | None = None
    phrases: tuple[str, ...] | None = None  # For a zero-shot model: one a class, in the classes' order.
    assume: tuple[str, ...] | None = None  # Some of ASSUMPTIONS.

    # The operating point: a score to exceed, or the share of positives to find outside the test split.
    threshold: float | None = None
    sensitivity: float | None = None
    thresholds: str | None = None  # A file with a threshold for each label.

    # For these three columns, "" means that there is none.
    image_column: str | None = None
    split_column: str | None = None
    identity_column: str | None = None
    images_folder: str | None = None
    split_roles: dict[str, str] = field(default_factory=dict)
    bins: dict[str, tuple[float, ...]] = field(default_factory=dict)
    unseen: str | None = None  # The rows that are new to the model, if the user must say: "all" or "test".
    overlap: str | None = None  # Test rows that share a picture or identity with others: "drop" or "keep".
    include_missing: bool = False
    infer_groups: bool | None = None  # Corrections also learn from rows whose group is guessed.

    encoding: str | None = None  # Of a text table that is not UTF-8.
    sheet: tuple[str, ...] | None = None  # Of each workbook that holds several tables.
    unknown: dict[str, tuple[str, ...]] | None = None  # Exactly these values of a column mean "not known".
    read_as: dict[str, str] | None = None  # What a column's cells are, where they could be several things.
    white: float | None = None  # The value that stands for white in pictures of more than 8 bits.

    # Shaping, in this order after binning. A filter names values as they are once merged.
    merges: dict[str, dict[str, str]] = field(default_factory=dict)
    filters: dict[str, tuple[str, ...]] = field(default_factory=dict)
    sample: int | None = None
    skew: float | None = None

    hidden: tuple[str, ...] | None = None  # Columns to treat as if the table lacked them.
    # Attributes that are not in the table, and the groups from before they were added: see `data.added`.
    added: dict[str, str] | None = None
    dealt_by: tuple[str, ...] | None = None

    # What the data and the model were when a saved study was written, and for which `task_key`.
    saved_digests: dict[str, str] = field(default_factory=dict, compare=False, repr=False)
    # Whether it was read from a file, an address or a page. Naming code then does not let that code run.
    second_hand: bool = field(default=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data, str | os.PathLike):
            raise DetoxError(
                f"`data` is {kind_of(self.data)}, and a Spec holds only a path. Give data in memory to Study "
                "itself, as in Study(frame, target=..., groups=..., scores=...)."
            )
        for about in dataclasses.fields(self):
            if (value := getattr(self, name := about.name)) is not about.default:
                check_type(name, value, _ALSO_TAKEN.get(name, about.type))
                value = _HELD_AS[name](value) if name in _HELD_AS else value
                object.__setattr__(self, name, None if name in _NONE_IF_EMPTY and not value else value)
        if not self.added:
            object.__setattr__(self, "dealt_by", None)
        self._check_model()
        self._check_operating_point()
        self._check_rows()

    def __repr__(self) -> str:
        usual, values = Spec(), {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.repr}
        changed = (f"{name}={value!r}" for name, value in values.items() if value != getattr(usual, name))
        return f"Spec({', '.join(changed)})"

    def __hash__(self) -> int:
        # Only what equal set-ups are sure to share: dictionaries compare whatever their order.
        return hash((self.data, self.target, self.positive, self.groups, self.model, self.scores, self.seed))

    def _check_model(self) -> None:
        for name, values, least in (("mean", self.mean, -math.inf), ("std", self.std, 0)):
            if values is None:
                continue
            if len(values) not in (1, 3) or not all(least < value < math.inf for value in values):
                raise DetoxError(
                    f"A {name} of {', '.join(map(str, values))} is not usable.",
                    "Give {mean} and {std} one number, or three for red, green and blue; {std} above 0.",
                )
        if unknown := [name for name in self.assume or () if name not in ASSUMPTIONS]:
            cause, known = f"There is no assumption “{unknown[0]}”.", ", ".join(ASSUMPTIONS)
            raise DetoxError(cause, "Set {assume} to some of: {known}.", known=known)
        if self.white is not None and not 0 < self.white < math.inf:
            raise DetoxError(f"White cannot be {self.white:g}.", "Set {white} to a value such as 4095.")
        if self.model and self.runs:
            raise DetoxError(
                "Runs are answers that models have already given.", "Leave out {model} or {runs}."
            )
        if self.model and self.scores:
            raise DetoxError("Both a model and a column of scores were given. Give just one of them.")

    def _check_operating_point(self) -> None:
        if (self.threshold is not None) + (self.sensitivity is not None) + bool(self.thresholds) > 1:
            remedy = "Give only one of {threshold}, {thresholds} and {sensitivity}."
            raise DetoxError("There are two operating points.", remedy)
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise DetoxError(
                f"The threshold is {self.threshold!r}.", "Set {threshold} to a score, such as 0.1."
            )
        if self.sensitivity is not None and not 0 < self.sensitivity <= 1:
            raise DetoxError(
                f"The sensitivity is {self.sensitivity!r}.",
                "Set {sensitivity} to a share up to 1, such as 0.9.",
            )

    def _check_rows(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise DetoxError(f"The seed is {self.seed}. Choose a whole number from 0 to {2**32 - 1}.")
        if self.unseen not in (None, "all", "test"):
            raise DetoxError(f"“{self.unseen}” names no rows.", "Set {unseen} to all or test.")
        if self.overlap not in (None, "drop", "keep"):
            raise DetoxError(f"There is no choice “{self.overlap}”.", "Set {overlap} to drop or keep.")
        if both := [name for name in self.adjust_for or () if name in (*self.groups, self.target)]:
            raise DetoxError(
                f"'{both[0]}' is the target or a group, so it cannot be held equal.", "Change {adjust_for}."
            )
        if empty := [column for column, values in self.filters.items() if not values]:
            raise DetoxError(f"The filter on '{empty[0]}' keeps no value. Name some, or remove the filter.")
        if self.sample is not None and self.sample < 2:
            raise DetoxError(f"The sample size is {self.sample}. Choose a whole number of rows, 2 or more.")
        if self.skew is not None and not 0.5 <= self.skew <= 1:
            raise DetoxError(
                f"The skew is {self.skew}. Choose a share from 0.5 (class and group unrelated) to 1."
            )

    def answered(self, choice: Choice) -> "Spec":
        """With a question's choice, which adds to the settings that go by column."""
        changes = dict(choice.settings)
        for name, value in changes.items():
            if name == "merges":
                changes[name] = self.merges | {col: self.merges.get(col, {}) | value[col] for col in value}
            elif isinstance(value, dict):
                changes[name] = (getattr(self, name) or {}) | value
            elif name in ("hidden", "assume"):
                changes[name] = (*(getattr(self, name) or ()), *value)
        return dataclasses.replace(self, **changes)

    def reading(self, column: str) -> str | None:
        return (self.read_as or {}).get(column)

    @property
    def has_operating_point(self) -> bool:
        return self.threshold is not None or self.sensitivity is not None or bool(self.thresholds)

    def assumes(self, name: str) -> bool:
        return name in (self.assume or ())

    @property
    def inputs(self) -> list[str]:
        """All that may name a file or folder which the study reads."""
        code = own[0] if (own := own_class(self.arch)) else None
        names = (*(getattr(self, field) for field in _PATHS), *(self.join or ()), code)
        return [name for name in names if name and name != DEMO]

    @property
    def strata(self) -> tuple[str, ...]:
        """The columns within whose values rows are sampled and dealt. Adding an attribute keeps them."""
        return (self.dealt_by or ()) if self.added else self.groups

    @property
    def task_key(self) -> str:
        """Like `key`, but the same wherever the files lie."""
        arch = own[1] if (own := own_class(self.arch)) else self.arch
        return dataclasses.replace(
            self, data="", join=None, model=None, arch=arch, images_folder=None, saved_digests={}
        ).key

    @property
    def key(self) -> str:
        """A short name that is the same for equal set-ups."""
        text = json.dumps(self.to_dict(), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def to_dict(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        del values["second_hand"]
        return {name: value for name, value in values.items() if name in _ALWAYS_KEYED or value is not None}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Spec":
        fields: dict[str, Any] = values | {"second_hand": True}
        return cls(**fields)
