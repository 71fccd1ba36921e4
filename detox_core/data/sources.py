"""A data set opened but not loaded: its table, and guesses at what the columns are for."""

import contextlib
import dataclasses
import os
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd

from detox_core.base.text import find_column, listing, words
from detox_core.data import column_roles, limits, shaping
from detox_core.data.columns.categories import MISSING, Cleaned, clean, positive_class, value_key
from detox_core.data.columns.names import join_columns, says_scores, split_columns, split_names
from detox_core.data.files import absolute, stamp, unchanged, visible_files
from detox_core.data.intake import Notes
from detox_core.data.layouts import LAYOUTS, Layout, fairface, read_demo
from detox_core.data.layouts.layout import text_table
from detox_core.data.runs import listed_files, names_files, run_files
from detox_core.data.scores.selection import find_scores, spelt_scores
from detox_core.data.tables.joining import Part, join
from detox_core.data.tables.reading import read_table
from detox_core.data.target import several_labels, shaped_target, unlabelled_in
from detox_core.errors import DetoxError, Notice, with_code
from detox_core.spec import DEMO, IN_MEMORY, Spec

# The settings that decide what the table is, besides its path.
OPENING = ("join", "join_on", "encoding", "sheet")


class Source:
    """`table` holds text only, indexed by the row numbers of its file. No picture is read."""

    def __init__(self, path: str, found: Layout, opened_with: Mapping[str, Any] | None = None) -> None:
        self.path, self.found, self.opened_with = path, found, opened_with or {}
        self.class_order, self.tensors = found.class_order, found.tensors
        self.table: pd.DataFrame = found.table
        self.layout: str = found.name
        self.columns: list[str] = list(found.table.columns)

    def values(self, column: str, spec: Spec, *, merged: bool = True) -> list[str]:
        """The column's distinct values, cleaned and in order, without empty cells.

        They are binned and merged, as a filter names them; or not `merged`, as a merge does.
        """
        column = find_column(column, self.columns, "a list of values")
        return (shaping.shaped if merged else shaping.binned)(self.table, column, spec).names

    def edges(self, column: str, spec: Spec | None = None) -> tuple[float, ...] | None:
        """The default bin edges of a column of measurements; None for any other column."""
        column = find_column(column, self.columns, "a binned column")
        return clean(self.table[column], unknown=((spec and spec.unknown) or {}).get(column)).edges

    def unknowns(self, column: str, spec: Spec) -> tuple[list[str], list[str]]:
        """The column's commonest values as they are written, and those that `spec` reads as unknown."""
        marked = shaping.unmerged(self.table, column, spec).unknown
        written = self.table[column].value_counts().index[: limits.MAX_GROUP_VALUES]
        return [text for text in dict.fromkeys([*marked, *sorted(written)]) if text], list(marked)

    def classes(self, target: str, spec: Spec) -> tuple[list[str], str]:
        """The classes that a column has as the target, and the positive one: that of `spec` if it applies."""
        positive = spec.positive if target == spec.target else None
        target = join_columns(split_columns(target, self.columns, "the target"))
        names = self.target(dataclasses.replace(spec, target=target, positive=positive)).names
        return names, names[positive_class(names, positive, target)]

    def target(self, spec: Spec) -> Cleaned:
        """Where the data numbers its classes, they keep that order, and those without a row are kept too."""
        target, column = shaped_target(self.table, spec), str(spec.target)
        merged = {value_key(old): new for old, new in spec.merges.get(column, {}).items()}
        present = {value_key(name): name for name in target.names}
        names = [merged.get(value_key(name), name) for name in self.class_order.get(column, ())]
        order = {value_key(name): present.get(value_key(name), name) for name in names}
        if not present.keys() <= order.keys():
            return target
        wanted = present if column in spec.filters else order.keys() - {"", MISSING}
        kept = [name for key, name in order.items() if key in wanted]
        return dataclasses.replace(target, values=target.values.set_categories([*kept, MISSING]))

    def labels(self, spec: Spec) -> list[str]:
        """The labels of a target that gives a picture several, whichever is positive; else none."""
        return several_labels(self.table, dataclasses.replace(spec, positive=None)) if spec.target else []

    def may_have_more_classes(self, spec: Spec) -> bool:
        """Whether a picture has several labels, or the scores name a class that no row has."""
        return bool(self.labels(spec) or unlabelled_in(self.table, dataclasses.replace(spec, scores=None)))

    def unchanged(self) -> bool:
        """Whether the tables on disk are still the ones that were read."""
        return unchanged(self.found.stamps)

    def starting_from(self, spec: Spec) -> Spec:
        """A filling of the form: `spec` if it is a workable set-up of this data, else the suggestion."""
        with contextlib.suppress(DetoxError):
            if self.path == _settled(spec.data) and self.opened_with == _opening(spec):
                complete = self.complete(spec)
                self.classes(str(complete.target), complete)
                return complete
        return self.suggested

    @cached_property
    def suggested(self) -> Spec:
        """A first filling of the form. Whatever could not be guessed is left empty."""
        spec = self.with_columns(self.found.task or Spec())
        scores = column_roles.score_columns(self.table)
        if self.found.task is None:
            taken = {spec.image_column, spec.split_column, spec.identity_column}
            taken.update(scores, column_roles.id_columns(self.table))
            free = [column for column in self.columns if column not in taken]
            target = column_roles.target_column(self.table, free)
            groups = column_roles.group_columns([column for column in free if column != target])
            spec = dataclasses.replace(spec, target=target, groups=groups)
        if spec.target and spec.positive is None:
            try:
                classes, usual = self.classes(spec.target, spec)
                spec = dataclasses.replace(
                    spec, positive=None if len(classes) != 2 or self.may_have_more_classes(spec) else usual
                )
            except DetoxError:
                spec = dataclasses.replace(spec, target=None)
        return (
            spec
            if self.has_pictures(spec, search=False)
            else dataclasses.replace(spec, scores=self.usual_scores(spec))
        )

    def usual_scores(self, spec: Spec) -> str | None:
        """The table's scores for the target of `spec`, unless it has none, or loading would ask which."""
        with contextlib.suppress(DetoxError):
            return self.find_scores(spec)
        return None

    def find_scores(self, spec: Spec) -> str | None:
        return find_scores(self.table.drop(columns=list(spec.hidden or ())), spec) if spec.target else None

    def has_pictures(self, spec: Spec, *, search: bool = True) -> bool:
        """Whether any of a sample of the named pictures exists; without `search`, where the table says."""
        if self.found.own_pictures is not None:
            return True
        if self.found.folder is None or not spec.image_column:
            return False
        finder = self.found.finder(spec)
        return any(
            finder.exists(name, search=search) for name in column_roles.sample(self.table[spec.image_column])
        )

    def with_columns(self, spec: Spec) -> Spec:
        """`spec` with its path absolute, and the image, split and identity columns matched or guessed."""
        task, folder = self.found.task or Spec(), self.found.folder

        def settle(given: str | None, usual: str | None, purpose: str) -> str | None:
            return find_column(given, self.columns, purpose) if given else usual if given is None else ""

        image = settle(spec.image_column, self.found.image_column or task.image_column, "the picture files")
        split = settle(spec.split_column, task.split_column, "the splits")
        identity = settle(spec.identity_column, task.identity_column, "the identities")
        if image is None:
            image = column_roles.image_column(self.table, self.found.finder(spec)) if folder else ""
        if split is None:
            split = column_roles.split_column(self.table, spec.groups)
            split = "" if split in (spec.target, *split_names(spec.target or "")) else split
        if identity is None:
            identity = column_roles.identity_column(self.table)
            identity = "" if identity == spec.target else identity
        columns = {"image_column": image, "split_column": split, "identity_column": identity}
        return dataclasses.replace(spec, data=self.path, **{**self.opened_with, **columns})

    def spelt(self, spec: Spec) -> Spec:
        """Like `with_columns`, and with the groups and the shaped columns as the table spells them."""
        shapes: dict[str, Any] = {}
        for kind, use in (
            ("merges", "a merged column"),
            ("filters", "a filter"),
            ("bins", "a binned column"),
            ("unknown", "a column with unknown values"),
            ("read_as", "a column to read"),
        ):
            given = getattr(spec, kind) or {}
            shapes[kind] = {find_column(name, self.columns, use): how for name, how in given.items()}
            if len(shapes[kind]) < len(given):
                raise DetoxError(
                    "A column is binned, merged or filtered under two spellings. Spell it one way."
                )
        uses = {"groups": "a group", "dealt_by": "a group", "adjust_for": "a column to hold equal"}
        for kind, use in (uses | {"hidden": "a hidden column"}).items():
            own = spec.added or () if kind in ("groups", "adjust_for") else ()
            names = (n if n in own else find_column(n, self.columns, use) for n in getattr(spec, kind) or ())
            shapes[kind] = tuple(dict.fromkeys(names))
        if spec.runs and not names_files(spec.runs):
            shapes["runs"] = find_column(spec.runs, self.columns, "the runs")
        if spec.thresholds:
            shapes["thresholds"] = join_columns([*listed_files(spec.thresholds).values()])
        spec = self.with_columns(dataclasses.replace(spec, **shapes))
        column_roles.check_readings(spec)
        used = {spec.target, spec.image_column, spec.split_column, spec.identity_column}
        used.update(name for name in spec.groups if name not in (spec.added or ()))
        used.update(spec.strata, spec.filters, spec.merges, spec.bins, spec.adjust_for or ())
        if both := [name for name in spec.hidden or () if name in used]:
            raise DetoxError(f"{listing(both)} cannot be both in use and hidden.", "Change {hide}.")
        return spec

    def complete(self, spec: Spec) -> Spec:
        """`spec` with every column as the table spells it. Only a known layout supplies a task."""
        task, advice = self.found.task or Spec(), self.found.advice
        if not (wanted := spec.target or task.target):
            remedy = "Name the target, the column that the model predicts, with {target}: one of {columns}."
            raise DetoxError(advice or Notice("no-target", "", remedy, columns=listing(self.columns, 50)))
        targets = split_columns(wanted, self.columns, "the target")
        target = join_columns(targets)
        hidden = [find_column(name, self.columns, "a hidden column") for name in spec.hidden or ()]
        # A layout's usual groups may spell out a hidden column, as Waterbirds' `background` does `place`.
        twins = [
            name
            for name in task.groups
            if name not in (*hidden, *spec.groups, *targets)
            and any(
                np.array_equal(*(self.table[own].factorize()[0] for own in (name, one))) for one in hidden
            )
        ]
        if twins:
            spec = dataclasses.replace(spec, hidden=tuple(hidden := hidden + twins))
        usual = () if spec.added else tuple(name for name in task.groups if name not in (*targets, *hidden))
        groups = spec.groups or usual
        spec = self.spelt(dataclasses.replace(spec, target=target, groups=groups))
        others = listing((column for column in self.columns if column != target), 50)
        if both := [name for name in targets if name in spec.groups]:
            remedy = "Choose {groups} from {others}."
            raise DetoxError(f"'{both[0]}' cannot be both the target and a group.", remedy, others=others)
        usual_classes = target == task.target and target not in spec.merges and target not in spec.filters
        spec = dataclasses.replace(
            spec,
            positive=spec.positive or (task.positive if usual_classes else None),
            scores=spelt_scores(self.table, spec),
        )
        if spec.model or spec.scores or self.tensors:
            return spec
        if not self.has_pictures(spec, search=False) and (scores := self.usual_scores(spec)):
            return dataclasses.replace(spec, scores=scores)
        return dataclasses.replace(spec, model=task.model)


