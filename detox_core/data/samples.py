"""A loaded data set: one label, one set of attributes and one role for each usable row."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from detox_core.base.errors import DetoxError
from detox_core.base.text import listing
from detox_core.data import guesses, shaping
from detox_core.data.attributes import read_attributes
from detox_core.data.categories import MISSING, positive_class
from detox_core.data.duplicates import crossing_note, find_units
from detox_core.data.files import Finder, Stamp, stamp, visible_files
from detox_core.data.images import FilePictures, Pictures
from detox_core.data.intake import Intake, Ledger
from detox_core.data.scores import merged_predictions, read_scores
from detox_core.data.sources import Source, find_source, locate, open_source
from detox_core.data.spec import DEMO, Spec
from detox_core.data.splits import (
    ROLES,
    SHARES,
    Plan,
    all_roles,
    deal,
    describe,
    plan_roles,
    strata_of,
    usual_split,
)

_PATHS_REMEDY = "Picture paths must be absolute, or relative to the table or to the images folder."


@dataclass(frozen=True, kw_only=True, eq=False)
class Samples:
    """Every array has one entry for each kept row. `names`, `intake` and `digest` fill themselves in."""

    classes: tuple[str, ...]
    labels: np.ndarray  # (N,) places in `classes`
    attributes: pd.DataFrame  # ordered categories
    splits: np.ndarray  # (N,) roles
    positive: int = 1
    spec: Spec = field(default_factory=Spec)
    layout: str = "In memory"
    names: np.ndarray = field(default_factory=lambda: np.empty(0, object))
    pictures: Pictures | None = None
    logits: np.ndarray | None = None  # (N, classes) float64, from a column of scores
    hard_predictions: bool = False
    bins: dict[str, tuple[float, ...]] = field(default_factory=dict)
    has_named_test: bool = False
    borrowed: np.ndarray | None = None  # (N,) rows that the table calls train, dealt into other roles
    split_mapping: dict[str, str] = field(default_factory=dict)
    units: np.ndarray | None = None  # (N,) equal for rows that must share a split
    intake: Intake = field(default_factory=Intake)
    digest: str = ""
    stamps: dict[Path, Stamp] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self.names):
            object.__setattr__(self, "names", np.arange(len(self)).astype(str))
        if not self.intake.rows_read:
            object.__setattr__(self, "intake", dataclasses.replace(self.intake, rows_read=len(self)))
        if not self.digest:
            object.__setattr__(self, "digest", self._digest())

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, split: str) -> np.ndarray:
        """The positions of a role's rows, of "all" rows, or of the "held-out" ones (all but train)."""
        if split == "all":
            return np.arange(len(self))
        if split not in (*ROLES, "held-out"):
            raise DetoxError(
                f"There is no split '{split}'. Choose from {listing((*ROLES, 'held-out', 'all'))}."
            )
        return np.flatnonzero(self.splits != "train" if split == "held-out" else self.splits == split)

    def changed_on_disk(self) -> bool:
        """Whether a table, or a picture read or missed so far, has changed. No file is opened."""
        if any(stamp(path) != old for path, old in self.stamps.items()):
            return True
        return self.pictures is not None and self.pictures.changed_on_disk()

    def _digest(self) -> str:
        columns = {str(name): pd.Categorical(cells) for name, cells in self.attributes.items()}
        categories = [(name, [str(value) for value in cells.categories]) for name, cells in columns.items()]
        digest = hashlib.sha256(json.dumps([self.classes, int(self.positive), categories]).encode())
        roles = sum(place * (self.splits == role) for place, role in enumerate(ROLES))
        for codes in (self.labels, roles, *(cells.codes for cells in columns.values())):
            digest.update(np.asarray(codes, np.int32).tobytes())
        if self.logits is not None:
            digest.update(self.logits.tobytes())
        elif self.pictures is not None:
            digest.update(" ".join(map(self.pictures.digest, range(len(self)))).encode())
        return digest.hexdigest()


