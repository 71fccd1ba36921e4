"""A label table, given itself or as the folder that holds it."""

import dataclasses
import os
from pathlib import Path

from detox_core.base.text import listing, words
from detox_core.data import column_roles
from detox_core.data.files import is_hidden, stamp
from detox_core.data.intake import Notes
from detox_core.data.layouts.folders import read_class_folders
from detox_core.data.layouts.known_tables import recognise
from detox_core.data.layouts.layout import Layout
from detox_core.data.layouts.split_tables import join_tables, split_of
from detox_core.data.pictures.finder import TABLE_FOLDER, Finder
from detox_core.data.tables.reading import JSON_SUFFIXES, TABLE_SUFFIXES, read_table
from detox_core.errors import DetoxError, Notice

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
        len(tables) > 1 or bool(split_of(tables[0], joined.folder)) or not read_class_folders(joined.folder)
    )


def _by_split(tables: list[Path], root: Path) -> bool:
    """Whether the tables' names differ in nothing but a split."""
    splits = [split_of(table, root) for table in tables]
    rests = {words(table.stem).replace(split, "") for table, split in zip(tables, splits, strict=True)}
    return len(tables) > 1 and all(splits) and len(set(splits)) == len(tables) and len(rests) == 1


def read_label_table(path: Path) -> Layout | None:
    notes, folder = Notes(), path
    if path.is_dir():
        inner = (place for place in path.iterdir() if TABLE_FOLDER.fullmatch(place.name) and place.is_dir())
        tables = tables_in(path) or sorted(table for place in inner for table in tables_in(place))
        if not tables:
            joined = join_tables(path, below) if (below := _one_a_folder(path)) else None
            # One stray table, of a few pictures or none, must not hide class folders.
            return joined if joined and _covers(joined, below) else None
        if _by_split(tables, path) and tables[0].parent == path:
            return join_tables(path, tables)
        usual = _usual(tables)
        if len(usual or tables) > 1:
            names = listing(table.relative_to(path).as_posix() for table in tables)
            raise DetoxError(f"{path} holds several tables: {names}. Give the path of the one to use.")
        path = (usual or tables)[0]
        if len(tables) > 1:
            notes.add("table-chosen", f"Of the folder's {len(tables)} tables, {path.name} was read.")
    stamps = {path: stamp(path)}
    table, table_notes = read_table(path)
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