class _Held(str):
    """The name of a source in memory, which lasts as long as any set-up has this name."""

    source: Source

    def __deepcopy__(self, _: Any) -> str:
        return self

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


_held: WeakValueDictionary[str, Source] = WeakValueDictionary()


def hold(source: Source) -> str:
    """A name by which `open_source` finds this source, in this process."""
    source.path = name = _Held(IN_MEMORY + uuid.uuid4().hex[:12])
    name.source = _held[name[:]] = source
    return name


def is_held(path: str) -> bool:
    return path.startswith(IN_MEMORY)


def _settled(path: str) -> str:
    """The name of built-in data, which means the same on every machine, or else the absolute path."""
    return path if path == DEMO or is_held(path) or fairface.is_named(path) else str(locate(path))


def locate(path: str) -> Path:
    """The absolute path of an existing file or folder, as typed or pasted with its quotation marks."""
    if fairface.is_named(path):
        return fairface.fetch()
    for text in (path, path.strip().strip("\"'")):
        place = Path(absolute(text))
        if text and (os.path.isfile(place) or os.path.isdir(place)):  # noqa: PTH112, PTH113
            return place
    raise DetoxError(f"There is no file or folder '{path}'. Give the path of a label table or its folder.")


def _opening(spec: Spec) -> dict[str, Any]:
    given = {name: value for name in OPENING if (value := getattr(spec, name))}
    given |= {"runs": join_columns([*files.values()])} if (files := run_files(spec)) else {}
    return given | ({"join": tuple(str(locate(file)) for file in spec.join)} if spec.join else {})


