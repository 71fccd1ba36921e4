"""A label table, given itself or as the folder that holds it, or a table for each split read as one."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from detox_core.base.questions import ask
from detox_core.base.text import counted, listing, words
from detox_core.data import column_roles
from detox_core.data.files import is_hidden, stamp
from detox_core.data.intake import Notes
from detox_core.data.layouts.folders import folder_columns, read_class_folders
from detox_core.data.layouts.known_tables import recognise
from detox_core.data.layouts.layout import Layout, shard_splits, text_table
from detox_core.data.pictures.finder import TABLE_FOLDER, Finder
from detox_core.data.splits import usual_split
from detox_core.data.tables.reading import JSON_SUFFIXES, TABLE_SUFFIXES, TEXT, read_table
from detox_core.errors import Choice, DetoxError, Notice, with_code
from detox_core.spec import Spec

_USUAL_TABLE_NAMES = ("labels", "metadata", "annotations", "fitzpatrick17k")
_MOST_FOLDERS = 200


def tables_in(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES]
    found = sorted(path for path in found if path.is_file() and not is_hidden(path.name))
    # JSON Lines beside another table are more often a log.
    return [path for path in found if path.suffix.lower() not in JSON_SUFFIXES] or found


def _usual(tables: list[Path]) -> list[Path]:
    """Those with a usual name, or else with one at the end of theirs, as in HAM10000_metadata.csv."""
    exact = [table for table in tables if table.stem.lower() in _USUAL_TABLE_NAMES]
    return exact or [table for table in tables if words(table.stem).endswith(_USUAL_TABLE_NAMES)]


def _one_a_folder(root: Path) -> list[Path]:
    """The label tables one level down, or else two, if each of those folders has just one."""
    folders = [root]
    for _ in range(2):
        folders = sorted(p for top in folders for p in top.iterdir() if not is_hidden(p.name) and p.is_dir())
        if len(folders) > _MOST_FOLDERS:
            break
        folders = [folder for folder in folders if os.access(folder, os.R_OK)]
        if found := [tables for folder in folders if (tables := _usual(tables_in(folder)))]:
            return [tables[0] for tables in found] if max(map(len, found)) == 1 else []
    return []


def _covers(joined: Layout, tables: list[Path]) -> bool:
    assert joined.folder is not None
    if not column_roles.image_column(joined.table, Finder(joined.folder)):
        return bool(column_roles.score_columns(joined.table))
    return (
        len(tables) > 1 or bool(shard_splits(tables, joined.folder)) or not read_class_folders(joined.folder)
    )


def _by_split(tables: list[Path], root: Path, spec: Spec) -> Layout | None:
    """Tables side by side whose names differ in a split. With an unusual name, the columns must agree too."""
    if len(tables) < 2 or tables[0].parent != root or len(set(splits := shard_splits(tables, root))) < 2:
        return None
    if all(map(usual_split, splits)):
        return _stacked(root, tables, spec)
    stacked = None if len(_usual(tables)) == 1 else _stacked(root, tables, spec)
    return None if stacked and with_code(stacked.notes, "columns-absent") else stacked


def read_label_table(path: Path, spec: Spec) -> Layout | None:
    notes, folder = Notes(), path
    if path.is_dir():
        inner = (place for place in path.iterdir() if TABLE_FOLDER.fullmatch(place.name) and place.is_dir())
        tables = tables_in(path) or sorted(table for place in inner for table in tables_in(place))
        if not tables:
            joined = _stacked(path, below, spec) if (below := _one_a_folder(path)) else None
            # One stray table, of a few pictures or none, must not hide class folders.
            return joined if joined and _covers(joined, below) else None
        if stacked := _by_split(tables, path, spec):
            return stacked
        usual = _usual(tables)
        if len(usual or tables) > 1:
            choices = (Choice(table.relative_to(path).as_posix(), {"data": str(table)}) for table in tables)
            ask("which-table", f"{path.name} holds several tables. Which has the labels?", *choices)
        path = (usual or tables)[0]
        if len(tables) > 1:
            notes.add("table-chosen", f"Of the folder's {len(tables)} tables, {path.name} was read.")
    stamps = {path: stamp(path)}
    table, table_notes = read_table(path, spec)
    found = recognise(
        Layout(name="Label table", table=table, notes=notes + table_notes, folder=path.parent, stamps=stamps),
        path,
    )
    return found if folder == path else _class_folders_instead(found, folder, path) or found


def _class_folders_instead(found: Layout, folder: Path, path: Path) -> Layout | None:
    """A table with neither files nor scores, such as a list of classes, must not hide class folders."""
    if found.task or column_roles.score_columns(found.table):
        return None
    if path.stem.lower() in _USUAL_TABLE_NAMES or column_roles.image_column(found.table, Finder(path.parent)):
        return None
    classes = read_class_folders(folder)
    note = f"{path.name} names no picture files, so it was not read. To use it, give its own path."
    return classes and dataclasses.replace(classes, notes=[*classes.notes, Notice("table-unread", note)])


def _stacked(root: Path, paths: Sequence[Path], spec: Spec) -> Layout:
    """One table, whose files are named from `root` and whose rows are numbered straight through."""
    stamps, notes = {path: stamp(path) for path in paths}, Notes()
    names = [path.relative_to(root).as_posix() for path in paths]
    spelling: dict[str, str] = {}
    parts = []
    for path in paths:
        table, own = read_table(path, spec)
        table = table.rename(columns={name: spelling.setdefault(words(name), name) for name in table.columns})
        if not table.columns.is_unique:
            raise DetoxError(f"Two columns of {path.name} have nearly the same name. Rename one.")
        parts.append(table)
        notes += own
    image = column_roles.image_column(parts[0], Finder(paths[0].parent))
    split = next(filter(None, map(column_roles.split_column, parts)), "split")
    splits = shard_splits(paths, root)
    for at, (path, table) in enumerate(zip(paths, parts, strict=True)):
        if image in table and (folder := _pictures_of(path, table[image])) != root:
            table = table.assign(**{image: _from_root(table[image], folder.relative_to(root))})
        if not column_roles.split_column(table) and splits:
            table = table.assign(**{split: splits[at]})
        if lacking := [name for name in spelling.values() if name not in table]:
            text = f"{names[at]} lacks {listing(lacking)}, which counts as empty there."
            notes.add("columns-absent", text, columns=lacking)
        parts[at] = table
    table = text_table(pd.concat(parts, ignore_index=True))
    sizes = ", ".join(
        f"{name} ({counted(len(part), 'row')})" for name, part in zip(names[:6], parts, strict=False)
    )
    notes.add(
        "tables-joined", f"Read {counted(len(paths), 'table')}, and numbered the rows through: {sizes}."
    )
    # Folders by class and group keep their meaning beside a table.
    levels = folder_columns(list(table[image])) if image and paths[0].parent != root else {}
    added = {
        name: pd.array(cells, TEXT) for name, cells in levels.items() if name not in (*spelling, "split")
    }
    task = Spec(target="class", groups=("group",)) if {"class", "group"} <= added.keys() else None
    return Layout(
        name="Label tables", table=table.assign(**added), notes=notes, folder=root, stamps=stamps, task=task
    )


def _pictures_of(table: Path, files: pd.Series) -> Path:
    """`train/` beside `train.csv` if that holds its pictures, since another split may reuse their names."""
    names = [name for name in column_roles.sample(files) if name and not Path(name).is_absolute()]
    places = (table.parent, table.with_suffix(""), table.with_name(f"{table.stem}_images"))
    found = (place for place in places if any(os.path.isfile(place / name) for name in names))  # noqa: PTH113
    return next(found, table.parent)


def _from_root(files: pd.Series, folder: Path) -> pd.Series:
    """Names relative to the table's own `folder`, unless they are absolute or begin with it already."""
    prefix = f"{folder.as_posix()}/"
    whole = files.str.replace("\\", "/").str.match(rf"$|/|[A-Za-z]:/|file://|(\./)?{re.escape(prefix)}")
    return files.where(whole, prefix + files)
