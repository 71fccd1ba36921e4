"""A label table, given itself or as the folder that holds it."""

import dataclasses
from pathlib import Path

from detox_core.base.errors import DetoxError
from detox_core.base.notices import Notice
from detox_core.base.text import listing
from detox_core.data import guesses
from detox_core.data.files import is_hidden, stamp
from detox_core.data.finder import TABLE_FOLDER, Finder
from detox_core.data.intake import Notes
from detox_core.data.layouts.folders import read_class_folders
from detox_core.data.layouts.known_tables import recognise
from detox_core.data.layouts.layout import Layout
from detox_core.data.tables import TABLE_SUFFIXES, read_table

_USUAL_TABLE_NAMES = ("labels", "metadata", "annotations", "fitzpatrick17k")


def tables_in(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES]
    return sorted(path for path in found if path.is_file() and not is_hidden(path.name))


def read_label_table(path: Path) -> Layout | None:
    notes, folder = Notes(), path
    if path.is_dir():
        inner = (place for place in path.iterdir() if TABLE_FOLDER.fullmatch(place.name) and place.is_dir())
        tables = tables_in(path) or sorted(table for place in inner for table in tables_in(place))
        if not tables:
            return None
        usual = [table for table in tables if table.stem.lower() in _USUAL_TABLE_NAMES]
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
    if found.task or guesses.score_columns(found.table):
        return None
    if path.stem.lower() in _USUAL_TABLE_NAMES or guesses.image_column(found.table, Finder(path.parent)):
        return None
    classes = read_class_folders(folder)
    note = f"{path.name} names no picture files, so it was not read. To use it, give its own path."
    return classes and dataclasses.replace(classes, notes=[*classes.notes, Notice("table-unread", note)])