def _find(spec: Spec) -> Source | None:
    """`spec.data` in the first layout that recognises it, if any does, before anything is joined."""
    if spec.data == DEMO:
        return Source(DEMO, read_demo())
    if is_held(spec.data):
        if (held := _held.get(spec.data)) is None:
            raise DetoxError("This data was in the memory of a Python session. Make the study again there.")
        return held
    place = locate(spec.data)
    try:
        found = next(filter(None, (read(place, spec) for read in LAYOUTS)), None)
    except OSError as error:
        raise DetoxError(f"Cannot read {place}: {error.strerror}. Check its access rights.") from error
    return Source(_settled(spec.data), found) if found else None


def _joined(source: Source, spec: Spec) -> Source:
    """With the columns of `spec.join`. A setting that no table took up is refused."""
    if not (opening := _opening(spec)):
        return source
    found, notes, files = source.found, Notes(source.found.notes), []
    runs = [*run_files(spec).values()]
    paths = [path for path in opening.get("join", ()) if path not in runs] + runs[: source.path not in runs]
    stamps = {path: stamp(path) for path in map(Path, paths)}
    for path in map(Path, paths):
        table, own = read_table(path, spec)
        files.append((path, table))
        notes += own
    if spec.join_on and not files:
        raise DetoxError("A key was named, but no table to join.", "Give {join}, or leave out {join_on}.")
    if spec.encoding and not with_code(notes, "encoding-given"):
        raise DetoxError("No table here is text that leaves its encoding open.", "Leave out {encoding}.")
    if absent := set(spec.sheet or ()) - {note.values["sheet"] for note in with_code(notes, "sheet-read")}:
        raise DetoxError(
            f"No sheet {listing(sorted(absent))} was read.", "Name one of each workbook in {sheet}."
        )
    table = found.table
    if runs and source.path not in runs and (stale := _answers_beside(table, files[-1][1], spec)):
        table = table.drop(columns=stale)
        notes.add("scores-replaced", f"The runs' answers take the place of {listing(stale)}.")
    has_splits = any(map(column_roles.split_column, [table, *dict(files).values()]))
    table, rows = join(Part(Path(source.path).name, table), files, spec.join_on or (), notes, has_splits)
    pictures = found.own_pictures and found.own_pictures.take(rows)
    found = dataclasses.replace(
        found, table=table, notes=notes, stamps=found.stamps | stamps, own_pictures=pictures
    )
    return Source(source.path, found, opening)


