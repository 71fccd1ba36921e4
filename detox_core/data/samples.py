"""A table of samples: what is known of each usable row, and the task, if there is one."""

import dataclasses
import enum
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
import pandas as pd

from detox_core.base.text import listing, words
from detox_core.data.columns.categories import categorised
from detox_core.data.files import Stamp, unchanged
from detox_core.data.intake import Intake
from detox_core.data.pictures.images import Pictures
from detox_core.errors import DetoxError, with_code
from detox_core.spec import Spec

ROLES = ("train", "fit", "tune", "test")

T = TypeVar("T")
Scale = Literal["probability", "logit", "other"]


class Origin(enum.StrEnum):
    """Where an attribute's values come from."""

    TABLE = "table"
    MEASURED = "measured"
    MODEL_LABELLED = "model-labelled"
    GIVEN = "labelled by hand"


@dataclass(frozen=True, kw_only=True, eq=False)
class Task:
    """What a model should predict for each row, and what the row may be used for."""

    classes: tuple[str, ...]
    labels: np.ndarray  # (N,) places in `classes`
    splits: np.ndarray  # (N,) roles
    positive: int = 1
    logits: np.ndarray | None = None  # (N, classes) float64, from a column of scores
    score_scale: Scale = "probability"  # a threshold's units; unless probability, the column's own
    threshold: float | None = None  # from a file of thresholds
    every_class: bool = False  # more than two classes, of which none was named as positive
    hard_predictions: bool = False
    has_named_test: bool = False
    borrowed: np.ndarray | None = None  # (N,) training rows, or rows tied to those, in other roles
    split_mapping: dict[str, str] = field(default_factory=dict)


