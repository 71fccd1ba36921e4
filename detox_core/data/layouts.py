"""The ways a data set can lie on disk. Each reader returns None for a path that is not its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from detox_core.data.files import Finder, Stamp, is_hidden, stamp
from detox_core.data.images import DemoPictures, FilePictures, Pictures
from detox_core.data.tables import TABLE_SUFFIXES, TEXT, read_table
from detox_core.data.text import find_column, listing
from detox_core.errors import DetoxError
from detox_core.spec import DEMO, Spec

_FAIRFACE_TABLES = {"train": "fairface_label_train.csv", "val": "fairface_label_val.csv"}
_FAIRFACE_COLUMNS = ("file", "age", "gender", "race")
_USUAL_TABLE_NAMES = ("labels", "metadata", "annotations")


@dataclass(frozen=True, kw_only=True, eq=False)
class Layout:
    """What a reader found: a table of text, where its pictures are, and any task that comes with it."""

    name: str
    table: pd.DataFrame
    notes: list[str] = field(default_factory=list)
    folder: Path | None = None
    stamps: dict[Path, Stamp] = field(default_factory=dict)
    task: Spec | None = None
    own_pictures: Pictures | None = None

    def pictures(self, spec: Spec) -> Pictures | None:
        """One picture for each row of the table, none of them read yet."""
        if self.own_pictures is not None or self.folder is None or not spec.image_column:
            return self.own_pictures
        names = self.table[spec.image_column].to_numpy(object)
        return FilePictures(names, Finder(self.folder, spec.images_folder))


def read_demo() -> Layout:
    from detox_core.data.demo import demo_table

    table = demo_table().astype(str).astype(TEXT)
    table.index = pd.RangeIndex(1, len(table) + 1)
    return Layout(
        name="Demo (drawn portraits)",
        table=table,
        task=Spec(target="expression", positive="smiling", groups=("necktie",), model=DEMO, image_column=""),
        own_pictures=DemoPictures(table["id"].to_numpy(object)),
    )


def read_fairface(path: Path) -> Layout | None:
    if not path.is_dir() and path.name not in _FAIRFACE_TABLES.values():
        return None
    folder = path if path.is_dir() else path.parent
    stamps = {folder / name: stamp(folder / name) for name in _FAIRFACE_TABLES.values()}
    parts, notes = [], []
    for split, name in _FAIRFACE_TABLES.items():
        if (folder / name).is_file():
            table, table_notes = read_table(folder / name)
            usual = {
                find_column(column, list(table.columns), f"FairFace's {column} in {name}"): column
                for column in _FAIRFACE_COLUMNS
            }
            table = table.rename(columns=usual)
            parts.append(table if "split" in table else table.assign(split=split))
            notes += table_notes
    if not parts:
        return None
    if len(parts) > 1 and not path.is_dir():
        notes.append(f"Read both of FairFace's tables, {listing(_FAIRFACE_TABLES.values())}.")
    return Layout(
        name="FairFace",
        table=pd.concat(parts).astype(TEXT).fillna(""),
        notes=notes,
        folder=folder,
        stamps=stamps,
        task=Spec(target="gender", groups=("race", "age"), image_column="file", split_column="split"),
    )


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
    return Layout(
        name="Label table", table=table, notes=notes + table_notes, folder=path.parent, stamps=stamps
    )


# Tried in order, so the most particular comes first.
LAYOUTS: tuple[Callable[[Path], Layout | None], ...] = (read_fairface, read_label_table)