def _answers_beside(table: pd.DataFrame, run: pd.DataFrame, spec: Spec) -> list[str]:
    """The data's own answers, which could be taken for every run's."""
    if not (answers := [name for name in run if says_scores(name)]):
        return []
    used = {str(spec.target), *spec.groups, *spec.filters, *spec.bins, *(spec.adjust_for or ())}
    found = {*answers, *column_roles.score_columns(table)}
    return [name for name in table if name in found and words(name) not in map(words, used)]


def _with_folder_splits(source: Source, spec: Spec) -> Source:
    """A set-up that has settled on no splits, or on another column, keeps its table as it is."""
    found = source.found
    if spec.split_column not in (None, "split") or found.task or is_held(source.path):
        return source
    if (splits := column_roles.folder_splits(found.table)) is None or column_roles.split_column(found.table):
        return source
    note = Notice("splits-from-folders", "The folders in the pictures' paths give the column 'split'.")
    found = dataclasses.replace(found, table=found.table.assign(split=splits), notes=[*found.notes, note])
    return Source(source.path, found, source.opened_with)


def open_source(path: str | Spec) -> Source:
    """Open "demo", a label table, a folder that holds one, or a data set in a known layout.

    A set-up in place of the path also gives the tables to join, and how to read them.
    """
    spec = path if isinstance(path, Spec) else Spec(data=path)
    if source := _find(spec):
        return _with_folder_splits(_joined(source, spec), spec)
    if (locate(spec.data) / "config.json").is_file():
        raise DetoxError(f"{spec.data} holds a model.", "Give it as {model}, and a label table as {data}.")
    if spec.join:
        return open_pictures(spec)
    raise DetoxError(
        f"The folder {spec.data} holds no label table and no folders of pictures by class. "
        "Give a CSV, TSV, xlsx, Parquet or JSON Lines file, or put the pictures in class/group/ folders."
    )


def open_pictures(spec: Spec) -> Source:
    """`spec.data` as a source of pictures. A folder whose table names none is a plain list of its files."""
    if source := _find(spec):
        source = _joined(source, spec)
        if source.has_pictures(source.with_columns(spec)) or not Path(source.path).is_dir():
            return source
    if not (files := visible_files(place := locate(spec.data))):
        raise DetoxError(
            f"The folder {spec.data} holds no files. Give a folder of pictures, or a label table."
        )
    found = Layout(name="Pictures", table=text_table({"file": files}), folder=place, image_column="file")
    return _joined(Source(str(place), found), spec)