def load_dataset(spec: Spec, *, needs_train: bool = False) -> Samples:
    """Read, clean and split the data of `spec`. `needs_train` sets rows aside to fit a head."""
    source = open_source(spec.data)
    spec = source.complete(spec)
    table, names = source.table, row_names(source, spec)
    ledger = Ledger(table.index.to_numpy(), names, source.notes)

    shaping.apply_filters(table, spec, ledger)
    target = shaping.shaped_target(table, spec)
    classes, labels = tuple(target.names), target.values.codes.astype(np.int64)
    positive = positive_class(classes, spec.positive, str(spec.target))
    ledger.notes += target.notes
    ledger.exclude(labels == len(classes), "the target is empty")
    if spec.positive is None:
        ledger.notes.append(f"The positive class was not named, so it is '{classes[positive]}'.")
    spec = dataclasses.replace(spec, positive=classes[positive])

    scores = None
    if spec.scores:
        # A row with no target, such as a line of totals, has no say in the scale of the scores.
        cells = table[spec.scores].where(labels < len(classes), "")
        merges = spec.merges.get(spec.scores) or spec.merges.get(str(spec.target), {})
        cells = merged_predictions(cells, classes, merges, guess=spec.scores not in spec.merges)
        _require_kept_classes(cells, table, spec, classes)
        scores = read_scores(cells, classes, positive)
        ledger.notes += scores.notes
        ledger.exclude(scores.absent, "the score is empty")
        if scores.predicted is None and len(classes) > 2:
            ledger.notes.append(f"One score serves one class, so the target is '{spec.positive}' or not.")
            labels = (labels == positive).astype(np.int64)
            classes, positive = (f"not {classes[positive]}", classes[positive]), 1

    given, plan = _given_splits(table, spec, ledger, needs_train=needs_train)
    ledger.require_rows("Fill in the table, or choose other columns.")
    # Cheap refusals come before the pictures are read.
    attributes, bins, notes = read_attributes(table, spec, before := ledger.kept)
    if spec.sample:
        within = attributes[list(spec.groups)]
        shaping.draw_sample(strata_of(labels[before] * len(plan) + given[before], within), spec, ledger)
    if scores:
        pictures = source.found.pictures(spec) if source.has_pictures(spec) else None
    else:
        pictures = checked_pictures(source.found.pictures(spec), ledger, source)
    if len(kept := ledger.kept) < len(before):
        attributes, bins, notes = read_attributes(table, spec, kept)
    labels, names, given = labels[kept], names[kept], given[kept]
    if labels.min() == labels.max():
        raise DetoxError(
            f"Every usable row has the class '{classes[labels[0]]}', so there is nothing to compare. "
            f"{ledger.close().summary()} Add or mend rows of another class."
        )
    pictures = None if pictures is None else pictures.take(kept)

    units, unit_notes = find_units(
        names,
        files=table[spec.image_column].iloc[kept] if spec.image_column else None,
        digests=None if scores or pictures is None else [pictures.digest(row) for row in range(len(kept))],
        identities=table[spec.identity_column].iloc[kept] if spec.identity_column else None,
    )
    unit_notes += crossing_note(units, given, names)
    splits = _deal_plan(plan, given, strata_of(labels, attributes[list(spec.groups)]), spec.seed, units)
    if spec.skew is not None:
        stay, note = shaping.plant_skew(labels, classes, positive, attributes[spec.groups[0]], splits, spec)
        ledger.exclude(kept[~stay], "a skew was planted")
        unit_notes.append(note)
        kept, labels, names, given, splits = (part[stay] for part in (kept, labels, names, given, splits))
        units = None if units is None else units[stay]
        pictures = None if pictures is None else pictures.take(np.flatnonzero(stay))
        attributes, bins, notes = read_attributes(table, spec, kept)
    ledger.notes += notes + unit_notes
    if target.edges:
        bins[str(spec.target)] = target.edges
    return Samples(
        spec=dataclasses.replace(spec, bins=spec.bins | bins),
        layout=source.layout,
        names=names,
        pictures=pictures,
        classes=classes,
        positive=positive,
        labels=labels,
        attributes=attributes,
        bins=bins,
        splits=splits,
        has_named_test=any(plan[name] == ("test",) and (given == at).any() for at, name in enumerate(plan)),
        borrowed=None if needs_train else np.isin(given, _borrowed_splits(plan)),
        split_mapping={name: describe(roles) for name, roles in plan.items() if name},
        units=units,
        logits=scores.logits(len(classes), positive)[kept] if scores else None,
        hard_predictions=bool(scores and scores.hard),
        intake=ledger.close(),
        stamps=source.found.stamps,
    )