class _OfTask(Generic[T]):
    """A field of the task, read from the samples."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, samples: "Samples | None", owner: type) -> T:
        return self if samples is None else getattr(samples.require_task(), self._name)  # type: ignore[return-value]


@dataclass(frozen=True, kw_only=True, eq=False)
class _Fields:
    names: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    attributes: pd.DataFrame = field(default_factory=pd.DataFrame)  # ordered categories
    origins: Mapping[str, Origin] = field(default_factory=dict)
    task: Task | None = None
    pictures: Pictures | None = None
    units: np.ndarray | None = None  # (N,) equal for copies, and for pictures of one person
    # The cells as written, by the file's row number.
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    spec: Spec = field(default_factory=Spec)
    layout: str = "In memory"
    bins: dict[str, tuple[float, ...]] = field(default_factory=dict)
    intake: Intake = field(default_factory=Intake)
    digest: str = ""
    stamps: dict[Path, Stamp] = field(default_factory=dict)


class Samples(_Fields):
    """Every array has one entry for each kept row. `names`, `origins`, `intake` and `digest` fill in.

    The fields of `task` can be read, given and replaced as if they were the samples' own.
    """

    classes = _OfTask[tuple[str, ...]]()
    labels = _OfTask[np.ndarray]()
    splits = _OfTask[np.ndarray]()
    positive = _OfTask[int]()
    logits = _OfTask[np.ndarray | None]()
    score_scale = _OfTask[Scale]()
    every_class = _OfTask[bool]()
    hard_predictions = _OfTask[bool]()
    has_named_test = _OfTask[bool]()
    borrowed = _OfTask[np.ndarray | None]()
    split_mapping = _OfTask[dict[str, str]]()

    def __init__(self, *, task: Task | None = None, **given: Any) -> None:
        if parts := {f.name: given.pop(f.name) for f in dataclasses.fields(Task) if f.name in given}:
            task = replace(task, **parts) if task else Task(**parts)
        super().__init__(task=task, **given)
        size = len(task.labels) if task else len(self.names) or len(self.pictures or self.attributes)
        vars(self).update(
            names=self.names if len(self.names) else np.arange(size).astype(str),
            origins={name: self.origins.get(name, Origin.TABLE) for name in map(str, self.attributes)},
            intake=self.intake if self.intake.rows_read else replace(self.intake, rows_read=size),
        )
        vars(self).update(digest=self.digest or self._digest())

    def __repr__(self) -> str:
        return f"<Samples: {len(self):,} rows; attributes {listing(self.attributes, 6) or 'none'}>"

    def __len__(self) -> int:
        return len(self.names)

    def require_task(self) -> Task:
        if self.task is None:
            raise DetoxError(
                "These samples have no target, so they have no classes or splits.",
                "Name the column that the model predicts with {target}.",
                code="no-task",
            )
        return self.task

    def rows(self, split: str) -> np.ndarray:
        """The positions of a role's rows, of "all" rows, or of the "held-out" ones (all but train)."""
        if split == "all":
            return np.arange(len(self))
        if split not in (*ROLES, "held-out"):
            raise DetoxError(
                f"There is no split '{split}'. Choose from {listing((*ROLES, 'held-out', 'all'))}."
            )
        return np.flatnonzero(self.splits != "train" if split == "held-out" else self.splits == split)

    def require_groups(self) -> tuple[str, ...]:
        if not self.spec.groups:
            others = ": one or more of the columns {others}" if self.attributes.columns.size else ""
            raise DetoxError(
                " ".join(with_code(self.intake.notes, "no-groups")) or "This study has no groups yet.",
                f"Name the groups to compare with {{groups}}{others}. If nobody labelled any, Discover "
                "(`detox discover`) looks for groups on which the model fails.",
                code="no-groups",
                others=listing(self.attributes, 50),
            )
        return self.spec.groups

    def check_new_name(self, name: str) -> None:
        if not words(name) or words(name) in {words(str(taken)) for taken in (*self.attributes, *self.table)}:
            raise DetoxError(f"The name '{name}' is empty or taken. Give the attribute a name of its own.")

    def with_attribute(
        self,
        name: str,
        values: "Sequence[Any] | np.ndarray | pd.Series | pd.Categorical",
        origin: Origin | str,
    ) -> Self:
        """These samples with one more attribute to slice by, and so with another digest.

        `values` are in the order of the rows. They are cleaned and binned as a table's column is.
        """
        if origin not in tuple(Origin):
            raise DetoxError(f"There is no origin '{origin}'. Choose from {listing(Origin)}.")
        self.check_new_name(name)
        if np.shape(values) != (len(self),):
            raise DetoxError(
                f"'{name}' has the shape {np.shape(values)}. Give {len(self):,} values, one a row."
            )
        cleaned = categorised(pd.Series(values, name=name))
        content = [self.digest, name, origin, list(cleaned.values.categories), cleaned.values.codes.tolist()]
        return replace(
            self,
            attributes=self.attributes.assign(**{name: cleaned.values}),
            origins={**self.origins, name: Origin(origin)},
            bins=self.bins | ({name: cleaned.edges} if cleaned.edges else {}),
            intake=replace(self.intake, notes=[*self.intake.notes, *cleaned.notes]),
            digest=hashlib.sha256(json.dumps(content).encode()).hexdigest(),
        )

    def changed_on_disk(self) -> bool:
        """Whether a table, or a picture read or missed so far, has changed. No file is opened."""
        if not unchanged(self.stamps):
            return True
        return self.pictures is not None and self.pictures.changed_on_disk()

    def _digest(self) -> str:
        # Saved studies hold this, so what is hashed for a task, and in which order, must not change.
        task = self.task
        columns = {str(name): pd.Categorical(cells) for name, cells in self.attributes.items()}
        categories = [(name, [str(value) for value in cells.categories]) for name, cells in columns.items()]
        about = [task.classes, int(task.positive)] if task else [len(self)]
        digest = hashlib.sha256(json.dumps([*about, categories]).encode())
        of_task = (
            [task.labels, sum(at * (task.splits == role) for at, role in enumerate(ROLES))] if task else []
        )
        for codes in (*of_task, *(cells.codes for cells in columns.values())):
            digest.update(np.asarray(codes, np.int32).tobytes())
        if task and task.threshold is not None:
            digest.update(repr(task.threshold).encode())
        if task and task.logits is not None:
            digest.update(task.logits.tobytes())
        elif self.pictures is not None:
            digest.update(" ".join(map(self.pictures.digest, range(len(self)))).encode())
        return digest.hexdigest()
