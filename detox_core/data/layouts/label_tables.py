"""A label table, given itself or as the folder that holds it."""

from pathlib import Path

from detox_core.data.files import is_hidden, stamp
from detox_core.data.layouts.known_tables import recognise
from detox_core.data.layouts.layout import Layout
from detox_core.data.tables import TABLE_SUFFIXES, read_table
from detox_core.data.text import listing
from detox_core.errors import DetoxError

_USUAL_TABLE_NAMES = ("labels", "metadata", "annotations", "fitzpatrick17k")


def tables_in(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if path.suffix.lower() in TABLE_SUFFIXES]
    return sorted(path for path in found if path.is_file() and not is_hidden(path.name))


def read_label_table(path: Path) -> Layout | None:
    notes = []
    if path.is_dir():
        tables = tables_in(path)
        if not tables:
            return None
        usual = [table for table in tables if table.stem.lower() in _USUAL_TABLE_NAMES]
        if len(usual or tables) > 1:
            names = listing(table.name for table in tables)
            raise DetoxError(f"{path} holds several tables: {names}. Give the path of the one to use.")
        path = (usual or tables)[0]
        if len(tables) > 1:
            notes.append(f"Of the folder's {len(tables)} tables, {path.name} was read.")
    stamps = {path: stamp(path)}
    table, table_notes = read_table(path)
    return recognise(
        Layout(name="Label table", table=table, notes=notes + table_notes, folder=path.parent, stamps=stamps),
        path,
    )