def load_pictures(path: str) -> tuple[np.ndarray, Pictures, pd.DataFrame, Intake]:
    """The names, pictures and table rows (text) that can be used, from a table or a plain folder."""
    source = open_source(path) if path == DEMO else find_source(locate(path))
    spec = source.with_columns(Spec()) if source else Spec()
    if source and (source.has_pictures(spec) or not locate(path).is_dir()):
        table, names, notes = source.table, row_names(source, spec), source.notes
        unread = source.found.pictures(spec)
    else:
        names, notes = np.array(visible_files(locate(path)), object), []
        if not len(names):
            raise DetoxError(
                f"The folder {path} holds no files. Give a folder of pictures, or a label table."
            )
        table = pd.DataFrame({"file": names}, index=pd.RangeIndex(1, len(names) + 1))
        unread = FilePictures(names, Finder(locate(path)))
    ledger = Ledger(table.index.to_numpy(), names, notes)
    pictures, kept = checked_pictures(unread, ledger, source), ledger.kept
    return names[kept], pictures.take(kept), table.iloc[kept].reset_index(drop=True), ledger.close()


def row_names(source: Source, spec: Spec) -> np.ndarray:
    """Each row's file as written; failing that its id, or its row number."""
    table = source.table
    column = spec.image_column or next(iter(guesses.id_columns(table)), None)
    return (table[column] if column else table.index.astype(str)).to_numpy(object)


def _require_kept_classes(
    cells: pd.Series, table: pd.DataFrame, spec: Spec, classes: tuple[str, ...]
) -> None:
    """Refuse predictions of a class that a filter removed: leaving out those errors would flatter."""
    if spec.target not in spec.filters:
        return
    every = set(shaping.portable_keys(shaping.shaped(table, str(spec.target), spec).names, None))
    given = set(shaping.portable_keys(list(cells.unique()), None)) - {MISSING}
    if given <= every and (gone := given - set(shaping.portable_keys(classes, None))):
        raise DetoxError(
            f"'{spec.scores}' predicts {listing(sorted(gone))}, which the filter on '{spec.target}' removes. "
            "Keep those classes too, or merge classes instead of filtering."
        )


def checked_pictures(pictures: Pictures | None, ledger: Ledger, source: Source | None) -> Pictures:
    """Read the picture of every kept row, and leave out the rows whose picture is unusable."""
    if pictures is None:
        raise DetoxError(
            f"None of the columns {listing(source.columns if source else (), 50)} names picture files. "
            "Choose the image column or the images folder, or audit a column of scores without a model."
        )
    kept = ledger.kept
    faults, notes = pictures.take(kept).check()
    ledger.notes += notes
    for reason in set(faults.values()):
        ledger.exclude(kept[[row for row, fault in faults.items() if fault == reason]], reason)
    ledger.require_rows(_PATHS_REMEDY)
    return pictures


def _given_splits(
    table: pd.DataFrame, spec: Spec, ledger: Ledger, *, needs_train: bool
) -> tuple[np.ndarray, Plan]:
    """Each row's place in the plan, and the plan. A table with no splits has one, named ""."""
    cleaned = shaping.shaped(table, spec.split_column, spec) if spec.split_column else None
    if cleaned is None or not cleaned.names:
        if spec.split_roles:
            raise DetoxError("Roles were given for splits, but the table has none. Choose its split column.")
        roles = all_roles(needs_train=needs_train)
        ledger.notes.append(f"The table has no splits, so seed {spec.seed} dealt it into {describe(roles)}.")
        return np.zeros(len(table), int), {"": roles}
    plan, notes = plan_roles(cleaned.names, spec.split_roles, needs_train=needs_train)
    ledger.exclude(np.asarray(cleaned.values == MISSING), "the split is empty")
    if any(roles != (name,) for name, roles in plan.items()):
        mapping = "; ".join(f"'{name}' is {describe(roles)}" for name, roles in plan.items())
        ledger.notes.append(f"Splits: {mapping}.")
    ledger.notes += cleaned.notes + notes
    return cleaned.values.codes, plan


def _borrowed_splits(plan: Plan) -> list[int]:
    return [at for at, name in enumerate(plan) if usual_split(name) == "train" and plan[name] != ("train",)]


def _deal_plan(
    plan: Plan, given: np.ndarray, strata: np.ndarray, seed: int, units: np.ndarray | None
) -> np.ndarray:
    splits = np.empty(len(given), "U5")
    for roles in set(plan.values()):
        rows = np.isin(given, [at for at, name in enumerate(plan) if plan[name] == roles])
        shares = {role: SHARES[role] for role in roles}
        splits[rows] = deal(strata[rows], shares, seed, None if units is None else units[rows])
    return splits
